//! The demo's own labelled images: coloured shapes on a noisy background.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jpeg_encoder::{ColorType, Encoder};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

const SIDE: u16 = 64;
/// Each split, and its number of images in a class.
const SPLITS: [(&str, usize); 2] = [("train", 200), ("val", 50)];

struct Class {
    name: &'static str,
    colour: [i16; 3],
    /// Whether a point is inside the shape, which spans about -1 to 1.
    covers: fn(f32, f32) -> bool,
}

const CLASSES: [Class; 4] = [
    Class { name: "circle", colour: [205, 75, 70], covers: |x, y| x.hypot(y) < 1.0 },
    Class {
        name: "cross",
        colour: [205, 190, 70],
        covers: |x, y| x.abs().max(y.abs()) < 1.0 && x.abs().min(y.abs()) < 0.35,
    },
    Class { name: "square", colour: [75, 190, 90], covers: |x, y| x.abs().max(y.abs()) < 0.8 },
    Class {
        name: "triangle",
        colour: [80, 110, 210],
        covers: |x, y| y < 0.7 && x.abs() < (y + 1.1) * 0.58,
    },
];

/// Draws `images/SPLIT/CLASS/NNN.jpg` in `parent`, the same every time, and returns `images`.
pub(crate) fn draw(parent: &Path) -> Result<PathBuf> {
    let root = parent.join("images");
    let mut rng = StdRng::seed_from_u64(0);
    for (split, count) in SPLITS {
        for class in &CLASSES {
            let folder = root.join(split).join(class.name);
            fs::create_dir_all(&folder)?;
            for number in 0..count {
                let mut jpeg = Vec::new();
                let pixels = picture(class, &mut rng);
                Encoder::new(&mut jpeg, 85).encode(&pixels, SIDE, SIDE, ColorType::Rgb)?;
                let path = folder.join(format!("{number:03}.jpg"));
                fs::write(&path, jpeg).with_context(|| format!("cannot write {path:?}"))?;
            }
        }
    }
    Ok(root)
}

/// One shape of random size, place, angle and tint, as RGB rows.
fn picture(class: &Class, rng: &mut StdRng) -> Vec<u8> {
    let side = f32::from(SIDE);
    let radius = side * rng.random_range(0.2..0.36);
    let centre = [(); 2].map(|()| rng.random_range(radius..side - radius));
    let (sin, cos) = rng.random_range(-0.5_f32..0.5).sin_cos();
    let foreground = class.colour.map(|level| level + rng.random_range(-45..=45));
    let background = [(); 3].map(|()| rng.random_range(20..70_i16));

    let mut grain = vec![0_u8; usize::from(SIDE).pow(2)];
    rng.fill(&mut grain[..]);
    let points = (0..SIDE).flat_map(|row| (0..SIDE).map(move |column| (column, row)));
    let mut pixels = Vec::with_capacity(grain.len() * 3);
    for ((column, row), grain) in points.zip(grain) {
        let x = (f32::from(column) - centre[0]) / radius;
        let y = (f32::from(row) - centre[1]) / radius;
        let inside = (class.covers)(x * cos - y * sin, x * sin + y * cos);
        for level in if inside { foreground } else { background } {
            pixels.push((level + i16::from(grain / 8) - 16).clamp(0, 255) as u8);
        }
    }
    pixels
}
