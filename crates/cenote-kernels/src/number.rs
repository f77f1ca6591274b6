//! Conversions between floats and integers that vectorise, which `as` and `clamp` do not.

/// `number` within 0 and `most`. NaN gives 0.
#[inline(always)]
pub(crate) fn within(number: f32, most: f32) -> f32 {
    let positive = if number > 0.0 { number } else { 0.0 };
    if positive < most { positive } else { most }
}

/// The whole part of `number`, within 0 and `MOST`.
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn whole<const MOST: i32>(number: f32) -> i32 {
    const { assert!(0 <= MOST && MOST <= 1 << 30) };
    // SAFETY: the float is from 0 to 2^30, which an `i32` holds.
    unsafe { within(number, MOST as f32).to_int_unchecked() }
}

/// The byte at or below `number`.
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn truncated(number: f32) -> u8 {
    // Loose limits here and exact ones on the integer compile to the instructions that pack bytes.
    let above = if number > -1.0 { number } else { -1.0 };
    let bounded = if above < 256.0 { above } else { 256.0 };
    // SAFETY: the float is from -1 to 256, which an `i32` holds.
    unsafe { bounded.to_int_unchecked::<i32>() }.clamp(0, 255) as u8
}

/// The byte nearest to `number`.
#[inline(always)]
pub(crate) fn rounded(number: f32) -> u8 {
    truncated(number + 0.5)
}

/// `number` times a fraction in 65,536ths, rounded down.
#[inline(always)]
pub(crate) fn part(number: u16, fraction: u16) -> u16 {
    ((u32::from(number) * u32::from(fraction)) >> 16) as u16
}
