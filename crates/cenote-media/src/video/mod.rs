//! Video: the containers are parsed here, and the `ffmpeg` program decodes the packets.
//!
//! The demuxers are our own because the index needs each packet's offset and the codec's
//! configuration byte for byte, which no maintained Rust demuxer gives for both containers.

mod bitstream;
mod ffmpeg;
mod index;
mod matroska;
mod mp4;
mod stored;
mod track;

use std::ops::Range;

use bytes::Bytes;
use cenote_format::{Error, Result, Tensor};
pub use ffmpeg::decode_frames;
pub use index::VideoIndex;

use track::Track;

fn demux(file: &[u8]) -> Result<Track> {
    let refuse = |what: &str| {
        Err(Error::unsupported(format!(
            "it is {what}, and video must be in MP4, MOV, Matroska or WebM; {REMUX}"
        )))
    };
    match (file.get(..4), file.get(4..8)) {
        (None, _) if file.is_empty() => Err(Error::invalid("the file is empty")),
        (Some(matroska::MAGIC), _) => matroska::read(file),
        (_, Some(b"ftyp" | b"moov" | b"mdat" | b"wide" | b"free" | b"skip")) => mp4::read(file),
        (Some(b"RIFF"), _) if file.get(8..12) == Some(b"AVI ") => refuse("an AVI file"),
        (Some(b"FLV\x01"), _) => refuse("an FLV file"),
        (Some(b"\0\0\x01\xba"), _) => refuse("an MPEG program stream"),
        _ => Err(Error::invalid("it is not an MP4, MOV, Matroska or WebM file")),
    }
}

const REMUX: &str = "rewrite it with `ffmpeg -i FILE -c copy OUT.mp4`";

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the video file is damaged: {cause}"))
}

/// The error for a valid video that only encoding it again can make readable.
fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::unsupported(format!(
        "{what}, which is not supported; convert it with `ffmpeg -i FILE -c:v libx264 OUT.mp4`"
    ))
}

/// Decodes some frames of a file that is in memory.
pub(crate) fn decode(file: &Bytes, frames: Range<usize>) -> Result<Tensor> {
    let index = VideoIndex::new(file)?;
    let ranges = index.ranges(frames.clone())?;
    let parts = ranges.iter().map(|range| file.slice(range.start as usize..range.end as usize));
    decode_frames(&index, frames, &parts.collect::<Vec<_>>())
}
