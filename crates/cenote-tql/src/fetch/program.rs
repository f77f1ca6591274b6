//! Expressions that read cells, as reads in turn with DataFusion's own expressions between them.

use std::{collections::BTreeSet, fmt, slice, sync::Arc};

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions},
    datatypes::{Field, FieldRef, Schema},
};
use cenote_format::{Error, ErrorKind, Result};
use datafusion::{
    catalog::Session,
    common::{
        Column, DFSchema,
        tree_node::{Transformed, TreeNode},
    },
    logical_expr::{ColumnarValue, Expr, simplify::SimplifyContext},
    optimizer::simplify_expressions::ExprSimplifier,
    physical_expr::PhysicalExpr,
};

use super::{read::Request, run::Runs};
use crate::{
    error::{DfResult, Plainly},
    functions::Call,
    sources::{Slot, Sources},
    types::packed::{self, Entry},
};

#[derive(Debug)]
pub(crate) struct Program {
    sources: Arc<Sources>,
    /// Each appends a column to the batch.
    steps: Vec<Step>,
    outputs: Vec<Arc<dyn PhysicalExpr>>,
}

#[derive(Debug)]
struct Step {
    call: Call,
    args: Vec<Arc<dyn PhysicalExpr>>,
    field: FieldRef,
    /// The column that it reads, if that is known, for `EXPLAIN`.
    slot: Option<Slot>,
    /// If it reads whole arrays of that column: the rows' ids, and what finds neighbours among them.
    runs: Option<(Arc<dyn PhysicalExpr>, Runs)>,
}

/// The outcome of a run under a budget, with the bytes of its largest step or of its results.
pub(crate) enum Attempt {
    Done(Vec<ArrayRef>, u64),
    TooLarge(u64),
}

impl Program {
    pub(crate) fn compile(
        exprs: &[Expr],
        input: &DFSchema,
        sources: Arc<Sources>,
        session: &dyn Session,
    ) -> DfResult<Self> {
        let (mut schema, mut steps, mut seen) = (input.clone(), Vec::new(), Vec::new());
        let physical = |expr: &Expr, schema: &DFSchema| {
            let started = session.execution_props().query_execution_start_time;
            let context = SimplifyContext::builder()
                .with_schema(Arc::new(schema.clone()))
                .with_query_execution_start_time(started);
            session.create_physical_expr(
                ExprSimplifier::new(context.build()).simplify(expr.clone())?,
                schema,
            )
        };
        let mut outputs = Vec::new();
        for expr in exprs {
            let without_reads = expr.clone().transform_up(|expr| {
                let (Some(call), Expr::ScalarFunction(function)) =
                    (Call::of(&expr).filter(|call| call.reads.is_some()), &expr)
                else {
                    return Ok(Transformed::no(expr));
                };
                let at = seen.iter().position(|other| *other == expr).unwrap_or(steps.len());
                let name = format!("read\0{at}");
                if at == steps.len() {
                    let args = function
                        .args
                        .iter()
                        .map(|arg| physical(arg, &schema))
                        .collect::<DfResult<_>>()?;
                    let field = Arc::new(Field::new(&name, call.data_type.clone(), true));
                    let reference = function.args.first().and_then(Call::reference);
                    let runs = match reference.filter(|_| Runs::serve(call)) {
                        Some((slot, id)) => Some((physical(id, &schema)?, Runs::new(slot))),
                        None => None,
                    };
                    schema = schema.join(&DFSchema::try_from(Schema::new([field.clone()]))?)?;
                    let slot = function.args.first().and_then(Call::slot_of);
                    steps.push(Step { call: call.clone(), args, field, slot, runs });
                    seen.push(expr);
                }
                Ok(Transformed::yes(Expr::Column(Column::from_name(name))))
            })?;
            outputs.push(physical(&without_reads.data, &schema)?);
        }
        Ok(Self { sources, steps, outputs })
    }

    /// Whether it reads only whole arrays, and from a disk, where a read has no latency to hide.
    pub(super) fn scans_a_disk(&self) -> bool {
        let is_local =
            |slot: Slot| self.sources.snapshots()[slot.snapshot].store().local_path().is_some();
        self.steps.iter().all(|step| step.runs.is_some() && step.slot.is_some_and(is_local))
    }

    /// The value of each expression, unless a step would hold more than `budget` bytes.
    pub(crate) async fn attempt(&self, batch: &RecordBatch, budget: u64) -> Result<Attempt> {
        match self.evaluate(batch, budget).await {
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                Err(self.first_failure(batch.clone(), budget).await.unwrap_or(error))
            }
            outcome => outcome,
        }
    }

    /// The error of the first row that fails, with its id. Kernels do not know their rows, so it is
    /// found by halving the batch.
    async fn first_failure(&self, mut rows: RecordBatch, budget: u64) -> Option<Error> {
        while rows.num_rows() > 1 {
            let half = rows.slice(0, rows.num_rows() / 2);
            rows = match self.evaluate(&half, budget).await {
                Ok(Attempt::Done(..)) => {
                    rows.slice(half.num_rows(), rows.num_rows() - half.num_rows())
                }
                _ => half,
            };
        }
        let error = self.evaluate(&rows, budget).await.err()?;
        let id = |step: &Step| {
            let cell = step.args.first()?.evaluate(&rows).ok()?.into_array(1).ok()?;
            match packed::unpack(&cell).ok()?.pop()? {
                Entry::Stored(_, id) => Some(id),
                _ => None,
            }
        };
        let ids: BTreeSet<_> = self.steps.iter().filter_map(id).collect();
        let ids: Vec<_> = ids.iter().map(ToString::to_string).collect();
        let rows = if ids.len() == 1 { "row" } else { "rows" };
        (!ids.is_empty())
            .then(|| error.within(format!("the {rows} with _id {}", ids.join(" and "))))
    }

    async fn evaluate(&self, batch: &RecordBatch, budget: u64) -> Result<Attempt> {
        let (mut batch, rows, mut largest) = (batch.clone(), batch.num_rows(), 0);
        let evaluate = |exprs: &[Arc<dyn PhysicalExpr>], batch: &RecordBatch| {
            let array = |expr: &Arc<dyn PhysicalExpr>| {
                expr.evaluate(batch).and_then(|value: ColumnarValue| value.into_array(rows))
            };
            exprs.iter().map(array).collect::<DfResult<Vec<_>>>().plainly()
        };
        for step in &self.steps {
            let run = match &step.runs {
                Some((ids, runs)) => {
                    runs.find(&evaluate(slice::from_ref(ids), &batch)?[0], &self.sources).await?
                }
                None => None,
            };
            let request = match run {
                Some((column, rows)) => Request::of_run(&step.call, column, rows),
                None => {
                    Request::new(&step.call, evaluate(&step.args, &batch)?, &self.sources).await?
                }
            };
            largest = largest.max(request.bytes()?);
            if largest > budget {
                return Ok(Attempt::TooLarge(largest));
            }
            let fields: Vec<_> =
                batch.schema().fields().iter().chain([&step.field]).cloned().collect();
            let columns = [batch.columns(), &[request.read().await?]].concat();
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            batch =
                RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)
                    .plainly()?;
        }
        // A result may be far larger than what was read for it.
        let outputs = evaluate(&self.outputs, &batch)?;
        let sizes = outputs.iter().filter_map(|array| array.to_data().get_slice_memory_size().ok());
        let largest = largest.max(sizes.sum::<usize>() as u64);
        Ok(Attempt::Done(outputs, largest))
    }
}

/// What it reads, as in `shape of image, region of image`.
impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |step: &Step| {
            let what =
                step.call.reads.map(|read| format!("{read:?}").to_lowercase()).unwrap_or_default();
            format!(
                "{what} of {}",
                step.slot.map_or("a tensor", |slot| self.sources.column(slot).name())
            )
        };
        f.write_str(&self.steps.iter().map(describe).collect::<Vec<_>>().join(", "))
    }
}
