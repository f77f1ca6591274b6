//! How the four numbers of a box are read.

use serde::{Deserialize, Serialize};

/// The order of a box's four numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BoxFormat {
    /// Left, top, width, height.
    Ltwh,
    /// Left, top, right, bottom.
    Ltrb,
    /// Centre x, centre y, width, height.
    Ccwh,
}

/// What a box's numbers count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BoxUnit {
    /// Pixels.
    Pixels,
    /// Fractions of the image's width and height.
    Fractions,
}

impl BoxFormat {
    /// A box of this format in another.
    pub fn convert(self, numbers: [f64; 4], to: Self) -> [f64; 4] {
        if self == to {
            return numbers;
        }
        let axis = |a: f64, b: f64| {
            let (start, extent, end) = match self {
                Self::Ltwh => (a, b, a + b),
                Self::Ltrb => (a, b - a, b),
                Self::Ccwh => (a - b / 2.0, b, a + b / 2.0),
            };
            match to {
                Self::Ltwh => (start, extent),
                Self::Ltrb => (start, end),
                Self::Ccwh => (start + extent / 2.0, extent),
            }
        };
        let (x, y) = (axis(numbers[0], numbers[2]), axis(numbers[1], numbers[3]));
        [x.0, y.0, x.1, y.1]
    }
}

#[test]
fn a_box_converts_between_any_two_formats() {
    let one_box = [
        (BoxFormat::Ltwh, [10.0, 20.0, 5.0, 8.0]),
        (BoxFormat::Ltrb, [10.0, 20.0, 15.0, 28.0]),
        (BoxFormat::Ccwh, [12.5, 24.0, 5.0, 8.0]),
    ];
    for (from, numbers) in one_box {
        for (to, expected) in one_box {
            assert_eq!(from.convert(numbers, to), expected, "{from:?} to {to:?}");
        }
    }
}
