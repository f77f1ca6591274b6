//! Where rows go: a transaction, or in a dry run nowhere.

use std::collections::BTreeMap;

use cenote_dataset::engine::Admitted;
use cenote_format::{
    Cells, Column, Content, Metadata, Result, RowId, Schema, Value,
    layout::{CellBuffer, RowTable},
};
use cenote_version::{Commit, Dataset, Staged, Transaction};

/// Bytes of updates that are sorted together.
const MAX_HELD: u64 = 64 << 20;

/// A transaction, or a stand-in that makes the same checks and writes nothing.
pub enum Destination {
    /// A transaction, with the updates that wait for it.
    Live(Box<Transaction>, Updates),
    /// The columns that the dataset would have.
    Dry(Schema),
}

/// Checked cells that wait to be written in the order of their rows. A file of predictions is
/// often shuffled, and each break in the order would cost an entry in a manifest.
#[derive(Default)]
pub struct Updates {
    /// For each column, the ids of its cells and those cells in pieces.
    columns: BTreeMap<String, (Vec<RowId>, Vec<Cells>)>,
    bytes: u64,
}

impl Destination {
    /// Starts a transaction, unless it is a dry run.
    pub async fn open(dataset: &Dataset, message: String, dry_run: bool) -> Result<Self> {
        if dry_run {
            return Ok(Self::Dry(dataset.snapshot().schema().clone()));
        }
        Ok(Self::Live(Box::new(dataset.transaction(message).await?), Updates::default()))
    }

    pub(super) fn schema(&self) -> &Schema {
        match self {
            Self::Live(transaction, _) => transaction.schema(),
            Self::Dry(schema) => schema,
        }
    }

    /// Removes all rows, columns and metadata.
    pub(super) async fn clear(&mut self) -> Result<()> {
        let Self::Live(transaction, _) = self else {
            *self = Self::Dry(Schema::default());
            return Ok(());
        };
        let snapshot = transaction.snapshot().await?;
        transaction.delete(snapshot.row_ids().await?.iter()).await?;
        for column in snapshot.schema().columns() {
            transaction.drop_column(column.name()).await?;
        }
        transaction.metadata_mut(None)?.clear();
        // A row that another writer adds meanwhile would stay, with none of its columns.
        transaction.depend_on_rows();
        Ok(())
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

    /// A column's metadata, or with `None` the dataset's.
    pub fn metadata_mut(&mut self, column: Option<&str>) -> Result<&mut Metadata> {
        match self {
            Self::Live(transaction, _) => transaction.metadata_mut(column),
            Self::Dry(schema) => schema.metadata_mut(column),
        }
    }

    /// Checks so many rows. The caller knows where they are from, so the error names none.
    pub fn admit(&self, rows: usize, columns: &[(&str, Cells)]) -> Result<Admitted> {
        let admitted = Admitted::new(self.schema(), rows, columns.iter().cloned());
        admitted.map_err(|error| error.map_row(|_| None))
    }

    /// Adds rows.
    pub async fn append(&mut self, rows: Admitted) -> Result<()> {
        match self {
            Self::Live(transaction, _) => transaction.append_admitted(rows).await.map(drop),
            Self::Dry(_) => Ok(()),
        }
    }

    /// Takes checked cells for these rows. They are written by [`settle`](Self::settle).
    pub(super) fn update(&mut self, ids: &[RowId], column: &str, cells: Cells) {
        let Self::Live(_, updates) = self else { return };
        let overhead = if cells.as_buffer().is_some() { 32 } else { 2 * size_of::<Value>() };
        updates.bytes += cells.size() + (overhead * ids.len() + size_of::<Cells>()) as u64;
        let (all_ids, pieces) = updates.columns.entry(column.to_owned()).or_default();
        all_ids.extend(ids);
        pieces.push(cells);
    }

    /// Writes the updates so far, if they are many or if `is_last`.
    pub(super) async fn settle(&mut self, is_last: bool) -> Result<()> {
        let Self::Live(transaction, updates) = self else { return Ok(()) };
        if updates.bytes < MAX_HELD && !is_last {
            return Ok(());
        }
        for (name, (ids, pieces)) in std::mem::take(updates).columns {
            transaction.update_columns(&ids, [(name, concatenate(pieces)?)]).await?;
        }
        Ok(())
    }

    /// Commits, unless nothing has changed.
    pub async fn commit(self) -> Result<Option<Commit>> {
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

    /// Deletes what it has written.
    pub async fn roll_back(self) {
        if let Self::Live(transaction, _) = self {
            transaction.rollback().await;
        }
    }
}

fn concatenate(pieces: Vec<Cells>) -> Result<Cells> {
    let buffers: Vec<_> = pieces.iter().filter_map(Cells::as_buffer).collect();
    let mut contents =
        buffers.iter().filter(|cells| !cells.is_all_null()).map(|cells| cells.content());
    let content = contents.next().unwrap_or(Content::Array);
    if buffers.len() < pieces.len() || contents.any(|other| other != content) {
        let mut values = Vec::new();
        for piece in pieces {
            values.extend(piece.into_values()?);
        }
        return Ok(values.into());
    }
    let (mut table, mut data) = (RowTable::default(), Vec::new());
    for buffer in buffers {
        table.extend(buffer.table(), 0..buffer.len());
        data.extend_from_slice(buffer.data());
    }
    CellBuffer::new(content, table, data.into()).map(Cells::from)
}
