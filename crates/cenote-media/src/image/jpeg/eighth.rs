//! A baseline JPEG at an eighth of its sides, where a pixel is the mean of a block.
//!
//! That mean is the block's first coefficient, so the others are passed over. Only subsampled
//! chroma, whose block is more than one pixel, needs them.

use std::{
    array,
    f32::consts::{FRAC_1_SQRT_2, PI},
};

use super::{
    baseline::{Baseline, Component, ZIGZAG},
    grow,
};
use crate::image::{Rect, header::Header};

/// Decodes at least the first `rows` of the reduced image as RGB, and gives their rectangle.
pub(super) fn decode(
    file: &Baseline<'_>,
    header: &Header,
    rows: usize,
    buffer: &mut Vec<u8>,
) -> Option<Rect> {
    let [tall, wide] = file.unit;
    let width = header.width.div_ceil(8).next_multiple_of(wide);
    let covered = Rect::whole(rows.next_multiple_of(tall), width);
    let luma_weight = f32::from(file.luma.steps[0]) / 8.0;
    let chroma: Vec<_> =
        file.chroma.iter().map(|chroma| (chroma, weights(chroma, file.unit))).collect();

    let mut reader = file.reader()?;
    for band in grow(buffer, 3 * covered.area()).as_chunks_mut().0.chunks_exact_mut(tall * width) {
        for x in (0..width).step_by(wide) {
            reader.start_unit()?;
            let mut planes = [[0.0; 4]; 3];
            for down in 0..tall {
                for across in 0..wide {
                    planes[0][2 * down + across] =
                        luma_weight * f32::from(reader.skip(&file.luma)?);
                }
            }
            for (plane, (component, weights)) in planes[1..].iter_mut().zip(&chroma) {
                let mut add = |place: u8, value: i16| {
                    let weights = weights[usize::from(place % 64)];
                    *plane = array::from_fn(|at| plane[at] + weights[at] * f32::from(value));
                };
                if wide == 1 {
                    add(0, reader.skip(component)?);
                } else {
                    reader.read(component, add)?;
                }
            }
            let pixels = to_rgb(planes);
            for down in 0..tall {
                for across in 0..wide {
                    let [red, green, blue, _] = pixels[2 * down + across].to_le_bytes();
                    band[down * width + x + across] = [red, green, blue];
                }
            }
        }
    }
    reader.is_sound().then_some(covered)
}

/// What each coefficient adds to the 2 × 2 pixels of a block that covers a `unit`.
fn weights(component: &Component<'_>, unit: [usize; 2]) -> [[f32; 4]; 64] {
    let [down, across] = unit.map(cosine_means);
    array::from_fn(|place| {
        let (row, column) = (usize::from(ZIGZAG[place] / 8), usize::from(ZIGZAG[place] % 8));
        let step = f32::from(component.steps[place]);
        array::from_fn(|pixel| step * down[row][pixel / 2] * across[column][pixel % 2])
    })
}

/// The mean of each of the DCT's cosines over the two halves of a block, or twice over all of it.
fn cosine_means(parts: usize) -> [[f32; 2]; 8] {
    let length = 8 / parts;
    array::from_fn(|frequency| {
        let scale = if frequency == 0 { FRAC_1_SQRT_2 / 2.0 } else { 0.5 };
        let cosine = |at: usize| (((2 * at + 1) * frequency) as f32 * PI / 16.0).cos();
        [0..length, 8 - length..8].map(|part| scale * part.map(cosine).sum::<f32>() / length as f32)
    })
}

/// JFIF's conversion, with red in the lowest byte.
#[inline(always)]
fn to_rgb([luma, blue, red]: [[f32; 4]; 3]) -> [u32; 4] {
    // Adding 2^23 rounds a float into its lowest bits, which vectorises where a cast does not.
    let byte = |value: f32| (value.clamp(-128.0, 127.0) + 8_388_736.0).to_bits() & 255;
    array::from_fn(|at| {
        let (luma, blue, red) = (luma[at], blue[at], red[at]);
        let green = luma - 0.344_136 * blue - 0.714_136 * red;
        byte(luma + 1.402 * red) | byte(green) << 8 | byte(luma + 1.772 * blue) << 16
    })
}
