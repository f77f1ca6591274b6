//! Expressions that read cells, as reads in turn with DataFusion's own expressions between them.

use std::{fmt, sync::Arc};

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions},
    datatypes::{Field, FieldRef, Schema},
};
use cenote_format::{Error, Result};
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

use super::read::Request;
use crate::{
    error::{DfResult, Plainly},
    functions::Call,
    sources::{Slot, Sources},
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
}

/// The outcome of a run under a budget, with the decoded bytes of its largest step.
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
                    schema = schema.join(&DFSchema::try_from(Schema::new([field.clone()]))?)?;
                    steps.push(Step {
                        call: call.clone(),
                        args,
                        field,
                        slot: function.args.first().and_then(Call::slot_of),
                    });
                    seen.push(expr);
                }
                Ok(Transformed::yes(Expr::Column(Column::from_name(name))))
            })?;
            outputs.push(physical(&without_reads.data, &schema)?);
        }
        Ok(Self { sources, steps, outputs })
    }

    /// The value of each expression, whatever memory that takes.
    pub(crate) async fn run(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        match self.attempt(batch, u64::MAX).await? {
            Attempt::Done(columns, _) => Ok(columns),
            Attempt::TooLarge(_) => Err(Error::unavailable("these rows do not fit in memory")),
        }
    }

    pub(crate) async fn attempt(&self, batch: &RecordBatch, budget: u64) -> Result<Attempt> {
        let (mut batch, rows, mut largest) = (batch.clone(), batch.num_rows(), 0);
        let evaluate = |exprs: &[Arc<dyn PhysicalExpr>], batch: &RecordBatch| {
            let array = |expr: &Arc<dyn PhysicalExpr>| {
                expr.evaluate(batch).and_then(|value: ColumnarValue| value.into_array(rows))
            };
            exprs.iter().map(array).collect::<DfResult<Vec<_>>>().plainly()
        };
        for step in &self.steps {
            let request =
                Request::new(&step.call, evaluate(&step.args, &batch)?, &self.sources).await?;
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
        Ok(Attempt::Done(evaluate(&self.outputs, &batch)?, largest))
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
