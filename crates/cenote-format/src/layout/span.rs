//! Which chunk holds each cell of a column, and which transaction wrote it.

use std::{ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};

use super::ChunkRef;
use crate::{IdSet, RowId};

/// The transaction that wrote a cell. Two versions of a cell with one stamp have one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp(pub u64);

/// The cells that one chunk holds of some rows.
#[derive(Clone, Debug)]
pub struct Share {
    /// The chunk.
    pub chunk: Arc<ChunkRef>,
    /// From the first of those rows that it has a cell of, to just past the last.
    pub places: Range<u64>,
    /// How many cells it has of them.
    pub cells: u64,
}

/// Cells with consecutive ids, in consecutive rows of one chunk, from one transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// Their row ids.
    pub ids: Range<u64>,
    /// The chunk that holds them.
    pub chunk: Arc<ChunkRef>,
    /// The chunk's row that holds the first.
    pub row: u32,
    /// Who wrote them.
    pub stamp: Stamp,
}

impl Span {
    /// Their rows in the chunk.
    pub fn rows(&self) -> Range<u32> {
        self.row..self.row + (self.ids.end - self.ids.start) as u32
    }

    /// The part for `ids`, which must be within its own.
    #[must_use]
    pub fn part(&self, ids: Range<u64>) -> Self {
        Self { row: self.row + (ids.start - self.ids.start) as u32, ids, ..self.clone() }
    }
}

/// The written cells of one column, as ascending spans that do not overlap. Other cells are null.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spans(Vec<Span>);

impl Spans {
    /// No cells.
    pub const NONE: &Self = &Self(Vec::new());

    /// The spans, ascending.
    pub fn as_slice(&self) -> &[Span] {
        &self.0
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a span past all the others, joining it to the last one where it goes on from there.
    pub(super) fn push(&mut self, span: Span) {
        match self.0.last_mut() {
            Some(last)
                if (last.ids.end, last.rows().end, last.stamp)
                    == (span.ids.start, span.row, span.stamp)
                    && (Arc::ptr_eq(&last.chunk, &span.chunk)
                        || last.chunk.home == span.chunk.home) =>
            {
                last.ids.end = span.ids.end;
            }
            _ => self.0.push(span),
        }
    }

    /// The ids that have a cell.
    pub fn ids(&self) -> IdSet {
        IdSet::from_runs(self.0.iter().map(|span| span.ids.clone()))
    }

    /// The span that holds a cell.
    pub fn find(&self, id: RowId) -> Option<&Span> {
        self.touching(id.0..id.0.saturating_add(1)).first()
    }

    /// The spans that have a cell in `range`, uncut.
    pub fn touching(&self, range: Range<u64>) -> &[Span] {
        let first = self.0.partition_point(|span| span.ids.end <= range.start);
        let rest = &self.0[first..];
        &rest[..rest.partition_point(|span| span.ids.start < range.end)]
    }

    fn cut<I: Iterator<Item = Range<u64>>>(
        spans: &[Span],
        parts: impl Fn(Range<u64>) -> I,
    ) -> Self {
        let mut cut = Vec::with_capacity(spans.len());
        for span in spans {
            cut.extend(parts(span.ids.clone()).map(|ids| span.part(ids)));
        }
        Self(cut)
    }

    /// The cells with these ids.
    #[must_use]
    pub fn only(&self, ids: &IdSet) -> Self {
        let spans = self.touching(ids.hull());
        let [run] = ids.runs() else { return Self::cut(spans, |range| ids.clip(range)) };
        let clip =
            |span: &Span| span.part(span.ids.start.max(run.start)..span.ids.end.min(run.end));
        Self(spans.iter().map(clip).collect())
    }

    /// The cells with other ids.
    #[must_use]
    pub fn without(&self, ids: &IdSet) -> Self {
        if ids.is_empty() { self.clone() } else { Self::cut(&self.0, |range| ids.gaps(range)) }
    }

    /// What each chunk holds of the cells with these ids.
    pub fn shares(&self, ids: &IdSet) -> Vec<Share> {
        let mut shares: Vec<Share> = Vec::new();
        let is_whole = ids.runs().len() == 1;
        let hull = ids.hull();
        let place = |id: u64| {
            if is_whole { id.clamp(hull.start, hull.end) - hull.start } else { ids.place_of(id) }
        };
        for span in self.touching(ids.hull()) {
            let places = place(span.ids.start)..place(span.ids.end);
            let cells = places.end - places.start;
            // A fragment has few chunks.
            match shares.iter_mut().rfind(|share| Arc::ptr_eq(&share.chunk, &span.chunk)) {
                _ if cells == 0 => {}
                Some(share) => {
                    share.places.end = places.end;
                    share.cells += cells;
                }
                None => shares.push(Share { chunk: span.chunk.clone(), places, cells }),
            }
        }
        shares
    }

    /// Drops the spans that have none of `ids`, and cuts off what lies beyond its ends. The rest
    /// stay whole, so that scattered deletions do not multiply spans.
    pub(super) fn fit_to(&mut self, ids: &IdSet) {
        let mut runs = ids.runs();
        self.0.retain(|span| {
            while runs.first().is_some_and(|run| run.end <= span.ids.start) {
                runs = &runs[1..];
            }
            runs.first().is_some_and(|run| run.start < span.ids.end)
        });
        let hull = ids.hull();
        if let Some(first) = self.0.first_mut() {
            *first = first.part(first.ids.start.max(hull.start)..first.ids.end);
        }
        if let Some(last) = self.0.last_mut() {
            last.ids.end = last.ids.end.min(hull.end);
        }
    }

    /// These cells, with those of `over` in their place where it has one.
    #[must_use]
    pub fn overlaid(&self, over: &Self) -> Self {
        let mut spans = self.clone();
        spans.overlay(over);
        spans
    }

    /// Puts the cells of `over` in the place of its own, in one pass over both.
    pub(super) fn overlay(&mut self, over: &Self) {
        let mut under = std::mem::take(&mut self.0).into_iter().peekable();
        self.0.reserve(under.len() + over.0.len());
        for top in &over.0 {
            while let Some(span) = under.next_if(|span| span.ids.end <= top.ids.start) {
                self.push(span);
            }
            if let Some(span) = under.peek().filter(|span| span.ids.start < top.ids.start) {
                self.push(span.part(span.ids.start..top.ids.start));
            }
            self.push(top.clone());
            while under.next_if(|span| span.ids.end <= top.ids.end).is_some() {}
            if let Some(span) = under.peek_mut().filter(|span| span.ids.start < top.ids.end) {
                span.row += (top.ids.end - span.ids.start) as u32;
                span.ids.start = top.ids.end;
            }
        }
        under.for_each(|span| self.push(span));
    }

    /// The ids whose cell one transaction wrote here and another, or none, wrote in `other`.
    pub fn differences(&self, other: &Self) -> IdSet {
        let same = self.0.iter().flat_map(|span| {
            let peers =
                other.touching(span.ids.clone()).iter().filter(|peer| peer.stamp == span.stamp);
            peers.map(|peer| peer.ids.start.max(span.ids.start)..peer.ids.end.min(span.ids.end))
        });
        self.ids().union(&other.ids()).difference(&IdSet::from_runs(same))
    }

    /// The same cells, each span changed in a way that keeps their order.
    pub(super) fn mapped(&self, change: impl Fn(&Span) -> Span) -> Self {
        Self(self.0.iter().map(change).collect())
    }
}

/// From spans in the order of their writing: where two overlap, the later one counts.
impl FromIterator<Span> for Spans {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        fn merge(layers: &mut [Spans]) -> Spans {
            match layers {
                [] => Spans::default(),
                [only] => std::mem::take(only),
                _ => {
                    let (under, over) = layers.split_at_mut(layers.len() / 2);
                    let mut spans = merge(under);
                    spans.overlay(&merge(over));
                    spans
                }
            }
        }
        let mut layers: Vec<Self> = Vec::new();
        for span in spans {
            match layers.last_mut() {
                Some(layer)
                    if layer.0.last().is_some_and(|last| last.ids.end <= span.ids.start) =>
                {
                    layer.push(span)
                }
                _ => layers.push(Self(vec![span])),
            }
        }
        merge(&mut layers)
    }
}
