//! `cenote diff`.

use std::io::Write;

use cenote::{Column, Dataset, IdSet, Result, RowId, Snapshot};
use clap::Args;
use serde_json::{Value as Json, json};

use crate::{
    brief,
    table::Table,
    terminal::{Out, count, print, say},
};

/// How many rows' cells are read at once.
const BATCH: u64 = 4096;

#[derive(Args)]
pub(crate) struct Diff {
    /// A path or a URL
    dataset: String,
    /// The older version
    #[arg(value_name = "REF")]
    from: String,
    /// The newer version
    #[arg(value_name = "REF")]
    to: String,
    /// Also list each added and deleted row, and each updated cell
    #[arg(long)]
    rows: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Diff {
    pub(crate) async fn run(self) -> Result<()> {
        let diff = Dataset::open(&self.dataset).await?.diff(&self.from, &self.to).await?;
        if self.json { self.print_json(&diff).await } else { self.print_text(&diff).await }
    }

    async fn print_text(&self, diff: &cenote::Diff) -> Result<()> {
        let [added, deleted, updated] =
            [diff.added(), diff.deleted(), diff.updated()].map(|ids| count(ids.len(), "row"));
        say(format_args!("{added} added, {deleted} deleted, {updated} updated"))?;
        diff.columns().try_for_each(|(column, ids)| {
            say(format_args!("  {column}: {} updated", count(ids.len(), "cell")))
        })?;
        diff.schema().iter().try_for_each(|change| say(format_args!("  {change}")))?;
        if !self.rows {
            return Ok(());
        }
        print("")?;
        let keys = ["_id", "change", "column", "old", "new"];
        let mut table = Table::new(keys);
        table.align_right(0);
        each_change(diff, |change| {
            table.add(keys.map(|key| change.get(key).map(brief::text).unwrap_or_default()))
        })
        .await?;
        table.finish()
    }

    async fn print_json(&self, diff: &cenote::Diff) -> Result<()> {
        let counts = json!({
            "added": diff.added().len(),
            "deleted": diff.deleted().len(),
            "updated": diff.updated().len(),
            "columns": diff.columns().map(|(column, ids)| (column, ids.len())).collect::<Json>(),
            "schema": diff.schema(),
        });
        if !self.rows {
            return print(counts);
        }
        // The list is streamed, as it may have millions of items.
        let counts = counts.to_string();
        write!(Out, "{},\"rows\":[", counts.strip_suffix('}').unwrap_or_default())?;
        let mut separator = "";
        each_change(diff, |change| {
            Ok(write!(Out, "{}\n{change}", std::mem::replace(&mut separator, ","))?)
        })
        .await?;
        print("]}")
    }
}

/// Visits deleted rows, then updated cells by row, then added rows.
async fn each_change(diff: &cenote::Diff, mut visit: impl FnMut(Json) -> Result<()>) -> Result<()> {
    let whole_rows = |ids: IdSet, change: &str, visit: &mut dyn FnMut(Json) -> Result<()>| {
        ids.iter()
            .take_while(|_| !Out::is_closed())
            .try_for_each(|id| visit(json!({"_id": id, "change": change})))
    };
    whole_rows(diff.deleted(), "deleted", &mut visit)?;
    let updated = diff.updated();
    for start in (0..updated.len()).step_by(BATCH as usize) {
        let (rows, mut changes) = (updated.slice(start..start + BATCH), Vec::new());
        for (name, ids) in diff.columns().filter(|_| !Out::is_closed()) {
            let ids: Vec<_> = ids.intersection(&rows).iter().collect();
            let old = briefs(diff.from(), diff.column_before(name), &ids).await?;
            let new = briefs(diff.to(), diff.to().schema().get(name), &ids).await?;
            let change = |(id, (old, new))| {
                (
                    id,
                    json!({"_id": id, "change": "updated", "column": name, "old": old, "new": new}),
                )
            };
            changes.extend(ids.into_iter().zip(old.into_iter().zip(new)).map(change));
        }
        changes.sort_by_key(|(id, _)| *id);
        changes.into_iter().try_for_each(|(_, change)| visit(change))?;
    }
    whole_rows(diff.added(), "added", &mut visit)
}

async fn briefs(snapshot: &Snapshot, column: Option<&Column>, ids: &[RowId]) -> Result<Vec<Json>> {
    match column {
        Some(column) => brief::cells(column, &snapshot.cells(column.name(), ids).await?).await,
        None => Ok(vec![Json::Null; ids.len()]),
    }
}
