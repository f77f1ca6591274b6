//! The rows of surveyed files, in parts that any thread can read.

use std::{
    borrow::Cow,
    collections::HashMap,
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use cenote_format::{Cells, Error, Result};

use super::{
    blocks::Block,
    columns::Conversion,
    dates::Order,
    file::TextFile,
    grid::{Doubt, Grid},
    guess::Finding,
    number::Mark,
    parse::Parser,
};

/// A block of sparse JSON could have far more cells than bytes, and is then several parts.
pub(super) const MAX_CELLS: usize = 2 << 20;
/// About the memory that a cell takes beside its content.
const CELL_BYTES: u64 = 16;
/// Text takes this many times its length while it is parsed.
const TEXT_GROWTH: u64 = 4;
/// The same for a sequence, where four bytes of text may become a whole value.
const SEQUENCE_GROWTH: u64 = 48;

/// Files whose columns are known.
pub struct Surveyed {
    /// What each column has shown.
    pub findings: Vec<Finding>,
    pub(super) marks: Vec<Option<Mark>>,
    pub(super) dates: Vec<Option<Order>>,
    /// The column of each name in the files, unless it was left out.
    pub(super) indexes: Arc<HashMap<String, usize>>,
    pub(super) files: Vec<SurveyedFile>,
    /// The sorts of doubtful line that are rows.
    pub(super) kept: Vec<Doubt>,
}

pub(super) struct SurveyedFile {
    pub(super) text: Arc<TextFile>,
    pub(super) blocks: Vec<Extent>,
    /// For each block, its rows if the survey parsed them. The first read takes them.
    pub(super) parsed: Mutex<Vec<Option<Parsed>>>,
}

/// What one block holds.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) line: u64,
    pub(super) bytes: usize,
    pub(super) rows: usize,
    pub(super) columns: usize,
}

/// A block's rows, as its own cells suggested them.
pub(super) struct Parsed {
    /// The name and the conversion of each of the columns. One with no cells needed none.
    pub(super) guesses: Vec<(String, Option<Conversion>)>,
    pub(super) rows: Rows,
}

/// Consecutive rows of one file.
pub struct Rows {
    /// Each column, unless it was not asked for or the file lacks it.
    pub columns: Vec<Option<ReadColumn>>,
    /// The line on which each row starts.
    pub lines: Vec<u64>,
    /// The bad rows, counted from 0. A row's first error is the one to report.
    pub faults: Vec<(usize, Error)>,
    /// Warnings, each after its row.
    pub warnings: Vec<(usize, Cow<'static, str>)>,
}

/// One column of [`Rows`].
pub struct ReadColumn {
    /// A cell for each row.
    pub cells: Cells,
    /// Which rows have this member, if they are JSON and some do not.
    pub present: Option<Vec<bool>>,
}

impl Rows {
    /// `conversions` has one for each of the grid's columns that is to be read.
    pub(super) fn of_grid<'c>(
        mut grid: Grid,
        conversions: impl Iterator<Item = Option<&'c Conversion>>,
    ) -> Result<Self> {
        let mut columns = Vec::new();
        for (cells, conversion) in std::mem::take(&mut grid.columns).iter().zip(conversions) {
            let Some(conversion) = conversion else {
                columns.push(None);
                continue;
            };
            let mut present = None;
            if conversion.mark.is_none() && cells.len() < grid.lines.len() {
                let present = present.insert(vec![false; grid.lines.len()]);
                cells.iter().for_each(|cell| present[cell.row as usize] = true);
            }
            let cells = match cells.len() {
                0 => Cells::nulls(grid.lines.len()),
                _ => conversion.convert(cells, &mut grid)?,
            };
            columns.push(Some(ReadColumn { cells, present }));
        }
        Ok(Self { columns, lines: grid.lines, faults: grid.faults, warnings: grid.warnings })
    }
}

/// What the parts of one file have in common.
struct Reading {
    text: Arc<TextFile>,
    indexes: Arc<HashMap<String, usize>>,
    conversions: Vec<Option<Conversion>>,
    kept: Vec<Doubt>,
}

impl Reading {
    fn conversion(&self, name: &str) -> Option<&Conversion> {
        self.conversions[*self.indexes.get(name)?].as_ref()
    }

    fn accepts(&self, parsed: &Parsed) -> bool {
        parsed.guesses.iter().all(|(name, guess)| match (guess, self.conversion(name)) {
            (Some(guess), Some(wanted)) => guess.agrees_with(wanted),
            _ => true,
        })
    }

    /// The rows with their columns, which have these names, in the order of the table's.
    fn arranged<'n>(&self, mut rows: Rows, names: impl Iterator<Item = &'n String>) -> Rows {
        let mut columns: Vec<_> = self.conversions.iter().map(|_| None).collect();
        for (name, column) in names.zip(rows.columns) {
            if let Some(&index) = self.indexes.get(name) {
                columns[index] = column;
            }
        }
        rows.columns = columns;
        rows
    }
}

/// Some rows that are yet to be read.
pub struct Part {
    /// The line where its block starts.
    pub line: u64,
    /// How many rows it has, with the bad ones.
    pub rows: usize,
    /// About the most memory that it takes while it is read.
    pub size: u64,
    reading: Arc<Reading>,
    content: Content,
}

enum Content {
    Parsed(Parsed),
    Text(Arc<Block>, Range<usize>),
}

impl Part {
    /// Parses it, unless the survey has.
    pub fn read(self) -> Result<Rows> {
        let reading = &self.reading;
        let (block, rows) = match self.content {
            Content::Text(block, rows) => (block, rows),
            Content::Parsed(Parsed { guesses, rows }) => {
                return Ok(reading.arranged(rows, guesses.iter().map(|(name, _)| name)));
            }
        };
        let mut grid = reading.text.grid(&block, rows, &reading.kept)?;
        let names = std::mem::take(&mut grid.names);
        let is_new = |name| !reading.text.is_csv() && !reading.indexes.contains_key(name);
        if grid.lines.len() != self.rows || names.iter().any(is_new) {
            return Err(changed());
        }
        let rows = Rows::of_grid(grid, names.iter().map(|name| reading.conversion(name)))?;
        Ok(reading.arranged(rows, names.iter()))
    }
}

impl Surveyed {
    /// How many rows the files have, with the bad ones.
    pub fn rows(&self) -> u64 {
        self.files.iter().flat_map(|file| &file.blocks).map(|block| block.rows as u64).sum()
    }

    /// The parts of one of the files, counted from 0. `parsers` has one for each column to read.
    pub fn parts(
        &self,
        file: usize,
        parsers: &[Option<Parser>],
    ) -> Result<impl Iterator<Item = Result<Part>> + Send + use<>> {
        let SurveyedFile { text, blocks: extents, parsed } = &self.files[file];
        let conversions = parsers.iter().zip(self.marks.iter().zip(&self.dates)).map(
            |(parser, (&mark, &dates))| Some(Conversion { parser: parser.clone()?, mark, dates }),
        );
        let reading = Arc::new(Reading {
            text: text.clone(),
            indexes: self.indexes.clone(),
            conversions: conversions.collect(),
            kept: self.kept.clone(),
        });
        let mut parsed =
            std::mem::take(&mut *parsed.lock().unwrap_or_else(PoisonError::into_inner));
        parsed.resize_with(extents.len(), || None);
        for block in &mut parsed {
            block.take_if(|block| !reading.accepts(block));
        }
        let needs_text = parsed.iter().any(Option::is_none);
        let mut blocks = needs_text.then(|| text.blocks()).transpose()?;
        let has_sequences = parsers.iter().flatten().any(|parser| parser.column.nesting() > 0);
        let growth = if has_sequences { SEQUENCE_GROWTH } else { TEXT_GROWTH };

        Ok(extents.clone().into_iter().zip(parsed).flat_map(move |(extent, parsed)| {
            let part = |rows: usize, content| {
                let size =
                    growth * extent.bytes as u64 + CELL_BYTES * (rows * extent.columns) as u64;
                Ok(Part { line: extent.line, rows, size, reading: reading.clone(), content })
            };
            match (blocks.as_mut().and_then(Iterator::next), parsed) {
                (Some(Err(error)), _) => vec![Err(error)],
                (_, Some(_)) if extent.rows == 0 => Vec::new(),
                (_, Some(parsed)) => vec![part(extent.rows, Content::Parsed(parsed))],
                (Some(Ok(block)), None) if block.bytes.len() == extent.bytes => {
                    let block = Arc::new(block);
                    let step = (MAX_CELLS / extent.columns.max(1)).max(1);
                    let starts = (0..extent.rows).step_by(step);
                    let ranges = starts.map(|start| start..extent.rows.min(start + step));
                    ranges
                        .map(|rows| part(rows.len(), Content::Text(block.clone(), rows)))
                        .collect()
                }
                _ => vec![Err(changed())],
            }
        }))
    }
}

fn changed() -> Error {
    Error::invalid("it changed while it was read")
}
