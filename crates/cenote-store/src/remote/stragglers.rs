//! Decides which slow reads get a second request, within a budget.

use std::collections::VecDeque;
use std::time::Duration;

/// Second requests ask for at most this many hundredths of the bytes, and of the requests.
const PERCENT: u64 = 3;
/// Saved-up budget is capped, so that a store which slows down as a whole gets no flood.
const MAX_SAVED_REQUESTS: u64 = 16;
const MAX_SAVED_BYTES: u64 = 64 << 20;
const MIN_WAIT: Duration = Duration::from_millis(50);
const MIN_SAMPLES: usize = 16;
const MAX_SAMPLES: usize = 64;
/// Up to 64 KiB, and then each four times the last.
const SIZE_CLASSES: usize = 8;

#[derive(Default)]
pub(super) struct Stragglers {
    /// How long the latest reads of each size took.
    recent: [VecDeque<Duration>; SIZE_CLASSES],
    /// Both in hundredths.
    saved_requests: u64,
    saved_bytes: u64,
}

fn class(bytes: u64) -> usize {
    let bits = u64::BITS - (bytes.saturating_sub(1) >> 16).leading_zeros();
    (bits.div_ceil(2) as usize).min(SIZE_CLASSES - 1)
}

impl Stragglers {
    pub(super) fn note_read(&mut self, bytes: u64, took: Duration) {
        let recent = &mut self.recent[class(bytes)];
        recent.truncate(MAX_SAMPLES - 1);
        recent.push_front(took);
        self.saved_requests = (self.saved_requests + PERCENT).min(100 * MAX_SAVED_REQUESTS);
        self.saved_bytes = (self.saved_bytes + PERCENT * bytes).min(100 * MAX_SAVED_BYTES);
    }

    /// When a read of this size becomes a straggler: twice the time that nine in ten stay under.
    pub(super) fn patience(&self, bytes: u64) -> Option<Duration> {
        let recent = self.recent[class(bytes)..].iter().find(|times| times.len() >= MIN_SAMPLES)?;
        let mut times = Vec::from(recent.clone());
        Some(MIN_WAIT.max(2 * *times.select_nth_unstable(recent.len() * 9 / 10).1))
    }

    /// Pays for a second request of this size, if the budget allows.
    pub(super) fn spend(&mut self, bytes: u64) -> bool {
        let affordable = self.saved_requests >= 100 && self.saved_bytes / 100 >= bytes;
        if affordable {
            self.saved_requests -= 100;
            self.saved_bytes -= 100 * bytes;
        }
        affordable
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_is_compared_with_others_of_its_size_or_larger() {
        let mut stragglers = Stragglers::default();
        for _ in 0..MIN_SAMPLES {
            assert_eq!(stragglers.patience(100), None);
            stragglers.note_read(1 << 20, Duration::from_millis(200));
        }
        assert_eq!(stragglers.patience(100), Some(Duration::from_millis(400)));
        assert_eq!(stragglers.patience(8 << 20), None);
    }

    #[test]
    fn second_requests_stay_within_their_share_of_bytes_and_of_requests() {
        for (straggler, allowed) in [(1000, 300), (10, 300), (10_000, 30)] {
            let mut stragglers = Stragglers::default();
            let read = |_: &u32| {
                stragglers.note_read(1000, MIN_WAIT);
                stragglers.spend(straggler)
            };
            assert_eq!((0..10_000).filter(read).count(), allowed);
        }
    }
}
