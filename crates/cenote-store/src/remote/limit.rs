//! How many reads to keep in flight, judged from how long the store takes to begin its answers.
//!
//! The limit changes once a round, which is as many answers as the limit itself.

use std::time::Duration;

/// One batch of a usual size starts at once.
const INITIAL: usize = 64;
/// Latency has other causes than our own load, so it alone never takes the limit below this.
const MIN_WHEN_SLOW: usize = 16;
const MIN_WHEN_THROTTLED: usize = 2;
const MIN_ROUND: usize = 8;
/// Delays this short come from scheduling, not from a queue.
const JITTER: Duration = Duration::from_millis(10);
/// How many rounds after throttling grow in small steps.
const CAUTIOUS_ROUNDS: u32 = 32;

/// How the store met one request.
#[derive(Clone, Copy)]
pub(super) enum Answer {
    After(Duration),
    Throttled,
}

pub(super) struct Limit {
    value: usize,
    max: usize,
    /// Answers to requests of earlier rounds say nothing about the present limit.
    round: u64,
    latencies: Vec<Duration>,
    throttled: usize,
    /// Whether a read had to wait in this round.
    reached: bool,
    /// The latency of the store when we do not load it.
    unloaded: Duration,
    cautious: u32,
}

impl Limit {
    pub(super) fn new(max: usize) -> Self {
        Self {
            value: INITIAL.min(max),
            max,
            round: 0,
            latencies: Vec::new(),
            throttled: 0,
            reached: false,
            unloaded: Duration::MAX,
            cautious: 0,
        }
    }

    pub(super) fn value(&self) -> usize {
        self.value
    }

    pub(super) fn round(&self) -> u64 {
        self.round
    }

    pub(super) fn was_throttled(&self) -> bool {
        self.cautious > 0
    }

    pub(super) fn note_reached(&mut self) {
        self.reached = true;
    }

    pub(super) fn note(&mut self, round: u64, answer: Answer) {
        match answer {
            _ if round != self.round => return,
            Answer::After(latency) => self.latencies.push(latency),
            Answer::Throttled => self.throttled += 1,
        }
        if self.latencies.len() + self.throttled >= self.value.max(MIN_ROUND) {
            self.value = self.next_value().min(self.max);
            self.latencies.clear();
            (self.round, self.throttled, self.reached) = (self.round + 1, 0, false);
        }
    }

    fn next_value(&mut self) -> usize {
        // Buckets refuse an odd request at any load.
        if self.throttled > 1 && self.throttled * 10 > self.latencies.len() {
            self.cautious = CAUTIOUS_ROUNDS;
            return (self.value / 2).max(MIN_WHEN_THROTTLED);
        }
        self.cautious = self.cautious.saturating_sub(1);
        let middle = self.latencies.len() / 2;
        let median = *self.latencies.select_nth_unstable(middle).1;
        // With so few in flight, a slow store is slow for everyone, and more requests are the cure.
        self.unloaded =
            if self.value <= MIN_WHEN_SLOW { median } else { self.unloaded.min(median) };
        if median > 3 * self.unloaded + 2 * JITTER {
            (self.value * 3 / 4).max(MIN_WHEN_SLOW)
        } else if self.reached && median <= self.unloaded * 3 / 2 + JITTER {
            self.value + self.value.div_ceil(if self.cautious > 0 { 16 } else { 2 })
        } else {
            self.value
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The limit after each of 60 rounds of endless demand. `store` answers the nth of so many.
    fn play(limit: &mut Limit, store: impl Fn(usize, usize) -> Answer) -> Vec<usize> {
        let round = |_| {
            let (round, in_flight) = (limit.round(), limit.value());
            limit.note_reached();
            (0..in_flight.max(MIN_ROUND))
                .for_each(|nth| limit.note(round, store(nth % in_flight, in_flight)));
            limit.value()
        };
        (0..60).map(round).collect()
    }

    fn after(milliseconds: usize) -> Answer {
        Answer::After(Duration::from_millis(milliseconds as u64))
    }

    #[test]
    fn a_distant_store_gets_more_requests_despite_an_odd_refusal() {
        let store = |nth, _| if nth % 50 == 0 { Answer::Throttled } else { after(100) };
        assert_eq!(play(&mut Limit::new(256), store)[..5], [96, 144, 216, 256, 256]);
    }

    #[test]
    fn a_store_that_queues_gets_fewer() {
        let mut limit = Limit::new(256);
        play(&mut limit, |_, _| after(30));
        // It now serves 20 at a time.
        let limits = play(&mut limit, |_, in_flight| after(30 * in_flight.max(20) / 20));
        assert!(limits[10..].iter().all(|limit| (20..80).contains(limit)), "{limits:?}");
    }

    #[test]
    fn a_store_that_has_become_slow_for_everyone_gets_them_back() {
        let mut limit = Limit::new(256);
        play(&mut limit, |_, _| after(10));
        assert_eq!(play(&mut limit, |_, _| after(300))[30..], [256; 30]);
    }

    #[test]
    fn throttling_holds_the_limit_near_what_the_store_takes_until_it_ends() {
        let mut limit = Limit::new(256);
        let limits =
            play(&mut limit, |nth, _| if nth < 10 { after(30) } else { Answer::Throttled });
        assert!(limits[3..].iter().all(|limit| (5..=13).contains(limit)), "{limits:?}");
        assert_eq!(play(&mut limit, |_, _| after(30))[59], 256);
    }
}
