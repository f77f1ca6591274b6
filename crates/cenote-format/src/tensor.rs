//! An n-dimensional array in memory.

use std::{fmt, ops::Range};

use bytes::Bytes;
use smallvec::SmallVec;

use crate::{DType, Element, Error, Number, Result};

/// The length of each axis. It is empty for a scalar.
pub type Shape = SmallVec<[usize; 4]>;

/// NumPy's limit before 2.0, and more than any framework takes.
pub(crate) const MAX_RANK: usize = 32;

/// An immutable array in row-major order. A clone shares the bytes.
///
/// ```
/// use cenote_format::Tensor;
///
/// let tensor = Tensor::from_vec([2, 2], vec![1u16, 2, 3, 4])?;
/// assert_eq!(tensor.shape(), [2, 2]);
/// assert_eq!(tensor.to_vec::<u16>()?, [1, 2, 3, 4]);
/// # Ok::<(), cenote_format::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Tensor {
    dtype: DType,
    shape: Shape,
    data: Bytes,
}

/// Bytes in an array, unless its shape is past the limits.
pub(crate) fn byte_size(dtype: DType, shape: &[usize]) -> Option<usize> {
    // The product of the other axes must fit even when one is 0: consumers compute strides.
    let filled =
        shape.iter().try_fold(dtype.size(), |size, &axis| size.checked_mul(axis.max(1)))?;
    (shape.len() <= MAX_RANK && filled <= isize::MAX as usize).then_some(if shape.contains(&0) {
        0
    } else {
        filled
    })
}

/// Bytes in an array, or the error that names the limits.
pub fn array_size(dtype: DType, shape: &[usize]) -> Result<usize> {
    byte_size(dtype, shape).ok_or_else(|| {
        Error::invalid(format!("shape {shape:?} has more than {MAX_RANK} axes or 2^63 bytes"))
    })
}

/// The shape of the part in these ranges of the leading axes, unless one is out of bounds.
#[doc(hidden)]
pub fn region_shape(shape: &[usize], region: &[Range<usize>]) -> Result<Shape> {
    let fits =
        |(range, length): (&Range<usize>, &usize)| range.start <= range.end && range.end <= *length;
    if region.len() > shape.len() || !region.iter().zip(shape).all(fits) {
        return Err(Error::invalid(format!(
            "the region {region:?} is outside the shape {shape:?}"
        )));
    }
    Ok(region.iter().map(Range::len).chain(shape[region.len()..].iter().copied()).collect())
}

impl Tensor {
    /// Wraps little-endian bytes, which need no alignment.
    pub fn new(dtype: DType, shape: impl AsRef<[usize]>, data: impl Into<Bytes>) -> Result<Self> {
        let (shape, data) = (shape.as_ref(), data.into());
        let (size, given) = (array_size(dtype, shape)?, data.len());
        if size != given {
            return Err(Error::invalid(format!(
                "a {dtype} tensor of shape {shape:?} has {size} bytes, not {given}"
            )));
        }
        // A loop that never stops early vectorises.
        if dtype == DType::Bool && data.iter().fold(0, |bits, byte| bits | byte) > 1 {
            return Err(Error::invalid("a bool tensor has a byte that is neither 0 nor 1"));
        }
        Ok(Self { dtype, shape: shape.into(), data })
    }

    /// Takes a vector's elements without copying them.
    pub fn from_vec<T: Element>(shape: impl AsRef<[usize]>, elements: Vec<T>) -> Result<Self> {
        Self::new(T::DTYPE, shape, Bytes::from_owner(Owner(elements)))
    }

    /// A tensor of rank 1.
    pub fn vector<T: Element>(elements: Vec<T>) -> Self {
        let shape = Shape::from_slice(&[elements.len()]);
        Self { dtype: T::DTYPE, shape, data: Bytes::from_owner(Owner(elements)) }
    }

    /// A tensor of rank 0.
    pub fn scalar<T: Element>(element: T) -> Self {
        let data = Bytes::copy_from_slice(bytemuck::bytes_of(&element));
        Self { dtype: T::DTYPE, shape: Shape::new(), data }
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Its little-endian bytes, which may be unaligned.
    pub fn data(&self) -> &Bytes {
        &self.data
    }

    /// Copies the elements out. `T` must be the tensor's dtype.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        if T::DTYPE != self.dtype {
            return Err(Error::invalid(format!("the tensor is {}, not {}", self.dtype, T::DTYPE)));
        }
        Ok(self.data.chunks_exact(size_of::<T>()).map(T::read).collect())
    }

    /// The elements, whatever their dtype.
    pub fn numbers(&self) -> impl ExactSizeIterator<Item = Number> + '_ {
        self.data.chunks_exact(self.dtype.size()).map(|bytes| self.dtype.read(bytes))
    }

    /// The part in these ranges of its leading axes, which must be in bounds.
    pub fn slice(&self, region: &[Range<usize>]) -> Result<Self> {
        let shape = region_shape(&self.shape, region)?;
        if shape.contains(&0) {
            return Self::new(self.dtype, shape, Bytes::new());
        }
        // Axes past the last one that is cut are copied whole.
        let Some(last) = (0..shape.len()).rfind(|&axis| shape[axis] != self.shape[axis]) else {
            return Ok(self.clone());
        };
        let stride =
            |axis: usize| self.shape[axis + 1..].iter().product::<usize>() * self.dtype.size();
        let mut starts = vec![region[last].start * stride(last)];
        for axis in (0..last).rev() {
            let (stride, inner) = (stride(axis), &starts);
            let shifted = |at: usize| inner.iter().map(move |start| start + at * stride);
            starts = region[axis].clone().flat_map(shifted).collect();
        }
        let run = shape[last] * stride(last);
        let data = match starts[..] {
            [start] => self.data.slice(start..start + run),
            _ => starts
                .iter()
                .map(|&start| &self.data[start..start + run])
                .collect::<Vec<_>>()
                .concat()
                .into(),
        };
        Ok(Self { dtype: self.dtype, shape, data })
    }

    /// Converts the elements. Floats are rounded; an element that does not fit is an error.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype {
            return Ok(self.clone());
        }
        Self::new(dtype, &self.shape, self.dtype.convert(&self.data, dtype)?)
    }
}

struct Owner<T>(Vec<T>);

impl<T: Element> AsRef<[u8]> for Owner<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first: Vec<String> = self.numbers().take(8).map(|number| number.to_string()).collect();
        let more = if self.numbers().len() > first.len() { ", …" } else { "" };
        write!(f, "{}{:?}({}{more})", self.dtype, self.shape, first.join(", "))
    }
}
