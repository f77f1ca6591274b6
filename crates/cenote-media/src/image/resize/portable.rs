//! The resize in plain Rust, which also finishes the edges for the SIMD kernel.

use super::{
    Resizer,
    taps::{HALF, PRECISION, Taps},
};
use crate::image::geometry::Pixels;

pub(super) fn run(resizer: &mut Resizer, source: Pixels<'_>, out: &mut [u8]) {
    let Resizer { down, across, blended: [blended, _] } = resizer;
    for (y, row) in out.chunks_exact_mut(3 * across.runs.len()).enumerate() {
        blend(source, down, y, blended);
        resample(blended, across, 0, row);
    }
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
        piece.iter_mut().zip(&sums).for_each(|(sample, sum)| *sample = (sum >> PRECISION) as u8);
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
        *pixel = sums.map(|sum| (sum >> PRECISION) as u8);
    }
}
