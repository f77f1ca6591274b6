//! Turns images into what a model takes, on the device.

use cenote_format::{Error, Result};
use cenote_loader::Allocator;
use tch::{Device, Kind, TchError, Tensor};

use crate::{host::Host, library::error};

/// The numbers that 8-bit images are delivered as.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Pixels {
    /// `float32` from 0 to 1.
    #[default]
    Float,
    /// `float32` from 0 to 1, less `mean`, over `std`.
    Normalized {
        /// Of red, green and blue.
        mean: [f32; 3],
        /// Of red, green and blue.
        std: [f32; 3],
    },
    /// `uint8`, as decoded.
    Bytes,
}

impl Pixels {
    /// What torchvision's pretrained models take.
    pub const IMAGENET: Self =
        Self::Normalized { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] };
}

pub(crate) struct Converter {
    pixels: Pixels,
    host: Host,
    /// A scale and a shift for each channel. They are sent once, since sending waits for the device.
    affine: Option<[Tensor; 2]>,
}

impl Converter {
    pub(crate) fn new(pixels: Pixels, host: Host) -> Self {
        Self { pixels, host, affine: None }
    }

    /// Takes one image, or a stack of them, with the channels last, and puts the channels before
    /// the height and the width. Only the strides change, so memory stays channels-last.
    pub(crate) fn convert(&mut self, images: &Tensor) -> Result<Tensor> {
        let converted = match self.pixels {
            _ if images.kind() != Kind::Uint8 => images.shallow_clone(),
            Pixels::Bytes => images.shallow_clone(),
            _ if images.numel() == 0 => self.floats(images)?,
            Pixels::Float => self.floats(images)?.f_div_scalar_(255.0).map_err(error)?,
            Pixels::Normalized { mean, std } => self.normalized(images, mean, std)?,
        };
        converted.f_movedim([-1], [-3]).map_err(error)
    }

    fn floats(&self, images: &Tensor) -> Result<Tensor> {
        if images.device() != Device::Cpu {
            return images.f_to_kind(Kind::Float).map_err(error);
        }
        // libtorch caches no CPU memory, and would fault in every page of every batch.
        let buffer = self.host.allocate(images.numel() * size_of::<f32>())?;
        let mut floats = buffer.into_tensor(Kind::Float, &images.size())?;
        floats.f_copy_(images).map_err(error)?;
        Ok(floats)
    }

    fn normalized(&mut self, images: &Tensor, mean: [f32; 3], std: [f32; 3]) -> Result<Tensor> {
        let [.., width, 3] = images.size()[..] else {
            return Err(Error::invalid("only images of three channels can be normalized"));
        };
        let floats = self.floats(images)?;
        let [scale, shift] = match &mut self.affine {
            Some(affine) => affine,
            unset => unset.insert(affine(mean, std, images.device())?),
        };
        // A whole row of pixels is the inner loop. Three channels alone would not vectorise.
        let apply = || -> Result<Tensor, TchError> {
            let rows = floats.f_flatten(-2, -1)?;
            shift.f_repeat([width])?.f_addcmul_out(&rows, &rows, &scale.f_repeat([width])?)
        };
        apply().map_err(error).map(|_| floats.shallow_clone())
    }
}

fn affine(mean: [f32; 3], std: [f32; 3], device: Device) -> Result<[Tensor; 2]> {
    let scale = std.map(|std| 1.0 / (255.0 * std));
    let shift = [0, 1, 2].map(|channel| -mean[channel] / std[channel]);
    if !scale.iter().chain(&shift).all(|number| number.is_finite()) {
        return Err(Error::invalid(format!("cannot normalize by mean {mean:?} and std {std:?}")));
    }
    let send = |numbers: &[f32]| Tensor::f_from_slice(numbers)?.f_to_device(device);
    Ok([send(&scale).map_err(error)?, send(&shift).map_err(error)?])
}
