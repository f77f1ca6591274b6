//! Locates and fetches an epoch's rows ahead of the workers, on the I/O runtime.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use cenote_dataset::{Cell, fetch};
use cenote_format::{Context, ErrorKind, Media, Result, Tensor, Value};
use futures::{
    FutureExt, StreamExt,
    future::{RemoteHandle, join_all, try_join, try_join_all},
    stream,
};
use tokio::task::JoinSet;

use crate::{budget::Budget, loader::Plan, panic::contained_async, queue::Queue, step::Step};

/// Locating reads metadata only, which is mostly cached, so a few steps hide its latency.
const LOCATE_AHEAD: usize = 4;
/// From this size on, the format gives a sample a block of its own.
const SMALL_SAMPLE: usize = 4 << 10;

struct Located {
    step: Step,
    /// A list for each column.
    cells: Vec<Vec<Cell>>,
}

/// Steps that are fetched together, so that the rows which they take from one block share a read.
#[derive(Default)]
struct Wave {
    steps: Vec<Located>,
    bytes: u64,
    /// The part of the budget that reads may use.
    share: u64,
}

/// Runs on the I/O runtime until it is done or the handle is dropped.
pub(crate) fn spawn<T: Send>(work: impl Future<Output = T> + Send + 'static) -> RemoteHandle<T> {
    let (task, handle) = work.remote_handle();
    cenote_store::runtime().spawn(task);
    handle
}

/// Feeds the queue with these steps, or with an error in place of the first that fails.
pub(crate) async fn read<B: AsMut<[u8]> + Send + 'static>(
    plan: Arc<Plan>,
    queue: Arc<Queue<B>>,
    budget: Budget,
    epoch: u64,
    steps: Range<u64>,
) {
    // Each is a task of its own: a future that stalled while we wait for room could hold up other
    // readers of the metadata that it is loading.
    let start = |number| spawn(contained_async(locate(Arc::clone(&plan), epoch, number)));
    let mut located = stream::iter(steps.clone()).map(start).buffered(LOCATE_AHEAD);
    let (mut fetches, mut wave, mut number) = (JoinSet::new(), Wave::default(), steps.start);
    while let Some(result) = located.next().await {
        let failed = result.is_err();
        let ends_wave = match result {
            Ok(located) => {
                let bytes = located.step.undecoded_bytes;
                wave.share = budget.read_share(bytes, located.step.decoded_bytes);
                wave.bytes = wave.bytes.saturating_add(bytes);
                wave.steps.push(located);
                // The first batch waits only for its own rows. A wave gets half of the room, so
                // that the next can be read while it is decoded.
                number == steps.start
                    || number + 1 == steps.end
                    || (number + 1) % plan.order.window_steps() == 0
                    || wave.bytes.saturating_add(bytes) > wave.share / 2
            }
            Err(error) => {
                queue.fail(number, error);
                true
            }
        };
        if ends_wave && let Some(first) = wave.steps.first().map(|first| first.step.number) {
            queue.reserve(first..first + wave.steps.len() as u64, wave.bytes, wave.share).await;
            let wave = std::mem::take(&mut wave);
            let fetch = fetch_wave(Arc::clone(&queue), wave, plan.columns.len());
            fetches.spawn(cenote_store::with_priority(first, fetch));
            while fetches.try_join_next().is_some() {}
        }
        if failed {
            break;
        }
        number += 1;
    }
    while fetches.join_next().await.is_some() {}
}

async fn locate(plan: Arc<Plan>, epoch: u64, number: u64) -> Result<Located> {
    let (source, positions) = (&plan.source, plan.positions(epoch, number));
    let columns = plan.columns.iter().map(|column| source.locate(&column.name, &positions));
    let located = try_join(source.ids(&positions), try_join_all(columns)).await;
    let (ids, cells) = located.within(|| format!("step {number}"))?;
    Ok(Located { step: Step::new(&plan, (epoch, number), positions, ids, &cells)?, cells })
}

async fn fetch_wave<B: AsMut<[u8]> + Send>(queue: Arc<Queue<B>>, mut wave: Wave, columns: usize) {
    let mut cells: Vec<Vec<Cell>> = vec![Vec::new(); columns];
    for located in &mut wave.steps {
        cells.iter_mut().zip(&mut located.cells).for_each(|(all, own)| all.append(own));
    }
    let mut together = contained_async(try_join_all(cells.iter().map(|cells| fetch_apart(cells))))
        .await
        .map(|columns| columns.into_iter().map(Vec::into_iter).collect::<Vec<_>>());

    let (count, mut first_row) = (wave.steps.len(), 0);
    for (place, Located { step, .. }) in wave.steps.into_iter().enumerate() {
        let rows = first_row..first_row + step.ids.len();
        first_row = rows.end;
        let values = match &mut together {
            Ok(columns) => {
                Ok(columns.iter_mut().map(|values| values.take(rows.len()).collect()).collect())
            }
            // The store has already retried, and no one row is to blame.
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                Err(error.clone().within(format!("step {}", step.number)))
            }
            Err(_) => {
                let own = cells.iter().map(|cells| &cells[rows.clone()]).collect();
                contained_async(fetch_singly(&step, own)).await
            }
        };
        match values {
            // The steps share their reads, whose memory is free only once the last is decoded.
            Ok(values) => queue.push(step, values, if place + 1 == count { wave.bytes } else { 0 }),
            Err(error) => return queue.fail(step.number, error),
        }
    }
}

/// A small sample is a slice of a block that it shares with its neighbours. It is copied out, or
/// a shuffled epoch would hold many times the bytes that it has reserved.
async fn fetch_apart(cells: &[Cell]) -> Result<Vec<Value>> {
    let copy = |bytes: &Bytes| Bytes::copy_from_slice(bytes);
    let apart = |value: Value| match value {
        _ if value.size() >= SMALL_SAMPLE => Ok(value),
        Value::Tensor(array) => {
            Tensor::new(array.dtype(), array.shape(), copy(array.data())).map(Value::from)
        }
        Value::Media(file) => Ok(Media::new(file.form().clone(), copy(file.bytes())).into()),
        Value::Bytes(bytes) => Ok(copy(&bytes).into()),
        _ => Ok(value),
    };
    fetch(cells).await?.into_iter().map(apart).collect()
}

/// Finds the row behind a failed fetch, so that the error names it and comes at its own step.
async fn fetch_singly(step: &Step, columns: Vec<&[Cell]>) -> Result<Vec<Vec<Value>>> {
    let mut values = Vec::new();
    for cells in columns {
        let read = join_all(cells.iter().map(Cell::read)).await.into_iter().zip(&step.ids);
        // A read's error already names its column.
        let named = read.map(|(value, id)| value.within(|| format!("row {id}")));
        values.push(named.collect::<Result<_>>()?);
    }
    Ok(values)
}
