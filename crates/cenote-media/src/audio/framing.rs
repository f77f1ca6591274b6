//! The tags around a stream, and the checks for lost data that Symphonia, a player, passes over.

use cenote_format::{Codec, Result};
use symphonia::core::{checksum::Crc32, io::Monitor};

use crate::{
    cursor::Cursor,
    guard::{damaged, truncated},
};

/// A file without its ID3 and APE tags, in whose pictures a reader would find false frames.
pub(super) fn without_tags(file: &[u8]) -> Result<&[u8]> {
    let mut sound = file;
    while let [b'I', b'D', b'3', _, _, flags, a, b, c, d, rest @ ..] = sound {
        let size = [a, b, c, d].iter().fold(0, |size, &&byte| size << 7 | usize::from(byte & 0x7f));
        let footer = if flags & 0x10 == 0 { 0 } else { 10 };
        let rest = rest.get(size + footer..).ok_or_else(|| truncated(Codec::Mp3, file))?;
        sound = &rest[rest.iter().take_while(|&&padding| padding == 0).count()..];
    }
    if let Some((rest, [b'T', b'A', b'G', ..])) = sound.split_last_chunk::<128>() {
        sound = rest;
    }
    if let Some(footer) = sound.last_chunk::<32>().filter(|end| end.starts_with(b"APETAGEX")) {
        let header = if footer[23] & 0x80 == 0 { 0 } else { 32 };
        let size = Cursor::little(&footer[12..]).uint(4)? as usize + header;
        sound = &sound[..sound.len().saturating_sub(size)];
    }
    Ok(sound)
}

/// Refuses an Ogg file with a damaged page, or without its last one.
pub(super) fn check_ogg_pages(file: &[u8]) -> Result<()> {
    let (mut pages, mut ended) = (Cursor::little(file), false);
    while pages.rest.starts_with(b"OggS") {
        let (start, cut) = (pages.rest, |_| truncated(Codec::Ogg, file));
        let header = pages.take(27).map_err(cut)?;
        let sizes = pages.take(header[26].into()).map_err(cut)?;
        pages.take(sizes.iter().map(|&size| u64::from(size)).sum()).map_err(cut)?;

        let mut checksum = Crc32::new(0);
        for part in [&header[..22], &[0; 4], &start[26..start.len() - pages.rest.len()]] {
            checksum.process_buf_bytes(part);
        }
        if checksum.crc().to_le_bytes() != header[22..26] {
            let at = file.len() - start.len();
            return Err(damaged(Codec::Ogg, format!("the page at byte {at} fails its checksum")));
        }
        ended = header[5] & 4 != 0;
    }
    if ended { Ok(()) } else { Err(truncated(Codec::Ogg, file)) }
}

/// Refuses an MP3 file in which a part of a frame follows the last whole one.
pub(super) fn check_mp3_end(file: &[u8], last_frame: &[u8]) -> Result<()> {
    let mut tail = file.windows(last_frame.len().max(1)).enumerate().rev().take(4096);
    let end = tail.find(|(_, frame)| *frame == last_frame).map(|(at, frame)| at + frame.len());
    match end.and_then(|end| file.get(end)) {
        Some(0xff) => Err(truncated(Codec::Mp3, file)),
        _ => Ok(()),
    }
}
