//! The last steps for a sample, which change its values or the order of its axes.

use cenote_format::{DType, Error, Kind, Result, Shape, Tensor, Value, bf16, f16};

use super::{Closure, SampleInfo};
use crate::layout::Layout;

type Map = dyn Fn(Value, SampleInfo) -> Result<Value> + Send + Sync;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Finish {
    ToFloat,
    Normalize { mean: Vec<f32>, std: Vec<f32> },
    DType(DType),
    ChannelsFirst,
    Map(Closure<Map>),
}

impl Finish {
    /// What it makes of a layout. What a closure makes cannot be known, and is taken as no change.
    pub(crate) fn layout(&self, kind: Kind, Layout { dtype, mut shape }: Layout) -> Layout {
        let dtype = match *self {
            Self::ToFloat | Self::Normalize { .. } => DType::F32,
            Self::DType(dtype) => dtype,
            Self::ChannelsFirst => {
                let first = first_inner_axis(kind, &shape);
                if first < shape.len() {
                    shape[first..].rotate_right(1);
                }
                dtype
            }
            Self::Map(_) => dtype,
        };
        Layout { dtype, shape }
    }

    pub(crate) fn apply(&self, kind: Kind, value: Value, info: SampleInfo) -> Result<Value> {
        let array = match (self, value) {
            (Self::Map(map), value) => return (map.0)(value, info),
            (_, Value::Null) => return Ok(Value::Null),
            (_, Value::Sequence(items)) => {
                let items = items.into_iter().map(|item| self.apply(kind, item, info));
                return items.collect::<Result<_>>().map(Value::Sequence);
            }
            (_, Value::Tensor(array)) => array,
            _ => {
                return Err(Error::invalid(
                    "a closure must give an array to the transforms after it",
                ));
            }
        };
        let result = match self {
            Self::Normalize { mean, std } => normalized(kind, &array, mean, std),
            Self::DType(dtype) => cast(&array, *dtype),
            Self::ChannelsFirst => channels_first(kind, array),
            _ => Tensor::from_vec(array.shape(), floats(kind, &array)),
        };
        result.map(Value::Tensor)
    }
}

/// Whole numbers in pictures and sound are scaled from the range of their dtype.
fn floats(kind: Kind, array: &Tensor) -> Vec<f32> {
    let (dtype, data) = (array.dtype(), array.data());
    let full = match (kind, dtype) {
        (Kind::Audio, _) => return cenote_media::audio_floats(array),
        (_, DType::F32) => {
            return data.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x)).collect();
        }
        (Kind::Image | Kind::Video, DType::U8) => {
            return data.iter().map(|&byte| f32::from(byte) / 255.0).collect();
        }
        (Kind::Image | Kind::Video, _) if dtype.is_integer() => {
            let is_signed = matches!(dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64);
            2f64.powi(8 * dtype.size() as i32 - i32::from(is_signed)) - 1.0
        }
        _ => 1.0,
    };
    array.numbers().map(|number| (number.as_f64() / full) as f32).collect()
}

pub(super) fn are_fractions(means: &[f32]) -> bool {
    means.iter().all(|mean| *mean <= 1.0)
}

fn normalized(kind: Kind, array: &Tensor, mean: &[f32], std: &[f32]) -> Result<Tensor> {
    let channels = array.shape().last().copied().unwrap_or(1);
    if mean.len() != 1 && mean.len() != channels {
        return Err(Error::invalid(format!(
            "the sample has {channels} channels, and normalize has {} means; give it 1 or {channels}",
            mean.len()
        )));
    }
    if matches!(kind, Kind::Image | Kind::Video)
        && array.dtype().is_integer()
        && !are_fractions(mean)
    {
        return Err(Error::invalid(
            "normalize first scales pixels to 0 to 1, and has a mean above 1; divide its numbers by \
             255, or put dtype:float32 before it",
        ));
    }
    // The numbers are repeated, since a loop over three channels would not vectorise.
    let (mut numbers, [mean, std]) = (floats(kind, array), [mean, std].map(|own| own.repeat(64)));
    for run in numbers.chunks_mut(mean.len()) {
        for ((number, mean), std) in run.iter_mut().zip(&mean).zip(&std) {
            *number = (*number - mean) / std;
        }
    }
    Tensor::from_vec(array.shape(), numbers)
}

/// [`Tensor::cast`], with shortcuts for what images go through.
fn cast(array: &Tensor, dtype: DType) -> Result<Tensor> {
    let (shape, data) = (array.shape(), array.data());
    let floats = || data.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
    let all_fit = || floats().all(|float| float.abs() <= f16::MAX.to_f32_const());
    match (array.dtype(), dtype) {
        (DType::U8, DType::F32) => {
            Tensor::from_vec(shape, data.iter().map(|&byte| f32::from(byte)).collect())
        }
        (DType::U8, DType::I64) => {
            Tensor::from_vec(shape, data.iter().map(|&byte| i64::from(byte)).collect())
        }
        (DType::F32, DType::F16) if all_fit() => {
            Tensor::from_vec(shape, floats().map(f16::from_f32).collect())
        }
        (DType::F32, DType::BF16) if all_fit() => {
            Tensor::from_vec(shape, floats().map(bf16::from_f32).collect())
        }
        _ => array.cast(dtype),
    }
}

/// The axis that the channels move to: only a video has one outside them.
fn first_inner_axis(kind: Kind, shape: &[usize]) -> usize {
    usize::from(kind == Kind::Video && shape.len() > 1)
}

fn channels_first(kind: Kind, array: Tensor) -> Result<Tensor> {
    fn transpose<const SIZE: usize>(from: &[u8], to: &mut [u8], channels: usize) {
        let (from, to) = (from.as_chunks::<SIZE>().0, to.as_chunks_mut::<SIZE>().0);
        for (channel, plane) in to.chunks_exact_mut(from.len() / channels).enumerate() {
            for (target, pixel) in plane.iter_mut().zip(from.chunks_exact(channels)) {
                *target = pixel[channel];
            }
        }
    }
    let (dtype, data, from) = (array.dtype(), array.data(), array.shape());
    let layout = Layout { dtype, shape: Shape::from_slice(from) };
    let shape = Finish::ChannelsFirst.layout(kind, layout).shape;
    let channels = from.last().copied().unwrap_or(1);
    if data.is_empty() || channels == 1 {
        return Tensor::new(dtype, shape, data.clone());
    }
    let transpose = match dtype.size() {
        1 => transpose::<1>,
        2 => transpose::<2>,
        4 => transpose::<4>,
        _ => transpose::<8>,
    };
    let bytes = from[first_inner_axis(kind, from)..].iter().product::<usize>() * dtype.size();
    let mut out = vec![0; data.len()];
    for (from, to) in data.chunks_exact(bytes).zip(out.chunks_exact_mut(bytes)) {
        transpose(from, to, channels);
    }
    Tensor::new(dtype, shape, out)
}
