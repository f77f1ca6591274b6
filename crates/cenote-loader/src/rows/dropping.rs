//! Leaves out the objects of which too little is left.

use std::str::FromStr;

use cenote_format::{BoxFormat, BoxUnit, Context, Error, Kind, Result, Tensor, Value};

use super::{DecodedRow, objects::Kept, output::Output};
use crate::transform::{Size, coordinates::Coordinates};

/// A side of fewer pixels may vanish when `float32` adds it to a corner.
const NO_SIDE: f64 = 0.01;
/// For boxes in fractions of an image that is not loaded.
const SOME_SIZE: Size = [10_000; 2];

/// Which objects a loader leaves out. The default is those whose box has no area.
///
/// It parses from such as `min-size=2,min-visible=0.1`, and from no text at all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct DropObjects {
    pub(super) min_size: f64,
    pub(super) min_area: f64,
    pub(super) min_visible: f64,
}

impl DropObjects {
    /// Also those whose box has a side of fewer pixels.
    pub fn min_size(self, min_size: f64) -> Self {
        Self { min_size, ..self }
    }

    /// Also those whose box covers fewer pixels.
    pub fn min_area(self, min_area: f64) -> Self {
        Self { min_area, ..self }
    }

    /// Also those of whose box a smaller share, from 0 to 1, is still in the image.
    pub fn min_visible(self, min_visible: f64) -> Self {
        Self { min_visible, ..self }
    }

    pub(super) fn check(&self, outputs: &[Output]) -> Result<()> {
        let Self { min_size, min_area, min_visible } = *self;
        let mut listers = listing_boxes(outputs).map(|(_, boxes)| boxes).peekable();
        let Some(first) = listers.peek() else {
            return Err(Error::invalid("objects are dropped by their boxes, and none are loaded"));
        };
        let is_size = |least: f64| (0.0..f64::INFINITY).contains(&least);
        if !is_size(min_size) || !is_size(min_area) || !(0.0..=1.0).contains(&min_visible) {
            let fault = format!(
                "the least size and area of a box are 0 or more, and its least visible share is 0 \
                 to 1, not {min_size}, {min_area} and {min_visible}"
            );
            return Err(Error::invalid(fault).in_column(first.name()));
        }
        let has_no_pixels = |boxes: &&Output| {
            matches!(boxes.kind(), Kind::Boxes { unit: BoxUnit::Fractions, .. })
                && boxes.image.is_none()
        };
        match listers.find(has_no_pixels).filter(|_| min_size > 0.0 || min_area > 0.0) {
            Some(boxes) => Err(Error::invalid(
                "its boxes are fractions and follow no image, so they have no size in pixels",
            )
            .in_column(boxes.name())),
            None => Ok(()),
        }
    }

    /// `sides` are the left, top, right and bottom in pixels.
    pub(super) fn keeps(&self, [left, top, right, bottom]: [f64; 4], visible: f64) -> bool {
        let [width, height] = [right - left, bottom - top];
        let least = self.min_size.max(NO_SIDE);
        width >= least
            && height >= least
            && width * height >= self.min_area
            && visible >= self.min_visible
    }

    /// `visible` has each box's share for some of the columns, by their place.
    pub(super) fn apply(
        &self,
        outputs: &[Output],
        row: &mut DecodedRow,
        visible: &[Vec<f64>],
    ) -> Result<()> {
        for (place, boxes) in listing_boxes(outputs) {
            let Some(Value::Tensor(array)) = row.get(boxes.name()) else { continue };
            let size = boxes.image.and_then(|image| outputs[image].size_in(row));
            let sides = sides(array, boxes.kind(), size.unwrap_or(SOME_SIZE));
            let sides = sides.in_column(boxes.name())?;
            let share = |at: usize| visible.get(place).and_then(|shares| shares.get(at)).copied();
            let numbers =
                (0..sides.len()).filter(|&at| self.keeps(sides[at], share(at).unwrap_or(1.0)));
            let kept = Kept { all: sides.len(), numbers: numbers.collect() };
            for output in outputs.iter().filter(|output| output.objects == Some(place)) {
                if let Some(value) = row.get_mut(output.name()) {
                    *value = kept.select(output, value).in_column(output.name())?;
                }
            }
        }
        Ok(())
    }
}

impl FromStr for DropObjects {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut limits = text.split(',').map(str::trim).filter(|limit| !limit.is_empty());
        limits.try_fold(Self::default(), |dropping, limit| {
            match limit.split_once('=').map(|(name, least)| (name, least.parse())) {
                Some(("min-size", Ok(least))) => Ok(dropping.min_size(least)),
                Some(("min-area", Ok(least))) => Ok(dropping.min_area(least)),
                Some(("min-visible", Ok(least))) => Ok(dropping.min_visible(least)),
                _ => Err(Error::invalid(format!(
                    "{limit:?} is not such as min-size=2, min-area=16 or min-visible=0.1"
                ))),
            }
        })
    }
}

fn listing_boxes(outputs: &[Output]) -> impl Iterator<Item = (usize, &Output)> {
    outputs.iter().enumerate().filter(|(place, output)| {
        output.objects == Some(*place) && matches!(output.kind(), Kind::Boxes { .. })
    })
}

/// A format, and how many pixels a unit of each of its numbers is.
fn units(kind: Kind, [height, width]: Size) -> (BoxFormat, [f64; 4]) {
    match kind {
        Kind::Boxes { format, unit: BoxUnit::Fractions } => {
            (format, [width, height, width, height].map(|len| len as f64))
        }
        Kind::Boxes { format, .. } => (format, [1.0; 4]),
        _ => (BoxFormat::Ltrb, [1.0; 4]),
    }
}

/// The left, top, right and bottom of each box, in the pixels of an image of this size.
pub(super) fn sides(boxes: &Tensor, kind: Kind, size: Size) -> Result<Vec<[f64; 4]>> {
    if !matches!(boxes.shape(), [_, 4] | [0]) {
        return Err(Error::invalid(format!("boxes are n × 4, and not {:?}", boxes.shape())));
    }
    let (format, units) = units(kind, size);
    let numbers: Vec<f64> = boxes.numbers().map(|number| number.as_f64()).collect();
    let in_pixels = |numbers: &[f64; 4]| std::array::from_fn(|at| numbers[at] * units[at]);
    let boxes = numbers.as_chunks().0.iter();
    Ok(boxes.map(|numbers| format.convert(in_pixels(numbers), BoxFormat::Ltrb)).collect())
}

/// The reverse of [`sides`]. `like` has the dtype.
pub(super) fn boxes_of(
    sides: &[[f64; 4]],
    like: &Tensor,
    kind: Kind,
    size: Size,
) -> Result<Tensor> {
    let (format, units) = units(kind, size);
    let numbers = sides.iter().flat_map(|&sides| {
        BoxFormat::Ltrb.convert(sides, format).into_iter().zip(units).map(|(at, unit)| at / unit)
    });
    Tensor::from_vec([sides.len(), 4], numbers.collect())?.cast(Coordinates::dtype(like.dtype()))
}
