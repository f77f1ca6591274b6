//! The physical node that reads cells, in batches sized by bytes.

use std::{fmt, sync::Arc};

use arrow::{
    array::RecordBatch,
    datatypes::{FieldRef, Schema, SchemaRef},
};
use datafusion::{
    common::{internal_err, tree_node::TreeNodeRecursion},
    execution::{SendableRecordBatchStream, TaskContext},
    physical_expr::PhysicalExpr,
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
        execution_plan::CardinalityEffect,
        metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet},
        stream::RecordBatchStreamAdapter,
    },
};
use futures::{TryStreamExt, stream};

use super::{Attempt, Cores, Program};
use crate::error::{DfResult, carried};

/// Decoded bytes that one step of one partition may hold, unless a single row is larger.
const BUDGET: u64 = 32 << 20;
/// What a step aims at, which leaves room for larger rows.
const ROOMY: u64 = BUDGET * 3 / 4;
/// Arrays from a disk are read, checked and computed on in steps that stay in a core's cache.
const CACHED_BYTES: u64 = 768 << 10;
/// The first batch is small and each later one larger, so that a `LIMIT` above wastes little.
const FIRST_ROWS: usize = 16;

#[derive(Debug)]
pub(super) struct FetchExec {
    input: Arc<dyn ExecutionPlan>,
    program: Arc<Program>,
    added: Vec<FieldRef>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl FetchExec {
    pub(super) fn new(
        input: Arc<dyn ExecutionPlan>,
        program: Arc<Program>,
        added: Vec<FieldRef>,
    ) -> DfResult<Self> {
        let before = input.schema();
        let fields: Vec<_> = before.fields().iter().chain(&added).cloned().collect();
        let schema = Arc::new(Schema::new_with_metadata(fields, before.metadata().clone()));
        // The input's columns keep their places, so what is known of them still holds.
        let known = datafusion::physical_expr::EquivalenceProperties::new(schema)
            .extend(input.equivalence_properties().clone())?;
        let properties = PlanProperties::new(
            known,
            input.output_partitioning().clone(),
            input.pipeline_behavior(),
            input.boundedness(),
        );
        Ok(Self {
            input,
            program,
            added,
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }
}

impl DisplayAs for FetchExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let names: Vec<&str> = self.added.iter().map(|field| field.name().as_str()).collect();
        write!(f, "FetchExec: columns=[{}], reads=[{}]", names.join(", "), self.program)
    }
}

impl ExecutionPlan for FetchExec {
    fn name(&self) -> &str {
        "FetchExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> DfResult<TreeNodeRecursion>,
    ) -> DfResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        let Some(input) = children.pop() else { return internal_err!("a fetch has one input") };
        Ok(Arc::new(Self::new(input, self.program.clone(), self.added.clone())?))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> DfResult<SendableRecordBatchStream> {
        let fetcher = Fetcher {
            input: self.input.execute(partition, context)?,
            program: self.program.clone(),
            schema: self.schema(),
            rest: None,
            rows: FIRST_ROWS,
            metrics: BaselineMetrics::new(&self.metrics, partition),
        };
        let batches = stream::try_unfold(fetcher, |mut fetcher| async move {
            DfResult::Ok(fetcher.next().await?.map(|batch| (batch, fetcher)))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

struct Fetcher {
    input: SendableRecordBatchStream,
    program: Arc<Program>,
    schema: SchemaRef,
    /// What is left of the input's last batch.
    rest: Option<RecordBatch>,
    /// How many rows to try next.
    rows: usize,
    metrics: BaselineMetrics,
}

impl Fetcher {
    async fn next(&mut self) -> DfResult<Option<RecordBatch>> {
        loop {
            let Some(rest) = self.rest.as_ref().filter(|rest| rest.num_rows() > 0) else {
                self.rest = self.input.try_next().await?;
                if self.rest.is_none() {
                    return Ok(None);
                }
                continue;
            };
            let batch = rest.slice(0, self.rows.min(rest.num_rows()));
            let rows = batch.num_rows();
            // Cached cells never wait, and a task that does not yield cannot be cancelled.
            tokio::task::yield_now().await;
            match self
                .program
                .attempt(&batch, if rows == 1 { u64::MAX } else { BUDGET }, Cores::All)
                .await
                .map_err(carried)?
            {
                Attempt::TooLarge(bytes) => self.rows = fitting(rows, bytes, ROOMY).min(rows - 1),
                Attempt::Done(columns, bytes) => {
                    self.rest = Some(rest.slice(rows, rest.num_rows() - rows));
                    self.rows = fitting(rows, bytes, ROOMY).min(self.rows.saturating_mul(4));
                    if self.program.scans_a_disk() {
                        self.rows =
                            self.rows.min(fitting(rows, bytes, CACHED_BYTES).max(FIRST_ROWS));
                    }
                    self.metrics.record_output(rows);
                    return Ok(Some(RecordBatch::try_new(
                        self.schema.clone(),
                        [batch.columns(), &columns].concat(),
                    )?));
                }
            }
        }
    }
}

/// How many rows like these fit in `room`.
fn fitting(rows: usize, bytes: u64, room: u64) -> usize {
    (room.saturating_mul(rows as u64) / bytes.max(1)).max(1) as usize
}
