//! Subqueries inside expressions, and their references to the rows around them.

use std::sync::Arc;

use arrow::datatypes::DataType;
use cenote_format::{Error, Result};
use datafusion::{
    common::{
        Column, Spans,
        tree_node::{Transformed, TreeNode},
    },
    logical_expr::{
        Expr, Operator, Subquery,
        expr::{Exists, InSubquery, SetComparison},
        lit,
    },
};

use super::{Lowering, Relation, expr::Scope, join::equal_keys};
use crate::{
    error::{Plainly, not_yet},
    functions::{self, comparable_by, single},
    types::Typed,
};

impl Lowering {
    pub(super) fn subquery_expr(&mut self, expr: &Expr, scope: &Scope) -> Result<Typed> {
        let boolean = |expr| Ok(Typed::plain(expr, DataType::Boolean));
        match expr {
            Expr::OuterReferenceColumn(_, column) => self.outer_column(column),
            Expr::ScalarSubquery(subquery) => {
                let (rows, value) = self.single_column(subquery, scope)?;
                let value = functions::payload(value);
                Ok(value.with_expr(Expr::ScalarSubquery(self.subquery(rows, value.expr.clone())?)))
            }
            Expr::Exists(Exists { subquery, negated }) => {
                let rows = self.inner_rows(subquery, scope)?;
                boolean(Expr::Exists(Exists::new(self.subquery(rows, lit(1))?, *negated)))
            }
            Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
                let (rows, item) = self.single_column(subquery, scope)?;
                let value = self.bind(expr, scope)?;
                let (value, item) =
                    equal_keys(single(value, "IN (SELECT …)")?, single(item, "IN (SELECT …)")?)?;
                boolean(Expr::InSubquery(InSubquery::new(
                    value.into(),
                    self.subquery(rows, item)?,
                    *negated,
                )))
            }
            Expr::SetComparison(SetComparison { expr, subquery, op, quantifier }) => {
                let (rows, item) = self.single_column(subquery, scope)?;
                let (value, op): (_, Operator) = (self.bind(expr, scope)?, *op);
                let (value, item) =
                    comparable_by(single(value, "ANY or ALL")?, op, single(item, "ANY or ALL")?)?;
                let subquery = self.subquery(rows, item.expr)?;
                boolean(Expr::SetComparison(SetComparison::new(
                    value.expr.into(),
                    subquery,
                    op,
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
        Ok(Subquery {
            outer_ref_columns: plan.all_out_ref_exprs(),
            subquery: Arc::new(plan),
            spans: Spans::new(),
        })
    }

    fn outer_column(&mut self, column: &Column) -> Result<Typed> {
        let found = self
            .outer
            .iter()
            .rev()
            .find_map(|scope| Some((scope, scope.names.maybe_index_of_column(column)?)));
        let Some((scope, at)) = found else {
            return Err(not_yet(format!(
                "using {:?} of one table in another after FROM (write UNNEST after SELECT)",
                column.name
            )));
        };
        let (value, schemas) = (scope.columns[at].clone(), scope.lowered.clone());
        let outward = value.expr.clone().transform_up(|expr| {
            let field = |column| {
                schemas.iter().find_map(|schema| {
                    Some(schema.field(schema.maybe_index_of_column(column)?).clone())
                })
            };
            let outer = expr.try_as_col().and_then(|column| {
                Some(Expr::OuterReferenceColumn(field(column)?, column.clone()))
            });
            Ok(outer.map_or_else(|| Transformed::no(expr), Transformed::yes))
        });
        Ok(self.used(value).with_expr(outward.plainly()?.data))
    }
}
