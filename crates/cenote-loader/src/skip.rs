//! Leaving out the rows that cannot be read.

use cenote_format::{Error, ErrorKind, OnError, Result, RowId};

/// A row that [`OnError::Skip`] left out of a batch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Skipped {
    /// Its `_id`.
    pub id: RowId,
    /// What was wrong, with the row and the column.
    pub error: Error,
}

impl Skipped {
    /// Gives back an error that is to end the epoch.
    pub(crate) fn allowed_by(on_error: OnError, id: RowId, error: Error) -> Result<Self> {
        match (on_error, error.kind()) {
            (OnError::Skip, ErrorKind::Corrupt) => Ok(Self { id, error }),
            _ => Err(error),
        }
    }
}

/// Whether one row may be to blame. A store that is away has already been retried, and no row is.
pub(crate) fn may_be_of_a_row(error: &Error) -> bool {
    error.kind() != ErrorKind::Unavailable
}

/// Which rows of a step are left out, each for its first fault.
#[derive(Default)]
pub(crate) struct SkippedRows(std::collections::BTreeMap<usize, Skipped>);

impl SkippedRows {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has(&self, row: usize) -> bool {
        self.0.contains_key(&row)
    }

    pub(crate) fn add(&mut self, row: usize, skipped: Skipped) {
        self.0.entry(row).or_insert(skipped);
    }

    pub(crate) fn append(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }

    /// Takes them out of a list that has an item for each row.
    pub(crate) fn remove_from<T>(&self, items: &mut Vec<T>) {
        if !self.is_empty() {
            let mut rows = 0..;
            items.retain(|_| rows.next().is_some_and(|row| !self.has(row)));
        }
    }

    pub(crate) fn into_skipped(self) -> impl Iterator<Item = Skipped> {
        self.0.into_values()
    }
}
