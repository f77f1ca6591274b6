//! The index of a video's frames, and the bytes that a clip needs.

use std::{fmt, ops::Range};

use cenote_format::{Codec, DType, Error, Form, Rate, Result};

use super::bitstream::Coding;

/// Packets closer than this are fetched together: audio and block headers lie between them.
const GAP: u64 = 16 << 10;

/// All that is needed to decode a video's packets, apart from their bytes.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Stream {
    pub(super) container: Codec,
    pub(super) coding: Coding,
    /// An MP4 sample entry, or the elements of a Matroska track that describe its codec.
    pub(super) description: Vec<u8>,
    /// Before rotation, as is `height`.
    pub(super) width: u16,
    pub(super) height: u16,
    pub(super) rotation: u16,
    pub(super) mirrored: bool,
    pub(super) rate: Option<Rate>,
    /// The file's times may not give the order of its frames. Then packets are decoded from one
    /// key frame to the next, and the frames are counted as they come out.
    pub(super) counted: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Packet {
    pub(super) offset: u64,
    pub(super) size: u64,
    /// How many packets are shown before it, edits apart.
    pub(super) order: u32,
    /// Decoding can start here. The first packet is always a key.
    pub(super) key: bool,
    /// Decoding it gives a frame.
    pub(super) shown: bool,
}

/// One run of the decoder: these packets give these frames, among others.
pub(super) struct Pass<'a> {
    pub(super) packets: &'a [Packet],
    pub(super) orders: Range<u32>,
    /// The run that `orders` lies in.
    pub(super) run: Range<u32>,
}

/// Where a video's frames are in its file, so that a clip can be decoded from a part of the file.
///
/// Making one needs no FFmpeg. It takes about four bytes a frame as [`to_bytes`](Self::to_bytes).
///
/// ```no_run
/// use bytes::Bytes;
/// use cenote_media::{VideoIndex, decode_frames};
///
/// let file = Bytes::from(std::fs::read("clip.mp4")?);
/// let index = VideoIndex::new(&file)?;
/// let ranges = index.ranges(100..116)?;
/// let parts: Vec<Bytes> =
///     ranges.iter().map(|range| file.slice(range.start as usize..range.end as usize)).collect();
/// assert_eq!(decode_frames(&index, 100..116, &parts)?.shape()[0], 16);
/// # Ok::<(), cenote_format::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct VideoIndex {
    pub(super) stream: Stream,
    /// In decoding order.
    pub(super) packets: Vec<Packet>,
    /// The frames, as runs of the packets' `order`. An edit list can skip or repeat some.
    pub(super) runs: Vec<Range<u32>>,
}

impl VideoIndex {
    /// Indexes an MP4, MOV, Matroska or WebM file, and refuses what `inspect` refuses.
    pub fn new(file: &[u8]) -> Result<Self> {
        super::demux(file)?.index(file)
    }

    /// What the whole video decodes to.
    pub fn form(&self) -> Form {
        let stream = &self.stream;
        let mut shape = [self.frames(), stream.height.into(), stream.width.into(), 3];
        if !stream.rotation.is_multiple_of(180) {
            shape.swap(1, 2);
        }
        let mut form = Form::new(stream.container, DType::U8, shape);
        (form.rate, form.rotation) = (stream.rate, stream.rotation);
        form
    }

    /// How many frames the video shows.
    pub fn frames(&self) -> usize {
        self.runs.iter().map(ExactSizeIterator::len).sum()
    }

    /// The parts of the file that [`decode_frames`](crate::decode_frames) needs for some frames,
    /// ascending and apart. They reach from the key frame before the first one to the last one.
    pub fn ranges(&self, frames: Range<usize>) -> Result<Vec<Range<u64>>> {
        let passes = self.passes(frames)?;
        let packets = passes.iter().flat_map(|pass| pass.packets);
        let mut ranges: Vec<_> =
            packets.map(|packet| packet.offset..packet.offset + packet.size).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, range| {
            let near = next.start.saturating_sub(range.end) <= GAP;
            if near {
                range.end = range.end.max(next.end);
            }
            near
        });
        Ok(ranges)
    }

    pub(super) fn passes(&self, frames: Range<usize>) -> Result<Vec<Pass<'_>>> {
        if frames.start > frames.end || frames.end > self.frames() {
            let count = self.frames();
            return Err(Error::invalid(format!("frames {frames:?} are not in a video of {count}")));
        }
        let (mut passes, mut before) = (Vec::new(), 0);
        for run in &self.runs {
            let order =
                |frame: usize| run.start + frame.saturating_sub(before).min(run.len()) as u32;
            passes.extend(self.pass(order(frames.start)..order(frames.end), run.clone()));
            before += run.len();
        }
        Ok(passes)
    }

    fn pass(&self, orders: Range<u32>, run: Range<u32>) -> Option<Pass<'_>> {
        if orders.is_empty() {
            return None;
        }
        let wanted = |packet: &Packet| packet.shown && orders.contains(&packet.order);
        let first = self.packets.iter().position(wanted)?;
        let mut end = self.packets.iter().rposition(wanted)? + 1;
        // In an open group, frames that are shown before the key need the group before it too.
        let serves = |packet: &Packet| packet.key && packet.order <= orders.start;
        let start = self.packets[..=first].iter().rposition(serves).unwrap_or(0);
        if self.stream.counted {
            end += self.packets[end..].iter().take_while(|packet| !packet.key).count();
        }
        Some(Pass { packets: &self.packets[start..end], orders, run })
    }
}

impl fmt::Debug for VideoIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = self.packets.iter().filter(|packet| packet.key).count();
        write!(f, "index of {} ({:?}, {keys} key frames)", self.form(), self.stream.coding)
    }
}
