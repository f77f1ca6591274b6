use cenote_kernels::{Colour, cpu, pixel};

use crate::images::{SIZES, assert_near, speckled};

fn recoloured(colour: Colour, image: &[u8], size: [usize; 2]) -> Vec<u8> {
    let mut image = image.to_vec();
    cpu::recolour(colour, &mut image, size, &mut cpu::Scratch::default());
    image
}

/// `exact` takes the image, its size and the position of a byte.
#[track_caller]
fn check(colour: Colour, tolerance: f64, exact: impl Fn(&[f64], [usize; 2], usize) -> f64) {
    for size in SIZES {
        let image = speckled(size);
        let levels: Vec<f64> = image.iter().map(|&byte| byte.into()).collect();
        let exact: Vec<f64> = (0..image.len()).map(|at| exact(&levels, size, at)).collect();
        assert_near(&recoloured(colour, &image, size), &exact, tolerance, (colour, size));
    }
}

fn pixel_at(image: &[f64], at: usize) -> [f64; 3] {
    image.as_chunks().0[at / 3]
}

fn luma([red, green, blue]: [f64; 3]) -> f64 {
    (19_595.0 * red + 38_470.0 * green + 7_471.0 * blue) / 65_536.0
}

#[test]
fn enhancements_go_from_their_base_through_the_image() {
    for factor in [0.0, 0.25, 1.0, 1.375, 2.0, 300.0] {
        let mix = |base: f64, level: f64| (base + f64::from(factor) * (level - base)).floor();
        check(Colour::Brightness(factor), 0.0, |image, _, at| mix(0.0, image[at]));
        check(Colour::Saturation(factor), 0.0, |image, _, at| {
            mix(luma(pixel_at(image, at)).round(), image[at])
        });
        check(Colour::Sharpness(factor), 0.0, |image, [height, width], at| {
            let (row, column) = (at / 3 / width, at / 3 % width);
            if row == 0 || column == 0 || row == height - 1 || column == width - 1 {
                return image[at];
            }
            let around = (0..9).map(|n| image[at + n / 3 * 3 * width + n % 3 * 3 - 3 * width - 3]);
            mix(((around.sum::<f64>() + 4.0 * image[at]) / 13.0).round(), image[at])
        });
        for size in SIZES {
            let image = speckled(size);
            let greys = image.as_chunks().0.iter().map(|pixel| luma(pixel.map(f64::from)).round());
            let mean = (greys.sum::<f64>() / (size[0] * size[1]) as f64).round();
            let exact: Vec<f64> = image.iter().map(|&byte| mix(mean, byte.into())).collect();
            assert_near(&recoloured(Colour::Contrast(factor), &image, size), &exact, 0.0, factor);
        }
    }
}

#[test]
fn tables_are_exact() {
    check(Colour::Grey, 0.5, |image, _, at| luma(pixel_at(image, at)));
    check(Colour::Invert, 0.0, |image, _, at| 255.0 - image[at]);
    for threshold in [-1.0, 0.0, 0.5, 127.5, 128.0, 255.0, 256.0] {
        check(Colour::Solarize(threshold), 0.0, |image, _, at| {
            if image[at] >= threshold.into() { 255.0 - image[at] } else { image[at] }
        });
    }
    for addend in [0, 110, 255] {
        check(Colour::SolarizeAdd(addend), 0.0, |image, _, at| {
            image[at] + if image[at] < 128.0 { addend.into() } else { 0.0 }
        });
    }
    for bits in 0..=8 {
        let step = f64::from(256 >> bits);
        check(Colour::Posterize(bits), 0.0, |image, _, at| (image[at] / step).floor() * step);
    }
}

/// The textbook's way, through hue, saturation and value.
fn through_hsv([red, green, blue]: [f64; 3], gains: [f32; 3]) -> [f64; 3] {
    let value = red.max(green).max(blue);
    let range = value - red.min(green).min(blue);
    let sixths = match value {
        _ if range == 0.0 => 0.0,
        _ if value == red => (green - blue) / range,
        _ if value == green => 2.0 + (blue - red) / range,
        _ => 4.0 + (red - green) / range,
    };
    let sixths = (sixths + 6.0 * f64::from(gains[0])).rem_euclid(6.0);
    let saturation = (range / value.max(1.0) * f64::from(1.0 + gains[1])).min(1.0);
    let value = (value * f64::from(1.0 + gains[2])).min(255.0);
    let [low, falling, rising] =
        [1.0, sixths.fract(), 1.0 - sixths.fract()].map(|part| value * (1.0 - saturation * part));
    match sixths as u8 % 6 {
        0 => [value, rising, low],
        1 => [falling, value, low],
        2 => [low, value, rising],
        3 => [low, falling, value],
        4 => [rising, low, value],
        _ => [value, low, falling],
    }
}

#[test]
fn hues_turn_and_gains_scale() {
    for turn in [-1.0, -0.5, -0.1, -0.001, 0.0, 0.015, 1.0 / 3.0, 0.5, 1.0] {
        let exact =
            |gains| move |image: &[f64], _, at| through_hsv(pixel_at(image, at), gains)[at % 3];
        check(Colour::Hue(turn), 0.65, exact([turn, 0.0, 0.0]));
        for [saturation, value] in [[0.0, 0.0], [0.7, 0.4], [-0.7, -0.4], [1.0, 1.0], [-1.0, 0.2]] {
            let gains = [turn, saturation, value];
            check(Colour::Hsv(gains), 1.0, exact(gains));
        }
    }
}

#[test]
fn autocontrast_stretches_each_channel_by_its_range() {
    for (least, most) in (0..=255).flat_map(|most| (0..most).map(move |least| (least, most))) {
        for byte in least..=most {
            let exact = u32::from(byte - least) * 255 / u32::from(most - least);
            assert_eq!(u32::from(pixel::stretched(byte, least, most)), exact);
        }
    }
    // The extremes are in the first pixel and the last, and blue is flat.
    let image = [&[10, 200, 7][..], &[20, 150, 7].repeat(68), &[61, 100, 7]].concat();
    let wanted = [&[0, 255, 7][..], &[50, 127, 7].repeat(68), &[255, 0, 7]].concat();
    assert_eq!(recoloured(Colour::Autocontrast, &image, [7, 10]), wanted);
}

#[test]
fn equalizing_ranks_each_channel() {
    for size in SIZES {
        let image: Vec<u8> = (0..).zip(speckled(size)).map(|(at, byte)| byte >> (at % 3)).collect();
        let equalized = recoloured(Colour::Equalize, &image, size);
        for channel in 0..3 {
            let mut sorted: Vec<u8> = image.iter().skip(channel).step_by(3).copied().collect();
            sorted.sort_unstable();
            let below = |byte: u8| sorted.partition_point(|&other| other < byte);
            let step = sorted.last().map_or(0, |&brightest| below(brightest) / 255);
            for at in (channel..image.len()).step_by(3) {
                let rank = (below(image[at]) + step / 2).checked_div(step);
                assert_eq!(equalized[at], rank.map_or(image[at], |rank| rank.min(255) as u8));
            }
        }
    }
}

const BLURS: [(u32, f32); 8] =
    [(1, 1.0), (3, 0.1), (3, 2.0), (9, 0.3), (9, 0.8), (23, 1.3), (23, 2.0), (41, 9.0)];

#[test]
fn a_blur_is_gaussian_with_reflected_edges() {
    let mirrored = |mut at: isize, length: usize| {
        let last = length as isize - 1;
        while last > 0 && !(0..=last).contains(&at) {
            at = if at < 0 { -at } else { 2 * last - at };
        }
        at.clamp(0, last) as usize
    };
    for (span, sigma) in BLURS {
        let steps = -(span as isize / 2)..=span as isize / 2;
        let bell = |step: isize| (step, (-0.5 * (step as f64 / f64::from(sigma)).powi(2)).exp());
        let kernel: Vec<(isize, f64)> = steps.map(bell).collect();
        let total: f64 = kernel.iter().map(|(_, weight)| weight).sum();
        check(Colour::Blur { size: span, sigma }, 1.0, |image, [height, width], at| {
            let mut sum = 0.0;
            for (down, row_weight) in &kernel {
                let row = mirrored((at / 3 / width) as isize + down, height);
                for (across, weight) in &kernel {
                    let column = mirrored((at / 3 % width) as isize + across, width);
                    sum += row_weight * weight * image[(row * width + column) * 3 + at % 3];
                }
            }
            sum / (total * total)
        });
    }
}

#[test]
fn a_blur_has_the_bytes_of_its_pixel_function_and_keeps_flat_images() {
    let mut scratch = cpu::Scratch::default();
    for (span, sigma) in BLURS {
        let (blur, weights) =
            (Colour::Blur { size: span, sigma }, pixel::blur_weights(span, sigma));
        for size @ [_, width] in SIZES {
            let source = speckled(size);
            let mut image = source.clone();
            cpu::recolour(blur, &mut image, size, &mut scratch);
            for (at, &byte) in image.iter().enumerate() {
                let read = |row, column| source[(row * width + column) * 3 + at % 3];
                assert_eq!(
                    byte,
                    pixel::blurred(&weights, read, size, [at / 3 / width, at / 3 % width])
                );
            }
        }
        for level in 0..=255 {
            assert_eq!(recoloured(blur, &[level; 12], [2, 2]), [level; 12]);
        }
    }
    assert_eq!([0.1, 1.0, 2.0].map(|sigma| pixel::blur_weights(23, sigma).len()), [1, 4, 8]);
}

#[test]
fn a_blend_is_the_rounded_weighted_mean() {
    let first = speckled([9, 31]);
    let second: Vec<u8> = first.iter().rev().copied().collect();
    for weight in [0.0, 0.3, 0.5, 1.0] {
        let mean = |(&a, &b): (&u8, &u8)| weight * f64::from(a) + (1.0 - weight) * f64::from(b);
        let exact: Vec<f64> = first.iter().zip(&second).map(mean).collect();
        let mut blended = first.clone();
        cpu::blend(&mut blended, &second, weight as f32);
        assert_near(&blended, &exact, 0.501, weight);
    }
}
