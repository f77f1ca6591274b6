//! NumPy's dtypes, and their bytes as values.

use bytes::Bytes;
use cenote_format::{Column, DType, Error, Kind, Result, Tensor, Value};
use chrono::NaiveDate;

/// "Not a time", which NumPy keeps as the lowest integer.
pub const NOT_A_TIME: i64 = i64::MIN;

/// A dtype that has no fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Element {
    meaning: Meaning,
    /// Bytes in one.
    pub(super) size: usize,
    is_big_endian: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Meaning {
    Number(DType),
    /// UTF-32, padded with zeros.
    Text,
    /// Padded with zeros.
    Bytes,
    /// In a unit such as `ms`.
    Time(String),
    /// A count of such units.
    Duration(String),
}

/// NumPy's code for a dtype. It has none for `bfloat16`.
pub fn code(dtype: DType) -> Option<String> {
    let letter = match dtype {
        DType::BF16 => return None,
        DType::Bool => 'b',
        _ => dtype.name().chars().next()?,
    };
    Some(format!("{}{letter}{}", if dtype.size() == 1 { '|' } else { '<' }, dtype.size()))
}

impl Element {
    /// From a code such as `<f4`.
    pub fn parse(given: &str) -> Result<Self> {
        let bare = given.trim_start_matches(['<', '>', '|', '=']);
        let unknown = || {
            Error::unsupported(format!(
                "the dtype {given:?} cannot be imported; convert the array with astype"
            ))
        };
        let (letter, rest) = bare.split_at_checked(1).ok_or_else(unknown)?;
        let length = || rest.parse::<u32>().map(|length| length as usize).map_err(|_| unknown());
        let unit = || {
            let unit = rest.strip_prefix("8[").and_then(|rest| rest.strip_suffix(']'));
            unit.map(str::to_owned).ok_or_else(unknown)
        };
        let (meaning, size) = match letter {
            "O" => {
                return Err(Error::unsupported(
                    "the array holds pickled Python objects, which are never loaded, since they \
                     can run code; save it with a dtype of numbers or text",
                ));
            }
            "U" => (Meaning::Text, 4 * length()?),
            "S" => (Meaning::Bytes, length()?),
            "M" => (Meaning::Time(unit()?), 8),
            "m" => (Meaning::Duration(unit()?), 8),
            _ => {
                let is_it = |dtype: &&DType| code(**dtype).is_some_and(|own| own[1..] == *bare);
                let dtype = *DType::ALL.iter().find(is_it).ok_or_else(unknown)?;
                (Meaning::Number(dtype), dtype.size())
            }
        };
        if let Meaning::Time(unit) = &meaning {
            microseconds(0, unit)?;
        }
        Ok(Self { meaning, size, is_big_endian: given.starts_with('>') })
    }

    /// The column for samples with these axes. Only numbers make tensors: the rest make sequences.
    pub fn column(&self, name: &str, axes: &[Option<usize>]) -> Column {
        let tensor = |dtype| Column::tensor(name, dtype).with_shape(axes.iter().copied());
        let kind = match &self.meaning {
            Meaning::Number(dtype) => return tensor(*dtype),
            Meaning::Duration(unit) => return tensor(DType::I64).with_metadata("unit", &**unit),
            Meaning::Text => Kind::Text,
            Meaning::Bytes => Kind::Bytes,
            Meaning::Time(_) => Kind::Timestamp,
        };
        axes.iter().fold(Column::new(name, kind), |column, _| column.into_sequence())
    }

    /// The sample in `data`, which has exactly the elements of `shape` in row-major order.
    pub fn value(&self, data: Bytes, shape: &[usize]) -> Result<Value> {
        let integer =
            || data[..].try_into().map(|bytes| self.ordered(bytes)).map(i64::from_le_bytes);
        Ok(match (&self.meaning, shape) {
            (Meaning::Duration(_), []) if integer().is_ok_and(|count| count == NOT_A_TIME) => {
                Value::Null
            }
            (Meaning::Duration(_), _) => self.tensor(DType::I64, data, shape)?.into(),
            (Meaning::Number(dtype), _) => self.tensor(*dtype, data, shape)?.into(),
            (_, [length, rest @ ..]) => {
                let size = data.len() / length.max(&1);
                let item = |at: usize| self.value(data.slice(at * size..(at + 1) * size), rest);
                Value::Sequence((0..*length).map(item).collect::<Result<_>>()?)
            }
            (Meaning::Time(unit), []) => match integer().unwrap_or(NOT_A_TIME) {
                NOT_A_TIME => Value::Null,
                count => microseconds(count, unit)?.into(),
            },
            (Meaning::Bytes, []) => {
                data.slice(..data.iter().rposition(|&byte| byte != 0).map_or(0, |at| at + 1)).into()
            }
            (Meaning::Text, []) => {
                let points = data.as_chunks().0.iter();
                let points = points.map(|&bytes| u32::from_le_bytes(self.ordered(bytes)));
                let text = points.map(char::from_u32).collect::<Option<String>>();
                let text = text.ok_or_else(|| Error::invalid("the text is not Unicode"))?;
                text.trim_end_matches('\0').into()
            }
        })
    }

    pub(super) fn is_number(&self) -> bool {
        matches!(self.meaning, Meaning::Number(_))
    }

    /// Whether its times are finer than a timestamp's microseconds.
    pub fn is_finer_than_timestamps(&self) -> bool {
        matches!(&self.meaning, Meaning::Time(unit) if unit == "ns")
    }

    /// Bytes that a value takes for each element, at least.
    pub(super) fn cost(&self) -> usize {
        match self.meaning {
            Meaning::Number(_) | Meaning::Duration(_) => self.size,
            _ => self.size + size_of::<Value>(),
        }
    }

    fn tensor(&self, dtype: DType, data: Bytes, shape: &[usize]) -> Result<Tensor> {
        if dtype == DType::Bool {
            return Tensor::from_vec(shape, data.iter().map(|&byte| byte != 0).collect());
        }
        if !self.is_big_endian {
            return Tensor::new(dtype, shape, data);
        }
        let mut data = Vec::from(data);
        data.chunks_exact_mut(self.size).for_each(<[u8]>::reverse);
        Tensor::new(dtype, shape, data)
    }

    fn ordered<const N: usize>(&self, mut bytes: [u8; N]) -> [u8; N] {
        if self.is_big_endian {
            bytes.reverse();
        }
        bytes
    }
}

fn microseconds(count: i64, unit: &str) -> Result<i64> {
    const DAY: i64 = 86_400_000_000;
    let of_months = |months: i64| {
        let year = i32::try_from(1970 + months.div_euclid(12)).ok()?;
        let first = NaiveDate::from_ymd_opt(year, months.rem_euclid(12) as u32 + 1, 1)?;
        Some(first.and_hms_opt(0, 0, 0)?.and_utc().timestamp_micros())
    };
    let microseconds = match unit {
        "Y" => count.checked_mul(12).and_then(of_months),
        "M" => of_months(count),
        "W" => count.checked_mul(7 * DAY),
        "D" => count.checked_mul(DAY),
        "h" => count.checked_mul(3_600_000_000),
        "m" => count.checked_mul(60_000_000),
        "s" => count.checked_mul(1_000_000),
        "ms" => count.checked_mul(1000),
        "us" => Some(count),
        "ns" => Some(count.div_euclid(1000)),
        _ => {
            return Err(Error::unsupported(format!(
                "times in the unit {unit:?} cannot be imported; convert them to datetime64[us]"
            )));
        }
    };
    microseconds.ok_or_else(|| Error::invalid(format!("the time {count} {unit} is out of range")))
}
