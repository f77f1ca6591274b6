//! The result of a query, as a stream.

use std::{fmt, sync::Arc};

use cenote_dataset::{Cell, engine::Located};
use cenote_format::{Cells, Column, Content, Result, Value};
use futures::{
    StreamExt, TryStreamExt,
    future::try_join_all,
    stream::{self, BoxStream},
};

use crate::{
    engine::{self, Plan},
    error::Plainly,
    plan::{Output, Planned},
    types::Typed,
};

/// The rows of a query, in its order, a batch at a time. Dropping it stops the query.
pub struct Rows {
    columns: Vec<Column>,
    warnings: Vec<String>,
    batches: BoxStream<'static, Result<Vec<Located>>>,
}

impl Rows {
    /// Its columns. Unlike a dataset's, two may have one name, and one may be `_id`.
    pub fn schema(&self) -> &[Column] {
        &self.columns
    }

    /// What is legal in the query but probably not what was meant.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The next rows, as a list of cells for each column, or `None` at the end. A batch is never empty.
    ///
    /// A stored tensor, file or text comes as a cell whose form and size are known, and whose payload
    /// has not been read.
    pub async fn next(&mut self) -> Result<Option<Vec<Vec<Cell>>>> {
        let Some(columns) = self.next_located().await? else { return Ok(None) };
        columns.into_iter().map(Located::into_cells).collect::<Result<_>>().map(Some)
    }

    /// Like [`next`](Self::next), with no [`Cell`] for each.
    #[doc(hidden)]
    pub async fn next_located(&mut self) -> Result<Option<Vec<Located>>> {
        let batch = engine::run(self.batches.try_next()).await;
        if !matches!(batch, Ok(Some(_))) {
            // A stream that failed must neither run again nor seem to have ended well.
            let failure = batch.as_ref().err().cloned();
            self.batches = stream::iter(failure.into_iter().cycle().map(Err)).boxed();
        }
        batch
    }

    pub(crate) async fn run(planned: &mut Planned) -> Result<Self> {
        let (outputs, plan) = physical(planned).await?;
        let context = Arc::new((outputs, planned.sources.clone()));
        let batches = planned
            .execute(plan)
            .await?
            .map(Plainly::plainly)
            .try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        let batches = batches.and_then(move |batch| {
            let context = context.clone();
            async move {
                let (outputs, sources) = context.as_ref();
                let columns =
                    outputs.iter().map(|(output, at)| output.locate(batch.column(*at), sources));
                try_join_all(columns).await
            }
        });
        Ok(Self {
            columns: planned.columns.clone(),
            warnings: planned.findings().warnings.clone(),
            batches: batches.boxed(),
        })
    }

    /// A row for each of these columns.
    pub(crate) fn describe(columns: &[Column]) -> Self {
        let names = columns.iter().map(|column| column.name().into()).collect();
        let types = columns.iter().map(|column| column.type_name().into()).collect();
        let table = vec![(Column::text("column"), names), (Column::text("type"), types)];
        Self::of_values(table, Vec::new())
    }

    pub(crate) fn of_values(table: Vec<(Column, Vec<Value>)>, warnings: Vec<String>) -> Self {
        let cells = |(column, values): (_, Vec<_>)| (column, Cells::from(values).into());
        let (columns, batch): (Vec<Column>, Vec<Located>) = table.into_iter().map(cells).unzip();
        let has_rows = batch.iter().any(|cells| !cells.is_empty());
        Self { columns, warnings, batches: stream::iter(has_rows.then_some(Ok(batch))).boxed() }
    }
}

/// The plan, and each output with the column of the plan that it is made from.
pub(crate) async fn physical(planned: &mut Planned) -> Result<(Vec<(Output, usize)>, Plan)> {
    let is_heavy = |value: &Typed| {
        value.is_packed() || matches!(value.column.kind().content(), Content::Bytes | Content::Text)
    };
    let (mut outputs, mut exprs) = (Vec::new(), Vec::new());
    for value in &planned.relation.columns {
        let (output, expr) = Output::of(value, is_heavy(value));
        // Neighbours in a wide table share their ids.
        if !matches!(output, Output::Ids(_)) || exprs.last() != Some(&expr) {
            exprs.push(expr);
        }
        outputs.push((output, exprs.len() - 1));
    }
    Ok((outputs, planned.physical(exprs).await?))
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rows")
            .field(&self.columns.iter().map(Column::name).collect::<Vec<_>>())
            .finish()
    }
}
