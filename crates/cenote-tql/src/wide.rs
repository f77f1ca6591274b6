//! Plans a simple query on a very wide dataset without the columns that it does not name.
//!
//! DataFusion's planner takes time with the square of a table's columns. Those that only a `*` gives
//! are read by their rows' ids, so the plan needs to know none of them.

use std::sync::Arc;

use cenote_format::{Column, Result, Schema};
use sqlparser::ast::{
    Expr, GroupByExpr, OrderByKind, Query, SelectItem, SetExpr, TableFactor, TableWithJoins,
    WildcardAdditionalOptions,
};

use crate::{
    functions,
    plan::{Context, Planned},
    sources::{Slot, Sources},
    syntax::{DATASET, walk},
    types::{Origin, Typed},
};

/// Up to this many columns, planning is quick as it is.
const NARROW: usize = 128;

impl Context {
    /// The plan, if the query is simple enough and has no mistake, which the usual way explains better.
    pub(crate) async fn plan_without_unnamed(&self, query: &Query) -> Option<Planned> {
        let whole = self.snapshot.schema();
        let stars = (whole.columns().len() > NARROW).then(|| stars_if_simple(query))??;
        let narrow = named_columns(whole, query).ok()?;
        let count = narrow.columns().len();
        let context = Self { snapshot: self.snapshot.with_schema(narrow), ..self.clone() };
        let mut planned = context.plan(query.clone()).await.ok()?;
        if stars == 0 {
            return Some(planned);
        }
        let is_star = |values: &[Typed]| {
            let is_column = |(column, value): (usize, &Typed)| {
                value
                    .origin
                    .as_ref()
                    .is_some_and(|origin| origin.slot == Slot { snapshot: 0, column })
            };
            values.iter().enumerate().all(is_column)
        };
        let start = planned.relation.columns.windows(count).position(is_star)?;
        let id = planned.relation.columns[start].origin.as_ref()?.id.clone();
        let sources: Sources = planned.sources.with_snapshot(self.snapshot.clone());
        let snapshot = sources.snapshots().len() - 1;
        let stored = |(column, like): (usize, &Column)| {
            functions::stored(
                Origin { slot: Slot { snapshot, column }, id: id.clone() },
                like.clone(),
            )
        };
        let all = whole.columns();
        planned.relation.columns.splice(start..start + count, all.iter().enumerate().map(stored));
        planned.columns.splice(start..start + count, all.iter().cloned());
        planned.sources = Arc::new(sources);
        Some(planned)
    }
}

/// How many `*` it selects, 0 or 1, if no column that it does not name can change its rows.
fn stars_if_simple(query: &Query) -> Option<usize> {
    let SetExpr::Select(select) = &*query.body else { return None };
    let reads_dataset = |table: &TableWithJoins| match &table.relation {
        TableFactor::Table { name, args: None, alias, .. } => {
            table.joins.is_empty()
                && name.to_string() == DATASET
                && alias.as_ref().is_none_or(|alias| alias.columns.is_empty())
        }
        _ => false,
    };
    let sorts_by_place = query.order_by.as_ref().is_some_and(|order| match &order.kind {
        OrderByKind::Expressions(keys) => keys.iter().any(|key| matches!(key.expr, Expr::Value(_))),
        OrderByKind::All(_) => true,
    });
    let mut has_subquery = false;
    walk::read_expressions(query, |expr| {
        has_subquery |=
            matches!(expr, Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. });
    });
    let mut stars = 0;
    for item in &select.projection {
        match item {
            SelectItem::Wildcard(options) if *options == WildcardAdditionalOptions::default() => {
                stars += 1
            }
            SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..) => return None,
            _ => {}
        }
    }
    let is_ungrouped =
        matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let star_is_plain = stars == 1 && is_ungrouped && select.distinct.is_none() && !sorts_by_place;
    let is_simple = query.with.is_none()
        && select.from.len() <= 1
        && select.from.iter().all(reads_dataset)
        && !has_subquery
        && (stars == 0 || star_is_plain);
    is_simple.then_some(stars)
}

/// The columns that the query's text may name, and one more, which only a `*` can give.
fn named_columns(schema: &Schema, query: &Query) -> Result<Schema> {
    let text = query.to_string().to_lowercase();
    let (mut columns, mut has_unnamed) = (Vec::new(), false);
    for column in schema.columns() {
        let group = column.name().split('/').next().unwrap_or_default().to_lowercase();
        let is_named = text.contains(&group) || group.contains(['"', '\'', '`', '\\']);
        if is_named || !std::mem::replace(&mut has_unnamed, true) {
            columns.push(column.clone());
        }
    }
    Schema::from_parts(columns, schema.metadata().clone())
}
