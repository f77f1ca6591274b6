//! Stored cells as Arrow arrays.

use std::sync::Arc;

use arrow::{
    array::{
        ArrayData, ArrayRef, BooleanArray, Float32Array, LargeBinaryArray, ListArray, StringArray,
        StructArray, make_array,
    },
    buffer::{MutableBuffer, NullBuffer, OffsetBuffer},
    datatypes::{DataType, Field, Fields},
};
use cenote_dataset::Cells;
use cenote_format::{Column, Content, DType, Element, Form, Result, Value, bf16, f16};

use crate::{error::Plainly, types};

/// The Arrow type of a column, for code that knows nothing of Cenote.
pub(super) fn data_type(column: &Column) -> DataType {
    match (column.dtype(), column.shape()) {
        _ if types::is_light(column) => types::data_type(column),
        _ if column.nesting() > 0 => DataType::new_list(data_type(&types::item_of(column)), true),
        (Some(dtype), Some([_])) if column.kind().content() == Content::Array => {
            DataType::new_list(types::number_type(dtype), true)
        }
        _ => DataType::Struct(sample_fields()),
    }
}

fn sample_fields() -> Fields {
    let shape = DataType::new_list(DataType::Int64, true);
    let fields = [
        ("dtype", DataType::Utf8),
        ("shape", shape),
        ("codec", DataType::Utf8),
        ("data", DataType::LargeBinary),
    ];
    fields.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

/// An array of the type that [`data_type`] gives, from the payloads where it can be.
pub(super) fn from_cells(cells: &Cells, column: &Column) -> Result<ArrayRef> {
    let payloads = || cells.iter().map(|cell| cell.map(|(_, bytes)| bytes));
    match (column.dtype(), column.kind().content()) {
        _ if !types::is_light(column) => from_values(&cells.values()?, &data_type(column)),
        (Some(dtype), _) => numbers(cells, dtype, data_type(column)),
        (_, Content::Bytes) => Ok(Arc::new(payloads().collect::<LargeBinaryArray>())),
        _ => {
            types::check_text_size(payloads().flatten().map(<[u8]>::len).sum())?;
            Ok(Arc::new(StringArray::try_from_binary(payloads().collect()).plainly()?))
        }
    }
}

fn numbers(cells: &Cells, dtype: DType, data_type: DataType) -> Result<ArrayRef> {
    let mut bytes = MutableBuffer::with_capacity(cells.len() * dtype.size());
    let nulls = match cells.dense() {
        Some((_, dense)) => {
            bytes.extend_from_slice(&dense);
            None
        }
        None => {
            cells.iter().for_each(|cell| {
                bytes.extend_from_slice(cell.map_or(&[0; 8][..dtype.size()], |(_, bytes)| bytes))
            });
            Some(cells.iter().map(|cell| cell.is_some()).collect::<NullBuffer>())
                .filter(|nulls| nulls.null_count() > 0)
        }
    };
    let widened = |widen: fn(&[u8]) -> f32| bytes.chunks_exact(2).map(widen).collect();
    Ok(match dtype {
        DType::Bool => {
            Arc::new(BooleanArray::new(bytes.iter().map(|&byte| byte != 0).collect(), nulls))
        }
        DType::F16 => Arc::new(Float32Array::new(widened(|bytes| f16::read(bytes).into()), nulls)),
        DType::BF16 => {
            Arc::new(Float32Array::new(widened(|bytes| bf16::read(bytes).into()), nulls))
        }
        _ => make_array(
            ArrayData::builder(data_type)
                .len(cells.len())
                .add_buffer(bytes.into())
                .nulls(nulls)
                .build()
                .plainly()?,
        ),
    })
}

pub(super) fn from_values(values: &[Value], data_type: &DataType) -> Result<ArrayRef> {
    let nulls = || Some(values.iter().map(|value| !value.is_null()).collect());
    match data_type {
        DataType::List(item) => {
            let lists: Vec<_> = values.iter().map(types::rows_of).collect::<Result<_>>()?;
            let offsets = OffsetBuffer::from_lengths(lists.iter().map(Vec::len));
            let items = from_values(&lists.concat(), item.data_type())?;
            Ok(Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls()).plainly()?))
        }
        DataType::Struct(fields) => {
            let parts: Vec<[Value; 4]> = values
                .iter()
                .map(|value| {
                    value.form().map(|form| sample_parts(value, &form)).unwrap_or_default()
                })
                .collect();
            let column = |(at, field): (usize, &Arc<Field>)| {
                from_values(
                    &parts.iter().map(|row| row[at].clone()).collect::<Vec<_>>(),
                    field.data_type(),
                )
            };
            let columns = fields.iter().enumerate().map(column).collect::<Result<_>>()?;
            Ok(Arc::new(StructArray::try_new(fields.clone(), columns, nulls()).plainly()?))
        }
        _ => types::to_array(values, data_type),
    }
}

fn sample_parts(value: &Value, form: &Form) -> [Value; 4] {
    let data = value
        .as_media()
        .map(|media| media.bytes())
        .or_else(|| value.as_tensor().map(|tensor| tensor.data()));
    let shape: Vec<i64> = form.shape.iter().map(|&axis| axis as i64).collect();
    [form.dtype.name().into(), shape.into(), form.codec.name().into(), data.cloned().into()]
}
