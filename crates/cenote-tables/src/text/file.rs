//! One file of text: its blocks, and which of their records are rows.

use std::{io::Read, ops::Range, sync::Arc};

use cenote_format::{Error, Result, Setting};

use super::{
    blocks::{Block, Blocks},
    csv::{Record, Records},
    dialect::Dialect,
    evidence::may_have_type,
    grid::{Cell, Doubt, Grid},
    json, quotes,
};
use crate::{
    File, Format, Options,
    options::wrong_value,
    stream::{Encoding, open_text},
};

/// A block and its cells stay in a core's cache.
const BLOCK_BYTES: usize = 512 << 10;
/// A wide table's blocks have this much for each column, since each column of a block has a cost.
const COLUMN_BYTES: usize = 1 << 10;
const MAX_BLOCK_BYTES: usize = 4 << 20;
/// So many lines past a limit may show what the quotes before it are.
const EXTRA_LINES: u64 = 10_000;
/// Enough to see the first line of JSON.
const PEEK_BYTES: u64 = 4096;

/// What undoes a writer's escape of a cell.
pub(super) type Unescape = fn(&str) -> &str;

pub(super) struct TextFile {
    pub(super) file: File,
    encoding: Encoding,
    pub(super) layout: Layout,
}

pub(super) enum Layout {
    Csv(Box<Csv>),
    Json { layout: json::Layout, max_columns: usize },
}

pub(super) struct Csv {
    pub(super) dialect: Dialect,
    pub(super) names: Vec<String>,
    /// Whether an export wrote the file, so that no line is there only for the eye.
    is_exported: bool,
    unescape: Option<Unescape>,
}

impl TextFile {
    pub(super) fn open(
        file: File,
        format: Format,
        options: &Options,
        is_exported: bool,
        unescape: Option<Unescape>,
        limit: Option<u64>,
    ) -> Result<Self> {
        let encoding = Encoding::named(options.encoding.as_deref())?;
        let layout = if format == Format::Csv {
            let dialect = dialect(&file, encoding, options, limit)?;
            let plain = |name: &String| unescape.map_or(&**name, |undo| undo(name)).to_owned();
            let names = dialect.names().iter().map(plain).collect();
            Layout::Csv(Box::new(Csv { dialect, names, is_exported, unescape }))
        } else {
            let mut start = Vec::new();
            open_text(&file, encoding)?.take(PEEK_BYTES).read_to_end(&mut start)?;
            Layout::Json { layout: json::Layout::of(&start), max_columns: options.max_columns }
        };
        Ok(Self { file, encoding, layout })
    }

    pub(super) fn is_csv(&self) -> bool {
        matches!(self.layout, Layout::Csv(_))
    }

    /// Its blocks, which are the same each time.
    pub(super) fn blocks(
        self: &Arc<Self>,
    ) -> Result<impl Iterator<Item = Result<Block>> + Send + use<>> {
        let size = match &self.layout {
            Layout::Csv(csv) => {
                (COLUMN_BYTES * csv.names.len()).clamp(BLOCK_BYTES, MAX_BLOCK_BYTES)
            }
            Layout::Json { .. } => BLOCK_BYTES,
        };
        let this = self.clone();
        let last_end = move |text: &[u8]| match &this.layout {
            Layout::Csv(csv) => csv.dialect.syntax.last_end(text),
            Layout::Json { layout, .. } => layout.last_end(text),
        };
        Blocks::new(open_text(&self.file, self.encoding)?, size, last_end)
    }

    /// These rows of a block. `kept` has the sorts of doubtful line that are rows.
    pub(super) fn grid<'a>(
        &self,
        block: &'a Block,
        rows: Range<usize>,
        kept: &[Doubt],
    ) -> Result<Grid<'a>> {
        match &self.layout {
            Layout::Csv(csv) => csv.grid(block, rows, kept),
            Layout::Json { layout, max_columns } => {
                layout.grid(block.text()?, block.line, rows, *max_columns)
            }
        }
    }
}

/// The dialect of a file, of which so many rows are wanted.
fn dialect(
    file: &File,
    encoding: Encoding,
    options: &Options,
    limit: Option<u64>,
) -> Result<Dialect> {
    let find =
        |has_quotes| Dialect::of(open_text(file, encoding)?, file.name(), options, has_quotes);
    match options.quoting.as_deref() {
        Some("standard") => return find(true),
        Some("none") => return find(false),
        Some(_) => return Err(wrong_value("quoting", "standard or none")),
        None => {}
    }
    let dialect = find(true)?;
    // Text is full of commas and semicolons, so all who write those as delimiters quote.
    if !matches!(dialect.syntax.delimiter, b'\t' | b'|') {
        return Ok(dialect);
    }
    let lines = limit.map_or(u64::MAX, |rows| rows.saturating_add(EXTRA_LINES));
    if quotes::are_text(open_text(file, encoding)?, &dialect, lines)? {
        find(false)
    } else {
        Ok(dialect)
    }
}

impl Csv {
    fn grid<'a>(&self, block: &'a Block, rows: Range<usize>, kept: &[Doubt]) -> Result<Grid<'a>> {
        let mut records = Records::new(block.text()?, block.line, self.dialect.syntax);
        let mut grid = Grid { names: self.names.clone(), ..Grid::default() };
        // Room for cells of a usual length saves most of the growing.
        let room = (block.bytes.len() / (8 * self.names.len().max(1))).min(rows.len());
        grid.columns.resize_with(self.names.len(), || Vec::with_capacity(room));
        grid.has_bare_values = vec![false; self.names.len()];
        let mut record = Record::default();
        let mut seen = 0;
        while seen < rows.end && records.next(&mut record)? {
            if self.is_row(&mut record, kept, &mut grid) {
                if seen >= rows.start {
                    self.add(&mut record, &mut grid);
                }
                seen += 1;
            }
        }
        let last_row = grid.columns.iter().filter_map(|cells| cells.last());
        let mut last_row = last_row.filter(|cell| cell.row as usize + 1 == grid.lines.len());
        if last_row.find(|cell| !cell.text.trim().is_empty()).is_some_and(is_total) {
            grid.total = grid.lines.last().copied();
        }
        Ok(grid)
    }

    /// Whether a record is a row. One with too few or too many cells is, and gets a fault.
    fn is_row(&self, record: &mut Record, kept: &[Doubt], grid: &mut Grid) -> bool {
        let Dialect { header, header_line, width, quotes_mean_text, .. } = &self.dialect;
        if record.line <= *header_line || record.fault.is_some() {
            return record.line > *header_line;
        }
        let filled = record.width();
        let has_quotes = || (0..record.len()).any(|index| record.is_quoted(index));
        if filled == 0 && !((*quotes_mean_text || *width == 1) && has_quotes()) {
            return self.is_null_row(record, kept, grid);
        } else if *width > 1 && record.is_fence() {
            return false;
        }
        if !self.is_exported && filled > 1 && record.cells().take(filled).map(str::trim).eq(header)
        {
            return self.is_kept(record, Doubt::LikeHeader, kept, grid);
        }
        if filled > *width || record.len() < header.len() {
            let count = if filled > *width { filled } else { record.len() };
            let message = format!(
                "the header has {} cells, and this row has {count}; check its quotes, or give ",
                header.len()
            );
            record.fault = Some(Error::invalid(message).and_setting(Setting::new("delimiter")));
        }
        true
    }

    /// Whether a record that looks blank is a row of NULLs.
    fn is_null_row(&self, record: &Record, kept: &[Doubt], grid: &mut Grid) -> bool {
        let width = &self.dialect.width;
        if record.len() != *width || !record.cell(0).is_empty() {
            return false;
        } else if self.is_exported {
            return true;
        } else if *width == 1 {
            let remark = "a blank line in a file of one column was read as NULL";
            grid.remarks.push((record.line, remark));
            return true;
        }
        self.is_kept(record, Doubt::OnlyCommas, kept, grid)
    }

    fn is_kept(&self, record: &Record, doubt: Doubt, kept: &[Doubt], grid: &mut Grid) -> bool {
        // An export's lines have commas and `\n`. A spreadsheet's end in `\r\n`.
        let could_be_exported = self.dialect.syntax.delimiter == b',' && record.has_unix_end;
        if could_be_exported {
            grid.doubts.push((record.line, doubt));
        } else if doubt == Doubt::LikeHeader {
            grid.remarks.push((record.line, "a row that repeats the header was left out"));
        }
        could_be_exported && kept.contains(&doubt)
    }

    fn add<'a>(&self, record: &mut Record<'a>, grid: &mut Grid<'a>) {
        let row = grid.lines.len();
        grid.lines.push(record.line);
        if let Some(fault) = record.fault.take() {
            return grid.faults.push((row, fault));
        }
        let columns = grid.columns.iter_mut().zip(&mut grid.has_bare_values);
        for ((mut text, is_quoted), (cells, has_bare)) in record.fields.drain(..).zip(columns) {
            if let Some(plain) = self.unescape.map(|undo| undo(&text))
                && plain.len() != text.len()
            {
                text = plain.to_owned().into();
            }
            let is_text = is_quoted && self.dialect.quotes_mean_text;
            *has_bare = *has_bare || (!is_text && may_have_type(&text));
            if is_text || !text.is_empty() {
                cells.push(Cell { row: row as u32, text });
            }
        }
    }
}

fn is_total(cell: &Cell) -> bool {
    let text = cell.text.trim().trim_end_matches(':');
    ["total", "totals", "grand total", "sum"].iter().any(|word| text.eq_ignore_ascii_case(word))
}
