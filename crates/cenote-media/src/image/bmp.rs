//! Windows and OS/2 bitmaps.

use std::{borrow::Cow, io::Cursor, ops::Range};

use cenote_format::{Codec, Error, Result};
use image::{ImageDecoder, ImageError, codecs::bmp::BmpDecoder};

use super::header::{Header, Palette, field};
use crate::guard;

const INFO_AT: usize = 14;
/// The length of OS/2's header, whose fields are narrower.
const CORE_INFO: usize = 12;

fn refuse(error: ImageError) -> Error {
    match error {
        ImageError::Unsupported(error) => {
            guard::undecodable(Codec::Bmp, format!("a rare feature ({error})"))
        }
        error => guard::damaged(Codec::Bmp, error),
    }
}

fn word(file: &[u8], at: usize) -> Option<usize> {
    field(file, at).map(|bytes| u32::from_le_bytes(bytes) as usize)
}

/// Text can start with "BM" too, so the length of the header must be a known one.
pub(super) fn is_bmp(file: &[u8]) -> bool {
    file.starts_with(b"BM")
        && matches!(word(file, INFO_AT), Some(12 | 40 | 52 | 56 | 64 | 108 | 124))
}

/// Where the parts of a bitmap are.
struct Parts {
    bits: usize,
    palette: Range<usize>,
    /// Bytes in one colour of the palette.
    entry: usize,
    pixels_at: usize,
    /// Bytes of pixels, if they are run-length encoded.
    compressed: Option<usize>,
}

impl Parts {
    fn read(file: &[u8]) -> Result<Self> {
        let read = || {
            let (pixels_at, info) = (word(file, 10)?, word(file, INFO_AT)?);
            let (bits, entry, colours, compressed) = if info == CORE_INFO {
                (field(file, 24)?, 3, 0, None)
            } else {
                let compressed = matches!(word(file, 30)?, 1 | 2).then_some(word(file, 34)?);
                (field(file, 28)?, 4, word(file, 46)?, compressed)
            };
            let bits = usize::from(u16::from_le_bytes(bits));
            let colours = match colours {
                _ if bits > 8 => 0,
                0 => 1 << bits,
                _ => colours.min(256),
            };
            let palette = INFO_AT + info..INFO_AT + info + colours * entry;
            let whole = palette.end.max(pixels_at) <= file.len();
            whole.then_some(Self { bits, palette, entry, pixels_at, compressed })
        };
        read().ok_or_else(|| guard::truncated(Codec::Bmp, file))
    }
}

pub(super) fn header(file: &[u8]) -> Result<Header> {
    let parts = Parts::read(file)?;
    let decoder = BmpDecoder::new(Cursor::new(file)).map_err(refuse)?;
    let (width, height) = decoder.dimensions();
    let channels = decoder.color_type().channel_count().into();
    let mut header = Header::new(Codec::Bmp, height as usize, width as usize, channels);
    let plain = (header.width * parts.bits).div_ceil(32) * 4 * header.height;
    if parts.pixels_at + parts.compressed.unwrap_or(plain) > file.len() {
        return Err(guard::truncated(Codec::Bmp, file));
    }
    if !parts.palette.is_empty() {
        let entries = file[parts.palette].chunks_exact(parts.entry);
        let colours: Vec<_> = entries.map(|bgr| [bgr[2], bgr[1], bgr[0]]).collect();
        header.channels = 1;
        header.palette = match colours[..] {
            [[0, 0, 0], [255, 255, 255]] => Palette::of_depth(1),
            _ => Palette::unless_grey(colours),
        };
    }
    Ok(header)
}

pub(super) fn samples(file: &[u8], header: &Header) -> Result<Vec<u8>> {
    // The decoder can give indexes only for plain 8-bit files. With a palette in which every colour
    // is its own index, it gives them for all.
    let parts = Parts::read(file)?;
    let mut file = Cow::Borrowed(file);
    if header.channels == 1 {
        let entries = file.to_mut()[parts.palette].chunks_exact_mut(parts.entry);
        entries.zip(0..=255).for_each(|(entry, index)| entry.fill(index));
    }
    let decoder = BmpDecoder::new(Cursor::new(&file[..])).map_err(refuse)?;
    let channels = usize::from(decoder.color_type().channel_count());
    let mut data = vec![0; decoder.total_bytes() as usize];
    decoder.read_image(&mut data).map_err(refuse)?;
    Ok(if header.channels == 1 { data.into_iter().step_by(channels).collect() } else { data })
}
