//! JPEG, by libjpeg-turbo or, without the `turbojpeg` feature, in pure Rust.

mod components;
mod markers;
#[cfg(not(feature = "turbojpeg"))]
mod portable;
#[cfg(feature = "turbojpeg")]
mod turbo;

pub(super) use backend::encode;
use cenote_format::{DType, Result, Tensor};
pub(crate) use components::Components;
pub(super) use markers::header;
#[cfg(not(feature = "turbojpeg"))]
use portable as backend;
#[cfg(feature = "turbojpeg")]
use turbo as backend;

use super::{Rect, header::Header, samples};

/// The name of this build's JPEG decoder.
pub const JPEG_DECODER: &str = backend::NAME;

/// High enough, with no chroma subsampling, that the loss is hard to see.
const QUALITY: u8 = 95;

/// What decoding needs to know of a frame beyond its size.
#[derive(Clone, Copy, Default)]
pub(super) struct Layout {
    cmyk: bool,
    /// A region that starts at a multiple of this decodes as it does in the whole image. It is
    /// `None` where only whole rows do.
    #[cfg_attr(not(feature = "turbojpeg"), allow(dead_code))]
    column_step: Option<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Request {
    /// In stored coordinates, and not empty.
    pub(super) wanted: Rect,
    /// 1 for a grey file as grey, or 3 for any file as RGB.
    pub(super) channels: usize,
    pub(super) fast_dct: bool,
}

/// Decodes a rectangle that holds the wanted one to the start of `buffer`, and says which.
///
/// The buffer grows if it must and never shrinks, so that reusing it clears no memory.
pub(super) fn decode(
    file: &[u8],
    header: &Header,
    request: Request,
    buffer: &mut Vec<u8>,
) -> Result<Rect> {
    let channels = if header.jpeg.cmyk { 4 } else { request.channels };
    let decoder = backend::Decoder::open(file, header, request.wanted)?;
    let covered = decoder.covered();
    let size = covered.area() * channels;
    if buffer.len() < size {
        *buffer = vec![0; size];
    }
    decoder.run(channels, request.fast_dct, &mut buffer[..size])?;
    if header.jpeg.cmyk {
        // Adobe's programs store ink inverted, and all other software follows them.
        for pixel in 0..covered.area() {
            let cmyk = std::array::from_fn(|channel| buffer[4 * pixel + channel]);
            buffer[3 * pixel..][..3].copy_from_slice(&samples::inverted_cmyk_to_rgb(cmyk));
        }
    }
    Ok(covered)
}

/// Decodes all of a file as RGB into `out`, unless that takes a buffer of another size.
pub(super) fn decode_in_place(
    file: &[u8],
    header: &Header,
    fast_dct: bool,
    out: &mut [u8],
) -> Option<Result<()>> {
    let run = || backend::Decoder::open(file, header, header.rect())?.run(3, fast_dct, out);
    (!header.jpeg.cmyk).then(run)
}

/// All of a file as RGB, with its sides divided by 2, 4 or 8, if the decoder can do that.
pub(super) fn decode_reduced(file: &[u8], header: &Header, by: usize) -> Result<Option<Tensor>> {
    let whole = backend::Decoder::open(file, header, header.rect())?;
    let Some(decoder) = whole.reduced(by).filter(|_| !header.jpeg.cmyk) else { return Ok(None) };
    let covered = decoder.covered();
    let mut pixels = vec![0; covered.area() * 3];
    decoder.run(3, true, &mut pixels)?;
    Tensor::new(DType::U8, [covered.height, covered.width, 3], pixels).map(Some)
}
