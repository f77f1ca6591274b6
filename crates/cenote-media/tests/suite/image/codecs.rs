use cenote_format::{DType, ErrorKind};

use super::*;

#[test]
fn a_codec_gives_back_what_it_accepts_and_refuses_the_rest() {
    let mut accepted = 0;
    for codec in [Codec::Png, Codec::Webp, Codec::Tiff, Codec::Bmp, Codec::Gif, Codec::Raw] {
        for &dtype in DType::ALL.iter().filter(|dtype| **dtype != DType::Bool) {
            for shape in [&[7, 5][..], &[7, 5, 1], &[7, 5, 2], &[7, 5, 3], &[7, 5, 4], &[7, 5, 6]] {
                let data = noise(&[shape.iter().product(), dtype.size()], 3).data().clone();
                let tensor = Tensor::new(dtype, shape, data).unwrap();
                let kind = if shape.len() == 2 { Kind::Mask } else { Kind::Image };
                match cenote_media::encode(&tensor, codec) {
                    Ok(media) => {
                        assert_eq!(
                            cenote_media::inspect(kind, media.bytes().clone()).unwrap(),
                            media
                        );
                        assert_eq!(cenote_media::decode(kind, &media).unwrap(), tensor, "{codec}");
                        accepted += 1;
                    }
                    Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidInput),
                }
            }
        }
    }
    // PNG, WebP, TIFF (where floats are no mask), BMP and GIF.
    assert_eq!(accepted, 10 + 2 + (11 * 6 - 3) + 4 + 2);
}

#[test]
fn jpeg_is_close_and_keeps_only_8_bit_grey_or_rgb() {
    for channels in [1, 3] {
        let ramp =
            (0..30 * 40 * channels).map(|at| (at / (40 * channels) * 6 + at % channels * 30) as u8);
        let tensor = Tensor::from_vec([30, 40, channels], ramp.collect()).unwrap();
        let media = cenote_media::encode(&tensor, Codec::Jpeg).unwrap();
        assert!(distance(&decode(media.bytes()).unwrap(), &tensor) <= 3);
    }
    let error = cenote_media::encode(&noise(&[4, 4, 4], 0), Codec::Jpeg).unwrap_err();
    assert!(error.to_string().contains("jpeg cannot keep pixels of 4 × uint8"), "{error}");
    assert!(cenote_media::encode(&noise(&[0, 4, 3], 0), Codec::Jpeg).is_err());
}

#[test]
fn jpeg_keeps_its_colours_in_every_subsampling() {
    use SamplingFactor::*;
    let ramp = |at: usize| [at / 3 / 70 * 2, at / 3 % 70 * 2, 200 - at / 3 % 70][at % 3] as u8;
    let pixels = Tensor::from_vec([50, 70, 3], (0..50 * 70 * 3).map(ramp).collect()).unwrap();
    let ink = pixels.data().chunks(3).flat_map(|rgb| [!rgb[0], !rgb[1], !rgb[2], 0]);
    let ink: Vec<u8> = ink.collect();
    let sources = [
        (ColorType::Rgb, &pixels.data()[..]),
        (ColorType::Cmyk, &ink),
        (ColorType::CmykAsYcck, &ink),
    ];
    for factor in [F_1_1, F_2_1, F_1_2, F_2_2, F_4_1, F_1_4, F_4_2, F_2_4] {
        for (colours, data) in sources {
            for progressive in [false, true] {
                let mut file = Vec::new();
                let mut encoder = Encoder::new(&mut file, 98);
                encoder.set_sampling_factor(factor);
                encoder.set_progressive(progressive);
                encoder.encode(data, 70, 50, colours).unwrap();
                let distance = distance(&decode(&file).unwrap(), &pixels);
                assert!(distance <= 12, "{factor:?} {colours:?} {progressive}: off by {distance}");
            }
        }
    }
}

fn packed_png(colours: png::ColorType, palette: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, 3, 2);
    encoder.set_color(colours);
    encoder.set_depth(png::BitDepth::Two);
    if !palette.is_empty() {
        encoder.set_palette(palette);
    }
    encoder.write_header().unwrap().write_image_data(&[0b0001_1000, 0b1110_0100]).unwrap();
    file
}

#[test]
fn a_mask_keeps_the_values_that_an_image_turns_into_colours() {
    let grey = packed_png(png::ColorType::Grayscale, &[]);
    let palette = packed_png(png::ColorType::Indexed, &[9, 9, 9, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
    assert_eq!(decode(&grey).unwrap().data()[..], [0, 85, 170, 255, 170, 85]);
    assert_eq!(decode(&palette).unwrap().data()[..9], [9, 9, 9, 1, 2, 3, 4, 5, 6]);
    for file in [grey, palette] {
        let media = cenote_media::inspect(Kind::Mask, file.into()).unwrap();
        let expected = Tensor::from_vec([2, 3], vec![0u8, 1, 2, 3, 2, 1]).unwrap();
        assert_eq!(cenote_media::decode(Kind::Mask, &media).unwrap(), expected);
    }
}

#[test]
fn orientation_follows_the_form() {
    let stored = decode(&oriented_jpeg([9, 14], 1)).unwrap();
    let pixel = |image: &Tensor, top, left| slice(image, Rect { top, left, height: 1, width: 1 });
    // Where the stored pixel in row 2 and column 3 is shown, by the EXIF standard's table.
    let shown = [(2, 3), (2, 10), (6, 10), (6, 3), (3, 2), (3, 6), (10, 6), (10, 2)];
    for (orientation, (top, left)) in (1..).zip(shown) {
        let media = inspect(&oriented_jpeg([9, 14], orientation)).unwrap();
        let upright = cenote_media::decode(Kind::Image, &media).unwrap();
        assert_eq!(upright.shape(), if orientation < 5 { [9, 14, 3] } else { [14, 9, 3] });
        assert_eq!(pixel(&upright, top, left), pixel(&stored, 2, 3), "{orientation}");
        assert_eq!(
            cenote_media::decode(Kind::Image, &media.ignoring_orientation()).unwrap(),
            stored
        );
    }
    assert_eq!(decode(&oriented_jpeg([9, 14], 9)).unwrap(), stored);
}

#[test]
fn a_video_frame_without_huffman_tables_does_not_borrow_the_last_files() {
    let standard = jpeg([24, 24], ColorType::Rgb, |_| {});
    let other =
        jpeg([24, 24], ColorType::Rgb, |encoder| encoder.set_optimized_huffman_tables(true));
    let mut frame = standard.clone();
    while let Some(at) = frame.windows(2).position(|pair| pair == [0xFF, 0xC4]) {
        frame.drain(at..at + 2 + usize::from(frame[at + 3]));
    }
    frame[6..11].copy_from_slice(b"AVI1\0");
    let (mut renderer, recipe) = (Renderer::new(), Recipe::new(Rect::whole(24, 24), 24, 24));
    render(&mut renderer, inspect(&other).unwrap(), &recipe).unwrap();
    let rendered = render(&mut renderer, inspect(&frame).unwrap(), &recipe).unwrap();
    assert_eq!(rendered, decode(&standard).unwrap());
}

#[test]
fn names_are_known_by_their_extension() {
    assert!(
        ["a.jpg", "dir/b.c.JPEG", "é #.Tif", "x.webp"].into_iter().all(cenote_media::is_image_name)
    );
    assert!(!["jpg", "a.jpg.txt", "a.png/README", ""].into_iter().any(cenote_media::is_image_name));
}
