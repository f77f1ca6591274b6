//! Clips of video and slices of audio.

use std::{fs, ops::Range, path::Path, process::Command};

use bytes::Bytes;
use cenote_dataset::{
    engine::{Sample, same_cells},
    link_to,
};
use cenote_format::{Column, DType, ErrorKind, Kind, RowId, Value};
use cenote_media::VideoIndex;

use crate::{fixtures::*, values::assert_reads};

const FRAME: usize = 120 * 160 * 3;

fn ffmpeg(arguments: &str, file: &Path, more: &str) -> Vec<u8> {
    let mut command = Command::new("ffmpeg");
    command
        .args(["-v", "error"])
        .args(arguments.split(' '))
        .arg(file)
        .args(more.split_whitespace());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// 200 noisy frames of H.264 with B-frames, and a key frame in every 10.
fn film(path: &Path) -> Bytes {
    let source = "-f lavfi -i testsrc=size=160x120:rate=25:duration=8,noise=alls=40:allf=t";
    ffmpeg(
        &format!("{source} -c:v libx264 -preset superfast -pix_fmt yuv420p -g 10 -bf 2 -crf 15"),
        path,
        "",
    );
    fs::read(path).unwrap().into()
}

fn size_of(ranges: Vec<Range<u64>>) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}

#[tokio::test]
#[ignore = "needs ffmpeg"]
async fn a_clip_reads_the_index_and_its_own_packets() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["film.mp4", "film.mkv"] {
        let path = folder.path().join(name);
        let file = film(&path);
        let video = Value::from(cenote_media::inspect(Kind::Video, file.clone()).unwrap());
        let values = [Value::Null, video.clone(), array(1, DType::U8, &[2, 2, 2, 3]).into(), video];
        let snapshot = cold(&column_of(Column::new("c", Kind::Video), values.clone()).await);
        assert_reads(&snapshot, &values).await;

        let frames = cenote_media::decode(Kind::Video, values[1].as_media().unwrap()).unwrap();
        assert_eq!(frames.data().len(), ffmpeg("-i", &path, "-f rawvideo -pix_fmt rgb24 -").len());
        let (cell, index) = (cell(&snapshot, 3).await, VideoIndex::new(&file).unwrap());
        let (clip, cost) = costed(&snapshot, cell.read_region(&[123..127])).await;
        assert!(*clip.data() == frames.data()[123 * FRAME..127 * FRAME]);
        let needed = size_of(index.ranges(123..127).unwrap()) + index.to_bytes().len() as u64;
        assert!(cost.reads == 2 && cost.bytes_read <= needed + (32 << 10), "{cost:?}");
        assert!(cost.bytes_read < file.len() as u64 / 10, "{cost:?} of {}", file.len());

        let crop = [199..200, 10..20, 30..35];
        assert_eq!(cell.read_region(&crop).await.unwrap(), frames.slice(&crop).unwrap());
        assert_fails(cell.read_region(&[199..201]).await, ErrorKind::InvalidInput, "outside");
    }
}

#[tokio::test]
#[ignore = "needs ffmpeg"]
async fn linked_and_copied_videos_keep_their_index() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("film.mp4");
    let (file, link) = (film(&path), link_to(path.to_str().unwrap()).await.unwrap());
    let first = column_of(Column::new("c", Kind::Video), [file.clone().into(), link.into()]).await;
    let cells = first.cells("c", &ids(0..2)).await.unwrap();
    let (mut writer, column) = (writer(&first, 0), &first.schema().columns()[0]);
    for (id, sample) in (0..).zip(Sample::of_cells(&cells).await.unwrap()) {
        writer.put_sample(column, RowId(id), writer.stamp(), sample).unwrap();
    }
    let copy = written(&first, &mut writer).await;
    let copies = copy.cells("c", &ids(0..2)).await.unwrap();
    assert_eq!(same_cells(&cells, &copies).await.unwrap(), [true, true]);
    let (clip, cost) = costed(&copy, copies[0].read_region(&[20..22])).await;
    assert!(cost.bytes_read < file.len() as u64 / 10, "{cost:?}");

    // A clip does not read what is damaged here.
    let mut damaged = file.to_vec();
    damaged[file.len() / 3..].fill(0);
    fs::write(&path, damaged).unwrap();
    copy.allow_links(folder.path().to_str().unwrap()).unwrap();
    assert!(copies[1].read_region(&[20..22]).await.unwrap() == clip);
    assert_fails(copies[1].read_region(&[150..151]).await, ErrorKind::Corrupt, "has changed");
}

#[tokio::test]
async fn a_slice_of_audio_is_those_samples() {
    let samples = array(1, DType::I16, &[50_000, 2]);
    let file = cenote_media::encode_wav(&samples, 16_000).unwrap().bytes().clone();
    let snapshot = column_of(Column::new("c", Kind::Audio), [file.into()]).await;
    let (cell, region) = (cell(&snapshot, 0).await, [30_000..30_100, 1..2]);
    assert_eq!(cell.form().unwrap().rate.unwrap().fraction(), (16_000, 1));
    assert_eq!(cell.read_region(&region).await.unwrap(), samples.slice(&region).unwrap());
}
