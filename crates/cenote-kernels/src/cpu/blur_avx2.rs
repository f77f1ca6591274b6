//! A pass of a blur in AVX2. The compiler does not find its multiplication of 16 bits by itself.
#![allow(unsafe_code)]

use std::{arch::x86_64::*, mem::transmute};

use super::loops::LANES;
use crate::convolve::bias;

type Vectors = [__m256i; LANES / 16];

/// Does the work of `sum_terms` if this processor can. `out` is a whole number of [`LANES`].
pub(super) fn try_sum_terms(
    weights: &[u16],
    source: &[u16],
    starts: &[[usize; 2]],
    out: &mut [u16],
) -> bool {
    let is_able = is_x86_feature_detected!("avx2");
    if is_able {
        // SAFETY: the function needs only AVX2, which was just detected.
        unsafe { sum_terms(weights, source, starts, out) };
    }
    is_able
}

#[target_feature(enable = "avx2")]
fn sum_terms(weights: &[u16], source: &[u16], starts: &[[usize; 2]], out: &mut [u16]) {
    for (block, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
        let load = |start: usize| {
            let run = source[block * LANES + start..][..LANES].as_chunks().0[0];
            // SAFETY: both are the same number of bytes, of which any are valid.
            unsafe { transmute::<[u16; LANES], Vectors>(run) }
        };
        let mut sums: Vectors = [_mm256_set1_epi16(bias(weights) as i16); _];
        for (&weight, &[first, second]) in weights.iter().zip(starts) {
            let weight = _mm256_set1_epi16(weight as i16);
            for ((sum, first), second) in sums.iter_mut().zip(load(first)).zip(load(second)) {
                let term = _mm256_mulhi_epu16(_mm256_add_epi16(first, second), weight);
                *sum = _mm256_add_epi16(*sum, term);
            }
        }
        // SAFETY: as above.
        *out = unsafe { transmute::<Vectors, [u16; LANES]>(sums) };
    }
}
