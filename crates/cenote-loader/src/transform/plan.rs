//! What becomes of one image once every random choice has been drawn, as plain data.
//!
//! A step joins an earlier stage where that gives the pixels of taking the steps one by one.

use std::ops::Range;

use cenote_kernels::{Colour, Filter};
use cenote_media::Rect;

use super::{
    Sampling, Size,
    affine::Affine,
    border::{Border, PaddingMode},
    erase::Erasure,
    frame::{Frame, Span},
};

/// What is put where the image is not.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Fill {
    pub(super) pixel: [u8; 3],
    pub(super) class: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Warp {
    /// From the image to the result.
    pub(super) map: Affine,
    pub(super) size: Size,
    pub(super) filter: Filter,
    pub(super) fill: Fill,
}

/// One pass over an image.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Stage {
    Resample(Frame),
    Warp(Warp),
    Border(Border),
    Colour(Colour),
    Erase(Erasure),
}

impl Stage {
    /// The size of its result, or `None` if it works in place and moves no pixel.
    pub(super) fn size(&self) -> Option<Size> {
        match self {
            Self::Resample(frame) => Some(frame.size()),
            Self::Warp(Warp { size, .. }) | Self::Border(Border { size, .. }) => Some(*size),
            Self::Colour(_) | Self::Erase(_) => None,
        }
    }

    /// The rows and the columns of its result in which objects can be, if it moves pixels.
    pub(super) fn picture(&self) -> Option<[Range<usize>; 2]> {
        match self {
            Self::Resample(frame) => Some(frame.picture()),
            _ => self.size().map(|size| size.map(|len| 0..len)),
        }
    }

    /// Where it takes a point, which is x and y.
    pub(super) fn point(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        match self {
            Self::Resample(frame) => frame.point([x, y]),
            Self::Warp(warp) => warp.map.point([x, y]),
            Self::Border(Border { before: [top, left], .. }) => [x + *left as f64, y + *top as f64],
            Self::Colour(_) | Self::Erase(_) => [x, y],
        }
    }

    /// Whether each pixel's result depends on that pixel alone.
    fn is_pointwise(&self) -> bool {
        use Colour::{Autocontrast, Blur, Contrast, Equalize, Sharpness};
        let Self::Colour(colour) = self else { return false };
        !matches!(colour, Contrast(_) | Equalize | Autocontrast | Sharpness(_) | Blur { .. })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plan {
    /// The first is a resample, which also decodes.
    stages: Vec<Stage>,
    source: Size,
    size: Size,
}

impl Plan {
    pub(super) fn new(size: Size) -> Self {
        Self { stages: vec![Stage::Resample(Frame::new(size))], source: size, size }
    }

    pub(super) fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// Of the image that it starts from.
    pub(super) fn source_size(&self) -> Size {
        self.source
    }

    /// Of the result so far.
    pub(crate) fn size(&self) -> Size {
        self.size
    }

    pub(crate) fn changes_nothing(&self) -> bool {
        self.stages == [Stage::Resample(Frame::new(self.source))]
    }

    /// The part of the image that it reads, if any.
    pub(crate) fn needed(&self) -> Option<Rect> {
        let Stage::Resample(frame) = &self.stages[0] else { return None };
        Some(frame.recipe()?.crop)
    }

    /// Whether left and right have changed sides.
    pub(super) fn is_mirror(&self) -> bool {
        let is_mirror = |stage: &&Stage| matches!(stage, Stage::Resample(it) if it.is_mirror());
        self.stages.iter().filter(is_mirror).count() % 2 == 1
    }

    pub(super) fn recolour(&mut self, colour: Colour) {
        self.stages.push(Stage::Colour(colour));
    }

    pub(super) fn erase(&mut self, erasure: Erasure) {
        self.stages.push(Stage::Erase(erasure));
    }

    /// No colour operation tells an image from its mirror image, so a flip can go before them all.
    pub(super) fn flip(&mut self, axis: usize) {
        match self.stages.iter_mut().rfind(|stage| !matches!(stage, Stage::Colour(_))) {
            Some(Stage::Resample(frame)) => frame.flip(axis),
            _ => self.add_frame(|frame| frame.flip(axis)),
        }
    }

    pub(super) fn resize(&mut self, size: Size, filter: Filter) {
        match self.stages.last_mut() {
            _ if size == self.size => {}
            Some(Stage::Resample(frame)) if frame.can_resize() => frame.resize(size, filter),
            _ => self.add_frame(|frame| frame.resize(size, filter)),
        }
        self.size = size;
    }

    /// Keeps a part, which is filled where it leaves the image.
    pub(super) fn crop(&mut self, part: [Span; 2], fill: Fill) {
        let size = part.map(|span| span.len);
        let is_inside = part
            .iter()
            .zip(self.size)
            .all(|(span, len)| span.start >= 0 && span.end() <= len as isize);
        let pad = |frame: &mut Frame| {
            frame.crop(part);
            frame.fill = fill;
        };
        match self.stages.iter_mut().rfind(|stage| !(is_inside && stage.is_pointwise())) {
            _ if is_inside && size == self.size => {}
            Some(Stage::Resample(frame)) if is_inside => frame.crop(part),
            Some(Stage::Resample(frame)) if !frame.is_padded() || frame.fill == fill => pad(frame),
            Some(Stage::Warp(warp)) if is_inside => {
                warp.map = warp.map.shifted([-part[1].start as f64, -part[0].start as f64]);
                warp.size = size;
            }
            _ => self.add_frame(pad),
        }
        self.size = size;
    }

    /// `sides` are the left, the top, the right and the bottom.
    pub(super) fn pad(&mut self, sides: [usize; 4], mode: PaddingMode, fill: Fill) {
        let [left, top, right, bottom] = sides;
        let (before, size) =
            ([top, left], [top + self.size[0] + bottom, left + self.size[1] + right]);
        if mode == PaddingMode::Constant || size == self.size {
            self.crop([0, 1].map(|at| Span { start: -(before[at] as isize), len: size[at] }), fill);
        } else {
            self.stages.push(Stage::Border(Border { size, before, mode }));
            self.size = size;
        }
    }

    /// `map` takes the image to a result of this size.
    pub(super) fn warp(&mut self, map: Affine, size: Size, sampling: Sampling) {
        let fill = sampling.fill();
        if let Some([right, down]) = map.whole_shift() {
            let part = [Span { start: -down, len: size[0] }, Span { start: -right, len: size[1] }];
            self.crop(part, fill);
        } else {
            self.stages.push(Stage::Warp(Warp { map, size, filter: sampling.filter, fill }));
            self.size = size;
        }
    }

    fn add_frame(&mut self, change: impl FnOnce(&mut Frame)) {
        let mut frame = Frame::new(self.size);
        change(&mut frame);
        self.stages.push(Stage::Resample(frame));
    }
}
