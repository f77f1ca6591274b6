//! Keeps an epoch's reads ahead of the workers, on the I/O runtime.

use std::{collections::HashMap, ops::Range, pin::pin, sync::Arc, time::Duration};

use cenote_format::Result;
use futures::{
    FutureExt, StreamExt,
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
    fetch::{fetch_rows, fetch_singly, locate, may_be_of_a_row},
    loader::Config,
    panic::contained_async,
    queue::Queue,
    sample::Payload,
};

/// Locating reads metadata only, which is mostly cached, so a few steps hide its latency.
const LOCATE_AHEAD: usize = 4;
/// A shuffle of blocks locates a whole window before it can read one.
const LOCATE_AHEAD_FOR_BLOCKS: usize = 16;
/// How long later steps leave the cores to the first. It is enough for a disk, and short beside
/// the several round trips of a bucket's first batch, which they should overlap.
const HEAD_START: Duration = Duration::from_millis(100);

/// A step, and the read that began at its turn, which may hold rows of later steps too.
struct Requested {
    located: LocatedStep,
    slots: Vec<Slot>,
    payloads: RemoteHandle<Result<Vec<Vec<Payload>>>>,
}

/// Runs on the I/O runtime until it is done or the handle is dropped.
pub(crate) fn spawn<T: Send>(work: impl Future<Output = T> + Send + 'static) -> RemoteHandle<T> {
    let (task, handle) = work.remote_handle();
    cenote_store::runtime().spawn(task);
    handle
}

/// Feeds the queue with these steps, or with an error in place of the first that fails.
pub(crate) async fn read<B: AsMut<[u8]> + Send + 'static>(
    config: Arc<Config>,
    queue: Arc<Queue<B>>,
    budget: Budget,
    epoch: u64,
    steps: Range<u64>,
) {
    let (sender, receiver) = unbounded_channel();
    let delivered = Notify::new();
    let requests = request(&config, &queue, budget, (epoch, steps), sender, &delivered);
    join(requests, deliver(&config, &queue, receiver, &delivered)).await;
}

/// Starts each step's reads as soon as the budget has room.
async fn request<B: AsMut<[u8]> + Send>(
    config: &Arc<Config>,
    queue: &Queue<B>,
    budget: Budget,
    (epoch, steps): (u64, Range<u64>),
    requested: UnboundedSender<Requested>,
    delivered: &Notify,
) {
    // Each is a task of its own: a future that stalled while we wait for room could hold up other
    // readers of the metadata that it is loading.
    let start = |number| {
        let located = contained_async(locate(Arc::clone(config), epoch, number));
        spawn(cenote_store::with_priority(number, located)).map(move |located| (number, located))
    };
    let at_once = config.order.block_span().map_or(LOCATE_AHEAD, |_| LOCATE_AHEAD_FOR_BLOCKS);
    let later = stream::once(timeout(HEAD_START, delivered.notified()))
        .flat_map(|_| stream::iter(steps.clone().skip(1)));
    let numbers = stream::iter(steps.clone().take(1)).chain(later);
    let mut located = pin!(numbers.map(start).buffered(at_once));
    let (mut ahead, mut share, mut has_more) = (Ahead::new(config), 0, true);
    for number in steps.clone() {
        // The first batch waits only for its own rows.
        while has_more && (ahead.is_empty() || (number > steps.start && ahead.wants_more(share))) {
            match located.next().await {
                Some((_, Ok(next))) => {
                    share = budget.read_share(next.bytes(), next.step.decoded_bytes);
                    ahead.push(next);
                }
                Some((failed, Err(error))) => {
                    queue.fail(failed, error);
                    has_more = false;
                }
                None => has_more = false,
            }
        }
        if ahead.is_empty() {
            return;
        }
        let mut runs = ahead.take_runs();
        let (wanted, least) = (ahead.bytes(&runs, u64::MAX), ahead.bytes(&runs, number));
        if !queue.reserve(number, wanted, least, share).await {
            ahead.shorten(&mut runs);
        }
        let Some((located, Request { slots, positions, cells })) = ahead.pop(runs) else { return };
        let fetch = contained_async(fetch_rows(Arc::clone(config), cells, epoch, positions));
        let payloads = spawn(cenote_store::with_priority(number, fetch));
        if requested.send(Requested { located, slots, payloads }).is_err() {
            return;
        }
    }
}

/// Hands each step to the workers once the reads that hold its rows have ended.
async fn deliver<B: AsMut<[u8]> + Send>(
    config: &Config,
    queue: &Queue<B>,
    mut requested: UnboundedReceiver<Requested>,
    delivered: &Notify,
) {
    let mut arrived = HashMap::<u64, Arrived>::new();
    while let Some(Requested { located, slots, payloads }) = requested.recv().await {
        let LocatedStep { mut step, cells, frees, .. } = located;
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
        let came = arrived.remove(&step.number).unwrap_or_default();
        let payloads = if came.rows.len() == step.ids.len() {
            Ok(came.in_order(cells.len()))
        } else {
            contained_async(fetch_singly(config, &mut step, &cells)).await
        };
        match payloads {
            Ok(payloads) => queue.push(step, payloads, frees),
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
