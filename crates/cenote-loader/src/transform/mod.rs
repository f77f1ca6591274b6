//! The steps that can be applied to samples.
//!
//! A column's steps run in three stages: [`timing`] cuts a clip or a window, [`chain`] moves pixels
//! and what [`coordinates`] refer to them, and [`finish`] changes values.

pub(crate) mod chain;
pub(crate) mod coordinates;
pub(crate) mod finish;
pub(crate) mod frame;
pub(crate) mod fused;
mod names;
pub(crate) mod timing;

use std::{fmt, ops::RangeInclusive, sync::Arc};

use cenote_format::{DType, Error, Result, RowId, Value};

use self::{chain::Move, finish::Finish, timing::Time};

const MAX_SIDE: usize = 65_535;
const MAX_WINDOW: usize = 1 << 28;

/// One step applied to every sample of a column. Those for images have the meaning that
/// torchvision gives them.
///
/// ```
/// use cenote_loader::Transform;
///
/// assert_eq!("resize:256".parse::<Transform>()?, Transform::resize(256));
/// assert_eq!("resize:120x160".parse::<Transform>()?, Transform::resize_to(120, 160));
/// assert_eq!(Transform::random_resized_crop(224).to_string(), "random-resized-crop:224");
/// # Ok::<(), cenote_format::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Transform(pub(crate) Operation);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operation {
    Time(Time),
    Move(Move),
    Finish(Finish),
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
    /// Resizes so that the shorter side has this length, keeping the aspect ratio.
    pub fn resize(short_side: usize) -> Self {
        Self::moving(Move::ResizeShortSide(short_side))
    }

    /// Resizes to exactly this size.
    pub fn resize_to(height: usize, width: usize) -> Self {
        Self::moving(Move::Resize([height, width]))
    }

    /// Keeps a square from the middle. A smaller image is padded with black.
    pub fn center_crop(side: usize) -> Self {
        Self::center_crop_to(side, side)
    }

    /// Keeps a rectangle from the middle. A smaller image is padded with black.
    pub fn center_crop_to(height: usize, width: usize) -> Self {
        Self::moving(Move::CenterCrop([height, width]))
    }

    /// Resizes a random part to a square. The part has 0.08 to 1 of the image's area, and a width
    /// of 3/4 to 4/3 of its height.
    pub fn random_resized_crop(side: usize) -> Self {
        Self::usual_random_crop([side, side])
    }

    /// Resizes a random part to this size. `area` is its share of the image, and `aspect` its width
    /// over its height.
    pub fn random_resized_crop_with(
        height: usize,
        width: usize,
        area: RangeInclusive<f64>,
        aspect: RangeInclusive<f64>,
    ) -> Self {
        let (area, aspect) = (area.into_inner().into(), aspect.into_inner().into());
        Self::moving(Move::RandomResizedCrop { size: [height, width], area, aspect })
    }

    /// Mirrors half of the images, chosen at random, from left to right.
    pub fn flip() -> Self {
        Self::moving(Move::Flip)
    }

    /// Keeps this many frames, `stride` apart, from the middle of a video, and reads only the bytes
    /// that they need. A video that is too short repeats its last frame.
    pub fn clip(frames: usize, stride: usize) -> Self {
        Self(Operation::Time(Time::Clip { frames, stride, random: false }))
    }

    /// Like [`Transform::clip`], from a random place.
    pub fn random_clip(frames: usize, stride: usize) -> Self {
        Self(Operation::Time(Time::Clip { frames, stride, random: true }))
    }

    /// Resamples audio to so many samples a second, as `float32` from -1 to 1.
    pub fn resample(rate: u32) -> Self {
        Self(Operation::Time(Time::Resample(rate)))
    }

    /// Keeps this many samples from the middle of audio, as `float32` from -1 to 1, and decodes
    /// little else. Audio that is too short ends in silence.
    pub fn window(samples: usize) -> Self {
        Self(Operation::Time(Time::Window { samples, random: false }))
    }

    /// Like [`Transform::window`], from a random place.
    pub fn random_window(samples: usize) -> Self {
        Self(Operation::Time(Time::Window { samples, random: true }))
    }

    /// Averages the channels of audio into one, as `float32` from -1 to 1.
    pub fn mono() -> Self {
        Self(Operation::Time(Time::Mono))
    }

    /// Scales to `float32`: images and video from 0 to 1, and audio from -1 to 1.
    pub fn to_float() -> Self {
        Self(Operation::Finish(Finish::ToFloat))
    }

    /// Subtracts `mean` and divides by `std`, which have one number for each channel or one for
    /// all. Images, video and audio are first scaled as by [`Transform::to_float`].
    pub fn normalize(mean: impl Into<Vec<f32>>, std: impl Into<Vec<f32>>) -> Self {
        Self(Operation::Finish(Finish::Normalize { mean: mean.into(), std: std.into() }))
    }

    /// Converts the elements, and scales nothing. One that does not fit is an error.
    pub fn dtype(dtype: DType) -> Self {
        Self(Operation::Finish(Finish::DType(dtype)))
    }

    /// Puts the channels before an image's or a frame's height and width, or audio's samples.
    pub fn channels_first() -> Self {
        Self(Operation::Finish(Finish::ChannelsFirst))
    }

    /// Runs a closure on each decoded cell, NULLs among them, on the loader's threads.
    ///
    /// Its error or panic ends the epoch. [`OnError::Skip`](crate::OnError::Skip) leaves a row out
    /// for an [`Error::corrupt`].
    pub fn map(map: impl Fn(Value, SampleInfo) -> Result<Value> + Send + Sync + 'static) -> Self {
        Self(Operation::Finish(Finish::Map(Closure(Arc::new(map)))))
    }

    fn moving(step: Move) -> Self {
        Self(Operation::Move(step))
    }

    fn usual_random_crop([height, width]: Size) -> Self {
        Self::random_resized_crop_with(height, width, 0.08..=1.0, 3.0 / 4.0..=4.0 / 3.0)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let fit = |lengths: &[usize], most| lengths.iter().all(|len| (1..=most).contains(len));
        let is_range = |[low, high]: [f64; 2]| 0.0 < low && low <= high && high.is_finite();
        let fault = match self.0 {
            Operation::Move(step) if step.size().is_some_and(|size| !fit(&size, MAX_SIDE)) => {
                format!("a side has 1 to {MAX_SIDE} pixels")
            }
            Operation::Move(Move::RandomResizedCrop { area, aspect, .. })
                if !is_range(area) || !is_range(aspect) || area[1] > 1.0 =>
            {
                format!(
                    "the area {area:?} and the aspect {aspect:?} must be rising ranges above 0, \
                     and the area at most 1"
                )
            }
            Operation::Time(Time::Clip { frames, stride, .. })
                if !fit(&[frames, stride], MAX_SIDE) =>
            {
                format!("the frames and their stride are from 1 to {MAX_SIDE}")
            }
            Operation::Time(Time::Window { samples, .. }) if !fit(&[samples], MAX_WINDOW) => {
                format!("a window has 1 to {MAX_WINDOW} samples")
            }
            Operation::Time(Time::Resample(0)) => "a rate is above 0".to_owned(),
            Operation::Finish(Finish::Normalize { ref mean, ref std })
                if mean.is_empty()
                    || mean.len() != std.len()
                    || !mean
                        .iter()
                        .zip(std)
                        .all(|(mean, std)| mean.is_finite() && std.is_normal()) =>
            {
                "it needs as many means as deviations, all finite, and no deviation of 0".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(format!("{self}: {fault}")))
    }

    /// Whether it can only come before `earlier`, and not after.
    pub(crate) fn must_precede(&self, earlier: &Self) -> bool {
        match (&self.0, &earlier.0) {
            (Operation::Time(_) | Operation::Move(_), Operation::Finish(_)) => true,
            (Operation::Time(Time::Resample(_)), Operation::Time(Time::Window { .. })) => true,
            (Operation::Finish(step), Operation::Finish(Finish::ChannelsFirst)) => {
                matches!(step, Finish::Normalize { .. })
            }
            _ => false,
        }
    }
}
