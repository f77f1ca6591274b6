//! Arrays that NumPy and the frameworks take over without a copy.
//!
//! NumPy's own DLPack export has no `bfloat16`, and needs the GIL to free a tensor, which the
//! threads of XLA and TensorFlow do while Python may be waiting for them.

#![allow(unsafe_code)]

use std::{
    ffi::{CStr, c_int, c_void},
    ptr::NonNull,
    sync::Arc,
};

use cenote::DType;
use numpy::{
    PY_ARRAY_API, PyArrayDescr, PyArrayDescrMethods,
    npyffi::{NPY_ARRAY_WRITEABLE, NpyTypes, get_type_object, npy_intp},
};
use parking_lot::Mutex;
use pyo3::{
    exceptions::PyBufferError,
    ffi,
    prelude::*,
    types::{PyCapsule, PyList, PyTuple, PyType},
};

/// A consumer renames the capsule, and is then the one to call the deleter.
const UNUSED: &CStr = c"dltensor";
/// `kDLCPU`, and its one device.
const CPU: (i32, i32) = (1, 0);

/// An array in host memory, which lives as long as this or any tensor made from it.
#[pyclass(frozen, module = "cenote._cenote")]
pub(crate) struct Buffer {
    address: usize,
    dtype: DType,
    shape: Vec<usize>,
    owner: Arc<dyn Send + Sync>,
    /// The array that has its memory, if Python supplied that.
    #[pyo3(get)]
    lender: Option<Py<PyAny>>,
}

impl Buffer {
    /// Rust never looks at the memory again, so Python may write to it.
    pub(crate) fn new(
        memory: impl AsMut<[u8]> + Send + 'static,
        dtype: DType,
        shape: &[usize],
    ) -> Self {
        let owner = Arc::new(Mutex::new(memory));
        let bytes = owner.lock().as_mut().as_mut_ptr_range();
        let address = bytes.start.expose_provenance();
        assert_eq!(bytes.end.addr() - address, dtype.size() * shape.iter().product::<usize>());
        Self { address, dtype, shape: shape.to_vec(), owner, lender: None }
    }

    pub(crate) fn lent_by(self, lender: Option<Py<PyAny>>) -> Self {
        Self { lender, ..self }
    }

    /// DLPack's code for the kind of its elements.
    fn code(&self) -> u8 {
        match self.dtype {
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => 0,
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => 1,
            DType::F16 | DType::F32 | DType::F64 => 2,
            DType::BF16 => 4,
            DType::Bool => 6,
            other => unreachable!("{other} has no code in DLPack"),
        }
    }

    fn export(&self) -> Box<Exported> {
        let mut shape: Vec<i64> = self.shape.iter().map(|&length| length as i64).collect();
        let mut strides = vec![1; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis].max(1);
        }
        let tensor = ManagedTensor {
            data: std::ptr::with_exposed_provenance_mut(self.address),
            device: [CPU.0, CPU.1],
            rank: shape.len() as i32,
            code: self.code(),
            bits: 8 * self.dtype.size() as u8,
            lanes: 1,
            shape: shape.as_mut_ptr(),
            strides: strides.as_mut_ptr(),
            byte_offset: 0,
            context: std::ptr::null_mut(),
            deleter: delete,
        };
        Box::new(Exported { tensor, _axes: [shape, strides], _owner: Arc::clone(&self.owner) })
    }
}

/// Converts an array, or those in a list of any depth. An array is a `kind`, or else a `Buffer`.
#[pyfunction]
#[pyo3(signature = (convert, value, kind=None))]
pub(crate) fn map_buffers<'py>(
    convert: &Bound<'py, PyAny>,
    value: Bound<'py, PyAny>,
    kind: Option<&Bound<'py, PyType>>,
) -> PyResult<Bound<'py, PyAny>> {
    if let Ok(list) = value.cast::<PyList>() {
        let items = list.iter().map(|item| map_buffers(convert, item, kind));
        return Ok(PyList::new(value.py(), items.collect::<PyResult<Vec<_>>>()?)?.into_any());
    }
    let is_array = match kind {
        Some(kind) => value.get_type().is_subclass(kind)?,
        None => value.is_instance_of::<Buffer>(),
    };
    if is_array { convert.call1((value,)) } else { Ok(value) }
}

#[pymethods]
impl Buffer {
    #[getter]
    fn dtype(&self) -> &'static str {
        self.dtype.name()
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    /// An array over the same memory. NumPy sees the bits of `bfloat16` as `uint16`.
    fn numpy<'py>(this: Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let (py, buffer) = (this.py(), this.get());
        let dtype = if buffer.dtype == DType::BF16 { DType::U16 } else { buffer.dtype };
        let descr = PyArrayDescr::new(py, dtype.name())?;
        let mut shape: Vec<npy_intp> = buffer.shape.iter().map(|&axis| axis as npy_intp).collect();
        // SAFETY: the address holds elements of this dtype and shape for as long as `this` lives,
        // which becomes the array's base. NumPy takes over both references.
        unsafe {
            let array = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                get_type_object(py, NpyTypes::PyArray_Type),
                descr.into_dtype_ptr(),
                shape.len() as c_int,
                shape.as_mut_ptr(),
                std::ptr::null_mut(),
                std::ptr::with_exposed_provenance_mut(buffer.address),
                NPY_ARRAY_WRITEABLE,
                std::ptr::null_mut(),
            );
            let array = Bound::from_owned_ptr_or_err(py, array)?;
            match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), this.into_ptr()) {
                0 => Ok(array),
                _ => Err(PyErr::fetch(py)),
            }
        }
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        CPU
    }

    /// The capsule is of the form without a version, which every consumer takes.
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<Bound<'py, PyAny>>,
        max_version: Option<Bound<'py, PyAny>>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let _ = (stream, max_version);
        if copy == Some(true) || dl_device.is_some_and(|device| device != CPU) {
            return Err(PyBufferError::new_err("a batch is handed over in place, on the CPU"));
        }
        let pointer = NonNull::from(Box::leak(self.export())).cast();
        // SAFETY: the pointer is to a `DLManagedTensor`, which `release` or the consumer frees.
        unsafe { PyCapsule::new_with_pointer_and_destructor(py, pointer, UNUSED, Some(release)) }
    }
}

/// `DLManagedTensor`, with the structs inside it written out.
#[repr(C)]
struct ManagedTensor {
    data: *mut c_void,
    device: [i32; 2],
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *mut i64,
    strides: *mut i64,
    byte_offset: u64,
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Exported),
}

/// A tensor, followed by all that it points to.
#[repr(C)]
struct Exported {
    tensor: ManagedTensor,
    _axes: [Vec<i64>; 2],
    _owner: Arc<dyn Send + Sync>,
}

unsafe extern "C" fn delete(exported: *mut Exported) {
    // SAFETY: DLPack calls a deleter once, with the pointer that `__dlpack__` leaked.
    drop(unsafe { Box::from_raw(exported) });
}

unsafe extern "C" fn release(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes a live capsule. While it has its first name, nobody owns its tensor.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, UNUSED.as_ptr()) == 1 {
            delete(ffi::PyCapsule_GetPointer(capsule, UNUSED.as_ptr()).cast());
        }
    }
}
