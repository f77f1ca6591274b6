//! Many cells of one column, whose sizes are known and whose payloads need not have been read.

use cenote_format::{Cells, Result};

use crate::{
    Cell, fetch,
    sample::{Sample, Samples},
    stored_cells::StoredCells,
};

/// What a [`Cell`] is for one cell. Stored neighbours take no memory each.
#[derive(Clone, Debug)]
pub struct Located(Held);

#[derive(Clone, Debug)]
enum Held {
    Stored(StoredCells),
    Ready(Cells),
    /// From several places.
    Each(Vec<Cell>),
}

impl Located {
    /// How many cells there are.
    pub fn len(&self) -> usize {
        match &self.0 {
            Held::Stored(stored) => stored.len(),
            Held::Ready(cells) => cells.len(),
            Held::Each(cells) => cells.len(),
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that reading them gives, without decoding.
    pub fn size(&self) -> u64 {
        self.size_of_first(self.len())
    }

    /// The bytes that reading the first `count` gives.
    pub fn size_of_first(&self, count: usize) -> u64 {
        match &self.0 {
            Held::Stored(stored) => stored.size_of_first(count),
            Held::Ready(cells) => cells.size_of(0..count),
            Held::Each(cells) => cells[..count].iter().map(Cell::size).fold(0, u64::saturating_add),
        }
    }

    /// How many of the first rows of some columns fit in so many bytes. It is at least 1 if each
    /// column has a cell, and may be fewer than would fit.
    pub fn rows_within(columns: &[Self], bytes: u64) -> usize {
        let mut rows = columns.iter().map(Self::len).min().unwrap_or(usize::MAX);
        while rows > 1 {
            let sizes = columns.iter().map(|column| column.size_of_first(rows));
            let size = sizes.fold(0, u64::saturating_add);
            if size <= bytes {
                break;
            }
            // Where sizes are skewed, the share alone would shrink it a row at a time.
            let share = (rows as f64 * bytes as f64 / size as f64) as usize;
            rows = share.min(rows - rows.div_ceil(8)).max(1);
        }
        rows
    }

    /// Removes the first `count` cells, or all if there are no more, and gives them.
    #[must_use]
    pub fn split_to(&mut self, count: usize) -> Self {
        if count >= self.len() {
            return std::mem::take(self);
        }
        match &mut self.0 {
            Held::Stored(stored) => stored.split_to(count).into(),
            Held::Ready(cells) => {
                let first = cells.slice(0..count);
                *cells = cells.slice(count..cells.len());
                first.into()
            }
            Held::Each(cells) => cells.drain(..count).collect::<Vec<_>>().into(),
        }
    }

    /// The same cells where `is_present` is true, with a null wherever it is false.
    pub fn spread(self, is_present: impl Iterator<Item = bool>) -> Result<Self> {
        if let Held::Stored(stored) = &self.0 {
            return Ok(stored.spread(is_present).into());
        }
        let mut cells = self.into_cells()?.into_iter();
        let cell = |present: bool| present.then(|| cells.next()).flatten().unwrap_or_default();
        Ok(is_present.map(cell).collect::<Vec<_>>().into())
    }

    /// Each cell apart.
    pub fn into_cells(self) -> Result<Vec<Cell>> {
        Ok(match self.0 {
            Held::Stored(stored) => stored.cells(),
            Held::Ready(cells) => cells.into_values()?.into_iter().map(Cell::from).collect(),
            Held::Each(cells) => cells,
        })
    }

    /// `false` if no cell is cut into tiles.
    pub fn may_have_tiles(&self) -> bool {
        match &self.0 {
            Held::Stored(stored) => stored.may_have_tiles(),
            Held::Ready(_) => false,
            Held::Each(cells) => cells.iter().any(Cell::is_tiled),
        }
    }

    /// `false` if one may be a file or a link, or in tiles.
    pub fn are_plain(&self) -> bool {
        match &self.0 {
            Held::Stored(stored) => stored.fit_a_buffer(),
            Held::Ready(_) => true,
            Held::Each(cells) => cells.iter().all(Cell::is_plain),
        }
    }

    /// Whether reading more of them at once would read few more blocks.
    pub(crate) fn are_scattered(&self) -> bool {
        matches!(&self.0, Held::Stored(stored) if stored.are_scattered())
    }

    /// Their values. Encoded media stay encoded, tiles are put together and links are followed.
    pub async fn read(self) -> Result<Cells> {
        match self.0 {
            Held::Ready(cells) => Ok(cells),
            Held::Stored(stored) if stored.fit_a_buffer() => Ok(stored.read().await?.into()),
            _ => Ok(Box::pin(fetch(&self.into_cells()?)).await?.into()),
        }
    }

    /// Reads them to be written again. It follows no link, reads no tile and indexes no video.
    pub async fn read_as_stored(self) -> Result<Samples> {
        match &self.0 {
            Held::Stored(stored) if stored.fit_a_buffer() => Ok(stored.read().await?.into()),
            _ => Ok(Sample::of_cells(&self.into_cells()?).await?.into()),
        }
    }
}

impl Default for Located {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl From<Cells> for Located {
    fn from(cells: Cells) -> Self {
        Self(Held::Ready(cells))
    }
}

impl From<Vec<Cell>> for Located {
    fn from(cells: Vec<Cell>) -> Self {
        Self(Held::Each(cells))
    }
}

impl From<StoredCells> for Located {
    fn from(stored: StoredCells) -> Self {
        Self(Held::Stored(stored))
    }
}
