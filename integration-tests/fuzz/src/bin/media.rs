//! An input is one letter for a kind, then a file. No input starts FFmpeg.

#![no_main]

use bytes::Bytes;
use cenote_format::{ErrorKind, Kind, Media, Tensor};
use cenote_media::{
    Recipe, Rect, Renderer, Slice, Stack, VideoIndex, decode, decode_slice, inspect,
};
use libfuzzer_sys::fuzz_target;

fuzz_target!(init: cenote_fuzz::watch(), |input: &[u8]| {
    match input {
        [b'i', file @ ..] => [Kind::Image, Kind::Mask].iter().for_each(|kind| read(*kind, file)),
        [b'a', file @ ..] => read(Kind::Audio, file),
        [b'm', file @ ..] => {
            read(Kind::Volume, file);
            stack(file);
        }
        [b'p', file @ ..] => read(Kind::PointCloud, file),
        [b'v', file @ ..] => index(file),
        _ => {}
    }
});

fn read(kind: Kind, file: &[u8]) {
    let outcome = inspect(kind, Bytes::copy_from_slice(file));
    cenote_fuzz::show(&outcome);
    let media = match outcome {
        Ok(media) => media,
        Err(error) => {
            let refusals = [ErrorKind::InvalidInput, ErrorKind::Unsupported];
            return assert!(refusals.contains(&error.kind()), "{error:?}");
        }
    };
    let form = media.form();
    let region: Vec<_> = form.shape.iter().take(2).map(|length| length / 3..*length).collect();
    let part = decode_slice(kind, &media, &region);
    let Ok(whole) = decode(kind, &media) else { return };
    assert_eq!((whole.dtype(), whole.shape()), (form.dtype, &form.shape[..]));
    if let Ok(part) = part {
        assert_eq!(part.shape(), whole.slice(&region).unwrap().shape());
    }
    if kind == Kind::Image {
        render(media, &whole);
    }
}

fn render(media: Media, pixels: &Tensor) {
    let crop = Rect { top: 0, left: 0, height: pixels.shape()[0], width: pixels.shape()[1] };
    let mut recipe = Recipe { flip: true, ..Recipe::new(crop, 3, 5) };
    recipe.decoding.fast_dct = true;
    let (image, mut renderer) = (media.into(), Renderer::new());
    _ = renderer.render(&image, &recipe, &mut [0; 3 * 5 * 3]);
    _ = renderer.preview(&image, &recipe, &mut [0; 3 * 5 * 3]);
}

fn stack(file: &[u8]) {
    _ = (cenote_media::is_dicom(file), cenote_media::series_of(file));
    _ = Slice::read(file).and_then(|slice| Stack::new(vec![("a", slice)]));
}

fn index(file: &[u8]) {
    let outcome = VideoIndex::new(file);
    cenote_fuzz::show(&outcome);
    let Ok(index) = outcome else { return };
    assert!(clips(&index).iter().all(|end| *end <= file.len() as u64));
    let mut stored = index.to_bytes();
    assert_eq!(VideoIndex::from_bytes(&stored).unwrap(), index);

    // A stored index is input too. The file's checksum chooses the damage to it.
    let [low, high, byte, length] = crc32fast::hash(file).to_le_bytes();
    let at = usize::from(u16::from_le_bytes([low, high])) % stored.len();
    stored.splice(at..=at, std::iter::repeat_n(0xff, usize::from(length % 10)).chain([byte]));
    if let Ok(index) = VideoIndex::from_bytes(&stored) {
        clips(&index);
    }
}

/// Where the bytes for a few clips end.
fn clips(index: &VideoIndex) -> Vec<u64> {
    let count = index.form().shape[0];
    let clips = [0..count, count / 2..count, count / 3..count / 2];
    clips.into_iter().flat_map(|clip| index.ranges(clip).unwrap()).map(|bytes| bytes.end).collect()
}
