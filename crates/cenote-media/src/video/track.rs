//! What a demuxer finds, and how that becomes an index.

use std::ops::Range;

use cenote_format::{Codec, Context, Error, Rate, Result};

use super::{
    bitstream::{Coding, Picture, Scanner},
    damaged,
    index::{Packet, Stream, VideoIndex},
    unsupported,
};
use crate::{cursor::truncated, guard};

/// Each run of an edit list costs a search of the packets, and a process to decode it.
const MAX_RUNS: usize = 1024;

/// A packet as its container describes it.
pub(super) struct Entry {
    pub(super) offset: u64,
    pub(super) size: u64,
    /// When it is shown, in ticks.
    pub(super) time: i64,
    pub(super) key: bool,
}

/// The video track of a file.
pub(super) struct Track {
    pub(super) container: Codec,
    pub(super) coding: Coding,
    /// The container's own description of the codec, which FFmpeg gets unchanged.
    pub(super) description: Vec<u8>,
    /// The `avcC` or `hvcC` record inside it.
    pub(super) record: Vec<u8>,
    pub(super) width: u64,
    pub(super) height: u64,
    /// The linear part of the display matrix, row by row.
    pub(super) matrix: [f64; 4],
    /// In decoding order.
    pub(super) entries: Vec<Entry>,
    /// The spans of time that are shown, in turn. Without any, everything is.
    pub(super) edits: Vec<Range<i64>>,
    pub(super) ticks_per_second: f64,
    /// The length of a frame in ticks, if the container states one.
    pub(super) frame_ticks: Option<f64>,
}

/// Refuses a table of packets that the file cannot hold, or that passes the size limit.
pub(super) fn check_count(count: u64, file: &[u8]) -> Result<()> {
    if count > file.len() as u64 || count > u64::from(u32::MAX / 4) {
        return Err(damaged(format!("it claims {count} frames")));
    }
    guard::check_bytes(count as usize * size_of::<Entry>(), "its table of frames")
}

impl Track {
    pub(super) fn index(mut self, file: &[u8]) -> Result<VideoIndex> {
        let mut scanner = Scanner::new(self.coding, &self.record)?;
        let (width, height) = scanner.size().unwrap_or((self.width, self.height));
        if !(1..=0xffff).contains(&width) || !(1..=0xffff).contains(&height) {
            return Err(damaged(format!("its frames are {width}×{height} pixels")));
        }
        guard::check_bytes(
            (width * height * 3) as usize,
            format_args!("a frame of {width}×{height}"),
        )?;
        check_count(self.entries.len() as u64, file)?;

        // Packets never share bytes. Checking that keeps the scan linear in the file's size.
        let mut unclaimed = file.len() as u64;
        let mut pictures = Vec::with_capacity(self.entries.len());
        self.entries.retain(|entry| entry.size > 0);
        for (number, entry) in self.entries.iter().enumerate() {
            unclaimed = unclaimed.checked_sub(entry.size).ok_or_else(truncated)?;
            let end = entry.offset.saturating_add(entry.size);
            let bytes = file.get(entry.offset as usize..end as usize).ok_or_else(truncated)?;
            pictures.push(scanner.scan(bytes).within(|| format!("packet {number}"))?);
        }

        // A decoder gives nothing before the first key frame, nor for frames that lean on those.
        let first = (self.entries.iter().zip(&pictures))
            .position(|(entry, picture)| {
                picture.shown && (picture.closed || entry.key && !picture.predicted)
            })
            .ok_or_else(|| Error::invalid("the video has no key frame, so no frame to show"))?;
        let (entries, pictures) = (&self.entries[first..], &mut pictures[first..]);
        let reordered = !entries.is_sorted_by_key(|entry| entry.time);
        if !pictures[0].closed {
            let leading = entries.iter().zip(pictures.iter_mut()).skip(1);
            let leads = |(entry, picture): &(&Entry, &mut Picture)| {
                if reordered { entry.time < entries[0].time } else { picture.may_look_back }
            };
            for (_, picture) in leading.take_while(leads) {
                picture.shown &= !picture.may_look_back;
            }
        }

        // Copying a raw stream into a container stamps its packets in decoding order.
        let counted = !reordered && pictures.iter().any(|picture| picture.may_be_reordered);
        let mut packets = packets(entries, pictures, counted);
        let mut by_time: Vec<usize> = (0..entries.len()).collect();
        by_time.sort_by_key(|&at| entries[at].time);
        let mut times = Vec::with_capacity(entries.len());
        for at in by_time {
            packets[at].order = times.len() as u32;
            times.extend(packets[at].shown.then_some(entries[at].time));
        }

        let runs = self.runs(&times);
        if runs.len() > MAX_RUNS {
            return Err(unsupported(format!("the video has over {MAX_RUNS} cuts")));
        }
        let shown = runs.first().ok_or_else(|| Error::invalid("the video shows no frame"))?;
        let rate = self.rate(&times[shown.start as usize..shown.end as usize]);
        let (rotation, mirrored) = orientation(self.matrix)?;
        let stream = Stream {
            container: self.container,
            coding: self.coding,
            description: self.description,
            width: width as u16,
            height: height as u16,
            rotation,
            mirrored,
            rate,
            counted,
        };
        Ok(VideoIndex { stream, packets, runs })
    }

    /// The places in `times` that the edits show.
    fn runs(&self, times: &[i64]) -> Vec<Range<u32>> {
        let place = |time: i64| times.partition_point(|&earlier| earlier < time) as u32;
        let mut runs: Vec<Range<u32>> = Vec::new();
        for edit in &self.edits {
            let run = place(edit.start)..place(edit.end);
            match runs.last_mut() {
                _ if run.is_empty() => {}
                Some(last) if last.end == run.start => last.end = run.end,
                _ => runs.push(run),
            }
        }
        runs.extend(self.edits.is_empty().then_some(0..times.len() as u32));
        runs
    }

    /// The mean rate, or the stated one where only the rounding of times tells them apart.
    fn rate(&self, times: &[i64]) -> Option<Rate> {
        let steps = (times.len() - 1) as f64;
        let span = *times.last()? as f64 - *times.first()? as f64;
        let stated = self.frame_ticks.filter(|ticks| (ticks * steps - span).abs() <= 1.5);
        nearest_rate(self.ticks_per_second / stated.unwrap_or(span / steps))
    }
}

fn packets(entries: &[Entry], pictures: &[Picture], counted: bool) -> Vec<Packet> {
    let packet = |(at, (entry, picture)): (usize, (&Entry, &Picture))| {
        // Frames can be counted only from a key frame that no later packet looks behind.
        let open = !picture.closed && pictures.get(at + 1).is_some_and(|next| next.may_look_back);
        let key = at == 0 || (entry.key && picture.shown && picture.start && !(counted && open));
        Packet { offset: entry.offset, size: entry.size, order: 0, key, shown: picture.shown }
    };
    entries.iter().zip(pictures).enumerate().map(packet).collect()
}

/// The last convergent of `rate` with a denominator up to 1001, which keeps 30000/1001.
fn nearest_rate(rate: f64) -> Option<Rate> {
    if !(1e-6..1e6).contains(&rate) {
        return None;
    }
    let (mut before, mut best, mut rest) = ((0.0, 1.0), (1.0, 0.0), rate);
    loop {
        let whole = rest.floor();
        let next = (whole * best.0 + before.0, whole * best.1 + before.1);
        if next.1 > 1001.0 && best.0 > 0.0 {
            return Rate::new(best.0 as u32, best.1 as u32);
        }
        (before, best, rest) = (best, next, 1.0 / (rest - whole));
    }
}

/// The clockwise degrees of a display matrix, and whether it mirrors.
fn orientation([a, b, c, d]: [f64; 4]) -> Result<(u16, bool)> {
    let degrees = (b / b.hypot(d)).atan2(a / a.hypot(c)).to_degrees().round();
    match degrees.rem_euclid(360.0) {
        degrees if degrees.is_nan() => Ok((0, false)),
        degrees if degrees % 90.0 == 0.0 => Ok((degrees as u16, a * d < b * c)),
        degrees => Err(unsupported(format!("the video is turned by {degrees} degrees"))),
    }
}
