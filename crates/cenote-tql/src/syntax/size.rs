//! The limits on what takes long to plan: above all, on forms that double a query at each level.

use std::{collections::HashMap, ops::ControlFlow};

use cenote_format::{Error, Result};
use sqlparser::ast::{Expr, FunctionArguments, Query, Select, Spanned, TableFactor, Visitor};

use super::{mistake, prepare::function_name};

/// The nodes of a plan. Each use of a named query or a saved view counts anew.
const MAX_STEPS: usize = 2500;
/// Columns, calls, branches of `CASE` and weights. A plain list of values costs far less.
const MAX_TERMS: usize = 10_000;
/// Choices inside one another. DataFusion copies or walks the inner one twice for each.
const MAX_CHOICES: usize = 10;

pub(crate) fn check_steps(steps: usize) -> Result<()> {
    match steps > MAX_STEPS {
        true => Err(Error::invalid(format!(
            "the query's plan has more than {MAX_STEPS} steps, which is the limit; each use of a \
             named query or a view counts anew, so materialize what is used often"
        ))),
        false => Ok(()),
    }
}

/// Of the steps, it counts only tables and `SELECT`s, before DataFusion walks them. The lowering counts the rest.
pub(super) fn check(query: &Query) -> Result<()> {
    super::walk::read(query, &mut Counter::default())
}

#[derive(Default)]
struct Counter {
    steps: usize,
    /// For each open query, the steps before it, and its named queries that are still to come.
    open: Vec<(usize, Vec<String>)>,
    /// The steps of the largest query of each name.
    named: HashMap<String, usize>,
    terms: usize,
    /// For each open expression, the choices so far, and whether it is a `CASE`.
    choices: Vec<(usize, bool)>,
}

impl Counter {
    fn add(&mut self, steps: usize) -> ControlFlow<Error> {
        self.steps += steps;
        check_steps(self.steps).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

impl Visitor for Counter {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        let named = query.with.iter().flat_map(|with| &with.cte_tables).rev();
        self.open.push((self.steps, named.map(|named| named.alias.name.value.clone()).collect()));
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<Error> {
        let before = self.open.pop().map_or(0, |(before, _)| before);
        let Some(name) = self.open.last_mut().and_then(|(_, names)| names.pop()) else {
            return ControlFlow::Continue(());
        };
        let largest = self.named.entry(name).or_default();
        *largest = (std::mem::replace(&mut self.steps, before) - before).max(*largest);
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Error> {
        let (around, is_in_case) = self.choices.last().copied().unwrap_or_default();
        let (terms, is_choice) = match expr {
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => (1, false),
            Expr::Case { conditions, .. } => (conditions.len(), !is_in_case),
            Expr::Between { .. } => (1, true),
            Expr::Function(function) => match (function_name(function).as_str(), &function.args) {
                (
                    "coalesce" | "nvl" | "nvl2" | "ifnull" | "nullif",
                    FunctionArguments::List(list),
                ) => (list.args.len(), true),
                ("max_weight" | "sum_weight", FunctionArguments::List(list)) => {
                    (list.args.len() / 2, false)
                }
                _ => (1, false),
            },
            _ => (0, false),
        };
        self.terms += terms;
        self.choices.push((around + usize::from(is_choice), matches!(expr, Expr::Case { .. })));
        let excess = if self.terms > MAX_TERMS {
            format!("the query has more than {MAX_TERMS} columns, calls and conditions")
        } else if is_choice && around == MAX_CHOICES {
            format!(
                "more than {MAX_CHOICES} of CASE, COALESCE, NULLIF and BETWEEN are inside one another"
            )
        } else {
            return ControlFlow::Continue(());
        };
        ControlFlow::Break(mistake(expr.span().start, format!("{excess}, which is the limit")))
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<Error> {
        self.choices.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, _: &Select) -> ControlFlow<Error> {
        self.add(1)
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table { name, .. } = table else { return self.add(1) };
        let name = name.0.first().and_then(|part| part.as_ident());
        self.add(1 + name.and_then(|name| self.named.get(&name.value)).unwrap_or(&0))
    }
}
