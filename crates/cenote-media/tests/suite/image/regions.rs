use super::*;

fn assert_regions_are_slices(file: &[u8], rounds: usize, what: &str) {
    let mut random = StdRng::seed_from_u64(file.len() as u64);
    let (media, whole) = (inspect(file).unwrap(), decode(file).unwrap());
    for _ in 0..rounds {
        let region = random_rect(&mut random, whole.shape()[0], whole.shape()[1]);
        let part = cenote_media::decode_region(Kind::Image, &media, region).unwrap();
        assert!(part == slice(&whole, region), "{region} of {media:?}, {what}");
    }
}

#[test]
fn jpeg_regions_are_slices_for_every_subsampling() {
    use SamplingFactor::*;
    for factor in [F_1_1, F_2_1, F_1_2, F_2_2, F_4_1, F_1_4, F_4_2, F_2_4] {
        for colours in [ColorType::Rgb, ColorType::Luma, ColorType::CmykAsYcck] {
            for size in [[67, 83], [64, 64], [49, 33], [3, 5], [18, 17]] {
                for style in ["plain", "progressive", "with restarts", "a scan a component"] {
                    let file = jpeg(size, colours, |encoder| {
                        encoder.set_sampling_factor(factor);
                        encoder.set_progressive(style == "progressive");
                        encoder.set_restart_interval(if style == "with restarts" { 3 } else { 0 });
                        encoder.set_optimized_huffman_tables(style == "a scan a component");
                    });
                    assert_regions_are_slices(
                        &file,
                        40,
                        &format!("{factor:?} {colours:?} {style}"),
                    );
                }
            }
        }
    }
}

#[test]
fn regions_are_slices_for_every_orientation_and_codec() {
    for orientation in 1..=8 {
        assert_regions_are_slices(&oriented_jpeg([70, 101], orientation), 200, "turned");
    }
    one_of_each().iter().for_each(|file| assert_regions_are_slices(file, 20, "plain"));
}

#[test]
fn a_region_may_be_empty_but_not_outside() {
    let media = inspect(&oriented_jpeg([10, 20], 6)).unwrap();
    let region = |top, height| {
        cenote_media::decode_region(Kind::Image, &media, Rect { top, left: 0, height, width: 4 })
    };
    assert_eq!(region(20, 0).unwrap().shape(), [0, 4, 3]);
    assert_eq!(
        region(15, 6).unwrap_err().to_string(),
        "the region [15:21, 0:4] leaves the 20×10 image"
    );
    assert!(region(usize::MAX, 2).is_err());
}
