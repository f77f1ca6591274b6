//! Many small cells in one buffer.

use std::ops::Range;

use bytes::Bytes;

use super::{RowTable, record::malformed};
use crate::{Codec, Content, DType, Error, Form, Result, Tensor, Value, tensor::byte_size};

/// Arrays, texts or byte strings, end to end as a chunk holds them. A null takes no bytes, and a
/// label is its `int32` class number.
#[derive(Clone, Debug)]
pub struct CellBuffer {
    content: Content,
    table: RowTable,
    data: Bytes,
}

impl CellBuffer {
    /// Cells whose payloads are `data`. An array's size in `table` must be that of its form.
    pub fn new(content: Content, table: RowTable, data: Bytes) -> Result<Self> {
        if table.size() != data.len() as u64 {
            return Err(malformed("cells do not fill their buffer"));
        }
        let content = if content == Content::Media { Content::Array } else { content };
        Ok(Self { content, table, data })
    }

    /// So many nulls.
    pub fn nulls(count: usize) -> Self {
        let table = RowTable::repeat(None, 0, count);
        Self { content: Content::Array, table, data: Bytes::new() }
    }

    /// A cell for each index of an array's first axis. Nothing is copied.
    pub fn stacked(array: &Tensor) -> Result<Self> {
        let Some((rows, shape)) = array.shape().split_first() else {
            return Err(Error::invalid("a single number has no rows"));
        };
        let form = Form::new(Codec::Raw, array.dtype(), shape);
        let table = RowTable::repeat(Some(&form), form.decoded_size() as u64, *rows);
        Self::new(Content::Array, table, array.data().clone())
    }

    /// A copy of values, if all that are not null are arrays, or all text, or all bytes.
    pub fn pack<'a>(values: impl IntoIterator<Item = &'a Value>) -> Option<Self> {
        let (mut table, mut data, mut common) = (RowTable::default(), Vec::new(), None);
        for value in values {
            let (content, bytes) = match value {
                Value::Null => {
                    table.push(None, 0, 1);
                    continue;
                }
                Value::Tensor(array) => (Content::Array, &array.data()[..]),
                Value::Text(text) => (Content::Text, text.as_bytes()),
                Value::Bytes(bytes) => (Content::Bytes, &bytes[..]),
                _ => return None,
            };
            if *common.get_or_insert(content) != content {
                return None;
            }
            table.push(value.form().as_ref(), bytes.len() as u64, 1);
            data.extend_from_slice(bytes);
        }
        Some(Self { content: common.unwrap_or(Content::Array), table, data: data.into() })
    }

    /// What its cells are. It is never `Media`, and means nothing if all are null.
    pub fn content(&self) -> Content {
        self.content
    }

    /// The form and the size of each cell.
    pub fn table(&self) -> &RowTable {
        &self.table
    }

    /// All the payloads, which may be unaligned.
    pub fn data(&self) -> &Bytes {
        &self.data
    }

    /// How many cells there are.
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    /// Whether no cell has a value.
    pub fn is_all_null(&self) -> bool {
        self.table.forms().is_empty()
    }

    /// The dtype of its arrays, if there are any and they share one.
    pub fn dtype(&self) -> Option<DType> {
        let (first, rest) = self.table.forms().split_first()?;
        let is_shared = rest.iter().all(|form| form.dtype == first.dtype);
        (self.content == Content::Array && is_shared).then_some(first.dtype)
    }

    /// A cell's form and payload, unless it is null.
    #[inline]
    pub fn get(&self, row: usize) -> Option<(&Form, &[u8])> {
        Some((self.table.form(row)?, &self.data[self.bytes_of(row..row + 1)]))
    }

    /// Each cell's form and payload, or `None` for a null.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<(&Form, &[u8])>> {
        (0..self.len()).map(|row| self.get(row))
    }

    /// One cell's value, which shares the buffer.
    pub fn value(&self, row: usize) -> Result<Value> {
        let Some((form, bytes)) = self.get(row) else { return Ok(Value::Null) };
        Ok(match self.content {
            Content::Text => Value::from(str::from_utf8(bytes).map_err(|_| not_text())?),
            Content::Bytes => Value::Bytes(self.data.slice_ref(bytes)),
            _ => Tensor::new(form.dtype, &form.shape, self.data.slice_ref(bytes))?.into(),
        })
    }

    /// All payloads as one text, if each cell is valid UTF-8.
    pub fn as_text(&self) -> Result<&str> {
        let text = str::from_utf8(&self.data).map_err(|_| not_text())?;
        let starts_well = |row| text.is_char_boundary(self.table.start(row) as usize);
        if text.is_ascii() || (0..self.len()).all(starts_well) { Ok(text) } else { Err(not_text()) }
    }

    /// All cells as one array with a new first axis, if none is null and all have one form.
    pub fn to_stacked(&self) -> Option<Tensor> {
        let (form, _) = self.table.uniform().filter(|_| self.content == Content::Array)?;
        let shape = [&[self.len()], &form.shape[..]].concat();
        Tensor::new(form.dtype, shape, self.data.clone()).ok()
    }

    /// Some consecutive cells. No payload is copied.
    #[must_use]
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let mut table = RowTable::default();
        table.extend(&self.table, rows.clone());
        Self { content: self.content, table, data: self.data.slice(self.bytes_of(rows)) }
    }

    /// A copy of these cells, in this order.
    #[must_use]
    pub fn take(&self, rows: &[usize]) -> Self {
        let (mut table, mut data) = (RowTable::default(), Vec::new());
        for &row in rows {
            table.extend(&self.table, row..row + 1);
            data.extend_from_slice(&self.data[self.bytes_of(row..row + 1)]);
        }
        Self { content: self.content, table, data: data.into() }
    }

    /// The same arrays in another dtype. Floats are rounded; an element that does not fit is an error.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        if self.is_all_null() || self.dtype() == Some(dtype) {
            return Ok(self.clone());
        }
        let from = self.dtype().ok_or_else(|| Error::invalid("the cells have no one dtype"))?;
        let retype = |form: &Form| Form { dtype, ..form.clone() };
        let table = self.table.rescaled(retype, from.size() as u64, dtype.size() as u64);
        Self::new(Content::Array, table, from.convert(&self.data, dtype)?.into())
    }

    /// Whether each array has the bytes that its form asks for, and each null none.
    pub(crate) fn has_sound_sizes(&self) -> bool {
        let has_arrays = self.content == Content::Array;
        self.table.sizes_fit(|form| has_arrays.then(|| byte_size(form.dtype, &form.shape)))
    }

    #[inline]
    fn bytes_of(&self, rows: Range<usize>) -> Range<usize> {
        let payload = self.table.payload(rows);
        payload.start as usize..payload.end as usize
    }
}

fn not_text() -> Error {
    Error::corrupt("text is not UTF-8")
}
