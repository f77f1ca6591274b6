//! Cuts text into blocks of whole records, counts its lines, and limits a record's size.

use std::io::Read;

use cenote_format::{Error, Result};
use memchr::memchr_iter;

use crate::stream::not_text;

/// A record of text takes up to this many times its length while it is parsed.
const TEXT_GROWTH: u64 = 16;
/// The same for each cell of a record or item of a sequence, which may be one byte of text.
const ITEM_GROWTH: u64 = 1024;

/// Some whole records.
pub(super) struct Block {
    pub(super) bytes: Vec<u8>,
    /// Where it starts, from 1.
    pub(super) line: u64,
}

impl Block {
    pub(super) fn text(&self) -> Result<&str> {
        str::from_utf8(&self.bytes).map_err(|error| {
            at_line(not_text("UTF-8"), self.line + count_lines(&self.bytes[..error.valid_up_to()]))
        })
    }
}

/// A text's blocks. The last one is given a line end if it has none.
pub(super) struct Blocks<F> {
    /// It is dropped at the end, and after an error.
    text: Option<Box<dyn Read + Send>>,
    /// Where the last whole record of some bytes ends.
    last_end: F,
    /// What has been read of the next block.
    rest: Vec<u8>,
    line: u64,
    size: usize,
    limit: usize,
}

impl<F: Fn(&[u8]) -> Option<usize>> Blocks<F> {
    /// Blocks of about `size` bytes.
    pub(super) fn new(text: Box<dyn Read + Send>, size: usize, last_end: F) -> Result<Self> {
        let limit = max_record_size()?;
        Ok(Self { text: Some(text), last_end, rest: Vec::new(), line: 1, size, limit })
    }

    fn read(&mut self) -> Result<Option<Block>> {
        let Some(mut text) = self.text.take() else { return Ok(None) };
        let mut bytes = std::mem::take(&mut self.rest);
        loop {
            let wanted = self.size.max(bytes.len()).min(self.limit + 1 - bytes.len());
            bytes.reserve_exact(wanted);
            if text.by_ref().take(wanted as u64).read_to_end(&mut bytes)? < wanted {
                bytes.extend(bytes.last().filter(|last| **last != b'\n').map(|_| b'\n'));
                break;
            }
            // A line end that starts with `\r` may go on in what is not yet read.
            let certain = bytes.iter().rposition(|byte| *byte != b'\r').map_or(0, |last| last + 1);
            if let Some(end) = (self.last_end)(&bytes[..certain]) {
                self.rest = bytes.split_off(end);
                self.text = Some(text);
                break;
            } else if bytes.len() > self.limit {
                return Err(record_too_long(self.line, self.limit));
            }
        }
        let line = self.line;
        self.line += count_lines(&bytes);
        Ok((!bytes.is_empty()).then_some(Block { bytes, line }))
    }
}

impl<F: Fn(&[u8]) -> Option<usize>> Iterator for Blocks<F> {
    type Item = Result<Block>;

    fn next(&mut self) -> Option<Result<Block>> {
        self.read().transpose()
    }
}

/// The length of the line end that some text starts with. Python on Windows may write `\r\r\n`.
#[inline]
pub(super) fn line_end(text: &[u8]) -> usize {
    let returns = text.iter().take_while(|byte| **byte == b'\r').count();
    returns + usize::from(text.get(returns) == Some(&b'\n'))
}

/// How many line ends some text has.
pub(super) fn count_lines(text: &[u8]) -> u64 {
    let ends_alone = |at: &usize| !matches!(text.get(at + 1), Some(b'\r' | b'\n'));
    (memchr_iter(b'\n', text).count() + memchr_iter(b'\r', text).filter(ends_alone).count()) as u64
}

pub(crate) fn at_line(error: Error, line: u64) -> Error {
    error.within(format_args!("line {line}"))
}

pub(super) fn max_record_size() -> Result<usize> {
    Ok((cenote_media::size_limit()? / TEXT_GROWTH) as usize)
}

pub(super) fn record_too_long(line: u64, limit: usize) -> Error {
    let message = format!(
        "the record is longer than {limit} bytes, the limit for text; look for an unclosed quote, \
         or raise CENOTE_MAX_DECODED_BYTES, which is {TEXT_GROWTH} times that"
    );
    at_line(Error::invalid(message), line)
}

/// Refuses so many cells in a record, or items in a sequence.
pub(super) fn check_items(count: usize, holder: &str) -> Result<()> {
    // Reading the setting takes longer than a usual record does.
    if count <= 4096 {
        return Ok(());
    }
    let limit = cenote_media::size_limit()? / ITEM_GROWTH;
    if count as u64 <= limit {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{holder} has more than {limit} items; raise CENOTE_MAX_DECODED_BYTES, which is \
         {ITEM_GROWTH} times that"
    )))
}
