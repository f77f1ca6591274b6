//! The rows that a caller gives, as batches of columns.

use std::{collections::HashMap, ops::Range, panic::resume_unwind, thread};

use cenote::{
    Cells, Column, Content, DType, Error, ErrorPlace, RowId, Schema,
    engine::{Admitted, Located, Runs, locate_column, read_columns},
};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::{
    intern,
    prelude::*,
    types::{PyIterator, PySlice, PyString},
};

use crate::{
    array::{dtype_of, to_tensor},
    builder::Builder,
    error::{Failure, Result},
    reading::cores,
    rows::Rows,
    wait::wait,
};

/// Rows are converted with the GIL, and then written without it, this many or this large at a time.
/// Where every column is an array, only the size counts.
const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 32 << 20;
const STORED_ROWS: usize = 1 << 16;
/// Media of this many bytes are inspected or encoded on all cores.
const PARALLEL_BYTES: u64 = 1 << 20;

pub(crate) struct Batch {
    pub(crate) rows: usize,
    columns: Vec<(String, Cells)>,
    /// Why the row after these could not be converted.
    refusal: Option<Error>,
}

impl Batch {
    fn new(rows: usize, builders: Vec<Builder<'_>>, refusal: Option<Failure>) -> Result<Self> {
        let mut columns = Vec::new();
        for builder in builders {
            columns.push((builder.column.name().to_owned(), builder.finish(rows)?));
        }
        Ok(Self { rows, columns, refusal: refusal.map(Error::from) })
    }

    pub(crate) fn is_end(&self) -> bool {
        self.rows == 0 && self.refusal.is_none()
    }

    /// Checks all its rows, in one or more parts. The error names the first bad row.
    pub(crate) fn admit(self, schema: &Schema) -> cenote::Result<Vec<Admitted>> {
        let is_heavy = |(name, cells): &(String, Cells)| {
            let is_media = |column: &Column| column.kind().content() == Content::Media;
            schema.get(name).is_some_and(is_media) && cells.size() >= PARALLEL_BYTES
        };
        let parts = if self.rows > 1 && self.columns.iter().any(is_heavy) {
            admit_in_parallel(schema, self.rows, &self.columns)?
        } else {
            vec![Admitted::new(schema, self.rows, self.columns)?]
        };
        self.refusal.map_or(Ok(parts), |error| Err(error.at(ErrorPlace::Row(self.rows as u64))))
    }
}

fn admit_in_parallel(
    schema: &Schema,
    rows: usize,
    columns: &[(String, Cells)],
) -> cenote::Result<Vec<Admitted>> {
    let step = rows.div_ceil(cores());
    let admit = |start: usize| {
        let part = start..rows.min(start + step);
        let cells = columns.iter().map(|(name, cells)| (name, cells.slice(part.clone())));
        Admitted::new(schema, part.len(), cells)
            .map_err(|error| error.map_row(|row| Some(ErrorPlace::Row(start as u64 + row))))
    };
    thread::scope(|scope| {
        let parts: Vec<_> =
            (0..rows).step_by(step).map(|start| scope.spawn(move || admit(start))).collect();
        parts
            .into_iter()
            .map(|part| part.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    })
}

/// The next mappings of an iterator. An `_id` is left out, so that a row that was read can be written.
pub(crate) fn next_rows(rows: &mut Bound<'_, PyIterator>, schema: &Schema) -> Result<Batch> {
    let mut columns = RowColumns { schema, builders: Vec::new(), by_name: HashMap::new() };
    let (mut count, mut bytes) = (0, 0);
    while count < BATCH_ROWS
        && bytes < BATCH_BYTES
        && let Some(row) = rows.next()
    {
        rows.py().check_signals()?;
        match columns.push(&row?, count) {
            Ok(size) => bytes += size,
            Err(refusal) => return Batch::new(count, columns.builders, Some(refusal)),
        }
        count += 1;
    }
    Batch::new(count, columns.builders, None)
}

/// The columns that the rows of a batch have named so far.
struct RowColumns<'a> {
    schema: &'a Schema,
    builders: Vec<Builder<'a>>,
    by_name: HashMap<&'a str, usize>,
}

impl RowColumns<'_> {
    /// Adds the row of this number, and gives its size.
    fn push(&mut self, row: &Bound<'_, PyAny>, number: usize) -> Result<usize> {
        let Ok(items) = row.getattr(intern!(row.py(), "items")) else {
            let given = row.get_type().name()?;
            return Err(Failure::invalid(format!(
                "a row is a dict of values by column, not {given}"
            )));
        };
        let (mut next, mut bytes) = (0, 0);
        for item in items.call0()?.try_iter()? {
            let (name, object): (Bound<'_, PyString>, Bound<'_, PyAny>) = item?.extract()?;
            let name = name.to_str()?;
            if name == RowId::COLUMN {
                continue;
            }
            // Rows mostly name their columns in one order.
            if self.builders.get(next).is_none_or(|builder| builder.column.name() != name) {
                next = self.find(name)?;
            }
            let builder = &mut self.builders[next];
            if builder.len() > number {
                return Err(Failure::invalid(format!("column {name:?} is given twice")));
            }
            builder.fill(number);
            bytes += builder.push(&object)?;
            next += 1;
        }
        Ok(bytes)
    }

    fn find(&mut self, name: &str) -> cenote::Result<usize> {
        let column = self.schema.column(name)?;
        Ok(*self.by_name.entry(column.name()).or_insert_with(|| {
            self.builders.push(Builder::new(column));
            self.builders.len() - 1
        }))
    }
}

/// A column of a dataset or a view, whose cells need no conversion.
#[derive(FromPyObject)]
struct Stored<'py> {
    stored_in: Bound<'py, Rows>,
    name: String,
}

/// A dict of columns, each with a value for every row.
pub(crate) struct Columns<'py> {
    arrays: Vec<(String, Bound<'py, PyAny>)>,
    /// The bytes in one row of all the arrays.
    row_bytes: usize,
    iterators: Vec<(String, Bound<'py, PyIterator>)>,
    stored: Vec<(String, Stored<'py>)>,
    left: Range<usize>,
}

impl<'py> Columns<'py> {
    pub(crate) fn new(
        given: Vec<(String, Bound<'py, PyAny>)>,
        rows: usize,
        schema: &Schema,
    ) -> Result<Self> {
        let (mut arrays, mut iterators, mut row_bytes) =
            (Vec::new(), Vec::new(), size_of::<RowId>());
        let mut stored = Vec::new();
        for (name, values) in given.into_iter().filter(|(name, _)| name != RowId::COLUMN) {
            if values.hasattr(intern!(values.py(), "stored_in"))? {
                stored.push((name, values.extract()?));
                continue;
            }
            match stacked_size(&values, schema.column(&name)?) {
                Some(size) => {
                    row_bytes += size;
                    arrays.push((name, values));
                }
                None => iterators.push((name, values.try_iter()?)),
            }
        }
        Ok(Self { arrays, row_bytes, iterators, stored, left: 0..rows })
    }

    pub(crate) fn next_batch(&mut self, py: Python<'py>, schema: &Schema) -> Result<Batch> {
        let most = self.left.len().min(BATCH_BYTES.div_ceil(self.row_bytes));
        let mut located = self.locate_stored(py, most)?;
        let most = most.min(Located::rows_within(&located, BATCH_BYTES as u64));
        let mut batch = if self.iterators.is_empty() {
            Batch::new(most, Vec::new(), None)?
        } else {
            self.next_objects(py, schema, most.min(BATCH_ROWS))?
        };
        let rows =
            PySlice::new(py, self.left.start as isize, (self.left.start + batch.rows) as isize, 1);
        for (name, array) in self.arrays.iter().filter(|_| batch.rows > 0) {
            batch
                .columns
                .push((name.clone(), stacked(&array.get_item(&rows)?, schema.column(name)?)?));
        }
        if batch.rows > 0 && !located.is_empty() {
            let located = located.iter_mut().map(|cells| cells.split_to(batch.rows)).collect();
            let read = wait(py, read_columns(located, |_, cells| Ok(cells)))?;
            batch.columns.extend(self.stored.iter().map(|(name, _)| name.clone()).zip(read));
        }
        self.left.start += batch.rows;
        Ok(batch)
    }

    /// The stored columns' cells in the next rows, which are at most so many.
    fn locate_stored(&self, py: Python<'py>, most: usize) -> Result<Vec<Located>> {
        let step = if self.iterators.is_empty() { STORED_ROWS } else { BATCH_ROWS };
        let first = self.left.start as u64;
        let positions = Runs::from(first..first + most.min(step) as u64);
        let budget = (BATCH_BYTES / self.stored.len().max(1)) as u64;
        let locate = |(_, Stored { stored_in, name }): &(String, Stored<'py>)| {
            wait(py, locate_column(&*stored_in.get().source(), name, &positions, budget))
        };
        self.stored.iter().filter(|_| most > 0).map(locate).collect()
    }

    fn next_objects(&mut self, py: Python<'py>, schema: &Schema, most: usize) -> Result<Batch> {
        let builders = self.iterators.iter().map(|(name, _)| schema.column(name).map(Builder::new));
        let mut builders = builders.collect::<cenote::Result<Vec<_>>>()?;
        let (mut count, mut bytes) = (0, 0);
        while count < most && bytes < BATCH_BYTES {
            py.check_signals()?;
            for (at, (name, objects)) in self.iterators.iter_mut().enumerate() {
                let ended =
                    || Error::invalid("it has fewer values than its length").in_column(name);
                match builders[at].push(&objects.next().ok_or_else(ended)??) {
                    Ok(size) => bytes += size,
                    Err(refusal) => return Batch::new(count, builders, Some(refusal)),
                }
            }
            bytes += self.row_bytes;
            count += 1;
        }
        Batch::new(count, builders, None)
    }
}

/// The bytes in one row, if the values are an array whose rows the column takes as they are.
fn stacked_size(values: &Bound<'_, PyAny>, column: &Column) -> Option<usize> {
    let array = values.cast_exact::<PyUntypedArray>().ok()?;
    let takes_arrays = matches!(column.kind().content(), Content::Array | Content::Media);
    let dtype = dtype_of(array).filter(|_| takes_arrays && column.nesting() == 0)?;
    Some(array.shape().get(1..)?.iter().product::<usize>() * dtype.size())
}

fn stacked(rows: &Bound<'_, PyAny>, column: &Column) -> Result<Cells> {
    let array = to_tensor(rows)?;
    // Single numbers take the column's dtype, and `bfloat16` takes the dtype that it is read as.
    let dtype = column.dtype().filter(|dtype| {
        array.shape().len() == 1 || (*dtype, array.dtype()) == (DType::BF16, DType::F32)
    });
    // If one does not fit, the column finds its row.
    let array = dtype.and_then(|dtype| array.cast(dtype).ok()).unwrap_or(array);
    Ok(Cells::stacked(&array)?)
}
