//! Keeps joins within the memory limit.
//!
//! DataFusion's hash join holds one side whole and cannot spill. Where that side may not fit, the
//! join becomes a merge of both sides sorted, which can.

use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::{
    common::tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    config::ConfigOptions,
    physical_expr::expressions::Column,
    physical_optimizer::{PhysicalOptimizerRule, optimizer::PhysicalOptimizer},
    physical_plan::{
        ExecutionPlan, StatisticsArgs,
        aggregates::AggregateExec,
        joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec},
        projection::ProjectionExec,
        unnest::UnnestExec,
        work_table::WorkTableExec,
    },
};

use super::{
    Plan, cases::PushProjections, constants::ForgetConstants, loops::GuardLoopJoins,
    sort::SortInMemory, spread::SpreadJoins, uniqueness::ForgetUniqueness, windows::AwaitNullKeys,
};
use crate::{error::DfResult, scan::ScanExec};

/// What a hash table takes for each row, beside the row.
const TABLE_BYTES: u64 = 32;
/// The size of a value of varying length that no scan tells of.
const GUESSED_BYTES: u64 = 64;
/// The rows that `UNNEST` is taken to make of each.
const GUESSED_ITEMS: u64 = 16;

/// DataFusion's rules, and ours among them.
pub(super) fn rules(
    limit: u64,
    is_spread: bool,
) -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    // It finds a filter's columns by their names, which two sides of a join may share. The logical
    // rule has moved what can be moved.
    rules.retain(|rule| !rule.name().starts_with("FilterPushdown"));
    for rule in rules.iter_mut().filter(|rule| rule.name() == PushProjections.name()) {
        *rule = Arc::new(PushProjections);
    }
    // Once the sides are chosen, and before sorts are added for the nodes that need them.
    let chosen = rules.iter().position(|rule| rule.name() == "join_selection");
    let chosen = chosen.map_or(0, |at| at + 1);
    rules.insert(chosen, Arc::new(ForgetUniqueness));
    rules.insert(chosen, Arc::new(ForgetConstants));
    rules.insert(chosen, Arc::new(MergeLargeJoins { limit }));
    rules.insert(rules.len() - 1, Arc::new(AwaitNullKeys));
    if is_spread {
        rules.insert(chosen, Arc::new(SpreadJoins::Partition));
        rules.insert(rules.len() - 1, Arc::new(SpreadJoins::Gather));
    }
    rules.insert(rules.len() - 1, Arc::new(GuardLoopJoins));
    if !is_spread {
        rules.push(Arc::new(SortInMemory { limit }));
    }
    rules
}

#[derive(Debug)]
struct MergeLargeJoins {
    limit: u64,
}

impl PhysicalOptimizerRule for MergeLargeJoins {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> DfResult<Plan> {
        // All the hash tables of a plan may be alive at once, beside its sorts.
        let mut room = self.limit / 4;
        let merged = plan.transform_up(|plan| {
            // Only the hash join knows the NULLs of NOT IN.
            let Some(join) = plan.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware)
            else {
                return Ok(Transformed::no(plan));
            };
            let row = width(join.left())? * 2 + TABLE_BYTES;
            match room.checked_sub(rows(join.left()).saturating_mul(row)) {
                Some(rest) => room = rest,
                None => return merge(join).map(Transformed::yes),
            }
            Ok(Transformed::no(plan))
        });
        Ok(merged?.data)
    }

    fn name(&self) -> &str {
        "merge_large_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn merge(join: &HashJoinExec) -> DfResult<Plan> {
    let merge = Arc::new(SortMergeJoinExec::try_new(
        join.left().clone(),
        join.right().clone(),
        join.on().to_vec(),
        join.filter().cloned(),
        *join.join_type(),
        vec![SortOptions::default(); join.on().len()],
        join.null_equality(),
    )?);
    let Some(projection) = &join.projection else { return Ok(merge) };
    let schema = merge.schema();
    let column = |&at: &usize| {
        let name = schema.field(at).name();
        (Arc::new(Column::new(name, at)) as _, name.clone())
    };
    Ok(Arc::new(ProjectionExec::try_new(projection.iter().map(column), merge)?))
}

/// About how many rows a plan gives, if every filter passes all. It is `u64::MAX` where unknown.
fn rows(plan: &Plan) -> u64 {
    let inputs = plan.children().into_iter().map(rows);
    let rows = if plan.is::<WorkTableExec>() {
        // One round of a recursive query, which is held in memory as it is.
        1
    } else if plan.children().is_empty() {
        let known = plan.statistics_from_inputs(&[], &StatisticsArgs::new()).ok();
        known.and_then(|known| Some(*known.num_rows.get_value()? as u64)).unwrap_or(u64::MAX)
    } else if plan.is::<CrossJoinExec>() || plan.is::<NestedLoopJoinExec>() {
        inputs.fold(1, u64::saturating_mul)
    } else if plan.is::<UnnestExec>() {
        inputs.fold(GUESSED_ITEMS, u64::saturating_mul)
    } else if plan.downcast_ref::<AggregateExec>().is_some_and(|all| all.group_expr().is_empty()) {
        1
    } else {
        inputs.fold(0, u64::saturating_add)
    };
    plan.fetch().map_or(rows, |fetch| rows.min(fetch as u64))
}

/// About how many bytes a row has. A value of varying length counts as the widest that is scanned.
fn width(plan: &Plan) -> DfResult<u64> {
    let mut widest = GUESSED_BYTES;
    plan.apply(|node| {
        widest = widest.max(node.downcast_ref::<ScanExec>().map_or(0, ScanExec::widest_cell));
        Ok(TreeNodeRecursion::Continue)
    })?;
    let schema = plan.schema();
    let widths = schema.fields().iter().map(|field| field.data_type().primitive_width());
    Ok(widths.map(|width| width.map_or(widest, |width| width as u64)).sum())
}
