//! What a manifest knows about a chunk's samples.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Codec, Column, DType, Form, Kind, Number, Shape, Value, form::is_default};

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

/// Tracks the least and the greatest value of a column whose values have an order.
#[derive(Debug)]
pub(super) enum Extremes {
    /// The column has no order, or a NaN or a link has come.
    Unordered,
    Empty,
    Between(Value, Value),
}

impl Extremes {
    pub(super) fn new(column: &Column) -> Self {
        if Stats::bounds_apply_to(column) { Self::Empty } else { Self::Unordered }
    }

    pub(super) fn add(&mut self, value: &Value) {
        match self {
            Self::Unordered => {}
            _ if value.as_number().is_some_and(|number| number.as_f64().is_nan()) => {
                *self = Self::Unordered
            }
            Self::Empty => *self = Self::Between(value.clone(), value.clone()),
            Self::Between(min, _) if value.precedes(min) => *min = value.clone(),
            Self::Between(_, max) if max.precedes(value) => *max = value.clone(),
            Self::Between(..) => {}
        }
    }

    pub(super) fn finish(self) -> (Option<Bytes>, Option<Bytes>) {
        let payload = |value| match value {
            Value::Tensor(tensor) => Some(Bytes::copy_from_slice(tensor.data())),
            Value::Text(text) if text.len() <= MAX_BOUND => Some(text.into()),
            _ => None,
        };
        match self {
            Self::Between(min, max) => (payload(min), payload(max)),
            _ => (None, None),
        }
    }
}

impl Value {
    /// Whether it comes before `other`, if both are numbers or both are text.
    #[doc(hidden)]
    pub fn precedes(&self, other: &Self) -> bool {
        match (self.as_number(), other.as_number()) {
            (Some(Number::Int(a)), Some(Number::Int(b))) => a < b,
            (Some(a), Some(b)) => a.as_f64().total_cmp(&b.as_f64()).is_lt(),
            _ => self.as_str().zip(other.as_str()).is_some_and(|(a, b)| a < b),
        }
    }
}
