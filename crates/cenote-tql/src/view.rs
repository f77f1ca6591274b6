//! The result of a query, addressed by position.

use std::{fmt, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt64Array},
    compute::{concat_batches, take},
    datatypes::{DataType, Int64Type},
};
use async_trait::async_trait;
use cenote_dataset::{Cell, Origin, RowSource};
use cenote_format::{Error, Result, RowId, Schema};
use cenote_store::Stats;
use cenote_version::{Commit, Dataset};
use datafusion::{common::DFSchema, logical_expr::Expr};
use futures::TryStreamExt;

use crate::{
    engine,
    error::Plainly,
    fetch::Program,
    lower::reads,
    plan::{Context, Output, Planned},
    sources::Sources,
    syntax::{self, ID, Statement},
};

/// Runs a query on a dataset.
pub trait Query {
    /// The rows of one `SELECT`, on the dataset as it is now. A [`Session`](crate::Session) runs the
    /// other statements.
    fn query(&self, tql: &str) -> impl Future<Output = Result<View>> + Send;
}

impl Query for Dataset {
    async fn query(&self, tql: &str) -> Result<View> {
        let (snapshot, commit) = pinned(self);
        engine::plan(View::new(Context::new(self, snapshot, 0), commit, tql)).await
    }
}

/// A snapshot with its own commit, though a clone of the handle may be moving it.
pub(crate) fn pinned(dataset: &Dataset) -> (cenote_dataset::Snapshot, Option<Commit>) {
    loop {
        let (commit, snapshot) = (dataset.commit(), dataset.snapshot());
        if commit.as_ref().map(|commit| commit.id) == dataset.commit().map(|commit| commit.id) {
            return (snapshot, commit);
        }
    }
}

/// The rows of a query, in an order that is the same on every run, for the loader and the exporters.
///
/// It keeps to the commit that it was made from. For stored columns it holds only row ids. A column
/// that is computed from tensors, as `image[0:64, 0:64]` is, is computed when its rows are asked for.
///
/// `_id` is never one of its columns: [`RowSource::ids`] gives it. Rows that come from no one stored
/// row, as groups do, have their positions as their ids.
#[derive(Clone)]
pub struct View(Arc<Parts>);

struct Parts {
    schema: Schema,
    columns: Vec<ViewColumn>,
    /// All that the columns are made from, a row for each row of the view.
    held: RecordBatch,
    ids: Option<ArrayRef>,
    sources: Arc<Sources>,
    commit: Option<Commit>,
    query: String,
    warnings: Vec<String>,
}

struct ViewColumn {
    /// Columns of `held`: the one that has the output, or those that the program takes.
    inputs: Vec<usize>,
    program: Option<Program>,
    output: Output,
}

impl View {
    pub(crate) async fn new(context: Context, commit: Option<Commit>, tql: &str) -> Result<Self> {
        let Statement::Query(query) = syntax::parse(tql, context.snapshot.schema())? else {
            return Err(Error::invalid(
                "a view is made by a query, such as SELECT; a session runs the other statements",
            ));
        };
        let mut planned = context.plan(*query).await?;
        let mut exprs: Vec<Expr> = Vec::new();
        let mut hold = |expr: Expr| {
            exprs.iter().position(|held| *held == expr).unwrap_or_else(|| {
                exprs.push(expr);
                exprs.len() - 1
            })
        };
        let (mut schema, mut columns, mut selected_id) = (Schema::default(), Vec::new(), None);
        for (column, value) in planned.columns.iter().zip(&planned.relation.columns) {
            if column.name() == ID && value.data_type == DataType::Int64 && selected_id.is_none() {
                selected_id = Some(value.expr.clone());
                continue;
            }
            schema.add(column.clone()).map_err(|error| {
                Error::invalid(format!("{error}; give it another name with AS"))
            })?;
            let (output, expr) = Output::of(value, true);
            columns.push(match reads(&expr) {
                true => deferred(&planned, expr, output, &mut hold)?,
                false => ViewColumn { inputs: vec![hold(expr)], program: None, output },
            });
        }
        let id = selected_id.or_else(|| planned.relation.id.clone()).map(hold);
        let plan = planned.physical(exprs).await?;
        let batches: Vec<RecordBatch> =
            planned.execute(plan.clone())?.try_collect().await.plainly()?;
        let held = concat_batches(&plan.schema(), &batches).plainly()?;
        let ids = id.map(|at| held.column(at).clone()).filter(|ids| ids.null_count() == 0);
        let warnings = planned.findings().warnings.clone();
        Ok(Self(Arc::new(Parts {
            schema,
            columns,
            held,
            ids,
            sources: planned.sources,
            commit,
            query: tql.to_owned(),
            warnings,
        })))
    }

    /// Its columns.
    pub fn schema(&self) -> &Schema {
        &self.0.schema
    }

    /// How many rows it has.
    pub fn len(&self) -> u64 {
        self.0.held.num_rows() as u64
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The commit that `dataset` meant in its query, unless the dataset had none yet.
    pub fn commit(&self) -> Option<&Commit> {
        self.0.commit.as_ref()
    }

    /// What is legal in the query but probably not what was meant.
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    fn indexes(&self, positions: &[u64]) -> Result<UInt64Array> {
        match positions.iter().find(|&&position| position >= self.len()) {
            Some(position) => Err(Error::not_found(format!(
                "there is no position {position} in a view of {} rows",
                self.len()
            ))),
            None => Ok(positions.to_vec().into()),
        }
    }
}

/// A column that reads cells. The view holds what its expression takes.
fn deferred(
    planned: &Planned,
    expr: Expr,
    output: Output,
    hold: &mut impl FnMut(Expr) -> usize,
) -> Result<ViewColumn> {
    let all = planned.relation.plan.schema();
    let mut used: Vec<usize> = expr
        .column_refs()
        .into_iter()
        .map(|column| all.index_of_column(column))
        .collect::<Result<_, _>>()
        .plainly()?;
    used.sort_unstable();
    let fields = used
        .iter()
        .map(|&at| all.qualified_field(at))
        .map(|(table, field)| (table.cloned(), field.clone()));
    let schema = DFSchema::new_with_metadata(fields.collect(), Default::default()).plainly()?;
    let inputs = schema.columns().into_iter().map(Expr::Column).map(hold).collect();
    let program =
        Program::compile(&[expr], &schema, planned.sources.clone(), planned.state.as_ref())
            .plainly()?;
    Ok(ViewColumn { inputs, program: Some(program), output })
}

#[async_trait]
impl RowSource for View {
    fn schema(&self) -> &Schema {
        self.schema()
    }

    fn len(&self) -> u64 {
        self.len()
    }

    async fn ids(&self, positions: &[u64]) -> Result<Vec<RowId>> {
        self.indexes(positions)?;
        let ids = self.0.ids.as_ref().map(|ids| ids.as_primitive::<Int64Type>());
        Ok(positions
            .iter()
            .map(|&at| RowId(ids.map_or(at, |ids| ids.value(at as usize) as u64)))
            .collect())
    }

    async fn locate(&self, column: &str, positions: &[u64]) -> Result<Vec<Cell>> {
        let Parts { schema, columns, held, sources, .. } = self.0.as_ref();
        let (ViewColumn { inputs, program, output }, indexes) =
            (&columns[schema.index_of(column)?], self.indexes(positions)?);
        let mut arrays: Vec<ArrayRef> = inputs
            .iter()
            .map(|&at| take(held.column(at), &indexes, None))
            .collect::<Result<_, _>>()
            .plainly()?;
        if let Some(program) = program {
            let options = RecordBatchOptions::new().with_row_count(Some(positions.len()));
            let batch = RecordBatch::try_new_with_options(
                Arc::new(held.schema().project(inputs).plainly()?),
                arrays,
                &options,
            )
            .plainly()?;
            arrays = engine::run(program.run(&batch))
                .await
                .map_err(|error| error.within(format!("column {column:?}")))?;
        }
        output.cells(&arrays[0], sources).await
    }

    fn stats(&self) -> Stats {
        self.0.sources.snapshots()[0].store().stats()
    }

    fn origin(&self) -> Origin {
        Origin::new(self.commit().map(|commit| commit.id.to_string()), Some(self.0.query.clone()))
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.schema().columns().iter().map(|column| column.name()).collect();
        write!(f, "View({} rows of {names:?})", self.len())
    }
}
