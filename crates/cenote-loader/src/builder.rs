//! A loader's settings, and the checks of them.

use std::{
    env, fmt,
    num::NonZero,
    sync::{Arc, OnceLock},
    thread::available_parallelism,
};

use cenote_dataset::RowSource;
use cenote_format::{Context, Error, Result, Tensor, Value};
use cenote_media::{Decoding, Reduction};
use cenote_order::engine::Share;

use crate::{
    Allocator, Collate, Decode, Heap, LastBatch, Loader, LoaderState, OnError, Order, RowCache,
    Shuffle, Transform,
    budget::Memory,
    collate::Collation,
    column::{ColumnConfig, Request},
    deal::Deal,
    follow,
    loader::Config,
    rows::{RowRequest, Rows, Wishes, named_boxes},
    transform::Closure,
};

const DEFAULT_BATCH_SIZE: usize = 64;
const MAX_THREADS: usize = 1024;

/// The settings of a [`Loader`]. They are checked when it is built.
#[derive(Clone)]
#[must_use]
pub struct LoaderBuilder {
    source: Arc<dyn RowSource>,
    batch_size: usize,
    shuffle: Shuffle,
    seed: u64,
    rank: usize,
    world_size: usize,
    last_batch: LastBatch,
    stride: (u64, u64),
    resumed: Option<LoaderState>,
    columns: Option<Vec<String>>,
    requests: Vec<(String, Request)>,
    pub(crate) rows: RowRequest,
    on_error: OnError,
    strict: bool,
    decoding: Decoding,
    threads: Option<usize>,
    local_processes: Option<usize>,
    memory: Option<u64>,
    cache: Option<RowCache>,
}

impl LoaderBuilder {
    pub(crate) fn new(source: Arc<dyn RowSource>) -> Self {
        Self {
            source,
            batch_size: DEFAULT_BATCH_SIZE,
            shuffle: Shuffle::None,
            seed: 0,
            rank: 0,
            world_size: 1,
            last_batch: LastBatch::Spread,
            stride: (0, 1),
            resumed: None,
            columns: None,
            requests: Vec::new(),
            rows: RowRequest::default(),
            on_error: OnError::Fail,
            strict: false,
            decoding: Decoding { reduction: Reduction::Close, ..Decoding::default() },
            threads: None,
            local_processes: None,
            memory: None,
            cache: None,
        }
    }

    /// Rows in a batch of this rank. The default is 64.
    pub fn batch_size(self, batch_size: usize) -> Self {
        Self { batch_size, ..self }
    }

    /// Shuffles all rows anew in every epoch. The seed is also that of random transforms.
    pub fn shuffle(self, seed: u64) -> Self {
        self.shuffle_with(Shuffle::Full, seed)
    }

    /// Sets the order, and the seed of the order and of random transforms. The defaults are
    /// [`Shuffle::None`] and 0.
    pub fn shuffle_with(self, shuffle: Shuffle, seed: u64) -> Self {
        Self { shuffle, seed, ..self }
    }

    /// Takes this rank's share of a global batch of `world_size` × the batch size.
    pub fn rank(self, rank: usize, world_size: usize) -> Self {
        Self { rank, world_size, ..self }
    }

    /// Whether to drop the last global batch if it is short.
    pub fn drop_last(self, drop_last: bool) -> Self {
        self.last_batch(if drop_last { LastBatch::Drop } else { LastBatch::Spread })
    }

    /// Sets what becomes of the last global batch if it is short.
    pub fn last_batch(self, last_batch: LastBatch) -> Self {
        Self { last_batch, ..self }
    }

    /// Makes its epochs only every so many steps from a first one, for one of several worker
    /// processes. Epochs and `ids` number those steps from 0.
    #[doc(hidden)]
    pub fn stride(self, first: u64, distance: NonZero<u64>) -> Self {
        Self { stride: (first, distance.get()), ..self }
    }

    /// Goes on from a saved state: [`Loader::epoch`] starts that state's epoch at its step.
    ///
    /// The state's seed, shuffle and `drop_last` take the place of this builder's. The world size
    /// may differ. Another commit, query, list of rows or global batch size is refused.
    pub fn resume(self, state: &LoaderState) -> Self {
        Self { resumed: Some(state.clone()), ..self }
    }

    /// The columns to deliver. The default is all. Row ids always come too.
    pub fn columns(self, columns: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let columns = columns.into_iter().map(|name| name.as_ref().to_owned());
        Self { columns: Some(columns.collect()), ..self }
    }

    /// Adds transforms to a column.
    ///
    /// Boxes, masks, polygons, keypoints and 2-D points move with their image.
    pub fn transform(mut self, column: &str, steps: impl IntoIterator<Item = Transform>) -> Self {
        self.request(column).transforms.extend(steps);
        self
    }

    /// Sets the image that a column of boxes, masks, polygons or points moves with, or that it
    /// moves with none. The default is the one image in its group, or else the one image of all.
    ///
    /// A column that follows a column of boxes has an item for each box, which is
    /// [dropped](Self::drop_objects) and mixed with it.
    pub fn follow(mut self, column: &str, image: Option<&str>) -> Self {
        self.request(column).follow = Some(image.map(str::to_owned));
        self
    }

    /// Sets how a column's samples are put together.
    ///
    /// By default images are stacked. Text, bytes, sequences, and kinds whose length varies by
    /// nature (boxes, keypoints, audio) are lists. Other columns are stacked, except in a batch
    /// where they have a NULL or differ in shape, which is a list.
    pub fn collate(mut self, column: &str, collate: Collate) -> Self {
        self.request(column).collation = Some(collate.into());
        self
    }

    /// Puts a column's decoded and transformed samples together with a closure, on the loader's
    /// threads. The array that it gives is the column, whatever its shape.
    pub fn collate_with(
        mut self,
        column: &str,
        collate: impl Fn(Vec<Value>) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Self {
        self.request(column).collation = Some(Collation::With(Closure(Arc::new(collate))));
        self
    }

    /// Sets what a corrupt sample does. The default is to end the epoch with its error.
    pub fn on_error(self, on_error: OnError) -> Self {
        Self { on_error, ..self }
    }

    /// Whether a batch that cannot be stacked is an error, where it would otherwise be a list.
    /// Each column then has the same type in every batch.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Sets what a column of encoded files is delivered as.
    pub fn decode(mut self, column: &str, decode: Decode) -> Self {
        self.request(column).decode = Some(decode);
        self
    }

    /// Whether JPEGs are decoded with libjpeg-turbo's less exact DCT. With AVX2, the usual kind of
    /// file is decoded faster without it.
    pub fn fast_dct(self, fast_dct: bool) -> Self {
        Self { decoding: Decoding { fast_dct, ..self.decoding }, ..self }
    }

    /// Whether a JPEG of a megapixel or more that is shrunk 8 times or more may be reduced while
    /// it is decoded, which is faster and gives slightly other pixels. The default is that it may.
    pub fn reduce_jpeg(self, reduce: bool) -> Self {
        let reduction = if reduce { Reduction::Close } else { Reduction::None };
        Self { decoding: Decoding { reduction, ..self.decoding }, ..self }
    }

    /// Sets the values that become black and white when a column's images are made 8-bit RGB.
    /// Values beyond them are clipped.
    ///
    /// Without it, `uint16` has its full range, floats must lie from 0 to 1, and other integers
    /// from 0 to 255.
    pub fn pixel_range(mut self, column: &str, black: f64, white: f64) -> Self {
        self.request(column).pixel_range = Some([black, white]);
        self
    }

    /// Threads that decode. The default is one for each of this process's share of the cores.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// How many processes share this machine's cores. The default is `LOCAL_WORLD_SIZE`, which
    /// `torchrun` sets, or 1.
    pub fn local_processes(self, processes: usize) -> Self {
        Self { local_processes: Some(processes), ..self }
    }

    /// Bytes that it may hold in rows read ahead, in batches not yet taken, and in small rows that
    /// it keeps across epochs. The batch that is needed next may pass it.
    ///
    /// The default is 2 MiB for each row of a batch, or 8 MiB with a shuffle of blocks, from 128
    /// MiB up to 2 GiB. Small rows may then take another 400 MiB.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// Keeps small rows where other loaders of the same rows, columns and budget do.
    #[doc(hidden)]
    pub fn row_cache(self, cache: RowCache) -> Self {
        Self { cache: Some(cache), ..self }
    }

    /// Makes a loader whose batches are in ordinary memory.
    pub fn build(self) -> Result<Loader> {
        self.build_with(Heap::default())
    }

    /// Makes a loader whose batches are in the caller's buffers.
    pub fn build_with<A: Allocator>(self, allocator: A) -> Result<Loader<A>> {
        let threads = self.threads.unwrap_or_else(|| self.share_of_cores());
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::invalid(format!("a loader has 1 to {MAX_THREADS} threads")));
        }
        let mut columns = self.column_configs()?;
        let Self { source, requests, rows, strict, .. } = &self;
        let wishes = Wishes { source: &**source, requests, rows, strict: *strict };
        let rows = Rows::new(&wishes, &mut columns)?;
        let share = self.share()?;
        let order = cenote_store::block_on(self.order())?;
        let memory = Memory::new(self.memory, self.batch_size as u64, order.block_span().is_some());
        let config = Config {
            columns,
            rows,
            deal: self.deal(order, share)?,
            stride: self.stride,
            resumed: self.resumed.as_ref().map(|state| (state.epoch(), state.step())),
            first_state: self.resumed.map_or_else(OnceLock::new, OnceLock::from),
            source: self.source,
            on_error: self.on_error,
            threads,
            memory,
            cache: self.cache.unwrap_or_default(),
        };
        Ok(Loader::new(config, allocator))
    }

    fn share_of_cores(&self) -> usize {
        let launched = || env::var("LOCAL_WORLD_SIZE").ok()?.parse().ok();
        let processes = self.local_processes.or_else(launched).unwrap_or(1).max(1);
        available_parallelism().map_or(1, NonZero::get).div_ceil(processes).min(MAX_THREADS)
    }

    fn deal(&self, order: Order, share: Share) -> Result<Deal> {
        let at_last_step = self.resumed.as_ref().filter(|state| state.step() + 1 == order.steps());
        let resumed_hold = at_last_step.map(|state| (state.epoch(), state.held_rows()));
        if self.last_batch == LastBatch::Pad && resumed_hold.is_some_and(|(_, rows)| rows > 0) {
            return Err(Error::invalid(
                "the state was saved just before a last batch that is spread, so it cannot be padded",
            ));
        }
        Ok(Deal { order, share, last_batch: self.last_batch, resumed_hold })
    }

    fn request(&mut self, column: &str) -> &mut Request {
        let place = self.requests.iter().position(|(name, _)| name == column);
        let place = place.unwrap_or_else(|| {
            self.requests.push((column.to_owned(), Request::default()));
            self.requests.len() - 1
        });
        &mut self.requests[place].1
    }

    fn share(&self) -> Result<Share> {
        let (rank, world) = (self.rank as u64, self.world_size as u64);
        if rank >= world {
            return Err(Error::invalid(format!(
                "rank {rank} is not below the world size {world}; ranks count from 0"
            )));
        }
        Ok(Share { rank, world })
    }

    async fn order(&self) -> Result<Order> {
        let Self { batch_size, world_size, .. } = *self;
        let slots = (batch_size as u64).checked_mul(world_size as u64);
        let slots =
            slots.ok_or_else(|| Error::invalid(format!("{batch_size} cannot be a batch size")))?;
        if let Some(state) = &self.resumed {
            state.check_batch_size(slots, world_size as u64)?;
            return state.order(&*self.source).await;
        }
        let order = Order::new(&*self.source, slots, self.shuffle, self.seed).await?;
        if self.last_batch == LastBatch::Drop { order.dropping_last() } else { Ok(order) }
    }

    fn column_configs(&self) -> Result<Vec<ColumnConfig>> {
        let schema = self.source.schema();
        let names: Vec<&str> = match &self.columns {
            Some(names) => names.iter().map(String::as_str).filter(|name| *name != "_id").collect(),
            None => schema.columns().iter().map(|column| column.name()).collect(),
        };
        for (name, request) in &self.requests {
            let Request { transforms, decode, follow, pixel_range, .. } = request;
            let only_collates = transforms.is_empty()
                && decode.is_none()
                && follow.is_none()
                && pixel_range.is_none();
            if only_collates && self.rows.may_add_columns() {
                continue;
            }
            schema.column(name)?;
            if !names.contains(&name.as_str()) {
                return Err(Error::invalid(format!(
                    "column {name:?} has a transform or a setting, but is not among the columns"
                )));
            }
        }
        let (mut configs, usual) = (Vec::<ColumnConfig>::new(), Request::default());
        let request = |name: &str| {
            self.requests
                .iter()
                .find(|(column, _)| column == name)
                .map_or(&usual, |(_, request)| request)
        };
        for &name in &names {
            if configs.iter().any(|config| *config.name == *name) {
                return Err(Error::invalid(format!("column {name:?} is asked for twice")));
            }
            let column = schema.column(name)?;
            let stream = self.source.derivation(name).copies_before;
            let request = Request { stream, ..request(name).clone() };
            let config = ColumnConfig::new(column, &request, self.strict, self.decoding);
            let is_computed = self.source.is_computed(name);
            configs.push(ColumnConfig { is_computed, ..config.in_column(name)? });
        }
        let described = names.iter().map(|name| schema.column(name)).collect::<Result<Vec<_>>>()?;
        for (place, name) in names.into_iter().enumerate() {
            let named = request(name).follow.as_ref().map(Option::as_deref);
            let named = named.filter(|_| named_boxes(&described, named).is_none());
            follow::attach(&mut configs, place, named).in_column(name)?;
        }
        Ok(configs)
    }
}

impl fmt::Debug for LoaderBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoaderBuilder")
            .field("batch_size", &self.batch_size)
            .field("shuffle", &self.shuffle)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}
