//! Shares a memory limit so that a step which can spill never fails for what another holds.
//!
//! In DataFusion's own pools, sorts may take everything, and then none has room to merge what it
//! must spill.

use std::{
    fmt,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use datafusion::{
    common::resources_err,
    execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation},
};

use crate::error::DfResult;

/// Steps that cannot spill get up to half of the limit. Of what they leave, one half is split evenly
/// among the steps that can, and the other among the sorts' merges.
#[derive(Debug, Default)]
pub(super) struct Pool {
    limit: usize,
    fixed: Class,
    spilling: Class,
    merging: Class,
    /// The most that one of the running sorts has held. A sort must merge its rows in order to spill
    /// them, so a merge may have this much though the shares have shrunk since.
    fullest_sort: AtomicUsize,
}

#[derive(Debug, Default)]
struct Class {
    members: AtomicUsize,
    bytes: AtomicUsize,
}

impl Pool {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// The class of a consumer that makes do with less when it is refused.
    fn yielding(&self, consumer: &MemoryConsumer) -> Option<&Class> {
        // The merge join spills too, though it does not say so.
        match consumer.can_spill() || consumer.name().starts_with("SMJStream") {
            true => Some(&self.spilling),
            false => is_merge(consumer).then_some(&self.merging),
        }
    }

    /// The most that a consumer which yields may hold.
    fn share(&self, consumer: &MemoryConsumer) -> usize {
        let half = self.limit.saturating_sub(self.fixed.bytes.load(Relaxed)) / 2;
        let merges = self.merging.members.load(Relaxed).max(1);
        match is_merge(consumer) {
            true => (half / merges).max(self.fullest_sort.load(Relaxed)),
            // A merge outlives its sort, and leaves the other sorts no more room to merge in.
            false => half / self.spilling.members.load(Relaxed).max(merges),
        }
    }

    fn class(&self, consumer: &MemoryConsumer) -> &Class {
        self.yielding(consumer).unwrap_or(&self.fixed)
    }
}

fn is_merge(consumer: &MemoryConsumer) -> bool {
    consumer.name().starts_with("ExternalSorterMerge")
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "cenote"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.class(consumer).members.fetch_add(1, Relaxed);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        let was_last = self.class(consumer).members.fetch_sub(1, Relaxed) == 1;
        if was_last && is_merge(consumer) {
            self.fullest_sort.store(0, Relaxed);
        }
    }

    fn grow(&self, reservation: &MemoryReservation, more: usize) {
        self.class(reservation.consumer()).bytes.fetch_add(more, Relaxed);
        if reservation.consumer().name().starts_with("ExternalSorter[") {
            self.fullest_sort.fetch_max(reservation.size().saturating_add(more), Relaxed);
        }
    }

    fn shrink(&self, reservation: &MemoryReservation, less: usize) {
        self.class(reservation.consumer()).bytes.fetch_sub(less, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, more: usize) -> DfResult<()> {
        let fixed = self.fixed.bytes.load(Relaxed);
        let fits = match self.yielding(reservation.consumer()) {
            // It holds a batch of each partition, and no more.
            None if reservation.consumer().name().starts_with("SortPreservingMerge") => true,
            None => fixed.saturating_add(more) <= self.limit / 2,
            // It has nothing to spill, and what it asks for is one batch that it holds already.
            Some(_) if reservation.size() == 0 => more <= self.limit,
            Some(_) => {
                reservation.size().saturating_add(more) <= self.share(reservation.consumer())
            }
        };
        if !fits {
            let consumer = reservation.consumer();
            if consumer.can_spill() {
                let (step, bytes) = (consumer.name(), reservation.size());
                tracing::info!(%step, bytes, "a query is at its memory limit, and spills to disk");
            }
            return resources_err!(
                "{} cannot have {more} more bytes",
                reservation.consumer().name()
            );
        }
        self.grow(reservation, more);
        Ok(())
    }

    fn reserved(&self) -> usize {
        let classes = [&self.fixed, &self.spilling, &self.merging];
        classes.iter().map(|class| class.bytes.load(Relaxed)).sum()
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} bytes", self.reserved(), self.limit)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    /// A sort's reservations for its rows and for its merge, named as DataFusion names them.
    fn sort(pool: &Arc<dyn MemoryPool>) -> (MemoryReservation, MemoryReservation) {
        let rows = MemoryConsumer::new("ExternalSorter[0]").with_can_spill(true).register(pool);
        (rows, MemoryConsumer::new("ExternalSorterMerge[0]").register(pool))
    }

    fn fill(reservation: &MemoryReservation) -> usize {
        while reservation.try_grow(1).is_ok() {}
        reservation.size()
    }

    #[test]
    fn a_sort_can_merge_its_rows_when_another_has_ended() {
        let pool: Arc<dyn MemoryPool> = Arc::new(Pool::new(1200));
        let ((ended, _merging), (rows, merge)) = (sort(&pool), sort(&pool));
        drop(ended);
        assert_eq!((fill(&rows), fill(&merge)), (300, 300));
    }

    #[test]
    fn a_sort_can_merge_its_rows_when_others_have_begun() {
        let pool: Arc<dyn MemoryPool> = Arc::new(Pool::new(1200));
        let (rows, merge) = sort(&pool);
        assert_eq!(fill(&rows), 600);
        let later = [sort(&pool), sort(&pool)];
        assert_eq!(fill(&merge), 600);

        drop((rows, merge, later));
        let next = [sort(&pool), sort(&pool)];
        assert_eq!(fill(&next[0].1), 300);
    }
}
