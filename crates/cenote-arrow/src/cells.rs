//! Arrow's arrays as cells.

use arrow::{
    array::{Array, AsArray, GenericByteArray},
    compute::{filter, is_not_null},
    datatypes::{ArrowNativeType, ByteArrayType, DataType},
};
use cenote_format::{
    Cells, Codec, Content, DType, Form, Result,
    layout::{CellBuffer, RowTable},
};

use crate::{
    misfit,
    numbers::{elements_of, shared},
};

/// An array of numbers, times, text or bytes as cells, which share its memory unless it has nulls.
/// A time is its count, in its own unit.
pub fn to_cells(array: &dyn Array) -> Result<Cells> {
    let buffer = match array.data_type() {
        DataType::Null => CellBuffer::nulls(array.len()),
        DataType::Utf8 => strings(array.as_string::<i32>(), Content::Text)?,
        DataType::LargeUtf8 => strings(array.as_string::<i64>(), Content::Text)?,
        DataType::Binary => strings(array.as_binary::<i32>(), Content::Bytes)?,
        DataType::LargeBinary => strings(array.as_binary::<i64>(), Content::Bytes)?,
        _ => numbers(array)?,
    };
    Ok(buffer.into())
}

fn numbers(array: &dyn Array) -> Result<CellBuffer> {
    let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) else {
        let (dtype, data) = elements_of(array)?;
        let form = Form::new(Codec::Raw, dtype, []);
        let table = RowTable::repeat(Some(&form), dtype.size() as u64, array.len());
        return CellBuffer::new(Content::Array, table, data);
    };
    let present = filter(array, &is_not_null(array).map_err(misfit)?).map_err(misfit)?;
    let (dtype, data) = elements_of(&present)?;
    let form = Form::new(Codec::Raw, dtype, []);
    let sizes = nulls.iter().map(|is_valid| is_valid.then_some(dtype.size() as u64));
    CellBuffer::new(Content::Array, RowTable::of_one_form(&form, sizes), data)
}

fn strings<T: ByteArrayType>(array: &GenericByteArray<T>, content: Content) -> Result<CellBuffer> {
    let offsets = array.value_offsets();
    let range = |row: usize| offsets[row].as_usize()..offsets[row + 1].as_usize();
    let sizes = (0..array.len()).map(|row| array.is_valid(row).then(|| range(row).len() as u64));
    let table = RowTable::of_one_form(&Form::new(Codec::Raw, DType::U8, []), sizes);
    let all = offsets[0].as_usize()..offsets[array.len()].as_usize();
    if all.len() as u64 == table.size() {
        return CellBuffer::new(content, table, shared(array.values().clone()).slice(all));
    }
    // Arrow lets a null have bytes.
    let present = (0..array.len()).filter(|row| array.is_valid(*row));
    let parts: Vec<&[u8]> = present.map(|row| &array.value_data()[range(row)]).collect();
    CellBuffer::new(content, table, parts.concat().into())
}
