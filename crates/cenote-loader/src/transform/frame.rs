//! The outcome of crops, a resize and flips for one image.

use cenote_format::{Error, Result};
use cenote_media::{Decoding, Recipe, Rect};

use super::Size;

/// A run of pixels along one axis. It starts before 0 where a crop has padded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Span {
    pub(super) start: isize,
    pub(super) len: usize,
}

impl Span {
    fn end(self) -> isize {
        self.start + self.len as isize
    }
}

/// One axis of the result so far, in the coordinates of the image or, once resized, of the resize.
#[derive(Clone, Copy)]
struct Axis {
    view: Span,
    /// The part of `view` that is not padding.
    filled: Span,
    mirrored: bool,
}

impl Axis {
    fn whole(len: usize) -> Self {
        let all = Span { start: 0, len };
        Self { view: all, filled: all, mirrored: false }
    }

    /// `part` counts from the start of the result so far, which may be mirrored.
    fn crop(&mut self, part: Span) {
        let offset = if self.mirrored { self.view.len as isize - part.end() } else { part.start };
        self.view = Span { start: self.view.start + offset, len: part.len };
        let start = self.filled.start.max(self.view.start);
        let end = self.filled.end().min(self.view.end());
        self.filled = Span { start, len: (end - start).max(0) as usize };
    }

    fn padding_before(self) -> usize {
        let (view, filled) = (self.view, self.filled);
        (if self.mirrored { view.end() - filled.end() } else { filled.start - view.start }) as usize
    }
}

/// Where an image's pixels go, once every random choice has been drawn.
pub(crate) struct Frame {
    axes: [Axis; 2],
    /// The part of the image that was resized, and the size that it was given.
    resized: Option<(Rect, Size)>,
}

impl Frame {
    pub(super) fn new(size: Size) -> Self {
        Self { axes: size.map(Axis::whole), resized: None }
    }

    /// The size of the result so far.
    pub(super) fn size(&self) -> Size {
        self.axes.map(|axis| axis.view.len)
    }

    pub(super) fn is_mirrored(&self) -> bool {
        self.axes[1].mirrored
    }

    pub(super) fn flip(&mut self) {
        self.axes[1].mirrored ^= true;
    }

    /// Where a point of the image goes. Both are x and y in pixels from the top left corner.
    pub(super) fn point(&self, [mut x, mut y]: [f64; 2]) -> [f64; 2] {
        if let Some((crop, [height, width])) = self.resized {
            x = (x - crop.left as f64) * width as f64 / crop.width as f64;
            y = (y - crop.top as f64) * height as f64 / crop.height as f64;
        }
        [(x, self.axes[1]), (y, self.axes[0])].map(|(at, Axis { view, mirrored, .. })| {
            if mirrored { view.end() as f64 - at } else { at - view.start as f64 }
        })
    }

    /// Fills `out` with the result, in pixels of `pixel` bytes. `draw` writes all but the padding.
    pub(super) fn fill(
        &self,
        pixel: usize,
        out: &mut [u8],
        draw: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        if !self.is_padded() {
            return draw(out);
        }
        out.fill(0);
        let [rows, columns] = self.axes;
        let row_bytes = columns.filled.len * pixel;
        let mut picture = vec![0; rows.filled.len * row_bytes];
        if picture.is_empty() {
            return Ok(());
        }
        draw(&mut picture)?;
        let targets = out.chunks_exact_mut(columns.view.len * pixel).skip(rows.padding_before());
        for (target, row) in targets.zip(picture.chunks_exact(row_bytes)) {
            target[columns.padding_before() * pixel..][..row_bytes].copy_from_slice(row);
        }
        Ok(())
    }

    fn is_padded(&self) -> bool {
        self.axes.iter().any(|axis| axis.filled != axis.view)
    }

    fn filled(&self) -> Rect {
        let [rows, columns] = self.axes.map(|axis| axis.filled);
        let (top, left) = (rows.start as usize, columns.start as usize);
        Rect { top, left, height: rows.len, width: columns.len }
    }

    pub(super) fn crop(&mut self, part: [Span; 2]) {
        self.axes.iter_mut().zip(part).for_each(|(axis, part)| axis.crop(part));
    }

    pub(super) fn resize(&mut self, size: Size) -> Result<()> {
        if self.is_padded() {
            return Err(Error::invalid(
                "the image is smaller than the center crop, and padding cannot be resized; \
                 resize before the crop",
            ));
        }
        self.resized = Some((self.filled(), size));
        for (axis, len) in self.axes.iter_mut().zip(size) {
            *axis = Axis { mirrored: axis.mirrored, ..Axis::whole(len) };
        }
        Ok(())
    }

    pub(super) fn recipe(&self, decoding: Decoding) -> Recipe {
        let filled = self.filled();
        let (crop, [height, width], window) = match self.resized {
            Some((crop, size)) => (crop, size, Some(filled)),
            None => (filled, [filled.height, filled.width], None),
        };
        Recipe { window, flip: self.axes[1].mirrored, decoding, ..Recipe::new(crop, height, width) }
    }
}
