//! Turns a batch's 8-bit pixels into a model's input, on the CPU.

use cenote::{Allocator, DType, Error};
use cenote_kernels::{Channels, Conversion, Number, cpu};
use numpy::{PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::host::Heap;
use crate::{dlpack::Buffer, error::Result};

/// `normal` has each channel's mean and deviation, or one pair for all. `axes` has the axis of the
/// channels before and after, from the end.
#[pyfunction]
pub(super) fn convert_pixels(
    images: PyReadonlyArrayDyn<'_, u8>,
    dtype: &str,
    normal: Vec<(f32, f32)>,
    axes: (i8, i8),
    heap: &Heap,
) -> Result<Buffer> {
    let dtype: DType = dtype.parse()?;
    let number = match dtype {
        DType::U8 => Number::U8,
        DType::F16 => Number::F16,
        DType::BF16 => Number::BF16,
        DType::F32 => Number::F32,
        _ => return Err(Error::invalid(format!("pixels cannot become {dtype}")).into()),
    };
    let mut shape = images.shape().to_vec();
    let (channels, image) = match (axes, shape.last_chunk_mut()) {
        ((-1, -1), Some(&mut [height, width, count])) => (Channels::Last, [height * width, count]),
        ((-3, -3), Some(&mut [count, height, width])) => (Channels::First, [height * width, count]),
        ((-1, -3), Some(lengths)) => {
            lengths.rotate_right(1);
            (Channels::ToFirst, [lengths[1] * lengths[2], lengths[0]])
        }
        _ => return Err(Error::invalid(format!("the channels cannot move as {axes:?}")).into()),
    };
    let (mean, std): (Vec<f32>, Vec<f32>) = normal.into_iter().unzip();
    let conversion = Conversion { number, mean: &mean, std: &std, channels };
    let bytes = images.as_slice().map_err(PyErr::from)?;
    let mut out = heap.0.allocate(bytes.len() * number.size())?;
    images.py().detach(|| cpu::convert(&conversion, bytes, image, out.as_mut()));
    Ok(Buffer::new(out, dtype, &shape))
}
