//! One image's label file: a line for each object, in fractions of the image's size.

use cenote_format::{Context, Error, Result};

use super::config::MAX_CLASSES;
use crate::{formats::objects::hull, text};

/// What a line must agree with.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    /// How many classes are named, if any are.
    pub(super) classes: Option<usize>,
    /// Keypoints for each object, and numbers for each keypoint.
    pub(super) keypoints: Option<(usize, usize)>,
}

pub(super) struct Label {
    pub(super) class: usize,
    /// Centre x, centre y, width, height.
    pub(super) bounds: [f64; 4],
    /// x and y.
    pub(super) polygon: Vec<f64>,
    /// x, y and visibility.
    pub(super) keypoints: Vec<f64>,
    pub(super) score: Option<f64>,
}

pub(super) fn parse(text: &str, rules: Rules) -> Result<Vec<Label>> {
    // Ctrl-Z ends some files from Windows.
    let lines =
        text::lines(text.trim_end_matches('\x1a')).filter(|(_, line)| !line.starts_with('#'));
    lines.map(|(at, line)| Label::parse(line, rules).within(|| format!("line {at}"))).collect()
}

fn numbers(line: &str) -> Result<Vec<f64>> {
    let is_gap = |c: char| c.is_whitespace() || c == ';';
    // A comma is a decimal mark, unless it ends a word or nothing else parts the numbers.
    let has_gaps = line.contains(is_gap);
    let words = line.split(|c| is_gap(c) || (c == ',' && !has_gaps));
    let words = words.map(|word| word.trim_end_matches(',')).filter(|word| !word.is_empty());
    let wrong = |word: &str| {
        Error::invalid(format!("{:?} is not a number", &word[..word.floor_char_boundary(40)]))
    };
    words.map(|word| text::number(word).ok_or_else(|| wrong(word))).collect()
}

impl Label {
    fn parse(line: &str, rules: Rules) -> Result<Self> {
        let numbers = numbers(line)?;
        let (&class, rest) =
            numbers.split_first().ok_or_else(|| Error::invalid("it has no numbers"))?;
        if class.fract() != 0.0
            || !(0.0..rules.classes.unwrap_or(MAX_CLASSES) as f64).contains(&class)
        {
            return Err(Error::invalid(match rules.classes {
                Some(count) => format!("there is no class {class}: {count} are named, from 0"),
                None => format!("{class} is not a class number from 0 to {}", MAX_CLASSES - 1),
            }));
        }
        let (polygon, keypoints) = (Vec::new(), Vec::new());
        let mut label =
            Self { class: class as usize, bounds: [0.0; 4], polygon, keypoints, score: None };
        let (count, each) = rules.keypoints.unwrap_or((0, 2));
        match rest.split_first_chunk() {
            Some((&bounds, more)) if (count * each..=count * each + 1).contains(&more.len()) => {
                label.bounds = bounds;
                label.score = more.get(count * each).copied();
                label.keypoints = more.chunks_exact(each).flat_map(keypoint).collect();
            }
            _ if count == 0 && rest.len() >= 6 && rest.len() % 2 == 0 => {
                let [left, top, right, bottom] = hull([rest]);
                label.bounds =
                    [(left + right) / 2.0, (top + bottom) / 2.0, right - left, bottom - top];
                label.polygon = rest.to_vec();
            }
            _ => {
                let wanted = match count {
                    0 => {
                        "4 for a box or pairs for a polygon; keypoints need kpt_shape in data.yaml"
                            .to_owned()
                    }
                    _ => format!("the {} that kpt_shape calls for", 4 + count * each),
                };
                return Err(Error::invalid(format!(
                    "it has {} numbers after the class, not {wanted}",
                    rest.len()
                )));
            }
        }
        Ok(label)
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
        ] {
            let [label] = &parse(line, RULES).unwrap()[..] else { panic!("{line}") };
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
