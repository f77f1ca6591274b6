//! The cells of one block, column by column and still as text.

use std::borrow::Cow;

use cenote_format::Error;

use super::parse::Warn;

/// Warnings, each after its row.
pub(super) type Warnings = Vec<(usize, Cow<'static, str>)>;

/// A line that is there for the eye, unless the table's types show that it can be a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Doubt {
    OnlyCommas,
    LikeHeader,
}

pub(super) struct Cell<'a> {
    pub(super) row: u32,
    pub(super) text: Cow<'a, str>,
}

#[derive(Default)]
pub(super) struct Grid<'a> {
    pub(super) names: Vec<String>,
    /// For each name, its cells by their rows. A row need not have one.
    pub(super) columns: Vec<Vec<Cell<'a>>>,
    /// The line on which each row starts.
    pub(super) lines: Vec<u64>,
    pub(super) faults: Vec<(usize, Error)>,
    pub(super) warnings: Warnings,
    /// Warnings about lines, which need not be rows.
    pub(super) remarks: Vec<(u64, &'static str)>,
    /// CSV: the lines that may or may not be rows.
    pub(super) doubts: Vec<(u64, Doubt)>,
    /// CSV: for each name, whether a number, a time or a list is there without quotes.
    pub(super) has_bare_values: Vec<bool>,
    /// CSV: the line of the last row, if that looks like a total.
    pub(super) total: Option<u64>,
    /// JSON: how many more arrays of rows it opens than it closes.
    pub(super) open_arrays: i64,
}

/// Takes the warnings about one row.
pub(super) struct RowWarnings<'a> {
    pub(super) row: usize,
    pub(super) all: &'a mut Warnings,
}

impl Warn for RowWarnings<'_> {
    fn warn(&mut self, text: Cow<'static, str>) {
        let warning = (self.row, text);
        if self.all.last() != Some(&warning) {
            self.all.push(warning);
        }
    }
}
