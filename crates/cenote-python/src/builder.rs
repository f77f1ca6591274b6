//! Python's objects as the cells of one column.

use cenote::{Cells, Codec, Column, Content, DType, Form, Kind, Value};
use cenote_format::layout::{CellBuffer, RowTable};
use pyo3::{
    prelude::*,
    sync::PyOnceLock,
    types::{PyFloat, PyInt, PyString, PyType},
};

use crate::{error::Result, value::to_value};

/// Arrays that are smaller on average are worth a copy into one buffer.
const SMALL_BYTES: usize = 4 << 10;

/// What a column's objects usually are, and so what its buffer holds.
#[derive(Clone, Copy, PartialEq)]
enum Usual {
    Floats,
    Integers,
    Text,
    Other,
}

/// Numbers and strings go into one buffer. From the first other object on, each is a [`Value`].
pub(crate) struct Builder<'a> {
    pub(crate) column: &'a Column,
    usual: Usual,
    form: Form,
    table: RowTable,
    data: Vec<u8>,
    values: Vec<Value>,
}

impl<'a> Builder<'a> {
    pub(crate) fn new(column: &'a Column) -> Self {
        let (usual, dtype) = match (column.kind().content(), column.dtype()) {
            _ if column.nesting() > 0 || column.kind() == Kind::Json => (Usual::Other, DType::U8),
            (Content::Array, Some(dtype)) if dtype.is_float() => (Usual::Floats, DType::F64),
            (Content::Array, Some(_)) => (Usual::Integers, DType::I64),
            (Content::Text, _) => (Usual::Text, DType::U8),
            _ => (Usual::Other, DType::U8),
        };
        let (table, data, values) = Default::default();
        Self { column, usual, form: Form::new(Codec::Raw, dtype, []), table, data, values }
    }

    pub(crate) fn len(&self) -> usize {
        self.table.len() + self.values.len()
    }

    /// Adds nulls until it has so many cells.
    pub(crate) fn fill(&mut self, rows: usize) {
        let missing = rows.saturating_sub(self.len());
        if self.values.is_empty() {
            self.table.push(None, 0, missing);
        } else {
            self.values.resize(self.values.len() + missing, Value::Null);
        }
    }

    /// Adds a cell, and gives its size.
    pub(crate) fn push(&mut self, object: &Bound<'_, PyAny>) -> Result<usize> {
        if object.is_none() {
            self.fill(self.len() + 1);
            return Ok(0);
        }
        if self.values.is_empty()
            && let Some(size) = self.copy(object)
        {
            self.table.push(Some(&self.form), size as u64, 1);
            return Ok(size);
        }
        let value = to_value(object, self.column)?;
        let size = value.size();
        self.values.push(value);
        Ok(size)
    }

    /// Copies an object into the buffer if it is of the usual type, and gives its size.
    fn copy(&mut self, object: &Bound<'_, PyAny>) -> Option<usize> {
        static FLOATING: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        static INTEGER: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let is_numpy = |class: &'static PyOnceLock<Py<PyType>>, name| {
            let class = class.import(object.py(), "numpy", name);
            class.and_then(|class| object.is_instance(class)).unwrap_or(false)
        };
        if self.column.kind() == Kind::Label
            && self.usual == Usual::Integers
            && self.table.forms().is_empty()
            && object.is_instance_of::<PyString>()
        {
            (self.usual, self.form.dtype) = (Usual::Text, DType::U8);
        }
        let (before, is_int) = (self.data.len(), object.is_instance_of::<PyInt>());
        match self.usual {
            Usual::Floats
                if is_int
                    || object.is_instance_of::<PyFloat>()
                    || is_numpy(&FLOATING, "floating") =>
            {
                self.data.extend(object.extract::<f64>().ok()?.to_le_bytes());
            }
            Usual::Integers if is_int || is_numpy(&INTEGER, "integer") => {
                self.data.extend(object.extract::<i64>().ok()?.to_le_bytes());
            }
            Usual::Text => {
                self.data
                    .extend_from_slice(object.cast::<PyString>().ok()?.to_str().ok()?.as_bytes());
            }
            _ => return None,
        }
        Some(self.data.len() - before)
    }

    /// Its first cells, with nulls for any that it lacks. The column has yet to admit them.
    pub(crate) fn finish(mut self, rows: usize) -> cenote::Result<Cells> {
        self.fill(rows);
        let content = if self.usual == Usual::Text { Content::Text } else { Content::Array };
        let mut cells = Cells::from(CellBuffer::new(content, self.table, self.data.into())?);
        if !self.values.is_empty() {
            let mut values = cells.into_values()?;
            values.append(&mut self.values);
            let are_small = values.iter().map(Value::size).sum::<usize>() < rows * SMALL_BYTES;
            let packed = (are_small && rows > 1).then(|| CellBuffer::pack(&values)).flatten();
            cells = packed.map_or_else(|| values.into(), Cells::from);
        }
        Ok(if cells.len() > rows { cells.slice(0..rows) } else { cells })
    }
}
