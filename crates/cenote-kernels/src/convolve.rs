//! The arithmetic of sharpening and blurring, which look at a pixel's neighbours.

use crate::{colour::mixed, number::part};

/// One byte of [`Colour::Sharpness`](crate::Colour::Sharpness), from the 3 × 3 of its channel.
#[inline(always)]
pub fn sharpened(around: [[u8; 3]; 3], factor: f32) -> u8 {
    mixed(smoothed(around), around[1][1], factor)
}

/// The mean of 3 × 3 bytes, in which the middle one counts five times.
#[inline(always)]
pub(crate) fn smoothed([above, beside, below]: [[u8; 3]; 3]) -> u8 {
    let sum =
        |[left, middle, right]: [u8; 3]| u16::from(left) + u16::from(middle) + u16::from(right);
    let weighted = sum(above) + sum(beside) + sum(below) + 4 * u16::from(beside[1]);
    ((weighted + 6) / 13) as u8
}

/// The weights of a blur in 65,536ths, one for the two pixels at each distance from the centre.
/// The centre counts as two pixels. Distances that hardly weigh are left out.
#[cfg(feature = "std")]
pub fn blur_weights(size: u32, sigma: f32) -> Vec<u16> {
    let sigma = f64::from(sigma);
    let reach = (size / 2).min((6.0 * sigma) as u32);
    let bell = |distance: u32| (-0.5 * (f64::from(distance) / sigma).powi(2)).exp();
    let mut heights: Vec<f64> = [0.5].into_iter().chain((1..=reach).map(bell)).collect();

    // All that is left out could move a byte by a quarter of a level at most.
    let mut spare = heights.iter().sum::<f64>() / 1024.0;
    while let Some(height) = heights.pop_if(|height| *height < spare) {
        spare -= height;
    }

    // Rounding the running sum keeps the total exact, so a flat image stays as it is.
    let total: f64 = heights.iter().sum();
    let mut sum = 0.0;
    let mut given = 0;
    let weight = |height: &f64| {
        sum += height;
        let weight = (32_768.0 * sum / total).round() as u16 - given;
        given += weight;
        weight
    };
    heights.iter().map(weight).collect()
}

/// Between its two passes a blur keeps this many bits below a level.
const FRACTION: u32 = 7;

/// What a sum starts from, which makes up for each of its terms being rounded down.
#[inline(always)]
pub(crate) fn bias(weights: &[u16]) -> u16 {
    (weights.len() / 2).min(127) as u16
}

/// A byte as the first pass takes it.
#[inline(always)]
pub(crate) fn widened(byte: u8) -> u16 {
    u16::from(byte) << FRACTION
}

/// What two numbers at the same distance add to a sum.
#[inline(always)]
pub(crate) fn term(before: u16, after: u16, weight: u16) -> u16 {
    part(before.wrapping_add(after), weight)
}

/// The byte for a sum of the second pass.
#[inline(always)]
pub(crate) fn level(sum: u16) -> u8 {
    ((sum + (1 << (FRACTION - 1))) >> FRACTION).min(255) as u8
}

/// The position that mirrors at both ends show at `at`. The outermost pixel is not repeated.
#[inline(always)]
pub(crate) fn reflected(at: isize, length: usize) -> usize {
    if (at as usize) < length {
        return at as usize;
    }
    let period = 2 * length.saturating_sub(1);
    let at = at.unsigned_abs().checked_rem(period).unwrap_or(0);
    at.min(period - at)
}

/// One byte of [`Colour::Blur`](crate::Colour::Blur). `read` takes a row and a column within
/// `size`, and gives the byte of the same channel.
#[inline(always)]
pub fn blurred(
    weights: &[u16],
    read: impl Fn(usize, usize) -> u8,
    [height, width]: [usize; 2],
    [row, column]: [usize; 2],
) -> u8 {
    let column_sum = |column: isize| {
        let column = reflected(column, width);
        let byte = |step: isize| read(reflected(row as isize + step, height), column);
        let mut sum = bias(weights);
        for (step, &weight) in (0..).zip(weights) {
            sum += term(widened(byte(-step)), widened(byte(step)), weight);
        }
        sum
    };
    let mut sum = bias(weights);
    for (step, &weight) in (0..).zip(weights) {
        sum += term(column_sum(column as isize - step), column_sum(column as isize + step), weight);
    }
    level(sum)
}
