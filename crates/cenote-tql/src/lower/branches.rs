//! Lets what the branches of a `UNION` compute from stored cells wait until after it.

use cenote_format::Result;
use datafusion::{
    common::{
        ScalarValue,
        tree_node::{Transformed, TreeNode},
    },
    logical_expr::{Case, Expr, ExprSchemable, lit},
};

use super::{
    Relation,
    relation::{can_wait, reads},
};
use crate::{error::Plainly, types::Typed};

/// Each branch has a column for what every other needs.
const MAX_BRANCHES: usize = 16;

/// The columns that wait, and what is carried through the union for them.
#[derive(Default)]
pub(super) struct Waiting {
    /// Each column's place and type, with its expression in every branch.
    columns: Vec<(usize, Typed, Vec<Expr>)>,
    /// The branch that each comes from. It is NULL in the others.
    carried: Vec<(usize, Typed)>,
}

fn waits(expr: &Expr) -> bool {
    reads(expr) && can_wait(expr) && !expr.contains_outer()
}

impl Waiting {
    /// Takes those columns out of the branches' rows, and appends what is carried.
    pub(super) fn take(inputs: &[Relation], rows: &mut [Vec<Typed>]) -> Result<Self> {
        let mut waiting = Self::default();
        let width = rows.first().filter(|_| rows.len() <= MAX_BRANCHES).map_or(0, Vec::len);
        for at in 0..width {
            if !rows.iter().any(|row| waits(&row[at].expr)) {
                continue;
            }
            let (like, mut exprs) = (rows[0][at].clone(), Vec::new());
            for (branch, (input, row)) in inputs.iter().zip(&mut *rows).enumerate() {
                let value = std::mem::replace(&mut row[at], Typed::literal(false));
                if waits(&value.expr) {
                    let mut columns = Vec::from_iter(value.expr.column_refs());
                    columns.sort();
                    for column in columns.into_iter().cloned().map(Expr::Column) {
                        let data_type = column.get_type(input.plan.schema()).plainly()?;
                        waiting.carry(branch, Typed::plain(column, data_type));
                    }
                } else {
                    waiting.carry(branch, value.clone());
                }
                exprs.push(value.expr);
            }
            waiting.columns.push((at, like, exprs));
        }
        for (branch, row) in rows.iter_mut().enumerate() {
            for (own, value) in &waiting.carried {
                let null = ScalarValue::try_from(&value.data_type).plainly()?;
                row.push(if *own == branch { value.clone() } else { value.with_expr(lit(null)) });
            }
        }
        Ok(waiting)
    }

    fn carry(&mut self, branch: usize, value: Typed) {
        if self.place(branch, &value.expr).is_none() {
            self.carried.push((branch, value));
        }
    }

    fn place(&self, branch: usize, expr: &Expr) -> Option<usize> {
        self.carried.iter().position(|(own, value)| *own == branch && value.expr == *expr)
    }

    /// Undoes [`take`](Self::take) on the union's columns. `number` says which branch a row is from.
    pub(super) fn restore(self, columns: &mut Vec<Typed>, number: &Expr) -> Result<()> {
        let carried = columns.split_off(columns.len() - self.carried.len());
        for (at, like, exprs) in &self.columns {
            let arm = |(branch, expr): (usize, &Expr)| {
                let moved = expr.clone().transform_down(|part| {
                    let held = self.place(branch, &part).map(|at| carried[at].expr.clone());
                    Ok(held.map_or_else(|| Transformed::no(part), Transformed::yes))
                });
                Ok((
                    Box::new(number.clone().eq(lit(branch as i64))),
                    Box::new(moved.plainly()?.data),
                ))
            };
            let arms = exprs.iter().enumerate().map(arm).collect::<Result<_>>()?;
            columns[*at] = like.with_expr(Expr::Case(Case::new(None, arms, None)));
        }
        Ok(())
    }
}
