//! Warps of whole images.

use super::loops::{BLOCK, vectorised};
use crate::{
    Filter, Warp,
    warp::{interpolated, nearest},
};

/// Writes every pixel of `out`.
pub fn warp(
    warp: &Warp,
    source: &[u8],
    source_size: [usize; 2],
    out: &mut [u8],
    out_size: [usize; 2],
) {
    match warp.filter {
        Filter::Nearest => {
            warp_nearest(warp.inverse, &warp.fill, source, source_size, out, out_size)
        }
        Filter::Bilinear => interpolate::<2>(warp, source, source_size, out, out_size),
        Filter::Bicubic => interpolate::<4>(warp, source, source_size, out, out_size),
    }
}

/// As [`warp`] with [`Filter::Nearest`], for pixels of as many bytes as `fill` has, such as a mask's.
pub fn warp_nearest(
    inverse: [f32; 6],
    fill: &[u8],
    source: &[u8],
    source_size: [usize; 2],
    out: &mut [u8],
    out_size: [usize; 2],
) {
    let size = checked(source, source_size, fill.len());
    checked(out, out_size, fill.len());
    if out.is_empty() {
        return;
    }
    let copy = match fill.len() {
        1 => copy_fixed::<1>,
        2 => copy_fixed::<2>,
        3 => copy_fixed::<3>,
        4 => copy_fixed::<4>,
        _ => copy_any,
    };
    let mut positions = [0; BLOCK];
    for (row, out) in (0..).zip(out.chunks_exact_mut(out_size[1] * fill.len())) {
        for (first, out) in (0..).step_by(BLOCK).zip(out.chunks_mut(BLOCK * fill.len())) {
            let positions = &mut positions[..out.len() / fill.len()];
            vectorised(
                #[inline(always)]
                || locate(inverse, size, [row, first], positions),
            );
            copy(source, positions, fill, out);
        }
    }
}

/// The size as the pixel functions take it.
fn checked(image: &[u8], [height, width]: [usize; 2], pixel_bytes: usize) -> [i32; 2] {
    assert_eq!(image.len(), height * width * pixel_bytes, "the image is not of its size");
    assert!(height.max(width).max(height * width) <= i32::MAX as usize, "the image is too large");
    [height as i32, width as i32]
}

/// Which pixel of the source each of a run shows. One that shows none gets a position past the end.
#[inline(always)]
fn locate(inverse: [f32; 6], size: [i32; 2], [row, first]: [i32; 2], positions: &mut [u32]) {
    for (at, position) in positions.iter_mut().enumerate() {
        let found = nearest(inverse, size, [row, first + at as i32]);
        *position = found.map_or(u32::MAX, |[row, column]| (row * size[1] + column) as u32);
    }
}

fn copy_fixed<const BYTES: usize>(source: &[u8], positions: &[u32], fill: &[u8], out: &mut [u8]) {
    let (source, fill) = (source.as_chunks::<BYTES>().0, &fill.as_chunks().0[0]);
    for (pixel, &position) in out.as_chunks_mut().0.iter_mut().zip(positions) {
        *pixel = *source.get(position as usize).unwrap_or(fill);
    }
}

fn copy_any(source: &[u8], positions: &[u32], fill: &[u8], out: &mut [u8]) {
    for (pixel, &position) in out.chunks_exact_mut(fill.len()).zip(positions) {
        pixel.copy_from_slice(
            source.chunks_exact(fill.len()).nth(position as usize).unwrap_or(fill),
        );
    }
}

fn interpolate<const TAPS: usize>(
    warp: &Warp,
    source: &[u8],
    source_size: [usize; 2],
    out: &mut [u8],
    out_size: [usize; 2],
) {
    let size = checked(source, source_size, 3);
    checked(out, out_size, 3);
    if out.is_empty() {
        return;
    }
    let pixels = source.as_chunks().0;
    let read = |row: i32, column: i32| pixels[(row * size[1] + column) as usize];
    for (row, out) in (0..).zip(out.as_chunks_mut().0.chunks_exact_mut(out_size[1])) {
        let one = |column: i32| interpolated::<TAPS>(warp, read, size, [row, column]);
        #[cfg(target_arch = "x86_64")]
        if super::warp_avx2::try_row::<TAPS>(warp, source, size, row, out, one) {
            continue;
        }
        for (column, pixel) in (0..).zip(out) {
            *pixel = one(column);
        }
    }
}
