//! Stored cells as Arrow arrays.

use std::sync::Arc;

use arrow::{
    array::{
        ArrayData, ArrayRef, BooleanArray, Float32Array, LargeBinaryArray, ListArray, StringArray,
        make_array,
    },
    buffer::{Buffer, MutableBuffer, NullBuffer, OffsetBuffer},
    datatypes::{DataType, Field},
};
use cenote_dataset::Cells;
use cenote_format::{Column, Content, DType, Element, Result, bf16, f16};

use crate::{
    error::Plainly,
    types::{self, open},
};

/// An array of the type that [`open::data_type`] gives, from the payloads where it can be.
pub(super) fn from_cells(cells: &Cells, column: &Column) -> Result<ArrayRef> {
    let payloads = || cells.iter().map(|cell| cell.map(|(_, bytes)| bytes));
    match (column.dtype(), column.kind().content()) {
        (Some(dtype), _) if open::is_vector(column) => {
            let items = numbers(cells, dtype, types::number_type(dtype), false)?;
            let lengths = payloads().map(|bytes| bytes.map_or(0, <[u8]>::len) / dtype.size());
            let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
            let (ends, nulls) = (OffsetBuffer::from_lengths(lengths), nulls_of(cells));
            Ok(Arc::new(ListArray::try_new(item, ends, items, nulls).plainly()?))
        }
        _ if !types::is_light(column) => {
            open::from_values(&cells.values()?, &open::data_type(column))
        }
        (Some(dtype), _) => numbers(cells, dtype, open::data_type(column), true),
        (_, Content::Bytes) => Ok(Arc::new(payloads().collect::<LargeBinaryArray>())),
        _ => {
            types::check_text_size(payloads().flatten().map(<[u8]>::len).sum())?;
            Ok(Arc::new(StringArray::try_from_binary(payloads().collect()).plainly()?))
        }
    }
}

fn nulls_of(cells: &Cells) -> Option<NullBuffer> {
    let nulls: NullBuffer = cells.iter().map(|cell| cell.is_some()).collect();
    Some(nulls).filter(|nulls| nulls.null_count() > 0)
}

/// The elements of all cells, end to end. Among scalars, a null cell is a null element.
fn numbers(
    cells: &Cells,
    dtype: DType,
    data_type: DataType,
    are_scalars: bool,
) -> Result<ArrayRef> {
    let (bytes, nulls) = match cells.dense() {
        Some((_, dense)) => (Buffer::from(dense), None),
        None => {
            let mut bytes = MutableBuffer::with_capacity(cells.len() * dtype.size());
            let null = &[0; 8][..if are_scalars { dtype.size() } else { 0 }];
            cells
                .iter()
                .for_each(|cell| bytes.extend_from_slice(cell.map_or(null, |(_, bytes)| bytes)));
            (bytes.into(), nulls_of(cells).filter(|_| are_scalars))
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
                .len(bytes.len() / dtype.size())
                .add_buffer(bytes)
                .align_buffers(true)
                .nulls(nulls)
                .build()
                .plainly()?,
        ),
    })
}
