//! The bytes of a Parquet file, as its decoder asks for them.

use std::{
    io::{self, Read},
    ops::Range,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use cenote_format::{Error, Result};
use parquet::{
    errors::Result as ParquetResult,
    file::reader::{ChunkReader, Length},
};

use crate::File;

/// Enough for most footers, and for any page's header.
pub(super) const PEEK_BYTES: u64 = 64 << 10;

/// A file, with some ranges of it in memory.
#[derive(Clone)]
pub(super) struct Chunks {
    file: File,
    /// Each range's start and bytes, by their starts.
    held: Arc<[(u64, Bytes)]>,
    /// The bytes that a page may unpack to.
    pub(super) limit: u64,
    /// An error of ours, of which the decoder would keep only the text.
    failure: Arc<OnceLock<Error>>,
}

impl Chunks {
    /// `tail` is the end of the file.
    pub(super) fn new(file: File, tail: Bytes, limit: u64) -> Self {
        let held = [(file.size() - tail.len() as u64, tail)].into();
        Self { file, held, limit, failure: Arc::default() }
    }

    /// The same file with these ranges in memory, and no failure so far.
    pub(super) fn holding(&self, mut ranges: Vec<Range<u64>>) -> Result<Self> {
        if ranges.iter().any(|range| range.end > self.file.size()) {
            return Err(damaged("it points past its own end"));
        }
        let mut chunks = Self { failure: Arc::default(), ..self.clone() };
        if ranges.iter().any(|range| self.find(range.clone()).is_none()) {
            ranges.sort_by_key(|range| range.start);
            let parts = self.file.read_ranges(&ranges)?;
            chunks.held = ranges.iter().map(|range| range.start).zip(parts).collect();
        }
        Ok(chunks)
    }

    /// Runs the decoder, for which a panic means damage that it did not foresee.
    pub(super) fn decode<T, E: ToString>(&self, run: impl FnOnce() -> Result<T, E>) -> Result<T> {
        match panic::catch_unwind(AssertUnwindSafe(run)) {
            Ok(Ok(decoded)) => Ok(decoded),
            Ok(Err(error)) => Err(self.failure.get().cloned().unwrap_or_else(|| damaged(error))),
            Err(_) => Err(damaged("its decoder gave up")),
        }
    }

    fn fail(&self, error: Error) -> io::Error {
        io::Error::other(self.failure.get_or_init(|| error).clone())
    }

    /// The bytes in memory from a range's start on, if they reach its end.
    fn find(&self, range: Range<u64>) -> Option<Bytes> {
        let before = self.held.partition_point(|(start, _)| *start <= range.start);
        let (start, bytes) = self.held[..before].last()?;
        let is_held = range.end <= start + bytes.len() as u64;
        is_held.then(|| bytes.slice((range.start - start) as usize..))
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        match self.find(range.clone()) {
            Some(bytes) => Ok(bytes.slice(..(range.end - range.start) as usize)),
            None if range.end > self.len() => Err(io::Error::other("it points past its own end")),
            None => self.file.read_range(range).map_err(|error| self.fail(error)),
        }
    }
}

pub(super) fn damaged(cause: impl ToString) -> Error {
    let cause = cause.to_string();
    let detail = cause.rsplit("Parquet error: ").next().unwrap_or_default();
    Error::invalid(format!("it is damaged: {detail}; get another copy"))
}

/// The unpacked size in a page's header, which the decoder allocates unasked. In Thrift's compact
/// encoding it follows the page's type, is doubled, and has seven bits in each byte.
fn page_size(header: &[u8]) -> Option<u64> {
    let size = header.strip_prefix(&[0x15])?.get(1..)?.strip_prefix(&[0x15])?;
    let last = size.iter().take(10).position(|byte| *byte < 0x80)?;
    Some(size[..=last].iter().rfold(0, |high, byte| (high << 7) | u64::from(byte & 0x7F)) / 2)
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.file.size()
    }
}

impl ChunkReader for Chunks {
    type T = Tail;

    fn get_read(&self, start: u64) -> ParquetResult<Tail> {
        // The decoder comes here for each page's header.
        let mut tail = Tail { chunks: self.clone(), position: start, block: Bytes::new() };
        tail.fill()?;
        let Some(size) = page_size(&tail.block).filter(|size| *size > self.limit) else {
            return Ok(tail);
        };
        let error = Error::invalid(format!(
            "a page would take {size} bytes, over the limit of {}; write smaller pages, or raise \
             CENOTE_MAX_DECODED_BYTES",
            self.limit
        ));
        Err(self.fail(error).into())
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        Ok(self.read(start..start.saturating_add(length as u64))?)
    }
}

/// A file from some position on.
pub(super) struct Tail {
    chunks: Chunks,
    position: u64,
    block: Bytes,
}

impl Tail {
    fn fill(&mut self) -> io::Result<()> {
        let (start, size) = (self.position, self.chunks.len());
        if self.block.is_empty() && start < size {
            self.block = match self.chunks.find(start..start + 1) {
                Some(held) => held,
                None => self.chunks.read(start..size.min(start + PEEK_BYTES))?,
            };
            self.position += self.block.len() as u64;
        }
        Ok(())
    }
}

impl Read for Tail {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill()?;
        let count = buffer.len().min(self.block.len());
        buffer[..count].copy_from_slice(&self.block.split_to(count));
        Ok(count)
    }
}
