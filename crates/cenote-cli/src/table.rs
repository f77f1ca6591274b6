//! Tables for people.

use std::iter;

use cenote::Result;
use comfy_table::{CellAlignment, TableComponent, presets};
use console::{Term, measure_text_width, truncate_str};

use crate::terminal::{count, escape, print, say};

/// The widest that a column gets.
const MAX_WIDTH: usize = 160;
/// To fit a terminal, columns are narrowed to this before any is left out.
const MIN_WIDTH: usize = 22;
/// A long table is printed in pages of this many rows, so that it streams.
const PAGE: usize = 1000;

/// A table on standard output, no wider than the terminal. Whatever is put in it stays text.
pub(crate) struct Table {
    header: Vec<String>,
    /// Which columns hold numbers.
    right: Vec<bool>,
    rows: Vec<Vec<String>>,
    printed: bool,
}

impl Table {
    pub(crate) fn new(header: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let header = escaped(header);
        Self { right: vec![false; header.len()], header, rows: Vec::new(), printed: false }
    }

    /// Aligns a column of numbers.
    pub(crate) fn align_right(&mut self, column: usize) {
        self.right[column] = true;
    }

    pub(crate) fn add(&mut self, row: impl IntoIterator<Item: AsRef<str>>) -> Result<()> {
        self.rows.push(escaped(row));
        if self.rows.len() == PAGE { self.print_page() } else { Ok(()) }
    }

    fn print_page(&mut self) -> Result<()> {
        let mut widths = vec![0; self.header.len()];
        for row in iter::once(&self.header).chain(&self.rows) {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = measure_text_width(cell).clamp(*width, MAX_WIDTH);
            }
        }
        if let Some((_, room)) = Term::stdout().size_checked() {
            widths = fitted(&widths, room.into());
        }
        let cut = |row: &Vec<String>| -> Vec<String> {
            let cell = |(text, &width): (&String, &usize)| match measure_text_width(text) > width {
                true => truncate_str(text, width, "…").into_owned(),
                false => text.clone(),
            };
            row.iter().zip(&widths).map(cell).collect()
        };

        let mut table = comfy_table::Table::new();
        table
            .load_preset(presets::NOTHING)
            .set_style(TableComponent::HeaderLines, '─')
            .set_style(TableComponent::MiddleHeaderIntersections, ' ')
            .set_style(TableComponent::VerticalLines, ' ')
            .set_header(cut(&self.header))
            .add_rows(self.rows.iter().map(cut));
        for (column, &right) in table.column_iter_mut().zip(&self.right) {
            column.set_padding((0, 0));
            if right {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        self.rows.clear();
        self.printed = true;
        print(table.trim_fmt())?;
        match self.header.len() - widths.len() {
            0 => Ok(()),
            left => say(format_args!("(no room for {} more)", count(left as u64, "column"))),
        }
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        if self.printed && self.rows.is_empty() { Ok(()) } else { self.print_page() }
    }
}

fn escaped(row: impl IntoIterator<Item: AsRef<str>>) -> Vec<String> {
    row.into_iter().map(|cell| escape(cell.as_ref())).collect()
}

/// The widths of as many leading columns as fit in `room`. The widest give way first.
fn fitted(widths: &[usize], room: usize) -> Vec<usize> {
    let fits = |widths: &[usize], cap: usize| {
        widths.iter().map(|&width| width.min(cap) + 1).sum::<usize>() <= room + 1
    };
    let kept = (2..=widths.len()).take_while(|&kept| fits(&widths[..kept], MIN_WIDTH)).last();
    let widths = &widths[..kept.unwrap_or(widths.len().min(1))];
    let cap = (1..=MAX_WIDTH).rev().find(|&cap| fits(widths, cap)).unwrap_or(1);
    widths.iter().map(|&width| width.min(cap)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_columns_give_way_and_then_the_last_are_left_out() {
        assert_eq!(fitted(&[3, 40, 35], 80), [3, 40, 35]);
        assert_eq!(fitted(&[3, 100, 35], 80), [3, 40, 35]);
        assert_eq!(fitted(&[3, 100, 100], 80), [3, 37, 37]);
        assert_eq!(fitted(&[50; 6], 80), [26, 26, 26]);
        assert_eq!(fitted(&[50, 2], 10), [10]);
        assert_eq!(fitted(&[], 10), [0; 0]);
    }
}
