//! Finds out whether a file's quotes enclose cells, or are text.
//!
//! Many writers of tabs and bars quote nothing. A sentence that starts with a quote would then
//! swallow the rows up to the next one, and may leave a record of the right length. A first such
//! quote can be anywhere, so all of the file is looked at.

use std::io::Read;

use cenote_format::{Error, Result, Setting};
use memchr::{memchr, memchr_iter, memrchr};

use super::{
    blocks::Blocks,
    dialect::{Dialect, is_data},
};

const BLOCK_BYTES: usize = 1 << 20;

/// Whether the quotes in so many lines are text. Where both readings fit, it is an error.
pub(super) fn are_text(text: Box<dyn Read + Send>, dialect: &Dialect, lines: u64) -> Result<bool> {
    let mut signs = Signs {
        delimiter: dialect.syntax.delimiter,
        width: dialect.width,
        open: None,
        stray: None,
        enclosing: None,
        doubtful: None,
    };
    let last_end = |text: &[u8]| memrchr(b'\n', text).or(memrchr(b'\r', text)).map(|at| at + 1);
    for block in Blocks::new(text, BLOCK_BYTES, last_end)? {
        let block = block?;
        if block.line > lines {
            signs.open = None;
            break;
        } else if signs.open.is_none() && memchr(b'"', &block.bytes).is_none() {
            continue;
        }
        let mut start = 0;
        for (number, end) in (block.line..).zip(memchr_iter(b'\n', &block.bytes)) {
            let line = &block.bytes[start..end];
            if number > dialect.header_line {
                signs.take(line.strip_suffix(b"\r").unwrap_or(line), number);
            }
            start = end + 1;
        }
    }
    signs.close(false);
    let doubt = match (signs.stray, signs.enclosing, signs.doubtful) {
        (Some(_), None, _) => return Ok(true),
        (Some(stray), Some(enclosing), _) => {
            format!("a quote in line {stray} seems to be text, and one in line {enclosing} not")
        }
        (None, None, Some(line)) => {
            format!("a quote in line {line} could be text, or enclose a cell of several lines")
        }
        (None, ..) => return Ok(false),
    };
    Err(Error::invalid(doubt + "; give ")
        .and_setting(Setting::new("quoting").set_to("none"))
        .and_text(" if quotes are text, or else ")
        .and_setting(Setting::new("quoting").set_to("standard")))
}

struct Signs {
    delimiter: u8,
    width: usize,
    open: Option<Open>,
    /// The first line with a quote that is text, with one that encloses, and with one that may do either.
    stray: Option<u64>,
    enclosing: Option<u64>,
    doubtful: Option<u64>,
}

/// A quote that its own line does not close.
struct Open {
    line: u64,
    /// Whether that line is a whole row by itself.
    is_whole: bool,
    /// Which of its cells are numbers or files.
    data: Vec<bool>,
    /// The later lines so far that are whole rows with such a cell, and those that are not whole.
    rows: usize,
    misfits: usize,
}

impl Signs {
    fn is_whole(&self, line: &[u8]) -> bool {
        memchr_iter(self.delimiter, line).count() + 1 == self.width
    }

    fn data(&self, line: &[u8]) -> Vec<bool> {
        let cells = line.split(|byte| *byte == self.delimiter);
        cells.map(|cell| str::from_utf8(cell).is_ok_and(is_data)).collect()
    }

    fn ends_cell(&self, rest: &[u8]) -> bool {
        rest.first().is_none_or(|byte| *byte == self.delimiter)
    }

    fn take(&mut self, line: &[u8], number: u64) {
        if line.is_empty() || (self.open.is_none() && memchr(b'"', line).is_none()) {
            return;
        }
        let is_whole = self.is_whole(line);
        let Some(mut open) = self.open.take() else { return self.scan(line, number, is_whole) };
        if is_whole {
            let is_alike = self.data(line).iter().zip(&open.data).any(|(a, b)| *a && *b);
            open.rows += usize::from(is_alike);
        } else {
            open.misfits += 1;
        }
        self.open = Some(open);
        let Some(at) = closing_quote(line) else { return };
        let rest = &line[at + 1..];
        if self.close(self.ends_cell(rest)) {
            self.scan(line, number, is_whole);
        } else {
            self.scan(rest, number, false);
        }
    }

    /// Judges the open quote, whose closing one may end a cell. It says whether it was text.
    fn close(&mut self, ends_cell: bool) -> bool {
        let Some(Open { line, is_whole, rows, misfits, .. }) = self.open.take() else {
            return false;
        };
        let are_whole = is_whole && misfits == 0;
        if (is_whole && rows > misfits) || (are_whole && !ends_cell) {
            self.stray.get_or_insert(line);
            return true;
        } else if are_whole {
            self.doubtful.get_or_insert(line);
        } else if ends_cell {
            self.enclosing.get_or_insert(line);
        }
        false
    }

    /// Looks at the cells of a line that starts outside quotes.
    fn scan(&mut self, line: &[u8], number: u64, is_whole: bool) {
        let mut rest = line;
        loop {
            if let [b'"', inner @ ..] = rest {
                let Some(at) = closing_quote(inner) else {
                    let data = self.data(line);
                    self.open = Some(Open { line: number, is_whole, data, rows: 0, misfits: 0 });
                    return;
                };
                let has_delimiter = inner[..at].contains(&self.delimiter);
                rest = &inner[at + 1..];
                if has_delimiter && is_whole {
                    self.stray.get_or_insert(number);
                } else if self.ends_cell(rest) && (has_delimiter || inner[..at].contains(&b'"')) {
                    self.enclosing.get_or_insert(number);
                }
            }
            let Some(at) = memchr(self.delimiter, rest) else { return };
            rest = &rest[at + 1..];
        }
    }
}

/// The first quote that is not written twice.
fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut from = 0;
    loop {
        let at = from + memchr(b'"', &text[from..])?;
        if text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        from = at + 2;
    }
}
