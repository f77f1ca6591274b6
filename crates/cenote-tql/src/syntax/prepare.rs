//! Makes a parsed query plain SQL, and refuses what DataFusion would pass over in silence.

use std::{collections::HashSet, ops::ControlFlow};

use cenote_format::{Error, Result, suggest};
use datafusion::execution::SessionState;
use sqlparser::ast::{
    AccessExpr, BinaryOperator, DataType, DuplicateTreatment, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArgumentList, FunctionArguments, GroupByExpr, Ident, LimitClause,
    OrderByKind, Query, Select, SelectItem, SetExpr, SetOperator, SetQuantifier, Subscript,
    TableFactor, TableWithJoins, UnaryOperator, Value, ValueWithSpan, VisitorMut,
};

use super::{
    DATASET, Marker, Wanted, from::Tables, gather, located, mistake, nulls, parameters, select,
    statement::single_name, tokens, treatment, warnings,
};
use crate::{
    error::{not_yet, refuse_any},
    functions::{self, ARRAY, DIV, LIST, NEGATE, SUBSCRIPT, UNTYPED},
    lower,
    plan::Context,
};

/// The longest lists after `SELECT` and after `BY`. Planning takes time by the square of their lengths.
const MAX_ITEMS: usize = 2000;
const MAX_KEYS: usize = 300;

/// A query that DataFusion's SQL planner can resolve.
pub(crate) struct Prepared {
    pub(crate) query: Query,
    /// The tables that it reads, by their numbers.
    pub(crate) tables: Vec<Wanted>,
    /// Whether it speaks of the stored positions of rows.
    pub(crate) uses_positions: bool,
    pub(crate) warnings: Vec<String>,
}

pub(crate) fn prepare(mut query: Query, context: &Context) -> Result<Prepared> {
    super::size::check(&query)?;
    let mut visitor = Preparer {
        context,
        tables: Tables::new(),
        uses_positions: false,
        warnings: Vec::new(),
        selects: 0,
        needs_table: Vec::new(),
        named: Vec::new(),
    };
    super::walk::edit(&mut query, &mut visitor)?;
    let Preparer { tables, uses_positions, warnings, .. } = visitor;
    Ok(Prepared { query, tables: tables.0, uses_positions, warnings })
}

struct Preparer<'a> {
    context: &'a Context,
    tables: Tables,
    uses_positions: bool,
    warnings: Vec<String>,
    /// How many have ended.
    selects: usize,
    /// For each query and `SELECT` that is open, whether it speaks of rows or columns.
    needs_table: Vec<bool>,
    /// The names that `WITH` gives in each open query.
    named: Vec<HashSet<String>>,
}

fn flow(result: Result<()>) -> ControlFlow<Error> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for Preparer<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.needs_table.push(false);
        let named = query.with.iter().flat_map(|with| &with.cte_tables);
        self.named.push(named.map(|table| table.alias.name.value.clone()).collect());
        self.warnings.extend(warnings::ascending_similarity(query));
        flow(check_query(query))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.needs_table.pop();
        self.named.pop();
        nulls::mark_query(query);
        flow(finish_body(&mut query.body))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        let is_wildcard = |item: &SelectItem| {
            matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..))
        };
        self.needs_table.push(select.projection.iter().any(is_wildcard));
        select::name_items(select, self.named.len() == 1);
        flow(check_select(select))
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        if self.needs_table.pop() == Some(true) && select.from.is_empty() {
            select.from.push(TableWithJoins { relation: Tables::open(), joins: Vec::new() });
        }
        self.selects += 1;
        nulls::mark_select(select);
        gather::mark(select, self.selects);
        flow(select::hide_ids(select))
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        flow(self.tables.add(table, &self.named, self.context))
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        flow(self.table(table))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Expr::Function(function) = expr {
            treatment::claim(function, &self.context.state);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let speaks_of_rows = match expr {
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => true,
            Expr::Function(function) => {
                function.over.is_some()
                    || matches!(function_name(function).as_str(), "count" | "random" | "row_number")
            }
            _ => false,
        };
        if let Some(needs_table) = self.needs_table.last_mut() {
            *needs_table |= speaks_of_rows;
        }
        let old = std::mem::replace(expr, Expr::value(Value::Null));
        flow(self.expr(old).map(|new| *expr = new))
    }
}

impl Preparer<'_> {
    fn expr(&mut self, expr: Expr) -> Result<Expr> {
        match expr {
            Expr::Value(ValueWithSpan { value: Value::Placeholder(text), span }) => {
                let index = parameters::index(&text, self.context.parameters.len(), span.start)?;
                let index = Expr::value(Value::Number(index.to_string(), false));
                Ok(call(Marker::Parameter.name(), vec![index]))
            }
            Expr::Function(mut function) => {
                let name = function_name(&function);
                let is_position = name == "row_number" && function.over.is_none();
                self.uses_positions |= is_position || name == lower::DATA;
                if is_position {
                    let at = single_name(&function.name)?.span;
                    function.name = Ident::with_span(at, Marker::Position.name()).into();
                }
                nulls::mark_call(&mut function);
                check_function(&mut function, &self.context.state)
                    .map(|()| Expr::Function(function))
            }
            other => rewrite(other),
        }
    }

    fn table(&mut self, table: &mut TableFactor) -> Result<()> {
        match table {
            TableFactor::Table { .. } => {}
            TableFactor::UNNEST { array_exprs, .. } => {
                array_exprs.iter_mut().for_each(|list| wrap(LIST, list))
            }
            TableFactor::Derived { lateral: true, .. } => return Err(not_yet("LATERAL")),
            TableFactor::Derived { sample: None, .. } | TableFactor::NestedJoin { .. } => {}
            _ => return Err(not_yet("this kind of table")),
        }
        Ok(())
    }
}

pub(crate) fn no_table<'a>(name: &Ident, named: impl IntoIterator<Item = &'a str>) -> Error {
    let hint = suggest(&name.value, named.into_iter().chain([DATASET]));
    located(Error::not_found(format!("no table {:?}{hint}", name.value)), name.span.start)
}

fn check_length(list: usize, limit: usize, what: &str) -> Result<()> {
    match list > limit {
        true => {
            Err(Error::invalid(format!("there are more than {limit} {what}, which is the limit")))
        }
        false => Ok(()),
    }
}

fn check_query(query: &mut Query) -> Result<()> {
    if let Some(OrderByKind::Expressions(keys)) = query.order_by.as_ref().map(|order| &order.kind) {
        check_length(keys.len(), MAX_KEYS, "keys after ORDER BY and ARRANGE BY")?;
    }
    let fills = query.order_by.as_ref().is_some_and(|order| {
        order.interpolate.is_some()
            || matches!(&order.kind, OrderByKind::Expressions(keys) if keys.iter().any(|key| key.with_fill.is_some()))
    });
    refuse_any([
        (!query.locks.is_empty() || query.for_clause.is_some(), "FOR"),
        (query.settings.is_some(), "SETTINGS"),
        (query.format_clause.is_some(), "FORMAT"),
        (!query.pipe_operators.is_empty(), "|>"),
        (fills, "WITH FILL"),
    ])?;
    if let Some(fetch) = query.fetch.take() {
        let offset = match query.limit_clause.take() {
            None => None,
            Some(LimitClause::LimitOffset { limit: None, offset, .. }) => offset,
            Some(_) => return Err(Error::invalid("write LIMIT or FETCH, not both")),
        };
        refuse_any([(fetch.with_ties, "WITH TIES"), (fetch.percent, "PERCENT")])?;
        let limit = fetch.quantity.or_else(|| Some(Expr::value(Value::Number("1".into(), false))));
        query.limit_clause = Some(LimitClause::LimitOffset { limit, offset, limit_by: Vec::new() });
    }
    Ok(())
}

fn check_select(select: &Select) -> Result<()> {
    if select.projection.is_empty() {
        return Err(mistake(
            select.select_token.0.span.start,
            "SELECT needs a column, an expression or *",
        ));
    }
    check_length(select.projection.len(), MAX_ITEMS, "items after SELECT")?;
    if let GroupByExpr::Expressions(keys, _) = &select.group_by {
        check_length(keys.len(), MAX_KEYS, "keys after GROUP BY")?;
    }
    let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &select.group_by;
    refuse_any([
        (select.into.is_some(), "SELECT INTO"),
        (select.exclude.is_some(), "EXCLUDE apart from *"),
        (select.prewhere.is_some(), "PREWHERE"),
        (!select.connect_by.is_empty(), "CONNECT BY"),
        (!select.distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!modifiers.is_empty(), "GROUP BY … WITH"),
    ])
}

fn finish_body(body: &mut SetExpr) -> Result<()> {
    match body {
        SetExpr::Select(_) | SetExpr::Query(_) => Ok(()),
        SetExpr::SetOperation { left, op, set_quantifier, right } => {
            // DataFusion answers these without counting the copies of a row.
            if *op != SetOperator::Union && *set_quantifier == SetQuantifier::All {
                return Err(not_yet(format!("{op} ALL")));
            }
            finish_body(left).and_then(|()| finish_body(right))
        }
        SetExpr::Values(values) => {
            // DataFusion would cast each column to a type that it guesses without TQL's rules.
            values
                .rows
                .iter_mut()
                .flat_map(|row| &mut row.content)
                .for_each(|cell| wrap(UNTYPED, cell));
            Ok(())
        }
        _ => Err(not_yet("a statement inside a query")),
    }
}

fn rewrite(mut expr: Expr) -> Result<Expr> {
    let quantified = |name, left, op, right| call(name, vec![Expr::BinaryOp { left, op, right }]);
    Ok(match expr {
        // DataFusion names a cast after its operand alone, and would mix up two casts of one value.
        // Only for a time does it need that operand's type.
        Expr::Cast { expr: ref mut value, ref data_type, .. }
            if !matches!(**value, Expr::Value(_))
                && !matches!(data_type, DataType::Timestamp(..)) =>
        {
            let target = Expr::value(Value::SingleQuotedString(data_type.to_string()));
            let operand = std::mem::replace(value.as_mut(), Expr::value(Value::Null));
            **value = call(UNTYPED, vec![operand, target]);
            expr
        }
        Expr::Array(array) => call(ARRAY, array.elem),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if !matches!(&*expr, Expr::Value(number) if matches!(number.value, Value::Number(..))) => {
            call(NEGATE, vec![*expr])
        }
        Expr::BinaryOp { left, op: BinaryOperator::DuckIntegerDivide, right } => {
            call(DIV, vec![*left, *right])
        }
        Expr::BinaryOp { left, op: BinaryOperator::Custom(op), right }
            if op == tokens::DISTINCT =>
        {
            Expr::IsDistinctFrom(left, right)
        }
        Expr::BinaryOp { left, op: BinaryOperator::Custom(op), right }
            if op == tokens::NOT_DISTINCT =>
        {
            Expr::IsNotDistinctFrom(left, right)
        }
        Expr::AnyOp { left, compare_op, right, .. } if !matches!(*right, Expr::Subquery(_)) => {
            quantified("any", left, compare_op, right)
        }
        Expr::AllOp { left, compare_op, right } if !matches!(*right, Expr::Subquery(_)) => {
            quantified("all", left, compare_op, right)
        }
        Expr::CompoundFieldAccess { root, access_chain } => {
            access_chain.into_iter().try_fold(*root, access)?
        }
        Expr::JsonAccess { .. } => {
            return Err(Error::invalid("a colon belongs in a subscript, as in x[1:3]"));
        }
        other => other,
    })
}

fn access(target: Expr, access: AccessExpr) -> Result<Expr> {
    let text = |text: &str| Expr::value(Value::SingleQuotedString(text.to_owned()));
    match (target, access) {
        (Expr::Identifier(table), AccessExpr::Dot(Expr::Identifier(column))) => {
            Ok(Expr::CompoundIdentifier(vec![table, column]))
        }
        (target, AccessExpr::Subscript(Subscript::Index { index }))
            if subscript_parts(&index).is_some() =>
        {
            let (pattern, bounds) = subscript_parts(&index).unwrap_or_default();
            Ok(call(SUBSCRIPT, [target, text(&pattern)].into_iter().chain(bounds).collect()))
        }
        (_, access) => Err(Error::invalid(format!(
            "syntax error: expected a subscript such as [0] or ['key'], found {access}"
        ))),
    }
}

/// The pattern and the bounds, if this is what the tokens between a subscript's brackets became.
pub(super) fn subscript_parts(expr: &Expr) -> Option<(String, Vec<Expr>)> {
    let Expr::Function(function @ Function { args: FunctionArguments::List(list), .. }) = expr
    else {
        return None;
    };
    let mut args =
        list.args.iter().filter(|_| function_name(function) == SUBSCRIPT).map(|arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr.clone()),
            _ => None,
        });
    let Expr::Value(pattern) = args.next()?? else { return None };
    Some((pattern.value.into_string()?, args.collect::<Option<_>>()?))
}

pub(super) fn function_name(function: &Function) -> String {
    single_name(&function.name).map(|name| name.value.to_lowercase()).unwrap_or_default()
}

fn check_function(function: &mut Function, state: &SessionState) -> Result<()> {
    let (name, at) = (function_name(function), single_name(&function.name)?.span.start);
    let list = match &mut function.args {
        FunctionArguments::List(list) => list,
        FunctionArguments::None => return Ok(()),
        FunctionArguments::Subquery(_) => return Err(located(not_yet("ARRAY(SELECT …)"), at)),
    };
    if name.starts_with("unnest") {
        if let [FunctionArg::Unnamed(FunctionArgExpr::Expr(list))] = list.args.as_mut_slice() {
            wrap(LIST, list);
        }
        return Ok(());
    }
    let aggregates = list.duplicate_treatment == Some(DuplicateTreatment::Distinct)
        || !list.clauses.is_empty()
        || function.filter.is_some();
    let (count, has_window) = (list.args.len(), function.over.is_some());
    lower::check_call(&name, count, aggregates, has_window)
        .unwrap_or_else(|| functions::check_call(state, &name, count, aggregates, has_window))
        .map_err(|error| located(error, at))
}

fn wrap(name: &str, expr: &mut Expr) {
    *expr = call(name, vec![std::mem::replace(expr, Expr::value(Value::Null))]);
}

pub(super) fn call(name: &str, args: Vec<Expr>) -> Expr {
    let args = args.into_iter().map(|arg| FunctionArg::Unnamed(arg.into())).collect();
    Expr::Function(Function {
        name: Ident::new(name).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}
