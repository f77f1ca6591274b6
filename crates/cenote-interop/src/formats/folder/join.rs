//! Tables that lie beside the samples, and name them in one column.

use std::collections::{BTreeSet, HashSet};

use cenote_format::{Column, Content, Context, Error, Result, Setting};
use cenote_tables::engine::{Finding, Parser, Rows, shown};

use super::{
    finder::{Finder, Found},
    levels::SPLIT,
    readers::Declarer,
};
use crate::{
    formats::{
        leftovers::{self, Leftover},
        peek::{self, Peek},
        splits::split_in_name,
        tables::{Columns, description::Description, fields::folder_of},
    },
    import::{Input, Place, Row, Sink, Slot, Type},
    paths,
};

/// The rows that show which column names the samples.
const SAMPLED_ROWS: u64 = 1000;
/// After so many tables that name no samples, the others are not opened.
const MAX_MISSES: usize = 50;

#[derive(Default)]
pub(super) struct Join {
    /// Those of tables that have the same key and format, each.
    sets: Vec<Set>,
    parts: Vec<Part>,
    /// Each row of a table, sorted by its sample and then by its table.
    matches: Vec<Match>,
    faults: Vec<(Place, Error)>,
    splits: BTreeSet<&'static str>,
}

/// Tables whose columns were typed together.
struct Set {
    paths: Vec<String>,
    key: usize,
    columns: Vec<Column>,
    slots: Vec<Option<Slot>>,
}

/// Some rows of one table.
struct Part {
    set: usize,
    /// Its table's place in the set.
    table: usize,
    split: Option<&'static str>,
    rows: Rows,
}

struct Match {
    sample: Box<str>,
    part: u32,
    row: u32,
}

impl Join {
    /// Takes the tables that name samples out of `rest`, and reads them.
    pub(super) fn read(
        input: &Input,
        finder: &Finder,
        rest: &mut Vec<Leftover>,
        columns: &Columns,
        sink: &mut Sink,
    ) -> Result<Self> {
        let mut sets: Vec<(_, Vec<String>)> = Vec::new();
        let mut misses = 0;
        for file in std::mem::take(rest) {
            let path = &file.entry.path;
            let is_named = input.annotations.is_some() && !input.documents().is_folder();
            let is_tried = is_named || (file.is_data && misses < MAX_MISSES);
            let format = peek::text_format(path).filter(|_| is_tried);
            let key = match format.map(|_| Peek::of(input, path, Some(SAMPLED_ROWS))) {
                Some(Ok(peek)) => {
                    key_of(&peek, folder_of(input, path), finder, columns).within(|| path)
                }
                Some(Err(error)) if leftovers::is_table(path) => Err(error),
                _ => Ok(None),
            };
            match key?.zip(format) {
                Some(sort) => match sets.iter_mut().find(|(known, _)| *known == sort) {
                    Some((_, paths)) => paths.push(file.entry.path),
                    None => sets.push((sort, vec![file.entry.path])),
                },
                None if is_named && leftovers::is_table(path) => {
                    let cause = format!(
                        "{path}: no column has the names of the source's files; name it with "
                    );
                    return Err(Error::invalid(cause)
                        .and_setting(Setting::new("type").set_to("COLUMN=image")));
                }
                None => {
                    misses += usize::from(format.is_some());
                    rest.push(file);
                }
            }
        }
        let mut join = Self::default();
        check_options_used(input, sets.is_empty())?;
        for ((key, _), paths) in sets {
            join.add(input, &key, paths, finder, columns, sink)?;
        }
        join.matches.sort_by(|a, b| a.sample.cmp(&b.sample));
        join.check_rows_agree()?;
        Ok(join)
    }

    fn add(
        &mut self,
        input: &Input,
        key: &str,
        paths: Vec<String>,
        finder: &Finder,
        columns: &Columns,
        sink: &mut Sink,
    ) -> Result<()> {
        let mut warn = |text: &str, place: String| sink.warn_at(text, place);
        let surveyed = peek::survey(input, &paths, columns, None, &mut warn)?;
        let findings = &surveyed.findings;
        let position = |name| findings.iter().position(|found| found.column.name() == name);
        let key =
            position(key).ok_or_else(|| Error::invalid("a table changed while it was read"))?;
        let mut parsers = Vec::new();
        for (at, found) in findings.iter().enumerate() {
            let known = columns.known(found, &Description::default());
            let known = known.filter(|known| at != key || !is_media(&known.column));
            found.remark.iter().filter(|_| known.is_none()).for_each(|remark| sink.warn(remark));
            parsers.push(known.or(Some(Parser { column: found.column.clone(), by_name: true })));
        }
        for (table, path) in paths.iter().enumerate() {
            let split = split_in_name(paths::file_name(path));
            self.splits.extend(split);
            for part in surveyed.parts(table, &parsers).map_err(|error| error.within(path))? {
                let rows = part.and_then(|part| part.read()).map_err(|error| error.within(path))?;
                for (row, text) in &rows.warnings {
                    sink.warn_at(text, Place::new(path.as_str()).at("line", rows.lines[*row]));
                }
                let part = Part { set: self.sets.len(), table, split, rows };
                self.add_matches(
                    &part,
                    path,
                    folder_of(input, path),
                    (key, position(SPLIT)),
                    finder,
                )?;
                self.parts.push(part);
            }
        }
        let columns = parsers.into_iter().flatten().map(|parser| parser.column).collect();
        self.sets.push(Set { paths, key, columns, slots: Vec::new() });
        Ok(())
    }

    fn add_matches(
        &mut self,
        part: &Part,
        path: &str,
        folder: &str,
        (key, split): (usize, Option<usize>),
        finder: &Finder,
    ) -> Result<()> {
        let file = Place::new(path);
        let place = |row: usize| file.at("line", part.rows.lines[row]);
        let mut bad = HashSet::new();
        let faults = part.rows.faults.iter().filter(|(row, _)| bad.insert(*row));
        self.faults.extend(faults.map(|(row, error)| (place(*row), error.clone())));
        for row in (0..part.rows.lines.len()).filter(|row| !bad.contains(row)) {
            let name = peek::text_at(&part.rows, key, row)?.unwrap_or_default();
            let split =
                split.map(|split| peek::text_at(&part.rows, split, row)).transpose()?.flatten();
            match finder.find(folder, &name, split.as_deref().or(part.split)) {
                Ok(Found::Sample(sample)) => {
                    let (part, row) = (self.parts.len() as u32, row as u32);
                    self.matches.push(Match { sample: sample.into(), part, row });
                }
                Ok(Found::Excluded) => {}
                Ok(Found::Nothing) => {
                    let error = Error::not_found(format!("no file is named {}", shown(&name)));
                    self.faults.push((place(row), error));
                }
                Err(error) => self.faults.push((place(row), error)),
            }
        }
        Ok(())
    }

    /// Refuses tables that give one sample the same column, or that each give it several rows.
    fn check_rows_agree(&self) -> Result<()> {
        for matches in
            self.matches.chunk_by(|a, b| a.sample == b.sample).filter(|all| all.len() > 1)
        {
            let tables: Vec<_> = self.by_table(matches).collect();
            for (at, later) in tables.iter().enumerate() {
                for earlier in &tables[..at] {
                    let [a, b] = [earlier, later].map(|rows| &self.parts[rows[0].part as usize]);
                    let shared = self.names(a).any(|name| self.names(b).any(|other| other == name));
                    if shared || earlier.len().min(later.len()) > 1 {
                        let [a, b] = [a, b].map(|part| &self.sets[part.set].paths[part.table]);
                        let cause = format!("both {a} and {b} describe {}; ", matches[0].sample);
                        return Err(leftovers::and_choose(Error::invalid(cause)));
                    }
                }
            }
        }
        Ok(())
    }

    /// The columns that a part's table has, beside its key.
    fn names<'a>(&'a self, part: &'a Part) -> impl Iterator<Item = &'a str> {
        let set = &self.sets[part.set];
        let has =
            move |(at, _): &(usize, &Column)| *at != set.key && part.rows.columns[*at].is_some();
        set.columns.iter().enumerate().filter(has).map(|(_, column)| column.name())
    }

    fn by_table<'m>(&self, matches: &'m [Match]) -> impl Iterator<Item = &'m [Match]> {
        let table = |found: &Match| {
            let part = &self.parts[found.part as usize];
            (part.set, part.table)
        };
        matches.chunk_by(move |a, b| table(a) == table(b))
    }

    /// For each table that has the sample, its row for the sample's `nth` row.
    fn rows(&self, sample: &str, nth: usize) -> impl Iterator<Item = (&Part, usize)> {
        let row = move |rows: &[Match]| {
            let found = &rows[nth.min(rows.len() - 1)];
            (&self.parts[found.part as usize], found.row as usize)
        };
        self.by_table(self.matches_of(sample)).map(row)
    }

    fn matches_of(&self, sample: &str) -> &[Match] {
        let matches =
            &self.matches[self.matches.partition_point(|found| *found.sample < *sample)..];
        &matches[..matches.partition_point(|found| *found.sample == *sample)]
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sets.is_empty()
    }

    pub(super) fn has_splits(&self) -> bool {
        !self.splits.is_empty()
    }

    pub(super) fn has_column(&self, name: &str) -> bool {
        self.sets.iter().flat_map(|set| &set.columns).any(|column| column.name() == name)
    }

    /// How many rows the tables give a sample.
    pub(super) fn count(&self, sample: &str) -> usize {
        self.by_table(self.matches_of(sample)).map(<[_]>::len).max().unwrap_or(0)
    }

    /// How many rows there are beyond one for each sample.
    pub(super) fn repeats(&self) -> usize {
        let samples = self.matches.chunk_by(|a, b| a.sample == b.sample);
        samples.map(|rows| self.by_table(rows).map(<[_]>::len).max().unwrap_or(1) - 1).sum()
    }

    /// A row's split. Tables that are named for several say more than the sample's folder does.
    pub(super) fn split<'a>(
        &self,
        sample: &str,
        nth: usize,
        folder: Option<&'a str>,
    ) -> Option<&'a str> {
        let table = self.rows(sample, nth).find_map(|(part, _)| part.split);
        if self.splits.len() > 1 { table.or(folder) } else { folder.or(table) }
    }

    pub(super) fn declare(&mut self, declarer: &mut Declarer, sink: &mut Sink) -> Result<()> {
        let taken = declarer.names();
        for set in &mut self.sets {
            let key = set.columns[set.key].name();
            let tables = leftovers::first_few(set.paths.iter().map(String::as_str));
            sink.explain(format!(
                "the rows of {tables} give columns to the files that {key} names"
            ));
            for (at, column) in set.columns.iter().enumerate() {
                let name = column.name();
                declarer.heed_type(name);
                let slot = if !taken.contains(name) {
                    Some(declarer.declare(column.clone(), sink)?)
                } else if at != set.key {
                    let name = declarer.free_name(name);
                    Some(declarer.declare(column.clone().with_name(name), sink)?)
                } else {
                    // The key says no more than `path` does.
                    None
                };
                set.slots.push(slot);
            }
        }
        Ok(())
    }

    pub(super) fn reject_faults(&mut self, sink: &mut Sink) -> Result<()> {
        self.faults.drain(..).try_for_each(|(place, error)| sink.reject(place, error))
    }

    pub(super) fn fill(&self, sample: &str, nth: usize, row: &mut Row) -> Result<()> {
        if !self.is_empty() && self.matches_of(sample).is_empty() {
            row.warn("a file that no table names has NULL in the tables' columns");
        }
        for (at, (part, index)) in self.rows(sample, nth).enumerate() {
            for (slot, column) in self.sets[part.set].slots.iter().zip(&part.rows.columns) {
                // Each table has the key.
                let is_set = at > 0 && row.cells.iter().any(|(known, _)| Some(*known) == *slot);
                if !is_set {
                    let value =
                        column.as_ref().map(|column| column.cells.get(index)).transpose()?;
                    value.into_iter().for_each(|value| row.set(*slot, value));
                }
            }
        }
        Ok(())
    }
}

/// Refuses the options for CSV, if there is no table.
fn check_options_used(input: &Input, has_no_table: bool) -> Result<()> {
    let table = &input.options.table;
    let given = [
        ("delimiter", table.delimiter.is_some()),
        ("decimal", table.decimal.is_some()),
        ("header", table.header.is_some()),
    ];
    match given.iter().find(|(_, is_given)| *is_given && has_no_table) {
        Some((name, _)) => Err(Error::invalid("a folder with no table of its files takes no ")
            .and_setting(Setting::new(*name))),
        None => Ok(()),
    }
}

fn is_media(column: &Column) -> bool {
    column.kind().content() == Content::Media
}

/// The column whose cells name samples, if one does.
fn key_of(peek: &Peek, folder: &str, finder: &Finder, columns: &Columns) -> Result<Option<String>> {
    let mut ranked = Vec::new();
    for (at, Finding { column, .. }) in peek.findings.iter().enumerate() {
        let name = column.name();
        let cells = peek.texts(at)?;
        let names: HashSet<_> = cells.iter().collect();
        let hits = names.iter().filter(|name| finder.knows(folder, name)).count();
        if matches!(columns.given(name), Some(Type::Kind(kind)) if kind.content() == Content::Media)
            && hits > 0
        {
            return Ok(Some(name.to_owned()));
        }
        let lower = name.to_lowercase();
        let is_named_so = ["id", "name", "file", "path", "image", "img", "key"]
            .iter()
            .any(|word| lower.contains(word));
        // A column of classes or counts has some of the numbers that files have, too.
        let is_number = column.dtype().is_some();
        let is_plausible = !is_number || is_named_so || (at == 0 && hits == cells.len());
        if is_plausible && hits > 0 && 2 * hits >= names.len().min(finder.sample_count()) {
            ranked.push(((hits, !is_number, is_named_so && !lower.starts_with("unnamed")), name));
        }
    }
    ranked.sort_by_key(|(rank, _)| std::cmp::Reverse(*rank));
    match ranked[..] {
        // Two columns of text agree on the files, but two of numbers need not.
        [(rank @ (_, false, _), first), (other, second), ..] if rank == other => {
            let cause =
                format!("the files could be those of {first:?} or of {second:?}; choose with ");
            Err(Error::invalid(cause)
                .and_setting(Setting::new("type").set_to(format!("{first}=image"))))
        }
        _ => Ok(ranked.first().map(|(_, name)| (*name).to_owned())),
    }
}
