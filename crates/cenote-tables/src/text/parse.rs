//! Text and JSON to the values of a column.

use std::{borrow::Cow, str::FromStr};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use cenote_format::{Column, Content, DType, Element, Error, Kind, Result, Tensor, Value};
use cenote_media::file::holds_files;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::blocks::check_items;
use crate::names::shown;

const MAX_RANK: usize = 32;

/// The warning for a time with no zone.
pub const NO_ZONE: &str = "a time with no zone was taken as UTC";
/// The warning for a time with nanoseconds.
pub const FINE_TIME: &str = "a time was rounded down to the microsecond";

/// A row, as what takes the warnings about it.
pub trait Warn {
    /// Equal texts are folded later, so a text names no file or line.
    fn warn(&mut self, text: Cow<'static, str>);
}

/// The outermost level of valid JSON. Numbers stay text, so no digit is lost on the way.
pub(super) enum Json<'a> {
    Null,
    Bool,
    Number,
    Text(Cow<'a, str>),
    List(Items<'a>),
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
            [b'[', ..] => Self::List(Items(&json[1..])),
            _ => Self::Number,
        })
    }
}

/// The items of a valid list, one at a time, since a slice for each would be many times its text.
pub(super) struct Items<'a>(&'a str);

impl<'a> Iterator for Items<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let rest = self.0.trim_ascii_start();
        let rest = rest.strip_prefix(',').unwrap_or(rest).trim_ascii_start();
        let length = match rest.as_bytes().first()? {
            b']' => return None,
            b'"' | b'[' | b'{' => {
                let mut parser = serde_json::Deserializer::from_str(rest);
                <&RawValue>::deserialize(&mut parser).ok()?.get().len()
            }
            _ => rest.bytes().position(|byte| matches!(byte, b',' | b']' | ..=b' '))?,
        };
        let item;
        (item, self.0) = rest.split_at(length);
        Some(item)
    }
}

/// The JSON in `text`, without the space around it.
pub fn checked(text: &str) -> Result<&str> {
    serde_json::from_str::<&RawValue>(text).map(RawValue::get).map_err(not_json)
}

fn not_json(error: serde_json::Error) -> Error {
    Error::invalid(format!("it is not JSON: {error}"))
}

/// Reads the values of one column.
#[derive(Clone, Debug)]
pub struct Parser {
    /// What the values are to be.
    pub column: Column,
    /// Whether a number in a label column is a class's name, and not its number.
    pub by_name: bool,
}

impl Parser {
    /// The value of valid JSON. A file is left as the text that refers to it.
    pub fn json(&self, json: &str, row: &mut dyn Warn) -> Result<Value> {
        self.nested(json, self.column.nesting(), &mut 0, row)
    }

    /// The value of text that is not quoted as JSON is. A number must be spelt as Rust does.
    pub fn text(&self, text: &str, row: &mut dyn Warn) -> Result<Value> {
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

    /// `count` is that of the items so far, at all levels of the cell.
    fn nested(
        &self,
        json: &str,
        nesting: usize,
        count: &mut usize,
        row: &mut dyn Warn,
    ) -> Result<Value> {
        let kind = self.column.kind();
        if nesting == 0 && kind == Kind::Json && json != "null" {
            return Ok(json.into());
        }
        let is_classes = kind == Kind::Label && !self.column.is_scalar();
        match Json::of(json)? {
            Json::Null => Ok(Value::Null),
            Json::List(items) if nesting > 0 => {
                let item = |item| {
                    count_item(count)?;
                    self.nested(item, nesting - 1, count, row)
                };
                items.map(item).collect::<Result<_>>().map(Value::Sequence)
            }
            _ if nesting > 0 => Err(self.refuse(json)),
            Json::List(items) if is_classes => items
                .map(|item| count_item(count).and_then(|()| self.class(item)))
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
            Json::Number => number(DType::I64, json),
            _ => Err(self.refuse(json)),
        }
    }

    fn string(&self, text: &str, row: &mut dyn Warn) -> Result<Value> {
        match self.column.kind() {
            Kind::Text | Kind::Json | Kind::Label => Ok(text.into()),
            Kind::Bytes => base64(text).map(Value::Bytes),
            Kind::Timestamp => {
                let time = Time::parse(text.trim()).ok_or_else(|| {
                    let text = shown(text);
                    Error::invalid(format!("{text} is no time such as 2024-01-31T12:00:00Z"))
                })?;
                (!time.has_zone).then(|| row.warn(NO_ZONE.into()));
                (!time.is_exact).then(|| row.warn(FINE_TIME.into()));
                Ok(time.micros.into())
            }
            _ if holds_files(&self.column) => Ok((!text.is_empty()).then_some(text.trim()).into()),
            _ => number(self.dtype(), text.trim()),
        }
    }

    fn tensor(&self, json: &str) -> Result<Value> {
        // The first item at each level gives the shape, which all the others must have.
        let (mut shape, mut first) = (Vec::new(), Some(json));
        while shape.len() < MAX_RANK
            && let Some(Json::List(mut items)) = first.map(Json::of).transpose()?
        {
            first = items.next();
            shape.push(usize::from(first.is_some()) + items.count());
        }
        let rank = shape.len();
        if first.is_none() {
            let hidden = self.column.shape().unwrap_or_default().iter().skip(rank);
            shape.extend(hidden.map(|axis| axis.unwrap_or(0)));
        }
        numbers(self.dtype(), &shape, &|take| self.elements(json, json, &shape[..rank], take))
    }

    /// Gives `take` the text of each element of `part`, which must have this shape.
    fn elements(&self, whole: &str, part: &str, shape: &[usize], take: &mut Take) -> Result<()> {
        let Some((&length, inner)) = shape.split_first() else {
            return take(part.trim_matches('"'));
        };
        let Json::List(mut items) = Json::of(part)? else { return Err(self.refuse(whole)) };
        let ragged = || Error::invalid("its lists differ in length, so they are no tensor");
        for _ in 0..length {
            self.elements(whole, items.next().ok_or_else(ragged)?, inner, take)?;
        }
        items.next().map_or(Ok(()), |_| Err(ragged()))
    }

    fn dtype(&self) -> DType {
        let is_pixels = matches!(self.column.kind(), Kind::Image | Kind::Mask | Kind::Video);
        self.column.dtype().unwrap_or(if is_pixels { DType::U8 } else { DType::F32 })
    }

    pub(super) fn refuse(&self, json: &str) -> Error {
        Error::invalid(format!("it takes {}, not {}", self.column.type_name(), shown(json)))
    }
}

fn count_item(count: &mut usize) -> Result<()> {
    *count += 1;
    if count.is_multiple_of(1024) {
        check_items(*count, "a list that is no tensor")
    } else {
        Ok(())
    }
}

/// Takes the text of a tensor's next element.
type Take<'a> = dyn FnMut(&str) -> Result<()> + 'a;
/// Gives it each of them.
type Texts<'a> = dyn Fn(&mut Take) -> Result<()> + 'a;

fn number(dtype: DType, text: &str) -> Result<Value> {
    numbers(dtype, &[], &|take| take(text))
}

fn numbers(dtype: DType, shape: &[usize], texts: &Texts) -> Result<Value> {
    fn all<T: Element>(
        (dtype, shape, texts): (DType, &[usize], &Texts),
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Tensor> {
        // Ragged lists could claim any shape, so the room for a large one is taken as it fills.
        let count = shape.iter().fold(1usize, |count, &axis| count.saturating_mul(axis));
        let mut elements = Vec::with_capacity(count.min(1 << 16));
        texts(&mut |text| {
            let refuse = || Error::invalid(format!("{} is no {dtype}", shown(text)));
            elements.push(parse(text).ok_or_else(refuse)?);
            Ok(())
        })?;
        Tensor::from_vec(shape, elements)?.cast(dtype)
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

pub(super) fn boolean(text: &str) -> Option<bool> {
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

/// The bytes that some base64 spells.
pub fn base64(text: &str) -> Result<Bytes> {
    let refuse = |_| Error::invalid(format!("{} is not base64", shown(text)));
    STANDARD.decode(text.trim()).map(Bytes::from).map_err(refuse)
}

/// The kind of media that a `data:` URL announces, and its base64.
pub fn data_url(text: &str) -> Option<(Option<Kind>, &str)> {
    let (media_type, data) = text.strip_prefix("data:")?.split_once(";base64,")?;
    let (class, subtype) = media_type.split_once('/')?;
    let kind =
        [Kind::Image, Kind::Audio, Kind::Video].into_iter().find(|kind| kind.name() == class);
    let by_subtype = || cenote_media::kind_of_name(&subtype.replacen("x-", "a.", 1));
    Some((kind.filter(|_| !subtype.contains("svg")).or_else(by_subtype), data))
}

/// A date, or a date and a time, as ISO 8601 spells them.
pub(super) struct Time {
    micros: i64,
    has_zone: bool,
    is_exact: bool,
    pub(super) has_clock: bool,
}

impl Time {
    pub(super) fn parse(text: &str) -> Option<Self> {
        // The parser takes a year of two digits, which would be a guess.
        let digits = text.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'+').count();
        if text.as_bytes().get(digits) != Some(&b'-') || (1..4).contains(&digits) {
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
