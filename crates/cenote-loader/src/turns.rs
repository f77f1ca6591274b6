//! The computations that wait for a worker, and the bytes that they have taken of the budget.

use std::collections::{BTreeMap, VecDeque};

use crate::budget::Budget;

/// Polls a computation. If that ends it, it calls its argument with the bytes of the results.
type PollOnce = dyn FnOnce(&dyn Fn(u64)) + Send;

/// One poll of a computation.
pub(crate) struct Turn {
    pub(crate) step: u64,
    /// What the computation takes of the budget until its results are known.
    pub(crate) reserved: u64,
    pub(crate) is_first: bool,
    pub(crate) poll: Box<PollOnce>,
}

#[derive(Default)]
pub(crate) struct Turns {
    /// By step.
    first: BTreeMap<u64, VecDeque<Turn>>,
    /// These never wait for room: one may be loading metadata that an earlier step needs too.
    later: VecDeque<Turn>,
    /// What each step's computations hold.
    bytes: BTreeMap<u64, u64>,
}

impl Turns {
    pub(crate) fn push(&mut self, turn: Turn) {
        if turn.is_first {
            self.first.entry(turn.step).or_default().push_back(turn);
        } else {
            self.later.push_back(turn);
        }
    }

    /// A turn that may run now, for which it takes room.
    pub(crate) fn pop(&mut self, budget: &mut Budget) -> Option<Turn> {
        if let Some(turn) = self.later.pop_front() {
            return Some(turn);
        }
        let mut earliest = self.first.first_entry()?;
        let is_admitted = |turn: &mut Turn| budget.admits_compute(turn.step, turn.reserved);
        let turn = earliest.get_mut().pop_front_if(is_admitted)?;
        if earliest.get().is_empty() {
            earliest.remove();
        }
        self.exchange(budget, turn.step, 0, turn.reserved);
        Some(turn)
    }

    /// Gives some of a step's bytes back to the budget, and takes others.
    pub(crate) fn exchange(&mut self, budget: &mut Budget, step: u64, given: u64, taken: u64) {
        let bytes = self.bytes.entry(step).or_default();
        *bytes = bytes.saturating_sub(given).saturating_add(taken);
        budget.undecoded = budget.undecoded.saturating_sub(given);
        budget.take(taken, 0);
    }

    /// The bytes of a step whose computations have ended, which the caller is to free.
    pub(crate) fn take_bytes(&mut self, step: u64) -> u64 {
        self.bytes.remove(&step).unwrap_or(0)
    }
}
