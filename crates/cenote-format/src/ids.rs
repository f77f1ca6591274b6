//! Row ids, and sets of them.

use std::{fmt, ops::Range};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A row's `_id`: unique across branches, and kept through updates, compaction and merges.
///
/// It is not the row's *position*, which counts the rows before it in one snapshot or view.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RowId(pub u64);

impl RowId {
    /// Rows that are not committed yet have ids from here on, which the commit replaces.
    #[doc(hidden)]
    pub const PROVISIONAL: Self = Self(1 << 62);
    /// Ids are below this, so that they fit an `int64`.
    #[doc(hidden)]
    pub const END: Self = Self(1 << 63);
}

impl fmt::Display for RowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A set of row ids, held as runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<u64>", into = "Vec<u64>")]
pub struct IdSet {
    /// Ascending, never empty and never touching.
    runs: Vec<Range<u64>>,
}

impl IdSet {
    /// The ids in runs that come in any order and may overlap.
    pub fn from_runs(runs: impl IntoIterator<Item = Range<u64>>) -> Self {
        let mut runs: Vec<_> = runs.into_iter().filter(|run| !run.is_empty()).collect();
        runs.sort_by_key(|run| run.start);
        runs.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        Self { runs }
    }

    /// The runs of consecutive ids, ascending.
    pub fn runs(&self) -> &[Range<u64>] {
        &self.runs
    }

    /// How many ids there are.
    pub fn len(&self) -> u64 {
        self.runs.iter().map(|run| run.end - run.start).sum()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// From the lowest id to just past the highest; `0..0` if there are none.
    #[doc(hidden)]
    pub fn hull(&self) -> Range<u64> {
        self.runs.first().zip(self.runs.last()).map_or(0..0, |(first, last)| first.start..last.end)
    }

    /// The ids, ascending.
    pub fn iter(&self) -> impl Iterator<Item = RowId> + '_ {
        self.runs.iter().flat_map(|run| run.clone().map(RowId))
    }

    /// Whether it has this id.
    pub fn contains(&self, id: RowId) -> bool {
        let at = self.runs.partition_point(|run| run.end <= id.0);
        self.runs.get(at).is_some_and(|run| run.start <= id.0)
    }

    /// Whether it has an id in `range`.
    pub fn overlaps(&self, range: Range<u64>) -> bool {
        self.clip(range).next().is_some()
    }

    /// The parts of its runs that lie in `range`.
    pub(crate) fn clip(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> + '_ {
        let first = self.runs.partition_point(|run| run.end <= range.start);
        self.runs[first..]
            .iter()
            .map(move |run| run.start.max(range.start)..run.end.min(range.end))
            .take_while(|run| !run.is_empty())
    }

    /// The parts of `range` that it lacks.
    pub(crate) fn gaps(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> + '_ {
        let mut from = range.start;
        self.clip(range.clone())
            .chain(std::iter::once(range.end..range.end))
            .map(move |run| std::mem::replace(&mut from, run.end)..run.start)
            .filter(|gap| !gap.is_empty())
    }

    /// The ids in `range`.
    #[must_use]
    pub fn within(&self, range: Range<u64>) -> Self {
        Self { runs: self.clip(range).collect() }
    }

    /// The ids at these places of the ascending order.
    #[must_use]
    pub fn slice(&self, places: Range<u64>) -> Self {
        let mut before = 0;
        Self::from_runs(self.runs.iter().map(|run| {
            let length = run.end - run.start;
            let id = |place: u64| run.start + place.saturating_sub(before).min(length);
            let part = id(places.start)..id(places.end);
            before += length;
            part
        }))
    }

    /// The ids in either set.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        Self::from_runs(self.runs.iter().chain(&other.runs).cloned())
    }

    /// The ids in both sets.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        let runs = self.clip(other.hull()).flat_map(|run| other.clip(run));
        Self { runs: runs.collect() }
    }

    /// The ids that `other` lacks.
    #[must_use]
    pub fn difference(&self, other: &Self) -> Self {
        Self { runs: self.runs.iter().flat_map(|run| other.gaps(run.clone())).collect() }
    }
}

impl From<Range<u64>> for IdSet {
    fn from(run: Range<u64>) -> Self {
        Self::from_runs([run])
    }
}

impl FromIterator<RowId> for IdSet {
    fn from_iter<I: IntoIterator<Item = RowId>>(ids: I) -> Self {
        Self::from_runs(ids.into_iter().map(|id| id.0..id.0.saturating_add(1)))
    }
}

/// The stored form: each run's distance from the one before, then its length.
impl From<IdSet> for Vec<u64> {
    fn from(set: IdSet) -> Self {
        let mut end = 0;
        let pair = |run: Range<u64>| {
            [run.start - std::mem::replace(&mut end, run.end), run.end - run.start]
        };
        set.runs.into_iter().flat_map(pair).collect()
    }
}

impl TryFrom<Vec<u64>> for IdSet {
    type Error = Error;

    fn try_from(numbers: Vec<u64>) -> Result<Self> {
        let mut end = 0u64;
        let runs = numbers.chunks(2).map(|pair| {
            let start = end.checked_add(pair[0])?;
            end = start.checked_add(*pair.get(1)?).filter(|end| *end <= RowId::END.0)?;
            Some(start..end)
        });
        let runs: Option<Vec<_>> = runs.collect();
        runs.map(Self::from_runs).ok_or_else(|| Error::corrupt("a set of row ids is malformed"))
    }
}
