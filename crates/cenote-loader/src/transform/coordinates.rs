//! Moves boxes, polygons, points and keypoints with their image.
//!
//! Coordinates are continuous, as in COCO: pixel *n* spans *n* to *n* + 1.

use std::array::from_fn;

use cenote_format::{BoxFormat, BoxUnit, Column, DType, Error, Kind, Result, Tensor};

use super::plan::{Plan, Stage};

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

    pub(crate) fn moved(&self, sample: &Tensor, plan: &Plan) -> Result<Tensor> {
        let mut numbers: Vec<f64> = sample.numbers().map(|number| number.as_f64()).collect();
        match self {
            Self::Points => {
                for point in numbers.as_chunks_mut().0 {
                    *point = plan.stages().iter().fold(*point, |point, stage| stage.point(point));
                }
            }
            Self::Boxes(format, unit) => {
                let [from, to] = [plan.source_size(), plan.size()].map(|[height, width]| {
                    let sides = [width, height, width, height].map(|len| len as f64);
                    if *unit == BoxUnit::Pixels { [1.0; 4] } else { sides }
                });
                for stored in numbers.as_chunks_mut().0 {
                    let edges = format.convert(*stored, BoxFormat::Ltrb);
                    let edges =
                        plan.stages().iter().fold(from_fn(|at| edges[at] * from[at]), moved_box);
                    *stored = BoxFormat::Ltrb.convert(from_fn(|at| edges[at] / to[at]), *format);
                }
            }
            Self::Keypoints(mirrored) => {
                let points = numbers.as_chunks_mut::<3>().0;
                for point in points.iter_mut().filter(|point| point[2] != 0.0) {
                    let moved =
                        plan.stages().iter().try_fold([point[0], point[1]], |point, stage| {
                            Some(stage.point(point))
                                .filter(|&moved| nearest_inside(moved, stage) == moved)
                        });
                    *point = moved.map_or([0.0; 3], |[x, y]| [x, y, point[2]]);
                }
                if let Some(mirrored) = mirrored.as_ref().filter(|_| !points.is_empty()) {
                    swap(points, sample.shape()[1], mirrored, plan.is_mirror())?;
                }
            }
        }
        Tensor::from_vec(sample.shape(), numbers)?.cast(Self::dtype(sample.dtype()))
    }
}

fn nearest_inside([x, y]: [f64; 2], stage: &Stage) -> [f64; 2] {
    let Some([rows, columns]) = stage.picture() else { return [x, y] };
    [(x, columns), (y, rows)].map(|(at, range)| at.clamp(range.start as f64, range.end as f64))
}

/// The share of a box that a plan leaves in the image. It is given by its sides, in pixels.
pub(crate) fn visible_share(mut sides: [f64; 4], plan: &Plan) -> f64 {
    let area = |[left, top, right, bottom]: [f64; 4]| (right - left) * (bottom - top);
    let mut share = 1.0;
    for stage in plan.stages() {
        let whole = area(uncut_box(sides, stage));
        sides = moved_box(sides, stage);
        share *= area(sides) / whole;
    }
    share
}

/// The box around the moved corners, cut to the image.
fn moved_box(sides: [f64; 4], stage: &Stage) -> [f64; 4] {
    let [left, top, right, bottom] = uncut_box(sides, stage);
    let [[left, top], [right, bottom]] =
        [[left, top], [right, bottom]].map(|at| nearest_inside(at, stage));
    [left, top, right, bottom]
}

/// One that has no area never gains any.
fn uncut_box([left, top, right, bottom]: [f64; 4], stage: &Stage) -> [f64; 4] {
    let mut end = [right.max(left), bottom.max(top)];
    if matches!(stage, Stage::Warp(_)) && (right <= left || bottom <= top) {
        end = [left, top];
    }
    let corners = [[left, top], [end[0], top], [left, end[1]], end].map(|at| stage.point(at));
    let [[left, top], [right, bottom]] = [f64::min, f64::max].map(|pick| {
        let outermost =
            |axis: usize| corners.iter().fold(corners[0][axis], |a, b| pick(a, b[axis]));
        [outermost(0), outermost(1)]
    });
    [left, top, right, bottom]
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
