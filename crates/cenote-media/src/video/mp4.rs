//! MP4 and QuickTime: finding the video track's packets, and wrapping some of them for FFmpeg.

use std::{collections::HashMap, ops::Range};

use cenote_format::{Codec, Error, Result};

use super::{
    bitstream::Coding,
    damaged,
    index::Stream,
    track::{Entry, Track, check_count},
    unsupported,
};
use crate::cursor::{Cursor, truncated};

/// Bytes in a visual sample entry before the boxes inside it.
const ENTRY_FIELDS: u64 = 78;

type Name = [u8; 4];

fn next_box<'a>(cursor: &mut Cursor<'a>) -> Result<(Name, &'a [u8])> {
    let (size, name) = (cursor.uint(4)?, (cursor.uint(4)? as u32).to_be_bytes());
    let length = match size {
        0 => Some(cursor.rest.len() as u64),
        1 => cursor.uint(8)?.checked_sub(16),
        _ => size.checked_sub(8),
    };
    Ok((name, cursor.take(length.ok_or_else(truncated)?)?))
}

/// The whole boxes in a body. QuickTime ends some lists with padding, so what is left is ignored;
/// a box that is needed and not found is an error of its own.
fn boxes(body: &[u8]) -> impl Iterator<Item = (Name, &[u8])> {
    let mut cursor = Cursor::big(body);
    std::iter::from_fn(move || next_box(&mut cursor).ok())
}

fn named<'a>(body: &'a [u8], name: &str) -> impl Iterator<Item = &'a [u8]> {
    boxes(body).filter(move |(own, _)| own == name.as_bytes()).map(|(_, body)| body)
}

fn find<'a>(body: &'a [u8], path: &str) -> Result<&'a [u8]> {
    (path.split('/').try_fold(body, |body, name| named(body, name).next()))
        .ok_or_else(|| damaged(format!("it has no {path} box")))
}

/// A box that starts with a version and flags.
struct Full<'a> {
    /// Bytes in each of its times: 8 in version 1, else 4.
    wide: u64,
    flags: u64,
    fields: Cursor<'a>,
}

fn full(body: &[u8]) -> Result<Full<'_>> {
    let mut fields = Cursor::big(body);
    let (version, flags) = (fields.uint(1)?, fields.uint(3)?);
    Ok(Full { wide: if version == 1 { 8 } else { 4 }, flags, fields })
}

impl Full<'_> {
    /// The number after the times of creation and change: a time scale, or a track's id.
    fn after_times(&self) -> Result<u64> {
        self.fields.after(2 * self.wide)?.uint(4)
    }

    fn optional(&mut self, flag: u64, width: u64) -> Result<Option<u64>> {
        (self.flags & flag != 0).then(|| self.fields.uint(width)).transpose()
    }

    /// The linear part of the display matrix that is `skip` bytes after the three times.
    fn matrix(&self, skip: u64) -> Result<[f64; 4]> {
        let at = |cell: u64| {
            Ok::<_, Error>(self.fields.after(3 * self.wide + skip + 4 * cell)?.int(4)? as f64)
        };
        Ok([at(0)?, at(1)?, at(3)?, at(4)?])
    }
}

/// The rows of a table of `N` numbers of `width` bytes.
fn table<const N: usize>(body: &[u8], width: u64) -> Result<Vec<[u64; N]>> {
    let mut fields = full(body)?.fields;
    let count = fields.uint(4)?;
    let mut rows = Cursor::big(fields.take(count * width * N as u64)?);
    Ok((0..count).map(|_| [(); N].map(|()| rows.uint(width).unwrap_or(0))).collect())
}

fn expand(runs: Vec<[u64; 2]>) -> impl Iterator<Item = u64> {
    runs.into_iter().flat_map(|[count, value]| std::iter::repeat_n(value, count as usize))
}

pub(super) fn read(file: &[u8]) -> Result<Track> {
    let (mut cursor, mut fragments) = (Cursor::big(file), Vec::new());
    while cursor.rest.len() >= 8 {
        let (start, name) = (file.len() - cursor.rest.len(), &cursor.rest[4..8]);
        match next_box(&mut cursor) {
            Ok((_, body)) if name == b"moof" => fragments.push((start as u64, body)),
            Ok(_) => {}
            Err(error) if matches!(name, b"moov" | b"moof" | b"mdat") => return Err(error),
            // Cameras append trailers that are not boxes.
            Err(_) => break,
        }
    }
    let movie = find(file, "moov").map_err(|_| {
        Error::invalid("the file is truncated, or is not a video: it has no moov box")
    })?;

    // FFmpeg's choice: an enabled track, then the largest, then the first.
    let is_video = |track: &&[u8]| {
        find(track, "mdia/hdlr").is_ok_and(|handler| handler.get(8..12) == Some(b"vide"))
    };
    let rank = |track: &&[u8]| {
        let enabled = find(track, "tkhd").and_then(full).is_ok_and(|header| header.flags & 1 != 0);
        let area = description(track).and_then(|(_, entry)| size(entry)).map_or(0, |(w, h)| w * h);
        std::cmp::Reverse((enabled, area))
    };
    let track = (named(movie, "trak").filter(is_video).min_by_key(rank))
        .ok_or_else(|| Error::invalid("the file has no video track"))?;

    let (name, entry) = description(track)?;
    let (width, height) = size(entry)?;
    let extensions = Cursor::big(entry).after(ENTRY_FIELDS)?.rest;
    let record = find(extensions, "avcC").or_else(|_| find(extensions, "hvcC"));
    let (movie_header, header) = (full(find(movie, "mvhd")?)?, full(find(track, "tkhd")?)?);
    let scale = full(find(track, "mdia/mdhd")?)?.after_times()?;

    let mut samples = Samples { file, entries: Vec::new(), time: 0, last_duration: 0 };
    samples.read_tables(find(track, "mdia/minf/stbl")?)?;
    // As in FFmpeg, an edit list only shifts the times of a fragmented file.
    let edits = match find(track, "edts/elst") {
        Ok(list) if fragments.is_empty() => edits(list, scale, movie_header.after_times()?)?,
        _ => Vec::new(),
    };
    samples.read_fragments(movie, &fragments, header.after_times()?)?;

    let ([a, b, c, d], [e, f, g, h]) = (header.matrix(24)?, movie_header.matrix(20)?);
    let is_iso = find(file, "ftyp").is_ok_and(|brands| !brands.starts_with(b"qt  "));
    Ok(Track {
        container: if is_iso { Codec::Mp4 } else { Codec::Mov },
        coding: coding(&name, extensions)?,
        description: without_crop(&name, entry),
        record: record.unwrap_or_default().to_vec(),
        width,
        height,
        matrix: [a * e + b * g, a * f + b * h, c * e + d * g, c * f + d * h],
        entries: samples.entries,
        edits,
        ticks_per_second: scale as f64,
        frame_ticks: Some(samples.last_duration as f64),
    })
}

fn description(track: &[u8]) -> Result<(Name, &[u8])> {
    let mut entries = full(find(track, "mdia/minf/stbl/stsd")?)?.fields.after(4)?;
    let first = next_box(&mut entries)?;
    if boxes(entries.rest).any(|other| other != first) {
        return Err(unsupported("the video changes its codec's settings midway"));
    }
    Ok(first)
}

fn size(entry: &[u8]) -> Result<(u64, u64)> {
    let mut fields = Cursor::big(entry).after(24)?;
    Ok((fields.uint(2)?, fields.uint(2)?))
}

/// A sample entry whose clean aperture is blanked. FFmpeg crops to it only from 7.1 on, and a
/// stored shape cannot depend on the version.
fn without_crop(name: &Name, entry: &[u8]) -> Vec<u8> {
    let mut copy = entry.to_vec();
    let aperture = find(&entry[ENTRY_FIELDS as usize..], "clap").ok();
    if let Some(at) = aperture.and_then(|body| entry.element_offset(body.first()?)) {
        copy[at - 4..at].copy_from_slice(b"free");
    }
    wrap(name, &[&copy])
}

fn coding(name: &Name, extensions: &[u8]) -> Result<Coding> {
    Ok(match name {
        b"avc1" | b"avc3" => Coding::H264,
        b"hvc1" | b"hev1" => Coding::Hevc,
        b"vp08" => Coding::Vp8,
        b"vp09" => Coding::Vp9,
        b"av01" => Coding::Av1,
        b"jpeg" => Coding::Mjpeg,
        b"apco" | b"apcs" | b"apcn" | b"apch" | b"ap4h" | b"ap4x" => Coding::ProRes,
        b"mp4v" => match object_type(find(extensions, "esds")?)? {
            0x20 => Coding::Mpeg4,
            0x6c => Coding::Mjpeg,
            other => return Err(unsupported(format!("its codec is MPEG object type {other:#x}"))),
        },
        b"encv" => return Err(Error::unsupported("the video is encrypted")),
        _ => return Err(unsupported(format!("its codec is \"{}\"", name.escape_ascii()))),
    })
}

/// The first byte of the decoder's descriptor, inside the stream's.
fn object_type(descriptors: &[u8]) -> Result<u64> {
    let mut fields = full(descriptors)?.fields;
    for fixed in [3, 0] {
        fields.take(1)?;
        while fields.uint(1)? >= 0x80 {}
        fields.take(fixed)?;
    }
    fields.uint(1)
}

fn edits(list: &[u8], scale: u64, movie_scale: u64) -> Result<Vec<Range<i64>>> {
    let Full { wide, mut fields, .. } = full(list)?;
    let (mut edits, movie_scale) = (Vec::new(), u128::from(movie_scale.max(1)));
    for _ in 0..fields.uint(4)? {
        let (duration, start, _speed) = (fields.uint(wide)?, fields.int(wide)?, fields.uint(4)?);
        let ticks = (u128::from(duration) * u128::from(scale) + movie_scale / 2) / movie_scale;
        let ticks = i64::try_from(ticks).ok().filter(|_| duration > 0).unwrap_or(i64::MAX);
        // A start of -1 is a pause.
        edits.extend((start >= 0).then(|| start..start.saturating_add(ticks)));
    }
    Ok(edits)
}

/// The packets found so far, and the decoding time of the next.
struct Samples<'a> {
    file: &'a [u8],
    entries: Vec<Entry>,
    time: i64,
    last_duration: u64,
}

impl Samples<'_> {
    /// `delay` is signed whatever its box's version says, as muxers write it.
    fn push(&mut self, offset: u64, size: u64, duration: u64, delay: u64, key: bool) {
        let time = self.time.saturating_add((delay as i32).into());
        self.entries.push(Entry { offset, size, time, key });
        self.time = self.time.saturating_add(duration as i64);
        self.last_duration = duration;
    }

    fn read_tables(&mut self, tables: &[u8]) -> Result<()> {
        let mut sizes = full(find(tables, "stsz")?)?.fields;
        let (fixed_size, count) = (sizes.uint(4)?, sizes.uint(4)?);
        check_count(count, self.file)?;
        let chunks: Vec<[u64; 1]> = match find(tables, "co64") {
            Ok(wide) => table(wide, 8)?,
            Err(_) => table(find(tables, "stco")?, 4)?,
        };
        let mut layouts = table::<3>(find(tables, "stsc")?, 4)?.into_iter().peekable();
        let mut durations = expand(table(find(tables, "stts")?, 4)?);
        let delays = find(tables, "ctts").map_or(Ok(Vec::new()), |delays| table(delays, 4))?;
        let keys = find(tables, "stss").map_or(Ok(Vec::new()), |keys| table::<1>(keys, 4))?;
        let (mut delays, mut in_chunk) = (expand(delays), 0);

        for (chunk, [mut offset]) in (1..).zip(chunks) {
            while let Some([_, samples, _]) = layouts.next_if(|&[first, ..]| first <= chunk) {
                in_chunk = samples;
            }
            for _ in 0..in_chunk.min(count - self.entries.len() as u64) {
                let size = if fixed_size == 0 { sizes.uint(4)? } else { fixed_size };
                let duration = durations.next().unwrap_or(self.last_duration);
                self.push(offset, size, duration, delays.next().unwrap_or(0), keys.is_empty());
                offset = offset.saturating_add(size);
            }
        }
        if self.entries.len() as u64 != count {
            return Err(damaged(format!("its chunks hold fewer than its {count} frames")));
        }
        for [number] in keys {
            if let Some(entry) = self.entries.get_mut((number as usize).wrapping_sub(1)) {
                entry.key = true;
            }
        }
        Ok(())
    }

    fn read_fragments(&mut self, movie: &[u8], fragments: &[(u64, &[u8])], id: u64) -> Result<()> {
        let mut defaults = HashMap::new();
        for track in named(find(movie, "mvex").unwrap_or_default(), "trex") {
            let mut fields = full(track)?.fields;
            let (id, _description) = (fields.uint(4)?, fields.uint(4)?);
            defaults.insert(id, [fields.uint(4)?, fields.uint(4)?, fields.uint(4)?]);
        }
        let mut claimed = self.entries.len() as u64;
        for &(start, fragment) in fragments {
            // Other tracks are walked too: a track's data may start where the last one's ends.
            let mut offset = start;
            for part in named(fragment, "traf") {
                let mut header = full(find(part, "tfhd")?)?;
                let track = header.fields.uint(4)?;
                let implied = if header.flags & 0x2_0000 != 0 { start } else { offset };
                let base = header.optional(0x1, 8)?.unwrap_or(implied);
                header.optional(0x2, 4)?;
                let [duration, size, flags] = defaults.get(&track).copied().unwrap_or_default();
                let duration = header.optional(0x8, 4)?.unwrap_or(duration);
                let size = header.optional(0x10, 4)?.unwrap_or(size);
                let flags = header.optional(0x20, 4)?.unwrap_or(flags);
                if let (true, Ok(mut time)) = (track == id, find(part, "tfdt").and_then(full)) {
                    self.time = time.fields.uint(time.wide)? as i64;
                }
                offset = base;
                for run in named(part, "trun") {
                    let mut run = full(run)?;
                    let count = run.fields.uint(4)?;
                    claimed += count;
                    check_count(claimed, self.file)?;
                    if let Some(shift) = run.optional(0x1, 4)? {
                        offset = base.saturating_add_signed((shift as i32).into());
                    }
                    let mut first_flags = run.optional(0x4, 4)?;
                    for _ in 0..count {
                        let duration = run.optional(0x100, 4)?.unwrap_or(duration);
                        let size = run.optional(0x200, 4)?.unwrap_or(size);
                        let flags = run.optional(0x400, 4)?.or(first_flags.take()).unwrap_or(flags);
                        let delay = run.optional(0x800, 4)?.unwrap_or(0);
                        if track == id {
                            self.push(offset, size, duration, delay, flags & 0x0101_0000 == 0);
                        }
                        offset = offset.saturating_add(size);
                    }
                }
            }
        }
        Ok(())
    }
}

fn wrap(name: &Name, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&(body.len() as u32 + 8).to_be_bytes(), name, &body[..]].concat()
}

fn words(numbers: impl IntoIterator<Item = u32>) -> Vec<u8> {
    numbers.into_iter().flat_map(u32::to_be_bytes).collect()
}

/// A file of some packets, each with the millisecond at which it is shown, which is never before
/// its place in the list. `edit` limits the milliseconds that are shown.
pub(super) fn write(
    stream: &Stream,
    packets: &[(u32, &[u8])],
    edit: Option<Range<u32>>,
) -> Vec<u8> {
    let count = packets.len() as u32;
    let delays = (0..).zip(packets).flat_map(|(place, (time, _))| [1, time - place]);
    let sizes = packets.iter().map(|(_, bytes)| bytes.len() as u32);
    let tables = [
        wrap(b"stsd", &[&words([0, 1]), &stream.description]),
        wrap(b"stts", &[&words([0, 1, count, 1])]),
        wrap(b"ctts", &[&words([0, count]), &words(delays)]),
        wrap(b"stss", &[&words([0, 1, 1])]),
        wrap(b"stsc", &[&words([0, 1, 1, count, 1])]),
        wrap(b"stsz", &[&words([0, 0, count]), &words(sizes)]),
        wrap(b"stco", &[&words([0, 1, 0])]),
    ];
    let media: [&[u8]; 3] = [
        &wrap(b"mdhd", &[&words([0, 0, 0, 1000, count, 0])]),
        &wrap(b"hdlr", &[&words([0, 0]), b"vide", &[0; 13]]),
        &wrap(b"minf", &[&wrap(b"stbl", &[&tables.concat()])]),
    ];
    let mut file = wrap(b"ftyp", &[b"isom\0\0\0\0isom"]);
    let edit = edit.map(|edit| words([0, 1, edit.end - edit.start, edit.start, 1 << 16]));
    let edits = edit.map(|edit| wrap(b"edts", &[&wrap(b"elst", &[&edit])])).unwrap_or_default();
    let header = wrap(b"mvhd", &[&words([0, 0, 0, 1000, count]), &[0; 80]]);
    file.extend(wrap(b"moov", &[&header, &wrap(b"trak", &[&edits, &wrap(b"mdia", &media)])]));

    // The movie ends with the offset of its one chunk, which follows a header of 16 bytes.
    let end = file.len();
    file[end - 4..].copy_from_slice(&(end as u32 + 16).to_be_bytes());
    let size: usize = packets.iter().map(|(_, bytes)| bytes.len()).sum();
    file.extend(b"\0\0\0\x01mdat");
    file.extend((size as u64 + 16).to_be_bytes());
    packets.iter().for_each(|(_, bytes)| file.extend(*bytes));
    file
}
