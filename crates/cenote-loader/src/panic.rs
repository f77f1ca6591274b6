//! Turns a panic into an error, so that the consumer hears of it and does not wait for ever.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
};

use cenote_format::{Error, Result};
use futures::FutureExt;

/// What a panic leaves half-written is never delivered, since its step fails.
pub(crate) fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(error(&*panic)))
}

pub(crate) async fn contained_async<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| Err(error(&*panic)))
}

fn error(panic: &(dyn Any + Send)) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Error::invalid(format!("a loader thread panicked: {text}"))
}
