//! A reference to one cell.

use std::{fmt, sync::Arc};

use cenote_format::{Codec, DType, Form, Result, Value, layout::Placement};

use crate::chunk::{Chunk, read_samples};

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
    /// Other cells as the items of a sequence.
    Gathered(Arc<(Vec<Cell>, Form)>),
}

impl Cell {
    pub(crate) fn stored(chunk: &Arc<Chunk>, row: u32) -> Self {
        Self(chunk.index.form(row).map_or(Content::Null, |_| Content::Stored(chunk.clone(), row)))
    }

    /// A sequence of other cells, which are read only when it is.
    #[doc(hidden)]
    pub fn gathered(items: Vec<Self>) -> Self {
        let form = Form::new(Codec::Raw, DType::U8, [items.len()]);
        Self(Content::Gathered(Arc::new((items, form))))
    }

    /// The cells that it was [gathered](Self::gathered) from, if it was.
    #[doc(hidden)]
    pub fn gathered_items(&self) -> Option<&[Self]> {
        if let Content::Gathered(gathered) = &self.0 { Some(&gathered.0) } else { None }
    }

    /// Its dtype, decoded shape and codec, unless it is null.
    pub fn form(&self) -> Option<&Form> {
        match &self.0 {
            Content::Null => None,
            Content::Ready(ready) => Some(&ready.1),
            Content::Stored(chunk, row) => chunk.index.form(*row),
            Content::Gathered(gathered) => Some(&gathered.1),
        }
    }

    /// The bytes that reading it gives, without decoding.
    pub fn size(&self) -> u64 {
        match &self.0 {
            Content::Null => 0,
            Content::Ready(ready) => ready.0.size() as u64,
            Content::Stored(chunk, row) => chunk.index.size(*row),
            Content::Gathered(gathered) => gathered.0.iter().map(Self::size).sum(),
        }
    }

    /// The bytes that copying it as it is stored reads: none of its tiles or its link's target.
    #[doc(hidden)]
    pub fn read_size(&self) -> u64 {
        let payload = self.row().map(|(chunk, row)| chunk.index.payload(row..row + 1));
        payload.map_or_else(|| self.size(), |payload| payload.end - payload.start)
    }

    /// Whether its sample is in a file outside the dataset.
    pub fn is_link(&self) -> bool {
        matches!(self.placement(), Placement::Linked(_))
    }

    /// Whether its sample is cut into tiles, so that a region costs far less than the whole.
    pub fn is_tiled(&self) -> bool {
        self.row().is_some_and(|(chunk, _)| chunk.index.tiles().is_some())
    }

    /// Whether it is null, or an array, a text or bytes in one piece, as a buffer of cells holds.
    #[doc(hidden)]
    pub fn is_plain(&self) -> bool {
        let is_raw = self.form().is_none_or(|form| form.codec == Codec::Raw);
        is_raw && !self.is_link() && !self.is_tiled()
    }

    /// Whether it is stored anywhere but in a folder.
    #[doc(hidden)]
    pub fn is_remote(&self) -> bool {
        self.row().is_some_and(|(chunk, _)| chunk.storage.store().local_path().is_none())
    }

    /// The path or URL that it links to, if it is a link. The link is not followed. A signed URL,
    /// which the first release could store, is given without its query.
    pub async fn link_location(&self) -> Result<Option<String>> {
        let Some((chunk, row)) = self.row().filter(|_| self.is_link()) else { return Ok(None) };
        Ok(Some(crate::place::without_credentials(chunk.target(row).await?.location)))
    }

    pub(crate) fn placement(&self) -> Placement {
        self.row().map(|(chunk, row)| chunk.index.placement(row)).unwrap_or_default()
    }

    pub(crate) fn row(&self) -> Option<(&Arc<Chunk>, u32)> {
        let Content::Stored(chunk, row) = &self.0 else { return None };
        Some((chunk, *row))
    }

    /// Its value if that is in memory, and otherwise null.
    pub(crate) fn in_memory(&self) -> Value {
        if let Content::Ready(ready) = &self.0 { ready.0.clone() } else { Value::Null }
    }

    /// Adds the stored samples that make its value, in order.
    fn samples<'a>(&'a self, found: &mut Vec<(&'a Arc<Chunk>, u32)>) {
        match &self.0 {
            Content::Gathered(gathered) => gathered.0.iter().for_each(|item| item.samples(found)),
            _ => found.extend(self.row()),
        }
    }

    /// Its value, from the payloads of its [`samples`](Self::samples).
    fn value(&self, payloads: &mut impl Iterator<Item = bytes::Bytes>) -> Result<Value> {
        match &self.0 {
            Content::Stored(chunk, row) => chunk.value(*row, payloads.next().unwrap_or_default()),
            Content::Gathered(gathered) => {
                let items = gathered.0.iter().map(|item| item.value(payloads));
                items.collect::<Result<_>>().map(Value::Sequence)
            }
            Content::Null | Content::Ready(_) => Ok(self.in_memory()),
        }
    }

    /// Its value. Encoded media stay encoded. To read many cells, [`fetch`] is faster.
    pub async fn read(&self) -> Result<Value> {
        Ok(fetch(std::slice::from_ref(self)).await?.pop().unwrap_or_default())
    }
}

/// A cell that holds a value in memory.
impl From<Value> for Cell {
    fn from(value: Value) -> Self {
        let value = if let Value::Link(link) = value { link.sample().clone() } else { value };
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

/// Reads the values of some cells at once, with at most one ranged read for each that is stored whole.
///
/// Neighbours in a chunk share a read, and small columns come from a cache. Tiles are put together
/// and links are followed, so every value is an ordinary one.
pub async fn fetch(cells: &[Cell]) -> Result<Vec<Value>> {
    let mut wanted = Vec::with_capacity(cells.len());
    cells.iter().for_each(|cell| cell.samples(&mut wanted));
    let mut payloads = read_samples(&wanted).await?.into_iter();
    cells.iter().map(|cell| cell.value(&mut payloads)).collect()
}
