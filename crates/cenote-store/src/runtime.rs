//! The runtime that does the I/O, and the ways to reach it from any executor.

use std::cell::Cell;
use std::io;
use std::panic::resume_unwind;

use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};
use tokio::task::{AbortHandle, JoinError};

use crate::process::{PerProcess, descriptor_share};

/// That of a main thread, since [`block_on`] stands in for one.
const STACK_BYTES: usize = 8 << 20;

thread_local! {
    static IS_OURS: Cell<bool> = const { Cell::new(false) };
}

/// The runtime that all stores share. It starts on first use, and again in a forked child.
///
/// # Panics
/// If the operating system cannot start its threads.
#[doc(hidden)]
pub fn runtime() -> &'static Runtime {
    static RUNTIME: PerProcess<Runtime> = PerProcess::new();
    RUNTIME.get_or_init(|| {
        Builder::new_multi_thread()
            .thread_name("cenote-io")
            .thread_stack_size(STACK_BYTES)
            // Each blocking thread may hold a file open.
            .max_blocking_threads(descriptor_share().clamp(16, 512))
            .on_thread_start(|| IS_OURS.set(true))
            .enable_all()
            .build()
            .expect("the operating system refused to start Cenote's I/O threads")
    })
}

/// Runs a future to its end on the stores' runtime, from a plain thread or from inside any tokio runtime.
pub fn block_on<F: Future + Send>(future: F) -> F::Output
where
    F::Output: Send,
{
    let run = || runtime().block_on(future);
    match Handle::try_current() {
        Err(_) => run(),
        // Our own worker hands its tasks on, for the future may be waiting for them.
        Ok(handle) if IS_OURS.get() && handle.runtime_flavor() == RuntimeFlavor::MultiThread => {
            tokio::task::block_in_place(run)
        }
        // `block_in_place` panics in a current-thread runtime and in a `LocalSet`.
        Ok(_) => std::thread::scope(|scope| {
            std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, run)
                .expect("the operating system refused to start a thread")
                .join()
                .unwrap_or_else(|panic| resume_unwind(panic))
        }),
    }
}

/// Runs work that ends even if the caller stops waiting, as a write must so that it cleans up.
pub(crate) async fn detached<T: Send + 'static>(
    work: impl Future<Output = io::Result<T>> + Send + 'static,
) -> io::Result<T> {
    joined(runtime().spawn(work).await)
}

/// Runs work that stops when the caller stops waiting.
pub(crate) async fn cancellable<T: Send + 'static>(
    work: impl Future<Output = io::Result<T>> + Send + 'static,
) -> io::Result<T> {
    struct AbortOnDrop(AbortHandle);
    impl Drop for AbortOnDrop {
        fn drop(&mut self) {
            self.0.abort();
        }
    }
    let task = runtime().spawn(work);
    let _guard = AbortOnDrop(task.abort_handle());
    joined(task.await)
}

/// Runs work that waits for a disk.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    joined(runtime().spawn_blocking(work).await)
}

fn joined<T>(result: Result<io::Result<T>, JoinError>) -> io::Result<T> {
    result.unwrap_or_else(|error| Err(io::Error::other(error.to_string())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip() -> i32 {
        block_on(async {
            tokio::task::yield_now().await;
            cancellable(blocking(|| Ok(7))).await.unwrap()
        })
    }

    #[test]
    fn block_on_works_from_every_kind_of_thread() {
        assert_eq!(round_trip(), 7);
        assert_eq!(block_on(async { round_trip() }), 7);
        assert_eq!(futures::executor::block_on(async { round_trip() }), 7);
        assert_eq!(block_on(blocking(|| Ok(round_trip()))).unwrap(), 7);
        for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
            let theirs = builder.build().unwrap();
            assert_eq!(theirs.block_on(theirs.spawn(async { round_trip() })).unwrap(), 7);
            assert_eq!(tokio::task::LocalSet::new().block_on(&theirs, async { round_trip() }), 7);
        }
    }

    #[test]
    fn block_on_in_every_worker_at_once_does_not_deadlock() {
        let tasks = (0..2 * runtime().metrics().num_workers())
            .map(|_| runtime().spawn(async { round_trip() }));
        let results = block_on(futures::future::try_join_all(tasks)).unwrap();
        assert!(results.iter().all(|&result| result == 7));
    }
}
