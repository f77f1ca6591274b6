//! The options of the steps on pixels. One list of them serves Rust's methods and the text form.

use std::{any::Any, ops::RangeInclusive};

use cenote_format::suggest;
use cenote_kernels::Filter;

use super::{
    Operation, PaddingMode, Transform,
    colour::Tint,
    erase::{Erasing, Patch},
    geometry::Move,
    names::default_of,
    policy::Policy,
    values::{Sides, Text, ends},
};

type Options<'a> = Vec<(&'static str, &'a mut dyn Text)>;

/// Options. A loader refuses a transform that was given one which it does not have.
impl Transform {
    /// The share of the samples that a step on pixels applies to.
    #[must_use]
    pub fn probability(self, probability: f64) -> Self {
        self.with("p", probability)
    }

    /// How a resize, a warp or a policy finds pixels. Masks always take the nearest.
    #[must_use]
    pub fn interpolation(self, interpolation: Filter) -> Self {
        self.with("interpolation", interpolation)
    }

    /// The red, green and blue of padding, and of the corners that a warp leaves.
    #[must_use]
    pub fn fill(self, colour: [u8; 3]) -> Self {
        self.with("fill", colour)
    }

    /// The class that a mask gets where its image gets the fill. The default is 0.
    #[must_use]
    pub fn mask_fill(self, class: i64) -> Self {
        self.with("mask-fill", Some(class))
    }

    /// The most that a resize of the shorter side makes the longer one.
    #[must_use]
    pub fn max_size(self, long_side: usize) -> Self {
        self.with("max-size", Some(long_side))
    }

    /// Whether a letterbox enlarges a small image, as it does by default.
    #[must_use]
    pub fn scale_up(self, enlarges: bool) -> Self {
        self.with("scale-up", enlarges)
    }

    /// The pixels added before a random crop, at the left, the top, the right and the bottom.
    #[must_use]
    pub fn padding(self, sides: [usize; 4]) -> Self {
        self.with("padding", sides)
    }

    /// Whether a random crop pads an image that is too small.
    #[must_use]
    pub fn pad_if_needed(self, pads: bool) -> Self {
        self.with("pad-if-needed", pads)
    }

    /// What a pad or a random crop pads with.
    #[must_use]
    pub fn padding_mode(self, mode: PaddingMode) -> Self {
        self.with("padding-mode", mode)
    }

    /// Whether a rotation's result grows to hold all of the image.
    #[must_use]
    pub fn expand(self, grows: bool) -> Self {
        self.with("expand", grows)
    }

    /// The most that an affine warp shifts, as shares of the width and of the height.
    #[must_use]
    pub fn translate(self, x: f64, y: f64) -> Self {
        self.with("translate", [x, y])
    }

    /// An affine warp's factor, or the share of the area that is cropped or erased.
    #[must_use]
    pub fn scale(self, range: RangeInclusive<f64>) -> Self {
        self.with("scale", ends(range))
    }

    /// A crop's width over its height, or an erased rectangle's height over its width.
    #[must_use]
    pub fn ratio(self, range: RangeInclusive<f64>) -> Self {
        self.with("ratio", ends(range))
    }

    /// An affine warp's shears, in degrees.
    #[must_use]
    pub fn shear(self, x: RangeInclusive<f64>, y: RangeInclusive<f64>) -> Self {
        self.with("shear", [*x.start(), *x.end(), *y.start(), *y.end()])
    }

    /// Into how many strengths TrivialAugment or RandAugment divides each range. The default is 31.
    #[must_use]
    pub fn num_magnitude_bins(self, bins: usize) -> Self {
        self.with("num-magnitude-bins", bins)
    }

    /// What erasing writes: one number, or one for each channel.
    #[must_use]
    pub fn value(self, values: impl Into<Vec<f64>>) -> Self {
        self.with("value", Patch::Flat(values.into()))
    }

    /// Makes erasing write noise.
    #[must_use]
    pub fn random_value(self) -> Self {
        self.with("value", Patch::Noise)
    }

    /// How likely each choice of [`Transform::one_of`] is, in proportion.
    #[must_use]
    pub fn weights(self, weights: impl Into<Vec<f64>>) -> Self {
        self.with("weights", weights.into())
    }

    fn with<T: Text>(mut self, name: &'static str, value: T) -> Self {
        let option = self.options().into_iter().find(|(option, _)| *option == name);
        match option.and_then(|(_, target)| (target as &mut dyn Any).downcast_mut()) {
            Some(target) => *target = value,
            None => self.stray_option = Some(name),
        }
        self
    }

    /// They have torchvision's names. The first is the one that text may give with no name.
    fn options(&mut self) -> Options<'_> {
        let chance_is_first = matches!(self.name(), Some("random-apply" | "random-erasing"));
        let (resamples, fills) = match &self.operation {
            Operation::Move(step) => (step.resamples(), step.fills()),
            Operation::Policy(_) => (true, true),
            _ => (false, false),
        };
        let mut options: Options<'_> = match &mut self.operation {
            Operation::Move(step) => step.options(),
            Operation::Tint(step) => step.options(),
            Operation::Policy(step) => step.options(),
            Operation::Erase(Erasing { area, aspect, patch }) => {
                vec![("scale", area), ("ratio", aspect), ("value", patch)]
            }
            Operation::Choice { weights, .. } => vec![("weights", weights)],
            _ => return Vec::new(),
        };
        if resamples {
            options.push(("interpolation", &mut self.sampling.filter));
        }
        if fills {
            options.push(("fill", &mut self.sampling.fill));
            options.push(("mask-fill", &mut self.sampling.mask_fill));
        }
        let place = if chance_is_first { 0 } else { options.len() };
        options.insert(place, ("p", &mut self.probability));
        options
    }

    /// `example` is that of the value which it cannot do without. An option's name alone is `true`.
    pub(super) fn read_options<'a>(
        &mut self,
        parts: impl Iterator<Item = &'a str>,
        example: Option<&str>,
    ) -> Result<(), String> {
        let step = self.name().unwrap_or_default();
        let mut options = self.options();
        let names: Vec<&str> = options.iter().map(|(name, _)| *name).collect();
        let place_of = |name: &str| names.iter().position(|known| *known == name.replace('_', "-"));
        let mut given = Vec::new();
        for (number, part) in parts.enumerate() {
            let (name, text) = match part.split_once('=') {
                Some((name, text)) => (name.trim(), text.trim()),
                None if place_of(part).is_some() => (part, "true"),
                None if number == 0 && is_positional(&names) => (names[0], part),
                None => {
                    let names = names.join(", ");
                    return Err(format!(
                        "needs a name for {part:?}, as in p=0.5; its options are {names}"
                    ));
                }
            };
            let unknown = || format!("has no option {name:?}{}", suggest(name, names.clone()));
            let place = place_of(name).ok_or_else(unknown)?;
            if given.contains(&names[place]) {
                return Err(format!("has {name} twice"));
            }
            given.push(names[place]);
            let misread = |wanted| format!("needs {wanted}, for its option {name}");
            options[place].1.read(text).map_err(misread)?;
        }
        match (&mut self.operation, example) {
            _ if given.contains(&names[0]) => {}
            (Operation::Move(Move::Resize { size, max_size: Some(_) }), _) => *size = Sides::None,
            (_, Some(example)) => return Err(format!("needs a value, as in {step}:{example}")),
            (_, None) => {}
        }
        Ok(())
    }

    /// Its name and options, as text.
    pub(super) fn head(&self) -> String {
        let mut head = self.name().unwrap_or_default().to_owned();
        let Some((default, example)) = default_of(&head) else { return head };
        let [options, defaults] = [self.clone(), default].map(|mut transform| {
            Vec::from_iter(transform.options().iter().map(|(name, value)| (*name, value.text())))
        });
        let names: Vec<&str> = options.iter().map(|(name, _)| *name).collect();
        for (place, option @ (name, text)) in options.iter().enumerate() {
            let is_needed = place == 0 && example.is_some();
            if text.is_empty() || (defaults.contains(option) && !is_needed) {
                continue;
            } else if place == 0 && is_positional(&names) {
                head += &format!(":{text}");
            } else {
                head += &format!(":{name}={text}");
            }
        }
        head
    }
}

/// Whether the first of these options may go without its name.
fn is_positional(names: &[&str]) -> bool {
    names != ["p"] && names[0] != "weights"
}

impl Move {
    fn options(&mut self) -> Options<'_> {
        match self {
            Self::Resize { size, max_size } => vec![("size", size), ("max-size", max_size)],
            Self::RandomShortestSize { min_size, max_size } => {
                vec![("min-size", min_size), ("max-size", max_size)]
            }
            Self::ScaleJitter { target, scale } => {
                vec![("target-size", target), ("scale-range", scale)]
            }
            Self::Letterbox { size, scale_up } => vec![("size", size), ("scale-up", scale_up)],
            Self::CenterCrop(size) => vec![("size", size)],
            Self::RandomCrop { size, padding, pad_if_needed, mode } => vec![
                ("size", size),
                ("padding", padding),
                ("pad-if-needed", pad_if_needed),
                ("padding-mode", mode),
            ],
            Self::RandomResizedCrop { size, area, aspect } => {
                vec![("size", size), ("scale", area), ("ratio", aspect)]
            }
            Self::Pad { padding, mode } => vec![("padding", padding), ("padding-mode", mode)],
            Self::Flip { .. } => Vec::new(),
            Self::Rotation { degrees, expand } => vec![("degrees", degrees), ("expand", expand)],
            Self::Affine { degrees, translate, scale, shear } => vec![
                ("degrees", degrees),
                ("translate", translate),
                ("scale", scale),
                ("shear", shear),
            ],
        }
    }
}

impl Tint {
    fn options(&mut self) -> Options<'_> {
        match self {
            Self::Jitter { brightness, contrast, saturation, hue } => vec![
                ("brightness", brightness),
                ("contrast", contrast),
                ("saturation", saturation),
                ("hue", hue),
            ],
            Self::HsvJitter { hue, saturation, value } => {
                vec![("hue", hue), ("saturation", saturation), ("value", value)]
            }
            Self::Blur { size, sigma } => vec![("kernel-size", size), ("sigma", sigma)],
            Self::Solarize(threshold) => vec![("threshold", threshold)],
            Self::Posterize(bits) => vec![("bits", bits)],
            Self::Sharpness(factor) => vec![("sharpness-factor", factor)],
            Self::Grey | Self::Invert | Self::Equalize | Self::Autocontrast => Vec::new(),
        }
    }
}

impl Policy {
    fn options(&mut self) -> Options<'_> {
        match self {
            Self::Trivial { bins } => vec![("num-magnitude-bins", bins)],
            Self::Rand { count, magnitude, bins } => {
                vec![("num-ops", count), ("magnitude", magnitude), ("num-magnitude-bins", bins)]
            }
            Self::Timm { count, magnitude, deviation } => {
                vec![("num-ops", count), ("magnitude", magnitude), ("magnitude-std", deviation)]
            }
        }
    }
}
