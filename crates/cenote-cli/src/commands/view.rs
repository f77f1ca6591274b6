//! `cenote view` and `cenote materialize`.

use cenote::{Materialization, Result, SavedView, Session};
use clap::Args;
use serde_json::json;

use crate::{
    place::{Reading, Running, Selection, query},
    table::Table,
    terminal::{Bar, committed, count, escape, print, say},
};

#[derive(Args)]
pub(crate) struct View {
    #[command(flatten)]
    source: Reading,
    /// The one to save, show or delete [default: list them]
    name: Option<String>,
    /// Save this query's rows under NAME
    #[arg(long, value_name = "TQL", requires = "name")]
    query: Option<String>,
    /// The seed of the query's RANDOM() and SAMPLE BY
    #[arg(long, value_name = "N", default_value_t = 0, requires = "query")]
    seed: u64,
    /// Replace a view of that name
    #[arg(long, requires = "query")]
    replace: bool,
    /// Delete it
    #[arg(long, requires = "name", conflicts_with = "query")]
    delete: bool,
    /// List or show as JSON
    #[arg(long, conflicts_with_all = ["query", "delete"])]
    json: bool,
}

impl View {
    pub(crate) async fn run(self) -> Result<()> {
        let Some(name) = &self.name else { return self.list().await };
        if let Some(tql) = &self.query {
            let mut session = Session::new(&self.source.open().await?);
            session.set_seed(self.seed);
            let view = query(&session, tql).await?;
            let saved =
                if self.replace { view.save_over(name).await? } else { view.save(name).await? };
            return say(format_args!("Saved {}", headline(&saved)));
        }
        let dataset = self.source.open().await?;
        if self.delete {
            return say(format_args!("Deleted {}", headline(&dataset.delete_view(name).await?)));
        }
        let saved = dataset.saved_view(name).await?;
        if self.json {
            return print(json!(saved));
        }
        say(format_args!("{}, seed {}", headline(&saved), saved.seed))?;
        saved.query.lines().try_for_each(|line| print(escape(line)))
    }

    async fn list(&self) -> Result<()> {
        let views = self.source.open().await?.views().await?;
        if self.json {
            return print(json!(views));
        }
        let mut table = Table::new(["view", "rows", "commit", "seed", "query"]);
        table.align_right(1);
        table.align_right(3);
        for view in views {
            let query = view.query.split_whitespace().collect::<Vec<_>>().join(" ");
            let (rows, seed) = (view.rows.to_string(), view.seed.to_string());
            table.add([view.name, rows, view.commit.short(), seed, query])?;
        }
        table.finish()
    }
}

/// As in `view hats: 12 rows of commit 3f2a`.
pub(crate) fn headline(view: &SavedView) -> String {
    format!("view {}: {} of commit {}", view.name, count(view.rows, "row"), view.commit.short())
}

#[derive(Args)]
pub(crate) struct Materialize {
    #[command(flatten)]
    source: Reading,
    /// A path or a URL for the new dataset
    target: String,
    #[command(flatten)]
    selection: Selection,
    /// The message of its first commit
    #[arg(short, long)]
    message: Option<String>,
    #[command(flatten)]
    running: Running,
}

impl Materialize {
    pub(crate) async fn run(self) -> Result<()> {
        let session = self.running.session(&self.source.open().await?).await?;
        let view = match self.selection.view_in(&session).await? {
            Some(view) => view,
            None => session.query("SELECT *").await?,
        };
        let (bar, total) = (Bar::new(), view.len());
        let shown = bar.clone();
        let mut job = Materialization::new(view)
            .progress(move |rows, bytes| shown.show(rows, Some(total), bytes));
        if let Some(message) = &self.message {
            job = job.message(message);
        }
        let written = job.write_to(&self.target).await;
        bar.clear();
        let (rows, end) = (count(total, "row"), committed(written?.commit().as_ref()));
        say(format_args!("Wrote {rows} to {}: {end}", self.target))
    }
}
