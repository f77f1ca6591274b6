//! A row on its way from an importer to the dataset.

use std::{borrow::Cow, fmt, sync::Arc};

use cenote_format::{Error, ErrorPlace, Kind, Value};

/// A column that an importer has declared, from `Sink::column`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// How many were declared before it.
    pub index: usize,
    pub(super) kind: Kind,
}

/// One row's cells. A column that it leaves out is NULL, or with a key stays as it was.
///
/// - A media cell may be `Value::Bytes`: a worker inspects it. For a file of its own, use
///   `Source::read_media`, which follows `--link`.
/// - A label cell is a name (`Value::Text`), a `Value::Sequence` of names, or numbers that count
///   the *declared* column's classes. A name that is new becomes a class.
#[derive(Debug, Default)]
pub struct Row {
    /// Its cells.
    pub cells: Vec<(Slot, Value)>,
    /// What looks wrong in it.
    pub warnings: Vec<Cow<'static, str>>,
}

impl Row {
    /// A row with no cells.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a cell, once. With `None` for a column that the source lacks, it does nothing.
    pub(crate) fn set(&mut self, slot: impl Into<Option<Slot>>, value: impl Into<Value>) {
        if let Some(slot) = slot.into() {
            self.cells.push((slot, value.into()));
        }
    }

    /// Warns about this row. The report folds equal texts, so name no file or number in it.
    pub(crate) fn warn(&mut self, text: impl Into<Cow<'static, str>>) {
        let text = text.into();
        if !self.warnings.contains(&text) {
            self.warnings.push(text);
        }
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = Slot> {
        self.cells.iter().map(|(slot, _)| *slot)
    }
}

impl cenote_tables::engine::Warn for Row {
    fn warn(&mut self, text: Cow<'static, str>) {
        Self::warn(self, text);
    }
}

/// Where a row comes from, as in `train.csv, line 7`. It is cheap to make for every row.
#[derive(Clone, Debug)]
pub struct Place {
    file: Arc<str>,
    within: Option<(&'static str, u64)>,
}

impl Place {
    /// A file, by its path in the source, or any other text such as `a.tar, key b`.
    pub(crate) fn new(file: impl Into<Arc<str>>) -> Self {
        Self { file: file.into(), within: None }
    }

    /// A numbered `unit` of the same file: a line, a row, a record.
    pub(crate) fn at(&self, unit: &'static str, number: u64) -> Self {
        Self { file: self.file.clone(), within: Some((unit, number)) }
    }

    pub(super) fn renumbered(&self, change: impl FnOnce(u64) -> u64) -> Self {
        let within = self.within.map(|(unit, number)| (unit, change(number)));
        Self { file: self.file.clone(), within }
    }

    /// Puts it before an error's message.
    pub fn locate(&self, error: Error) -> Error {
        match self.within {
            None => error.at(ErrorPlace::Object(self.file.to_string())),
            Some(("row", number)) if self.file.is_empty() => error.at(ErrorPlace::Row(number)),
            Some(_) => error.within(self),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.within {
            None => f.write_str(&self.file),
            Some((unit, number)) if self.file.is_empty() => write!(f, "{unit} {number}"),
            Some((unit, number)) => write!(f, "{}, {unit} {number}", self.file),
        }
    }
}
