//! The steps that can be applied to samples.
//!
//! [`timing`] cuts a clip or a window. The steps on pixels are a [`chain`], which is drawn into a
//! [`plan`] for each sample. [`execute`] follows the plan with pixels, and [`coordinates`] with
//! boxes and points. Last, [`finish`] changes values.

mod affine;
mod border;
pub(crate) mod chain;
mod check;
mod colour;
mod constructors;
pub(crate) mod coordinates;
pub(crate) mod draws;
mod erase;
pub(crate) mod execute;
pub(crate) mod finish;
mod frame;
pub(crate) mod fused;
mod geometry;
pub(crate) mod names;
mod options;
pub(crate) mod plan;
mod policy;
pub(crate) mod sequence;
pub(crate) mod timing;
pub(crate) mod values;

use std::{fmt, sync::Arc};

use cenote_format::RowId;
use cenote_kernels::Filter;

pub use self::border::PaddingMode;
use self::{
    colour::Tint, erase::Erasing, finish::Finish, geometry::Move, plan::Fill, policy::Policy,
    timing::Time,
};

/// One step applied to every sample of a column. Those for images have the meaning that
/// torchvision gives them. `docs/augmentation.md` lists them, with their text forms.
///
/// ```
/// use cenote_loader::{Interpolation, Transform};
///
/// assert_eq!("resize:120x160".parse::<Transform>()?, Transform::resize_to(120, 160));
/// let crop = Transform::random_resized_crop(224).interpolation(Interpolation::Bicubic);
/// assert_eq!(crop.to_string(), "random-resized-crop:224:interpolation=bicubic");
/// let seldom = Transform::grayscale().probability(0.2);
/// let either = Transform::one_of([vec![seldom], vec![Transform::flip(), Transform::invert()]]);
/// assert_eq!(either.to_string(), "one-of(grayscale:p=0.2|flip,invert)");
/// # Ok::<(), cenote_format::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Transform {
    pub(crate) operation: Operation,
    probability: f64,
    sampling: Sampling,
    /// An option that it was given and does not have, for which a loader refuses it.
    stray_option: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operation {
    Time(Time),
    Move(Move),
    Tint(Tint),
    Policy(Policy),
    Erase(Erasing),
    /// One list of steps. With no weights, all are equally likely.
    Choice {
        branches: Vec<Vec<Transform>>,
        weights: Vec<f64>,
    },
    Finish(Finish),
}

/// How a step that moves pixels finds those between and beyond the image's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Sampling {
    filter: Filter,
    fill: [u8; 3],
    mask_fill: Option<i64>,
}

impl Sampling {
    fn fill(self) -> Fill {
        Fill { pixel: self.fill, class: self.mask_fill.unwrap_or(0) }
    }
}

/// A height and a width.
pub(crate) type Size = [usize; 2];

/// Which sample a [`Transform::map`] closure has been given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SampleInfo {
    /// Its row's `_id`.
    pub id: RowId,
    /// A seed for random choices that a resume or a replay repeats. It follows from the loader's
    /// seed, the epoch and the row's position, so all the columns of a row have the same one.
    pub seed: u64,
}

/// The caller's code. Only its clones equal it.
pub(crate) struct Closure<F: ?Sized>(pub(crate) Arc<F>);

impl<F: ?Sized> Clone for Closure<F> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<F: ?Sized> PartialEq for Closure<F> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<F: ?Sized> fmt::Debug for Closure<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a closure")
    }
}

impl Transform {
    pub(crate) fn new(operation: Operation) -> Self {
        Self { operation, probability: 1.0, sampling: Sampling::default(), stray_option: None }
    }

    /// The first step that passes a test, of itself and those within it.
    pub(crate) fn find(&self, test: &impl Fn(&Self) -> bool) -> Option<&Self> {
        match &self.operation {
            Operation::Choice { branches, .. } => {
                branches.iter().flatten().find_map(|step| step.find(test))
            }
            _ => test(self).then_some(self),
        }
    }

    fn has(&self, test: impl Fn(&Operation) -> bool) -> bool {
        self.find(&|step| test(&step.operation)).is_some()
    }

    /// Whether it belongs in a chain.
    fn is_on_pixels(&self) -> bool {
        matches!(
            self.operation,
            Operation::Move(_)
                | Operation::Tint(_)
                | Operation::Policy(_)
                | Operation::Erase(_)
                | Operation::Choice { .. }
        )
    }

    pub(crate) fn moves(&self) -> bool {
        self.has(|step| matches!(step, Operation::Move(_) | Operation::Policy(_)))
    }

    /// Its name and probability, if it changes which part of an image is where. A resize does not.
    pub(crate) fn reframing(&self) -> Option<(&'static str, f64)> {
        let reframes = |step: &Operation| match step {
            Operation::Move(Move::Resize { .. }) => false,
            step => matches!(step, Operation::Move(_) | Operation::Policy(_)),
        };
        Some((self.name()?, self.probability)).filter(|_| self.has(reframes))
    }

    pub(crate) fn recolours(&self) -> bool {
        self.has(|step| matches!(step, Operation::Tint(_) | Operation::Policy(_)))
    }

    fn erases(&self) -> bool {
        self.has(|step| matches!(step, Operation::Erase(_)))
    }

    /// Whether it was given a fill that a mask would not get.
    pub(crate) fn fills_only_pictures(&self) -> bool {
        let usual = self.name().and_then(names::default_of).map(|(usual, _)| usual.sampling.fill);
        self.sampling.mask_fill.is_none() && usual.is_some_and(|fill| fill != self.sampling.fill)
    }

    /// Whether it has a fill.
    fn fills(&self) -> bool {
        self.has(|step| match step {
            Operation::Move(step) => step.fills(),
            other => matches!(other, Operation::Policy(_)),
        })
    }
}
