//! Which pixels a polygon covers, by the same rule as pycocotools.
//!
//! The outline is traced on a grid five times finer than the pixels. Where it steps across the
//! centre of a column, the pixels below that point change between off and on.

use cenote_format::{Error, Result};

use super::Size;

const FINE: i64 = 5;
/// How many image sizes away a point may lie. Tracing takes time in proportion.
const MAX_REACH: f64 = 16.0;
/// A longer side gives no more reach: an annotation file can claim one of a billion pixels.
const MAX_SIDE: usize = 1 << 16;

/// The sorted places, counted down each column in turn, where a mask turns on or off.
pub(super) fn crossings(points: &[f64], size: Size) -> Result<Vec<usize>> {
    let reach = MAX_REACH * size.height.max(size.width).clamp(256, MAX_SIDE) as f64;
    if let Some(far) = points.iter().find(|number| !(-reach..=reach).contains(*number)) {
        return Err(Error::invalid(format!(
            "a polygon's coordinate {far} is far outside the image"
        )));
    }
    let snap = |number: f64| nearest(FINE as f64 * number);
    let corners: Vec<_> = points.chunks_exact(2).map(|xy| [snap(xy[0]), snap(xy[1])]).collect();
    let edges = corners.iter().zip(corners.iter().cycle().skip(1));
    let mut outline = edges.flat_map(|(&from, &to)| trace(from, to));
    let mut crossings = Vec::new();
    let Some(mut last) = outline.next() else { return Ok(crossings) };
    for point in outline {
        let left = if point[0] < last[0] { point[0] } else { point[0] - 1 };
        let column = (left / FINE) as usize;
        if point[0] != last[0] && left % FINE == FINE / 2 && column < size.width {
            let top = (point[1].min(last[1]) + FINE / 2).div_euclid(FINE).max(0) as usize;
            crossings.push(column * size.height + top.min(size.height));
        }
        last = point;
    }
    crossings.sort_unstable();
    Ok(crossings)
}

/// Rounds as pycocotools does, which below zero is not quite to the nearest.
fn nearest(number: f64) -> i64 {
    (number + 0.5) as i64
}

/// The grid points along an edge, ends included. They are the same whichever way it is walked.
fn trace(from: [i64; 2], to: [i64; 2]) -> impl Iterator<Item = [i64; 2]> {
    let long = usize::from(from[0].abs_diff(to[0]) < from[1].abs_diff(to[1]));
    let short = 1 - long;
    let is_backward = from[long] > to[long];
    let (low, high) = if is_backward { (to, from) } else { (from, to) };
    let steps = high[long] - low[long];
    let slope = (high[short] - low[short]) as f64 / steps.max(1) as f64;
    (0..=steps).map(move |step| {
        let step = if is_backward { steps - step } else { step };
        let mut point = [low[long] + step; 2];
        point[short] = nearest(low[short] as f64 + slope * step as f64);
        point
    })
}

/// Left, top, right and bottom of points given as x and y, or zeros if there are none.
pub(crate) fn hull<'a>(points: impl IntoIterator<Item = &'a [f64]>) -> [f64; 4] {
    let boxes =
        points.into_iter().flat_map(|xy| xy.chunks_exact(2)).map(|p| [p[0], p[1], p[0], p[1]]);
    let join =
        |a: [f64; 4], b: [f64; 4]| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])];
    boxes.reduce(join).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claimed_size_does_not_buy_a_long_trace() {
        let size = Size { height: 1_000_000_000, width: 1 };
        let error = crossings(&[0.0, 0.0, 1e10, 0.0, 1.0, 1.0], size).unwrap_err();
        assert!(error.to_string().contains("far outside"), "{error}");
    }
}
