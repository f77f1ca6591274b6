//! One image's label file: a line for each object, in fractions of the image's size.

use cenote_format::{BoxFormat, Context, Error, Result};

use super::{
    config::MAX_CLASSES,
    endings::{Ending, Extras},
};
use crate::{
    formats::objects::{hull, is_confidence},
    text,
};

/// What a line must agree with.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    /// How many classes are named, if any are.
    pub(super) classes: Option<usize>,
    /// Keypoints for each object, and numbers for each keypoint.
    pub(super) keypoints: Option<(usize, usize)>,
}

/// A line, before it is known where its shape ends.
pub(super) struct Line {
    /// In its file, from 1.
    pub(super) number: usize,
    pub(super) class: usize,
    /// Those after the class.
    pub(super) numbers: Vec<f64>,
    /// Whether the last is written `0` or `1`, as a track id would be.
    ends_in_digit: bool,
    keypoints: Option<(usize, usize)>,
}

#[derive(Default)]
pub(super) struct Label {
    pub(super) class: usize,
    /// Centre x, centre y, width, height.
    pub(super) bounds: [f64; 4],
    /// x and y.
    pub(super) polygon: Vec<f64>,
    /// x, y, and a visibility or a confidence.
    pub(super) keypoints: Vec<f64>,
    pub(super) score: Option<f64>,
    pub(super) track_id: Option<i64>,
}

fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    // Ctrl-Z ends some files from Windows.
    text::lines(text.trim_end_matches('\x1a')).filter(|(_, line)| !line.starts_with('#'))
}

/// Whether a text starts as labels do, and not as a caption or a licence.
pub(super) fn is_labels(text: &str) -> bool {
    lines(text).take(4).any(|(_, line)| numbers(line).is_ok_and(|all| all.len() >= 5))
}

pub(super) fn parse(text: &str, rules: Rules) -> Result<Vec<Line>> {
    let parse = |(at, line)| Line::parse(at, line, rules).within(|| format!("line {at}"));
    lines(text).map(parse).collect()
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    let is_gap = |c: char| c.is_whitespace() || c == ';';
    // A comma is a decimal mark, unless it ends a word or nothing else parts the numbers.
    let has_gaps = line.contains(is_gap);
    let words = line.split(move |c| is_gap(c) || (c == ',' && !has_gaps));
    words.map(|word| word.trim_end_matches(',').trim_matches('"')).filter(|word| !word.is_empty())
}

fn numbers(line: &str) -> Result<Vec<f64>> {
    let wrong = |word: &str| {
        Error::invalid(format!("{:?} is not a number", &word[..word.floor_char_boundary(40)]))
    };
    words(line).map(|word| text::number(word).ok_or_else(|| wrong(word))).collect()
}

impl Line {
    fn parse(number: usize, text: &str, rules: Rules) -> Result<Self> {
        let mut numbers = numbers(text)?;
        let class = *numbers.first().ok_or_else(|| Error::invalid("it has no numbers"))?;
        numbers.remove(0);
        if class.fract() != 0.0
            || !(0.0..rules.classes.unwrap_or(MAX_CLASSES) as f64).contains(&class)
        {
            return Err(Error::invalid(match rules.classes {
                Some(count) => format!("there is no class {class}: {count} are named, from 0"),
                None => format!("{class} is not a class number from 0 to {}", MAX_CLASSES - 1),
            }));
        }
        let length = numbers.len();
        let wanted = match rules.keypoints.map(|(count, each)| 4 + count * each) {
            Some(shape) if !(shape..=shape + 2).contains(&length) => {
                format!("the {shape} that kpt_shape calls for")
            }
            None if length < 4 || has_visibilities(&numbers) => {
                "4 for a box or pairs for a polygon; keypoints need kpt_shape in data.yaml".into()
            }
            _ => {
                let ends_in_digit = matches!(words(text).last(), Some("0" | "1"));
                let (class, keypoints) = (class as usize, rules.keypoints);
                return Ok(Self { number, class, numbers, ends_in_digit, keypoints });
            }
        };
        Err(Error::invalid(format!("it has {length} numbers after the class, not {wanted}")))
    }

    /// How many numbers follow its shape, unless it could as well end in a polygon's point.
    fn surplus(&self) -> Option<usize> {
        match (self.keypoints, self.numbers.len()) {
            (Some((count, each)), length) => Some(length - 4 - count * each),
            (None, 4) => Some(0),
            (None, length) => (length % 2 == 1).then_some(1),
        }
    }

    /// What it says of the dataset's extra columns, if anything.
    pub(super) fn ending(&self) -> Option<Ending> {
        let (shape, &[before, last]) = self.numbers.split_last_chunk()?;
        let is_id = last > 1.0 && last.fract() == 0.0;
        let follows_score = (0.0..=1.0).contains(&before);
        match self.surplus() {
            Some(0) => None,
            Some(1) if is_id || last == -1.0 => Some(Ending::TrackId),
            Some(1) if self.ends_in_digit => Some(Ending::ScoreOrTrackId),
            Some(1) if self.keypoints.is_none() && shape.len() > 4 => Some(Ending::PolygonScore),
            Some(1) => Some(Ending::Score),
            Some(_) => Some(Ending::Both),
            None if follows_score && is_id => Some(Ending::Both),
            None if follows_score && self.ends_in_digit => {
                let is_likely = last == 1.0 && is_confidence(before) && stands_alone(shape);
                is_likely.then_some(Ending::PointOrBoth)
            }
            None => Some(Ending::Point),
        }
    }

    pub(super) fn has_confidences(&self) -> bool {
        let Some((count, 3)) = self.keypoints else { return false };
        self.numbers[4..].chunks_exact(3).take(count).any(|point| is_confidence(point[2]))
    }

    /// Whether it reads as a box with several keypoints in it, though none are declared.
    pub(super) fn is_like_pose(&self) -> bool {
        let Some((&[x, y, width, height], rest)) = self.numbers.split_first_chunk() else {
            return false;
        };
        let is_inside = |point: &&[f64]| {
            point[..2] == [0.0; 2]
                || ((point[0] - x).abs() <= width / 2.0 && (point[1] - y).abs() <= height / 2.0)
        };
        let points = rest.chunks_exact(3);
        let count = points.len();
        self.keypoints.is_none() && count >= 5 && 4 * points.filter(is_inside).count() >= 3 * count
    }

    pub(super) fn label(&self, extras: Extras) -> Result<Label> {
        let surplus = self.surplus().unwrap_or(if extras == Extras::Both { 2 } else { 0 });
        let (shape, ending) = self.numbers.split_at(self.numbers.len() - surplus);
        let (score, track_id) = match (extras, ending) {
            (_, []) => (None, None),
            (Extras::Score | Extras::Both, &[score]) => (Some(score), None),
            (Extras::TrackId, &[id]) => (None, Some(id)),
            (Extras::Both, &[score, id]) => (Some(score), Some(id)),
            _ => return Err(Error::invalid("it has more numbers than extra_columns calls for")),
        };
        if let Some(id) = track_id.filter(|id| id.fract() != 0.0) {
            return Err(Error::invalid(format!("its track id {id} is no whole number")));
        }
        let track_id = track_id.map(|id| id as i64);
        let mut label = Label { class: self.class, score, track_id, ..Label::default() };
        match (shape.split_first_chunk(), self.keypoints) {
            (Some((&bounds, [])), _) => label.bounds = bounds,
            (Some((&bounds, points)), Some((_, each))) => {
                label.bounds = bounds;
                label.keypoints = points.chunks_exact(each).flat_map(keypoint).collect();
            }
            _ => {
                label.bounds = BoxFormat::Ltrb.convert(hull([shape]), BoxFormat::Ccwh);
                label.polygon = shape.to_vec();
            }
        }
        if label.bounds[2].min(label.bounds[3]) > 2.0 {
            return Err(Error::invalid("its numbers look like pixels, not fractions of the image"));
        }
        Ok(label)
    }
}

/// Whether a box is followed by triples that end in 0, 1 or 2. No fraction of a polygon is 2.
fn has_visibilities(numbers: &[f64]) -> bool {
    let (points, rest) = numbers[4..].as_chunks::<3>();
    rest.is_empty()
        && points.iter().all(|point| [0.0, 1.0, 2.0].contains(&point[2]))
        && points.iter().any(|point| point[2] == 2.0)
}

/// Whether numbers make a likely shape without a last point on the image's lower edge.
fn stands_alone(shape: &[f64]) -> bool {
    match *shape {
        [x, y, width, height] => {
            let edges = BoxFormat::Ccwh.convert([x, y, width, height], BoxFormat::Ltrb);
            width.min(height) > 0.0 && edges.iter().all(|edge| (-0.01..=1.01).contains(edge))
        }
        _ => hull([shape])[3] < 1.0,
    }
}

fn keypoint(numbers: &[f64]) -> [f64; 3] {
    let (x, y) = (numbers[0], numbers[1]);
    let is_labelled = x >= 0.0 && y >= 0.0 && (x, y) != (0.0, 0.0);
    [x, y, numbers.get(2).copied().unwrap_or(if is_labelled { 2.0 } else { 0.0 })]
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULES: Rules = Rules { classes: Some(2), keypoints: None };

    #[test]
    fn any_usual_separator_gives_the_same_box() {
        for line in [
            "1 .5 0.25 1 2e-1",
            "1.0\t0,5\t0,25\t1\t0,2",
            "1,0.5,0.25,1,0.2",
            "1, 0.5, 0.25, 1, 0.2,",
            r#""1" "0.5" "0.25" "1" "0.2""#,
        ] {
            let [parsed] = &parse(line, RULES).unwrap()[..] else { panic!("{line}") };
            let label = parsed.label(Extras::None).unwrap();
            assert_eq!((label.class, label.bounds), (1, [0.5, 0.25, 1.0, 0.2]), "{line}");
        }
    }

    #[test]
    fn a_bad_line_is_named() {
        for (line, cause) in [
            ("2 0 0 1 1", "no class 2"),
            ("-1 0 0 1 1", "no class -1"),
            ("cat 0 0 1 1", "\"cat\" is not a number"),
            ("0 0 0 nan 1", "\"nan\" is not a number"),
            ("0 0 0 1", "3 numbers"),
            ("0 0 0 1 1 0 1 2", "kpt_shape"),
        ] {
            let error = parse(&format!("0 0 0 1 1\n\n{line}"), RULES).err().unwrap().to_string();
            assert!(error.starts_with("line 3: ") && error.contains(cause), "{error}");
        }
    }
}
