//! All rows of a source in order, a bounded batch at a time.

use std::{collections::VecDeque, ops::Range};

use cenote_format::Result;
use futures::future::try_join_all;

use crate::{Cell, RowSource};

/// Rows that are located together.
const WINDOW: u64 = 4096;
/// The bytes at which a batch ends, and about those that a computed column holds ahead of it.
const BATCH_BYTES: u64 = 16 << 20;

/// Locates some columns of every row. Its memory does not grow with what the rows hold.
pub struct Scan<'a> {
    source: &'a dyn RowSource,
    /// Each with its cells from `next` on, as far as they are located.
    columns: Vec<(String, VecDeque<Cell>)>,
    next: u64,
    batch_bytes: u64,
}

impl<'a> Scan<'a> {
    /// Starts at the first row.
    pub fn new(source: &'a dyn RowSource, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        let columns = columns.into_iter().map(|name| (name.into(), VecDeque::new())).collect();
        Self { source, columns, next: 0, batch_bytes: BATCH_BYTES }
    }

    /// Gives all rows that are located, for a caller that does not read a batch's cells at once.
    #[must_use]
    pub fn unread(self) -> Self {
        Self { batch_bytes: u64::MAX, ..self }
    }

    /// The positions of the next rows, which are at least one, and their cells for each column.
    pub async fn next(&mut self) -> Result<Option<(Range<u64>, Vec<Vec<Cell>>)>> {
        let (source, window) = (self.source, self.next..self.source.len().min(self.next + WINDOW));
        if window.is_empty() {
            return Ok(None);
        }
        let positions: Vec<u64> = window.collect();
        let computed = self.columns.iter().filter(|(name, _)| source.is_computed(name)).count();
        let (positions, budget) = (positions.as_slice(), BATCH_BYTES / computed.max(1) as u64);
        let mut refills = Vec::new();
        for (name, cells) in self.columns.iter_mut().filter(|(_, cells)| cells.is_empty()) {
            refills.push(async move {
                source.locate_some(name, positions, budget).await.map(|found| cells.extend(found))
            });
        }
        try_join_all(refills).await?;

        let located = self.columns.iter().map(|(_, cells)| cells.len()).min();
        let (mut rows, mut bytes) = (0, 0u64);
        while rows < located.unwrap_or(positions.len()) && bytes < self.batch_bytes {
            let sizes = self.columns.iter().map(|(_, cells)| cells[rows].size());
            (rows, bytes) = (rows + 1, sizes.fold(bytes, u64::saturating_add));
        }
        let cells = self.columns.iter_mut().map(|(_, cells)| cells.drain(..rows).collect());
        let (cells, start) = (cells.collect(), self.next);
        self.next += rows as u64;
        Ok(Some((start..self.next, cells)))
    }
}
