//! The limit on a query's size with its named queries written out, which can double it at each one.

use std::{collections::HashMap, ops::ControlFlow};

use cenote_format::{Error, Result};
use sqlparser::ast::{Query, Select, TableFactor, Visit, Visitor};

/// The nodes of a plan. Each use of a named query or a saved view counts anew.
const MAX_STEPS: usize = 2500;

pub(crate) fn check_steps(steps: usize) -> Result<()> {
    match steps > MAX_STEPS {
        true => Err(Error::invalid(format!(
            "the query's plan has more than {MAX_STEPS} steps, which is the limit; each use of a \
             named query or a view counts anew, so materialize what is used often"
        ))),
        false => Ok(()),
    }
}

/// Counts only tables and `SELECT`s, before DataFusion walks them. The lowering counts the rest.
pub(super) fn check(query: &Query) -> Result<()> {
    query.visit(&mut Counter::default()).break_value().map_or(Ok(()), Err)
}

#[derive(Default)]
struct Counter {
    steps: usize,
    /// For each open query, the steps before it, and its named queries that are still to come.
    open: Vec<(usize, Vec<String>)>,
    /// The steps of the largest query of each name.
    named: HashMap<String, usize>,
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

    fn pre_visit_select(&mut self, _: &Select) -> ControlFlow<Error> {
        self.add(1)
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table { name, .. } = table else { return self.add(1) };
        let name = name.0.first().and_then(|part| part.as_ident());
        self.add(1 + name.and_then(|name| self.named.get(&name.value)).unwrap_or(&0))
    }
}
