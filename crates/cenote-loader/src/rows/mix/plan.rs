//! What each row of a batch is mixed with, once every random choice has been drawn, as plain data.

use std::ops::Range;

use cenote_media::Rect;
use cenote_order::engine::Random;

use super::{Method, Mix, Mosaic};
use crate::transform::{
    Size,
    draws::{happens, normal},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Plan {
    Keep,
    /// `weight` of the row, and the rest of the other.
    Blend {
        other: usize,
        weight: f32,
    },
    /// A part is the other's. `weight` is the share that is left of the row.
    Paste {
        other: usize,
        part: Rect,
        weight: f32,
    },
    /// What no tile covers is filled.
    Tiles {
        size: Size,
        fill: u8,
        mask_fill: i64,
        tiles: Vec<Tile>,
    },
}

/// One image of a mosaic.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tile {
    pub(super) row: usize,
    /// The size that the whole image is given.
    pub(super) resized: Size,
    /// Where its top and its left then are in the mosaic.
    pub(super) corner: [isize; 2],
    /// The part of the mosaic that shows it.
    pub(super) window: Rect,
}

impl Mix {
    /// One draw serves all these rows, of which each is mixed with the one before, as in torchvision.
    pub(super) fn pairs(&self, rows: Range<usize>, size: Size, random: &mut Random) -> Vec<Plan> {
        let before = |row: usize| if row == rows.start { rows.end - 1 } else { row - 1 };
        let is_applied = happens(random, self.probability) && rows.len() > 1;
        match &self.method {
            Method::MixUp(alpha) if is_applied => {
                let weight = beta(*alpha, random) as f32;
                rows.clone().map(|row| Plan::Blend { other: before(row), weight }).collect()
            }
            Method::CutMix(alpha) if is_applied => {
                let part = cut(size, beta(*alpha, random), random);
                let share = (part.height * part.width) as f64 / (size[0] * size[1]).max(1) as f64;
                let weight = (1.0 - share) as f32;
                rows.clone().map(|row| Plan::Paste { other: before(row), part, weight }).collect()
            }
            Method::OneOf(choices) if is_applied => {
                let mut left = random.between(0.0, choices.iter().map(|(_, weight)| weight).sum());
                let is_chosen = |(_, weight): &&(Self, f64)| {
                    left -= weight;
                    left < 0.0
                };
                choices.iter().find(is_chosen).unwrap_or(&choices[0]).0.pairs(rows, size, random)
            }
            _ => vec![Plan::Keep; rows.len()],
        }
    }
}

/// torchvision's rectangle: it leaves `weight` of the area, and is then cut to the image.
fn cut(size: Size, weight: f64, random: &mut Random) -> Rect {
    let [rows, columns] = size.map(|len| {
        let middle = random.below(len as u64) as usize;
        let half = (0.5 * (1.0 - weight).sqrt() * len as f64) as usize;
        middle.saturating_sub(half)..len.min(middle + half)
    });
    Rect { top: rows.start, left: columns.start, height: rows.len(), width: columns.len() }
}

/// From Beta(alpha, alpha). In logarithms, since a small alpha gives gammas that underflow.
fn beta(alpha: f64, random: &mut Random) -> f64 {
    let [first, second] = [(); 2].map(|()| ln_gamma_draw(alpha, random));
    1.0 / (1.0 + (second - first).exp())
}

/// Marsaglia and Tsang's method for `shape` + 1, which a power of a uniform number then lowers.
fn ln_gamma_draw(shape: f64, random: &mut Random) -> f64 {
    let ln_uniform = |random: &mut Random| (1.0 - random.between(0.0, 1.0)).ln();
    let scale = shape + 2.0 / 3.0;
    loop {
        let x = normal(random);
        let cube = (1.0 + x / (9.0 * scale).sqrt()).powi(3);
        if cube > 0.0 && ln_uniform(random) < 0.5 * x * x + scale * (1.0 - cube + cube.ln()) {
            return (scale * cube).ln() + ln_uniform(random) / shape;
        }
    }
}

impl Mosaic {
    /// YOLO fits four images to the size, lays them around a random point of a canvas twice as
    /// large, and then scales and shifts that canvas. A row that gets no mosaic is alone in its middle.
    pub(super) fn plan(
        &self,
        row: usize,
        (sizes, others): (&[Size], Range<usize>),
        probability: f64,
        random: &mut Random,
    ) -> Plan {
        let is_mosaic = happens(random, probability);
        let lengths = self.size.map(|len| len as f64);
        let scale = random.between(self.scale[0], self.scale[1]);
        let middle =
            lengths.map(|len| len * (0.5 + random.between(-self.translate, self.translate)));
        let crossing = [0, 1].map(|axis| {
            (middle[axis] + random.between(-0.5, 0.5) * lengths[axis] * scale).round() as isize
        });
        let canvas = [0, 1].map(|axis| {
            let half = lengths[axis] * scale;
            [-half, half].map(|to| (middle[axis] + to).round().clamp(0.0, lengths[axis]) as isize)
        });
        let rows = if is_mosaic { four_rows(row, others, random) } else { vec![row] };
        let tile = |(quarter, row): (usize, usize)| {
            let size = sizes[row].map(|len| len as f64);
            let factor = scale * (lengths[0] / size[0]).min(lengths[1] / size[1]);
            let resized = size.map(|len| (len * factor).round().max(1.0) as usize);
            let is_before = [quarter < 2, quarter % 2 == 0];
            let corner = [0, 1].map(|axis| match resized[axis] as isize {
                len if !is_mosaic => (middle[axis] - len as f64 / 2.0).round() as isize,
                len if is_before[axis] => crossing[axis] - len,
                _ => crossing[axis],
            });
            let [rows, columns] = [0, 1].map(|axis| {
                let ([least, most], start) = (canvas[axis], corner[axis]);
                let end = start + resized[axis] as isize;
                start.clamp(least, most) as usize..end.clamp(least, most) as usize
            });
            let (height, width) = (rows.len(), columns.len());
            let window = Rect { top: rows.start, left: columns.start, height, width };
            Tile { row, resized, corner, window }
        };
        let tiles = rows.into_iter().enumerate().map(tile).collect();
        Plan::Tiles { size: self.size, fill: self.fill, mask_fill: self.mask_fill, tiles }
    }
}

/// The row, and three of the others. One comes twice only if there are too few.
fn four_rows(row: usize, others: Range<usize>, random: &mut Random) -> Vec<usize> {
    let mut rows = vec![row];
    while rows.len() < 4 {
        let other = others.start + random.below(others.len() as u64) as usize;
        if !rows.contains(&other) || rows.len() >= others.len() {
            rows.push(other);
        }
    }
    rows
}
