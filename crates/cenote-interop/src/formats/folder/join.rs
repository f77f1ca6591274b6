//! Tables that lie beside the samples, and name them in one column.

use std::collections::{BTreeSet, HashSet};

use cenote_format::{Column, Content, Context, Error, Kind, Result, Setting};
use cenote_tables::engine::{Finding, Parser, Rows, shown};

use super::{
    finder::{Finder, Found},
    keys::{self, Tables},
    levels::SPLIT,
    readers::Declarer,
};
use crate::{
    formats::{
        arrow::warn_of,
        leftovers::{self, Leftover},
        parquet::{Held, is_parquet},
        peek,
        splits::split_in_name,
        tables::{Columns, description::Description, fields::folder_of},
    },
    import::{Input, Place, Row, Sink, Slot},
    paths,
};

#[derive(Default)]
pub(super) struct Join {
    /// Those of tables that have the same key and format, each.
    sets: Vec<Set>,
    parts: Vec<Part>,
    /// Each row of a table, sorted by its sample and then by its table.
    matches: Vec<Match>,
    faults: Vec<(Place, Error)>,
    splits: BTreeSet<&'static str>,
    /// A column that says what the folders say, and so is theirs.
    left_to_folders: Option<&'static str>,
}

/// Tables whose columns were typed together.
struct Set {
    paths: Vec<String>,
    key: usize,
    columns: Vec<Column>,
    slots: Vec<Option<Slot>>,
}

impl Set {
    fn new(paths: Vec<String>, key: &str, columns: Vec<Column>) -> Result<Self> {
        let key = columns.iter().position(|column| column.name() == key);
        let key = key.ok_or_else(|| Error::invalid("a table changed while it was read"))?;
        Ok(Self { paths, key, columns, slots: Vec::new() })
    }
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
        let mut join = Self::default();
        for tables in keys::take_tables(input, finder, rest, columns)? {
            if is_parquet(&tables.paths[0]) {
                join.add_parquet(input, tables, finder, columns, sink)?;
            } else {
                join.add_text(input, tables, finder, columns, sink)?;
            }
        }
        join.matches.sort_by(|a, b| a.sample.cmp(&b.sample));
        join.check_rows_agree()?;
        Ok(join)
    }

    fn add_text(
        &mut self,
        input: &Input,
        Tables { key, paths }: Tables,
        finder: &Finder,
        columns: &Columns,
        sink: &mut Sink,
    ) -> Result<()> {
        let mut warn = |text: &str, place: String| sink.warn_at(text, place);
        let surveyed = peek::survey(input, &paths, columns, None, &mut warn)?;
        let mut parsers = Vec::new();
        for found in &surveyed.findings {
            let known = columns.known(found, &Description::default());
            let known =
                known.filter(|known| found.column.name() != key || !is_media(&known.column));
            found.remark.iter().filter(|_| known.is_none()).for_each(|remark| sink.warn(remark));
            parsers.push(known.or(Some(Parser { column: found.column.clone(), by_name: true })));
        }
        let typed = parsers.iter().flatten().map(|parser| parser.column.clone()).collect();
        let set = Set::new(paths, &key, typed)?;
        for (table, path) in set.paths.iter().enumerate() {
            for part in surveyed.parts(table, &parsers).within(|| path)? {
                let rows = part.and_then(|part| part.read()).within(|| path)?;
                self.add_part(input, (&set, table), rows, finder, sink)?;
            }
        }
        self.sets.push(set);
        Ok(())
    }

    /// Each file says what its types are, so each is a set.
    fn add_parquet(
        &mut self,
        input: &Input,
        Tables { key, paths }: Tables,
        finder: &Finder,
        columns: &Columns,
        sink: &mut Sink,
    ) -> Result<()> {
        for path in paths {
            let held = Held::read(input, &path, None).within(|| &path)?;
            warn_of(&held.mapping, sink);
            let mut typed = Vec::new();
            for Finding { column, remark, .. } in held.findings {
                remark.inspect(|remark| sink.warn(remark));
                let only_names = column.name() == key && keys::is_given_media(columns, &key);
                typed.push(if only_names { column } else { columns.retyped(column)? });
            }
            let set = Set::new(vec![path], &key, typed)?;
            for rows in held.parts {
                self.add_part(input, (&set, 0), rows, finder, sink)?;
            }
            self.sets.push(set);
        }
        Ok(())
    }

    /// Finds the sample of each row. They are of a table of the set that is added next.
    fn add_part(
        &mut self,
        input: &Input,
        (set, table): (&Set, usize),
        rows: Rows,
        finder: &Finder,
        sink: &mut Sink,
    ) -> Result<()> {
        let path = set.paths[table].as_str();
        let file = Place::new(path);
        let unit = if is_parquet(path) { "row" } else { "line" };
        let place = |row: usize| file.at(unit, rows.lines[row]);
        rows.warnings.iter().for_each(|(row, text)| sink.warn_at(text, place(*row)));
        let mut bad = HashSet::new();
        let faults = rows.faults.iter().filter(|(row, _)| bad.insert(*row));
        self.faults.extend(faults.map(|(row, error)| (place(*row), error.clone())));

        let split = split_in_name(paths::file_name(path));
        self.splits.extend(split);
        let split_column = set.columns.iter().position(|column| column.name() == SPLIT);
        let folder = folder_of(input, path);
        for row in (0..rows.lines.len()).filter(|row| !bad.contains(row)) {
            let name = peek::text_at(&rows, set.key, row)?.unwrap_or_default();
            let stated =
                split_column.map(|at| peek::text_at(&rows, at, row)).transpose()?.flatten();
            match finder.find(folder, &name, stated.as_deref().or(split)) {
                Ok(Found::Sample(sample)) => {
                    let part = self.parts.len() as u32;
                    self.matches.push(Match { sample: sample.into(), part, row: row as u32 });
                }
                Ok(Found::Excluded) => {}
                Ok(Found::Nothing) => {
                    let error = Error::not_found(format!("no file is named {}", shown(&name)));
                    self.faults.push((place(row), error));
                }
                Err(error) => {
                    let error = error.and_text(", or leave the table out with ");
                    let error = error.and_setting(Setting::new("exclude").set_to(path));
                    self.faults.push((place(row), error));
                }
            }
        }
        self.parts.push(Part { set: self.sets.len(), table, split, rows });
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
                        return Err(leftovers::and_choose(Error::invalid(cause), b));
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
        self.left_to_folders != Some(name)
            && self.sets.iter().flat_map(|set| &set.columns).any(|column| column.name() == name)
    }

    pub(super) fn leave_to_folders(&mut self, column: &'static str) {
        self.left_to_folders = Some(column);
    }

    fn text_in(&self, column: &str, part: &Part, row: usize) -> Result<Option<String>> {
        let at = self.sets[part.set].columns.iter().position(|known| known.name() == column);
        at.map_or(Ok(None), |at| peek::text_at(&part.rows, at, row))
    }

    /// Each cell of a column that is not NULL, as text, after its sample and its table.
    pub(super) fn texts(&self, column: &str) -> impl Iterator<Item = Result<(&str, &str, String)>> {
        self.matches.iter().filter_map(move |Match { sample, part, row }| {
            let part = &self.parts[*part as usize];
            let table = self.sets[part.set].paths[part.table].as_str();
            let text = self.text_in(column, part, *row as usize).transpose()?;
            Some(text.map(|text| (&**sample, table, text)))
        })
    }

    /// A cell of the column that was left to the folders.
    pub(super) fn text(&self, column: &str, sample: &str, nth: usize) -> Result<Option<String>> {
        let rows = self.rows(sample, nth).filter(|_| self.left_to_folders == Some(column));
        rows.filter_map(|(part, row)| self.text_in(column, part, row).transpose())
            .next()
            .transpose()
    }

    pub(super) fn slot_of_text(&self, name: &str) -> Option<Slot> {
        let mut columns = self.sets.iter().flat_map(|set| set.columns.iter().zip(&set.slots));
        *columns.find(|(column, _)| column.name() == name && column.kind() == Kind::Text)?.1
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
                let slot = if self.left_to_folders == Some(name) {
                    None
                } else if !taken.contains(name) {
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

fn is_media(column: &Column) -> bool {
    column.kind().content() == Content::Media
}
