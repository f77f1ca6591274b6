//! Searches in text, and membership in a tensor.

use cenote_format::{DType, Error, Result, Value};
use datafusion::{functions::string, logical_expr::Operator};

use super::{
    Function,
    call::call,
    exactly,
    operators::{binary, single},
    reduce,
};
use crate::types::{self, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("contains", 2..=2, contains),
    Function("has_words", 2..=2, search),
    Function("glob", 2..=2, search),
];

fn contains(_: &str, args: Vec<Typed>) -> Result<Typed> {
    let [whole, part] = exactly(args)?;
    let part = single(part, "what to look for")?;
    if whole.is_json() {
        return Err(Error::invalid(
            "it does not search JSON; take a member first, and CAST it to TEXT",
        ));
    }
    if whole.holds_text() && !whole.has_items() {
        return Typed::sql(vec![whole, super::as_text(part)?], |args| {
            Ok(string::contains().call(args))
        });
    }
    reduce::bind("any", vec![binary(whole, Operator::Eq, part)?])
}

fn search(name: &'static str, args: Vec<Typed>) -> Result<Typed> {
    let text = |arg: Typed| match single(super::as_text(arg)?, "it")? {
        text if text.holds_text() || text.is_null() => Ok(text),
        other => Err(Error::invalid(format!("expected text, found {}", other.describe()))),
    };
    Ok(call(
        name,
        args.into_iter().map(text).collect::<Result<_>>()?,
        types::scalar(DType::Bool),
        |args, call| {
            let [text, wanted] = [0, 1].map(|at| args[at].as_str().unwrap_or_default());
            Ok(Value::from(if call.name == "glob" {
                glob(text, wanted)
            } else {
                has_words(text, wanted)
            }))
        },
    ))
}

fn has_words(text: &str, wanted: &str) -> bool {
    fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty())
    }
    let (text, wanted) = (text.to_lowercase(), wanted.to_lowercase());
    words(&wanted).all(|word| words(&text).any(|own| own == word))
}

/// Whether the whole text matches, where `*` is any run of characters and `?` any one.
fn glob(text: &str, pattern: &str) -> bool {
    let (mut text, mut pattern) = (text.chars(), pattern.chars());
    // Where to go on if the last `*` must take one more character.
    let mut fallback = None;
    loop {
        match pattern.next() {
            Some('*') => fallback = Some((text.clone(), pattern.clone())),
            wanted => match (wanted, text.next(), &mut fallback) {
                (None, None, _) => return true,
                (Some(wanted), Some(letter), _) if wanted == '?' || wanted == letter => {}
                (_, Some(_), Some((later, after_star))) => {
                    later.next();
                    (text, pattern) = (later.clone(), after_star.clone());
                }
                _ => return false,
            },
        }
    }
}
