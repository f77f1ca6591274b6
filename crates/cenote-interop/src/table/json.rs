//! Cells as JSON.

use std::io::{self, Write};

use base64::{display::Base64Display, engine::general_purpose::STANDARD};
use cenote_format::{Column, Context, DType, Error, Kind, Result, Tensor, Value, bf16, f16};
use chrono::{DateTime, Utc};

use super::text::Field;

pub(super) struct Lines {
    /// Each column's name in quotes, with what comes before and after it.
    keys: Vec<String>,
}

impl Lines {
    pub(super) fn new(columns: &[Column]) -> Self {
        let key = |(at, column): (usize, &Column)| {
            format!("{}{}:", if at == 0 { "" } else { "," }, serde_json::Value::from(column.name()))
        };
        Self { keys: columns.iter().enumerate().map(key).collect() }
    }

    pub(super) fn write<'a>(
        &self,
        out: &mut impl Write,
        row: impl Iterator<Item = (&'a Column, Field<'a>)>,
    ) -> Result<()> {
        out.write_all(b"{")?;
        for (key, (column, field)) in self.keys.iter().zip(row) {
            out.write_all(key.as_bytes())?;
            write_field(out, column, field, Labels::Numbers).in_column(column.name())?;
        }
        Ok(out.write_all(b"}\n")?)
    }
}

/// How class labels are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Labels {
    Numbers,
    Names,
}

/// Writes a value as JSON on one line.
pub(crate) fn write(
    out: &mut impl Write,
    column: &Column,
    value: &Value,
    labels: Labels,
) -> Result<()> {
    write_field(out, column, value.into(), labels)
}

pub(super) fn write_field(
    out: &mut impl Write,
    column: &Column,
    field: Field<'_>,
    labels: Labels,
) -> Result<()> {
    match field {
        Field::Null => out.write_all(b"null")?,
        // In valid JSON a line end can only be white space.
        Field::Text(text) if column.kind() == Kind::Json => {
            for (at, line) in text.split(['\n', '\r']).enumerate() {
                out.write_all(if at == 0 { b"" } else { b" " })?;
                out.write_all(line.as_bytes())?;
            }
        }
        Field::Text(text) => serialize(out, text)?,
        Field::Bytes(bytes) => write!(out, "\"{}\"", Base64Display::new(bytes, &STANDARD))?,
        Field::Array(form, bytes) => {
            write_array(out, column, form.dtype, &form.shape, bytes, labels)?
        }
        Field::Other(Value::Tensor(array)) => {
            write_array(out, column, array.dtype(), array.shape(), array.data(), labels)?;
        }
        Field::Other(Value::Media(media)) => {
            write(out, column, &cenote_media::decode(column.kind(), media)?.into(), labels)?;
        }
        Field::Other(Value::Sequence(items)) => {
            out.write_all(b"[")?;
            for (at, item) in items.iter().enumerate() {
                out.write_all(if at == 0 { b"" } else { b"," })?;
                write(out, column, item, labels)?;
            }
            out.write_all(b"]")?;
        }
        Field::Other(_) => {
            return Err(Error::unsupported("such a value cannot be written as JSON"));
        }
    }
    Ok(())
}

fn write_array(
    out: &mut impl Write,
    column: &Column,
    dtype: DType,
    shape: &[usize],
    bytes: &[u8],
    labels: Labels,
) -> io::Result<()> {
    let Some((&length, inner)) = shape.split_first() else {
        return Element::new(column, dtype, bytes, labels).write(out);
    };
    let size = bytes.len().checked_div(length).unwrap_or(0);
    out.write_all(b"[")?;
    for at in 0..length {
        if at > 0 {
            out.write_all(b",")?;
        }
        write_array(out, column, dtype, inner, &bytes[at * size..][..size], labels)?;
    }
    out.write_all(b"]")
}

/// One element of an array, as it is written.
pub(super) enum Element<'a> {
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Single(f32),
    Double(f64),
    /// A class's name, or a float that JSON lacks.
    Word(&'a str),
    Time(DateTime<Utc>),
}

impl<'a> Element<'a> {
    #[inline]
    pub(super) fn new(column: &'a Column, dtype: DType, bytes: &[u8], labels: Labels) -> Self {
        let element = Self::read(dtype, bytes);
        let shown = match (&element, column.kind()) {
            (Self::Single(float), _) => Self::not_finite((*float).into()),
            (Self::Double(float), _) => Self::not_finite(*float),
            (Self::Signed(micros), Kind::Timestamp) => {
                DateTime::from_timestamp_micros(*micros).map(Self::Time)
            }
            (Self::Signed(class), Kind::Label) if labels == Labels::Names => {
                column.classes().name(*class as usize).map(Self::Word)
            }
            (Self::Unsigned(class), Kind::Label) if labels == Labels::Names => {
                column.classes().name(*class as usize).map(Self::Word)
            }
            _ => None,
        };
        shown.unwrap_or(element)
    }

    #[inline]
    fn read(dtype: DType, bytes: &[u8]) -> Self {
        fn first<const N: usize>(bytes: &[u8]) -> [u8; N] {
            bytes.first_chunk().copied().unwrap_or([0; N])
        }
        match dtype {
            DType::Bool => Self::Bool(first(bytes) != [0]),
            DType::U8 => Self::Unsigned(u8::from_le_bytes(first(bytes)).into()),
            DType::U16 => Self::Unsigned(u16::from_le_bytes(first(bytes)).into()),
            DType::U32 => Self::Unsigned(u32::from_le_bytes(first(bytes)).into()),
            DType::U64 => Self::Unsigned(u64::from_le_bytes(first(bytes))),
            DType::I8 => Self::Signed(i8::from_le_bytes(first(bytes)).into()),
            DType::I16 => Self::Signed(i16::from_le_bytes(first(bytes)).into()),
            DType::I32 => Self::Signed(i32::from_le_bytes(first(bytes)).into()),
            DType::I64 => Self::Signed(i64::from_le_bytes(first(bytes))),
            DType::F16 => Self::Single(f16::from_le_bytes(first(bytes)).into()),
            DType::BF16 => Self::Single(bf16::from_le_bytes(first(bytes)).into()),
            DType::F32 => Self::Single(f32::from_le_bytes(first(bytes))),
            DType::F64 => Self::Double(f64::from_le_bytes(first(bytes))),
            _ => {
                let array = Tensor::new(dtype, [], bytes.to_vec()).ok();
                let number = array.and_then(|array| array.numbers().next());
                Self::Double(number.map_or(f64::NAN, |number| number.as_f64()))
            }
        }
    }

    #[inline]
    fn not_finite(float: f64) -> Option<Self> {
        match float {
            f64::INFINITY => Some(Self::Word("Infinity")),
            f64::NEG_INFINITY => Some(Self::Word("-Infinity")),
            _ => float.is_nan().then_some(Self::Word("NaN")),
        }
    }

    #[inline]
    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Word(word) => serialize(out, word),
            Self::Time(time) => write!(out, "\"{time:?}\""),
            _ => self.write_bare(out),
        }
    }

    /// With no quotes. A float has the shortest digits that give it back, and a time is RFC 3339.
    #[inline]
    pub(super) fn write_bare(&self, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Bool(truth) => serialize(out, truth),
            Self::Signed(number) => serialize(out, number),
            Self::Unsigned(number) => serialize(out, number),
            Self::Single(number) => serialize(out, number),
            Self::Double(number) => serialize(out, number),
            Self::Word(word) => out.write_all(word.as_bytes()),
            Self::Time(time) => write!(out, "{time:?}"),
        }
    }
}

#[inline]
fn serialize(out: &mut impl Write, value: &(impl serde::Serialize + ?Sized)) -> io::Result<()> {
    Ok(serde_json::to_writer(out, value)?)
}
