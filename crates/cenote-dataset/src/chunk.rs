//! Reading rows of one chunk as one column sees them.

use std::{
    collections::HashMap,
    ops::{Deref, Range},
    sync::Arc,
};

use bytes::Bytes;
use cenote_format::{
    Column, Content, Context, Error, Kind, Result, Schema, Value,
    layout::{CHUNK_TARGET, ChunkIndex, ChunkRef, ClassMap, Placement, Target, decode_value},
};

use crate::{
    Snapshot,
    storage::{PAYLOAD_CACHE, Storage, concurrently},
};

/// A chunk whose rows average up to this many bytes may be read whole and cached.
const SMALL_ROW: u64 = 256;
/// Ranges that are on average this close are read as one, and not sorted.
const CLOSE_RANGES: u64 = 1 << 10;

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

/// A chunk, or the rows of one page of it, with its index read.
#[derive(Debug)]
pub(crate) struct Chunk {
    pub(crate) storage: Storage,
    pub(crate) stored: Arc<ChunkRef>,
    pub(crate) index: Arc<ChunkIndex>,
    pub(crate) column: SharedColumn,
    pub(crate) is_cached: bool,
}

/// Parts of a chunk's payload, which have been checked.
pub(crate) struct Pieces {
    /// Ascending.
    ranges: Vec<Range<u64>>,
    payloads: Vec<Bytes>,
}

impl Pieces {
    /// The piece that holds a range which is not empty, and the range's place in it.
    #[inline]
    fn find(&self, range: &Range<u64>) -> (&Bytes, Range<usize>) {
        let at = self.ranges.partition_point(|read| read.end < range.end);
        let start = self.ranges[at].start;
        (&self.payloads[at], (range.start - start) as usize..(range.end - start) as usize)
    }

    /// The bytes of a range that was asked for, and is not empty.
    #[inline]
    pub(crate) fn get(&self, range: &Range<u64>) -> &[u8] {
        let (payload, place) = self.find(range);
        &payload[place]
    }
}

impl Chunk {
    /// Reads the index of a chunk, or of one page of it.
    pub(crate) async fn open(
        snapshot: &Snapshot,
        column: &SharedColumn,
        stored: &Arc<ChunkRef>,
        page: Option<u32>,
    ) -> Result<Arc<Self>> {
        let storage = snapshot.storage().clone();
        let (index, is_cached) = match page {
            Some(page) => (storage.page(stored, column, page).await?, false),
            None => (storage.index(stored, column).await?, is_cached(snapshot, column, stored)),
        };
        let (stored, column) = (stored.clone(), column.clone());
        Ok(Arc::new(Self { storage, stored, index, column, is_cached }))
    }

    /// The bytes in the samples of some rows, wherever they are.
    #[inline]
    pub(crate) fn size_of(&self, rows: Range<u32>) -> u64 {
        if !self.index.is_plain() {
            return rows.map(|row| self.index.size(row)).fold(0, u64::saturating_add);
        }
        let payload = self.index.payload(rows);
        payload.end - payload.start
    }

    /// Reads ranges of the payload, which may come in any order and overlap.
    pub(crate) async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let pieces = self.read_around(ranges).await?;
        let cut = |range: &Range<u64>| {
            if range.is_empty() {
                return Bytes::new();
            }
            let (payload, place) = pieces.find(range);
            payload.slice(place)
        };
        Ok(ranges.iter().map(cut).collect())
    }

    /// Reads the blocks that hold some ranges of the payload.
    pub(crate) async fn read_around(&self, ranges: &[Range<u64>]) -> Result<Pieces> {
        let ranges = self.plan(ranges);
        let payloads = match &ranges[..] {
            [] => Ok(Vec::new()),
            _ if self.is_cached => {
                self.storage.whole_payload(&self.stored, &self.index).await.map(|whole| vec![whole])
            }
            _ => self.storage.payloads(&self.stored.home, &self.index, &ranges).await,
        };
        Ok(Pieces { ranges, payloads: payloads.in_column(self.column.name())? })
    }

    /// Ascending ranges that cover `ranges`, joined where they share a block or are neighbours.
    fn plan(&self, ranges: &[Range<u64>]) -> Vec<Range<u64>> {
        let wanted = || ranges.iter().filter(|range| !range.is_empty()).cloned();
        let hull = match wanted().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) {
            None => return Vec::new(),
            Some(_) if self.is_cached => 0..self.stored.stats.bytes,
            Some(hull) => hull,
        };
        if self.is_cached || hull.end - hull.start <= ranges.len() as u64 * CLOSE_RANGES {
            return vec![hull];
        }
        let mut reads: Vec<_> = wanted().collect();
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

    /// Reads ranges of a row's sample, which is not tiled.
    pub(crate) async fn parts(&self, row: u32, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if let Placement::Linked(size) = self.index.placement(row) {
            let target = self.target(row).await?;
            return self
                .storage
                .links()
                .read(&target, size, ranges)
                .await
                .in_column(self.column.name());
        }
        let start = self.index.payload(row..row + 1).start;
        let in_payload = |range: &Range<u64>| start + range.start..start + range.end;
        self.read(&ranges.iter().map(in_payload).collect::<Vec<_>>()).await
    }

    /// The target of a row that is a link.
    pub(crate) async fn target(&self, row: u32) -> Result<Target> {
        let payload = self.read(&[self.index.payload(row..row + 1)]).await?.concat();
        Target::from_payload(&payload, self.index.size(row)).map_err(|error| self.blame(error))
    }

    /// The index of a row's frames, if it has one.
    pub(crate) async fn frame_index(&self, row: u32) -> Result<Option<Bytes>> {
        match self.index.placement(row) {
            Placement::Whole => Ok(None),
            Placement::Linked(_) => Ok(self.target(row).await?.index),
            Placement::Indexed(file) => {
                let payload = self.index.payload(row..row + 1);
                let index = payload.start + file..payload.end;
                Ok(self.read(&[index]).await?.pop())
            }
        }
    }

    /// The sample of a row that is tiled or a link, from its payload.
    async fn follow(&self, row: u32, payload: Bytes) -> Result<Bytes> {
        if let Some(tiles) = self.index.tiles() {
            return self.storage.tiled_region(tiles, &[]).await.in_column(self.column.name());
        }
        let all = 0..self.index.size(row);
        let target = Target::from_payload(&payload, all.end).map_err(|error| self.blame(error))?;
        let read = self.storage.links().read(&target, all.end, &[all]).await;
        Ok(read.in_column(self.column.name())?.pop().unwrap_or_default())
    }

    pub(crate) fn blame(&self, error: Error) -> Error {
        self.storage.blame_chunk(&self.stored.home, error).in_column(self.column.name())
    }

    /// If it holds labels, how about so many of them become class numbers.
    pub(crate) fn classes(&self, labels: usize) -> Option<ClassMap<'_>> {
        (self.column.kind() == Kind::Label).then(|| self.index.class_map(&self.column, labels))
    }

    /// The value of a row, from its sample's bytes.
    pub(crate) fn value(&self, row: u32, payload: Bytes) -> Result<Value> {
        let Some(form) = self.index.form(row) else { return Ok(Value::Null) };
        let classes = self.classes(payload.len() / 4);
        decode_value(&self.column, form, payload, classes.as_ref())
            .map_err(|error| self.blame(error))
    }
}

/// Whether a chunk is read whole and kept. If its column did not fit the cache, a shuffled reader
/// would fetch a chunk for each row.
pub(crate) fn is_cached(snapshot: &Snapshot, column: &Column, stored: &ChunkRef) -> bool {
    let row = stored.stats.bytes.div_ceil(stored.stats.rows.max(1).into());
    (column.kind().content() != Content::Media || stored.stats.outside > 0)
        && row <= SMALL_ROW
        && row.saturating_mul(snapshot.len()) <= PAYLOAD_CACHE / 2
}

/// Reads the bytes of each row's sample, wherever they are.
pub(crate) async fn read_samples(rows: &[(&Arc<Chunk>, u32)]) -> Result<Vec<Bytes>> {
    let (mut wanted, mut elsewhere) = (Vec::with_capacity(rows.len()), Vec::new());
    for (place, &(chunk, row)) in rows.iter().enumerate() {
        let mut payload = chunk.index.payload(row..row + 1);
        match chunk.index.placement(row) {
            Placement::Whole if chunk.index.tiles().is_none() => {}
            Placement::Indexed(file) => payload.end = payload.start + file,
            Placement::Whole | Placement::Linked(_) => elsewhere.push(place),
        }
        wanted.push((chunk, payload));
    }
    let mut samples = read_many(&wanted).await?;
    if !elsewhere.is_empty() {
        let follow = |at: &usize| rows[*at].0.follow(rows[*at].1, samples[*at].clone());
        let followed = concurrently(elsewhere.iter().map(follow).collect()).await?;
        elsewhere.into_iter().zip(followed).for_each(|(at, sample)| samples[at] = sample);
    }
    Ok(samples)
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
