//! The node that sorts all its input at once.

use std::{fmt, sync::Arc};

use arrow::{
    array::{ArrayRef, RecordBatch, UInt32Array},
    compute::{concat_batches, take_record_batch},
};
use datafusion::{
    common::{internal_err, runtime::SpawnedTask, tree_node::TreeNodeRecursion},
    error::DataFusionError,
    execution::{SendableRecordBatchStream, TaskContext, memory_pool::MemoryConsumer},
    physical_expr::{LexOrdering, PhysicalExpr},
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
        metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet},
        stream::RecordBatchStreamAdapter,
    },
};
use futures::{StreamExt, TryStreamExt, stream};

use super::order::{Keys, Top};
use crate::{engine::Plan, error::DfResult};

/// Sorts each partition in memory.
#[derive(Clone, Debug)]
pub(super) struct MemorySortExec {
    pub(super) input: Plan,
    pub(super) keys: LexOrdering,
    /// If only the first rows of each group are wanted: the keys that make a group, and those rows.
    pub(super) top: Option<(usize, usize)>,
    pub(super) properties: Arc<PlanProperties>,
    pub(super) metrics: ExecutionPlanMetricsSet,
}

impl MemorySortExec {
    fn order(&self, rows: &RecordBatch, threads: usize) -> DfResult<UInt32Array> {
        let (mut keys, mut top) = (Keys::default(), None);
        for (place, key) in self.keys.iter().enumerate() {
            if let Some((_, rows)) = self.top.filter(|(group_keys, _)| *group_keys == place) {
                top = Some(Top { words: keys.len(), rows });
            }
            let values: ArrayRef = key.expr.evaluate(rows)?.into_array(rows.num_rows())?;
            keys.push(&values, key.options)?;
        }
        Ok(keys.order(top, threads).into())
    }
}

impl DisplayAs for MemorySortExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: expr=[{}]", self.name(), self.keys)?;
        self.top.iter().try_for_each(|(_, rows)| write!(f, ", top of each group={rows}"))
    }
}

impl ExecutionPlan for MemorySortExec {
    fn name(&self) -> &str {
        "MemorySortExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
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

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> DfResult<Plan> {
        let Some(input) = children.pop() else { return internal_err!("a sort has one input") };
        Ok(Arc::new(Self { input, ..self.as_ref().clone() }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> DfResult<SendableRecordBatchStream> {
        let (input, node) = (self.input.execute(partition, context.clone())?, self.clone());
        let config = context.session_config();
        let threads =
            config.target_partitions() / self.input.output_partitioning().partition_count();
        let step = config.batch_size();
        // As one that can spill, it leaves the share of those that cannot alone.
        let consumer = MemoryConsumer::new("MemorySort").with_can_spill(true);
        let reservation = consumer.register(context.memory_pool());
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let sorted = async move {
            let batches: Vec<RecordBatch> = input.try_collect().await?;
            let sort = SpawnedTask::spawn_blocking(move || {
                let rows = concat_batches(&node.input.schema(), &batches)?;
                drop(batches);
                DfResult::Ok((node.order(&rows, threads)?, rows))
            });
            let (order, rows) = sort
                .join_unwind()
                .await
                .map_err(|stopped| DataFusionError::External(stopped.into()))??;
            reservation.grow(rows.get_array_memory_size());
            let starts = (0..order.len()).step_by(step);
            let batch = move |start: usize| {
                let (_held, len) = (&reservation, step.min(order.len() - start));
                metrics.record_output(len);
                DfResult::Ok(take_record_batch(&rows, &order.slice(start, len))?)
            };
            DfResult::Ok(stream::iter(starts.map(batch)))
        };
        let batches = stream::once(sorted).try_flatten().boxed();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
