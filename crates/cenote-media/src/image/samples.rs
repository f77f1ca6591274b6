//! Conversions of stored samples: packed bits, CMYK, and any depth to 8-bit RGB.

use cenote_format::{DType, Error, Result, Setting, Tensor};

use super::Levels;

/// One byte for each of the `width` values of `bits` bits that start every padded row.
pub(super) fn unpack(packed: &[u8], width: usize, bits: usize) -> Vec<u8> {
    let value = |row: &[u8], x: usize| (row[x * bits / 8] << (x * bits % 8)) >> (8 - bits);
    let rows = packed.chunks_exact((width * bits).div_ceil(8));
    rows.flat_map(|row| (0..width).map(move |x| value(row, x))).collect()
}

/// Pillow's conversion, from CMYK in which 255 means no ink.
pub(super) fn inverted_cmyk_to_rgb([c, m, y, k]: [u8; 4]) -> [u8; 3] {
    [c, m, y].map(|light| {
        let ink = u32::from(255 - light) * u32::from(k) + 128;
        k - ((ink + (ink >> 8)) >> 8) as u8
    })
}

/// Scales a whole image's samples to 8 bits.
pub(super) fn to_bytes(image: &Tensor, levels: Levels, out: &mut Vec<u8>) -> Result<()> {
    out.clear();
    let (dtype, data) = (image.dtype(), &image.data()[..]);
    match (dtype, levels) {
        (DType::U16, Levels::Usual | Levels::Widened) => {
            let narrow = |&sample| ((u32::from(u16::from_le_bytes(sample)) + 128) / 257) as u8;
            out.extend(data.as_chunks().0.iter().map(narrow));
            Ok(())
        }
        (DType::U16, _) => {
            let values = data.as_chunks().0.iter().map(|&bytes| u16::from_le_bytes(bytes).into());
            scale(|| values.clone(), dtype, levels, out)
        }
        (DType::F32, _) => {
            let values = data.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes).into());
            scale(|| values.clone(), dtype, levels, out)
        }
        _ => scale(|| image.numbers().map(|number| number.as_f64()), dtype, levels, out),
    }
}

fn scale<I: Iterator<Item = f64>>(
    values: impl Fn() -> I,
    dtype: DType,
    levels: Levels,
    out: &mut Vec<u8>,
) -> Result<()> {
    let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
    let usual = if dtype.is_integer() { 255.0 } else { 1.0 };
    let (black, white) = match levels {
        Levels::Between(black, white) => (black, white),
        Levels::Widened => values().filter(|value| value.is_finite()).fold((0.0, usual), widen),
        Levels::Usual => {
            let (low, high) = values().fold((f64::INFINITY, f64::NEG_INFINITY), widen);
            // What rounds to black or white is only the noise of arithmetic.
            let slack = usual / 510.0;
            if low < -slack || high > usual + slack {
                return Err(outside(dtype, [low, high], usual));
            }
            (0.0, usual)
        }
    };
    let scale = 255.0 / (white - black);
    // The cast makes NaN black, and clips at the two ends.
    out.extend(values().map(|value| ((value - black) * scale + 0.5) as u8));
    Ok(())
}

fn outside(dtype: DType, extremes: [f64; 2], white: f64) -> Error {
    let [low, high] = extremes.map(|value| value as f32);
    Error::invalid(format!(
        "the {dtype} image has values from {low} to {high}, outside 0 to {white}; say which \
         values are black and white with "
    ))
    .and_setting(Setting::new("pixel_range"))
    .and_text(", or keep them by setting the column's ")
    .and_setting(Setting::new("decode"))
    .and_text(" to native")
}

/// Appends pixels of 1, 2 or 4 channels as RGB: grey is repeated, and alpha is dropped.
pub(super) fn extend_as_rgb(row: &[u8], channels: usize, out: &mut Vec<[u8; 3]>) {
    match channels {
        1 => out.extend(row.iter().map(|&grey| [grey; 3])),
        2 => out.extend(row.as_chunks().0.iter().map(|&[grey, _]| [grey; 3])),
        _ => out.extend(row.as_chunks().0.iter().map(|&[r, g, b, _]| [r, g, b])),
    }
}
