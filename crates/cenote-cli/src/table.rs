//! Tables for people.

use cenote::Result;
use comfy_table::{CellAlignment, TableComponent, presets};

use crate::terminal::{escape, print};

/// The most characters in a cell.
const MAX_WIDTH: usize = 160;
/// A long table is printed in pages of this many rows, so that it streams.
const PAGE: usize = 1000;

/// A table on standard output. Whatever is put in it stays text.
pub(crate) struct Table {
    table: comfy_table::Table,
    rows: Vec<Vec<String>>,
    printed: bool,
}

impl Table {
    pub(crate) fn new(header: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let mut table = comfy_table::Table::new();
        table.load_preset(presets::NOTHING).set_style(TableComponent::HeaderLines, '─');
        table
            .set_style(TableComponent::MiddleHeaderIntersections, ' ')
            .set_style(TableComponent::VerticalLines, ' ');
        table.set_header(header.into_iter().map(|name| fit(name.as_ref())));
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 0)));
        Self { table, rows: Vec::new(), printed: false }
    }

    /// Aligns a column of numbers.
    pub(crate) fn align_right(&mut self, column: usize) {
        if let Some(column) = self.table.column_mut(column) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }

    pub(crate) fn add(&mut self, row: impl IntoIterator<Item: AsRef<str>>) -> Result<()> {
        self.rows.push(row.into_iter().map(|cell| fit(cell.as_ref())).collect());
        if self.rows.len() == PAGE { self.print_page() } else { Ok(()) }
    }

    fn print_page(&mut self) -> Result<()> {
        print(self.table.clone().add_rows(self.rows.drain(..)).trim_fmt())?;
        self.printed = true;
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        if self.printed && self.rows.is_empty() { Ok(()) } else { self.print_page() }
    }
}

fn fit(text: &str) -> String {
    match text.char_indices().nth(MAX_WIDTH) {
        Some((end, _)) => escape(&text[..end]) + "…",
        None => escape(text),
    }
}
