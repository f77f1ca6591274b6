//! Reading a file's fields without running past its end.

use cenote_format::{Error, Result};

/// The error for a file that ends before its headers say it does.
pub(crate) fn truncated() -> Error {
    Error::corrupt("the file is truncated or damaged: it ends before its headers say it does")
}

/// The unread part of some bytes, and the byte order of their numbers.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a> {
    pub(crate) rest: &'a [u8],
    pub(crate) big_endian: bool,
}

impl<'a> Cursor<'a> {
    pub(crate) fn big(rest: &'a [u8]) -> Self {
        Self { rest, big_endian: true }
    }

    pub(crate) fn little(rest: &'a [u8]) -> Self {
        Self { rest, big_endian: false }
    }

    pub(crate) fn take(&mut self, length: u64) -> Result<&'a [u8]> {
        let (taken, rest) = self.rest.split_at_checked(length as usize).ok_or_else(truncated)?;
        self.rest = rest;
        Ok(taken)
    }

    /// A cursor `length` bytes further on.
    pub(crate) fn after(mut self, length: u64) -> Result<Self> {
        self.take(length).map(|_| self)
    }

    /// An unsigned number of at most 8 bytes.
    pub(crate) fn uint(&mut self, width: u64) -> Result<u64> {
        let bytes = self.take(width)?.iter();
        let push = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        Ok(if self.big_endian { bytes.fold(0, push) } else { bytes.rfold(0, push) })
    }

    /// A signed number of 1 to 8 bytes.
    pub(crate) fn int(&mut self, width: u64) -> Result<i64> {
        let unused = 64 - 8 * width;
        Ok(((self.uint(width)? << unused) as i64) >> unused)
    }

    /// A float of 4 or 8 bytes.
    pub(crate) fn float(&mut self, width: u64) -> Result<f64> {
        let bits = self.uint(width)?;
        Ok(if width == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) })
    }
}

/// Turns big-endian elements of `width` bytes into little-endian ones.
pub(crate) fn swap_bytes(data: &mut [u8], width: usize) {
    data.chunks_exact_mut(width).for_each(<[u8]>::reverse);
}
