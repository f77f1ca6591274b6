//! The decoded cells of one row.

use std::sync::Arc;

use cenote_format::Value;

/// One row's decoded and transformed cells, by the names that they have in a batch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DecodedRow {
    pub(super) cells: Vec<(Arc<str>, Value)>,
}

impl DecodedRow {
    /// A cell, if the row has that column.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.iter().find(|(column, _)| *column == name).map(|(_, value)| value)
    }

    /// Replaces a cell, or adds a column.
    pub fn insert(&mut self, name: &str, value: impl Into<Value>) {
        match self.get_mut(name) {
            Some(cell) => *cell = value.into(),
            None => self.cells.push((name.into(), value.into())),
        }
    }

    /// Takes a column out.
    pub fn remove(&mut self, name: &str) -> Option<Value> {
        let at = self.cells.iter().position(|(column, _)| **column == *name)?;
        Some(self.cells.remove(at).1)
    }

    /// The cells with their names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.cells.iter().map(|(name, value)| (&**name, value))
    }

    /// Like [`DecodedRow::iter`], but hands the cells over.
    pub fn into_cells(self) -> impl ExactSizeIterator<Item = (Arc<str>, Value)> {
        self.cells.into_iter()
    }

    pub(super) fn get_mut(&mut self, name: &str) -> Option<&mut Value> {
        self.cells.iter_mut().find(|(column, _)| **column == *name).map(|(_, value)| value)
    }
}
