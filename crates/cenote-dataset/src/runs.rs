//! Lists of positions or ids, in which consecutive ones cost nothing each.

use std::{ops::Range, sync::OnceLock};

use cenote_format::IdSet;

/// From one run in this many numbers on, nearly every fragment between the ends has one.
const DENSE: u64 = 256;

/// Positions or ids that may come in any order and repeat, as runs of consecutive ones.
#[derive(Clone, Debug, Default)]
pub struct Runs {
    runs: Vec<Range<u64>>,
    len: u64,
}

impl Runs {
    /// Adds a run at the end.
    #[inline]
    pub fn push(&mut self, run: Range<u64>) {
        self.len += run.end.saturating_sub(run.start);
        match self.runs.last_mut() {
            _ if run.is_empty() => {}
            Some(last) if last.end == run.start => last.end = run.end,
            _ => self.runs.push(run),
        }
    }

    /// The runs, none of them empty.
    pub fn as_slice(&self) -> &[Range<u64>] {
        &self.runs
    }

    /// How many numbers there are.
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// The numbers, in their order.
    pub fn iter(&self) -> impl Iterator<Item = u64> + '_ {
        self.runs.iter().cloned().flatten()
    }

    /// From the lowest number to just past the highest.
    pub fn hull(&self) -> Range<u64> {
        let join = |a: Range<u64>, b: Range<u64>| a.start.min(b.start)..a.end.max(b.end);
        self.runs.iter().cloned().reduce(join).unwrap_or_default()
    }

    /// Whether no number is below the one before it, or equal to it.
    pub fn is_ascending(&self) -> bool {
        self.runs.is_sorted_by(|a, b| a.end <= b.start)
    }

    /// A test of whether a range may have one of the numbers. It sorts them only if it must.
    pub(crate) fn overlap_test(&self) -> impl Fn(Range<u64>) -> bool + '_ {
        let (hull, sorted) = (self.hull(), OnceLock::new());
        let is_dense = self.runs.len() as u64 > (hull.end - hull.start) / DENSE + DENSE;
        move |range| {
            if range.end <= hull.start || hull.end <= range.start {
                return false;
            }
            let has_an_end = range.start <= hull.start || hull.end <= range.end;
            let sort = || IdSet::from_runs(self.runs.iter().cloned());
            is_dense || has_an_end || sorted.get_or_init(sort).overlaps(range)
        }
    }
}

impl From<Range<u64>> for Runs {
    fn from(run: Range<u64>) -> Self {
        let mut runs = Self::default();
        runs.push(run);
        runs
    }
}

impl From<&IdSet> for Runs {
    fn from(ids: &IdSet) -> Self {
        Self { runs: ids.runs().to_vec(), len: ids.len() }
    }
}

impl From<&[u64]> for Runs {
    fn from(numbers: &[u64]) -> Self {
        numbers.iter().copied().collect()
    }
}

impl FromIterator<u64> for Runs {
    fn from_iter<I: IntoIterator<Item = u64>>(numbers: I) -> Self {
        let mut runs = Self::default();
        // No row has the very highest number, which a run cannot hold, or the one below it.
        let numbers = numbers.into_iter().map(|number| number.min(u64::MAX - 1));
        numbers.for_each(|number| runs.push(number..number + 1));
        runs
    }
}
