//! One walk over a JPEG's markers, from its first to its last.
//!
//! Segments are skipped by their lengths, so a thumbnail's end marker is not taken for the file's,
//! and what follows the real one is never read.

use cenote_format::{Codec, Error, Result};

use super::{Layout, backend};
use crate::{
    guard,
    image::{
        header::{Header, field},
        orientation,
    },
};

const START_OF_IMAGE: u8 = 0xD8;
pub(super) const END_OF_IMAGE: u8 = 0xD9;
const START_OF_SCAN: u8 = 0xDA;
const APP1: u8 = 0xE1;
const XMP: &[u8] = b"http://ns.adobe.com/xap/1.0/\0";

/// libjpeg's limit, a little under the format's.
const MAX_SIDE: usize = 65_500;

fn damaged(cause: &str) -> Error {
    guard::damaged(Codec::Jpeg, cause)
}

fn undecodable(feature: impl std::fmt::Display) -> Error {
    guard::undecodable(Codec::Jpeg, feature)
}

pub(in crate::image) fn header(file: &[u8]) -> Result<Header> {
    let (mut frame, mut exif, mut xmp, mut scanned) = (None, None, None, false);
    walk(file, |marker, _, segment| {
        match marker {
            _ if is_frame(marker) && frame.is_none() => frame = Some(read_frame(marker, segment)?),
            START_OF_SCAN => scanned |= frame.is_some(),
            APP1 if !scanned && segment.starts_with(b"Exif\0") => exif = exif.or(segment.get(6..)),
            APP1 if !scanned && segment.starts_with(XMP) => xmp = Some(segment),
            _ => {}
        }
        Ok(())
    })?;
    let mut header = frame.filter(|_| scanned).ok_or_else(|| damaged("it has no pixel data"))?;
    header.orientation = orientation::choose(exif.and_then(orientation::exif_tags), xmp);
    Ok(header)
}

/// Whether a marker starts a frame's header, with any coding.
pub(super) fn is_frame(marker: u8) -> bool {
    matches!(marker, 0xC0..=0xC3 | 0xC5..=0xC7 | 0xC9..=0xCB | 0xCD..=0xCF)
}

/// Visits each segment with its marker and its offset, and proves that the file is whole.
pub(super) fn walk<'a>(
    file: &'a [u8],
    mut visit: impl FnMut(u8, usize, &'a [u8]) -> Result<()>,
) -> Result<()> {
    let truncated = || guard::truncated(Codec::Jpeg, file);
    let (mut at, mut scanned) = (2, false);
    loop {
        at += next_marker(&file[at..]).ok_or_else(truncated)? + 2;
        let marker = file[at - 1];
        match marker {
            END_OF_IMAGE => return Ok(()),
            START_OF_IMAGE => return Err(damaged("another image starts before its end")),
            // Restart markers and reserved codes have no segment.
            ..0xC0 | 0xD0..=0xD7 | 0xFF => {
                at -= 1;
                continue;
            }
            _ => {}
        }
        let length = u16::from_be_bytes(field(file, at).ok_or_else(truncated)?).max(2);
        let segment = match file.get(at + 2..at + usize::from(length)) {
            Some(segment) => segment,
            None if scanned && file.ends_with(&[0xFF, END_OF_IMAGE]) => {
                return Err(damaged("its pixel data has a stray marker"));
            }
            None => return Err(truncated()),
        };
        visit(marker, at + 2, segment)?;
        scanned |= marker == START_OF_SCAN;
        at += usize::from(length);
    }
}

/// Where the next 0xFF is that is followed by anything but the zero that escapes it.
fn next_marker(bytes: &[u8]) -> Option<usize> {
    const BLOCK: usize = 128;
    let is_marker = |(&first, &second): (&u8, &u8)| (first == 0xFF) & (second != 0);
    // Nearly all of a file is entropy-coded data. A test with no early exit is vectorised.
    let mut at = 0;
    while let Some(block) = bytes[at..].first_chunk::<{ BLOCK + 1 }>()
        && !block.iter().zip(&block[1..]).fold(false, |found, pair| found | is_marker(pair))
    {
        at += BLOCK;
    }
    Some(at + bytes[at..].iter().zip(bytes.get(at + 1..)?).position(is_marker)?)
}

fn read_frame(marker: u8, segment: &[u8]) -> Result<Header> {
    let &[bits, h1, h0, w1, w0, count, ref components @ ..] = segment else {
        return Err(damaged("its frame header is too short"));
    };
    let [height, width] = [[h1, h0], [w1, w0]].map(|side| usize::from(u16::from_be_bytes(side)));
    let factors = || components.as_chunks().0.iter().map(|&[_, both, _]| [both >> 4, both & 15]);
    if components.len() != 3 * usize::from(count) || factors().flatten().any(|f| f == 0 || f > 4) {
        return Err(damaged("its frame header is malformed"));
    }
    let most = [0, 1].map(|axis| factors().map(|factor| factor[axis]).max().unwrap_or(1));
    let (progressive, arithmetic) = (marker & 3 == 2, marker & 8 != 0);
    if marker & 4 != 0 || marker & 3 == 3 {
        return Err(undecodable("lossless or hierarchical coding"));
    } else if bits != 8 {
        return Err(undecodable(format!("{bits}-bit samples")));
    } else if !matches!(count, 1 | 3 | 4) {
        return Err(undecodable(format!("{count} components")));
    } else if factors().any(|[h, v]| most[0] % h != 0 || most[1] % v != 0) {
        return Err(undecodable("fractional subsampling"));
    } else if height.max(width) > MAX_SIDE {
        // The size limit has the more useful message, where it applies.
        let shape = [height, width, count.min(3).into()];
        guard::check_size(&cenote_format::Form::new(Codec::Jpeg, cenote_format::DType::U8, shape))?;
        return Err(undecodable(format!("a side of more than {MAX_SIDE} pixels")));
    } else if arithmetic && !backend::DECODES_ARITHMETIC {
        return Err(Error::unsupported(
            "a jpeg file with arithmetic coding needs a build with the turbojpeg feature",
        ));
    }
    // Where a progressive file stops short of full precision, libjpeg smooths each block by its
    // neighbours, which a narrower region would lack.
    let column_step = (!progressive).then_some(8 * usize::from(most[0]));
    let jpeg = Layout { cmyk: count == 4, column_step };
    Ok(Header { jpeg, ..Header::new(Codec::Jpeg, height, width, count.min(3).into()) })
}
