//! Rows that workers write apart, for one committer.

use cenote_dataset::engine::{Storage, Writer, concurrently};
use cenote_format::{
    Column, Context, Error, Kind, Result, RowId, Schema, Value,
    layout::{Fragment, Record},
};
use cenote_store::Store;
use serde::{Deserialize, Serialize};

use crate::{Dataset, reconcile::with_classes_of};

/// One worker's new rows, on their way to the dataset's store.
///
/// Each worker, in any process or machine, fills a stage and sends its [`Staged`] to one
/// committer, whose [`Transaction::add_staged`](crate::Transaction::add_staged) makes them all one
/// commit. Only metadata travels.
#[derive(Debug)]
pub struct Stage {
    store: Store,
    schema: Schema,
    writer: Writer,
    rows: u64,
}

/// Rows that are stored and in no commit yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Staged {
    schema: Schema,
    /// Their ids count from 0.
    pub(crate) rows: Fragment,
}

impl Dataset {
    /// Starts writing rows, of this handle's schema, for another handle to commit.
    pub async fn stage(&self) -> Result<Stage> {
        let schema = self.snapshot().schema().clone();
        Ok(Stage { store: self.store().clone(), schema, writer: self.writer().await?, rows: 0 })
    }
}

impl Stage {
    /// Adds a row, as [`Transaction::append`](crate::Transaction::append) does.
    pub async fn append(
        &mut self,
        row: impl IntoIterator<Item = (impl AsRef<str>, Value)>,
    ) -> Result<()> {
        self.writer.ready().await?;
        self.writer.append(&self.schema, RowId(self.rows), row)?;
        self.rows += 1;
        Ok(())
    }

    /// Adds classes to a column. Workers need not agree on their numbers: labels go by name.
    pub fn add_classes(
        &mut self,
        column: &str,
        names: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<()> {
        if self.schema.column(column)?.kind() == Kind::Mask {
            return Err(Error::invalid(
                "a mask holds class numbers, so add its classes before staging",
            ));
        }
        let classes = self.schema.classes_mut(column)?;
        names.into_iter().for_each(|name| _ = classes.add(name.as_ref()));
        Ok(())
    }

    /// Makes the rows durable.
    pub async fn finish(mut self) -> Result<Staged> {
        let rows = self.writer.flush().await?;
        self.store.sync().await?;
        Ok(Staged { schema: self.schema, rows })
    }
}

impl Staged {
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
        Self::from_record(bytes).within(|| "staged rows")
    }

    /// The committer's schema with the classes that these rows need.
    pub(crate) fn fit(&self, schema: &Schema) -> Result<Schema> {
        let fitted = with_classes_of(schema, &self.schema)?;
        for staged in self.schema.columns() {
            let renumbered = |now: &Column| {
                let (then, now) = (staged.classes(), now.classes());
                then.entries().any(|(key, _)| then.number_of_key(key) != now.number_of_key(key))
            };
            let fault = match fitted.by_id(staged.id()) {
                _ if !self.rows.cells.contains_key(&staged.id()) => continue,
                None => "which the dataset lacks",
                Some(now) if now.kind() == Kind::Mask && renumbered(now) => {
                    "whose classes the dataset now numbers differently"
                }
                Some(_) => continue,
            };
            return Err(Error::conflict(format!(
                "the staged rows have a column {:?} of {}, {fault}",
                staged.name(),
                staged.type_name()
            )));
        }
        Ok(fitted)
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
        let all = (0..self.len()).into();
        match self.rows.ids == all && self.rows.only(&all) == self.rows {
            true => self.schema.check(),
            false => Err(Error::corrupt("their ids do not count from 0")),
        }
    }
}
