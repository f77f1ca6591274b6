//! Turns images and video into what a model takes, on the device.

use cenote_format::{Error, Result};
use cenote_loader::Allocator;
use tch::{Device, Kind, TchError, Tensor};

use crate::{host::Host, library::error};

/// The numbers that 8-bit images and video are delivered as.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Pixels {
    /// Floats from 0 to 1.
    #[default]
    Float,
    /// Floats from 0 to 1, less `mean`, over `std`.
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

/// The form that images and video are delivered in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Style {
    pub(crate) pixels: Pixels,
    pub(crate) float: Kind,
    pub(crate) channels_first: bool,
}

impl Default for Style {
    fn default() -> Self {
        Self { pixels: Pixels::default(), float: Kind::Float, channels_first: true }
    }
}

pub(crate) struct Converter {
    style: Style,
    host: Host,
    /// A scale and a shift for each channel. They are sent once, since sending waits for the device.
    affine: Option<[Tensor; 2]>,
}

impl Converter {
    pub(crate) fn new(style: Style, host: Host) -> Self {
        Self { style, host, affine: None }
    }

    /// Takes one image, or a stack of them, whose channels are at `axis`. Moving the channels
    /// changes only the strides.
    pub(crate) fn convert(&mut self, images: &Tensor, axis: i64) -> Result<Tensor> {
        let Style { pixels, float, channels_first } = self.style;
        if !matches!(float, Kind::Half | Kind::BFloat16 | Kind::Float | Kind::Double) {
            return Err(Error::invalid(format!("{float:?} is not a kind of float")));
        }
        let converted = match (pixels, images.kind()) {
            (Pixels::Normalized { .. }, kind) if kind != Kind::Uint8 && images.numel() > 0 => {
                return Err(Error::invalid(format!(
                    "it is {kind:?}, and `Pixels::Normalized` takes 8-bit pixels; normalize it with \
                     a transform, and leave out `pixels`"
                )));
            }
            (Pixels::Bytes, _) => images.shallow_clone(),
            (_, Kind::Uint8) => self.scaled(images, axis)?.f_to_kind(float).map_err(error)?,
            _ => images.shallow_clone(),
        };
        converted.f_movedim([axis], [if channels_first { -3 } else { -1 }]).map_err(error)
    }

    fn scaled(&mut self, images: &Tensor, axis: i64) -> Result<Tensor> {
        let mut floats = self.floats(images)?;
        match self.style.pixels {
            _ if images.numel() == 0 => Ok(floats),
            Pixels::Normalized { mean, std } => self.normalized(floats, axis, mean, std),
            _ => floats.f_div_scalar_(255.0).map_err(error),
        }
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

    /// Works in place, on floats from 0 to 255.
    fn normalized(
        &mut self,
        floats: Tensor,
        axis: i64,
        mean: [f32; 3],
        std: [f32; 3],
    ) -> Result<Tensor> {
        let width = match (axis, &floats.size()[..]) {
            (-1, &[.., width, 3]) => Some(width),
            (-3, [.., 3, _, _]) => None,
            _ => return Err(Error::invalid("only images of three channels can be normalized")),
        };
        let [scale, shift] = match &mut self.affine {
            Some(affine) => affine,
            unset => unset.insert(affine(mean, std, floats.device())?),
        };
        // A whole row of pixels is the inner loop. Three channels alone would not vectorise.
        let spread =
            |own: &Tensor| width.map_or_else(|| own.f_view([3, 1]), |width| own.f_repeat([width]));
        let apply = || -> Result<Tensor, TchError> {
            let rows = floats.f_flatten(-2, -1)?;
            spread(shift)?.f_addcmul_out(&rows, &rows, &spread(scale)?)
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
