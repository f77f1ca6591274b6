//! A [`Recipe`] for arrays that keep their dtype and channels: masks, and deep or many-band images.

use std::ops::Range;

use cenote_format::{DType, Element, Error, Number, Result, Tensor, bf16, f16};

use super::{Filter, Recipe, Rect, filter::Kernel};

/// The first source position that an output reads, and the weights from there on.
type Taps = Vec<(usize, Vec<f64>)>;

impl Recipe {
    /// Follows the recipe for an array of height × width, or height × width × channels.
    ///
    /// `out` takes the window, in the array's own dtype and channels. Booleans are never blended.
    pub fn apply(&self, image: &Tensor, out: &mut [u8]) -> Result<()> {
        let (whole, channels) = match *image.shape() {
            [height, width] => (Rect::whole(height, width), 1),
            [height, width, channels] => (Rect::whole(height, width), channels),
            ref shape => return Err(Error::invalid(format!("{shape:?} is not an image's shape"))),
        };
        let (resized, crop) = (Rect::whole(self.height, self.width), self.crop);
        let (window, pixel) = (self.window.unwrap_or(resized), channels * image.dtype().size());
        crop.check_within(whole, "crop", "image")?;
        window.check_within(resized, "window", "resized crop")?;
        if crop.area() == 0 || window.area().checked_mul(pixel) != Some(out.len()) {
            return Err(Error::invalid(format!(
                "the crop {crop} does not give {} bytes",
                out.len()
            )));
        } else if out.is_empty() {
            return Ok(());
        }

        let is_copy = (crop.height, crop.width) == (self.height, self.width);
        let blends = self.filter != Filter::Nearest && image.dtype() != DType::Bool && !is_copy;
        let filter = if blends { self.filter } else { Filter::Nearest };
        let mut down = taps(filter, crop.rows(), self.height, window.rows());
        let mut across = taps(filter, crop.columns(), self.width, window.columns());
        if self.flip_vertical {
            down.reverse();
        }
        if self.flip {
            across.reverse();
        }
        let source = Source { data: image.data(), row_bytes: whole.width * pixel, channels };
        let run = match image.dtype() {
            _ if !blends => {
                source.pick(&down, &across, pixel, out);
                return Ok(());
            }
            DType::Bool | DType::U8 => blend::<u8>,
            DType::U16 => blend::<u16>,
            DType::U32 => blend::<u32>,
            DType::U64 => blend::<u64>,
            DType::I8 => blend::<i8>,
            DType::I16 => blend::<i16>,
            DType::I32 => blend::<i32>,
            DType::I64 => blend::<i64>,
            DType::F16 => blend::<f16>,
            DType::BF16 => blend::<bf16>,
            DType::F32 => blend::<f32>,
            DType::F64 => blend::<f64>,
            other => return Err(Error::unsupported(format!("cannot resize an image of {other}"))),
        };
        run(&source, &down, &across, out)
    }
}

struct Source<'a> {
    data: &'a [u8],
    row_bytes: usize,
    channels: usize,
}

impl Source<'_> {
    fn row(&self, y: usize) -> &[u8] {
        &self.data[y * self.row_bytes..][..self.row_bytes]
    }

    fn pick(&self, down: &Taps, across: &Taps, pixel: usize, out: &mut [u8]) {
        let columns: Vec<usize> = across.iter().map(|(x, _)| x * pixel).collect();
        let is_run = columns.windows(2).all(|pair| pair[0] + pixel == pair[1]);
        for (target, (y, _)) in out.chunks_exact_mut(across.len() * pixel).zip(down) {
            let row = self.row(*y);
            if is_run {
                target.copy_from_slice(&row[columns[0]..][..target.len()]);
            } else if row[1..] == row[..row.len() - 1] {
                // Most rows of an object's mask are empty.
                target.fill(row[0]);
            } else if pixel == 1 {
                target.iter_mut().zip(&columns).for_each(|(target, &x)| *target = row[x]);
            } else {
                for (target, &x) in target.chunks_exact_mut(pixel).zip(&columns) {
                    target.copy_from_slice(&row[x..][..pixel]);
                }
            }
        }
    }
}

fn blend<T: Element>(
    source: &Source<'_>,
    down: &Taps,
    across: &Taps,
    out: &mut [u8],
) -> Result<()> {
    let (channels, size) = (source.channels, size_of::<T>());
    let left = across.iter().map(|(first, _)| *first).min().unwrap_or(0);
    let right = across.iter().map(|(first, weights)| first + weights.len()).max().unwrap_or(0);
    let (least, most) = limits(T::DTYPE);
    let mut blended = vec![0.0; (right - left) * channels];
    for (target, (top, weights)) in out.chunks_exact_mut(across.len() * channels * size).zip(down) {
        blended.fill(0.0);
        for (y, weight) in (*top..).zip(weights) {
            let row = source.row(y)[left * channels * size..].chunks_exact(size);
            for (sum, element) in blended.iter_mut().zip(row) {
                *sum += T::read(element).to_number().as_f64() * weight;
            }
        }
        for (pixel, (first, weights)) in target.chunks_exact_mut(channels * size).zip(across) {
            for (channel, target) in pixel.chunks_exact_mut(size).enumerate() {
                let column =
                    blended[(first - left) * channels + channel..].iter().step_by(channels);
                let sum: f64 = column.zip(weights).map(|(value, weight)| value * weight).sum();
                let number = if T::DTYPE.is_float() {
                    Number::Float(sum)
                } else {
                    Number::Int((sum.round() as i128).clamp(least, most))
                };
                let misfit = || Error::invalid(format!("{number} does not fit {}", T::DTYPE));
                let element = T::from_number(number).ok_or_else(misfit)?;
                target.copy_from_slice(bytemuck::bytes_of(&element));
            }
        }
    }
    Ok(())
}

/// The range of an integer dtype, which the bicubic filter may overshoot.
fn limits(dtype: DType) -> (i128, i128) {
    let values = 1 << (8 * dtype.size());
    let is_signed = matches!(dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64);
    let least = if is_signed { -values / 2 } else { 0 };
    (least, least + values - 1)
}

fn taps(filter: Filter, source: Range<usize>, length: usize, kept: Range<usize>) -> Taps {
    let kernel = Kernel::new(filter, source.len(), length);
    let taps = |output| {
        let run = kernel.run(output);
        let first = source.start + run.start;
        if filter == Filter::Nearest {
            return (first, Vec::new());
        }
        let total: f64 = kernel.heights(output, run.clone()).sum();
        (first, kernel.heights(output, run).map(|height| height / total).collect())
    };
    kept.map(taps).collect()
}
