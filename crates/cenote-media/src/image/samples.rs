//! Conversions of stored samples: packed bits, CMYK, and any depth to 8-bit RGB.

use cenote_format::{DType, Tensor};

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

/// Scales a whole image's samples to 8 bits, and clips none.
///
/// `uint16` has its full range. Floats and booleans have the range 0 to 1 and other integers 0 to
/// 255, widened to hold every finite value in the image.
pub(super) fn to_bytes(image: &Tensor, out: &mut Vec<u8>) {
    out.clear();
    let data = &image.data()[..];
    match image.dtype() {
        DType::U16 => {
            let narrow = |&sample| ((u32::from(u16::from_le_bytes(sample)) + 128) / 257) as u8;
            out.extend(data.as_chunks().0.iter().map(narrow));
        }
        DType::F32 => {
            let values =
                || data.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes).into());
            stretch(values, 1.0, out);
        }
        dtype => {
            let white = if dtype.is_integer() { 255.0 } else { 1.0 };
            stretch(|| image.numbers().map(|number| number.as_f64()), white, out);
        }
    }
}

fn stretch<I: Iterator<Item = f64>>(values: impl Fn() -> I, white: f64, out: &mut Vec<u8>) {
    let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
    let (low, high) = values().filter(|value| value.is_finite()).fold((0.0, white), widen);
    let scale = 255.0 / (high - low);
    // The cast makes NaN black, and sends the infinities to the two ends.
    out.extend(values().map(|value| ((value - low) * scale + 0.5) as u8));
}

/// Appends pixels of 1, 2 or 4 channels as RGB: grey is repeated, and alpha is dropped.
pub(super) fn extend_as_rgb(row: &[u8], channels: usize, out: &mut Vec<[u8; 3]>) {
    match channels {
        1 => out.extend(row.iter().map(|&grey| [grey; 3])),
        2 => out.extend(row.as_chunks().0.iter().map(|&[grey, _]| [grey; 3])),
        _ => out.extend(row.as_chunks().0.iter().map(|&[r, g, b, _]| [r, g, b])),
    }
}
