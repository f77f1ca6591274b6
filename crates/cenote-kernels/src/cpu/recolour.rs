//! Changes of colour: first what they need to know of the image, and then a map of its pixels.

use super::{
    convolve::{Scratch, blur, sharpen},
    loops::{BLOCK, LANES, Planes, map_bytes, map_pixels, map_planes, split, vectorised},
};
use crate::{Colour, Noise, pixel::*};

/// Changes an image in place.
pub fn recolour(colour: Colour, image: &mut [u8], size: [usize; 2], scratch: &mut Scratch) {
    assert_eq!(image.len(), size[0] * size[1] * 3, "the image is not of its size");
    let pixels = image.as_chunks_mut().0;
    match colour {
        Colour::Brightness(factor) => map_bytes(image, move |byte| mixed(0, byte, factor)),
        Colour::Contrast(factor) => {
            let mean = mean_grey(grey_sum(pixels), pixels.len() as u64);
            map_bytes(image, move |byte| mixed(mean, byte, factor));
        }
        Colour::Saturation(factor) => saturate(pixels, factor),
        Colour::Hue(turn) => map_pixels(
            pixels,
            #[inline(always)]
            move |pixel, _| hue_turned(pixel, turn),
        ),
        Colour::Hsv(gains) => map_pixels(
            pixels,
            #[inline(always)]
            move |pixel, _| hsv_scaled(pixel, gains),
        ),
        Colour::Grey => map_planes(
            pixels,
            #[inline(always)]
            |planes, _| *planes = [greys(planes); 3],
        ),
        Colour::Invert => map_bytes(image, |byte| !byte),
        Colour::Solarize(threshold) => map_bytes(image, move |byte| solarized(byte, threshold)),
        Colour::SolarizeAdd(addend) => map_bytes(image, move |byte| lifted(byte, addend)),
        Colour::Posterize(bits) => map_bytes(image, move |byte| posterized(byte, bits)),
        Colour::Equalize => equalize(pixels),
        Colour::Autocontrast => autocontrast(pixels),
        Colour::Sharpness(factor) => sharpen(factor, image, size, scratch),
        Colour::Blur { size: span, sigma } => {
            blur(&blur_weights(span, sigma), image, size, scratch)
        }
    }
}

/// Makes each byte of `first` into `weight` of itself and the rest of `second`'s, rounded.
pub fn blend(first: &mut [u8], second: &[u8], weight: f32) {
    assert_eq!(first.len(), second.len(), "the images differ in size");
    vectorised(
        #[inline(always)]
        move || {
            for (first, &second) in first.iter_mut().zip(second) {
                *first = blended(*first, second, weight);
            }
        },
    );
}

/// Fills a run of pixels with the noise from position `first` on.
pub fn noise(&noise: &Noise, first: u32, out: &mut [u8]) {
    let (pixels, rest) = out.as_chunks_mut();
    assert!(rest.is_empty(), "the run ends within a pixel");
    map_pixels(
        pixels,
        #[inline(always)]
        move |_, position| noise.pixel(first.wrapping_add(position)),
    );
}

#[inline(always)]
fn greys([reds, greens, blues]: &Planes) -> [u8; BLOCK] {
    let mut greys = [0; BLOCK];
    for at in 0..BLOCK {
        greys[at] = grey([reds[at], greens[at], blues[at]]);
    }
    greys
}

/// Gives the bytes of [`saturated`], in short loops, of which the processor overlaps more turns.
fn saturate(pixels: &mut [[u8; 3]], factor: f32) {
    map_planes(
        pixels,
        #[inline(always)]
        move |planes, _| {
            let greys = greys(planes);
            for plane in planes {
                for (byte, &base) in plane.iter_mut().zip(&greys) {
                    *byte = mixed(base, *byte, factor);
                }
            }
        },
    );
}

fn grey_sum(pixels: &[[u8; 3]]) -> u64 {
    vectorised(
        #[inline(always)]
        || {
            let mut planes = [[0; BLOCK]; 3];
            let mut total = 0;
            for pixels in pixels.chunks(BLOCK) {
                split(pixels, &mut planes);
                let sum: u32 =
                    greys(&planes)[..pixels.len()].iter().map(|&grey| u32::from(grey)).sum();
                total += u64::from(sum);
            }
            total
        },
    )
}

fn autocontrast(pixels: &mut [[u8; 3]]) {
    let (runs, rest) = pixels.as_flattened().as_chunks::<LANES>();
    let (lows, highs) = vectorised(
        #[inline(always)]
        || {
            let (mut lows, mut highs) = ([u8::MAX; LANES], [0; LANES]);
            lows[..rest.len()].copy_from_slice(rest);
            highs[..rest.len()].copy_from_slice(rest);
            for run in runs {
                for lane in 0..LANES {
                    lows[lane] = lows[lane].min(run[lane]);
                    highs[lane] = highs[lane].max(run[lane]);
                }
            }
            (lows, highs)
        },
    );
    let (mut least, mut most) = ([u8::MAX; 3], [0; 3]);
    for lane in 0..LANES {
        least[lane % 3] = lows[lane].min(least[lane % 3]);
        most[lane % 3] = highs[lane].max(most[lane % 3]);
    }
    map_planes(
        pixels,
        #[inline(always)]
        move |planes, _| {
            for (channel, plane) in planes.iter_mut().enumerate() {
                for byte in plane {
                    *byte = stretched(*byte, least[channel], most[channel]);
                }
            }
        },
    );
}

fn equalize(pixels: &mut [[u8; 3]]) {
    // Neighbours are often equal, and would wait for each other at one counter.
    const WAYS: usize = 12;
    let mut counts = [[0_u32; 256]; WAYS];
    let (runs, rest) = pixels.as_flattened_mut().as_chunks_mut::<WAYS>();
    let mut count = |run: &[u8]| {
        for (counts, &byte) in counts.iter_mut().zip(run) {
            counts[usize::from(byte)] += 1;
        }
    };
    runs.iter().for_each(|run| count(run));
    count(rest);
    let tables = [0, 1, 2].map(|channel| {
        let total = |byte| (channel..WAYS).step_by(3).map(|way| counts[way][byte]).sum();
        equalizer(&std::array::from_fn(total))
    });
    let level = |at: usize, byte: u8| tables[at % 3][usize::from(byte)];
    for run in runs {
        // Few wide stores, and not one for each byte.
        let mut words = [0_u32; WAYS / 4];
        for (at, &byte) in run.iter().enumerate() {
            words[at / 4] |= u32::from(level(at, byte)) << (at % 4 * 8);
        }
        run.copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
    }
    for (at, byte) in rest.iter_mut().enumerate() {
        *byte = level(at, *byte);
    }
}
