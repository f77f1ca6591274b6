//! Reads a table's batches: the filters' columns first, and the others only for rows that pass.

use std::{collections::BTreeMap, fmt, iter::StepBy, ops::Range, sync::Arc};

use arrow::{
    array::{
        ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, Int64Array, RecordBatch,
        RecordBatchOptions,
    },
    compute::{FilterBuilder, SortOptions, filter, prep_null_mask_filter},
    datatypes::SchemaRef,
};
use cenote_arrow::to_array;
use cenote_dataset::Segment;
use cenote_format::Result;
use datafusion::{
    common::{Statistics, stats::Precision, tree_node::TreeNodeRecursion},
    execution::{SendableRecordBatchStream, TaskContext},
    physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr, expressions::Column},
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
        execution_plan::{Boundedness, EmissionType},
        metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet},
        stream::RecordBatchStreamAdapter,
    },
};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};

use super::Table;
use crate::{
    error::{DfResult, Plainly, carried},
    syntax::ID,
};

/// Batches of one partition that are being read at once, unless there is a limit.
const READ_AHEAD: usize = 4;
/// Cells of at least this mean size are read one by one when at most half of the rows pass.
pub(super) const LARGE_CELL_BYTES: u64 = 256;

/// A filter on some columns of the table.
#[derive(Debug)]
pub(super) struct Predicate {
    pub(super) expr: Arc<dyn PhysicalExpr>,
    pub(super) columns: Vec<usize>,
    pub(super) schema: SchemaRef,
}

#[derive(Debug)]
pub(super) struct Scan {
    pub(super) table: Table,
    pub(super) projection: Vec<usize>,
    pub(super) schema: SchemaRef,
    pub(super) predicates: Vec<Predicate>,
    pub(super) pieces: Vec<Segment>,
    /// Whether its partitions run in different processes.
    pub(super) is_spread: bool,
}

/// The rows of a piece that have passed the filters so far, with the columns read so far.
struct Survivors<'a> {
    table: &'a Table,
    piece: &'a Segment,
    /// Which rows of the piece they are, unless they are all.
    mask: Option<BooleanArray>,
    rows: usize,
    columns: BTreeMap<usize, ArrayRef>,
}

impl Survivors<'_> {
    async fn batch(&mut self, columns: &[usize], schema: &SchemaRef) -> Result<RecordBatch> {
        let missing: Vec<usize> =
            columns.iter().copied().filter(|at| !self.columns.contains_key(at)).collect();
        let arrays = try_join_all(missing.iter().map(|&at| self.read(at))).await?;
        self.columns.extend(missing.into_iter().zip(arrays));
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        RecordBatch::try_new_with_options(
            schema.clone(),
            columns.iter().map(|at| self.columns[at].clone()).collect(),
            &options,
        )
        .plainly()
    }

    async fn read(&self, at: usize) -> Result<ArrayRef> {
        let data_type = self.table.schema.field(at).data_type();
        let whole: ArrayRef = match (self.table.column(at), &self.mask) {
            (None, _) => {
                let mut ids = Vec::with_capacity(self.piece.len() as usize);
                for run in self.piece.ids().await?.runs() {
                    ids.extend(run.start as i64..run.end as i64);
                }
                Arc::new(Int64Array::from(ids))
            }
            (Some(column), Some(mask))
                if self.rows * 2 <= mask.len()
                    && self.piece.size(column.name())? >= LARGE_CELL_BYTES * self.piece.len() =>
            {
                let all = self.piece.ids().await?;
                let ids = all.iter().zip(mask.values());
                let ids = ids.filter_map(|(id, passes)| passes.then_some(id.0)).collect();
                let located = self.table.snapshot.locate_ids(column.name(), &ids).await?;
                return to_array(&located.read().await?, column, data_type);
            }
            (Some(column), _) => {
                to_array(&self.piece.read(column.name()).await?, column, data_type)?
            }
        };
        self.mask.as_ref().map_or(Ok(whole.clone()), |mask| filter(&whole, mask).plainly())
    }

    /// Keeps the rows that pass, and of the columns read so far those that are still `wanted`.
    fn narrow(&mut self, passes: &BooleanArray, wanted: impl Fn(usize) -> bool) -> Result<()> {
        let passes = if arrow::array::Array::null_count(passes) > 0 {
            prep_null_mask_filter(passes)
        } else {
            passes.clone()
        };
        let kept = FilterBuilder::new(&passes).build();
        if kept.count() == self.rows {
            return Ok(());
        }
        self.rows = kept.count();
        self.columns.retain(|&at, _| wanted(at));
        for array in self.columns.values_mut() {
            *array = kept.filter(array).plainly()?;
        }
        self.mask = Some(match &self.mask {
            None => passes,
            Some(earlier) => {
                let mut mask = BooleanBufferBuilder::new(earlier.len());
                mask.append_n(earlier.len(), false);
                for (row, passes) in earlier.values().set_indices().zip(passes.values()) {
                    mask.set_bit(row, passes);
                }
                BooleanArray::new(mask.finish(), None)
            }
        });
        Ok(())
    }
}

impl Scan {
    /// The first `limit` rows of a piece that pass.
    async fn read(&self, piece: usize, limit: usize) -> Result<RecordBatch> {
        let piece = &self.pieces[piece];
        let piece = &if self.predicates.is_empty() {
            piece.slice(0..piece.len().min(limit as u64))
        } else {
            piece.clone()
        };
        let mut rows = Survivors {
            table: &self.table,
            piece,
            mask: None,
            rows: piece.len() as usize,
            columns: BTreeMap::new(),
        };
        for (number, predicate) in self.predicates.iter().enumerate() {
            let batch = rows.batch(&predicate.columns, &predicate.schema).await?;
            let passes = predicate
                .expr
                .evaluate(&batch)
                .and_then(|passes| passes.into_array(rows.rows))
                .plainly()?;
            let later = &self.predicates[number + 1..];
            let wanted = |at| {
                self.projection.contains(&at)
                    || later.iter().any(|later| later.columns.contains(&at))
            };
            let passes = passes.as_boolean_opt().cloned();
            let passes = passes.unwrap_or_else(|| BooleanArray::new_null(rows.rows));
            if later.is_empty() && self.projection.is_empty() {
                rows.rows = passes.true_count().min(limit);
                break;
            }
            rows.narrow(&passes, wanted)?;
            if rows.rows == 0 {
                return Ok(RecordBatch::new_empty(self.schema.clone()));
            }
        }
        if rows.rows > limit {
            rows.narrow(
                &BooleanArray::new((0..rows.rows).map(|row| row < limit).collect(), None),
                |_| true,
            )?;
        }
        rows.batch(&self.projection, &self.schema).await
    }
}

/// Each partition is sorted by `_id`.
#[derive(Debug)]
pub(crate) struct ScanExec {
    scan: Arc<Scan>,
    partitions: usize,
    /// Of each partition.
    limit: Option<usize>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub(super) fn new(scan: Arc<Scan>, partitions: usize, limit: Option<usize>) -> Self {
        let partitions = partitions.min(scan.pieces.len()).max(1);
        let by_id = scan.schema.index_of(ID).map(|at| {
            [PhysicalSortExpr::new(
                Arc::new(Column::new(ID, at)),
                SortOptions { descending: false, nulls_first: false },
            )]
        });
        let known = EquivalenceProperties::new_with_orderings(scan.schema.clone(), by_id.ok());
        let properties = PlanProperties::new(
            known,
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            scan,
            partitions,
            limit,
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// In one process, partitions take turns, so that a merge keeps all busy. Across processes each has
    /// a stretch of its own, so that few chunks are read by two.
    fn pieces_of(&self, partition: usize) -> StepBy<Range<usize>> {
        let (pieces, partitions) = (self.scan.pieces.len(), self.partitions);
        let start = |partition: usize| partition * pieces / partitions;
        match self.scan.is_spread {
            true => (start(partition)..start(partition + 1)).step_by(1),
            false => (partition..pieces).step_by(partitions),
        }
    }

    /// The mean bytes of a cell, in the column where that is greatest.
    pub(crate) fn widest_cell(&self) -> u64 {
        let Scan { table, projection, pieces, .. } = self.scan.as_ref();
        let widths = projection.iter().map(|&at| table.cell_bytes(at, pieces));
        widths.max().unwrap_or(0)
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let Scan { schema, predicates, pieces, table, .. } = self.scan.as_ref();
        let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let rows: u64 = pieces.iter().map(Segment::len).sum();
        write!(
            f,
            "ScanExec: columns=[{}], rows={rows} of {}",
            names.join(", "),
            table.snapshot.len()
        )?;
        predicates.iter().try_for_each(|predicate| write!(f, ", filter={}", predicate.expr))?;
        self.limit.iter().try_for_each(|limit| write!(f, ", limit={limit}"))
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "ScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> DfResult<TreeNodeRecursion>,
    ) -> DfResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn fetch(&self) -> Option<usize> {
        self.limit
    }

    fn with_fetch(&self, limit: Option<usize>) -> Option<Arc<dyn ExecutionPlan>> {
        Some(Arc::new(Self::new(self.scan.clone(), self.partitions, limit)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    /// An exact count lets DataFusion answer `COUNT(*)` without running the scan.
    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> DfResult<Arc<Statistics>> {
        let all = (0..self.scan.pieces.len()).step_by(1);
        let pieces = args.partition().map_or(all, |partition| self.pieces_of(partition));
        let rows = pieces.map(|piece| self.scan.pieces[piece].len()).sum::<u64>() as usize;
        let is_exact = self.scan.predicates.is_empty() && self.limit.is_none();
        let rows = if is_exact { Precision::Exact(rows) } else { Precision::Inexact(rows) };
        Ok(Arc::new(Statistics::new_unknown(&self.scan.schema).with_num_rows(rows)))
    }

    fn execute(
        &self,
        partition: usize,
        _: Arc<TaskContext>,
    ) -> DfResult<SendableRecordBatchStream> {
        let (scan, pieces) = (self.scan.clone(), self.pieces_of(partition));
        let batches = match self.limit {
            None => {
                let read = move |piece| {
                    let scan = scan.clone();
                    async move { scan.read(piece, usize::MAX).await }
                };
                stream::iter(pieces).map(read).buffered(READ_AHEAD).boxed()
            }
            Some(limit) => stream::try_unfold(
                (scan, pieces, limit),
                move |(scan, mut pieces, limit)| async move {
                    let Some(piece) = pieces.next().filter(|_| limit > 0) else { return Ok(None) };
                    let batch = scan.read(piece, limit).await?;
                    let left = limit - batch.num_rows();
                    Ok(Some((batch, (scan, pieces, left))))
                },
            )
            .boxed(),
        };
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let batches = batches.map_err(carried).try_filter(move |batch| {
            metrics.record_output(batch.num_rows());
            std::future::ready(batch.num_rows() > 0)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
