//! WebP, lossy and lossless. Of an animation, the first frame.

use std::{ffi::c_int, io::Cursor, ops::Range};

use cenote_format::{Codec, Error, Result};
use image_webp::{DecodingError, WebPDecoder};
use libwebp_sys::{VP8StatusCode, WEBP_CSP_MODE, WebPDecode, WebPDecoderConfig, WebPRGBABuffer};

use super::{
    Rect,
    header::{Header, field},
    orientation,
};
use crate::guard;

fn damaged(cause: DecodingError) -> Error {
    guard::damaged(Codec::Webp, cause)
}

pub(super) fn header(file: &[u8]) -> Result<Header> {
    if field(file, 4).is_none_or(|length| u32::from_le_bytes(length) as usize + 8 > file.len()) {
        return Err(guard::truncated(Codec::Webp, file));
    }
    let mut decoder = WebPDecoder::new(Cursor::new(file)).map_err(damaged)?;
    decoder.set_memory_limit(file.len());
    let (width, height) = decoder.dimensions();
    let channels = if decoder.has_alpha() { 4 } else { 3 };
    let mut header = Header::new(Codec::Webp, height as usize, width as usize, channels);
    let exif = decoder.exif_metadata().unwrap_or_default();
    let xmp = decoder.xmp_metadata().unwrap_or_default();
    header.orientation =
        orientation::choose(exif.as_deref().and_then(orientation::exif_tags), xmp.as_deref());
    Ok(header)
}

/// Decodes a rectangle that holds the wanted one to the start of `buffer`, and says which.
///
/// `channels` is 3, or the file's 4. libwebp does not decode the rows below the rectangle.
#[allow(unsafe_code)]
pub(super) fn decode(
    file: &[u8],
    header: &Header,
    wanted: Rect,
    channels: usize,
    buffer: &mut Vec<u8>,
) -> Result<Rect> {
    // Chroma is interpolated from its neighbours, and the library starts on an even pixel.
    let widened =
        |part: Range<usize>, all: usize| part.start.saturating_sub(2) & !1..(part.end + 2).min(all);
    let covered = Rect::spanning(
        widened(wanted.rows(), header.height),
        widened(wanted.columns(), header.width),
    );
    let size = covered.area() * channels;
    if buffer.len() < size {
        *buffer = vec![0; size];
    }
    let mut config =
        WebPDecoderConfig::new().map_err(|()| Error::unavailable("libwebp did not start"))?;
    config.options.use_cropping = 1;
    config.options.crop_top = covered.top as c_int;
    config.options.crop_left = covered.left as c_int;
    config.options.crop_height = covered.height as c_int;
    config.options.crop_width = covered.width as c_int;
    config.output.colorspace =
        if channels == 4 { WEBP_CSP_MODE::MODE_RGBA } else { WEBP_CSP_MODE::MODE_RGB };
    config.output.is_external_memory = 1;
    let stride = (covered.width * channels) as c_int;
    config.output.u.RGBA = WebPRGBABuffer { rgba: buffer.as_mut_ptr(), stride, size };
    // SAFETY: the file is one slice, and `buffer` has `size` bytes, against which the library checks
    // its output. It keeps neither, and allocates nothing that outlives the call.
    match unsafe { WebPDecode(file.as_ptr(), file.len(), &mut config) } {
        VP8StatusCode::VP8_STATUS_OK => Ok(covered),
        _ if config.input.has_animation != 0 => {
            *buffer = guard::contain(Codec::Webp, || first_frame(file, header, channels))?;
            Ok(header.rect())
        }
        VP8StatusCode::VP8_STATUS_OUT_OF_MEMORY => {
            Err(Error::unavailable("libwebp is out of memory"))
        }
        _ => Err(guard::damaged(Codec::Webp, "its pixel data does not decode")),
    }
}

fn first_frame(file: &[u8], header: &Header, channels: usize) -> Result<Vec<u8>> {
    let mut data = vec![0; header.sample_bytes()];
    let mut decoder = WebPDecoder::new(Cursor::new(file)).map_err(damaged)?;
    decoder.read_image(&mut data).map_err(damaged)?;
    if channels < header.channels {
        data = data.as_chunks().0.iter().flat_map(|&[r, g, b, _]| [r, g, b]).collect();
    }
    Ok(data)
}
