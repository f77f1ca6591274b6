//! Many stored cells as runs of rows, and the gather that reads them into one buffer.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use cenote_format::{
    Codec, Content, Form, Kind, Result,
    layout::{CellBuffer, RowTable},
};

use crate::{Cell, chunk::Chunk, storage::concurrently};

/// The blocks that are held at once, beside the result, have about this many bytes.
const WAVE_BYTES: u64 = 16 << 20;
/// About what reading one small cell costs.
const BLOCK_BYTES: u64 = 16 << 10;

/// Consecutive rows of one chunk, or so many nulls.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    /// Its place in a list of chunks. No list reaches that of nulls.
    pub(crate) chunk: u32,
    pub(crate) row: u32,
    pub(crate) len: u32,
}

impl Run {
    pub(crate) fn nulls(len: u32) -> Self {
        Self { chunk: u32::MAX, row: 0, len }
    }

    fn rows(&self) -> Range<u32> {
        self.row..self.row + self.len
    }
}

/// Cells of one column of one snapshot, in any order.
#[derive(Clone, Debug)]
pub(crate) struct StoredCells {
    chunks: Arc<[Arc<Chunk>]>,
    runs: Vec<Run>,
    len: usize,
    /// `false` if every run is in a chunk.
    may_have_gaps: bool,
}

/// What a gather takes from one chunk.
struct Share {
    payloads: Vec<Range<u64>>,
    /// Where each goes in the result.
    targets: Vec<usize>,
}

impl StoredCells {
    pub(crate) fn new(chunks: impl Into<Arc<[Arc<Chunk>]>>, runs: Vec<Run>) -> Self {
        let len = runs.iter().map(|run| run.len as usize).sum();
        let may_have_gaps = runs.iter().any(|run| run.chunk == Run::nulls(0).chunk);
        Self { chunks: chunks.into(), runs, len, may_have_gaps }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn chunk(&self, run: &Run) -> Option<&Arc<Chunk>> {
        self.chunks.get(run.chunk as usize)
    }

    /// The bytes that reading the first `count` cells gives.
    pub(crate) fn size_of_first(&self, mut count: usize) -> u64 {
        if self.runs.len() > self.chunks.len()
            && self.chunks.iter().all(|chunk| chunk.index.is_plain())
            && let Some((_, size)) = self.uniform()
        {
            return size.saturating_mul(count as u64);
        }
        let mut size = 0u64;
        for run in &self.runs {
            if count == 0 {
                break;
            }
            let len = count.min(run.len as usize);
            let rows = run.row..run.row + len as u32;
            size = size.saturating_add(self.chunk(run).map_or(0, |chunk| chunk.size_of(rows)));
            count -= len;
        }
        size
    }

    /// Removes the first `count` cells, which are fewer than all, and gives them.
    pub(crate) fn split_to(&mut self, count: usize) -> Self {
        let (mut whole, mut rest) = (0, count);
        while rest >= self.runs[whole].len as usize {
            (whole, rest) = (whole + 1, rest - self.runs[whole].len as usize);
        }
        let mut runs: Vec<Run> = self.runs.drain(..whole).collect();
        if rest > 0 {
            let (cut, len) = (&mut self.runs[0], rest as u32);
            runs.push(Run { len, ..*cut });
            (cut.row, cut.len) = (cut.row + len, cut.len - len);
        }
        self.len -= count;
        Self { chunks: self.chunks.clone(), runs, len: count, may_have_gaps: self.may_have_gaps }
    }

    /// The same cells where `is_present` is true, with a null wherever it is false.
    pub(crate) fn spread(&self, is_present: impl Iterator<Item = bool>) -> Self {
        let single = |run: &Run| {
            let chunk = run.chunk;
            run.rows().map(move |row| Run { chunk, row, len: 1 })
        };
        let mut cells = self.runs.iter().flat_map(single);
        let run = |present: bool| present.then(|| cells.next()).flatten().unwrap_or(Run::nulls(1));
        Self::new(self.chunks.clone(), is_present.map(run).collect())
    }

    pub(crate) fn cells(&self) -> Vec<Cell> {
        let mut cells = Vec::with_capacity(self.len);
        for run in &self.runs {
            match self.chunk(run) {
                Some(chunk) => cells.extend(run.rows().map(|row| Cell::stored(chunk, row))),
                None => cells.resize(cells.len() + run.len as usize, Cell::default()),
            }
        }
        cells
    }

    pub(crate) fn may_have_tiles(&self) -> bool {
        self.chunks.iter().any(|chunk| chunk.index.tiles().is_some())
    }

    /// Whether they are small, out of order and in no cache, so that most of each block that is
    /// read for them belongs to other rows.
    pub(crate) fn are_scattered(&self) -> bool {
        let has_small_rows = |chunk: &Arc<Chunk>| {
            let stats = &chunk.stored.stats;
            !chunk.is_cached && stats.bytes < u64::from(stats.rows) * BLOCK_BYTES / 4
        };
        let goes_back = |[a, b]: &[Run; 2]| a.chunk == b.chunk && b.row < a.row;
        self.runs.len() > self.len / 4
            && self.chunks.iter().any(has_small_rows)
            && self.runs.array_windows().any(goes_back)
    }

    /// Whether they can share a buffer: none is a file, a link, a sequence or in tiles.
    pub(crate) fn fit_a_buffer(&self) -> bool {
        self.chunks.iter().all(|chunk| {
            let is_raw = || chunk.index.table().forms().iter().all(|form| form.codec == Codec::Raw);
            chunk.column.nesting() == 0
                && chunk.index.is_plain()
                && (chunk.column.kind().content() != Content::Media || is_raw())
        })
    }

    /// Reads cells that [fit a buffer](Self::fit_a_buffer).
    pub(crate) async fn read(&self) -> Result<CellBuffer> {
        let Some(column) = self.chunks.first().map(|chunk| &chunk.column) else {
            return Ok(CellBuffer::nulls(self.len));
        };
        let table = self.table();
        let data = match &self.runs[..] {
            [run]
                if column.kind() != Kind::Label
                    && let Some(chunk) = self.chunk(run) =>
            {
                chunk.read(&[chunk.index.payload(run.rows())]).await?.pop().unwrap_or_default()
            }
            _ => {
                let mut data = vec![0; table.size() as usize];
                self.gather(&mut data).await?;
                Bytes::from(data)
            }
        };
        CellBuffer::new(column.kind().content(), table, data)
    }

    /// The one form and size of all its cells, if their chunks have no other.
    fn uniform(&self) -> Option<(&Form, u64)> {
        let mut layouts = self.chunks.iter().map(|chunk| chunk.index.table().uniform());
        let first = layouts.next()?.filter(|_| !self.may_have_gaps)?;
        layouts.all(|layout| layout == Some(first)).then_some(first)
    }

    fn table(&self) -> RowTable {
        if let Some((form, size)) = self.uniform() {
            return RowTable::repeat(Some(form), size, self.len);
        }
        let tables: Vec<_> = self.chunks.iter().map(|chunk| chunk.index.table()).collect();
        let mut forms = tables.iter().flat_map(|table| table.forms());
        if self.runs.len() > self.len / 4
            && let Some(form) = forms.next()
            && forms.all(|other| other == form)
        {
            let mut sizes = Vec::with_capacity(self.len);
            for run in &self.runs {
                let table = tables.get(run.chunk as usize);
                sizes.extend(run.rows().map(|row| {
                    let table = table.filter(|table| !table.is_null(row as usize))?;
                    Some(table.size_of(row as usize))
                }));
            }
            return RowTable::of_one_form(form, sizes.into_iter());
        }
        let mut table = RowTable::default();
        for run in &self.runs {
            let rows = run.row as usize..run.row as usize + run.len as usize;
            match self.chunk(run) {
                Some(chunk) => table.extend(chunk.index.table(), rows),
                None => table.push(None, 0, rows.len()),
            }
        }
        table
    }

    /// Copies the payloads end to end into `out`, a chunk at a time, so each block is read once.
    async fn gather(&self, out: &mut [u8]) -> Result<()> {
        let each = self.runs.len() / self.chunks.len().max(1);
        let share =
            |_| Share { payloads: Vec::with_capacity(each), targets: Vec::with_capacity(each) };
        let (mut shares, mut end): (Vec<_>, _) = (self.chunks.iter().map(share).collect(), 0);
        for run in &self.runs {
            let Some(chunk) = self.chunk(run) else { continue };
            let (share, payload) =
                (&mut shares[run.chunk as usize], chunk.index.payload(run.rows()));
            if !payload.is_empty() {
                share.targets.push(end);
                end += (payload.end - payload.start) as usize;
                share.payloads.push(payload);
            }
        }
        let shares: Vec<_> =
            self.chunks.iter().zip(shares).filter(|(_, share)| !share.targets.is_empty()).collect();
        let mut waiting = &shares[..];
        while !waiting.is_empty() {
            let (mut count, mut bytes) = (0, 0);
            while let Some((chunk, share)) = waiting.get(count).filter(|_| bytes < WAVE_BYTES) {
                let blocks =
                    share.payloads.iter().map(|range| range.end - range.start + BLOCK_BYTES);
                (count, bytes) =
                    (count + 1, bytes + blocks.sum::<u64>().min(chunk.stored.stats.bytes));
            }
            let wave;
            (wave, waiting) = waiting.split_at(count);
            let reads = wave.iter().map(|(chunk, share)| chunk.read_around(&share.payloads));
            for ((chunk, share), read) in wave.iter().zip(concurrently(reads.collect()).await?) {
                let size = share.payloads.iter().map(|range| range.end - range.start).sum::<u64>();
                let classes = chunk.classes(size as usize / 4);
                for (payload, &target) in share.payloads.iter().zip(&share.targets) {
                    let payload = read.get(payload);
                    let target = &mut out[target..][..payload.len()];
                    // With its size known, a number is one move and not a call.
                    match payload.len() {
                        4 => target[..4].copy_from_slice(&payload[..4]),
                        8 => target[..8].copy_from_slice(&payload[..8]),
                        _ => target.copy_from_slice(payload),
                    }
                    if let Some(classes) = &classes {
                        classes.apply(target).map_err(|error| chunk.blame(error))?;
                    }
                }
            }
        }
        Ok(())
    }
}
