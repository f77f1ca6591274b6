//! Turns images and video into what a model takes, on the device.

use cenote_format::{Error, Result};
use cenote_kernels::{Channels, Conversion, Number, cpu};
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
        let (mean, std) = match self.style.pixels {
            _ if images.numel() == 0 => return Ok(images.shallow_clone()),
            Pixels::Normalized { mean, std } => (mean, std),
            _ if images.device() == Device::Cpu => {
                return self.on_cpu(images, axis, &[0.0], &[1.0]);
            }
            _ => {
                return images
                    .f_to_kind(Kind::Float)
                    .and_then(|mut floats| floats.f_div_scalar_(255.0))
                    .map_err(error);
            }
        };
        if images.size()[images.dim() - axis.unsigned_abs() as usize] != 3 {
            return Err(Error::invalid("only images of three channels can be normalized"));
        }
        let scale = std.map(|std| 1.0 / (255.0 * std));
        let shift = [0, 1, 2].map(|channel| -mean[channel] / std[channel]);
        if !scale.iter().chain(&shift).all(|number| number.is_finite()) {
            return Err(Error::invalid(format!(
                "cannot normalize by mean {mean:?} and std {std:?}"
            )));
        }
        match images.device() {
            Device::Cpu => self.on_cpu(images, axis, &mean, &std),
            _ => self.on_device(images, axis, [scale, shift]).map_err(error),
        }
    }

    /// libtorch would take several passes, and fault in every page of every batch.
    #[allow(unsafe_code)]
    fn on_cpu(&self, images: &Tensor, axis: i64, mean: &[f32], std: &[f32]) -> Result<Tensor> {
        let (number, kind) = match self.style.float {
            Kind::Half => (Number::F16, Kind::Half),
            Kind::BFloat16 => (Number::BF16, Kind::BFloat16),
            _ => (Number::F32, Kind::Float),
        };
        let (channels, shape) = match (axis, &images.size()[..]) {
            (-1, &[.., height, width, channels]) => (Channels::Last, [height * width, channels]),
            (_, &[.., channels, height, width]) => (Channels::First, [height * width, channels]),
            _ => return Err(Error::invalid("an image has a height, a width and channels")),
        };
        assert!(images.is_contiguous() && images.kind() == Kind::Uint8);
        // SAFETY: the tensor is this many bytes on the CPU, end to end. Nothing writes to them, since
        // the batch has not been delivered.
        let bytes = unsafe { std::slice::from_raw_parts(images.data_ptr().cast(), images.numel()) };
        let mut buffer = self.host.allocate(bytes.len() * number.size())?;
        let conversion = Conversion { number, mean, std, channels };
        cpu::convert(&conversion, bytes, shape.map(|length| length as usize), buffer.as_mut());
        buffer.into_tensor(kind, &images.size())
    }

    fn on_device(
        &mut self,
        images: &Tensor,
        axis: i64,
        [scale, shift]: [[f32; 3]; 2],
    ) -> Result<Tensor, TchError> {
        let send = |numbers: &[f32]| Tensor::f_from_slice(numbers)?.f_to_device(images.device());
        let [scale, shift] = match &mut self.affine {
            Some(affine) => affine,
            unset => unset.insert([send(&scale)?, send(&shift)?]),
        };
        // A whole row of pixels is the inner loop. Three channels alone would not vectorise.
        let spread = |numbers: &Tensor| match (axis, &images.size()[..]) {
            (-1, &[.., width, _]) => numbers.f_repeat([width]),
            _ => numbers.f_view([3, 1]),
        };
        let floats = images.f_to_kind(Kind::Float)?;
        let rows = floats.f_flatten(-2, -1)?;
        spread(shift)?.f_addcmul_out(&rows, &rows, &spread(scale)?).map(|_| floats)
    }
}

#[cfg(test)]
mod tests {
    use cenote_loader::Heap;

    use super::*;

    #[test]
    fn the_arithmetic_for_a_device_agrees_with_the_cpus() {
        let bytes = Tensor::from_slice(&Vec::from_iter(0..240_u8));
        for (shape, axis) in [([2, 5, 8, 3], -1), ([2, 3, 5, 8], -3)] {
            let mut converter = Converter::new(Style::default(), Host::Pageable(Heap::default()));
            let (images, mean, std) = (bytes.view(shape), [0.5, 0.25, 0.0], [0.5, 0.25, 2.0]);
            let affine = [std.map(|std| 1.0 / (255.0 * std)), [-1.0, -1.0, 0.0]];
            let on_device = converter.on_device(&images, axis, affine).unwrap();
            let on_cpu = converter.on_cpu(&images, axis, &mean, &std).unwrap();
            assert!(on_device.allclose(&on_cpu, 0.0, 1e-6, false));
        }
    }
}
