//! Work on all cores, with its results in order.

use std::{
    num::NonZero,
    sync::{Mutex, mpsc::sync_channel},
    thread,
};

use cenote_format::{Context, Error, Result};

/// One thread reads the file, which is enough for about so many that parse it.
const MAX_THREADS: usize = 16;
/// That of a main thread: parsers recurse on nested input.
const STACK_BYTES: usize = 8 << 20;

/// Gives `take` what `work` makes of each item, in order, until the first error.
pub(crate) fn map_in_order<T, R: Send>(
    items: impl Iterator<Item = Result<T>> + Send,
    work: impl Fn(T) -> Result<R> + Sync,
    mut take: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    let (items, work) = (&Mutex::new(items), &work);
    thread::scope(|scope| {
        let (queue, results) = sync_channel(2 * threads);
        for _ in 0..threads {
            let queue = queue.clone();
            let next = move || {
                // The lock is held until the result has its place in the queue.
                let mut items = items.lock().ok()?;
                let item = items.next()?;
                let (sender, receiver) = sync_channel::<Result<R>>(1);
                queue.send(receiver).ok().map(|()| (item, sender))
            };
            let run = move || {
                while let Some((item, sender)) = next() {
                    _ = sender.send(item.and_then(work));
                }
            };
            let builder = thread::Builder::new().stack_size(STACK_BYTES);
            builder.spawn_scoped(scope, run).within(|| "cannot start a thread")?;
        }
        drop(queue);
        let panicked = |_| Error::unavailable("a thread panicked, which is a bug in Cenote");
        results.into_iter().try_for_each(|result| take(result.recv().map_err(panicked)??))
    })
}
