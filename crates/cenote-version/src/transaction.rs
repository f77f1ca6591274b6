//! Changes that become one commit.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

use cenote_dataset::{
    Cell, Snapshot,
    engine::{Admitted, Runs, Writer},
};
use cenote_format::{
    Cells, Column, Error, IdSet, Metadata, Result, RowId, Schema, Value,
    layout::{Fragment, Patch, Provenance},
};

use crate::{
    Commit, Dataset, Staged,
    commit::Version,
    compact::MOST_RUNS,
    parts::Parts,
    protocol::PROBE,
    rebase::{Change, Reads},
    reconcile::everything,
    stage::Identity,
};

/// Changes to one branch, which become one commit or none.
///
/// It starts from its dataset's snapshot, and writes large data to the store as it goes. Nobody
/// else sees any of it before [`commit`](Transaction::commit). Dropping it commits nothing.
///
/// A row is any list of column names with values, and a batch any list of names with [`Cells`].
/// A call that is refused changes nothing, so the
/// transaction can go on.
#[derive(Debug)]
pub struct Transaction {
    dataset: Dataset,
    pub(crate) message: String,
    pub(crate) base: Version,
    pub(crate) schema: Schema,
    /// The base with the patches so far. Its schema is out of date.
    working: Snapshot,
    /// Patches that are due on `working`. They wait here so that a failed read loses none.
    due: VecDeque<Patch>,
    pub(crate) writer: Writer,
    /// The provisional ids of the new rows that `writer` still holds.
    unflushed: Range<u64>,
    /// Runs of ids, by their start, to delete once `writer` is flushed.
    doomed: BTreeMap<u64, u64>,
    deleted: u64,
    /// How many runs of cells and of rows have been updated and deleted since `working` was packed.
    runs: usize,
    staged_epoch: Option<u64>,
    parts: Parts,
    pub(crate) reads: Reads,
    pub(crate) provenance: Provenance,
}

/// What a transaction did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Committed {
    /// Its commit, or `None` if it changed nothing.
    pub commit: Option<Commit>,
    /// The ids of the rows that it appended, in order. No row has the ids of those that it deleted
    /// again, or of staged rows that another writer committed first.
    pub rows: Range<u64>,
    /// The staged parts that it left out, since the branch had them already. They are counted from 0,
    /// in the order in which they were added.
    pub skipped: Vec<usize>,
}

impl Committed {
    /// The final id of a row that had this id in the transaction.
    pub fn id_of(&self, id: RowId) -> RowId {
        id.0.checked_sub(RowId::PROVISIONAL.0).map_or(id, |nth| RowId(self.rows.start + nth))
    }
}

impl Dataset {
    /// Starts a transaction from this handle's snapshot.
    pub async fn transaction(&self, message: impl Into<String>) -> Result<Transaction> {
        self.writable()?;
        Transaction::new(self, message.into(), self.version()).await
    }

    /// A writer that starts now. A dataset that cannot be written is refused before any upload.
    pub(crate) async fn writer(&self) -> Result<Writer> {
        // Opening has looked for a hole in the log, and so will the commit.
        let newest = match self.log.known() {
            Some(known) => self.log.follow(Some(known.clone()), Some(known.slot)).await?,
            None => self.log.newest().await?,
        };
        newest.as_ref().map(|newest| newest.successor()).transpose()?;
        self.store().check_create_only(PROBE).await?;
        Ok(Writer::new(self.log.storage.clone(), newest.map_or(0, |newest| newest.slot)))
    }
}

impl Transaction {
    pub(crate) async fn new(dataset: &Dataset, message: String, base: Version) -> Result<Self> {
        Ok(Self {
            dataset: dataset.clone(),
            message,
            schema: base.snapshot.schema().clone(),
            working: base.snapshot.clone(),
            base,
            due: VecDeque::new(),
            writer: dataset.writer().await?,
            unflushed: RowId::PROVISIONAL.0..RowId::PROVISIONAL.0,
            doomed: BTreeMap::new(),
            deleted: 0,
            runs: 0,
            staged_epoch: None,
            parts: Parts::default(),
            reads: Reads::default(),
            provenance: Provenance::default(),
        })
    }

    /// Replaces the message of its commit.
    pub fn set_message(&mut self, message: impl Into<String>) {
        self.message = message.into();
    }

    /// The columns and metadata, with this transaction's changes.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Adds a row, and gives the id that it has until the commit. Columns that it does not name are
    /// null. Bytes for a media column are taken as an encoded file.
    pub async fn append(
        &mut self,
        row: impl IntoIterator<Item = (impl AsRef<str>, Value)>,
    ) -> Result<RowId> {
        self.append_after(0, Admitted::row(&self.schema, row)?).await
    }

    /// Adds a batch of rows, and gives the ids that they have until the commit. Columns that it does
    /// not name are null. An error names the batch's first bad row.
    ///
    /// It takes up to as much memory again as the batch, so give a large table some megabytes at a time.
    ///
    /// ```
    /// # use cenote_format::{Cells, Column, DType, Schema, Tensor};
    /// # cenote_store::block_on(async {
    /// # let schema = Schema::new([Column::scalar("score", DType::F32), Column::text("note")])?;
    /// # let dataset = cenote_version::Dataset::create("memory://batches", schema).await?;
    /// let scores = Cells::stacked(&Tensor::vector(vec![0.5f32, 0.25]))?;
    /// let mut tx = dataset.transaction("Two rows").await?;
    /// tx.append_columns([("score", scores), ("note", ["a", "b"].into_iter().collect())]).await?;
    /// assert_eq!(tx.commit().await?.rows, 0..2);
    /// # Ok::<(), cenote_format::Error>(()) }).unwrap();
    /// ```
    pub async fn append_columns(
        &mut self,
        columns: impl IntoIterator<Item = (impl AsRef<str>, Cells)>,
    ) -> Result<Range<u64>> {
        let rows = {
            let mut columns = columns.into_iter().peekable();
            let count = columns.peek().map_or(0, |(_, cells)| cells.len());
            Admitted::new(&self.schema, count, columns)?
        };
        self.append_admitted(rows).await
    }

    /// Like [`append_columns`](Self::append_columns), for rows that its schema has admitted.
    #[doc(hidden)]
    pub async fn append_admitted(&mut self, rows: Admitted) -> Result<Range<u64>> {
        let count = rows.rows() as u64;
        let first = self.append_after(0, rows).await?.0;
        Ok(first..first + count)
    }

    async fn append_after(&mut self, nulls: u64, rows: Admitted) -> Result<RowId> {
        self.writer.ready().await?;
        let first = self.id_after(nulls)?;
        let end = self.id_after(nulls.saturating_add(rows.rows() as u64))?;
        self.writer.append(&self.schema, first, rows)?;
        if nulls > 0 {
            let ids = (self.unflushed.end..first.0).into();
            self.due.push_back(Fragment { ids, ..Fragment::default() }.into());
        }
        self.unflushed.end = end.0;
        Ok(first)
    }

    /// The provisional id that follows so many more new rows.
    fn id_after(&self, rows: u64) -> Result<RowId> {
        let id = self.unflushed.end.checked_add(rows).filter(|id| *id < RowId::END.0);
        id.map(RowId).ok_or_else(|| Error::invalid("a dataset has at most 2^62 rows"))
    }

    /// Sets some cells of a row.
    pub async fn update(
        &mut self,
        id: RowId,
        row: impl IntoIterator<Item = (impl AsRef<str>, Value)>,
    ) -> Result<()> {
        self.update_admitted(&[id], Admitted::row(&self.schema, row)?).await
    }

    /// Sets some columns of the rows with these ids, which may come in any order. Of two rows with
    /// one id, the later counts. An error names the batch's first bad row.
    pub async fn update_columns(
        &mut self,
        ids: &[RowId],
        columns: impl IntoIterator<Item = (impl AsRef<str>, Cells)>,
    ) -> Result<()> {
        let rows = Admitted::new(&self.schema, ids.len(), columns)?;
        self.update_admitted(ids, rows).await
    }

    /// Like [`update_columns`](Self::update_columns), for rows that its schema has admitted.
    #[doc(hidden)]
    pub async fn update_admitted(&mut self, ids: &[RowId], rows: Admitted) -> Result<()> {
        let runs = self.require(ids.iter().copied()).await?.runs().len();
        self.make_room(runs * rows.width()).await?;
        self.writer.ready().await?;
        self.writer.update(&self.schema, &ids.iter().map(|id| id.0).collect::<Runs>(), rows)
    }

    /// Sets some cells of the row at a position, and gives its id. Past the end, that adds the row,
    /// after as many rows of nulls as it takes; those take no space.
    pub async fn write_at(
        &mut self,
        position: u64,
        row: impl IntoIterator<Item = (impl AsRef<str>, Value)>,
    ) -> Result<RowId> {
        let old_rows = self.base.snapshot.len();
        let rows = old_rows + (self.unflushed.end - RowId::PROVISIONAL.0) - self.deleted;
        if let Some(nulls) = position.checked_sub(rows) {
            return self.append_after(nulls, Admitted::row(&self.schema, row)?).await;
        }
        let id = match position.checked_sub(old_rows) {
            _ if self.deleted > 0 => self.snapshot().await?.ids_at(&[position]).await?[0],
            Some(nth) => RowId(RowId::PROVISIONAL.0 + nth),
            None => self.base.snapshot.ids_at(&[position]).await?[0],
        };
        self.update(id, row).await.map(|()| id)
    }

    /// Deletes rows, which must all exist.
    pub async fn delete(&mut self, ids: impl IntoIterator<Item = RowId>) -> Result<()> {
        let ids = self.require(ids).await?;
        self.make_room(ids.runs().len()).await?;
        self.doomed.extend(ids.runs().iter().map(|run| (run.start, run.end)));
        self.deleted += ids.len();
        Ok(())
    }

    /// These ids as a set, if each has a row.
    pub(crate) async fn require(&mut self, ids: impl IntoIterator<Item = RowId>) -> Result<IdSet> {
        // A set cannot hold the very highest number, so it would slip past the check.
        let possible = |id| match id < RowId::END {
            true => Ok(id),
            false => Err(Error::not_found(format!("no row has the _id {id}"))),
        };
        let ids = ids.into_iter().map(possible).collect::<Result<IdSet>>()?;
        for run in ids.runs() {
            if let Some((start, _)) =
                self.doomed.range(..run.end).next_back().filter(|(_, end)| **end > run.start)
            {
                let id = run.start.max(*start);
                return Err(Error::not_found(format!(
                    "no row has the _id {id}: this transaction deleted it"
                )));
            }
        }
        self.apply_due().await?;
        self.working.require(&ids.difference(&self.unflushed.clone().into())).await?;
        Ok(ids)
    }

    /// Adds the rows that a worker wrote apart, after the rows so far, and sets the cells that it
    /// updated. It conflicts if the worker and this transaction started from different such cells.
    ///
    /// A part lands on a branch once. If this transaction or the branch's history has it already, or
    /// another writer commits it first, it is left out and listed in [`Committed::skipped`].
    pub async fn add_staged(&mut self, staged: Staged) -> Result<()> {
        if self.parts.skips(&self.dataset.log, &self.base, &staged).await? {
            return Ok(());
        }
        let schema = staged.fit(&self.schema)?;
        staged.check_stored(&self.dataset.log.storage).await?;
        let (start, end) = (self.unflushed.end, self.id_after(staged.rows.ids.hull().end)?);
        if !staged.updates.ids.is_empty() {
            self.require(staged.updates.ids.iter()).await?;
            staged.check_replaced(&self.base.snapshot).await?;
            // What was written to the same cells before must not land after them.
            self.flush().await?;
            let cells = staged.updates.restamped(self.writer.stamp()).cells;
            self.due.push_back(Fragment { cells, ..Fragment::default() }.into());
        }
        let rows = staged.rows.renumbered(0, start).restamped(self.writer.stamp());
        self.parts.take(&staged, start..end.0, rows.clone());
        self.due.push_back(rows.into());
        self.staged_epoch = self.staged_epoch.into_iter().chain(staged.oldest_epoch()).min();
        self.deleted += end.0 - start - staged.len();
        (self.schema, self.unflushed.end) = (schema, end.0);
        self.provenance.merge(staged.provenance.clone());
        // Ids that the worker deleted are within the range, and only a flush tells them from rows.
        if staged.len() < end.0 - start {
            self.flush().await?;
        }
        Ok(())
    }

    /// Adds a column, which is null in every row until it is written.
    pub fn add_column(&mut self, column: Column) -> Result<()> {
        self.schema.add(column)
    }

    /// Removes a column. Earlier commits keep it.
    pub async fn drop_column(&mut self, name: &str) -> Result<()> {
        self.flush().await?;
        let clear = [(self.schema.remove(name)?.id(), everything())].into();
        self.due.push_back(Patch { clear, ..Patch::default() });
        Ok(())
    }

    /// Renames a column. No data is rewritten.
    pub fn rename_column(&mut self, from: &str, to: &str) -> Result<()> {
        self.schema.rename(from, to)
    }

    /// Gives the next numbers to those of these classes that a column lacks.
    pub fn add_classes(
        &mut self,
        column: &str,
        names: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<()> {
        let classes = self.schema.classes_mut(column)?;
        names.into_iter().for_each(|name| _ = classes.add(name.as_ref()));
        Ok(())
    }

    /// Renames a class, which keeps its number. No data is rewritten.
    pub fn rename_class(&mut self, column: &str, from: &str, to: &str) -> Result<()> {
        self.schema.classes_mut(column)?.rename(from, to)
    }

    /// The metadata of a column, or with `None` of the dataset, to change.
    pub fn metadata_mut(&mut self, column: Option<&str>) -> Result<&mut Metadata> {
        self.schema.metadata_mut(column)
    }

    /// Makes the commit conflict if another writer has changed a cell of this column meanwhile.
    pub fn depend_on_column(&mut self, name: &str) -> Result<()> {
        self.reads.columns.insert(self.schema.column(name)?.id());
        Ok(())
    }

    /// Makes the commit conflict if another writer has added or deleted a row meanwhile.
    pub fn depend_on_rows(&mut self) {
        self.reads.rows = true;
    }

    /// The dataset with this transaction's changes so far. It ends the chunks that are being filled,
    /// so calling it after every row makes small ones.
    pub async fn snapshot(&mut self) -> Result<Snapshot> {
        self.flush().await?;
        Ok(self.working.with_schema(self.schema.clone()))
    }

    /// A cell that has no draft, as this transaction has left it. Other drafts stay open.
    pub(crate) async fn present_cell(&mut self, column: &Column, id: RowId) -> Result<Cell> {
        if self.unflushed.contains(&id.0) || self.writer.may_have_written(column.id(), id) {
            let written = self.writer.flush_all_but_drafts().await?;
            self.apply(written).await?;
        }
        let snapshot = self.working.with_schema(self.schema.clone());
        Ok(snapshot.cells(column.name(), &[id]).await?.pop().unwrap_or_default())
    }

    /// Counts runs that are about to change, once it has packed those so far if they are many.
    async fn make_room(&mut self, runs: usize) -> Result<()> {
        if self.runs > MOST_RUNS {
            let written = self.writer.flush_all_but_drafts().await?;
            self.apply(written).await?;
            (self.working, self.runs) = (self.working.packed()?, 0);
        }
        self.runs += runs;
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        let written = self.writer.flush().await?;
        self.apply(written).await
    }

    async fn apply(&mut self, written: Fragment) -> Result<()> {
        let delete = IdSet::from_runs(
            std::mem::take(&mut self.doomed).into_iter().map(|(start, end)| start..end),
        );
        self.due.extend([written.into(), Patch { delete, ..Patch::default() }]);
        self.unflushed.start = self.unflushed.end;
        self.apply_due().await
    }

    async fn apply_due(&mut self) -> Result<()> {
        while let Some(patch) = self.due.front() {
            self.working = self.working.patched(patch).await?;
            self.due.pop_front();
        }
        Ok(())
    }

    /// Makes the changes one durable commit, on top of whatever other writers have committed.
    ///
    /// If one of them changed the same thing, this fails with `ErrorKind::Conflict` and moves the
    /// dataset's handle to the newest commit, ready for another transaction. After any error but
    /// `ErrorKind::OutcomeUnknown`, nothing was committed.
    pub async fn commit(mut self) -> Result<Committed> {
        match self.land().await {
            Err(error) => Err(self.dataset.refused(&self.base, error).await),
            committed => committed,
        }
    }

    async fn land(&mut self) -> Result<Committed> {
        let change = Change {
            result: self.snapshot().await?,
            new_rows: self.unflushed.end - RowId::PROVISIONAL.0,
            oldest_epoch: self.staged_epoch.into_iter().chain(self.writer.epoch_of_objects()).min(),
            base: self.base.clone(),
            reads: std::mem::take(&mut self.reads),
            parts: std::mem::take(&mut self.parts),
            provenance: std::mem::take(&mut self.provenance),
        };
        self.dataset.log.despite_gc(|| change.commit(&self.dataset, &self.message)).await
    }

    /// Makes its new rows and cells durable and commits nothing, for another transaction to
    /// [`add_staged`](Transaction::add_staged). It may have added columns and classes too.
    pub async fn stage(mut self) -> Result<Staged> {
        let result = self.snapshot().await?;
        let newest = self.dataset.log.known().map_or(0, |known| known.slot);
        let identity = Identity {
            ids: [self.writer.stamp().0].into_iter().chain(self.parts.outcome().ids).collect(),
            since: self.parts.since().map_or(newest, |since| since.min(newest)),
        };
        Staged::of(&self.base.snapshot, &result, identity, self.provenance).await
    }

    /// Gives the changes up, and deletes what the transaction wrote to the store. Its snapshots can
    /// no longer be read.
    pub async fn rollback(self) {
        self.writer.discard().await;
    }
}
