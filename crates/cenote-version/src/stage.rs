//! Rows that workers write apart, for one committer.

use cenote_dataset::{
    Snapshot,
    engine::{Storage, concurrently},
};
use cenote_format::{
    Context, Error, Result, RowId, Schema,
    layout::{Fragment, Provenance, Record},
};
use serde::{Deserialize, Serialize};

use crate::reconcile::{Sides, schema_for_rows};

/// Rows that are stored and in no commit yet, with the columns and classes that they need.
///
/// Each worker, in any process or machine, ends its transaction with
/// [`stage`](crate::Transaction::stage) and sends this to one committer, whose
/// [`add_staged`](crate::Transaction::add_staged) makes them all one commit. Only metadata travels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Staged {
    /// The schema that the worker started from.
    base: Schema,
    schema: Schema,
    /// Their ids count from 0.
    pub(crate) rows: Fragment,
    pub(crate) provenance: Provenance,
}

impl Staged {
    /// What a transaction added, unless it also changed what was there.
    pub(crate) async fn of(
        base: &Snapshot,
        result: &Snapshot,
        provenance: Provenance,
    ) -> Result<Self> {
        let old_rows = base.unshared(result).await?.within(0..RowId::PROVISIONAL.0);
        let dropped = base
            .schema()
            .columns()
            .iter()
            .any(|column| result.schema().by_id(column.id()).is_none());
        if dropped || base.fragment(&old_rows).await? != result.fragment(&old_rows).await? {
            return Err(Error::invalid(
                "only new rows, columns and classes can be staged, and not updates, deletions or dropped columns",
            ));
        }
        let rows = result.fragment(&(RowId::PROVISIONAL.0..RowId::END.0).into()).await?;
        let (base, schema) = (base.schema().clone(), result.schema().clone());
        let staged =
            Self { base, schema, rows: rows.renumbered(RowId::PROVISIONAL.0, 0), provenance };
        staged.check()?;
        result.store().sync().await?;
        Ok(staged)
    }

    /// How many rows there are.
    pub fn len(&self) -> u64 {
        self.rows.ids.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.rows.ids.is_empty()
    }

    /// A checksummed form, to send to the committer.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.to_record()
    }

    /// Reads what [`Staged::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_record(bytes).within(|| "these are not whole staged rows")
    }

    /// The committer's schema, with the worker's changes.
    pub(crate) fn fit(&self, schema: &Schema) -> Result<Schema> {
        let schemas = Sides { bases: vec![&self.base], ours: schema, theirs: &self.schema };
        schema_for_rows(&schemas, &self.rows)
            .within(|| "the staged rows (theirs) do not fit the dataset (ours)")
    }

    pub(crate) fn oldest_epoch(&self) -> Option<u64> {
        self.rows.chunks().flat_map(|chunk| chunk.objects()).map(|(object, _)| object.epoch()).min()
    }

    /// Refuses rows that were staged in another dataset, or have been collected.
    pub(crate) async fn check_stored(&self, storage: &Storage) -> Result<()> {
        let check = |path: String| async move {
            storage
                .store()
                .size(&path)
                .await
                .within(|| "the staged rows are not in this dataset's store")
        };
        let paths = self
            .rows
            .chunks()
            .flat_map(|chunk| chunk.objects())
            .map(|(object, _)| object.to_string());
        let checks: Vec<_> = paths.map(check).collect();
        concurrently(checks).await.map(drop)
    }
}

impl Record for Staged {
    const LETTER: u8 = b'W';

    fn check(&self) -> Result<()> {
        let Self { base, schema, rows, .. } = self;
        let has_columns = rows.cells.keys().all(|column| schema.by_id(*column).is_some());
        match has_columns && rows.only(&rows.ids) == *rows {
            true => base.check().and(schema.check()),
            false => Err(Error::corrupt("they have cells of no row or no column")),
        }
    }
}
