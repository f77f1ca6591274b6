//! The result of a query, as a stream.

use std::{fmt, sync::Arc};

use cenote_dataset::Cell;
use cenote_format::{Column, Content, Result, Value};
use datafusion::physical_plan::{ExecutionPlan, display::DisplayableExecutionPlan};
use futures::{
    StreamExt, TryStreamExt,
    future::try_join_all,
    stream::{self, BoxStream},
};

use crate::{
    engine,
    error::Plainly,
    plan::{Output, Planned},
    types::Typed,
};

/// The rows of a query, in its order, a batch at a time. Dropping it stops the query.
pub struct Rows {
    columns: Vec<Column>,
    warnings: Vec<String>,
    batches: BoxStream<'static, Result<Vec<Vec<Cell>>>>,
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
    /// A stored tensor or file comes as a cell whose payload has not been read.
    pub async fn next(&mut self) -> Result<Option<Vec<Vec<Cell>>>> {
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
            .execute(plan)?
            .map(Plainly::plainly)
            .try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        let batches = batches.and_then(move |batch| {
            let context = context.clone();
            async move {
                let (outputs, sources) = context.as_ref();
                try_join_all(
                    outputs
                        .iter()
                        .zip(batch.columns())
                        .map(|(output, array)| output.cells(array, sources)),
                )
                .await
            }
        });
        Ok(Self {
            columns: planned.columns.clone(),
            warnings: planned.findings().warnings.clone(),
            batches: batches.boxed(),
        })
    }

    /// The plan, a line a row. With `analyze`, the query is run and each node says what it did.
    pub(crate) async fn explain(mut planned: Planned, analyze: bool) -> Result<Self> {
        let (_, plan) = physical(&mut planned).await?;
        let shown = if analyze {
            planned
                .execute(plan.clone())?
                .try_for_each(|_| std::future::ready(Ok(())))
                .await
                .plainly()?;
            DisplayableExecutionPlan::with_metrics(plan.as_ref())
        } else {
            DisplayableExecutionPlan::new(plan.as_ref())
        };
        let text = shown.indent(false).to_string();
        let rows = Self::of_text([("plan", text.lines().map(str::to_owned).collect())]);
        Ok(Self { warnings: planned.findings().warnings.clone(), ..rows })
    }

    /// A row for each of these columns.
    pub(crate) fn describe(columns: &[Column]) -> Self {
        let names = columns.iter().map(|column| column.name().to_owned()).collect();
        Self::of_text([
            ("column", names),
            ("type", columns.iter().map(Column::type_name).collect()),
        ])
    }

    fn of_text<const N: usize>(table: [(&str, Vec<String>); N]) -> Self {
        let columns = table.iter().map(|(name, _)| Column::text(*name)).collect();
        let batch: Vec<Vec<Cell>> = table
            .into_iter()
            .map(|(_, texts)| texts.into_iter().map(|text| Value::from(text).into()).collect())
            .collect();
        let has_rows = batch.iter().any(|cells| !cells.is_empty());
        Self {
            columns,
            warnings: Vec::new(),
            batches: stream::iter(has_rows.then_some(Ok(batch))).boxed(),
        }
    }
}

async fn physical(planned: &mut Planned) -> Result<(Vec<Output>, Arc<dyn ExecutionPlan>)> {
    let is_heavy =
        |value: &Typed| value.is_packed() || value.column.kind().content() == Content::Bytes;
    let (outputs, exprs) =
        planned.relation.columns.iter().map(|value| Output::of(value, is_heavy(value))).unzip();
    Ok((outputs, planned.physical(exprs).await?))
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rows")
            .field(&self.columns.iter().map(Column::name).collect::<Vec<_>>())
            .finish()
    }
}
