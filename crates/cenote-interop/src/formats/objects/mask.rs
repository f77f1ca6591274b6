//! Binary masks, and COCO's run lengths.
//!
//! Runs go down each column in turn, and alternate between off and on, beginning with off.

use std::ops::Range;

use cenote_format::{DType, Error, Form, Result, Tensor};

use super::{Canvas, polygon};
use crate::import::Input;

/// An image's size in pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Size {
    pub(crate) height: usize,
    pub(crate) width: usize,
}

impl Size {
    pub(crate) fn of(image: &Form) -> Self {
        let axis = |at: usize| image.shape.get(at).copied().unwrap_or(0);
        Self { height: axis(0), width: axis(1) }
    }

    pub(crate) fn transposed(self) -> Self {
        Self { height: self.width, width: self.height }
    }

    pub(crate) fn area(self) -> usize {
        self.height.saturating_mul(self.width)
    }
}

/// One image's instance masks, being drawn.
pub(crate) struct Masks {
    size: Size,
    count: usize,
    pixels: Vec<u8>,
}

/// One mask, row by row, with a byte of 0 or 1 for each pixel.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Mask<'a> {
    pub(crate) size: Size,
    pub(crate) pixels: &'a [u8],
}

impl Masks {
    /// Empty masks, unless they would be past the import's limit.
    pub(crate) fn within_limit(input: &Input, count: usize, size: Size) -> Result<Self> {
        let what = format!("{count} masks of {}×{}", size.height, size.width);
        input.check_row_size(&what, count.saturating_mul(size.area()) as u64)?;
        Ok(Self::new(count, size))
    }

    pub(crate) fn new(count: usize, size: Size) -> Self {
        Self { size, count, pixels: vec![0; count * size.area()] }
    }

    pub(crate) fn get(&self, index: usize) -> Mask<'_> {
        let area = self.size.area();
        Mask { size: self.size, pixels: &self.pixels[index * area..][..area] }
    }

    /// Adds a polygon of x and y in pixels to a mask.
    pub(crate) fn draw_polygon(&mut self, index: usize, points: &[f64]) -> Result<()> {
        for pair in polygon::crossings(points, self.size)?.chunks(2) {
            self.fill(index, pair[0]..pair.get(1).copied().unwrap_or(self.size.area()));
        }
        Ok(())
    }

    pub(crate) fn draw_runs(&mut self, index: usize, counts: &[u64]) -> Result<()> {
        let total = counts.iter().fold(0u64, |sum, &count| sum.saturating_add(count));
        if total != self.size.area() as u64 && !counts.is_empty() {
            let Size { height, width } = self.size;
            return Err(Error::invalid(format!(
                "its runs cover {total} pixels, not {height}×{width}"
            )));
        }
        let mut start = 0;
        for (run, &count) in counts.iter().enumerate() {
            if run % 2 == 1 {
                self.fill(index, start..start + count as usize);
            }
            start += count as usize;
        }
        Ok(())
    }

    fn fill(&mut self, index: usize, mut run: Range<usize>) {
        let (Size { height, width }, area) = (self.size, self.size.area());
        let pixels = &mut self.pixels[index * area..][..area];
        while !run.is_empty() {
            let (column, top) = (run.start / height, run.start % height);
            let length = run.len().min(height - top);
            for row in top..top + length {
                pixels[row * width + column] = 1;
            }
            run.start += length;
        }
    }

    /// Makes masks upright that were drawn on this canvas.
    pub(crate) fn turned(mut self, canvas: Canvas) -> Self {
        self.pixels.chunks_mut(self.size.area().max(1)).for_each(|mask| canvas.turn_pixels(mask));
        Self { size: canvas.upright_size(), ..self }
    }

    pub(crate) fn into_tensor(self) -> Result<Tensor> {
        Tensor::new(DType::Bool, [self.count, self.size.height, self.size.width], self.pixels)
    }
}

impl Mask<'_> {
    /// Left, top, right and bottom of the pixels that are on, or zeros.
    pub(crate) fn hull(self) -> [f64; 4] {
        let mut hull: Option<[usize; 4]> = None;
        for (y, row) in self.pixels.chunks(self.size.width.max(1)).enumerate() {
            if row.contains(&1) {
                let left = row.iter().position(|&pixel| pixel == 1).unwrap_or(0);
                let right = row.iter().rposition(|&pixel| pixel == 1).unwrap_or(0) + 1;
                let [old_left, top, old_right, _] = hull.unwrap_or([left, y, right, 0]);
                hull = Some([left.min(old_left), top, right.max(old_right), y + 1]);
            }
        }
        hull.unwrap_or_default().map(|edge| edge as f64)
    }

    pub(crate) fn area(self) -> u64 {
        self.pixels.iter().map(|&pixel| u64::from(pixel)).sum()
    }

    pub(crate) fn counts(self) -> Vec<u64> {
        let (mut counts, mut length, mut value) = (Vec::new(), 0, 0);
        for column in 0..self.size.width {
            for &pixel in self.pixels.iter().skip(column).step_by(self.size.width) {
                if pixel != value {
                    counts.push(std::mem::take(&mut length));
                    value = pixel;
                }
                length += 1;
            }
        }
        counts.push(length);
        counts
    }
}

// In the compressed form, each count from the fourth on is given as its difference from the count
// two before. A signed number takes five bits a character, lowest first, as an offset from '0'.
const MORE: u8 = 0b10_0000;
const SIGN: u8 = 0b1_0000;
const BITS: u8 = 0b1_1111;

pub(crate) fn counts_from_text(text: &str) -> Result<Vec<u64>> {
    let damaged = || Error::invalid("its compressed run lengths are damaged");
    let mut counts: Vec<u64> = Vec::new();
    let (mut number, mut shift) = (0i64, 0);
    for byte in text.bytes() {
        let digit = byte.checked_sub(b'0').filter(|digit| *digit < 64 && shift < 60);
        let digit = digit.ok_or_else(damaged)?;
        number |= i64::from(digit & BITS) << shift;
        shift += 5;
        if digit & MORE == 0 {
            let number = std::mem::take(&mut number) - (i64::from(digit & SIGN != 0) << shift);
            let base = if counts.len() > 2 { counts[counts.len() - 2] } else { 0 };
            counts.push(base.checked_add_signed(number).ok_or_else(damaged)?);
            shift = 0;
        }
    }
    if shift == 0 { Ok(counts) } else { Err(damaged()) }
}

pub(crate) fn counts_to_text(counts: &[u64]) -> String {
    let mut text = String::new();
    for (at, &count) in counts.iter().enumerate() {
        let mut number = count as i64 - if at > 2 { counts[at - 2] as i64 } else { 0 };
        while !(-16..16).contains(&number) {
            text.push(char::from(b'0' + (number as u8 & BITS | MORE)));
            number >>= 5;
        }
        text.push(char::from(b'0' + (number as u8 & BITS)));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_go_down_the_columns() {
        let mut masks = Masks::new(1, Size { height: 2, width: 3 });
        masks.draw_runs(0, &[1, 3, 2]).unwrap();
        assert_eq!(masks.get(0).pixels, [0, 1, 0, 1, 1, 0]);
        assert_eq!(masks.get(0).counts(), [1, 3, 2]);
        assert_eq!(masks.get(0).hull(), [0.0, 0.0, 2.0, 2.0]);
        assert!(masks.draw_runs(0, &[1, 6]).is_err());
    }

    #[test]
    fn compressed_counts_come_back_or_are_refused() {
        let counts = [0, 15, 16, 70_000, 1, 3, 1 << 40, 2];
        assert_eq!(counts_from_text(&counts_to_text(&counts)).unwrap(), counts);
        for text in ["o", "O", "0 ", "oooooooooooooooo0", "é"] {
            assert!(counts_from_text(text).is_err(), "{text}");
        }
    }
}
