//! Values into one chunk.

use std::collections::HashMap;

use bytes::Bytes;
use foldhash::fast::RandomState;

use super::{
    CellBuffer, ChunkIndex, ChunkRef, Extent, Forms, Home, ObjectName, Placement, Record, RowTable,
    Stats, TileMap,
    blocks::BlockWriter,
    payload::outline,
    record::{checksum, malformed},
    stats::{Extremes, number_extremes, text_extremes},
};
use crate::{Column, Compression, DType, Error, Form, Kind, Result, Value};

/// A chunk is closed once its payload has this size.
pub const CHUNK_TARGET: u64 = 8 << 20;
/// A chunk's payload passes this size only if it is one sample.
pub const CHUNK_UPPER: u64 = 16 << 20;
/// The most rows in a chunk.
pub const CHUNK_ROWS: u32 = 1 << 18;
/// A chunk up to this size is kept in the manifest.
pub(super) const MAX_INLINE: u64 = 400;

/// Gathers admitted values of one column.
#[derive(Debug)]
pub struct ChunkBuilder {
    compress: bool,
    blocks: BlockWriter,
    size: u64,
    table: RowTable,
    classes: Vec<String>,
    /// By class number, which a column keeps while it gains classes.
    class_codes: HashMap<u32, u32, RandomState>,
    has_bounds: bool,
    dtype: Option<DType>,
    /// It ends with the last row that is not whole.
    placements: Vec<Placement>,
    outside: u64,
    tiles: Option<TileMap>,
}

/// A finished chunk.
#[derive(Debug)]
pub struct SealedChunk {
    /// What its manifest will hold.
    pub chunk: ChunkRef,
    /// The object to write, in parts; empty if the chunk is inline.
    pub parts: Vec<Bytes>,
}

impl ChunkBuilder {
    /// An empty chunk.
    pub fn new(column: &Column) -> Self {
        Self {
            compress: column.compression() == Compression::Zstd,
            blocks: BlockWriter::default(),
            size: 0,
            table: RowTable::default(),
            classes: Vec::new(),
            class_codes: HashMap::default(),
            has_bounds: Stats::bounds_apply_to(column),
            dtype: column.dtype(),
            placements: Vec::new(),
            outside: 0,
            tiles: None,
        }
    }

    /// The chunk of one tiled sample, to be sealed as it is.
    pub fn tiled(column: &Column, form: Form, tiles: TileMap) -> Self {
        let outside = form.decoded_size() as u64;
        let mut builder = Self { outside, tiles: Some(tiles), ..Self::new(column) };
        builder.end_row(Some(form));
        builder
    }

    /// Rows so far.
    pub fn rows(&self) -> u32 {
        self.table.len() as u32
    }

    /// Bytes of payload so far.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether it should be closed now.
    pub fn is_full(&self) -> bool {
        self.size >= CHUNK_TARGET || self.rows() >= CHUNK_ROWS
    }

    /// Whether a payload of this size can join it without passing the upper bound.
    pub fn has_room_for(&self, size: usize) -> bool {
        self.rows() == 0 || self.size + size as u64 <= CHUNK_UPPER
    }

    /// Adds a value that [`Column::admit`] gave, but no link. `column` may have gained classes
    /// since `new`.
    pub fn push(&mut self, column: &Column, value: &Value) -> Result<()> {
        match value {
            Value::Null => {}
            Value::Sequence(items) => {
                let (start, leaves) = outline(items)?;
                self.push_slice(&start);
                leaves.into_iter().try_for_each(|leaf| self.push_leaf(column, leaf))?;
            }
            leaf => self.push_leaf(column, leaf)?,
        }
        self.end_row(value.form());
        Ok(())
    }

    /// Adds admitted cells from `first` on until it is full, and says how many it took. That is 0
    /// only if it has no room for the first.
    pub fn extend(&mut self, column: &Column, cells: &CellBuffer, first: usize) -> Result<usize> {
        let table = cells.table();
        let below_target = table.rows_within(first, CHUNK_TARGET.saturating_sub(self.size + 1));
        let below_upper = table.rows_within(first, CHUNK_UPPER.saturating_sub(self.size));
        let count = (below_target + 1).min(below_upper).max(usize::from(self.rows() == 0));
        let rows = first..first + count.min((CHUNK_ROWS - self.rows()) as usize);

        let payload = table.payload(rows.clone());
        let mut data = cells.data().slice(payload.start as usize..payload.end as usize);
        if column.kind() == Kind::Label {
            data = self.class_codes(column, &data)?.into();
        }
        self.blocks.push_rows(&data, table, rows.clone());
        self.size += data.len() as u64;
        self.table.extend(table, rows.clone());
        Ok(rows.len())
    }

    /// Adds a video, with the index of its frames.
    pub fn push_indexed(&mut self, form: Form, file: &Bytes, index: &[u8]) {
        self.place(Placement::Indexed(file.len() as u64));
        self.blocks.push_seekable(file);
        self.size += file.len() as u64;
        self.push_slice(index);
        self.end_row(Some(form));
    }

    /// Adds a link to `size` bytes, as the payload of its [`Target`](super::Target).
    pub fn push_link(&mut self, form: Form, size: u64, target: &[u8]) {
        self.place(Placement::Linked(size));
        self.outside = self.outside.saturating_add(size);
        self.has_bounds = false;
        self.push_slice(target);
        self.end_row(Some(form));
    }

    fn place(&mut self, placement: Placement) {
        self.placements.resize(self.table.len(), Placement::Whole);
        self.placements.push(placement);
    }

    fn end_row(&mut self, form: Option<Form>) {
        self.table.push(form.as_ref(), self.size - self.table.size(), 1);
    }

    fn push_leaf(&mut self, column: &Column, leaf: &Value) -> Result<()> {
        match leaf {
            Value::Tensor(numbers) if column.kind() == Kind::Label => {
                let codes = self.class_codes(column, numbers.data())?;
                self.push_slice(&codes);
            }
            Value::Tensor(tensor) => self.push_bytes(tensor.data(), false),
            Value::Text(text) => self.push_slice(text.as_bytes()),
            Value::Bytes(bytes) => self.push_bytes(bytes, false),
            Value::Media(media) => self.push_bytes(media.bytes(), true),
            Value::Link(_) => return Err(Error::invalid("a link is stored as its target")),
            Value::Null | Value::Sequence(_) => {}
        }
        Ok(())
    }

    /// The chunk's codes for some class numbers.
    fn class_codes(&mut self, column: &Column, numbers: &[u8]) -> Result<Vec<u8>> {
        let mut codes = numbers.to_vec();
        for label in codes.as_chunks_mut::<4>().0 {
            let number = u32::from_le_bytes(*label);
            let code = *self.class_codes.entry(number).or_insert(self.classes.len() as u32);
            if code as usize == self.classes.len() {
                let key = column.classes().key(number as usize);
                let key = key.ok_or_else(|| Error::invalid(format!("no class {number}")))?;
                self.classes.push(key.to_owned());
            }
            *label = code.to_le_bytes();
        }
        Ok(codes)
    }

    fn extremes(&self) -> Extremes {
        match self.dtype {
            _ if !self.has_bounds => (None, None),
            Some(dtype) => number_extremes(dtype, self.blocks.plain()),
            None => text_extremes(&self.table, self.blocks.plain()),
        }
    }

    fn push_bytes(&mut self, bytes: &Bytes, encoded: bool) {
        self.blocks.push(bytes, encoded);
        self.size += bytes.len() as u64;
    }

    fn push_slice(&mut self, bytes: &[u8]) {
        self.blocks.push_slice(bytes);
        self.size += bytes.len() as u64;
    }

    /// Compresses and checksums the chunk, which must have a row, as the object `name`.
    pub fn seal(self, name: ObjectName) -> Result<SealedChunk> {
        let (index, SealedChunk { mut chunk, mut parts }) = self.seal_apart(name)?;
        if index.range().end <= MAX_INLINE {
            let bytes = std::mem::take(&mut parts).concat().into();
            chunk.home = Home::Inline { bytes, index: index.offset };
            chunk.pages.clear();
        }
        Ok(SealedChunk { chunk, parts })
    }

    /// Like [`seal`](Self::seal), but never inline. It also says where the index is.
    pub fn seal_apart(mut self, name: ObjectName) -> Result<(Extent, SealedChunk)> {
        let rows = self.rows();
        let (min, max) = self.extremes();
        let forms = self.table.forms();
        let stats = Stats {
            rows,
            nulls: self.table.null_count() as u32,
            bytes: self.size,
            outside: self.outside,
            min,
            max,
            forms: (forms.iter().map(Forms::of).reduce(Forms::join))
                .filter(|_| forms.iter().any(|form| !form.shape.is_empty())),
        };
        if !self.placements.is_empty() {
            self.placements.resize(rows as usize, Placement::Whole);
        }
        let tiles = self.tiles.iter().flat_map(TileMap::chunks).copied().collect();
        let (blocks, table) = self.blocks.finish(self.compress)?;
        let index = ChunkIndex {
            table: self.table,
            skip: 0,
            blocks: table.try_into().map_err(malformed)?,
            classes: self.classes,
            placements: self.placements,
            tiles: self.tiles,
        };
        let record = index.to_record()?;
        let mut parts = vec![Bytes::from_static(&ChunkIndex::CHUNK_HEADER)];
        parts.extend(blocks);
        let (crc, mut pages) = (checksum(&record).unwrap_or_default(), Vec::new());
        for number in 0..index.pages() {
            let page = index.page(crc, number).to_record()?;
            pages.push(page.len() as u32);
            parts.push(page.into());
        }
        let offset: usize = parts.iter().map(Bytes::len).sum();
        let extent = Extent::of(&record, name, offset as u64);
        parts.push(record.into());
        let chunk = ChunkRef { home: Home::Object(extent), stats, tiles, pages };
        Ok((extent, SealedChunk { chunk, parts }))
    }
}
