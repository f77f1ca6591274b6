//! Cells as CSV. NULL is an empty cell, and empty text is `""`.

use std::io::Write;

use base64::{engine::general_purpose::STANDARD, write::EncoderWriter};
use cenote_format::{Column, Content, Context, Error, Kind, Result, Setting};
use cenote_tables::engine::may_have_type;

use super::{
    json::{self, Labels},
    text::Field,
};
use crate::warnings::{Spelling, Warnings};

const ESCAPED: &str = "text that a spreadsheet would run as a formula has a ' before it";

pub(super) struct Lines {
    exact: bool,
    /// Many readers skip a blank row, so a row of NULLs has `""` in this column.
    anchor: Option<usize>,
    /// With no such column, that row is only commas, which an import skips beside bare numbers.
    quotes_numbers: bool,
}

impl Lines {
    /// Writes the header.
    pub(super) fn start(
        columns: &[Column],
        out: &mut impl Write,
        exact: bool,
        warnings: &mut Warnings,
    ) -> Result<Self> {
        let anchor = anchor(columns);
        let lines = Self { exact, anchor, quotes_numbers: anchor.is_none() && columns.len() > 1 };
        for (at, column) in columns.iter().enumerate() {
            out.write_all(if at == 0 { b"" } else { b"," })?;
            if lines.write_text(out, column.name(), false)? {
                warn_of_formula(column, warnings);
            }
        }
        out.write_all(b"\n")?;
        Ok(lines)
    }

    /// Writes one row, and adds the column of each formula in it to `escaped`.
    pub(super) fn write<'a>(
        &self,
        out: &mut impl Write,
        row: impl Iterator<Item = (&'a Column, Field<'a>)> + Clone,
        scratch: &mut Vec<u8>,
        escaped: &mut Vec<usize>,
    ) -> Result<()> {
        let is_blank = || row.clone().all(|(_, field)| matches!(field, Field::Null));
        for (at, (column, field)) in row.clone().enumerate() {
            if at > 0 {
                out.write_all(b",")?;
            }
            match field {
                Field::Null if Some(at) == self.anchor && is_blank() => out.write_all(b"\"\"")?,
                Field::Null => {}
                // A number needs no quotes, and is no formula.
                Field::Array(form, bytes)
                    if form.shape.is_empty() && column.kind() == Kind::Tensor =>
                {
                    json::Element::new(column, form.dtype, bytes, Labels::Names).write_bare(out)?;
                }
                _ => {
                    let text = text(column, field, scratch).in_column(column.name())?;
                    let is_quoted = self.quotes_numbers && may_have_type(text);
                    escaped.extend(self.write_text(out, text, is_quoted)?.then_some(at));
                }
            }
        }
        Ok(out.write_all(b"\n")?)
    }

    /// It says whether the text was escaped as a formula.
    fn write_text(&self, out: &mut impl Write, text: &str, is_quoted: bool) -> Result<bool> {
        let is_escaped = !self.exact && is_formula(text);
        let escape: &[u8] = if is_escaped { b"'" } else { b"" };
        // Behind the escape, a space at the start is safe from readers that trim.
        let exposed = if is_escaped { text.trim_start_matches(' ') } else { text };
        if !is_quoted && !text.is_empty() && !needs_quotes(exposed) {
            out.write_all(escape)?;
            out.write_all(text.as_bytes())?;
            return Ok(is_escaped);
        }
        out.write_all(b"\"")?;
        out.write_all(escape)?;
        for (at, part) in text.split('"').enumerate() {
            out.write_all(if at == 0 { b"" } else { b"\"\"" })?;
            out.write_all(part.as_bytes())?;
        }
        out.write_all(b"\"")?;
        Ok(is_escaped)
    }
}

pub(super) fn warn_of_formula(column: &Column, warnings: &mut Warnings) {
    warnings.add_at(ESCAPED, format_args!("column {:?}", column.name()));
}

/// A warning, with the option that settles it if it is about formulas.
pub(super) fn with_advice(warning: &str, Spelling(spell): Spelling) -> String {
    let Some(place) = warning.strip_prefix(ESCAPED) else { return warning.to_owned() };
    format!("{ESCAPED}; {} writes it as it is{place}", spell(&Setting::new("exact")))
}

/// The first column in which no reader takes `""` for empty text, since its values are no text.
pub(crate) fn anchor(columns: &[Column]) -> Option<usize> {
    columns.iter().position(|column| {
        column.nesting() > 0
            || (column.kind().content() == Content::Array && column.kind() != Kind::Label)
    })
}

/// Where the list separator is `;` or a tab, a bare one would start a cell, and a formula. An import
/// would take any of these for the delimiter of a file with one column.
pub(crate) fn needs_quotes(text: &str) -> bool {
    text.trim().len() != text.len()
        || text
            .bytes()
            .any(|byte| matches!(byte, b'"' | b',' | b';' | b'|' | b'\t' | b'\n' | b'\r'))
}

fn text<'a>(column: &Column, field: Field<'a>, scratch: &'a mut Vec<u8>) -> Result<&'a str> {
    scratch.clear();
    match (field, field.as_scalar()) {
        (Field::Text(text), _) => return Ok(text),
        (Field::Bytes(bytes), _) => {
            EncoderWriter::new(&mut *scratch, &STANDARD).write_all(bytes)?
        }
        (_, Some((dtype, bytes))) => {
            json::Element::new(column, dtype, bytes, Labels::Names).write_bare(scratch)?;
        }
        _ => json::write_field(scratch, column, field, Labels::Names)?,
    }
    str::from_utf8(scratch).map_err(|error| Error::invalid(error.to_string()))
}

/// A formula after any number of `'` counts too, so that the escape can be undone.
fn is_formula(text: &str) -> bool {
    let bare = text.trim_start_matches('\'');
    let starts =
        bare.starts_with(['\t', '\r']) || bare.trim_start().starts_with(['=', '+', '-', '@']);
    starts && bare.parse::<f64>().is_err()
}

/// The text that was escaped to this.
pub(crate) fn unescape_formula(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(text)
}
