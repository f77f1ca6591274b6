//! Some rows with all their cells, and changes to them.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Range,
    sync::Arc,
};

use foldhash::fast::RandomState;
use serde::{Deserialize, Serialize};

use super::{CHUNK_ROWS, ChunkRef, Span, Spans, Stamp, chunk_builder::MAX_INLINE};
use crate::{Codec, ColumnId, IdSet, RowId};

/// A fragment in a tree has at most this many chunks beyond one for each column.
const MAX_EXTRA_CHUNKS: usize = 32;
/// It also has at most this many runs of ids, and spans in a column. Together the limits keep
/// what a small commit rewrites to some kilobytes.
const MAX_RUNS: usize = 2048;

/// Some rows, and where each of their cells is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Fragment {
    /// The rows that exist. Spans may also cover ids that are not here, which means nothing.
    pub ids: IdSet,
    /// The cells of each column that has any.
    pub cells: BTreeMap<ColumnId, Spans>,
}

/// A change to rows. Its parts apply in the order of its fields.
#[derive(Clone, Debug, Default)]
pub struct Patch {
    /// Rows to remove.
    pub delete: IdSet,
    /// Cells to make as if never written.
    pub clear: BTreeMap<ColumnId, IdSet>,
    /// Rows to add, as its ids, and cells to set in those or in rows that exist.
    pub write: Fragment,
}

impl Patch {
    /// The part that concerns some ids.
    #[must_use]
    pub fn within(&self, range: Range<u64>) -> Self {
        let clear = self.clear.iter().map(|(column, ids)| (*column, ids.within(range.clone())));
        Self {
            delete: self.delete.within(range.clone()),
            clear: clear.filter(|(_, ids)| !ids.is_empty()).collect(),
            write: self.write.within(range),
        }
    }

    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        self.delete.is_empty()
            && self.write.ids.is_empty()
            && self.clear.values().all(IdSet::is_empty)
            && self.write.cells.values().all(Spans::is_empty)
    }
}

impl From<Fragment> for Patch {
    fn from(write: Fragment) -> Self {
        Self { write, ..Self::default() }
    }
}

impl Fragment {
    /// The cells of one column.
    pub fn column(&self, column: ColumnId) -> &Spans {
        self.cells.get(&column).unwrap_or(Spans::NONE)
    }

    /// Each chunk that it refers to, once.
    pub fn chunks(&self) -> impl Iterator<Item = &Arc<ChunkRef>> {
        let mut addresses = HashSet::<_, RandomState>::default();
        let mut homes = HashSet::<_, RandomState>::default();
        let chunks = self.cells.values().flat_map(Spans::as_slice).map(|span| &span.chunk);
        chunks.filter(move |chunk| {
            addresses.insert(Arc::as_ptr(chunk) as usize) && homes.insert(&chunk.home)
        })
    }

    /// The codecs in its chunks.
    pub(super) fn codecs(&self) -> impl Iterator<Item = Codec> {
        self.chunks().flat_map(|chunk| &chunk.stats.forms).flat_map(|forms| &forms.codecs).copied()
    }

    /// How many spans and runs of ids it has.
    pub(super) fn pieces(&self) -> usize {
        self.ids.runs().len()
            + self.cells.values().map(|spans| spans.as_slice().len()).sum::<usize>()
    }

    /// About how many bytes of memory it takes.
    pub(super) fn memory(&self) -> usize {
        let spans = self.cells.values().map(|spans| size_of_val(spans.as_slice()));
        let pointers = self.chunks().count() * (size_of::<ChunkRef>() + MAX_INLINE as usize);
        size_of_val(self.ids.runs()) + spans.sum::<usize>() + pointers
    }

    fn with_cells(&self, ids: IdSet, change: impl Fn(&Spans) -> Spans) -> Self {
        let cells = self.cells.iter().map(|(column, spans)| (*column, change(spans)));
        Self { ids, cells: cells.filter(|(_, spans)| !spans.is_empty()).collect() }
    }

    /// The rows and cells with these ids.
    #[must_use]
    pub fn only(&self, ids: &IdSet) -> Self {
        self.with_cells(self.ids.intersection(ids), |spans| spans.only(ids))
    }

    /// The rows and cells in a range of ids.
    #[must_use]
    pub fn within(&self, range: Range<u64>) -> Self {
        self.only(&range.into())
    }

    /// The same rows, with the ids from `from` on moved to start at `to`. It has none below `from`.
    #[must_use]
    pub fn renumbered(&self, from: u64, to: u64) -> Self {
        let shift = |ids: &Range<u64>| ids.start - from + to..ids.end - from + to;
        let ids = IdSet::from_runs(self.ids.runs().iter().map(shift));
        self.with_cells(ids, |spans| {
            spans.mapped(|span| Span { ids: shift(&span.ids), ..span.clone() })
        })
    }

    /// The same cells, as written by another transaction.
    #[must_use]
    pub fn restamped(&self, stamp: Stamp) -> Self {
        self.with_cells(self.ids.clone(), |spans| {
            spans.mapped(|span| Span { stamp, ..span.clone() })
        })
    }

    /// One fragment from several that are in ascending order and do not overlap.
    pub fn concat(parts: impl IntoIterator<Item = Self>) -> Self {
        let (mut runs, mut cells) = (Vec::new(), BTreeMap::<_, Spans>::new());
        for part in parts {
            runs.extend_from_slice(part.ids.runs());
            for (column, spans) in part.cells {
                let all = cells.entry(column).or_default();
                spans.as_slice().iter().for_each(|span| all.push(span.clone()));
            }
        }
        Self { ids: IdSet::from_runs(runs), cells }
    }

    /// These rows after a change.
    #[must_use]
    pub fn patched(&self, patch: &Patch) -> Self {
        let ids = self.ids.difference(&patch.delete).union(&patch.write.ids);
        let mut cells = BTreeMap::new();
        for &column in self.cells.keys().chain(patch.write.cells.keys()) {
            cells.entry(column).or_insert_with(|| {
                // A row that comes back must not find the cells that it had before.
                let cleared =
                    patch.write.ids.union(patch.clear.get(&column).unwrap_or(&IdSet::default()));
                let mut spans = self.column(column).without(&cleared);
                spans.overlay(patch.write.column(column));
                spans.fit_to(&ids);
                spans
            });
        }
        cells.retain(|_, spans| !spans.is_empty());
        Self { ids, cells }
    }

    /// Cuts it into fragments that are small enough for a tree; none if it has no rows.
    pub fn split(self) -> Vec<Self> {
        let mut parts = Vec::new();
        self.split_rows(0..self.ids.len(), &mut parts);
        parts
    }

    /// Adds the rows at these places as one fragment, or else each half of them.
    fn split_rows(&self, places: Range<u64>, parts: &mut Vec<Self>) {
        if places.is_empty() {
            return;
        }
        let id_at =
            |place: u64| self.ids.runs_at(place..place + 1).map(|run| run.start).sum::<u64>();
        let hull = id_at(places.start)..id_at(places.end - 1) + 1;
        // Counting costs a search, and so no span is copied more than a few times.
        let may_fit = self.ids.runs_at(places.clone()).nth(MAX_RUNS).is_none()
            && self.cells.values().all(|spans| spans.touching(hull.clone()).len() <= MAX_RUNS);
        let is_one_row = places.end - places.start == 1;
        let fits = |part: &Self| part.chunks().nth(part.cells.len() + MAX_EXTRA_CHUNKS).is_none();
        match may_fit.then(|| self.within(hull)).filter(|part| is_one_row || fits(part)) {
            Some(part) => parts.push(part),
            None => {
                let middle = places.start + (places.end - places.start) / 2;
                self.split_rows(places.start..middle, parts);
                self.split_rows(middle..places.end, parts);
            }
        }
    }
}

/// Five numbers a span: the distance from the span before, its length, its chunk, its row as a
/// distance from where that chunk's span before ended, and its stamp.
#[derive(Serialize, Deserialize)]
struct Stored {
    ids: IdSet,
    chunks: Vec<Arc<ChunkRef>>,
    stamps: Vec<Stamp>,
    columns: Vec<(ColumnId, Vec<i64>)>,
}

impl From<Fragment> for Stored {
    fn from(fragment: Fragment) -> Self {
        let chunks: Vec<_> = fragment.chunks().cloned().collect();
        let chunk_codes: HashMap<_, _, RandomState> =
            chunks.iter().map(|chunk| &chunk.home).zip(0..).collect();
        let (mut stamps, mut stamp_codes) = (Vec::new(), HashMap::<_, _, RandomState>::default());
        let mut row_ends = vec![0; chunks.len()];
        let mut columns = Vec::new();
        for (column, spans) in &fragment.cells {
            let (mut numbers, mut end) = (Vec::new(), 0);
            for span in spans.as_slice() {
                let chunk: usize = chunk_codes[&span.chunk.home];
                let stamp = *stamp_codes.entry(span.stamp).or_insert_with(|| {
                    stamps.push(span.stamp);
                    stamps.len() - 1
                });
                let gap = span.ids.start - std::mem::replace(&mut end, span.ids.end);
                let row = i64::from(span.row)
                    - std::mem::replace(&mut row_ends[chunk], span.rows().end.into());
                numbers.extend([
                    gap as i64,
                    span.rows().len() as i64,
                    chunk as i64,
                    row,
                    stamp as i64,
                ]);
            }
            columns.push((*column, numbers));
        }
        Self { ids: fragment.ids, chunks, stamps, columns }
    }
}

impl TryFrom<Stored> for Fragment {
    type Error = &'static str;

    fn try_from(stored: Stored) -> Result<Self, Self::Error> {
        let Stored { ids, chunks, stamps, columns } = stored;
        let mut row_ends = vec![0i64; chunks.len()];
        let mut cells = BTreeMap::new();
        for (column, numbers) in columns {
            let mut end = 0u64;
            let spans = numbers.chunks(5).map(|numbers| {
                let &[gap, length, code, row, stamp] = numbers else { return None };
                let chunk = chunks.get(usize::try_from(code).ok()?)?.clone();
                let row = u32::try_from(row_ends[code as usize].checked_add(row)?).ok()?;
                let length = u32::try_from(length).ok().filter(|length| *length > 0)?;
                let row_end = row
                    .checked_add(length)
                    .filter(|end| *end <= chunk.stats.rows.min(CHUNK_ROWS))?;
                row_ends[code as usize] = row_end.into();
                let start = end.checked_add(gap.try_into().ok()?)?;
                end = start.checked_add(length.into()).filter(|end| *end <= RowId::END.0)?;
                Some(Span {
                    ids: start..end,
                    chunk,
                    row,
                    stamp: *stamps.get(usize::try_from(stamp).ok()?)?,
                })
            });
            cells
                .insert(column, spans.collect::<Option<Spans>>().ok_or("a span is out of bounds")?);
        }
        Ok(Self { ids, cells })
    }
}
