//! The host memory that batches are decoded into, and its passage into tensors.

use std::ffi::c_int;

use cenote_format::{DType, Result};
use cenote_loader::{Allocator, Array, Heap, HeapBuffer};
use tch::{Device, Kind, Tensor};

use crate::{
    library::error,
    shim::{Pinned, adopt},
};

/// Either way, a tensor owns the buffer, which is recycled only after its last view has ended.
#[derive(Clone)]
pub(crate) enum Host {
    Pageable(Heap),
    /// For copies to this CUDA device.
    Pinned(c_int),
}

pub(crate) enum HostBuffer {
    Pageable(HeapBuffer),
    Pinned(Pinned),
}

impl Allocator for Host {
    type Buffer = HostBuffer;

    fn allocate(&self, len: usize) -> Result<HostBuffer> {
        match self {
            Self::Pageable(heap) => heap.allocate(len).map(HostBuffer::Pageable),
            Self::Pinned(device) => Pinned::new(len, *device).map(HostBuffer::Pinned),
        }
    }
}

impl Host {
    /// Takes a stacked column over, without a copy where `tch` has its dtype.
    pub(crate) fn take(&self, array: Array<HostBuffer>) -> Result<Tensor> {
        let (dtype, shape) = (array.dtype(), lengths(array.shape()));
        match kind(dtype) {
            Some(kind) => array.into_buffer().into_tensor(kind, &shape),
            None => self.copy(&array.into_tensor()?),
        }
    }

    /// Copies a sample. `tch` has no unsigned dtype but `uint8`, so the others become signed.
    pub(crate) fn copy(&self, sample: &cenote_format::Tensor) -> Result<Tensor> {
        let Some(kind) = kind(sample.dtype()) else {
            let wider = if sample.dtype() == DType::U16 { DType::I32 } else { DType::I64 };
            return self.copy(&sample.cast(wider)?);
        };
        let mut buffer = self.allocate(sample.data().len())?;
        buffer.as_mut().copy_from_slice(sample.data());
        buffer.into_tensor(kind, &lengths(sample.shape()))
    }
}

impl HostBuffer {
    pub(crate) fn into_tensor(self, kind: Kind, shape: &[i64]) -> Result<Tensor> {
        if shape.contains(&0) {
            return Tensor::f_empty(shape, (kind, Device::Cpu)).map_err(error);
        }
        let bytes = match self {
            Self::Pageable(buffer) => adopt(buffer)?,
            Self::Pinned(pinned) => pinned.into_tensor()?,
        };
        bytes.f_view_dtype(kind).and_then(|flat| flat.f_view(shape)).map_err(error)
    }
}

impl AsRef<[u8]> for HostBuffer {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Pageable(buffer) => buffer.as_ref(),
            Self::Pinned(pinned) => pinned.bytes(),
        }
    }
}

impl AsMut<[u8]> for HostBuffer {
    fn as_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Pageable(buffer) => buffer.as_mut(),
            Self::Pinned(pinned) => pinned.bytes_mut(),
        }
    }
}

fn lengths(shape: &[usize]) -> Vec<i64> {
    shape.iter().map(|&length| length as i64).collect()
}

fn kind(dtype: DType) -> Option<Kind> {
    Some(match dtype {
        DType::Bool => Kind::Bool,
        DType::U8 => Kind::Uint8,
        DType::I8 => Kind::Int8,
        DType::I16 => Kind::Int16,
        DType::I32 => Kind::Int,
        DType::I64 => Kind::Int64,
        DType::F16 => Kind::Half,
        DType::BF16 => Kind::BFloat16,
        DType::F32 => Kind::Float,
        DType::F64 => Kind::Double,
        _ => return None,
    })
}
