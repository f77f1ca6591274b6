//! Calls into Python from the loader's threads.

use std::{
    error::Error as _,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use cenote::Error;
use pyo3::prelude::*;

use crate::{
    callback::with_python,
    error::{Failure, Result},
};

/// Lets one epoch's threads call Python, until that epoch ends.
#[derive(Clone, Default)]
pub(super) struct Gate {
    is_closed: Arc<AtomicBool>,
}

impl Gate {
    pub(super) fn close(&self) {
        self.is_closed.store(true, Relaxed);
    }

    /// An exception travels as the error's source. A `CorruptError` is one that may be skipped.
    pub(super) fn call<T>(&self, call: impl FnOnce(Python<'_>) -> Result<T>) -> cenote::Result<T> {
        if self.is_closed.load(Relaxed) {
            return Err(Error::unavailable("the loader has stopped"));
        }
        let result = with_python(|py| {
            Ok(call(py).map_err(|failure| match failure {
                Failure::Python(raised) if is_corrupt(py, &raised).unwrap_or(false) => {
                    Error::corrupt(raised.to_string()).with_source(raised)
                }
                other => other.into(),
            }))
        });
        result?
    }
}

fn is_corrupt(py: Python<'_>, raised: &PyErr) -> PyResult<bool> {
    Ok(raised.is_instance(py, &py.import("cenote._errors")?.getattr("CorruptError")?))
}

/// The exception that a function raised, with the row and the column as a note, or else the error.
pub(super) fn raised(py: Python<'_>, error: Error) -> Failure {
    let raised = error.source().and_then(|source| source.downcast_ref::<PyErr>());
    let places: Vec<String> = error.places().map(ToString::to_string).collect();
    let Some(raised) = raised.filter(|_| !places.is_empty()) else { return error.into() };
    _ = raised.add_note(py, format!("in the loader, at {}", places.join(": ")));
    raised.clone_ref(py).into()
}
