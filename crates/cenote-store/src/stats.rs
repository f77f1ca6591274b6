//! Counts of requests and bytes.

use std::ops::Sub;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What a store and its clones have been asked to do. Subtract two readings to cost an operation.
///
/// Failed requests count, but their bytes do not. A request counts once however many retries,
/// hedges, upload parts or listing pages it took.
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
    /// Requests that repeated or resumed a read of an object or a range, after a fault.
    pub retries: u64,
    /// Second requests for reads that were slow.
    pub hedges: u64,
    /// Reads that the disk cache answered in full. They are not among `reads`.
    pub cache_hits: u64,
    /// Bytes that came from the disk cache. They are not among `bytes_read`.
    pub bytes_from_cache: u64,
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
            retries: self.retries.saturating_sub(earlier.retries),
            hedges: self.hedges.saturating_sub(earlier.hedges),
            cache_hits: self.cache_hits.saturating_sub(earlier.cache_hits),
            bytes_from_cache: self.bytes_from_cache.saturating_sub(earlier.bytes_from_cache),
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
    pub(crate) retries: Counter,
    pub(crate) hedges: Counter,
    pub(crate) cache_hits: Counter,
    pub(crate) bytes_from_cache: Counter,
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
            retries: self.retries.0.load(Relaxed),
            hedges: self.hedges.0.load(Relaxed),
            cache_hits: self.cache_hits.0.load(Relaxed),
            bytes_from_cache: self.bytes_from_cache.0.load(Relaxed),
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
