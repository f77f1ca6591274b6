//! PNG. Of an animation, the default image.

use std::{
    borrow::Cow,
    io::{Cursor, Read},
};

use cenote_format::{Codec, DType, Error, Result};
use flate2::bufread::ZlibDecoder;

use super::{
    header::{Header, Palette, field},
    orientation, samples,
};
use crate::guard;

const BIT_DEPTH_AT: usize = 24;
/// How much of a compressed text is inflated, as in Pillow.
const MAX_TEXT_BYTES: u64 = 1 << 20;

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
    let mut metadata = Metadata::default();
    loop {
        let length = word(at).ok_or_else(truncated)?;
        let chunk = file.get(at + 4..at + 12 + length).ok_or_else(truncated)?;
        let data = &chunk[4..4 + length];
        match &chunk[..4] {
            b"PLTE" => colours = Some(data),
            b"IDAT" => has_pixels = true,
            b"eXIf" => metadata.exif = Some(data),
            kind @ (b"tEXt" | b"zTXt" | b"iTXt") => metadata.add_text(kind, data),
            b"IEND" if has_pixels => break,
            b"IEND" => return Err(damaged("it has no pixel data")),
            _ => {}
        }
        at += 12 + length;
    }
    header.orientation = metadata.orientation();
    header.palette = match (colour, colours) {
        (3, Some(colours)) => Some(Palette::Colours(colours.as_chunks().0.to_vec())),
        (3, None) => return Err(damaged("its palette is missing")),
        _ => Palette::of_depth(bits.into()),
    };
    Ok(header)
}

/// The chunks that can hold an orientation. Of several with one meaning, the last counts.
#[derive(Default)]
struct Metadata<'a> {
    exif: Option<&'a [u8]>,
    /// EXIF as ImageMagick writes it: three lines of heading, then hexadecimal digits.
    profile: Option<Text<'a>>,
    xmp: Option<Text<'a>>,
}

impl<'a> Metadata<'a> {
    fn add_text(&mut self, kind: &'a [u8], data: &'a [u8]) {
        if let Some(rest) = data.strip_prefix(b"XML:com.adobe.xmp\0") {
            self.xmp = Some(Text { kind, rest });
        } else if let Some(rest) = data.strip_prefix(b"Raw profile type exif\0") {
            self.profile = Some(Text { kind, rest });
        } else if let (b"tEXt", Some(exif)) = (kind, data.strip_prefix(b"exif\0")) {
            self.exif = Some(exif);
        }
    }

    fn orientation(self) -> u8 {
        let profile = self.profile.and_then(Text::read).map(|text| {
            let lines = text.split(|&byte| byte == b'\n').skip(3);
            let digits: Vec<_> =
                lines.flatten().filter_map(|&digit| char::from(digit).to_digit(16)).collect();
            digits
                .as_chunks()
                .0
                .iter()
                .map(|[high, low]| (high << 4 | low) as u8)
                .collect::<Vec<_>>()
        });
        let tags = self.exif.or(profile.as_deref()).and_then(orientation::exif_tags);
        orientation::choose(tags, self.xmp.and_then(Text::read).as_deref())
    }
}

/// A text chunk's type, and what follows its keyword.
struct Text<'a> {
    kind: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Text<'a> {
    fn read(self) -> Option<Cow<'a, [u8]>> {
        let (is_compressed, text) = match (self.kind, self.rest) {
            (b"zTXt", [_method, text @ ..]) => (true, text),
            // A language and a translated keyword come first.
            (b"iTXt", [flag, _method, rest @ ..]) => {
                (*flag != 0, rest.splitn(3, |&byte| byte == 0).nth(2)?)
            }
            (_, text) => (false, text),
        };
        if !is_compressed {
            return Some(text.into());
        }
        let mut inflated = Vec::new();
        ZlibDecoder::new(text).take(MAX_TEXT_BYTES).read_to_end(&mut inflated).ok()?;
        Some(inflated.into())
    }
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
