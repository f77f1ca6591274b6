//! JPEG, by libjpeg-turbo or, without the `turbojpeg` feature, in pure Rust.
//!
//! The usual kind of file has two faster ways, `avx2` and `eighth`, which leave all else to libjpeg.

#[cfg(all(feature = "turbojpeg", target_arch = "x86_64"))]
mod avx2;
mod baseline;
mod components;
mod eighth;
mod huffman;
mod markers;
#[cfg(not(feature = "turbojpeg"))]
mod portable;
#[cfg(feature = "turbojpeg")]
mod turbo;

pub(super) use backend::encode;
use baseline::Baseline;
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
    // How many times the crop must shrink for each divisor. `docs/loader.md` has the errors. A half
    // saves too little to be worth any.
    let shrinks: &[usize] = match recipe.decoding.reduction {
        _ if !backend::REDUCES || header.jpeg.cmyk || recipe.filter == Filter::Nearest => return 1,
        Reduction::Close if header.rect().area() >= LEAST_PIXELS => &[12, 8],
        Reduction::Coarse => &[8, 4, 2],
        Reduction::Close | Reduction::None => return 1,
    };
    let Recipe { crop, height, width, .. } = *recipe;
    let fits = |shrink: &usize| height <= crop.height / shrink && width <= crop.width / shrink;
    shrinks.iter().position(fits).map_or(1, |place| 8 >> place)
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
    // It also checks the headers, so that a file is refused alike on every way.
    let decoder = backend::Decoder::open(file, header, request.wanted, request.by)?;
    if let Some(covered) = decode_baseline(file, header, request, buffer) {
        return Ok(covered);
    }
    let covered = decoder.covered();
    decoder.run(channels, request.fast_dct, grow(buffer, covered.area() * channels))?;
    if header.jpeg.cmyk {
        // Adobe's programs store ink inverted, and all other software follows them.
        for pixel in 0..covered.area() {
            let cmyk = std::array::from_fn(|channel| buffer[4 * pixel + channel]);
            buffer[3 * pixel..][..3].copy_from_slice(&samples::inverted_cmyk_to_rgb(cmyk));
        }
    }
    Ok(covered)
}

fn decode_baseline(
    file: &[u8],
    header: &Header,
    request: Request,
    buffer: &mut Vec<u8>,
) -> Option<Rect> {
    match request {
        Request { by: 8, wanted, .. } => {
            eighth::decode(&Baseline::open(file)?, header, wanted.rows().end, buffer)
        }
        #[cfg(all(feature = "turbojpeg", target_arch = "x86_64"))]
        Request { by: 1, channels: 3, fast_dct: false, wanted }
            if header.rect().area() >= avx2::LEAST_PIXELS =>
        {
            avx2::decode(file, header, wanted, buffer)
        }
        _ => None,
    }
}

/// The start of a buffer, which grows if it must.
fn grow(buffer: &mut Vec<u8>, size: usize) -> &mut [u8] {
    if buffer.len() < size {
        *buffer = vec![0; size];
    }
    &mut buffer[..size]
}
