//! Lets reads start, the most urgent first, while they are within the limit.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::limit::{Answer, Limit};

tokio::task_local! {
    static PRIORITY: u64;
}

/// Gives the reads that `future` makes a place in a remote store's queue: lower numbers go first.
///
/// Other reads have priority 0, as do those of a task that `future` spawns. Equals go in turn.
///
/// ```
/// use cenote_store::{Store, block_on, with_priority};
///
/// let store = Store::memory();
/// block_on(store.put("step-7", vec!["rows".into()]))?;
/// assert_eq!(block_on(with_priority(7, store.get("step-7")))?, "rows");
/// # std::io::Result::Ok(())
/// ```
pub fn with_priority<F: Future>(priority: u64, future: F) -> impl Future<Output = F::Output> {
    PRIORITY.scope(priority, future)
}

/// The priority of the future that is being polled.
pub(crate) fn priority() -> u64 {
    PRIORITY.try_get().unwrap_or_default()
}

pub(super) struct Gate(Mutex<State>);

struct State {
    limit: Limit,
    in_flight: usize,
    arrivals: u64,
    /// By priority, then by arrival. Each is told the round in which it starts.
    waiting: BTreeMap<(u64, u64), oneshot::Sender<u64>>,
}

/// A place in the queue and then in flight. Dropping it gives up either.
pub(super) struct Turn<'a> {
    gate: &'a Gate,
    place: (u64, u64),
    round: u64,
}

impl Gate {
    pub(super) fn new(max: usize) -> Self {
        let limit = Limit::new(max);
        Self(Mutex::new(State { limit, in_flight: 0, arrivals: 0, waiting: BTreeMap::new() }))
    }

    pub(super) async fn enter(&self, priority: u64) -> Turn<'_> {
        let (admit, admitted) = oneshot::channel();
        let place = {
            let mut state = self.0.lock();
            state.arrivals += 1;
            let place = (priority, state.arrivals);
            state.waiting.insert(place, admit);
            state.admit();
            place
        };
        let mut turn = Turn { gate: self, place, round: 0 };
        turn.round = admitted.await.unwrap_or_default();
        turn
    }

    pub(super) fn was_throttled(&self) -> bool {
        self.0.lock().limit.was_throttled()
    }
}

impl State {
    fn admit(&mut self) {
        while self.in_flight < self.limit.value() {
            let Some((_, admit)) = self.waiting.pop_first() else { return };
            self.in_flight += 1;
            // If nobody listens, the turn is being dropped, and that frees the slot.
            let _ = admit.send(self.limit.round());
        }
        if !self.waiting.is_empty() {
            self.limit.note_reached();
        }
    }
}

impl Turn<'_> {
    pub(super) fn note(&self, answer: Answer) {
        let mut state = self.gate.0.lock();
        state.limit.note(self.round, answer);
        state.admit();
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.gate.0.lock();
        if state.waiting.remove(&self.place).is_none() {
            state.in_flight -= 1;
            state.admit();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn the_most_urgent_goes_first_and_a_dropped_read_keeps_no_slot() {
        let gate = Gate::new(1);
        let first = gate.enter(9).now_or_never().unwrap();
        let mut queued = [5, 1, 2, 3, 3].map(|priority| Box::pin(gate.enter(priority)));
        assert!(queued.iter_mut().all(|read| read.now_or_never().is_none()));
        let [mut late, dropped_waiting, dropped_admitted, mut early, mut equal] = queued;
        drop((dropped_waiting, first, dropped_admitted));
        assert!((&mut late).now_or_never().is_none() && (&mut equal).now_or_never().is_none());
        drop((&mut early).now_or_never().unwrap());
        assert!((&mut late).now_or_never().is_none());
        drop(equal.now_or_never().unwrap());
        drop(late.now_or_never().unwrap());
        assert_eq!(gate.0.lock().in_flight, 0);
    }
}
