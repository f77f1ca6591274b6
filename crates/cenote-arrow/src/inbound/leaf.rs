//! Finds one leaf in Arrow's tree of lists and structs, whatever layouts those have.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, StringArray},
    buffer::NullBuffer,
    compute::{CastOptions, cast_with_options, nullif, take},
    datatypes::{ArrowNativeType, DataType, TimeUnit},
};
use cenote_format::{DType, Error, Result, Value};

use crate::misfit;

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

/// The lists at one depth above a leaf.
pub(super) struct Lists {
    /// With those of the structs around them.
    pub(super) nulls: Option<NullBuffer>,
    /// Where each starts among their items, and where the last ends.
    pub(super) offsets: Vec<usize>,
    pub(super) length: Option<usize>,
}

impl Leaf {
    /// The lengths of its lists, from the outermost, where they are fixed.
    pub(super) fn lists(&self) -> Vec<Option<usize>> {
        let length =
            |step: &Step| if let Step::Items(length) = step { Some(*length) } else { None };
        self.steps.iter().filter_map(length).collect()
    }

    /// Its lists and its elements in a top-level array. An element of a null struct is null, and a
    /// time is still in its unit.
    pub(super) fn find(&self, root: &ArrayRef) -> Result<(Vec<Lists>, ArrayRef)> {
        let (levels, array, nulls) = self.descend(root)?;
        let mut array = decoded(array)?;
        if let Some(nulls) = nulls.filter(|_| !array.data_type().is_null()) {
            array = nullif(&array, &BooleanArray::new(!nulls.inner(), None)).map_err(misfit)?;
        }
        for data_type in &self.casts {
            array = cast(&array, data_type)?;
        }
        let array = match (self.sort, array.data_type()) {
            (Sort::Numbers(_) | Sort::Time(_), _) => array,
            (Sort::Text, DataType::Utf8) | (Sort::Bytes, DataType::Binary) => array,
            (Sort::Text, _) => cast(&array, &DataType::LargeUtf8)?,
            (Sort::Bytes, _) => cast(&array, &DataType::LargeBinary)?,
            (Sort::Uuid, _) => {
                let all = cast(&array, &DataType::Binary)?;
                Arc::new(
                    all.as_binary::<i32>().iter().map(|id| id.map(uuid)).collect::<StringArray>(),
                )
            }
        };
        Ok((levels, array))
    }

    /// About how many bytes its cells take, for which it converts nothing.
    pub(super) fn size(&self, root: &ArrayRef) -> Result<u64> {
        let (levels, array, _) = self.descend(root)?;
        let items = |lists: &Lists| lists.offsets[lists.offsets.len() - 1];
        let values: usize = levels.iter().take(self.nesting).map(items).sum();
        Ok((size_of_elements(&array) + 2 * size_of::<Value>() * values + 8 * root.len()) as u64)
    }

    /// The lists, the elements, and the nulls of the structs between the two.
    fn descend(&self, root: &ArrayRef) -> Result<(Vec<Lists>, ArrayRef, Option<NullBuffer>)> {
        let (mut array, mut levels, mut nulls) = (root.clone(), Vec::new(), None);
        for step in &self.steps {
            array = decoded(array)?;
            nulls = NullBuffer::union(nulls.as_ref(), array.nulls());
            nulls = nulls.filter(|nulls| nulls.null_count() > 0);
            array = match *step {
                Step::Member(at) => {
                    let member = array.as_struct_opt().and_then(|group| group.columns().get(at));
                    member.ok_or_else(unexpected)?.clone()
                }
                Step::Items(length) => {
                    let (offsets, items) = items_of(&array)?;
                    levels.push(Lists { nulls: nulls.take(), offsets, length });
                    items
                }
            };
        }
        Ok((levels, array, nulls))
    }
}

pub(super) fn cast(array: &dyn Array, data_type: &DataType) -> Result<ArrayRef> {
    let options = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(array, data_type, &options).map_err(misfit)
}

fn unexpected() -> Error {
    Error::invalid("its values do not match its schema")
}

/// The same values with no dictionary, runs or views of lists.
fn decoded(array: ArrayRef) -> Result<ArrayRef> {
    let plain = match (array.data_type(), array.as_any_dictionary_opt()) {
        (_, Some(coded)) => take(coded.values(), coded.keys(), None).map_err(misfit)?,
        (DataType::RunEndEncoded(_, values), _) => cast(&array, values.data_type())?,
        (DataType::ListView(item) | DataType::LargeListView(item), _) => {
            cast(&array, &DataType::LargeList(item.clone()))?
        }
        _ => return Ok(array),
    };
    decoded(plain)
}

/// The offsets of an array's lists, from 0, and just their items.
fn items_of(array: &ArrayRef) -> Result<(Vec<usize>, ArrayRef)> {
    fn cut<T: ArrowNativeType>(offsets: &[T], items: &dyn Array) -> (Vec<usize>, ArrayRef) {
        let (start, end) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
        let offsets = offsets.iter().map(|offset| offset.as_usize() - start);
        (offsets.collect(), items.slice(start, end - start))
    }
    Ok(match array.data_type() {
        DataType::List(_) => cut(array.as_list::<i32>().offsets(), array.as_list::<i32>().values()),
        DataType::LargeList(_) => {
            cut(array.as_list::<i64>().offsets(), array.as_list::<i64>().values())
        }
        DataType::Map(..) => cut(array.as_map().offsets(), array.as_map().entries()),
        DataType::FixedSizeList(_, length) => {
            let offsets: Vec<_> = (0..=array.len()).map(|row| row * *length as usize).collect();
            let items = array.as_fixed_size_list().values().slice(0, offsets[array.len()]);
            (offsets, items)
        }
        _ => return Err(unexpected()),
    })
}

fn size_of_elements(array: &dyn Array) -> usize {
    let scaled = |values: &dyn Array| size_of_elements(values) / values.len().max(1) * array.len();
    // The low bits of a view are its length.
    let viewed = |views: &[u128]| views.iter().map(|view| *view as u32 as usize).sum();
    match array.data_type() {
        DataType::Dictionary(..) => scaled(array.as_any_dictionary().values()),
        DataType::RunEndEncoded(..) => {
            scaled(&arrow::array::make_array(array.to_data().child_data()[1].clone()))
        }
        DataType::Utf8View => viewed(array.as_string_view().views()),
        DataType::BinaryView => viewed(array.as_binary_view().views()),
        DataType::Boolean => array.len(),
        _ => array.to_data().get_slice_memory_size().unwrap_or(0),
    }
}

fn uuid(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(36);
    for (at, byte) in bytes.iter().enumerate() {
        if matches!(at, 4 | 6 | 8 | 10) {
            text.push('-');
        }
        text.extend(
            [byte >> 4, byte & 15]
                .into_iter()
                .filter_map(|digit| char::from_digit(digit.into(), 16)),
        );
    }
    text
}
