//! Gives a name that several joined tables have its right meaning.
//!
//! DataFusion's planner takes such a name in a subquery for a column of the outer query, and refuses
//! it in `WHERE` even after `USING`. So bare names get an operator, whose planner is shown both what
//! the name was taken for and the columns in its scope.

use std::ops::ControlFlow;

use datafusion::{
    common::{Column, DFSchema, Location, Span},
    logical_expr::{
        self,
        planner::{ExprPlanner, PlannerResult, RawBinaryExpr},
    },
};
use sqlparser::ast::{
    BinaryOperator, Expr, JoinConstraint, JoinOperator, Query, Select, Value, VisitorMut,
};

use super::statement::single_name;
use crate::error::DfResult;

/// No token of TQL gives it.
const OPERATOR: &str = "\u{1}name";

/// Gives the bare names in subqueries, and those that `USING` lists, the operator of [`NearestScope`].
/// Its right side is the number of joins that are `USING` the name.
pub(crate) fn mark_bare_names(query: &mut Query) {
    _ = super::walk::edit(query, &mut Marker::default());
}

#[derive(Default)]
struct Marker {
    /// How many queries are open.
    depth: usize,
    /// For each open query and `SELECT`, the names after each of its `USING`s.
    shared: Vec<Vec<String>>,
}

impl VisitorMut for Marker {
    type Break = cenote_format::Error;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.depth += 1;
        self.shared.push(Vec::new());
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.depth -= 1;
        self.shared.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        let mut shared = Vec::new();
        for join in select.from.iter().flat_map(|table| &table.joins) {
            if let JoinOperator::Join(JoinConstraint::Using(names))
            | JoinOperator::Inner(JoinConstraint::Using(names))
            | JoinOperator::Left(JoinConstraint::Using(names))
            | JoinOperator::LeftOuter(JoinConstraint::Using(names)) = &join.join_operator
            {
                shared.extend(names.iter().flat_map(single_name).map(|name| name.value));
            }
        }
        self.shared.push(shared);
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<Self::Break> {
        self.shared.pop();
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        match expr {
            Expr::Identifier(name) => {
                let joins = self
                    .shared
                    .last()
                    .into_iter()
                    .flatten()
                    .filter(|shared| **shared == name.value);
                let joins = joins.count();
                if self.depth > 1 || joins > 0 {
                    let left = Box::new(Expr::Identifier(name.clone()));
                    let right = Box::new(Expr::value(Value::Number(joins.to_string(), false)));
                    *expr =
                        Expr::BinaryOp { left, op: BinaryOperator::Custom(OPERATOR.into()), right };
                }
            }
            // DataFusion takes a tuple only if it starts with a name or a value, and makes this of it.
            Expr::Tuple(values) if matches!(values.first(), Some(Expr::BinaryOp { op, .. }) if is_mark(op)) =>
            {
                *expr = Expr::Struct { values: std::mem::take(values), fields: Vec::new() };
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

fn is_mark(operator: &BinaryOperator) -> bool {
    matches!(operator, BinaryOperator::Custom(name) if name == OPERATOR)
}

#[derive(Debug)]
pub(crate) struct NearestScope;

impl ExprPlanner for NearestScope {
    fn plan_binary_op(
        &self,
        node: RawBinaryExpr,
        schema: &DFSchema,
    ) -> DfResult<PlannerResult<RawBinaryExpr>> {
        if !is_mark(&node.op) {
            return Ok(PlannerResult::Original(node));
        }
        let (logical_expr::Expr::Column(column)
        | logical_expr::Expr::OuterReferenceColumn(_, column)) = &node.left
        else {
            return Ok(PlannerResult::Planned(node.left));
        };
        let in_scope = schema.columns_with_unqualified_name(&column.name);
        let is_merged = |count: usize| node.right == logical_expr::lit(count as i64 - 1);
        match &in_scope[..] {
            [] => {}
            // `USING` is only in inner and left joins, where the first table's column stands for all.
            [first, _, ..] if is_merged(in_scope.len()) => {
                return Ok(PlannerResult::Planned(first.clone().into()));
            }
            _ if matches!(node.left, logical_expr::Expr::Column(_)) => {}
            _ => return Ok(PlannerResult::Planned(Column::new_unqualified(&column.name).into())),
        }
        let logical_expr::Expr::OuterReferenceColumn(field, mut column) = node.left else {
            return Ok(PlannerResult::Planned(node.left));
        };
        let nowhere = Location { line: 0, column: 0 };
        column.spans_mut().add_span(Span::new(nowhere, nowhere));
        Ok(PlannerResult::Planned(logical_expr::Expr::OuterReferenceColumn(field, column)))
    }
}

/// Whether a column of an outer query was written without its table. Only those have a span, which
/// takes no part in comparisons.
pub(crate) fn was_bare(outer_column: &Column) -> bool {
    outer_column.spans().first().is_some()
}
