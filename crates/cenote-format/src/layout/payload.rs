//! One sample as bytes.

use bytes::Bytes;

use super::record::{malformed, parse};
use crate::{Classes, Codec, Column, Content, Error, Form, Kind, Media, Result, Tensor, Value};

/// A sequence's items, depth first: null, or a form with the size of a leaf's payload.
type Outline = Vec<Option<(Form, u64)>>;

/// The start of a sequence's payload, and the leaves whose payloads follow it.
pub(super) fn outline(items: &[Value]) -> Result<(Vec<u8>, Vec<&Value>)> {
    fn walk<'a>(items: &'a [Value], outline: &mut Outline, leaves: &mut Vec<&'a Value>) {
        for item in items {
            let size = if matches!(item, Value::Sequence(_)) { 0 } else { item.size() as u64 };
            outline.push(item.form().map(|form| (form, size)));
            match item {
                Value::Null => {}
                Value::Sequence(items) => walk(items, outline, leaves),
                leaf => leaves.push(leaf),
            }
        }
    }
    let (mut outline, mut leaves) = (Outline::new(), Vec::new());
    walk(items, &mut outline, &mut leaves);
    let outline = rmp_serde::to_vec_named(&outline)
        .map_err(|error| Error::invalid(format!("cannot encode a sequence: {error}")))?;
    Ok(([&(outline.len() as u64).to_le_bytes()[..], &outline].concat(), leaves))
}

/// Turns one chunk's class codes into one column's class numbers.
#[derive(Debug)]
pub struct ClassMap<'a> {
    keys: &'a [String],
    classes: &'a Classes,
    /// The number of each code, or none of them if so few labels are read that each is looked up.
    /// `None` where the column lacks the class, which only rows that are gone may have.
    numbers: Vec<Option<usize>>,
}

impl<'a> ClassMap<'a> {
    pub(super) fn new(keys: &'a [String], classes: &'a Classes, labels: usize) -> Self {
        let tabled = if labels > keys.len() { keys } else { &[] };
        Self {
            keys,
            classes,
            numbers: tabled.iter().map(|key| classes.number_of_key(key)).collect(),
        }
    }

    /// Renumbers payloads of labels, laid end to end.
    #[inline]
    pub fn apply(&self, labels: &mut [u8]) -> Result<()> {
        let (labels, []) = labels.as_chunks_mut::<4>() else {
            return Err(malformed("a label is not 4 bytes"));
        };
        for label in labels {
            let code = u32::from_le_bytes(*label) as usize;
            let number = match self.numbers.get(code) {
                Some(number) => *number,
                None => self.keys.get(code).and_then(|key| self.classes.number_of_key(key)),
            };
            let number =
                number.ok_or_else(|| malformed("a label has a class that its column lacks"));
            *label = (number? as i32).to_le_bytes();
        }
        Ok(())
    }
}

/// The value of a sample. With `classes` its labels are a chunk's codes, and without, numbers.
pub fn decode_value(
    column: &Column,
    form: &Form,
    payload: Bytes,
    classes: Option<&ClassMap>,
) -> Result<Value> {
    let mut decoder = Decoder { column, classes, outline: Vec::new().into_iter(), payload };
    if column.nesting() > 0 {
        let length = decoder.take(8)?.first_chunk().map_or(0, |length| u64::from_le_bytes(*length));
        decoder.outline = parse::<Outline>(&decoder.take(length)?)?.into_iter();
    }
    decoder.item(form, decoder.payload.len() as u64, column.nesting())
}

struct Decoder<'a> {
    column: &'a Column,
    classes: Option<&'a ClassMap<'a>>,
    outline: std::vec::IntoIter<Option<(Form, u64)>>,
    payload: Bytes,
}

impl Decoder<'_> {
    fn take(&mut self, size: u64) -> Result<Bytes> {
        if size > self.payload.len() as u64 {
            return Err(malformed("a sequence is cut short"));
        }
        Ok(self.payload.split_to(size as usize))
    }

    fn item(&mut self, form: &Form, size: u64, nesting: usize) -> Result<Value> {
        if nesting == 0 {
            let payload = self.take(size)?;
            return self.leaf(form, payload).map_err(malformed);
        }
        let items =
            (0..form.shape.first().copied().unwrap_or(0)).map(|_| match self.outline.next() {
                Some(Some((form, size))) => self.item(&form, size, nesting - 1),
                Some(None) => Ok(Value::Null),
                None => Err(malformed("a sequence is cut short")),
            });
        items.collect::<Result<_>>().map(Value::Sequence)
    }

    fn leaf(&self, form: &Form, payload: Bytes) -> Result<Value> {
        let payload = match self.classes {
            Some(classes) if self.column.kind() == Kind::Label => {
                let mut labels = payload.to_vec();
                classes.apply(&mut labels)?;
                labels.into()
            }
            _ => payload,
        };
        Ok(match self.column.kind().content() {
            Content::Text => Value::Text(
                String::from_utf8(payload.into())
                    .map_err(|_| Error::corrupt("text is not UTF-8"))?,
            ),
            Content::Bytes => Value::Bytes(payload),
            Content::Media if form.codec != Codec::Raw => {
                Value::Media(Media::new(form.clone(), payload))
            }
            Content::Array | Content::Media => {
                Value::Tensor(Tensor::new(form.dtype, &form.shape, payload)?)
            }
        })
    }
}
