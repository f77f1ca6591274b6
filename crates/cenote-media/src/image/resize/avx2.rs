//! The resize in AVX2. Every load and store goes through a checked slice.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{
    Passes, portable,
    taps::{HALF, PRECISION, Taps},
};
use crate::image::geometry::Pixels;

/// The proof that this processor has AVX2.
#[derive(Clone, Copy)]
pub(super) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        is_x86_feature_detected!("avx2").then_some(Self(()))
    }
}

#[allow(unsafe_code)]
impl Passes for Avx2 {
    fn blend(self, source: Pixels<'_>, down: &Taps, y: usize, out: &mut [u8]) {
        // SAFETY: it is safe code that needs only AVX2, which `self` proves.
        unsafe { blend(source, down, y, out) }
    }

    fn resample(self, from: [&[u8]; 2], across: &Taps, [first, second]: [&mut [u8]; 2]) {
        let to = [&mut *first, &mut *second];
        // SAFETY: as in `blend`.
        unsafe {
            match across.pairs {
                1 => resample::<1>(from, across, to),
                2 => resample::<2>(from, across, to),
                3 => resample::<3>(from, across, to),
                4 => resample::<4>(from, across, to),
                _ => resample::<0>(from, across, to),
            }
        }
        let done = across.runs.len() / 4 * 4;
        portable::resample(from[0], across, done, first);
        portable::resample(from[1], across, done, second);
    }
}

#[inline(always)]
fn load<T: bytemuck::AnyBitPattern>(bytes: &[u8], at: usize) -> T {
    bytemuck::pod_read_unaligned(&bytes[at..at + size_of::<T>()])
}

/// Four vectors of fixed-point sums as one of bytes.
#[inline]
#[target_feature(enable = "avx2")]
fn narrow([a, b, c, d]: [__m256i; 4]) -> __m256i {
    let whole = |sums| _mm256_srai_epi32::<PRECISION>(sums);
    let halves = (_mm256_packs_epi32(whole(a), whole(b)), _mm256_packs_epi32(whole(c), whole(d)));
    _mm256_packus_epi16(halves.0, halves.1)
}

#[target_feature(enable = "avx2")]
fn blend(source: Pixels<'_>, down: &Taps, y: usize, out: &mut [u8]) {
    let length = source.row(0).len();
    if length < 32 {
        return portable::blend(source, down, y, out);
    }
    let (rows, weights) = down.get(y);
    // After an odd number of taps the last weight is zero, and any row will do.
    let pair = |index: usize| {
        let first = rows.start + 2 * index;
        let both = [source.row(first), source.row((first + 1).min(rows.end - 1))];
        (both, _mm256_set1_epi32(cast(weights[index])))
    };
    let out = &mut out[..length];
    match weights.len() {
        1 => {
            let pairs = [pair(0)];
            blend_pairs(|| pairs.into_iter(), out);
        }
        2 => {
            let pairs = [pair(0), pair(1)];
            blend_pairs(|| pairs.into_iter(), out);
        }
        count => blend_pairs(|| (0..count).map(pair), out),
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn blend_pairs<'a, I>(pairs: impl Fn() -> I, out: &mut [u8])
where
    I: Iterator<Item = ([&'a [u8]; 2], __m256i)>,
{
    let (zero, last) = (_mm256_setzero_si256(), out.len() - 32);
    for block in 0..out.len().div_ceil(32) {
        // The last block overlaps the one before it.
        let at = (32 * block).min(last);
        let mut sums = [_mm256_set1_epi32(HALF); 4];
        for ([first, second], weights) in pairs() {
            let (first, second) = (load(first, at), load(second, at));
            let low = _mm256_unpacklo_epi8(first, second);
            let high = _mm256_unpackhi_epi8(first, second);
            let samples = [
                _mm256_unpacklo_epi8(low, zero),
                _mm256_unpackhi_epi8(low, zero),
                _mm256_unpacklo_epi8(high, zero),
                _mm256_unpackhi_epi8(high, zero),
            ];
            for (sum, samples) in sums.iter_mut().zip(samples) {
                *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(samples, weights));
            }
        }
        out[at..at + 32].copy_from_slice(&cast::<_, [u8; 32]>(narrow(sums)));
    }
}

/// Fills two output rows, one in each half of a register and four pixels at a time. `PAIRS` is
/// `across.pairs`, or 0 for any number.
#[target_feature(enable = "avx2")]
fn resample<const PAIRS: usize>(from: [&[u8]; 2], across: &Taps, to: [&mut [u8]; 2]) {
    // Shuffles: two neighbouring pixels as 16-bit pairs of red, green and blue; the next two pixels
    // likewise; and RGBX as RGB.
    const NEAR: [i8; 16] = [0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1];
    const FAR: [i8; 16] = [6, -1, 9, -1, 7, -1, 10, -1, 8, -1, 11, -1, -1, -1, -1, -1];
    const PACK: [i8; 16] = [0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1];

    let pairs = if PAIRS == 0 { across.pairs } else { PAIRS };
    let ([upper, lower], [first, second]) = (from, to);
    let lower = &lower[..upper.len()];
    let pixel = |start: usize, weights: &[[i16; 2]]| {
        let mut sum = _mm256_set1_epi32(HALF);
        for (index, weights) in weights.chunks(2).enumerate() {
            let at = 3 * start + 12 * index;
            let pixels = _mm256_set_m128i(load(lower, at), load(upper, at));
            for (&weights, shuffle) in weights.iter().zip([NEAR, FAR]) {
                let samples = _mm256_shuffle_epi8(pixels, cast([shuffle; 2]));
                let weights = _mm256_set1_epi32(cast(weights));
                sum = _mm256_add_epi32(sum, _mm256_madd_epi16(samples, weights));
            }
        }
        sum
    };
    let taps = across.runs.as_chunks::<4>().0.iter().zip(across.weights.chunks_exact(4 * pairs));
    let targets = first.as_chunks_mut::<12>().0.iter_mut().zip(second.as_chunks_mut::<12>().0);
    for ((runs, weights), (first, second)) in taps.zip(targets) {
        let mut sums = [_mm256_setzero_si256(); 4];
        for (x, sum) in sums.iter_mut().enumerate() {
            *sum = pixel(runs[x].start, &weights[x * pairs..][..pairs]);
        }
        let bytes: [u8; 32] = cast(_mm256_shuffle_epi8(narrow(sums), cast([PACK; 2])));
        first.copy_from_slice(&bytes[..12]);
        second.copy_from_slice(&bytes[16..28]);
    }
}
