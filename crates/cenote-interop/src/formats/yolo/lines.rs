//! An object as a line that YOLO's trainers accept: one kind of shape, and all of it in the image.

use cenote_format::{BoxFormat, BoxUnit};

use crate::formats::objects::{Object, Size};

/// Fractions are rounded in the files, so a box on the edge often passes it by a hair.
const SLACK: f64 = 1e-5;
const CUT: &str = "a shape was cut off at the edge of its image";

/// The numbers of a box and its keypoints, unless nothing of it is in the image.
pub(super) fn box_line(object: &Object, size: Size, warn: impl Fn(&str)) -> Option<Vec<f64>> {
    let mut numbers = bounds_inside(object, size, &warn)?.to_vec();
    for &[x, y, visibility] in object.keypoints.as_chunks().0 {
        let point = [fraction(x, size.width), fraction(y, size.height)];
        if point.iter().all(is_fraction) {
            numbers.extend([point[0], point[1], visibility]);
            continue;
        }
        if visibility != 0.0 {
            warn("a keypoint outside its image was written as not labelled");
        }
        numbers.extend([0.0; 3]);
    }
    Some(numbers)
}

/// The numbers of a polygon, unless nothing of it is in the image.
pub(super) fn polygon_line(object: &Object, size: Size, warn: impl Fn(&str)) -> Option<Vec<f64>> {
    if object.polygons.is_empty() {
        let bounds = bounds_inside(object, size, &warn).filter(|[.., w, h]| w * h > 0.0)?;
        let edges = BoxFormat::Ccwh.convert(bounds, BoxFormat::Ltrb);
        let [left, top, right, bottom] = edges.map(|edge| short(edge.clamp(0.0, 1.0)));
        warn("an object with no polygon was written as the four corners of its box");
        return Some(vec![left, top, right, top, right, bottom, left, bottom]);
    }
    let mut parts = Vec::new();
    let mut is_cut = false;
    for part in &object.polygons {
        let point = |&[x, y]: &[f64; 2]| [fraction(x, size.width), fraction(y, size.height)];
        let mut points: Vec<_> = part.as_chunks().0.iter().map(point).collect();
        if !points.as_flattened().iter().all(is_fraction) {
            is_cut = true;
            points = clipped(points);
        }
        parts.extend((points.len() >= 3).then_some(points));
    }
    // One outline for all parts, which goes out to each and comes back by a line of no width.
    let (first, others) = parts.split_first()?;
    let mut outline = first.clone();
    for part in others {
        outline.extend([&first[..1], part, &part[..1]].concat());
    }
    outline.extend(others.first().map(|_| first[0]));
    if is_cut {
        warn(CUT);
    }
    Some(outline.into_flattened())
}

/// The centre and size of the part of its box that is in the image.
fn bounds_inside(object: &Object, size: Size, warn: impl Fn(&str)) -> Option<[f64; 4]> {
    let bounds = object.bounds(BoxFormat::Ccwh, BoxUnit::Fractions, size);
    let edges = BoxFormat::Ccwh.convert(bounds, BoxFormat::Ltrb);
    let is_inside = edges.iter().all(|edge| (-SLACK..=1.0 + SLACK).contains(edge));
    if is_inside && bounds.iter().all(is_fraction) {
        return Some(bounds);
    }
    let [left, top, right, bottom] = edges.map(|edge| edge.clamp(0.0, 1.0));
    if right <= left || bottom <= top {
        return None;
    }
    warn(CUT);
    Some(BoxFormat::Ltrb.convert([left, top, right, bottom], BoxFormat::Ccwh).map(short))
}

/// The part of a polygon that is in the unit square. Each side cuts it in turn.
fn clipped(mut points: Vec<[f64; 2]>) -> Vec<[f64; 2]> {
    for (axis, side) in [(0, 0.0), (0, 1.0), (1, 0.0), (1, 1.0)] {
        let is_kept =
            |point: [f64; 2]| if side == 0.0 { point[axis] >= 0.0 } else { point[axis] <= 1.0 };
        let mut kept = Vec::new();
        for (&from, &to) in points.iter().zip(points.iter().cycle().skip(1)) {
            if is_kept(from) {
                kept.push(from);
            }
            if is_kept(from) != is_kept(to) {
                let share = (side - from[axis]) / (to[axis] - from[axis]);
                let mut crossing = [0, 1].map(|at| short(from[at] + share * (to[at] - from[at])));
                crossing[axis] = side;
                kept.push(crossing);
            }
        }
        kept.dedup();
        points = kept;
    }
    points
}

fn is_fraction(number: &f64) -> bool {
    (0.0..=1.0).contains(number)
}

fn short(fraction: f64) -> f64 {
    (fraction * 1e8).round() / 1e8
}

/// The shortest decimal fraction of `length` that reads back as the same `float32` of pixels.
fn fraction(pixels: f64, length: usize) -> f64 {
    let length = length as f64;
    let exact = f64::from(pixels as f32) / length;
    let mut rounded = [1e6, 1e8, 1e10].into_iter().map(|scale| (exact * scale).round() / scale);
    rounded.find(|short| (short * length) as f32 == pixels as f32).unwrap_or(exact)
}
