//! Locates and fetches rows, and finds the rows behind a failure.

use std::sync::Arc;

use bytes::Bytes;
use cenote_dataset::{Cell, fetch};
use cenote_format::{Context, Media, Result, Tensor, Value};
use cenote_order::engine::Purpose;
use futures::future::{join, join_all, try_join_all};

use crate::{
    ahead::LocatedStep,
    column::ColumnConfig,
    compute::compute,
    loader::Config,
    queue::Queue,
    sample::Payload,
    skip::{Skipped, SkippedRows, may_be_of_a_row},
    step::Step,
    transform::draws,
};

/// From this size on, the format gives a sample a block of its own.
const SMALL_SAMPLE: usize = 4 << 10;
/// Locating reads metadata only, which is mostly cached, so a few steps hide its latency.
pub(crate) const LOCATE_AHEAD: usize = 4;

/// Finds a step's stored cells, and has the workers compute the others.
pub(crate) async fn locate<B: AsMut<[u8]> + Send>(
    config: &Config,
    queue: &Queue<B>,
    epoch: u64,
    number: u64,
) -> Result<LocatedStep> {
    let positions = config.positions(epoch, number);
    let place = || format!("step {number}");
    let columns = config.columns.iter();
    let columns = columns.map(|column| locate_column(config, queue, number, column, &positions));
    let (ids, cells) = join(config.source.ids(&positions), join_all(columns)).await;
    let mut step = Step::new(epoch, number, positions, ids.within(place)?);
    let cells = match cells.into_iter().collect::<Result<Vec<_>>>() {
        Err(error) if may_be_of_a_row(&error) => {
            let positions = step.positions.clone();
            let one = |column: usize, row: usize| {
                locate_column(config, queue, number, &config.columns[column], &positions[row..=row])
            };
            singly(config, &mut step, one, Cell::default).await?
        }
        cells => cells.within(place)?,
    };
    step.measure(config, &cells)?;
    Ok(LocatedStep::new(config, step, cells))
}

async fn locate_column<B: AsMut<[u8]> + Send>(
    config: &Config,
    queue: &Queue<B>,
    step: u64,
    column: &ColumnConfig,
    positions: &[u64],
) -> Result<Vec<Cell>> {
    if column.is_computed {
        return compute(config, queue, step, column, positions).await;
    }
    config.source.locate(&column.name, positions).await
}

/// The payloads of some rows. `cells` and the result have a list for each column.
pub(crate) async fn fetch_rows(
    config: Arc<Config>,
    cells: Vec<Vec<Cell>>,
    epoch: u64,
    positions: Vec<u64>,
) -> Result<Vec<Vec<Payload>>> {
    let columns = config.columns.iter().zip(&cells);
    let fetch =
        |(column, cells)| fetch_column(&config, column, Vec::as_slice(cells), (epoch, &positions));
    try_join_all(columns.map(fetch)).await
}

/// Fetches each cell of a step alone, after a failure that one of its rows may have caused.
pub(crate) async fn fetch_singly(
    config: &Config,
    step: &mut Step,
    cells: &[Vec<Cell>],
) -> Result<Vec<Vec<Payload>>> {
    let (epoch, positions) = (step.epoch, step.positions.clone());
    let one = |column: usize, row: usize| {
        let (cells, positions) = (&cells[column][row..=row], &positions[row..=row]);
        fetch_column(config, &config.columns[column], cells, (epoch, positions))
    };
    singly(config, step, one, || Payload::Whole(Value::Null)).await
}

async fn fetch_column(
    config: &Config,
    column: &ColumnConfig,
    cells: &[Cell],
    (epoch, positions): (u64, &[u64]),
) -> Result<Vec<Payload>> {
    if !column.timing.clips() {
        return Ok(fetch_apart(cells).await?.into_iter().map(Payload::Whole).collect());
    }
    let random =
        |row: usize| draws::random(Purpose::Time, config.key(epoch, positions[row]), column.stream);
    let clips = (0..cells.len()).map(|row| column.timing.read_clip(&cells[row], random(row)));
    let payload =
        |clip: Option<_>| clip.map(Box::new).map_or(Payload::Whole(Value::Null), Payload::Clip);
    Ok(try_join_all(clips).await?.into_iter().map(payload).collect())
}

/// A small sample is a slice of a block that it shares with its neighbours. It is copied out, or
/// a shuffled epoch would hold many times the bytes that it has reserved.
async fn fetch_apart(cells: &[Cell]) -> Result<Vec<Value>> {
    let apart = |value: Value| if value.size() < SMALL_SAMPLE { copied(value) } else { Ok(value) };
    fetch(cells).await?.into_iter().map(apart).collect()
}

/// The same value in memory that it shares with no other.
pub(crate) fn copied(value: Value) -> Result<Value> {
    let copy = |bytes: &Bytes| Bytes::copy_from_slice(bytes);
    Ok(match value {
        Value::Tensor(array) => {
            Tensor::new(array.dtype(), array.shape(), copy(array.data()))?.into()
        }
        Value::Media(file) => Media::new(file.form().clone(), copy(file.bytes())).into(),
        Value::Bytes(bytes) => copy(&bytes).into(),
        _ => value,
    })
}

/// Asks for each cell of a step alone, to find the rows behind a failure. They are left out, or
/// else the first one's error names it and comes at its own step.
async fn singly<T, F: Future<Output = Result<Vec<T>>>>(
    config: &Config,
    step: &mut Step,
    one: impl Fn(usize, usize) -> F,
    nothing: fn() -> T,
) -> Result<Vec<Vec<T>>> {
    let (mut columns, mut left_out) = (Vec::new(), SkippedRows::default());
    for (number, column) in config.columns.iter().enumerate() {
        let asked: Vec<F> = (0..step.ids.len()).map(|row| one(number, row)).collect();
        let mut items = Vec::with_capacity(asked.len());
        for (row, answer) in join_all(asked).await.into_iter().enumerate() {
            match answer {
                Ok(item) => items.extend(item),
                Err(error) => {
                    let id = step.ids[row];
                    let error = column.blame(id, error);
                    left_out.add(row, Skipped::allowed_by(config.on_error, id, error)?);
                    items.push(nothing());
                }
            }
        }
        columns.push(items);
    }
    step.leave_out(left_out, &mut columns);
    Ok(columns)
}
