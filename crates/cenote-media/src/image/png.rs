//! PNG. Of an animation, the default image.

use std::io::Cursor;

use cenote_format::{Codec, DType, Error, Result};

use super::{
    header::{Header, Palette, field},
    ifd, samples,
};
use crate::guard;

const BIT_DEPTH_AT: usize = 24;

fn damaged(cause: impl std::fmt::Display) -> Error {
    guard::damaged(Codec::Png, cause)
}

pub(super) fn header(file: &[u8]) -> Result<Header> {
    let truncated = || guard::truncated(Codec::Png, file);
    let word = |at| field(file, at).map(|bytes| u32::from_be_bytes(bytes) as usize);
    let start: [u8; 16] = field(file, 0).ok_or_else(truncated)?;
    if start.ends_with(b"CgBI") {
        return Err(guard::undecodable(Codec::Png, "Apple's CgBI changes"));
    } else if &start != b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR" {
        return Err(damaged("its signature or first chunk is wrong"));
    }
    let (width, height) = word(16).zip(word(20)).ok_or_else(truncated)?;
    let [bits, colour] = field(file, BIT_DEPTH_AT).ok_or_else(truncated)?;
    let channels = match (colour, bits) {
        (0, 1 | 2 | 4 | 8 | 16) | (3, 1 | 2 | 4 | 8) => 1,
        (4, 8 | 16) => 2,
        (2, 8 | 16) => 3,
        (6, 8 | 16) => 4,
        _ => return Err(damaged(format!("no colour type {colour} has {bits} bits"))),
    };
    let mut header = Header::new(Codec::Png, height, width, channels);
    header.dtype = if bits == 16 { DType::U16 } else { DType::U8 };

    let (mut at, mut colours, mut has_pixels) = (8, None, false);
    loop {
        let length = word(at).ok_or_else(truncated)?;
        let chunk = file.get(at + 4..at + 12 + length).ok_or_else(truncated)?;
        let data = &chunk[4..4 + length];
        match &chunk[..4] {
            b"PLTE" => colours = Some(data),
            b"IDAT" => has_pixels = true,
            b"eXIf" => header.orientation = ifd::exif_orientation(data),
            b"IEND" if has_pixels => break,
            b"IEND" => return Err(damaged("it has no pixel data")),
            _ => {}
        }
        at += 12 + length;
    }
    header.palette = match (colour, colours) {
        (3, Some(colours)) => Some(Palette::Colours(colours.as_chunks().0.to_vec())),
        (3, None) => return Err(damaged("its palette is missing")),
        _ => Palette::of_depth(bits.into()),
    };
    Ok(header)
}

pub(super) fn samples(file: &[u8], header: &Header) -> Result<Vec<u8>> {
    // The size of the image is checked already, and the chunks that could inflate are skipped.
    let limits = png::Limits { bytes: usize::MAX };
    let mut decoder = png::Decoder::new_with_limits(Cursor::new(file), limits);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let mut reader = decoder.read_info().map_err(damaged)?;
    let mut data = vec![0; reader.output_buffer_size().ok_or_else(|| damaged("it is too large"))?];
    reader.next_frame(&mut data).map_err(damaged)?;
    match file[BIT_DEPTH_AT] {
        8 => {}
        16 => data.as_chunks_mut::<2>().0.iter_mut().for_each(|sample| sample.reverse()),
        bits => data = samples::unpack(&data, header.width, bits.into()),
    }
    Ok(data)
}
