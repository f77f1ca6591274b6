//! Pages: a long index again, in parts, so that finding one row does not read about all the others.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{
    ChunkIndex, ChunkRef, Home, Placement, Record, RowTable,
    blocks::{Block, BlockTable},
    record::malformed,
};
use crate::{Column, Form, Result};

/// The rows of each page but a chunk's last.
pub const PAGE_ROWS: u32 = 4096;
/// Each page repeats the classes, so a chunk with more has no pages.
const MAX_CLASSES: usize = 1024;

/// What a chunk's index says of some consecutive rows.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Page {
    /// The checksum of the chunk's index, and the page's number.
    of: (u32, u32),
    forms: Vec<Form>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    row_forms: Vec<u32>,
    sizes: Vec<u64>,
    blocks: Vec<Block>,
    /// Where the first block starts in the object.
    offset: u64,
    /// The plain bytes of that block which belong to earlier rows.
    skip: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    classes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    placements: Vec<Placement>,
}

impl Record for Page {
    const LETTER: u8 = b'P';
}

fn rows_of(page: u32, rows: u32) -> Range<u32> {
    page * PAGE_ROWS..rows.min((page + 1) * PAGE_ROWS)
}

impl ChunkIndex {
    /// How many pages it is worth: none if it is short, or says nothing about single rows.
    pub(super) fn pages(&self) -> u32 {
        let is_uniform = self.is_plain() && self.table.uniform().is_some();
        let is_long = self.rows() > 2 * PAGE_ROWS && !is_uniform;
        match is_long && !self.table.forms.is_empty() && self.classes.len() <= MAX_CLASSES {
            true => self.rows().div_ceil(PAGE_ROWS),
            false => 0,
        }
    }

    /// One of its pages. `crc` is the checksum of its own record.
    pub(super) fn page(&self, crc: u32, number: u32) -> Page {
        let rows = rows_of(number, self.rows());
        let mut table = RowTable::default();
        table.extend(&self.table, rows.start as usize..rows.end as usize);
        let (blocks, offset, skip) = self.blocks.part(&self.payload(rows.clone()));
        let placements = self.placements.get(rows.start as usize..rows.end as usize);
        Page {
            of: (crc, number),
            forms: table.forms,
            row_forms: table.codes,
            sizes: rows.map(|row| self.payload_size(row)).collect(),
            blocks,
            offset,
            skip,
            classes: self.classes.clone(),
            placements: placements.unwrap_or_default().to_vec(),
        }
    }
}

impl ChunkRef {
    /// The bytes of its object that hold a page. The pages lie end to end before the index.
    pub fn page_range(&self, number: u32) -> Result<Range<u64>> {
        let fits = self.pages.len() == self.stats.rows.div_ceil(PAGE_ROWS) as usize;
        let range = || {
            let Home::Object(index) = &self.home else { return None };
            let rest = self.pages.get(number as usize..).filter(|_| fits)?;
            let start = index.offset.checked_sub(rest.iter().copied().map(u64::from).sum())?;
            Some(start..start + u64::from(*rest.first().filter(|length| **length > 0)?))
        };
        range().ok_or_else(|| malformed("its pages are not the ones in its manifest"))
    }

    fn index_crc(&self) -> u32 {
        if let Home::Object(index) = &self.home { index.crc } else { 0 }
    }
}

impl Page {
    /// The index of its rows alone, which it counts from 0, if it is this page of this chunk.
    pub fn into_index(self, chunk: &ChunkRef, number: u32, column: &Column) -> Result<ChunkIndex> {
        let Self { of, forms, row_forms, sizes: mut ends, offset, skip, classes, .. } = self;
        let rows = rows_of(number, chunk.stats.rows).len();
        let end = ends.iter_mut().try_fold(0u64, |start, size| {
            *size = start.checked_add(*size)?;
            Some(*size)
        });
        if of != (chunk.index_crc(), number) || offset > chunk.page_range(0)?.start {
            return Err(malformed("a page is not the one in its manifest"));
        }
        let blocks = BlockTable::starting_at(offset, self.blocks).map_err(malformed)?;
        let fits = |size: &u64| size.checked_add(skip).is_some_and(|end| end <= blocks.size());
        let size = end.filter(|size| ends.len() == rows && fits(size));
        let table = size.and_then(|size| RowTable::from_stored(rows, forms, row_forms, ends, size));
        let table = table.ok_or_else(|| malformed("a page contradicts itself"))?;
        let placements = self.placements;
        let index = ChunkIndex { table, skip, blocks, classes, placements, tiles: None };
        index.check()?;
        index.check_column(column).map(|()| index)
    }

    /// Refuses a page that does not say what the chunk's index does.
    pub fn check_against(&self, chunk: &ChunkRef, number: u32, index: &ChunkIndex) -> Result<()> {
        match *self == index.page(chunk.index_crc(), number) {
            true => Ok(()),
            false => Err(malformed("a page contradicts the index")),
        }
    }
}
