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
            false => consumer.name().starts_with("ExternalSorterMerge").then_some(&self.merging),
        }
    }

    fn class(&self, consumer: &MemoryConsumer) -> &Class {
        self.yielding(consumer).unwrap_or(&self.fixed)
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "cenote"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.class(consumer).members.fetch_add(1, Relaxed);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.class(consumer).members.fetch_sub(1, Relaxed);
    }

    fn grow(&self, reservation: &MemoryReservation, more: usize) {
        self.class(reservation.consumer()).bytes.fetch_add(more, Relaxed);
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
            Some(class) => {
                let share =
                    self.limit.saturating_sub(fixed) / 2 / class.members.load(Relaxed).max(1);
                reservation.size().saturating_add(more) <= share
            }
        };
        if !fits {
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
