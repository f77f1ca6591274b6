//! Counts of requests and bytes.

use std::ops::Sub;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What a store and its clones have been asked to do. Subtract two readings to cost an operation.
///
/// Failed requests count, but their bytes do not. A request counts once however many retries,
/// upload parts or listing pages it took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Reads of an object, a range or a size.
    pub reads: u64,
    /// Bytes fetched, with the gaps between coalesced ranges.
    pub bytes_read: u64,
    /// Writes of an object.
    pub writes: u64,
    /// Bytes stored.
    pub bytes_written: u64,
    /// Listings.
    pub lists: u64,
    /// Deletions.
    pub deletes: u64,
}

impl Stats {
    /// Requests of every sort.
    pub fn requests(&self) -> u64 {
        self.reads + self.writes + self.lists + self.deletes
    }
}

impl Sub for Stats {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            reads: self.reads.saturating_sub(earlier.reads),
            bytes_read: self.bytes_read.saturating_sub(earlier.bytes_read),
            writes: self.writes.saturating_sub(earlier.writes),
            bytes_written: self.bytes_written.saturating_sub(earlier.bytes_written),
            lists: self.lists.saturating_sub(earlier.lists),
            deletes: self.deletes.saturating_sub(earlier.deletes),
        }
    }
}

#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) reads: Counter,
    pub(crate) bytes_read: Counter,
    pub(crate) writes: Counter,
    pub(crate) bytes_written: Counter,
    pub(crate) lists: Counter,
    pub(crate) deletes: Counter,
}

impl Counters {
    pub(crate) fn read(&self) -> Stats {
        Stats {
            reads: self.reads.0.load(Relaxed),
            bytes_read: self.bytes_read.0.load(Relaxed),
            writes: self.writes.0.load(Relaxed),
            bytes_written: self.bytes_written.0.load(Relaxed),
            lists: self.lists.0.load(Relaxed),
            deletes: self.deletes.0.load(Relaxed),
        }
    }
}

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }
}
