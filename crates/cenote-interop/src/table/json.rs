//! Values to JSON.

use std::io::Write;

use base64::{Engine, engine::general_purpose::STANDARD};
use cenote_format::{Column, Context, DType, Error, Kind, Number, Result, Value};
use chrono::{DateTime, SecondsFormat};

use super::Out;

pub(super) struct Encoder<'a> {
    pub(super) out: Out<'a>,
    /// Each column's name in quotes, with what comes before and after it.
    keys: Vec<String>,
}

impl<'a> Encoder<'a> {
    pub(super) fn new(columns: &[Column], out: Out<'a>) -> Self {
        let key = |(at, column): (usize, &Column)| {
            format!("{}{}:", if at == 0 { "" } else { "," }, serde_json::Value::from(column.name()))
        };
        Self { out, keys: columns.iter().enumerate().map(key).collect() }
    }

    pub(super) fn write<'v>(
        &mut self,
        row: impl Iterator<Item = (&'v Column, &'v Value)>,
    ) -> Result<()> {
        self.out.write_all(b"{")?;
        for (key, (column, value)) in self.keys.iter().zip(row) {
            self.out.write_all(key.as_bytes())?;
            write(&mut self.out, column, value, Labels::Numbers)
                .within(|| format!("column {:?}", column.name()))?;
        }
        Ok(self.out.write_all(b"}\n")?)
    }
}

/// How class labels are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Labels {
    Numbers,
    Names,
}

/// Writes a value as JSON on one line.
pub(crate) fn write(
    out: &mut impl Write,
    column: &Column,
    value: &Value,
    labels: Labels,
) -> Result<()> {
    match value {
        Value::Null => out.write_all(b"null")?,
        // In valid JSON a line end can only be white space.
        Value::Text(text) if column.kind() == Kind::Json => {
            out.write_all(text.replace(['\n', '\r'], " ").as_bytes())?;
        }
        Value::Text(text) => write_string(out, text)?,
        Value::Bytes(bytes) => write_string(out, &STANDARD.encode(bytes))?,
        Value::Media(media) => {
            write(out, column, &cenote_media::decode(column.kind(), media)?.into(), labels)?;
        }
        Value::Tensor(tensor) => {
            let mut numbers = tensor.numbers();
            write_axes(out, tensor.shape(), &mut |out| {
                let Some(number) = numbers.next() else { return Ok(()) };
                match as_text(column, number, labels) {
                    Some(text) => write_string(out, &text),
                    None => write_number(out, tensor.dtype(), number),
                }
            })?;
        }
        Value::Sequence(items) => {
            let mut rest = items.iter();
            write_axes(out, &[items.len()], &mut |out| {
                rest.next().map_or(Ok(()), |item| write(out, column, item, labels))
            })?;
        }
        _ => return Err(Error::unsupported("such a value cannot be written as JSON")),
    }
    Ok(())
}

/// An element that is written as a string: a time, a class's name, or a float that JSON lacks.
pub(super) fn as_text(column: &Column, number: Number, labels: Labels) -> Option<String> {
    match (number, column.kind()) {
        (Number::Float(float), _) if float.is_finite() => None,
        (Number::Float(float), _) if float.is_nan() => Some("NaN".into()),
        (Number::Float(float), _) => {
            Some(if float > 0.0 { "Infinity" } else { "-Infinity" }.into())
        }
        (Number::Int(micros), Kind::Timestamp) => {
            let time = DateTime::from_timestamp_micros(micros.try_into().ok()?)?;
            Some(time.to_rfc3339_opts(SecondsFormat::AutoSi, true))
        }
        (Number::Int(class), Kind::Label) if labels == Labels::Names => {
            column.classes().name(class.try_into().ok()?).map(str::to_owned)
        }
        (Number::Int(_), _) => None,
    }
}

/// The shortest digits that give the same element of this dtype back.
fn write_number(out: &mut impl Write, dtype: DType, number: Number) -> Result<()> {
    let written = match (number, dtype) {
        (Number::Int(int), DType::Bool) => serde_json::to_writer(out, &(int != 0)),
        (Number::Int(int), _) => serde_json::to_writer(out, &int),
        (Number::Float(float), DType::F64) => serde_json::to_writer(out, &float),
        (Number::Float(float), _) => serde_json::to_writer(out, &(float as f32)),
    };
    Ok(written.map_err(std::io::Error::from)?)
}

fn write_string(out: &mut impl Write, text: &str) -> Result<()> {
    Ok(serde_json::to_writer(out, text).map_err(std::io::Error::from)?)
}

fn write_axes<W: Write>(
    out: &mut W,
    shape: &[usize],
    element: &mut dyn FnMut(&mut W) -> Result<()>,
) -> Result<()> {
    let Some((&length, rest)) = shape.split_first() else { return element(out) };
    out.write_all(b"[")?;
    for at in 0..length {
        if at > 0 {
            out.write_all(b",")?;
        }
        write_axes(out, rest, element)?;
    }
    Ok(out.write_all(b"]")?)
}
