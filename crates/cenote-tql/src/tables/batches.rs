//! The table function `batches()`: which rows a loader delivers in each step of an epoch.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use cenote_dataset::{IntoRowSource, RowSource};
use cenote_format::{Column, DType, Error, ErrorKind, Number, Result, Value};
use cenote_order::{LoaderState, Order, Shuffle};
use cenote_version::Dataset;
use futures::{StreamExt, stream};

use super::{Feed, arguments, text};
use crate::{
    View,
    plan::Context,
    rules::Rules,
    syntax::{ID, Wanted},
};

/// About how many rows make one batch of the table.
const ROWS: u64 = 8192;

/// A loader's query may call `batches()` in turn.
const MAX_LOADERS: usize = 3;

const USAGE: &str =
    "write batches(seed, epoch, global_batch_size), or batches('a loader''s state as JSON')";

pub(super) async fn batches(context: &Context, wanted: &Wanted) -> Result<Feed> {
    let has_state = wanted.args.first().is_some_and(|(name, value)| match name {
        Some(_) => wanted.args.iter().any(|(name, _)| name.as_deref() == Some("state")),
        None => value.as_str().is_some(),
    });
    let missing = || Error::invalid(USAGE);
    let (source, order, epoch) = if has_state {
        let [state, epoch] = arguments(wanted, ["state", "epoch"])?;
        let state = LoaderState::from_json(text(state, "the state")?.ok_or_else(missing)?)?;
        let commit = state
            .commit()
            .ok_or_else(|| Error::invalid("this state is of rows that no commit holds"))?;
        let dataset = context.version(None, Some(commit)).await?;
        // A state does not say which rules its query ran under. Its hash of the rows tells.
        let (source, order) = match resumed(context, &dataset, &state, Rules::CURRENT).await {
            Err(error) if error.kind() == ErrorKind::InvalidInput && state.query().is_some() => {
                resumed(context, &dataset, &state, Rules::FIRST).await.map_err(|_| error)?
            }
            found => found?,
        };
        (source, order, count(epoch, "the epoch")?.unwrap_or(state.epoch()))
    } else {
        let [seed, epoch, size, shuffle, query, at] =
            arguments(wanted, ["seed", "epoch", "global_batch_size", "shuffle", "query", "at"])?;
        let seed = count(seed, "the seed")?.ok_or_else(missing)?;
        let epoch = count(epoch, "the epoch")?.ok_or_else(missing)?;
        let size = count(size, "the batch size")?.ok_or_else(missing)?;
        let shuffle = text(shuffle, "shuffle")?.map_or(Ok(Shuffle::Full), str::parse)?;
        let dataset = match text(at, "a version")? {
            None => context.dataset.clone(),
            reference => context.version(None, reference).await?,
        };
        let source = rows(context, &dataset, text(query, "the query")?).await?;
        let order = Order::new(source.as_ref(), size, shuffle, seed).await?;
        (source, order, epoch)
    };
    let columns = ["step", "slot", ID].map(|name| Column::scalar(name, DType::I64));
    Ok(Feed::of_columns(columns, move |wanted| {
        let source = source.clone();
        let stride = (ROWS * order.steps() / source.len().max(1)).max(1);
        let part = move |first: u64| {
            let (source, wanted) = (source.clone(), wanted.clone());
            async move {
                let (mut steps, mut slots, mut positions) = (Vec::new(), Vec::new(), Vec::new());
                for step in first..order.steps().min(first + stride) {
                    let of_step = order.positions(epoch, step);
                    steps.extend(std::iter::repeat_n(step as i64, of_step.len()));
                    slots.extend(0..of_step.len() as i64);
                    positions.extend(of_step);
                }
                let ids = source.ids(&positions).await?.into_iter().map(|id| id.0 as i64).collect();
                let all = [steps, slots, ids]
                    .map(|numbers| Arc::new(Int64Array::from(numbers)) as ArrayRef);
                Ok((positions.len(), wanted.iter().map(|&at| all[at].clone()).collect()))
            }
        };
        stream::iter((0..order.steps()).step_by(stride as usize)).then(part).boxed()
    }))
}

/// The rows that a state was saved on, and its order, if its query gives those rows under these rules.
async fn resumed(
    context: &Context,
    dataset: &Dataset,
    state: &LoaderState,
    rules: Rules,
) -> Result<(Arc<dyn RowSource>, Order)> {
    let context = Context { seed: state.query_seed(), rules, ..context.clone() };
    let source = rows(&context, dataset, state.query()).await?;
    let order = state.order(source.as_ref()).await?;
    Ok((source, order))
}

/// What the loader read: a query's rows, or else the dataset's.
async fn rows(
    context: &Context,
    dataset: &Dataset,
    query: Option<&str>,
) -> Result<Arc<dyn RowSource>> {
    let Some(query) = query else { return Ok(dataset.into_row_source()) };
    if context.loaders == MAX_LOADERS {
        let message =
            format!("more than {MAX_LOADERS} batches() are inside one another, which is the limit");
        return Err(Error::invalid(message));
    }
    let (loaders, pins) = (context.loaders + 1, context.pins.apart());
    let context = Context { parameters: Vec::new(), loaders, pins, ..context.at(dataset) };
    let view = View::new(context, query).await;
    Ok(Arc::new(view.map_err(|error| error.within("the loader's query"))?))
}

fn count(value: Option<&Value>, name: &str) -> Result<Option<u64>> {
    let count = |value: &Value| match value.as_number() {
        Some(Number::Int(number)) => u64::try_from(number).ok(),
        _ => None,
    };
    let wrong = || Error::invalid(format!("{name} is a whole number, from 0 up"));
    value.map(|value| count(value).ok_or_else(wrong)).transpose()
}
