//! Video against FFmpeg's decoding of the whole file.

use std::{env, fs, ops::Range, path::Path, process::Command};

use bytes::Bytes;
use cenote_format::{Codec, ErrorKind, Kind, Rate, Tensor};
use cenote_media::{VideoIndex, decode, decode_frames, decode_slice, inspect};
use rand::prelude::*;
use tempfile::TempDir;

use crate::references::{ffmpeg, output, read, real_files};

/// Sixty frames, no two alike.
const SOURCE: &str = "-f lavfi -i testsrc2=s=66x50:r=30000/1001:d=2";
const SOUND: &str = "-f lavfi -i sine=d=2";
const H264: &str = "-c:v libx264 -g 12 -bf 3 -b_strategy 0 -sc_threshold 0";
const OPEN: &str = "-x264-params open-gop=1:keyint=14:repeat-headers=1";
const HEVC: &str = "-c:v libx265 -preset ultrafast -x265-params log-level=0:keyint=14:bframes=3";

struct Studio(TempDir);

impl Studio {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Runs FFmpeg, whose last argument names the file that it makes.
    fn run(&self, arguments: &str) -> Bytes {
        ffmpeg(self.0.path(), None, arguments);
        read(self.0.path().join(arguments.split_whitespace().last().unwrap()))
    }

    fn encode(&self, arguments: &str) -> Bytes {
        self.run(&format!("{SOURCE} {arguments}"))
    }

    /// Compares the whole video and some clips, among them those around its second key frame.
    /// With `CENOTE_TEST_EVERY_FRAME` set, each frame is also decoded alone, which takes minutes.
    fn check(&self, name: &str, file: &Bytes) -> VideoIndex {
        let path = self.0.path().join("checked");
        fs::write(&path, file).unwrap();
        let index = VideoIndex::new(file).unwrap_or_else(|error| panic!("{name}: {error}"));
        let (last, middle) = (index.frames() - 1, index.frames() / 2);
        let mut clips = vec![0..last + 1, 13.min(last)..15.min(last + 1), middle..last + 1];
        if env::var_os("CENOTE_TEST_EVERY_FRAME").is_some() {
            clips.extend((0..=last).map(|frame| frame..frame + 1));
        }
        let expected = reference(&path, &index, name);
        for frames in clips {
            let same = clip(&index, file, frames.clone()) == part(&expected, frames.clone());
            assert!(same, "{name}: frames {frames:?}");
        }
        index
    }

    fn check_encoding(&self, arguments: &str) -> VideoIndex {
        self.check(arguments, &self.encode(arguments))
    }
}

fn reference(path: &Path, index: &VideoIndex, name: &str) -> Tensor {
    let arguments = "-an -fps_mode passthrough -pix_fmt rgb24 -f rawvideo -";
    let (pixels, form) = (ffmpeg(path.parent().unwrap(), Some(path), arguments), index.form());
    Tensor::new(form.dtype, &form.shape, pixels).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn part(video: &Tensor, frames: Range<usize>) -> Tensor {
    video.slice(&[frames]).unwrap()
}

/// Decodes as a dataset does: from a stored index, and from only the bytes that it asks for.
fn clip(index: &VideoIndex, file: &Bytes, frames: Range<usize>) -> Tensor {
    let stored = VideoIndex::from_bytes(&index.to_bytes()).unwrap();
    assert_eq!(&stored, index);
    let ranges = stored.ranges(frames.clone()).unwrap();
    let parts = ranges.iter().map(|range| file.slice(range.start as usize..range.end as usize));
    decode_frames(&stored, frames, &parts.collect::<Vec<_>>()).unwrap()
}

fn fetched(index: &VideoIndex, frames: Range<usize>) -> u64 {
    index.ranges(frames).unwrap().iter().map(|range| range.end - range.start).sum()
}

/// Overwrites what is `skip` bytes after the name of a box.
fn patch(file: &[u8], name: &[u8], skip: usize, words: &[i32]) -> Bytes {
    let at = file.windows(4).rposition(|window| window == name).unwrap() + 4 + skip;
    let words: Vec<u8> = words.iter().flat_map(|word| word.to_be_bytes()).collect();
    [&file[..at], &words, &file[at + words.len()..]].concat().into()
}

#[test]
#[ignore = "needs CENOTE_TEST_DATA and ffmpeg"]
fn real_videos_match() {
    let mut counts = Vec::new();
    for path in real_files("video") {
        let (file, name) = (read(&path), path.display().to_string());
        let index = VideoIndex::new(&file).unwrap();
        let (count, expected) = (index.frames(), reference(&path, &index, &name));
        for frames in [0..1, 1..40, count / 2..count / 2 + 3, count - 1..count] {
            assert!(clip(&index, &file, frames.clone()) == part(&expected, frames), "{name}");
        }
        assert!(index.to_bytes().len() < 300 + 5 * count, "{name}");
        assert!(count < 1000 || fetched(&index, 600..601) < file.len() as u64 / 4);
        counts.push(count);
    }
    assert_eq!(counts, [63, 1189]);
}

#[test]
#[ignore = "needs ffmpeg"]
fn b_frames_match_in_each_container() {
    let studio = Studio::new();
    for (options, codec) in [
        ("a.mp4", Codec::Mp4),
        ("-movflags negative_cts_offsets+faststart a.mov", Codec::Mov),
        ("-movflags frag_keyframe a.mp4", Codec::Mp4),
        ("-movflags empty_moov+omit_tfhd_offset -frag_duration 250000 a.mp4", Codec::Mp4),
        ("-output_ts_offset 5 a.mkv", Codec::Mkv),
        ("-live 1 a.mkv", Codec::Mkv),
    ] {
        let index =
            studio.check_encoding(&format!("{SOUND} -map 1 -map 0 -c:a aac {H264} {options}"));
        let form = index.form();
        assert_eq!((form.codec, &form.shape[1..]), (codec, &[50, 66, 3][..]), "{options}");
        assert!((form.rate.unwrap().per_second() - 29.97).abs() < 0.4, "{options}: {form:?}");
        assert!(fetched(&index, 30..31) < fetched(&index, 0..60) / 3, "{options}");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn open_groups_and_gradual_refresh_match() {
    let studio = Studio::new();
    let index = studio.check_encoding(&format!("{H264} {OPEN} open.mp4"));
    assert_eq!(index.form().rate, Rate::new(30_000, 1001));
    // Frame 13 follows key frame 14 in the file, and refers to frames before it.
    assert_eq!(index.ranges(13..14).unwrap()[0].start, index.ranges(0..1).unwrap()[0].start);
    assert!(index.ranges(14..15).unwrap()[0].start > index.ranges(0..1).unwrap()[0].end);

    // These clips end while the decoder still holds the key frame.
    let file = read(studio.0.path().join("open.mp4"));
    assert!(clip(&index, &file, 16..17) == part(&clip(&index, &file, 0..17), 16..17));
    let file = studio.run("-ss 0.6 -i open.mp4 -c copy cut.mkv");
    let index = studio.check("a cut at an open group", &file);
    assert!(clip(&index, &file, 2..3) == part(&clip(&index, &file, 0..30), 2..3));
    studio.run("-i cut.mkv -c copy cut.h264");
    studio.check("that cut without times", &studio.run("-i cut.h264 -c copy cut.mp4"));

    studio.check_encoding(&format!("{H264} -x264-params intra-refresh=1 a.mkv"));
    studio.check_encoding(&format!("{HEVC} hevc.mp4"));
    studio.check("a cut of HEVC", &studio.run("-ss 0.6 -i hevc.mp4 -c copy cut.mkv"));
}

#[test]
#[ignore = "needs ffmpeg"]
fn edits_and_uneven_times_match() {
    let studio = Studio::new();
    let uneven = format!("-vf setpts=(N+N*N/9)/30/TB -fps_mode passthrough {H264}");
    for name in ["a.mp4", "a.mkv"] {
        assert_eq!(studio.check_encoding(&format!("{uneven} {name}")).frames(), 60);
    }

    let whole = studio.encode(&format!("{H264} -movie_timescale 1000 whole.mp4"));
    let cut = studio.run("-ss 0.55 -i whole.mp4 -t 1 -c copy cut.mp4");
    assert!(studio.check("a cut between key frames", &cut).frames() < 40);
    let short = patch(&whole, b"elst", 8, &[700]);
    assert_eq!(studio.check("an edit that ends early", &short).frames(), 21);

    // A late start gives a list of two edits, the first of them a pause.
    let late =
        studio.run("-i whole.mp4 -c copy -output_ts_offset 3 -movie_timescale 1000 late.mp4");
    assert_eq!(studio.check("a late start", &late).frames(), 60);
    let swapped = patch(&late, b"elst", 8, &[500, 32 * 1001, 1 << 16, 600, 7 * 1001, 1 << 16]);
    assert_eq!(studio.check("two edits", &swapped).frames(), 15 + 18);
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_raw_stream_copied_without_times_matches() {
    let studio = Studio::new();
    for (options, raw) in
        [(format!("{H264} {OPEN}"), "a.h264"), (H264.into(), "b.h264"), (HEVC.into(), "a.hevc")]
    {
        studio.encode(&format!("{options} {raw}"));
        studio.check(raw, &studio.run(&format!("-i {raw} -c copy a.mp4")));
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn every_rotation_and_mirror_matches() {
    let studio = Studio::new();
    let file = studio.encode(&format!("{H264} -frames:v 4 -pix_fmt yuv422p a.mp4"));
    for (matrix, rotation) in [
        ([0, 1, -1, 0], 90),
        ([0, 1, 1, 0], 90),
        ([-1, 0, 0, -1], 180),
        ([-1, 0, 0, 1], 180),
        ([0, -1, 1, 0], 270),
        ([0, -1, -1, 0], 270),
        ([1, 0, 0, -1], 0),
    ] {
        let [a, b, c, d] = matrix.map(|cell| cell << 16);
        let (file, path) =
            (patch(&file, b"tkhd", 40, &[a, b, 0, c, d]), studio.0.path().join("b.mp4"));
        fs::write(&path, &file).unwrap();
        let media = inspect(Kind::Video, file.clone()).unwrap();
        let size = if rotation % 180 == 0 { [50, 66] } else { [66, 50] };
        assert_eq!((media.form().rotation, &media.form().shape[1..3]), (rotation, &size[..]));
        let expected = reference(&path, &VideoIndex::new(&file).unwrap(), "turned");
        assert!(decode(Kind::Video, &media).unwrap() == expected, "{matrix:?}");
    }
    let tilted = patch(&file, b"tkhd", 40, &[1 << 16, 1 << 16, 0, -1 << 16, 1 << 16]);
    assert!(VideoIndex::new(&tilted).unwrap_err().to_string().contains("45 degrees"));
}

#[test]
#[ignore = "needs ffmpeg"]
fn other_codecs_and_colours_match() {
    let studio = Studio::new();
    let colours = "-colorspace bt709 -color_range pc";
    for options in [
        format!("{H264} -pix_fmt yuv420p10le -flags +ildct -vf pad=66:52 {colours} a.mp4"),
        format!("-vf scale=65:49 -c:v libvpx-vp9 -cpu-used 5 -g 14 {colours} a.webm"),
        format!("-c:v mpeg4 -g 14 -bf 2 {colours} -movflags write_colr a.mp4"),
        format!("-c:v mpeg4 -g 14 -bf 2 {colours} a.mkv"),
        "-c:v libaom-av1 -cpu-used 8 -g 14 -frames:v 30 a.mp4".into(),
        "-c:v mjpeg a.mp4".into(),
        "-c:v prores a.mov".into(),
    ] {
        studio.check_encoding(&options);
    }
    // Two passes make VP8 store frames that are only referred to, in packets of their own.
    let vp8 = "-c:v libvpx -auto-alt-ref 1 -lag-in-frames 16 -g 30 -b:v 40k";
    studio.encode(&format!("{vp8} -pass 1 a.webm"));
    let index = studio.check_encoding(&format!("{vp8} -pass 2 a.webm"));
    assert_eq!((index.form().codec, index.frames()), (Codec::Webm, 60));
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_change_of_size_midway_is_scaled_as_ffmpeg_scales_it() {
    let studio = Studio::new();
    studio.encode(&format!("{H264} -frames:v 20 a.mp4"));
    studio.encode(&format!("{H264} -vf scale=96:64 b.mp4"));
    fs::write(studio.0.path().join("list"), "file a.mp4\nfile b.mp4\n").unwrap();
    let index = studio.check("two sizes", &studio.run("-f concat -i list -c copy c.mkv"));
    assert_eq!(index.form().shape[..], [80, 50, 66, 3]);
}

#[test]
#[ignore = "needs ffmpeg"]
fn bad_files_and_requests_are_refused_with_their_cause() {
    let studio = Studio::new();
    let refusal = |file: Bytes| inspect(Kind::Video, file).unwrap_err().to_string();
    for name in ["a.mp4", "-movflags faststart a.mp4", "-movflags empty_moov a.mp4", "a.mkv"] {
        let file = studio.encode(&format!("{H264} {name}"));
        assert!(refusal(file.slice(..file.len() * 2 / 3)).contains("truncated"), "{name}");
    }
    assert!(refusal(studio.encode("a.avi")).contains("an AVI file"));
    assert!(refusal(studio.encode("-c:v ffv1 a.mkv")).contains("its codec is"));
    assert!(refusal(studio.run(&format!("{SOUND} a.mp4"))).contains("no video track"));
    assert!(refusal(Bytes::from("<html></html>")).contains("not an MP4"));

    // A download that reserved its space and stopped.
    let file = studio.encode(&format!("{H264} -movflags faststart a.mp4"));
    let mut unfinished = file.to_vec();
    unfinished[file.len() / 2..].fill(0);
    assert!(refusal(unfinished.into()).contains("damaged"));

    let (index, media) = (VideoIndex::new(&file).unwrap(), inspect(Kind::Video, file).unwrap());
    assert_eq!(index.ranges(59..61).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(decode_frames(&index, 0..1, &[]).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(decode_frames(&index, 7..7, &[]).unwrap().shape(), [0, 50, 66, 3]);
    let zeros = [Bytes::from(vec![0; fetched(&index, 0..9) as usize])];
    assert_eq!(decode_frames(&index, 0..9, &zeros).unwrap_err().kind(), ErrorKind::Corrupt);

    let region = [20..23, 5..9, 10..30];
    let expected = decode(Kind::Video, &media).unwrap().slice(&region).unwrap();
    assert_eq!(decode_slice(Kind::Video, &media, &region).unwrap(), expected);
}

#[test]
#[ignore = "needs ffmpeg"]
fn the_limit_is_on_the_clip_and_only_decoding_needs_ffmpeg() {
    const FILE: &str = "CENOTE_TEST_CLIP";
    if let Some(path) = env::var_os(FILE) {
        let media = inspect(Kind::Video, read(path)).unwrap();
        let whole = decode(Kind::Video, &media).unwrap_err().to_string();
        assert!(whole.contains("CENOTE_MAX_DECODED_BYTES"), "{whole}");
        let few = decode_slice(Kind::Video, &media, &[0..2, 0..1]).unwrap_err().to_string();
        assert!(few.contains("install FFmpeg") && few.contains("CENOTE_FFMPEG"), "{few}");
        return;
    }
    // The settings are the process's, so this test runs again in one of its own.
    let studio = Studio::new();
    studio.encode("a.mp4");
    let report = output(
        Command::new(env::current_exe().unwrap())
            .args(["--ignored", "the_limit_is_on_the_clip"])
            .env(FILE, studio.0.path().join("a.mp4"))
            .env("CENOTE_FFMPEG", studio.0.path().join("absent"))
            .env("CENOTE_MAX_DECODED_BYTES", "50KB"),
    );
    assert!(String::from_utf8_lossy(&report).contains("1 passed"));
}

#[test]
#[ignore = "needs ffmpeg"]
fn damaged_files_and_indexes_never_panic() {
    let (studio, mut random) = (Studio::new(), StdRng::seed_from_u64(5));
    let mut decodings = 0;
    for options in ["a.mp4", "-movflags empty_moov -frag_duration 99000 a.mp4", "a.mkv", "a.webm"] {
        let file = studio.encode(&format!("-frames:v 8 -s 16x16 {options}"));
        let stored = VideoIndex::new(&file).unwrap().to_bytes();
        for round in 0..3000 {
            let (file, stored) = (
                crate::damage::harm(&file, &mut random),
                crate::damage::harm(&stored, &mut random),
            );
            if let Ok(index) = VideoIndex::new(&file) {
                assert_eq!(VideoIndex::from_bytes(&index.to_bytes()).as_ref().ok(), Some(&index));
                let ranges = index.ranges(0..index.frames()).unwrap();
                assert!(ranges.iter().all(|range| range.end <= file.len() as u64));
                if round % 300 == 0 {
                    _ = decode(Kind::Video, &inspect(Kind::Video, file).unwrap());
                    decodings += 1;
                }
            }
            if let Ok(index) = VideoIndex::from_bytes(&stored) {
                index.ranges(0..index.frames()).unwrap();
            }
        }
    }
    assert!(decodings > 4);
}
