//! Arrow arrays to values, and back.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, ListArray},
    buffer::OffsetBuffer,
    compute::{CastOptions, cast_with_options},
    datatypes::DataType,
    util::display::{ArrayFormatter, FormatOptions},
};
use cenote_format::{
    Cells, Column, Content, DType, Error, Result, Tensor, Value, layout::CellBuffer,
};

use super::packed::{self, Entry};
use crate::error::Plainly;

fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() }).plainly()
}

/// [`to_cells`], as a value each.
pub(crate) fn to_values(array: &dyn Array, column: &Column) -> Result<Vec<Value>> {
    to_cells(array, column)?.into_values()
}

/// The cells of an array of a column's type. Stored cells must have been read.
pub(crate) fn to_cells(array: &dyn Array, column: &Column) -> Result<Cells> {
    match array.data_type() {
        DataType::Null => Ok(Cells::nulls(array.len())),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            let (lists, item) =
                (cast(array, &DataType::LargeList(item.clone()))?, super::item_of(column));
            let sequence = |list: ArrayRef| to_values(&list, &item).map(Value::Sequence);
            lists
                .as_list::<i64>()
                .iter()
                .map(|list| list.map_or(Ok(Value::Null), sequence))
                .collect()
        }
        data_type if *data_type == packed::data_type() => {
            let value = |entry| match entry {
                Entry::Value(value) => Ok(value),
                _ => Err(crate::error::not_yet("a stored tensor in this place")),
            };
            packed::unpack(array)?.into_iter().map(value).collect()
        }
        data_type => match column.kind().content() {
            Content::Array => {
                let cells = cenote_arrow::to_cells(&cast(array, &super::data_type(column))?)?;
                match cells.as_buffer().zip(column.dtype()) {
                    Some((numbers, dtype)) => numbers.cast(dtype).map(Cells::from),
                    None => Ok(cells),
                }
            }
            Content::Bytes => cenote_arrow::to_cells(&cast(array, &DataType::LargeBinary)?),
            _ if *data_type == DataType::Utf8 => cenote_arrow::to_cells(array),
            _ if data_type.is_string() => {
                cenote_arrow::to_cells(&cast(array, &DataType::LargeUtf8)?)
            }
            _ => {
                let texts = ArrayFormatter::try_new(array, &FormatOptions::default()).plainly()?;
                let nulls = array.logical_nulls();
                let text = |row| match nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    true => Ok(Value::Null),
                    false => texts.value(row).try_to_string().map(Value::Text).plainly(),
                };
                (0..array.len()).map(text).collect()
            }
        },
    }
}

/// An array of values, whose type is a list or one that [`super::data_type`] gives.
pub(crate) fn to_array(values: &[Value], data_type: &DataType) -> Result<ArrayRef> {
    match data_type {
        DataType::List(item) => {
            let lists: Vec<_> = values.iter().map(rows_of).collect::<Result<_>>()?;
            let offsets = OffsetBuffer::from_lengths(lists.iter().map(Vec::len));
            let nulls = values.iter().map(|value| !value.is_null()).collect();
            let items = to_array(&lists.concat(), item.data_type())?;
            Ok(Arc::new(ListArray::try_new(item.clone(), offsets, items, Some(nulls)).plainly()?))
        }
        DataType::Utf8 | DataType::LargeBinary | DataType::Boolean => light(values, data_type),
        _ if cenote_arrow::dtype_of(data_type).is_some() => light(values, data_type),
        _ => packed::pack(values),
    }
}

fn light(values: &[Value], data_type: &DataType) -> Result<ArrayRef> {
    let cells = CellBuffer::pack(values).map_or_else(|| values.to_vec().into(), Cells::from);
    cenote_arrow::to_array(&cells, &super::column_of(data_type), data_type)
}

/// Arrow's text has 32-bit offsets.
pub(crate) fn check_text_size(bytes: usize) -> Result<()> {
    match i32::try_from(bytes) {
        Ok(_) => Ok(()),
        Err(_) => {
            Err(Error::unsupported("a query handles at most 2 GiB of text in one batch of rows"))
        }
    }
}

/// The items of a sequence, or the parts of an array along its first axis.
pub(crate) fn rows_of(value: &Value) -> Result<Vec<Value>> {
    match value {
        Value::Null => Ok(Vec::new()),
        Value::Sequence(items) => Ok(items.clone()),
        Value::Tensor(tensor) if !tensor.shape().is_empty() => {
            let (rows, shape) = (tensor.shape()[0], &tensor.shape()[1..]);
            super::size::elements(&[rows], size_of::<Value>())?;
            let size = tensor.data().len().checked_div(rows).unwrap_or(0);
            let row = |at: usize| {
                Tensor::new(tensor.dtype(), shape, tensor.data().slice(at * size..(at + 1) * size))
            };
            (0..rows).map(|at| row(at).map(Value::Tensor)).collect()
        }
        _ => Err(Error::invalid("expected a list or a tensor with an axis, found a single value")),
    }
}

/// A value as one array: a sequence's items are stacked, and `dtype` serves if it has none.
pub(crate) fn stacked(value: &Value, dtype: DType) -> Result<Tensor> {
    match value {
        Value::Tensor(tensor) => Ok(tensor.clone()),
        Value::Sequence(items) => {
            let items: Vec<_> = items
                .iter()
                .map(|item| stacked(item, dtype)?.cast(dtype))
                .collect::<Result<_>>()?;
            let shape = items.first().map_or(&[][..], Tensor::shape);
            if let Some(other) = items.iter().find(|item| item.shape() != shape) {
                let other = other.shape();
                return Err(Error::invalid(format!(
                    "items of shapes {shape:?} and {other:?} do not make one tensor"
                )));
            }
            let data: Vec<&[u8]> = items.iter().map(|item| &item.data()[..]).collect();
            Tensor::new(dtype, [&[items.len()], shape].concat(), data.concat())
        }
        Value::Null => Err(Error::invalid("a tensor cannot hold NULL")),
        Value::Media(_) => {
            Err(Error::invalid("take one file of a sequence first, as in frames[0]"))
        }
        _ => Err(Error::invalid("expected numbers, found text or bytes")),
    }
}
