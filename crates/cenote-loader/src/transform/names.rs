//! Transforms as a command line writes them.

use std::{fmt, str::FromStr};

use cenote_format::{Error, Result, suggest};

use super::{Operation, Transform, chain::Move, finish::Finish, timing::Time};

const NAMES: [&str; 14] = [
    "resize",
    "center-crop",
    "random-resized-crop",
    "flip",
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

impl FromStr for Transform {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, argument) = match text.split_once(':') {
            Some((name, argument)) => (name.trim(), Some(argument.trim())),
            None => (text.trim(), None),
        };
        let numbers = argument.and_then(|argument| list::<usize>(argument, &['x', 'X', '×']));
        let transform = match (name, argument, numbers.as_deref()) {
            ("flip", None, _) => Self::flip(),
            ("mono", None, _) => Self::mono(),
            ("to-float", None, _) => Self::to_float(),
            ("channels-first", None, _) => Self::channels_first(),
            ("dtype", Some(dtype), _) => Self::dtype(dtype.parse()?),
            ("normalize", Some("imagenet"), _) => {
                Self::normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
            }
            ("normalize", Some(both), _)
                if let Some((mean, std)) = both.split_once(':')
                    && let (Some(mean), Some(std)) = (list(mean, &['/']), list(std, &['/'])) =>
            {
                Self::normalize(mean, std)
            }
            ("resize", _, Some(&[side])) => Self::resize(side),
            ("resize", _, Some(&[height, width])) => Self::resize_to(height, width),
            ("center-crop", _, Some(&[side])) => Self::center_crop(side),
            ("center-crop", _, Some(&[height, width])) => Self::center_crop_to(height, width),
            ("random-resized-crop", _, Some(&[side])) => Self::random_resized_crop(side),
            ("random-resized-crop", _, Some(&[height, width])) => {
                Self::usual_random_crop([height, width])
            }
            ("clip", _, Some(&[frames])) => Self::clip(frames, 1),
            ("clip", _, Some(&[frames, stride])) => Self::clip(frames, stride),
            ("random-clip", _, Some(&[frames])) => Self::random_clip(frames, 1),
            ("random-clip", _, Some(&[frames, stride])) => Self::random_clip(frames, stride),
            ("window", _, Some(&[samples])) => Self::window(samples),
            ("random-window", _, Some(&[samples])) => Self::random_window(samples),
            ("resample", _, Some(&[rate])) if let Ok(rate) = rate.try_into() => {
                Self::resample(rate)
            }
            _ => return Err(Error::invalid(mistake(text, name))),
        };
        transform.check().map(|()| transform)
    }
}

fn list<T: FromStr>(text: &str, separators: &[char]) -> Option<Vec<T>> {
    text.split(separators).map(|item| item.trim().parse().ok()).collect()
}

fn mistake(text: &str, name: &str) -> String {
    let wanted = match name {
        "resize" | "center-crop" | "random-resized-crop" => {
            format!("needs a size, as in {name}:224 or {name}:HEIGHTxWIDTH")
        }
        "clip" | "random-clip" => {
            format!("needs a length, as in {name}:16 or {name}:FRAMESxSTRIDE")
        }
        "window" | "random-window" => format!("needs a number of samples, as in {name}:16000"),
        "resample" => "needs a rate in hertz, as in resample:16000".to_owned(),
        "normalize" => "needs means and deviations, as in normalize:0.5:0.5, \
                        normalize:0.4/0.5/0.6:0.2/0.2/0.3 or normalize:imagenet"
            .to_owned(),
        "dtype" => "needs a dtype, as in dtype:float16".to_owned(),
        _ if NAMES.contains(&name) => format!("is too long: {name} takes nothing"),
        _ => return format!("no transform {name:?}{}", suggest(name, NAMES)),
    };
    format!("{text:?} {wanted}")
}

/// As it is parsed, without a random crop's ranges. A closure is `map`.
impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = |[height, width]: [usize; 2]| match height == width {
            true => height.to_string(),
            false => format!("{height}x{width}"),
        };
        let chance = |random| if random { "random-" } else { "" };
        let slashed =
            |numbers: &[f32]| Vec::from_iter(numbers.iter().map(f32::to_string)).join("/");
        match &self.0 {
            Operation::Move(step) => match *step {
                Move::Flip => f.write_str("flip"),
                Move::ResizeShortSide(side) => write!(f, "resize:{side}"),
                Move::Resize([height, width]) => write!(f, "resize:{height}x{width}"),
                Move::CenterCrop(kept) => write!(f, "center-crop:{}", size(kept)),
                Move::RandomResizedCrop { size: resized, .. } => {
                    write!(f, "random-resized-crop:{}", size(resized))
                }
            },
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
             normalize:0.5:0.25 normalize:-1/2:3/4 dtype:float16 channels-first";
        for name in names.split(' ') {
            assert_eq!(name.parse::<Transform>().unwrap().to_string(), name);
        }
        assert_eq!(" resize : 3 X 4".parse::<Transform>().unwrap(), Transform::resize_to(3, 4));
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
            ("flip:0.5", "takes nothing"),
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
        for area in [0.0..=1.0, 0.5..=0.4, 0.5..=1.1, f64::NAN..=1.0] {
            assert!(Transform::random_resized_crop_with(8, 8, area, 1.0..=1.0).check().is_err());
        }
    }
}
