//! Reads the values of one leaf of Arrow's tree of lists and structs.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray},
    buffer::{Buffer, NullBuffer, OffsetBuffer},
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, Int64Type, TimeUnit},
};
use bytes::Bytes;
use cenote_format::{DType, Error, Result, Tensor, Value};

use super::file::misfit;
use crate::{formats::tables::FINE_TIME, import::Row};

/// One move from an array towards a leaf.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Member(usize),
    /// Into the items of a list or the entries of a map, whose number may be fixed.
    Items(Option<usize>),
}

/// What a leaf's elements become.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sort {
    Numbers(DType),
    Time(TimeUnit),
    Text,
    Bytes,
    Uuid,
}

#[derive(Clone, Debug)]
pub(super) struct Leaf {
    pub(super) steps: Vec<Step>,
    pub(super) sort: Sort,
    /// The types that its array is cast to, in turn.
    pub(super) casts: Vec<DataType>,
    /// How many of its lists are sequences. The others are a tensor's axes.
    pub(super) nesting: usize,
}

impl Leaf {
    /// The lengths of its lists, from the outermost, where they are fixed.
    pub(super) fn lists(&self) -> Vec<Option<usize>> {
        let length =
            |step: &Step| if let Step::Items(length) = step { Some(*length) } else { None };
        self.steps.iter().filter_map(length).collect()
    }

    /// Its part of a top-level array.
    pub(super) fn bind(&self, root: &ArrayRef) -> Result<Bound> {
        let (mut array, mut levels) = (root.clone(), Vec::new());
        let unexpected = || Error::invalid("its pages do not match its schema");
        for step in &self.steps {
            let nulls = array.nulls().cloned();
            let (offsets, inner) = match (step, array.as_list_opt::<i32>(), array.as_map_opt()) {
                (Step::Member(at), ..) => {
                    let member = array.as_struct_opt().and_then(|own| own.columns().get(*at));
                    (None, member.ok_or_else(unexpected)?.clone())
                }
                (_, Some(list), _) => (Some(list.offsets().clone()), list.values().clone()),
                (_, _, Some(map)) => {
                    (Some(map.offsets().clone()), Arc::new(map.entries().clone()) as _)
                }
                _ => return Err(unexpected()),
            };
            let length = if let Step::Items(length) = step { *length } else { None };
            levels.push(Level { nulls, offsets, length });
            array = inner;
        }
        let options = CastOptions { safe: false, ..CastOptions::default() };
        for data_type in &self.casts {
            array = cast_with_options(&array, data_type, &options).map_err(misfit)?;
        }
        levels.push(Level { nulls: array.nulls().cloned(), offsets: None, length: None });
        let numbers = match self.sort {
            Sort::Numbers(DType::Bool) => {
                let bits = array.as_boolean_opt().ok_or_else(unexpected)?.values();
                bits.iter().map(u8::from).collect::<Vec<_>>().into()
            }
            Sort::Numbers(dtype) => {
                let data = array.to_data();
                data.buffers().first().ok_or_else(unexpected)?.slice(data.offset() * dtype.size())
            }
            _ => Buffer::default(),
        };
        Ok(Bound { levels, array, numbers, sort: self.sort, nesting: self.nesting })
    }
}

struct Level {
    nulls: Option<NullBuffer>,
    offsets: Option<OffsetBuffer<i32>>,
    length: Option<usize>,
}

/// A leaf in one batch.
pub(super) struct Bound {
    /// One for each step, and the last for the elements.
    levels: Vec<Level>,
    array: ArrayRef,
    numbers: Buffer,
    sort: Sort,
    pub(super) nesting: usize,
}

impl Bound {
    pub(super) fn value(&self, at: usize, row: &mut Row) -> Result<Value> {
        self.below(&self.levels, at, self.nesting, row)
    }

    /// How many values all its rows make, with the items of their sequences.
    pub(super) fn values(&self, rows: usize) -> u64 {
        let lists =
            self.levels.iter().filter_map(|level| level.offsets.as_ref()).take(self.nesting);
        rows as u64 + lists.map(|offsets| offsets[offsets.len() - 1] as u64).sum::<u64>()
    }

    /// Whether a row is NULL, for a leaf that is in no list.
    pub(super) fn is_null(&self, at: usize) -> bool {
        let mut levels = self.levels.iter().take_while(|level| level.offsets.is_none());
        levels.any(|level| level.nulls.as_ref().is_some_and(|nulls| nulls.is_null(at)))
    }

    fn below(&self, levels: &[Level], at: usize, nesting: usize, row: &mut Row) -> Result<Value> {
        let Some((level, rest)) = levels.split_first() else { return self.element(at, row) };
        if level.nulls.as_ref().is_some_and(|nulls| nulls.is_null(at)) {
            return Ok(Value::Null);
        }
        match (&level.offsets, self.sort) {
            (None, _) => self.below(rest, at, nesting, row),
            (Some(_), Sort::Numbers(dtype)) if nesting == 0 => {
                self.tensor(levels, at..at + 1, dtype)
            }
            (Some(offsets), _) => {
                let item =
                    |item: i32| self.below(rest, item as usize, nesting.saturating_sub(1), row);
                (offsets[at]..offsets[at + 1]).map(item).collect::<Result<_>>().map(Value::Sequence)
            }
        }
    }

    fn tensor(&self, levels: &[Level], mut range: Range<usize>, dtype: DType) -> Result<Value> {
        let mut shape = Vec::new();
        for Level { nulls, offsets, length } in levels {
            let has_nulls =
                |nulls: &NullBuffer| nulls.slice(range.start, range.len()).null_count() > 0;
            if nulls.as_ref().is_some_and(has_nulls) {
                return Err(Error::invalid("a tensor has a null in it"));
            }
            let Some(offsets) = offsets else { continue };
            let bounds = &offsets[range.start..=range.end];
            let mut lengths = bounds.windows(2).map(|pair| (pair[1] - pair[0]) as usize);
            let first = lengths.next().or(*length).unwrap_or(0);
            if lengths.any(|own| own != first) {
                return Err(Error::invalid("the lists of a tensor differ in length"));
            }
            shape.push(first);
            range = offsets[range.start] as usize..offsets[range.end] as usize;
        }
        self.numbers(dtype, &shape, range)
    }

    fn numbers(&self, dtype: DType, shape: &[usize], range: Range<usize>) -> Result<Value> {
        let data = &self.numbers[range.start * dtype.size()..range.end * dtype.size()];
        Tensor::new(dtype, shape, Bytes::copy_from_slice(data)).map(Value::Tensor)
    }

    fn element(&self, at: usize, row: &mut Row) -> Result<Value> {
        let bytes = || self.array.as_binary::<i32>().value(at);
        Ok(match self.sort {
            Sort::Numbers(dtype) => self.numbers(dtype, &[], at..at + 1)?,
            Sort::Text => self.array.as_string::<i32>().value(at).into(),
            Sort::Bytes => Bytes::copy_from_slice(bytes()).into(),
            Sort::Uuid => {
                let dash = |at| if matches!(at, 4 | 6 | 8 | 10) { "-" } else { "" };
                let digits =
                    bytes().iter().enumerate().map(|(at, byte)| format!("{}{byte:02x}", dash(at)));
                digits.collect::<String>().into()
            }
            Sort::Time(unit) => {
                let count = self.array.as_primitive::<Int64Type>().value(at);
                let micros = match unit {
                    TimeUnit::Second => count.checked_mul(1_000_000),
                    TimeUnit::Millisecond => count.checked_mul(1000),
                    TimeUnit::Microsecond => Some(count),
                    TimeUnit::Nanosecond => {
                        (count % 1000 != 0).then(|| row.warn(FINE_TIME));
                        Some(count.div_euclid(1000))
                    }
                };
                micros.ok_or_else(|| Error::invalid("the time is out of range"))?.into()
            }
        })
    }
}
