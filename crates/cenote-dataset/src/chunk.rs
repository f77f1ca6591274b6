//! Reading rows of one chunk as one column sees them.

use std::{
    collections::HashMap,
    ops::{Deref, Range},
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use cenote_format::{
    Column, Content, Context, Kind, Result, Schema, Value,
    layout::{CHUNK_TARGET, ChunkIndex, ChunkRef, ClassMap, decode_value},
};

use crate::{
    Snapshot,
    storage::{PAYLOAD_CACHE, Storage, concurrently},
};

/// A chunk whose rows average up to this many bytes may be read whole and cached.
const SMALL_ROW: u64 = 256;

/// A column of a shared schema.
#[derive(Clone, Debug)]
pub(crate) struct SharedColumn {
    pub(crate) schema: Arc<Schema>,
    pub(crate) index: usize,
}

impl Deref for SharedColumn {
    type Target = Column;

    fn deref(&self) -> &Column {
        &self.schema.columns()[self.index]
    }
}

/// A chunk with its index read.
#[derive(Debug)]
pub(crate) struct Chunk {
    storage: Storage,
    stored: Arc<ChunkRef>,
    pub(crate) index: Arc<ChunkIndex>,
    pub(crate) column: SharedColumn,
    classes: OnceLock<ClassMap>,
    cached: bool,
}

impl Chunk {
    /// Opens the chunk of each pointer. Pointers to one chunk give one `Chunk`.
    pub(crate) async fn open_all(
        snapshot: &Snapshot,
        column: &SharedColumn,
        pointers: &[&Arc<ChunkRef>],
    ) -> Result<Vec<Arc<Self>>> {
        let (mut places, mut opening) = (Vec::with_capacity(pointers.len()), Vec::new());
        let mut seen = HashMap::new();
        for (at, &stored) in pointers.iter().enumerate() {
            let place = match at.checked_sub(1) {
                Some(before) if Arc::ptr_eq(pointers[before], stored) => places[before],
                _ => *seen.entry(&stored.home).or_insert_with(|| {
                    opening.push(Self::open(snapshot, column, stored));
                    opening.len() - 1
                }),
            };
            places.push(place);
        }
        let chunks =
            concurrently(opening).await.within(|| format!("column {:?}", column.name()))?;
        Ok(places.into_iter().map(|place| chunks[place].clone()).collect())
    }

    async fn open(
        snapshot: &Snapshot,
        column: &SharedColumn,
        stored: &Arc<ChunkRef>,
    ) -> Result<Arc<Self>> {
        let storage = snapshot.storage().clone();
        let index = storage.index(stored, column).await?;
        // If the column does not fit the cache, a shuffled reader would fetch a chunk for each row.
        let row = stored.stats.bytes.div_ceil(stored.stats.rows.into());
        let cached = column.kind().content() != Content::Media
            && row <= SMALL_ROW
            && row.saturating_mul(snapshot.len()) <= PAYLOAD_CACHE / 2;
        let (stored, column) = (stored.clone(), column.clone());
        Ok(Arc::new(Self { storage, stored, index, column, classes: OnceLock::new(), cached }))
    }

    /// Reads ranges of the payload, which may come in any order and overlap.
    pub(crate) async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let reads = self.plan(ranges);
        let payloads = match &reads[..] {
            [] => Ok(Vec::new()),
            _ if self.cached => {
                self.storage.whole_payload(&self.stored, &self.index).await.map(|whole| vec![whole])
            }
            _ => self.storage.payloads(&self.stored, &self.index, &reads).await,
        };
        let payloads = payloads.within(|| format!("column {:?}", self.column.name()))?;
        let cut = |range: &Range<u64>| {
            if range.is_empty() {
                return Bytes::new();
            }
            let at = reads.partition_point(|read| read.end < range.end);
            payloads[at].slice(
                (range.start - reads[at].start) as usize..(range.end - reads[at].start) as usize,
            )
        };
        Ok(ranges.iter().map(cut).collect())
    }

    /// Ascending ranges that cover `ranges`, joined where they share a block or are neighbours.
    fn plan(&self, ranges: &[Range<u64>]) -> Vec<Range<u64>> {
        let mut reads: Vec<_> = ranges.iter().filter(|range| !range.is_empty()).cloned().collect();
        if self.cached && !reads.is_empty() {
            let whole = 0..self.stored.stats.bytes;
            return vec![whole];
        }
        reads.sort_unstable_by_key(|read| read.start);
        reads.dedup_by(|next, kept| {
            let joins = next.start < kept.end
                || (self.index.locate(next).start <= self.index.locate(kept).end
                    && kept.end - kept.start < CHUNK_TARGET);
            if joins {
                kept.end = kept.end.max(next.end);
            }
            joins
        });
        reads
    }

    fn classes(&self) -> Option<&ClassMap> {
        (self.column.kind() == Kind::Label)
            .then(|| self.classes.get_or_init(|| self.index.class_map(&self.column)))
    }

    /// The value of a row, from its payload as stored.
    pub(crate) fn value(&self, row: u32, payload: Bytes) -> Result<Value> {
        let Some(form) = self.index.form(row) else { return Ok(Value::Null) };
        decode_value(&self.column, form, payload, self.classes())
            .map_err(|error| self.storage.blame_chunk(&self.stored, error))
    }

    /// Payloads as stored, with any labels outside sequences as the column's class numbers.
    pub(crate) fn renumber(&self, payloads: Bytes) -> Result<Bytes> {
        match self.classes().filter(|_| self.column.nesting() == 0) {
            Some(classes) => classes
                .apply(&payloads)
                .map_err(|error| self.storage.blame_chunk(&self.stored, error)),
            None => Ok(payloads),
        }
    }
}

/// Reads a range of the payload of each chunk, with one plan for each distinct chunk.
pub(crate) async fn read_many(wanted: &[(&Arc<Chunk>, Range<u64>)]) -> Result<Vec<Bytes>> {
    let mut groups = Vec::<(&Chunk, Vec<usize>, Vec<Range<u64>>)>::new();
    let mut seen = HashMap::new();
    for (place, (chunk, range)) in wanted.iter().enumerate() {
        // The index is shared, so cells that were located apart still share their reads.
        let group = *seen.entry(Arc::as_ptr(&chunk.index) as usize).or_insert_with(|| {
            groups.push((chunk, Vec::new(), Vec::new()));
            groups.len() - 1
        });
        groups[group].1.push(place);
        groups[group].2.push(range.clone());
    }
    let read =
        concurrently(groups.iter().map(|(chunk, _, ranges)| chunk.read(ranges)).collect()).await?;
    let mut payloads = vec![Bytes::new(); wanted.len()];
    for ((_, places, _), read) in groups.iter().zip(read) {
        for (place, payload) in places.iter().zip(read) {
            payloads[*place] = payload;
        }
    }
    Ok(payloads)
}
