//! The ranges of the transforms' parameters.

use cenote_format::{Error, Result};

use super::{
    Operation, Transform,
    colour::Tint,
    erase::{Erasing, Patch},
    finish::Finish,
    geometry::Move,
    policy::Policy,
    timing::Time,
    values::Sides,
};

const MAX_SIDE: usize = 65_535;
const MAX_WINDOW: usize = 1 << 28;

/// The error is the rule that is broken.
type Checked = Result<(), &'static str>;

fn rule(holds: bool, rule: &'static str) -> Checked {
    holds.then_some(()).ok_or(rule)
}

fn fit(lengths: &[usize], most: usize) -> bool {
    !lengths.is_empty() && lengths.iter().all(|len| (1..=most).contains(len))
}

fn sides(lengths: &[usize]) -> Checked {
    rule(fit(lengths, MAX_SIDE), "a side has 1 to 65535 pixels")
}

/// NaN is in no range.
fn rises([low, high]: [f64; 2], least: f64, most: f64) -> bool {
    least <= low && low <= high && high <= most
}

fn within(number: f64, least: f64, most: f64) -> bool {
    rises([number; 2], least, most)
}

fn is_positive(range: [f64; 2], most: f64) -> bool {
    rises(range, f64::MIN_POSITIVE, most)
}

impl Transform {
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(option) = self.stray_option {
            return Err(Error::invalid(format!("{self}: it has no option {option}")));
        }
        let checked = match &self.operation {
            Operation::Time(step) => check_time(*step),
            Operation::Move(step) => check_move(step),
            Operation::Tint(step) => check_tint(step),
            Operation::Policy(step) => check_policy(step),
            Operation::Erase(step) => check_erasing(step),
            Operation::Choice { branches, weights } => {
                branches.iter().flatten().try_for_each(Self::check)?;
                check_choice(branches, weights)
            }
            Operation::Finish(Finish::Normalize { mean, std }) => rule(
                !mean.is_empty()
                    && mean.len() == std.len()
                    && mean.iter().zip(std).all(|(mean, std)| mean.is_finite() && std.is_normal()),
                "it needs as many means as deviations, all finite, and no deviation of 0",
            ),
            Operation::Finish(_) => Ok(()),
        };
        checked
            .and(rule(within(self.probability, 0.0, 1.0), "a probability is from 0 to 1"))
            .map_err(|rule| Error::invalid(format!("{self}: {rule}")))
    }
}

fn check_time(step: Time) -> Checked {
    match step {
        Time::Clip { frames, stride, .. } => rule(
            fit(&[frames, stride], MAX_SIDE),
            "the frames and their stride are from 1 to 65535",
        ),
        Time::Window { samples, .. } => {
            rule(fit(&[samples], MAX_WINDOW), "a window has 1 to 268435456 samples")
        }
        Time::Resample(rate) => rule(rate > 0, "a rate is above 0"),
        Time::Mono => Ok(()),
    }
}

fn check_move(step: &Move) -> Checked {
    let pads = |padding: [usize; 4]| {
        rule(padding.iter().all(|&side| side <= MAX_SIDE), "padding is at most 65535 pixels")
    };
    let turns = |degrees| rule(rises(degrees, -1e6, 1e6), "the degrees must be a rising range");
    let scales = |scale| {
        rule(is_positive(scale, 1e3), "the scale must be a rising range above 0, up to 1000")
    };
    let longer = |max_size: Option<usize>| max_size.map_or(Ok(()), |side| sides(&[side]));
    match *step {
        Move::Resize { size: Sides::None, max_size } => longer(max_size),
        Move::Resize { size: Sides::Shorter(side), max_size } => {
            sides(&[side]).and(longer(max_size))?;
            rule(max_size.is_none_or(|most| most >= side), "max-size is at least the size")
        }
        Move::Resize { size: Sides::Both(size), max_size } => {
            sides(&size)?;
            rule(max_size.is_none(), "max-size goes with one side, not with a height and a width")
        }
        Move::RandomShortestSize { ref min_size, max_size } => {
            sides(min_size).and(longer(max_size))
        }
        Move::ScaleJitter { target, scale } => sides(&target).and(scales(scale)),
        Move::Letterbox { size, .. } | Move::CenterCrop(size) => sides(&size),
        Move::RandomCrop { size, padding, .. } => sides(&size).and(pads(padding)),
        Move::RandomResizedCrop { size, area, aspect } => sides(&size).and(rule(
            is_positive(area, 1.0) && is_positive(aspect, f64::MAX),
            "the scale and the ratio must be rising ranges above 0, and the scale at most 1",
        )),
        Move::Pad { padding, .. } => pads(padding),
        Move::Flip { .. } => Ok(()),
        Move::Rotation { degrees, .. } => turns(degrees.0),
        Move::Affine { degrees, translate, scale, shear } => {
            turns(degrees.0).and(scales(scale))?;
            rule(translate.iter().all(|&x| within(x, 0.0, 1.0)), "translate is from 0 to 1")?;
            let leans = |range: &[f64; 2]| rises(*range, (-90f64).next_up(), 90f64.next_down());
            rule(
                shear.as_chunks().0.iter().all(leans),
                "a shear is a rising range between -90 and 90",
            )
        }
    }
}

fn check_tint(step: &Tint) -> Checked {
    let largest = f32::MAX.into();
    match *step {
        Tint::Jitter { brightness, contrast, saturation, hue } => {
            let are_factors =
                [brightness, contrast, saturation].map(|it| rises(it.0, 0.0, largest));
            rule(are_factors == [true; 3], "factors must be rising ranges, from 0 up")?;
            rule(rises(hue.0, -0.5, 0.5), "the hue must be a rising range within -0.5 to 0.5")
        }
        Tint::HsvJitter { hue, saturation, value } => rule(
            [hue, saturation, value].iter().all(|&x| within(x, 0.0, 1.0)),
            "a gain is from 0 to 1",
        ),
        Tint::Blur { size, sigma } => {
            rule(size % 2 == 1 && size <= 1023, "the kernel's size is odd, and at most 1023")?;
            rule(is_positive(sigma, largest), "sigma must be a rising range above 0")
        }
        Tint::Solarize(threshold) => {
            // A fraction is meant for pixels from 0 to 1, and would invert nearly all of these.
            let is_level = threshold == 0.0 || within(threshold, 1.0, 256.0);
            rule(is_level, "the threshold is a level of 255, such as 128")
        }
        Tint::Posterize(bits) => rule(bits <= 8, "it keeps 0 to 8 bits"),
        Tint::Sharpness(factor) => rule(within(factor, 0.0, largest), "the factor is 0 or more"),
        Tint::Grey | Tint::Invert | Tint::Equalize | Tint::Autocontrast => Ok(()),
    }
}

fn check_policy(step: &Policy) -> Checked {
    let takes = |count: usize| rule(count <= 100, "it takes at most 100 operations");
    let divides = |bins: usize| rule(bins >= 2, "it needs at least 2 bins");
    match *step {
        Policy::Trivial { bins } => divides(bins),
        Policy::Rand { count, magnitude, bins } => {
            takes(count).and(divides(bins))?;
            rule(magnitude < bins, "the magnitude is below the number of bins")
        }
        Policy::Timm { count, magnitude, deviation } => takes(count).and(rule(
            within(magnitude, 0.0, 10.0) && within(deviation, 0.0, 10.0),
            "the magnitude and its deviation are from 0 to 10",
        )),
    }
}

fn check_erasing(Erasing { area, aspect, patch }: &Erasing) -> Checked {
    rule(rises(*area, 0.0, 1.0), "the scale must be a rising range within 0 to 1")?;
    rule(is_positive(*aspect, f64::MAX), "the ratio must be a rising range above 0")?;
    rule(*patch != Patch::Flat(Vec::new()), "it needs a value")
}

fn check_choice(branches: &[Vec<Transform>], weights: &[f64]) -> Checked {
    rule(!branches.is_empty(), "it needs something to choose")?;
    rule(branches.iter().flatten().all(Transform::is_on_pixels), "it holds only steps on pixels")?;
    let are_weights = weights.len() == branches.len()
        && weights.iter().all(|&weight| weight >= 0.0)
        && weights.iter().sum::<f64>().is_normal();
    rule(
        weights.is_empty() || are_weights,
        "it needs a weight for each choice, from 0 up and not all 0",
    )
}
