//! Changes of rows and columns: a query for ids and values, whose rows go into a transaction.
//!
//! DataFusion plans none of these statements itself: it hands a provider a `DELETE` with a subquery,
//! or with `WHERE false`, as one without a filter.

mod conform;

use cenote_dataset::fetch;
use cenote_format::{Column, Context as _, Error, Result, RowId, Schema, Value, layout::Operation};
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
        while let Some(batch) = rows.next().await? {
            let mut cells = Vec::new();
            let (count, mut bytes) = (batch.first().map_or(0, Vec::len), 0);
            for row in 0..count {
                cells.extend(batch.iter().map(|column| column[row].clone()));
                bytes += batch.iter().map(|column| column[row].size()).sum::<u64>();
                if bytes >= COPY_BYTES || row + 1 == count {
                    let values = fetch(&std::mem::take(&mut cells)).await?;
                    let types = planned.columns.chunks(width).cycle();
                    self.write_rows(verb, values.chunks(width).zip(types).collect(), targets)
                        .await?;
                    bytes = 0;
                }
            }
        }
        Ok(())
    }

    /// Checks all these rows before it writes one, so that a small statement that fails aborts nothing.
    async fn write_rows(
        &mut self,
        verb: Verb,
        rows: Vec<(&[Value], &[Column])>,
        targets: &[Column],
    ) -> Result<()> {
        let mut checked = Vec::new();
        for (values, types) in rows {
            let skip = usize::from(verb != Verb::Insert);
            let id = values[..skip].first().and_then(Value::as_i64).map(|id| RowId(id as u64));
            match (verb, id) {
                (Verb::Insert, _) => {}
                (_, None) => continue,
                // The rows come in the order of their ids, so those that a join repeats are neighbours.
                (Verb::Delete, _) if id == self.last => continue,
                (_, Some(id)) if Some(id) == self.last => {
                    let clause = if verb == Verb::Check { "USING" } else { "FROM" };
                    return Err(Error::invalid(format!(
                        "the row with {ID} {id} matches more than one row after {clause}"
                    )));
                }
                _ => self.last = id,
            }
            let place = || {
                id.map_or_else(
                    || format!("new row {}", self.rows + checked.len() as u64 + 1),
                    |id| format!("the row with {ID} {id}"),
                )
            };
            let cells = values[skip..]
                .iter()
                .zip(&types[skip..])
                .zip(targets)
                .map(|((value, from), to)| conform(value.clone(), from, to));
            let cells: Vec<Value> = cells.collect::<Result<_>>().within(place)?;
            checked.push((id, cells));
        }
        if verb == Verb::Check {
            return Ok(());
        }
        self.rows += checked.len() as u64;
        self.has_written |= !checked.is_empty();
        if verb == Verb::Delete {
            return self
                .transaction
                .delete(checked.into_iter().filter_map(|(id, _)| id).collect::<Vec<_>>())
                .await;
        }
        for (id, cells) in checked {
            let row: Vec<(String, Value)> =
                targets.iter().map(|column| column.name().to_owned()).zip(cells).collect();
            match id {
                Some(id) => self
                    .transaction
                    .update(id, row)
                    .await
                    .within(|| format!("the row with {ID} {id}"))?,
                None => drop(self.transaction.append(row).await?),
            }
        }
        Ok(())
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
