//! Lets several threads write to their own parts of one buffer.
#![allow(unsafe_code)]

use std::{ptr::NonNull, sync::Arc};

/// Keeps a buffer in place, and out of everyone's reach, while its bytes are lent out.
struct Lent<B>(NonNull<B>);

// SAFETY: it owns the `B` as a `Box` would.
unsafe impl<B: Send> Send for Lent<B> {}
// SAFETY: a shared reference gives no access to the `B`.
unsafe impl<B: Send> Sync for Lent<B> {}

impl<B> Drop for Lent<B> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a `Box`, and every `Slots` that borrowed from it is gone.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// A `&mut [u8]` into a buffer, which keeps that buffer alive.
pub(crate) struct Slots<B> {
    owner: Arc<Lent<Option<B>>>,
    bytes: NonNull<[u8]>,
}

// SAFETY: no other `Slots` overlaps `bytes`, and whichever is the last may drop the `B`.
unsafe impl<B: Send> Send for Slots<B> {}

impl<B: AsMut<[u8]>> Slots<B> {
    /// All of a buffer.
    pub(crate) fn new(buffer: B) -> Self {
        let mut owner = Lent(NonNull::from(Box::leak(Box::new(Some(buffer)))));
        // SAFETY: nothing else refers to the buffer, and nothing touches it again until every
        // `Slots` is gone, so this borrow holds for as long as they do.
        let bytes = unsafe { owner.0.as_mut() }.as_mut().map_or(&mut [][..], B::as_mut).into();
        Self { owner: Arc::new(owner), bytes }
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: `owner` keeps the bytes alive, and `split_off` keeps them ours alone.
        unsafe { self.bytes.as_mut() }
    }

    /// Gives the first `len` bytes away.
    pub(crate) fn split_off(&mut self, len: usize) -> Self {
        let (front, rest) = self.bytes().split_at_mut(len);
        let (front, rest) = (NonNull::from(front), NonNull::from(rest));
        self.bytes = rest;
        Self { owner: Arc::clone(&self.owner), bytes: front }
    }

    /// The buffer, if no other part of it is left.
    pub(crate) fn into_buffer(self) -> Option<B> {
        let mut owner = Arc::into_inner(self.owner)?;
        // SAFETY: this was the last `Slots`, so the borrow has ended.
        unsafe { owner.0.as_mut() }.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_fill_a_buffer_that_holds_its_bytes_inline() {
        let mut rest = Slots::new([0u8; 6]);
        std::thread::scope(|scope| {
            for value in 1..=3 {
                let mut part = rest.split_off(2);
                scope.spawn(move || part.bytes().fill(value));
            }
        });
        assert_eq!(rest.into_buffer(), Some([1, 1, 2, 2, 3, 3]));
    }

    #[test]
    fn the_buffer_is_withheld_while_a_part_is_out() {
        let mut rest = Slots::new(vec![0u8; 4]);
        let mut part = rest.split_off(1);
        assert_eq!(rest.into_buffer(), None);
        part.bytes()[0] = 9;
        assert_eq!(part.into_buffer(), Some(vec![9, 0, 0, 0]));
    }
}
