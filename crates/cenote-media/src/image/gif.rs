//! GIF: the first frame, on its canvas.

use cenote_format::{Codec, Error, Result};
use gif::{DecodeOptions, MemoryLimit};

use super::header::{Header, Palette};
use crate::guard;

const EXTENSION: u8 = 0x21;
const FRAME: u8 = 0x2C;
const TRAILER: u8 = 0x3B;

fn damaged(cause: impl std::fmt::Display) -> Error {
    guard::damaged(Codec::Gif, cause)
}

pub(super) fn header(file: &[u8]) -> Result<Header> {
    let header = walk(file).ok_or_else(|| guard::truncated(Codec::Gif, file))?;
    header.ok_or_else(|| damaged("it has no frame"))
}

/// Steps over every block up to the trailer, and describes the first frame if there is one.
fn walk(mut rest: &[u8]) -> Option<Option<Header>> {
    let number = |bytes: &[u8], at: usize| usize::from(bytes[at]) | usize::from(bytes[at + 1]) << 8;
    let table_size = |flags: u8| if flags & 0x80 == 0 { 0 } else { 6 << (flags & 7) };
    let screen = rest.split_off(..13)?;
    let global = rest.split_off(..table_size(screen[10]))?;
    let mut first = None;
    loop {
        match *rest.split_off_first()? {
            TRAILER => return Some(first),
            EXTENSION => {}
            FRAME => {
                let frame = rest.split_off(..9)?;
                let local = rest.split_off(..table_size(frame[8]))?;
                first.get_or_insert_with(|| {
                    // The canvas grows to hold a frame that overhangs it.
                    let width = number(screen, 6).max(number(frame, 0) + number(frame, 4));
                    let height = number(screen, 8).max(number(frame, 2) + number(frame, 6));
                    let colours = if local.is_empty() { global } else { local };
                    let palette = Palette::unless_grey(colours.as_chunks().0.to_vec());
                    Header { palette, ..Header::new(Codec::Gif, height, width, 1) }
                });
            }
            _ => continue,
        }
        // An extension's label or a frame's code size, then pieces that each start with a length.
        rest.split_off_first()?;
        while let length @ 1.. = *rest.split_off_first()? {
            rest.split_off(..usize::from(length))?;
        }
    }
}

pub(super) fn samples(file: &[u8], header: &Header) -> Result<Vec<u8>> {
    let mut options = DecodeOptions::new();
    options.set_memory_limit(MemoryLimit::Unlimited);
    options.allow_unknown_blocks(true);
    let mut decoder = options.read_info(file).map_err(damaged)?;
    let frame = decoder.next_frame_info().map_err(damaged)?;
    let frame = frame.ok_or_else(|| damaged("it has no frame"))?;
    let [top, left, height, width] =
        [frame.top, frame.left, frame.height, frame.width].map(usize::from);
    if width == 0 || top + height > header.height || left + width > header.width {
        return Err(damaged("its first frame does not fit its canvas"));
    }
    let mut canvas = vec![frame.transparent.unwrap_or(0); header.sample_bytes()];
    let mut indexes = vec![0; height * width];
    decoder.read_into_buffer(&mut indexes).map_err(damaged)?;
    for (to, from) in canvas.chunks_exact_mut(header.width).skip(top).zip(indexes.chunks(width)) {
        to[left..left + width].copy_from_slice(from);
    }
    Ok(canvas)
}
