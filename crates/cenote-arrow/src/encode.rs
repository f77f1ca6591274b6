//! Cells as an array of a given type. The type says the layout.

use std::{borrow::Cow, sync::Arc};

use arrow::{
    array::{
        Array, ArrayRef, AsArray, DictionaryArray, FixedSizeListArray, GenericByteArray,
        Int64Array, ListArray, OffsetSizeTrait, StringArray, StructArray, new_null_array,
    },
    buffer::{BooleanBuffer, NullBuffer, OffsetBuffer},
    compute::{CastOptions, cast_with_options},
    datatypes::{
        ArrowNativeType, BinaryType, ByteArrayType, DataType, Field, FieldRef, Fields, Int32Type,
        LargeBinaryType, Utf8Type,
    },
};
use bytes::Bytes;
use cenote_format::{
    Cells, Column, Content, DType, Error, Form, Result, Value,
    layout::{CellBuffer, RowTable},
};

use crate::{SAMPLE_MEMBERS, dtype_of, misfit, numbers::array_of};

/// A column's cells as an array of this type. Each level of sequence is a list, around one of:
///
/// | Type | Holds |
/// |---|---|
/// | A number or a time | Single numbers, converted if they fit |
/// | A dictionary of text | Classes |
/// | Text or binary | Text or bytes |
/// | Lists of those, one in another | Arrays of that rank |
/// | A list of a fixed size | The elements of arrays of one shape |
/// | A struct of `data` and `shape` | Any arrays |
/// | A struct of `bytes` and `path` | Files, with arrays encoded as PNG or NPY |
/// | A struct of `dtype`, `shape`, `codec` and `data` | Any arrays and files |
pub fn to_array(cells: &Cells, column: &Column, data_type: &DataType) -> Result<ArrayRef> {
    Encoder { column, class_names: None }.array(cells, data_type)
}

pub(crate) struct Encoder<'a> {
    pub(crate) column: &'a Column,
    /// The dictionary of classes, for batches to share.
    pub(crate) class_names: Option<&'a ArrayRef>,
}

pub(crate) fn class_names(column: &Column) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(column.classes().names()))
}

impl Encoder<'_> {
    pub(crate) fn array(&self, cells: &Cells, data_type: &DataType) -> Result<ArrayRef> {
        self.nested(cells, data_type, self.column.nesting())
    }

    fn nested(&self, cells: &Cells, data_type: &DataType, nesting: usize) -> Result<ArrayRef> {
        match data_type {
            DataType::List(item) if nesting > 0 => self.sequences(cells, item, nesting),
            DataType::Struct(members) if members.len() == SAMPLE_MEMBERS.len() => {
                self.samples(cells, members)
            }
            DataType::Struct(members) if members.find("bytes").is_some() => {
                self.files(cells, members)
            }
            DataType::Struct(members) => self.shaped(cells, members),
            DataType::Utf8 => strings::<Utf8Type>(&*self.buffer(cells, Content::Text)?),
            DataType::Binary => strings::<BinaryType>(&*self.buffer(cells, Content::Bytes)?),
            DataType::LargeBinary => {
                strings::<LargeBinaryType>(&*self.buffer(cells, Content::Bytes)?)
            }
            DataType::List(_) => self.nested_lists(cells, data_type),
            DataType::FixedSizeList(item, length) => {
                let buffer = self.numbers(cells, item.data_type())?;
                let data = self.padded(&buffer, *length as usize, item.data_type())?;
                let items = self.elements(data, item.data_type(), None)?;
                let lists = FixedSizeListArray::try_new(
                    item.clone(),
                    *length,
                    items,
                    nulls(buffer.table()),
                );
                Ok(Arc::new(lists.map_err(misfit)?))
            }
            _ => {
                let buffer = self.numbers(cells, data_type)?;
                if buffer.table().forms().iter().any(|form| !form.shape.is_empty()) {
                    return Err(Error::invalid("a value that should be one number is not"));
                }
                self.elements(self.padded(&buffer, 1, data_type)?, data_type, nulls(buffer.table()))
            }
        }
    }

    fn sequences(&self, cells: &Cells, item: &FieldRef, nesting: usize) -> Result<ArrayRef> {
        let (mut items, mut lengths, mut present) = (Vec::new(), Vec::new(), Vec::new());
        for value in cells.clone().into_values()? {
            let before = items.len();
            present.push(!value.is_null());
            match value {
                Value::Null => {}
                Value::Sequence(values) => items.extend(values),
                Value::Tensor(stacked) => items.extend(Cells::stacked(&stacked)?.into_values()?),
                _ => return Err(self.wrong_value()),
            }
            lengths.push(items.len() - before);
        }
        let items = self.nested(&items.into(), item.data_type(), nesting - 1)?;
        list(item, lengths, items, Some(present.into()))
    }

    fn nested_lists(&self, cells: &Cells, data_type: &DataType) -> Result<ArrayRef> {
        let (mut levels, mut element) = (Vec::new(), data_type);
        while let DataType::List(item) = element {
            levels.push(item);
            element = item.data_type();
        }
        let buffer = self.numbers(cells, element)?;
        if buffer.table().forms().iter().any(|form| form.shape.len() != levels.len()) {
            return Err(self.wrong_value());
        }
        let mut array = self.elements(buffer.data().clone(), element, None)?;
        for axis in (1..levels.len()).rev() {
            let lists_of = |form: &Form| {
                std::iter::repeat_n(form.shape[axis], form.shape[..axis].iter().product())
            };
            array = list(levels[axis], forms(&buffer).flatten().flat_map(lists_of), array, None)?;
        }
        let lengths = forms(&buffer).map(|form| form.map_or(0, |form| form.shape[0]));
        list(levels[0], lengths, array, nulls(buffer.table()))
    }

    /// `data` and `shape`.
    fn shaped(&self, cells: &Cells, members: &Fields) -> Result<ArrayRef> {
        let Some([data, shape]) = members.first_chunk() else { return Err(self.wrong_value()) };
        let DataType::List(item) = data.data_type() else { return Err(self.wrong_value()) };
        let buffer = self.numbers(cells, item.data_type())?;
        let sizes = forms(&buffer).map(|form| form.map_or(0, |form| form.shape.iter().product()));
        let elements = self.elements(buffer.data().clone(), item.data_type(), None)?;
        let arrays = vec![list(item, sizes, elements, None)?, shapes(forms(&buffer), shape)?];
        group(members, arrays, nulls(buffer.table()))
    }

    /// `bytes` and `path`.
    fn files(&self, cells: &Cells, members: &Fields) -> Result<ArrayRef> {
        let file = |value: Value| match value {
            Value::Null => Ok(value),
            _ => Ok(cenote_media::file::encode(self.column, &value)?.0.into()),
        };
        let files: Vec<Value> =
            cells.clone().into_values()?.into_iter().map(file).collect::<Result<_>>()?;
        let bytes = self.nested(&files.into(), members[0].data_type(), 0)?;
        let nulls = bytes.nulls().cloned();
        group(members, vec![bytes, new_null_array(members[1].data_type(), cells.len())], nulls)
    }

    /// `dtype`, `shape`, `codec` and `data`.
    fn samples(&self, cells: &Cells, members: &Fields) -> Result<ArrayRef> {
        let values = cells.clone().into_values()?;
        let forms: Vec<Option<Form>> = values.iter().map(Value::form).collect();
        let names = |name: fn(&Form) -> &'static str| -> ArrayRef {
            Arc::new(forms.iter().map(|form| form.as_ref().map(name)).collect::<StringArray>())
        };
        let payload = |value: &Value| {
            let file = value.as_media().map(|media| media.bytes());
            file.or(value.as_tensor().map(|array| array.data())).cloned()
        };
        let data = self.nested(&values.iter().map(payload).collect(), members[3].data_type(), 0)?;
        let shapes = shapes(forms.iter().map(Option::as_ref), &members[1])?;
        let nulls = data.nulls().cloned();
        let (dtypes, codecs) = (names(|form| form.dtype.name()), names(|form| form.codec.name()));
        group(members, vec![dtypes, shapes, codecs, data], nulls)
    }

    fn buffer<'c>(&self, cells: &'c Cells, content: Content) -> Result<Cow<'c, CellBuffer>> {
        let fits = |buffer: &Cow<CellBuffer>| buffer.is_all_null() || buffer.content() == content;
        cells.to_buffer().filter(fits).ok_or_else(|| self.wrong_value())
    }

    /// Arrays in the dtype of a type's elements.
    fn numbers<'c>(&self, cells: &'c Cells, element: &DataType) -> Result<Cow<'c, CellBuffer>> {
        let (buffer, dtype) = (self.buffer(cells, Content::Array)?, self.dtype(element)?);
        if buffer.is_all_null() || buffer.dtype() == Some(dtype) {
            return Ok(buffer);
        }
        if buffer.dtype().is_some() {
            return buffer.cast(dtype).map(Cow::Owned);
        }
        let cast = |value: Value| value.as_tensor().map(|array| array.cast(dtype)).transpose();
        let alike: Cells =
            cells.clone().into_values()?.into_iter().map(cast).collect::<Result<_>>()?;
        Ok(Cow::Owned(self.buffer(&alike, Content::Array)?.into_owned()))
    }

    fn dtype(&self, element: &DataType) -> Result<DType> {
        match element {
            DataType::Dictionary(..) => Ok(DType::I32),
            _ => dtype_of(element).ok_or_else(|| self.wrong_value()),
        }
    }

    /// The payloads of cells of so many elements each, with zeros in the place of each null.
    fn padded(&self, buffer: &CellBuffer, length: usize, element: &DataType) -> Result<Bytes> {
        let (table, size) = (buffer.table(), length * self.dtype(element)?.size());
        if table.forms().iter().any(|form| form.decoded_size() != size) {
            return Err(self.wrong_value());
        }
        if buffer.data().len() == table.len() * size {
            return Ok(buffer.data().clone());
        }
        let (mut padded, mut payloads) = (vec![0; table.len() * size], &buffer.data()[..]);
        for (start, end) in nulls(table).iter().flat_map(NullBuffer::valid_slices) {
            let present;
            (present, payloads) = payloads.split_at((end - start) * size);
            padded[start * size..end * size].copy_from_slice(present);
        }
        Ok(padded.into())
    }

    fn elements(
        &self,
        data: Bytes,
        element: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        if !matches!(element, DataType::Dictionary(..)) {
            return array_of(data, element, nulls);
        }
        let numbers = array_of(data, &DataType::Int32, nulls)?.as_primitive::<Int32Type>().clone();
        let names = self.class_names.cloned().unwrap_or_else(|| class_names(self.column));
        Ok(Arc::new(DictionaryArray::try_new(numbers, names).map_err(misfit)?))
    }

    fn wrong_value(&self) -> Error {
        Error::invalid(format!("a value is no {}", self.column.type_name()))
    }
}

fn forms(buffer: &CellBuffer) -> impl Iterator<Item = Option<&Form>> + Clone {
    (0..buffer.len()).map(|row| buffer.table().form(row))
}

fn nulls(table: &RowTable) -> Option<NullBuffer> {
    let is_valid = |row| !table.is_null(row);
    (table.null_count() > 0).then(|| BooleanBuffer::collect_bool(table.len(), is_valid).into())
}

fn strings<T: ByteArrayType>(buffer: &CellBuffer) -> Result<ArrayRef> {
    let table = buffer.table();
    if table.size() > T::Offset::MAX_OFFSET as u64 {
        return Err(Error::unsupported("Arrow holds at most 2 GiB of text or files in one batch"));
    }
    let starts = (0..table.len() + 1).map(|row| T::Offset::usize_as(table.start(row) as usize));
    let offsets = OffsetBuffer::new(starts.collect::<Vec<T::Offset>>().into());
    let array = GenericByteArray::<T>::try_new(offsets, buffer.data().clone().into(), nulls(table));
    Ok(Arc::new(array.map_err(misfit)?))
}

/// The shapes of some forms, as lists of any whole numbers, whose size may be fixed.
fn shapes<'a>(
    forms: impl Iterator<Item = Option<&'a Form>> + Clone,
    member: &FieldRef,
) -> Result<ArrayRef> {
    let zeros = match member.data_type() {
        DataType::FixedSizeList(_, rank) => vec![0; *rank as usize],
        _ => Vec::new(),
    };
    let shape = |form: Option<&'a Form>| form.map_or(&zeros[..], |form| &form.shape[..]);
    let axes = forms.clone().flat_map(shape).map(|&axis| axis as i64);
    let axes = Arc::new(Int64Array::from_iter_values(axes));
    let item = Arc::new(Field::new_list_field(DataType::Int64, true));
    let lists = list(&item, forms.map(|form| shape(form).len()), axes, None)?;
    let exact = CastOptions { safe: false, ..Default::default() };
    cast_with_options(&lists, member.data_type(), &exact).map_err(misfit)
}

fn list(
    item: &FieldRef,
    lengths: impl IntoIterator<Item = usize>,
    items: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    if i32::try_from(items.len()).is_err() {
        return Err(Error::invalid("Arrow and Parquet cannot hold a list of 2^31 items"));
    }
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls).map_err(misfit)?))
}

fn group(members: &Fields, arrays: Vec<ArrayRef>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    Ok(Arc::new(StructArray::try_new(members.clone(), arrays, nulls).map_err(misfit)?))
}
