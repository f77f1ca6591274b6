//! Many rows of a column as one NumPy array, as far as they are alike.

use cenote::{Cells, Column, Content, DType, Value};
use numpy::PyArray1;
use pyo3::{prelude::*, types::PyList};

use crate::{
    array::array_over,
    error::Result,
    reading::{numpy_type, to_list},
};

/// The samples of the first rows as one array, which of those rows are null if any is, and the
/// values of the rows after them.
pub(crate) type Stacked<'py> =
    (Option<Bound<'py, PyAny>>, Option<Bound<'py, PyArray1<bool>>>, Bound<'py, PyList>);

/// Copies samples into the memory that the array will own, until one has another form.
pub(crate) struct Stack {
    column: Column,
    /// How many rows it will be given.
    expected: usize,
    form: Option<(DType, Vec<usize>)>,
    data: Vec<u8>,
    samples: usize,
    /// For each row so far, once one has been null.
    nulls: Vec<bool>,
    rest: Vec<Cells>,
}

impl Stack {
    pub(crate) fn new(column: Column, expected: usize) -> Self {
        // With no rows, only the column can tell the form.
        let dtype = column.dtype().filter(|_| expected == 0 && column.nesting() == 0);
        let axes = column.shape().unwrap_or_default().iter().map(|axis| axis.unwrap_or(0));
        let form = dtype.map(|dtype| (numpy_type(Some(&column), dtype).0, axes.collect()));
        let (data, nulls, rest) = Default::default();
        Self { column, expected, form, data, samples: 0, nulls, rest }
    }

    pub(crate) fn column(&self) -> &Column {
        &self.column
    }

    pub(crate) fn push(&mut self, cells: Cells) -> cenote::Result<()> {
        let has_arrays = matches!(self.column.kind().content(), Content::Array | Content::Media);
        let taken = if has_arrays && self.rest.is_empty() { self.take(&cells)? } else { 0 };
        if taken < cells.len() {
            self.rest.push(if taken == 0 { cells } else { cells.slice(taken..cells.len()) });
        }
        Ok(())
    }

    /// Copies as many of the first cells as it can, and says how many.
    fn take(&mut self, cells: &Cells) -> cenote::Result<usize> {
        let Some(buffer) = cells.as_buffer() else {
            for row in 0..cells.len() {
                match cells.get(row)? {
                    Value::Null => self.note_rows([true].into_iter(), 0),
                    Value::Tensor(array) => {
                        let Some(dtype) = self.fit(array.dtype(), array.shape()) else {
                            return Ok(row);
                        };
                        self.copy(array.cast(dtype)?.data(), 1);
                        self.note_rows([false].into_iter(), 1);
                    }
                    _ => return Ok(row),
                }
            }
            return Ok(cells.len());
        };
        let table = buffer.table();
        let samples = table.len() - table.null_count();
        match table.forms() {
            [] => {}
            [form] if buffer.content() == Content::Array => {
                let Some(dtype) = self.fit(form.dtype, &form.shape) else { return Ok(0) };
                self.copy(buffer.cast(dtype)?.data(), samples);
            }
            _ => return Ok(0),
        }
        self.note_rows((0..table.len()).map(|row| table.is_null(row)), samples);
        Ok(cells.len())
    }

    /// The array's dtype, if a sample of this form can be part of it.
    fn fit(&mut self, dtype: DType, shape: &[usize]) -> Option<DType> {
        let (dtype, _) = numpy_type(Some(&self.column), dtype);
        let form = self.form.get_or_insert_with(|| (dtype, shape.to_vec()));
        (form.0 == dtype && form.1 == shape).then_some(dtype)
    }

    fn copy(&mut self, data: &[u8], samples: usize) {
        if self.samples == 0 {
            // It is only a guess: later samples may be smaller, or null.
            _ = self
                .data
                .try_reserve_exact((data.len() / samples.max(1)).saturating_mul(self.expected));
        }
        self.data.extend_from_slice(data);
    }

    /// Counts rows, of which so many have samples.
    fn note_rows(&mut self, nulls: impl ExactSizeIterator<Item = bool>, samples: usize) {
        if !self.nulls.is_empty() || samples < nulls.len() {
            self.nulls.resize(self.nulls.len().max(self.samples), false);
            self.nulls.extend(nulls);
        }
        self.samples += samples;
    }

    pub(crate) fn finish(self, py: Python<'_>) -> Result<Stacked<'_>> {
        let Self { column, form, mut data, samples, nulls, rest, .. } = self;
        data.shrink_to_fit();
        let array = form.map(|(dtype, shape)| {
            let (_, name) = numpy_type(Some(&column), dtype);
            array_over(
                PyArray1::from_vec(py, data).as_any(),
                &[&[samples], &shape[..]].concat(),
                name,
            )
        });
        let nulls = (!nulls.is_empty()).then(|| PyArray1::from_vec(py, nulls));
        Ok((array.transpose()?, nulls, to_list(py, rest, Some(&column))?))
    }
}
