//! The conversion of 8-bit pixels to a model's input, and the arithmetic of one of its numbers.

/// The type of a model's input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// The bytes as they are, with no scaling.
    U8,
    /// IEEE's half precision.
    F16,
    /// The upper half of an `f32`.
    BF16,
    /// IEEE's single precision.
    F32,
}

impl Number {
    /// Its size in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::F16 | Self::BF16 => 2,
            Self::F32 => 4,
        }
    }
}

/// Where a conversion finds and leaves an image's channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channels {
    /// Height × width × channels, before and after.
    Last,
    /// Channels × height × width, before and after.
    First,
    /// Last before, and first after.
    ToFirst,
}

/// What 8-bit pixels become for a model: each byte over 255, less a mean, over a deviation.
///
/// The floats have the bits of torchvision's `ToTensor` and `Normalize`, and of a cast after them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conversion<'a> {
    /// It is written in little-endian order.
    pub number: Number,
    /// One for each channel, or one for all.
    pub mean: &'a [f32],
    /// As many as there are means.
    pub std: &'a [f32],
    /// Where they are, before and after.
    pub channels: Channels,
}

/// One `f32` of a [`Conversion`].
#[inline(always)]
pub fn normalized(byte: u8, mean: f32, std: f32) -> f32 {
    // 1/255 in two parts. That gives the bits of a division, for every byte, in less time.
    const HIGH: f32 = 257.0 / 65_536.0;
    const LOW: f32 = 1.0 / (255.0 * 65_536.0);
    (f32::from(byte) * HIGH + f32::from(byte) * LOW - mean) / std
}

/// The bits of the nearest `bfloat16`, with ties to even.
#[inline(always)]
pub fn bf16_bits(number: f32) -> u16 {
    let bits = number.to_bits();
    let nearest = bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16;
    (if number.is_nan() { 0x7fc0 } else { nearest }) as u16
}

/// The bits of the nearest `float16`, with ties to even.
#[inline(always)]
pub fn f16_bits(number: f32) -> u16 {
    const EXPONENT: u32 = 0x7f80_0000;
    /// The exponent of the least normal `float16`, as an `f32` has it.
    const LEAST: u32 = (127 - 14) << 23;
    // All from 65,520 on become infinite.
    let size = if number.abs() < 65_536.0 { number.abs() } else { 65_536.0 };
    // Adding a number 2^13 times as large rounds to 11 bits, and leaves them lowest in the sum.
    let exponent = (size.to_bits() & EXPONENT).max(LEAST);
    let digits = (size + f32::from_bits(exponent + (13 << 23))).to_bits() & 0xfff;
    let nearest = ((exponent - LEAST) >> 13) + digits;
    (number.to_bits() >> 16 & 0x8000 | if number.is_nan() { 0x7e00 } else { nearest }) as u16
}
