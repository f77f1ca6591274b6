//! A dataset's objects as checked records, behind caches.

use std::{fmt, hash::Hash, io, ops::Range, sync::Arc};

use bytes::Bytes;
use cenote_format::{
    Column, ColumnId, Error, ErrorKind, ErrorPlace, Result, Schema,
    layout::{
        Child, ChunkIndex, ChunkRef, Extent, Home, Link, ManifestBuilder, Node, Page, Record,
    },
};
use cenote_store::{PerProcess, Store};
use futures::{StreamExt, TryStreamExt, stream};
use quick_cache::{OptionsBuilder, Weighter, sync::Cache};

use crate::link::Links;

const NODE_CACHE: u64 = 128 << 20;
const SCHEMA_CACHE: u64 = 16 << 20;
const INDEX_CACHE: u64 = 256 << 20;
pub(crate) const PAYLOAD_CACHE: u64 = 64 << 20;
/// How much larger a parsed schema is than its compressed record, roughly.
const EXPANSION: u64 = 16;
/// `verify` reads a chunk in steps of this size.
const VERIFY_STEP: u64 = 16 << 20;

/// Runs some reads at once, and gives their results in order or the first error.
pub async fn concurrently<T>(mut reads: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    // A read of one cell comes here three times, and needs no queue.
    if reads.len() == 1 {
        let only = Box::pin(reads.remove(0));
        return Ok(vec![only.await?]);
    }
    stream::iter(reads).buffered(128).try_collect().await
}

/// Runs work that waits for a disk or a program, or computes for long.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let done = cenote_store::runtime().spawn_blocking(work).await;
    done.map_err(|stopped| Error::unavailable(format!("a read stopped: {stopped}")))?
}

/// A store with the caches that all snapshots of one open dataset share.
#[derive(Clone)]
pub struct Storage(Arc<Inner>);

struct Inner {
    store: Store,
    links: Links,
    nodes: Weighed<Extent, Arc<Node>>,
    schemas: Weighed<Extent, Arc<Schema>>,
    /// By the column that each was checked against, and for a page its number.
    indexes: Weighed<(Home, Option<ColumnId>, Option<u32>), Arc<ChunkIndex>>,
    payloads: Weighed<Home, Bytes>,
    /// The versions of a tiled sample share most of their chunks.
    verified: Weighed<Extent, ()>,
}

impl Storage {
    /// Empty caches over a store.
    pub fn new(store: Store) -> Self {
        Self(Arc::new(Inner {
            store,
            links: Links::default(),
            nodes: Weighed::new(NODE_CACHE),
            schemas: Weighed::new(SCHEMA_CACHE),
            indexes: Weighed::new(INDEX_CACHE),
            payloads: Weighed::new(PAYLOAD_CACHE),
            verified: Weighed::new(INDEX_CACHE),
        }))
    }

    /// The store.
    pub fn store(&self) -> &Store {
        &self.0.store
    }

    pub(crate) fn links(&self) -> &Links {
        &self.0.links
    }

    /// Names the object in an error from parsing it.
    pub fn blame(&self, path: impl fmt::Display, error: Error) -> Error {
        let is_corrupt = error.kind() == ErrorKind::Corrupt;
        let object = format!("{}/{path}", self.store().location().trim_end_matches('/'));
        error.at(if is_corrupt { ErrorPlace::Damaged(object) } else { ErrorPlace::Object(object) })
    }

    /// The error for a failed read of an object that metadata refers to.
    pub fn read_failed(&self, path: impl fmt::Display, error: io::Error) -> Error {
        let cause = match error.kind() {
            io::ErrorKind::NotFound => "it is missing (deleted, or collected with expired history)",
            io::ErrorKind::UnexpectedEof => "it is cut short",
            _ => return error.into(),
        };
        self.blame(path, Error::corrupt(cause))
    }

    pub(crate) fn blame_chunk(&self, home: &Home, error: Error) -> Error {
        match home {
            Home::Object(index) => self.blame(index.object, error),
            Home::Inline { .. } => self.blame("data (a chunk inside a manifest)", error),
        }
    }

    async fn record<T: Record>(&self, extent: &Extent) -> Result<T> {
        let open = |bytes: Vec<Bytes>| extent.open(&bytes[0]);
        self.stored(&Home::Object(*extent), &[extent.range()], open).await
    }

    /// The schema at an extent.
    pub async fn schema(&self, extent: &Extent) -> Result<Arc<Schema>> {
        let load = async { Ok((Arc::new(self.record(extent).await?), extent.length * EXPANSION)) };
        self.0.schemas.get_or_load(extent, load).await
    }

    /// The node that a pointer leads to.
    pub async fn node(&self, child: &Child) -> Result<Arc<Node>> {
        let extent = match &child.node {
            Link::Fresh(node) => return Ok(node.clone()),
            Link::Stored(extent) => extent,
        };
        let load = async { Ok(weighed(Arc::new(self.record(extent).await?))) };
        let node = self.0.nodes.get_or_load(extent, load).await?;
        child.check(&node).map_err(|error| self.blame(extent.object, error))?;
        Ok(node)
    }

    /// Writes a manifest, unless it is empty, and remembers its nodes.
    pub async fn put_manifest(&self, manifest: ManifestBuilder) -> Result<()> {
        if !manifest.bytes.is_empty() {
            self.store().put(&manifest.name.to_string(), vec![manifest.bytes.into()]).await?;
        }
        for (extent, node) in manifest.nodes {
            self.0.nodes.cache().insert(extent, weighed(node));
        }
        Ok(())
    }

    pub(crate) async fn index(&self, chunk: &ChunkRef, column: &Column) -> Result<Arc<ChunkIndex>> {
        let load = async {
            let index: ChunkIndex = match &chunk.home {
                Home::Object(extent) => self.record(extent).await?,
                Home::Inline { bytes, index } => {
                    ChunkIndex::from_record(bytes.get(*index as usize..).unwrap_or_default())
                        .map_err(|error| self.blame_chunk(&chunk.home, error))?
                }
            };
            index
                .check_against(chunk, column)
                .map_err(|error| self.blame_chunk(&chunk.home, error))?;
            let memory = index.memory() as u64;
            Ok((Arc::new(index), memory))
        };
        self.0.indexes.get_or_load(&(chunk.home.clone(), Some(column.id()), None), load).await
    }

    /// Whether a chunk's whole index is in memory.
    pub(crate) fn has_index(&self, chunk: &ChunkRef, column: &Column) -> bool {
        self.0.indexes.cache().contains_key(&(chunk.home.clone(), Some(column.id()), None))
    }

    /// The index of one page's rows, which it counts from 0.
    pub(crate) async fn page(
        &self,
        chunk: &ChunkRef,
        column: &Column,
        number: u32,
    ) -> Result<Arc<ChunkIndex>> {
        let load = async {
            let range = chunk.page_range(number);
            let range = range.map_err(|error| self.blame_chunk(&chunk.home, error))?;
            let open =
                |bytes: Vec<Bytes>| Page::from_record(&bytes[0])?.into_index(chunk, number, column);
            let index = self.stored(&chunk.home, &[range], open).await?;
            let memory = index.memory() as u64;
            Ok((Arc::new(index), memory))
        };
        let key = (chunk.home.clone(), Some(column.id()), Some(number));
        self.0.indexes.get_or_load(&key, load).await
    }

    /// The index of a chunk of tiles, which its readers check tile by tile.
    pub(crate) async fn tile_index(&self, chunk: Extent) -> Result<Arc<ChunkIndex>> {
        let load = async {
            let index: ChunkIndex = self.record(&chunk).await?;
            let memory = index.memory() as u64;
            Ok((Arc::new(index), memory))
        };
        self.0.indexes.get_or_load(&(Home::Object(chunk), None, None), load).await
    }

    /// What `check` makes of some ranges. Only bytes that pass it enter the store's disk cache.
    async fn stored<T>(
        &self,
        home: &Home,
        ranges: &[Range<u64>],
        check: impl Fn(Vec<Bytes>) -> Result<T>,
    ) -> Result<T> {
        let checked = match home {
            Home::Object(index) => {
                // Unboxed, its kilobytes would be copied with the future of every read from a cache.
                let name = index.object.to_string();
                let read = Box::pin(self.store().get_immutable(&name, ranges, check)).await;
                read.map_err(|error| self.read_failed(index.object, error))?
            }
            Home::Inline { bytes, .. } => {
                let clamp = |at: u64| bytes.len().min(at as usize);
                let cut = |range: &Range<u64>| bytes.slice(clamp(range.start)..clamp(range.end));
                check(ranges.iter().map(cut).collect())
            }
        };
        checked.map_err(|error| self.blame_chunk(home, error))
    }

    /// Reads and checks some ranges of a chunk's payload, none of them empty.
    pub(crate) async fn payloads(
        &self,
        home: &Home,
        index: &ChunkIndex,
        ranges: &[Range<u64>],
    ) -> Result<Vec<Bytes>> {
        let located: Vec<_> = ranges.iter().map(|range| index.locate(range)).collect();
        let unpack = |stored: Vec<Bytes>| {
            ranges.iter().zip(stored).map(|(range, stored)| index.unpack(range, stored)).collect()
        };
        self.stored(home, &located, unpack).await
    }

    /// A chunk's whole payload, which is not empty, from the cache.
    pub(crate) async fn whole_payload(
        &self,
        chunk: &ChunkRef,
        index: &ChunkIndex,
    ) -> Result<Bytes> {
        let load = async {
            let whole = 0..chunk.stats.bytes;
            let payload =
                self.payloads(&chunk.home, index, &[whole]).await?.pop().unwrap_or_default();
            Ok((payload, chunk.stats.bytes))
        };
        self.0.payloads.get_or_load(&chunk.home, load).await
    }

    /// Checks every byte of a chunk and of its tiles. It follows no link.
    pub async fn verify_chunk(&self, chunk: &ChunkRef, column: &Column) -> Result<()> {
        for (object, size) in chunk.objects() {
            let found = self.store().size(&object.to_string()).await;
            let found = found.map_err(|error| self.read_failed(object, error))?;
            if found != size {
                return Err(
                    self.blame(object, Error::corrupt(format!("it has {found} bytes, not {size}")))
                );
            }
        }
        let index = self.index(chunk, column).await?;
        if let Some(tiles) = index.tiles() {
            self.verify_tiles(tiles).await?;
        }
        self.verify_pages(chunk, &index).await?;
        self.verify_blocks(&chunk.home, &index).await
    }

    async fn verify_pages(&self, chunk: &ChunkRef, index: &ChunkIndex) -> Result<()> {
        let ranges = (0..chunk.pages.len() as u32).map(|number| chunk.page_range(number));
        let ranges = ranges.collect::<Result<Vec<_>>>();
        let ranges = ranges.map_err(|error| self.blame_chunk(&chunk.home, error))?;
        let check = |pages: Vec<Bytes>| {
            (0..).zip(pages).try_for_each(|(number, page)| {
                Page::from_record(&page)?.check_against(chunk, number, index)
            })
        };
        if ranges.is_empty() { Ok(()) } else { self.stored(&chunk.home, &ranges, check).await }
    }

    /// Checks every byte of the object that ends with this index, once.
    pub async fn verify_object(&self, index: Extent) -> Result<()> {
        let check = async {
            self.verify_blocks(&Home::Object(index), &*self.tile_index(index).await?).await?;
            Ok(((), 0))
        };
        self.0.verified.get_or_load(&index, check).await
    }

    async fn verify_blocks(&self, home: &Home, index: &ChunkIndex) -> Result<()> {
        let header = 0..index.locate(&(0..0)).start;
        self.stored(home, &[header], |header| ChunkIndex::check_header(&header.concat())).await?;
        let size = index.payload(0..index.rows()).end;
        for start in (0..size).step_by(VERIFY_STEP as usize) {
            let step = start..size.min(start + VERIFY_STEP);
            self.payloads(home, index, &[step]).await?;
        }
        Ok(())
    }
}

fn weighed(node: Arc<Node>) -> (Arc<Node>, u64) {
    let memory = node.memory() as u64;
    (node, memory)
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.store().location())
    }
}

/// A cache of values with their weights in bytes. Readers of one missing key share one load.
struct Weighed<K, V> {
    /// A forked child would wait for ever for a load that its parent had begun.
    cache: PerProcess<Cache<K, (V, u64), ByWeight>>,
    bytes: u64,
}

#[derive(Clone)]
struct ByWeight;

impl<K, V> Weighter<K, (V, u64)> for ByWeight {
    fn weight(&self, _: &K, entry: &(V, u64)) -> u64 {
        entry.1 + 256
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Weighed<K, V> {
    fn new(bytes: u64) -> Self {
        Self { cache: PerProcess::new(), bytes }
    }

    fn cache(&self) -> &Cache<K, (V, u64), ByWeight> {
        self.cache.get_or_init(|| Self::empty(self.bytes))
    }

    fn empty(bytes: u64) -> Cache<K, (V, u64), ByWeight> {
        // With more shards, an entry would have to fit one shard's share of the capacity.
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(1024)
            .weight_capacity(bytes)
            .build();
        match options {
            Ok(options) => {
                Cache::with_options(options, ByWeight, Default::default(), Default::default())
            }
            Err(_) => Cache::with_weighter(1024, bytes, ByWeight),
        }
    }

    async fn get_or_load(
        &self,
        key: &K,
        load: impl Future<Output = Result<(V, u64)>>,
    ) -> Result<V> {
        Ok(self.cache().get_or_insert_async(key, load).await?.0)
    }
}
