//! Where the memory of batches comes from.

use std::{
    fmt,
    sync::{Arc, Weak},
};

use cenote_format::{Error, Result};
use parking_lot::Mutex;

/// What libtorch, XLA and TensorFlow ask of memory that they take without a copy.
const ALIGNMENT: usize = 64;
/// The system's allocator reuses smaller blocks well by itself.
const MIN_RECYCLED: usize = 64 << 10;
/// Bounds what stays allocated after a caller drops many batches at once.
const MAX_IDLE: usize = 8;

/// Supplies the buffers that workers decode into, such as a framework's pinned memory.
///
/// A batch owns its buffers, and the loader never touches one again. To recycle a buffer, take it
/// back when it is dropped, as [`Heap`] does.
pub trait Allocator: Send + Sync + 'static {
    /// Memory for one column of one batch.
    type Buffer: AsRef<[u8]> + AsMut<[u8]> + Send + 'static;

    /// Gives exactly `len` bytes, whatever they hold. It is called from the workers.
    fn allocate(&self, len: usize) -> Result<Self::Buffer>;
}

/// A buffer, with the allocator's promise checked.
pub(crate) fn allocate<A: Allocator>(allocator: &A, len: usize) -> Result<A::Buffer> {
    let mut buffer = allocator.allocate(len)?;
    match buffer.as_mut().len() {
        given if given == len => Ok(buffer),
        given => Err(Error::invalid(format!("the allocator gave {given} bytes for {len}"))),
    }
}

type Idle = Mutex<Vec<Vec<u8>>>;

/// Ordinary memory, aligned to 64 bytes. A dropped buffer is used again, which saves the page
/// faults of a fresh one. Clones share their idle buffers.
#[derive(Clone, Default)]
pub struct Heap {
    idle: Arc<Idle>,
}

impl Heap {
    fn recycled(&self, len: usize) -> Option<Vec<u8>> {
        let mut idle = self.idle.lock();
        // Among equals, the one dropped last is the likeliest to be in a cache.
        let fitting = idle.iter().enumerate().rev().filter(|(_, memory)| memory.len() >= len);
        if let Some((place, _)) = fitting.min_by_key(|(_, memory)| memory.len()) {
            return Some(idle.remove(place));
        }
        // The new buffer replaces one that is too small, so that growing batches leave no trail.
        idle.pop();
        None
    }
}

impl Allocator for Heap {
    type Buffer = HeapBuffer;

    fn allocate(&self, len: usize) -> Result<HeapBuffer> {
        let (padded, is_large) = (len.saturating_add(ALIGNMENT - 1), len >= MIN_RECYCLED);
        let memory = match is_large.then(|| self.recycled(padded)).flatten() {
            Some(memory) => memory,
            None => zeroed(padded).inspect(|memory| prefer_huge_pages(memory))?,
        };
        let start = memory.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        let home = if is_large { Arc::downgrade(&self.idle) } else { Weak::new() };
        Ok(HeapBuffer { memory, start, len, home })
    }
}

impl fmt::Debug for Heap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Heap").field("idle", &self.idle.lock().len()).finish()
    }
}

/// Zeros, or an error where `vec!` would abort.
pub(crate) fn zeroed(len: usize) -> Result<Vec<u8>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| {
        Error::invalid(format!("{len} bytes do not fit in memory; use a smaller batch or size"))
    })
}

/// Faulting a new batch in by small pages takes a tenth as long as decoding into it.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub(crate) fn prefer_huge_pages(memory: &[u8]) {
    const HUGE_PAGE: usize = 2 << 20;
    let aligned = memory.get(memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE..).unwrap_or(&[]);
    let len = aligned.len() / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: the range lies in `memory`, and this advice changes no byte. It may be refused.
        unsafe { libc::madvise(aligned.as_ptr().cast_mut().cast(), len, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn prefer_huge_pages(_: &[u8]) {}

/// A buffer from a [`Heap`], to which it returns when dropped.
pub struct HeapBuffer {
    memory: Vec<u8>,
    start: usize,
    len: usize,
    home: Weak<Idle>,
}

impl AsRef<[u8]> for HeapBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.memory[self.start..][..self.len]
    }
}

impl AsMut<[u8]> for HeapBuffer {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..][..self.len]
    }
}

impl Drop for HeapBuffer {
    fn drop(&mut self) {
        if let Some(home) = self.home.upgrade() {
            let mut idle = home.lock();
            if idle.len() < MAX_IDLE {
                idle.push(std::mem::take(&mut self.memory));
            }
        }
    }
}

impl fmt::Debug for HeapBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HeapBuffer({} bytes)", self.len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_buffer_is_used_again_and_a_held_one_is_not() {
        let heap = Heap::default();
        let mut first = heap.allocate(1 << 20).unwrap();
        first.as_mut()[0] = 1;
        let second = heap.allocate(1 << 20).unwrap();
        assert_eq!(second.as_ref()[0], 0);
        drop(first);
        let shorter = heap.allocate(1 << 19).unwrap();
        assert_eq!((shorter.as_ref()[0], shorter.as_ref().len()), (1, 1 << 19));
    }

    #[test]
    fn idle_buffers_are_bounded() {
        let heap = Heap::default();
        for size in 1..20 {
            heap.allocate(size * MIN_RECYCLED).unwrap();
        }
        assert_eq!(heap.idle.lock().len(), 1);
        drop((0..20).map(|_| heap.allocate(MIN_RECYCLED).unwrap()).collect::<Vec<_>>());
        assert_eq!(heap.idle.lock().len(), MAX_IDLE);
    }

    #[test]
    fn buffers_are_aligned_and_an_absurd_one_is_an_error() {
        for len in [0, 1, 100, MIN_RECYCLED] {
            let buffer = Heap::default().allocate(len).unwrap();
            assert_eq!(buffer.as_ref().as_ptr().addr() % ALIGNMENT, 0);
        }
        assert!(Heap::default().allocate(usize::MAX).is_err());
    }
}
