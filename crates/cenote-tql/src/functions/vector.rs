//! Products, norms and distances, straight from the buffers of a batch.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, Float64Array},
    compute::cast,
};
use cenote_format::{DType, Error, Result, Value, bf16};
use datafusion::logical_expr::ColumnarValue;
use half::{f16, slice::HalfFloatSliceExt};

use super::{
    Function,
    call::{Body, Call, read},
    classes, exactly, lanes,
    simd::{self, Floats},
};
use crate::{
    error::Plainly,
    types::{
        self, Typed,
        packed::{self, Slice, Slices},
    },
};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("dot", 2..=2, bind),
    Function("cosine_similarity", 2..=2, bind),
    Function("hamming_distance", 2..=2, |name, args| {
        let [left, right] = exactly(args)?;
        let right = if left.is_label() {
            classes::renumbered(right, left.column.classes())?
        } else {
            right
        };
        bind(name, vec![left, right])
    }),
    Function("maxsim", 2..=2, bind),
];

/// Binds these functions, and the norms of whole tensors.
pub(super) fn bind(name: &'static str, args: Vec<Typed>) -> Result<Typed> {
    let dtype = if name == "hamming_distance" { DType::I64 } else { DType::F64 };
    let args = args.into_iter().map(one_tensor).collect::<Result<_>>()?;
    Ok(Call::new(name, types::scalar(dtype), Body::Columns(kernel)).on(args))
}

/// A value as a packed tensor, which a sequence, a list and a single number are not yet.
fn one_tensor(value: Typed) -> Result<Typed> {
    let dtype = lanes::numeric(&value)?;
    if value.is_packed() && value.column.nesting() == 0 {
        return Ok(read(value));
    }
    let body = Body::Arrays(|arrays, call| {
        let dtype = call.returns.dtype().unwrap_or(DType::F64);
        if let Some(vectors) = packed::of_lists(&arrays[0], dtype)? {
            return Ok(vectors);
        }
        let stack = |value: &Value| match value {
            Value::Null => Ok(Value::Null),
            _ => call.conformed(types::stacked(value, dtype)?.into()),
        };
        let values = types::to_values(&arrays[0], &call.args[0])?;
        let tensors = values.iter().map(stack).collect::<Result<Vec<_>>>()?;
        types::to_array(&tensors, &call.data_type)
    });
    Ok(Call::new("as tensor", types::tensor(dtype, None), body).on(vec![read(value)]))
}

fn kernel(args: &[ColumnarValue], rows: usize, call: &Call) -> Result<ArrayRef> {
    let array = |arg: &ColumnarValue| match arg {
        ColumnarValue::Array(array) => Ok(array.clone()),
        ColumnarValue::Scalar(constant) => constant.to_array().plainly(),
    };
    let arrays: Vec<ArrayRef> = args.iter().map(array).collect::<Result<_>>()?;
    let last = arrays.last().ok_or_else(|| Error::invalid("it takes a tensor"))?;
    let (mut a, mut b) = (Operand::new(&arrays[0])?, Operand::new(last)?);
    let results = match call.name {
        "dot" => each(rows, &mut a, &mut b, |a, b| {
            check_vectors(a, b).map(|()| Some(simd::dot(a.floats(), b.floats())))
        }),
        "cosine_similarity" => each(rows, &mut a, &mut b, cosine),
        "hamming_distance" => each(rows, &mut a, &mut b, hamming),
        "maxsim" => each(rows, &mut a, &mut b, maxsim),
        "l1_norm" => {
            each(rows, &mut a, &mut b, |a, _| Ok(Some(simd::sum_of_magnitudes(a.floats()))))
        }
        "l2_norm" => each(rows, &mut a, &mut b, |a, _| Ok(Some(a.length()))),
        _ => each(rows, &mut a, &mut b, |a, _| Ok(Some(simd::greatest_magnitude(a.floats())))),
    };
    cast(&results?, &call.data_type).plainly()
}

/// The result for each row, which is NULL where an operand is.
fn each<'a>(
    rows: usize,
    a: &mut Operand<'a>,
    b: &mut Operand<'a>,
    result: impl Fn(&mut Operand, &mut Operand) -> Result<Option<f64>>,
) -> Result<ArrayRef> {
    let mut results = Float64Array::builder(rows);
    for row in 0..rows {
        results.append_option(if a.seek(row)? && b.seek(row)? { result(a, b)? } else { None });
    }
    Ok(Arc::new(results.finish()))
}

/// One argument, at one row. What is worked out for a constant is kept for all rows.
struct Operand<'a> {
    all: Slices<'a>,
    row: Option<usize>,
    slice: Slice<'a>,
    length: Option<f64>,
    /// Whether the elements are in one of the buffers, which serve all but `f32` and `f64`.
    is_converted: bool,
    singles: Vec<f32>,
    doubles: Vec<f64>,
}

impl<'a> Operand<'a> {
    fn new(array: &'a ArrayRef) -> Result<Self> {
        Ok(Self {
            all: packed::slices(array)?,
            row: None,
            slice: Slice { dtype: DType::F64, shape: &[], data: &[] },
            length: None,
            is_converted: false,
            singles: Vec::new(),
            doubles: Vec::new(),
        })
    }

    /// Moves to a row, and tells whether that has a tensor.
    fn seek(&mut self, row: usize) -> Result<bool> {
        let row = if self.all.len() == 1 { 0 } else { row };
        if self.row != Some(row) {
            let Some(slice) = self.all.get(row)? else { return Ok(false) };
            (self.row, self.slice, self.length, self.is_converted) =
                (Some(row), slice, None, false);
        }
        Ok(true)
    }

    fn floats(&mut self) -> Floats<'_> {
        let Slice { dtype, data, .. } = self.slice;
        match dtype {
            DType::F32 => return Floats::Single(data.as_chunks().0),
            DType::F64 => return Floats::Double(data.as_chunks().0),
            _ if !std::mem::replace(&mut self.is_converted, true) => self.convert(),
            _ => {}
        }
        match dtype.size() {
            ..=2 => Floats::Single(bytemuck::cast_slice(&self.singles)),
            _ => Floats::Double(bytemuck::cast_slice(&self.doubles)),
        }
    }

    fn convert(&mut self) {
        let (Slice { dtype, data, .. }, singles, doubles) =
            (self.slice, &mut self.singles, &mut self.doubles);
        macro_rules! convert {
            ($from:ty, $out:ident, $each:expr) => {
                simd::convert(data.as_chunks().0, $out, |bytes| {
                    $each(<$from>::from_le_bytes(bytes))
                })
            };
        }
        match dtype {
            DType::Bool | DType::U8 => convert!(u8, singles, f32::from),
            DType::I8 => convert!(i8, singles, f32::from),
            DType::U16 => convert!(u16, singles, f32::from),
            DType::I16 => convert!(i16, singles, f32::from),
            DType::BF16 => convert!(bf16, singles, f32::from),
            DType::F16 => match bytemuck::try_cast_slice::<_, f16>(data) {
                Ok(halves) => {
                    singles.resize(halves.len(), 0.0);
                    halves.convert_to_f32_slice(singles);
                }
                Err(_) => convert!(f16, singles, f32::from),
            },
            DType::U32 => convert!(u32, doubles, f64::from),
            DType::I32 => convert!(i32, doubles, f64::from),
            DType::U64 => convert!(u64, doubles, |whole| whole as f64),
            DType::I64 => convert!(i64, doubles, |whole| whole as f64),
            DType::F32 | DType::F64 => {}
            _ => unreachable!("{dtype} has no conversion to floats"),
        }
    }

    /// The Euclidean norm.
    fn length(&mut self) -> f64 {
        let length = self.length.unwrap_or_else(|| simd::sum_of_squares(self.floats()).sqrt());
        *self.length.insert(length)
    }
}

#[cold]
fn mismatch(a: &Operand, b: &Operand, wanted: &str) -> Error {
    let [a, b] = [a.slice, b.slice].map(|slice| slice.axes().collect::<Vec<_>>());
    Error::invalid(format!("expected {wanted}, found the shapes {a:?} and {b:?}"))
}

fn check_vectors(a: &Operand, b: &Operand) -> Result<()> {
    match (a.slice.shape, b.slice.shape) {
        ([length], [other]) if length == other => Ok(()),
        _ => Err(mismatch(a, b, "two vectors of one length")),
    }
}

/// A zero vector has no direction. NULL sorts and filters as unknown, where NaN would be greatest.
fn cosine(a: &mut Operand, b: &mut Operand) -> Result<Option<f64>> {
    check_vectors(a, b)?;
    let lengths = a.length() * b.length();
    Ok((lengths != 0.0).then(|| simd::dot(a.floats(), b.floats()) / lengths))
}

fn hamming(a: &mut Operand, b: &mut Operand) -> Result<Option<f64>> {
    check_vectors(a, b)?;
    let (first, second) = (a.slice, b.slice);
    Ok(Some(match (first.dtype, second.dtype) {
        (DType::Bool | DType::U8, DType::Bool | DType::U8) | (DType::I8, DType::I8) => {
            simd::different_bytes(first.data, second.data) as f64
        }
        // Floats would make neighbours above 2^53 equal.
        (DType::I64 | DType::U64, DType::I64 | DType::U64) => {
            let pairs = first.data.as_chunks::<8>().0.iter().zip(second.data.as_chunks::<8>().0);
            let differ = |(a, b): &(&[u8; 8], &[u8; 8])| {
                a != b || (first.dtype != second.dtype && i64::from_le_bytes(**a) < 0)
            };
            pairs.filter(differ).count() as f64
        }
        _ => simd::differences(a.floats(), b.floats()),
    }))
}

/// For each row of the query its greatest product with a row of the document, summed.
fn maxsim(document: &mut Operand, query: &mut Operand) -> Result<Option<f64>> {
    let [rows, width, tokens] = match (document.slice.shape, query.slice.shape) {
        ([rows, width], [tokens, other]) if width == other && *width != [0; 8] => {
            [rows, width, tokens].map(|axis| usize::from_le_bytes(*axis))
        }
        _ => return Err(mismatch(document, query, "two matrices of one width")),
    };
    let (document, query) = (document.floats(), query.floats());
    let best = |token| {
        let token = query.row(token, width);
        let products = (0..rows).map(|row| simd::dot(document.row(row, width), token));
        products.fold(f64::NEG_INFINITY, simd::greater)
    };
    Ok((rows > 0).then(|| (0..tokens).map(best).fold(0.0, |sum, best| sum + best)))
}
