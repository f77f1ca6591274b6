//! Affine warps, and the arithmetic of one of their pixels.

use crate::number::whole;

/// How a point between pixels gets its colour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Filter {
    /// From the pixel that it lies in.
    Nearest,
    /// From the 2 × 2 pixels around it.
    #[default]
    Bilinear,
    /// From the 4 × 4 pixels around it.
    Bicubic,
}

/// An affine change of geometry. It does not smooth what it shrinks.
///
/// It is within 1 level of Pillow's `Image.transform`, and so of torchvision and timm on Pillow's
/// images. A point within a rounding error of a pixel's edge may fall on the other side of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Warp {
    /// `[a, b, c, d, e, f]`: the result at `(x, y)` shows the source at `(ax + by + c, dx + ey + f)`.
    /// In both, the first pixel reaches from 0 to 1, and has its centre at 0.5.
    pub inverse: [f32; 6],
    /// Where it reaches over the source's edge, it sees the outermost pixels repeated.
    pub filter: Filter,
    /// The colour of each pixel whose centre is outside the source.
    pub fill: [u8; 3],
}

/// A weight of 1 has this many bits below it.
const PRECISION: i32 = 14;
const ONE: i32 = 1 << PRECISION;
/// The bits dropped from a row's sum, so that it fits in 16.
pub(crate) const ROW_SHIFT: i32 = 8;
/// The bits below a level in the sum of the rows.
pub(crate) const SUM_SHIFT: i32 = 2 * PRECISION - ROW_SHIFT;

/// The `[y, x]` that a pixel of the result shows, and whether that is within the source.
#[inline(always)]
pub(crate) fn point(
    [a, b, c, d, e, f]: [f32; 6],
    [height, width]: [i32; 2],
    [row, column]: [i32; 2],
) -> ([f32; 2], bool) {
    let (across, down) = (column as f32 + 0.5, row as f32 + 0.5);
    let x = a * across + (b * down + c);
    let y = d * across + (e * down + f);
    ([y, x], (x >= 0.0) & (x < width as f32) & (y >= 0.0) & (y < height as f32))
}

/// The first of the `TAPS` pixels around a coordinate, and how far it is past a pixel's centre.
#[inline(always)]
pub(crate) fn window<const TAPS: usize>(coordinate: f32) -> (i32, i32) {
    let next = whole::<{ 1 << 30 }>(coordinate + 0.5);
    (next - TAPS as i32 / 2, whole::<ONE>((coordinate + 0.5 - next as f32) * ONE as f32))
}

/// The weights of a window's pixels, which add up to exactly 1.
#[inline(always)]
pub(crate) fn weights<const TAPS: usize>(past: i32) -> [i32; 4] {
    let short = ONE - past;
    if TAPS == 2 {
        return [short, past, 0, 0];
    }
    // Keys' cubic with a = -1, which Pillow warps with.
    let both = (past * short) >> PRECISION;
    let before = (both * short) >> PRECISION;
    let after = both - before;
    [-before, short + before, past + after, -after]
}

/// The `[row, column]` of the source under a pixel of the result, if there is one.
#[inline(always)]
pub fn nearest(inverse: [f32; 6], source_size: [i32; 2], at: [i32; 2]) -> Option<[i32; 2]> {
    let ([y, x], is_inside) = point(inverse, source_size, at);
    is_inside.then_some([whole::<{ 1 << 30 }>(y), whole::<{ 1 << 30 }>(x)])
}

/// The pixel of the result at `[row, column]`. `read` takes a row and a column within the source.
#[inline(always)]
pub fn warped(
    warp: &Warp,
    read: impl Fn(i32, i32) -> [u8; 3],
    source_size: [i32; 2],
    at: [i32; 2],
) -> [u8; 3] {
    match warp.filter {
        Filter::Nearest => match nearest(warp.inverse, source_size, at) {
            Some([row, column]) => read(row, column),
            None => warp.fill,
        },
        Filter::Bilinear => interpolated::<2>(warp, read, source_size, at),
        Filter::Bicubic => interpolated::<4>(warp, read, source_size, at),
    }
}

#[inline(always)]
pub(crate) fn interpolated<const TAPS: usize>(
    warp: &Warp,
    read: impl Fn(i32, i32) -> [u8; 3],
    [height, width]: [i32; 2],
    at: [i32; 2],
) -> [u8; 3] {
    let ([y, x], is_inside) = point(warp.inverse, [height, width], at);
    if !is_inside {
        return warp.fill;
    }
    let (top, below) = window::<TAPS>(y);
    let (left, beside) = window::<TAPS>(x);
    let (down, across) = (weights::<TAPS>(below), weights::<TAPS>(beside));
    let mut sums = [1 << (SUM_SHIFT - 1); 3];
    for (row, row_weight) in down.iter().enumerate().take(TAPS) {
        let row = (top + row as i32).min(height - 1).max(0);
        let mut row_sums = [0; 3];
        for (column, weight) in across.iter().enumerate().take(TAPS) {
            let pixel = read(row, (left + column as i32).min(width - 1).max(0));
            for channel in 0..3 {
                row_sums[channel] += weight * i32::from(pixel[channel]);
            }
        }
        for channel in 0..3 {
            sums[channel] += row_weight * (row_sums[channel] >> ROW_SHIFT);
        }
    }
    let level = |sum: i32| (sum >> SUM_SHIFT).clamp(0, 255) as u8;
    [level(sums[0]), level(sums[1]), level(sums[2])]
}
