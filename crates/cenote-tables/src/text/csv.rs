//! Splits CSV into records, whose cells borrow its text.
//!
//! `csv_core` is given single cells, and only those with quotes inside. Over whole records it could
//! not tell `""` from an empty cell, would skip blank lines, and would not report an unclosed quote.

use std::borrow::Cow;

use cenote_format::{Error, Result, Setting};
use csv_core::{ReadFieldResult, ReaderBuilder};
use memchr::{memchr, memchr3, memrchr2};

use super::blocks::{at_line, check_items, count_lines, line_end};

/// How cells are set apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Syntax {
    pub(super) delimiter: u8,
    /// Whether spaces follow each delimiter, and belong to no cell.
    pub(super) is_padded: bool,
    /// Whether a quote at the start of a cell encloses it. Otherwise it is text like any other.
    pub(super) has_quotes: bool,
}

impl Syntax {
    fn ends_cell(self, byte: u8) -> bool {
        byte == self.delimiter || byte == b'\n' || byte == b'\r'
    }

    /// Where the last whole record of some text ends. It looks only at quotes and line ends.
    pub(super) fn last_end(self, text: &[u8]) -> Option<usize> {
        let next_quote = |from: usize| memchr(b'"', &text[from..]).map(|at| from + at);
        let mut end = None;
        let mut at = 0;
        loop {
            let quote = if self.has_quotes { next_quote(at) } else { None };
            let bare = &text[at..quote.unwrap_or(text.len())];
            end = memrchr2(b'\n', b'\r', bare).map(|last| at + last + 1).or(end);
            let Some(quote) = quote else { return end };
            at = quote + 1;
            let before = text[..quote].iter().rfind(|byte| !(self.is_padded && **byte == b' '));
            let mut is_open = before.is_none_or(|byte| self.ends_cell(*byte));
            while is_open {
                let Some(quote) = next_quote(at) else { return end };
                is_open = text.get(quote + 1) == Some(&b'"');
                at = quote + 1 + usize::from(is_open);
            }
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Record<'a> {
    /// Where it starts, from 1.
    pub(super) line: u64,
    /// Each cell, and whether it was in quotes.
    pub(super) fields: Vec<(Cow<'a, str>, bool)>,
    pub(super) fault: Option<Error>,
    /// Whether its line end is `\n` alone.
    pub(super) has_unix_end: bool,
}

impl Record<'_> {
    pub(super) fn len(&self) -> usize {
        self.fields.len()
    }

    pub(super) fn cell(&self, index: usize) -> &str {
        self.fields.get(index).map_or("", |(text, _)| text)
    }

    pub(super) fn cells(
        &self,
    ) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator + Clone {
        (0..self.len()).map(|index| self.cell(index))
    }

    pub(super) fn is_quoted(&self, index: usize) -> bool {
        self.fields.get(index).is_some_and(|(_, is_quoted)| *is_quoted)
    }

    /// How many cells there are up to the last one that holds anything.
    pub(super) fn width(&self) -> usize {
        self.cells().rposition(|cell| !cell.trim_start().is_empty()).map_or(0, |last| last + 1)
    }

    /// Whether the line is Markdown's fence around a pasted table.
    pub(super) fn is_fence(&self) -> bool {
        self.len() == 1 && !self.is_quoted(0) && self.cell(0).starts_with("```")
    }
}

pub(super) struct Records<'a> {
    /// What is left. It ends with a line end.
    text: &'a str,
    line: u64,
    syntax: Syntax,
    unquoter: csv_core::Reader,
}

impl<'a> Records<'a> {
    pub(super) fn new(text: &'a str, line: u64, syntax: Syntax) -> Self {
        let unquoter = ReaderBuilder::new().delimiter(syntax.delimiter).build();
        Self { text, line, syntax, unquoter }
    }

    /// Reads the next record, if there is one. It may be blank, or have a fault.
    pub(super) fn next(&mut self, record: &mut Record<'a>) -> Result<bool> {
        if self.text.is_empty() {
            return Ok(false);
        }
        record.line = self.line;
        record.fields.clear();
        record.fault = None;
        loop {
            if self.syntax.is_padded {
                self.text = self.text.trim_start_matches(' ');
            }
            let length = if self.text.starts_with('"') && self.syntax.has_quotes {
                self.quoted(record)
            } else {
                let end = memchr3(self.syntax.delimiter, b'\n', b'\r', self.text.as_bytes());
                let length = end.unwrap_or(self.text.len());
                record.fields.push((self.text[..length].into(), false));
                length
            };
            let rest = &self.text.as_bytes()[length..];
            if rest.first() != Some(&self.syntax.delimiter) {
                record.has_unix_end = rest.first() == Some(&b'\n');
                self.text = &self.text[length + line_end(rest)..];
                self.line += 1;
                return Ok(true);
            }
            self.text = &self.text[length + 1..];
            if record.len().is_multiple_of(1024) {
                check_items(record.len(), "a record")
                    .map_err(|error| at_line(error, record.line))?;
            }
        }
    }

    /// Adds the next cell, which starts with a quote, and gives its length.
    fn quoted(&mut self, record: &mut Record<'a>) -> usize {
        let inner = &self.text[1..];
        if let Some(end) = memchr3(b'"', b'\n', b'\r', inner.as_bytes())
            && let [b'"', next, ..] = inner.as_bytes()[end..]
            && self.syntax.ends_cell(next)
        {
            record.fields.push((inner[..end].into(), true));
            return end + 2;
        }
        let Some((mut content, length)) = self.unquote() else {
            record.fault = Some(stray_quote("a quote is never closed"));
            record.fields.push((inner.into(), true));
            return self.text.len();
        };
        let written = &self.text[..length];
        self.line += count_lines(written.as_bytes());
        let trimmed = written.trim_end_matches(' ');
        content.truncate(content.len().saturating_sub(written.len() - trimmed.len()));
        // Each quote of the content was two, if nothing but spaces follows the closing one.
        let quotes = content.bytes().filter(|byte| *byte == b'"').count();
        if trimmed.ends_with('"') && trimmed.len() == content.len() + quotes + 2 {
            record.fields.push((content.into(), true));
            return length;
        }
        // As in `"Hello" she said`, the quotes are part of the cell.
        let (enclosed, after) = written[1..].split_once('"').unwrap_or_default();
        if after.starts_with('"') || enclosed.bytes().any(|byte| self.syntax.ends_cell(byte)) {
            let cause = "text follows a closing quote; a quote within quotes is written twice";
            record.fault = Some(stray_quote(cause));
        }
        record.fields.push((written.into(), false));
        length
    }

    /// The content and the length of the next cell, unless it never ends.
    fn unquote(&mut self) -> Option<(String, usize)> {
        self.unquoter.reset();
        let mut content = Vec::new();
        let mut buffer = [0; 512];
        let mut length = 0;
        loop {
            let rest = &self.text.as_bytes()[length..];
            let (result, read, written) = self.unquoter.read_field(rest, &mut buffer);
            length += read;
            content.extend_from_slice(&buffer[..written]);
            match result {
                ReadFieldResult::OutputFull => {}
                // It has read the delimiter or the line end too.
                ReadFieldResult::Field { .. } => {
                    return Some((String::from_utf8(content).ok()?, length - 1));
                }
                ReadFieldResult::InputEmpty | ReadFieldResult::End => return None,
            }
        }
    }
}

fn stray_quote(cause: &str) -> Error {
    Error::invalid(format!("{cause}; if the file's quotes are all text, give "))
        .and_setting(Setting::new("quoting").set_to("none"))
}
