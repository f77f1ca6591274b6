//! NumPy's NPY and NPZ: a column for each array, with its first axis as the rows.

mod array;
mod export;
mod sample;

use std::{collections::BTreeSet, sync::Arc};

use bytes::Bytes;
use cenote_format::{Cells, Column, Content, Context, Error, Result, Value};
use cenote_media::npy::Field;

use self::array::Array;
pub(super) use self::{export::export, sample::arrays_of};
use super::{
    splits::split_of_name,
    tables::{
        self, CELL_BYTES, Columns, FINE_TIME, column_name, description::Description, split_of_file,
    },
};
use crate::{
    Format,
    import::{Batch, Input, Place, Sink, Slot},
    paths,
};

/// Memory for gathering the rows of all arrays that are in Fortran's order.
const GATHER_BYTES: usize = 48 << 20;
/// About the bytes of one job.
const JOB_BYTES: u64 = 4 << 20;
/// More rows than this, all of no bytes, are a header's claim and no data.
const MAX_EMPTY_ROWS: usize = 1 << 20;

pub(super) fn is_npy(path: &str) -> bool {
    paths::has_extension(path, &["npy", "npz"])
}

/// Arrays that make rows together: an archive's, or the files of a folder.
struct Table {
    place: String,
    split: Option<&'static str>,
    arrays: Vec<Array>,
}

pub(super) fn import(input: &Input, sink: &mut Sink) -> Result<()> {
    let files = input.files("NPY or NPZ files", is_npy)?;
    let description = Description::read(input, Format::Npy, sink)?;
    let mut columns = Columns::new(input)?;
    let (mut archives, mut folders) = (Vec::new(), Vec::<Table>::new());
    tables::each_file(&files, sink, |file, _| {
        let (arrays, is_archive) = Array::all_in(input.documents(), file)?;
        let place = if is_archive { &file.path } else { paths::parent(&file.path) };
        let table = Table { place: place.to_owned(), split: split_of_file(input, place), arrays };
        match folders.iter_mut().rfind(|folder| folder.place == place) {
            _ if is_archive && table.arrays.is_empty() => {
                return Err(Error::invalid("it has no arrays"));
            }
            _ if is_archive => archives.push(table),
            Some(folder) => folder.arrays.extend(table.arrays),
            None => folders.push(table),
        }
        Ok(())
    })?;
    for folder in &mut folders {
        folder
            .arrays
            .sort_by_key(|own| description.stems.iter().position(|stem| *stem == own.name));
    }
    let is_described = !description.columns.is_empty();
    let tables = folders.into_iter().chain(archives);
    let tables: Vec<_> =
        tables.flat_map(|own| if is_described { vec![own] } else { own.by_split() }).collect();
    let rows = tables.iter().map(Table::rows).collect::<Result<Vec<_>>>()?;
    sink.expect(rows.iter().fold(0, |sum, rows| sum.saturating_add(*rows as u64)))?;
    let is_empty = tables.is_empty();
    for (table, rows) in tables.into_iter().zip(rows) {
        table.import(input, rows, &description, &mut columns, sink)?;
    }
    if is_empty { Ok(()) } else { columns.finish() }
}

/// The split that is a word of an array's name, and the other words: `x` for `x_train`.
fn split_of_array(name: &str) -> Option<(&'static str, String)> {
    let words: Vec<_> = name.split(['_', '-', '.']).collect();
    let (at, split) =
        words.iter().enumerate().find_map(|(at, word)| Some((at, split_of_name(word)?)))?;
    let rest = [&words[..at], &words[at + 1..]].concat().join("_");
    Some((split, if rest.is_empty() { "array".to_owned() } else { rest }))
}

impl Table {
    /// A table for each split, if the arrays are named for several.
    fn by_split(self) -> Vec<Self> {
        let splits = self.arrays.iter().map(|array| Some(split_of_array(&array.name)?.0));
        if splits.collect::<Option<BTreeSet<_>>>().is_none_or(|splits| splits.len() < 2) {
            return vec![self];
        }
        let mut tables: Vec<Self> = Vec::new();
        for mut array in self.arrays {
            let Some((split, name)) = split_of_array(&array.name) else { continue };
            array.name = name;
            match tables.iter_mut().find(|table| table.split == Some(split)) {
                Some(table) => table.arrays.push(array),
                None => {
                    tables.push(Self {
                        place: self.place.clone(),
                        split: Some(split),
                        arrays: vec![array],
                    });
                }
            }
        }
        tables
    }

    fn rows(&self) -> Result<usize> {
        let mut lengths =
            self.arrays.iter().filter_map(|array| Some((&array.place, array.rows()?)));
        let Some((first, rows)) = lengths.next() else { return Ok(1) };
        if let Some((other, own)) = lengths.find(|(_, own)| *own != rows) {
            return Err(Error::invalid(format!(
                "{first} has {rows} rows and {other} has {own}, so they cannot be columns of one \
                 table; import them apart"
            )));
        }
        let is_void = |array: &Array| {
            array.rows().is_none() || array.header.item_size == 0 || array.row_shape().contains(&0)
        };
        if rows > MAX_EMPTY_ROWS && self.arrays.iter().all(is_void) {
            return Err(Error::invalid(format!(
                "{first}: it claims {rows} rows with nothing in them"
            )));
        }
        Ok(rows)
    }

    fn import(
        self,
        input: &Input,
        rows: usize,
        description: &Description,
        columns: &mut Columns,
        sink: &mut Sink,
    ) -> Result<()> {
        let (mut slots, mut names, mut size) = (Vec::new(), BTreeSet::new(), 0u64);
        for array in &self.arrays {
            let cost = array.header.cost(array.row_shape());
            input.check_row_size("a row", cost).within(|| &array.place)?;
            size = size.saturating_add(cost + CELL_BYTES * array.header.fields.len() as u64);
            if array.rows().is_none() && rows != 1 {
                sink.warn_at("an array of rank 0 gives its one value to every row", &array.place);
            }
            let mut own = Vec::new();
            for column in columns_of(array, self.arrays.len() == 1, description, sink) {
                if !names.insert(column.name().to_owned()) {
                    let name = column.name();
                    return Err(Error::invalid(format!(
                        "{}: a second array is named {name:?}",
                        array.place
                    )));
                }
                own.push(columns.declare(column, sink).within(|| &array.place)?);
            }
            slots.push(own);
        }
        let split = columns.split(self.split, names.iter().map(String::as_str), sink)?;
        let budget =
            GATHER_BYTES / self.arrays.iter().filter(|own| own.is_scattered()).count().max(1);
        let step = (JOB_BYTES / size.max(CELL_BYTES)).max(1) as usize;
        let cursor =
            |array: &Array| array.cursor(input.documents(), step, budget).within(|| &array.place);
        let mut cursors = self.arrays.iter().map(cursor).collect::<Result<Vec<_>>>()?;
        let place =
            Place::new(if self.arrays.len() == 1 { &*self.arrays[0].place } else { &*self.place });
        let (table, mut last) = (Arc::new((self, slots)), vec![Bytes::new(); cursors.len()]);
        for first in (0..rows).step_by(step) {
            let count = step.min(rows - first);
            for ((array, cursor), data) in table.0.arrays.iter().zip(&mut cursors).zip(&mut last) {
                if first == 0 || array.rows().is_some() {
                    *data =
                        cursor.next(array.rows().map_or(1, |_| count)).within(|| &array.place)?;
                }
            }
            let (table, data) = (table.clone(), last.clone());
            sink.push_columns(
                place.at("row", first as u64),
                count,
                size * count as u64,
                move || {
                    let mut batch = table.0.batch(&table.1, data, count)?;
                    batch.set_constant(split, table.0.split)?;
                    Ok(batch)
                },
            )?;
        }
        Ok(())
    }

    fn batch(&self, slots: &[Vec<Slot>], data: Vec<Bytes>, rows: usize) -> Result<Batch> {
        let mut batch = Batch::new(rows);
        for ((array, slots), mut data) in self.arrays.iter().zip(slots).zip(data) {
            let (header, shape) = (&array.header, array.row_shape());
            if array.rows().is_none() {
                data = data.repeat(rows).into();
            } else if array.is_scattered() && shape.len() > 1 && !data.is_empty() {
                let reordered =
                    data.chunks(data.len() / rows).map(|row| header.reorder(row, shape));
                data = reordered.collect::<Vec<_>>().concat().into();
            }
            for (field, slot) in header.fields.iter().zip(slots) {
                let cells = cells_of(array, field, &data, &mut batch)?;
                batch.set(*slot, cells);
            }
        }
        Ok(batch)
    }
}

/// One field of a batch's rows, whose bytes are `data`.
fn cells_of(array: &Array, field: &Field, data: &Bytes, batch: &mut Batch) -> Result<Cells> {
    let (rows, shape) = (batch.len(), array.row_shape());
    // A duration that stands alone may be NumPy's "not a time", which a tensor cannot hold.
    let is_duration = field.element.column("", &[]).metadata().contains_key("unit");
    match array.header.value(field, data, &[&[rows], shape].concat()) {
        Ok(Value::Tensor(all)) if !is_duration => return Cells::stacked(&all),
        Ok(Value::Sequence(values)) => return Ok(values.into()),
        _ => {}
    }
    let size = data.len() / rows;
    let cell = |row: usize| {
        let value = array.header.value(field, &data.slice(row * size..(row + 1) * size), shape);
        value.map_err(|error| batch.fail(row, error.within(&array.name))).unwrap_or_default()
    };
    Ok((0..rows).map(cell).collect())
}

/// An array's columns: itself, or its fields, which are a group unless it is alone.
fn columns_of(
    array: &Array,
    is_alone: bool,
    description: &Description,
    sink: &mut Sink,
) -> Vec<Column> {
    let column = |(index, field): (usize, &Field)| {
        if field.element.is_finer_than_timestamps() {
            sink.warn_at(FINE_TIME, &array.place);
        }
        let name = if is_alone && !field.name.is_empty() { "" } else { &array.name };
        let axes: Vec<_> =
            array.row_shape().iter().chain(&field.shape).copied().map(Some).collect();
        match description.column_of_stem(&array.name).filter(|_| field.name.is_empty()) {
            // Its files were decoded, and its codec would encode them again.
            Some(own) if own.codec().is_some() && own.kind().content() == Content::Media => {
                Column::new(own.name(), own.kind()).with_classes(own.classes().clone())
            }
            Some(own) => own.clone(),
            None => {
                field.element.column(&column_name(&paths::join(name, &field.name), index), &axes)
            }
        }
    };
    array.header.fields.iter().enumerate().map(column).collect()
}
