//! Cells as people want to see them: small ones in full, classes by name, large ones by form.

use cenote::{Cell, Codec, Column, Content, DType, Kind, Number, Result, Tensor, Value, fetch};
use chrono::{DateTime, SecondsFormat};
use serde_json::{Value as Json, json};

use crate::terminal::size;

/// The most elements of an array that are shown.
const MAX_ELEMENTS: usize = 32;
/// The most bytes of text, or of a sequence, that are read to be shown.
const MAX_BYTES: u64 = 64 << 10;

/// Each cell in brief. Only small ones are read.
pub(crate) async fn cells(column: &Column, cells: &[Cell]) -> Result<Vec<Json>> {
    let is_small = |cell: &Cell| {
        let elements = |shape: &[usize]| {
            shape.iter().fold(1, |count: usize, axis| count.saturating_mul(*axis.max(&1)))
        };
        let media = column.kind().content() == Content::Media && column.nesting() > 0;
        cell.size() <= MAX_BYTES
            && !media
            && cell.form().is_none_or(|form| {
                form.codec == Codec::Raw && elements(&form.shape) <= MAX_ELEMENTS
            })
    };
    let small: Vec<_> = cells
        .iter()
        .map(|cell| if is_small(cell) { cell.clone() } else { Cell::default() })
        .collect();
    let brief = |(cell, read): (&Cell, Value)| match cell.form().filter(|_| !is_small(cell)) {
        None => value(column, &read),
        Some(form) if column.nesting() > 0 => {
            json!(format!("<sequence of {}>", form.shape.first().unwrap_or(&0)))
        }
        Some(form) if form.shape.is_empty() => json!(format!("<{}>", size(cell.size()))),
        Some(form) => json!(format!("<{form}>")),
    };
    Ok(cells.iter().zip(fetch(&small).await?).map(brief).collect())
}

pub(crate) fn value(column: &Column, value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Text(text) => json!(text),
        Value::Bytes(bytes) => json!(format!("<{}>", size(bytes.len() as u64))),
        Value::Sequence(items) => items.iter().map(|item| self::value(column, item)).collect(),
        Value::Tensor(tensor) if tensor.numbers().len() <= MAX_ELEMENTS => nest(
            tensor.shape(),
            &mut tensor.numbers().map(|number| element(column, tensor, number)),
        ),
        other => json!(other.form().map(|form| format!("<{form}>"))),
    }
}

fn nest(shape: &[usize], elements: &mut impl Iterator<Item = Json>) -> Json {
    match shape.split_first() {
        None => elements.next().unwrap_or_default(),
        Some((length, inner)) => {
            (0..(*length).min(MAX_ELEMENTS)).map(|_| nest(inner, elements)).collect()
        }
    }
}

fn element(column: &Column, tensor: &Tensor, number: Number) -> Json {
    let named = match (column.kind(), number) {
        (Kind::Label, Number::Int(class)) => {
            column.classes().name(class as usize).map(str::to_owned)
        }
        (Kind::Timestamp, Number::Int(micros)) => DateTime::from_timestamp_micros(micros as i64)
            .map(|time| time.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
        _ => None,
    };
    match (named, number) {
        (Some(name), _) => json!(name),
        (_, Number::Int(int)) if tensor.dtype() == DType::Bool => json!(int != 0),
        (_, Number::Int(int)) => u64::try_from(int).map_or(json!(int as i64), Json::from),
        (_, Number::Float(float)) if !float.is_finite() => json!(float.to_string()),
        (_, Number::Float(float)) if tensor.dtype() == DType::F64 => json!(float),
        // The shortest digits that give the same narrow float, and not those of its widening.
        (_, Number::Float(float)) => json!((float as f32).to_string().parse().unwrap_or(float)),
    }
}

/// As a table shows it.
pub(crate) fn text(brief: &Json) -> String {
    match brief {
        Json::Null => "NULL".to_owned(),
        Json::String(text) => text.clone(),
        Json::Array(items) => {
            format!("[{}]", items.iter().map(text).collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}
