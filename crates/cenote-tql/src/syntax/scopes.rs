//! Keeps a subquery's names in their own scope.
//!
//! Where two tables of a subquery have a name, as after `USING`, DataFusion's planner takes it for a
//! column of the outer query. So each bare name in a subquery gets an operator, whose planner is
//! shown both what the name was taken for and the subquery's columns.

use std::ops::ControlFlow;

use datafusion::{
    common::{Column, DFSchema, Location, Span},
    logical_expr::{
        self,
        planner::{ExprPlanner, PlannerResult, RawBinaryExpr},
    },
};
use sqlparser::ast::{BinaryOperator, Expr, Query, Value, VisitorMut};

use crate::error::DfResult;

/// No token of TQL gives it.
const OPERATOR: &str = "\u{1}name";

/// Gives the bare names of all subqueries the operator that [`NearestScope`] plans.
pub(crate) fn mark_bare_names(query: &mut Query) {
    _ = super::walk::edit(query, &mut Marker { depth: 0 });
}

struct Marker {
    depth: usize,
}

impl VisitorMut for Marker {
    type Break = cenote_format::Error;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        if self.depth > 1 && matches!(expr, Expr::Identifier(_)) {
            let left = Box::new(std::mem::replace(expr, Expr::value(Value::Null)));
            let op = BinaryOperator::Custom(OPERATOR.to_owned());
            *expr = Expr::BinaryOp { left, op, right: Box::new(Expr::value(Value::Null)) };
        }
        ControlFlow::Continue(())
    }
}

#[derive(Debug)]
pub(crate) struct NearestScope;

impl ExprPlanner for NearestScope {
    fn plan_binary_op(
        &self,
        node: RawBinaryExpr,
        schema: &DFSchema,
    ) -> DfResult<PlannerResult<RawBinaryExpr>> {
        if !matches!(&node.op, BinaryOperator::Custom(name) if name == OPERATOR) {
            return Ok(PlannerResult::Original(node));
        }
        let logical_expr::Expr::OuterReferenceColumn(field, mut column) = node.left else {
            return Ok(PlannerResult::Planned(node.left));
        };
        if schema.has_column_with_unqualified_name(&column.name) {
            return Ok(PlannerResult::Planned(Column::new_unqualified(column.name).into()));
        }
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
