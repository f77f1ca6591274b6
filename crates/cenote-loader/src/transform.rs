//! The steps that can be applied to images, and their names on a command line.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use cenote_format::{Error, Result, suggest};

const MAX_SIDE: usize = 65_535;
const NAMES: [&str; 4] = ["resize", "center-crop", "random-resized-crop", "flip"];

/// One step applied to every image of a column, with the meaning that torchvision gives it.
///
/// ```
/// use cenote_loader::Transform;
///
/// assert_eq!("resize:256".parse::<Transform>()?, Transform::resize(256));
/// assert_eq!("resize:120x160".parse::<Transform>()?, Transform::resize_to(120, 160));
/// assert_eq!(Transform::random_resized_crop(224).to_string(), "random-resized-crop:224");
/// # Ok::<(), cenote_format::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transform(pub(crate) Operation);

/// A height and a width.
pub(crate) type Size = [usize; 2];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operation {
    ResizeShortSide(usize),
    Resize(Size),
    CenterCrop(Size),
    RandomResizedCrop { size: Size, area: [f64; 2], aspect: [f64; 2] },
    Flip,
}

impl Transform {
    /// Resizes so that the shorter side has this length, keeping the aspect ratio.
    pub fn resize(short_side: usize) -> Self {
        Self(Operation::ResizeShortSide(short_side))
    }

    /// Resizes to exactly this size.
    pub fn resize_to(height: usize, width: usize) -> Self {
        Self(Operation::Resize([height, width]))
    }

    /// Keeps a square from the middle. A smaller image is padded with black.
    pub fn center_crop(side: usize) -> Self {
        Self::center_crop_to(side, side)
    }

    /// Keeps a rectangle from the middle. A smaller image is padded with black.
    pub fn center_crop_to(height: usize, width: usize) -> Self {
        Self(Operation::CenterCrop([height, width]))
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
        Self(Operation::RandomResizedCrop { size: [height, width], area, aspect })
    }

    /// Mirrors half of the images, chosen at random, from left to right.
    pub fn flip() -> Self {
        Self(Operation::Flip)
    }

    fn usual_random_crop([height, width]: Size) -> Self {
        Self::random_resized_crop_with(height, width, 0.08..=1.0, 3.0 / 4.0..=4.0 / 3.0)
    }

    fn size(self) -> Option<Size> {
        match self.0 {
            Operation::ResizeShortSide(side) => Some([side, side]),
            Operation::Resize(size)
            | Operation::CenterCrop(size)
            | Operation::RandomResizedCrop { size, .. } => Some(size),
            Operation::Flip => None,
        }
    }

    pub(crate) fn check(self) -> Result<()> {
        if self.size().into_iter().flatten().any(|side| !(1..=MAX_SIDE).contains(&side)) {
            return Err(Error::invalid(format!("{self}: a side has 1 to {MAX_SIDE} pixels")));
        }
        let is_range = |[low, high]: [f64; 2]| 0.0 < low && low <= high && high.is_finite();
        match self.0 {
            Operation::RandomResizedCrop { area, aspect, .. }
                if !is_range(area) || !is_range(aspect) || area[1] > 1.0 =>
            {
                Err(Error::invalid(format!(
                    "{self}: the area {area:?} and the aspect {aspect:?} must be rising ranges \
                     above 0, and the area at most 1"
                )))
            }
            _ => Ok(()),
        }
    }
}

impl FromStr for Transform {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, argument) = match text.split_once(':') {
            Some((name, argument)) => (name.trim(), Some(argument)),
            None => (text.trim(), None),
        };
        let sides = argument.and_then(|argument| {
            let side = |side: &str| side.trim().parse().ok();
            argument.split(['x', 'X', '×']).map(side).collect::<Option<Vec<usize>>>()
        });
        let transform = match (name, sides.as_deref()) {
            ("flip", _) if argument.is_none() => Self::flip(),
            ("flip", _) => return Err(Error::invalid(format!("{text:?}: flip takes no size"))),
            ("resize", Some(&[side])) => Self::resize(side),
            ("resize", Some(&[height, width])) => Self::resize_to(height, width),
            ("center-crop", Some(&[side])) => Self::center_crop(side),
            ("center-crop", Some(&[height, width])) => Self::center_crop_to(height, width),
            ("random-resized-crop", Some(&[side])) => Self::random_resized_crop(side),
            ("random-resized-crop", Some(&[height, width])) => {
                Self::usual_random_crop([height, width])
            }
            _ if NAMES.contains(&name) => {
                return Err(Error::invalid(format!(
                    "{text:?} needs a size, as in {name}:224 or {name}:HEIGHTxWIDTH"
                )));
            }
            _ => {
                let hint = suggest(name, NAMES);
                return Err(Error::invalid(format!("no transform {name:?}{hint}")));
            }
        };
        transform.check().map(|()| transform)
    }
}

/// As it is parsed, without a random crop's ranges.
impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, [height, width]) = match self.0 {
            Operation::Flip => return f.write_str("flip"),
            Operation::ResizeShortSide(side) => return write!(f, "resize:{side}"),
            Operation::Resize([height, width]) => return write!(f, "resize:{height}x{width}"),
            Operation::CenterCrop(size) => ("center-crop", size),
            Operation::RandomResizedCrop { size, .. } => ("random-resized-crop", size),
        };
        if height == width {
            write!(f, "{name}:{height}")
        } else {
            write!(f, "{name}:{height}x{width}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_round_trip() {
        let names =
            "flip resize:256 resize:8x8 center-crop:3x4 center-crop:9 random-resized-crop:2x7";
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
            ("flip:0.5", "takes no size"),
            ("", "there are: \"resize\""),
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
