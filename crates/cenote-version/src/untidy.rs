//! Which cells of a column are worth rewriting, found in one pass over its spans.

use std::{ops::Range, sync::Arc};

use cenote_format::layout::{CHUNK_ROWS, CHUNK_TARGET, ChunkRef, Span};

/// A chunk below both of these is joined with its neighbours.
const LOWER_BOUND: (u64, u32) = (CHUNK_TARGET / 4, CHUNK_ROWS / 4);

/// Finds the cells between chunks that are good as they are, where rewriting would gain something.
#[derive(Default)]
pub(crate) struct Untidy {
    found: Vec<Range<u64>>,
    /// The ids since the last good chunk, and whether they are more than one whole chunk.
    stretch: Option<(Range<u64>, bool)>,
    latest: Option<Use>,
    /// The spans of tiled samples.
    pub(crate) tiled: Vec<Span>,
}

/// Consecutive spans of one chunk.
struct Use {
    chunk: Arc<ChunkRef>,
    ids: Range<u64>,
    /// How many of the chunk's first rows they are, unless they skip one.
    rows: Option<u32>,
}

impl Untidy {
    /// Takes the column's next span.
    pub(crate) fn push(&mut self, span: &Span) {
        self.tiled.extend(span.chunk.is_tiled().then(|| span.clone()));
        if self.latest.as_ref().is_some_and(|latest| latest.chunk.home != span.chunk.home) {
            self.end_use();
        }
        let start = || Use { chunk: span.chunk.clone(), ids: span.ids.clone(), rows: Some(0) };
        let latest = self.latest.get_or_insert_with(start);
        latest.ids.end = span.ids.end;
        latest.rows = (latest.rows == Some(span.row)).then(|| span.rows().end);
    }

    /// The ascending ranges of ids whose cells are to be rewritten together.
    pub(crate) fn finish(&mut self) -> Vec<Range<u64>> {
        self.end_use();
        self.end_stretch();
        std::mem::take(&mut self.found)
    }

    fn end_use(&mut self) {
        let Some(Use { chunk, ids, rows }) = self.latest.take() else { return };
        let is_whole = rows == Some(chunk.stats.rows);
        let is_large = chunk.stats.bytes >= LOWER_BOUND.0 || chunk.stats.rows >= LOWER_BOUND.1;
        if is_whole && (is_large || chunk.is_tiled()) {
            return self.end_stretch();
        }
        self.stretch = Some(match self.stretch.take() {
            Some((earlier, _)) => (earlier.start..ids.end, true),
            None => (ids, !is_whole),
        });
    }

    fn end_stretch(&mut self) {
        if let Some((ids, true)) = self.stretch.take() {
            self.found.push(ids);
        }
    }
}
