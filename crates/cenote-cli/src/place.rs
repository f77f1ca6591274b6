//! The arguments that say which dataset, and which version of it.

use std::sync::Arc;

use cenote::{Dataset, Error, IntoRowSource, Result, RowSource, Transaction, tql::Query};
use clap::Args;

use crate::terminal::warn_all;

pub(crate) const MAIN: &str = "main";

/// A version to read.
#[derive(Args)]
pub(crate) struct Reading {
    /// A path or a URL
    dataset: String,
    /// The version: a branch, a tag, a commit or a time
    #[arg(long, value_name = "REF", default_value = MAIN)]
    at: String,
}

impl Reading {
    pub(crate) async fn open(&self) -> Result<Dataset> {
        Dataset::open_at(&self.dataset, &self.at).await
    }

    /// All its rows, or a query's.
    pub(crate) async fn rows(&self, query: Option<&str>) -> Result<Arc<dyn RowSource>> {
        let dataset = self.open().await?;
        let Some(tql) = query else { return Ok(dataset.into_row_source()) };
        let view = dataset.query(tql).await?;
        warn_all(view.warnings());
        Ok(view.into_row_source())
    }
}

/// A branch to commit to.
#[derive(Args)]
pub(crate) struct Writing {
    /// A path or a URL
    pub(crate) dataset: String,
    /// The branch to change
    #[arg(long, value_name = "NAME", default_value = MAIN)]
    pub(crate) branch: String,
    /// The commit's message
    #[arg(short, long)]
    pub(crate) message: Option<String>,
}

impl Writing {
    pub(crate) async fn open(&self) -> Result<Dataset> {
        let dataset = Dataset::open_at(&self.dataset, &self.branch).await?;
        match dataset.branch() {
            Some(_) => Ok(dataset),
            None => Err(Error::invalid(format!(
                "{:?} is not a branch; `cenote branch DATASET NAME --from REF` makes one",
                self.branch
            ))),
        }
    }

    /// The same, or a dataset that the first commit to `main` creates.
    pub(crate) async fn open_or_new(&self) -> Result<Dataset> {
        if self.branch == MAIN {
            Dataset::open_or_new(&self.dataset).await
        } else {
            self.open().await
        }
    }

    pub(crate) async fn transaction(&self, default_message: String) -> Result<Transaction> {
        self.open().await?.transaction(self.message.clone().unwrap_or(default_message)).await
    }
}

/// A version to read, or a branch to commit to.
#[derive(Args)]
pub(crate) struct ReadingOrWriting {
    #[command(flatten)]
    pub(crate) writing: Writing,
    /// The version to read: a branch, a tag, a commit or a time
    #[arg(long, value_name = "REF", conflicts_with = "branch")]
    at: Option<String>,
}

impl ReadingOrWriting {
    pub(crate) async fn open(&self) -> Result<Dataset> {
        match &self.at {
            Some(at) => Dataset::open_at(&self.writing.dataset, at).await,
            None => self.writing.open().await,
        }
    }
}
