use cenote_format::{DType, ErrorKind, Form};

use super::*;

#[track_caller]
fn assert_refused(file: &[u8], kind: ErrorKind, words: &str) {
    let error = inspect(file).unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

fn find(file: &[u8], marker: u8) -> usize {
    file.windows(2).position(|pair| pair == [0xFF, marker]).unwrap()
}

#[test]
fn other_files_are_named_for_what_they_are() {
    assert_refused(b"", ErrorKind::InvalidInput, "empty");
    assert_refused(b"BMW sales, by month and region", ErrorKind::InvalidInput, "not a JPEG, PNG");
    assert_refused(b"\n<!DOCTYPE html>404", ErrorKind::InvalidInput, "HTML");
    assert_refused(b"version https://git-lfs.github.com/spec/v1", ErrorKind::InvalidInput, "LFS");
    assert_refused(b"\0\0\0\x1cftypavif\0\0\0\0", ErrorKind::Unsupported, "AVIF");
    let colour = cenote_media::encode(&noise(&[2, 2, 3], 0), Codec::Png).unwrap();
    let error = cenote_media::inspect(Kind::Mask, colour.bytes().clone()).unwrap_err();
    assert!(error.to_string().contains("a mask has one whole number"), "{error}");
}

#[test]
fn every_truncation_is_refused_and_trailing_bytes_are_not() {
    for file in one_of_each() {
        for length in 1..file.len() {
            let words = if length < 18 { "" } else { "truncated" };
            assert_refused(&file[..length], ErrorKind::InvalidInput, words);
        }
        let longer = [&file[..], b"\0\0\xFF\xD8\xFF\xE1 a trailer"].concat();
        assert_eq!(decode(&longer).unwrap(), decode(&file).unwrap());
    }
}

#[test]
fn a_thumbnail_is_not_taken_for_its_jpeg() {
    let thumbnail = jpeg([8, 8], ColorType::Rgb, |_| {});
    let segment = [exif(1), thumbnail.clone()].concat();
    let file =
        jpeg([32, 48], ColorType::Rgb, |encoder| encoder.add_app_segment(1, segment).unwrap());
    assert_eq!(inspect(&file).unwrap().form().shape[..], [32, 48, 3]);
    (3..file.len())
        .for_each(|cut| assert_refused(&file[..cut], ErrorKind::InvalidInput, "truncated"));
    let cut = &file[..file.len() - 100];
    assert_refused(&[cut, &[0; 200]].concat(), ErrorKind::InvalidInput, "truncated");
    assert_refused(&[cut, &thumbnail].concat(), ErrorKind::InvalidInput, "before its end");
}

#[test]
fn rare_jpeg_encodings_are_refused_by_name() {
    let file = jpeg([16, 16], ColorType::Rgb, |_| {});
    let with = |offset: usize, byte| {
        let mut changed = file.clone();
        changed[find(&file, 0xC0) + offset] = byte;
        changed
    };
    assert_refused(&with(4, 12), ErrorKind::Unsupported, "12-bit");
    assert_refused(&with(1, 0xC3), ErrorKind::Unsupported, "lossless");
    if HAS_TURBOJPEG {
        inspect(&with(1, 0xC9)).unwrap();
    } else {
        assert_refused(&with(1, 0xC9), ErrorKind::Unsupported, "arithmetic");
    }
}

#[test]
fn a_huge_header_is_refused_with_the_limit_and_its_setting() {
    let encode =
        |codec| cenote_media::encode(&noise(&[2, 2, 1], 0), codec).unwrap().bytes().to_vec();
    let jpeg_size = find(&encode(Codec::Jpeg), 0xC0) + 5;
    for (codec, at, length) in
        [(Codec::Jpeg, jpeg_size, 4), (Codec::Png, 16, 8), (Codec::Gif, 6, 4)]
    {
        for byte in [0xF0, 0xFF] {
            let mut file = encode(codec);
            file[at..at + length].fill(byte);
            let words = "limit of 1.0 GiB; raise it with CENOTE_MAX_DECODED_BYTES";
            assert_refused(&file, ErrorKind::InvalidInput, words);
        }
    }
}

/// A TIFF of 8 × 8 grey pixels, whose one strip is this JPEG.
fn tiff_around(jpeg: &[u8]) -> Vec<u8> {
    let size = jpeg.len() as u32;
    let tags = [(256u16, 8), (257, 8), (258, 8), (259, 7), (262, 1), (273, 8), (279, size)];
    let mut file = [b"II*\0", &(8 + size).to_le_bytes()[..], jpeg, &[tags.len() as u8, 0]].concat();
    for (tag, value) in tags {
        file.extend([&tag.to_le_bytes()[..], &[4, 0, 1, 0, 0, 0], &value.to_le_bytes()].concat());
    }
    [file, vec![0; 4]].concat()
}

#[test]
fn a_jpeg_that_is_larger_than_its_place_in_a_tiff_is_not_decoded() {
    let mut strip = jpeg([8, 8], ColorType::Luma, |_| {});
    assert!(distance(&decode(&tiff_around(&strip)).unwrap(), &decode(&strip).unwrap()) <= 2);
    let at = find(&strip, 0xC0) + 5;
    strip[at..at + 4].fill(0x3F);
    let error = decode(&tiff_around(&strip)).unwrap_err();
    assert!(error.to_string().contains("16191×16191 is larger than its strip"), "{error}");
}

/// The setting belongs to the process, so the test starts itself again with it.
#[test]
fn the_setting_moves_the_limit() {
    const SETTING: &str = "CENOTE_MAX_DECODED_BYTES";
    if std::env::var(SETTING).is_ok_and(|limit| limit == "4GiB") {
        let mut file = jpeg([8, 8], ColorType::Luma, |_| {});
        let at = find(&file, 0xC0) + 5;
        file[at..at + 4].fill(0xF0);
        assert!(inspect(&file).unwrap().form().decoded_size() > 3 << 30);
    } else {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output =
            again.arg("the_setting_moves_the_limit").env(SETTING, "4GiB").output().unwrap();
        assert!(
            String::from_utf8_lossy(&output.stdout).contains("1 passed; 0 failed"),
            "{output:?}"
        );
    }
}

#[test]
fn a_file_that_is_not_its_form_is_corrupt() {
    for file in one_of_each() {
        let form = inspect(&file).unwrap().form().clone();
        let media = Media::new(Form::new(form.codec, DType::U8, [5, 5, 3]), file.into());
        assert_eq!(
            cenote_media::decode(Kind::Image, &media).unwrap_err().kind(),
            ErrorKind::Corrupt
        );
        let error = render(&mut Renderer::new(), media, &Recipe::new(Rect::whole(5, 5), 5, 5));
        assert_eq!(error.unwrap_err().kind(), ErrorKind::Corrupt);
    }
}

#[test]
fn a_warning_is_harmless_and_does_not_hide_an_error() {
    let file = jpeg([16, 16], ColorType::Rgb, |_| {});
    let mut stray = file.clone();
    stray.splice(find(&file, 0xDB)..find(&file, 0xDB), *b"stray");
    assert_eq!(decode(&stray).unwrap(), decode(&file).unwrap());

    // The first component now names a quantisation table that the file lacks.
    let at = find(&stray, 0xC0) + 12;
    stray[at] = 3;
    assert_eq!(decode(&stray).unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn random_damage_gives_the_form_or_an_error() {
    let (mut random, mut renderer) = (StdRng::seed_from_u64(5), Renderer::new());
    let (mut decoded, mut refused) = (0, 0);
    for whole in one_of_each() {
        for _ in 0..1500 {
            let mut file = whole.clone();
            for _ in 0..random.random_range(1..4) {
                let reach = if random.random() { 64 } else { file.len() };
                file[random.random_range(0..reach)] = random.random();
            }
            let Ok(media) = inspect(&file) else { continue };
            let form = media.form().clone();
            if form.decoded_size() > 1 << 20 {
                continue;
            }
            match cenote_media::decode(Kind::Image, &media) {
                Ok(image) => {
                    assert_eq!((image.dtype(), image.shape()), (form.dtype, &form.shape[..]));
                    decoded += 1;
                }
                Err(_) => refused += 1,
            }
            let crop = random_rect(&mut random, form.shape[0], form.shape[1]);
            drop(render(&mut renderer, media, &Recipe::new(crop, 8, 8)));
        }
    }
    assert!(decoded > 1000 && refused > 1000, "{decoded} decoded, {refused} refused");
}
