//! Cenote's types for code that knows only Arrow: lists, and structs that describe themselves.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray},
    compute::cast,
    datatypes::{DataType, Field, Fields},
};
use bytes::Bytes;
use cenote_arrow::SAMPLE_MEMBERS;
use cenote_format::{Codec, Column, Content, DType, Error, Media, Result, Tensor, Value};

use super::packed;
use crate::{error::Plainly, types};

/// The key under which a sample's `data` field holds its column's type, as JSON. There it is part
/// of the Arrow type, which `CASE` and the aggregates keep.
const TYPE: &str = "cenote:type";

pub(crate) fn is_vector(column: &Column) -> bool {
    column.nesting() == 0
        && column.kind().content() == Content::Array
        && matches!(column.shape(), Some([_]))
}

pub(crate) fn data_type(column: &Column) -> DataType {
    match column.dtype() {
        _ if types::is_light(column) => types::data_type(column),
        _ if column.nesting() > 0 => DataType::new_list(data_type(&types::item_of(column)), true),
        Some(dtype) if is_vector(column) => DataType::new_list(types::number_type(dtype), true),
        _ => DataType::Struct(sample_fields(column)),
    }
}

fn sample_fields(column: &Column) -> Fields {
    let mut own = types::retyped(column, column.dtype(), 0);
    if !column.applies_exif() {
        own = own.ignoring_exif();
    }
    let metadata = serde_json::to_string(&own).ok().map(|json| (TYPE.to_owned(), json));
    let [dtype, shape, codec, data] = SAMPLE_MEMBERS;
    Fields::from(vec![
        Field::new(dtype, DataType::Utf8, true),
        Field::new(shape, DataType::new_list(DataType::Int64, true), true),
        Field::new(codec, DataType::Utf8, true),
        Field::new(data, DataType::LargeBinary, true).with_metadata(metadata.into_iter().collect()),
    ])
}

/// The reverse of [`data_type`], for any Arrow type.
pub(crate) fn column_of(data_type: &DataType) -> Column {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            let own = column_of(item.data_type());
            match own.dtype().filter(|_| item.data_type().is_numeric()) {
                Some(dtype) => types::tensor(dtype, Some(vec![None])),
                None => own.into_sequence(),
            }
        }
        DataType::Struct(fields) if fields.iter().map(|field| field.name()).eq(SAMPLE_MEMBERS) => {
            let own = fields[3].metadata().get(TYPE).and_then(|own| serde_json::from_str(own).ok());
            own.unwrap_or_else(|| types::tensor(DType::F64, None))
        }
        other => types::column_of(other),
    }
}

/// An array as a plan holds it, where [`column_of`] has given this column for it.
pub(crate) fn for_plan(array: &ArrayRef, column: &Column) -> Result<ArrayRef> {
    match types::is_light(column) {
        true => cast(array, &types::data_type(column)).plainly(),
        false => packed::pack(&to_values(array, column)?),
    }
}

fn to_values(array: &ArrayRef, column: &Column) -> Result<Vec<Value>> {
    match array.data_type() {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            let lists = cast(array, &DataType::LargeList(item.clone())).plainly()?;
            let item = column_of(item.data_type());
            let value = |list: Option<ArrayRef>| match (list, column.dtype()) {
                (None, _) => Ok(Value::Null),
                (Some(list), Some(dtype)) if is_vector(column) => vector(&list, dtype),
                (Some(list), _) => to_values(&list, &item).map(Value::Sequence),
            };
            lists.as_list::<i64>().iter().map(value).collect()
        }
        DataType::Struct(fields) if !types::is_light(column) => {
            let part = |(array, field): (&ArrayRef, &Arc<Field>)| {
                to_values(array, &column_of(field.data_type()))
            };
            let parts = array.as_struct().columns().iter().zip(fields).map(part);
            let parts: Vec<Vec<Value>> = parts.collect::<Result<_>>()?;
            let value = |row| match array.is_null(row) {
                true => Ok(Value::Null),
                false => sample(std::array::from_fn(|at| &parts[at][row]), column),
            };
            (0..array.len()).map(value).collect()
        }
        _ => types::to_values(array, column),
    }
}

fn vector(list: &ArrayRef, dtype: DType) -> Result<Value> {
    if list.null_count() > 0 {
        return Err(Error::invalid("a tensor cannot hold NULL"));
    }
    let numbers = cast(list, &types::number_type(dtype)).plainly()?.to_data();
    let bytes = &numbers.buffers()[0][numbers.offset() * dtype.size()..];
    let bytes = Bytes::copy_from_slice(&bytes[..list.len() * dtype.size()]);
    Tensor::new(dtype, [list.len()], bytes).map(Value::Tensor)
}

fn sample([dtype, shape, codec, data]: [&Value; 4], column: &Column) -> Result<Value> {
    let (Value::Text(dtype), Value::Tensor(shape), Value::Text(codec), Value::Bytes(data)) =
        (dtype, shape, codec, data)
    else {
        return Err(Error::invalid("a tensor's struct needs a dtype, a shape, a codec and data"));
    };
    let shape = shape.cast(DType::U64)?.to_vec::<u64>()?;
    let shape: Vec<usize> = shape.into_iter().map(|axis| axis as usize).collect();
    if codec == Codec::Raw.name() {
        return Tensor::new(dtype.parse()?, shape, data.clone()).map(Value::Tensor);
    }
    // A stored cell keeps its reading, even where a new file of the same bytes would get another.
    let mut file = cenote_media::inspect(column.kind(), data.clone())?;
    if !column.applies_exif() || file.form().shape[..] != shape {
        file = file.ignoring_orientation();
    }
    let mut form = file.form().clone();
    if codec == Codec::Tiff.name() && form.codec == Codec::TiffStraight {
        form.codec = Codec::Tiff;
    }
    Ok(Media::new(form, data.clone()).into())
}
