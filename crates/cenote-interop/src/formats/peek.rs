//! A look into a table, to see how it belongs with the files around it.

use cenote_format::{Column, Context, DType, Kind, Result};
use cenote_tables::{
    Format,
    engine::{Finding, Hints, Parquet, Parser, Rows, Survey, Surveyed},
};

use super::{
    parquet::{Held, has_no_files, is_parquet},
    tables::{self, Columns, description::Description, fields::folder_of, text::is_csv},
};
use crate::{import::Input, paths, source::Entry};

/// The format of a file that is, or may be, a table of text.
pub(super) fn text_format(path: &str) -> Option<Format> {
    if is_csv(path) || tables::has_extension(path, &["txt"]) {
        return Some(Format::Csv);
    }
    (tables::text::is_jsonl(path) || tables::has_extension(path, &["json"]))
        .then_some(Format::JsonLines)
}

/// Whether a file may be a table that describes other files.
pub(super) fn may_describe_files(input: &Input, path: &str) -> bool {
    text_format(path).is_some() || (is_parquet(path) && has_no_files(input, path))
}

/// The first pass over some tables of one format, or over so many of their rows.
pub(super) fn survey(
    input: &Input,
    paths: &[String],
    columns: &Columns,
    limit: Option<u64>,
    warn: &mut dyn FnMut(&str, String),
) -> Result<Surveyed> {
    let format = paths.first().and_then(|path| text_format(path)).unwrap_or(Format::Csv);
    let hints = Hints { labels: columns.labels().collect(), limit, ..Hints::default() };
    let mut survey = Survey::new(format, &input.options.table.of_text(), hints)?;
    for path in paths {
        let added = input.documents().file(path).and_then(|file| survey.add(file, warn, &|| false));
        added.map_err(|error| error.within(path))?;
    }
    survey.finish(|name| columns.takes_numbers(name, &Description::default()), warn)
}

/// A cell that could name a file, as text.
pub(super) fn text_at(rows: &Rows, column: usize, row: usize) -> Result<Option<String>> {
    let Some(column) = &rows.columns[column] else { return Ok(None) };
    let value = column.cells.get(row)?;
    let number = || value.as_number().map(|number| number.to_string());
    Ok(value.as_str().map(|text| text.trim().to_owned()).or_else(number))
}

/// The names of a table's columns.
pub(super) fn column_names(input: &Input, path: &str) -> Result<Vec<String>> {
    /// Enough to see the members that only some rows of JSON have.
    const ROWS: u64 = 100;
    if is_parquet(path) {
        let file = Parquet::open(input.documents().file(path)?)?;
        return Ok(file.schema().fields().iter().map(|field| field.name().clone()).collect());
    }
    let surveyed =
        survey(input, &[path.to_owned()], &Columns::new(input)?, Some(ROWS), &mut |_, _| {})?;
    Ok(surveyed.findings.iter().map(|found| found.column.name().to_owned()).collect())
}

fn could_name(column: &Column) -> bool {
    column.kind() == Kind::Text
        || (column.is_scalar() && column.dtype().is_some_and(DType::is_integer))
}

/// A table's first rows, in the columns that could name files.
pub(super) struct Peek {
    pub(super) findings: Vec<Finding>,
    parts: Vec<Rows>,
}

impl Peek {
    pub(super) fn of(input: &Input, path: &str, limit: Option<u64>) -> Result<Self> {
        if is_parquet(path) {
            let Held { findings, parts, .. } = Held::read(input, path, limit).within(|| path)?;
            return Ok(Self { findings, parts });
        }
        let surveyed =
            survey(input, &[path.to_owned()], &Columns::new(input)?, limit, &mut |_, _| {})?;
        let parser = |column: &Column| Parser { column: column.clone(), by_name: true };
        let parsers = surveyed
            .findings
            .iter()
            .map(|found| Some(&found.column).filter(|column| could_name(column)).map(parser));
        let read = || -> Result<_> {
            surveyed.parts(0, &parsers.collect::<Vec<_>>())?.map(|part| part?.read()).collect()
        };
        let parts = read().map_err(|error| error.within(path))?;
        Ok(Self { findings: surveyed.findings, parts })
    }

    /// The cells of a column that could name files.
    pub(super) fn texts(&self, column: usize) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        for rows in self.parts.iter().filter(|_| could_name(&self.findings[column].column)) {
            for row in 0..rows.lines.len() {
                texts.extend(text_at(rows, column, row)?);
            }
        }
        Ok(texts)
    }

    /// Whether some cell ends in the name of one of these files.
    pub(super) fn names_any(&self, files: &[Entry]) -> bool {
        let names: Vec<_> = files.iter().map(|file| paths::file_name(&file.path)).collect();
        let mut cells = (0..self.findings.len()).flat_map(|at| self.texts(at).unwrap_or_default());
        cells.any(|cell| names.contains(&paths::file_name(&cell)))
    }

    /// The columns that have the very paths of some of the source's media.
    pub(super) fn columns_of_paths(&self, input: &Input) -> Vec<usize> {
        let exists = |(table, path): &(String, String)| {
            let path = paths::resolve(folder_of(input, table), path);
            input.source.size(&path).is_ok()
        };
        let has_paths = |found: &Finding| {
            found.strings.kind_of_files().is_some()
                && found.strings.examples.iter().flatten().any(exists)
        };
        (0..self.findings.len()).filter(|at| has_paths(&self.findings[*at])).collect()
    }
}
