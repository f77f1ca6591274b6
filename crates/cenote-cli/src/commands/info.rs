//! `cenote info`.

use cenote::{Codec, Column, Dataset, Kind, Result, Snapshot, Summary};
use clap::Args;
use serde_json::{Value as Json, json};

use crate::{
    place::Reading,
    table::Table,
    terminal::{count, first_few, print, say, size},
};

#[derive(Args)]
pub(crate) struct Info {
    #[command(flatten)]
    source: Reading,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Info {
    pub(crate) async fn run(self) -> Result<()> {
        let dataset = self.source.open().await?;
        if !self.json {
            return describe(&dataset).await;
        }
        let snapshot = dataset.snapshot();
        let (columns, bytes) = summaries(&snapshot).await?;
        print(json!({
            "rows": snapshot.len(),
            "commit": dataset.commit().map(|commit| commit.id),
            "branch": dataset.branch(),
            "bytes": bytes,
            "columns": columns.iter().map(|(column, summary)| as_json(column, summary)).collect::<Json>(),
            "metadata": snapshot.schema().metadata(),
        }))
    }
}

/// Each column with its summary, and the bytes of them all.
async fn summaries(snapshot: &Snapshot) -> Result<(Vec<(&Column, Summary)>, u64)> {
    let mut columns = Vec::new();
    for column in snapshot.schema().columns() {
        columns.push((column, snapshot.summary(column.name()).await?));
    }
    let bytes = columns.iter().map(|(_, summary)| summary.bytes).sum();
    Ok((columns, bytes))
}

/// Prints a dataset's rows and columns for people.
pub(crate) async fn describe(dataset: &Dataset) -> Result<()> {
    let (snapshot, commit) = (dataset.snapshot(), dataset.commit());
    let (columns, bytes) = summaries(&snapshot).await?;
    say(format_args!(
        "{}: {}, {}",
        dataset.store().location(),
        count(snapshot.len(), "row"),
        size(bytes)
    ))?;
    if let Some(commit) = commit {
        let branch = dataset.branch().map(|branch| format!(" on {branch}")).unwrap_or_default();
        say(format_args!(
            "commit {}{branch}: {}",
            commit.id.short(),
            super::log::subject(&commit)
        ))?;
    }
    print("")?;
    let mut table = Table::new(["column", "type", "shapes", "size", "holds"]);
    table.align_right(3);
    for (column, summary) in &columns {
        table.add([
            column.name(),
            &column.type_name(),
            &shapes(summary),
            &size(summary.bytes),
            &holds(column, summary),
        ])?;
    }
    table.finish()?;
    match snapshot.schema().metadata() {
        metadata if metadata.is_empty() => Ok(()),
        metadata => {
            print("").and_then(|()| say(format_args!("metadata: {}", first_few(metadata.keys()))))
        }
    }
}

fn as_json(column: &Column, summary: &Summary) -> Json {
    let only_dtype = summary.dtypes.first().filter(|_| summary.dtypes.len() == 1);
    let mut description = json!({
        "name": column.name(),
        "kind": column.kind().name(),
        "dtype": column.dtype().or(only_dtype.copied()),
        "type": column.type_name(),
        "shape": column.shape(),
        "nesting": column.nesting(),
        "min_shape": summary.min_shape,
        "max_shape": summary.max_shape,
        "codecs": summary.codecs,
        "bytes": summary.bytes,
        "metadata": column.metadata(),
    });
    if column.kind() == Kind::Label || !column.classes().is_empty() {
        description["classes"] = column.classes().names().collect();
    }
    if let Kind::Boxes { format, unit } = column.kind() {
        (description["box_format"], description["box_unit"]) = (json!(format), json!(unit));
    }
    description
}

/// As in `300–533 × 400 × 3`.
fn shapes(summary: &Summary) -> String {
    let axes = summary.min_shape.iter().flatten().zip(summary.max_shape.iter().flatten());
    let axis = |(min, max): (&usize, &usize)| {
        if min == max { min.to_string() } else { format!("{min}–{max}") }
    };
    axes.map(axis).collect::<Vec<_>>().join(" × ")
}

fn holds(column: &Column, summary: &Summary) -> String {
    let classes = column.classes();
    if !classes.is_empty() {
        return format!("{}: {}", count(classes.len() as u64, "class"), first_few(classes.names()));
    }
    let dtypes =
        summary.dtypes.iter().filter(|_| column.dtype().is_none()).map(|dtype| dtype.name());
    let codecs =
        summary.codecs.iter().filter(|codec| **codec != Codec::Raw).map(|codec| codec.name());
    codecs.chain(dtypes).collect::<Vec<_>>().join(", ")
}
