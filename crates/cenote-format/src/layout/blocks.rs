//! A chunk's payload as blocks: the unit of checksums, compression and reads.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    RowTable,
    record::{HEADER, malformed},
};
use crate::{Error, Result};

/// Small samples share a block of about this size.
const SHARED_BLOCK: usize = 16 << 10;
/// A sample from this size on has blocks of its own.
const OWN_BLOCK: usize = 4 << 10;
const MAX_BLOCK: usize = 256 << 10;

/// The size of the blocks of a file that is read in parts. Small blocks waste little at the ends
/// of a read, and large ones keep the checksums of a long file few.
pub(super) fn part_size(file: usize) -> usize {
    (file / 1024).next_power_of_two().clamp(16 << 10, MAX_BLOCK)
}

/// Cuts a payload into blocks, without copying large samples.
#[derive(Debug, Default)]
pub(super) struct BlockWriter {
    /// Each block, and whether it is worth trying to compress.
    blocks: Vec<(Bytes, bool)>,
    shared: Vec<u8>,
}

impl BlockWriter {
    pub(super) fn push(&mut self, bytes: &Bytes, encoded: bool) {
        if !encoded && bytes.len() < OWN_BLOCK {
            return self.push_small(bytes);
        }
        self.push_blocks(bytes, MAX_BLOCK, !encoded);
    }

    /// Adds the payloads of these rows of a table, which are `data`.
    pub(super) fn push_rows(&mut self, data: &Bytes, table: &RowTable, mut rows: Range<usize>) {
        let mut rest = &data[..];
        while !rest.is_empty() {
            let size = table.size_of(rows.start) as usize;
            if size >= OWN_BLOCK {
                self.push(&data.slice_ref(&rest[..size]), false);
                (rest, rows.start) = (&rest[size..], rows.start + 1);
                continue;
            }
            if self.shared.len() + size > SHARED_BLOCK {
                self.cut();
            }
            let room = (SHARED_BLOCK - self.shared.len()) as u64;
            let mut end = rows.end.min(rows.start + table.rows_within(rows.start, room));
            if table.uniform().is_none() {
                let is_large = |row: &usize| table.size_of(*row) >= OWN_BLOCK as u64;
                end = (rows.start..end).find(is_large).unwrap_or(end);
            }
            let size = (table.start(end) - table.start(rows.start)) as usize;
            self.shared.extend_from_slice(&rest[..size]);
            (rest, rows.start) = (&rest[size..], end);
        }
    }

    /// The plain bytes of each block so far.
    pub(super) fn plain(&self) -> impl Iterator<Item = &[u8]> {
        self.blocks.iter().map(|(block, _)| &block[..]).chain([&self.shared[..]])
    }

    /// Adds an encoded file that is read in parts.
    pub(super) fn push_seekable(&mut self, file: &Bytes) {
        self.push_blocks(file, part_size(file.len()), false);
    }

    fn push_blocks(&mut self, bytes: &Bytes, size: usize, compressible: bool) {
        self.cut();
        for start in (0..bytes.len()).step_by(size) {
            self.blocks.push((bytes.slice(start..bytes.len().min(start + size)), compressible));
        }
    }

    pub(super) fn push_slice(&mut self, bytes: &[u8]) {
        match bytes.len() < OWN_BLOCK {
            true => self.push_small(bytes),
            false => self.push(&Bytes::copy_from_slice(bytes), false),
        }
    }

    fn push_small(&mut self, bytes: &[u8]) {
        if self.shared.len() + bytes.len() > SHARED_BLOCK {
            self.cut();
        }
        self.shared.extend_from_slice(bytes);
    }

    fn cut(&mut self) {
        if !self.shared.is_empty() {
            self.blocks.push((std::mem::take(&mut self.shared).into(), true));
        }
    }

    /// The blocks as they are stored, and their table.
    pub(super) fn finish(mut self, compress: bool) -> Result<(Vec<Bytes>, Vec<Block>)> {
        self.cut();
        let mut compressor = None;
        // Each failure to compress doubles the bytes that are not tried, so noise costs little.
        let (mut skip, mut penalty) = (0, 1);
        let (mut parts, mut table) = (Vec::new(), Vec::new());
        for (raw, compressible) in self.blocks {
            let mut stored = raw.clone();
            if compress && compressible && raw.len() >= 64 {
                if skip >= raw.len() {
                    skip -= raw.len();
                } else {
                    let compressor = match &mut compressor {
                        Some(compressor) => compressor,
                        none => none.insert(zstd::bulk::Compressor::new(1)?),
                    };
                    let packed = compressor.compress(&raw)?;
                    if packed.len() <= raw.len() - raw.len() / 8 {
                        (stored, penalty) = (packed.into(), 1);
                    } else {
                        (skip, penalty) = (penalty * raw.len(), (penalty * 2).min(32));
                    }
                }
            }
            table.push(Block(raw.len() as u32, stored.len() as u32, crc32fast::hash(&stored)));
            parts.push(stored);
        }
        Ok((parts, table))
    }
}

/// A block's plain size, stored size and checksum. It is compressed if the sizes differ.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Block(u32, u32, u32);

/// Maps ranges of a chunk's payload to ranges of its object.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Vec<Block>", into = "Vec<Block>")]
pub(super) struct BlockTable {
    blocks: Vec<Block>,
    /// Where each block starts in the payload and in the object, and then where the last ends.
    starts: Vec<(u64, u64)>,
}

impl BlockTable {
    /// The table of blocks that lie end to end from this offset of an object.
    pub(super) fn starting_at(offset: u64, blocks: Vec<Block>) -> Result<Self, &'static str> {
        let mut at = (0, offset);
        let mut starts = vec![at];
        for &Block(size, stored, _) in &blocks {
            if stored == 0 || stored > size || size as usize > MAX_BLOCK {
                return Err("a block has an impossible size");
            }
            at = (at.0 + u64::from(size), at.1.saturating_add(stored.into()));
            starts.push(at);
        }
        Ok(Self { blocks, starts })
    }

    /// The blocks that cover a range, their offset, and how much of the first lies before it.
    pub(super) fn part(&self, payload: &Range<u64>) -> (Vec<Block>, u64, u64) {
        let covering = self.covering(payload);
        let (start, offset) = self.starts[covering.start];
        let skip = if payload.is_empty() { 0 } else { payload.start - start };
        (self.blocks[covering].to_vec(), offset, skip)
    }

    /// Bytes in the payload.
    pub(super) fn size(&self) -> u64 {
        self.starts[self.blocks.len()].0
    }

    pub(super) fn memory(&self) -> usize {
        self.blocks.len() * (size_of::<Block>() + size_of::<(u64, u64)>())
    }

    fn covering(&self, payload: &Range<u64>) -> Range<usize> {
        if payload.is_empty() {
            return 0..0;
        }
        let first = self.starts.partition_point(|start| start.0 <= payload.start) - 1;
        let end = self.starts.partition_point(|start| start.0 < payload.end);
        first.min(self.blocks.len())..end.min(self.blocks.len())
    }

    pub(super) fn locate(&self, payload: &Range<u64>) -> Range<u64> {
        let blocks = self.covering(payload);
        self.starts[blocks.start].1..self.starts[blocks.end].1
    }

    pub(super) fn unpack(&self, payload: &Range<u64>, stored: Bytes) -> Result<Bytes> {
        let covering = self.covering(payload);
        let (start, end) = (self.starts[covering.start], self.starts[covering.end]);
        if payload.is_empty() {
            return Ok(Bytes::new());
        }
        if stored.len() as u64 != end.1 - start.1 || payload.end > end.0 {
            return Err(Error::corrupt("it is cut short"));
        }
        let all_plain = end.0 - start.0 == end.1 - start.1;
        let mut plain = Vec::new();
        if !all_plain {
            plain.try_reserve_exact((end.0 - start.0) as usize).map_err(malformed)?;
        }
        let mut rest = &stored[..];
        for at in covering {
            let Block(size, stored_size, crc) = self.blocks[at];
            let block;
            (block, rest) = rest.split_at(stored_size as usize);
            if crc32fast::hash(block) != crc {
                let offset = self.starts[at].1;
                return Err(Error::corrupt(format!(
                    "the checksum of the block at byte {offset} does not match"
                )));
            }
            if size != stored_size {
                decompress_onto(&mut plain, block, size as usize)?;
            } else if !all_plain {
                plain.extend_from_slice(block);
            }
        }
        let blocks = if all_plain { stored } else { plain.into() };
        Ok(blocks.slice((payload.start - start.0) as usize..(payload.end - start.0) as usize))
    }
}

fn decompress_onto(plain: &mut Vec<u8>, block: &[u8], size: usize) -> Result<()> {
    thread_local! {
        static CONTEXT: std::cell::RefCell<zstd::zstd_safe::DCtx<'static>> = Default::default();
    }
    let start = plain.len();
    plain.resize(start + size, 0);
    match CONTEXT.with_borrow_mut(|context| context.decompress(&mut plain[start..], block)) {
        Ok(written) if written == size => Ok(()),
        _ => Err(malformed("a block does not decompress to its size")),
    }
}

impl TryFrom<Vec<Block>> for BlockTable {
    type Error = &'static str;

    fn try_from(blocks: Vec<Block>) -> Result<Self, Self::Error> {
        Self::starting_at(HEADER as u64, blocks)
    }
}

impl From<BlockTable> for Vec<Block> {
    fn from(table: BlockTable) -> Self {
        table.blocks
    }
}
