//! The resize in plain Rust, which also finishes the edges for the SIMD kernel.

use super::{
    Passes,
    taps::{HALF, PRECISION, Taps},
};
use crate::image::geometry::Pixels;

#[derive(Clone, Copy)]
pub(super) struct Portable;

impl Passes for Portable {
    fn blend(self, source: Pixels<'_>, down: &Taps, y: usize, out: &mut [u8]) {
        blend(source, down, y, out);
    }

    fn resample(self, from: [&[u8]; 2], across: &Taps, to: [&mut [u8]; 2]) {
        from.into_iter().zip(to).for_each(|(from, to)| resample(from, across, 0, to));
    }
}

fn narrow(sum: i32) -> u8 {
    (sum >> PRECISION).clamp(0, 255) as u8
}

/// Blends the source rows of output row `y`, in pieces that the compiler vectorises.
pub(super) fn blend(source: Pixels<'_>, down: &Taps, y: usize, out: &mut [u8]) {
    const PIECE: usize = 256;
    let (rows, weights) = down.get(y);
    for (index, piece) in out[..source.row(0).len()].chunks_mut(PIECE).enumerate() {
        let mut sums = [HALF; PIECE];
        for (row, &weight) in rows.clone().zip(weights.as_flattened()) {
            for (sum, &sample) in sums.iter_mut().zip(&source.row(row)[index * PIECE..]) {
                *sum += i32::from(sample) * i32::from(weight);
            }
        }
        piece.iter_mut().zip(sums).for_each(|(sample, sum)| *sample = narrow(sum));
    }
}

/// Fills an output row from its pixel `first` on.
pub(super) fn resample(blended: &[u8], across: &Taps, first: usize, out: &mut [u8]) {
    let source = blended.as_chunks::<3>().0;
    for (x, pixel) in out.as_chunks_mut::<3>().0.iter_mut().enumerate().skip(first) {
        let (run, weights) = across.get(x);
        let mut sums = [HALF; 3];
        for (samples, &weight) in source[run].iter().zip(weights.as_flattened()) {
            for (sum, &sample) in sums.iter_mut().zip(samples) {
                *sum += i32::from(sample) * i32::from(weight);
            }
        }
        *pixel = sums.map(narrow);
    }
}
