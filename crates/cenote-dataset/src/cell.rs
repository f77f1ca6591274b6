//! A reference to one cell.

use std::{fmt, ops::Range, sync::Arc};

use cenote_format::{Form, Result, Value};

use crate::chunk::{Chunk, read_many};

/// A cell whose form and size are known, and whose payload need not have been read.
///
/// It is small, cheap to clone and complete: it can be read without the snapshot that it came from.
#[derive(Clone, Default)]
pub struct Cell(pub(crate) Content);

#[derive(Clone, Default)]
pub(crate) enum Content {
    #[default]
    Null,
    Ready(Arc<(Value, Form)>),
    Stored(Arc<Chunk>, u32),
}

impl Cell {
    pub(crate) fn stored(chunk: &Arc<Chunk>, row: u32) -> Self {
        Self(chunk.index.form(row).map_or(Content::Null, |_| Content::Stored(chunk.clone(), row)))
    }

    /// Its dtype, decoded shape and codec, unless it is null.
    pub fn form(&self) -> Option<&Form> {
        match &self.0 {
            Content::Null => None,
            Content::Ready(ready) => Some(&ready.1),
            Content::Stored(chunk, row) => chunk.index.form(*row),
        }
    }

    /// The bytes that reading it gives, without decoding.
    pub fn size(&self) -> u64 {
        match &self.0 {
            Content::Ready(ready) => ready.0.size() as u64,
            _ => self.payload().map_or(0, |(_, payload)| payload.end - payload.start),
        }
    }

    pub(crate) fn payload(&self) -> Option<(&Arc<Chunk>, Range<u64>)> {
        let Content::Stored(chunk, row) = &self.0 else { return None };
        Some((chunk, chunk.index.payload(*row..*row + 1)))
    }

    /// Its value. Encoded media stay encoded. To read many cells, [`fetch`] is faster.
    pub async fn read(&self) -> Result<Value> {
        Ok(fetch(std::slice::from_ref(self)).await?.pop().unwrap_or_default())
    }
}

/// A cell that holds a value in memory.
impl From<Value> for Cell {
    fn from(value: Value) -> Self {
        Self(value.form().map_or(Content::Null, |form| Content::Ready(Arc::new((value, form)))))
    }
}

impl fmt::Debug for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.form() {
            Some(form) => write!(f, "{form} ({} bytes)", self.size()),
            None => f.write_str("null"),
        }
    }
}

/// Reads the values of some cells at once, with at most one ranged read for each.
///
/// Neighbours in a chunk share a read, and small columns come from a cache.
pub async fn fetch(cells: &[Cell]) -> Result<Vec<Value>> {
    let wanted: Vec<_> = cells.iter().filter_map(Cell::payload).collect();
    let mut payloads = read_many(&wanted).await?.into_iter();
    let value = |cell: &Cell| match &cell.0 {
        Content::Null => Ok(Value::Null),
        Content::Ready(ready) => Ok(ready.0.clone()),
        Content::Stored(chunk, row) => chunk.value(*row, payloads.next().unwrap_or_default()),
    };
    cells.iter().map(value).collect()
}
