//! The Arrow type of tensors and sequences: a value, or a reference to a stored cell.
//!
//! It is a struct of a short `head` and a payload. The head's first byte is a dtype's place in
//! [`DType::ALL`], followed by the shape, or one of the tags below. Equal values have equal bytes.

use std::sync::{Arc, LazyLock};

use arrow::{
    array::{
        Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, LargeBinaryArray, LargeBinaryBuilder,
        StructArray,
    },
    buffer::{Buffer, NullBuffer, OffsetBuffer},
    datatypes::{DataType, Field, Fields},
};
use bytes::Bytes;
use cenote_format::{DType, Error, Media, Result, RowId, Shape, Tensor, Value, layout::CellBuffer};

use crate::{error::Plainly, sources::Slot};

/// Followed by a slot and a row id.
const STORED: u8 = 0x80;
const NULL: u8 = 0x81;
const TEXT: u8 = 0x82;
const BYTES: u8 = 0x83;
/// Followed by the form as JSON.
const MEDIA: u8 = 0x84;
/// Followed by each item's two lengths and head. The payloads lie end to end.
const SEQUENCE: u8 = 0x85;
/// Followed by a slot and a row id for each item, where -1 stands for NULL.
const GATHERED: u8 = 0x86;

static FIELDS: LazyLock<Fields> = LazyLock::new(|| {
    vec![
        Field::new("head", DataType::Binary, true),
        Field::new("data", DataType::LargeBinary, true),
    ]
    .into()
});

pub(crate) fn data_type() -> DataType {
    DataType::Struct(FIELDS.clone())
}

/// One row of a packed array.
pub(crate) enum Entry {
    Stored(Slot, RowId),
    /// A sequence of stored cells.
    Gathered(Slot, Vec<Option<RowId>>),
    Value(Value),
}

fn assemble(
    heads: BinaryArray,
    data: LargeBinaryArray,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let columns: Vec<ArrayRef> = vec![Arc::new(heads), Arc::new(data)];
    Ok(Arc::new(StructArray::try_new(FIELDS.clone(), columns, nulls).plainly()?))
}

/// References to stored cells, with NULL for `None`.
pub(crate) fn references(cells: impl Iterator<Item = Option<(Slot, RowId)>>) -> Result<ArrayRef> {
    let mut heads = BinaryBuilder::new();
    for cell in cells {
        heads.append_option(cell.map(|(slot, id)| {
            let mut head = [STORED; 17];
            head[1..9].copy_from_slice(&slot.to_bits().to_le_bytes());
            head[9..].copy_from_slice(&id.0.to_le_bytes());
            head
        }));
    }
    let heads = heads.finish();
    let (data, nulls) = (LargeBinaryArray::new_null(heads.len()), heads.nulls().cloned());
    assemble(heads, data, nulls)
}

/// Sequences of references to one column's cells, from lists of their ids.
pub(crate) fn gathered(slot: Slot, lists: &arrow::array::ListArray) -> Result<ArrayRef> {
    let head = |ids: ArrayRef| {
        let ids = ids.as_primitive::<arrow::datatypes::Int64Type>().iter();
        let ids = ids.flat_map(|id| id.unwrap_or(-1).to_le_bytes());
        [GATHERED].into_iter().chain(slot.to_bits().to_le_bytes()).chain(ids).collect::<Vec<u8>>()
    };
    let heads: BinaryArray = lists.iter().map(|ids| ids.map(head)).collect();
    let (data, nulls) = (LargeBinaryArray::new_null(heads.len()), heads.nulls().cloned());
    assemble(heads, data, nulls)
}

/// Arrays from their buffer, which is not copied.
pub(crate) fn of_arrays(arrays: &CellBuffer) -> Result<ArrayRef> {
    let (table, mut heads) = (arrays.table(), Vec::new());
    let (heads, nulls) = if let Some((form, _)) = table.uniform() {
        write_tensor_head(form.dtype, &form.shape, &mut heads);
        let ends = OffsetBuffer::from_repeated_length(heads.len(), table.len());
        (BinaryArray::try_new(ends, heads.repeat(table.len()).into(), None).plainly()?, None)
    } else {
        let mut builder = BinaryBuilder::new();
        for form in (0..table.len()).map(|row| table.form(row)) {
            heads.clear();
            form.inspect(|form| write_tensor_head(form.dtype, &form.shape, &mut heads));
            builder.append_option(form.map(|_| &heads));
        }
        let heads = builder.finish();
        let nulls = heads.nulls().cloned();
        (heads, nulls)
    };
    let starts: Vec<i64> = (0..table.len() + 1).map(|row| table.start(row) as i64).collect();
    let data = Buffer::from(arrays.data().clone());
    let data = LargeBinaryArray::try_new(OffsetBuffer::new(starts.into()), data, None);
    assemble(heads, data.plainly()?, nulls)
}

/// Lists of numbers of this dtype as vectors, with no copy. It is `None` for any other array.
pub(crate) fn of_lists(array: &dyn Array, dtype: DType) -> Result<Option<ArrayRef>> {
    let Some(lists) = array.as_list_opt::<i32>() else { return Ok(None) };
    let (numbers, size) = (lists.values().to_data(), dtype.size());
    let is_plain =
        dtype != DType::Bool && cenote_arrow::dtype_of(numbers.data_type()) == Some(dtype);
    if !is_plain || !numbers.data_type().is_numeric() || numbers.null_count() > 0 {
        return Ok(None);
    }
    let (mut heads, mut head) = (BinaryBuilder::new(), Vec::new());
    for (row, length) in lists.offsets().lengths().enumerate() {
        head.clear();
        write_tensor_head(dtype, &[length], &mut head);
        heads.append_option(lists.is_valid(row).then_some(&head));
    }
    let starts: Vec<i64> = lists.offsets().iter().map(|&at| i64::from(at) * size as i64).collect();
    let data = numbers.buffers()[0].slice(numbers.offset() * size);
    let data = LargeBinaryArray::try_new(OffsetBuffer::new(starts.into()), data, None).plainly()?;
    assemble(heads.finish(), data, lists.nulls().cloned()).map(Some)
}

pub(crate) fn pack(values: &[Value]) -> Result<ArrayRef> {
    let mut heads = BinaryBuilder::new();
    let mut data =
        LargeBinaryBuilder::with_capacity(values.len(), values.iter().map(Value::size).sum());
    let mut head = Vec::new();
    for value in values {
        head.clear();
        write(value, &mut head, &mut data)?;
        heads.append_option((!value.is_null()).then_some(&head));
        data.append_value([]);
    }
    let heads = heads.finish();
    let nulls = heads.nulls().cloned();
    assemble(heads, data.finish(), nulls)
}

fn write_tensor_head(dtype: DType, shape: &[usize], head: &mut Vec<u8>) {
    head.push(dtype as u8);
    head.extend(shape.iter().flat_map(|axis| axis.to_le_bytes()));
}

fn write(value: &Value, head: &mut Vec<u8>, data: &mut LargeBinaryBuilder) -> Result<()> {
    let payload: &[u8] = match value {
        Value::Null => {
            head.push(NULL);
            &[]
        }
        Value::Tensor(tensor) => {
            write_tensor_head(tensor.dtype(), tensor.shape(), head);
            tensor.data()
        }
        Value::Text(text) => {
            head.push(TEXT);
            text.as_bytes()
        }
        Value::Bytes(bytes) => {
            head.push(BYTES);
            bytes
        }
        Value::Media(media) => {
            head.push(MEDIA);
            serde_json::to_writer(&mut *head, media.form()).map_err(|_| malformed())?;
            media.bytes()
        }
        Value::Sequence(items) => {
            head.push(SEQUENCE);
            for item in items {
                let mut own = Vec::new();
                write(item, &mut own, data)?;
                head.extend(
                    own.len().to_le_bytes().into_iter().chain(item.size().to_le_bytes()).chain(own),
                );
            }
            &[]
        }
        _ => return Err(crate::error::not_yet("computing on this sort of value")),
    };
    Ok(std::io::Write::write_all(data, payload)?)
}

/// The rows of a packed array that holds only arrays, with no [`Value`] made for them.
pub(crate) struct Slices<'a> {
    nulls: Option<&'a NullBuffer>,
    heads: &'a BinaryArray,
    data: &'a LargeBinaryArray,
}

/// An array in a packed array's memory.
#[derive(Clone, Copy)]
pub(crate) struct Slice<'a> {
    pub(crate) dtype: DType,
    pub(crate) shape: &'a [[u8; 8]],
    pub(crate) data: &'a [u8],
}

pub(crate) fn slices(array: &dyn Array) -> Result<Slices<'_>> {
    let parts = array.as_struct_opt().map(StructArray::columns);
    let Some([heads, data]) = parts else { return Err(malformed()) };
    let (heads, data) = heads.as_binary_opt().zip(data.as_binary_opt()).ok_or_else(malformed)?;
    Ok(Slices { nulls: array.nulls(), heads, data })
}

impl<'a> Slices<'a> {
    pub(crate) fn len(&self) -> usize {
        self.heads.len()
    }

    /// `None` for NULL.
    #[inline]
    pub(crate) fn get(&self, row: usize) -> Result<Option<Slice<'a>>> {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(None);
        }
        let (&tag, shape) = self.heads.value(row).split_first().ok_or_else(malformed)?;
        let dtype = *DType::ALL.get(usize::from(tag)).ok_or_else(malformed)?;
        Ok(Some(Slice { dtype, shape: shape.as_chunks().0, data: self.data.value(row) }))
    }
}

impl Slice<'_> {
    pub(crate) fn axes(&self) -> impl Iterator<Item = usize> {
        self.shape.iter().copied().map(usize::from_le_bytes)
    }
}

/// The rows of a packed array. Values share its memory.
pub(crate) fn unpack(array: &dyn Array) -> Result<Vec<Entry>> {
    struct Owner(Buffer);
    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    let Slices { heads, data, .. } = slices(array)?;
    let (bytes, offsets) = (Bytes::from_owner(Owner(data.values().clone())), data.value_offsets());
    let entry = |row: usize| match heads.value(row) {
        _ if array.is_null(row) => Ok(Entry::Value(Value::Null)),
        [STORED, rest @ ..] => {
            let [slot, id] = rest.as_chunks().0 else { return Err(malformed()) };
            Ok(Entry::Stored(
                Slot::from_bits(u64::from_le_bytes(*slot)),
                RowId(u64::from_le_bytes(*id)),
            ))
        }
        [GATHERED, rest @ ..] => {
            let [slot, ids @ ..] = rest.as_chunks().0 else { return Err(malformed()) };
            let id = |id: &[u8; 8]| i64::from_le_bytes(*id).try_into().ok().map(RowId);
            let slot = Slot::from_bits(u64::from_le_bytes(*slot));
            Ok(Entry::Gathered(slot, ids.iter().map(id).collect()))
        }
        head => read(head, bytes.slice(offsets[row] as usize..offsets[row + 1] as usize))
            .map(Entry::Value),
    };
    (0..array.len()).map(entry).collect()
}

fn read(head: &[u8], mut data: Bytes) -> Result<Value> {
    let (&tag, mut rest) = head.split_first().ok_or_else(malformed)?;
    Ok(match tag {
        NULL => Value::Null,
        TEXT => Value::Text(String::from_utf8(data.into()).map_err(|_| malformed())?),
        BYTES => Value::Bytes(data),
        MEDIA => {
            Value::Media(Media::new(serde_json::from_slice(rest).map_err(|_| malformed())?, data))
        }
        SEQUENCE => {
            let mut items = Vec::new();
            while let [head_length, data_length, ..] = rest.as_chunks::<8>().0 {
                let (head, later) = rest[16..]
                    .split_at_checked(usize::from_le_bytes(*head_length))
                    .ok_or_else(malformed)?;
                items.push(read(
                    head,
                    data.split_to(usize::from_le_bytes(*data_length).min(data.len())),
                )?);
                rest = later;
            }
            Value::Sequence(items)
        }
        dtype => {
            let shape: Shape =
                rest.as_chunks().0.iter().copied().map(usize::from_le_bytes).collect();
            Value::Tensor(Tensor::new(
                *DType::ALL.get(usize::from(dtype)).ok_or_else(malformed)?,
                shape,
                data,
            )?)
        }
    })
}

fn malformed() -> Error {
    Error::invalid("a value that should be a tensor is not one")
}
