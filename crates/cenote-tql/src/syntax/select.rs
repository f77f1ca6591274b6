//! The list after `SELECT`: the names of its items, and a `*` that leaves `_id` out.

use std::collections::HashSet;

use cenote_format::{Error, Result};
use sqlparser::ast::{
    self, BinaryOperator, ExcludeSelectItem, Expr, Ident, JoinConstraint, JoinOperator, Select,
    SelectItem, SelectItemQualifiedWildcardKind as Qualifier, TableAlias, TableFactor,
    TableWithJoins, WildcardAdditionalOptions as Options,
};

use super::{ID, from::hides_id, prepare::subscript_parts, statement::single_name};
use crate::error::{not_yet, refuse_any};

/// Starts the suffix that makes a repeated name unique, as DataFusion wants it.
const REPEAT: char = '\u{1}';

/// The name of a result's column as the user sees it.
pub(crate) fn shown_name(name: &str) -> &str {
    name.split(REPEAT).next().unwrap_or(name)
}

/// Names each computed item after its text, and makes repeated names unique.
pub(super) fn name_items(select: &mut Select, is_outermost: bool) {
    let is_wildcard = |item: &SelectItem| {
        matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..))
    };
    let may_repeat_wildcard = is_outermost && select.projection.iter().any(is_wildcard);
    let mut seen = HashSet::new();
    for (at, item) in select.projection.iter_mut().enumerate() {
        let (expr, name, is_column) = match item {
            SelectItem::ExprWithAlias { expr, alias } => (expr, alias.value.clone(), false),
            SelectItem::UnnamedExpr(expr) => {
                let column = match &*expr {
                    Expr::Identifier(ident) => Some(ident),
                    Expr::CompoundIdentifier(parts) => parts.last(),
                    _ => None,
                };
                let column = column.map(|ident| ident.value.clone());
                let (is_column, name) = (column.is_some(), column.unwrap_or_else(|| text(expr)));
                (expr, name, is_column)
            }
            _ => continue,
        };
        let is_repeat = !seen.insert(name.clone()) || (is_column && may_repeat_wildcard);
        if is_repeat || !is_column {
            let alias = Ident::new(if is_repeat { format!("{name}{REPEAT}{at}") } else { name });
            let expr = std::mem::replace(expr, Expr::value(ast::Value::Null));
            *item = SelectItem::ExprWithAlias { expr, alias };
        }
    }
}

/// An expression as it was written, but for spacing.
fn text(expr: &Expr) -> String {
    let mut expr = expr.clone();
    super::walk::edit_expressions(&mut expr, |expr| {
        if let Expr::BinaryOp { op: op @ BinaryOperator::DuckIntegerDivide, .. } = expr {
            *op = BinaryOperator::MyIntegerDivide;
        } else if let Some((pattern, bounds)) = subscript_parts(expr) {
            let bounds = bounds.iter().map(Expr::to_string).chain([String::new()]);
            let parts =
                pattern.split('_').zip(bounds).map(|(mark, bound)| format!("{mark}{bound}"));
            *expr = Expr::Identifier(Ident::new(parts.collect::<String>()));
        }
    });
    expr.to_string()
}

pub(super) fn alias_of(table: &TableFactor) -> Option<&TableAlias> {
    match table {
        TableFactor::Table { alias, .. }
        | TableFactor::Derived { alias, .. }
        | TableFactor::UNNEST { alias, .. }
        | TableFactor::NestedJoin { alias, .. } => alias.as_ref(),
        _ => None,
    }
}

/// A table after `FROM`.
struct Table {
    name: Option<Ident>,
    has_id: bool,
    /// The columns that `USING` shares with an earlier table, or `None` if a join hides them all.
    shared: Option<Vec<Ident>>,
}

fn tables(from: &TableWithJoins, found: &mut Vec<Table>) -> Result<()> {
    add_table(&from.relation, found)?;
    for join in &from.joins {
        use JoinOperator::*;
        let first = found.len();
        add_table(&join.relation, found)?;
        let (keeps_left, constraint) = match &join.join_operator {
            Join(on) | Inner(on) | Left(on) | LeftOuter(on) | CrossJoin(on) => (true, on),
            Right(on) | RightOuter(on) | FullOuter(on) => (false, on),
            LeftSemi(on) | LeftAnti(on) => {
                found[first..].iter_mut().for_each(|table| table.shared = None);
                (true, on)
            }
            _ => return Err(not_yet("this kind of join")),
        };
        match constraint {
            JoinConstraint::Natural => return Err(not_yet("NATURAL JOIN")),
            // DataFusion would give the left side's key, which is NULL where only the right has one.
            JoinConstraint::Using(_) if !keeps_left => {
                return Err(Error::unsupported(
                    "write a RIGHT or FULL JOIN with ON; USING is not supported there yet",
                ));
            }
            JoinConstraint::Using(names) => {
                if let Some(Table { shared: Some(shared), .. }) = found.get_mut(first) {
                    *shared = names.iter().map(single_name).collect::<Result<_>>()?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn add_table(table: &TableFactor, found: &mut Vec<Table>) -> Result<()> {
    if let TableFactor::NestedJoin { table_with_joins, alias } = table {
        refuse_any([(alias.is_some(), "an alias for a join")])?;
        return tables(table_with_joins, found);
    }
    let name = alias_of(table).map(|alias| alias.name.clone());
    found.push(Table { name, has_id: hides_id(table), shared: Some(Vec::new()) });
    Ok(())
}

/// Rewrites each `*` so that it leaves out the `_id` of each dataset, but not one that a subquery gives.
pub(super) fn hide_ids(select: &mut Select) -> Result<()> {
    let mut found = Vec::new();
    select.from.iter().try_for_each(|from| tables(from, &mut found))?;
    let mut items = Vec::new();
    for mut item in std::mem::take(&mut select.projection) {
        match (&mut item, found.as_slice()) {
            (SelectItem::Wildcard(options), [table]) => exclude(options, table.has_id, &[])?,
            (SelectItem::Wildcard(options), _) => {
                if !options.to_string().is_empty() {
                    return Err(Error::invalid(
                        "with several tables, put a table before this *, as in a.*",
                    ));
                }
                for Table { name, has_id, shared } in &found {
                    let Some(shared) = shared else { continue };
                    let name = name
                        .clone()
                        .ok_or_else(|| Error::invalid("give each table an alias to use *"))?;
                    let mut options = Options::default();
                    exclude(&mut options, *has_id, shared)?;
                    items.push(SelectItem::QualifiedWildcard(
                        Qualifier::ObjectName(name.into()),
                        options,
                    ));
                }
                continue;
            }
            (SelectItem::QualifiedWildcard(Qualifier::ObjectName(name), options), _) => {
                let name = single_name(name)?;
                let is_named =
                    |table: &&Table| table.name.as_ref().is_some_and(|own| own.value == name.value);
                exclude(
                    options,
                    found.iter().find(is_named).is_some_and(|table| table.has_id),
                    &[],
                )?;
            }
            _ => {}
        }
        items.push(item);
    }
    select.projection = items;
    Ok(())
}

fn exclude(options: &mut Options, id: bool, more: &[Ident]) -> Result<()> {
    refuse_any([(options.opt_alias.is_some(), "an alias for *")])?;
    let mut names = match options.opt_exclude.take() {
        Some(ExcludeSelectItem::Single(name)) => vec![single_name(&name)?],
        Some(ExcludeSelectItem::Multiple(names)) => {
            names.iter().map(single_name).collect::<Result<_>>()?
        }
        None => Vec::new(),
    };
    if let Some(except) = options.opt_except.take() {
        names.extend([except.first_element].into_iter().chain(except.additional_elements));
    }
    names.extend(more.iter().cloned().chain(id.then(|| Ident::new(ID))));
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(name.value.clone()));
    if !names.is_empty() {
        options.opt_exclude =
            Some(ExcludeSelectItem::Multiple(names.into_iter().map(Into::into).collect()));
    }
    Ok(())
}
