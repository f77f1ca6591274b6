//! A region of a baseline JPEG, with the very bytes that libjpeg-turbo gives.
//!
//! It passes over the blocks outside the region, and goes down the others a band of units at a time.

mod colour;
mod idct;

use std::ops::Range;

use self::idct::Idct;
use super::{
    baseline::{Baseline, Component, Reader},
    grow,
};
use crate::image::{Rect, header::Header};

/// In a smaller image, making the tables would take longer than they save.
pub(super) const LEAST_PIXELS: usize = 200 * 200;
/// libjpeg does not interpolate the chroma of a narrower image.
const NARROWEST: usize = 5;

/// Decodes a rectangle that holds the wanted one as RGB, if this processor and this file suit.
/// Its other pixels are of no use, and it may reach past the image.
#[allow(unsafe_code)]
pub(super) fn decode(
    file: &[u8],
    header: &Header,
    wanted: Rect,
    buffer: &mut Vec<u8>,
) -> Option<Rect> {
    if !is_x86_feature_detected!("avx2")
        || !is_x86_feature_detected!("bmi2")
        || header.width < NARROWEST
    {
        return None;
    }
    // SAFETY: `run` is safe code that needs only what was just detected.
    unsafe { run(&Baseline::open(file)?, header, wanted, buffer) }
}

/// The latest two bands of one component.
struct Plane {
    samples: Vec<u8>,
    /// A power of two.
    rows: usize,
    stride: usize,
}

impl Plane {
    /// Mid-grey, which is what the chroma of a grey file stays.
    fn new(band: usize, stride: usize) -> Self {
        Self { samples: vec![128; 2 * band * stride], rows: 2 * band, stride }
    }

    /// `y` counts from the top of the image.
    #[inline]
    fn start(&self, y: usize) -> usize {
        (y & (self.rows - 1)) * self.stride
    }

    #[inline]
    fn row(&self, y: usize) -> &[u8] {
        &self.samples[self.start(y)..][..self.stride]
    }

    #[inline(always)]
    fn put(&mut self, y: usize, x: usize, block: [[u8; 8]; 8]) {
        let start = self.start(y) + x;
        for (index, row) in block.iter().enumerate() {
            self.samples[start + index * self.stride..][..8].copy_from_slice(row);
        }
    }
}

/// The units, of so many blocks, that some of `all` pixels depend on. Chroma that is spread over
/// two blocks is interpolated from its neighbours.
fn units(pixels: Range<usize>, blocks: usize, all: usize) -> Range<usize> {
    let (margin, side) = (blocks - 1, 8 * blocks);
    pixels.start.saturating_sub(margin) / side..(pixels.end + margin).min(all).div_ceil(side)
}

#[target_feature(enable = "avx2,bmi2")]
fn run(file: &Baseline<'_>, header: &Header, wanted: Rect, buffer: &mut Vec<u8>) -> Option<Rect> {
    let [tall, wide] = file.unit;
    let bands = units(wanted.rows(), tall, header.height);
    let columns = units(wanted.columns(), wide, header.width);
    let width = (8 * wide * columns.len()).next_multiple_of(16);
    let covered = Rect { left: 8 * wide * columns.start, width, ..wanted };
    let mut rows =
        wanted.rows().zip(grow(buffer, 3 * covered.area()).chunks_exact_mut(3 * width)).peekable();

    let mut luma = (Idct::new(file.luma.steps), Plane::new(8 * tall, width));
    let mut chroma = [0, 1].map(|index| {
        let component = file.chroma.get(index).unwrap_or(&file.luma);
        (Idct::new(component.steps), Plane::new(8, width / wide))
    });
    let last_row = (header.height - 1) / tall;
    let samples = (header.width - covered.left).min(width).div_ceil(wide);
    let (mut sums, mut spread) = (vec![0; width / 2 + 2], [vec![0; width], vec![0; width]]);

    let mut reader = file.reader()?;
    for band in 0..bands.end {
        for column in 0..header.width.div_ceil(8 * wide) {
            reader.start_unit()?;
            if band < bands.start || !columns.contains(&column) {
                skip_unit(&mut reader, file)?;
                continue;
            }
            let (y, x) = (8 * band, 8 * (column - columns.start));
            for down in 0..tall {
                for across in 0..wide {
                    block(
                        &mut reader,
                        &file.luma,
                        &mut luma,
                        y * tall + 8 * down,
                        x * wide + 8 * across,
                    )?;
                }
            }
            for (component, target) in file.chroma.iter().zip(&mut chroma) {
                block(&mut reader, component, target, y, x)?;
            }
        }
        // A band's last row needs the chroma of the next.
        let ready = if band + 1 == bands.end { usize::MAX } else { 8 * tall * (band + 1) - 1 };
        while let Some((y, out)) = rows.next_if(|(y, _)| *y < ready) {
            let near = y / tall;
            let far = match (tall, y % 2) {
                (1, _) => near,
                (_, 0) => near.saturating_sub(1),
                _ => last_row.min(near + 1),
            };
            for ((_, plane), spread) in chroma.iter().zip(&mut spread) {
                colour::spread(
                    [plane.row(near), plane.row(far)],
                    samples,
                    file.unit,
                    &mut sums,
                    spread,
                );
            }
            colour::to_rgb(luma.1.row(y), [&spread[0], &spread[1]], out);
        }
    }
    reader.is_sound().then_some(covered)
}

/// This and [`skip_unit`] stand apart so that their loops have the registers to themselves.
#[inline(never)]
#[target_feature(enable = "avx2,bmi2")]
fn block(
    reader: &mut Reader<'_>,
    component: &Component<'_>,
    (idct, plane): &mut (Idct, Plane),
    y: usize,
    x: usize,
) -> Option<()> {
    reader.read(component, |place, value| idct.set(place, value))?;
    plane.put(y, x, idct.take()?);
    Some(())
}

#[inline(never)]
#[target_feature(enable = "avx2,bmi2")]
fn skip_unit(reader: &mut Reader<'_>, file: &Baseline<'_>) -> Option<()> {
    for _ in 0..file.unit[0] * file.unit[1] {
        reader.skip(&file.luma)?;
    }
    for component in &file.chroma {
        reader.skip(component)?;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use jpeg_encoder::{ColorType, Encoder, SamplingFactor::*};
    use rand::prelude::*;

    use super::*;
    use crate::image::{
        geometry::{Pixels, Turn},
        jpeg::{self, backend::Decoder},
    };

    /// Noise of any contrast, in any of the usual codings.
    fn random_file(random: &mut StdRng) -> Vec<u8> {
        let [height, width] = [(); 2].map(|()| random.random_range(5..70));
        let contrast = 255 >> random.random_range(0..6);
        let least = random.random_range(0..=255 - contrast);
        let noise = (0..height * width * 3).map(|_| least + random.random_range(0..=contrast));
        let pixels: Vec<u8> = noise.collect();
        let mut file = Vec::new();
        let mut encoder = Encoder::new(&mut file, random.random_range(1..=100));
        encoder.set_sampling_factor([F_1_1, F_2_1, F_2_2][random.random_range(0..3)]);
        encoder.set_restart_interval(random.random_range(0..4));
        let colours = if random.random_bool(0.8) { ColorType::Rgb } else { ColorType::Luma };
        encoder.encode(&pixels, width, height, colours).unwrap();
        file
    }

    /// Whether it decodes a random region itself, which must then be libjpeg's.
    fn is_decoded(file: &[u8], random: &mut StdRng) -> bool {
        let Ok(header) = jpeg::header(file) else { return false };
        if !(1..1 << 16).contains(&header.rect().area()) {
            return false;
        }
        let Ok(decoder) = Decoder::open(file, &header, header.rect(), 1) else { return false };
        let [rows, columns] = [header.height, header.width].map(|all| {
            let start = random.random_range(0..all) * random.random_range(0..2);
            start..random.random_range(start + 1..2 * all + 1).min(all)
        });
        let (wanted, mut ours) = (Rect::spanning(rows, columns), Vec::new());
        let Some(covered) = decode(file, &header, wanted, &mut ours) else { return false };
        let mut theirs = vec![0; 3 * header.rect().area()];
        decoder.run(3, false, &mut theirs).unwrap();
        let [ours, theirs] = [(ours, covered), (theirs, header.rect())].map(|(pixels, rect)| {
            let mut part = vec![0; 3 * wanted.area()];
            Pixels::new(&pixels, rect, 3).part(wanted).turn_into(Turn::NONE, &mut part);
            part
        });
        assert!(ours == theirs, "{wanted} of {}", header.rect());
        true
    }

    #[test]
    fn a_region_has_the_bytes_of_libjpeg_even_in_a_damaged_file() {
        let is_able = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2");
        let (mut random, mut damaged) = (StdRng::seed_from_u64(1), 0);
        for _ in 0..2000 {
            let file = random_file(&mut random);
            assert_eq!(is_decoded(&file, &mut random), is_able);
            for _ in 0..10 {
                let mut file = file.clone();
                *file.choose_mut(&mut random).unwrap() = random.random();
                damaged += usize::from(is_decoded(&file, &mut random));
            }
        }
        assert_eq!(damaged > 5000, is_able, "{damaged}");
    }
}
