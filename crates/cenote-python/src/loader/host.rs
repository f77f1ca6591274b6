//! The memory that batches are decoded into.

#![allow(unsafe_code)]

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, mpsc},
};

use cenote::{Allocator, DType, Error, HeapBuffer, Tensor};
use numpy::{PyArray1, PyArrayMethods};
use parking_lot::Mutex;
use pyo3::prelude::*;

use super::callback::Gate;
use crate::{dlpack::Buffer, error::Result};

/// Ordinary memory, aligned to 64 bytes, which is used again once its last tensor is gone.
#[pyclass(frozen, module = "cenote._cenote")]
pub(super) struct Heap(pub(super) cenote::Heap);

#[pymethods]
impl Heap {
    #[new]
    fn new() -> Self {
        Self(cenote::Heap::default())
    }

    fn empty(&self, dtype: &str, shape: Vec<usize>) -> Result<Buffer> {
        let dtype: DType = dtype.parse()?;
        let bytes = shape.iter().fold(dtype.size(), |bytes, &axis| bytes.saturating_mul(axis));
        Ok(Buffer::new(self.0.allocate(bytes)?, dtype, &shape))
    }
}

pub(super) enum Host {
    Heap(cenote::Heap),
    Lender(Lender),
}

pub(super) enum HostBuffer {
    Heap(HeapBuffer),
    /// The first `len` bytes of the array.
    Lent {
        address: usize,
        len: usize,
        array: Py<PyAny>,
    },
}

impl Allocator for Host {
    type Buffer = HostBuffer;

    fn allocate(&self, len: usize) -> cenote::Result<HostBuffer> {
        match self {
            Self::Heap(heap) => heap.allocate(len).map(HostBuffer::Heap),
            Self::Lender(_) if len == 0 => {
                cenote::Heap::default().allocate(0).map(HostBuffer::Heap)
            }
            Self::Lender(lender) => lender.take(len),
        }
    }
}

/// An array that another thread is getting from Python, with its address.
type Order = mpsc::Receiver<cenote::Result<(usize, Py<PyAny>)>>;

/// Memory from Python, ordered ahead of need, so that no worker takes the GIL or waits for it.
pub(super) struct Lender {
    /// A function from a size to a new NumPy array of so many bytes, which nothing else uses.
    lend: Arc<Py<PyAny>>,
    gate: Gate,
    /// By size, the earliest first.
    orders: Mutex<HashMap<usize, VecDeque<Order>>>,
}

impl Lender {
    /// Arrays of each size that are kept on order.
    const SPARES: usize = 2;

    pub(super) fn new(lend: Py<PyAny>, gate: Gate) -> Self {
        Self { lend: Arc::new(lend), gate, orders: Mutex::default() }
    }

    fn take(&self, len: usize) -> cenote::Result<HostBuffer> {
        // Padded batches then share their spares. PyTorch rounds pinned memory up likewise.
        let size = len.checked_next_power_of_two().unwrap_or(len);
        let earliest = {
            let mut all = self.orders.lock();
            let orders = all.entry(size).or_default();
            orders.resize_with(Self::SPARES + 1, || self.order(size));
            orders.pop_front()
        };
        let answer = earliest.and_then(|order| order.recv().ok());
        let (address, array) =
            answer.ok_or_else(|| Error::unavailable("the loader has stopped"))??;
        Ok(HostBuffer::Lent { address, len, array })
    }

    fn order(&self, size: usize) -> Order {
        let (lend, gate) = (Arc::clone(&self.lend), self.gate.clone());
        let (answer, order) = mpsc::channel();
        cenote_store::runtime().spawn_blocking(move || {
            // The pass may have ended with this array unused.
            _ = answer.send(gate.call(|py| {
                let array = lend.bind(py).call1((size,))?;
                let mut bytes = array.cast::<PyArray1<u8>>().map_err(PyErr::from)?.readwrite();
                let bytes = &mut bytes.as_slice_mut().map_err(PyErr::from)?[..size];
                Ok((bytes.as_mut_ptr().expose_provenance(), array.clone().unbind()))
            }));
        });
        order
    }
}

impl HostBuffer {
    pub(super) fn into_array(self, py: Python<'_>, dtype: DType, shape: &[usize]) -> Buffer {
        let lender = match &self {
            Self::Heap(_) => None,
            Self::Lent { array, .. } => Some(array.clone_ref(py)),
        };
        Buffer::new(self, dtype, shape).lent_by(lender)
    }
}

/// Hands a sample over as it is, unless it shares its memory, as one from a cache does.
pub(super) fn adopt(sample: Tensor) -> cenote::Result<Buffer> {
    let (dtype, shape, data) = (sample.dtype(), sample.shape().to_vec(), sample.data().clone());
    drop(sample);
    let is_aligned = !data.is_empty() && data.as_ptr().addr().is_multiple_of(dtype.size());
    match if is_aligned { data.try_into_mut() } else { Err(data) } {
        Ok(own) => Ok(Buffer::new(own, dtype, &shape)),
        Err(shared) => copy(&shared, dtype, &shape),
    }
}

/// A copy that is aligned as a batch is.
pub(super) fn copy(data: &[u8], dtype: DType, shape: &[usize]) -> cenote::Result<Buffer> {
    let mut memory = cenote::Heap::default().allocate(data.len())?;
    memory.as_mut().copy_from_slice(data);
    Ok(Buffer::new(memory, dtype, shape))
}

impl AsRef<[u8]> for HostBuffer {
    fn as_ref(&self) -> &[u8] {
        match *self {
            Self::Heap(ref buffer) => buffer.as_ref(),
            // SAFETY: the array keeps these bytes, and Python does not see it before the batch is whole.
            Self::Lent { address, len, .. } => unsafe {
                std::slice::from_raw_parts(std::ptr::with_exposed_provenance(address), len)
            },
        }
    }
}

impl AsMut<[u8]> for HostBuffer {
    fn as_mut(&mut self) -> &mut [u8] {
        match *self {
            Self::Heap(ref mut buffer) => buffer.as_mut(),
            // SAFETY: as in `as_ref`, and the array was writable.
            Self::Lent { address, len, .. } => unsafe {
                std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(address), len)
            },
        }
    }
}
