//! What the loader and the exporters read.

use std::sync::Arc;

use async_trait::async_trait;
use cenote_format::{
    Result, RowId, Schema,
    layout::{CommitId, Operation, Provenance, Recipe, Source},
};
use cenote_store::{Stats, Store};
use futures::stream::BoxStream;

use crate::{Cell, Snapshot, located::Located, runs::Runs};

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

    /// If a query selected `_id`, its place among the columns, of which it is not one.
    #[doc(hidden)]
    fn selected_id(&self) -> Option<usize> {
        None
    }

    /// A column's cells at these positions. The payload of a stored cell is not read.
    async fn locate(&self, column: &str, positions: &[u64]) -> Result<Vec<Cell>>;

    /// Whether locating a column's cells computes them, so that they hold their values.
    #[doc(hidden)]
    fn is_computed(&self, _column: &str) -> bool {
        false
    }

    /// How a query makes a column.
    #[doc(hidden)]
    fn derivation(&self, _column: &str) -> Derivation {
        Derivation::default()
    }

    /// Like [`locate`](Self::locate), with no [`Cell`] for each. It may stop, after the first
    /// position, once the cells that it has computed hold `budget` bytes.
    #[doc(hidden)]
    async fn locate_runs(&self, column: &str, positions: &Runs, _budget: u64) -> Result<Located> {
        Ok(self.locate(column, &positions.iter().collect::<Vec<_>>()).await?.into())
    }

    /// For each position, about the bytes that computing its cell holds. No payload is read.
    #[doc(hidden)]
    async fn computing_bytes(&self, _column: &str, positions: &Runs) -> Result<Vec<u64>> {
        Ok(vec![0; positions.len()])
    }

    /// Like [`locate_runs`](Self::locate_runs), but it computes on the thread that polls it.
    #[doc(hidden)]
    async fn compute_here(&self, column: &str, positions: &Runs, budget: u64) -> Result<Located> {
        self.locate_runs(column, positions, budget).await
    }

    /// The requests that its store has had so far.
    fn stats(&self) -> Stats;

    /// Where its rows come from, as far as it knows.
    fn origin(&self) -> Origin {
        Origin::default()
    }

    /// What a commit on top of `parent` records if it is made from these rows.
    #[doc(hidden)]
    async fn provenance(
        &self,
        _operation: Operation,
        _parent: Option<CommitId>,
    ) -> Result<Provenance> {
        Ok(Provenance::default())
    }

    /// If other processes are to write its rows into a new dataset: what each has staged, in order.
    #[doc(hidden)]
    fn staged_in(&self, _target: &Store) -> Option<BoxStream<'static, Result<Vec<u8>>>> {
        None
    }
}

/// What a loader must know of the expression behind a column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[doc(hidden)]
pub struct Derivation {
    /// How many earlier columns have the same expression, as in `image AS a, image AS b`.
    pub copies_before: u64,
    pub framing: Framing,
}

/// Whether pixels or coordinates are still where they are stored. Later ones change more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[doc(hidden)]
pub enum Framing {
    #[default]
    Stored,
    /// Fractions of the width and the height still hold.
    Resized,
    Moved,
}

/// What identifies the rows of a [`RowSource`], as a loader's saved state records it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The full id of the commit that is read.
    pub commit: Option<String>,
    /// The query's text. With a commit and no query, the rows are all of that commit's, in order.
    pub query: Option<String>,
    /// The seed of the query's random numbers.
    pub seed: u64,
    /// The full ids of the other commits that the query reads, of any dataset, in sorted order.
    pub others: Vec<String>,
}

impl Origin {
    /// The rows of a commit, or of a query on it.
    pub fn new(commit: Option<String>, query: Option<String>) -> Self {
        Self { commit, query, seed: 0, others: Vec::new() }
    }

    /// The same with these other commits.
    #[must_use]
    pub fn with_others(self, others: Vec<String>) -> Self {
        Self { others, ..self }
    }

    /// The same with this seed.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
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
        self.locate_positions(column, &positions.into()).await?.into_cells()
    }

    async fn locate_runs(&self, column: &str, positions: &Runs, _: u64) -> Result<Located> {
        self.locate_positions(column, positions).await
    }

    fn stats(&self) -> Stats {
        self.store().stats()
    }

    async fn provenance(&self, operation: Operation, _: Option<CommitId>) -> Result<Provenance> {
        let sources = vec![Source::new(self.store().location(), None, None)];
        let recipes = vec![Recipe { operation, sources, query: None, seed: 0 }];
        Ok(Provenance { recipes, ..Provenance::default() })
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

    fn selected_id(&self) -> Option<usize> {
        T::selected_id(self)
    }

    fn is_computed(&self, column: &str) -> bool {
        T::is_computed(self, column)
    }

    fn derivation(&self, column: &str) -> Derivation {
        T::derivation(self, column)
    }

    async fn locate_runs(&self, column: &str, positions: &Runs, budget: u64) -> Result<Located> {
        T::locate_runs(self, column, positions, budget).await
    }

    async fn computing_bytes(&self, column: &str, positions: &Runs) -> Result<Vec<u64>> {
        T::computing_bytes(self, column, positions).await
    }

    async fn compute_here(&self, column: &str, positions: &Runs, budget: u64) -> Result<Located> {
        T::compute_here(self, column, positions, budget).await
    }

    fn stats(&self) -> Stats {
        T::stats(self)
    }

    fn origin(&self) -> Origin {
        T::origin(self)
    }

    async fn provenance(
        &self,
        operation: Operation,
        parent: Option<CommitId>,
    ) -> Result<Provenance> {
        T::provenance(self, operation, parent).await
    }

    fn staged_in(&self, target: &Store) -> Option<BoxStream<'static, Result<Vec<u8>>>> {
        T::staged_in(self, target)
    }
}
