//! Values to Parquet, by way of Arrow. Each field keeps its column in its metadata.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{
        ArrayData, ArrayRef, BinaryArray, BooleanArray, ListArray, RecordBatch, StringArray,
        StructArray, make_array,
    },
    buffer::{BooleanBuffer, MutableBuffer, NullBuffer, OffsetBuffer},
    datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit},
    error::ArrowError,
};
use cenote_format::{
    Column, Content, Context, DType, Error, Kind, Metadata, Result, Tensor, Value,
};
use parquet::{
    arrow::ArrowWriter,
    basic::{Compression, ZstdLevel},
    errors::ParquetError,
    file::properties::WriterProperties,
};
use serde_json::json;

use super::{Out, file};
use crate::warnings::Warnings;

/// The key of a field's column, and of the dataset's metadata, in Arrow's metadata.
pub(crate) const METADATA_KEY: &str = "cenote";
/// The encoder takes about twelve bytes for each element of a list, so it is fed in small slices.
const SLICE_BYTES: usize = 2 << 20;
const ROW_GROUP_BYTES: usize = 64 << 20;
/// Parquet counts the bytes of a page in 31 bits.
const MAX_VALUE_BYTES: usize = (1 << 31) - (16 << 20);

pub(super) struct Encoder<'a> {
    writer: ArrowWriter<Out<'a>>,
    schema: SchemaRef,
}

impl<'a> Encoder<'a> {
    pub(super) fn new(columns: &[Column], metadata: &Metadata, out: Out<'a>) -> Result<Self> {
        let field = |column: &Column| {
            let described = HashMap::from([(METADATA_KEY.to_owned(), json!(column).to_string())]);
            Ok(Field::new(column.name(), arrow_type(column)?, true).with_metadata(described))
        };
        let fields = columns.iter().map(field).collect::<Result<Vec<_>>>()?;
        let features: serde_json::Map<_, _> = columns.iter().filter_map(feature).collect();
        let metadata = HashMap::from([
            (METADATA_KEY.to_owned(), json!(metadata).to_string()),
            ("huggingface".to_owned(), json!({"info": {"features": features}}).to_string()),
        ]);
        let schema = Arc::new(Schema::new_with_metadata(fields, metadata));
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
            .build();
        let writer = ArrowWriter::try_new(out, schema.clone(), Some(properties)).map_err(failed)?;
        Ok(Self { writer, schema })
    }

    pub(super) fn write(
        &mut self,
        columns: &[Column],
        batch: &[Vec<Value>],
        warnings: &mut Warnings,
    ) -> Result<()> {
        let rows = batch.first().map_or(0, Vec::len);
        let (mut start, mut bytes) = (0, 0);
        for end in 1..=rows {
            bytes += batch.iter().map(|values| values[end - 1].size()).sum::<usize>();
            if bytes < SLICE_BYTES && end < rows {
                continue;
            }
            let slice = |(column, values): (&Column, &Vec<Value>)| {
                let values: Vec<_> = values[start..end].iter().collect();
                if values.iter().any(|value| value.size() > MAX_VALUE_BYTES) {
                    Err(Error::invalid("Parquet cannot hold a value of 2 GiB; use webdataset"))
                } else {
                    array(column, column.nesting(), &values, warnings)
                }
                .within(|| format!("column {:?}", column.name()))
            };
            let arrays = columns.iter().zip(batch).map(slice).collect::<Result<_>>()?;
            let slice = RecordBatch::try_new(self.schema.clone(), arrays).map_err(misfit)?;
            self.writer.write(&slice).map_err(failed)?;
            (start, bytes) = (end, 0);
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<Out<'a>> {
        self.writer.into_inner().map_err(failed)
    }
}

/// What Hugging Face's `datasets` calls a column, where its Arrow type does not say it all.
fn feature(column: &Column) -> Option<(String, serde_json::Value)> {
    let (mut feature, rank) = match column.kind() {
        Kind::Image | Kind::Mask => (json!({"_type": "Image"}), 0),
        Kind::Audio => (json!({"_type": "Audio"}), 0),
        Kind::Video => (json!({"_type": "Video"}), 0),
        Kind::Label => {
            let names: Vec<_> = column.classes().names().collect();
            (json!({"_type": "ClassLabel", "names": names}), column.shape()?.len())
        }
        _ => return None,
    };
    for _ in 0..rank + column.nesting() {
        feature = json!({"_type": "Sequence", "feature": feature});
    }
    Some((column.name().to_owned(), feature))
}

fn array(
    column: &Column,
    nesting: usize,
    values: &[&Value],
    warnings: &mut Warnings,
) -> Result<ArrayRef> {
    let nulls = Some(values.iter().map(|value| !value.is_null()).collect::<NullBuffer>());
    if nesting > 0 {
        let lists = each(column, values, |value| match value {
            Value::Sequence(items) => Some(items),
            _ => None,
        })?;
        let items: Vec<_> = lists.iter().flatten().copied().flatten().collect();
        let lengths = lists.iter().map(|items| items.map_or(0, Vec::len));
        return list(lengths, array(column, nesting - 1, &items, warnings)?, nulls);
    }
    if file::holds_files(column) {
        let encode = |value: &&Value| (!value.is_null()).then(|| file::encode(column, value));
        let files = values.iter().map(|value| encode(value).transpose());
        let files = files.collect::<Result<Vec<_>>>()?;
        let bytes: BinaryArray = files.iter().map(|file| Some(&file.as_ref()?.0)).collect();
        let paths = StringArray::new_null(values.len());
        return group([("bytes", Arc::new(bytes)), ("path", Arc::new(paths))], nulls);
    }
    match column.kind().content() {
        Content::Text => Ok(Arc::new(StringArray::from(each(column, values, Value::as_str)?))),
        Content::Bytes => {
            let bytes = each(column, values, |value| match value {
                Value::Bytes(bytes) => Some(&bytes[..]),
                _ => None,
            })?;
            Ok(Arc::new(BinaryArray::from(bytes)))
        }
        _ => tensors(column, &each(column, values, Value::as_tensor)?, nulls, warnings),
    }
}

/// Nested lists, or `data` and `shape` where those could not give the shape.
fn tensors(
    column: &Column,
    tensors: &[Option<&Tensor>],
    nulls: Option<NullBuffer>,
    warnings: &mut Warnings,
) -> Result<ArrayRef> {
    let is_plain = |axes: &&[Option<usize>]| {
        column.kind() == Kind::Tensor || axes.iter().skip(1).all(Option::is_some)
    };
    let Some(axes) = column.shape().filter(is_plain) else {
        let sizes = tensors.iter().map(|tensor| tensor.map_or(0, |tensor| tensor.numbers().len()));
        let data = list(sizes, elements(column, tensors, None)?, None)?;
        let ranks = tensors.iter().map(|tensor| tensor.map_or(0, |tensor| tensor.shape().len()));
        let lengths = tensors.iter().flatten().flat_map(|tensor| tensor.shape());
        let lengths: arrow::array::Int64Array = lengths.map(|&length| length as i64).collect();
        return group([("data", data), ("shape", list(ranks, Arc::new(lengths), None)?)], nulls);
    };
    for tensor in tensors.iter().flatten() {
        if tensor.shape().len() != axes.len() {
            return Err(wrong_value(column));
        }
        if hides_axes(column, tensor) {
            warnings.add_at(HIDDEN_AXES, format_args!("column {:?}", column.name()));
        }
    }
    if axes.is_empty() {
        return elements(column, tensors, nulls);
    }
    let mut array = elements(column, tensors, None)?;
    for axis in (1..axes.len()).rev() {
        let lengths = tensors.iter().flatten().flat_map(|tensor| {
            std::iter::repeat_n(tensor.shape()[axis], tensor.shape()[..axis].iter().product())
        });
        array = list(lengths, array, None)?;
    }
    list(tensors.iter().map(|tensor| tensor.map_or(0, |tensor| tensor.shape()[0])), array, nulls)
}

/// The warning for a tensor that [`hides_axes`].
pub(crate) const HIDDEN_AXES: &str =
    "an empty tensor is an empty list, which does not give the lengths of its later axes";

/// Whether nested lists lose a length that the column does not fix, as 17 in 0 × 17.
pub(crate) fn hides_axes(column: &Column, tensor: &Tensor) -> bool {
    let is_fixed =
        |axis: usize| column.shape().is_some_and(|axes| matches!(axes.get(axis), Some(Some(_))));
    let mut hidden = tensor.shape().iter().enumerate().skip_while(|(_, length)| **length > 0);
    hidden.any(|(axis, &length)| length > 0 && !is_fixed(axis))
}

/// The tensors' elements end to end. With `nulls` they are scalars, and a NULL takes a place.
fn elements(
    column: &Column,
    tensors: &[Option<&Tensor>],
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let dtype = match (column.kind(), column.dtype().ok_or_else(|| wrong_value(column))?) {
        (Kind::Label, _) => DType::I64,
        (_, DType::BF16) => DType::F32,
        (_, dtype) => dtype,
    };
    let mut data = MutableBuffer::new(0);
    for tensor in tensors {
        match tensor {
            Some(tensor) => data.extend_from_slice(tensor.cast(dtype)?.data()),
            None if nulls.is_some() => data.extend_zeros(dtype.size()),
            None => {}
        }
    }
    let data_type = match dtype {
        DType::Bool => {
            let bits = BooleanBuffer::collect_bool(data.len(), |at| data[at] != 0);
            return Ok(Arc::new(BooleanArray::new(bits, nulls)));
        }
        DType::I64 if column.kind() == Kind::Timestamp => {
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
        }
        _ => data_type(dtype),
    };
    let builder = ArrayData::builder(data_type).len(data.len() / dtype.size()).nulls(nulls);
    Ok(make_array(builder.add_buffer(data.into()).build().map_err(misfit)?))
}

/// Arrow's type for a dtype. It has no `bfloat16`.
pub(crate) fn data_type(dtype: DType) -> DataType {
    match dtype {
        DType::Bool => DataType::Boolean,
        DType::U8 => DataType::UInt8,
        DType::U16 => DataType::UInt16,
        DType::U32 => DataType::UInt32,
        DType::U64 => DataType::UInt64,
        DType::I8 => DataType::Int8,
        DType::I16 => DataType::Int16,
        DType::I32 => DataType::Int32,
        DType::I64 => DataType::Int64,
        DType::F16 => DataType::Float16,
        DType::BF16 | DType::F32 => DataType::Float32,
        DType::F64 => DataType::Float64,
        _ => unreachable!("{dtype} has no type in Arrow"),
    }
}

/// Values as the array that a Parquet export holds for them.
pub fn to_arrow(column: &Column, values: &[Value]) -> Result<ArrayRef> {
    let values: Vec<_> = values.iter().collect();
    array(column, column.nesting(), &values, &mut Warnings::default())
}

/// The type of a column's field.
pub(crate) fn arrow_type(column: &Column) -> Result<DataType> {
    Ok(to_arrow(column, &[])?.data_type().clone())
}

/// What `inner` finds in each value that is not NULL.
fn each<'v, T>(
    column: &Column,
    values: &[&'v Value],
    inner: impl Fn(&'v Value) -> Option<T>,
) -> Result<Vec<Option<T>>> {
    let one = |value: &&'v Value| match value {
        Value::Null => Ok(None),
        value => inner(value).map(Some).ok_or_else(|| wrong_value(column)),
    };
    values.iter().map(one).collect()
}

fn list(
    lengths: impl Iterator<Item = usize>,
    items: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let field = Arc::new(Field::new("element", items.data_type().clone(), true));
    if i32::try_from(items.len()).is_err() {
        return Err(Error::invalid("Parquet cannot hold a list of 2^31 items; use webdataset"));
    }
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(Arc::new(ListArray::try_new(field, offsets, items, nulls).map_err(misfit)?))
}

fn group(members: [(&str, ArrayRef); 2], nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let field =
        |(name, array): &(&str, ArrayRef)| Field::new(*name, array.data_type().clone(), true);
    let fields = members.iter().map(field).collect();
    let arrays = members.map(|(_, array)| array).into();
    Ok(Arc::new(StructArray::try_new(fields, arrays, nulls).map_err(misfit)?))
}

fn wrong_value(column: &Column) -> Error {
    Error::invalid(format!("a value is no {}", column.type_name()))
}

fn misfit(error: ArrowError) -> Error {
    Error::invalid(error.to_string()).with_source(error)
}

fn failed(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) => match cause.downcast::<std::io::Error>() {
            Ok(cause) => (*cause).into(),
            Err(cause) => Error::invalid(cause.to_string()),
        },
        error => Error::invalid(error.to_string()).with_source(error),
    }
}
