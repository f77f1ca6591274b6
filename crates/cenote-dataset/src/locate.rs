//! From positions to ids, and from ids to the rows of chunks.

use std::{collections::HashMap, ops::Range, sync::Arc};

use cenote_format::{
    Context, Error, Result, RowId,
    layout::{Child, ChunkRef, Home, PAGE_ROWS},
};
use foldhash::fast::RandomState;

use crate::{
    Snapshot,
    chunk::{Chunk, SharedColumn, is_cached},
    located::Located,
    runs::Runs,
    storage::concurrently,
    stored_cells::{Run, StoredCells},
    tree::Leaf,
};

/// What the crates above read columns with.
#[doc(hidden)]
impl Snapshot {
    /// The ids of the rows at these positions.
    pub async fn id_runs(&self, positions: &Runs) -> Result<Runs> {
        ids_in(&self.leaves_at(positions).await?, positions)
    }

    /// A column's cells in the rows at these positions. No payload is read.
    pub async fn locate_positions(&self, column: &str, positions: &Runs) -> Result<Located> {
        let column = self.shared_column(column)?;
        let leaves = self.leaves_at(positions).await?;
        let ids = ids_in(&leaves, positions)?;
        locate(self, &column, &leaves, ids.as_slice()).await
    }

    /// A column's cells in the rows with these ids. No payload is read.
    pub async fn locate_ids(&self, column: &str, ids: &Runs) -> Result<Located> {
        let column = self.shared_column(column)?;
        let overlaps = ids.overlap_test();
        let leaves = self.storage().leaves(self.tree(), |child, _| overlaps(child.ids())).await?;
        locate(self, &column, &leaves, ids.as_slice()).await
    }

    async fn leaves_at(&self, positions: &Runs) -> Result<Vec<Leaf>> {
        let end = positions.hull().end;
        if end > self.len() {
            return Err(Error::not_found(format!(
                "no row at position {}: there are {} rows",
                end - 1,
                self.len()
            )));
        }
        let overlaps = positions.overlap_test();
        let wanted = |child: &Child, start| overlaps(start..start + child.rows);
        self.storage().leaves(self.tree(), wanted).await
    }
}

pub(crate) fn no_row(id: RowId) -> Error {
    Error::not_found(format!("no row has the _id {id}"))
}

/// `leaves` must have all the positions.
fn ids_in(leaves: &[Leaf], positions: &Runs) -> Result<Runs> {
    let end_of = |leaf: &Leaf| leaf.position + leaf.fragment().ids.len();
    let ends: Vec<u64> = leaves.iter().map(end_of).collect();
    let mut ids = Runs::default();
    for run in positions.as_slice() {
        let first = ends.partition_point(|end| *end <= run.start);
        for leaf in leaves[first..].iter().take_while(|leaf| leaf.position < run.end) {
            let places = run.start.saturating_sub(leaf.position)..run.end - leaf.position;
            leaf.fragment().ids.runs_at(places).for_each(|run| ids.push(run));
        }
    }
    Ok(ids)
}

/// The cells with these ids, from fragments that are in order.
pub(crate) async fn locate(
    snapshot: &Snapshot,
    column: &SharedColumn,
    leaves: &[Leaf],
    ids: &[Range<u64>],
) -> Result<Located> {
    let mut finder = Finder { runs: Vec::with_capacity(ids.len()), ..Finder::default() };
    finder.find(column, leaves, ids)?;
    let Finder { chunks, mut runs, .. } = finder;
    let parts = split_into_pages(snapshot, column, &chunks, &mut runs);
    let open = |(chunk, page)| Chunk::open(snapshot, column, chunk, page);
    let chunks =
        concurrently(parts.into_iter().map(open).collect()).await.in_column(column.name())?;
    Ok(StoredCells::new(chunks, runs).into())
}

/// Collects the runs of rows that hold some cells, and numbers their chunks.
#[derive(Default)]
struct Finder<'a> {
    runs: Vec<Run>,
    chunks: Vec<&'a Arc<ChunkRef>>,
    /// Each fragment has a pointer of its own to a chunk, and an address is quicker to hash.
    by_address: HashMap<usize, u32, RandomState>,
    by_home: HashMap<&'a Home, u32, RandomState>,
}

impl<'a> Finder<'a> {
    fn find(
        &mut self,
        column: &SharedColumn,
        leaves: &'a [Leaf],
        ids: &[Range<u64>],
    ) -> Result<()> {
        let fragments = || leaves.iter().map(Leaf::fragment);
        let ends: Vec<u64> = fragments().map(|fragment| fragment.ids.hull().end).collect();
        let contents: Vec<_> = fragments()
            .map(|fragment| (&fragment.ids, fragment.column(column.id()).as_slice()))
            .collect();
        for wanted in ids {
            let mut next = wanted.start;
            while next < wanted.end {
                let found = contents.get(ends.partition_point(|end| *end <= next));
                let found =
                    found.and_then(|(ids, spans)| Some((ids.run_with(RowId(next))?, spans)));
                let Some((live, spans)) = found else { return Err(no_row(RowId(next))) };
                let end = live.end.min(wanted.end);
                for span in &spans[spans.partition_point(|span| span.ids.end <= next)..] {
                    if span.ids.start >= end {
                        break;
                    }
                    let start = next.max(span.ids.start);
                    self.push_nulls(start - next);
                    next = span.ids.end.min(end);
                    let chunk = self.number_of(&span.chunk);
                    let row = span.row + (start - span.ids.start) as u32;
                    self.push(Run { chunk, row, len: (next - start) as u32 });
                    if next == end {
                        break;
                    }
                }
                self.push_nulls(end - next);
                next = end;
            }
        }
        Ok(())
    }

    #[inline]
    fn number_of(&mut self, chunk: &'a Arc<ChunkRef>) -> u32 {
        *self.by_address.entry(Arc::as_ptr(chunk) as usize).or_insert_with(|| {
            *self.by_home.entry(&chunk.home).or_insert_with(|| {
                self.chunks.push(chunk);
                self.chunks.len() as u32 - 1
            })
        })
    }

    #[inline]
    fn push(&mut self, run: Run) {
        match self.runs.last_mut() {
            // In a shuffle the rows hardly ever match, where the chunks often do.
            Some(last) if last.row + last.len == run.row && last.chunk == run.chunk => {
                last.len += run.len;
            }
            _ => self.runs.push(run),
        }
    }

    #[inline]
    fn push_nulls(&mut self, mut count: u64) {
        while count > 0 {
            let len = count.min(u32::MAX.into());
            self.runs.push(Run::nulls(len as u32));
            count -= len;
        }
    }
}

/// The chunks to open, or the pages of those of which the runs need only a few. It points the runs
/// at places in that list.
fn split_into_pages<'a>(
    snapshot: &Snapshot,
    column: &SharedColumn,
    chunks: &[&'a Arc<ChunkRef>],
    runs: &mut Vec<Run>,
) -> Vec<(&'a Arc<ChunkRef>, Option<u32>)> {
    let may_go_by_page = |chunk: &ChunkRef| {
        !chunk.pages.is_empty()
            && !is_cached(snapshot, column, chunk)
            && !snapshot.storage().has_index(chunk, column)
    };
    // A bit for each page that is needed, in the chunks that are read by pages.
    let mut needed: Vec<Option<u64>> =
        chunks.iter().map(|chunk| may_go_by_page(chunk).then_some(0)).collect();
    for run in runs.iter() {
        if let Some(Some(pages)) = needed.get_mut(run.chunk as usize) {
            let last = (run.row + run.len - 1) / PAGE_ROWS;
            (run.row / PAGE_ROWS..=last).for_each(|page| *pages |= 1 << page);
        }
    }
    let (mut parts, mut firsts) = (Vec::new(), Vec::new());
    for (&chunk, pages) in chunks.iter().zip(&mut needed) {
        *pages =
            pages.filter(|pages| pages.count_ones() as usize <= (chunk.pages.len() / 4).max(2));
        firsts.push(parts.len() as u32);
        match *pages {
            None => parts.push((chunk, None)),
            Some(pages) => parts.extend(
                (0..u64::BITS)
                    .filter(|page| pages >> page & 1 == 1)
                    .map(|page| (chunk, Some(page))),
            ),
        }
    }
    if needed.iter().all(Option::is_none) {
        return parts;
    }
    for run in std::mem::take(runs) {
        let first = firsts.get(run.chunk as usize).copied().unwrap_or(run.chunk);
        let Some(&Some(pages)) = needed.get(run.chunk as usize) else {
            runs.push(Run { chunk: first, ..run });
            continue;
        };
        let (mut row, end) = (run.row, run.row + run.len);
        while row < end {
            let earlier_pages = pages & ((1 << (row / PAGE_ROWS)) - 1);
            let len = (PAGE_ROWS - row % PAGE_ROWS).min(end - row);
            runs.push(Run { chunk: first + earlier_pages.count_ones(), row: row % PAGE_ROWS, len });
            row += len;
        }
    }
    parts
}
