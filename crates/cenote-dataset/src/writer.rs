//! Values into chunks, and chunks into the store.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    sync::Arc,
};

use cenote_format::{
    Codec, Column, ColumnId, Error, Form, IdSet, Result, RowId, Schema, Value,
    layout::{ChunkBuilder, ChunkRef, Fragment, Span, Stamp},
};
use tokio::task::JoinHandle;

use crate::{
    draft::Draft,
    random::os_random,
    sample::{Sample, Stored, admit_as},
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

/// Writes cells in bounded memory. Await [`Writer::ready`] before each row.
///
/// No write of a row waits, and `ready` and `flush` may be cancelled, so no row is half written.
#[derive(Debug)]
pub struct Writer {
    pub(crate) uploader: Uploader,
    stamp: Stamp,
    open: BTreeMap<ColumnId, OpenChunk>,
    open_size: u64,
    uploads: VecDeque<Upload>,
    new_rows: Vec<Range<u64>>,
    spans: BTreeMap<ColumnId, Vec<Span>>,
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

    /// Writes a new row. If a value is refused, none of the row is written.
    pub fn append(
        &mut self,
        schema: &Schema,
        id: RowId,
        row: impl IntoIterator<Item = (impl AsRef<str>, Value)>,
    ) -> Result<()> {
        for (column, sample) in schema.columns().iter().zip(admit_as(schema, row, Sample::new)?) {
            // A null is written only to keep an open chunk's ids consecutive.
            let sample = sample.unwrap_or(Sample(Stored::Whole(Value::Null)));
            if !matches!(sample.0, Stored::Whole(Value::Null))
                || self.open.contains_key(&column.id())
            {
                self.put_sample(column, id, self.stamp, sample)?;
            }
        }
        match self.new_rows.last_mut() {
            Some(run) if run.end == id.0 => run.end += 1,
            _ => self.new_rows.push(id.0..id.0 + 1),
        }
        Ok(())
    }

    /// Writes some cells of a row. If a value is refused, none is written.
    pub fn update(
        &mut self,
        schema: &Schema,
        id: RowId,
        row: impl IntoIterator<Item = (impl AsRef<str>, Value)>,
    ) -> Result<()> {
        let mut samples = schema.columns().iter().zip(admit_as(schema, row, Sample::new)?);
        samples.try_for_each(|(column, sample)| {
            sample.map_or(Ok(()), |sample| self.put_sample(column, id, self.stamp, sample))
        })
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
        if self.open.get(&column.id()).is_some_and(|open| !open.builder.has_room_for(size)) {
            self.close(column.id());
        }
        let start = || OpenChunk { builder: ChunkBuilder::new(column), runs: Vec::new() };
        let open = self.open.entry(column.id()).or_insert_with(start);
        let before = open.size();
        if let Err(error) = add(&mut open.builder) {
            return Err(self.failure.insert(error).clone());
        }
        match open.runs.last_mut() {
            Some((ids, last)) if (ids.end, *last) == (id.0, stamp) => ids.end += 1,
            _ => open.runs.push((id.0..id.0 + 1, stamp)),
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

    /// Waits for the oldest uploads until at most `room` bytes are left, or with `None` for all.
    async fn settle(&mut self, room: Option<u64>) -> Result<()> {
        while room
            .is_none_or(|room| self.uploads.iter().map(|upload| upload.size).sum::<u64>() > room)
            && let Some(upload) = self.uploads.front_mut()
        {
            match outcome(&mut upload.task).await {
                Ok(spans) => self.spans.entry(upload.column).or_default().extend(spans),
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
        let cells = std::mem::take(&mut self.spans).into_iter();
        Ok(Fragment {
            ids: IdSet::from_runs(std::mem::take(&mut self.new_rows)),
            cells: cells.map(|(column, spans)| (column, spans.into_iter().collect())).collect(),
        })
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
