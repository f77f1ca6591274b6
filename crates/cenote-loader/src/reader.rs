//! Locates and fetches an epoch's rows ahead of the workers, on the I/O runtime.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use cenote_dataset::{Cell, fetch};
use cenote_format::{Context, Error, ErrorKind, Media, Result, Tensor, Value};
use futures::{
    FutureExt, StreamExt,
    future::{RemoteHandle, join, join_all, try_join_all},
    stream,
};
use tokio::task::JoinSet;

use crate::{
    budget::Budget,
    column::ColumnPlan,
    loader::Plan,
    panic::contained_async,
    queue::Queue,
    random::{Purpose, Random},
    sample::Payload,
    skip::Holes,
    step::Step,
};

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
            let fetch = fetch_wave(Arc::clone(&plan), Arc::clone(&queue), wave, epoch);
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

/// Whether one row may be to blame. A store that is away has already been retried, and no row is.
fn may_be_of_a_row(error: &Error) -> bool {
    error.kind() != ErrorKind::Unavailable
}

async fn locate(plan: Arc<Plan>, epoch: u64, number: u64) -> Result<Located> {
    let (source, positions) = (&plan.source, plan.positions(epoch, number));
    let place = || format!("step {number}");
    let columns = plan.columns.iter().map(|column| source.locate(&column.name, &positions));
    let (ids, cells) = join(source.ids(&positions), try_join_all(columns)).await;
    let mut step = Step::new(epoch, number, positions, ids.within(place)?);
    let cells = match cells {
        Err(error) if may_be_of_a_row(&error) => {
            let positions = step.positions.clone();
            let one = |column: usize, row: usize| {
                source.locate(&plan.columns[column].name, &positions[row..=row])
            };
            singly(&plan, &mut step, one, Cell::default).await?
        }
        cells => cells.within(place)?,
    };
    step.measure(&plan, &cells)?;
    Ok(Located { step, cells })
}

async fn fetch_wave<B: AsMut<[u8]> + Send>(
    plan: Arc<Plan>,
    queue: Arc<Queue<B>>,
    mut wave: Wave,
    epoch: u64,
) {
    let (mut cells, mut positions) = (vec![Vec::new(); plan.columns.len()], Vec::new());
    for located in &mut wave.steps {
        cells.iter_mut().zip(&mut located.cells).for_each(|(all, own)| all.append(own));
        positions.extend(&located.step.positions);
    }
    let fetch = |column: usize, rows: Range<usize>| {
        let (cells, positions) = (&cells[column][rows.clone()], &positions[rows]);
        fetch_column(&plan, &plan.columns[column], cells, (epoch, positions))
    };
    let columns = (0..cells.len()).map(|column| fetch(column, 0..positions.len()));
    let mut together = contained_async(try_join_all(columns))
        .await
        .map(|columns| columns.into_iter().map(Vec::into_iter).collect::<Vec<_>>());

    let (count, mut end) = (wave.steps.len(), 0);
    for (place, Located { mut step, .. }) in wave.steps.into_iter().enumerate() {
        let (first, len) = (end, step.ids.len());
        end += len;
        let payloads = match &mut together {
            Ok(columns) => Ok(columns.iter_mut().map(|own| own.take(len).collect()).collect()),
            Err(error) if may_be_of_a_row(error) => {
                let one = |column, row| fetch(column, first + row..first + row + 1);
                contained_async(singly(&plan, &mut step, one, || Payload::Whole(Value::Null))).await
            }
            Err(error) => Err(error.clone().within(format!("step {}", step.number))),
        };
        match payloads {
            // The steps share their reads, whose memory is free only once the last is decoded.
            Ok(own) => queue.push(step, own, if place + 1 == count { wave.bytes } else { 0 }),
            Err(error) => return queue.fail(step.number, error),
        }
    }
}

async fn fetch_column(
    plan: &Plan,
    column: &ColumnPlan,
    cells: &[Cell],
    (epoch, positions): (u64, &[u64]),
) -> Result<Vec<Payload>> {
    if !column.timing.clips() {
        return Ok(fetch_apart(cells).await?.into_iter().map(Payload::Whole).collect());
    }
    let random = |row: usize| Random::new(Purpose::Time, &plan.key(epoch, positions[row]));
    let clips = (0..cells.len()).map(|row| column.timing.read_clip(&cells[row], random(row)));
    let payload =
        |clip: Option<_>| clip.map(Box::new).map_or(Payload::Whole(Value::Null), Payload::Clip);
    Ok(try_join_all(clips).await?.into_iter().map(payload).collect())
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

/// Asks for each cell of a step alone, to find the rows behind a failure. They are left out, or
/// else the first one's error names it and comes at its own step.
async fn singly<T, F: Future<Output = Result<Vec<T>>>>(
    plan: &Plan,
    step: &mut Step,
    one: impl Fn(usize, usize) -> F,
    nothing: fn() -> T,
) -> Result<Vec<Vec<T>>> {
    let (mut columns, mut holes) = (Vec::new(), Holes::default());
    for (number, column) in plan.columns.iter().enumerate() {
        let asked: Vec<F> = (0..step.ids.len()).map(|row| one(number, row)).collect();
        let mut items = Vec::with_capacity(asked.len());
        for (row, answer) in join_all(asked).await.into_iter().enumerate() {
            match answer {
                Ok(item) => items.extend(item),
                Err(error) => {
                    // Most errors name their column already.
                    let (id, name) = (step.ids[row], format!("column {:?}", column.name));
                    let is_named = error.to_string().starts_with(&name);
                    let place = if is_named { format!("row {id}") } else { column.place(id) };
                    holes.add(row, plan.on_error.skip(id, error.within(place))?);
                    items.push(nothing());
                }
            }
        }
        columns.push(items);
    }
    step.leave_out(holes, &mut columns);
    Ok(columns)
}
