//! Products and distances of two vectors.

use cenote_format::{DType, Element, Error, Result, Tensor, Value};

use super::{
    Function,
    call::{Call, call},
    lanes,
};
use crate::types::{self, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("dot", 2..=2, bind),
    Function("cosine_similarity", 2..=2, bind),
    Function("hamming_distance", 2..=2, bind),
    Function("maxsim", 2..=2, bind),
];

fn bind(name: &'static str, args: Vec<Typed>) -> Result<Typed> {
    args.iter().try_for_each(|arg| lanes::numeric(arg).map(drop))?;
    let dtype = if name == "hamming_distance" { DType::I64 } else { DType::F64 };
    Ok(call(name, args, types::scalar(dtype), if name == "maxsim" { maxsim } else { of_vectors }))
}

fn mismatch(a: &Tensor, b: &Tensor, wanted: &str) -> Error {
    Error::invalid(format!(
        "expected {wanted}, found the shapes {:?} and {:?}",
        a.shape(),
        b.shape()
    ))
}

fn of_vectors(args: &[Value], call: &Call) -> Result<Value> {
    let (a, b) = (call.tensor(args, 0)?, call.tensor(args, 1)?);
    if a.shape().len() != 1 || a.shape() != b.shape() {
        return Err(mismatch(&a, &b, "two vectors of one length"));
    }
    if call.name == "hamming_distance" {
        let differ = |(a, b): &(cenote_format::Number, cenote_format::Number)| {
            a.as_int() != b.as_int() || a.as_f64() != b.as_f64()
        };
        return Ok((a.numbers().zip(b.numbers()).filter(differ).count() as i64).into());
    }
    let wide = |tensor: &Tensor| tensor.cast(DType::F64);
    let [dot, a_squared, b_squared] = match (a.dtype(), b.dtype()) {
        (DType::F32, DType::F32) => products::<f32, f32>(&a, &b),
        (DType::F32, _) => products::<f32, f64>(&a, &wide(&b)?),
        (_, DType::F32) => products::<f64, f32>(&wide(&a)?, &b),
        _ => products::<f64, f64>(&wide(&a)?, &wide(&b)?),
    };
    // A zero vector has no direction. NULL sorts and filters as unknown, where NaN would be greatest.
    let lengths = a_squared.sqrt() * b_squared.sqrt();
    Ok(if call.name == "dot" { dot.into() } else { (lengths != 0.0).then(|| dot / lengths).into() })
}

/// `a·b`, `a·a` and `b·b`, in lanes that the compiler can vectorise.
fn products<A: Element + Into<f64>, B: Element + Into<f64>>(a: &Tensor, b: &Tensor) -> [f64; 3] {
    const LANES: usize = 8;
    let mut sums = [[0.0; LANES]; 3];
    let mut add = |a: &[u8], b: &[u8]| {
        for (lane, (a, b)) in a
            .chunks_exact(size_of::<A>())
            .zip(b.chunks_exact(size_of::<B>()))
            .enumerate()
            .take(LANES)
        {
            let (a, b): (f64, f64) = (A::read(a).into(), B::read(b).into());
            sums[0][lane] += a * b;
            sums[1][lane] += a * a;
            sums[2][lane] += b * b;
        }
    };
    let (a, b) = (
        a.data().chunks_exact(LANES * size_of::<A>()),
        b.data().chunks_exact(LANES * size_of::<B>()),
    );
    add(a.remainder(), b.remainder());
    a.zip(b).for_each(|(a, b)| add(a, b));
    sums.map(|lanes| lanes.iter().sum())
}

/// For each row of the second matrix its greatest product with a row of the first, summed.
fn maxsim(args: &[Value], call: &Call) -> Result<Value> {
    let (document, query) = (call.tensor(args, 0)?, call.tensor(args, 1)?);
    let (&[rows, width @ (1..)], &[_, other]) = (document.shape(), query.shape()) else {
        return Err(mismatch(&document, &query, "two matrices of one width"));
    };
    if width != other {
        return Err(mismatch(&document, &query, "two matrices of one width"));
    }
    let (document, query) = (lanes::floats(&document), lanes::floats(&query));
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let best =
        |token| document.chunks(width).map(|row| dot(row, token)).fold(f64::NEG_INFINITY, f64::max);
    Ok((rows > 0).then(|| query.chunks(width).map(best).sum::<f64>()).into())
}
