//! The envelope of all metadata: a header, a MessagePack body and a checksum.

use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Result, Schema};

const MAGIC: &[u8; 3] = b"CNT";
const VERSION: u8 = 1;
const COMPRESSED: u8 = 1;
pub(super) const HEADER: usize = 6;
const TRAILER: usize = 4;

/// Bodies of these sizes are compressed. The upper end bounds what a reader allocates on a
/// record's own say.
const COMPRESSED_SIZES: std::ops::Range<usize> = 512..1 << 28;

pub(super) const fn header(letter: u8, flags: u8) -> [u8; HEADER] {
    [MAGIC[0], MAGIC[1], MAGIC[2], letter, VERSION, flags]
}

/// A type that is stored as one self-checking record.
pub trait Record: Serialize + DeserializeOwned {
    /// The fourth byte of its magic number.
    const LETTER: u8;

    /// Refuses content that breaks the type's invariants.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The stored form.
    fn to_record(&self) -> Result<Vec<u8>> {
        let body = rmp_serde::to_vec_named(self)
            .map_err(|error| Error::invalid(format!("cannot encode metadata: {error}")))?;
        let (flags, body) = match COMPRESSED_SIZES.contains(&body.len()) {
            true => (COMPRESSED, zstd::bulk::compress(&body, 1)?),
            false => (0, body),
        };
        let mut record = [&header(Self::LETTER, flags)[..], &body].concat();
        record.extend(crc32fast::hash(&record).to_le_bytes());
        Ok(record)
    }

    /// Reads the stored form.
    fn from_record(record: &[u8]) -> Result<Self> {
        let value: Self = open(Self::LETTER, record)?;
        value.check().map_err(|error| Error::corrupt(error.to_string()))?;
        Ok(value)
    }
}

/// The checksum that ends a record.
pub(super) fn checksum(record: &[u8]) -> Option<u32> {
    record.last_chunk().map(|trailer| u32::from_le_bytes(*trailer))
}

pub(super) fn open<T: DeserializeOwned>(letter: u8, record: &[u8]) -> Result<T> {
    if record.len() < HEADER + TRAILER {
        return Err(Error::corrupt("it is cut short"));
    }
    // The checksum comes first, so that a damaged version byte is not taken for a newer format.
    let checked = &record[..record.len() - TRAILER];
    if checksum(record) != Some(crc32fast::hash(checked)) {
        return Err(Error::corrupt("its checksum does not match"));
    }
    let (head, body) = checked.split_at(HEADER);
    if head[..4] != header(letter, 0)[..4] {
        return Err(Error::corrupt("it holds another sort of record"));
    }
    match (head[4], head[5]) {
        (VERSION, 0) => parse(body),
        (VERSION, COMPRESSED) => parse(&decompress(body)?),
        (version, flags) => Err(Error::unsupported(format!(
            "it has format version {version} with flags {flags}, and this build reads version \
             {VERSION}: upgrade Cenote"
        ))),
    }
}

fn decompress(body: &[u8]) -> Result<Vec<u8>> {
    let size = zstd::zstd_safe::get_frame_content_size(body).ok().flatten();
    let size = size.map(|size| size as usize).filter(|size| *size < COMPRESSED_SIZES.end);
    let size = size.ok_or_else(|| Error::corrupt("it claims more than 256 MiB of metadata"))?;
    zstd::bulk::decompress(body, size).map_err(malformed)
}

pub(super) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(body);
    // Enough for metadata at its deepest, and little enough for a small stack.
    deserializer.set_max_depth(crate::column::MAX_METADATA_DEPTH + 8);
    T::deserialize(&mut deserializer).map_err(malformed)
}

pub(super) fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("it is malformed: {cause}"))
}

#[doc(hidden)]
impl Record for Schema {
    const LETTER: u8 = b'S';

    fn check(&self) -> Result<()> {
        Schema::check(self)
    }
}
