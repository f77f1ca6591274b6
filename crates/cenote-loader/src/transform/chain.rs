//! Collapses a column's crops, flips and resize into one pass over each image.

use cenote_format::{DType, Error, Result, Shape, Tensor, Value};
use cenote_media::{Decoding, Filter, Recipe, Renderer};
use cenote_order::engine::Random;

use super::{
    Operation, Size, Transform,
    frame::{Frame, Span},
};
use crate::{allocator::zeroed, layout::Layout};

/// A step that moves pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Move {
    ResizeShortSide(usize),
    Resize(Size),
    CenterCrop(Size),
    RandomResizedCrop { size: Size, area: [f64; 2], aspect: [f64; 2] },
    Flip,
}

impl Move {
    /// The size that it was given.
    pub(super) fn size(self) -> Option<Size> {
        match self {
            Self::ResizeShortSide(side) => Some([side, side]),
            Self::Resize(size) | Self::CenterCrop(size) | Self::RandomResizedCrop { size, .. } => {
                Some(size)
            }
            Self::Flip => None,
        }
    }
}

/// Crops and flips in any order, around at most one resize.
#[derive(Clone, Debug, Default)]
pub(crate) struct Chain {
    moves: Vec<Move>,
    decoding: Decoding,
}

impl Chain {
    /// Takes those transforms that move pixels.
    pub(crate) fn new(transforms: &[Transform], decoding: Decoding) -> Result<Self> {
        let moving = |transform: &Transform| match transform.0 {
            Operation::Move(step) => Some(step),
            _ => None,
        };
        let moves: Vec<Move> = transforms.iter().filter_map(moving).collect();
        let resizes = moves.iter().filter(|step| !matches!(step, Move::CenterCrop(_) | Move::Flip));
        if let [first, second, ..] = &Vec::from_iter(resizes.copied().map(Transform::moving))[..] {
            return Err(Error::invalid(format!(
                "{first} and {second} both resize, and an image is resized once; leave one out"
            )));
        }
        Ok(Self { moves, decoding })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.moves.is_empty()
    }

    pub(crate) fn flips(&self) -> bool {
        self.moves.contains(&Move::Flip)
    }

    /// The size of the result, which no random draw affects.
    pub(crate) fn size(&self, image: Size) -> Size {
        self.moves.iter().fold(image, |size, step| match *step {
            Move::ResizeShortSide(side) => with_short_side(size, side),
            _ => step.size().unwrap_or(size),
        })
    }

    /// Writes an image as RGB pixels.
    pub(crate) fn render(
        &self,
        renderer: &mut Renderer,
        (image, frame): (&Value, &Frame),
        out: &mut [u8],
    ) -> Result<()> {
        frame.fill(3, out, |out| renderer.render(image, &frame.recipe(self.decoding), out))
    }

    /// Moves every plane of an array alike, in its own dtype and channels. `axis` is its height's.
    pub(crate) fn warp(
        &self,
        renderer: &mut Renderer,
        (array, frame): (&Tensor, &Frame),
        (axis, filter): (usize, Filter),
    ) -> Result<Tensor> {
        let (dtype, mut shape) = (array.dtype(), Shape::from_slice(array.shape()));
        shape[axis..axis + 2].copy_from_slice(&frame.size());
        let mut out = zeroed(Layout { dtype, shape: shape.clone() }.bytes())?;
        if out.is_empty() {
            return Tensor::new(dtype, shape, out);
        }
        let planes: usize = shape[..axis].iter().product();
        let pixel = shape[axis + 2..].iter().product::<usize>() * dtype.size();
        let (from_bytes, to_bytes) = (array.data().len() / planes, out.len() / planes);
        let recipe = Recipe { filter, ..frame.recipe(self.decoding) };
        for (place, target) in out.chunks_exact_mut(to_bytes).enumerate() {
            let data = array.data().slice(place * from_bytes..(place + 1) * from_bytes);
            let plane = Tensor::new(dtype, &array.shape()[axis..], data)?;
            if (dtype, pixel, filter) == (DType::U8, 3, Filter::Bilinear) {
                self.render(renderer, (&plane.into(), frame), target)?;
            } else {
                frame.fill(pixel, target, |out| recipe.apply(&plane, out))?;
            }
        }
        Tensor::new(dtype, shape, out)
    }

    /// Draws what becomes of an image of this size.
    pub(crate) fn frame(&self, size: Size, random: &mut Random) -> Result<Frame> {
        if size.contains(&0) {
            return Err(Error::invalid("the image has no pixels to transform"));
        }
        let mut frame = Frame::new(size);
        for step in &self.moves {
            let size = frame.size();
            match *step {
                Move::ResizeShortSide(side) => frame.resize(with_short_side(size, side))?,
                Move::Resize(size) => frame.resize(size)?,
                Move::CenterCrop(kept) => {
                    frame.crop([0, 1].map(|axis| centered(size[axis], kept[axis])));
                }
                Move::RandomResizedCrop { size: resized, area, aspect } => {
                    frame.crop(random_part(size, area, aspect, random));
                    frame.resize(resized)?;
                }
                Move::Flip if random.below(2) == 1 => frame.flip(),
                Move::Flip => {}
            }
        }
        Ok(frame)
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
    use cenote_media::Rect;
    use cenote_order::engine::Purpose;

    use super::*;

    fn recipe(transforms: &[Transform], size: Size, position: u64) -> Recipe {
        let mut random = Random::new(Purpose::Transform, &[7, 0, position]);
        let exact = Decoding::default();
        Chain::new(transforms, exact).unwrap().frame(size, &mut random).unwrap().recipe(exact)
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
