//! libjpeg's exact inverse DCT, as two products with a matrix.

use std::{arch::x86_64::*, array};

use bytemuck::cast;

use crate::image::jpeg::baseline::ZIGZAG;

/// What each frequency adds to the first four samples, in 13 bits. The other four mirror them.
/// They are sums of the rounded constants of libjpeg's butterflies, and so give its very results.
const COSINES: [[i16; 8]; 4] = [
    [8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260],
    [8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436],
    [8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633],
    [8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363],
];

/// The frequencies in the order in which they are kept: each two are multiplied at once, and the
/// even ones, which mirror with no change of sign, come first.
const FREQUENCIES: [usize; 8] = [0, 2, 4, 6, 1, 3, 5, 7];

/// For each two frequencies, what they add to each of the eight samples.
const MATRIX: [[[i16; 2]; 8]; 4] = {
    let mut matrix = [[[0; 2]; 8]; 4];
    let mut at = 0;
    while at < 32 {
        let (kept, sample) = (at / 4, at % 4);
        let cosine = COSINES[sample][FREQUENCIES[kept]];
        matrix[kept / 2][sample][kept % 2] = cosine;
        matrix[kept / 2][7 - sample][kept % 2] = if kept < 4 { cosine } else { -cosine };
        at += 1;
    }
    matrix
};

/// Where each place in coded order is kept: two rows side by side, by [`FREQUENCIES`] both ways.
/// A place past the block is kept past it.
const SLOTS: [u8; 256] = {
    let mut slots = [64; 256];
    let mut place = 0;
    while place < 64 {
        let (row, column) = (ZIGZAG[place] / 8, ZIGZAG[place] % 8);
        let (row, column) = (row / 2 + row % 2 * 4, column / 2 + column % 2 * 4);
        slots[place] = row / 2 * 16 + column * 2 + row % 2;
        place += 1;
    }
    slots
};

/// The blocks of one component, one at a time.
#[repr(C, align(32))]
pub(super) struct Idct {
    /// Zero between blocks. Any byte can index it.
    coefficients: [i16; 256],
    steps: [i16; 64],
}

impl Idct {
    pub(super) fn new(quantiser: &[u8; 64]) -> Self {
        let mut steps = [0; 64];
        for (&slot, &step) in SLOTS.iter().zip(quantiser) {
            steps[usize::from(slot)] = step.into();
        }
        Self { coefficients: [0; _], steps }
    }

    #[inline(always)]
    pub(super) fn set(&mut self, place: u8, value: i16) {
        self.coefficients[usize::from(SLOTS[usize::from(place)])] = value;
    }

    /// The samples of the block that has been set. It is `None` if they are far out of any image's
    /// range, where libjpeg-turbo's sums overflow in ways of their own.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub(super) fn take(&mut self) -> Option<[[u8; 8]; 8]> {
        let zero = _mm256_setzero_si256();
        let mut rows = [zero; 4];
        let coefficients = self.coefficients.as_chunks_mut::<16>().0;
        for ((row, coefficients), &steps) in
            rows.iter_mut().zip(coefficients).zip(self.steps.as_chunks::<16>().0)
        {
            *row = _mm256_mullo_epi16(cast(*coefficients), cast(steps));
            *coefficients = [0; 16];
        }

        // Down the columns, which leaves each row beside its mirror image.
        let mut halves = [zero; 4];
        for (y, half) in halves.iter_mut().enumerate() {
            let term = |pair: usize| {
                _mm256_madd_epi16(rows[pair], _mm256_set1_epi32(cast(MATRIX[pair][y])))
            };
            let even =
                _mm256_add_epi32(_mm256_add_epi32(term(0), term(1)), _mm256_set1_epi32(1 << 10));
            let odd = _mm256_add_epi32(term(2), term(3));
            let upper = _mm256_srai_epi32::<11>(_mm256_add_epi32(even, odd));
            let lower = _mm256_srai_epi32::<11>(_mm256_sub_epi32(even, odd));
            *half = _mm256_packs_epi32(upper, lower);
        }
        let mut sizes = zero;
        for (&row, &half) in rows.iter().zip(&halves) {
            let both = _mm256_or_si256(_mm256_abs_epi16(row), _mm256_abs_epi16(half));
            sizes = _mm256_or_si256(sizes, both);
        }
        if _mm256_testz_si256(sizes, _mm256_set1_epi16(-8192)) == 0 {
            return None;
        }

        // Along the rows. The low half of a register has the even frequencies of two rows, and the
        // high half their odd ones, so each sums its part of the first four samples.
        let weights = |pair: usize| -> __m256i {
            cast(array::from_fn::<_, 8, _>(|at| MATRIX[pair + at / 4 * 2][at % 4]))
        };
        let (first, second) = (weights(0), weights(1));
        let mut samples = [zero; 4];
        for (&half, samples) in halves.iter().zip(&mut samples) {
            let sum =
                |a, b| _mm256_add_epi32(_mm256_madd_epi16(a, first), _mm256_madd_epi16(b, second));
            let upper = sum(_mm256_shuffle_epi32::<0x00>(half), _mm256_shuffle_epi32::<0x55>(half));
            let lower = sum(_mm256_shuffle_epi32::<0xAA>(half), _mm256_shuffle_epi32::<0xFF>(half));
            // The rounding, and mid-grey.
            let offset = _mm256_set1_epi32((1 << 17) + (128 << 18));
            let even = _mm256_add_epi32(_mm256_permute2x128_si256::<0x20>(upper, lower), offset);
            let odd = _mm256_permute2x128_si256::<0x31>(upper, lower);
            let left = _mm256_srai_epi32::<18>(_mm256_add_epi32(even, odd));
            let right = _mm256_srai_epi32::<18>(_mm256_sub_epi32(even, odd));
            *samples = _mm256_packs_epi32(left, right);
        }
        const UNMIRROR: [u8; 16] = [0, 1, 2, 3, 7, 6, 5, 4, 8, 9, 10, 11, 15, 14, 13, 12];
        let bytes = |a, b| -> [[u8; 8]; 4] {
            cast(_mm256_shuffle_epi8(_mm256_packus_epi16(a, b), cast([UNMIRROR; 2])))
        };
        let [row0, row1, row7, row6] = bytes(samples[0], samples[1]);
        let [row2, row3, row5, row4] = bytes(samples[2], samples[3]);
        Some([row0, row1, row2, row3, row4, row5, row6, row7])
    }
}
