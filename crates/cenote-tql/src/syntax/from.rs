//! The tables after `FROM`. Each gets a number, under which DataFusion's SQL planner looks it up.

use std::collections::HashSet;

use cenote_format::{Error, Result, Value, suggest};
use cenote_store::secrets::bare_location;
use cenote_tables::Format;
use sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, Ident, TableAlias, TableFactor, UnaryOperator,
};

use super::{DATASET, located, mistake, parameters, statement::single_name};
use crate::{
    error::{not_yet, refuse_any},
    plan::Context,
    tables::{check_count, format_of},
};

const FUNCTIONS: [(&str, Sort); 3] =
    [("history", Sort::History), ("diff", Sort::Diff), ("batches", Sort::Batches)];

/// A table as it is written.
pub(crate) struct Wanted {
    pub(crate) sort: Sort,
    pub(crate) name: Ident,
    /// What follows `AT`, or a function's arguments with the names of those that have one.
    pub(crate) args: Vec<(Option<String>, Value)>,
    /// The names that `WITH` gives around it, one of which may have been meant.
    pub(crate) nearby: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sort {
    Dataset,
    /// Another dataset.
    Place,
    File(Format),
    /// A saved view, or else if it is in quotes, another dataset.
    Named,
    /// An Arrow table that the session was given.
    Memory,
    History,
    Diff,
    Batches,
}

/// The tables of a query. The first is the open dataset, whether it is used or not.
pub(super) struct Tables(pub(super) Vec<Wanted>);

impl Tables {
    pub(super) fn new() -> Self {
        Self(vec![Wanted {
            sort: Sort::Dataset,
            name: Ident::new(DATASET),
            args: Vec::new(),
            nearby: Vec::new(),
        }])
    }

    /// The open dataset.
    pub(super) fn open() -> TableFactor {
        numbered(0, Sort::Dataset, alias(Ident::new(DATASET)))
    }

    /// `named` has the names that `WITH` gives.
    pub(super) fn add(
        &mut self,
        table: &mut TableFactor,
        named: &[HashSet<String>],
        context: &Context,
    ) -> Result<()> {
        let TableFactor::Table {
            name,
            alias: own_alias,
            args,
            sample,
            version,
            with_hints,
            partitions,
            with_ordinality,
            ..
        } = table
        else {
            return Ok(());
        };
        let has_options = version.is_some() || !with_hints.is_empty() || !partitions.is_empty();
        refuse_any([
            (sample.is_some(), "TABLESAMPLE (SAMPLE BY draws rows)"),
            (has_options || *with_ordinality, "this kind of table"),
        ])?;
        if name.0.len() > 1 {
            let message = format!("put a path in double quotes, as in FROM \"{name}\"");
            return Err(mistake(ast::Spanned::span(name).start, message));
        }
        let mut name = single_name(name)?;
        if args.is_none() && named.iter().any(|names| names.contains(&name.value)) {
            own_alias.get_or_insert_with(|| alias(name));
            return Ok(());
        }
        let at = name.span.start;
        let sort = match args {
            None if context.pins.has_table(&name.value) => Sort::Memory,
            _ => sort_of(&name, args.as_ref().map(|args| args.args.len()))
                .map_err(|error| located(error, at))?,
        };
        if own_alias.as_ref().is_some_and(|alias| !alias.columns.is_empty()) {
            return Err(located(not_yet("a list of new names for this table's columns"), at));
        }
        if sort == Sort::Dataset {
            (name.value, name.quote_style) = (DATASET.to_owned(), None);
        }
        let args =
            args.iter().flat_map(|args| &args.args).map(|arg| argument(arg, &context.parameters));
        let args = args.collect::<Result<_>>().map_err(|error| located(error, at))?;
        let alias = own_alias.take().unwrap_or_else(|| alias(Ident::new(stem(&name.value))));
        let known = self
            .0
            .iter()
            .position(|known| (known.sort, &known.name, &known.args) == (sort, &name, &args));
        let number = known.unwrap_or_else(|| {
            let mut nearby: Vec<_> = named.iter().flatten().cloned().collect();
            nearby.sort();
            self.0.push(Wanted { sort, name, args, nearby });
            self.0.len() - 1
        });
        check_count(number).map_err(|error| located(error, at))?;
        *table = numbered(number, sort, alias);
        Ok(())
    }
}

fn sort_of(name: &Ident, args: Option<usize>) -> Result<Sort> {
    let word = name.value.to_lowercase();
    let function = FUNCTIONS.iter().find(|(own, _)| *own == word).map(|(_, sort)| *sort);
    Ok(match (name.quote_style, function) {
        _ if word == DATASET => Sort::Dataset,
        (Some(_), _) if word.contains(['/', '.']) => {
            format_of(&word).map_or(Sort::Place, Sort::File)
        }
        (None, Some(function)) if args.is_some() => function,
        // One argument is what `AT` becomes.
        (None, None) if args.is_some_and(|count| count != 1) => {
            let hint = suggest(&word, FUNCTIONS.map(|(own, _)| own));
            return Err(Error::not_found(format!("no table function {word:?}{hint}")));
        }
        _ => Sort::Named,
    })
}

/// The last part of a path, without its extension.
fn stem(location: &str) -> String {
    let path = bare_location(location);
    let last = path.rsplit('/').next().unwrap_or(&path);
    last.split('.').find(|part| !part.is_empty()).unwrap_or("table").to_owned()
}

fn argument(arg: &FunctionArg, parameters: &[Value]) -> Result<(Option<String>, Value)> {
    let (name, arg) = match arg {
        FunctionArg::Unnamed(arg) => (None, arg),
        FunctionArg::Named { name, arg, .. }
        | FunctionArg::ExprNamed { name: Expr::Identifier(name), arg, .. } => {
            (Some(name.value.to_lowercase()), arg)
        }
        FunctionArg::ExprNamed { .. } => (None, &FunctionArgExpr::Wildcard),
    };
    let value = match arg {
        FunctionArgExpr::Expr(Expr::Value(written)) => match &written.value {
            ast::Value::Number(digits, _) => digits.parse::<u64>().ok().map(Value::from),
            ast::Value::Boolean(truth) => Some((*truth).into()),
            ast::Value::Placeholder(text) => {
                let at = sqlparser::tokenizer::Location::empty();
                Some(parameters[parameters::index(text, parameters.len(), at)?].clone())
            }
            other => other.clone().into_string().map(Value::from),
        },
        FunctionArgExpr::Expr(Expr::UnaryOp { op: UnaryOperator::Minus, .. }) => {
            return Err(Error::invalid("a table takes no negative number"));
        }
        _ => None,
    };
    let refusal =
        || Error::invalid("a table takes only 'text', whole numbers, TRUE, FALSE and parameters");
    Ok((name, value.ok_or_else(refusal)?))
}

fn alias(name: Ident) -> TableAlias {
    TableAlias { explicit: true, name, columns: Vec::new(), at: None }
}

/// A table that hides `_id` from `*` is called `dataset\0n`, and any other `table\0n`.
fn numbered(number: usize, sort: Sort, alias: TableAlias) -> TableFactor {
    let has_ids = matches!(sort, Sort::Dataset | Sort::Place | Sort::Named);
    let stem = if has_ids { DATASET } else { "table" };
    TableFactor::Table {
        name: Ident::with_quote('"', format!("{stem}\0{number}")).into(),
        alias: Some(alias),
        args: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}

/// The number that a prepared table's name stands for.
pub(crate) fn table_number(table: &str) -> Option<usize> {
    table.split_once('\0')?.1.parse().ok()
}

/// Whether a prepared table has an `_id` that `*` leaves out.
pub(super) fn hides_id(table: &TableFactor) -> bool {
    let TableFactor::Table { name, .. } = table else { return false };
    single_name(name)
        .is_ok_and(|name| name.value.split_once('\0').is_some_and(|(stem, _)| stem == DATASET))
}
