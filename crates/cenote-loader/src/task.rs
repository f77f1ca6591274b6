//! Work on the I/O runtime that ends with its epoch.

use futures::{FutureExt, future::RemoteHandle};

/// Runs on the I/O runtime until it is done or the handle is dropped.
pub(crate) fn spawn<T: Send>(work: impl Future<Output = T> + Send + 'static) -> RemoteHandle<T> {
    let (task, handle) = work.remote_handle();
    cenote_store::runtime().spawn(task);
    handle
}
