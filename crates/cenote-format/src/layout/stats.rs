//! What a manifest knows about a chunk's samples.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::RowTable;
use crate::{
    Codec, Column, DType, Element, Form, Kind, Number, Shape, Value, dtype::with_element,
    form::is_default,
};

/// Longer text gives no bound.
const MAX_BOUND: usize = 64;

/// Counts and bounds of one chunk.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stats {
    /// Its rows.
    pub rows: u32,
    /// How many of them are null.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nulls: u32,
    /// Bytes in its payload, before compression.
    pub bytes: u64,
    /// Bytes of its samples that are in tiles or behind links.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outside: u64,
    /// The payload of its least number or text, if that is known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub min: Option<Bytes>,
    /// The payload of its greatest number or text, if that is known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max: Option<Bytes>,
    /// Its forms, unless every sample has rank 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub forms: Option<Forms>,
}

impl Stats {
    /// Whether `min` and `max` mean anything in a column. Equal inline chunks of two columns are
    /// stored once, with the statistics of either.
    pub fn bounds_apply_to(column: &Column) -> bool {
        // A label's number depends on who reads it.
        (column.is_scalar() && column.kind() != Kind::Label)
            || (column.kind() == Kind::Text && column.nesting() == 0)
    }
}

/// The range of forms among some samples.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Forms {
    /// Each dtype that occurs.
    pub dtypes: Vec<DType>,
    /// Each codec that occurs.
    pub codecs: Vec<Codec>,
    /// The least and the greatest length of each axis, if all have one rank.
    pub shapes: Option<(Shape, Shape)>,
}

impl Forms {
    pub(super) fn of(form: &Form) -> Self {
        let shapes = Some((form.shape.clone(), form.shape.clone()));
        Self { dtypes: vec![form.dtype], codecs: vec![form.codec], shapes }
    }

    /// The range that holds both.
    #[must_use]
    pub fn join(mut self, other: Self) -> Self {
        fn include<T: PartialEq>(all: &mut Vec<T>, more: Vec<T>) {
            for item in more {
                if !all.contains(&item) {
                    all.push(item);
                }
            }
        }
        include(&mut self.dtypes, other.dtypes);
        include(&mut self.codecs, other.codecs);
        let pick = |a: &Shape, b: &Shape, pick: fn(usize, usize) -> usize| {
            a.iter().zip(b).map(|(a, b)| pick(*a, *b)).collect()
        };
        self.shapes = (self.shapes.zip(other.shapes))
            .filter(|(a, b)| a.0.len() == b.0.len())
            .map(|(a, b)| (pick(&a.0, &b.0, usize::min), pick(&a.1, &b.1, usize::max)));
        self
    }
}

/// The payloads of the least and the greatest value, where they are known.
pub(super) type Extremes = (Option<Bytes>, Option<Bytes>);

/// The extremes of single numbers, from the blocks that hold them. A NaN leaves them unknown.
pub(super) fn number_extremes<'a>(
    dtype: DType,
    blocks: impl Iterator<Item = &'a [u8]>,
) -> Extremes {
    fn of<T: Element>(blocks: &[&[u8]]) -> Option<(Bytes, Bytes)> {
        let first = T::read(blocks.iter().find_map(|block| block.get(..size_of::<T>()))?);
        let (mut min, mut max) = (first, first);
        for block in blocks {
            for element in block.chunks_exact(size_of::<T>()).map(T::read) {
                let number = element.to_number();
                if matches!(number, Number::Float(float) if float.is_nan()) {
                    return None;
                }
                min = if precedes(number, min.to_number()) { element } else { min };
                max = if precedes(max.to_number(), number) { element } else { max };
            }
        }
        let payload = |element| Bytes::copy_from_slice(bytemuck::bytes_of::<T>(element));
        Some((payload(&min), payload(&max)))
    }
    let blocks: Vec<_> = blocks.collect();
    with_element!(dtype, T => of::<T>(&blocks)).unzip()
}

/// The extremes of texts, from the blocks that hold them.
pub(super) fn text_extremes<'a>(
    table: &RowTable,
    mut blocks: impl Iterator<Item = &'a [u8]>,
) -> Extremes {
    let mut extremes: Option<(&[u8], &[u8])> = None;
    let (mut block, mut block_start): (&[u8], u64) = (&[], 0);
    for row in (0..table.len()).filter(|row| !table.is_null(*row)) {
        let payload = table.payload(row..row + 1);
        while !payload.is_empty() && payload.start >= block_start + block.len() as u64 {
            block_start += block.len() as u64;
            let Some(next) = blocks.next() else { return (None, None) };
            block = next;
        }
        // One byte past the longest bound decides as the whole text would, and is in its first block.
        let length = (payload.end - payload.start).min(MAX_BOUND as u64 + 1) as usize;
        let start = if length == 0 { 0 } else { (payload.start - block_start) as usize };
        let text = &block[start..start + length];
        let (min, max) = extremes.get_or_insert((text, text));
        // The first bytes mostly differ, which spares a call.
        if text.first() <= min.first() && text < *min {
            *min = text;
        } else if text.first() >= max.first() && text > *max {
            *max = text;
        }
    }
    let bound = |text: &[u8]| (text.len() <= MAX_BOUND).then(|| Bytes::copy_from_slice(text));
    extremes.map_or((None, None), |(min, max)| (bound(min), bound(max)))
}

#[inline]
fn precedes(a: Number, b: Number) -> bool {
    match (a, b) {
        (Number::Int(a), Number::Int(b)) => a < b,
        _ => a.as_f64().total_cmp(&b.as_f64()).is_lt(),
    }
}

impl Value {
    /// Whether it comes before `other`, if both are numbers or both are text.
    #[doc(hidden)]
    pub fn precedes(&self, other: &Self) -> bool {
        match (self.as_number(), other.as_number()) {
            (Some(a), Some(b)) => precedes(a, b),
            _ => self.as_str().zip(other.as_str()).is_some_and(|(a, b)| a < b),
        }
    }
}
