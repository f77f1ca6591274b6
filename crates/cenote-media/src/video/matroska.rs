//! Matroska and WebM: finding the video track's packets, and wrapping some of them for FFmpeg.

use cenote_format::{Codec, Error, Result};

use super::{
    REMUX,
    bitstream::Coding,
    damaged,
    index::Stream,
    track::{Entry, Track},
    unsupported,
};
use crate::cursor::Cursor;

pub(super) const MAGIC: &[u8] = b"\x1a\x45\xdf\xa3";

const HEADER: u64 = 0x1a45_dfa3;
const DOC_TYPE: u64 = 0x4282;
const SEGMENT: u64 = 0x1853_8067;
const INFO: u64 = 0x1549_a966;
const TIME_SCALE: u64 = 0x2a_d7b1;
const TRACKS: u64 = 0x1654_ae6b;
const TRACK: u64 = 0xae;
const TRACK_NUMBER: u64 = 0xd7;
const TRACK_TYPE: u64 = 0x83;
const IS_DEFAULT: u64 = 0x88;
const FRAME_DURATION: u64 = 0x23_e383;
const CODEC_ID: u64 = 0x86;
const CODEC_PRIVATE: u64 = 0x63a2;
const CONTENT_ENCODINGS: u64 = 0x6d80;
const VIDEO: u64 = 0xe0;
const WIDTH: u64 = 0xb0;
const HEIGHT: u64 = 0xba;
const COLOUR: u64 = 0x55b0;
const PROJECTION: u64 = 0x7670;
const PROJECTION_TYPE: u64 = 0x7671;
const YAW: u64 = 0x7673;
const ROLL: u64 = 0x7675;
const CLUSTER: u64 = 0x1f43_b675;
const CLUSTER_TIME: u64 = 0xe7;
const SIMPLE_BLOCK: u64 = 0xa3;
const BLOCK_GROUP: u64 = 0xa0;
const BLOCK: u64 = 0xa1;
const REFERENCE: u64 = 0xfb;

/// A variable-length number with its marker bit, and that bit.
fn marked(cursor: &mut Cursor<'_>) -> Result<(u64, u64)> {
    let width = cursor.rest.first().map_or(1, |first| u64::from(first.leading_zeros()) + 1);
    if width > 8 {
        return Err(damaged("an element starts with a zero byte"));
    }
    Ok((cursor.uint(width)?, 1 << (7 * width)))
}

/// An element's id and size. A live recording leaves some sizes unknown.
fn header(cursor: &mut Cursor<'_>) -> Result<(u64, Option<u64>)> {
    let ((id, _), (size, marker)) = (marked(cursor)?, marked(cursor)?);
    Ok((id, Some(size - marker).filter(|&size| size != marker - 1)))
}

fn body<'a>(cursor: &mut Cursor<'a>, size: Option<u64>) -> Result<&'a [u8]> {
    cursor.take(size.ok_or_else(|| damaged("an element has no size"))?)
}

/// The elements inside one.
#[derive(Default)]
struct Children<'a>(Vec<(u64, &'a [u8])>);

impl<'a> Children<'a> {
    fn of(parent: &'a [u8]) -> Result<Self> {
        let (mut cursor, mut children) = (Cursor::big(parent), Vec::new());
        while !cursor.rest.is_empty() {
            let (id, size) = header(&mut cursor)?;
            children.push((id, body(&mut cursor, size)?));
        }
        Ok(Self(children))
    }

    fn get(&self, id: u64) -> Option<&'a [u8]> {
        self.0.iter().find(|(own, _)| *own == id).map(|(_, body)| *body)
    }

    fn within(&self, id: u64) -> Result<Self> {
        Self::of(self.get(id).unwrap_or_default())
    }

    fn uint(&self, id: u64) -> Option<u64> {
        self.get(id).and_then(|body| Cursor::big(body).uint(body.len() as u64).ok())
    }

    fn float(&self, id: u64) -> Option<f64> {
        self.get(id).and_then(|body| Cursor::big(body).float(body.len() as u64).ok())
    }

    /// Text, which may be padded with zeros.
    fn text(&self, id: u64) -> &'a [u8] {
        self.get(id).and_then(|text| text.split(|&byte| byte == 0).next()).unwrap_or_default()
    }

    fn copy(&self, ids: &[u64]) -> Vec<u8> {
        ids.iter().filter_map(|&id| Some(wrap(id, self.get(id)?))).flatten().collect()
    }
}

/// A block of any track.
struct Block {
    track: u64,
    laced: bool,
    entry: Entry,
}

/// `key` is `None` for a simple block, which has its own flag.
fn block(file: &[u8], body: &[u8], cluster_time: u64, key: Option<bool>) -> Result<Block> {
    let mut fields = Cursor::big(body);
    let ((track, marker), delay, flags) = (marked(&mut fields)?, fields.int(2)?, fields.uint(1)?);
    let entry = Entry {
        offset: fields.rest.first().and_then(|byte| file.element_offset(byte)).unwrap_or(0) as u64,
        size: fields.rest.len() as u64,
        time: (cluster_time as i64).saturating_add(delay),
        key: key.unwrap_or(flags & 0x80 != 0),
    };
    Ok(Block { track: track - marker, laced: flags & 6 != 0, entry })
}

pub(super) fn read(file: &[u8]) -> Result<Track> {
    let mut cursor = Cursor::big(file);
    let (mut head, mut info, mut tracks) = <(Children, Children, Children)>::default();
    let (mut blocks, mut cluster_time) = (Vec::new(), 0);
    while !cursor.rest.is_empty() {
        let (id, size) = header(&mut cursor)?;
        // Ids are unique across levels, so segments and clusters are simply stepped into.
        match (id, size) {
            (SEGMENT, Some(size)) => cursor.rest = cursor.take(size)?,
            (CLUSTER, Some(size)) => _ = cursor.after(size)?,
            (SEGMENT | CLUSTER, None) => {}
            (HEADER, _) if !head.0.is_empty() => {
                return Err(unsupported("the file is several videos end to end"));
            }
            (HEADER, _) => head = Children::of(body(&mut cursor, size)?)?,
            (INFO, _) => info = Children::of(body(&mut cursor, size)?)?,
            (TRACKS, _) => tracks = Children::of(body(&mut cursor, size)?)?,
            (CLUSTER_TIME, Some(size)) => cluster_time = cursor.uint(size)?,
            (SIMPLE_BLOCK, _) => {
                blocks.push(block(file, body(&mut cursor, size)?, cluster_time, None)?);
            }
            (BLOCK_GROUP, _) => {
                let group = Children::of(body(&mut cursor, size)?)?;
                let key = Some(group.get(REFERENCE).is_none());
                blocks.push(block(file, group.get(BLOCK).unwrap_or_default(), cluster_time, key)?);
            }
            _ => _ = body(&mut cursor, size)?,
        }
    }

    // FFmpeg's choice: a default track, then the largest, then the first.
    let mut videos = Vec::new();
    for (_, track) in tracks.0.iter().filter(|(id, _)| *id == TRACK) {
        let track = Children::of(track)?;
        if track.uint(TRACK_TYPE) == Some(1) {
            videos.push((track.within(VIDEO)?, track));
        }
    }
    let size = |video: &Children| [WIDTH, HEIGHT].map(|id| video.uint(id).unwrap_or(0));
    let rank = |(video, track): &(Children, Children)| {
        let [width, height] = size(video);
        std::cmp::Reverse((track.uint(IS_DEFAULT) != Some(0), width.saturating_mul(height)))
    };
    let (video, track) = (videos.into_iter().min_by_key(rank))
        .ok_or_else(|| Error::invalid("the file has no video track"))?;

    let number = track.uint(TRACK_NUMBER);
    blocks.retain(|block| Some(block.track) == number);
    if track.get(CONTENT_ENCODINGS).is_some() || blocks.iter().any(|block| block.laced) {
        return Err(Error::unsupported(format!(
            "its packets are laced, compressed again or encrypted; {REMUX}"
        )));
    }
    let tick = info.uint(TIME_SCALE).unwrap_or(1_000_000) as f64;
    let [width, height] = size(&video);
    let picture = wrap(VIDEO, &video.copy(&[WIDTH, HEIGHT, COLOUR]));
    Ok(Track {
        container: if head.text(DOC_TYPE) == b"webm" { Codec::Webm } else { Codec::Mkv },
        coding: coding(track.text(CODEC_ID))?,
        description: [track.copy(&[CODEC_ID, CODEC_PRIVATE]), picture].concat(),
        record: track.get(CODEC_PRIVATE).unwrap_or_default().to_vec(),
        width,
        height,
        matrix: matrix(&video.within(PROJECTION)?),
        entries: blocks.into_iter().map(|block| block.entry).collect(),
        edits: Vec::new(),
        ticks_per_second: 1e9 / tick,
        frame_ticks: track.uint(FRAME_DURATION).map(|nanoseconds| nanoseconds as f64 / tick),
    })
}

fn coding(id: &[u8]) -> Result<Coding> {
    Ok(match id {
        b"V_MPEG4/ISO/AVC" => Coding::H264,
        b"V_MPEGH/ISO/HEVC" => Coding::Hevc,
        b"V_VP8" => Coding::Vp8,
        b"V_VP9" => Coding::Vp9,
        b"V_AV1" => Coding::Av1,
        b"V_MPEG4/ISO/ASP" | b"V_MPEG4/ISO/SP" | b"V_MPEG4/ISO/AP" => Coding::Mpeg4,
        b"V_MJPEG" => Coding::Mjpeg,
        b"V_PRORES" => Coding::ProRes,
        _ => {
            let id = id[..id.len().min(40)].escape_ascii();
            return Err(unsupported(format!("its codec is \"{id}\"")));
        }
    })
}

/// The display matrix of a flat projection: a roll anticlockwise, and a mirror for half a yaw.
fn matrix(projection: &Children<'_>) -> [f64; 4] {
    let flat = projection.uint(PROJECTION_TYPE).unwrap_or(0) == 0;
    let degrees = |id| projection.float(id).filter(|_| flat).unwrap_or(0.0);
    let sign = if degrees(YAW).abs() == 180.0 { -1.0 } else { 1.0 };
    let (sin, cos) = (sign * degrees(ROLL)).to_radians().sin_cos();
    [sign * cos, -sin, sign * sin, cos]
}

fn wrap(id: u64, body: &[u8]) -> Vec<u8> {
    let size = (1 << 56 | body.len() as u64).to_be_bytes();
    [&id.to_be_bytes()[id.leading_zeros() as usize / 8..], &size, body].concat()
}

/// A file of some packets, each with the millisecond at which it is shown.
pub(super) fn write(stream: &Stream, packets: &[(u32, &[u8])]) -> Vec<u8> {
    let track = [wrap(TRACK_NUMBER, &[1]), wrap(TRACK_TYPE, &[1]), stream.description.clone()];
    let mut segment = wrap(INFO, &wrap(TIME_SCALE, &1_000_000u32.to_be_bytes()));
    segment.extend(wrap(TRACKS, &wrap(TRACK, &track.concat())));
    for (place, (time, bytes)) in packets.iter().enumerate() {
        let flags = if place == 0 { 0x80 } else { 0 };
        let block = wrap(SIMPLE_BLOCK, &[&[0x81, 0, 0, flags], *bytes].concat());
        segment.extend(wrap(CLUSTER, &[wrap(CLUSTER_TIME, &time.to_be_bytes()), block].concat()));
    }
    [wrap(HEADER, &wrap(DOC_TYPE, b"matroska")), wrap(SEGMENT, &segment)].concat()
}
