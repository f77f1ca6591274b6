//! Subqueries inside expressions, and their references to the rows around them.

use std::sync::Arc;

use arrow::datatypes::DataType;
use cenote_format::{Error, Result};
use datafusion::{
    common::{
        Column, DFSchemaRef, Spans,
        tree_node::{Transformed, TreeNode},
    },
    logical_expr::{
        Expr, LogicalPlan, Subquery,
        expr::{Exists, InSubquery, SetComparison},
        lit,
    },
};

use super::{Lowering, Relation, expr::Scope, join::equal_keys, kernel::opaque};
use crate::{
    error::{Plainly, not_yet},
    functions::{Comparison, comparable_by, payload, single},
    syntax::scopes::was_bare,
    types::Typed,
};

fn boolean(expr: Expr) -> Result<Typed> {
    Ok(Typed::plain(expr, DataType::Boolean))
}

pub(super) fn subquery_of(plan: LogicalPlan) -> Subquery {
    Subquery {
        outer_ref_columns: plan.all_out_ref_exprs(),
        subquery: Arc::new(plan),
        spans: Spans::new(),
    }
}

impl Lowering {
    pub(super) fn subquery_expr(&mut self, expr: &Expr, scope: &Scope) -> Result<Typed> {
        match expr {
            Expr::OuterReferenceColumn(_, column) => self.outer_column(column),
            Expr::ScalarSubquery(subquery) => {
                let (rows, value) = self.single_column(subquery, scope)?;
                let value = payload(value);
                if !rows.plan.all_out_ref_exprs().is_empty() {
                    let subquery = self.subquery(rows, value.expr.clone())?;
                    return Ok(value.with_expr(Expr::ScalarSubquery(subquery)));
                }
                // There may be no row, which DataFusion forgets if the item is never NULL. Inside,
                // this is folded away if the item is constant; outside, a fetch parts it from the subquery.
                let nullable = |expr| opaque(expr, value.data_type.clone());
                let subquery = self.subquery(rows, nullable(value.expr.clone()))?;
                Ok(value.with_expr(nullable(Expr::ScalarSubquery(subquery))))
            }
            Expr::Exists(Exists { subquery, negated }) => {
                let rows = self.inner_rows(subquery, scope)?;
                boolean(Expr::Exists(Exists::new(self.subquery(rows, lit(1))?, *negated)))
            }
            Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
                let (rows, item) = self.single_column(subquery, scope)?;
                let value = single(self.bind(expr, scope)?, "IN (SELECT …)")?;
                self.check_meaning(&value, Comparison::Equality, &item)?;
                let (value, item) = equal_keys(value, single(item, "IN (SELECT …)")?)?;
                let subquery = self.subquery(rows, item)?;
                boolean(Expr::InSubquery(InSubquery::new(value.into(), subquery, *negated)))
            }
            Expr::SetComparison(SetComparison { expr, subquery, op, quantifier }) => {
                let (rows, item) = self.single_column(subquery, scope)?;
                let value = single(self.bind(expr, scope)?, "ANY or ALL")?;
                self.check_operands(&value, *op, &item)?;
                let (value, item) = comparable_by(value, *op, single(item, "ANY or ALL")?)?;
                let subquery = self.subquery(rows, item.expr)?;
                boolean(Expr::SetComparison(SetComparison::new(
                    value.expr.into(),
                    subquery,
                    *op,
                    *quantifier,
                )))
            }
            _ => Err(not_yet("this form of subquery")),
        }
    }

    fn inner_rows(&mut self, subquery: &Subquery, scope: &Scope) -> Result<Relation> {
        self.outer.push(scope.clone());
        let rows = self.relation(&subquery.subquery);
        self.outer.pop();
        rows
    }

    fn single_column(&mut self, subquery: &Subquery, scope: &Scope) -> Result<(Relation, Typed)> {
        let rows = self.inner_rows(subquery, scope)?;
        match rows.columns.as_slice() {
            [value] => Ok((rows.clone(), value.clone())),
            columns => Err(Error::invalid(format!(
                "this subquery must give one column, not {}",
                columns.len()
            ))),
        }
    }

    fn subquery(&mut self, rows: Relation, value: Expr) -> Result<Subquery> {
        let plan = self.plan_of(rows, vec![value])?;
        Ok(subquery_of(plan))
    }

    fn outer_column(&mut self, column: &Column) -> Result<Typed> {
        let found = self
            .outer
            .iter()
            .rev()
            .find_map(|scope| Some((scope, scope.names.maybe_index_of_column(column)?)));
        let Some((scope, at)) = found else {
            let name = &column.name;
            return Err(Error::unsupported(format!(
                "a table after FROM cannot use {name:?} of another yet; write UNNEST after SELECT"
            )));
        };
        let has_name = |scope: &&Scope| scope.names.has_column_with_unqualified_name(&column.name);
        let nearest = self.outer.iter().rfind(has_name);
        if was_bare(column) && nearest.is_some_and(|nearest| !std::ptr::eq(nearest, scope)) {
            return Err(Error::invalid(format!(
                "several tables around this subquery have a column {:?}; put its table before it",
                column.name
            )));
        }
        let value = scope.columns[at].clone();
        let expr = outward(value.expr.clone(), &scope.lowered)?;
        Ok(self.used(value).with_expr(expr))
    }
}

/// An expression on plans of these schemas, as a subquery of theirs must write it.
fn outward(expr: Expr, schemas: &[DFSchemaRef]) -> Result<Expr> {
    let field = |column: &Column| {
        schemas
            .iter()
            .find_map(|schema| Some(schema.field(schema.maybe_index_of_column(column)?)))
            // DataFusion takes an `IN (SELECT …)` for never NULL if its value never is.
            .map(|field| Arc::new(field.as_ref().clone().with_nullable(true)))
    };
    let outward = expr.transform_up(|expr| {
        let outer = expr
            .try_as_col()
            .and_then(|column| Some(Expr::OuterReferenceColumn(field(column)?, column.clone())));
        Ok(outer.map_or_else(|| Transformed::no(expr), Transformed::yes))
    });
    Ok(outward.plainly()?.data)
}
