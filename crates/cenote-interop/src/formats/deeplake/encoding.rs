//! The binary objects of a Deep Lake 3 dataset: chunks, and the indexes that lead to them.

use std::{collections::HashMap, io::Read};

use bytes::{Buf, Bytes};
use cenote_format::{Error, Result};

use crate::import::Input;

fn damaged() -> Error {
    Error::invalid("it is damaged or cut short")
}

fn take(bytes: &mut Bytes, length: Option<usize>) -> Result<Bytes> {
    length
        .filter(|length| *length <= bytes.len())
        .map(|length| bytes.split_to(length))
        .ok_or_else(damaged)
}

/// Takes the version of Deep Lake that every object begins with.
fn version(bytes: &mut Bytes) -> Result<Vec<u32>> {
    let length = bytes.try_get_u8().map_err(|_| damaged())?;
    let text = take(bytes, Some(length.into()))?;
    let numbers = str::from_utf8(&text).map_err(|_| damaged())?.split('.');
    let numbers: Vec<u32> = numbers.map_while(|number| number.parse().ok()).collect();
    if numbers.is_empty() { Err(damaged()) } else { Ok(numbers) }
}

/// Runs of samples: each row has some values, and last the index of the last sample with them.
#[derive(Default)]
pub(super) struct Runs {
    numbers: Vec<u64>,
    width: usize,
}

impl Runs {
    fn new(bytes: &[u8], size: usize, width: usize) -> Result<Self> {
        let number =
            |bytes: &[u8]| bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
        match bytes.len().checked_rem(size * width) {
            Some(0) => Ok(Self { numbers: bytes.chunks_exact(size).map(number).collect(), width }),
            _ if bytes.is_empty() => Ok(Self::default()),
            _ => Err(damaged()),
        }
    }

    /// A tensor's index of chunks: the id of each, with its last sample.
    pub(super) fn of_chunks(mut bytes: Bytes) -> Result<Self> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let size = if version(&mut bytes)? < vec![2, 7, 6] { Ok(4) } else { bytes.try_get_u8() };
        Self::new(
            &bytes,
            size.ok().filter(|size| matches!(size, 4 | 8)).ok_or_else(damaged)?.into(),
            2,
        )
    }

    /// A tensor's index of sequences, which is laid out as the positions of bytes are.
    pub(super) fn of_sequences(mut bytes: Bytes) -> Result<Self> {
        if !bytes.is_empty() {
            version(&mut bytes)?;
        }
        Self::new(&bytes, 4, 3)
    }

    pub(super) fn len(&self) -> usize {
        self.numbers.len().checked_div(self.width).unwrap_or(0)
    }

    /// A row's values, and its last sample.
    pub(super) fn row(&self, row: usize) -> Option<(&[u64], u64)> {
        let (last, values) =
            self.numbers.get(row * self.width..(row + 1) * self.width)?.split_last()?;
        Some((values, *last))
    }

    /// The row that has a sample, and the sample's place in its run.
    pub(super) fn find(&self, sample: u64) -> Option<(usize, u64)> {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.row(middle)?.1 < sample { low = middle + 1 } else { high = middle }
        }
        let before = low.checked_sub(1).map_or(Some(0), |row| self.row(row)?.1.checked_add(1))?;
        (low < self.len()).then_some((low, sample.checked_sub(before)?))
    }

    /// The start and the end of a sample, where each row has a length and a first start.
    pub(super) fn range(&self, sample: u64) -> Option<(u64, u64)> {
        let (row, place) = self.find(sample)?;
        let (&[length, first], _) = self.row(row)? else { return None };
        let start = first.checked_add(place.checked_mul(length)?)?;
        Some((start, start.checked_add(length)?))
    }
}

/// Some samples of one tensor.
pub(super) struct Chunk {
    pub(super) shapes: Runs,
    pub(super) positions: Runs,
    pub(super) data: Bytes,
}

impl Chunk {
    pub(super) fn parse(mut bytes: Bytes) -> Result<Self> {
        let count = |bytes: &mut Bytes| {
            bytes.try_get_u32_le().map(|own| own as usize).map_err(|_| damaged())
        };
        version(&mut bytes)?;
        let (rows, width) = (count(&mut bytes)?, count(&mut bytes)?);
        let shapes = Runs::new(&take(&mut bytes, (rows * width).checked_mul(4))?, 4, width)?;
        let rows = count(&mut bytes)?;
        let positions = Runs::new(&take(&mut bytes, Some(rows * 12))?, 4, 3)?;
        Ok(Self { shapes, positions, data: bytes })
    }
}

/// The shape of each sample that is cut into tiles, and the shape of its tiles.
pub(super) type Tiles = HashMap<u64, (Vec<usize>, Vec<usize>)>;

pub(super) fn tiles(mut bytes: Bytes) -> Result<Tiles> {
    if bytes.is_empty() {
        return Ok(Tiles::new());
    }
    version(&mut bytes)?;
    let mut number = || bytes.try_get_u64_le().map_err(|_| damaged());
    let (count, mut tiles) = (number()?, Tiles::new());
    let rank = if count > 0 { number()? } else { 0 };
    for _ in 0..count {
        let sample = number()?;
        let mut shape = || (0..rank).map(|_| Ok(number()? as usize)).collect::<Result<Vec<_>>>();
        tiles.insert(sample, (shape()?, shape()?));
    }
    Ok(tiles)
}

/// Unpacks an LZ4 block that follows its size, or the frame that older versions wrote.
pub(super) fn unpack(input: &Input, packed: &[u8]) -> Result<Bytes> {
    let Some((size, block)) = packed.split_first_chunk() else {
        return if packed.is_empty() { Ok(Bytes::new()) } else { Err(damaged()) };
    };
    if size == b"\x04\x22\x4D\x18" {
        let mut bytes = Vec::new();
        let frame = lz4_flex::frame::FrameDecoder::new(packed);
        frame.take(input.size_limit() + 1).read_to_end(&mut bytes).map_err(|_| damaged())?;
        return input.check_row_size("it", bytes.len() as u64).map(|()| bytes.into());
    }
    let size = u32::from_le_bytes(*size) as usize;
    input.check_row_size("it", size as u64)?;
    let bytes = if size == 0 { Ok(Vec::new()) } else { lz4_flex::block::decompress(block, size) };
    bytes.ok().filter(|bytes| bytes.len() == size).map(Bytes::from).ok_or_else(damaged)
}
