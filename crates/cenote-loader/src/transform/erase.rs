//! Erasing a random rectangle, in 8-bit pixels or in normalised ones.

use cenote_format::{DType, Error, Result, Tensor};
use cenote_kernels::{Noise, cpu};
use cenote_order::engine::Random;

use super::{
    execute::Format,
    frame::{Span, repeat},
    geometry::{anywhere, random_sides},
    plan::Plan,
};

/// What is written.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Patch {
    /// One value, or one for each channel.
    Flat(Vec<f64>),
    Noise,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Erasing {
    pub(super) area: [f64; 2],
    /// The height over the width.
    pub(super) aspect: [f64; 2],
    pub(super) patch: Patch,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Erasure {
    part: [Span; 2],
    patch: Patch,
    noise: Noise,
}

impl Erasing {
    /// As in torchvision and timm, nothing is erased if ten tries give no rectangle that fits.
    pub(super) fn draw(&self, plan: &mut Plan, random: &mut Random) {
        let image = plan.size();
        for _ in 0..10 {
            let [width, height] = random_sides(image, self.area, self.aspect, random);
            if height < image[0] && width < image[1] {
                let part = anywhere(image, [height, width], random);
                let noise = Noise::imagenet(random.bits());
                return plan.erase(Erasure { part, patch: self.patch.clone(), noise });
            }
        }
    }

    /// Fails if these pixels cannot hold what it writes.
    pub(super) fn check(&self, format: Format) -> Result<()> {
        match &self.patch {
            Patch::Flat(values) => format.pixel(values).map(drop),
            Patch::Noise if format.is_rgb() || format.dtype.is_float() => Ok(()),
            Patch::Noise => Err(Error::invalid("noise needs 8-bit RGB or floats")),
        }
    }
}

impl Erasure {
    pub(super) fn apply(&self, format: Format, width: usize, image: &mut [u8]) -> Result<()> {
        let [rows, columns] = self.part;
        let pixel = format.pixel_bytes();
        let runs = image.chunks_exact_mut(width * pixel).skip(rows.start as usize).take(rows.len);
        let runs =
            runs.map(|row| &mut row[columns.start as usize * pixel..][..columns.len * pixel]);
        if let Patch::Flat(values) = &self.patch {
            let flat = format.pixel(values)?;
            runs.for_each(|run| repeat(flat.data(), run));
            return Ok(());
        }
        for (row, run) in runs.enumerate() {
            let first = row * columns.len;
            if format.dtype == DType::U8 {
                cpu::noise(&self.noise, first as u32, run);
                continue;
            }
            let counters = first * format.channels..(first + columns.len) * format.channels;
            let floats = Tensor::vector(counters.map(|at| self.noise.normal(at as u32)).collect());
            run.copy_from_slice(floats.cast(format.dtype)?.data());
        }
        Ok(())
    }
}
