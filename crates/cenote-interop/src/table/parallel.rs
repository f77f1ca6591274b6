//! Cuts a batch into parts of rows, and works on them on all cores.

use std::{num::NonZero, ops::Range, panic::resume_unwind, sync::LazyLock, thread};

use cenote_format::Result;

/// The threads that one writer can keep busy.
pub(super) static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get).min(16));

/// Consecutive parts of so many rows. Each is one row, or has at most `bytes` by `size_of`.
pub(super) fn parts(
    rows: usize,
    bytes: u64,
    size_of: impl Fn(Range<usize>) -> u64,
) -> Vec<Range<usize>> {
    let (mut parts, mut pending) = (Vec::new(), Vec::new());
    pending.extend((rows > 0).then_some(0..rows));
    while let Some(part) = pending.pop() {
        if part.len() == 1 || size_of(part.clone()) <= bytes {
            parts.push(part);
        } else {
            let middle = part.start.midpoint(part.end);
            pending.extend([middle..part.end, part.start..middle]);
        }
    }
    parts
}

/// Works on each part on a thread of its own. The results are in order, and so is the error.
pub(super) fn map<T: Send>(
    parts: &[Range<usize>],
    work: impl Fn(Range<usize>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let Some((first, others)) = parts.split_first() else { return Ok(Vec::new()) };
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for part in others {
            threads.push(thread::Builder::new().spawn_scoped(scope, || work(part.clone()))?);
        }
        let mut results = vec![work(first.clone())?];
        for thread in threads {
            results.push(thread.join().unwrap_or_else(|panic| resume_unwind(panic))?);
        }
        Ok(results)
    })
}
