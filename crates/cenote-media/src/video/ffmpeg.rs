//! Decoding packets with the `ffmpeg` program.
//!
//! The packets that a clip needs are wrapped in a small file of their own container, with the
//! original description of their codec, so FFmpeg decodes them as it would the whole file. Their
//! times are replaced by their order, which lets a filter pick frames exactly. FFmpeg may open
//! nothing but its pipes, and use one demuxer and one codec.

use std::{
    env,
    ffi::OsString,
    io::{self, BufRead, BufReader, Read, Write},
    ops::Range,
    process::{Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use bytes::Bytes;
use cenote_format::{Codec, Context, DType, Error, Result, Tensor};

use super::{
    bitstream::Coding,
    index::{Pass, Stream, VideoIndex},
    matroska, mp4,
};
use crate::guard;

/// FFmpeg before 5.1 calls `-fps_mode` `-vsync`.
static NEEDS_VSYNC: AtomicBool = AtomicBool::new(false);

/// Decodes some frames of a video, as frames × height × width × 3 bytes of RGB.
///
/// `parts` holds the bytes of each of [`index.ranges(frames)`](VideoIndex::ranges). This blocks
/// while it runs the program that `CENOTE_FFMPEG` names, or else the `ffmpeg` on the `PATH`.
pub fn decode_frames(index: &VideoIndex, frames: Range<usize>, parts: &[Bytes]) -> Result<Tensor> {
    let ranges = index.ranges(frames.clone())?;
    let sizes = ranges.iter().map(|range| range.end - range.start);
    if !sizes.eq(parts.iter().map(|part| part.len() as u64)) {
        return Err(Error::invalid(format!("frames {frames:?} need the bytes {ranges:?}")));
    }
    let mut form = index.form();
    form.shape[0] = frames.len();
    guard::check_bytes(form.decoded_size(), format_args!("the clip {form}"))?;

    let mut pixels = Vec::with_capacity(form.decoded_size());
    for pass in index.passes(frames.clone())? {
        let bytes = pass.packets.iter().map(|packet| {
            let part = ranges.partition_point(|range| range.start <= packet.offset) - 1;
            &parts[part][(packet.offset - ranges[part].start) as usize..][..packet.size as usize]
        });
        let is_start = pass.packets[0] == index.packets[0];
        let job = Job::new(&index.stream, &pass, bytes, (form.shape[2], form.shape[1]), is_start);
        job.run(&mut pixels).within(|| format!("frames {frames:?}"))?;
    }
    Tensor::new(DType::U8, form.shape, pixels)
}

/// One run of FFmpeg.
struct Job {
    coding: Coding,
    format: &'static str,
    input: Vec<u8>,
    filters: String,
    /// Whether the filters tell which frames are sound, so that the decoder need not.
    shows_all: bool,
    /// The width and height of the frames that it must give.
    size: (usize, usize),
    count: usize,
}

impl Job {
    fn new<'a>(
        stream: &Stream,
        pass: &Pass<'_>,
        bytes: impl Iterator<Item = &'a [u8]>,
        size: (usize, usize),
        is_start: bool,
    ) -> Self {
        // Shown frames get odd times, so one that a decoder gives unasked is never picked.
        let least = pass.packets.iter().map(|packet| packet.order).min().unwrap_or(0);
        let time = |order: u32| 2 * (order - least + pass.packets.len() as u32 / 2 + 1);
        let times = pass.packets.iter().map(|packet| time(packet.order) + u32::from(packet.shown));
        let packets: Vec<_> = times.zip(bytes).collect();
        // Where frames are counted, only FFmpeg can tell which belong to the packets that are cut.
        let uncut = pass.run.start.max(least)..pass.run.end;
        let edit = stream.counted.then(|| time(uncut.start)..time(uncut.end));
        let (format, input) = match stream.container {
            Codec::Mkv | Codec::Webm => ("matroska", matroska::write(stream, &packets)),
            _ => ("mov", mp4::write(stream, &packets, edit)),
        };

        let Range { start, end } = pass.orders;
        let mut filters = if stream.counted {
            format!("select='between(n,{},{})'", start - uncut.start, end - 1 - uncut.start)
        } else {
            format!("select='between(pts,{},{})*mod(pts,2)'", time(start), time(end))
        };
        // The filters that FFmpeg itself inserts, at the same place: before the change to RGB.
        filters += match (stream.rotation, stream.mirrored) {
            (90, false) => ",transpose=clock",
            (90, true) => ",transpose=cclock_flip",
            (180, false) => ",hflip,vflip",
            (180, true) => ",hflip",
            (270, false) => ",transpose=cclock",
            (270, true) => ",transpose=clock_flip",
            (_, true) => ",vflip",
            (_, false) => "",
        };
        // FFmpeg scales every frame to the size of the first that it sees.
        if !is_start {
            filters += &format!(",scale={}:{}:flags=bicubic", size.0, size.1);
        }
        let (count, shows_all) = (pass.orders.len(), !(stream.counted && is_start));
        Self { coding: stream.coding, format, input, filters, shows_all, size, count }
    }

    fn command(&self, program: &OsString, needs_vsync: bool) -> Command {
        let mut command = Command::new(program);
        command.args(["-nostdin", "-hide_banner", "-loglevel", "error", "-copyts"]);
        command.args(["-protocol_whitelist", "pipe", "-codec_whitelist", self.coding.decoders()]);
        if self.coding == Coding::H264 {
            // Otherwise the decoder guesses how far frames are reordered, and drops one if wrong.
            command.args(["-strict", "strict"]);
            // It also holds back the frames just after an open group's key if the input ends there.
            command.args(["-flags2", if self.shows_all { "+showall" } else { "-showall" }]);
        }
        command.args(["-probesize", "32", "-noautorotate", "-f", self.format, "-i", "pipe:0"]);
        command.args(["-vf", &self.filters]);
        command.args([if needs_vsync { "-vsync" } else { "-fps_mode" }, "passthrough"]);
        // PPM is raw RGB behind a header, which lets each frame's size be checked.
        command.args(["-pix_fmt", "rgb24", "-c:v", "ppm", "-f", "image2pipe", "pipe:1"]);
        command.env_remove("FFREPORT");
        command
    }

    fn run(&self, pixels: &mut Vec<u8>) -> Result<()> {
        let program = env::var_os("CENOTE_FFMPEG").filter(|program| !program.is_empty());
        let program = program.unwrap_or_else(|| "ffmpeg".into());
        let needs_vsync = NEEDS_VSYNC.load(Ordering::Relaxed);

        // Keeping the input's reading end open here means that no write can raise SIGPIPE.
        let ((mut unread, mut input), (output, output_end)) = (io::pipe()?, io::pipe()?);
        let (mut messages, messages_end) = io::pipe()?;
        let child = (self.command(&program, needs_vsync))
            .stdin(Stdio::from(unread.try_clone()?))
            .stdout(output_end)
            .stderr(messages_end)
            .spawn();
        let mut child = child.map_err(|error| {
            let message = format!(
                "decoding video needs FFmpeg, and {program:?} could not be run ({error}); install \
                 FFmpeg, or set CENOTE_FFMPEG to the path of its `ffmpeg` program"
            );
            Error::unsupported(message).with_source(error)
        })?;

        let (frames, status, said) = thread::scope(|scope| {
            scope.spawn(move || input.write_all(&self.input));
            let listener = scope.spawn(move || {
                let mut said = Vec::new();
                _ = messages.by_ref().take(2048).read_to_end(&mut said);
                _ = io::copy(&mut messages, &mut io::sink());
                said
            });
            let frames = self.read_frames(BufReader::new(output), pixels);
            if frames.is_err() {
                _ = child.kill();
            }
            let status = child.wait();
            _ = io::copy(&mut unread, &mut io::sink());
            (frames, status, listener.join().unwrap_or_default())
        });

        let (frames, status, said) = (frames?, status?, String::from_utf8_lossy(&said));
        if status.success() && frames == self.count {
            return Ok(());
        }
        if !needs_vsync && frames == 0 && said.contains("Unrecognized option 'fps_mode'") {
            NEEDS_VSYNC.store(true, Ordering::Relaxed);
            return self.run(pixels);
        }
        let said: Vec<&str> = said.lines().take(3).collect();
        Err(Error::corrupt(format!(
            "FFmpeg gave {frames} of {} frames ({status}), so the video is damaged or {program:?} \
             lacks the decoder {}; it said {said:?}",
            self.count,
            self.coding.decoders(),
        )))
    }

    fn read_frames(&self, mut output: impl BufRead, pixels: &mut Vec<u8>) -> Result<usize> {
        let (width, height) = self.size;
        let (expected, size) = (format!("P6\n{width} {height}\n255\n"), width * height * 3);
        let mut frames = 0;
        loop {
            let mut header = Vec::new();
            if output.by_ref().take(expected.len() as u64).read_to_end(&mut header)? == 0 {
                return Ok(frames);
            }
            if header != expected.as_bytes() {
                let given = header.split(|&byte| byte == b'\n').nth(1).unwrap_or_default();
                return Err(Error::corrupt(format!(
                    "the file says that its frames are {width}×{height}, and FFmpeg gave {}",
                    given.escape_ascii().to_string().replace(' ', "×")
                )));
            }
            if frames == self.count {
                return Err(Error::corrupt("FFmpeg gave more frames than the file lists"));
            }
            if output.by_ref().take(size as u64).read_to_end(pixels)? < size {
                return Ok(frames);
            }
            frames += 1;
        }
    }
}
