//! Rows to files.
//!
//! An exporter is a plain blocking function on a thread of its own, which reads rows from an
//! [`Output`] and writes to its [`Target`]:
//!
//! ```text
//! fn export(output: &Output) -> Result<()> {
//!     let mut file = output.target.create("")?;     // the target itself; "a/b.txt" is a file in it
//!     for row in output.rows(&["body"]) {
//!         writeln!(file, "{}", row?[0].as_str().unwrap_or_default())?;
//!     }
//!     file.finish()
//! }
//! ```
//!
//! The driver refuses a target that is in use, reads ahead, reports progress, and after a failure
//! removes what was written. A name made from the dataset's text goes through [`names`].

mod journal;
pub(crate) mod media;
pub(crate) mod names;
mod options;
mod picks;
mod target;

use std::{
    cell::{Cell, RefCell},
    fmt::Display,
    ops::Range,
    sync::{Arc, Weak},
};

use cenote_dataset::{RowSource, engine::Scan};
use cenote_format::{
    Cells, Column, DType, Error, Form, Result, RowId, Schema, Value, layout::Operation,
};
use cenote_store::block_on;
use futures::StreamExt;

pub use options::{ExportOptions, ExportReport};
pub(crate) use picks::{Pick, Picks, Record};
pub(crate) use target::{FileWriter, Target};

use crate::{Format, Progress, warnings::Warnings};

/// Writes a format.
pub(crate) type Exporter = fn(&Output) -> Result<()>;

pub(crate) fn run(
    exporter: Exporter,
    rows: Arc<dyn RowSource>,
    location: &str,
    options: ExportOptions,
    caller: Weak<()>,
) -> Result<ExportReport> {
    let format = options.format;
    let target = Target::open(location, options.overwrite)?;
    let (warnings, left_out) = Default::default();
    let mut columns = rows.schema().columns().to_vec();
    let is_table = matches!(format, Format::Csv | Format::Jsonl | Format::Parquet);
    if let Some(at) = rows.selected_id().filter(|_| is_table) {
        columns.insert(at.min(columns.len()), Column::scalar(RowId::COLUMN, DType::I64));
    }
    let output = Output { target, options, rows, columns, caller, warnings, left_out };
    if output.rows.selected_id().is_some() && !is_table {
        output.warn(&format!("{format} has no place for _id; select it under another name"));
    }
    let written = exporter(&output).and_then(|()| output.target.finish());
    let (files, bytes) = written.inspect_err(|_| output.target.abandon())?;
    if output.target.was_used {
        output
            .warn("the target was in use: files of the same names were replaced, and others stay");
    }
    let rows = output.rows.len() - output.left_out.get();
    Ok(ExportReport { format, rows, files, bytes, warnings: output.warnings.borrow().lines() })
}

/// The positions of some rows, and their cells for each column.
pub(crate) type Batch = (Range<u64>, Vec<Cells>);

/// What an exporter is given.
pub(crate) struct Output {
    pub(crate) target: Target,
    pub(crate) options: ExportOptions,
    rows: Arc<dyn RowSource>,
    /// The schema's columns, and in a table `_id` where the query selected it.
    pub(crate) columns: Vec<Column>,
    /// Gone once the caller has stopped waiting.
    caller: Weak<()>,
    warnings: RefCell<Warnings>,
    left_out: Cell<u64>,
}

impl Output {
    pub(crate) fn schema(&self) -> &Schema {
        self.rows.schema()
    }

    /// Whether a column is stored, in a dataset whose lineage has an import of this format.
    pub(crate) fn may_be_imported(&self, column: &str, format: Format) -> Result<bool> {
        let lineage = block_on(self.rows.provenance(Operation::Materialize, None))?.inherited;
        let mut sources = lineage.iter().flat_map(|traced| &traced.recipe.sources);
        let has_import = sources.any(|source| source.format.as_deref() == Some(format.name()));
        Ok(has_import && !self.rows.is_computed(column))
    }

    /// The number of rows.
    pub(crate) fn len(&self) -> u64 {
        self.rows.len()
    }

    /// The rows in order, as batches of the undecoded cells of `columns`, which may include `_id`.
    ///
    /// Memory is bounded, and progress is reported. It may be called more than once.
    pub(crate) fn batches<'a>(
        &'a self,
        columns: &[&str],
    ) -> impl Iterator<Item = Result<Batch>> + use<'a> {
        let mut batches = Scan::new(self.rows.clone(), columns).read(|_, cells| Ok(cells));
        let mut progress = Progress { total_rows: Some(self.len()), ..Progress::default() };
        std::iter::from_fn(move || block_on(batches.next())).map(move |batch| {
            self.check_wanted()?;
            let (positions, cells) = batch?;
            progress.rows = positions.end;
            progress.bytes += cells.iter().map(Cells::size).sum::<u64>();
            self.options.observer.tell(progress);
            Ok((positions, cells))
        })
    }

    /// Like [`batches`](Self::batches), a row at a time.
    pub(crate) fn rows<'a>(
        &'a self,
        columns: &[&str],
    ) -> impl Iterator<Item = Result<Vec<Value>>> + use<'a> {
        self.batches(columns).flat_map(|batch| {
            let count = batch.as_ref().map_or(1, |(positions, _)| positions.clone().count());
            (0..count).map(move |row| match &batch {
                Ok((_, columns)) => columns.iter().map(|cells| cells.get(row)).collect(),
                Err(error) => Err(error.clone()),
            })
        })
    }

    /// Shows `visit` the form of each cell of a column, `None` for NULL. It reads no stored
    /// cell's payload.
    pub(crate) fn forms(
        &self,
        column: &str,
        mut visit: impl FnMut(Option<&Form>) -> Result<()>,
    ) -> Result<()> {
        let mut scan = Scan::new(self.rows.clone(), [column]).unread();
        while let Some((_, mut located)) = block_on(scan.next())? {
            self.check_wanted()?;
            located.remove(0).into_cells()?.iter().try_for_each(|cell| visit(cell.form()))?;
        }
        Ok(())
    }

    /// Warns about the export as a whole.
    pub(crate) fn warn(&self, text: &str) {
        self.warnings.borrow_mut().add(text);
    }

    /// Warns about one place. The report folds equal texts, and names the first place.
    pub(crate) fn warn_at(&self, text: &str, place: impl Display) {
        self.warnings.borrow_mut().add_at(text, place);
    }

    /// Notes a row that the format cannot hold, and why.
    pub(crate) fn leave_out(&self, text: &str, place: impl Display) {
        self.left_out.set(self.left_out.get() + 1);
        self.warn_at(text, place);
    }

    /// Warns of every column but `written`, since the format has no place for it.
    pub(crate) fn warn_of_columns_beside(&self, written: &[&str]) {
        let names = self.schema().columns().iter().map(|column| column.name());
        let others: Vec<_> = names.filter(|name| !written.contains(name)).collect();
        if !others.is_empty() {
            let (format, others) = (self.options.format, others.join(", "));
            self.warn(&format!("{format} has no place for these columns: {others}"));
        }
    }

    fn check_wanted(&self) -> Result<()> {
        match self.caller.strong_count() {
            0 => Err(Error::unavailable("the export was cancelled")),
            _ => Ok(()),
        }
    }
}
