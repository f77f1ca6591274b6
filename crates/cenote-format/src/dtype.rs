//! The types of a tensor's elements.

use std::{fmt, str::FromStr};

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, suggest};

/// An element of any dtype, without loss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// An integer, or a boolean as 0 or 1.
    Int(i128),
    /// A float.
    Float(f64),
}

impl Number {
    /// The nearest `f64`.
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Float(float) => float,
        }
    }

    /// The value, if it is a whole number.
    pub fn as_int(self) -> Option<i128> {
        match self {
            Self::Int(int) => Some(int),
            Self::Float(float) => {
                (float.fract() == 0.0 && float.abs() < 1e38).then_some(float as i128)
            }
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(int) => int.fmt(f),
            Self::Float(float) => float.fmt(f),
        }
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that is the element of a [`DType`].
pub trait Element: sealed::Sealed + bytemuck::NoUninit + Send + Sync {
    /// The dtype of this type.
    const DTYPE: DType;
    /// Reads one element from exactly `DTYPE.size()` bytes, at any alignment.
    fn read(bytes: &[u8]) -> Self;
    /// Widens without loss.
    fn to_number(self) -> Number;
    /// Narrows, if the number fits: exactly for integers, to the nearest for floats.
    fn from_number(number: Number) -> Option<Self>;
}

macro_rules! dtypes {
    ($($variant:ident $name:literal $type:ty),*) => {
        /// The type of a tensor's elements, named as NumPy names it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`")] #[serde(rename = $name)] $variant),*
        }

        impl DType {
            /// Every dtype.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// NumPy's name for it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// Bytes in one element.
            pub fn size(self) -> usize {
                match self { $(Self::$variant => size_of::<$type>()),* }
            }

            pub(crate) fn read(self, bytes: &[u8]) -> Number {
                match self { $(Self::$variant => <$type>::read(bytes).to_number()),* }
            }
        }

        $(impl sealed::Sealed for $type {})*
    };
}

dtypes!(
    Bool "bool" bool,
    U8 "uint8" u8, U16 "uint16" u16, U32 "uint32" u32, U64 "uint64" u64,
    I8 "int8" i8, I16 "int16" i16, I32 "int32" i32, I64 "int64" i64,
    F16 "float16" f16, BF16 "bfloat16" bf16, F32 "float32" f32, F64 "float64" f64
);

/// Evaluates `$body` with `$T` as the Rust type of a dtype.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_element!($dtype, $T => $body; Bool bool, U8 u8, U16 u16, U32 u32, U64 u64, I8 i8,
            I16 i16, I32 i32, I64 i64, F16 half::f16, BF16 half::bf16, F32 f32, F64 f64)
    };
    ($dtype:expr, $T:ident => $body:expr; $($variant:ident $type:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $type;
                $body
            })*
        }
    };
}
pub(crate) use with_element;

/// Converts elements, or gives the first that does not fit.
fn convert<From: Element, To: Element>(elements: &[u8]) -> Result<Vec<u8>, Number> {
    let elements = elements.chunks_exact(size_of::<From>());
    let mut converted = vec![0; elements.len() * size_of::<To>()];
    for (from, to) in elements.zip(converted.chunks_exact_mut(size_of::<To>())) {
        let number = From::read(from).to_number();
        to.copy_from_slice(bytemuck::bytes_of(&To::from_number(number).ok_or(number)?));
    }
    Ok(converted)
}

impl DType {
    /// Elements of this dtype in another. Floats are rounded; one that does not fit is an error.
    pub(crate) fn convert(self, elements: &[u8], to: Self) -> Result<Vec<u8>> {
        with_element!(self, From => with_element!(to, To => convert::<From, To>(elements)))
            .map_err(|number| Error::invalid(format!("{number} does not fit {to}")))
    }

    /// Whether it is one of the four float types.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether it is a signed or unsigned integer.
    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Self::Bool
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name).ok_or_else(|| {
            let names = Self::ALL.iter().map(|dtype| dtype.name());
            Error::invalid(format!("no dtype {name:?}{}", suggest(name, names)))
        })
    }
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;

    fn read(bytes: &[u8]) -> Self {
        bytes[0] != 0
    }

    fn to_number(self) -> Number {
        Number::Int(self.into())
    }

    fn from_number(number: Number) -> Option<Self> {
        number.as_int().filter(|int| (0..=1).contains(int)).map(|int| int == 1)
    }
}

macro_rules! elements {
    ($($type:ty: $dtype:ident),* => $widen:expr, $narrow:expr) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn read(bytes: &[u8]) -> Self {
                bytemuck::pod_read_unaligned(bytes)
            }

            fn to_number(self) -> Number {
                $widen(self.into())
            }

            fn from_number(number: Number) -> Option<Self> {
                $narrow(number)
            }
        }
    )*};
}

fn exactly<T: TryFrom<i128>>(number: Number) -> Option<T> {
    number.as_int()?.try_into().ok()
}

/// Rounds to a float type, unless that makes a finite number infinite.
fn rounded<T: Copy + Into<f64>>(number: Number, round: fn(f64) -> T) -> Option<T> {
    let narrow = round(number.as_f64());
    (narrow.into().is_finite() == number.as_f64().is_finite()).then_some(narrow)
}

elements!(u8: U8, u16: U16, u32: U32, u64: U64, i8: I8, i16: I16, i32: I32, i64: I64 => Number::Int, exactly);
elements!(f16: F16 => Number::Float, |number| rounded(number, f16::from_f64));
elements!(bf16: BF16 => Number::Float, |number| rounded(number, bf16::from_f64));
elements!(f32: F32 => Number::Float, |number| rounded(number, |wide| wide as f32));
elements!(f64: F64 => Number::Float, |number| rounded(number, |wide| wide));
