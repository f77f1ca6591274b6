//! MixUp and CutMix: a row with one other.

use cenote_format::{DType, Error, Result, Tensor, Value};
use cenote_media::Rect;

use crate::rows::output::Output;

/// Writes `weight` of the first array, and the rest of the second. They have one dtype and shape.
pub(super) fn blend([first, second]: [&Tensor; 2], weight: f32, out: &mut [u8]) -> Result<()> {
    match first.dtype() {
        DType::U8 => {
            out.copy_from_slice(first.data());
            cenote_kernels::cpu::blend(out, second.data(), weight);
        }
        DType::F32 => {
            let pairs = first.data().as_chunks().0.iter().zip(second.data().as_chunks().0);
            for (target, (&a, &b)) in out.as_chunks_mut().0.iter_mut().zip(pairs) {
                let [a, b] = [a, b].map(f32::from_le_bytes);
                *target = (b * (1.0 - weight) + a * weight).to_le_bytes();
            }
        }
        dtype => {
            let weight = f64::from(weight);
            let numbers = first.numbers().zip(second.numbers()).map(|(a, b)| {
                let number = b.as_f64() * (1.0 - weight) + a.as_f64() * weight;
                if dtype.is_float() { number } else { number.round() }
            });
            out.copy_from_slice(Tensor::vector(numbers.collect()).cast(dtype)?.data());
        }
    }
    Ok(())
}

/// Writes the first array, with a part of each of its planes from the second.
pub(super) fn paste(output: &Output, [first, second]: [&Tensor; 2], part: Rect, out: &mut [u8]) {
    out.copy_from_slice(first.data());
    let inner = &first.shape()[output.height_axis(first.shape().len())..];
    let pixel = inner[2..].iter().product::<usize>() * first.dtype().size();
    let line = (inner[1] * pixel).max(1);
    let columns = part.left * pixel..(part.left + part.width) * pixel;
    let lines = out.chunks_exact_mut(line).zip(second.data().chunks_exact(line));
    for (number, (target, source)) in lines.enumerate() {
        if (part.top..part.top + part.height).contains(&(number % inner[0])) {
            target[columns.clone()].copy_from_slice(&source[columns.clone()]);
        }
    }
}

/// How a column's classes become a probability for each class.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SoftLabels {
    pub(crate) classes: usize,
    pub(crate) smoothing: f64,
}

impl SoftLabels {
    /// Smoothing is timm's: it spreads one class over all, and draws each of several towards 1/2.
    pub(crate) fn of(self, value: &Value) -> Result<Value> {
        let Self { classes, smoothing } = self;
        let Some(given) = value.as_tensor() else {
            return Err(Error::invalid("only a class can be mixed; query the rows that have one"));
        };
        if given.dtype().is_float() && given.shape() == [classes] {
            return given.cast(DType::F32).map(Value::Tensor);
        }
        let off = smoothing / if given.shape().is_empty() { classes as f64 } else { 2.0 };
        let mut shares = vec![off as f32; classes];
        for number in given.numbers() {
            let class = number.as_int().and_then(|class| usize::try_from(class).ok());
            let share = class.and_then(|class| shares.get_mut(class)).ok_or_else(|| {
                let (number, last) = (number.as_f64(), classes - 1);
                Error::invalid(format!("{number} is not a class from 0 to {last}"))
            })?;
            *share = (1.0 - smoothing + off) as f32;
        }
        Ok(shares.into())
    }
}
