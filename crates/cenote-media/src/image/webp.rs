//! WebP, lossy and lossless. Of an animation, the first frame.

use std::io::Cursor;

use cenote_format::{Codec, Error, Result};
use image_webp::{DecodingError, WebPDecoder};

use super::{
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

pub(super) fn samples(file: &[u8], header: &Header) -> Result<Vec<u8>> {
    let mut data = vec![0; header.sample_bytes()];
    let mut decoder = WebPDecoder::new(Cursor::new(file)).map_err(damaged)?;
    decoder.read_image(&mut data).map_err(damaged)?;
    Ok(data)
}
