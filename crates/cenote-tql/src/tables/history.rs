//! The table functions `history()` and `diff()`.

use std::sync::Arc;

use arrow::{array::ArrayRef, util::display::array_value_to_string};
use cenote_dataset::{Cell, Snapshot, fetch};
use cenote_format::{Column, DType, Error, IdSet, Kind, Result, RowId, Value};
use cenote_version::{Commit, Diff};
use futures::{StreamExt, stream};

use super::{Feed, arguments, text};
use crate::{
    error::Plainly,
    functions::class_names,
    plan::Context,
    syntax::{ID, Wanted},
    types,
};

/// Rows of the dataset whose changes make one batch.
const DIFF_ROWS: u64 = 1024;
/// The largest text, and the largest other value, that `diff()` spells out.
const SHOWN_TEXT_BYTES: u64 = 64 << 10;
const SHOWN_BYTES: u64 = 1 << 10;

/// The wanted columns of some rows.
fn batch(
    columns: &[Column],
    wanted: &[usize],
    rows: &[impl AsRef<[Value]>],
) -> Result<(usize, Vec<ArrayRef>)> {
    let array = |&at: &usize| {
        let values: Vec<Value> = rows.iter().map(|row| row.as_ref()[at].clone()).collect();
        types::to_array(&values, &types::data_type(&columns[at]))
    };
    Ok((rows.len(), wanted.iter().map(array).collect::<Result<_>>()?))
}

pub(super) async fn history(context: &Context, wanted: &Wanted) -> Result<Feed> {
    let [reference] = arguments(wanted, ["at"])?;
    let commits = match text(reference, "a version")? {
        None => context.dataset.log(None).await?,
        reference => context.version(None, reference).await?.log(None).await?,
    };
    let columns = [
        Column::text("id"),
        Column::text("parents").into_sequence(),
        Column::text("message"),
        Column::text("author"),
        Column::new("time", Kind::Timestamp),
        Column::scalar("rows", DType::I64),
    ];
    let row = |commit: Commit| {
        let parents = commit.parents.iter().map(|id| id.to_string().into()).collect();
        let (id, time) = (commit.id.to_string().into(), commit.time.timestamp_micros().into());
        [
            id,
            Value::Sequence(parents),
            commit.message.into(),
            commit.author.into(),
            time,
            commit.rows.into(),
        ]
    };
    let rows: Vec<[Value; 6]> = commits.into_iter().map(row).collect();
    Ok(Feed::of_columns(columns.clone(), move |wanted| {
        stream::iter([batch(&columns, &wanted, &rows)]).boxed()
    }))
}

pub(super) async fn diff(context: &Context, wanted: &Wanted) -> Result<Feed> {
    let mut commits = Vec::new();
    for reference in arguments(wanted, ["old", "new"])? {
        let missing = || Error::invalid("diff() takes two versions, as in diff('v1', 'main')");
        let version =
            context.version(None, Some(text(reference, "a version")?.ok_or_else(missing)?)).await?;
        commits.push(version.commit().ok_or_else(missing)?.id.to_string());
    }
    let diff = Arc::new(context.dataset.diff(&commits[0], &commits[1]).await?);
    let changed = diff.added().union(&diff.deleted()).union(&diff.updated());
    let [change, column, old, new] = ["change", "column", "old", "new"].map(Column::text);
    let columns = [Column::scalar(ID, DType::I64), change, column, old, new];
    Ok(Feed::of_columns(columns.clone(), move |wanted| {
        let (diff, changed, columns) = (diff.clone(), changed.clone(), columns.clone());
        let (count, added, deleted) = (changed.len(), diff.added(), diff.deleted());
        let part = move |start: u64| {
            let (diff, columns, wanted) = (diff.clone(), columns.clone(), wanted.clone());
            let ids = changed.slice(start..count.min(start + DIFF_ROWS));
            let mut rows = Vec::new();
            for (own, change) in [(&added, "added"), (&deleted, "deleted")] {
                let row =
                    |id: RowId| [id.0.into(), change.into(), Value::Null, Value::Null, Value::Null];
                rows.extend(ids.iter().filter(|id| own.contains(*id)).map(row));
            }
            async move {
                rows.extend(updates(&diff, &ids, wanted.iter().any(|&at| at > 2)).await?);
                rows.sort_by_key(|row| row[0].as_i64());
                batch(&columns, &wanted, &rows)
            }
        };
        stream::iter((0..count).step_by(DIFF_ROWS as usize)).then(part).boxed()
    }))
}

/// A row for each updated cell of these rows.
async fn updates(diff: &Diff, ids: &IdSet, with_values: bool) -> Result<Vec<[Value; 5]>> {
    let mut rows = Vec::new();
    let columns: Vec<(&str, &IdSet)> = diff.columns().collect();
    for (name, updated) in columns {
        let ids: Vec<RowId> = ids.iter().filter(|id| updated.contains(*id)).collect();
        let (before, after) = (diff.column_before(name), diff.to().schema().get(name));
        let old = shown(diff.from(), before.filter(|_| with_values), &ids).await?;
        let new = shown(diff.to(), after.filter(|_| with_values), &ids).await?;
        let row = |((id, old), new): ((&RowId, Value), Value)| {
            [id.0.into(), "updated".into(), name.into(), old, new]
        };
        rows.extend(ids.iter().zip(old).zip(new).map(row));
    }
    Ok(rows)
}

/// A column's cells as text. A large one is described, and not read.
async fn shown(snapshot: &Snapshot, column: Option<&Column>, ids: &[RowId]) -> Result<Vec<Value>> {
    let Some(column) = column else { return Ok(vec![Value::Null; ids.len()]) };
    let limit = match column.kind().content() {
        cenote_format::Content::Text => SHOWN_TEXT_BYTES,
        cenote_format::Content::Array => SHOWN_BYTES,
        _ => 0,
    };
    let cells = snapshot.cells(column.name(), ids).await?;
    let is_small = |cell: &Cell| cell.size() < limit && !cell.is_link();
    let small: Vec<Cell> = cells.iter().filter(|cell| is_small(cell)).cloned().collect();
    let mut values = fetch(&small).await?.into_iter();
    let text = |cell: &Cell| {
        let value = is_small(cell).then(|| values.next()).flatten();
        Ok(match (cell.form(), value) {
            (None, _) => Value::Null,
            (Some(form), None) if !form.shape.is_empty() && column.nesting() == 0 => {
                format!("{form}, {} bytes", cell.size()).into()
            }
            (Some(_), None) => format!("{} bytes", cell.size()).into(),
            (_, Some(value)) if column.kind() == Kind::Timestamp && column.is_scalar() => {
                let time = types::to_array(&[value], &types::data_type(column))?;
                array_value_to_string(&time, 0).plainly()?.into()
            }
            (_, Some(value)) => match column.kind() == Kind::Label {
                true => spelled(&class_names(&value, column.classes())?, true)?.into(),
                false => spelled(&value, true)?.into(),
            },
        })
    };
    cells.iter().map(text).collect()
}

/// A small value as a query would write it. Text that stands alone has no quotes.
fn spelled(value: &Value, is_alone: bool) -> Result<String> {
    Ok(match (value, value.as_number(), value.as_tensor().map(|tensor| tensor.dtype())) {
        (Value::Null, ..) => "NULL".to_owned(),
        (Value::Text(text), ..) if is_alone => text.clone(),
        (Value::Text(text), ..) => format!("'{}'", text.replace('\'', "''")),
        (Value::Tensor(tensor), ..) if tensor.data().is_empty() => "[]".to_owned(),
        (Value::Tensor(tensor), Some(number), dtype) if tensor.shape().is_empty() => match dtype {
            Some(DType::Bool) => (number.as_f64() != 0.0).to_string(),
            Some(DType::F32 | DType::F16 | DType::BF16) => (number.as_f64() as f32).to_string(),
            _ => number.to_string(),
        },
        _ => {
            let items = types::rows_of(value)?;
            let items: Vec<String> =
                items.iter().map(|item| spelled(item, false)).collect::<Result<_>>()?;
            format!("[{}]", items.join(", "))
        }
    })
}
