//! Keeps the steps of small rows ahead of the workers, with no cell or read for each row.

use std::{ops::Range, pin::pin, sync::Arc};

use cenote_dataset::Cell;
use cenote_format::Result;
use futures::{FutureExt, StreamExt, future::join_all, stream};

use crate::{
    Shuffle,
    ahead::LocatedStep,
    cache::CachedRows,
    column::ColumnConfig,
    fetch::{LOCATE_AHEAD, fetch_singly, locate},
    gather::Gather,
    loader::Config,
    panic::contained_async,
    picked::Picked,
    queue::{Queue, Read},
    sample::Payload,
    skip::may_be_of_a_row,
    small::RowSize,
    step::{CELL_BYTES, Step},
    task::spawn,
};

/// What reading a row alone costs beside its bytes: the rest of its block, or a request.
const READ_OVERHEAD: u64 = 16 << 10;
/// A cache that holds less than one row in this many is not worth its memory.
const LEAST_CACHED_SHARE: u64 = 8;
/// A row's position, id and place, until its step is gathered.
const PICKED_BYTES: u64 = 32;

/// How the small rows of a pass are read.
pub(crate) enum SmallRows {
    /// Each step reads its own.
    ByStep(RowSize),
    /// The cache is filled first.
    ToCache(RowSize),
    Cached(Arc<CachedRows>),
}

impl SmallRows {
    /// The way to read so many steps after a pass's first, unless it is cell by cell.
    pub(crate) fn after(config: &Config, first: &LocatedStep, steps: u64) -> Option<Self> {
        let size = RowSize::if_small(config, first).filter(|_| steps > 0)?;
        let all = size.stored.saturating_mul(config.source.len());
        let limit = config.memory.for_cache();
        // A rank or a resume fills it only once its rows, read one by one, would cost as much.
        let asked = config.cache.count(steps.saturating_mul(config.batch_size()));
        let pays = asked.saturating_mul(size.stored + READ_OVERHEAD) >= all;
        match config.deal.order.shuffle() {
            Shuffle::None => Some(Self::ByStep(size)),
            Shuffle::Full if pays && all / LEAST_CACHED_SHARE <= limit => Some(Self::ToCache(size)),
            Shuffle::Full => Some(Self::ByStep(size)),
            // Blocks are read whole anyway, and filling the cache from a bucket would hold up a step.
            _ => {
                let is_local = !first.cells.iter().flatten().any(Cell::is_remote);
                (pays && all <= limit && is_local).then_some(Self::ToCache(size))
            }
        }
    }

    async fn cached(self, config: &Arc<Config>) -> Result<Arc<CachedRows>> {
        Ok(match self {
            Self::ByStep(size) => Arc::new(CachedRows::empty(config, size)),
            Self::ToCache(size) => {
                let cached = Arc::new(CachedRows::read(config, size).await?);
                config.cache.set(Arc::clone(&cached));
                cached
            }
            Self::Cached(cached) => cached,
        })
    }
}

/// Feeds the queue with these steps, or with an error in place of the first that fails.
pub(crate) async fn read_small<B: AsMut<[u8]> + Send + 'static>(
    config: Arc<Config>,
    queue: Arc<Queue<B>>,
    rows: SmallRows,
    epoch: u64,
    steps: Range<u64>,
) {
    let cached = match rows.cached(&config).await {
        Ok(cached) => cached,
        Err(error) => {
            return queue.fail(steps.start, error.within(format!("step {}", steps.start)));
        }
    };
    let budget = queue.make_room_for_cache(config.memory, cached.bytes);
    let has_transforms =
        !config.rows.is_by_column || config.columns.iter().any(ColumnConfig::has_transforms);
    let decoded = cached.size.decoded.saturating_mul(config.batch_size());
    let start = |number| {
        let picked = Picked::locate(Arc::clone(&config), Arc::clone(&cached), epoch, number);
        let picked = spawn(cenote_store::with_priority(number, contained_async(picked)));
        picked.map(move |picked| (number, picked))
    };
    let mut located = pin!(stream::iter(steps).map(start).buffered(LOCATE_AHEAD));
    let mut reads = Vec::new();
    while let Some((number, picked)) = located.next().await {
        let bytes = match &picked {
            Ok(picked) if has_transforms => {
                let cells = (picked.ids.len() * config.columns.len()) as u64;
                picked.unread_bytes().saturating_add(picked.cached_bytes() + cells * CELL_BYTES)
            }
            Ok(picked) => {
                picked.unread_bytes().saturating_add(picked.ids.len() as u64 * PICKED_BYTES)
            }
            Err(_) => cached.size.stored.saturating_mul(config.batch_size()),
        };
        queue.reserve(number, bytes, bytes, budget.read_share(bytes, decoded)).await;
        let is_quick = !has_transforms && picked.as_ref().is_ok_and(Picked::is_cached);
        let (config, queue) = (Arc::clone(&config), Arc::clone(&queue));
        let read = async move {
            match contained_async(read_step(&config, &queue, picked, epoch, number)).await {
                Ok(read) => queue.push(number, read, bytes),
                Err(error) => queue.fail(number, error),
            }
        };
        if is_quick {
            read.await;
        } else {
            reads.retain_mut(|read| FutureExt::now_or_never(read).is_none());
            reads.push(spawn(cenote_store::with_priority(number, read)));
        }
    }
    join_all(reads).await;
}

async fn read_step<B: AsMut<[u8]> + Send>(
    config: &Config,
    queue: &Queue<B>,
    picked: Result<Picked>,
    epoch: u64,
    number: u64,
) -> Result<Read> {
    let read = async {
        let mut picked = picked?;
        picked.read(config).await.map(|()| picked)
    };
    match read.await {
        Ok(picked) => match Gather::new(config, picked) {
            Ok(gather) => Ok(Read::Gather(Box::new(gather))),
            Err(picked) => to_decode(config, *picked, epoch),
        },
        Err(error) if may_be_of_a_row(&error) => {
            let LocatedStep { mut step, cells, .. } = locate(config, queue, epoch, number).await?;
            let payloads = fetch_singly(config, &mut step, &cells).await?;
            Ok(Read::Decode(Arc::new(step), payloads))
        }
        Err(error) => Err(error.within(format!("step {number}"))),
    }
}

/// The rows as a value for each cell, which is what transforms take.
fn to_decode(config: &Config, picked: Picked, epoch: u64) -> Result<Read> {
    let mut cells = Vec::new();
    let mut payloads = Vec::new();
    for column in 0..config.columns.len() {
        let values = picked.values(config, column)?;
        cells.push(values.iter().cloned().map(Cell::from).collect());
        payloads.push(values.into_iter().map(Payload::Whole).collect());
    }
    let mut step = Step::new(epoch, picked.step, picked.positions, picked.ids);
    step.measure(config, &cells)?;
    Ok(Read::Decode(Arc::new(step), payloads))
}
