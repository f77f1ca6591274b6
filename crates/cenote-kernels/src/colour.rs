//! Changes of colour, and the arithmetic of those that look at one pixel at a time.

use crate::number::{part, rounded, truncated, whole, within};

/// A change to an image that moves nothing.
///
/// Tolerances are in levels of 255, for factors from 0 to 2. "torchvision" is its second version of
/// the transforms, on 8-bit tensors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Colour {
    /// From black at 0 to the image at 1, and beyond. Equals Pillow and torchvision.
    Brightness(f32),
    /// From the mean grey at 0 to the image at 1, and beyond. Equals Pillow, and is within 1 of
    /// torchvision.
    Contrast(f32),
    /// From grey at 0 to the image at 1, and beyond. Equals Pillow, and is within 1 of torchvision.
    Saturation(f32),
    /// Turns the hue by this part of a circle, from -1 to 1. Within 1 of torchvision.
    Hue(f32),
    /// YOLO's gains, of which 0 changes nothing. The first turns the hue as [`Self::Hue`] does.
    /// Saturation and value are multiplied by 1 plus the second and the third, up to their limits.
    /// Within 1 of the exact result. YOLO itself rounds each hue to 2 degrees.
    Hsv([f32; 3]),
    /// The luma of ITU-R 601, in all three channels. Equals Pillow, and is within 1 of torchvision.
    Grey,
    /// 255 less each byte.
    Invert,
    /// Inverts the bytes at or above this level of 255. Equals Pillow and torchvision.
    Solarize(f32),
    /// Adds this to the bytes under 128, up to 255. Equals timm.
    SolarizeAdd(u8),
    /// Keeps this many of each byte's highest bits. Equals Pillow and torchvision.
    Posterize(u8),
    /// Flattens each channel's histogram. Equals Pillow and torchvision.
    Equalize,
    /// Stretches each channel to reach from 0 to 255. Within 1 of Pillow and torchvision.
    Autocontrast,
    /// From a smoothed image at 0 to the image at 1, and beyond. The outermost pixels stay. Equals
    /// Pillow, and is within 1 of torchvision.
    Sharpness(f32),
    /// A Gaussian blur, with the image reflected at its edges. Within 1 of torchvision.
    Blur {
        /// The odd number of pixels that the kernel spans.
        size: u32,
        /// The standard deviation, in pixels.
        sigma: f32,
    },
}

/// Goes from `base` at a factor of 0 to `byte` at 1, and beyond. It is brightness with a base of 0,
/// and contrast with the [`mean_grey`].
#[inline(always)]
pub fn mixed(base: u8, byte: u8, factor: f32) -> u8 {
    truncated(f32::from(base) + factor * (f32::from(byte) - f32::from(base)))
}

/// `weight` of the first byte and the rest of the second, rounded: MixUp.
#[inline(always)]
pub fn blended(first: u8, second: u8, weight: f32) -> u8 {
    rounded(f32::from(second) + weight * (f32::from(first) - f32::from(second)))
}

/// [`Colour::Grey`].
#[inline(always)]
pub fn grey([red, green, blue]: [u8; 3]) -> u8 {
    let sum = 19_595 * u32::from(red) + 38_470 * u32::from(green) + 7_471 * u32::from(blue);
    ((sum + 32_768) >> 16) as u8
}

/// The base of [`Colour::Contrast`], from the sum of the [`grey`] of all pixels.
#[inline(always)]
pub fn mean_grey(sum: u64, pixels: u64) -> u8 {
    (sum + pixels / 2).checked_div(pixels).unwrap_or(0) as u8
}

/// [`Colour::Saturation`].
#[inline(always)]
pub fn saturated(pixel @ [red, green, blue]: [u8; 3], factor: f32) -> [u8; 3] {
    let base = grey(pixel);
    [mixed(base, red, factor), mixed(base, green, factor), mixed(base, blue, factor)]
}

/// [`Colour::Solarize`].
#[inline(always)]
pub fn solarized(byte: u8, threshold: f32) -> u8 {
    let least_inverted = 256 - whole::<256>(256.0 - threshold) as u16;
    if u16::from(byte) < least_inverted { byte } else { !byte }
}

/// [`Colour::SolarizeAdd`].
#[inline(always)]
pub fn lifted(byte: u8, addend: u8) -> u8 {
    if byte < 128 { byte.saturating_add(addend) } else { byte }
}

/// [`Colour::Posterize`].
#[inline(always)]
pub fn posterized(byte: u8, bits: u8) -> u8 {
    byte & (0xff00_u16 >> bits.min(8)) as u8
}

/// [`Colour::Autocontrast`], given the least and the most of the byte's channel.
#[inline(always)]
pub fn stretched(byte: u8, least: u8, most: u8) -> u8 {
    let (start, range) = if most > least { (least, most - least) } else { (0, 255) };
    // With 16 bits of fraction, rounded up, the product has the whole part of the exact one. It is
    // taken a byte at a time, so that no number needs more than 16 bits.
    let [_, times, high, low] = (255_u32 << 16).div_ceil(u32::from(range.max(1))).to_be_bytes();
    let by = |factor: u8| u16::from(byte.wrapping_sub(start)) * u16::from(factor);
    (by(times) + ((by(high) + (by(low) >> 8)) >> 8)) as u8
}

/// What [`Colour::Equalize`] makes of each byte, given how often each occurs in the channel.
#[inline(always)]
pub fn equalizer(counts: &[u32; 256]) -> [u8; 256] {
    let mut below_brightest = 0;
    let mut total = 0;
    for &count in counts {
        if count > 0 {
            below_brightest = total;
        }
        total += u64::from(count);
    }
    let step = below_brightest / 255;
    let mut table = [0; 256];
    let mut below = step / 2;
    for (byte, (entry, &count)) in table.iter_mut().zip(counts).enumerate() {
        *entry = below.checked_div(step).unwrap_or(byte as u64).min(255) as u8;
        below += u64::from(count);
    }
    table
}

/// How far each channel is below the brightest once the hue is turned, in eighths of a level.
///
/// Hue is measured here in the pixel's own range of levels, six of which make a circle. That needs
/// no division, and fits in 16 bits.
#[inline(always)]
fn depths([red, green, blue]: [u8; 3], turn: f32) -> [i16; 3] {
    let (red, green, blue) = (8 * i16::from(red), 8 * i16::from(green), 8 * i16::from(blue));
    let most = red.max(green).max(blue);
    let range = most - red.min(green).min(blue);
    let hue = if most == red {
        green - blue
    } else if most == green {
        2 * range + blue - red
    } else {
        4 * range + red - green
    };
    let turn = whole::<{ 1 << 17 }>((turn + 1.0) * 65_536.0 + 0.5) as u16;
    let hue = hue + ((part(12 * range as u16, turn) + 1) >> 1) as i16;
    let hue = if hue < 5 * range { hue } else { hue - 6 * range };
    // A channel is full within a sixth of the circle from its own hue, and fades over the next.
    let depth = |distance: i16| (distance - range).max(0).min(range);
    [
        depth(hue.min(6 * range - hue)),
        depth((hue - 2 * range).abs()),
        depth((4 * range - hue).min(hue + 2 * range)),
    ]
}

/// [`Colour::Hue`].
#[inline(always)]
pub fn hue_turned(pixel @ [red, green, blue]: [u8; 3], turn: f32) -> [u8; 3] {
    let most = red.max(green).max(blue);
    let level = |depth: i16| most - ((depth + 4) >> 3) as u8;
    let [red, green, blue] = depths(pixel, turn);
    [level(red), level(green), level(blue)]
}

/// [`Colour::Hsv`].
#[inline(always)]
pub fn hsv_scaled(pixel @ [red, green, blue]: [u8; 3], gains: [f32; 3]) -> [u8; 3] {
    let most = red.max(green).max(blue);
    let range = f32::from(most - red.min(green).min(blue));
    let saturation = within(1.0 + gains[1], 256.0);
    let value = within(f32::from(most) * (1.0 + gains[2]), 255.0);
    // Saturation is the range over the brightest channel, and stops at 1.
    let (brightest, widened) = (f32::from(most.max(1)), range * saturation);
    let slope = value * (saturation / 8.0) / if widened > brightest { widened } else { brightest };
    let level = |depth: i16| rounded(value - slope * f32::from(depth));
    let [red, green, blue] = depths(pixel, gains[0]);
    [level(red), level(green), level(blue)]
}
