//! A constructor for each transform.

use std::{ops::RangeInclusive, sync::Arc};

use cenote_format::{DType, Result, Value};
use cenote_kernels::Filter;

use super::{
    Closure, Operation, PaddingMode, SampleInfo, Transform,
    colour::Tint,
    erase::{Erasing, Patch},
    finish::Finish,
    geometry::Move,
    policy::Policy,
    timing::Time,
    values::{Sides, Spread, ends},
};

/// Geometry, for images, video and masks.
impl Transform {
    /// Resizes so that the shorter side has this length, keeping the aspect ratio.
    pub fn resize(short_side: usize) -> Self {
        Self::moving(Move::Resize { size: Sides::Shorter(short_side), max_size: None })
    }

    /// Resizes to exactly this size.
    pub fn resize_to(height: usize, width: usize) -> Self {
        Self::moving(Move::Resize { size: Sides::Both([height, width]), max_size: None })
    }

    /// Resizes so that the longer side has this length, keeping the aspect ratio.
    pub fn resize_longest(long_side: usize) -> Self {
        Self::moving(Move::Resize { size: Sides::None, max_size: Some(long_side) })
    }

    /// Resizes the shorter side to one of these lengths, chosen at random.
    pub fn random_shortest_size(lengths: impl Into<Vec<usize>>) -> Self {
        Self::moving(Move::RandomShortestSize { min_size: lengths.into(), max_size: None })
    }

    /// Resizes to fit this size times a random factor, keeping the aspect ratio.
    pub fn scale_jitter(height: usize, width: usize, factor: RangeInclusive<f64>) -> Self {
        Self::moving(Move::ScaleJitter { target: [width, height], scale: ends(factor) })
    }

    /// Resizes to fit a square, keeping the aspect ratio, and pads evenly with grey, as YOLO does.
    pub fn letterbox(side: usize) -> Self {
        Self::letterbox_to(side, side)
    }

    /// Like [`Transform::letterbox`], for a rectangle.
    pub fn letterbox_to(height: usize, width: usize) -> Self {
        Self::moving(Move::Letterbox { size: [height, width], scale_up: true }).fill([114; 3])
    }

    /// Keeps a square from the middle. A smaller image is padded.
    pub fn center_crop(side: usize) -> Self {
        Self::center_crop_to(side, side)
    }

    /// Keeps a rectangle from the middle. A smaller image is padded.
    pub fn center_crop_to(height: usize, width: usize) -> Self {
        Self::moving(Move::CenterCrop([height, width]))
    }

    /// Keeps a square from a random place. A smaller image needs [`Transform::pad_if_needed`].
    pub fn random_crop(side: usize) -> Self {
        Self::random_crop_to(side, side)
    }

    /// Like [`Transform::random_crop`], for a rectangle.
    pub fn random_crop_to(height: usize, width: usize) -> Self {
        let (size, mode) = ([height, width], PaddingMode::Constant);
        Self::moving(Move::RandomCrop { size, padding: [0; 4], pad_if_needed: false, mode })
    }

    /// Resizes a random part to a square. The part has 0.08 to 1 of the image's area, and a width
    /// of 3/4 to 4/3 of its height.
    pub fn random_resized_crop(side: usize) -> Self {
        Self::random_resized_crop_with(side, side, 0.08..=1.0, 3.0 / 4.0..=4.0 / 3.0)
    }

    /// Resizes a random part to this size. `area` is its share of the image, and `aspect` its width
    /// over its height.
    pub fn random_resized_crop_with(
        height: usize,
        width: usize,
        area: RangeInclusive<f64>,
        aspect: RangeInclusive<f64>,
    ) -> Self {
        let (area, aspect) = (ends(area), ends(aspect));
        Self::moving(Move::RandomResizedCrop { size: [height, width], area, aspect })
    }

    /// Adds so many pixels at the left, the top, the right and the bottom.
    pub fn pad(padding: [usize; 4]) -> Self {
        Self::moving(Move::Pad { padding, mode: PaddingMode::Constant })
    }

    /// Mirrors half of the images, chosen at random, from left to right.
    pub fn flip() -> Self {
        Self::moving(Move::Flip { axis: 1 }).probability(0.5)
    }

    /// Mirrors half of the images, chosen at random, from top to bottom.
    pub fn vertical_flip() -> Self {
        Self::moving(Move::Flip { axis: 0 }).probability(0.5)
    }

    /// Turns counter-clockwise around the middle, by a random angle.
    pub fn random_rotation(degrees: RangeInclusive<f64>) -> Self {
        let degrees = Spread(ends(degrees));
        Self::moving(Move::Rotation { degrees, expand: false }).interpolation(Filter::Nearest)
    }

    /// Turns clockwise around the middle, by a random angle. It takes the options
    /// [`translate`](Self::translate), [`scale`](Self::scale) and [`shear`](Self::shear).
    pub fn random_affine(degrees: RangeInclusive<f64>) -> Self {
        let degrees = Spread(ends(degrees));
        let step = Move::Affine { degrees, translate: [0.0; 2], scale: [1.0; 2], shear: [0.0; 4] };
        Self::moving(step).interpolation(Filter::Nearest)
    }

    fn moving(step: Move) -> Self {
        Self::new(Operation::Move(step))
    }
}

/// Colours, for 8-bit RGB images and video.
impl Transform {
    /// Changes four things in a random order. The first three factors are drawn from within so much
    /// of 1, and the hue turns by up to that part of a circle.
    pub fn color_jitter(brightness: f64, contrast: f64, saturation: f64, hue: f64) -> Self {
        let [brightness, contrast, saturation] =
            [brightness, contrast, saturation].map(Spread::around);
        Self::tint(Tint::Jitter { brightness, contrast, saturation, hue: Spread::around(hue) })
    }

    /// Like [`Transform::color_jitter`], with the ranges themselves.
    pub fn color_jitter_with(
        brightness: RangeInclusive<f64>,
        contrast: RangeInclusive<f64>,
        saturation: RangeInclusive<f64>,
        hue: RangeInclusive<f64>,
    ) -> Self {
        let [brightness, contrast, saturation] =
            [brightness, contrast, saturation].map(|range| Spread(ends(range)));
        Self::tint(Tint::Jitter { brightness, contrast, saturation, hue: Spread(ends(hue)) })
    }

    /// YOLO's jitter, with its `hsv_h`, `hsv_s` and `hsv_v`.
    pub fn hsv_jitter(hue: f64, saturation: f64, value: f64) -> Self {
        Self::tint(Tint::HsvJitter { hue, saturation, value })
    }

    /// Blurs with a kernel of this odd size, and a random deviation in pixels.
    pub fn gaussian_blur(kernel_size: usize, sigma: RangeInclusive<f64>) -> Self {
        Self::tint(Tint::Blur { size: kernel_size, sigma: ends(sigma) })
    }

    /// Makes all three channels grey.
    pub fn grayscale() -> Self {
        Self::tint(Tint::Grey)
    }

    /// Inverts every value.
    pub fn invert() -> Self {
        Self::tint(Tint::Invert)
    }

    /// Inverts the values at or above this level of 255.
    pub fn solarize(threshold: f64) -> Self {
        Self::tint(Tint::Solarize(threshold))
    }

    /// Keeps so many of each value's 8 bits.
    pub fn posterize(bits: usize) -> Self {
        Self::tint(Tint::Posterize(bits))
    }

    /// Flattens each channel's histogram.
    pub fn equalize() -> Self {
        Self::tint(Tint::Equalize)
    }

    /// Stretches each channel to reach from 0 to 255.
    pub fn autocontrast() -> Self {
        Self::tint(Tint::Autocontrast)
    }

    /// Smooths with a factor below 1, and sharpens with one above.
    pub fn sharpness(factor: f64) -> Self {
        Self::tint(Tint::Sharpness(factor))
    }

    fn tint(step: Tint) -> Self {
        Self::new(Operation::Tint(step))
    }
}

/// Policies, erasing and choices.
impl Transform {
    /// torchvision's `TrivialAugmentWide`: one of 14 operations, at a random strength.
    pub fn trivial_augment() -> Self {
        Self::new(Operation::Policy(Policy::Trivial { bins: 31 })).interpolation(Filter::Nearest)
    }

    /// torchvision's `RandAugment`: so many of 14 operations, at a magnitude from 0 to 30.
    pub fn rand_augment(num_ops: usize, magnitude: usize) -> Self {
        let policy = Policy::Rand { count: num_ops, magnitude, bins: 31 };
        Self::new(Operation::Policy(policy)).interpolation(Filter::Nearest)
    }

    /// timm's RandAugment, at a magnitude from 0 to 10. Its `rand-m9-mstd0.5-inc1` is `(2, 9.0, 0.5)`.
    pub fn timm_rand_augment(num_ops: usize, magnitude: f64, magnitude_std: f64) -> Self {
        let policy = Policy::Timm { count: num_ops, magnitude, deviation: magnitude_std };
        Self::new(Operation::Policy(policy)).interpolation(Filter::Bicubic).fill([124, 116, 104])
    }

    /// With this probability, sets a random rectangle to 0. After [`Transform::normalize`] that is
    /// the mean colour. It takes the options [`scale`](Self::scale), [`ratio`](Self::ratio),
    /// [`value`](Self::value) and [`random_value`](Self::random_value).
    pub fn random_erasing(probability: f64) -> Self {
        let erasing =
            Erasing { area: [0.02, 0.33], aspect: [0.3, 3.3], patch: Patch::Flat(vec![0.0]) };
        Self::new(Operation::Erase(erasing)).probability(probability)
    }

    /// With this probability takes all of these steps on pixels, and otherwise none.
    pub fn random_apply(steps: impl IntoIterator<Item = Self>, probability: f64) -> Self {
        Self::one_of([steps]).probability(probability)
    }

    /// Takes one of these lists of steps on pixels. It takes the option [`weights`](Self::weights).
    pub fn one_of(choices: impl IntoIterator<Item: IntoIterator<Item = Self>>) -> Self {
        let branches = choices.into_iter().map(Vec::from_iter).collect();
        Self::new(Operation::Choice { branches, weights: Vec::new() })
    }
}

/// Time, values and closures.
impl Transform {
    /// Keeps this many frames, `stride` apart, from the middle of a video, and reads only the bytes
    /// that they need. A video that is too short repeats its last frame.
    pub fn clip(frames: usize, stride: usize) -> Self {
        Self::new(Operation::Time(Time::Clip { frames, stride, random: false }))
    }

    /// Like [`Transform::clip`], from a random place.
    pub fn random_clip(frames: usize, stride: usize) -> Self {
        Self::new(Operation::Time(Time::Clip { frames, stride, random: true }))
    }

    /// Resamples audio to so many samples a second, as `float32` from -1 to 1.
    pub fn resample(rate: u32) -> Self {
        Self::new(Operation::Time(Time::Resample(rate)))
    }

    /// Keeps this many samples from the middle of audio, as `float32` from -1 to 1, and decodes
    /// little else. Audio that is too short ends in silence.
    pub fn window(samples: usize) -> Self {
        Self::new(Operation::Time(Time::Window { samples, random: false }))
    }

    /// Like [`Transform::window`], from a random place.
    pub fn random_window(samples: usize) -> Self {
        Self::new(Operation::Time(Time::Window { samples, random: true }))
    }

    /// Averages the channels of audio into one, as `float32` from -1 to 1.
    pub fn mono() -> Self {
        Self::new(Operation::Time(Time::Mono))
    }

    /// Scales to `float32`: images and video from 0 to 1, and audio from -1 to 1.
    pub fn to_float() -> Self {
        Self::new(Operation::Finish(Finish::ToFloat))
    }

    /// Subtracts `mean` and divides by `std`, which have one number for each channel or one for
    /// all. Images, video and audio are first scaled as by [`Transform::to_float`].
    pub fn normalize(mean: impl Into<Vec<f32>>, std: impl Into<Vec<f32>>) -> Self {
        Self::new(Operation::Finish(Finish::Normalize { mean: mean.into(), std: std.into() }))
    }

    /// Converts the elements, and scales nothing. One that does not fit is an error.
    pub fn dtype(dtype: DType) -> Self {
        Self::new(Operation::Finish(Finish::DType(dtype)))
    }

    /// Puts the channels before an image's or a frame's height and width, or audio's samples.
    pub fn channels_first() -> Self {
        Self::new(Operation::Finish(Finish::ChannelsFirst))
    }

    /// Runs a closure on each decoded cell, NULLs among them, on the loader's threads.
    ///
    /// Its error or panic ends the epoch. [`OnError::Skip`](crate::OnError::Skip) leaves a row out
    /// for an [`Error::corrupt`].
    pub fn map(map: impl Fn(Value, SampleInfo) -> Result<Value> + Send + Sync + 'static) -> Self {
        Self::new(Operation::Finish(Finish::Map(Closure(Arc::new(map)))))
    }
}
