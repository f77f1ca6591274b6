//! Where an epoch's time went.

use std::{fmt, time::Duration};

use cenote_store::Stats;

/// What an epoch has delivered so far, and where its time went.
///
/// The consumer's thread is always in one of three states, so `consumer`, `waiting_for_store` and
/// `waiting_for_decoding` add up to [`EpochStats::elapsed`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EpochStats {
    /// Batches delivered.
    pub batches: u64,
    /// Rows in them.
    pub samples: u64,
    /// Rows left out of them as corrupt.
    pub skipped: u64,
    /// Time between batches, in the caller's own code.
    pub consumer: Duration,
    /// Time spent waiting for a batch that had not been read. A query's computed columns count here.
    pub waiting_for_store: Duration,
    /// Time spent waiting for a batch that had been read.
    pub waiting_for_decoding: Duration,
    /// Time that the threads spent decoding, transforming and collating, added up.
    pub decoding: Duration,
    /// The most that was reserved of the memory budget at once, in bytes, with the small rows kept.
    pub peak_memory: u64,
    /// What the source's store has done since the epoch began, for this and any other reader.
    pub store: Stats,
}

impl EpochStats {
    /// The time from its start to now, or to the call that found no more batches.
    pub fn elapsed(&self) -> Duration {
        self.consumer + self.waiting()
    }

    /// The time that the consumer waited for batches.
    pub fn waiting(&self) -> Duration {
        self.waiting_for_store + self.waiting_for_decoding
    }
}

/// As in `2.0% waiting for the store, 1.0% waiting for decoding, 97.0% in the consumer`.
impl fmt::Display for EpochStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = self.elapsed().max(Duration::from_nanos(1));
        let [store, decoding, consumer] =
            [self.waiting_for_store, self.waiting_for_decoding, self.consumer]
                .map(|part| 100.0 * part.div_duration_f64(all));
        write!(
            f,
            "{store:.1}% waiting for the store, {decoding:.1}% waiting for decoding, \
             {consumer:.1}% in the consumer"
        )
    }
}
