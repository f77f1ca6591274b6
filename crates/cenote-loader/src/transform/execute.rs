//! Follows a plan with pixels, on the calling thread.

use std::{cell::RefCell, mem};

use bytes::Bytes;
use cenote_format::{DType, Error, Result, Shape, Tensor, Value};
use cenote_kernels::cpu;
use cenote_media::{Decoding, Filter, Recipe, Rect, Renderer};

use super::{
    Operation, Size, Transform,
    chain::Chain,
    frame::Frame,
    plan::{Fill, Plan, Stage, Warp},
};
use crate::{allocator::zeroed, layout::Layout};

/// What an array's values mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Picture,
    /// They are never blended, recoloured or erased.
    Classes,
    /// Like classes, and padded with 0 always.
    Instances,
}

/// The form of a pixel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Format {
    pub(crate) role: Role,
    pub(crate) dtype: DType,
    pub(crate) channels: usize,
}

impl Format {
    pub(crate) const RGB: Self = Self { role: Role::Picture, dtype: DType::U8, channels: 3 };

    pub(super) fn is_rgb(self) -> bool {
        self == Self::RGB
    }

    pub(super) fn pixel_bytes(self) -> usize {
        self.channels * self.dtype.size()
    }

    /// A pixel with one value in all channels, or with one in each.
    pub(super) fn pixel(self, values: &[f64]) -> Result<Tensor> {
        let Self { channels, dtype, .. } = self;
        let is_one = values.iter().all(|value| value.total_cmp(&values[0]).is_eq());
        if !is_one && values.len() != channels {
            return Err(Error::invalid(format!(
                "{values:?} is not a pixel of {channels} channels"
            )));
        }
        Tensor::vector(values.iter().copied().cycle().take(channels).collect()).cast(dtype)
    }

    fn padding(self, fill: Fill) -> Result<Tensor> {
        match self.role {
            Role::Picture => self.pixel(&fill.pixel.map(f64::from)),
            Role::Classes => self.pixel(&[fill.class as f64]),
            Role::Instances => self.pixel(&[0.0]),
        }
    }

    /// Of one pixel.
    pub(crate) fn layout(self) -> Layout {
        Layout { dtype: self.dtype, shape: Shape::from_slice(&[1, 1, self.channels]) }
    }

    fn bytes(self, [height, width]: Size) -> usize {
        height.saturating_mul(width).saturating_mul(self.pixel_bytes())
    }

    /// Why such pixels cannot take a step that holds no others.
    fn refuse(self, step: &Transform) -> Result<()> {
        let is_picture = self.role == Role::Picture;
        if is_picture && step.recolours() && !self.is_rgb() {
            let Self { channels, dtype, .. } = self;
            return Err(Error::invalid(format!(
                "it needs 8-bit RGB, and the sample has {channels} × {dtype} in a pixel"
            )));
        }
        match &step.operation {
            Operation::Erase(erasing) if is_picture => erasing.check(self),
            _ if step.fills() => self.padding(step.sampling.fill()).map(drop),
            _ => Ok(()),
        }
    }
}

/// An image to start from.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub(crate) image: &'a Value,
    /// Its top and left within the image that the plan was drawn for, of which it may be a part.
    pub(crate) origin: [usize; 2],
    pub(crate) decoding: Decoding,
}

/// The buffers grow to the largest image between two stages, and are never cleared.
#[derive(Default)]
struct Scratch {
    current: Vec<u8>,
    next: Vec<u8>,
    kernels: cpu::Scratch,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

impl Chain {
    /// Fails if such pixels cannot take one of its steps, whether or not that would be drawn.
    pub(crate) fn check(&self, format: Format) -> Result<()> {
        let misfit = self.steps.iter().find_map(|step| step.find(&|it| format.refuse(it).is_err()));
        misfit.map_or(Ok(()), |step| {
            format.refuse(step).map_err(|error| error.within(step.to_string()))
        })
    }
}

impl Plan {
    /// Writes the result to `out`. The last stage that moves pixels writes there itself.
    pub(crate) fn run(
        &self,
        renderer: &mut Renderer,
        source: Source<'_>,
        format: Format,
        out: &mut [u8],
    ) -> Result<()> {
        let last = self.stages().iter().rposition(|stage| stage.size().is_some()).unwrap_or(0);
        let mut size = self.source_size();
        SCRATCH.with_borrow_mut(|Scratch { current, next, kernels }| {
            for (place, stage) in self.stages().iter().enumerate() {
                let len = format.bytes(size);
                let Some(next_size) = stage.size() else {
                    let image = if place > last { &mut *out } else { &mut current[..len] };
                    match stage {
                        _ if format.role != Role::Picture => {}
                        Stage::Colour(colour) => cpu::recolour(*colour, image, size, kernels),
                        Stage::Erase(erasure) => erasure.apply(format, size[1], image)?,
                        _ => {}
                    }
                    continue;
                };
                let target =
                    if place == last { &mut *out } else { grown(next, format.bytes(next_size))? };
                match stage {
                    Stage::Resample(frame) if place == 0 => {
                        resample(renderer, frame, source, format, target)?;
                    }
                    Stage::Resample(frame) => lend(current, format, size, |image| {
                        let source =
                            Source { image, origin: [0, 0], decoding: Decoding::default() };
                        resample(renderer, frame, source, format, target)
                    })?,
                    Stage::Warp(stage) => warp(stage, &current[..len], size, format, target)?,
                    Stage::Border(border) => border.extend(&current[..len], size, target),
                    Stage::Colour(_) | Stage::Erase(_) => {}
                }
                if place < last {
                    mem::swap(current, next);
                }
                size = next_size;
            }
            Ok(())
        })
    }

    /// Changes every plane of an array alike, in its own dtype. `axis` is its height's.
    pub(crate) fn run_planes(
        &self,
        renderer: &mut Renderer,
        array: Tensor,
        axis: usize,
        format: Format,
    ) -> Result<Tensor> {
        if self.changes_nothing() && !array.data().is_empty() {
            return Ok(array);
        }
        let (dtype, mut shape) = (array.dtype(), Shape::from_slice(array.shape()));
        shape[axis..axis + 2].copy_from_slice(&self.size());
        let mut out = zeroed(Layout { dtype, shape: shape.clone() }.bytes())?;
        let len = format.bytes(self.source_size());
        for (place, target) in out.chunks_exact_mut(format.bytes(self.size()).max(1)).enumerate() {
            let data = array.data().slice(place * len..(place + 1) * len);
            let image = &Tensor::new(dtype, &array.shape()[axis..], data)?.into();
            let source = Source { image, origin: [0, 0], decoding: Decoding::default() };
            self.run(renderer, source, format, target)?;
        }
        Tensor::new(dtype, shape, out)
    }
}

fn grown(buffer: &mut Vec<u8>, len: usize) -> Result<&mut [u8]> {
    if buffer.len() < len {
        *buffer = zeroed(len)?;
    }
    Ok(&mut buffer[..len])
}

/// Shows the start of a buffer as an image, with no copy.
fn lend(
    buffer: &mut Vec<u8>,
    format: Format,
    size: Size,
    read: impl FnOnce(&Value) -> Result<()>,
) -> Result<()> {
    let bytes = Bytes::from(mem::take(buffer));
    let shape = [size[0], size[1], format.channels];
    read(&Tensor::new(format.dtype, shape, bytes.slice(..format.bytes(size)))?.into())?;
    *buffer = bytes.into();
    Ok(())
}

fn resample(
    renderer: &mut Renderer,
    frame: &Frame,
    Source { image, origin: [top, left], decoding }: Source<'_>,
    format: Format,
    out: &mut [u8],
) -> Result<()> {
    let draw = |recipe: Recipe, out: &mut [u8]| {
        let crop =
            Rect { top: recipe.crop.top - top, left: recipe.crop.left - left, ..recipe.crop };
        let filter = if format.role == Role::Picture { recipe.filter } else { Filter::Nearest };
        let recipe = Recipe { crop, filter, decoding, ..recipe };
        match image {
            Value::Tensor(array) if !format.is_rgb() => recipe.apply(array, out),
            _ => renderer.render(image, &recipe, out),
        }
    };
    if format.is_rgb() {
        return frame.paint(&frame.fill.pixel, out, draw);
    }
    frame.paint(format.padding(frame.fill)?.data(), out, draw)
}

fn warp(stage: &Warp, image: &[u8], size: Size, format: Format, out: &mut [u8]) -> Result<()> {
    let inverse = stage.map.inverse().0.map(|number| number as f32);
    if format.is_rgb() {
        let warp = cenote_kernels::Warp { inverse, filter: stage.filter, fill: stage.fill.pixel };
        cpu::warp(&warp, image, size, out, stage.size);
    } else {
        cpu::warp_nearest(
            inverse,
            format.padding(stage.fill)?.data(),
            image,
            size,
            out,
            stage.size,
        );
    }
    Ok(())
}
