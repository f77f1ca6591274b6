//! Pointers to chunks, and a chunk's index of its samples.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    CHUNK_ROWS, ClassMap, Extent, ObjectName, Placement, Record, RowTable, Stats, TileMap,
    blocks::BlockTable,
    record::{self, malformed},
};
use crate::{Codec, Column, Content, Error, Form, Kind, Result, tensor::byte_size};

/// Where a chunk is, which also tells one chunk from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Home {
    /// In an object of its own, which ends with this index.
    Object(Extent),
    /// In the manifest.
    Inline {
        /// What the object would hold.
        bytes: Bytes,
        /// Where its index starts.
        index: u64,
    },
}

/// What a manifest holds about a chunk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChunkRef {
    /// Where it is.
    pub home: Home,
    /// What is in it.
    pub stats: Stats,
    /// The index of each chunk that holds some of its tiles.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tiles: Vec<Extent>,
    /// The length of each [`Page`](super::Page) of its index, if it has any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pages: Vec<u32>,
}

impl ChunkRef {
    /// The objects that its samples need, each with its size.
    pub fn objects(&self) -> impl Iterator<Item = (ObjectName, u64)> {
        self.indexes().map(|index| (index.object, index.range().end))
    }

    /// The index that ends each of those objects.
    pub fn indexes(&self) -> impl Iterator<Item = &Extent> {
        let own = if let Home::Object(index) = &self.home { Some(index) } else { None };
        own.into_iter().chain(&self.tiles)
    }

    /// Whether it is one tiled sample.
    pub fn is_tiled(&self) -> bool {
        self.stats.bytes == 0 && self.stats.outside > 0
    }

    /// The bytes that it takes in storage.
    pub fn stored_size(&self) -> u64 {
        let inline = match &self.home {
            Home::Object(_) => 0,
            Home::Inline { bytes, .. } => bytes.len() as u64,
        };
        self.objects().fold(inline, |sum, (_, size)| sum.saturating_add(size))
    }
}

/// The form and the place of each sample of a chunk.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "StoredIndex", into = "StoredIndex")]
pub struct ChunkIndex {
    pub(super) table: RowTable,
    /// Where the first row's payload starts. Only in a page is that not 0.
    pub(super) skip: u64,
    pub(super) blocks: BlockTable,
    /// The key of the class that each code stands for.
    pub(super) classes: Vec<String>,
    /// What each row's payload is; empty if each is its sample.
    pub(super) placements: Vec<Placement>,
    /// The tiles of its one sample, which then has no payload.
    pub(super) tiles: Option<TileMap>,
}

#[derive(Serialize, Deserialize)]
struct StoredIndex {
    rows: u32,
    forms: Vec<Form>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    row_forms: Vec<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "sizes", with = "differences")]
    ends: Vec<u64>,
    blocks: BlockTable,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    classes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    placements: Vec<Placement>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tiles: Option<TileMap>,
}

impl From<ChunkIndex> for StoredIndex {
    fn from(index: ChunkIndex) -> Self {
        let rows = index.rows();
        let ChunkIndex { table, blocks, classes, placements, tiles, .. } = index;
        let RowTable { forms, codes: row_forms, ends, .. } = table;
        Self { rows, forms, row_forms, ends, blocks, classes, placements, tiles }
    }
}

impl TryFrom<StoredIndex> for ChunkIndex {
    type Error = &'static str;

    fn try_from(stored: StoredIndex) -> Result<Self, Self::Error> {
        let StoredIndex { rows, forms, row_forms, ends, blocks, classes, placements, tiles } =
            stored;
        let table = RowTable::from_stored(rows as usize, forms, row_forms, ends, blocks.size());
        let table = table.ok_or("its index contradicts itself")?;
        Ok(Self { table, skip: 0, blocks, classes, placements, tiles })
    }
}

impl ChunkIndex {
    pub(super) const CHUNK_HEADER: [u8; record::HEADER] = record::header(b'C', 0);

    /// The form of each row, and the size of its payload.
    #[inline]
    pub fn table(&self) -> &RowTable {
        &self.table
    }

    /// The form of a row, unless it is null.
    #[inline]
    pub fn form(&self, row: u32) -> Option<&Form> {
        self.table.form(row as usize)
    }

    /// How many rows it has.
    pub fn rows(&self) -> u32 {
        self.table.len() as u32
    }

    /// What a row's payload is.
    pub fn placement(&self, row: u32) -> Placement {
        self.placements.get(row as usize).copied().unwrap_or_default()
    }

    /// The form and the tiles of its one sample, if that is tiled.
    pub fn tiles(&self) -> Option<(&Form, &TileMap)> {
        self.form(0).zip(self.tiles.as_ref())
    }

    /// Whether each row's payload is its sample.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.placements.is_empty() && self.tiles.is_none()
    }

    /// The bytes in a row's sample, wherever they are.
    pub fn size(&self, row: u32) -> u64 {
        match (self.placement(row), self.tiles()) {
            (_, Some((form, _))) => form.decoded_size() as u64,
            (Placement::Whole, None) => self.payload_size(row),
            (Placement::Indexed(size) | Placement::Linked(size), None) => size,
        }
    }

    pub(super) fn payload_size(&self, row: u32) -> u64 {
        self.table.size_of(row as usize)
    }

    /// Where some rows are in the payload.
    #[inline]
    pub fn payload(&self, rows: Range<u32>) -> Range<u64> {
        let payload = self.table.payload(rows.start as usize..rows.end as usize);
        self.skip + payload.start..self.skip + payload.end
    }

    /// The bytes of the object that must be read for a range of the payload.
    pub fn locate(&self, payload: &Range<u64>) -> Range<u64> {
        self.blocks.locate(payload)
    }

    /// Checks the bytes that [`ChunkIndex::locate`] named, and gives that range of the payload.
    pub fn unpack(&self, payload: &Range<u64>, stored: Bytes) -> Result<Bytes> {
        self.blocks.unpack(payload, stored)
    }

    /// Refuses an object that does not start as a chunk does.
    pub fn check_header(object: &[u8]) -> Result<()> {
        match object.starts_with(&Self::CHUNK_HEADER) {
            true => Ok(()),
            false => Err(Error::corrupt("its header is not a chunk's")),
        }
    }

    /// How its labels read in `column`, for a reader of about so many of them.
    pub fn class_map<'a>(&'a self, column: &'a Column, labels: usize) -> ClassMap<'a> {
        ClassMap::new(&self.classes, column.classes(), labels)
    }

    /// Refuses an index that does not belong to this pointer and column, so that readers can rely
    /// on the rows, dtypes and sizes that they expect.
    pub fn check_against(&self, chunk: &ChunkRef, column: &Column) -> Result<()> {
        if self.rows() != chunk.stats.rows || self.blocks.size() != chunk.stats.bytes {
            return Err(malformed("its size is not the one in its manifest"));
        }
        if self.tiles.as_ref().map_or(&[][..], TileMap::chunks) != chunk.tiles {
            return Err(malformed("its tiles are not the ones in its manifest"));
        }
        self.check_column(column)
    }

    pub(super) fn check_column(&self, column: &Column) -> Result<()> {
        if !self.is_plain() && (column.nesting() > 0 || column.kind() == Kind::Label) {
            return Err(malformed("a label or a sequence is not stored whole"));
        }
        if column.nesting() > 0 {
            return Ok(());
        }
        let mut forms = self.table.forms.iter();
        forms.try_for_each(|form| column.check_form(form)).map_err(malformed)?;
        let has_arrays = matches!(column.kind().content(), Content::Array | Content::Media);
        let expected = |form: &Form| {
            (has_arrays && form.codec == Codec::Raw).then(|| byte_size(form.dtype, &form.shape))
        };
        let fits = |row| {
            let size = self.form(row).map_or(Some(Some(0)), expected);
            size.is_none_or(|size| size == Some(self.size(row) as usize))
        };
        let all_fit = if self.is_plain() {
            self.table.sizes_fit(expected)
        } else {
            (0..self.rows()).all(fits)
        };
        if all_fit { Ok(()) } else { Err(malformed("a sample's size does not fit its shape")) }
    }

    /// About how many bytes of memory it takes.
    pub fn memory(&self) -> usize {
        size_of::<Self>()
            + self.table.memory()
            + size_of_val(&self.placements[..])
            + self.tiles.as_ref().map_or(0, TileMap::memory)
            + self.blocks.memory()
            + self.classes.iter().map(|key| key.len() + size_of::<String>()).sum::<usize>()
    }
}

impl Record for ChunkIndex {
    const LETTER: u8 = b'I';

    fn check(&self) -> Result<()> {
        let sound = self.rows() <= CHUNK_ROWS
            && [0, self.table.len()].contains(&self.placements.len())
            && self.placements.iter().zip(0..).all(|(placement, row)| match placement {
                Placement::Indexed(file) => *file <= self.payload_size(row),
                Placement::Whole | Placement::Linked(_) => true,
            })
            && (self.tiles.is_none()
                || ((self.rows(), self.blocks.size(), self.placements.len()) == (1, 0, 0)
                    && self.form(0).is_some_and(|form| form.codec == Codec::Raw)));
        if !sound {
            return Err(malformed("its index contradicts itself"));
        }
        self.tiles().map_or(Ok(()), |(form, tiles)| tiles.check(form))
    }
}

/// Stores ascending numbers as their differences.
mod differences {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(super) fn serialize<S: Serializer>(ends: &[u64], serializer: S) -> Result<S::Ok, S::Error> {
        let mut before = 0;
        serializer.collect_seq(ends.iter().map(|&end| end - std::mem::replace(&mut before, end)))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Vec<u64>, D::Error> {
        let (mut numbers, mut sum) = (Vec::<u64>::deserialize(deserializer)?, 0u64);
        for number in &mut numbers {
            sum = sum.checked_add(*number).ok_or_else(|| D::Error::custom("sizes overflow"))?;
            *number = sum;
        }
        Ok(numbers)
    }
}
