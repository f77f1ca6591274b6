//! Reads that go through the disk cache.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};

use super::Store;
use crate::cache::{Cache, Found};
use crate::objects::MAX_REQUESTS;
use crate::ranges;

/// The bytes of one read, and the ranges of the object that came from the store.
type Pieced = (Bytes, Vec<Range<u64>>);

impl Store {
    /// Like [`get_ranges`](Self::get_ranges), through the disk cache if there is one. No other read
    /// uses the cache, and this is only for a path that will never name other bytes.
    ///
    /// It gives what `check` makes of the bytes. Those that `check` refuses are not cached, and if
    /// any of them came from the cache, they are dropped and `check` gets the store's instead.
    #[doc(hidden)]
    pub async fn get_immutable<T, E>(
        &self,
        path: &str,
        ranges: &[Range<u64>],
        check: impl Fn(Vec<Bytes>) -> Result<T, E>,
    ) -> io::Result<Result<T, E>> {
        let Some(cache) = &self.1 else { return Ok(check(self.get_ranges(path, ranges).await?)) };
        self.check("read", path)?;
        ranges.iter().try_for_each(|range| self.check_range(path, range))?;
        let (reads, read_of) = ranges::coalesce(ranges);
        let pieced: Vec<Pieced> = futures::stream::iter(reads.clone())
            .map(|read| self.piece_together(cache, path, read))
            .buffered(MAX_REQUESTS)
            .try_collect()
            .await?;
        let (bytes, fetched): (Vec<_>, Vec<_>) = pieced.into_iter().unzip();
        let has_cached = |at: &usize| fetched[*at] != std::slice::from_ref(&reads[*at]);
        let cached: Vec<_> = (0..reads.len()).filter(has_cached).collect();

        match check(ranges::cut(ranges, &reads, &read_of, &bytes)) {
            Ok(value) => {
                for ((read, bytes), fetched) in reads.iter().zip(&bytes).zip(&fetched) {
                    if !fetched.is_empty() {
                        cache.keep(path, read.start, bytes.clone());
                    }
                }
                return Ok(Ok(value));
            }
            Err(refusal) if cached.is_empty() => return Ok(Err(refusal)),
            Err(_) => {}
        }
        // The bytes between ranges are cached unchecked, so the store's damage can get this far.
        for at in cached {
            let forgotten = cache.forget(path, reads[at].clone()).await;
            forgotten.map_err(|cause| self.failed("read", path, &cause))?;
        }
        Ok(check(self.get_ranges(path, ranges).await?))
    }

    /// This store, with its connections and [`Stats`](crate::Stats), but reading past the cache.
    #[doc(hidden)]
    pub fn without_cache(&self) -> Self {
        Self(self.0.clone(), None)
    }

    /// Waits until the disk cache has what earlier reads gave it, for it is written behind them.
    pub async fn flush_cache(&self) {
        if let Some(cache) = &self.1 {
            cache.flush().await;
        }
    }

    async fn piece_together(
        &self,
        cache: &Arc<Cache>,
        path: &str,
        read: Range<u64>,
    ) -> io::Result<Pieced> {
        let found = cache.find(path, read.clone()).await;
        let Found { mut bytes, gaps } = found.map_err(|cause| self.failed("read", path, &cause))?;
        if bytes.is_empty() {
            return Ok((self.read(path, Some(read)).await?, gaps));
        }
        let fetched =
            try_join_all(gaps.iter().map(|gap| self.read(path, Some(gap.clone())))).await?;
        for (gap, fetched) in gaps.iter().zip(&fetched) {
            bytes[(gap.start - read.start) as usize..][..fetched.len()].copy_from_slice(fetched);
        }
        let counters = &self.0.counters;
        counters.cache_hits.add(gaps.is_empty().into());
        counters.bytes_from_cache.add(bytes.len() - fetched.iter().map(Bytes::len).sum::<usize>());
        Ok((bytes.into(), gaps))
    }
}
