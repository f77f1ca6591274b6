//! A Parquet table that is held in memory, to be joined to the files that it names.

use arrow::array::RecordBatch;
use cenote_arrow::Mapping;
use cenote_format::{Content, Result};
use cenote_tables::engine::{FINE_TIME, Finding, Parquet, ReadColumn, Rows, Strings};

use crate::{
    formats::arrow::{Nestings, read_column},
    import::Input,
};

/// Its columns and rows, in the form that a table of text has them.
pub(crate) struct Held {
    pub(crate) mapping: Mapping,
    pub(crate) findings: Vec<Finding>,
    /// Their `lines` are the numbers of rows.
    pub(crate) parts: Vec<Rows>,
}

/// Whether a file is a table with no column of media or bytes, so that it can only describe others.
pub(crate) fn has_no_files(input: &Input, path: &str) -> bool {
    open(input, path).is_ok_and(|(_, mapping)| {
        let mut contents = mapping.columns.iter().map(|mapped| mapped.column().kind().content());
        !contents.any(|content| matches!(content, Content::Media | Content::Bytes))
    })
}

fn open(input: &Input, path: &str) -> Result<(Parquet, Mapping)> {
    let file = Parquet::open(input.documents().file(path)?)?;
    let mapping = Mapping::of_stored(file.schema(), file.annotated())?;
    Ok((file, mapping))
}

impl Held {
    /// Reads all rows, or the first `limit`.
    pub(crate) fn read(input: &Input, path: &str, limit: Option<u64>) -> Result<Self> {
        let (file, mut mapping) = open(input, path)?;
        let fields: Vec<_> = (0..file.schema().fields().len()).collect();
        let mut left = limit.map_or(usize::MAX, |limit| limit as usize);
        let mut batches = Vec::new();
        file.read(&fields, |batch| {
            let rows = batch.num_rows().min(left);
            batches.push(batch.slice(0, rows));
            left -= rows;
            Ok(left > 0)
        })?;

        let mut nestings = Nestings::default();
        for mut column in Nestings::undecided(input, &mapping) {
            for batch in &batches {
                let array = batch.column(column.field());
                nestings.survey(&mut column, array)?;
            }
        }
        let mut findings = Vec::new();
        for column in &mut mapping.columns {
            let remark = nestings.apply(input, column);
            findings.push(Finding { column: column.column(), remark, strings: Strings::default() });
        }
        let mut parts = Vec::new();
        let mut before = 0;
        for batch in &batches {
            parts.push(rows_of(&mapping, batch, before)?);
            before += batch.num_rows() as u64;
        }
        Ok(Self { mapping, findings, parts })
    }
}

fn rows_of(mapping: &Mapping, batch: &RecordBatch, before: u64) -> Result<Rows> {
    let lines = (before..).take(batch.num_rows()).collect();
    let mut rows = Rows { columns: Vec::new(), lines, faults: Vec::new(), warnings: Vec::new() };
    for column in &mapping.columns {
        let read = read_column(column, batch)?;
        rows.faults.extend(read.failures);
        rows.warnings.extend(read.rounded.into_iter().map(|row| (row, FINE_TIME.into())));
        rows.columns.push(Some(ReadColumn { cells: read.cells, present: None }));
    }
    Ok(rows)
}
