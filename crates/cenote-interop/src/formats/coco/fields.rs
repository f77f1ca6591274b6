//! The members of one JSON object, parsed only when asked for.

use std::{collections::BTreeMap, fmt};

use cenote_format::{Error, Result};
use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

/// An id. Files mix numbers and strings, so `7` and `"7"` are the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Id {
    Number(i64),
    Text(Box<str>),
}

impl Id {
    pub(super) fn of(value: &Value) -> Option<Self> {
        let whole =
            |float: f64| (float.fract() == 0.0 && float.abs() < 9e15).then_some(float as i64);
        Some(match value {
            Value::String(text) => match text.parse::<i64>() {
                Ok(number) if number.to_string() == *text => Self::Number(number),
                _ => Self::Text(text.as_str().into()),
            },
            Value::Number(number) => match number.as_i64().or_else(|| whole(number.as_f64()?)) {
                Some(number) => Self::Number(number),
                None => Self::Text(number.to_string().into()),
            },
            _ => return None,
        })
    }

    pub(super) fn as_number(&self) -> Option<i64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    pub(super) fn to_json(&self) -> Value {
        self.as_number().map_or_else(|| self.to_string().into(), Value::from)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

pub(super) struct Fields<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Fields<'a> {
    pub(super) fn parse(json: &'a [u8]) -> Result<Self> {
        serde_json::from_slice(json).map(Self).map_err(|_| Error::invalid("it is not an object"))
    }

    /// A member's text, unless it is absent, null or an empty list.
    pub(super) fn raw(&self, name: &str) -> Option<&'a str> {
        let is_list = |text: &str| text.starts_with('[');
        let is_empty = |text: &str| text.chars().all(|c| c.is_whitespace() || "[]".contains(c));
        let text = self.0.get(name)?.get();
        (text != "null" && !(is_list(text) && is_empty(text))).then_some(text)
    }

    /// A member. `what` is for the message, as in "4 numbers".
    pub(super) fn get<T: Deserialize<'a>>(&self, name: &str, what: &str) -> Result<Option<T>> {
        let parse = |text| serde_json::from_str(text).map_err(|_| wrong(name, text, what));
        self.raw(name).map(parse).transpose()
    }

    pub(super) fn id(&self, name: &str) -> Result<Option<Id>> {
        const WHAT: &str = "a number or a string";
        let id = |value: Value| Id::of(&value).ok_or_else(|| wrong(name, &value.to_string(), WHAT));
        self.get(name, WHAT)?.map(id).transpose()
    }

    /// A number, which some tools write as a string or a boolean.
    pub(super) fn number(&self, name: &str) -> Result<Option<f64>> {
        let parse = |text| number(text).ok_or_else(|| wrong(name, text, "a number"));
        self.raw(name).map(parse).transpose()
    }

    /// A list of such numbers.
    pub(super) fn numbers(&self, name: &str) -> Result<Option<Vec<f64>>> {
        let parse = |text| numbers(text).ok_or_else(|| wrong(name, text, "a list of numbers"));
        self.raw(name).map(parse).transpose()
    }

    /// A list of polygons, each as x and y in turn.
    ///
    /// Some tools write each point as a pair, or leave out the outer list for a single polygon.
    pub(super) fn polygons(&self, name: &str) -> Result<Vec<Vec<f64>>> {
        let Some(text) = self.raw(name) else { return Ok(Vec::new()) };
        let polygons = polygon(text).map(|one| vec![one]).or_else(|| items(text, polygon));
        let mut polygons = polygons.ok_or_else(|| wrong(name, text, "lists of numbers"))?;
        polygons.retain(|part| !part.is_empty());
        Ok(polygons)
    }

    pub(super) fn has_others(&self, known: &[&str]) -> bool {
        self.0.keys().any(|name| !known.contains(&name.as_str()))
    }

    /// The members that are not `known`.
    pub(super) fn others(&self, known: &[&str]) -> Result<Map<String, Value>> {
        let parse = |(name, raw): (&String, &&RawValue)| match serde_json::from_str(raw.get()) {
            Ok(value) => Ok((name.clone(), value)),
            Err(error) => Err(Error::invalid(format!("{name}: {error}"))),
        };
        self.0.iter().filter(|(name, _)| !known.contains(&name.as_str())).map(parse).collect()
    }
}

fn items<T>(json: &str, parse: fn(&str) -> Option<T>) -> Option<Vec<T>> {
    let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    items.into_iter().map(|item| parse(item.get())).collect()
}

fn polygon(json: &str) -> Option<Vec<f64>> {
    let pair = |json: &str| numbers(json).filter(|point| point.len() == 2);
    numbers(json).or_else(|| Some(items(json, pair)?.concat()))
}

fn numbers(json: &str) -> Option<Vec<f64>> {
    items(json, number)
}

fn number(json: &str) -> Option<f64> {
    match json {
        "true" => Some(1.0),
        "false" => Some(0.0),
        _ => json.trim_matches('"').trim().parse().ok().filter(|number: &f64| number.is_finite()),
    }
}

fn wrong(name: &str, json: &str, what: &str) -> Error {
    let json = json.split_whitespace().take(61).collect::<Vec<_>>().join(" ");
    let end = json.floor_char_boundary(60);
    let more = if end < json.len() { "…" } else { "" };
    Error::invalid(format!("{name} is {}{more}, not {what}", &json[..end]))
}

/// The error for a member that must be there.
pub(super) fn missing(name: &str) -> Error {
    Error::invalid(format!("it has no {name}"))
}
