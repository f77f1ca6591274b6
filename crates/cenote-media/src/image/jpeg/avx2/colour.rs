//! A row of luma and chroma as RGB, with libjpeg's interpolation and rounding.

use std::arch::x86_64::*;

use bytemuck::cast;

/// Gives each pixel of a row its chroma, less 128, from the nearest row of it and the next nearest.
///
/// Only so many `samples` of those are in the image. `sums` has room for a row and one more at each end.
#[target_feature(enable = "avx2")]
pub(super) fn spread(
    [near, far]: [&[u8]; 2],
    samples: usize,
    unit: [usize; 2],
    sums: &mut [i16],
    out: &mut [i16],
) {
    let rounding = match unit {
        [_, 1] => {
            return out.iter_mut().zip(near).for_each(|(out, &near)| *out = i16::from(near) - 128);
        }
        [1, _] => [4, 8],
        _ => [8, 7],
    };
    for ((sum, &near), &far) in sums[1..].iter_mut().zip(near).zip(far) {
        *sum = 3 * i16::from(near) + i16::from(far) - 4 * 128;
    }
    (sums[0], sums[samples + 1]) = (sums[1], sums[samples]);
    let neighbours = sums.iter().zip(&sums[1..]).zip(&sums[2..]);
    for (out, ((before, sum), after)) in out.as_chunks_mut().0.iter_mut().zip(neighbours) {
        *out = [(3 * sum + before + rounding[0]) >> 4, (3 * sum + after + rounding[1]) >> 4];
    }
}

/// Shuffles that make 24 bytes of RGB from 8 reds beside 8 greens, and from 8 blues.
const INTERLEAVE: [[[i8; 16]; 2]; 2] = {
    let mut shuffles = [[[-1; 16]; 2]; 2];
    let mut at = 0;
    while at < 24 {
        let (pixel, channel) = (at / 3, at % 3);
        shuffles[at / 16][channel / 2][at % 16] = (pixel + channel % 2 * 8) as i8;
        at += 1;
    }
    shuffles
};

/// JFIF's conversion of a multiple of 16 pixels. Each factor is a whole number and a fraction.
#[target_feature(enable = "avx2")]
pub(super) fn to_rgb(luma: &[u8], [blue, red]: [&[i16]; 2], out: &mut [u8]) {
    let chroma = blue.as_chunks::<16>().0.iter().zip(red.as_chunks::<16>().0);
    let pixels = luma.as_chunks::<16>().0.iter().zip(chroma);
    for (out, (&luma, (&blue, &red))) in out.as_chunks_mut::<48>().0.iter_mut().zip(pixels) {
        let (luma, blue, red) = (_mm256_cvtepu8_epi16(cast(luma)), cast(blue), cast(red));
        let add = |a, b| _mm256_add_epi16(a, b);
        let fraction = |chroma, factor| _mm256_mulhrs_epi16(chroma, _mm256_set1_epi16(factor));
        let of_both = |pairs| {
            let sum = _mm256_madd_epi16(pairs, _mm256_set1_epi32(cast([-22554i16, 18734])));
            _mm256_srai_epi32::<16>(_mm256_add_epi32(sum, _mm256_set1_epi32(1 << 15)))
        };
        let (low, high) = (_mm256_unpacklo_epi16(blue, red), _mm256_unpackhi_epi16(blue, red));
        let green =
            add(_mm256_sub_epi16(luma, red), _mm256_packs_epi32(of_both(low), of_both(high)));
        let red = add(add(luma, red), fraction(red, 13173));
        let blue = add(add(luma, add(blue, blue)), fraction(blue, -7471));

        let (red_green, blue) = (_mm256_packus_epi16(red, green), _mm256_packus_epi16(blue, blue));
        let interleave = |[first, second]: [[i8; 16]; 2]| -> [[u8; 16]; 2] {
            let first = _mm256_shuffle_epi8(red_green, cast([first; 2]));
            cast(_mm256_or_si256(first, _mm256_shuffle_epi8(blue, cast([second; 2]))))
        };
        let (starts, ends) = (interleave(INTERLEAVE[0]), interleave(INTERLEAVE[1]));
        for (half, out) in out.as_chunks_mut::<24>().0.iter_mut().enumerate() {
            out[..16].copy_from_slice(&starts[half]);
            out[16..].copy_from_slice(&ends[half][..8]);
        }
    }
}
