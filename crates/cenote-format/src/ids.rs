//! Row ids, and sets of them.

use std::{fmt, ops::Range, sync::OnceLock};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A row's `_id`: unique across branches, and kept through updates, compaction and merges.
///
/// It is not the row's *position*, which counts the rows before it in one snapshot or view.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RowId(pub u64);

impl RowId {
    /// The name under which ids are a column.
    #[doc(hidden)]
    pub const COLUMN: &str = "_id";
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
#[derive(Clone, Debug, Default, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<u64>", into = "Vec<u64>")]
pub struct IdSet {
    /// Ascending, never empty and never touching.
    runs: Vec<Range<u64>>,
    /// How many ids there are up to the end of each run, once that has been asked.
    counts: OnceLock<Box<[u64]>>,
}

impl PartialEq for IdSet {
    fn eq(&self, other: &Self) -> bool {
        self.runs == other.runs
    }
}

impl IdSet {
    fn new(runs: Vec<Range<u64>>) -> Self {
        Self { runs, counts: OnceLock::new() }
    }

    fn counts(&self) -> &[u64] {
        let add = |count: &mut u64, run: &Range<u64>| {
            *count += run.end - run.start;
            Some(*count)
        };
        self.counts.get_or_init(|| self.runs.iter().scan(0, add).collect())
    }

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
        Self::new(runs)
    }

    /// The runs of consecutive ids, ascending.
    pub fn runs(&self) -> &[Range<u64>] {
        &self.runs
    }

    /// How many ids there are.
    pub fn len(&self) -> u64 {
        self.counts().last().copied().unwrap_or(0)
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
        self.run_with(id).is_some()
    }

    /// The run that has this id.
    #[doc(hidden)]
    #[inline]
    pub fn run_with(&self, id: RowId) -> Option<&Range<u64>> {
        let at = self.runs.partition_point(|run| run.end <= id.0);
        self.runs.get(at).filter(|run| run.start <= id.0)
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
        Self::new(self.clip(range).collect())
    }

    /// The ids at these places of the ascending order.
    #[must_use]
    pub fn slice(&self, places: Range<u64>) -> Self {
        Self::new(self.runs_at(places).collect())
    }

    /// How many of its ids are below this one.
    #[doc(hidden)]
    #[inline]
    pub fn place_of(&self, id: u64) -> u64 {
        let at = self.runs.partition_point(|run| run.end <= id);
        match self.runs.get(at) {
            Some(run) => self.counts()[at] - (run.end - id.max(run.start)),
            None => self.len(),
        }
    }

    /// The runs of the ids at these places of the ascending order.
    #[doc(hidden)]
    #[inline]
    pub fn runs_at(&self, places: Range<u64>) -> impl Iterator<Item = Range<u64>> + '_ {
        let counts = self.counts();
        let first = counts.partition_point(|count| *count <= places.start);
        let part = move |(run, count): (&Range<u64>, &u64)| {
            let id = |place: u64| run.end - count.saturating_sub(place).min(run.end - run.start);
            id(places.start)..id(places.end)
        };
        self.runs[first..].iter().zip(&counts[first..]).map(part).take_while(|run| !run.is_empty())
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
        Self::new(runs.collect())
    }

    /// The ids that `other` lacks.
    #[must_use]
    pub fn difference(&self, other: &Self) -> Self {
        Self::new(self.runs.iter().flat_map(|run| other.gaps(run.clone())).collect())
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
