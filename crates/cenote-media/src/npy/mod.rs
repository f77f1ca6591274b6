//! NumPy's NPY encoding of one array, which several formats carry.

mod element;
mod literal;
mod transpose;

use std::io::Read;

use bytes::Bytes;
use cenote_format::{DType, Error, Result, Tensor, Value};

pub use self::{
    element::{Element, NOT_A_TIME, code},
    transpose::{permute, transpose},
};
use literal::Literal;

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// A hundred times what NumPy itself reads unasked.
const MAX_HEADER_BYTES: u32 = 1 << 20;
const MAX_RANK: usize = 33;

/// What comes before an array's elements.
#[derive(Debug)]
pub struct Header {
    pub shape: Vec<usize>,
    /// Whether the first axis changes fastest.
    pub is_fortran: bool,
    /// One with no name, unless the dtype is structured.
    pub fields: Vec<Field>,
    /// Bytes in one element, with all its fields.
    pub item_size: usize,
    /// Bytes in the header.
    pub size: u64,
}

/// A part of each element.
#[derive(Debug)]
pub struct Field {
    /// With `/` between the names of nested fields.
    pub name: String,
    pub element: Element,
    /// The field's own axes, which follow the array's.
    pub shape: Vec<usize>,
    offset: usize,
    size: usize,
}

impl Header {
    /// Reads the header of a file that has `file_size` bytes, and checks that they are enough.
    pub fn read(reader: &mut impl Read, file_size: u64) -> Result<Self> {
        let mut read = |length: usize| {
            let mut bytes = Vec::new();
            reader.by_ref().take(length as u64).read_to_end(&mut bytes).map(|_| bytes)
        };
        let start = read(8)?;
        let (width, is_utf8) = match (start.strip_prefix(MAGIC), &start[..]) {
            (Some([1, _]), _) => (2, false),
            (Some([version @ (2 | 3), _]), _) => (4, *version == 3),
            (_, []) => return Err(Error::invalid("the file is empty")),
            (_, [0x80, 2..=5, ..]) => {
                return Err(Error::unsupported(
                    "it is a Python pickle, which is never loaded, since it can run code",
                ));
            }
            _ => return Err(Error::invalid("it is not an NPY file of version 1, 2 or 3")),
        };
        let length = read(width)?.iter().rev().fold(0, |sum, &byte| sum << 8 | u32::from(byte));
        if length > MAX_HEADER_BYTES {
            return Err(Error::invalid(format!(
                "its header claims {length} bytes, and an NPY header has at most 1 MiB"
            )));
        }
        let text = read(length as usize)?;
        let text = match is_utf8 {
            true => String::from_utf8_lossy(&text).into_owned(),
            false => text.into_iter().map(char::from).collect(),
        };
        let header = Self::parse(&text, 8 + width as u64 + u64::from(length))?;
        let has = file_size.saturating_sub(header.size);
        match product(header.item_size, &header.shape) {
            Some(needs) if needs as u64 == has => Ok(header),
            Some(needs) if (needs as u64) < has => Err(Error::invalid(format!(
                "{} bytes follow its array; save several arrays as NPZ",
                has - needs as u64
            ))),
            _ => Err(Error::invalid(format!(
                "it is cut short: its header claims the shape {:?}, and {has} bytes follow",
                header.shape
            ))),
        }
    }

    fn parse(text: &str, size: u64) -> Result<Self> {
        let literal = Literal::parse(text).ok_or_else(damaged)?;
        let (Some(descr), Some(&Literal::Bool(is_fortran)), Some(shape)) =
            (literal.get("descr"), literal.get("fortran_order"), literal.get("shape"))
        else {
            return Err(damaged());
        };
        let shape = axes(shape)?;
        let mut header = Self { shape, is_fortran, fields: Vec::new(), item_size: 0, size };
        header.add_fields("", descr, Vec::new())?;
        Ok(header)
    }

    fn add_fields(&mut self, name: &str, descr: &Literal, shape: Vec<usize>) -> Result<()> {
        let fields = match descr {
            Literal::Items(fields) if shape.is_empty() => fields,
            Literal::Items(_) => {
                return Err(Error::unsupported(format!(
                    "the field {name:?} is an array of structures, which cannot be imported"
                )));
            }
            Literal::Text(code) => {
                let element = Element::parse(code)?;
                let (offset, size) = (self.item_size, product(element.size, &shape));
                let size = size.ok_or_else(damaged)?;
                self.item_size = offset.checked_add(size).ok_or_else(damaged)?;
                self.fields.push(Field { name: name.to_owned(), element, shape, offset, size });
                return Ok(());
            }
            _ => return Err(damaged()),
        };
        for field in fields {
            let Some([title, descr, rest @ ..]) = field.items() else { return Err(damaged()) };
            // A field with a title is named by a pair.
            let own = title.items().and_then(<[_]>::last).unwrap_or(title);
            match (own, descr) {
                (Literal::Text(own), Literal::Text(code)) if own.is_empty() => {
                    let padding = code.strip_prefix("|V").and_then(|size| size.parse().ok());
                    let end = padding.and_then(|size| self.item_size.checked_add(size));
                    self.item_size = end.ok_or_else(damaged)?;
                }
                (Literal::Text(own), _) => {
                    let name = if name.is_empty() { own.clone() } else { format!("{name}/{own}") };
                    self.add_fields(&name, descr, rest.first().map_or(Ok(Vec::new()), axes)?)?;
                }
                _ => return Err(damaged()),
            }
        }
        Ok(())
    }

    /// About the memory that the values of elements in this shape take.
    pub fn cost(&self, shape: &[usize]) -> u64 {
        let of_field = |field: &Field| {
            let filled = shape.iter().chain(&field.shape).map(|&length| length.max(1) as u64);
            filled.fold(field.element.cost() as u64, u64::saturating_mul)
        };
        self.fields.iter().map(of_field).fold(self.item_size as u64, u64::saturating_add)
    }

    /// One field of the elements in `data`, which have `shape` and are in row-major order.
    pub fn value(&self, field: &Field, data: &Bytes, shape: &[usize]) -> Result<Value> {
        let own = if field.size == self.item_size {
            data.clone()
        } else {
            let items = data.chunks_exact(self.item_size);
            items.flat_map(|item| &item[field.offset..][..field.size]).copied().collect()
        };
        field.element.value(own, &[shape, &field.shape].concat())
    }

    /// Elements of this shape, from Fortran's order to row-major order.
    pub fn reorder(&self, data: &[u8], shape: &[usize]) -> Vec<u8> {
        let stored: Vec<_> = shape.iter().rev().copied().collect();
        transpose(data, self.item_size, &stored, &(0..shape.len()).rev().collect::<Vec<_>>())
    }
}

fn axes(shape: &Literal) -> Result<Vec<usize>> {
    let length = |axis: &Literal| match axis {
        Literal::Int(length) => Some(*length as usize),
        _ => None,
    };
    let axes = shape.items().filter(|axes| axes.len() <= MAX_RANK);
    axes.and_then(|axes| axes.iter().map(length).collect()).ok_or_else(damaged)
}

/// Bytes in an array, unless its axes overflow, whether or not one of them is 0.
fn product(size: usize, shape: &[usize]) -> Option<usize> {
    let filled = shape.iter().try_fold(size, |size, &length| size.checked_mul(length.max(1)))?;
    Some(if shape.contains(&0) { 0 } else { filled })
}

fn damaged() -> Error {
    Error::invalid("its NPY header is damaged")
}

/// The header for elements of this code and shape, in row-major order.
pub fn header(code: &str, shape: &[usize]) -> Vec<u8> {
    let axes: String = shape.iter().map(|length| format!("{length}, ")).collect();
    let text = format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({axes}), }}");
    let width = (MAGIC.len() + 4 + text.len() + 1).next_multiple_of(64) - MAGIC.len() - 4 - 1;
    let text = format!("{text:width$}\n");
    [MAGIC, &[1, 0], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat()
}

/// The dtype that NumPy can hold every element of `dtype` in.
pub fn widened(dtype: DType) -> DType {
    if dtype == DType::BF16 { DType::F32 } else { dtype }
}

/// A tensor as a file.
pub fn encode(tensor: &Tensor) -> Result<Bytes> {
    let tensor = tensor.cast(widened(tensor.dtype()))?;
    let header = header(&code(tensor.dtype()).unwrap_or_default(), tensor.shape());
    Ok([&header[..], tensor.data()].concat().into())
}

/// The array of numbers in a file.
pub fn decode(file: Bytes) -> Result<Value> {
    let header = Header::read(&mut &file[..], file.len() as u64)?;
    let field = match &header.fields[..] {
        [field] if field.name.is_empty() && field.element.is_number() => field,
        _ => return Err(Error::unsupported("an NPY file in a row must hold plain numbers")),
    };
    let mut data = file.slice(header.size as usize..);
    if header.is_fortran {
        data = header.reorder(&data, &header.shape).into();
    }
    header.value(field, &data, &header.shape)
}
