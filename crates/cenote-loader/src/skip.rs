//! Leaving out the rows that cannot be read.

use std::str::FromStr;

use cenote_format::{Error, ErrorKind, Result, RowId};

/// What a corrupt sample does to an epoch. It parses from `fail` and `skip`.
///
/// Any other error, such as a store that stays away or a panic, always ends the epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnError {
    /// Its error takes the place of its step, and ends the epoch.
    #[default]
    Fail,
    /// Its row is left out of its batch, and listed in [`Batch::skipped`](crate::Batch::skipped).
    /// No other row changes its step, so ranks stay together.
    Skip,
}

impl OnError {
    /// Gives back an error that is to end the epoch.
    pub(crate) fn skip(self, id: RowId, error: Error) -> Result<Skipped> {
        match (self, error.kind()) {
            (Self::Skip, ErrorKind::Corrupt) => Ok(Skipped { id, error }),
            _ => Err(error),
        }
    }
}

impl FromStr for OnError {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "fail" => Ok(Self::Fail),
            "skip" => Ok(Self::Skip),
            _ => Err(Error::invalid(format!("{name:?} is not fail or skip"))),
        }
    }
}

/// A row that [`OnError::Skip`] left out of a batch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Skipped {
    /// Its `_id`.
    pub id: RowId,
    /// What was wrong, with the row and the column.
    pub error: Error,
}

/// Which rows of a step are left out, each for its first fault.
#[derive(Default)]
pub(crate) struct Holes(std::collections::BTreeMap<usize, Skipped>);

impl Holes {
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
    pub(crate) fn close<T>(&self, items: &mut Vec<T>) {
        if !self.is_empty() {
            let mut rows = 0..;
            items.retain(|_| rows.next().is_some_and(|row| !self.has(row)));
        }
    }

    pub(crate) fn into_skipped(self) -> impl Iterator<Item = Skipped> {
        self.0.into_values()
    }
}
