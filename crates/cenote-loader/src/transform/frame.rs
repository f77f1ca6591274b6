//! Crops, padding and flips around at most one resize, which take one pass over an image.

use std::ops::Range;

use cenote_format::Result;
use cenote_kernels::Filter;
use cenote_media::{Recipe, Rect};

use super::{Size, plan::Fill};

/// A run of pixels along one axis. It starts before 0 where a crop has padded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Span {
    pub(super) start: isize,
    pub(super) len: usize,
}

impl Span {
    pub(super) fn end(self) -> isize {
        self.start + self.len as isize
    }
}

/// One axis of the result so far, in the coordinates of the image or, once resized, of the resize.
#[derive(Clone, Copy, Debug, PartialEq)]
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

    /// The part of the result that is not padding.
    fn picture(self) -> Range<usize> {
        let Self { view, filled, mirrored } = self;
        let before = if mirrored { view.end() - filled.end() } else { filled.start - view.start };
        let start = before.clamp(0, view.len as isize) as usize;
        start..start + filled.len
    }
}

/// Where an image's pixels go, once every random choice has been drawn.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Frame {
    axes: [Axis; 2],
    /// The part of the image that was resized, and the size that it was given.
    resized: Option<(Rect, Size)>,
    filter: Filter,
    pub(super) fill: Fill,
}

impl Frame {
    pub(super) fn new(size: Size) -> Self {
        let axes = size.map(Axis::whole);
        Self { axes, resized: None, filter: Filter::Bilinear, fill: Fill::default() }
    }

    /// The size of the result so far.
    pub(super) fn size(&self) -> Size {
        self.axes.map(|axis| axis.view.len)
    }

    /// Flips along both axes are a half turn, and no mirror.
    pub(super) fn is_mirror(&self) -> bool {
        self.axes[0].mirrored != self.axes[1].mirrored
    }

    pub(super) fn is_padded(&self) -> bool {
        self.axes.iter().any(|axis| axis.filled != axis.view)
    }

    /// The rows and the columns of the result that are not padding.
    pub(super) fn picture(&self) -> [Range<usize>; 2] {
        self.axes.map(Axis::picture)
    }

    pub(super) fn flip(&mut self, axis: usize) {
        self.axes[axis].mirrored ^= true;
    }

    pub(super) fn crop(&mut self, part: [Span; 2]) {
        self.axes.iter_mut().zip(part).for_each(|(axis, part)| axis.crop(part));
    }

    pub(super) fn can_resize(&self) -> bool {
        self.resized.is_none() && !self.is_padded()
    }

    pub(super) fn resize(&mut self, size: Size, filter: Filter) {
        self.resized = Some((self.filled(), size));
        self.filter = filter;
        for (axis, len) in self.axes.iter_mut().zip(size) {
            *axis = Axis { mirrored: axis.mirrored, ..Axis::whole(len) };
        }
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

    /// How to make all but the padding, or `None` if there is nothing else.
    pub(super) fn recipe(&self) -> Option<Recipe> {
        let filled = self.filled();
        let (crop, [height, width], window) = match self.resized {
            Some((crop, size)) => (crop, size, Some(filled)),
            None => (filled, [filled.height, filled.width], None),
        };
        let filter = match self.filter {
            Filter::Nearest => cenote_media::Filter::Nearest,
            Filter::Bilinear => cenote_media::Filter::Bilinear,
            Filter::Bicubic => cenote_media::Filter::Bicubic,
        };
        let recipe = Recipe {
            window,
            filter,
            flip: self.axes[1].mirrored,
            flip_vertical: self.axes[0].mirrored,
            ..Recipe::new(crop, height, width)
        };
        (filled.height > 0 && filled.width > 0).then_some(recipe)
    }

    /// Fills `out` with the result. `padding` is one pixel, and `draw` follows the recipe.
    pub(super) fn paint(
        &self,
        padding: &[u8],
        out: &mut [u8],
        draw: impl FnOnce(Recipe, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let Some(recipe) = self.recipe() else {
            repeat(padding, out);
            return Ok(());
        };
        let [rows, columns] = self.picture();
        let stride = self.size()[1] * padding.len();
        let row_bytes = columns.len() * padding.len();
        let first = rows.start * stride + columns.start * padding.len();
        draw(recipe, &mut out[first..][..rows.len() * row_bytes])?;
        // The rows were drawn end to end. The last moves to its place first, over none that waits.
        for row in (1..rows.len()).rev().filter(|_| row_bytes < stride) {
            let (from, to) = (first + row * row_bytes, first + row * stride);
            out.copy_within(from..from + row_bytes, to);
            repeat(padding, &mut out[to - (stride - row_bytes)..to]);
        }
        repeat(padding, &mut out[..first]);
        repeat(padding, &mut out[first + (rows.len() - 1) * stride + row_bytes..]);
        Ok(())
    }

    fn filled(&self) -> Rect {
        let [rows, columns] = self.axes.map(|axis| axis.filled);
        let (top, left) = (rows.start as usize, columns.start as usize);
        Rect { top, left, height: rows.len, width: columns.len }
    }
}

/// Fills `out` with copies of a pixel.
pub(super) fn repeat(pixel: &[u8], out: &mut [u8]) {
    if pixel.iter().all(|&byte| byte == pixel[0]) {
        out.fill(pixel[0]);
    } else {
        out.chunks_exact_mut(pixel.len()).for_each(|target| target.copy_from_slice(pixel));
    }
}
