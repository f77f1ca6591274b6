//! How much an archive may unpack to.

use bytesize::ByteSize;
use cenote_format::{Error, Result, Setting};

/// Data seldom packs to under a twentieth, and a run of zeros packs to a thousandth.
const MAX_GROWTH: u64 = 100;
/// A small archive may unpack to this much, however well it is packed.
const LEAST_LIMIT: u64 = 256 << 20;
/// What a member counts for beside its content, for each of its name's bytes and in any case.
const NAME_BYTE_COST: u64 = 4;
const MEMBER_COST: u64 = 256;

/// Counts the bytes that some archives unpack to.
#[derive(Clone)]
pub(crate) struct Limit {
    bytes: u64,
    used: u64,
}

impl Limit {
    /// The limit that was given, or else the one for archives of this size.
    pub(crate) fn new(given: Option<u64>, packed_bytes: u64) -> Self {
        let usual = packed_bytes.saturating_mul(MAX_GROWTH).max(LEAST_LIMIT);
        Self { bytes: given.unwrap_or(usual), used: 0 }
    }

    /// Counts a member. Call it before the member is unpacked.
    pub(crate) fn count(&mut self, name: &str, size: u64) -> Result<()> {
        let cost = MEMBER_COST + NAME_BYTE_COST * name.len() as u64;
        self.used = self.used.saturating_add(size).saturating_add(cost);
        if self.used <= self.bytes {
            return Ok(());
        }
        let limit = ByteSize(self.bytes);
        Err(Error::invalid(format!(
            "it unpacks to more than the limit of {limit}; raise that with "
        ))
        .and_setting(Setting::new("max_unpacked")))
    }
}
