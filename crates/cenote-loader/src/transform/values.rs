//! The values of options, and how each is written.

use std::{any::Any, fmt::Display, ops::RangeInclusive, str::FromStr};

use cenote_kernels::Filter;

use super::{PaddingMode, Size, erase::Patch};

/// The sides that a resize is given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sides {
    None,
    Shorter(usize),
    Both(Size),
}

/// A range, which one number can give as its distance from `CENTRE`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Spread<const CENTRE: u8>(pub(super) [f64; 2]);

impl<const CENTRE: u8> Spread<CENTRE> {
    /// A range of factors, around 1, stops at 0.
    pub(super) fn around(distance: f64) -> Self {
        let low = f64::from(CENTRE) - distance;
        Self([if CENTRE == 1 { low.max(0.0) } else { low }, f64::from(CENTRE) + distance])
    }
}

pub(super) fn ends(range: RangeInclusive<f64>) -> [f64; 2] {
    range.into_inner().into()
}

/// Numbers with `/` between them, or with `x` as in a size.
pub(crate) fn list<T: FromStr>(text: &str) -> Option<Vec<T>> {
    text.split(['/', 'x', 'X', '×']).map(|item| item.trim().parse().ok()).collect()
}

fn joined<T: Display>(numbers: &[T], separator: &str) -> String {
    Vec::from_iter(numbers.iter().map(T::to_string)).join(separator)
}

/// One number stands for several that are the same.
fn shortened<T: Display + PartialEq>(numbers: &[T], separator: &str) -> String {
    let are_same = numbers.iter().all(|number| *number == numbers[0]);
    joined(if are_same { &numbers[..1] } else { numbers }, separator)
}

/// A short list is repeated to this length.
fn repeated<T: FromStr + Copy, const N: usize>(text: &str) -> Option<[T; N]> {
    let numbers = list(text).filter(|numbers: &Vec<T>| N.is_multiple_of(numbers.len()))?;
    Some(std::array::from_fn(|at| numbers[at % numbers.len()]))
}

/// An option's value.
pub(super) trait Text: Any {
    /// The error says what it should be.
    fn read(&mut self, text: &str) -> Result<(), &'static str>;
    fn text(&self) -> String;
}

macro_rules! text {
    ($type:ty, $wanted:literal, $read:expr, $write:expr) => {
        impl Text for $type {
            fn read(&mut self, text: &str) -> Result<(), &'static str> {
                let read: fn(&str) -> Option<Self> = $read;
                *self = read(text).ok_or($wanted)?;
                Ok(())
            }

            fn text(&self) -> String {
                let write: fn(&Self) -> String = $write;
                write(self)
            }
        }
    };
}

fn parsed<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

fn written<T: Display>(value: &Option<T>) -> String {
    joined(value.as_slice(), "")
}

text!(f64, "a number", parsed, f64::to_string);
text!(usize, "a whole number", parsed, usize::to_string);
text!(bool, "true or false", parsed, bool::to_string);
text!(Option<usize>, "a whole number", |text| parsed(text).map(Some), written);
text!(Option<i64>, "a whole number", |text| parsed(text).map(Some), written);
text!(Vec<usize>, "whole numbers, such as 640/800", list, |list| joined(list, "/"));
text!(Vec<f64>, "numbers, such as 1/3", list, |list| joined(list, "/"));
text!([f64; 2], "one or two numbers, such as 0.5/1", repeated, |ends| shortened(ends, "/"));
text!(Size, "a size above 0: one side, or two as in 120x160", repeated, |size| shortened(
    size, "x"
));
text!([u8; 3], "one or three whole numbers from 0 to 255", repeated, |rgb| shortened(rgb, "/"));
text!([usize; 4], "one, two or four whole numbers", repeated, |sides| shortened(sides, "/"));

text!(
    Sides,
    "a size above 0: one side, or two as in 120x160",
    |text| match list(text)?[..] {
        [side] => Some(Sides::Shorter(side)),
        [height, width] => Some(Sides::Both([height, width])),
        _ => None,
    },
    |sides| match sides {
        Sides::None => String::new(),
        Sides::Shorter(side) => side.to_string(),
        Sides::Both(size) => joined(size, "x"),
    }
);

// A shear: the range along x, and that along y.
text!(
    [f64; 4],
    "one, two or four angles",
    |text| match list::<f64>(text)?[..] {
        [most] => Some([-most, most, 0.0, 0.0]),
        [low, high] => Some([low, high, 0.0, 0.0]),
        [a, b, c, d] => Some([a, b, c, d]),
        _ => None,
    },
    |angles| joined(angles, "/")
);

text!(
    Patch,
    "a number, one for each channel, or random",
    |text| if text == "random" { Some(Patch::Noise) } else { list(text).map(Patch::Flat) },
    |patch| match patch {
        Patch::Noise => "random".to_owned(),
        Patch::Flat(values) => joined(values, "/"),
    }
);

fn lower_case(variant: &impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

text!(
    Filter,
    "nearest, bilinear or bicubic",
    |text| match text {
        "nearest" | "nearest-exact" => Some(Filter::Nearest),
        "bilinear" => Some(Filter::Bilinear),
        "bicubic" => Some(Filter::Bicubic),
        _ => None,
    },
    lower_case
);

text!(
    PaddingMode,
    "constant, edge, reflect or symmetric",
    |text| match text {
        "constant" => Some(PaddingMode::Constant),
        "edge" => Some(PaddingMode::Edge),
        "reflect" => Some(PaddingMode::Reflect),
        "symmetric" => Some(PaddingMode::Symmetric),
        _ => None,
    },
    lower_case
);

impl<const CENTRE: u8> Text for Spread<CENTRE> {
    fn read(&mut self, text: &str) -> Result<(), &'static str> {
        *self = match list(text).as_deref() {
            Some(&[distance]) => Self::around(distance),
            Some(&[low, high]) => Self([low, high]),
            _ => return Err("a number, or a range such as 0.5/1"),
        };
        Ok(())
    }

    fn text(&self) -> String {
        let is_even = CENTRE == 0 && self.0[0] == -self.0[1];
        joined(&self.0[usize::from(is_even)..], "/")
    }
}
