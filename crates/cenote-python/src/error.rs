//! Errors and panics as Python exceptions, and exceptions as errors.

use std::{
    any::Any,
    error::Error as _,
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
};

use cenote::{Error, ErrorKind, ErrorPlace, Setting};
use pyo3::{exceptions::PyException, prelude::*};

/// What every function that Python calls returns. `?` takes Cenote's errors and PyO3's.
pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

/// What becomes an exception.
#[derive(Debug)]
pub(crate) enum Failure {
    Cenote(Error),
    Python(PyErr),
    Panic(String),
}

impl Failure {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Error::invalid(message).into()
    }

    pub(crate) fn of_panic(payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        Self::Panic(text.unwrap_or("a panic").to_owned())
    }

    /// Puts a column or a row before the message. A Python exception becomes the cause.
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        match self {
            Self::Panic(text) => Self::Panic(format!("{place}: {text}")),
            other => Error::from(other).within(place).into(),
        }
    }
}

/// Runs code that [`wait`](crate::wait::wait) does not, so that a panic is an `InternalError`.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(Failure::of_panic(&*panic)))
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Cenote(error)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl From<std::convert::Infallible> for Failure {
    fn from(never: std::convert::Infallible) -> Self {
        match never {}
    }
}

/// For a callback that Rust calls. The exception comes back as the `__cause__` of the one raised.
impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Cenote(error) => error,
            Failure::Python(error) => Error::invalid(error.to_string()).with_source(error),
            Failure::Panic(text) => Error::unsupported(internal(&text)),
        }
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        Python::attach(|py| match failure {
            Failure::Python(error) => error,
            Failure::Panic(text) => exception(py, "InternalError", internal(&text)),
            Failure::Cenote(error) => {
                let mut sources = std::iter::successors(error.source(), |&source| source.source());
                let cause = sources.find_map(|source| source.downcast_ref::<PyErr>());
                match cause.map(|cause| cause.clone_ref(py)) {
                    Some(exit) if !exit.is_instance_of::<PyException>(py) => exit,
                    cause => {
                        let raised =
                            exception(py, class_of(error.kind()), error.message_with(argument));
                        _ = describe(raised.value(py), &error);
                        if cause.is_some() {
                            raised.set_cause(py, cause);
                        }
                        raised
                    }
                }
            }
        })
    }
}

/// An option as a keyword argument.
pub(crate) fn argument(setting: &Setting) -> String {
    let name = match &*setting.name {
        "type" => "types",
        "column" => "columns",
        name => name,
    };
    let Some(value) = &setting.value else { return format!("{name}=") };
    let is_by_column = matches!(name, "types" | "columns" | "follow" | "num_classes");
    match value.rsplit_once('=').filter(|_| is_by_column) {
        Some((column, "")) if name == "follow" => format!("{name}={{{column:?}: None}}"),
        Some((column, count)) if name == "num_classes" => format!("{name}={{{column:?}: {count}}}"),
        Some((column, given)) => format!("{name}={{{column:?}: {given:?}}}"),
        None if value.parse::<u64>().is_ok() => format!("{name}={value}"),
        None => format!("{name}={value:?}"),
    }
}

/// Gives an exception the places of its error as attributes.
fn describe(exception: &Bound<'_, PyAny>, error: &Error) -> PyResult<()> {
    for place in error.places() {
        match place {
            ErrorPlace::Column(name) => exception.setattr("column", name)?,
            ErrorPlace::Row(number) => exception.setattr("row", number)?,
            ErrorPlace::RowId(id) => exception.setattr("row_id", id.0)?,
            ErrorPlace::Object(path) | ErrorPlace::Damaged(path) => {
                exception.setattr("path", path)?
            }
            ErrorPlace::Query { line, column } => exception.setattr("position", (line, column))?,
            _ => {}
        }
    }
    Ok(())
}

fn internal(panic: &str) -> String {
    format!("a fault in Cenote itself: {panic}")
}

fn class_of(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::NotFound => "NotFoundError",
        ErrorKind::InvalidInput => "InvalidInputError",
        ErrorKind::Conflict => "ConflictError",
        ErrorKind::Corrupt => "CorruptError",
        ErrorKind::Unsupported => "UnsupportedError",
        ErrorKind::Unavailable => "UnavailableError",
        ErrorKind::OutcomeUnknown => "OutcomeUnknownError",
        _ => "Error",
    }
}

fn exception(py: Python<'_>, class: &str, message: String) -> PyErr {
    let made =
        py.import("cenote._errors").and_then(|errors| errors.call_method1(class, (message,)));
    made.map_or_else(|error| error, PyErr::from_value)
}
