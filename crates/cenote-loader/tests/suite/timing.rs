//! Video clips and audio windows, against a simple model and against FFmpeg.

use std::{env, fs, path::Path, process::Command};

use cenote_format::{Column, Kind, Tensor, Value};
use cenote_loader::Collate;

use crate::sources::{column, distance, failure, first, numbers, output, steps};

fn ffmpeg(folder: &Path, arguments: &str) -> Vec<u8> {
    let mut command = Command::new(env::var_os("CENOTE_FFMPEG").unwrap_or("ffmpeg".into()));
    command.current_dir(folder).args(["-nostdin", "-y", "-loglevel", "error"]);
    output(command.args(arguments.split_whitespace()))
}

fn file(kind: Kind, path: &Path) -> Value {
    cenote_media::inspect(kind, fs::read(path).unwrap().into()).unwrap().into()
}

/// Each frame is one pixel that holds its number.
fn counting(frames: u8) -> Value {
    let pixels = (0..frames).flat_map(|frame| [frame; 3]).collect();
    Tensor::from_vec([frames.into(), 1, 1, 3], pixels).unwrap().into()
}

fn wav(rate: u32, channels: usize, samples: Vec<i16>) -> Value {
    let sound = Tensor::from_vec([samples.len() / channels, channels], samples).unwrap();
    cenote_media::encode_wav(&sound, rate).unwrap().into()
}

#[test]
fn clips_are_strided_centred_or_random_and_a_short_video_repeats_its_end() {
    let frames = |lengths: &[u8], chain| {
        let videos = column(Column::new("x", Kind::Video), lengths.iter().copied().map(counting));
        let batch = first(videos.transform("x", steps(chain)));
        Vec::from_iter(batch.array("x").unwrap().data().iter().step_by(3).copied())
    };
    assert_eq!(frames(&[20, 7, 5, 1], "clip:3x3"), [6, 9, 12, 0, 3, 6, 0, 3, 4, 0, 0, 0]);
    let random = frames(&[6; 40], "random-clip:2x3");
    assert!(random.chunks(2).all(|clip| clip[1] == clip[0] + 3));
    assert!((0..3).all(|start| random.chunks(2).any(|clip| clip[0] == start)));

    let uneven = column(Column::new("x", Kind::Video), [counting(2), counting(3)]);
    let uneven = uneven.transform("x", steps("flip")).collate("x", Collate::Stack);
    assert!(failure(uneven).contains("add a transform such as clip:16"));
}

#[test]
fn windows_are_floats_from_the_middle_and_end_in_silence() {
    let ramp = |len: i16| wav(8000, 2, (0..len).flat_map(|at| [at * 1024, at * 3072]).collect());
    let sounds = column(Column::new("x", Kind::Audio), [ramp(7), ramp(2)]);
    let batch = first(sounds.clone().transform("x", steps("mono,window:3")));
    assert_eq!(batch.array("x").unwrap().shape(), [2, 3, 1]);
    assert_eq!(numbers(&batch, "x"), [2.0, 3.0, 4.0, 0.0, 1.0, 0.0].map(|at| at / 16.0));

    let padded = sounds.transform("x", steps("resample:16000,channels-first"));
    let batch = first(padded.collate("x", Collate::Pad(0.0)));
    assert_eq!(batch.array("x").unwrap().shape(), [2, 2, 14]);
    assert_eq!(batch.lengths("x").unwrap(), [14, 4]);
}

#[test]
fn audio_of_several_rates_or_channels_is_refused_with_what_to_add() {
    let sounds = |second: Value, chain| {
        let sounds = [wav(8000, 1, vec![0; 8]), second];
        column(Column::new("x", Kind::Audio), sounds).transform("x", steps(chain))
    };
    let cases = [
        (sounds(wav(44_100, 1, vec![0; 8]), "window:4"), "add a transform such as resample:8000"),
        (sounds(wav(8000, 2, vec![0; 8]), "window:4"), "add the transform mono"),
        (sounds(vec![0f32; 8].into(), "resample:8000,window:4"), "an array has no sample rate"),
        (sounds(Value::Null, "window:4,resample:8000"), "put resample:8000 before window:4"),
    ];
    for (builder, expected) in cases {
        let message = failure(builder);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_clip_has_ffmpegs_frames_and_reads_little_else() {
    let folder = tempfile::tempdir().unwrap();
    let source = "-f lavfi -i testsrc2=s=96x64:r=30:d=10,noise=alls=30:allf=t";
    ffmpeg(
        folder.path(),
        &format!("{source} -c:v libx264 -preset veryfast -crf 8 -g 12 -bf 2 a.mp4"),
    );
    let all = ffmpeg(folder.path(), "-i a.mp4 -pix_fmt rgb24 -f rawvideo -");
    let (frames, video) =
        (Vec::from_iter(all.chunks(96 * 64 * 3)), file(Kind::Video, &folder.path().join("a.mp4")));

    let videos = column(Column::new("x", Kind::Video), vec![video.clone(); 3]);
    let loader = videos.transform("x", steps("random-clip:4x3")).build().unwrap();
    let mut epoch = loader.epoch(0);
    let batch = epoch.next().unwrap().unwrap();
    assert_eq!(batch.array("x").unwrap().shape(), [3, 4, 64, 96, 3]);
    let starts = batch.array("x").unwrap().data().chunks(4 * frames[0].len()).map(|clip| {
        let is_at = |&start: &usize| clip == [0, 3, 6, 9].map(|at| frames[start + at]).concat();
        (0..291).find(is_at).unwrap()
    });
    let starts: Vec<_> = starts.collect();
    assert!(starts[0] != starts[1] && starts[1] != starts[2], "{starts:?}");
    let read = epoch.stats().store.bytes_read as usize;
    assert!(read < 3 * video.size() / 5, "{read} of 3 × {}", video.size());
}

#[test]
#[ignore = "needs ffmpeg"]
fn resampled_windows_match_ffmpeg() {
    let folder = tempfile::tempdir().unwrap();
    for (name, rate) in [("a.flac", 44_100), ("b.mp3", 48_000), ("c.wav", 11_025)] {
        let sweeps = "0.4*sin(2*PI*(200+700*t)*t)|0.4*sin(2*PI*(3000-600*t)*t)";
        ffmpeg(folder.path(), &format!("-f lavfi -i aevalsrc={sweeps}:s={rate}:d=2 {name}"));
        let whole = ffmpeg(folder.path(), &format!("-i {name} -ar 16000 -f f64le -"));
        let whole: Vec<f64> = whole.as_chunks().0.iter().map(|&x| f64::from_le_bytes(x)).collect();

        let sounds =
            column(Column::new("x", Kind::Audio), [file(Kind::Audio, &folder.path().join(name))]);
        let batch = first(sounds.transform("x", steps("resample:16000,window:8000")));
        let difference = distance(&numbers(&batch, "x"), &whole[2 * 12_000..2 * 20_000]);
        assert!(difference < 0.005, "{name}: {difference}");
    }
}
