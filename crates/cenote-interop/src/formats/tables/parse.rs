//! Text and JSON to the values of a column.

use std::{borrow::Cow, str::FromStr};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use cenote_format::{Column, Content, DType, Element, Error, Kind, Result, Tensor, Value};
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};
use serde_json::value::RawValue;

use super::{FINE_TIME, NO_ZONE, shown};
use crate::{import::Row, table::file::holds_files};

const MAX_RANK: usize = 32;

/// The outermost level of valid JSON. Numbers stay text, so no digit is lost on the way.
pub(super) enum Json<'a> {
    Null,
    Bool,
    Number,
    Text(Cow<'a, str>),
    List(Vec<&'a str>),
    Object,
}

impl<'a> Json<'a> {
    pub(super) fn of(json: &'a str) -> Result<Self> {
        Ok(match json.as_bytes() {
            [b'n', ..] => Self::Null,
            [b't' | b'f', ..] => Self::Bool,
            [b'{', ..] => Self::Object,
            [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => {
                Self::Text(json[1..json.len() - 1].into())
            }
            [b'"', ..] => {
                Self::Text(serde_json::from_str::<String>(json).map_err(not_json)?.into())
            }
            [b'[', ..] => {
                let items: Vec<&RawValue> = serde_json::from_str(json).map_err(not_json)?;
                Self::List(items.into_iter().map(RawValue::get).collect())
            }
            _ => Self::Number,
        })
    }
}

/// The JSON in `text`, without the space around it.
pub(crate) fn checked(text: &str) -> Result<&str> {
    serde_json::from_str::<&RawValue>(text).map(RawValue::get).map_err(not_json)
}

fn not_json(error: serde_json::Error) -> Error {
    Error::invalid(format!("it is not JSON: {error}"))
}

/// Reads the values of one column.
#[derive(Clone, Debug)]
pub(crate) struct Parser {
    pub(crate) column: Column,
    /// Whether a number in a label column is a class's name, and not its number.
    pub(crate) by_name: bool,
}

impl Parser {
    /// The value of valid JSON. A file is left as the text that refers to it.
    pub(crate) fn json(&self, json: &str, row: &mut Row) -> Result<Value> {
        self.nested(json, self.column.nesting(), row)
    }

    /// The value of text that is not quoted as JSON is. A number must be spelt as Rust does.
    pub(crate) fn text(&self, text: &str, row: &mut Row) -> Result<Value> {
        let (column, kind) = (&self.column, self.column.kind());
        let is_list = text.trim_start().starts_with('[');
        let takes_list =
            matches!(kind.content(), Content::Array | Content::Media) && !column.is_scalar();
        if column.nesting() > 0 || (takes_list && is_list && checked(text).is_ok()) {
            return self.json(checked(text)?, row);
        }
        match (self.string(text, row)?, kind) {
            (name, Kind::Label) if !column.is_scalar() => Ok(Value::Sequence(vec![name])),
            (value, _) => Ok(value),
        }
    }

    fn nested(&self, json: &str, nesting: usize, row: &mut Row) -> Result<Value> {
        let kind = self.column.kind();
        if nesting == 0 && kind == Kind::Json && json != "null" {
            return Ok(json.into());
        }
        let is_classes = kind == Kind::Label && !self.column.is_scalar();
        match Json::of(json)? {
            Json::Null => Ok(Value::Null),
            Json::List(items) if nesting > 0 => {
                let item = |item| self.nested(item, nesting - 1, row);
                items.into_iter().map(item).collect::<Result<_>>().map(Value::Sequence)
            }
            _ if nesting > 0 => Err(self.refuse(json)),
            Json::List(items) if is_classes => items
                .into_iter()
                .map(|item| self.class(item))
                .collect::<Result<_>>()
                .map(Value::Sequence),
            _ if kind == Kind::Label => self.class(json),
            Json::Text(text) => self.string(&text, row),
            _ if kind == Kind::Text => Ok(json.into()),
            _ if matches!(kind, Kind::Bytes | Kind::Timestamp) => Err(self.refuse(json)),
            _ => self.tensor(json),
        }
    }

    fn class(&self, json: &str) -> Result<Value> {
        match Json::of(json)? {
            Json::Text(name) => Ok((*name).into()),
            Json::Number | Json::Bool if self.by_name => Ok(json.into()),
            Json::Number => numbers(DType::I64, &[], &[json]),
            _ => Err(self.refuse(json)),
        }
    }

    fn string(&self, text: &str, row: &mut Row) -> Result<Value> {
        match self.column.kind() {
            Kind::Text | Kind::Json | Kind::Label => Ok(text.into()),
            Kind::Bytes => base64(text).map(Value::Bytes),
            Kind::Timestamp => {
                let time = Time::parse(text.trim()).ok_or_else(|| {
                    let text = shown(text);
                    Error::invalid(format!("{text} is no time such as 2024-01-31T12:00:00Z"))
                })?;
                (!time.has_zone).then(|| row.warn(NO_ZONE));
                (!time.is_exact).then(|| row.warn(FINE_TIME));
                Ok(time.micros.into())
            }
            _ if holds_files(&self.column) => Ok((!text.is_empty()).then_some(text.trim()).into()),
            _ => numbers(self.dtype(), &[], &[text.trim()]),
        }
    }

    fn tensor(&self, json: &str) -> Result<Value> {
        let (mut shape, mut level) = (Vec::new(), vec![json]);
        while level.first().is_some_and(|item| item.starts_with('[')) && shape.len() < MAX_RANK {
            let (axis, mut next) = (shape.len(), Vec::new());
            for item in level {
                let Json::List(items) = Json::of(item)? else { return Err(self.refuse(json)) };
                if shape.len() == axis {
                    shape.push(items.len());
                } else if shape[axis] != items.len() {
                    return Err(Error::invalid(
                        "its lists differ in length, so they are no tensor",
                    ));
                }
                next.extend(items);
            }
            level = next;
        }
        if level.is_empty() {
            let hidden = self.column.shape().unwrap_or_default().iter().skip(shape.len());
            shape.extend(hidden.map(|axis| axis.unwrap_or(0)));
        }
        level.iter_mut().for_each(|item| *item = item.trim_matches('"'));
        numbers(self.dtype(), &shape, &level)
    }

    fn dtype(&self) -> DType {
        let is_pixels = matches!(self.column.kind(), Kind::Image | Kind::Mask | Kind::Video);
        self.column.dtype().unwrap_or(if is_pixels { DType::U8 } else { DType::F32 })
    }

    fn refuse(&self, json: &str) -> Error {
        Error::invalid(format!("it takes {}, not {}", self.column.type_name(), shown(json)))
    }
}

fn numbers(dtype: DType, shape: &[usize], texts: &[&str]) -> Result<Value> {
    fn all<T: Element>(
        (dtype, shape, texts): (DType, &[usize], &[&str]),
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Tensor> {
        let refuse = |text| Error::invalid(format!("{} is no {dtype}", shown(text)));
        let elements = texts.iter().map(|text| parse(text).ok_or_else(|| refuse(text)));
        Tensor::from_vec(shape, elements.collect::<Result<_>>()?)?.cast(dtype)
    }
    let given = (dtype, shape, texts);
    let tensor = match dtype {
        DType::Bool => all(given, |text| {
            boolean(text).or(integer::<u8>(text).filter(|bit| *bit < 2).map(|bit| bit == 1))
        }),
        DType::F32 => all(given, float::<f32>),
        DType::U64 => all(given, integer::<u64>),
        _ if dtype.is_float() => all(given, float::<f64>),
        _ => all(given, integer::<i64>),
    };
    tensor.map(Value::Tensor)
}

pub(crate) fn boolean(text: &str) -> Option<bool> {
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    (is("true") || is("false")).then(|| is("true"))
}

/// A float, unless its digits are too large for one.
pub(super) fn float<T: FromStr + Copy + Into<f64>>(text: &str) -> Option<T> {
    let has_digits = || text.contains(|c: char| c.is_ascii_digit());
    text.parse::<T>().ok().filter(|float| (*float).into().is_finite() || !has_digits())
}

/// An integer, which may be spelt as a float while that is exact.
fn integer<T: FromStr + TryFrom<i64>>(text: &str) -> Option<T> {
    text.parse().ok().or_else(|| {
        let float = text.parse::<f64>().ok()?;
        let is_exact = float.fract() == 0.0 && float.abs() < (1u64 << 53) as f64;
        is_exact.then(|| T::try_from(float as i64).ok())?
    })
}

pub(super) fn base64(text: &str) -> Result<Bytes> {
    let refuse = |_| Error::invalid(format!("{} is not base64", shown(text)));
    STANDARD.decode(text.trim()).map(Bytes::from).map_err(refuse)
}

/// The kind of media that a `data:` URL announces, and its base64.
pub(super) fn data_url(text: &str) -> Option<(Option<Kind>, &str)> {
    let (media_type, data) = text.strip_prefix("data:")?.split_once(";base64,")?;
    let (class, subtype) = media_type.split_once('/')?;
    let kind = [Kind::Image, Kind::Audio, Kind::Video].into_iter().find(|own| own.name() == class);
    let by_subtype = || cenote_media::kind_of_name(&subtype.replacen("x-", "a.", 1));
    Some((kind.filter(|_| !subtype.contains("svg")).or_else(by_subtype), data))
}

/// A date, or a date and a time, as ISO 8601 spells them.
pub(crate) struct Time {
    micros: i64,
    has_zone: bool,
    is_exact: bool,
    pub(crate) has_clock: bool,
}

impl Time {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        // The parser takes a year of two digits, which would be a guess.
        if text.find('-').is_none_or(|digits| (1..4).contains(&digits)) {
            return None;
        }
        let (date, rest) = NaiveDate::parse_and_remainder(text, "%Y-%m-%d").ok()?;
        let (clock, zone) = match rest.strip_prefix(['T', ' ']) {
            Some(rest) => NaiveTime::parse_and_remainder(rest, "%H:%M:%S%.f")
                .or_else(|_| NaiveTime::parse_and_remainder(rest, "%H:%M"))
                .ok()?,
            None => rest.is_empty().then_some((NaiveTime::MIN, ""))?,
        };
        let offset = match zone.trim_start() {
            "" | "Z" | "UTC" => 0,
            zone => {
                let epoch = format!("1970-01-01 00:00 {zone}");
                DateTime::parse_from_str(&epoch, "%F %H:%M %#z").ok()?.timestamp_micros()
            }
        };
        let time = NaiveDateTime::new(date, clock).and_utc();
        Some(Self {
            micros: time.timestamp_micros() + offset,
            has_zone: !zone.is_empty(),
            is_exact: time.timestamp_subsec_nanos().is_multiple_of(1000),
            has_clock: !rest.is_empty(),
        })
    }
}
