//! Bilinear and bicubic warps in AVX2, eight pixels at a time, with the bytes of `interpolated`.
#![allow(unsafe_code)]

use std::{arch::x86_64::*, mem::transmute};

use crate::{
    Warp,
    warp::{ROW_SHIFT, SUM_SHIFT, point, weights, window},
};

const BLOCK: usize = 32;
/// The bytes loaded from each row of a pixel's window.
const LOADED: usize = 16;
/// In place of an offset: the pixel is filled.
const OUTSIDE: i32 = -1;
/// In place of an offset: the window reaches over the source's edge.
const EDGE: i32 = -2;

/// Where the pixels of a block come from.
struct Windows {
    /// Of the first byte in the source.
    offsets: [i32; BLOCK],
    /// The weights of the first two columns, and of the next two, as pairs of 16 bits.
    across: [[i32; BLOCK]; 2],
    /// The same for rows.
    down: [[i32; BLOCK]; 2],
}

/// Warps a row if this processor can. `one` gives the pixel of a column at the source's edge.
pub(super) fn try_row<const TAPS: usize>(
    warp: &Warp,
    source: &[u8],
    size: [i32; 2],
    row: i32,
    out: &mut [[u8; 3]],
    one: impl Fn(i32) -> [u8; 3],
) -> bool {
    let window = (TAPS - 1) * 3 * size[1] as usize + LOADED;
    let is_able = is_x86_feature_detected!("avx2") && (window..1 << 31).contains(&source.len());
    if is_able {
        // SAFETY: the function needs only AVX2, which was just detected.
        unsafe { warp_row::<TAPS>(warp, source, size, row, out, one) };
    }
    is_able
}

#[target_feature(enable = "avx2")]
fn warp_row<const TAPS: usize>(
    warp: &Warp,
    source: &[u8],
    size: [i32; 2],
    row: i32,
    out: &mut [[u8; 3]],
    one: impl Fn(i32) -> [u8; 3],
) {
    let stride = 3 * size[1] as usize;
    let last = source.len().strict_sub((TAPS - 1) * stride + LOADED);
    let load = |offset: i32, row: usize| {
        let start = (offset as u32 as usize).min(last) + row.min(TAPS - 1) * stride;
        // SAFETY: `last` leaves room for all the rows of a window.
        unsafe { _mm_loadu_si128(source.as_ptr().add(start).cast()) }
    };
    let mut windows =
        Windows { offsets: [0; BLOCK], across: [[0; BLOCK]; 2], down: [[0; BLOCK]; 2] };
    let mut pixels = [[0; 3]; BLOCK];
    for (first, out) in (0..).step_by(BLOCK).zip(out.chunks_mut(BLOCK)) {
        locate::<TAPS>(warp.inverse, size, last as i32, [row, first], &mut windows);
        for (group, pixels) in pixels.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            *pixels = eight::<TAPS>(&windows, group, warp.fill, load);
        }
        if windows.offsets.iter().fold(false, |any, &offset| any | (offset == EDGE)) {
            for at in (0..out.len()).filter(|&at| windows.offsets[at] == EDGE) {
                pixels[at] = one(first + at as i32);
            }
        }
        match out.first_chunk_mut() {
            Some(whole) => *whole = pixels,
            None => out.copy_from_slice(&pixels[..out.len()]),
        }
    }
}

#[inline(never)]
#[target_feature(enable = "avx2")]
fn locate<const TAPS: usize>(
    inverse: [f32; 6],
    [height, width]: [i32; 2],
    last: i32,
    [row, first]: [i32; 2],
    windows: &mut Windows,
) {
    // In short loops, of which the processor overlaps more turns.
    let mut pasts = [[0; BLOCK]; 2];
    for (at, entry) in windows.offsets.iter_mut().enumerate() {
        let ([y, x], is_inside) = point(inverse, [height, width], [row, first + at as i32]);
        let (top, left);
        (top, pasts[0][at]) = window::<TAPS>(y);
        (left, pasts[1][at]) = window::<TAPS>(x);
        let offset = top.wrapping_mul(width).wrapping_add(left).wrapping_mul(3);
        let fits = |start: i32, length: i32| (start >= 0) & (start <= length - TAPS as i32);
        let is_whole = fits(top, height) & fits(left, width) & (offset <= last);
        let offset = if is_whole { offset } else { EDGE };
        *entry = if is_inside { offset } else { OUTSIDE };
    }
    for (pasts, pairs) in pasts.iter().zip([&mut windows.down, &mut windows.across]) {
        for (at, &past) in pasts.iter().enumerate() {
            let weights = weights::<TAPS>(past);
            for half in 0..TAPS / 2 {
                pairs[half][at] = weights[2 * half] & 0xffff | weights[2 * half + 1] << 16;
            }
        }
    }
}

#[inline(always)]
fn vector(numbers: [i32; 8]) -> __m256i {
    // SAFETY: both are 32 bytes, of which any are valid.
    unsafe { transmute(numbers) }
}

/// The same shuffle of bytes in each half of a register. A negative place gives 0.
#[inline]
#[target_feature(enable = "avx2")]
fn shuffled(bytes: __m256i, places: [i8; 16]) -> __m256i {
    // SAFETY: both are 32 bytes, of which any are valid.
    _mm256_shuffle_epi8(bytes, unsafe { transmute::<[[i8; 16]; 2], __m256i>([places; 2]) })
}

/// One group of eight pixels of a block. Those at an edge come out wrong.
#[inline]
#[target_feature(enable = "avx2")]
fn eight<const TAPS: usize>(
    windows: &Windows,
    group: usize,
    [red, green, blue]: [u8; 3],
    load: impl Fn(i32, usize) -> __m128i + Copy,
) -> [[u8; 3]; 8] {
    let of_group = |all: &[i32; BLOCK]| vector(all.as_chunks().0[group]);
    let is_outside = _mm256_cmpeq_epi32(of_group(&windows.offsets), _mm256_set1_epi32(OUTSIDE));
    let mut pixels = _mm256_set1_epi32(i32::from_le_bytes([red, green, blue, 0]));
    if _mm256_movemask_epi8(is_outside) != -1 {
        let offsets = &windows.offsets.as_chunks().0[group];
        let across = [of_group(&windows.across[0]), of_group(&windows.across[1])];
        let down = [of_group(&windows.down[0]), of_group(&windows.down[1])];
        let first = two::<TAPS, 0x00>(offsets, across, down, load);
        let second = two::<TAPS, 0x55>(offsets, across, down, load);
        let third = two::<TAPS, 0xaa>(offsets, across, down, load);
        let fourth = two::<TAPS, 0xff>(offsets, across, down, load);
        let inside = _mm256_packus_epi16(
            _mm256_packs_epi32(first, second),
            _mm256_packs_epi32(third, fourth),
        );
        pixels = _mm256_blendv_epi8(inside, pixels, is_outside);
    }
    let halves = shuffled(pixels, [0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1]);
    let packed = _mm256_permutevar8x32_epi32(halves, vector([0, 1, 2, 4, 5, 6, 3, 7]));
    // SAFETY: the register has 32 bytes, and any 24 are eight pixels.
    unsafe { std::mem::transmute_copy(&packed) }
}

/// The channels of two pixels that are four apart, one in each half of the register. `PICK` is the
/// first one's place in the group, in each of four pairs of bits.
#[inline]
#[target_feature(enable = "avx2")]
fn two<const TAPS: usize, const PICK: i32>(
    offsets: &[i32; 8],
    across: [__m256i; 2],
    down: [__m256i; 2],
    load: impl Fn(i32, usize) -> __m128i,
) -> __m256i {
    const COLUMNS: [[i8; 16]; 2] = [
        [0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1],
        [6, -1, 9, -1, 7, -1, 10, -1, 8, -1, 11, -1, -1, -1, -1, -1],
    ];
    let at = (PICK & 3) as usize;
    let weighed = |pairs, weights| _mm256_madd_epi16(pairs, _mm256_shuffle_epi32::<PICK>(weights));
    let row_sum = |row: usize| {
        let bytes = _mm256_set_m128i(load(offsets[at + 4], row), load(offsets[at], row));
        let mut sum = _mm256_setzero_si256();
        for half in 0..TAPS / 2 {
            sum = _mm256_add_epi32(sum, weighed(shuffled(bytes, COLUMNS[half]), across[half]));
        }
        sum
    };
    let mut sum = _mm256_set1_epi32(1 << (SUM_SHIFT - 1));
    for (half, &weights) in down.iter().enumerate().take(TAPS / 2) {
        let upper = _mm256_srai_epi32::<ROW_SHIFT>(row_sum(2 * half));
        let lower = _mm256_slli_epi32::<{ 16 - ROW_SHIFT }>(row_sum(2 * half + 1));
        sum = _mm256_add_epi32(sum, weighed(_mm256_blend_epi16::<0xaa>(upper, lower), weights));
    }
    _mm256_srai_epi32::<SUM_SHIFT>(sum)
}
