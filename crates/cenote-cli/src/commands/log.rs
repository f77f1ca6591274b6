//! `cenote log`.

use std::{
    collections::HashMap,
    io::{self, IsTerminal},
};

use cenote::{Commit, Dataset, Result};
use chrono::SecondsFormat;
use clap::Args;
use renderdag::{Ancestor, GraphRowRenderer, Renderer};
use serde_json::json;

use crate::{
    place::Reading,
    terminal::{count, escape, print},
};

#[derive(Args)]
pub(crate) struct Log {
    #[command(flatten)]
    source: Reading,
    /// List at most this many commits
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// List the commits of every branch
    #[arg(long, conflicts_with = "at")]
    all: bool,
    /// Draw the graph even if the output is not a terminal
    #[arg(long)]
    graph: bool,
    /// Print JSON
    #[arg(long, conflicts_with = "graph")]
    json: bool,
}

/// The first line of a commit's message.
pub(crate) fn subject(commit: &Commit) -> &str {
    commit.message.lines().next().unwrap_or_default()
}

impl Log {
    pub(crate) async fn run(self) -> Result<()> {
        let dataset = self.source.open().await?;
        let mut commits = dataset.log(self.limit).await?;
        if self.all {
            for branch in dataset.branches().await?.keys() {
                commits.extend(dataset.at(branch).await?.log(self.limit).await?);
            }
            commits.sort_by_key(|commit| std::cmp::Reverse(commit.id));
            commits.dedup_by_key(|commit| commit.id);
            commits.truncate(self.limit.unwrap_or(usize::MAX));
        }
        if self.json {
            return print(json!(commits));
        }

        print_commits(&dataset, commits, self.graph).await
    }
}

/// On a terminal, or with `as_graph`, it draws how they descend from one another.
pub(crate) async fn print_commits(
    dataset: &Dataset,
    commits: Vec<Commit>,
    as_graph: bool,
) -> Result<()> {
    let mut names = HashMap::<_, Vec<_>>::new();
    let tags = dataset.tags().await?.into_iter().map(|(name, id)| (format!("tag {name}"), id));
    for (name, id) in dataset.branches().await?.into_iter().chain(tags) {
        names.entry(id).or_default().push(name);
    }
    let mut graph = (as_graph || io::stdout().is_terminal())
        .then(|| GraphRowRenderer::new().output().with_min_row_height(1).build_box_drawing());
    for commit in commits {
        let names = names
            .get(&commit.id)
            .map(|names| format!("({}) ", names.join(", ")))
            .unwrap_or_default();
        let time = commit.time.to_rfc3339_opts(SecondsFormat::Secs, true);
        let (id, rows) = (commit.id.short(), count(commit.rows, "row"));
        let line = escape(&format!(
            "{id}  {time}  {names}{}  [{}, {rows}]",
            subject(&commit),
            commit.author
        ));
        let parents = commit.parents.iter().copied().map(Ancestor::Parent).collect();
        match &mut graph {
            Some(graph) => {
                print(graph.next_row(commit.id, parents, "●".to_owned(), line).trim_end())?
            }
            None => print(line)?,
        }
    }
    Ok(())
}
