//! Lets a selected column that is no key through `GROUP BY`, as a key after [`Marker::Gather`].

use std::{collections::HashSet, ops::ControlFlow};

use datafusion::common::Column;
use sqlparser::ast::{Expr, GroupByExpr, Ident, Query, Select, SelectItem, VisitorMut};

use super::{marker::Marker, prepare::call};

/// Starts a name that no column has. It stands for the columns of a `*`, which DataFusion lists when
/// it fails to find that name.
const PROBE: &str = "\0*";

/// `number` tells this `SELECT` from the statement's others.
pub(super) fn mark(select: &mut Select, number: usize) {
    let GroupByExpr::Expressions(keys, _) = &mut select.group_by else { return };
    let has_sets = keys.iter().any(|key| {
        matches!(key, Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_) | Expr::Tuple(_))
    });
    if keys.is_empty() || has_sets {
        return;
    }
    let known: HashSet<&Expr> = keys.iter().collect();
    let gathered = select.projection.iter().filter_map(|item| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
            let is_column = matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
            (is_column && !known.contains(expr)).then(|| expr.clone())
        }
        _ => Some(Expr::Identifier(Ident::new(format!("{PROBE}{number}")))),
    });
    let gathered: Vec<Expr> = gathered.collect();
    if !gathered.is_empty() {
        keys.extend([call(Marker::Gather.name(), Vec::new())].into_iter().chain(gathered));
    }
}

/// Whether a name stands for the columns of a `*`.
pub(crate) fn is_probe(name: &str) -> bool {
    name.starts_with(PROBE)
}

/// Replaces a probe by the columns in its scope.
pub(crate) fn answer_probe(query: &mut Query, probe: &str, columns: &[Column]) {
    _ = super::walk::edit(query, &mut Answer { probe, columns });
}

struct Answer<'a> {
    probe: &'a str,
    columns: &'a [Column],
}

impl VisitorMut for Answer<'_> {
    type Break = cenote_format::Error;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        let GroupByExpr::Expressions(keys, _) = &mut select.group_by else {
            return ControlFlow::Continue(());
        };
        let count = keys.len();
        keys.retain(|key| !matches!(key, Expr::Identifier(name) if name.value == self.probe));
        if keys.len() == count {
            return ControlFlow::Continue(());
        }
        let aliases = select.projection.iter().filter_map(|item| match item {
            SelectItem::ExprWithAlias { alias, .. } => Some(alias.value.as_str()),
            _ => None,
        });
        let aliases: HashSet<&str> = aliases.collect();
        let name = |name: &str| Ident::with_quote('"', name);
        keys.extend(self.columns.iter().filter_map(|column| match &column.relation {
            Some(table) => {
                Some(Expr::CompoundIdentifier([table.table(), &column.name].map(name).into()))
            }
            None if aliases.contains(column.name.as_str()) => None,
            None => Some(Expr::Identifier(name(&column.name))),
        }));
        ControlFlow::Continue(())
    }
}
