//! Netpbm's PBM, PGM and PPM, as bytes or as text. Of several images in a file, the first.

use cenote_format::{Codec, DType, Error, Result};

use super::{
    header::{Header, Palette},
    samples,
};
use crate::{cursor::swap_bytes, guard};

pub(super) fn is_pnm(file: &[u8]) -> bool {
    matches!(file, [b'P', b'1'..=b'6', after, ..] if is_space(*after) || *after == b'#')
}

/// Netpbm counts the vertical tab too.
fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0B
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    guard::damaged(Codec::Pnm, cause)
}

/// The digit after the `P` says how the samples are written.
#[derive(Clone, Copy, PartialEq)]
enum Raster {
    Digits,
    Numbers,
    Bits,
    Bytes,
}

struct Reader<'a> {
    file: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    fn truncated(&self) -> Error {
        guard::truncated(Codec::Pnm, self.file)
    }

    fn skip_comment(&mut self) {
        if self.rest.starts_with(b"#") {
            let end = memchr::memchr2(b'\n', b'\r', self.rest).unwrap_or(self.rest.len());
            self.rest = &self.rest[end..];
        }
    }

    /// The next number, of at most so many digits.
    fn number(&mut self, digits: usize) -> Result<usize> {
        loop {
            self.skip_comment();
            match self.rest {
                [] => return Err(self.truncated()),
                [first, rest @ ..] if is_space(*first) => self.rest = rest,
                [b'0'..=b'9', ..] => break,
                _ => return Err(damaged("it has other text where a number should be")),
            }
        }
        let length = self.rest.iter().take(digits).take_while(|byte| byte.is_ascii_digit()).count();
        let (number, rest) = self.rest.split_at(length);
        self.rest = rest;
        let push = |sum: u32, digit: &u8| sum.checked_mul(10)?.checked_add((digit - b'0').into());
        let number = number.iter().try_fold(0, push);
        Ok(number.ok_or_else(|| damaged("a number is too large"))? as usize)
    }

    /// Reads up to the samples.
    fn header(&mut self) -> Result<(Header, Raster)> {
        let (raster, channels) = match self.file[1] {
            b'1' => (Raster::Digits, 1),
            b'2' => (Raster::Numbers, 1),
            b'3' => (Raster::Numbers, 3),
            b'4' => (Raster::Bits, 1),
            b'5' => (Raster::Bytes, 1),
            _ => (Raster::Bytes, 3),
        };
        let width = self.number(usize::MAX)?;
        let height = self.number(usize::MAX)?;
        let white = match raster {
            Raster::Digits | Raster::Bits => 1,
            Raster::Numbers | Raster::Bytes => self.number(usize::MAX)?,
        };
        let Ok(white @ 1..) = u16::try_from(white) else {
            return Err(damaged(format!("its greatest value is {white}, not 1 to 65,535")));
        };
        // One white space ends the header, since the samples may look like more.
        self.skip_comment();
        self.rest = self.rest.get(1..).ok_or_else(|| self.truncated())?;

        let mut header = Header::new(Codec::Pnm, height, width, channels);
        header.dtype = if white > 255 { DType::U16 } else { DType::U8 };
        header.palette = (white != 255 && white != u16::MAX).then_some(Palette::Levels { white });
        guard::check_size(&header.form(false, 0)?)?;
        Ok((header, raster))
    }

    /// The samples of a file that is not text.
    fn bytes(&self, header: &Header, raster: Raster) -> Result<&'a [u8]> {
        let size = match raster {
            Raster::Bits => header.width.div_ceil(8) * header.height,
            _ => header.sample_bytes(),
        };
        self.rest.get(..size).ok_or_else(|| self.truncated())
    }

    /// The samples of a file that is text.
    fn numbers(&mut self, header: &Header, raster: Raster) -> Result<Vec<u8>> {
        let digits = if raster == Raster::Digits { 1 } else { usize::MAX };
        let white = match (&header.palette, header.dtype) {
            (Some(Palette::Levels { white }), _) => *white,
            (_, DType::U8) => 255,
            _ => u16::MAX,
        };
        let mut data = Vec::new();
        while data.len() < header.sample_bytes() {
            let value = self.number(digits)?;
            if value > white.into() {
                return Err(damaged(format!(
                    "it has the value {value}, over its greatest, {white}"
                )));
            }
            data.extend(&value.to_le_bytes()[..header.dtype.size()]);
        }
        Ok(data)
    }
}

pub(super) fn header(file: &[u8]) -> Result<Header> {
    let mut reader = Reader { file, rest: &file[2..] };
    let (header, raster) = reader.header()?;
    match raster {
        Raster::Digits | Raster::Numbers => reader.numbers(&header, raster).map(drop)?,
        Raster::Bits | Raster::Bytes => reader.bytes(&header, raster).map(drop)?,
    }
    Ok(header)
}

pub(super) fn samples(file: &[u8]) -> Result<Vec<u8>> {
    let mut reader = Reader { file, rest: &file[2..] };
    let (header, raster) = reader.header()?;
    let mut data = match raster {
        Raster::Digits | Raster::Numbers => reader.numbers(&header, raster)?,
        Raster::Bits => samples::unpack(reader.bytes(&header, raster)?, header.width, 1),
        Raster::Bytes => reader.bytes(&header, raster)?.to_vec(),
    };
    match raster {
        // In a PBM, 1 is black.
        Raster::Digits | Raster::Bits => data.iter_mut().for_each(|bit| *bit ^= 1),
        Raster::Bytes if header.dtype == DType::U16 => swap_bytes(&mut data, 2),
        _ => {}
    }
    Ok(data)
}
