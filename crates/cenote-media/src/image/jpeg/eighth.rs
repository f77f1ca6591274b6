//! The usual kind of JPEG at an eighth of its sides, where a pixel is the mean of a block.
//!
//! That mean is the block's first coefficient. libjpeg decodes the other 63 all the same, which is
//! most of its time, while this passes over them several at once. Any other kind of file, and any
//! damage, is left to libjpeg.

use std::f32::consts::{FRAC_1_SQRT_2, PI};

use super::{
    huffman::{Bits, Scan, Skips, Table},
    markers,
};
use crate::image::{Rect, header::Header};

/// The row and the column of each coefficient in coded order, as two octal digits.
#[rustfmt::skip]
const ZIGZAG: [u8; 64] = [
    0, 1, 8, 16, 9, 2, 3, 10, 17, 24, 32, 25, 18, 11, 4, 5, 12, 19, 26, 33, 40, 48, 41, 34, 27, 20,
    13, 6, 7, 14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, 44, 51, 58, 59,
    52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63,
];

/// The segments before a file's first scan.
#[derive(Default)]
struct Segments<'a> {
    /// For each component, its name, its sampling factors and its quantisation table.
    frame: &'a [[u8; 3]],
    /// For each component, its name and its Huffman tables.
    scan: &'a [[u8; 2]],
    /// With the number of each. A later table replaces an earlier one.
    quantisers: Vec<(u8, &'a [u8; 64])>,
    codes: Vec<(u8, &'a [u8; 16], &'a [u8])>,
    restart_interval: usize,
    /// The scan's data, and the rest of the file.
    data: &'a [u8],
}

impl<'a> Segments<'a> {
    fn read(file: &'a [u8]) -> Option<Self> {
        let (mut segments, mut is_usual) = (Self::default(), true);
        let visit = |marker, at: usize, segment: &'a [u8]| {
            if segments.data.is_empty() {
                is_usual &= segments.add(marker, segment, &file[at + segment.len()..]).is_some();
            }
            Ok(())
        };
        markers::walk(file, visit).ok()?;
        let names = || segments.frame.iter().map(|component| component[0]);
        let is_one_scan = names().eq(segments.scan.iter().map(|component| component[0]));
        (is_usual && is_one_scan && names().ne(*b"RGB")).then_some(segments)
    }

    fn add(&mut self, marker: u8, mut segment: &'a [u8], rest: &'a [u8]) -> Option<()> {
        match marker {
            0xC0 | 0xC1 if self.frame.is_empty() => self.frame = segment.get(6..)?.as_chunks().0,
            _ if markers::is_frame(marker) => return None,
            0xC4 => {
                while let Some((&number, table)) = segment.split_first() {
                    let (counts, table) = table.split_first_chunk::<16>()?;
                    let symbols;
                    (symbols, segment) = table
                        .split_at_checked(counts.iter().map(|&count| usize::from(count)).sum())?;
                    self.codes.push((number, counts, symbols));
                }
            }
            0xDB => {
                // A number from 16 on has steps of two bytes.
                while let Some((&number, table)) = segment.split_first() {
                    let steps;
                    (steps, segment) = table.split_first_chunk().filter(|_| number < 16)?;
                    self.quantisers.push((number, steps));
                }
            }
            0xDD => self.restart_interval = u16::from_be_bytes(*segment.first_chunk()?).into(),
            0xDA => {
                let [_, components @ .., 0, 63, 0] = segment else { return None };
                (self.scan, self.data) = (components.as_chunks().0, rest);
            }
            // Adobe's segment may say that the components are not luma and chroma.
            0xEE if segment.starts_with(b"Adobe") && segment.get(11) != Some(&1) => return None,
            _ => {}
        }
        Some(())
    }

    /// A block of it stands for `spread` pixels of the result, down and across.
    fn component(&self, index: usize, spread: [usize; 2]) -> Option<Component> {
        let table = |wanted| {
            let (_, counts, symbols) = self.codes.iter().rfind(|table| table.0 == wanted)?;
            Table::new(counts, symbols)
        };
        let ([_, _, quantiser], [_, tables]) = (self.frame[index], self.scan[index]);
        let (dc, ac) = (table(tables >> 4)?, table(16 + (tables & 15))?);
        let (_, steps) = self.quantisers.iter().rfind(|table| table.0 == quantiser)?;
        let [down, across] = spread.map(cosine_means);
        let weights = std::array::from_fn(|place| {
            let (row, column) = (usize::from(ZIGZAG[place] / 8), usize::from(ZIGZAG[place] % 8));
            let step = f32::from(steps[place]);
            std::array::from_fn(|pixel| step * down[row][pixel / 2] * across[column][pixel % 2])
        });
        let skips = (spread == [1, 1]).then(|| Skips::new(&ac));
        Some(Component { dc, ac, skips, weights, level: 0 })
    }
}

/// The mean of each of the DCT's cosines over the two halves of a block, or twice over all of it.
fn cosine_means(parts: usize) -> [[f32; 2]; 8] {
    let length = 8 / parts;
    std::array::from_fn(|frequency| {
        let scale = if frequency == 0 { FRAC_1_SQRT_2 / 2.0 } else { 0.5 };
        let cosine = |at: usize| (((2 * at + 1) * frequency) as f32 * PI / 16.0).cos();
        [0..length, 8 - length..8].map(|part| scale * part.map(cosine).sum::<f32>() / length as f32)
    })
}

struct Component {
    dc: Table,
    ac: Table,
    /// If a block is one pixel. Subsampled chroma needs its other coefficients too.
    skips: Option<Skips>,
    /// What each coefficient adds to the 2 × 2 pixels of its block.
    weights: [[f32; 4]; 64],
    /// The latest DC coefficient, from which the next is coded.
    level: i32,
}

impl Component {
    /// The next block's pixels, with 0 for mid-grey.
    #[inline(always)]
    fn block(&mut self, bits: &mut Bits<'_>) -> Option<[f32; 4]> {
        self.level = self.level.wrapping_add(bits.coefficient(&self.dc)?.1);
        let mut pixels = self.weights[0].map(|weight| weight * self.level as f32);
        match &self.skips {
            Some(skips) => bits.skip_block(&self.ac, skips)?,
            None => bits.read_block(&self.ac, |place, value| {
                for (pixel, weight) in pixels.iter_mut().zip(self.weights[place]) {
                    *pixel += weight * value as f32;
                }
            })?,
        }
        Some(pixels)
    }
}

/// Decodes at least the first `rows` of the reduced image as RGB, and gives their rectangle.
pub(super) fn decode(
    file: &[u8],
    header: &Header,
    rows: usize,
    buffer: &mut Vec<u8>,
) -> Option<Rect> {
    let segments = Segments::read(file)?;
    // How many blocks of luma go with one of each chroma.
    let [tall, wide] = match *segments.frame {
        [_] => [1, 1],
        [[_, luma @ (0x11 | 0x12 | 0x21 | 0x22), _], [_, 0x11, _], [_, 0x11, _]] => {
            [luma & 15, luma >> 4].map(usize::from)
        }
        _ => return None,
    };
    let mut luma = segments.component(0, [1, 1])?;
    let chroma = (1..segments.frame.len()).map(|index| segments.component(index, [tall, wide]));
    let mut chroma = chroma.collect::<Option<Vec<_>>>()?;
    let width = header.width.div_ceil(8).next_multiple_of(wide);
    let covered = Rect::whole(rows.next_multiple_of(tall), width);
    if buffer.len() < 3 * covered.area() {
        *buffer = vec![0; 3 * covered.area()];
    }

    let scan = Scan::new(segments.data)?;
    let (mut bits, mut ends) = (scan.bits_from(0), scan.ends.iter().copied());
    let interval =
        if segments.restart_interval == 0 { usize::MAX } else { segments.restart_interval };
    let (mut end, mut left) = (ends.next()?, interval);
    for band in buffer[..3 * covered.area()].as_chunks_mut().0.chunks_exact_mut(tall * width) {
        for x in (0..width).step_by(wide) {
            if left == 0 {
                if bits.bytes_read() != end {
                    return None;
                }
                (bits, end, left) = (scan.bits_from(end), ends.next()?, interval);
                chroma.iter_mut().chain([&mut luma]).for_each(|component| component.level = 0);
            }
            left -= 1;
            let mut planes = [[0.0; 4]; 3];
            for down in 0..tall {
                for across in 0..wide {
                    planes[0][2 * down + across] = luma.block(&mut bits)?[0];
                }
            }
            for (plane, component) in planes[1..].iter_mut().zip(&mut chroma) {
                *plane = component.block(&mut bits)?;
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
    (bits.bytes_read() <= end).then_some(covered)
}

/// JFIF's conversion, with red in the lowest byte.
#[inline(always)]
fn to_rgb([luma, blue, red]: [[f32; 4]; 3]) -> [u32; 4] {
    // Adding 2^23 rounds a float into its lowest bits, which vectorises where a cast does not.
    let byte = |value: f32| (value.clamp(-128.0, 127.0) + 8_388_736.0).to_bits() & 255;
    std::array::from_fn(|at| {
        let (luma, blue, red) = (luma[at], blue[at], red[at]);
        let green = luma - 0.344_136 * blue - 0.714_136 * red;
        byte(luma + 1.402 * red) | byte(green) << 8 | byte(luma + 1.772 * blue) << 16
    })
}
