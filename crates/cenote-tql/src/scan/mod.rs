//! A snapshot as a table of DataFusion.

mod exec;
mod prune;

use std::{collections::BTreeSet, fmt, sync::Arc};

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use cenote_dataset::{Segment, Snapshot};
use cenote_format::{Column, Result};
use datafusion::{
    catalog::{Session, TableProvider},
    common::{DFSchema, tree_node::TreeNode},
    logical_expr::{Expr, TableProviderFilterPushDown, TableType, expr_rewriter::unnormalize_col},
    physical_plan::ExecutionPlan,
    prelude::SessionContext,
};

pub(crate) use self::exec::ScanExec;
use self::exec::{LARGE_CELL_BYTES, Predicate, Scan};
use crate::{
    engine,
    error::{DfResult, Plainly, carried},
    functions,
    syntax::ID,
    types::{self, open},
};

/// A batch ends at this many rows, or at about this many bytes.
const BATCH_ROWS: u64 = 8192;
const BATCH_BYTES: u64 = 16 << 20;
/// On a cluster, a small table is cut finer, so that each partition has about this many batches.
const LEAST_BATCHES: u64 = 4;

/// Makes a snapshot a table of your own DataFusion context, for DataFusion's own SQL.
///
/// Its first column is `_id`. Numbers, labels (as class numbers), timestamps, text and bytes have
/// their usual Arrow types, and 16-bit floats are widened to 32 bits. A vector is a list. Any other
/// tensor is a struct of `dtype`, `shape`, `codec` and `data`, which holds little-endian elements or
/// the encoded file. A sequence is a list of its items. Filters, projections and limits are pushed down.
/// [`register_functions`](crate::register_functions) adds functions on these types.
///
/// ```
/// use cenote_dataset::Snapshot;
/// use cenote_format::{Column, DType, Schema, Value};
/// use cenote_tql::datafusion::prelude::SessionContext;
///
/// # cenote_store::block_on(async {
/// let schema = Schema::new([Column::scalar("score", DType::F32)])?;
/// let rows = [0.2f32, 0.9].map(|score| vec![Value::from(score)]);
/// let snapshot = Snapshot::from_rows(cenote_store::Store::memory(), schema, rows).await?;
///
/// let context = SessionContext::new();
/// cenote_tql::register(&context, "scores", snapshot)?;
/// assert_eq!(context.sql("SELECT _id FROM scores WHERE score > 0.5").await?.count().await?, 1);
/// # Ok::<(), Box<dyn std::error::Error + Send + Sync>>(()) }).unwrap();
/// ```
pub fn register(context: &SessionContext, name: &str, snapshot: Snapshot) -> Result<()> {
    context.register_table(name, Arc::new(Table::new(snapshot, |_| true))).map(drop).plainly()
}

/// `_id`, then some columns of a snapshot.
#[derive(Clone)]
pub(crate) struct Table {
    snapshot: Snapshot,
    columns: Arc<[Column]>,
    schema: SchemaRef,
}

impl Table {
    /// The columns that a plan holds by value. It refers to the others by `_id`.
    pub(crate) fn light(snapshot: Snapshot) -> Self {
        Self::new(snapshot, types::is_light)
    }

    fn new(snapshot: Snapshot, keep: fn(&Column) -> bool) -> Self {
        let columns: Arc<[Column]> =
            snapshot.schema().columns().iter().filter(|column| keep(column)).cloned().collect();
        let fields =
            columns.iter().map(|column| Field::new(column.name(), open::data_type(column), true));
        let fields: Vec<_> =
            [Field::new(ID, DataType::Int64, false)].into_iter().chain(fields).collect();
        Self { snapshot, columns, schema: Arc::new(Schema::new(fields)) }
    }

    /// The stored column at a place of the schema, unless that is `_id`.
    fn column(&self, at: usize) -> Option<&Column> {
        self.columns.get(at.checked_sub(1)?)
    }

    /// About how many bytes a cell has, at a place of the schema and in these rows.
    fn cell_bytes(&self, at: usize, segments: &[Segment]) -> u64 {
        let Some(column) = self.column(at).filter(|column| !column.is_scalar()) else { return 8 };
        let bytes: u64 = segments.iter().filter_map(|rows| rows.size(column.name()).ok()).sum();
        bytes / segments.iter().map(Segment::len).sum::<u64>().max(1)
    }

    /// Whether a filter reads only small cells and cannot fail. The others keep their written order,
    /// in which one may guard the next.
    fn may_go_first(&self, filter: &Expr, segments: &[Segment]) -> bool {
        let is_safe = |part: &Expr| match part {
            Expr::Column(column) => (self.schema.index_of(&column.name))
                .is_ok_and(|at| self.cell_bytes(at, segments) < LARGE_CELL_BYTES),
            Expr::BinaryExpr(node) => node.op.is_logic_operator() || node.op.negate().is_some(),
            Expr::Literal(..) | Expr::InList(_) | Expr::Between(_) | Expr::Not(_) => true,
            Expr::IsNull(_) | Expr::IsNotNull(_) => true,
            _ => functions::recoded(part).is_some(),
        };
        filter.exists(|part| Ok(!is_safe(part))).is_ok_and(|is_unsafe| !is_unsafe)
    }

    fn predicate(&self, filter: &Expr, session: &dyn Session) -> DfResult<Predicate> {
        let filter = unnormalize_col(filter.clone());
        let mut columns = filter
            .column_refs()
            .iter()
            .map(|column| self.schema.index_of(&column.name))
            .collect::<Result<Vec<_>, _>>()?;
        columns.sort_unstable();
        let schema = Arc::new(self.schema.project(&columns)?);
        let expr = session.create_physical_expr(filter, &DFSchema::try_from(schema.clone())?)?;
        Ok(Predicate { expr, columns, schema })
    }

    /// Cuts segments into the rows of one batch each.
    fn pieces(
        segments: Vec<Segment>,
        columns: &[&str],
        (most_rows, bytes): (u64, u64),
    ) -> Result<Vec<Segment>> {
        let mut pieces = Vec::new();
        for segment in segments {
            let length = segment.len();
            for start in (0..length).step_by(most_rows as usize) {
                let piece = segment.slice(start..length.min(start + most_rows));
                let sizes = columns.iter().map(|name| piece.size(name));
                let parts = sizes.sum::<Result<u64>>()?.div_ceil(bytes).max(1);
                let (length, rows) = (piece.len(), piece.len().div_ceil(parts));
                pieces.extend(
                    (0..length)
                        .step_by(rows as usize)
                        .map(|start| piece.slice(start..length.min(start + rows))),
                );
            }
        }
        Ok(pieces)
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a snapshot of {} rows", self.snapshot.len())
    }
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DfResult<Vec<TableProviderFilterPushDown>> {
        let needs_plan = |expr: &Expr| {
            Ok(matches!(
                expr,
                Expr::ScalarSubquery(_)
                    | Expr::InSubquery(_)
                    | Expr::Exists(_)
                    | Expr::SetComparison(_)
                    | Expr::OuterReferenceColumn(..)
            ))
        };
        let support = |filter: &&Expr| match filter.exists(needs_plan)? {
            true => Ok(TableProviderFilterPushDown::Unsupported),
            false => Ok(TableProviderFilterPushDown::Exact),
        };
        filters.iter().map(support).collect()
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        let projection =
            projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let filtered = filters.iter().flat_map(Expr::column_refs);
        let filtered = filtered.filter_map(|column| self.schema.index_of(&column.name).ok());
        let used: BTreeSet<usize> = filtered.chain(projection.iter().copied()).collect();
        let names: Vec<_> =
            used.iter().filter_map(|&at| self.column(at)).map(Column::name).collect();
        let segments = self.snapshot.segments(&names).await.map_err(carried)?;
        let mut filters: Vec<&Expr> = filters.iter().collect();
        filters.sort_by_cached_key(|filter| !self.may_go_first(filter, &segments));
        let predicates: Vec<_> = filters
            .into_iter()
            .map(|filter| self.predicate(filter, session))
            .collect::<DfResult<_>>()?;
        let segments = prune::keep(self, segments, &predicates)?;
        let bytes =
            engine::batch_bytes(session.runtime_env(), session.config_options(), BATCH_BYTES);
        let partitions = session.config().target_partitions();
        let is_spread = engine::is_spread(session.config());
        let share = segments.iter().map(Segment::len).sum::<u64>() / partitions as u64;
        let rows =
            if is_spread { (share / LEAST_BATCHES).clamp(1, BATCH_ROWS) } else { BATCH_ROWS };
        let pieces = Self::pieces(segments, &names, (rows, bytes)).map_err(carried)?;
        let pieces = prune::keep(self, pieces, &predicates)?;
        let scan = Scan {
            schema: Arc::new(self.schema.project(&projection)?),
            table: self.clone(),
            projection,
            predicates,
            pieces,
            is_spread,
        };
        Ok(Arc::new(ScanExec::new(Arc::new(scan), partitions, limit)))
    }
}
