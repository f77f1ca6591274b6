//! Collapses a column's transforms into one pass over each image.

use cenote_format::{Error, Result, Value};
use cenote_media::{Recipe, Rect, Renderer};

use crate::{
    Transform,
    random::Random,
    transform::{Operation, Size},
};

/// Crops and flips in any order, around at most one resize.
#[derive(Debug, Default)]
pub(crate) struct Chain {
    operations: Vec<Operation>,
    fast_dct: bool,
}

impl Chain {
    pub(crate) fn new(transforms: &[Transform], fast_dct: bool) -> Result<Self> {
        transforms.iter().try_for_each(|transform| transform.check())?;
        let resizes = |transform: &&Transform| {
            !matches!(transform.0, Operation::CenterCrop(_) | Operation::Flip)
        };
        if let [first, second, ..] = transforms.iter().filter(resizes).collect::<Vec<_>>()[..] {
            return Err(Error::invalid(format!(
                "{first} and {second} both resize, and an image is resized once; leave one out"
            )));
        }
        Ok(Self { operations: transforms.iter().map(|transform| transform.0).collect(), fast_dct })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.operations.is_empty()
    }

    /// Whether every point stays at the same fraction of the height and of the width.
    pub(crate) fn only_scales(&self) -> bool {
        let scales = |op: &_| matches!(op, Operation::Resize(_) | Operation::ResizeShortSide(_));
        self.operations.iter().all(scales)
    }

    /// The size of the result, which no random draw affects.
    pub(crate) fn size(&self, image: Size) -> Size {
        self.operations.iter().fold(image, |size, operation| match *operation {
            Operation::ResizeShortSide(side) => with_short_side(size, side),
            Operation::Resize(size)
            | Operation::CenterCrop(size)
            | Operation::RandomResizedCrop { size, .. } => size,
            Operation::Flip => size,
        })
    }

    /// Writes an image of this `size` as RGB pixels of the size `self.size(size)`.
    pub(crate) fn render(
        &self,
        renderer: &mut Renderer,
        (image, size): (&Value, Size),
        random: &mut Random,
        out: &mut [u8],
    ) -> Result<()> {
        let frame = self.frame(size, random)?;
        let recipe = frame.recipe(self.fast_dct);
        if !frame.is_padded() {
            return renderer.render(image, &recipe, out);
        }
        out.fill(0);
        let [rows, columns] = frame.axes;
        let row_bytes = columns.filled.len * 3;
        let mut picture = vec![0; rows.filled.len * row_bytes];
        if picture.is_empty() {
            return Ok(());
        }
        renderer.render(image, &recipe, &mut picture)?;
        let targets = out.chunks_exact_mut(columns.view.len * 3).skip(rows.padding_before());
        for (target, row) in targets.zip(picture.chunks_exact(row_bytes)) {
            target[columns.padding_before() * 3..][..row_bytes].copy_from_slice(row);
        }
        Ok(())
    }

    fn frame(&self, size: Size, random: &mut Random) -> Result<Frame> {
        if size.contains(&0) {
            return Err(Error::invalid("the image has no pixels to transform"));
        }
        let mut frame = Frame { axes: size.map(Axis::whole), resized: None };
        for operation in &self.operations {
            let size = frame.axes.map(|axis| axis.view.len);
            match *operation {
                Operation::ResizeShortSide(side) => frame.resize(with_short_side(size, side))?,
                Operation::Resize(size) => frame.resize(size)?,
                Operation::CenterCrop(kept) => {
                    frame.crop([0, 1].map(|axis| centered(size[axis], kept[axis])));
                }
                Operation::RandomResizedCrop { size: resized, area, aspect } => {
                    frame.crop(random_part(size, area, aspect, random));
                    frame.resize(resized)?;
                }
                Operation::Flip => frame.axes[1].mirrored ^= random.below(2) == 1,
            }
        }
        Ok(frame)
    }
}

/// A run of pixels along one axis. It starts before 0 where a crop has padded.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Span {
    start: isize,
    len: usize,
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

struct Frame {
    axes: [Axis; 2],
    /// The part of the image that was resized, and the size that it was given.
    resized: Option<(Rect, Size)>,
}

impl Frame {
    fn is_padded(&self) -> bool {
        self.axes.iter().any(|axis| axis.filled != axis.view)
    }

    fn filled(&self) -> Rect {
        let [rows, columns] = self.axes.map(|axis| axis.filled);
        let (top, left) = (rows.start as usize, columns.start as usize);
        Rect { top, left, height: rows.len, width: columns.len }
    }

    fn crop(&mut self, part: [Span; 2]) {
        self.axes.iter_mut().zip(part).for_each(|(axis, part)| axis.crop(part));
    }

    fn resize(&mut self, size: Size) -> Result<()> {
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

    fn recipe(&self, fast_dct: bool) -> Recipe {
        let filled = self.filled();
        let (crop, [height, width], window) = match self.resized {
            Some((crop, size)) => (crop, size, Some(filled)),
            None => (filled, [filled.height, filled.width], None),
        };
        Recipe { crop, height, width, window, flip: self.axes[1].mirrored, fast_dct }
    }
}

/// The longer side is rounded down, as in torchvision.
fn with_short_side([height, width]: Size, side: usize) -> Size {
    let short = height.min(width).max(1);
    [height, width].map(|len| len.saturating_mul(side) / short)
}

/// torchvision rounds a crop's offset to even, and puts an odd pixel of padding at the end.
fn centered(len: usize, kept: usize) -> Span {
    let spare = len as isize - kept as isize;
    let start = if spare < 0 { spare / 2 } else { (spare as f64 / 2.0).round_ties_even() as isize };
    Span { start, len: kept }
}

/// torchvision's choice: ten tries for a part that fits, and then the largest one in the middle.
fn random_part(size: Size, area: [f64; 2], aspect: [f64; 2], random: &mut Random) -> [Span; 2] {
    let round = |len: f64| len.round_ties_even() as usize;
    let [height, width] = size.map(|len| len as f64);
    for _ in 0..10 {
        let pixels = height * width * random.between(area[0], area[1]);
        let ratio = random.between(aspect[0].ln(), aspect[1].ln()).exp();
        let part = [round((pixels / ratio).sqrt()), round((pixels * ratio).sqrt())];
        if [0, 1].iter().all(|&axis| (1..=size[axis]).contains(&part[axis])) {
            return [0, 1].map(|axis| {
                let start = random.below((size[axis] - part[axis] + 1) as u64) as isize;
                Span { start, len: part[axis] }
            });
        }
    }
    let part = [round(width / aspect[0]), round(height * aspect[1])];
    [0, 1].map(|axis| {
        let len = part[axis].clamp(1, size[axis]);
        Span { start: ((size[axis] - len) / 2) as isize, len }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Purpose;

    fn recipe(transforms: &[Transform], size: Size, position: u64) -> Recipe {
        let mut random = Random::new(Purpose::Transform, &[7, 0, position]);
        Chain::new(transforms, false).unwrap().frame(size, &mut random).unwrap().recipe(false)
    }

    /// Users replay old runs by these.
    #[test]
    fn random_draws_never_change() {
        let chain = [Transform::random_resized_crop(224), Transform::flip()];
        let drawn = [0, 1, 2].map(|position| recipe(&chain, [375, 500], position));
        let drawn = drawn.map(|recipe| format!("{} {}", recipe.crop, recipe.flip));
        assert_eq!(
            drawn,
            ["[186:369, 275:467] true", "[84:324, 82:310] true", "[10:340, 17:362] true"]
        );
    }

    #[test]
    fn random_crops_are_distributed_as_torchvisions() {
        let chain = [Transform::random_resized_crop(224), Transform::flip()];
        let recipes: Vec<_> = (0..4000).map(|at| recipe(&chain, [375, 500], at)).collect();
        for Recipe { crop, .. } in &recipes {
            assert!(crop.top + crop.height <= 375 && crop.left + crop.width <= 500);
            assert!((0.74..1.35).contains(&(crop.width as f64 / crop.height as f64)));
            assert!(crop.height * crop.width > 375 * 500 * 79 / 1000);
        }
        // The means of 40,000 draws by torchvision 0.28. Ours have standard errors under 1.4.
        let mean = |side: fn(&Rect) -> usize| {
            recipes.iter().map(|recipe| side(&recipe.crop)).sum::<usize>() as f64 / 4000.0
        };
        let means = [mean(|c| c.top), mean(|c| c.left), mean(|c| c.height), mean(|c| c.width)];
        let expected = [52.3, 108.7, 270.3, 282.3];
        assert!(means.iter().zip(expected).all(|(a, b)| (a - b).abs() < 4.0), "{means:?}");
        let flips = recipes.iter().filter(|recipe| recipe.flip).count();
        assert!((1900..2100).contains(&flips), "{flips}");
    }

    #[test]
    fn a_panorama_falls_back_to_its_middle() {
        let crop = recipe(&[Transform::random_resized_crop(8)], [30, 3000], 0).crop;
        assert_eq!(crop, Rect { top: 0, left: 1480, height: 30, width: 40 });
    }

    #[test]
    fn the_usual_evaluation_chain_is_one_windowed_resize() {
        let recipe = recipe(&[Transform::resize(256), Transform::center_crop(224)], [375, 500], 0);
        assert_eq!((recipe.crop, recipe.height, recipe.width), (Rect::whole(375, 500), 256, 341));
        assert_eq!(recipe.window, Some(Rect { top: 16, left: 58, height: 224, width: 224 }));
    }
}
