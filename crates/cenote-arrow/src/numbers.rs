//! Dtypes as Arrow's types, and elements as its buffers.

use arrow::{
    array::{Array, ArrayData, ArrayRef, AsArray, BooleanArray, make_array},
    buffer::{BooleanBuffer, Buffer, NullBuffer},
    datatypes::DataType,
};
use bytes::Bytes;
use cenote_format::{DType, Error, Result};

use crate::misfit;

/// Arrow's type for a dtype. It has no `bfloat16`, which `float32` holds exactly.
pub fn number_type(dtype: DType) -> DataType {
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

/// The dtype of an Arrow type's elements, if it has one. A time is its `int64` count.
pub fn dtype_of(data_type: &DataType) -> Option<DType> {
    if matches!(data_type, DataType::Timestamp(..)) {
        return Some(DType::I64);
    }
    let fits = |dtype: &DType| *dtype != DType::BF16 && number_type(*dtype) == *data_type;
    DType::ALL.iter().copied().find(fits)
}

/// An array of these elements, which have the dtype of `data_type`. They are copied only if they are
/// booleans or unaligned.
pub(crate) fn array_of(
    elements: Bytes,
    data_type: &DataType,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let Some(width) = data_type.primitive_width() else {
        let bits = BooleanBuffer::collect_bool(elements.len(), |at| elements[at] != 0);
        return Ok(std::sync::Arc::new(BooleanArray::new(bits, nulls)));
    };
    let data = ArrayData::builder(data_type.clone()).len(elements.len() / width).nulls(nulls);
    Ok(make_array(data.add_buffer(elements.into()).align_buffers(true).build().map_err(misfit)?))
}

/// The dtype and the bytes of an array's elements, with whatever stands under its nulls.
pub(crate) fn elements_of(array: &dyn Array) -> Result<(DType, Bytes)> {
    let unknown = || Error::invalid(format!("{} is no number", array.data_type()));
    let dtype = dtype_of(array.data_type()).ok_or_else(unknown)?;
    if let Some(booleans) = array.as_boolean_opt() {
        return Ok((dtype, booleans.values().iter().map(u8::from).collect()));
    }
    let data = array.to_data();
    let (start, size) = (data.offset() * dtype.size(), data.len() * dtype.size());
    Ok((dtype, shared(data.buffers()[0].slice_with_length(start, size))))
}

/// The same memory.
pub(crate) fn shared(buffer: Buffer) -> Bytes {
    struct Owner(Buffer);
    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    Bytes::from_owner(Owner(buffer))
}
