//! Takes the reads out of expressions, as steps that each append a column to a batch.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::{
    catalog::Session,
    common::{
        Column, DFSchema,
        tree_node::{Transformed, TreeNode},
    },
    logical_expr::{Case, Expr, simplify::SimplifyContext},
    optimizer::simplify_expressions::ExprSimplifier,
    physical_expr::PhysicalExpr,
};

use super::run::reads_arrays;
use crate::{error::DfResult, functions::Call, lower::reads, sources::Slot};

#[derive(Debug)]
pub(super) struct Step {
    /// What it reads. With none, it marks the rows where its one argument is true.
    pub(super) call: Option<Call>,
    pub(super) args: Vec<Arc<dyn PhysicalExpr>>,
    /// The column that marks the rows that it is for, unless they are all.
    pub(super) within: Option<usize>,
    pub(super) field: FieldRef,
    /// The column that it reads, if that is known, for `EXPLAIN`.
    pub(super) slot: Option<Slot>,
    /// If it reads whole arrays of that column: the rows' ids, and what finds neighbours among them.
    pub(super) runs: Option<(Arc<dyn PhysicalExpr>, Slot)>,
}

pub(super) struct Compiler<'a> {
    session: &'a dyn Session,
    /// The input's columns, then the steps'.
    schema: DFSchema,
    pub(super) steps: Vec<Step>,
    /// Each read so far, with the rows that it is for and its column.
    seen: Vec<(Expr, Option<usize>, Expr)>,
}

impl<'a> Compiler<'a> {
    pub(super) fn new(input: &DFSchema, session: &'a dyn Session) -> Self {
        Self { session, schema: input.clone(), steps: Vec::new(), seen: Vec::new() }
    }

    /// What computes an expression once the steps have run.
    pub(super) fn output(&mut self, expr: &Expr) -> DfResult<Arc<dyn PhysicalExpr>> {
        let without_reads = self.lift(expr.clone(), &[])?;
        self.physical(&without_reads)
    }

    fn physical(&self, expr: &Expr) -> DfResult<Arc<dyn PhysicalExpr>> {
        let started = self.session.execution_props().query_execution_start_time;
        let context = SimplifyContext::builder()
            .with_schema(Arc::new(self.schema.clone()))
            .with_query_execution_start_time(started);
        let simple = ExprSimplifier::new(context.build()).simplify(expr.clone())?;
        self.session.create_physical_expr(simple, &self.schema)
    }

    /// Replaces each read with its column. The expression is needed only for the rows that the last
    /// of `marks` marks, and each of those marks a part of the one before.
    fn lift(&mut self, expr: Expr, marks: &[usize]) -> DfResult<Expr> {
        let expr = match expr {
            expr if !reads(&expr) => return Ok(expr),
            Expr::Case(case) if case.expr.is_none() => return self.case(case, marks),
            expr => expr.map_children(|child| self.lift(child, marks).map(Transformed::yes))?.data,
        };
        let (Some(call), Expr::ScalarFunction(function)) =
            (Call::of(&expr).filter(|call| call.reads.is_some()), &expr)
        else {
            return Ok(expr);
        };
        let covers = |within: &Option<usize>| within.is_none_or(|mark| marks.contains(&mark));
        let earlier = self.seen.iter().find(|(own, within, _)| *own == expr && covers(within));
        if let Some((_, _, column)) = earlier {
            return Ok(column.clone());
        }
        let (cell, within) = (function.args.first(), marks.last().copied());
        let runs = match cell.and_then(Call::reference) {
            Some((slot, id)) if reads_arrays(call) && within.is_none() => {
                Some((self.physical(id)?, slot))
            }
            _ => None,
        };
        let step = self.step(&function.args, call.data_type.clone(), within)?;
        let slot = cell.and_then(Call::slot_of);
        let column = self.push(Step { call: Some(call.clone()), slot, runs, ..step })?;
        self.seen.push((expr, within, column.clone()));
        Ok(column)
    }

    /// Each part of a `CASE` reads only for the rows that reach it. On others it might even fail.
    fn case(&mut self, case: Case, marks: &[usize]) -> DfResult<Expr> {
        let (mut open, mut branches) = (marks.to_vec(), Vec::new());
        for (when, then) in case.when_then_expr {
            let when = self.lift(*when, &open)?;
            let (taken, mark) = self.mark(when, &open)?;
            let then = self.lift(*then, &[&open[..], &[mark]].concat())?;
            open.push(self.mark(!taken.clone(), &open)?.1);
            branches.push((taken.into(), then.into()));
        }
        let otherwise = case.else_expr.map(|otherwise| self.lift(*otherwise, &open)).transpose()?;
        Ok(Expr::Case(Case::new(None, branches, otherwise.map(Box::new))))
    }

    /// The column that marks those of these rows where a condition is true, and its place.
    fn mark(&mut self, condition: Expr, marks: &[usize]) -> DfResult<(Expr, usize)> {
        let step = self.step(&[condition], DataType::Boolean, marks.last().copied())?;
        Ok((self.push(step)?, self.schema.fields().len() - 1))
    }

    fn step(&self, args: &[Expr], data_type: DataType, within: Option<usize>) -> DfResult<Step> {
        let args = args.iter().map(|arg| self.physical(arg)).collect::<DfResult<_>>()?;
        let field = Arc::new(Field::new(format!("read\0{}", self.steps.len()), data_type, true));
        Ok(Step { call: None, args, within, field, slot: None, runs: None })
    }

    fn push(&mut self, step: Step) -> DfResult<Expr> {
        let added = DFSchema::try_from(Schema::new([step.field.clone()]))?;
        let column = Expr::Column(Column::from_name(step.field.name()));
        self.schema = self.schema.join(&added)?;
        self.steps.push(step);
        Ok(column)
    }
}
