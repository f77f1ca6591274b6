//! What a packet's first bytes say about it. Containers' key flags promise too much: they also
//! mark frames from which a decoder only converges, and say nothing of frames that are never shown.

use cenote_format::Result;

use super::{damaged, unsupported};
use crate::cursor::Cursor;

/// How the frames are compressed. A stored index holds the number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Coding {
    H264 = 0,
    Hevc = 1,
    Vp8 = 2,
    Vp9 = 3,
    Av1 = 4,
    Mpeg4 = 5,
    Mjpeg = 6,
    ProRes = 7,
}

impl Coding {
    pub(super) const ALL: [Self; 8] = {
        use Coding::*;
        [H264, Hevc, Vp8, Vp9, Av1, Mpeg4, Mjpeg, ProRes]
    };

    /// FFmpeg's software decoders for it.
    pub(super) fn decoders(self) -> &'static str {
        match self {
            Self::H264 => "h264",
            Self::Hevc => "hevc",
            Self::Vp8 => "vp8",
            Self::Vp9 => "vp9",
            Self::Av1 => "libdav1d,libaom-av1",
            Self::Mpeg4 => "mpeg4",
            Self::Mjpeg => "mjpeg",
            Self::ProRes => "prores",
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Picture {
    /// Decoding it gives a frame.
    pub(super) shown: bool,
    /// If the container agrees, decoding can start here and is exact from this frame on.
    pub(super) start: bool,
    /// It needs an earlier packet, whatever the container says.
    pub(super) predicted: bool,
    /// No later packet refers to an earlier one.
    pub(super) closed: bool,
    /// It may be shown before the key frame that it follows, and refer to frames before that.
    pub(super) may_look_back: bool,
    /// It may be shown out of decoding order.
    pub(super) may_be_reordered: bool,
}

/// Reads a track's packets in decoding order.
pub(super) struct Scanner<'a> {
    coding: Coding,
    record: &'a [u8],
    /// Bytes in the length before each H.264 or HEVC unit.
    length_size: u64,
    /// Whether a packet has brought parameters that the record lacks.
    reconfigured: bool,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(coding: Coding, record: &'a [u8]) -> Result<Self> {
        let length_size = match coding {
            Coding::H264 => record.get(4),
            Coding::Hevc => record.get(21),
            _ => Some(&0),
        };
        let length_size = length_size.ok_or_else(|| damaged("its codec has no configuration"))?;
        Ok(Self {
            coding,
            record,
            length_size: u64::from(length_size & 3) + 1,
            reconfigured: false,
        })
    }

    /// The width and height in an H.264 record. Some muxers state a padded or stretched size.
    pub(super) fn size(&self) -> Option<(u64, u64)> {
        let mut record = Cursor::big(self.record).after(6).ok()?;
        let length = record.uint(2).ok()?;
        let (header, body) = record.take(length).ok()?.split_first()?;
        (self.coding == Coding::H264 && header & 31 == 7).then(|| h264_size(body))?
    }

    pub(super) fn scan(&mut self, packet: &[u8]) -> Result<Picture> {
        let plain = |shown, start| Picture { shown, start, ..Picture::default() };
        match (self.coding, packet) {
            (Coding::H264 | Coding::Hevc, _) => self.scan_units(packet),
            (Coding::Vp8, [tag, ..]) => Ok(plain(tag & 0x10 != 0, tag & 1 == 0)),
            (Coding::Vp9, [first, .., last]) if first >> 6 == 2 => {
                let flags = if first & 0x30 == 0x30 { first << 1 } else { *first };
                let (repeat, superframe) = (flags & 8 != 0, last & 0xe0 == 0xc0);
                Ok(plain(repeat || superframe || flags & 2 != 0, flags & 12 == 0))
            }
            (Coding::Vp9, [first]) if first >> 6 == 2 => Ok(plain(true, false)),
            (Coding::Av1, [first, ..]) if first & 0x80 == 0 && first & 0x78 != 0 => {
                Ok(plain(true, true))
            }
            (Coding::Mpeg4, _) => scan_mpeg4(packet),
            (Coding::Mjpeg, [0xff, 0xd8, ..]) | (Coding::ProRes, _) => Ok(plain(true, true)),
            _ => Err(damaged("it is not a frame of the video's codec")),
        }
    }

    fn scan_units(&mut self, packet: &[u8]) -> Result<Picture> {
        let malformed = |_| damaged("a frame's parts do not add up to its size");
        let mut picture = Picture::default();
        let (mut units, mut has_parameters, mut has_units) = (Cursor::big(packet), false, false);
        while !units.rest.iter().all(|&padding| padding == 0) {
            let length = units.uint(self.length_size).map_err(malformed)?;
            let unit = units.take(length).map_err(malformed)?;
            let Some((&header, body)) = unit.split_first() else { continue };
            has_units = true;
            let kind = if self.coding == Coding::H264 { header & 31 } else { header >> 1 & 63 };
            match (self.coding, kind) {
                (Coding::H264, 1 | 2 | 5) => {
                    let mut bits = Bits::new(&body[..body.len().min(16)]);
                    let slice = bits.golomb().and(bits.golomb()).map(|slice| slice % 5);
                    let is_b = slice == Some(1);
                    picture.predicted |= is_b || slice == Some(0);
                    picture.shown = true;
                    picture.closed |= kind == 5;
                    picture.start |= kind == 5;
                    picture.may_look_back |= is_b;
                    picture.may_be_reordered |= is_b;
                }
                (Coding::H264, 6) => picture.start |= recovers_at_once(body).unwrap_or(false),
                (Coding::Hevc, 0..=21) => {
                    picture.shown = true;
                    picture.closed |= matches!(kind, 17..=20);
                    picture.start |= kind >= 16;
                    picture.may_look_back |= matches!(kind, 8 | 9);
                    picture.may_be_reordered = true;
                }
                (Coding::H264, 7 | 8) | (Coding::Hevc, 33 | 34) => {
                    has_parameters |= matches!(kind, 7 | 33);
                    self.reconfigured = self.reconfigured
                        || !self.record.windows(unit.len()).any(|known| known == unit);
                }
                _ => {}
            }
        }
        picture.start &= has_parameters || !self.reconfigured;
        if has_units { Ok(picture) } else { Err(damaged("a frame is all zeros")) }
    }
}

fn scan_mpeg4(packet: &[u8]) -> Result<Picture> {
    let mut kinds = packet.windows(5).filter(|code| code[..4] == [0, 0, 1, 0xb6]);
    match (kinds.next().map(|code| code[4] >> 6), kinds.next()) {
        (Some(kind), None) => Ok(Picture {
            shown: true,
            start: kind == 0,
            predicted: kind != 0,
            closed: false,
            may_look_back: kind == 2,
            may_be_reordered: kind == 2,
        }),
        (Some(_), Some(_)) => Err(unsupported("the video has packed B-frames")),
        (None, _) => Err(damaged("it is not an MPEG-4 frame")),
    }
}

/// Whether H.264 SEI messages promise exact frames from this one on.
fn recovers_at_once(messages: &[u8]) -> Option<bool> {
    let mut bits = Bits::new(messages);
    loop {
        let mut number = || {
            let mut sum = 0;
            loop {
                let byte = bits.take(8)?;
                sum += byte;
                if byte < 255 {
                    return Some(sum);
                }
            }
        };
        let (kind, size) = (number()?, number()?);
        if kind == 6 {
            return Some(bits.golomb()? == 0 && bits.flag()?);
        }
        bits.at += 8 * size as usize;
    }
}

/// The cropped size in a sequence parameter set (H.264, 7.3.2.1.1).
fn h264_size(parameters: &[u8]) -> Option<(u64, u64)> {
    let mut bits = Bits::new(parameters);
    let profile = bits.take(24)? >> 16;
    bits.golomb()?;
    let mut chroma = 1;
    if !matches!(profile, 66 | 77 | 88) {
        chroma = bits.golomb()?;
        bits.take(u32::from(chroma == 3))?;
        bits.skip_golombs(2)?;
        let has_lists = bits.take(2)? & 1 == 1;
        for list in (0..if chroma == 3 { 12 } else { 8 }).filter(|_| has_lists) {
            let mut scale = if bits.flag()? { 8 } else { 0 };
            for _ in 0..if list < 6 { 16 } else { 64 } {
                if scale != 0 {
                    let code = bits.golomb()? as i64;
                    scale = (scale + if code % 2 == 1 { (code + 1) / 2 } else { -code / 2 }) & 255;
                }
            }
        }
    }
    bits.golomb()?;
    match bits.golomb()? {
        0 => bits.skip_golombs(1)?,
        1 => {
            bits.flag()?;
            bits.skip_golombs(2)?;
            let cycle = bits.golomb()?;
            bits.skip_golombs(cycle)?;
        }
        _ => {}
    }
    bits.golomb()?;
    bits.flag()?;
    let (columns, rows) = (bits.golomb()? + 1, bits.golomb()? + 1);
    let fields = if bits.flag()? { 1 } else { 2 };
    bits.take(fields as u32)?;
    let (mut across, mut down) = (0, 0);
    if bits.flag()? {
        across = (bits.golomb()? + bits.golomb()?) << u8::from(chroma == 1 || chroma == 2);
        down = (bits.golomb()? + bits.golomb()?) << u8::from(chroma == 1);
    }
    Some(((columns * 16).checked_sub(across)?, (rows * 16).checked_sub(down)? * fields))
}

/// The bits of an H.264 unit, without the bytes that escape start codes.
struct Bits {
    bytes: Vec<u8>,
    at: usize,
}

impl Bits {
    fn new(escaped: &[u8]) -> Self {
        let kept = |&(at, _): &(usize, &u8)| !escaped[..=at].ends_with(&[0, 0, 3]);
        Self {
            bytes: escaped.iter().enumerate().filter(kept).map(|(_, byte)| *byte).collect(),
            at: 0,
        }
    }

    fn flag(&mut self) -> Option<bool> {
        let bit = self.bytes.get(self.at / 8)? << (self.at % 8) & 0x80;
        self.at += 1;
        Some(bit != 0)
    }

    fn take(&mut self, count: u32) -> Option<u64> {
        (0..count).try_fold(0, |number, _| Some(number << 1 | u64::from(self.flag()?)))
    }

    fn golomb(&mut self) -> Option<u64> {
        let zeros = (0..32).find(|_| self.flag() == Some(true))?;
        Some((1 << zeros) - 1 + self.take(zeros)?)
    }

    fn skip_golombs(&mut self, count: u64) -> Option<()> {
        (0..count).try_for_each(|_| self.golomb().map(drop))
    }
}
