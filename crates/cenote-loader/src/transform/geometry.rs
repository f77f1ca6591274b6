//! The steps that move pixels, with torchvision's sizes, offsets and distributions.

use cenote_format::{Error, Result};
use cenote_order::engine::Random;

use super::{
    Sampling, Size,
    affine::Affine,
    border::PaddingMode,
    draws::{uniform, up_to},
    frame::Span,
    plan::Plan,
    values::{Sides, Spread},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Move {
    Resize {
        size: Sides,
        max_size: Option<usize>,
    },
    RandomShortestSize {
        min_size: Vec<usize>,
        max_size: Option<usize>,
    },
    /// The target is a width and a height, as it is in torchvision.
    ScaleJitter {
        target: [usize; 2],
        scale: [f64; 2],
    },
    Letterbox {
        size: Size,
        scale_up: bool,
    },
    CenterCrop(Size),
    RandomCrop {
        size: Size,
        padding: [usize; 4],
        pad_if_needed: bool,
        mode: PaddingMode,
    },
    RandomResizedCrop {
        size: Size,
        area: [f64; 2],
        aspect: [f64; 2],
    },
    Pad {
        padding: [usize; 4],
        mode: PaddingMode,
    },
    Flip {
        axis: usize,
    },
    Rotation {
        degrees: Spread<0>,
        expand: bool,
    },
    Affine {
        degrees: Spread<0>,
        translate: [f64; 2],
        scale: [f64; 2],
        shear: [f64; 4],
    },
}

impl Move {
    pub(super) fn resamples(&self) -> bool {
        !matches!(
            self,
            Self::CenterCrop(_) | Self::RandomCrop { .. } | Self::Pad { .. } | Self::Flip { .. }
        )
    }

    /// Whether its result can show more than the image.
    pub(super) fn fills(&self) -> bool {
        !matches!(
            self,
            Self::Resize { .. }
                | Self::RandomShortestSize { .. }
                | Self::ScaleJitter { .. }
                | Self::RandomResizedCrop { .. }
                | Self::Flip { .. }
        )
    }

    /// The size of its result. Here 0 is a length that varies.
    pub(super) fn known_size(&self, image: Size) -> Size {
        match *self {
            Self::Resize { size: Sides::Both(size), .. }
            | Self::Letterbox { size, .. }
            | Self::CenterCrop(size)
            | Self::RandomCrop { size, .. }
            | Self::RandomResizedCrop { size, .. } => size,
            Self::Resize { size, max_size } if !image.contains(&0) => {
                resized(image, size, max_size)
            }
            Self::Pad { padding: [left, top, right, bottom], .. } => {
                let padded = |len, padding| if len == 0 { 0 } else { len + padding };
                [padded(image[0], top + bottom), padded(image[1], left + right)]
            }
            Self::Flip { .. } | Self::Rotation { expand: false, .. } | Self::Affine { .. } => image,
            _ => [0, 0],
        }
    }

    pub(super) fn draw(
        &self,
        plan: &mut Plan,
        sampling: Sampling,
        random: &mut Random,
    ) -> Result<()> {
        let image = plan.size();
        let [height, width] = image.map(|len| len as f64);
        let scaled = |factor: f64| image.map(|len| ((len as f64 * factor) as usize).max(1));
        let (filter, fill) = (sampling.filter, sampling.fill());
        match *self {
            Self::Resize { size, max_size } => plan.resize(resized(image, size, max_size), filter),
            Self::RandomShortestSize { ref min_size, max_size } => {
                let factor = min_size[up_to(random, min_size.len() - 1)] as f64 / height.min(width);
                let most = max_size.map_or(factor, |most| most as f64 / height.max(width));
                plan.resize(scaled(factor.min(most)), filter);
            }
            Self::ScaleJitter { target, scale } => {
                let fit = (target[0] as f64 / width).min(target[1] as f64 / height);
                plan.resize(scaled(fit * uniform(random, scale)), filter);
            }
            Self::Letterbox { size, scale_up } => {
                let fit = (size[0] as f64 / height).min(size[1] as f64 / width);
                let factor = if scale_up { fit } else { fit.min(1.0) };
                plan.resize(image.map(|len| round(len as f64 * factor).max(1)), filter);
                plan.crop(middle(plan.size(), size), fill);
            }
            Self::CenterCrop(size) => plan.crop(middle(image, size), fill),
            Self::RandomCrop { size, padding, pad_if_needed, mode } => {
                let padded = Self::Pad { padding, mode }.known_size(image);
                let [rows, columns] = [0, 1].map(|axis| size[axis].saturating_sub(padded[axis]));
                if rows + columns > 0 && !pad_if_needed {
                    return Err(Error::invalid(format!(
                        "a random crop of {}×{} does not fit in {}×{}; resize the image first, or \
                         give the crop pad_if_needed",
                        size[0], size[1], padded[0], padded[1]
                    )));
                }
                // Both sides get all that is missing, so the image can be anywhere in the crop.
                let missing = [columns, rows, columns, rows];
                plan.pad([0, 1, 2, 3].map(|side| padding[side] + missing[side]), mode, fill);
                plan.crop(anywhere(plan.size(), size, random), fill);
            }
            Self::RandomResizedCrop { size, area, aspect } => {
                plan.crop(random_part(image, area, aspect, random), fill);
                plan.resize(size, filter);
            }
            Self::Pad { padding, mode } => plan.pad(padding, mode, fill),
            Self::Flip { axis } => plan.flip(axis),
            Self::Rotation { degrees, expand } => {
                let degrees = uniform(random, degrees.0);
                let size = if expand { around_turned(image, degrees) } else { image };
                plan.warp(Affine::rotation(degrees).centred(image, size), size, sampling);
            }
            Self::Affine { degrees, translate, scale, shear } => {
                let angle = uniform(random, degrees.0);
                let shift = [translate[0] * width, translate[1] * height]
                    .map(|most| random.between(-most, most).round_ties_even());
                let scale = uniform(random, scale);
                let shear = [0, 2].map(|at| random.between(shear[at], shear[at + 1]));
                let map = Affine::new(angle, scale, shear).centred(image, image).shifted(shift);
                plan.warp(map, image, sampling);
            }
        }
        Ok(())
    }
}

pub(super) fn round(len: f64) -> usize {
    len.round_ties_even() as usize
}

/// A side that follows from the other is rounded down.
fn resized(image: Size, size: Sides, max_size: Option<usize>) -> Size {
    let with = |size: Size, side: usize, from: usize| {
        size.map(|len| (len.saturating_mul(side) / from).max(1))
    };
    let scaled = match size {
        Sides::Both(size) => return size,
        Sides::Shorter(side) => with(image, side, image[0].min(image[1])),
        Sides::None => image,
    };
    let longer = scaled[0].max(scaled[1]);
    match max_size {
        Some(most) if longer > most || size == Sides::None => with(scaled, most, longer),
        _ => scaled,
    }
}

/// A crop's offset is rounded to even, and an odd pixel of padding goes at the end.
fn middle(image: Size, part: Size) -> [Span; 2] {
    [0, 1].map(|axis| {
        let spare = image[axis] as isize - part[axis] as isize;
        let start = if spare < 0 { spare / 2 } else { round(spare as f64 / 2.0) as isize };
        Span { start, len: part[axis] }
    })
}

pub(super) fn anywhere(image: Size, part: Size, random: &mut Random) -> [Span; 2] {
    [0, 1].map(|axis| Span {
        start: up_to(random, image[axis] - part[axis]) as isize,
        len: part[axis],
    })
}

/// The two sides of a rectangle with a random share of an image's area. The second over the first
/// is drawn from `ratio`.
pub(super) fn random_sides(
    image: Size,
    area: [f64; 2],
    ratio: [f64; 2],
    random: &mut Random,
) -> Size {
    let pixels = image[0] as f64 * image[1] as f64 * uniform(random, area);
    let ratio = uniform(random, ratio.map(f64::ln)).exp();
    [round((pixels / ratio).sqrt()), round((pixels * ratio).sqrt())]
}

/// Ten tries for a part that fits, and then the largest one in the middle.
fn random_part(image: Size, area: [f64; 2], aspect: [f64; 2], random: &mut Random) -> [Span; 2] {
    for _ in 0..10 {
        let part = random_sides(image, area, aspect, random);
        if [0, 1].iter().all(|&axis| (1..=image[axis]).contains(&part[axis])) {
            return anywhere(image, part, random);
        }
    }
    let part = [round(image[1] as f64 / aspect[0]), round(image[0] as f64 * aspect[1])];
    [0, 1].map(|axis| {
        let len = part[axis].clamp(1, image[axis]);
        Span { start: ((image[axis] - len) / 2) as isize, len }
    })
}

/// The size that holds a turned image. As in Pillow, its edges lie on the image's grid of pixels,
/// except after whole quarter turns.
fn around_turned(image: Size, degrees: f64) -> Size {
    let (sin, cos) = degrees.to_radians().sin_cos();
    [0, 1].map(|axis| {
        let len = image[axis] as f64;
        let turned = len * cos.abs() + image[1 - axis] as f64 * sin.abs();
        if degrees % 90.0 == 0.0 {
            return round(turned);
        }
        (((len + turned) / 2.0).ceil() - ((len - turned) / 2.0).floor()) as usize
    })
}
