//! Transforms as text: `NAME[:VALUE][:OPTION=VALUE]…[(STEPS)]`.

use std::{fmt, str::FromStr};

use cenote_format::{Error, Result, suggest};

use super::{
    Operation, Transform, colour::Tint, finish::Finish, geometry::Move, policy::Policy,
    timing::Time, values::list,
};

/// The steps that are not on pixels, and have no named options.
const PLAIN_NAMES: [&str; 10] = [
    "clip",
    "random-clip",
    "resample",
    "window",
    "random-window",
    "mono",
    "to-float",
    "normalize",
    "dtype",
    "channels-first",
];

/// Each step on pixels with its defaults, and an example of the value that it needs, if any.
fn defaults() -> [(Transform, Option<&'static str>); 28] {
    [
        (Transform::resize(0), Some("224")),
        (Transform::center_crop(0), Some("224")),
        (Transform::random_resized_crop(0), Some("224")),
        (Transform::flip(), None),
        (Transform::vertical_flip(), None),
        (Transform::random_shortest_size([]), Some("640/800")),
        (Transform::scale_jitter(0, 0, 0.1..=2.0), Some("1024")),
        (Transform::letterbox(0), Some("640")),
        (Transform::random_crop(0), Some("224")),
        (Transform::pad([0; 4]), Some("4")),
        (Transform::random_rotation(0.0..=0.0), Some("30")),
        (Transform::random_affine(0.0..=0.0), Some("10")),
        (Transform::color_jitter(0.0, 0.0, 0.0, 0.0), None),
        (Transform::hsv_jitter(0.015, 0.7, 0.4), None),
        (Transform::gaussian_blur(0, 0.1..=2.0), Some("23")),
        (Transform::grayscale(), None),
        (Transform::invert(), None),
        (Transform::solarize(0.0), Some("128")),
        (Transform::posterize(0), Some("4")),
        (Transform::equalize(), None),
        (Transform::autocontrast(), None),
        (Transform::sharpness(0.0), Some("2")),
        (Transform::trivial_augment(), None),
        (Transform::rand_augment(2, 9), None),
        (Transform::timm_rand_augment(2, 9.0, 0.5), None),
        (Transform::random_erasing(0.5), None),
        (Transform::random_apply([], 0.5), None),
        (Transform::one_of([[], []]), None),
    ]
}

pub(super) fn default_of(name: &str) -> Option<(Transform, Option<&'static str>)> {
    defaults().into_iter().find(|(default, _)| default.name() == Some(name))
}

impl Transform {
    /// Parses steps that are separated by commas, as `cenote stream` takes them.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        outside_brackets(text, ',').map(str::parse).collect()
    }

    /// Of a step on pixels.
    pub(super) fn name(&self) -> Option<&'static str> {
        Some(match &self.operation {
            Operation::Move(Move::Resize { .. }) => "resize",
            Operation::Move(Move::RandomShortestSize { .. }) => "random-shortest-size",
            Operation::Move(Move::ScaleJitter { .. }) => "scale-jitter",
            Operation::Move(Move::Letterbox { .. }) => "letterbox",
            Operation::Move(Move::CenterCrop(_)) => "center-crop",
            Operation::Move(Move::RandomCrop { .. }) => "random-crop",
            Operation::Move(Move::RandomResizedCrop { .. }) => "random-resized-crop",
            Operation::Move(Move::Pad { .. }) => "pad",
            Operation::Move(Move::Flip { axis: 0 }) => "vertical-flip",
            Operation::Move(Move::Flip { .. }) => "flip",
            Operation::Move(Move::Rotation { .. }) => "random-rotation",
            Operation::Move(Move::Affine { .. }) => "random-affine",
            Operation::Tint(Tint::Jitter { .. }) => "color-jitter",
            Operation::Tint(Tint::HsvJitter { .. }) => "hsv-jitter",
            Operation::Tint(Tint::Blur { .. }) => "gaussian-blur",
            Operation::Tint(Tint::Grey) => "grayscale",
            Operation::Tint(Tint::Invert) => "invert",
            Operation::Tint(Tint::Equalize) => "equalize",
            Operation::Tint(Tint::Autocontrast) => "autocontrast",
            Operation::Tint(Tint::Solarize(_)) => "solarize",
            Operation::Tint(Tint::Posterize(_)) => "posterize",
            Operation::Tint(Tint::Sharpness(_)) => "sharpness",
            Operation::Policy(Policy::Trivial { .. }) => "trivial-augment",
            Operation::Policy(Policy::Rand { .. }) => "rand-augment",
            Operation::Policy(Policy::Timm { .. }) => "timm-rand-augment",
            Operation::Erase(_) => "random-erasing",
            Operation::Choice { branches, weights }
                if branches.len() == 1 && weights.is_empty() =>
            {
                "random-apply"
            }
            Operation::Choice { .. } => "one-of",
            _ => return None,
        })
    }

    /// `inner` is what follows the first bracket.
    fn read_steps(&mut self, inner: Option<&str>) -> Result<(), String> {
        let is_single = self.name() == Some("random-apply");
        let (branches, inner) = match (&mut self.operation, inner) {
            (Operation::Choice { branches, .. }, Some(inner)) => (branches, inner),
            (Operation::Choice { .. }, None) => {
                return Err("needs steps, as in one-of(a|b,c) or random-apply(a,b)".to_owned());
            }
            (_, Some(_)) => return Err("holds no other steps".to_owned()),
            (_, None) => return Ok(()),
        };
        let inner = inner.trim_end().strip_suffix(')').ok_or("does not end with its brackets")?;
        let steps =
            |text: &str| if text.trim().is_empty() { Ok(vec![]) } else { Self::parse_list(text) };
        *branches = outside_brackets(inner, '|')
            .map(steps)
            .collect::<Result<_>>()
            .map_err(|error| format!("holds a mistake: {error}"))?;
        if is_single && branches.len() > 1 {
            return Err("holds one list of steps; one-of chooses among several".to_owned());
        }
        Ok(())
    }
}

pub(crate) fn outside_brackets(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    text.split(move |letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        depth == 0 && letter == separator
    })
}

impl FromStr for Transform {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (head, inner) = text.split_once('(').map_or((text, None), |(a, b)| (a, Some(b)));
        let mut parts = head.split(':').map(str::trim);
        let transform = match parts.next().and_then(default_of) {
            Some((mut transform, example)) => {
                let read = transform.read_options(parts, example);
                read.and_then(|()| transform.read_steps(inner))
                    .map_err(|fault| Error::invalid(format!("{text:?} {fault}")))?;
                transform
            }
            None => plain(text)?,
        };
        transform.check().map(|()| transform)
    }
}

fn plain(text: &str) -> Result<Transform> {
    let (name, argument) = match text.split_once(':') {
        Some((name, argument)) => (name.trim(), Some(argument.trim())),
        None => (text.trim(), None),
    };
    let numbers = argument.and_then(list::<usize>);
    Ok(match (name, argument, numbers.as_deref()) {
        ("mono", None, _) => Transform::mono(),
        ("to-float", None, _) => Transform::to_float(),
        ("channels-first", None, _) => Transform::channels_first(),
        ("dtype", Some(dtype), _) => Transform::dtype(dtype.parse()?),
        ("normalize", Some("imagenet"), _) => {
            Transform::normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        }
        ("normalize", Some(both), _)
            if let Some((mean, std)) = both.split_once(':')
                && let (Some(mean), Some(std)) = (list(mean), list(std)) =>
        {
            Transform::normalize(mean, std)
        }
        ("clip", _, Some(&[frames])) => Transform::clip(frames, 1),
        ("clip", _, Some(&[frames, stride])) => Transform::clip(frames, stride),
        ("random-clip", _, Some(&[frames])) => Transform::random_clip(frames, 1),
        ("random-clip", _, Some(&[frames, stride])) => Transform::random_clip(frames, stride),
        ("window", _, Some(&[samples])) => Transform::window(samples),
        ("random-window", _, Some(&[samples])) => Transform::random_window(samples),
        ("resample", _, Some(&[rate])) if let Ok(rate) = rate.try_into() => {
            Transform::resample(rate)
        }
        _ => return Err(Error::invalid(mistake(text, name))),
    })
}

fn mistake(text: &str, name: &str) -> String {
    let wanted = match name {
        "clip" | "random-clip" => {
            format!("needs a length, as in {name}:16 or {name}:FRAMESxSTRIDE")
        }
        "window" | "random-window" => format!("needs a number of samples, as in {name}:16000"),
        "resample" => "needs a rate in hertz, as in resample:16000".to_owned(),
        "normalize" => "needs means and deviations, as in normalize:0.5:0.5, \
                        normalize:0.4/0.5/0.6:0.2/0.2/0.3 or normalize:imagenet"
            .to_owned(),
        "map" => "is a function, which cannot be given as text, or inside one-of or random-apply"
            .to_owned(),
        "dtype" => "needs a dtype, as in dtype:float16".to_owned(),
        _ if PLAIN_NAMES.contains(&name) => format!("is too long: {name} takes nothing"),
        _ => {
            let names = defaults().into_iter().filter_map(|(default, _)| default.name());
            return format!("no transform {name:?}{}", suggest(name, names.chain(PLAIN_NAMES)));
        }
    };
    format!("{text:?} {wanted}")
}

/// As it is parsed, without the options that have their defaults. A closure is `map`.
impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let chance = |random| if random { "random-" } else { "" };
        let slashed =
            |numbers: &[f32]| Vec::from_iter(numbers.iter().map(f32::to_string)).join("/");
        match &self.operation {
            Operation::Choice { branches, .. } => {
                let list =
                    |steps: &Vec<Self>| Vec::from_iter(steps.iter().map(Self::to_string)).join(",");
                write!(
                    f,
                    "{}({})",
                    self.head(),
                    Vec::from_iter(branches.iter().map(list)).join("|")
                )
            }
            Operation::Move(_)
            | Operation::Tint(_)
            | Operation::Policy(_)
            | Operation::Erase(_) => f.write_str(&self.head()),
            Operation::Time(step) => match *step {
                Time::Clip { frames, stride: 1, random } => {
                    write!(f, "{}clip:{frames}", chance(random))
                }
                Time::Clip { frames, stride, random } => {
                    write!(f, "{}clip:{frames}x{stride}", chance(random))
                }
                Time::Window { samples, random } => write!(f, "{}window:{samples}", chance(random)),
                Time::Resample(rate) => write!(f, "resample:{rate}"),
                Time::Mono => f.write_str("mono"),
            },
            Operation::Finish(step) => match step {
                Finish::ToFloat => f.write_str("to-float"),
                Finish::Normalize { mean, std } => {
                    write!(f, "normalize:{}:{}", slashed(mean), slashed(std))
                }
                Finish::DType(dtype) => write!(f, "dtype:{dtype}"),
                Finish::ChannelsFirst => f.write_str("channels-first"),
                Finish::Map(_) => f.write_str("map"),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_round_trip() {
        let names = "flip resize:256 resize:8x8 center-crop:3x4 center-crop:9 random-resized-crop:2x7 \
             clip:8 random-clip:16x2 window:400 random-window:9 resample:16000 mono to-float \
             normalize:0.5:0.25 normalize:-1/2:3/4 dtype:float16 channels-first \
             resize:max-size=9 resize:8:max-size=9:interpolation=nearest flip:p=0.25 vertical-flip \
             random-shortest-size:8/9:max-size=20 scale-jitter:8x9:scale-range=0.5/1 \
             letterbox:640:scale-up=false:fill=1/2/3:mask-fill=255 pad:1 pad:1/2/3/4:padding-mode=edge \
             random-crop:32:padding=4:pad-if-needed=true random-resized-crop:9:scale=0.4/1 \
             random-rotation:30:expand=true random-affine:0/5:translate=0.1:scale=1/2:shear=0/1/0/2 \
             color-jitter:0.5/1.5:hue=0.1:p=0.8 hsv-jitter hsv-jitter:0.1:value=0 grayscale invert \
             gaussian-blur:23:sigma=1 solarize:128 posterize:4 equalize autocontrast sharpness:2 \
             trivial-augment rand-augment:3:magnitude=5 timm-rand-augment:magnitude-std=0 \
             random-erasing random-erasing:0.1:value=random random-erasing:value=1/2/3 \
             random-apply:0.3(flip,invert) one-of:weights=1/2/3(|flip|random-apply(one-of(invert|pad:1)))";
        for name in names.split(' ') {
            assert_eq!(name.parse::<Transform>().unwrap().to_string(), name);
        }
        assert_eq!(" resize : 3 X 4".parse::<Transform>().unwrap(), Transform::resize_to(3, 4));
        let named = "random-crop:pad_if_needed:size=3:padding=1/2, one-of( flip | invert )";
        let crop = Transform::random_crop(3).padding([1, 2, 1, 2]).pad_if_needed(true);
        let choice = Transform::one_of([[Transform::flip()], [Transform::invert()]]);
        assert_eq!(Transform::parse_list(named).unwrap(), [crop, choice]);
    }

    #[test]
    fn mistakes_are_explained() {
        let mistakes = [
            ("centre-crop:224", "did you mean \"center-crop\""),
            ("resize", "as in resize:224"),
            ("resize:-1", "needs a size"),
            ("resize:1x2x3", "needs a size"),
            ("resize:0", "1 to 65535 pixels"),
            ("center-crop:5x99999999999", "1 to 65535 pixels"),
            ("mono:0.5", "takes nothing"),
            ("invert:1", "needs a name"),
            ("resize:9:interpolate=bicubic", "did you mean \"interpolation\""),
            ("resize:9:interpolation=lanczos", "nearest, bilinear or bicubic"),
            ("resize:9:size=8", "size twice"),
            ("resize:9:max-size=8", "at least the size"),
            ("resize:8x8:max-size=9", "not with a height and a width"),
            ("flip:p=1.5", "from 0 to 1"),
            ("pad:1:fill=256", "from 0 to 255"),
            ("color-jitter:hue=0.6", "-0.5 to 0.5"),
            ("color-jitter:-1", "rising"),
            ("solarize:0.5", "a level of 255"),
            ("gaussian-blur:4", "odd"),
            ("random-affine:0:shear=90", "between -90 and 90"),
            ("rand-augment:magnitude=31", "below the number of bins"),
            ("one-of(flip|invert", "brackets"),
            ("flip(invert)", "holds no other"),
            ("one-of", "as in one-of("),
            ("one-of:weights=1(flip|invert)", "a weight for each"),
            ("one-of(flip|to-float)", "holds only steps on pixels"),
            ("random-apply(posterize:9)", "0 to 8 bits"),
            ("random-apply(flip|invert)", "one list"),
            ("", "there are: \"resize\""),
            ("clip:0", "from 1 to 65535"),
            ("window:1s", "as in window:16000"),
            ("resample:99999999999", "as in resample:16000"),
            ("normalize:0.5", "normalize:imagenet"),
            ("normalize:0/1:2", "as many means as deviations"),
            ("normalize:0:0", "no deviation of 0"),
            ("dtype:float", "no dtype"),
        ];
        for (text, expected) in mistakes {
            let message = text.parse::<Transform>().unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
        let stray = Transform::flip().max_size(3).check().unwrap_err().to_string();
        assert_eq!(stray, "flip: it has no option max-size");
        for area in [0.0..=1.0, 0.5..=0.4, 0.5..=1.1, f64::NAN..=1.0] {
            assert!(Transform::random_resized_crop_with(8, 8, area, 1.0..=1.0).check().is_err());
        }
    }
}
