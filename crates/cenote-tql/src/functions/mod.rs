//! TQL's functions and operators.
//!
//! Each is a *binder*: it checks the types of its arguments and gives an expression, most often one
//! [`Call`] of a kernel on values.

mod boxes;
mod call;
mod classes;
mod elementwise;
mod json;
mod lanes;
mod literal;
mod operators;
mod random;
mod reduce;
mod selection;
mod shape;
mod subscript;
mod text;
mod unbound;
mod unify;
mod vector;

use std::ops::RangeInclusive;

use cenote_format::{Error, Result, suggest};

pub(crate) use call::{Call, Read, located, payload, read, stored};
pub(crate) use classes::{as_text, names as class_names};
pub(crate) use json::unwrapped;
pub(crate) use operators::{binary, comparable, comparable_by, condition, not, single};
pub(crate) use random::{random, sort_key};
pub(crate) use selection::Selection;
pub(crate) use shape::list;
pub(crate) use subscript::items;
pub(crate) use unbound::{bound_aggregate, unbound, unbound_aggregate};
pub(crate) use unify::unify;

use crate::{engine, error::not_yet, types::Typed};

// The forms of syntax that become calls. No user can write these names without quotes.
pub(crate) const SUBSCRIPT: &str = "[]";
pub(crate) const ARRAY: &str = "array[]";
pub(crate) const DIV: &str = "//";
pub(crate) const NEGATE: &str = "-";
/// Its argument as one of SQL's lists.
pub(crate) const LIST: &str = "list of";
/// Its argument, with a type that DataFusion's SQL planner does not see.
pub(crate) const UNTYPED: &str = "value of";
/// Bound by the lowering itself, which knows each row's key.
pub(crate) const RANDOM: &str = "random";

/// A function's name, how many arguments it takes, and its binder, which is given the name.
pub(crate) struct Function(
    &'static str,
    RangeInclusive<usize>,
    fn(&'static str, Vec<Typed>) -> Result<Typed>,
);

const GROUPS: &[&[Function]] = &[
    boxes::FUNCTIONS,
    classes::FUNCTIONS,
    elementwise::FUNCTIONS,
    json::FUNCTIONS,
    literal::FUNCTIONS,
    operators::FUNCTIONS,
    reduce::FUNCTIONS,
    shape::FUNCTIONS,
    subscript::FUNCTIONS,
    text::FUNCTIONS,
    vector::FUNCTIONS,
];

/// Functions of the language that are not built.
const MISSING: &[&str] =
    &["content_hash", "data", "max_weight", "mean_rows", "resize", "sum_rows", "sum_weight"];

fn all() -> impl Iterator<Item = &'static Function> {
    GROUPS.iter().copied().flatten()
}

pub(crate) fn find(name: &str) -> Option<&'static Function> {
    all().find(|function| function.0 == name)
}

impl Function {
    pub(crate) fn bind(&self, args: Vec<Typed>) -> Result<Typed> {
        let bound = self.2(self.0, args);
        match self.is_named() {
            true => bound.map_err(|error| error.within(self.0.to_uppercase())),
            false => bound,
        }
    }

    fn is_named(&self) -> bool {
        is_word(self.0)
    }
}

fn is_word(name: &str) -> bool {
    name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

/// The arguments of a function that takes a fixed number.
fn exactly<const N: usize>(args: Vec<Typed>) -> Result<[Typed; N]> {
    args.try_into().map_err(|_| Error::invalid(format!("it takes {N} arguments")))
}

/// Refuses a call of a function that does not exist, or not in this form.
pub(crate) fn check_call(
    name: &str,
    args: usize,
    aggregates: bool,
    has_window: bool,
) -> Result<()> {
    let shown = name.to_uppercase();
    let ours = find(name).filter(|function| function.is_named());
    if let Some(Function(_, arity, _)) = ours.filter(|function| !function.1.contains(&args)) {
        let wanted = match (*arity.start(), *arity.end()) {
            (1, 1) => "1 argument".to_owned(),
            (least, most) if least == most => format!("{least} arguments"),
            (least, most) => format!("{least} to {most} arguments"),
        };
        return Err(Error::invalid(format!("{shown} takes {wanted}, not {args}")));
    }
    if MISSING.contains(&name) || (name == "row_number" && !has_window) {
        return Err(not_yet(if name == "row_number" {
            "ROW_NUMBER() without OVER"
        } else {
            &shown
        }));
    }
    if find(name).is_some() || engine::is_scalar_function(name) {
        return match aggregates || has_window {
            true => Err(Error::invalid(format!(
                "{shown} works inside one row, so it takes no DISTINCT, FILTER or OVER"
            ))),
            false => Ok(()),
        };
    }
    if engine::is_aggregate(name) || (has_window && engine::is_window_function(name)) {
        return Ok(());
    }
    if engine::is_window_function(name) {
        return Err(Error::invalid(format!("{shown} needs OVER (…)")));
    }
    let ours = all().filter(|function| function.is_named()).map(|function| function.0.to_owned());
    let mut names: Vec<String> =
        ours.chain(engine::function_names()).map(|name| name.to_uppercase()).collect();
    names.sort();
    names.dedup();
    Err(Error::not_found(format!(
        "no function {shown:?}{}",
        suggest(&shown, names.iter().map(String::as_str))
    )))
}
