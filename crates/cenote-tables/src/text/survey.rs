//! The first pass, which finds each column's type from all of its cells.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use cenote_arrow::{column_name, distinct};
use cenote_format::{Content, Error, ErrorPlace, Kind, Result};

use super::{
    blocks::Block,
    columns::Conversion,
    evidence::Evidence,
    file::{Layout, TextFile},
    grid::Doubt,
    guess::{Finding, Place},
    number::Mark,
    parse::Parser,
    parts::{Extent, MAX_CELLS, Parsed, Rows, Surveyed, SurveyedFile},
};
use crate::{
    File, Format, Options,
    options::{check_columns, wrong_value},
    parallel::map_in_order,
};

/// Takes a warning, and its place.
type Remark<'a> = dyn FnMut(&str, String) + 'a;

/// What an import knows beyond the files.
#[derive(Default)]
pub struct Hints {
    /// Whether an export wrote them, so that no line is there only for the eye.
    pub is_exported: bool,
    /// What undoes the export's escape of a cell.
    pub unescape: Option<fn(&str) -> &str>,
    /// The columns whose different values are wanted.
    pub labels: HashSet<String>,
    /// The columns whose dates are to stay as they are written.
    pub verbatim: HashSet<String>,
    /// How many rows are wanted, if not all.
    pub limit: Option<u64>,
    /// How many bytes of parsed rows may be held, so that their text need not be read again.
    pub memory: u64,
}

/// The first pass over some files of CSV or JSON Lines.
pub struct Survey {
    scanner: Arc<Scanner>,
    columns: Vec<Seen>,
    indexes: HashMap<String, usize>,
    files: Vec<SurveyedFile>,
    /// For each file, each block's lines that may or may not be rows.
    doubts: Vec<Vec<Vec<(u64, Doubt)>>>,
    rows: u64,
    has_faults: bool,
    /// That of the latest CSV file.
    delimiter: u8,
}

struct Seen {
    name: String,
    is_named: bool,
    evidence: Evidence,
}

/// What the threads of a survey share.
struct Scanner {
    format: Format,
    options: Options,
    hints: Hints,
    decimal: Option<Mark>,
    held_bytes: AtomicU64,
}

/// What one block has shown.
struct Summary {
    extent: Extent,
    columns: Vec<(String, Evidence)>,
    parsed: Option<Parsed>,
    has_faults: bool,
    remarks: Vec<(u64, &'static str)>,
    doubts: Vec<(u64, Doubt)>,
    total: Option<u64>,
    open_arrays: i64,
}

impl Scanner {
    fn scan(&self, text: &TextFile, block: &Block, most_rows: usize) -> Result<Summary> {
        let mut grid = text.grid(block, 0..most_rows, &[])?;
        let mut columns = Vec::new();
        for (name, cells) in std::mem::take(&mut grid.names).into_iter().zip(&grid.columns) {
            let mut evidence = Evidence::new(self.hints.labels.contains(&name));
            evidence.has_bare_values = grid.has_bare_values.get(columns.len()) == Some(&true);
            for cell in cells {
                let place = Place { file: text.file.name(), line: grid.lines[cell.row as usize] };
                match self.format {
                    Format::Csv => evidence.add(&cell.text, place),
                    _ => evidence.add_json(&cell.text, place),
                }
            }
            columns.push((name, evidence));
        }
        let extent = Extent {
            line: block.line,
            bytes: block.bytes.len(),
            rows: grid.lines.len(),
            columns: columns.len(),
        };
        let mut summary = Summary {
            extent,
            columns,
            parsed: None,
            has_faults: !grid.faults.is_empty(),
            remarks: std::mem::take(&mut grid.remarks),
            doubts: std::mem::take(&mut grid.doubts),
            total: grid.total,
            open_arrays: grid.open_arrays,
        };
        let has_room = self.held_bytes.load(Relaxed) < self.hints.memory;
        if has_room
            && extent.rows * extent.columns <= MAX_CELLS
            && let Some(conversions) = self.guess(&summary.columns)
        {
            let are_empty: Vec<_> = grid.columns.iter().map(Vec::is_empty).collect();
            let rows = Rows::of_grid(grid, conversions.iter().map(Some))?;
            self.held_bytes.fetch_add(memory_of(&rows), Relaxed);
            let names = summary.columns.iter().map(|(name, _)| name.clone());
            let used = conversions.into_iter().zip(are_empty);
            let used = used.map(|(conversion, is_empty)| (!is_empty).then_some(conversion));
            summary.parsed = Some(Parsed { guesses: names.zip(used).collect(), rows });
        }
        Ok(summary)
    }

    /// How a block's cells suggest that they be read, unless that is not worth a try.
    fn guess(&self, columns: &[(String, Evidence)]) -> Option<Vec<Conversion>> {
        let mark = self.decimal.unwrap_or(Mark::Point);
        let guess = |(name, evidence): &(String, Evidence)| {
            let Finding { column, strings, .. } = evidence.finding(name, mark);
            let is_hopeless = column.nesting() > 0
                || column_name(name, 0) != *name
                || strings.kind_of_files().is_some()
                || evidence.date_order().is_some()
                || self.hints.labels.contains(name);
            let parser = Parser { column, by_name: true };
            let mark = (self.format == Format::Csv).then_some(mark);
            (!is_hopeless).then_some(Conversion { parser, mark, dates: None })
        };
        columns.iter().map(guess).collect()
    }
}

/// The sorts of doubtful line that an export of such columns could have written as rows.
fn rows_among_doubts(findings: &[Finding], columns: &[Seen]) -> Vec<Doubt> {
    let mut kept = Vec::new();
    // With a column of numbers or lists, an export writes `""` there in a row of NULLs. With
    // none, it quotes the text that looks like them.
    let takes_quotes = |(found, seen): (&Finding, &Seen)| {
        let is_typed =
            found.column.nesting() > 0 || found.column.kind().content() == Content::Array;
        is_typed && seen.evidence.has_bare_values
    };
    if !findings.iter().zip(columns).any(takes_quotes) {
        kept.push(Doubt::OnlyCommas);
    }
    let is_words = |found: &Finding| {
        found.column.kind() == Kind::Text && found.strings.kind_of_files().is_none()
    };
    if !kept.is_empty() && findings.iter().all(is_words) {
        kept.push(Doubt::LikeHeader);
    }
    kept
}

/// About the memory that parsed rows hold.
fn memory_of(rows: &Rows) -> u64 {
    let mut bytes = 8 * rows.lines.len() + 256 * rows.faults.len() + 96 * rows.warnings.len();
    for column in rows.columns.iter().flatten() {
        bytes += 1024 + column.cells.size() as usize + column.present.as_ref().map_or(0, Vec::len);
        bytes +=
            column.cells.as_buffer().map_or(192 * rows.lines.len(), |all| all.table().memory());
    }
    bytes as u64
}

impl Survey {
    /// A survey that has seen no file. The format must be one of text.
    pub fn new(format: Format, options: &Options, hints: Hints) -> Result<Self> {
        let decimal = match options.decimal {
            None => None,
            Some('.') => Some(Mark::Point),
            Some(',') => Some(Mark::Comma),
            Some(_) => return Err(wrong_value("decimal", ". or ,")),
        };
        let options = options.clone();
        let scanner = Scanner { format, options, hints, decimal, held_bytes: AtomicU64::new(0) };
        Ok(Self {
            scanner: Arc::new(scanner),
            columns: Vec::new(),
            indexes: HashMap::new(),
            files: Vec::new(),
            doubts: Vec::new(),
            rows: 0,
            has_faults: false,
            delimiter: b',',
        })
    }

    /// Adds a column, whether or not a file has it.
    pub fn declare(&mut self, name: &str) -> Result<()> {
        self.column(name, true).map(drop)
    }

    fn column(&mut self, name: &str, is_named: bool) -> Result<&mut Seen> {
        if !self.indexes.contains_key(name) {
            check_columns(self.columns.len() + 1, self.scanner.options.max_columns)?;
            self.indexes.insert(name.to_owned(), self.columns.len());
            let evidence = Evidence::default();
            self.columns.push(Seen { name: name.to_owned(), is_named, evidence });
        }
        Ok(&mut self.columns[self.indexes[name]])
    }

    /// Reads a file. After an error, which does not name it, the file is not among the survey's.
    pub fn add(
        &mut self,
        file: File,
        warn: &mut Remark,
        is_stopped: &dyn Fn() -> bool,
    ) -> Result<()> {
        let scanner = self.scanner.clone();
        let Scanner { format, options, hints, .. } = &*scanner;
        let text =
            TextFile::open(file, *format, options, hints.is_exported, hints.unescape, hints.limit)?;
        let text = Arc::new(text);
        let at_line = |line| Place { file: text.file.name(), line }.to_string();
        self.add_header(&text, warn)?;

        let mut room = hints.limit.map(|limit| limit.saturating_sub(self.rows) as usize);
        let (mut blocks, mut parsed, mut doubts) = (Vec::new(), Vec::new(), Vec::new());
        let mut total = None;
        let mut open_arrays = 0;
        let mut take = |summary: Summary| {
            if is_stopped() {
                return Err(Error::unavailable("the read was stopped"));
            }
            for (name, evidence) in summary.columns {
                self.column(&name, true)?.evidence.merge(evidence);
            }
            summary.remarks.iter().for_each(|(line, remark)| warn(remark, at_line(*line)));
            self.has_faults |= summary.has_faults;
            open_arrays += summary.open_arrays;
            if summary.extent.rows > 0 {
                total = summary.total;
            }
            blocks.push(summary.extent);
            parsed.push(summary.parsed);
            doubts.push(summary.doubts);
            Ok(())
        };
        let mut all = text.blocks()?;
        if let Some(room) = &mut room {
            // Each block needs the count of the rows before it.
            while *room > 0
                && let Some(block) = all.next()
            {
                let summary = scanner.scan(&text, &block?, *room)?;
                *room -= summary.extent.rows;
                take(summary)?;
            }
        } else {
            map_in_order(all, |block| scanner.scan(&text, &block, usize::MAX), take)?;
        }
        if open_arrays != 0 && room != Some(0) {
            return Err(Error::invalid("it is cut short: its array is never closed"));
        }
        if let Some(line) = total {
            warn("the last row looks like a total, and is a row too", at_line(line));
        }
        self.rows += blocks.iter().map(|block| block.rows as u64).sum::<u64>();
        self.files.push(SurveyedFile { text: text.clone(), blocks, parsed: parsed.into() });
        self.doubts.push(doubts);
        Ok(())
    }

    fn add_header(&mut self, text: &TextFile, warn: &mut Remark) -> Result<()> {
        let Layout::Csv(csv) = &text.layout else { return Ok(()) };
        let mut warn = |remark: &str| warn(remark, text.file.name().to_owned());
        csv.dialect.remarks.iter().for_each(|remark| warn(remark));
        self.delimiter = csv.dialect.syntax.delimiter;
        for (at, name) in csv.names.iter().enumerate() {
            let is_named = csv.dialect.is_named(at);
            let is_escaped = self.scanner.hints.unescape.is_some();
            if is_named && !is_escaped && csv.dialect.header[at] != *name {
                warn(&format!("a column {:?} is named {name:?}", csv.dialect.header[at]));
            }
            self.column(name, is_named)?;
        }
        Ok(())
    }

    /// Settles the columns. `takes_numbers` says of a name whether its column will, if that is known.
    pub fn finish(
        mut self,
        takes_numbers: impl Fn(&str) -> Option<bool>,
        warn: &mut Remark,
    ) -> Result<Surveyed> {
        // A column with no name and no cell is what a delimiter at the end of each line leaves.
        self.columns.retain(|seen| seen.is_named || !seen.evidence.is_empty());
        if let Some(first) = self.files.first().filter(|_| self.columns.is_empty())
            && !self.has_faults
        {
            let place = ErrorPlace::Object(first.text.file.name().to_owned());
            return Err(Error::invalid("it has no rows with any value").at(place));
        }
        let marks = self.marks(takes_numbers)?;
        let names: Vec<_> =
            self.columns.iter().zip(0..).map(|(seen, at)| column_name(&seen.name, at)).collect();
        let names = distinct(names.iter().map(String::as_str));
        let hints = &self.scanner.hints;
        let mut findings = Vec::new();
        let mut dates = Vec::new();
        for ((seen, name), mark) in self.columns.iter_mut().zip(&names).zip(&marks) {
            if hints.is_exported || hints.verbatim.contains(name) {
                seen.evidence.forget_dates();
            }
            dates.push(seen.evidence.date_order().and_then(Result::ok));
            findings.push(seen.evidence.finding(name, mark.unwrap_or(Mark::Point)));
        }

        let kept = rows_among_doubts(&findings, &self.columns);
        self.settle_doubts(&kept, warn);
        let indexes = Arc::new(self.columns.into_iter().map(|seen| seen.name).zip(0..).collect());
        Ok(Surveyed { findings, marks, dates, indexes, files: self.files, kept })
    }

    fn settle_doubts(&mut self, kept: &[Doubt], warn: &mut Remark) {
        for (file, blocks) in self.files.iter_mut().zip(&self.doubts) {
            for (index, doubts) in blocks.iter().enumerate() {
                for &(line, doubt) in doubts {
                    let is_row = kept.contains(&doubt);
                    let remark = match doubt {
                        Doubt::OnlyCommas if is_row => "a line of only commas is a row of NULLs",
                        Doubt::OnlyCommas => "a line of only commas was left out",
                        Doubt::LikeHeader if is_row => "a row repeats the header, and was kept",
                        Doubt::LikeHeader => "a row that repeats the header was left out",
                    };
                    warn(remark, Place { file: file.text.file.name(), line }.to_string());
                    if is_row && let Ok(parsed) = file.parsed.get_mut() {
                        file.blocks[index].rows += 1;
                        parsed[index] = None;
                    }
                }
            }
        }
    }

    /// Each column's decimal mark, if the files are CSV.
    fn marks(&self, takes_numbers: impl Fn(&str) -> Option<bool>) -> Result<Vec<Option<Mark>>> {
        if self.scanner.format != Format::Csv || self.scanner.decimal.is_some() {
            let given = self.scanner.decimal.filter(|_| self.scanner.format == Format::Csv);
            return Ok(vec![given; self.columns.len()]);
        }
        let is_numbers =
            |seen: &Seen| takes_numbers(&seen.name).unwrap_or(seen.evidence.is_numbers());
        let mut proofs = (false, false);
        for seen in self.columns.iter().filter(|seen| is_numbers(seen)) {
            let (point, comma) = seen.evidence.proofs();
            proofs = (proofs.0 || point, proofs.1 || comma);
        }
        let mark = |seen: &Seen| match seen.evidence.mark(&seen.name, proofs, self.delimiter) {
            Err(_) if !is_numbers(seen) => Ok(Some(Mark::Point)),
            mark => mark.map(Some),
        };
        self.columns.iter().map(mark).collect()
    }
}
