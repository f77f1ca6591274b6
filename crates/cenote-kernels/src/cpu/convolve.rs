//! Sharpening and blurring, a row at a time.

use super::loops::vectorised;
use crate::convolve::{across, bias, down, level, reflected, sharpened};

/// Memory that one thread reuses from image to image.
#[derive(Debug, Default)]
pub struct Scratch {
    /// The image as it was.
    source: Vec<u8>,
    /// A row after the blur's first pass, with its reflections on both sides.
    columns: Vec<u16>,
    /// A row after the second pass.
    sums: Vec<u16>,
}

pub(super) fn sharpen(
    factor: f32,
    image: &mut [u8],
    [height, width]: [usize; 2],
    scratch: &mut Scratch,
) {
    if height < 3 || width < 3 {
        return;
    }
    image.clone_into(&mut scratch.source);
    let stride = 3 * width;
    for row in 1..height - 1 {
        let source = &scratch.source[(row - 1) * stride..];
        let out = &mut image[row * stride + 3..][..stride - 6];
        vectorised(
            #[inline(always)]
            move || sharpen_row(factor, source, stride, out),
        );
    }
}

#[inline(always)]
fn sharpen_row(factor: f32, source: &[u8], stride: usize, out: &mut [u8]) {
    let length = out.len();
    let shifted = |start: usize| {
        let run = |start: usize| &source[start..][..length];
        [run(start), run(start + 3), run(start + 6)]
    };
    let (above, beside, below) = (shifted(0), shifted(stride), shifted(2 * stride));
    for at in 0..length {
        let three = |runs: [&[u8]; 3]| [runs[0][at], runs[1][at], runs[2][at]];
        out[at] = sharpened([three(above), three(beside), three(below)], factor);
    }
}

/// Gives the bytes of [`crate::pixel::blurred`], but sums each column once.
pub(super) fn blur(
    weights: &[u16],
    image: &mut [u8],
    [height, width]: [usize; 2],
    scratch: &mut Scratch,
) {
    if weights.len() == 1 || image.is_empty() {
        return;
    }
    let Scratch { source, columns, sums } = scratch;
    let (stride, reach) = (3 * width, weights.len() - 1);
    image.clone_into(source);
    columns.resize(stride + 6 * reach, 0);
    sums.resize(stride, 0);
    vectorised(
        #[inline(always)]
        move || {
            for (row, out) in (0..).zip(image.chunks_exact_mut(stride)) {
                let line =
                    |step: isize| &source[reflected(row + step, height) * stride..][..stride];
                let middle = &mut columns[3 * reach..][..stride];
                middle.fill(bias(weights));
                for (step, &weight) in (0..).zip(weights) {
                    add_terms(middle, line(-step), line(step), |a, b| down(a, b, weight));
                }

                let pixels = columns.as_chunks_mut::<3>().0;
                for at in (0..reach).chain(reach + width..width + 2 * reach) {
                    pixels[at] = pixels[reach + reflected(at as isize - reach as isize, width)];
                }

                sums.fill(bias(weights));
                for (step, &weight) in weights.iter().enumerate() {
                    let (left, right) =
                        (&columns[3 * (reach - step)..], &columns[3 * (reach + step)..]);
                    add_terms(sums, left, right, |a, b| across(a, b, weight));
                }
                for (byte, &sum) in out.iter_mut().zip(&*sums) {
                    *byte = level(sum);
                }
            }
        },
    );
}

#[inline(always)]
fn add_terms<T: Copy>(sums: &mut [u16], first: &[T], second: &[T], term: impl Fn(T, T) -> u16) {
    for ((sum, &first), &second) in sums.iter_mut().zip(first).zip(second) {
        *sum += term(first, second);
    }
}
