//! Samples whose payload is not simply their bytes: links, and files with an index.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    blocks::part_size,
    record::{malformed, parse},
};
use crate::{Error, Link, Result};

/// What a row's payload is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    /// The sample.
    #[default]
    Whole,
    /// A file of this size, and then the index of its frames.
    Indexed(u64),
    /// A [`Target`], which holds a sample of this size.
    Linked(u64),
}

/// Where a linked sample is, and how to know it again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    /// An absolute path or a URL.
    pub location: String,
    /// Where the sample starts, unless it is the whole file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    /// The bytes under each checksum but the last.
    block: u64,
    checksums: Vec<u32>,
    /// The index of a video's frames.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<Bytes>,
}

impl Target {
    /// The target of an admitted link, with its location made absolute.
    pub fn new(link: &Link, location: String, index: Option<Bytes>) -> Self {
        let bytes = link.bytes();
        let block = part_size(bytes.len());
        let checksums = bytes.chunks(block).map(crc32fast::hash).collect();
        Self { location, offset: link.offset(), block: block as u64, checksums, index }
    }

    /// The stored form.
    pub fn to_payload(&self) -> Result<Bytes> {
        let payload = rmp_serde::to_vec_named(self).map(Bytes::from);
        payload.map_err(|error| Error::invalid(format!("cannot encode a link: {error}")))
    }

    /// Reads the stored form of a link to `size` bytes.
    pub fn from_payload(payload: &[u8], size: u64) -> Result<Self> {
        let target: Self = parse(payload)?;
        let sound = target.block > 0
            && target.checksums.len() as u64 == size.div_ceil(target.block)
            && target.offset.unwrap_or(0).checked_add(size).is_some();
        if sound { Ok(target) } else { Err(malformed("a link contradicts itself")) }
    }

    /// The whole blocks around a range of a sample of `size` bytes.
    pub fn blocks(&self, range: &Range<u64>, size: u64) -> Range<u64> {
        let end = range.end.checked_next_multiple_of(self.block).map_or(size, |end| end.min(size));
        range.start - range.start % self.block..end
    }

    /// Whether `bytes` are what the sample had in these [`blocks`](Self::blocks).
    pub fn matches(&self, blocks: &Range<u64>, bytes: &[u8]) -> bool {
        let expected = self.checksums.iter().skip((blocks.start / self.block) as usize);
        let mut pairs = bytes.chunks(self.block as usize).zip(expected);
        bytes.len() as u64 == blocks.end - blocks.start
            && pairs.all(|(block, checksum)| crc32fast::hash(block) == *checksum)
    }
}
