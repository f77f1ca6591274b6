//! Changes of rows and columns: a query for ids and values, whose rows go into a transaction.
//!
//! DataFusion plans none of these statements itself: it hands a provider a `DELETE` with a subquery,
//! or with `WHERE false`, as one without a filter.

mod conform;

use cenote_dataset::engine::{Admitted, Located, read_columns};
use cenote_format::{
    Cells, Column, DType, Error, ErrorPlace, Result, RowId, Schema, layout::Operation,
};
use cenote_version::Transaction;
use sqlparser::ast::{Ident, Query};

use self::conform::conform;
use crate::{
    Rows,
    error::not_yet,
    plan::Context,
    syntax::{Alteration, Change, ID, Source, located, match_name, mistake},
};

/// Stored bytes that are read at once to be written again.
const COPY_BYTES: u64 = 32 << 20;

/// One statement's work in a transaction.
pub(crate) struct Edit<'a> {
    context: &'a Context,
    transaction: &'a mut Transaction,
    has_written: bool,
    rows: u64,
    /// The row that was updated last.
    last: Option<RowId>,
}

/// What is done with each row of a query.
#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Insert,
    Update,
    Delete,
    /// Only that no row comes twice.
    Check,
}

/// A change as others that are each one query. They must all read one snapshot.
pub(crate) async fn expand(context: &Context, change: Change) -> Result<Vec<Change>> {
    let Change::Merge(merge) = change else { return Ok(vec![change]) };
    let star = match merge.star()? {
        Some(query) => context.plan(query).await?.columns,
        None => Vec::new(),
    };
    merge.changes(&star.iter().map(Column::name).collect::<Vec<_>>())
}

impl<'a> Edit<'a> {
    pub(crate) fn new(context: &'a Context, transaction: &'a mut Transaction) -> Self {
        Self { context, transaction, has_written: false, rows: 0, last: None }
    }

    /// Whether the transaction holds any part of the statement.
    pub(crate) fn has_written(&self) -> bool {
        self.has_written
    }

    /// Gives the number of rows. `text` is the statement, for the commit's lineage.
    pub(crate) async fn apply(&mut self, change: Change, text: &str) -> Result<u64> {
        for change in expand(self.context, change).await? {
            self.last = None;
            self.apply_one(change).await?;
        }
        if self.rows > 0 && self.context.pins.has_sources() {
            let parent = self.context.dataset.commit().map(|commit| commit.id);
            let statement = (Operation::Statement, text);
            self.transaction.record(self.context.provenance(statement, None, parent).await?);
        }
        Ok(self.rows)
    }

    async fn apply_one(&mut self, change: Change) -> Result<()> {
        match change {
            Change::Insert { columns, source } => {
                let targets = match columns.as_slice() {
                    [] => self.transaction.schema().columns().to_vec(),
                    names => targets(self.transaction.schema(), names)?,
                };
                match source {
                    Source::Query(query) => {
                        self.write(Verb::Insert, *query, &targets, None).await?
                    }
                    Source::Values { width, queries } => {
                        for query in queries {
                            self.write(Verb::Insert, query, &targets, Some(width)).await?;
                        }
                    }
                }
            }
            Change::Update { columns, query } => {
                self.write(
                    Verb::Update,
                    *query,
                    &targets(self.transaction.schema(), &columns)?,
                    None,
                )
                .await?;
            }
            Change::Delete(query) => self.write(Verb::Delete, *query, &[], None).await?,
            Change::Unique(query) => self.write(Verb::Check, *query, &[], None).await?,
            Change::Merge(_) => return Err(not_yet("MERGE inside MERGE")),
            Change::Alter(alterations) => {
                for alteration in alterations {
                    self.alter(alteration).await?;
                    self.has_written = true;
                }
            }
        }
        Ok(())
    }

    /// With a `width`, each row of the query holds several rows of that many cells.
    async fn write(
        &mut self,
        verb: Verb,
        query: Query,
        targets: &[Column],
        width: Option<usize>,
    ) -> Result<()> {
        self.context.pins.next_query();
        let mut planned = self.context.plan(query).await?;
        let width = width.unwrap_or(planned.columns.len());
        if verb == Verb::Insert && width != targets.len() {
            let names: Vec<&str> = targets.iter().map(Column::name).collect();
            return Err(Error::invalid(format!(
                "{width} values are given for {} columns: {}",
                names.len(),
                names.join(", ")
            )));
        }
        let findings = planned.findings();
        findings.columns.iter().try_for_each(|name| self.transaction.depend_on_column(name))?;
        // What it writes in one row depends on which others exist, as an upsert does.
        if findings.scans > usize::from(verb != Verb::Insert) {
            self.transaction.depend_on_rows();
        }
        let mut rows = Rows::run(&mut planned).await?;
        while let Some(mut batch) = rows.next_located().await? {
            while batch.first().is_some_and(|column| !column.is_empty()) {
                let count = Located::rows_within(&batch, COPY_BYTES);
                let located = batch.iter_mut().map(|column| column.split_to(count)).collect();
                let cells = read_columns(located, |_, cells| Ok(cells)).await?;
                let mut columns: Vec<_> = cells.into_iter().zip(&planned.columns).collect();
                if verb == Verb::Insert {
                    self.insert(columns, targets).await?;
                } else {
                    let (ids, _) = columns.remove(0);
                    self.change(verb, &ids, columns, targets).await?;
                }
            }
        }
        Ok(())
    }

    /// Adds rows. A query for `VALUES` has one row, with the cells of many side by side.
    async fn insert(&mut self, given: Vec<(Cells, &Column)>, targets: &[Column]) -> Result<()> {
        let mut batches = Vec::new();
        let mut count = 0;
        for columns in given.chunks(targets.len()) {
            let first = self.rows + count + 1;
            let rows = self.admit(columns.to_vec(), targets);
            let name = |row| Some(ErrorPlace::Other(format!("new row {}", first + row)));
            count += batches.push_mut(rows.map_err(|error| error.map_row(name))?).rows() as u64;
        }
        // All were checked before one is written, so that a small statement that fails aborts nothing.
        for rows in batches {
            self.has_written = true;
            self.transaction.append_admitted(rows).await?;
        }
        self.rows += count;
        Ok(())
    }

    /// Updates, deletes or checks the rows with these ids.
    async fn change(
        &mut self,
        verb: Verb,
        given_ids: &Cells,
        mut columns: Vec<(Cells, &Column)>,
        targets: &[Column],
    ) -> Result<()> {
        let (ids, places) = self.distinct_ids(verb, given_ids)?;
        if ids.is_empty() || verb == Verb::Check {
            return Ok(());
        }
        self.rows += ids.len() as u64;
        if verb == Verb::Delete {
            self.has_written = true;
            return self.transaction.delete(ids).await;
        }
        if ids.len() < given_ids.len() {
            columns.iter_mut().for_each(|(cells, _)| *cells = cells.take(&places));
        }
        let name = |row| Some(ErrorPlace::RowId(ids[row as usize]));
        let rows = self.admit(columns, targets).map_err(|error| error.map_row(name))?;
        self.has_written = true;
        self.transaction.update_admitted(&ids, rows).await
    }

    /// The ids that are not NULL, once each, and their places.
    fn distinct_ids(&mut self, verb: Verb, given: &Cells) -> Result<(Vec<RowId>, Vec<usize>)> {
        let not_ids = || Error::invalid(format!("{ID} is a whole number"));
        let given = given.to_buffer().ok_or_else(not_ids)?.cast(DType::I64)?;
        let (mut ids, mut places) =
            (Vec::with_capacity(given.len()), Vec::with_capacity(given.len()));
        for (place, cell) in given.iter().enumerate() {
            let Some((_, bytes)) = cell else { continue };
            let id = RowId(u64::from_le_bytes(*bytes.first_chunk().ok_or_else(not_ids)?));
            // The rows come in the order of their ids, so those that a join repeats are neighbours.
            if self.last.replace(id) != Some(id) {
                ids.push(id);
                places.push(place);
            } else if verb != Verb::Delete {
                let clause = if verb == Verb::Check { "USING" } else { "FROM" };
                return Err(Error::invalid(format!(
                    "the row with {ID} {id} matches more than one row after {clause}"
                )));
            }
        }
        Ok((ids, places))
    }

    /// Fits computed columns to their targets, and checks them. The error names the first bad row.
    fn admit(&self, given: Vec<(Cells, &Column)>, targets: &[Column]) -> Result<Admitted> {
        let count = given.first().map_or(0, |(cells, _)| cells.len());
        let (mut columns, mut failures) = (Vec::new(), Vec::new());
        for ((cells, from), to) in given.into_iter().zip(targets) {
            match conform(cells, from, to) {
                Ok(cells) => columns.push((to.name(), cells)),
                Err(error) => failures.push(error),
            }
        }
        let rows = Admitted::new(self.transaction.schema(), count, columns);
        failures.extend(rows.as_ref().err().cloned());
        failures.into_iter().min_by_key(Error::row).map_or(rows, Err)
    }

    async fn alter(&mut self, alteration: Alteration) -> Result<()> {
        let schema = self.transaction.schema();
        match alteration {
            Alteration::Add { column, if_missing: true } if schema.get(column.name()).is_some() => {
                Ok(())
            }
            Alteration::Add { column, .. } => self.transaction.add_column(column),
            Alteration::Drop { name, if_present } => match column(schema, &name) {
                Err(_) if if_present => Ok(()),
                column => self.transaction.drop_column(column?.name()).await,
            },
            Alteration::Rename { from, to } => {
                self.transaction.rename_column(column(schema, &from)?.name(), &to.value)
            }
        }
    }
}

fn column(schema: &Schema, name: &Ident) -> Result<Column> {
    let found =
        match_name(&name.value, schema.columns().iter().map(Column::name)).unwrap_or(&name.value);
    if found == ID {
        return Err(mistake(
            name.span.start,
            format!("{ID} is given by the dataset, and cannot be changed"),
        ));
    }
    schema.column(found).cloned().map_err(|error| located(error, name.span.start))
}

fn targets(schema: &Schema, names: &[Ident]) -> Result<Vec<Column>> {
    let mut targets: Vec<Column> = Vec::new();
    for name in names {
        let column = column(schema, name)?;
        if targets.iter().any(|earlier| earlier.name() == column.name()) {
            return Err(mistake(
                name.span.start,
                format!("column {:?} is given twice", column.name()),
            ));
        }
        targets.push(column);
    }
    Ok(targets)
}
