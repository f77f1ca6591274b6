//! What the loader and the exporters read.

use std::sync::Arc;

use async_trait::async_trait;
use cenote_format::{Result, RowId, Schema};
use cenote_store::Stats;

use crate::{Cell, Snapshot};

/// Rows in a fixed order, addressed by position: a snapshot, or the result of a query.
///
/// Positions may come in any order and repeat.
#[async_trait]
pub trait RowSource: Send + Sync + 'static {
    /// Its columns.
    fn schema(&self) -> &Schema;

    /// How many rows it has.
    fn len(&self) -> u64;

    /// Whether it has none.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The ids of the rows at these positions.
    async fn ids(&self, positions: &[u64]) -> Result<Vec<RowId>>;

    /// A column's cells at these positions. The payload of a stored cell is not read.
    async fn locate(&self, column: &str, positions: &[u64]) -> Result<Vec<Cell>>;

    /// The requests that its store has had so far.
    fn stats(&self) -> Stats;

    /// Where its rows come from, as far as it knows.
    fn origin(&self) -> Origin {
        Origin::default()
    }
}

/// What identifies the rows of a [`RowSource`], as a loader's saved state records it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The full id of the commit that is read.
    pub commit: Option<String>,
    /// The query's text. With a commit and no query, the rows are all of that commit's, in order.
    pub query: Option<String>,
}

impl Origin {
    /// The rows of a commit, or of a query on it.
    pub fn new(commit: Option<String>, query: Option<String>) -> Self {
        Self { commit, query }
    }
}

/// Whatever has rows to read: a [`RowSource`], or a dataset as it is now.
pub trait IntoRowSource {
    /// Those rows.
    fn into_row_source(self) -> Arc<dyn RowSource>;
}

impl<T: RowSource> IntoRowSource for T {
    fn into_row_source(self) -> Arc<dyn RowSource> {
        Arc::new(self)
    }
}

#[async_trait]
impl RowSource for Snapshot {
    fn schema(&self) -> &Schema {
        self.schema()
    }

    fn len(&self) -> u64 {
        self.len()
    }

    async fn ids(&self, positions: &[u64]) -> Result<Vec<RowId>> {
        self.ids_at(positions).await
    }

    async fn locate(&self, column: &str, positions: &[u64]) -> Result<Vec<Cell>> {
        self.cells(column, &self.ids_at(positions).await?).await
    }

    fn stats(&self) -> Stats {
        self.store().stats()
    }
}

#[async_trait]
impl<T: RowSource + ?Sized> RowSource for Arc<T> {
    fn schema(&self) -> &Schema {
        T::schema(self)
    }

    fn len(&self) -> u64 {
        T::len(self)
    }

    async fn ids(&self, positions: &[u64]) -> Result<Vec<RowId>> {
        T::ids(self, positions).await
    }

    async fn locate(&self, column: &str, positions: &[u64]) -> Result<Vec<Cell>> {
        T::locate(self, column, positions).await
    }

    fn stats(&self) -> Stats {
        T::stats(self)
    }

    fn origin(&self) -> Origin {
        T::origin(self)
    }
}
