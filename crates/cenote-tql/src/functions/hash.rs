//! A digest of a value's content, by which copies are found.

use cenote_format::{Column, Result, Value};
use ring::digest::{Context, Digest, SHA256};

use super::{
    Function,
    call::{Body, Call, payload},
    classes, exactly,
};
use crate::types::Typed;

pub(super) const FUNCTIONS: &[Function] = &[Function("content_hash", 1..=1, bind)];

fn bind(name: &'static str, args: Vec<Typed>) -> Result<Typed> {
    let [value] = exactly(args)?;
    // A class's number differs from one dataset to the next.
    let value = if value.is_label() { classes::class_name(value)? } else { value };
    let kernel = |args: &[Value], _: &Call| Ok(hex(&args[0]).into());
    Ok(Call::new(name, Column::text(""), Body::Rows(kernel)).on(vec![payload(value)]))
}

fn hex(value: &Value) -> String {
    let digest = digest(value);
    let halves = digest.as_ref().iter().flat_map(|byte| [byte >> 4, byte & 15]);
    halves.filter_map(|half| char::from_digit(half.into(), 16)).collect()
}

/// Users keep these digests, so what goes into one never changes.
fn digest(value: &Value) -> Digest {
    let mut hash = Context::new(&SHA256);
    match value {
        Value::Media(media) => hash.update(media.bytes()),
        Value::Bytes(bytes) => hash.update(bytes),
        Value::Text(text) => hash.update(text.as_bytes()),
        Value::Tensor(tensor) => {
            hash.update(format!("{}{:?}", tensor.dtype(), tensor.shape()).as_bytes());
            hash.update(tensor.data());
        }
        Value::Sequence(items) => {
            hash.update(b"sequence");
            for item in items {
                hash.update(if item.is_null() { "null".to_owned() } else { hex(item) }.as_bytes());
            }
        }
        _ => {}
    }
    hash.finish()
}
