//! TQL's functions and operators.
//!
//! Each is a *binder*: it checks the types of its arguments and gives an expression, most often one
//! [`Call`] of a kernel on values.

mod ambiguity;
mod boxes;
mod builtin;
mod call;
mod classes;
mod elementwise;
mod floats;
mod foreign;
mod framing;
mod hash;
mod json;
mod lanes;
mod literal;
mod operators;
mod random;
mod reduce;
mod resize;
mod selection;
mod shape;
mod simd;
mod subscript;
mod text;
mod tuples;
mod unbound;
mod unify;
mod user;
mod vector;

use std::{collections::BTreeSet, ops::RangeInclusive};

use cenote_format::{Error, Result, suggest};
use datafusion::execution::SessionState;

pub(crate) use ambiguity::{Comparison, ambiguity};
pub(crate) use builtin::{builtin, matches_items};
pub(crate) use call::{Call, Read, located, payload, read, stored};
pub(crate) use classes::{CLASS_NUMBER, as_text, names as class_names};
pub(crate) use floats::{
    CANONICAL_TENSOR, canonical, canonical_array, for_canonical_input, from_ordinal, recoded,
    to_ordinal,
};
pub use foreign::register_functions;
pub(crate) use framing::framing;
pub(crate) use json::unwrapped;
pub(crate) use operators::{binary, comparable, comparable_by, condition, not, single};
pub(crate) use random::{mix, random, sort_key};
pub(crate) use selection::Selection;
pub(crate) use shape::list;
pub(crate) use subscript::items;
pub(crate) use tuples::holds_labels;
pub(crate) use unbound::{
    UntypedOperands, bound_aggregate, unbound, unbound_aggregate, unbound_user, user,
};
pub(crate) use unify::unify;
pub use user::TensorFunction;

use crate::{engine, types::Typed};

// The forms of syntax that become calls. No user can write these names without quotes.
pub(crate) const SUBSCRIPT: &str = "[]";
pub(crate) const ARRAY: &str = "array[]";
pub(crate) const DIV: &str = "//";
pub(crate) const NEGATE: &str = "-";
/// Its argument as one of SQL's lists.
pub(crate) const LIST: &str = "list of";
/// Its first argument, with a type that DataFusion's SQL planner does not see.
pub(crate) const UNTYPED: &str = "value of";
/// Their argument, which that planner takes for text or for an integer.
const AS_TEXT: &str = "text of";
const AS_INTEGER: &str = "integer of";
/// Bound by the lowering itself, which knows each row's key.
pub(crate) const RANDOM: &str = "random";

/// The functions by which rows are ranked, greatest first.
pub(crate) const SIMILARITIES: [&str; 4] = ["cosine_similarity", "dot", "maxsim", "iou"];

/// A function's name, how many arguments it takes, and its binder, which is given the name.
#[derive(Debug)]
pub(crate) struct Function(
    &'static str,
    RangeInclusive<usize>,
    fn(&'static str, Vec<Typed>) -> Result<Typed>,
);

const GROUPS: &[&[Function]] = &[
    boxes::FUNCTIONS,
    classes::FUNCTIONS,
    elementwise::FUNCTIONS,
    hash::FUNCTIONS,
    json::FUNCTIONS,
    literal::FUNCTIONS,
    operators::FUNCTIONS,
    reduce::FUNCTIONS,
    resize::FUNCTIONS,
    shape::FUNCTIONS,
    subscript::FUNCTIONS,
    text::FUNCTIONS,
    vector::FUNCTIONS,
];

/// Functions that the lowering binds itself, and that no group lists.
const LOWERED: &[&str] = &["data", "max_weight", "mean_rows", "sum_rows", "sum_weight"];

fn all() -> impl Iterator<Item = &'static Function> {
    GROUPS.iter().copied().flatten()
}

pub(crate) fn find(name: &str) -> Option<&'static Function> {
    all().find(|function| function.0 == name)
}

impl Function {
    pub(crate) fn bind(&self, args: Vec<Typed>) -> Result<Typed> {
        let is_similarity = SIMILARITIES.contains(&self.0);
        let bound = self.2(self.0, args).map(|value| value.similarity_if(is_similarity));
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

/// The names of TQL's functions and SQL's, in capitals and sorted.
///
/// ```
/// let names = cenote_tql::function_names();
/// assert!(names.iter().any(|name| name == "IOU") && names.iter().any(|name| name == "COUNT"));
/// ```
#[doc(hidden)]
pub fn function_names() -> Vec<String> {
    names_in(engine::plain())
}

fn names_in(state: &SessionState) -> Vec<String> {
    let sql = (state.scalar_functions().keys())
        .chain(state.aggregate_functions().keys())
        .chain(state.window_functions().keys());
    let ours = all().map(|function| function.0).chain(LOWERED.iter().copied());
    let names = ours.chain(sql.map(String::as_str)).filter(|name| is_word(name));
    names.map(str::to_uppercase).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Refuses a call of a function that does not exist, or not in this form.
pub(crate) fn check_call(
    state: &SessionState,
    name: &str,
    args: usize,
    aggregates: bool,
    has_window: bool,
) -> Result<()> {
    let (shown, scalar) = (name.to_uppercase(), state.scalar_functions().get(name));
    let ours = find(name).filter(|function| function.is_named()).map(|function| &function.1);
    let arity = ours.or_else(|| user(scalar?).map(TensorFunction::arity));
    arity.map_or(Ok(()), |arity| check_arity(name, arity, args))?;
    if find(name).is_some() || scalar.is_some() {
        return match aggregates || has_window {
            true => Err(Error::invalid(format!(
                "{shown} works inside one row, so it takes no DISTINCT, FILTER or OVER"
            ))),
            false => Ok(()),
        };
    }
    let is_window = state.window_functions().contains_key(name);
    if state.aggregate_functions().contains_key(name) || (has_window && is_window) {
        return Ok(());
    }
    if is_window {
        return Err(Error::invalid(format!("{shown} needs OVER (…)")));
    }
    let hint = suggest(&shown, names_in(state).iter().map(String::as_str));
    Err(Error::not_found(format!("no function {shown:?}{hint}")))
}

fn check_arity(name: &str, arity: &RangeInclusive<usize>, args: usize) -> Result<()> {
    let wanted = match (*arity.start(), *arity.end()) {
        _ if arity.contains(&args) => return Ok(()),
        (1, 1) => "1 argument".to_owned(),
        (least, usize::MAX) => format!("{least} or more arguments"),
        (least, most) if least == most => format!("{least} arguments"),
        (least, most) => format!("{least} to {most} arguments"),
    };
    Err(Error::invalid(format!("{} takes {wanted}, not {args}", name.to_uppercase())))
}
