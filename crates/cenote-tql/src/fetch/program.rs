//! Expressions that read cells, as reads in turn with DataFusion's own expressions between them.

use std::{collections::BTreeSet, fmt, slice, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions},
    datatypes::Schema,
};
use cenote_format::{Error, ErrorKind, Result};
use datafusion::{
    catalog::Session, common::DFSchema, logical_expr::Expr, physical_expr::PhysicalExpr,
};

use super::{
    read::{Cores, Request},
    steps::{Compiler, Step},
};
use crate::{
    error::{DfResult, Plainly},
    functions::Read,
    sources::{Slot, Sources},
    types::{
        packed::{self, Entry},
        size::TooManyRows,
    },
};

#[derive(Debug)]
pub(crate) struct Program {
    pub(super) sources: Arc<Sources>,
    /// Each appends a column to the batch.
    steps: Vec<Step>,
    outputs: Vec<Arc<dyn PhysicalExpr>>,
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
        let mut compiler = Compiler::new(input, session);
        let outputs = exprs.iter().map(|expr| compiler.output(expr)).collect::<DfResult<_>>()?;
        Ok(Self { sources, steps: compiler.steps, outputs })
    }

    /// Whether it reads only whole arrays, and from a disk, where a read has no latency to hide.
    pub(super) fn scans_a_disk(&self) -> bool {
        let is_local =
            |slot: Slot| self.sources.snapshots()[slot.snapshot].store().local_path().is_some();
        self.steps.iter().all(|step| step.runs.is_some() && step.slot.is_some_and(is_local))
    }

    /// For each row, about the bytes of the stored cells that it reads, and of what they decode to.
    pub(crate) async fn row_bytes(&self, batch: &RecordBatch) -> Result<Vec<u64>> {
        let mut all = vec![0u64; batch.num_rows()];
        for step in &self.steps {
            let (Some(call), Some(cell)) = (&step.call, step.args.first()) else { continue };
            // Any other argument takes work to compute, and may call a user's function.
            let is_reference = step.slot.is_some() || cell.children().is_empty();
            if !is_reference || !call.reads.is_some_and(Read::needs_payload) {
                continue;
            }
            // It fails if it takes the result of an earlier step.
            let Ok(args) = arrays(slice::from_ref(cell), batch, None) else { continue };
            let request = Request::new(call, args, &self.sources).await?;
            for (sum, bytes) in all.iter_mut().zip(request.likely_bytes()) {
                *sum = sum.saturating_add(bytes);
            }
        }
        Ok(all)
    }

    /// The value of each expression, unless a step would hold more than `budget` bytes.
    pub(crate) async fn attempt(
        &self,
        batch: &RecordBatch,
        budget: u64,
        cores: Cores,
    ) -> Result<Attempt> {
        let can_shrink = batch.num_rows() > 1;
        match self.evaluate(batch, budget, cores).await {
            Err(error) if let Some(&TooManyRows(bytes)) = cause(&error).filter(|_| can_shrink) => {
                Ok(Attempt::TooLarge(bytes))
            }
            Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Corrupt) => {
                Err(self.first_failure(batch.clone(), budget, cores).await.unwrap_or(error))
            }
            outcome => outcome,
        }
    }

    /// The error of the first row that fails, with its id. Kernels do not know their rows, so it is
    /// found by halving the batch.
    async fn first_failure(
        &self,
        mut rows: RecordBatch,
        budget: u64,
        cores: Cores,
    ) -> Option<Error> {
        while rows.num_rows() > 1 {
            let half = rows.slice(0, rows.num_rows() / 2);
            rows = match self.evaluate(&half, budget, cores).await {
                Ok(Attempt::Done(..)) => {
                    rows.slice(half.num_rows(), rows.num_rows() - half.num_rows())
                }
                _ => half,
            };
        }
        let error = self.evaluate(&rows, budget, cores).await.err()?;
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

    async fn evaluate(&self, batch: &RecordBatch, budget: u64, cores: Cores) -> Result<Attempt> {
        let (mut batch, rows, mut largest) = (batch.clone(), batch.num_rows(), 0);
        for step in &self.steps {
            let within = step.within.map(|at| batch.column(at).as_boolean());
            let column = match &step.call {
                None => marked(&arrays(&step.args, &batch, within)?[0], within),
                Some(call) => {
                    let run = match &step.runs {
                        Some((ids, slot)) => {
                            let ids = arrays(slice::from_ref(ids), &batch, None)?;
                            super::run::locate(*slot, &ids[0], &self.sources).await?
                        }
                        None => None,
                    };
                    let request = match run {
                        Some(cells) => Request::of_run(call, cells),
                        None => {
                            let args = arrays(&step.args, &batch, within)?;
                            Request::new(call, args, &self.sources).await?
                        }
                    };
                    largest = largest.max(request.bytes());
                    if largest > budget {
                        return Ok(Attempt::TooLarge(largest));
                    }
                    request.read(cores).await?
                }
            };
            let fields: Vec<_> =
                batch.schema().fields().iter().chain([&step.field]).cloned().collect();
            let columns = [batch.columns(), &[column]].concat();
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            batch =
                RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)
                    .plainly()?;
        }
        // A result may be far larger than what was read for it.
        let outputs = arrays(&self.outputs, &batch, None)?;
        let sizes = outputs.iter().filter_map(|array| array.to_data().get_slice_memory_size().ok());
        let largest = largest.max(sizes.sum::<usize>() as u64);
        Ok(Attempt::Done(outputs, largest))
    }
}

fn cause(error: &Error) -> Option<&TooManyRows> {
    std::error::Error::source(error)?.downcast_ref()
}

/// The values of expressions, which are computed only for the rows `within`, if that is given.
fn arrays(
    exprs: &[Arc<dyn PhysicalExpr>],
    batch: &RecordBatch,
    within: Option<&BooleanArray>,
) -> Result<Vec<ArrayRef>> {
    let array = |expr: &Arc<dyn PhysicalExpr>| match within {
        Some(rows) => expr.evaluate_selection(batch, rows)?.into_array(batch.num_rows()),
        None => expr.evaluate(batch)?.into_array(batch.num_rows()),
    };
    exprs.iter().map(array).collect::<DfResult<_>>().plainly()
}

/// The rows, among those `within`, where a condition is true. It has no NULL.
fn marked(condition: &ArrayRef, within: Option<&BooleanArray>) -> ArrayRef {
    let holds = |row: usize| {
        within.is_none_or(|rows| rows.value(row))
            && condition.as_boolean_opt().is_some_and(|all| all.is_valid(row) && all.value(row))
    };
    Arc::new(BooleanArray::new((0..condition.len()).map(holds).collect(), None))
}

/// What it reads, as in `shape of image, region of image`.
impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |step: &Step| {
            let what = format!("{:?}", step.call.as_ref()?.reads?).to_lowercase();
            let column = step.slot.map_or("a tensor", |slot| self.sources.column(slot).name());
            Some(format!("{what} of {column}"))
        };
        f.write_str(&self.steps.iter().filter_map(describe).collect::<Vec<_>>().join(", "))
    }
}
