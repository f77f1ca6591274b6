//! Finds a file's delimiter and its header from its first lines.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read},
};

use cenote_arrow::{column_name, distinct};
use cenote_format::{Error, Result, Setting};
use cenote_media::kind_of_name;

use super::{
    blocks::{at_line, max_record_size, record_too_long},
    csv::{Record, Records, Syntax},
    number::{Mark, normalise},
};
use crate::{
    Options,
    names::{check_name, shown},
    options::{check_columns, wrong_value},
};

/// In the order that breaks a tie: a comma is the likeliest to be part of the text.
const DELIMITERS: [u8; 4] = [b'\t', b';', b'|', b','];
const SAMPLE_BYTES: u64 = 1 << 20;
const SAMPLE_RECORDS: usize = 200;

pub(super) struct Dialect {
    pub(super) syntax: Syntax,
    /// The line where the header starts, or 0.
    pub(super) header_line: u64,
    /// The header's cells, up to the last that is not empty.
    pub(super) header: Vec<String>,
    /// How many cells a row may have.
    pub(super) width: usize,
    /// Whether `""` is empty text. A writer that quotes everything writes it for NULL too.
    pub(super) quotes_mean_text: bool,
    pub(super) remarks: Vec<String>,
}

impl Dialect {
    pub(super) fn of(
        text: impl Read,
        path: &str,
        options: &Options,
        has_quotes: bool,
    ) -> Result<Self> {
        let sample = sample(text)?;
        let announced = match sample.as_bytes().strip_prefix(b"sep=").unwrap_or_default() {
            [delimiter, b'\r' | b'\n', ..] if !b"\"\r\n".contains(delimiter) => Some(*delimiter),
            _ => None,
        };
        let given = options.delimiter.map(|delimiter| match u8::try_from(delimiter) {
            Ok(byte) if byte.is_ascii() && !b"\"\r\n".contains(&byte) => Ok(byte),
            _ => Err(wrong_value("delimiter", "one ASCII character, such as ; or a tab")),
        });
        let first_line = options.header.unwrap_or(0).max(if announced.is_some() { 2 } else { 1 });
        let read = |syntax| records(&sample, syntax, first_line);
        let delimiter = match given.transpose()?.or(announced) {
            Some(delimiter) => delimiter,
            None => detect(path, has_quotes, read)?,
        };
        let mut syntax = Syntax { delimiter, is_padded: false, has_quotes };

        let mut rows = read(syntax)?;
        let titles = if options.header.is_some() { 0 } else { count_titles(&rows) };
        let Some(first) = rows.get(titles) else {
            return Err(Error::invalid("the file is empty: it has no header"));
        };
        check_columns(first.len(), options.max_columns)?;
        let line = first.line;
        let is_padded = first.cells().skip(1).all(|cell| cell.starts_with(' '));
        if first.len() > 1 && is_padded && delimiter != b' ' {
            syntax.is_padded = true;
            rows = read(syntax)?;
        }
        // One column of sentences with bare commas reads as a title above a padded table.
        let is_adjacent =
            titles > 0 && rows.get(titles - 1).is_some_and(|title| title.line + 1 == line);
        if is_adjacent && syntax.is_padded && options.delimiter.is_none() {
            let doubt = format!("line {} could be a title, or the header of one column", line - 1);
            return Err(Error::invalid(doubt + "; give ")
                .and_setting(Setting::new("header").set_to(line))
                .and_text(" for a title, or a ")
                .and_setting(Setting::new("delimiter"))
                .and_text(" that the text lacks, such as tab"));
        }
        let mut remarks = Vec::new();
        if titles > 0 {
            remarks
                .push(format!("the header is on line {line}, and what is above it was left out"));
        }
        let rows = &rows[rows.iter().position(|row| row.line >= line).unwrap_or(rows.len())..];
        let Some((first, rest)) = rows.split_first() else {
            return Err(Error::invalid("the file is empty: it has no header"));
        };
        let quotes_mean_text = !(0..first.len()).all(|index| first.is_quoted(index))
            || first.cells().all(needs_quotes);
        let width = first.len();
        if options.header == Some(0) {
            let header = (0..width).map(|index| column_name("", index)).collect();
            let header_line = first_line - 1;
            return Ok(Self { syntax, header_line, header, width, quotes_mean_text, remarks });
        }
        if let Some(fault) = &first.fault {
            return Err(at_line(fault.clone(), line));
        }
        first.cells().try_for_each(check_name)?;
        if options.header.is_none() {
            check_header(first, rest)?;
        }
        let header = first.cells().take(first.width()).map(|cell| cell.trim().to_owned()).collect();
        Ok(Self { syntax, header_line: line, header, width, quotes_mean_text, remarks })
    }

    /// A different name for each of a row's cells.
    pub(super) fn names(&self) -> Vec<String> {
        let name = |index| column_name(self.header.get(index).map_or("", String::as_str), index);
        let names: Vec<_> = (0..self.width).map(name).collect();
        distinct(names.iter().map(String::as_str))
    }

    pub(super) fn is_named(&self, index: usize) -> bool {
        self.header.get(index).is_some_and(|name| !name.is_empty())
    }
}

/// Whether a writer that quotes only what it must would quote this.
fn needs_quotes(text: &str) -> bool {
    text.trim() != text || text.contains(['"', ',', ';', '|', '\t', '\n', '\r'])
}

/// The start of a file, up to a line end. Its bytes are checked later, with all the others.
fn sample(mut text: impl Read) -> Result<String> {
    let mut sample = Vec::new();
    text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    // The rest of a long first line, such as the header of a wide table.
    if !sample.contains(&b'\n') && !sample.contains(&b'\r') {
        let limit = max_record_size()?;
        BufReader::new(text).take(limit as u64).read_until(b'\n', &mut sample)?;
        if sample.len() > limit {
            return Err(record_too_long(1, limit));
        }
    }
    sample.push(b'\n');
    Ok(String::from_utf8_lossy(&sample).into_owned())
}

/// The first records that hold anything.
fn records(sample: &str, syntax: Syntax, first_line: u64) -> Result<Vec<Record<'_>>> {
    let mut records = Records::new(sample, 1, syntax);
    let mut record = Record::default();
    let mut wanted = Vec::new();
    while wanted.len() < SAMPLE_RECORDS && records.next(&mut record)? {
        let holds_anything = record.width() > 0 || record.fault.is_some();
        if record.line >= first_line && holds_anything && !record.is_fence() {
            wanted.push(std::mem::take(&mut record));
        }
    }
    Ok(wanted)
}

/// The most frequent number of cells, and how many records have it.
fn usual_length(records: &[Record]) -> (usize, usize) {
    let mut counts = HashMap::new();
    for record in records.iter().filter(|record| record.fault.is_none()) {
        *counts.entry(record.len()).or_insert(0) += 1;
    }
    counts.into_iter().max_by_key(|&(length, count)| (count, length)).unwrap_or((1, 0))
}

/// The delimiter that gives the most records one number of cells, above one.
fn detect<'a>(
    path: &str,
    has_quotes: bool,
    read: impl Fn(Syntax) -> Result<Vec<Record<'a>>>,
) -> Result<u8> {
    let mut scores = Vec::new();
    for delimiter in DELIMITERS.into_iter().rev() {
        let records = read(Syntax { delimiter, is_padded: true, has_quotes })?;
        let (length, count) = usual_length(&records);
        // Rows may lack their last cells, but a header that is split says much.
        let header = records.first().map_or(1, Record::len);
        let split = records.iter().filter(|record| record.len() > 1).count();
        scores.extend(match length {
            0 | 1 if header > 1 => Some((0, split, header, delimiter)),
            0 | 1 => None,
            _ => Some((count, split, length, delimiter)),
        });
    }
    let best = scores.into_iter().max_by_key(|&(a, b, c, _)| (a, b, c));
    let name = path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase();
    let usual = if name.split('.').skip(1).any(|part| matches!(part, "tsv" | "tab")) {
        b'\t'
    } else {
        b','
    };
    Ok(best.map_or(usual, |(.., delimiter)| delimiter))
}

/// How many records lie above the header: a title, comments, or details of an export.
fn count_titles(records: &[Record]) -> usize {
    let (length, _) = usual_length(records);
    let usual = records.iter().filter(|record| record.len() == length);
    let width = usual.map(Record::width).max().unwrap_or(0);
    let is_title = |record: &Record| {
        2 * record.width() <= width || (record.cell(0).starts_with('#') && record.len() != length)
    };
    // Above a blank line, rows that are narrower than the table are not its header either.
    let narrow = records.iter().take_while(|record| record.width() < width).count();
    let mut pairs = records.windows(2).take(narrow);
    let block = pairs.rposition(|pair| pair[1].line > pair[0].line + 1).map_or(0, |at| at + 1);
    let rest = records[block..].windows(2).take_while(|pair| is_title(&pair[0])).count();
    block + rest
}

/// Refuses a header that may be a row, or the first of two lines.
fn check_header(header: &Record, rows: &[Record]) -> Result<()> {
    let (line, is_empty) = (header.line, |cell: &str| cell.trim().is_empty());
    if looks_like_data(header, rows) {
        let cells = shown(&header.cells().collect::<Vec<_>>().join(" | "));
        let doubt = format!("line {line} looks like data, and not like a header: {cells}; give ");
        return Err(Error::invalid(doubt)
            .and_setting(Setting::new("header").set_to(0))
            .and_text(" if the file has none, ")
            .and_setting(Setting::new("header").set_to(line))
            .and_text(" if this is it, or ")
            .and_setting(Setting::new("delimiter")));
    }
    let Some((second, rest)) = rows.split_first() else { return Ok(()) };
    let has_gaps = header.cells().take(second.width()).skip(1).any(is_empty);
    let is_words =
        second.cells().take(second.width()).all(|cell| !is_empty(cell) && !is_data(cell));
    if has_gaps && is_words && stands_out(second, rest) {
        return Err(Error::invalid(format!(
            "lines {line} and {} both look like a header; choose one with ",
            second.line
        ))
        .and_setting(Setting::new("header")));
    }
    Ok(())
}

/// Whether a cell is a number or a file's name.
pub(super) fn is_data(cell: &str) -> bool {
    let cell = cell.trim();
    kind_of_name(cell).is_some()
        || [Mark::Point, Mark::Comma].into_iter().any(|mark| normalise(cell, mark).is_some())
}

/// Whether a record has a word above a column of data.
fn stands_out(record: &Record, rows: &[Record]) -> bool {
    let is_word = |cell: &str| !cell.trim().is_empty() && !is_data(cell);
    record.cells().enumerate().any(|(index, cell)| {
        let mut below = rows.iter().map(|row| row.cell(index));
        is_word(cell) && below.clone().any(is_data) && !below.any(is_word)
    })
}

/// Whether a supposed header has numbers or files, and is nowhere unlike the rows below it.
fn looks_like_data(header: &Record, rows: &[Record]) -> bool {
    // Years and positions name columns.
    let numbers: Vec<_> =
        header.cells().filter_map(|cell| cell.trim().parse::<u16>().ok()).collect();
    let counts_up = numbers.len() >= 2
        && numbers.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
    let has_names = header.cells().any(|cell| !is_data(cell));

    (header.cells().any(is_data) || is_like_rows(header, rows))
        && !(counts_up && (numbers[0] == 0 || (has_names && numbers[0] >= 1900)))
        && !stands_out(header, rows)
}

/// Whether a record of words reads as the rows below it do, and nowhere as their names.
fn is_like_rows(record: &Record, rows: &[Record]) -> bool {
    let has_digit = |cell: &str| cell.contains(|c: char| c.is_ascii_digit());
    let has_phrase = record.cells().any(|cell| cell.split_whitespace().count() >= 4);
    // Files that were joined repeat their header.
    let rows: Vec<_> = rows.iter().filter(|row| !row.cells().eq(record.cells())).collect();
    let mut is_alike = false;
    for (index, cell) in record.cells().map(str::trim).enumerate() {
        let below = rows.iter().map(|row| row.cell(index).trim());
        let below: Vec<_> = below.filter(|other| !other.is_empty()).collect();
        let most = |test: &dyn Fn(&str) -> bool| {
            2 * below.iter().filter(|other| test(other)).count() > below.len()
        };
        let is_coded = below.first().is_some_and(|first| {
            has_digit(first) && below.iter().all(|other| is_same_code(first, other))
        });
        if is_coded && below.len() > 1 && !has_digit(cell) {
            return false;
        }
        let repeats = below.iter().filter(|other| **other == cell).count();
        is_alike |= (has_digit(cell) && most(&|other| is_same_code(cell, other)))
            || (cell.contains("://") && most(&|other| other.contains("://")))
            || (is_sentence(cell) && most(&is_sentence))
            || (record.len() > 1 && (repeats > 1 || (repeats == 1 && has_phrase)));
    }
    is_alike
}

/// Whether two ids or dates differ only in their numbers, or are hashes of one length.
fn is_same_code(a: &str, b: &str) -> bool {
    let letters = |text: &str| {
        let mut bytes: Vec<_> =
            text.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte }).collect();
        bytes.dedup_by(|a, b| *a == b'0' && *b == b'0');
        bytes
    };
    let is_hash = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    letters(a) == letters(b) || (a.len() == b.len() && a.len() >= 8 && is_hash(a) && is_hash(b))
}

/// A form's questions name columns, and its answers end otherwise.
fn is_sentence(cell: &str) -> bool {
    let words = cell.split_whitespace().count();
    (words >= 2 && cell.ends_with(['.', '!', '。'])) || (words >= 8 && !cell.ends_with(['?', ':']))
}
