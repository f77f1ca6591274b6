//! Rows on their way from an importer to the dataset, as columns.

use std::{borrow::Cow, collections::BTreeMap, ops::Range};

use cenote_format::{
    Cells, Content, Error, Kind, Result, Value,
    layout::{CellBuffer, RowTable},
};

use super::row::{Place, Row, Slot};

/// Larger values are not worth a copy into one buffer.
const MAX_PACKED: u64 = 4 << 10;

/// Consecutive rows of a source, as [`Cells`] for some of the declared columns. A column that it
/// leaves out is NULL, or with a key stays as it was. Its cells mean what a [`Row`]'s do.
///
/// Cells that share a buffer are converted, checked and written with no work for each.
#[derive(Debug)]
pub struct Batch {
    len: usize,
    columns: Vec<(Slot, Cells)>,
    failures: BTreeMap<usize, Error>,
    /// Each text with its rows, which ascend once the batch is [`placed`](Self::placed).
    warnings: Vec<(Cow<'static, str>, Vec<usize>)>,
    /// Each row's place, or one that the places of all are counted from.
    places: Vec<Place>,
    /// Each row's number in its file, unless they are consecutive.
    numbers: Vec<u64>,
}

impl Batch {
    /// So many rows, with no columns yet.
    pub(crate) fn new(len: usize) -> Self {
        let (columns, failures, warnings, places, numbers) = Default::default();
        Self { len, columns, failures, warnings, places, numbers }
    }

    /// Sets a column, once, to a cell for each row. With `None` for a column that the source lacks,
    /// it does nothing.
    pub(crate) fn set(&mut self, slot: impl Into<Option<Slot>>, cells: impl Into<Cells>) {
        if let Some(slot) = slot.into() {
            let cells = cells.into();
            assert_eq!(cells.len(), self.len, "a column has a cell for each row");
            self.columns.push((slot, cells));
        }
    }

    /// Sets a column to the same text in every row.
    pub(crate) fn set_constant(
        &mut self,
        slot: impl Into<Option<Slot>>,
        text: Option<&str>,
    ) -> Result<()> {
        let (form, text) = (Value::from(text).form(), text.unwrap_or_default());
        let table = RowTable::repeat(form.as_ref(), text.len() as u64, self.len);
        self.set(slot, CellBuffer::new(Content::Text, table, text.repeat(self.len).into())?);
        Ok(())
    }

    /// Marks a row, counted from 0, as bad. Its cells may be anything, and its first error counts.
    pub(crate) fn fail(&mut self, row: usize, error: Error) {
        self.failures.entry(row).or_insert(error);
    }

    /// Warns about a row. The report folds equal texts, so name no file or number in it.
    pub(crate) fn warn(&mut self, row: usize, text: impl Into<Cow<'static, str>>) {
        let text = text.into();
        match self.warnings.iter_mut().rfind(|(known, _)| *known == text) {
            Some((_, rows)) => rows.push(row),
            None => self.warnings.push((text, vec![row])),
        }
    }

    /// Gives each row its number in the file, where those are not consecutive: the lines on which
    /// records start, say.
    pub(crate) fn set_numbers(&mut self, numbers: Vec<u64>) {
        assert_eq!(numbers.len(), self.len, "each row has a number");
        self.numbers = numbers;
    }

    /// How many rows it has, with the bad ones.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Where a row is from.
    pub fn place(&self, row: usize) -> Place {
        match (&self.places[..], self.numbers.get(row)) {
            ([first], Some(number)) => first.renumbered(|_| *number),
            ([first], None) => first.renumbered(|number| number + row as u64),
            (places, _) => places[row].clone(),
        }
    }

    /// The first bad row from this one on, with its error.
    pub(super) fn next_failure(&self, from: usize) -> Option<(usize, &Error)> {
        self.failures.range(from..).next().map(|(row, error)| (*row, error))
    }

    /// The cells of some rows.
    pub(super) fn columns(&self, rows: Range<usize>) -> impl Iterator<Item = (Slot, Cells)> {
        self.columns.iter().map(move |(slot, cells)| {
            (*slot, if rows.len() == self.len { cells.clone() } else { cells.slice(rows.clone()) })
        })
    }

    /// The warnings about some rows, each with those that it is about.
    pub(super) fn warnings(&self, rows: Range<usize>) -> Vec<(&str, &[usize])> {
        let mut found = Vec::new();
        for (text, all) in &self.warnings {
            let before = |bound| all.partition_point(|row| *row < bound);
            found.push((&**text, &all[before(rows.start)..before(rows.end)]));
        }
        found.retain(|(_, rows)| !rows.is_empty());
        found.sort_by_key(|(_, rows)| rows[0]);
        found
    }

    /// One of its rows, or why that is bad.
    pub fn row(&self, at: usize) -> Result<Row> {
        if let Some(error) = self.failures.get(&at) {
            return Err(error.clone());
        }
        let mut row = Row::new();
        for (slot, cells) in &self.columns {
            row.set(*slot, cells.get(at)?);
        }
        for (text, _) in self.warnings(at..at + 1) {
            row.warn(text.to_owned());
        }
        Ok(row)
    }

    /// Makes one batch of rows that have the same columns, or are bad.
    pub(super) fn of_rows(rows: Vec<(Place, Result<Row>)>) -> Self {
        let mut batch = Self::new(rows.len());
        let mut columns: Vec<(Slot, Vec<Value>)> = Vec::new();
        for (at, (place, row)) in rows.into_iter().enumerate() {
            batch.places.push(place);
            let row = match row {
                Ok(row) => row,
                Err(error) => {
                    batch.fail(at, error);
                    continue;
                }
            };
            for (column, (slot, value)) in row.cells.into_iter().enumerate() {
                if column == columns.len() {
                    columns.push((slot, vec![Value::Null; batch.len]));
                }
                columns[column].1[at] = value;
            }
            row.warnings.into_iter().for_each(|text| batch.warn(at, text));
        }
        for (slot, values) in columns {
            batch.set(slot, values);
        }
        batch
    }

    /// The same batch, whose first row is at this place.
    pub(super) fn placed(mut self, first: Place) -> Self {
        self.places = vec![first];
        for (_, rows) in &mut self.warnings {
            rows.sort_unstable();
            rows.dedup();
        }
        self
    }

    /// The same batch with media in place of the bytes of files, and small values in buffers.
    pub(super) fn inspected(mut self) -> Result<Self> {
        for (slot, cells) in &mut self.columns {
            let has_no_bytes = cells.as_buffer().is_some_and(|all| all.content() != Content::Bytes);
            if slot.kind.content() != Content::Media || has_no_bytes {
                *cells = packed(std::mem::take(cells));
                continue;
            }
            let mut values = std::mem::take(cells).into_values()?;
            for (row, value) in values.iter_mut().enumerate() {
                if let Err(error) = inspect(slot.kind, value) {
                    self.failures.entry(row).or_insert(error);
                }
            }
            *cells = values.into();
        }
        Ok(self)
    }
}

fn packed(cells: Cells) -> Cells {
    if cells.as_buffer().is_some()
        || cells.len() < 2
        || cells.size() > MAX_PACKED * cells.len() as u64
    {
        return cells;
    }
    let buffer = cells.to_buffer().map(Cow::into_owned);
    buffer.map_or(cells, Cells::from)
}

/// Makes media of the bytes in a value.
pub(super) fn inspect(kind: Kind, value: &mut Value) -> Result<()> {
    match value {
        Value::Bytes(bytes) => *value = cenote_media::inspect(kind, std::mem::take(bytes))?.into(),
        Value::Sequence(items) => items.iter_mut().try_for_each(|item| inspect(kind, item))?,
        _ => {}
    }
    Ok(())
}
