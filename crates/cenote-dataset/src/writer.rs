//! Values into chunks, and chunks into the store.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    sync::Arc,
};

use cenote_format::{
    Codec, Column, ColumnId, Content, Context, Error, IdSet, Result, RowId, Schema, Value,
    layout::{ChunkBuilder, Fragment, ObjectName, ObjectType, SealedChunk, Span, Stamp},
};
use tokio::task::JoinHandle;

use crate::storage::Storage;

/// Writing waits while more than this is on its way to the store.
const MAX_UPLOADING: u64 = 64 << 20;
/// Past this much in open chunks, which takes many columns, the largest is closed early.
const MAX_OPEN: u64 = 128 << 20;
/// What an open chunk holds for each row, beyond its payload.
const ROW_OVERHEAD: u64 = 12;

/// Writes cells in bounded memory. Await [`Writer::ready`] before each row.
///
/// Only `ready` and `flush` wait, and both may be cancelled, so no row is ever half written.
#[derive(Debug)]
pub struct Writer {
    storage: Storage,
    epoch: u64,
    stamp: Stamp,
    open: BTreeMap<ColumnId, OpenChunk>,
    open_size: u64,
    uploads: VecDeque<Upload>,
    new_rows: Vec<Range<u64>>,
    spans: BTreeMap<ColumnId, Vec<Span>>,
    objects: Vec<ObjectName>,
    /// Once a chunk is lost, nothing that this writer wrote may be committed.
    failure: Option<Error>,
}

#[derive(Debug)]
struct OpenChunk {
    builder: ChunkBuilder,
    /// The ids of its rows, in their order.
    runs: Vec<(Range<u64>, Stamp)>,
}

impl OpenChunk {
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
            storage,
            epoch,
            stamp: Stamp(rand::random()),
            open: BTreeMap::new(),
            open_size: 0,
            uploads: VecDeque::new(),
            new_rows: Vec::new(),
            spans: BTreeMap::new(),
            objects: Vec::new(),
            failure: None,
        }
    }

    /// The stamp of the cells that it writes.
    pub fn stamp(&self) -> Stamp {
        self.stamp
    }

    /// The epoch of its objects, if it has written any.
    pub fn epoch_of_objects(&self) -> Option<u64> {
        self.objects.first().map(ObjectName::epoch)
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
        for (column, value) in schema.columns().iter().zip(admit_row(schema, row)?) {
            // A null is written only to keep an open chunk's ids consecutive.
            let value = value.unwrap_or_default();
            if !value.is_null() || self.open.contains_key(&column.id()) {
                self.put(column, id, self.stamp, &value)?;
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
        let mut values = schema.columns().iter().zip(admit_row(schema, row)?);
        values.try_for_each(|(column, value)| {
            value.map_or(Ok(()), |value| self.put(column, id, self.stamp, &value))
        })
    }

    /// Writes one cell, whose value its column has admitted.
    pub fn put(&mut self, column: &Column, id: RowId, stamp: Stamp, value: &Value) -> Result<()> {
        if self.open.get(&column.id()).is_some_and(|open| !open.builder.has_room_for(value)) {
            self.close(column.id());
        }
        let start = || OpenChunk { builder: ChunkBuilder::new(column), runs: Vec::new() };
        let open = self.open.entry(column.id()).or_insert_with(start);
        let before = open.size();
        if let Err(error) = open.builder.push(column, value) {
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

    /// Ends the open chunk of a column, and starts its upload.
    pub fn close(&mut self, column: ColumnId) {
        let Some(open) = self.open.remove(&column) else { return };
        let size = open.size();
        self.open_size -= size;
        let name = ObjectName::new(ObjectType::Chunk, self.epoch, rand::random());
        let store = self.storage.store().clone();
        let task = cenote_store::runtime().spawn(async move {
            let SealedChunk { chunk, parts } = open.builder.seal(name)?;
            if !parts.is_empty() {
                store.put(&name.to_string(), parts).await?;
            }
            let (chunk, mut next_row) = (Arc::new(chunk), 0);
            let span = |(ids, stamp)| {
                let span = Span { ids, chunk: chunk.clone(), row: next_row, stamp };
                next_row = span.rows().end;
                span
            };
            Ok(open.runs.into_iter().map(span).collect())
        });
        self.uploads.push_back(Upload { column, size, task });
    }

    /// Waits for the oldest uploads until at most `room` bytes are left, or with `None` for all.
    async fn settle(&mut self, room: Option<u64>) -> Result<()> {
        while room
            .is_none_or(|room| self.uploads.iter().map(|upload| upload.size).sum::<u64>() > room)
            && let Some(upload) = self.uploads.front_mut()
        {
            let done = (&mut upload.task).await;
            match done.unwrap_or_else(|stopped| {
                Err(Error::unavailable(format!("an upload stopped: {stopped}")))
            }) {
                Ok(spans) => {
                    self.objects.extend(
                        spans
                            .iter()
                            .take(1)
                            .flat_map(|span| span.chunk.objects())
                            .map(|(name, _)| name),
                    );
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
        while let Some((&column, _)) = self.open.first_key_value() {
            self.close(column);
        }
        self.settle(None).await?;
        let cells = std::mem::take(&mut self.spans).into_iter();
        Ok(Fragment {
            ids: IdSet::from_runs(std::mem::take(&mut self.new_rows)),
            cells: cells.map(|(column, spans)| (column, spans.into_iter().collect())).collect(),
        })
    }

    /// Deletes what it wrote, which no commit may have been tried with. What it fails to delete is
    /// left for garbage collection.
    pub async fn discard(mut self) {
        _ = self.settle(None).await;
        for object in &self.objects {
            if self.storage.store().delete(&object.to_string()).await.is_err() {
                return;
            }
        }
    }
}

/// A row's values as they will be stored, in the order of the columns.
pub fn admit_row(
    schema: &Schema,
    row: impl IntoIterator<Item = (impl AsRef<str>, Value)>,
) -> Result<Vec<Option<Value>>> {
    let columns = schema.columns();
    let (mut values, mut next) = (vec![None; columns.len()], 0);
    for (name, value) in row {
        let name = name.as_ref();
        // Rows usually name columns in order, which spares a wide schema the search.
        let at = if columns.get(next).is_some_and(|column| column.name() == name) {
            next
        } else {
            schema.index_of(name)?
        };
        let value = as_media(&columns[at], value, columns[at].nesting())
            .within(|| format!("column {name:?}"))?;
        if values[at].replace(columns[at].admit(value)?).is_some() {
            return Err(Error::invalid(format!("column {name:?} is given twice")));
        }
        next = at + 1;
    }
    Ok(values)
}

/// Takes bytes for a media column as a file, and encodes an array if the column has a codec.
fn as_media(column: &Column, value: Value, nesting: usize) -> Result<Value> {
    if column.kind().content() != Content::Media {
        return Ok(value);
    }
    Ok(match (value, column.codec()) {
        (Value::Sequence(items), _) if nesting > 0 => Value::Sequence(
            items
                .into_iter()
                .map(|item| as_media(column, item, nesting - 1))
                .collect::<Result<_>>()?,
        ),
        (Value::Bytes(file), _) => cenote_media::inspect(column.kind(), file)?.into(),
        (Value::Tensor(array), Some(codec)) if codec != Codec::Raw => cenote_media::inspect(
            column.kind(),
            cenote_media::encode(&array, codec)?.bytes().clone(),
        )?
        .into(),
        (value, _) => value,
    })
}
