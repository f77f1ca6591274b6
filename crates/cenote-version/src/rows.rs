//! A dataset's rows, for the loader, the exporters and transforms.

use std::sync::Arc;

use async_trait::async_trait;
use cenote_dataset::{
    Cell, IntoRowSource, Origin, RowSource, Snapshot,
    engine::{Located, Runs},
};
use cenote_format::{
    Result, RowId, Schema,
    layout::{CommitId, Operation, Provenance, Recipe, Source},
};
use cenote_store::Stats;

use crate::Dataset;

/// A handle that does not move, with its snapshot.
struct Rows(Dataset, Snapshot);

impl IntoRowSource for Dataset {
    fn into_row_source(self) -> Arc<dyn RowSource> {
        (&self).into_row_source()
    }
}

impl IntoRowSource for &Dataset {
    fn into_row_source(self) -> Arc<dyn RowSource> {
        let dataset = self.detached();
        let snapshot = dataset.snapshot();
        Arc::new(Rows(dataset, snapshot))
    }
}

#[async_trait]
impl RowSource for Rows {
    fn schema(&self) -> &Schema {
        self.1.schema()
    }

    fn len(&self) -> u64 {
        self.1.len()
    }

    async fn ids(&self, positions: &[u64]) -> Result<Vec<RowId>> {
        RowSource::ids(&self.1, positions).await
    }

    async fn locate(&self, column: &str, positions: &[u64]) -> Result<Vec<Cell>> {
        RowSource::locate(&self.1, column, positions).await
    }

    async fn locate_runs(&self, column: &str, positions: &Runs, _: u64) -> Result<Located> {
        self.1.locate_positions(column, positions).await
    }

    fn stats(&self) -> Stats {
        RowSource::stats(&self.1)
    }

    fn origin(&self) -> Origin {
        Origin::new(self.0.commit().map(|commit| commit.id.to_string()), None)
    }

    async fn provenance(
        &self,
        operation: Operation,
        parent: Option<CommitId>,
    ) -> Result<Provenance> {
        let (location, commit) = (self.0.store().location(), self.0.version().id());
        let sources = vec![Source::new(location, commit, None)];
        let recipes = vec![Recipe { operation, sources, query: None, seed: 0 }];
        Ok(Provenance { recipes, ..self.0.ancestry_for(parent).await? })
    }
}
