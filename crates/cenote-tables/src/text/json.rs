//! Splits JSON Lines into objects, and those into the text of their members.

use std::{borrow::Cow, collections::HashMap, fmt, ops::Range};

use cenote_format::{Error, Result};
use memchr::{memchr2, memrchr2};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{
    blocks::{at_line, count_lines, line_end},
    grid::{Cell, Grid, RowWarnings},
    parse::Warn,
};
use crate::{
    names::{check_name, shown},
    options::check_columns,
};

/// What Markdown puts around pasted lines.
const FENCE: &str = "```";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    /// An object on each line, so that a bad one costs only its line.
    Lines,
    /// Objects that are spread over lines, one after another, or in one array.
    Spread,
}

/// Follows the strings and brackets of JSON.
#[derive(Default)]
struct Scanner {
    depth: u64,
    in_string: bool,
    is_escaped: bool,
}

impl Scanner {
    fn take(&mut self, byte: u8) {
        match (self.in_string, std::mem::take(&mut self.is_escaped), byte) {
            (true, false, b'\\') => self.is_escaped = true,
            (_, false, b'"') => self.in_string = !self.in_string,
            (false, _, b'{' | b'[') => self.depth += 1,
            (false, _, b'}' | b']') => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}

impl Layout {
    pub(super) fn of(start: &[u8]) -> Self {
        let mut lines = start.trim_ascii_start().split(|byte| b"\r\n".contains(byte));
        match lines.next().unwrap_or_default().trim_ascii_end() {
            [b'[', ..] | [b'{'] => Self::Spread,
            _ => Self::Lines,
        }
    }

    /// Where the last whole record of some text ends.
    pub(super) fn last_end(self, text: &[u8]) -> Option<usize> {
        if self == Self::Lines {
            return memrchr2(b'\n', b'\r', text).map(|at| at + 1);
        }
        let mut end = None;
        let mut at = 0;
        while let Some(byte) = text.get(at) {
            match byte {
                b'{' => match object_length(&text[at..]) {
                    Some(length) => at += length,
                    None => break,
                },
                b'\r' => at += line_end(&text[at..]),
                _ => at += 1,
            }
            end = Some(at);
        }
        end
    }

    /// These rows of a block that starts on `line`.
    pub(super) fn grid<'a>(
        self,
        mut text: &'a str,
        mut line: u64,
        rows: Range<usize>,
        max_columns: usize,
    ) -> Result<Grid<'a>> {
        let mut filler = Filler { max_columns, ..Filler::default() };
        let mut seen = 0;
        while let Some(byte) = text.bytes().next().filter(|_| seen < rows.end) {
            let mut length = 1;
            match (self, byte) {
                (_, b'\n' | b'\r') => {
                    length = line_end(text.as_bytes());
                    line += 1;
                }
                (_, b' ' | b'\t' | b'\x0c') | (Self::Spread, b',') => {}
                (Self::Spread, b'[') if filler.grid.open_arrays < 1 => filler.grid.open_arrays += 1,
                (Self::Spread, b']') if filler.grid.open_arrays > -1 => {
                    filler.grid.open_arrays -= 1
                }
                (Self::Lines, _) | (Self::Spread, b'{') => {
                    let end = match self {
                        Self::Lines => memchr2(b'\n', b'\r', text.as_bytes()),
                        Self::Spread => object_length(text.as_bytes()),
                    };
                    length = end.unwrap_or(text.len());
                    let record = &text[..length];
                    if !record.starts_with(FENCE) {
                        if seen >= rows.start {
                            filler.add(record, line)?;
                        }
                        seen += 1;
                    }
                    if self == Self::Spread {
                        line += count_lines(record.as_bytes());
                    }
                }
                _ => return Err(at_line(not_an_object(), line)),
            }
            text = &text[length..];
        }
        Ok(filler.grid)
    }
}

/// The length of the object that some text starts with, if it ends there.
fn object_length(text: &[u8]) -> Option<usize> {
    let mut scanner = Scanner::default();
    let is_last = |byte: &u8| {
        scanner.take(*byte);
        scanner.depth == 0
    };
    text.iter().position(is_last).map(|last| last + 1)
}

fn not_an_object() -> Error {
    Error::invalid("a row must be a JSON object, such as {\"name\": 1}")
}

/// A name, and the text of its value.
type Member<'a> = (Cow<'a, str>, Cow<'a, str>);

/// Puts objects into a grid.
#[derive(Default)]
struct Filler<'a> {
    grid: Grid<'a>,
    indexes: HashMap<String, usize>,
    max_columns: usize,
    /// Those of the latest object. It is kept for its memory.
    members: Vec<Member<'a>>,
}

impl<'a> Filler<'a> {
    fn add(&mut self, record: &'a str, line: u64) -> Result<()> {
        let row = self.grid.lines.len();
        self.grid.lines.push(line);
        if let Err(error) = self.split(record, row) {
            self.grid.faults.push((row, error));
            return Ok(());
        }
        let Grid { names, columns, faults, .. } = &mut self.grid;
        let mut next = 0;
        for (name, text) in self.members.drain(..) {
            // Most objects have their members in the order of the first.
            let index = if names.get(next).is_some_and(|expected| *expected == name) {
                next
            } else if let Some(&index) = self.indexes.get(&*name) {
                index
            } else {
                check_columns(names.len() + 1, self.max_columns)?;
                check_name(&name)?;
                self.indexes.insert(name.to_string(), names.len());
                names.push(name.to_string());
                columns.push(Vec::new());
                names.len() - 1
            };
            next = index + 1;
            if columns[index].last().is_some_and(|cell| cell.row as usize == row) {
                faults.push((row, Error::invalid(format!("the object has {name:?} twice"))));
                break;
            }
            columns[index].push(Cell { row: row as u32, text });
        }
        Ok(())
    }

    /// Sets `members` to those of a record.
    fn split(&mut self, record: &'a str, row: usize) -> Result<()> {
        let most = self.max_columns;
        let Err(error) = members(record, most, &mut self.members) else { return Ok(()) };
        let mut warnings = RowWarnings { row, all: &mut self.grid.warnings };
        let Cow::Owned(quoted) = quote_floats(record, &mut warnings) else { return Err(error) };
        let mut found = Vec::new();
        members(&quoted, most, &mut found)?;
        let copy = |(name, text): Member| (name.into_owned().into(), text.into_owned().into());
        self.members = found.into_iter().map(copy).collect();
        Ok(())
    }
}

/// The text with quotes around Python's bare `NaN` and `Infinity`, which are not JSON.
pub fn quote_floats<'a>(text: &'a str, row: &mut dyn Warn) -> Cow<'a, str> {
    if !text.contains("NaN") && !text.contains("Infinity") {
        return text.into();
    }
    let (mut quoted, mut scanner, mut copied) = (String::new(), Scanner::default(), 0);
    for (at, byte) in text.bytes().enumerate() {
        scanner.take(byte);
        let is_here = |word: &&str| text.as_bytes()[at..].starts_with(word.as_bytes());
        if !scanner.in_string
            && at >= copied
            && let Some(word) = ["NaN", "Infinity", "-Infinity"].into_iter().find(is_here)
        {
            quoted.extend([&text[copied..at], "\"", word, "\""]);
            row.warn(
                "JSON has no bare NaN or Infinity, so outside a column of numbers it is a string"
                    .into(),
            );
            copied = at + word.len();
        }
    }
    if copied == 0 { text.into() } else { (quoted + &text[copied..]).into() }
}

/// Sets `found` to an object's members. Of more than `most`, it gives one more.
fn members<'a>(text: &'a str, most: usize, found: &mut Vec<Member<'a>>) -> Result<()> {
    if !text.starts_with('{') {
        return Err(not_an_object().within(shown(text)));
    }
    found.clear();
    let mut parser = serde_json::Deserializer::from_str(text.trim_end().trim_end_matches(','));
    parser.deserialize_map(Members { most, found }).and_then(|()| parser.end()).map_err(|error| {
        let message = error.to_string().replace(" at line 1 column", " at character");
        Error::invalid(format!("it is not JSON: {message}"))
    })
}

struct Members<'a, 'f> {
    most: usize,
    found: &'f mut Vec<Member<'a>>,
}

/// A string that is copied only if it has an escape.
#[derive(Deserialize)]
#[serde(transparent)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Visitor<'a> for Members<'a, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((Name(name), value)) = map.next_entry::<Name, &RawValue>()? {
            if self.found.len() <= self.most {
                self.found.push((name, value.get().into()));
            }
        }
        Ok(())
    }
}
