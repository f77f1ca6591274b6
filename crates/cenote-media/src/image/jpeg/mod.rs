//! JPEG, by libjpeg-turbo or, without the `turbojpeg` feature, in pure Rust.

mod components;
mod eighth;
mod huffman;
mod markers;
#[cfg(not(feature = "turbojpeg"))]
mod portable;
#[cfg(feature = "turbojpeg")]
mod turbo;

pub(super) use backend::encode;
use cenote_format::Result;
pub(crate) use components::Components;
pub(super) use markers::header;
#[cfg(not(feature = "turbojpeg"))]
use portable as backend;
#[cfg(feature = "turbojpeg")]
use turbo as backend;

use super::{Filter, Recipe, Rect, Reduction, header::Header, samples};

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
    /// In stored coordinates, once they are divided, and not empty.
    pub(super) wanted: Rect,
    /// What the sides are divided by, rounding up: 1, or the recipe's [`divisor`].
    pub(super) by: usize,
    /// 1 for a grey file as grey, which is never reduced, or 3 for any file as RGB.
    pub(super) channels: usize,
    pub(super) fast_dct: bool,
}

/// What the decoder may divide the sides by for this recipe: 1, 2, 4 or 8.
pub(super) fn divisor(header: &Header, recipe: &Recipe) -> usize {
    /// Smaller images are quick to decode, and have the most detail in each pixel to lose.
    const LEAST_PIXELS: usize = 1 << 20;
    // How many times the crop must shrink for each divisor. `docs/loader.md` has the errors.
    let shrinks = match recipe.decoding.reduction {
        _ if !backend::REDUCES || header.jpeg.cmyk || recipe.filter == Filter::Nearest => return 1,
        Reduction::Close if header.rect().area() >= LEAST_PIXELS => [12, 8, 4],
        Reduction::Coarse => [8, 4, 2],
        Reduction::Close | Reduction::None => return 1,
    };
    let Recipe { crop, height, width, .. } = *recipe;
    let fits = |shrink: usize| height <= crop.height / shrink && width <= crop.width / shrink;
    shrinks.into_iter().position(fits).map_or(1, |place| 8 >> place)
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
    if request.by == 8
        && let Some(covered) = eighth::decode(file, header, request.wanted.rows().end, buffer)
    {
        return Ok(covered);
    }
    let channels = if header.jpeg.cmyk { 4 } else { request.channels };
    let decoder = backend::Decoder::open(file, header, request.wanted, request.by)?;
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
    let run = || backend::Decoder::open(file, header, header.rect(), 1)?.run(3, fast_dct, out);
    (!header.jpeg.cmyk).then(run)
}
