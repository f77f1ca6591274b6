//! Rows to one stream of CSV, JSON Lines or Parquet.

mod csv;
pub(crate) mod json;
mod parallel;
mod parquet;
mod text;

use std::{
    collections::HashSet,
    io::{BufWriter, Write},
};

use cenote_format::{Cells, Column, Error, Metadata, Result, Value};

pub(crate) use cenote_media::file;

pub(crate) use self::{
    csv::unescape_formula,
    parquet::{HIDDEN_AXES, hides_axes, may_hide_axes},
};
use crate::{
    Format,
    warnings::{Spelling, Warnings},
};

type Out<'a> = BufWriter<Box<dyn Write + Send + 'a>>;

/// Writes batches of rows as CSV, JSON Lines or Parquet, on all cores and in bounded memory.
///
/// | | JSON Lines | CSV | Parquet |
/// |---|---|---|---|
/// | Tensor | nested lists | the same, as text | nested lists |
/// | Media | decoded, as a tensor | the same, as text | the file's bytes |
/// | Class label | its number | its name | its number, with the names in the metadata |
///
/// JSON has no NaN or infinity, so they are the strings `"NaN"`, `"Infinity"` and `"-Infinity"`.
/// The source of an error in writing is the [`std::io::Error`], so a closed pipe can be told apart.
///
/// ```
/// use cenote_format::{Column, DType};
/// use cenote_interop::{Format, TableWriter};
///
/// let columns = [Column::text("name"), Column::tensor("size", DType::U8)];
/// let mut out = Vec::new();
/// let mut writer = TableWriter::new(Format::Jsonl, &columns, &mut out, false)?;
/// writer.write(&[vec!["hat".into()], vec![vec![3u8, 4].into()]])?;
/// let warnings = writer.finish()?;
///
/// assert_eq!(out, b"{\"name\":\"hat\",\"size\":[3,4]}\n");
/// assert!(warnings.is_empty());
/// # Ok::<(), cenote_format::Error>(())
/// ```
pub struct TableWriter<'a> {
    columns: Vec<Column>,
    encoder: Encoder<'a>,
    warnings: Warnings,
    rows: u64,
}

enum Encoder<'a> {
    Text(text::Lines, Out<'a>),
    Parquet(Box<parquet::Encoder<'a>>),
}

impl<'a> TableWriter<'a> {
    /// Starts a table. It buffers what it writes to `out`.
    ///
    /// Outside CSV, a column that repeats a name gets a number after it. In CSV, text that a
    /// spreadsheet would run as a formula gets a `'` before it, unless `exact` is set.
    pub fn new(
        format: Format,
        columns: &[Column],
        out: impl Write + Send + 'a,
        exact: bool,
    ) -> Result<Self> {
        Self::with_metadata(format, columns, &Metadata::new(), Box::new(out), exact)
    }

    /// Like [`new`](Self::new), with a dataset's metadata for Parquet to keep.
    pub(crate) fn with_metadata(
        format: Format,
        columns: &[Column],
        metadata: &Metadata,
        out: Box<dyn Write + Send + 'a>,
        exact: bool,
    ) -> Result<Self> {
        let (mut out, mut warnings) =
            (BufWriter::with_capacity(64 << 10, out), Warnings::default());
        let mut columns = columns.to_vec();
        if format != Format::Csv {
            let names = distinct(columns.iter().map(Column::name));
            for (column, name) in columns.iter_mut().zip(names) {
                if name != column.name() {
                    warnings.add(&format!("a second column {:?} is named {name:?}", column.name()));
                    *column = column.clone().with_name(name);
                }
            }
        }
        let encoder = match format {
            Format::Csv => {
                let lines = csv::Lines::start(&columns, &mut out, exact, &mut warnings)?;
                Encoder::Text(text::Lines::Csv(lines), out)
            }
            Format::Jsonl => Encoder::Text(text::Lines::Json(json::Lines::new(&columns)), out),
            Format::Parquet => {
                Encoder::Parquet(Box::new(parquet::Encoder::new(&columns, metadata, out)?))
            }
            _ => {
                return Err(Error::invalid(format!(
                    "a table is written as csv, jsonl or parquet, not as {format}"
                )));
            }
        };
        Ok(Self { columns, encoder, warnings, rows: 0 })
    }

    /// Writes some rows, given as one vector of values for each column.
    pub fn write(&mut self, batch: &[Vec<Value>]) -> Result<()> {
        self.write_cells(batch.iter().map(|values| values.clone().into()).collect())
    }

    /// Writes some rows, given as the cells of each column.
    pub fn write_cells(&mut self, batch: Vec<Cells>) -> Result<()> {
        let rows = batch.first().map_or(0, Cells::len);
        if batch.len() != self.columns.len() || batch.iter().any(|values| values.len() != rows) {
            return Err(Error::invalid(format!(
                "a batch must have {} columns, all of one length",
                self.columns.len()
            )));
        }
        let Self { columns, encoder, warnings, .. } = self;
        match encoder {
            Encoder::Text(lines, out) => lines.write(out, columns, &batch, self.rows, warnings)?,
            Encoder::Parquet(parquet) => parquet.write(columns, &batch, warnings)?,
        }
        self.rows += rows as u64;
        Ok(())
    }

    /// Ends the table and flushes it. It returns what had to be changed, one line each.
    pub fn finish(self) -> Result<Vec<String>> {
        self.finish_with(Spelling::default())
    }

    pub(crate) fn finish_with(self, spelling: Spelling) -> Result<Vec<String>> {
        let mut out = match self.encoder {
            Encoder::Text(_, out) => out,
            Encoder::Parquet(parquet) => parquet.finish()?,
        };
        out.flush()?;
        Ok(self.warnings.lines().iter().map(|line| csv::with_advice(line, spelling)).collect())
    }
}

/// The same names, with `_2`, `_3` and so on after each that came before.
pub(crate) fn distinct<'n>(names: impl Iterator<Item = &'n str> + Clone) -> Vec<String> {
    let given: HashSet<&str> = names.clone().collect();
    let mut taken = HashSet::new();
    let mut count = std::collections::HashMap::new();
    let mut free = |name: &'n str| {
        let mut own = name.to_owned();
        while (own != name && given.contains(&*own)) || !taken.insert(own.clone()) {
            let count = count.entry(name).and_modify(|count| *count += 1).or_insert(2);
            own = format!("{name}_{count}");
        }
        own
    };
    names.map(&mut free).collect()
}
