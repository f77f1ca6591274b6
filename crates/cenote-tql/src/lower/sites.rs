//! Numbers the calls of `RANDOM()` and the uses of `SAMPLE BY`, so that each draws on its own.

use std::{collections::HashMap, ops::Range, sync::Arc};

use cenote_format::Result;
use datafusion::logical_expr::LogicalPlan;

use super::{Lowering, Relation};

#[derive(Default)]
pub(super) struct Sites {
    count: u64,
    /// Every number that has been given, in turn.
    given: Vec<u64>,
    /// Which of those each table got, by the address of its plan.
    tables: HashMap<usize, Range<usize>>,
    /// Those that are still to be given again.
    again: Range<usize>,
}

impl Sites {
    pub(super) fn next(&mut self) -> u64 {
        let site = self.again.next().map(|at| self.given[at]).unwrap_or_else(|| {
            self.count += 1;
            self.count
        });
        self.given.push(site);
        site
    }
}

impl Lowering {
    /// All uses of a named query share one plan, and get the same numbers, and so the same rows.
    pub(super) fn named(&mut self, plan: &Arc<LogicalPlan>) -> Result<Relation> {
        let (address, start) = (Arc::as_ptr(plan).addr(), self.sites.given.len());
        if let Some(earlier) =
            self.sites.tables.get(&address).filter(|_| self.sites.again.is_empty())
        {
            self.sites.again = earlier.clone();
        }
        let rows = self.relation(plan)?;
        self.sites.tables.insert(address, start..self.sites.given.len());
        Ok(rows)
    }
}
