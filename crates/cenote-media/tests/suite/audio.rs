//! Audio against FFmpeg, and slices against the whole.

use std::{fs, path::Path};

use bytes::Bytes;
use cenote_format::{Codec, Column, DType, ErrorKind, Kind, Media, Rate, Tensor, Value};
use cenote_media::{decode, decode_samples, encode_wav, inspect, kind_of_name};
use rand::prelude::*;
use tempfile::TempDir;

use crate::{
    damage,
    references::{ffmpeg, output, python, read, real_files},
};

/// A chirp, noise and clicks, which make encoders switch their block sizes.
const SOURCE: &str = "-f lavfi -i aevalsrc=sin(900*t*t)/3+random(0)/9|random(1)*floor(1.01*sin(40*t))/2:s=44100:d=0.9";

fn make(folder: &TempDir, options: &str) -> Bytes {
    ffmpeg(folder.path(), None, &format!("{SOURCE} {options}"));
    read(folder.path().join(options.split_whitespace().last().unwrap()))
}

fn check(path: &Path, slices: usize) -> Media {
    let name = path.display();
    let media = inspect(Kind::Audio, read(path)).unwrap_or_else(|error| panic!("{name}: {error}"));
    let (whole, form) = (decode(Kind::Audio, &media).unwrap(), media.form());
    let format = match form.dtype {
        DType::U8 => "u8",
        DType::I16 => "s16le",
        DType::I32 => "s32le",
        DType::F32 => "f32le",
        _ => "f64le",
    };
    let expected = ffmpeg(path.parent().unwrap(), Some(path), &format!("-vn -f {format} -"));
    let expected = Tensor::new(form.dtype, &form.shape, expected)
        .unwrap_or_else(|error| panic!("{name}: {error}"));
    let tolerance = match (form.codec, form.dtype) {
        (Codec::Mp3 | Codec::Ogg, DType::F32) => 1e-4,
        // FFmpeg's versions round this encoding differently.
        _ if path.ends_with("ima.wav") => 327.0,
        _ => 0.0,
    };
    if whole != expected {
        let pairs = whole.numbers().zip(expected.numbers());
        let worst = pairs.map(|(a, b)| (a.as_f64() - b.as_f64()).abs()).max_by(f64::total_cmp);
        assert!(worst.unwrap() < tolerance, "{name}: off by {worst:?}");
    }

    let (mut random, count) = (StdRng::seed_from_u64(1), form.shape[0]);
    let starts = (0..slices).map(|_| random.random_range(0..count)).chain([1, count - 1, count]);
    for start in starts {
        let samples = start..count.min(start + 1500);
        let slice = decode_samples(&media, samples.clone()).unwrap();
        assert!(
            slice == whole.slice(&[samples, 0..form.shape[1]]).unwrap(),
            "{name}: from {start}"
        );
    }
    media
}

#[test]
#[ignore = "needs CENOTE_TEST_DATA and ffmpeg"]
fn real_audio_matches() {
    let (files, mut gapless) = (real_files("audio"), Vec::new());
    assert!(files.len() >= 30);
    for path in files {
        assert_eq!(kind_of_name(&path.to_string_lossy()), Some(Kind::Audio));
        let form = check(&path, 3).form().clone();
        match form.codec {
            Codec::Wav => assert_eq!(form.rate, Rate::new(8000, 1)),
            Codec::Mp3 => gapless.push(form.shape[0]),
            _ => {}
        }
    }
    assert_eq!(gapless, [306_717, 117_601]);
}

#[test]
#[ignore = "needs ffmpeg"]
fn every_encoding_matches_and_keeps_its_depth_and_rate() {
    let folder = TempDir::new().unwrap();
    for (options, dtype, rate) in [
        ("-c:a pcm_u8 u8.wav", DType::U8, 44_100),
        ("-c:a pcm_s24le -ac 6 -ar 96000 s24.wav", DType::I32, 96_000),
        ("-c:a pcm_f64le -rf64 always f64.wav", DType::F64, 44_100),
        ("-seekable 0 piped.wav", DType::I16, 44_100),
        ("-c:a pcm_mulaw -ar 8000 mulaw.wav", DType::I16, 8000),
        ("-c:a pcm_alaw -ar 8000 alaw.wav", DType::I16, 8000),
        ("-c:a adpcm_ms ms.wav", DType::I16, 44_100),
        ("-c:a adpcm_ima_wav ima.wav", DType::I16, 44_100),
        ("-sample_fmt s32 s24.flac", DType::I32, 44_100),
        ("-sample_fmt s16 -seekable 0 piped.flac", DType::I16, 44_100),
        ("-sample_fmt s16 -c:a flac flac.ogg", DType::I16, 44_100),
        ("-q:a 2 -write_id3v1 1 -metadata title=x vbr.mp3", DType::F32, 44_100),
        ("-q:a 9 -write_xing 0 bare.mp3", DType::F32, 44_100),
        ("-ar 24000 -b:a 8k thin.mp3", DType::F32, 24_000),
        ("-c:a libvorbis -page_duration 100000 stereo.ogg", DType::F32, 44_100),
        ("-c:a libvorbis -ac 6 -ar 22050 -page_duration 300000 surround.ogg", DType::F32, 22_050),
    ] {
        make(&folder, options);
        let media = check(&folder.path().join(options.split(' ').next_back().unwrap()), 12);
        assert_eq!(
            (media.form().dtype, media.form().rate),
            (dtype, Rate::new(rate, 1)),
            "{options}"
        );
    }
}

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn what_libsndfile_reads_is_equal_or_is_refused_by_name() {
    let folder = TempDir::new().unwrap();
    let listing = output(python().args(["-c", include_str!("wav.py")]).current_dir(&folder));
    let listing = String::from_utf8(listing).unwrap();
    assert_eq!(listing.lines().count(), 45);
    for (name, expected) in listing.lines().map(|line| line.split_once('\t').unwrap()) {
        let media = inspect(Kind::Audio, read(folder.path().join(name)));
        let Ok(dtype) = expected.parse::<DType>() else {
            let error = media.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Unsupported, "{name}: {error}");
            assert!(error.to_string().contains(expected), "{name}: {error}");
            continue;
        };
        let media = media.unwrap_or_else(|error| panic!("{name}: {error}"));
        let ours = decode(Kind::Audio, &media).unwrap();
        let theirs = read(folder.path().join(format!("{name}.raw")));
        let theirs = Tensor::new(dtype, ours.shape(), theirs).unwrap();
        let pairs = ours.numbers().zip(theirs.numbers());
        let worst = pairs.map(|(a, b)| (a.as_f64() - b.as_f64()).abs()).fold(0.0, f64::max);
        // Decoders round ADPCM differently.
        let tolerance = if name.contains("ADPCM") { 327.0 } else { 0.0 };
        assert!(ours.dtype() == dtype && worst <= tolerance, "{name}: off by {worst}");
        let part = ours.slice(&[3..50, 0..ours.shape()[1]]).unwrap();
        assert!(decode_samples(&media, 3..50).unwrap() == part, "{name}");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn tags_change_nothing_and_joined_files_lose_nothing() {
    let folder = TempDir::new().unwrap();
    let samples = |file: Bytes| decode(Kind::Audio, &inspect(Kind::Audio, file).unwrap()).unwrap();
    // The first tag holds what looks like a frame's header.
    let (before, after) =
        (b"ID3\x03\0\0\0\0\0\x04\xff\xfb\x90\0", [&b"TAG"[..], &[0xff; 125]].concat());
    for name in ["a.flac", "a.mp3"] {
        let file = make(&folder, name);
        assert!(samples([before, &file[..], &after].concat().into()) == samples(file), "{name}");
    }
    let joined = folder.path().join("joined.mp3");
    fs::write(&joined, make(&folder, "-id3v2_version 0 a.mp3").repeat(2)).unwrap();
    assert!(samples(read(joined)).shape()[0] >= 2 * 39_690);
}

#[test]
#[ignore = "needs ffmpeg"]
fn damaged_and_foreign_files_are_refused() {
    let folder = TempDir::new().unwrap();
    let refusal = |file: Bytes| inspect(Kind::Audio, file).unwrap_err().to_string();
    for name in ["a.wav", "a.flac", "a.mp3", "-write_xing 0 a.mp3", "-c:a libvorbis a.ogg"] {
        let file = make(&folder, &format!("-t 0.4 -ar 16000 {name}"));
        assert!(refusal(file.slice(..file.len() - 100)).contains("truncated"), "{name}");
        if name.ends_with("flac") || name.ends_with("ogg") {
            let mut flipped = file.to_vec();
            flipped[file.len() * 3 / 4] ^= 4;
            assert!(refusal(flipped.into()).contains("damaged"), "{name}");
        }
        damage::check(Kind::Audio, &file, 60);
    }
    assert!(refusal(make(&folder, "a.opus")).contains("it is Opus"));
    assert!(refusal(make(&folder, "a.m4a")).contains("M4A"));
}

#[test]
fn an_array_keeps_its_values_and_rate_as_wav() {
    let values = Tensor::from_vec([3, 3], vec![0u8, 1, 2, 50, 60, 70, 253, 254, 255]).unwrap();
    for dtype in [DType::U8, DType::I16, DType::I32, DType::F32, DType::F64] {
        let values = values.cast(dtype).unwrap();
        let media = encode_wav(&values, 22_050).unwrap();
        assert_eq!(media.form().rate, Rate::new(22_050, 1));
        assert_eq!(decode(Kind::Audio, &media).unwrap(), values);
        assert_eq!(decode_samples(&media, 2..4).unwrap_err().kind(), ErrorKind::InvalidInput);
        damage::check(Kind::Audio, media.bytes(), 500);
    }
    assert!(encode_wav(&values, 0).is_err());
    assert!(encode_wav(&values.cast(DType::I64).unwrap(), 8000).is_err());
    assert!(
        inspect(Kind::Audio, "not sound".into()).unwrap_err().to_string().contains("not a WAV")
    );

    let mono = Column::new("audio", Kind::Audio).admit(Value::from(vec![1i16, 2])).unwrap();
    assert_eq!(mono.as_tensor().unwrap().shape(), [2, 1]);
}
