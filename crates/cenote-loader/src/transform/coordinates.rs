//! Moves boxes, polygons, points and keypoints with their image.
//!
//! Coordinates are continuous, as in COCO: pixel *n* spans *n* to *n* + 1.

use cenote_format::{BoxFormat, BoxUnit, Column, DType, Error, Kind, Result, Tensor};

use super::{Size, frame::Frame};

/// The item of a keypoints column's metadata that gives each keypoint's mirror image.
const FLIP: &str = "flip";

/// What a column's numbers say about an image.
#[derive(Clone, Debug)]
pub(crate) enum Coordinates {
    Boxes(BoxFormat, BoxUnit),
    /// Polygons too.
    Points,
    /// With the keypoint that each one becomes in a mirror, if the column says so.
    Keypoints(Option<Vec<usize>>),
}

impl Coordinates {
    /// `None` for a column that holds no coordinates in an image.
    pub(crate) fn of(column: &Column) -> Option<Self> {
        Some(match column.kind() {
            Kind::Boxes { format, unit } => Self::Boxes(format, unit),
            Kind::Points if column.shape()?.ends_with(&[Some(2)]) => Self::Points,
            Kind::Polygons => Self::Points,
            Kind::Keypoints => Self::Keypoints(None),
            _ => return None,
        })
    }

    /// Makes keypoints change sides in a flip, as the column's metadata says.
    pub(crate) fn swap_sides(&mut self, column: &Column) -> Result<()> {
        let (Self::Keypoints(mirrored), Some(flip)) = (self, column.metadata().get(FLIP)) else {
            return Ok(());
        };
        let pairs_up = |flip: &Vec<usize>| {
            flip.iter().enumerate().all(|(own, &other)| flip.get(other) == Some(&own))
        };
        *mirrored = serde_json::from_value(flip.clone()).ok().filter(pairs_up);
        mirrored.as_ref().map(drop).ok_or_else(|| {
            Error::invalid(format!(
                "its metadata {FLIP:?} must list, for each keypoint, the number of its mirror \
                 image, as in [0, 2, 1], and not be {flip}"
            ))
        })
    }

    /// Whole numbers could not hold a moved point.
    pub(crate) fn dtype(stored: DType) -> DType {
        if stored == DType::F64 { stored } else { DType::F32 }
    }

    /// `size` is that of the image before it was moved.
    pub(crate) fn moved(&self, sample: &Tensor, size: Size, frame: &Frame) -> Result<Tensor> {
        let mut numbers: Vec<f64> = sample.numbers().map(|number| number.as_f64()).collect();
        let [from, to] = [size, frame.size()].map(|[height, width]| [width as f64, height as f64]);
        match self {
            Self::Points => {
                numbers.as_chunks_mut().0.iter_mut().for_each(|point| *point = frame.point(*point));
            }
            Self::Boxes(format, unit) => {
                let units = if *unit == BoxUnit::Pixels { [[1.0; 2]; 2] } else { [from, to] };
                for own in numbers.as_chunks_mut().0 {
                    let [a, b, c, d] = format.convert(*own, BoxFormat::Ltrb);
                    let [first, second] = [[a, b], [c, d]].map(|[x, y]| {
                        let moved = frame.point([x * units[0][0], y * units[0][1]]);
                        [0, 1].map(|axis| moved[axis].clamp(0.0, to[axis]) / units[1][axis])
                    });
                    let sides = [first[0], second[0]];
                    let [left, right] =
                        if frame.is_mirrored() { [sides[1], sides[0]] } else { sides };
                    *own = BoxFormat::Ltrb.convert([left, first[1], right, second[1]], *format);
                }
            }
            Self::Keypoints(mirrored) => {
                let points = numbers.as_chunks_mut::<3>().0;
                for point in points.iter_mut().filter(|point| point[2] != 0.0) {
                    let [x, y] = frame.point([point[0], point[1]]);
                    let is_inside = (0.0..=to[0]).contains(&x) && (0.0..=to[1]).contains(&y);
                    *point = if is_inside { [x, y, point[2]] } else { [0.0; 3] };
                }
                if let Some(mirrored) = mirrored.as_ref().filter(|_| !points.is_empty()) {
                    swap(points, sample.shape()[1], mirrored, frame.is_mirrored())?;
                }
            }
        }
        Tensor::from_vec(sample.shape(), numbers)?.cast(Self::dtype(sample.dtype()))
    }
}

/// The count is checked whatever was drawn, so that a wrong list shows at once.
fn swap(points: &mut [[f64; 3]], each: usize, mirrored: &[usize], is_flipped: bool) -> Result<()> {
    if each != mirrored.len() {
        return Err(Error::invalid(format!(
            "an object has {each} keypoints, and the column's metadata {FLIP:?} lists {}",
            mirrored.len()
        )));
    }
    for object in points.chunks_exact_mut(each).filter(|_| is_flipped) {
        let pairs = mirrored.iter().enumerate().filter(|(own, other)| own < *other);
        pairs.for_each(|(own, &other)| object.swap(own, other));
    }
    Ok(())
}
