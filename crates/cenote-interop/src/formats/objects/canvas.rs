//! Turns shapes that were drawn on an image as it is stored, so that they fit it when upright.

use cenote_format::Form;

use super::Size;
use crate::import::Row;

const OTHER_SIZE: &str = "an annotation states another size than its image has, so its shapes \
    may not line up; the image may have been resized";
const SAME_SIZE: &str = "an image's EXIF orientation keeps its size, so nothing tells whether it \
    was annotated upright; its shapes were not turned";

/// The picture that shapes were drawn on.
#[derive(Clone, Copy)]
pub(crate) struct Canvas {
    pub(crate) size: Size,
    /// The EXIF orientation that makes it upright, or 0 if it is so.
    orientation: u8,
}

impl Canvas {
    /// What a file that states this size was drawn on.
    ///
    /// A tool that ignores EXIF gives itself away only where the turn swaps two unequal sides.
    pub(crate) fn of(image: &Form, stated: Option<Size>, row: &mut Row) -> Self {
        let upright = Size::of(image);
        let size = stated.unwrap_or(upright);
        let stored = if image.orientation >= 5 { upright.transposed() } else { upright };
        if size == stored && stored != upright {
            return Self { size, orientation: image.orientation };
        }
        if size != upright {
            row.warn(OTHER_SIZE);
        } else if image.orientation != 0 && stored == upright {
            row.warn(SAME_SIZE);
        }
        Self { size, orientation: 0 }
    }

    pub(crate) fn is_turned(self) -> bool {
        self.orientation != 0
    }

    pub(crate) fn upright_size(self) -> Size {
        if self.is_turned() { self.size.transposed() } else { self.size }
    }

    fn reverses_rows(self) -> bool {
        matches!(self.orientation, 6 | 7)
    }

    fn reverses_columns(self) -> bool {
        matches!(self.orientation, 7 | 8)
    }

    /// Where a point lies in the upright image. The corner of the first pixel is (0, 0).
    pub(crate) fn point(self, [x, y]: [f64; 2]) -> [f64; 2] {
        let x = if self.reverses_columns() { self.size.width as f64 - x } else { x };
        let y = if self.reverses_rows() { self.size.height as f64 - y } else { y };
        if self.is_turned() { [y, x] } else { [x, y] }
    }

    /// A box's left, top, right and bottom in the upright image.
    pub(crate) fn edges(self, [mut left, mut top, mut right, mut bottom]: [f64; 4]) -> [f64; 4] {
        if self.reverses_columns() {
            std::mem::swap(&mut left, &mut right);
        }
        if self.reverses_rows() {
            std::mem::swap(&mut top, &mut bottom);
        }
        let [left, top] = self.point([left, top]);
        let [right, bottom] = self.point([right, bottom]);
        [left, top, right, bottom]
    }

    /// Makes a mask of the canvas's size upright, whatever the bytes of a pixel.
    pub(crate) fn turn_pixels(self, pixels: &mut [u8]) {
        if !self.is_turned() {
            return;
        }
        let Size { height, width } = self.size;
        let depth = pixels.len() / self.size.area();
        let stored = pixels.to_vec();
        for (at, pixel) in pixels.chunks_exact_mut(depth).enumerate() {
            let (column, row) = (at / height, at % height);
            let column = if self.reverses_columns() { width - 1 - column } else { column };
            let row = if self.reverses_rows() { height - 1 - row } else { row };
            pixel.copy_from_slice(&stored[(row * width + column) * depth..][..depth]);
        }
    }
}
