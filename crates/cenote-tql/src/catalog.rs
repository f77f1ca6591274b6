//! `CREATE`, `DROP` and `SHOW`: the statements about views and other datasets.

use cenote_format::{Column, DType, Error, ErrorKind, Kind, Result, Value};
use cenote_version::{Dataset, IfTaken, Materialization, SavedView};

use crate::{
    Outcome, Rows, View,
    plan::Context,
    syntax::{Create, DATASET, IfPresent, Made, located},
    tables::MemoryTables,
};

/// Endings of files that a query reads, which as the name of a dataset's folder would mislead.
const FILES: [&str; 5] = [".parquet", ".csv", ".tsv", ".jsonl", ".json"];

pub(crate) async fn create(
    context: Context,
    create: Create,
    statement: &str,
    message: Option<&str>,
) -> Result<Outcome> {
    let (text, Create { made, name, if_present, query, .. }) = (create.text(statement), create);
    let (at_name, name) = (|error| located(error, name.span.start), name.value.as_str());
    if made == Made::Table {
        if FILES.iter().any(|ending| name.to_lowercase().ends_with(ending)) {
            let message = "CREATE TABLE makes a dataset; `cenote export` writes a query to a file";
            return Err(at_name(Error::invalid(message)));
        }
        let target = Dataset::open_or_new(name).await.map_err(at_name)?;
        if if_present == IfPresent::Keep && target.commit().is_some() {
            return Ok(Outcome::Done);
        }
        let rows = Materialization::new(View::of(context, *query, text).await?);
        let rows = message.into_iter().fold(rows, Materialization::message);
        return rows.write_to(target.store()).await.map(Outcome::Created);
    }
    if if_present == IfPresent::Keep && present(context.dataset.saved_view(name).await)?.is_some() {
        return Ok(Outcome::Done);
    }
    let if_taken =
        if if_present == IfPresent::Replace { IfTaken::Replace } else { IfTaken::Refuse };
    context.dataset.check_view_name(name, if_taken).await.map_err(at_name)?;
    let view = View::of(context, *query, text).await?;
    Ok(Outcome::Saved(match made {
        Made::MaterializedView => view.save_copy(name, if_taken).await?,
        _ => view.save_query(name, if_taken).await?,
    }))
}

pub(crate) async fn drop_view(dataset: &Dataset, name: &str, if_present: bool) -> Result<Outcome> {
    let dropped = dataset.delete_view(name).await;
    let dropped = if if_present { present(dropped)? } else { Some(dropped?) };
    Ok(dropped.map_or(Outcome::Done, Outcome::Dropped))
}

fn present(view: Result<SavedView>) -> Result<Option<SavedView>> {
    match view {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        view => view.map(Some),
    }
}

pub(crate) async fn show_views(dataset: &Dataset) -> Result<Rows> {
    let views = dataset.views().await?;
    let each = |column, value: fn(&SavedView) -> Value| (column, views.iter().map(value).collect());
    let columns = vec![
        each(Column::text("name"), |view| view.name.clone().into()),
        each(Column::scalar("rows", DType::U64), |view| view.rows.into()),
        each(Column::text("commit"), |view| view.commit.to_string().into()),
        each(Column::scalar("seed", DType::U64), |view| view.seed.into()),
        each(Column::scalar("materialized", DType::Bool), |view| view.materialized.into()),
        each(Column::new("time", Kind::Timestamp), |view| view.time.timestamp_micros().into()),
        each(Column::text("query"), |view| view.query.clone().into()),
    ];
    Ok(Rows::of_values(columns, Vec::new()))
}

pub(crate) async fn show_tables(context: &Context, tables: &MemoryTables) -> Result<Rows> {
    let names = [DATASET.to_owned()].into_iter().chain(tables.keys().cloned());
    let names = names.chain(context.view_names().await?);
    Ok(Rows::of_values(vec![(Column::text("name"), names.map(Value::from).collect())], Vec::new()))
}
