//! Rows through the Arrow C stream interface.

use std::{ffi::CStr, sync::Arc};

use arrow::{
    array::{RecordBatch, RecordBatchIterator},
    error::ArrowError,
    ffi_stream::FFI_ArrowArrayStream,
};
use cenote::{Error, RowSource};
use futures::{StreamExt, TryStreamExt, stream};
use pyo3::{exceptions::PyKeyboardInterrupt, prelude::*, types::PyCapsule};

use crate::{callback::with_python, error::Failure, wait::wait};

pub(crate) const CAPSULE: &CStr = c"arrow_array_stream";

/// Rows as Arrow's batches, any number of times.
#[pyclass(frozen, module = "cenote._cenote")]
pub(crate) struct Batches {
    batches: cenote::arrow::Batches,
    read: Option<Vec<RecordBatch>>,
}

impl Batches {
    pub(crate) async fn new(source: Arc<dyn RowSource>, at_once: bool) -> cenote::Result<Self> {
        let batches = cenote::arrow::Batches::new(source).await?;
        let read = if at_once { Some(batches.stream().try_collect().await?) } else { None };
        Ok(Self { batches, read })
    }
}

#[pymethods]
impl Batches {
    /// The interface lets a requested schema be ignored.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        _ = requested_schema;
        let mut batches = match self.read.clone() {
            Some(read) => stream::iter(read).map(Ok).boxed(),
            None => self.batches.stream(),
        };
        let next = move || {
            // The consumer may hold the GIL, which a user's function in the query needs.
            let batch = with_python(|py| wait(py, batches.try_next()));
            batch.map_err(for_consumer).transpose()
        };
        let reader = RecordBatchIterator::new(std::iter::from_fn(next), self.batches.schema());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), CAPSULE)
    }
}

/// The interface carries only a C string, so Ctrl-C is signalled again.
fn for_consumer(failure: Failure) -> ArrowError {
    if let Failure::Python(error) = &failure {
        _ = with_python(|py| match error.is_instance_of::<PyKeyboardInterrupt>(py) {
            true => Ok(_ = py.import("_thread")?.call_method0("interrupt_main")?),
            false => Ok(()),
        });
    }
    ArrowError::ExternalError(Error::from(failure).to_string().replace('\0', "\\0").into())
}
