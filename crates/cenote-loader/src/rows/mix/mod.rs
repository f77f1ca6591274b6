//! Mixes the rows of a batch with each other.
//!
//! Once a batch's rows are decoded, each is given a [`plan`], which the workers then follow.

mod columns;
mod mixing;
mod mosaic;
mod names;
mod pair;
mod plan;

use std::ops::RangeInclusive;

use cenote_format::{Error, Result};

pub(crate) use self::mixing::Mixing;
pub(super) use self::{columns::prepare, pair::SoftLabels};
use crate::transform::Size;

const MAX_SIDE: usize = 65_535;

/// A way to mix the rows of each batch. `docs/augmentation.md` says what becomes of each column.
///
/// ```
/// use cenote_loader::Mix;
///
/// let either = Mix::one_of([Mix::mixup(0.2), Mix::cutmix(1.0)]).probability(0.9);
/// assert_eq!("one-of:p=0.9(mixup:0.2|cutmix:1)".parse::<Mix>()?, either);
/// # Ok::<(), cenote_format::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Mix {
    method: Method,
    probability: f64,
}

#[derive(Clone, Debug, PartialEq)]
enum Method {
    MixUp(f64),
    CutMix(f64),
    /// Each with its weight.
    OneOf(Vec<(Mix, f64)>),
    Mosaic(Mosaic),
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Mosaic {
    size: Size,
    scale: [f64; 2],
    translate: f64,
    fill: u8,
    mask_fill: i64,
}

impl Mix {
    /// Blends each row with the one before it, by one weight from Beta(`alpha`, `alpha`) for the
    /// whole batch.
    pub fn mixup(alpha: f64) -> Self {
        Self::of(Method::MixUp(alpha))
    }

    /// Gives each row a rectangle of the one before it. One rectangle serves the whole batch, and
    /// its share of the area is from Beta(`alpha`, `alpha`) before it is cut to the image.
    pub fn cutmix(alpha: f64) -> Self {
        Self::of(Method::CutMix(alpha))
    }

    /// One of these for each batch, all equally likely. None may be a mosaic.
    pub fn one_of(choices: impl IntoIterator<Item = Self>) -> Self {
        Self::one_of_weighted(choices.into_iter().map(|choice| (choice, 1.0)))
    }

    /// Like [`Mix::one_of`], each as likely as its weight says.
    pub fn one_of_weighted(choices: impl IntoIterator<Item = (Self, f64)>) -> Self {
        Self::of(Method::OneOf(choices.into_iter().collect()))
    }

    /// YOLO's square of a row and three others, scaled by 0.5 to 1.5 and shifted by up to a tenth.
    pub fn mosaic(side: usize) -> Self {
        Self::mosaic_with([side, side], 0.5..=1.5, 0.1, 114)
    }

    /// A mosaic of this height and width. `translate` is a share of those, and `fill` is a grey.
    pub fn mosaic_with(
        size: [usize; 2],
        scale: RangeInclusive<f64>,
        translate: f64,
        fill: u8,
    ) -> Self {
        Self::of(Method::Mosaic(Mosaic {
            size,
            scale: scale.into_inner().into(),
            translate,
            fill,
            mask_fill: 0,
        }))
    }

    /// The class that a mosaic gives a mask where it has no image, such as 255. Other mixes have no
    /// such place.
    pub fn mask_fill(mut self, class: i64) -> Self {
        if let Method::Mosaic(mosaic) = &mut self.method {
            mosaic.mask_fill = class;
        }
        self
    }

    /// Mixes only this share of the batches, or for a mosaic of the rows. The others have the same
    /// form: soft labels, or the mosaic's size.
    pub fn probability(self, probability: f64) -> Self {
        Self { probability, ..self }
    }

    fn of(method: Method) -> Self {
        Self { method, probability: 1.0 }
    }

    /// The size of its mosaics, if it makes those.
    pub(super) fn mosaic_size(&self) -> Option<Size> {
        if let Method::Mosaic(mosaic) = self.method { Some(mosaic.size) } else { None }
    }

    fn may_cut(&self) -> bool {
        match &self.method {
            Method::OneOf(choices) => choices.iter().any(|(choice, _)| choice.may_cut()),
            method => matches!(method, Method::CutMix(_)),
        }
    }

    fn may_blend(&self) -> bool {
        match &self.method {
            Method::OneOf(choices) => choices.iter().any(|(choice, _)| choice.may_blend()),
            method => matches!(method, Method::MixUp(_)),
        }
    }

    fn check(&self) -> Result<()> {
        let is_positive = |number: f64| number.is_normal() && number > 0.0;
        let fault = match &self.method {
            _ if !(0.0..=1.0).contains(&self.probability) => {
                format!("the probability of mixing is from 0 to 1, not {}", self.probability)
            }
            Method::MixUp(alpha) | Method::CutMix(alpha) if !is_positive(*alpha) => {
                format!("the alpha of mixup or cutmix is above 0, not {alpha}")
            }
            Method::OneOf(choices) if choices.iter().any(|(it, _)| it.mosaic_size().is_some()) => {
                "a mosaic cannot be one of several mixes; give it a probability".to_owned()
            }
            Method::OneOf(choices)
                if !is_positive(choices.iter().map(|(_, weight)| weight).sum())
                    || choices.iter().any(|(_, weight)| *weight < 0.0) =>
            {
                "one-of needs some mixes, with weights of 0 or more that are not all 0".to_owned()
            }
            Method::OneOf(choices) => return choices.iter().try_for_each(|(it, _)| it.check()),
            Method::Mosaic(Mosaic { size, scale: [least, most], translate, .. })
                if !size.iter().all(|side| (1..=MAX_SIDE).contains(side))
                    || !is_positive(*least)
                    || !(*least..=16.0).contains(most)
                    || !(0.0..=1.0).contains(translate) =>
            {
                format!(
                    "a mosaic has sides of 1 to {MAX_SIDE} pixels, a scale that is a rising range \
                     above 0 and up to 16, and a translation from 0 to 1, not {size:?}, \
                     [{least}, {most}] and {translate}"
                )
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(fault))
    }
}
