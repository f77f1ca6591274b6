//! Rebuilds a resolved plan as one that DataFusion can run.
//!
//! On the way each expression gets its TQL type, each relation gets keys that order its rows totally,
//! and each read of a stored cell is put off until a node needs its result. So a sort happens only
//! under a `LIMIT` and at the end, and pixels are read only for the rows that are left by then.

mod aggregate;
mod expr;
mod join;
mod relation;
mod sets;
mod subquery;

use std::{collections::BTreeSet, sync::Arc};

use arrow::datatypes::DataType;
use cenote_format::{Error, Result};
use datafusion::{
    common::{Column, TableReference},
    datasource::provider_as_source,
    logical_expr::{
        Distinct, Expr, Filter, Limit, LogicalPlan, LogicalPlanBuilder, Projection, SortExpr,
        TableScan, utils::split_conjunction,
    },
};

use self::{
    expr::Scope,
    relation::{Cost, cost},
};
pub(crate) use relation::{Relation, reads};

use self::relation::Key;
use crate::{
    error::{Plainly, not_yet},
    functions,
    scan::Table,
    sources::{Slot, Sources},
    syntax::{DATASET, ID, Prepared},
    types::{self, Origin, Typed},
};

pub(crate) struct Lowering {
    sources: Arc<Sources>,
    seed: u64,
    /// Makes every new column's name unique in the whole plan.
    names: usize,
    /// Calls of `RANDOM()` so far.
    sites: u64,
    /// The scopes around the subquery that is being lowered, outermost first.
    outer: Vec<Scope>,
    /// The recursive queries that are being lowered, with their rows so far.
    recursions: Vec<(String, Relation)>,
    pub(crate) findings: Findings,
}

/// What lowering learns about a query, beside its plan.
#[derive(Default)]
pub(crate) struct Findings {
    /// The columns of the open snapshot that it uses, and how often it names that snapshot.
    pub(crate) columns: BTreeSet<String>,
    pub(crate) scans: usize,
    pub(crate) warnings: Vec<String>,
}

impl Lowering {
    pub(crate) fn new(sources: Arc<Sources>, seed: u64) -> Self {
        Self {
            sources,
            seed,
            names: 0,
            sites: 0,
            outer: Vec::new(),
            recursions: Vec::new(),
            findings: Findings::default(),
        }
    }

    pub(crate) fn relation(&mut self, plan: &LogicalPlan) -> Result<Relation> {
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan),
            LogicalPlan::EmptyRelation(_) => Ok(Relation::new(plan.clone(), Vec::new())),
            LogicalPlan::SubqueryAlias(alias) => self.relation(&alias.input),
            LogicalPlan::Projection(projection) => self.projection(projection),
            LogicalPlan::Filter(filter) => self.filter(filter),
            LogicalPlan::Sort(sort) => {
                let (mut input, scope) = self.input(&sort.input)?;
                self.order_by(&mut input, &sort.expr, &scope).map(|()| input)
            }
            LogicalPlan::Limit(limit) => self.limit(limit),
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Window(window) => self.window(window),
            LogicalPlan::Distinct(Distinct::All(input)) => self.distinct(input),
            LogicalPlan::Distinct(Distinct::On(distinct)) => self.distinct_on(distinct),
            LogicalPlan::Union(_) => self.union(plan),
            LogicalPlan::Values(values) => self.values(values),
            LogicalPlan::Unnest(unnest) => self.unnest(unnest),
            LogicalPlan::RecursiveQuery(query) => self.recursion(query),
            _ => Err(not_yet("this form of query")),
        }
    }

    /// A node's input, and the scope of the node's expressions.
    fn input(&mut self, plan: &LogicalPlan) -> Result<(Relation, Scope)> {
        let relation = self.relation(plan)?;
        let scope = Scope::new(plan.schema().clone(), &[&relation]);
        Ok((relation, scope))
    }

    fn scan(&mut self, scan: &TableScan) -> Result<Relation> {
        let name = scan.table_name.table();
        let Some(number) = Prepared::snapshot_number(name) else {
            let rows = self.recursions.iter().rfind(|(own, _)| own.eq_ignore_ascii_case(name));
            return rows
                .map(|(_, rows)| rows.clone())
                .ok_or_else(|| Error::not_found(format!("no table {name:?}")));
        };
        self.findings.scans += usize::from(number == 0);
        let table = TableReference::bare(self.fresh(DATASET));
        let field = |name: &str| Expr::Column(Column::new(Some(table.clone()), name));
        let snapshot = self.sources.snapshots()[number].clone();
        let stored = |at: usize| {
            let origin = Origin { slot: Slot { snapshot: number, column: at }, id: field(ID) };
            match self.sources.planned_column(origin.slot) {
                column if types::is_light(&column) => {
                    Typed { origin: Some(origin), ..Typed::new(field(column.name()), column) }
                }
                column => functions::stored(origin, column),
            }
        };
        let id = Typed::plain(field(ID), DataType::Int64);
        let columns =
            (0..snapshot.schema().columns().len()).map(stored).chain([id.clone()]).collect();
        let source = provider_as_source(Arc::new(Table::light(snapshot)));
        let plan = LogicalPlanBuilder::scan(table.clone(), source, None)
            .and_then(LogicalPlanBuilder::build)
            .plainly()?;
        Ok(Relation {
            id: Some(field(ID)),
            order: vec![Key::ascending(id)],
            ..Relation::new(plan, columns)
        })
    }

    fn projection(&mut self, projection: &Projection) -> Result<Relation> {
        let (mut relation, scope) = self.input(&projection.input)?;
        self.select(&mut relation, &projection.expr, &scope).map(|()| relation)
    }

    /// Makes these expressions a relation's columns.
    fn select(&mut self, relation: &mut Relation, exprs: &[Expr], scope: &Scope) -> Result<()> {
        let mut columns = self.bind_all(exprs, scope)?;
        let due = columns
            .iter_mut()
            .filter(|column| column.origin.is_none() && !relation::can_wait(&column.expr));
        self.keep(relation, due.map(|column| &mut column.expr).collect())?;
        relation.columns = columns;
        Ok(())
    }

    fn filter(&mut self, filter: &Filter) -> Result<Relation> {
        let (mut relation, scope) = self.input(&filter.input)?;
        let conditions = self.conditions(&filter.predicate, &scope, "WHERE")?;
        self.restrict(&mut relation, conditions).map(|()| relation)
    }

    /// The parts of a condition that `AND` joins.
    fn conditions(&mut self, predicate: &Expr, scope: &Scope, place: &str) -> Result<Vec<Expr>> {
        let condition = |part| {
            Ok(functions::condition(self.predicate(part, scope, place == "WHERE")?, place)?.expr)
        };
        split_conjunction(predicate).into_iter().map(condition).collect()
    }

    /// Filters by conditions that read nothing, then by those that read shapes, then payloads.
    fn restrict(&mut self, relation: &mut Relation, mut conditions: Vec<Expr>) -> Result<()> {
        conditions.sort_by_cached_key(cost);
        let is_plain =
            |condition: &Expr| cost(condition) == Cost::Nothing && !condition.contains_outer();
        let (plain, others): (Vec<_>, Vec<_>) = conditions.into_iter().partition(is_plain);
        for mut condition in plain.into_iter().reduce(Expr::and).into_iter().chain(others) {
            self.force(relation, vec![&mut condition])?;
            relation.under_correlation(|rows| rows.extend(|plan| plan.filter(condition)))?;
        }
        Ok(())
    }

    /// Puts keys before those that order a relation, which then break the ties.
    fn order_by(
        &mut self,
        relation: &mut Relation,
        sorts: &[SortExpr],
        scope: &Scope,
    ) -> Result<()> {
        let keys = self.keys(relation, sorts, scope)?;
        relation.order.splice(0..0, keys);
        Ok(())
    }

    /// Sort keys, as columns of a relation.
    fn keys(
        &mut self,
        relation: &mut Relation,
        sorts: &[SortExpr],
        scope: &Scope,
    ) -> Result<Vec<Key>> {
        let mut keys = Vec::new();
        for sort in sorts {
            let value = self.bind(&sort.expr, scope)?;
            expr::check_ordered(&value)?;
            keys.push(Key {
                value: functions::sort_key(value),
                ascending: sort.asc,
                nulls_first: sort.nulls_first,
            });
        }
        self.keep(relation, keys.iter_mut().map(|key| &mut key.value.expr).collect())?;
        Ok(keys)
    }

    fn limit(&mut self, limit: &Limit) -> Result<Relation> {
        let mut relation = self.relation(&limit.input)?;
        let mut count = |expr: &Option<Box<Expr>>| {
            expr.as_ref()
                .map(|expr| Ok(functions::single(self.bind(expr, &Scope::empty())?, "LIMIT")?.expr))
                .transpose()
        };
        let (skip, fetch): (Result<_>, Result<_>) = (count(&limit.skip), count(&limit.fetch));
        // DataFusion takes a correlated LIMIT only under EXISTS, where order cannot matter.
        if relation.plan.all_out_ref_exprs().is_empty() {
            relation.sort()?;
        }
        let (skip, fetch) = (skip?, fetch?);
        relation.extend(|plan| plan.limit_by_expr(skip, fetch)).map(|()| relation)
    }
}
