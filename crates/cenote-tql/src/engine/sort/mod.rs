//! Sorts rows of numbers in memory, where they are sure to fit.
//!
//! DataFusion sorts each batch and merges them as rows of bytes, which lets it spill and is several
//! times slower.

mod exec;
mod order;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::{
    common::{
        ScalarValue,
        tree_node::{Transformed, TreeNode},
    },
    config::ConfigOptions,
    logical_expr::Operator,
    physical_expr::{
        PhysicalExpr,
        expressions::{BinaryExpr, Column, Literal},
        window::StandardWindowExpr,
    },
    physical_optimizer::PhysicalOptimizerRule,
    physical_plan::{
        ExecutionPlan, ExecutionPlanProperties, StatisticsArgs,
        coalesce_partitions::CoalescePartitionsExec,
        execution_plan::replace_children_if_necessary,
        filter::FilterExec,
        projection::ProjectionExec,
        sorts::{sort::SortExec, sort_preserving_merge::SortPreservingMergeExec},
        windows::{BoundedWindowAggExec, WindowUDFExpr},
    },
};

use self::exec::MemorySortExec;
use super::Plan;
use crate::{error::DfResult, scan::ScanExec};

/// The nodes with one input that never give more rows than they take.
const NO_MORE_ROWS: [&str; 13] = [
    "BoundedWindowAggExec",
    "CoalescePartitionsExec",
    "CooperativeExec",
    "FetchExec",
    "FilterExec",
    "ForgetExec",
    "GlobalLimitExec",
    "MemorySortExec",
    "ProjectionExec",
    "RepartitionExec",
    "SortExec",
    "SortPreservingMergeExec",
    "WindowAggExec",
];

#[derive(Debug)]
pub(super) struct SortInMemory {
    /// The session's memory limit.
    pub(super) limit: u64,
}

impl PhysicalOptimizerRule for SortInMemory {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> DfResult<Plan> {
        // All the sorts of a plan may be alive at once.
        let mut room = self.limit / 4;
        let replaced = plan.transform_up(|plan| {
            let new = if let Some(sort) = plan.downcast_ref::<SortExec>() {
                in_memory(sort, &mut room)
            } else if let Some(merge) = plan.downcast_ref::<SortPreservingMergeExec>() {
                as_one_sort(merge)
            } else {
                plan.downcast_ref::<FilterExec>().and_then(|filter| with_top_only(&plan, filter))
            };
            Ok(new.map_or(Transformed::no(plan), Transformed::yes))
        });
        Ok(replaced?.data)
    }

    fn name(&self) -> &str {
        "sort_in_memory"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn in_memory(sort: &SortExec, room: &mut u64) -> Option<Plan> {
    let (input, keys) = (sort.input().clone(), sort.expr().clone());
    let schema = input.schema();
    let is_key =
        |expr: &Arc<dyn PhysicalExpr>| expr.data_type(&schema).is_ok_and(|key| order::is_key(&key));
    let takes_all =
        sort.preserve_partitioning() || input.output_partitioning().partition_count() == 1;
    if sort.fetch().is_some() || !takes_all || !keys.iter().all(|key| is_key(&key.expr)) {
        return None;
    }
    let width = |data_type: &DataType| {
        data_type.primitive_width().or(order::is_key(data_type).then_some(1))
    };
    let row: usize =
        schema.fields().iter().map(|field| width(field.data_type())).sum::<Option<_>>()?;
    // The rows twice while they are joined, or once beside their words, entries and order.
    let bytes = row + row.max(16 * keys.len() + 20);
    let rows = most_rows(&input).filter(|rows| *rows <= u32::MAX.into())?;
    *room = room.checked_sub(rows * bytes as u64)?;
    let (properties, metrics) = (sort.properties().clone(), Default::default());
    Some(Arc::new(MemorySortExec { input, keys, top: None, properties, metrics }))
}

/// The most rows that a plan can give, if that is certain.
fn most_rows(plan: &Plan) -> Option<u64> {
    match plan.children()[..] {
        [] if plan.is::<ScanExec>() => {
            let known = plan.statistics_from_inputs(&[], &StatisticsArgs::new()).ok()?;
            Some(*known.num_rows.get_value()? as u64)
        }
        [input] if NO_MORE_ROWS.contains(&plan.name()) => most_rows(input),
        _ => None,
    }
}

/// One sort on all cores, in place of a merge of several.
fn as_one_sort(merge: &SortPreservingMergeExec) -> Option<Plan> {
    let sort = merge.input().downcast_ref::<MemorySortExec>()?;
    (merge.fetch().is_none() && *merge.expr() == sort.keys).then(|| {
        let input = Arc::new(CoalescePartitionsExec::new(sort.input.clone()));
        Arc::new(MemorySortExec { input, properties: merge.properties().clone(), ..sort.clone() })
            as Plan
    })
}

/// For a filter on the rank of a row in its group, drops most of the other rows in the sort below.
/// What stays is the start of each group, so its ranks are the same.
fn with_top_only(plan: &Plan, filter: &FilterExec) -> Option<Plan> {
    let test = filter.predicate().downcast_ref::<BinaryExpr>()?;
    let ScalarValue::UInt64(Some(rows @ 1..)) = test.right().downcast_ref::<Literal>()?.value()
    else {
        return None;
    };
    if !matches!(test.op(), Operator::Lt | Operator::LtEq | Operator::Eq) {
        return None;
    }
    let mut column = test.left().downcast_ref::<Column>()?.index();
    let (mut above, mut below) = (vec![plan], filter.input());
    while let Some(projection) = below.downcast_ref::<ProjectionExec>() {
        column = projection.expr()[column].expr.downcast_ref::<Column>()?.index();
        above.push(std::mem::replace(&mut below, projection.input()));
    }
    let window = below.downcast_ref::<BoundedWindowAggExec>()?;
    let ([rank], sort) = (window.window_expr(), window.input().downcast_ref::<MemorySortExec>()?)
    else {
        return None;
    };
    let function = rank.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr();
    let name = function.as_any().downcast_ref::<WindowUDFExpr>()?.fun().name();
    let (group, order) = (rank.partition_by(), rank.order_by());
    let sorts_for_it = sort.keys.len() > group.len()
        && group.iter().zip(sort.keys.iter()).all(|(key, sorted)| **key == *sorted.expr)
        && order.first() == Some(&sort.keys[group.len()]);
    if !matches!(name, "row_number" | "rank")
        || column != sort.input.schema().fields().len()
        || !sorts_for_it
    {
        return None;
    }
    let top = Some((group.len(), *rows as usize));
    let sort: Plan = Arc::new(MemorySortExec { top, ..sort.clone() });
    let mut nodes = above.into_iter().chain([below]).rev();
    nodes
        .try_fold(sort, |input, node| replace_children_if_necessary(node.clone(), vec![input]).ok())
}
