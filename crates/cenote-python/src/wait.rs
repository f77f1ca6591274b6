//! Waiting without the GIL, and without missing Ctrl-C.

use std::{
    panic::resume_unwind,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use pyo3::prelude::*;
use tokio::sync::oneshot;

use crate::{
    callback::with_python,
    error::{Result, guarded},
    logging,
};

/// How long a signal may wait for its handler.
pub(crate) const SIGNAL_CHECK: Duration = Duration::from_millis(50);

/// Runs a future to its end while other Python threads run. An exception from a signal's handler,
/// such as `KeyboardInterrupt`, drops the future.
pub(crate) fn wait<T: Send>(
    py: Python<'_>,
    future: impl Future<Output = cenote::Result<T>> + Send,
) -> Result<T> {
    wait_with(py, || future, |_| Ok(()))
}

/// Like [`wait`] for the future that `start` makes, and calls `tick` whenever it checks for signals.
pub(crate) fn wait_with<T: Send, F: Future<Output = cenote::Result<T>>>(
    py: Python<'_>,
    start: impl FnOnce() -> F + Send,
    mut tick: impl FnMut(Python<'_>) -> Result<()> + Send,
) -> Result<T> {
    let run = move || {
        // The thread keeps its own time, since the runtime's timers are late when its cores are busy.
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let (mut future, mut checked) = (pin!(start()), Instant::now());
        loop {
            let step = async { future.as_mut().poll(&mut Context::from_waker(&waker)) };
            if let Poll::Ready(result) = cenote_store::runtime().block_on(step) {
                return Ok(result?);
            }
            thread::park_timeout(SIGNAL_CHECK);
            if checked.elapsed() >= SIGNAL_CHECK {
                with_python(|py| {
                    py.check_signals()?;
                    logging::deliver(py)?;
                    tick(py)
                })?;
                checked = Instant::now();
            }
        }
    };
    // A user's function may have called back in, on a thread that must hand its tasks on.
    let result = py.detach(|| guarded(|| tokio::task::block_in_place(run)));
    // What has been done must not be reported as a failure.
    if let Err(error) = logging::deliver(py) {
        error.write_unraisable(py, None);
    }
    result
}

/// Runs work that writes nothing on a thread of its own, so that even a step that never yields
/// cannot keep a signal waiting. Once this is dropped, the work stops at its next yield.
pub(crate) async fn apart<T: Send + 'static>(
    work: impl Future<Output = cenote::Result<T>> + Send + 'static,
) -> cenote::Result<T> {
    let (runtime, (_waiting, dropped)) = (cenote_store::runtime(), oneshot::channel::<()>());
    let until_dropped = async move {
        tokio::select! {
            result = work => result,
            _ = dropped => Err(cenote::Error::unavailable("it was interrupted")),
        }
    };
    let done = runtime.spawn_blocking(|| runtime.block_on(until_dropped)).await;
    done.unwrap_or_else(|stopped| resume_unwind(stopped.into_panic()))
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
