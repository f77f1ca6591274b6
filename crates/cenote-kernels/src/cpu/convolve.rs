//! Sharpening and blurring of whole images.

use super::loops::{LANES, vectorised};
use crate::{
    colour::mixed,
    convolve::{bias, level, reflected, smoothed, term, widened},
};

/// Memory that one thread reuses from image to image.
#[derive(Debug, Default)]
pub struct Scratch {
    /// The smoothed image, for sharpening.
    smooth: Vec<u8>,
    /// The rows of the source that a blur can still reach, in a ring.
    rows: Vec<u16>,
    /// A row after the blur's first pass, with its reflections on both sides.
    columns: Vec<u16>,
    /// A row after the second pass.
    sums: Vec<u16>,
}

/// Gives the bytes of [`crate::pixel::sharpened`].
pub(super) fn sharpen(
    factor: f32,
    image: &mut [u8],
    [height, width]: [usize; 2],
    scratch: &mut Scratch,
) {
    if height < 3 || width < 3 {
        return;
    }
    // The image is taken as one long row, from the second pixel of its second row.
    let stride = 3 * width;
    let length = image.len() - 2 * (stride + 3);
    scratch.smooth.resize(length, 0);
    let smooth = &mut scratch.smooth[..];
    vectorised(
        #[inline(always)]
        || smooth_run(image, stride, smooth),
    );

    // A pixel that is mixed with itself stays, as those at the ends of rows must.
    let inner = &mut image[stride + 3..][..length];
    for ends in (stride - 6..length).step_by(stride) {
        smooth[ends..ends + 6].copy_from_slice(&inner[ends..ends + 6]);
    }
    vectorised(
        #[inline(always)]
        move || {
            for (byte, &base) in inner.iter_mut().zip(&*smooth) {
                *byte = mixed(base, *byte, factor);
            }
        },
    );
}

#[inline(always)]
fn smooth_run(source: &[u8], stride: usize, out: &mut [u8]) {
    let length = out.len();
    let shifted = |start: usize| {
        let run = |start: usize| &source[start..][..length];
        [run(start), run(start + 3), run(start + 6)]
    };
    let (above, beside, below) = (shifted(0), shifted(stride), shifted(2 * stride));
    for at in 0..length {
        let three = |runs: [&[u8]; 3]| [runs[0][at], runs[1][at], runs[2][at]];
        out[at] = smoothed([three(above), three(beside), three(below)]);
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
    let Scratch { rows, columns, sums, .. } = scratch;
    let (stride, reach) = (3 * width, weights.len() - 1);
    let padded = stride.next_multiple_of(LANES);
    let ring = height.min(2 * reach + 1).next_power_of_two();
    let start_of = |row: usize| (row & (ring - 1)) * padded;
    rows.resize(ring * padded, 0);
    columns.resize(padded + 6 * reach, 0);
    sums.resize(padded, 0);
    let across: Vec<_> = (0..=reach).map(|step| [3 * (reach - step), 3 * (reach + step)]).collect();
    let mut down = across.clone();
    let mut unread = 0;
    vectorised(
        #[inline(always)]
        || {
            for row in 0..height {
                while unread < height.min(row + reach + 1) {
                    let bytes = &image[unread * stride..][..stride];
                    for (wide, &byte) in rows[start_of(unread)..].iter_mut().zip(bytes) {
                        *wide = widened(byte);
                    }
                    unread += 1;
                }
                for (step, starts) in (0..).zip(&mut down) {
                    let start = |step: isize| start_of(reflected(row as isize + step, height));
                    *starts = [start(-step), start(step)];
                }
                sum_terms(weights, rows, &down, &mut columns[3 * reach..][..padded]);

                let pixels = columns.as_chunks_mut::<3>().0;
                for at in (0..reach).chain(reach + width..width + 2 * reach) {
                    pixels[at] = pixels[reach + reflected(at as isize - reach as isize, width)];
                }
                sum_terms(weights, columns, &across, sums);
                for (byte, &sum) in image[row * stride..][..stride].iter_mut().zip(&*sums) {
                    *byte = level(sum);
                }
            }
        },
    );
}

/// One pass of a blur. `starts` has, for each weight, where its two runs begin in `source`.
#[inline(always)]
fn sum_terms(weights: &[u16], source: &[u16], starts: &[[usize; 2]], out: &mut [u16]) {
    #[cfg(target_arch = "x86_64")]
    if super::blur_avx2::try_sum_terms(weights, source, starts, out) {
        return;
    }
    sum_terms_portably(weights, source, starts, out);
}

#[inline(always)]
fn sum_terms_portably(weights: &[u16], source: &[u16], starts: &[[usize; 2]], out: &mut [u16]) {
    out.fill(bias(weights));
    for (&weight, &[first, second]) in weights.iter().zip(starts) {
        for ((sum, &first), &second) in out.iter_mut().zip(&source[first..]).zip(&source[second..])
        {
            *sum = sum.wrapping_add(term(first, second, weight));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_processor_sums_alike() {
        let source: Vec<u16> = (0..500_u32).map(|at| (at * at * 7919 % 32_768) as u16).collect();
        let (weights, starts) = ([20_000, 12_000, 768], [[6, 6], [3, 9], [0, 301]]);
        let (mut fast, mut portable) = ([1; 2 * LANES], [2; 2 * LANES]);
        sum_terms(&weights, &source, &starts, &mut fast);
        sum_terms_portably(&weights, &source, &starts, &mut portable);
        assert_eq!(fast, portable);
    }
}
