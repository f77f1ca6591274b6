//! JSON, which travels as its text.

use cenote_format::{Column, DType, Error, Kind, Result, Value};
use serde_json::Value as Json;

use super::{Function, call::call};
use crate::types::{self, Typed};

pub(super) const FUNCTIONS: &[Function] = &[Function("keys", 1..=1, keys)];

fn parse(value: &Value) -> Result<Json> {
    serde_json::from_str(value.as_str().unwrap_or_default())
        .map_err(|error| Error::invalid(format!("the text is not JSON: {error}")))
}

/// A member of an object or an item of an array, as JSON. One that is missing or `null` is NULL.
pub(super) fn member(json: Typed, key: Typed) -> Result<Typed> {
    if !key.holds_text() && !key.dtype().is_some_and(DType::is_integer) {
        return Err(Error::invalid(format!(
            "JSON takes a key or an integer, not {}",
            key.describe()
        )));
    }
    Ok(call("JSON member", vec![json, key], Column::new("", Kind::Json), |args, _| {
        let json = parse(&args[0])?;
        let member = match (&json, args[1].as_str(), args[1].as_i64()) {
            (Json::Object(members), Some(key), _) => members.get(key),
            (Json::Array(items), _, Some(at)) => {
                usize::try_from(if at < 0 { at + items.len() as i64 } else { at })
                    .ok()
                    .and_then(|at| items.get(at))
            }
            _ => None,
        };
        Ok(member.filter(|member| !member.is_null()).map(Json::to_string).into())
    }))
}

/// JSON as a number or a boolean, which is NULL where it is something else, or with no dtype as text.
/// Any other value is left as it is.
pub(crate) fn unwrapped(value: Typed, wanted: Option<DType>) -> Typed {
    if !value.is_json() {
        return value;
    }
    let returns = match wanted {
        Some(DType::Bool) => types::scalar(DType::Bool),
        Some(_) => types::scalar(DType::F64),
        None => Column::text(""),
    };
    call("JSON value", vec![value], returns, |args, call| {
        Ok(match (parse(&args[0])?, call.returns.dtype()) {
            (Json::Bool(truth), Some(DType::Bool)) => truth.into(),
            (Json::Number(number), Some(DType::F64)) => number.as_f64().into(),
            (Json::Null, _) | (_, Some(_)) => Value::Null,
            (Json::String(text), None) => text.into(),
            (_, None) => args[0].clone(),
        })
    })
}

fn keys(name: &'static str, args: Vec<Typed>) -> Result<Typed> {
    if !args[0].is_json() {
        return Err(Error::invalid(format!("expected JSON, found {}", args[0].describe())));
    }
    Ok(call(name, args, Column::text("").into_sequence(), |args, _| {
        Ok(parse(&args[0])?
            .as_object()
            .map(|members| members.keys().map(|key| key.as_str().into()).collect::<Vec<Value>>())
            .into())
    }))
}
