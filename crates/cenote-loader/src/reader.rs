//! Keeps an epoch's reads ahead of the workers, on the I/O runtime.

use std::{collections::HashMap, ops::Range, pin::pin, sync::Arc, time::Duration};

use cenote_dataset::Cell;
use cenote_format::{Content, Result};
use futures::{
    StreamExt,
    future::{RemoteHandle, join},
    stream,
};
use tokio::{
    sync::{
        Notify,
        mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    },
    time::timeout,
};

use crate::{
    ahead::{Ahead, LocatedStep, Request, Slot},
    budget::Budget,
    fetch::{LOCATE_AHEAD, fetch_rows, fetch_singly, locate},
    loader::Config,
    panic::contained_async,
    queue::{Queue, Read},
    sample::Payload,
    skip::may_be_of_a_row,
    small_reader::{SmallRows, read_small},
    task::spawn,
};

/// A shuffle of blocks locates a whole window before it can read one.
const LOCATE_AHEAD_FOR_BLOCKS: usize = 16;
/// How long later steps leave the cores to the first. It is enough for a disk, and short beside
/// the several round trips of a bucket's first batch, which they should overlap.
const HEAD_START: Duration = Duration::from_millis(100);

/// A step, and the reads that began at its turn, which may hold rows of later steps too.
struct Requested {
    located: LocatedStep,
    parts: Vec<Part>,
}

/// The rows that one task reads.
struct Part {
    slots: Vec<Slot>,
    payloads: RemoteHandle<Result<Vec<Vec<Payload>>>>,
}

/// Feeds the queue with these steps, or with an error in place of the first that fails.
pub(crate) async fn read<B: AsMut<[u8]> + Send + 'static>(
    config: Arc<Config>,
    queue: Arc<Queue<B>>,
    budget: Budget,
    epoch: u64,
    steps: Range<u64>,
) {
    if let Some(cached) = config.cache.get() {
        return read_small(config, queue, SmallRows::Cached(cached), epoch, steps).await;
    }
    let (sender, receiver) = unbounded_channel();
    let delivered = Notify::new();
    let requests = request(&config, &queue, budget, (epoch, steps.clone()), sender, &delivered);
    if let (Some(rows), ()) = join(requests, deliver(&config, &queue, receiver, &delivered)).await {
        read_small(config, queue, rows, epoch, steps.start + 1..steps.end).await;
    }
}

/// Starts each step's reads as soon as the budget has room. If the first step shows that the rows
/// are small, it stops after that one, and gives the way to read the rest.
async fn request<B: AsMut<[u8]> + Send + 'static>(
    config: &Arc<Config>,
    queue: &Arc<Queue<B>>,
    budget: Budget,
    (epoch, steps): (u64, Range<u64>),
    requested: UnboundedSender<Requested>,
    delivered: &Notify,
) -> Option<SmallRows> {
    // Each is a task of its own: a future that stalled while we wait for room could hold up other
    // readers of the metadata that it is loading.
    let start = |number| {
        let (config, queue) = (Arc::clone(config), Arc::clone(queue));
        let located = contained_async(async move { locate(&config, &queue, epoch, number).await });
        spawn(cenote_store::with_priority(number, located))
    };
    let at_once = config.deal.order.block_span().map_or(LOCATE_AHEAD, |_| LOCATE_AHEAD_FOR_BLOCKS);
    let mut kinds = config.columns.iter().map(|column| column.column.kind());
    let is_likely_small =
        config.may_have_small_rows() && kinds.all(|kind| kind.content() != Content::Media);
    let first_requested = Notify::new();
    let head_start = timeout(HEAD_START, delivered.notified());
    let later = stream::once(async {
        if is_likely_small {
            first_requested.notified().await;
        }
        head_start.await
    });
    let later = later.flat_map(|_| stream::iter(steps.clone().skip(1)));
    let numbers = stream::iter(steps.clone().take(1)).chain(later);
    let mut located = pin!(numbers.map(start).buffered(at_once));
    let computes = config.has_computed_columns();
    let mut ahead = Ahead::new(config);
    let mut small = None;
    let mut share = 0;
    let mut unlocated = steps.clone();
    for number in steps.clone() {
        // Computed cells get only half of the budget.
        let wants_more =
            |ahead: &Ahead, share| ahead.wants_more(share / if computes { 2 } else { 1 });
        // The first batch waits only for its own rows.
        while (ahead.is_empty() || (number > steps.start && wants_more(&ahead, share)))
            && let Some(awaited) = unlocated.next()
        {
            if computes {
                queue.wait_for_cells(awaited);
            }
            match located.next().await? {
                Ok(next) => {
                    if awaited == steps.start {
                        small = SmallRows::after(config, &next, steps.end - steps.start - 1);
                        // A bucket's reads mostly wait, and those of the next steps can wait too.
                        if next.cells.iter().flatten().any(Cell::is_remote) {
                            queue.start_quickly();
                        }
                    }
                    share = budget.read_share(next.bytes(), next.step.decoded_bytes);
                    ahead.push(next);
                }
                Err(error) => {
                    queue.fail(awaited, error);
                    unlocated = 0..0;
                }
            }
        }
        if ahead.is_empty() {
            break;
        }
        let mut runs = ahead.take_runs();
        let (wanted, least) = (ahead.bytes(&runs, u64::MAX), ahead.bytes(&runs, number));
        if !queue.reserve(number, wanted, least, share).await {
            ahead.shorten(&mut runs);
        }
        let (located, requests) = ahead.pop(runs, config.threads as u64)?;
        let start = |Request { slots, positions, cells }| {
            let fetch = contained_async(fetch_rows(Arc::clone(config), cells, epoch, positions));
            Part { slots, payloads: spawn(cenote_store::with_priority(number, fetch)) }
        };
        requested
            .send(Requested { located, parts: requests.into_iter().map(start).collect() })
            .ok()?;
        if small.is_some() {
            break;
        }
        first_requested.notify_one();
    }
    small
}

/// Hands each step to the workers once the reads that hold its rows have ended.
async fn deliver<B: AsMut<[u8]> + Send>(
    config: &Config,
    queue: &Queue<B>,
    mut requested: UnboundedReceiver<Requested>,
    delivered: &Notify,
) {
    let mut arrived = HashMap::<u64, Arrived>::new();
    while let Some(Requested { located, parts }) = requested.recv().await {
        let LocatedStep { mut step, cells, frees, .. } = located;
        for Part { slots, payloads } in parts {
            match payloads.await {
                Ok(columns) => {
                    let mut columns: Vec<_> = columns.into_iter().map(Vec::into_iter).collect();
                    for run in slots.chunk_by(|one, other| one.step == other.step) {
                        arrived.entry(run[0].step).or_default().add(run, &mut columns);
                    }
                }
                // The steps that now lack rows will find out which is to blame.
                Err(error) if may_be_of_a_row(&error) => {}
                Err(error) => {
                    return queue.fail(step.number, error.within(format!("step {}", step.number)));
                }
            }
        }
        let came = arrived.remove(&step.number).unwrap_or_default();
        let payloads = if came.rows.len() == step.ids.len() {
            Ok(came.in_order(cells.len()))
        } else {
            contained_async(fetch_singly(config, &mut step, &cells)).await
        };
        match payloads {
            Ok(payloads) => queue.push(step.number, Read::Decode(Arc::new(step), payloads), frees),
            Err(error) => return queue.fail(step.number, error),
        }
        delivered.notify_one();
    }
}

/// Rows of one step, in the order in which they came.
#[derive(Default)]
struct Arrived {
    rows: Vec<usize>,
    columns: Vec<Vec<Payload>>,
}

impl Arrived {
    fn add(&mut self, slots: &[Slot], columns: &mut [impl Iterator<Item = Payload>]) {
        self.rows.extend(slots.iter().map(|slot| slot.row));
        self.columns.resize_with(columns.len(), Vec::new);
        for (column, payloads) in self.columns.iter_mut().zip(columns) {
            column.extend(payloads.take(slots.len()));
        }
    }

    /// A list for each column, once every row has come.
    fn in_order(mut self, columns: usize) -> Vec<Vec<Payload>> {
        self.columns.resize_with(columns, Vec::new);
        for place in 0..self.rows.len() {
            while self.rows[place] != place {
                let home = self.rows[place];
                self.rows.swap(place, home);
                self.columns.iter_mut().for_each(|payloads| payloads.swap(place, home));
            }
        }
        self.columns
    }
}
