//! The bridge from async callers to the plain, blocking code of the formats.

use std::{
    num::NonZero,
    sync::{Mutex, MutexGuard, PoisonError},
    thread::Scope,
};

use cenote_format::{Context, Error, Result};
use tokio::sync::oneshot;

/// That of a main thread: parsers recurse on nested input.
const STACK_BYTES: usize = 8 << 20;

/// Starts a thread that nobody waits for. It must end when its channels close.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let builder = std::thread::Builder::new().name("cenote-interop".into()).stack_size(STACK_BYTES);
    builder.spawn(work).map(drop).within(|| "cannot start a thread")
}

/// Starts a thread that `scope` waits for.
pub(crate) fn spawn_in<'s>(
    scope: &'s Scope<'s, '_>,
    work: impl FnOnce() + Send + 's,
) -> Result<()> {
    let builder = std::thread::Builder::new().name("cenote-interop".into()).stack_size(STACK_BYTES);
    builder.spawn_scoped(scope, work).map(drop).within(|| "cannot start a thread")
}

/// Runs blocking work on a thread of its own, and waits for it on any executor.
pub(crate) async fn run<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = oneshot::channel();
    spawn(move || drop(sender.send(work())))?;
    receiver.await.map_err(|_| panicked())?
}

/// How many threads keep the cores busy while some of them wait for a disk, or for a network.
pub(crate) fn workers(is_remote: bool) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    if is_remote { cores.max(64) } else { 2 * cores }
}

/// Visits every item, in parallel and in any order. It is for a first pass over many small files.
pub(crate) fn for_each<T: Send>(
    items: impl Iterator<Item = T> + Send,
    is_remote: bool,
    visit: impl Fn(T) + Sync,
) {
    let items = Mutex::new(items);
    let work = || std::iter::from_fn(|| lock(&items).next()).for_each(&visit);
    std::thread::scope(|scope| {
        for _ in 1..workers(is_remote) {
            // With fewer threads the work is still done.
            let _ = spawn_in(scope, work);
        }
        work();
    });
}

/// The error for a thread that ended without its result.
pub fn panicked() -> Error {
    Error::unavailable("a thread panicked, which is a bug in Cenote")
}

/// Locks state that stays usable after a panic, which is reported on its own.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
