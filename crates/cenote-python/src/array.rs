//! NumPy's arrays as tensors, and back.

use bytes::Bytes;
use cenote::{DType, Number, Tensor};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::{
    intern,
    prelude::*,
    pybacked::PyBackedBytes,
    sync::PyOnceLock,
    types::{PyBool, PyByteArray, PyFloat, PyInt, PyList, PyTuple, PyType},
};

use crate::error::{Failure, Result};

/// The most axes that a tensor has. It also ends the walk of a list that holds itself.
const MAX_RANK: usize = 32;

/// Copies anything that is like an array of numbers.
pub(crate) fn to_tensor(object: &Bound<'_, PyAny>) -> Result<Tensor> {
    if let Some(tensor) = plain_tensor(object)? {
        return Ok(tensor);
    }
    let array = object.py().import("cenote._arrays")?.call_method1("as_array", (object,))?;
    plain_tensor(&array)?.ok_or_else(|| not_numbers(&array))
}

pub(crate) fn not_numbers(array: &Bound<'_, PyAny>) -> Failure {
    match array.getattr("dtype") {
        Ok(dtype) => Failure::invalid(format!("no column holds the dtype {dtype}")),
        Err(error) => error.into(),
    }
}

/// Copies an object that is exactly a NumPy array, of one of our dtypes.
pub(crate) fn plain_tensor(object: &Bound<'_, PyAny>) -> Result<Option<Tensor>> {
    let Ok(array) = object.cast_exact::<PyUntypedArray>() else { return Ok(None) };
    let Some(dtype) = dtype_of(array) else { return Ok(None) };
    let bytes = to_bytes(&array.call_method0(intern!(object.py(), "tobytes"))?)?;
    Ok(Some(Tensor::new(dtype, array.shape(), bytes)?))
}

pub(crate) fn dtype_of(array: &Bound<'_, PyUntypedArray>) -> Option<DType> {
    let dtype = array.dtype();
    Some(match (dtype.kind(), dtype.itemsize()) {
        _ if dtype.is_native_byteorder() == Some(false) => return None,
        (b'b', 1) => DType::Bool,
        (b'u', 1) => DType::U8,
        (b'u', 2) => DType::U16,
        (b'u', 4) => DType::U32,
        (b'u', 8) => DType::U64,
        (b'i', 1) => DType::I8,
        (b'i', 2) => DType::I16,
        (b'i', 4) => DType::I32,
        (b'i', 8) => DType::I64,
        (b'f', 2) => DType::F16,
        (b'f', 4) => DType::F32,
        (b'f', 8) => DType::F64,
        _ => return None,
    })
}

/// The content of a `bytes`. A large one is shared, since it never changes.
pub(crate) fn to_bytes(object: &Bound<'_, PyAny>) -> Result<Bytes> {
    let bytes: PyBackedBytes = object.extract().map_err(PyErr::from)?;
    Ok(if bytes.len() < 64 << 10 {
        Bytes::copy_from_slice(&bytes)
    } else {
        Bytes::from_owner(bytes)
    })
}

pub(crate) fn is_list(object: &Bound<'_, PyAny>) -> bool {
    object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>()
}

/// A number, or nested lists of numbers or arrays, in the narrowest of `bool`, `int64`, `uint64` and
/// `float64` that holds them all.
pub(crate) fn literal_tensor(object: &Bound<'_, PyAny>) -> Result<Tensor> {
    let mut literal = Literal::default();
    let shape = literal.add(object, 0)?;
    let Literal { numbers, has_floats, has_integers } = literal;
    fn all<T: TryFrom<i128>>(numbers: &[Number]) -> Option<Vec<T>> {
        numbers.iter().map(|number| number.as_int()?.try_into().ok()).collect()
    }
    Ok(if has_floats || numbers.is_empty() {
        Tensor::from_vec(shape, numbers.iter().map(|number| number.as_f64()).collect())?
    } else if let Some(signed) = all::<i64>(&numbers) {
        Tensor::from_vec(shape, signed)?.cast(if has_integers {
            DType::I64
        } else {
            DType::Bool
        })?
    } else {
        let misfit = || Failure::invalid("the whole numbers do not fit 64 bits");
        Tensor::from_vec(shape, all::<u64>(&numbers).ok_or_else(misfit)?)?
    })
}

#[derive(Default)]
struct Literal {
    numbers: Vec<Number>,
    has_floats: bool,
    has_integers: bool,
}

impl Literal {
    /// Adds an object's numbers, and gives its shape.
    fn add(&mut self, object: &Bound<'_, PyAny>, depth: usize) -> Result<Vec<usize>> {
        if object.is_instance_of::<PyInt>() {
            self.has_integers |= !object.is_instance_of::<PyBool>();
            self.numbers.push(Number::Int(object.extract()?));
        } else if object.is_instance_of::<PyFloat>() {
            self.has_floats = true;
            self.numbers.push(Number::Float(object.extract()?));
        } else if object.is_none() {
            return Err(Failure::invalid("a tensor cannot hold None"));
        } else if !is_list(object) {
            let tensor = to_tensor(object)?;
            self.has_floats |= tensor.dtype().is_float();
            self.has_integers |= tensor.dtype().is_integer();
            self.numbers.extend(tensor.numbers());
            return Ok(tensor.shape().to_vec());
        } else if depth == MAX_RANK {
            return Err(Failure::invalid(format!("lists nest at most {MAX_RANK} deep")));
        } else {
            let (mut length, mut inner) = (0, None);
            for item in object.try_iter()? {
                let shape = self.add(&item?, depth + 1)?;
                if *inner.get_or_insert_with(|| shape.clone()) != shape {
                    return Err(Failure::invalid("the lists of a tensor differ in length"));
                }
                length += 1;
            }
            return Ok([vec![length], inner.unwrap_or_default()].concat());
        }
        Ok(Vec::new())
    }
}

/// Copies a tensor into a new array. NumPy has no `bfloat16`, so that becomes `float32`.
pub(crate) fn to_array<'py>(py: Python<'py>, tensor: &Tensor) -> Result<Bound<'py, PyAny>> {
    let dtype = if tensor.dtype() == DType::BF16 { DType::F32 } else { tensor.dtype() };
    new_array(py, tensor.cast(dtype)?.data(), tensor.shape(), dtype.name())
}

/// An array with a copy of these elements.
pub(crate) fn new_array<'py>(
    py: Python<'py>,
    data: &[u8],
    shape: &[usize],
    dtype: &str,
) -> Result<Bound<'py, PyAny>> {
    array_over(PyByteArray::new(py, data).as_any(), shape, dtype)
}

/// An array whose elements are the bytes of an object.
pub(crate) fn array_over<'py>(
    buffer: &Bound<'py, PyAny>,
    shape: &[usize],
    dtype: &str,
) -> Result<Bound<'py, PyAny>> {
    static NDARRAY: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    Ok(NDARRAY.import(buffer.py(), "numpy", "ndarray")?.call1((shape, dtype, buffer))?)
}
