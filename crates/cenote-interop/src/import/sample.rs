//! An import's first row, in words.

use cenote_format::{Cells, Column, Kind, Result, Schema, Value};

/// The characters of a text, and the numbers or items of a list, that are shown.
const CHARACTERS: usize = 60;
const ITEMS: usize = 4;

/// Each column's name, with its first cell.
pub(super) fn describe(
    columns: &[(&str, Cells)],
    schema: &Schema,
) -> Result<Vec<(String, String)>> {
    let describe = |(name, cells): &(&str, Cells)| {
        Ok(((*name).to_owned(), words(&cells.get(0)?, schema.column(name)?)))
    };
    columns.iter().map(describe).collect()
}

fn words(value: &Value, column: &Column) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::Text(text) => match text.char_indices().nth(CHARACTERS) {
            Some((end, _)) => format!("{:?}…", &text[..end]),
            None => format!("{text:?}"),
        },
        Value::Bytes(bytes) => format!("{} bytes", bytes.len()),
        Value::Sequence(items) => list(items.iter().map(|item| words(item, column))),
        Value::Tensor(tensor) if tensor.shape().len() <= 1 => {
            let mut items = tensor.numbers().map(|number| {
                let whole = number.as_int().and_then(|number| i64::try_from(number).ok());
                let named = whole.and_then(|whole| match column.kind() {
                    Kind::Label => column.classes().name(whole as usize).map(str::to_owned),
                    Kind::Timestamp => {
                        chrono::DateTime::from_timestamp_micros(whole).map(|time| time.to_rfc3339())
                    }
                    _ => None,
                });
                named.unwrap_or_else(|| number.to_string())
            });
            if tensor.shape().is_empty() { items.next().unwrap_or_default() } else { list(items) }
        }
        value => value.form().map(|form| form.to_string()).unwrap_or_default(),
    }
}

fn list(mut items: impl Iterator<Item = String>) -> String {
    let mut shown: Vec<_> = items.by_ref().take(ITEMS).collect();
    shown.extend(items.next().map(|_| "…".to_owned()));
    format!("[{}]", shown.join(", "))
}
