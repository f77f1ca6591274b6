//! Where rows go: a transaction, or in a dry run nowhere.

use cenote_dataset::engine::admit_row;
use cenote_format::{Column, Metadata, Result, RowId, Schema, Value};
use cenote_version::{Commit, Dataset, Staged, Transaction};

/// Bytes of updates that are sorted together.
const MAX_HELD: usize = 128 << 20;

/// A transaction, or a stand-in that makes the same checks and writes nothing.
pub(super) enum Destination {
    Live(Box<Transaction>, Updates),
    Dry(Schema),
}

/// Checked cells that wait to be written in the order of their rows. A file of predictions is
/// often shuffled, and each break in the order would cost an entry in a manifest.
#[derive(Default)]
pub(super) struct Updates {
    /// Each with its column's place in the schema.
    cells: Vec<(RowId, usize, Value)>,
    bytes: usize,
}

impl Destination {
    pub(super) async fn open(dataset: &Dataset, message: String, dry_run: bool) -> Result<Self> {
        Ok(match dry_run {
            true => Self::Dry(dataset.snapshot().schema().clone()),
            false => Self::Live(Box::new(dataset.transaction(message).await?), Updates::default()),
        })
    }

    pub(super) fn schema(&self) -> &Schema {
        match self {
            Self::Live(transaction, _) => transaction.schema(),
            Self::Dry(schema) => schema,
        }
    }

    pub(super) fn add_column(&mut self, column: Column) -> Result<()> {
        match self {
            Self::Live(transaction, _) => transaction.add_column(column),
            Self::Dry(schema) => schema.add(column),
        }
    }

    pub(super) fn add_classes(&mut self, column: &str, names: &[&str]) -> Result<()> {
        match self {
            Self::Live(transaction, _) => transaction.add_classes(column, names),
            Self::Dry(schema) => {
                let classes = schema.classes_mut(column)?;
                names.iter().for_each(|name| _ = classes.add(name));
                Ok(())
            }
        }
    }

    pub(super) fn metadata_mut(&mut self, column: Option<&str>) -> Result<&mut Metadata> {
        match self {
            Self::Live(transaction, _) => transaction.metadata_mut(column),
            Self::Dry(schema) => schema.metadata_mut(column),
        }
    }

    pub(super) async fn append(&mut self, row: Vec<(&str, Value)>) -> Result<()> {
        match self {
            Self::Live(transaction, _) => transaction.append(row).await.map(drop),
            Self::Dry(schema) => admit_row(schema, row).map(drop),
        }
    }

    /// Checks cells for these rows. They are written by [`settle`](Self::settle).
    pub(super) fn update(&mut self, ids: &[RowId], row: Vec<(&str, Value)>) -> Result<()> {
        let cells = admit_row(self.schema(), row)?.into_iter().enumerate();
        let cells: Vec<_> = cells.filter_map(|(column, value)| Some((column, value?))).collect();
        if let Self::Live(_, updates) = self {
            for (&id, (column, value)) in
                ids.iter().flat_map(|id| cells.iter().map(move |c| (id, c)))
            {
                updates.bytes += value.size() + 2 * size_of::<Value>();
                updates.cells.push((id, *column, value.clone()));
            }
        }
        Ok(())
    }

    /// Writes the updates so far, if they are many or if `is_last`.
    pub(super) async fn settle(&mut self, is_last: bool) -> Result<()> {
        let Self::Live(transaction, updates) = self else { return Ok(()) };
        if updates.bytes < MAX_HELD && !is_last {
            return Ok(());
        }
        let (mut cells, schema) = (std::mem::take(updates).cells, transaction.schema().clone());
        cells.sort_unstable_by_key(|(id, column, _)| (*id, *column));
        for cells in cells.chunk_by_mut(|a, b| a.0 == b.0) {
            let (id, mut row) = (cells[0].0, Vec::new());
            for (_, column, value) in cells {
                row.push((schema.columns()[*column].name(), std::mem::take(value)));
            }
            transaction.update(id, row).await?;
        }
        Ok(())
    }

    pub(super) async fn commit(self) -> Result<Option<Commit>> {
        match self {
            Self::Live(transaction, _) => Ok(transaction.commit().await?.commit),
            Self::Dry(_) => Ok(None),
        }
    }

    pub(super) async fn stage(self) -> Result<Option<Staged>> {
        match self {
            Self::Live(transaction, _) => transaction.stage().await.map(Some),
            Self::Dry(_) => Ok(None),
        }
    }

    pub(super) async fn roll_back(self) {
        if let Self::Live(transaction, _) = self {
            transaction.rollback().await;
        }
    }
}
