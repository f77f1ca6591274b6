//! `cenote branch` and `cenote tag`.

use std::collections::BTreeMap;

use cenote::{CommitId, Dataset, Result};
use clap::Args;
use serde_json::json;

use crate::{
    place::MAIN,
    terminal::{print, say},
};

#[derive(Args)]
pub(crate) struct Refs {
    /// A path or a URL
    dataset: String,
    /// The one to create or delete [default: list them]
    name: Option<String>,
    /// The version that it names [default: main]
    #[arg(long, alias = "at", value_name = "REF", requires = "name")]
    from: Option<String>,
    /// Delete it
    #[arg(long, requires = "name", conflicts_with = "from")]
    delete: bool,
    /// List them as JSON
    #[arg(long, conflicts_with = "name")]
    json: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Sort {
    Branch,
    Tag,
}

impl Refs {
    pub(crate) async fn run(self, sort: Sort) -> Result<()> {
        let dataset = Dataset::open_at(&self.dataset, self.from.as_deref().unwrap_or(MAIN)).await?;
        let Some(name) = &self.name else { return self.list(&dataset, sort).await };
        let here = dataset.commit().map(|commit| commit.id);
        let (done, id) = match (sort, self.delete) {
            (Sort::Branch, false) => {
                ("Created branch", dataset.create_branch(name).await.map(|_| here)?)
            }
            (Sort::Tag, false) => ("Created tag", dataset.create_tag(name).await.map(|()| here)?),
            (Sort::Branch, true) => ("Deleted branch", Some(dataset.delete_branch(name).await?)),
            (Sort::Tag, true) => ("Deleted tag", Some(dataset.delete_tag(name).await?)),
        };
        say(format_args!("{done} {name} at {}", id.map(|id| id.short()).unwrap_or_default()))
    }

    async fn list(&self, dataset: &Dataset, sort: Sort) -> Result<()> {
        let refs = match sort {
            Sort::Branch => dataset.branches().await?,
            Sort::Tag => dataset.tags().await?,
        };
        if self.json { print(json!(refs)) } else { list(&refs) }
    }
}

/// Prints names beside their commits.
pub(crate) fn list(refs: &BTreeMap<String, CommitId>) -> Result<()> {
    let width = refs.keys().map(|name| name.chars().count()).max().unwrap_or(0);
    refs.iter().try_for_each(|(name, id)| say(format_args!("{name:width$}  {}", id.short())))
}
