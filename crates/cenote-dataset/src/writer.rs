//! Values into chunks, and chunks into the store.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    sync::Arc,
};

use cenote_format::{
    Codec, Column, ColumnId, Error, Form, IdSet, Result, RowId, Schema, Value,
    layout::{CellBuffer, ChunkBuilder, ChunkRef, Fragment, Span, Stamp},
};
use tokio::task::JoinHandle;

use crate::{
    admit::Admitted,
    draft::Draft,
    random::os_random,
    runs::Runs,
    sample::{Sample, Samples, Stored},
    storage::Storage,
    tile_writer::TileWriter,
    tiles::on_all_axes,
    upload::{Uploader, outcome},
};

/// Writing waits while more than this is on its way to the store.
const MAX_UPLOADING: u64 = 64 << 20;
/// A sample of no bytes counts as this many, so that the list of uploads stays short.
const LEAST_UPLOAD: u64 = 256 << 10;
/// Past this much in open chunks, which takes many columns, the largest is closed early.
const MAX_OPEN: u64 = 128 << 20;
/// What an open chunk holds for each row, beyond its payload.
const ROW_OVERHEAD: u64 = 12;
/// Up to this many nulls are written to keep the ids of an open chunk consecutive.
const MAX_FILLER: usize = 256;

/// Writes cells in bounded memory. Await [`Writer::ready`] before each batch.
///
/// No write of a batch waits, and `ready` and `flush` may be cancelled, so none is half written.
#[derive(Debug)]
pub struct Writer {
    pub(crate) uploader: Uploader,
    stamp: Stamp,
    open: BTreeMap<ColumnId, OpenChunk>,
    open_size: u64,
    uploads: VecDeque<Upload>,
    new_rows: Vec<Range<u64>>,
    spans: BTreeMap<ColumnId, Vec<Span>>,
    span_count: usize,
    /// Newer than anything else of their cells, and the last written last.
    pub(crate) drafts: VecDeque<Draft>,
    /// For each column, a range around the ids in its uploads and spans.
    closed: BTreeMap<ColumnId, Range<u64>>,
    /// Once a chunk is lost, nothing that this writer wrote may be committed.
    pub(crate) failure: Option<Error>,
}

#[derive(Debug)]
struct OpenChunk {
    builder: ChunkBuilder,
    /// The ids of its rows, in their order.
    runs: Vec<(Range<u64>, Stamp)>,
}

impl OpenChunk {
    fn has(&self, id: RowId) -> bool {
        self.runs.iter().any(|(ids, _)| ids.contains(&id.0))
    }

    fn add_ids(&mut self, ids: Range<u64>, stamp: Stamp) {
        match self.runs.last_mut() {
            Some((last, last_stamp)) if (last.end, *last_stamp) == (ids.start, stamp) => {
                last.end = ids.end;
            }
            _ => self.runs.push((ids, stamp)),
        }
    }

    fn size(&self) -> u64 {
        self.builder.size() + u64::from(self.builder.rows()) * ROW_OVERHEAD
    }
}

#[derive(Debug)]
struct Upload {
    column: ColumnId,
    size: u64,
    task: JoinHandle<Result<Vec<Span>>>,
}

impl Writer {
    /// A writer with a stamp of its own, that started when `epoch` was the newest log slot.
    pub fn new(storage: Storage, epoch: u64) -> Self {
        Self {
            uploader: Uploader::new(storage, epoch),
            stamp: Stamp(os_random()),
            open: BTreeMap::new(),
            open_size: 0,
            uploads: VecDeque::new(),
            new_rows: Vec::new(),
            spans: BTreeMap::new(),
            span_count: 0,
            drafts: VecDeque::new(),
            closed: BTreeMap::new(),
            failure: None,
        }
    }

    /// The stamp of the cells that it writes.
    pub fn stamp(&self) -> Stamp {
        self.stamp
    }

    /// The epoch of its objects, if it has written any.
    pub fn epoch_of_objects(&self) -> Option<u64> {
        self.uploader.epoch_of_objects()
    }

    /// Waits until there is room for more.
    pub async fn ready(&mut self) -> Result<()> {
        self.settle(Some(MAX_UPLOADING)).await
    }

    /// Writes new rows, with consecutive ids from `first` on.
    pub fn append(&mut self, schema: &Schema, first: RowId, rows: Admitted) -> Result<()> {
        let (ids, count) = (first.0..first.0 + rows.rows as u64, rows.rows);
        let runs = [(ids.clone(), self.stamp)];
        for (place, samples) in rows.columns {
            if !samples.are_all_null() {
                self.put_samples(&schema.columns()[place], &runs, samples)?;
            }
        }
        let ends_here =
            |open: &OpenChunk| open.runs.last().is_some_and(|run| run.0.end == ids.start);
        let behind = self.open.iter().filter(|(_, open)| count <= MAX_FILLER && ends_here(open));
        for column in behind.filter_map(|(id, _)| schema.by_id(*id)).collect::<Vec<_>>() {
            // A tiled cell of these rows is in an upload already, and a null would replace it.
            if self.closed.get(&column.id()).is_none_or(|closed| closed.end <= ids.start) {
                self.put_buffer(column, &runs, &CellBuffer::nulls(count))?;
            }
        }
        match self.new_rows.last_mut() {
            Some(run) if run.end == ids.start => run.end = ids.end,
            _ => self.new_rows.push(ids),
        }
        Ok(())
    }

    /// Writes some cells of rows that exist. Of two rows with one id, the later counts.
    pub fn update(&mut self, schema: &Schema, ids: &Runs, mut rows: Admitted) -> Result<()> {
        // Each break in the order of the ids would cost a span.
        let sorted;
        let mut ids = ids;
        if !ids.is_ascending() {
            let mut order: Vec<(u64, usize)> = ids.iter().zip(0..).collect();
            order.sort_unstable_by_key(|&(id, row)| (id, std::cmp::Reverse(row)));
            order.dedup_by_key(|(id, _)| *id);
            let places: Vec<usize> = order.iter().map(|(_, row)| *row).collect();
            rows.columns.iter_mut().for_each(|(_, samples)| *samples = samples.take(&places));
            sorted = order.into_iter().map(|(id, _)| id).collect::<Runs>();
            ids = &sorted;
        }
        let runs: Vec<_> = ids.as_slice().iter().map(|run| (run.clone(), self.stamp)).collect();
        for (place, samples) in rows.columns {
            self.put_samples(&schema.columns()[place], &runs, samples)?;
        }
        Ok(())
    }

    /// Writes cells as they are to be stored. `runs` has their ascending ids, with their stamps.
    pub fn put_samples(
        &mut self,
        column: &Column,
        runs: &[(Range<u64>, Stamp)],
        samples: Samples,
    ) -> Result<()> {
        match samples {
            Samples::Buffer(buffer) => self.put_buffer(column, runs, &buffer),
            Samples::Each(samples) => {
                let cells = runs.iter().flat_map(|(ids, stamp)| ids.clone().map(|id| (id, *stamp)));
                for ((id, stamp), sample) in cells.zip(samples) {
                    self.put_sample(column, RowId(id), stamp, sample)?;
                }
                Ok(())
            }
        }
    }

    fn put_buffer(
        &mut self,
        column: &Column,
        runs: &[(Range<u64>, Stamp)],
        cells: &CellBuffer,
    ) -> Result<()> {
        self.drafts.retain(|draft| {
            let run = runs.get(runs.partition_point(|(ids, _)| ids.end <= draft.id.0));
            draft.column.id() != column.id() || !run.is_some_and(|run| run.0.contains(&draft.id.0))
        });
        let (mut runs, mut run) = (runs.iter().cloned(), (0..0, self.stamp));
        let mut done = 0;
        while done < cells.len() {
            self.fill(column, cells.table().size_of(done) as usize, |open| {
                let mut left = open.builder.extend(column, cells, done)? as u64;
                done += left as usize;
                while left > 0 {
                    if run.0.is_empty() {
                        run = runs.next().ok_or_else(|| Error::invalid("a cell has no id"))?;
                    }
                    let end = run.0.end.min(run.0.start + left);
                    open.add_ids(run.0.start..end, run.1);
                    (left, run.0.start) = (left - (end - run.0.start), end);
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Writes one cell, whose value its column has admitted.
    pub fn put(&mut self, column: &Column, id: RowId, stamp: Stamp, value: &Value) -> Result<()> {
        self.put_sample(column, id, stamp, Sample::new(column, value.clone())?)
    }

    /// Writes one cell as it is to be stored.
    pub fn put_sample(
        &mut self,
        column: &Column,
        id: RowId,
        stamp: Stamp,
        sample: Sample,
    ) -> Result<()> {
        self.drop_draft(column.id(), id);
        match sample.0 {
            Stored::Whole(value) => {
                self.push(column, id, stamp, value.size(), |chunk| chunk.push(column, &value))
            }
            Stored::Indexed { form, file, index } => {
                self.push(column, id, stamp, file.len() + index.len(), |chunk| {
                    chunk.push_indexed(form, &file, &index);
                    Ok(())
                })
            }
            Stored::Linked { form, size, target } => {
                self.push(column, id, stamp, target.len(), |chunk| {
                    chunk.push_link(form, size, &target);
                    Ok(())
                })
            }
            Stored::Large(array) => {
                let form = Form::new(Codec::Raw, array.dtype(), array.shape());
                let mut tiles =
                    TileWriter::new(self.uploader.clone(), Arc::new(column.clone()), form, None);
                self.put_chunk(column.id(), id, stamp, array.data().len() as u64, async move {
                    tiles.write(&on_all_axes(array.shape(), &[]), array.data()).await?;
                    drop(array);
                    tiles.finish().await
                });
                Ok(())
            }
            Stored::Tiled(chunk) => {
                self.put_chunk(column.id(), id, stamp, 0, async { Ok(chunk) });
                Ok(())
            }
        }
    }

    /// Adds a row, with a payload of about `size` bytes, to a column's open chunk.
    fn push(
        &mut self,
        column: &Column,
        id: RowId,
        stamp: Stamp,
        size: usize,
        add: impl FnOnce(&mut ChunkBuilder) -> Result<()>,
    ) -> Result<()> {
        self.fill(column, size, |open| {
            add(&mut open.builder)?;
            open.add_ids(id.0..id.0 + 1, stamp);
            Ok(())
        })
    }

    /// Lets `add` put rows, of which the first has about `size` bytes, in a column's open chunk.
    fn fill(
        &mut self,
        column: &Column,
        size: usize,
        add: impl FnOnce(&mut OpenChunk) -> Result<()>,
    ) -> Result<()> {
        if self.open.get(&column.id()).is_some_and(|open| !open.builder.has_room_for(size)) {
            self.close(column.id());
        }
        let start = || OpenChunk { builder: ChunkBuilder::new(column), runs: Vec::new() };
        let open = self.open.entry(column.id()).or_insert_with(start);
        let before = open.size();
        if let Err(error) = add(open) {
            return Err(self.failure.insert(error).clone());
        }
        self.open_size += open.size() - before;
        if open.builder.is_full() {
            self.close(column.id());
        } else if self.open_size > MAX_OPEN
            && let Some((&largest, _)) = self.open.iter().max_by_key(|(_, open)| open.size())
        {
            self.close(largest);
        }
        Ok(())
    }

    /// Writes one cell as the one row of a chunk, which holds `size` bytes until it is stored.
    pub(crate) fn put_chunk(
        &mut self,
        column: ColumnId,
        id: RowId,
        stamp: Stamp,
        size: u64,
        chunk: impl Future<Output = Result<Arc<ChunkRef>>> + Send + 'static,
    ) {
        // Uploads count in their order, so an earlier write of this cell must go first.
        if self.open.get(&column).is_some_and(|open| open.has(id)) {
            self.close(column);
        }
        self.upload(column, vec![(id.0..id.0 + 1, stamp)], size.max(LEAST_UPLOAD), chunk);
    }

    pub(crate) fn draft(&self, column: ColumnId, id: RowId) -> Option<usize> {
        self.drafts.iter().position(|draft| (draft.column.id(), draft.id) == (column, id))
    }

    pub(crate) fn drop_draft(&mut self, column: ColumnId, id: RowId) {
        if let Some(at) = self.draft(column, id) {
            self.drafts.remove(at);
        }
    }

    /// `false` if the next flush, drafts apart, leaves this cell as it is.
    pub fn may_have_written(&self, column: ColumnId, id: RowId) -> bool {
        self.closed.get(&column).is_some_and(|ids| ids.contains(&id.0))
            || self.open.get(&column).is_some_and(|open| open.has(id))
    }

    /// Ends the open chunk of a column, and starts its upload.
    pub fn close(&mut self, column: ColumnId) {
        let Some(open) = self.open.remove(&column) else { return };
        let (size, uploader) = (open.size(), self.uploader.clone());
        self.open_size -= size;
        self.upload(column, open.runs, size, async move { uploader.chunk(open.builder).await });
    }

    fn upload(
        &mut self,
        column: ColumnId,
        runs: Vec<(Range<u64>, Stamp)>,
        size: u64,
        chunk: impl Future<Output = Result<Arc<ChunkRef>>> + Send + 'static,
    ) {
        for (ids, _) in &runs {
            let hull = self.closed.entry(column).or_insert_with(|| ids.clone());
            *hull = hull.start.min(ids.start)..hull.end.max(ids.end);
        }
        let task = cenote_store::runtime().spawn(async move {
            let (chunk, mut next_row) = (chunk.await?, 0);
            let span = |(ids, stamp)| {
                let span = Span { ids, chunk: chunk.clone(), row: next_row, stamp };
                next_row = span.rows().end;
                span
            };
            Ok(runs.into_iter().map(span).collect())
        });
        self.uploads.push_back(Upload { column, size, task });
    }

    /// Takes the uploads that are done, and waits until at most `room` bytes are left, or for all.
    async fn settle(&mut self, room: Option<u64>) -> Result<()> {
        let is_over = |uploads: &VecDeque<Upload>| {
            uploads.front().is_some_and(|upload| upload.task.is_finished())
                || room
                    .is_none_or(|room| uploads.iter().map(|upload| upload.size).sum::<u64>() > room)
        };
        while is_over(&self.uploads)
            && let Some(upload) = self.uploads.front_mut()
        {
            match outcome(&mut upload.task).await {
                Ok(spans) => {
                    self.span_count += spans.len();
                    self.spans.entry(upload.column).or_default().extend(spans);
                }
                Err(error) => _ = self.failure.get_or_insert(error),
            }
            self.uploads.pop_front();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Stores all that was written since the last flush, and gives the new rows and all the cells.
    pub async fn flush(&mut self) -> Result<Fragment> {
        while !self.drafts.is_empty() {
            self.ready().await?;
            self.close_oldest_draft()?;
        }
        self.flush_all_but_drafts().await
    }

    /// Like [`flush`](Self::flush), but the cells that have a draft may lack their last writes.
    pub async fn flush_all_but_drafts(&mut self) -> Result<Fragment> {
        while let Some((&column, _)) = self.open.first_key_value() {
            self.close(column);
        }
        self.settle(None).await?;
        self.closed.clear();
        let ids = IdSet::from_runs(std::mem::take(&mut self.new_rows));
        Ok(Fragment { ids, ..self.take_stored() })
    }

    /// How many spans the chunks have that are stored and not yet taken.
    pub fn stored_spans(&self) -> usize {
        self.span_count
    }

    /// Gives the cells of those chunks ahead of the flush, with no new rows.
    pub fn take_stored(&mut self) -> Fragment {
        self.span_count = 0;
        let cells = std::mem::take(&mut self.spans).into_iter();
        let cells = cells.map(|(column, spans)| (column, spans.into_iter().collect())).collect();
        Fragment { cells, ..Fragment::default() }
    }

    /// Deletes what it wrote, which no commit may have been tried with. What it fails to delete is
    /// left for garbage collection.
    pub async fn discard(mut self) {
        while !self.drafts.is_empty() {
            // This waits for their uploads, so that none lands after the deletions.
            _ = self.close_oldest_draft();
        }
        _ = self.settle(None).await;
        self.uploader.discard().await;
    }
}
