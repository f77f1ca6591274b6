//! CSV and JSON Lines. A first pass finds each column's type from all of its cells.

use cenote_format::{Error, Result, Setting};
use cenote_tables::engine::{Hints, Survey};

use super::{Columns, description::Description, each_file, fields::Fields, has_extension};
use crate::{
    Format,
    import::{Input, Sink},
    source::Entry,
    table::unescape_formula,
};

/// Rows up to this size are kept from the first pass, and need no second one.
const KEPT_BYTES: u64 = 160 << 20;

pub(crate) fn is_csv(path: &str) -> bool {
    has_extension(path, &["csv", "tsv"])
}

pub(crate) fn is_jsonl(path: &str) -> bool {
    has_extension(path, &["jsonl", "ndjson"])
}

pub(crate) fn import_csv(input: &Input, sink: &mut Sink) -> Result<()> {
    import(input, &input.files("CSV files", is_csv)?, Format::Csv, sink)
}

pub(crate) fn import_jsonl(input: &Input, sink: &mut Sink) -> Result<()> {
    import(input, &input.files("JSON Lines files", is_jsonl)?, Format::Jsonl, sink)
}

fn import(input: &Input, files: &[Entry], format: Format, sink: &mut Sink) -> Result<()> {
    let description = Description::read(input, format, sink)?;
    let columns = Columns::new(input)?;
    let mut survey = start_survey(input, format, &description, &columns)?;
    let mut readable = Vec::new();
    each_file(files, sink, |entry, sink| {
        let file = input.documents().file(&entry.path)?;
        survey.add(file, &mut |text, place| sink.warn_at(text, place), &|| false)?;
        readable.push(entry.clone());
        Ok(())
    })?;
    if readable.is_empty() {
        return Ok(());
    }
    let takes_numbers = |name: &str| columns.takes_numbers(name, &description);
    let surveyed = survey.finish(takes_numbers, &mut |text, place| sink.warn_at(text, place));
    let surveyed = surveyed.map_err(offer_text)?;
    let fields = Fields::declare(columns, &surveyed.findings, &description, &readable, sink)?;
    sink.expect(surveyed.rows())?;

    let parsers = fields.parsers();
    let mut next = 0;
    each_file(&readable, sink, |entry, sink| {
        next += 1;
        let origin = fields.origin(input, &entry.path);
        surveyed.parts(next - 1, &parsers)?.try_for_each(|part| origin.push(part?, sink))
    })
}

fn start_survey(
    input: &Input,
    format: Format,
    description: &Description,
    columns: &Columns,
) -> Result<Survey> {
    let is_exported = !description.columns.is_empty();
    let mut options = input.options.table.of_text();
    if is_exported {
        options.header.get_or_insert(1);
    }
    let hints = Hints {
        is_exported,
        unescape: description.escaped.then_some(unescape_formula),
        labels: columns.labels().collect(),
        verbatim: columns.verbatim().collect(),
        limit: Some(super::rows_to_survey(input)).filter(|rows| *rows < u64::MAX),
        memory: KEPT_BYTES,
    };
    if format == Format::Csv {
        return Survey::new(cenote_tables::Format::Csv, &options, hints);
    }
    let mut survey = Survey::new(cenote_tables::Format::JsonLines, &options, hints)?;
    description.columns.iter().try_for_each(|column| survey.declare(column.name()))?;
    Ok(survey)
}

/// A column whose numbers could be read in two ways may also be no numbers.
fn offer_text(error: Error) -> Error {
    match error.column().map(|name| format!("{name}=text")) {
        Some(given) => error.and_text(" or ").and_setting(Setting::new("type").set_to(given)),
        None => error,
    }
}
