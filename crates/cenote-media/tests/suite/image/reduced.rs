//! JPEGs that the decoder shrinks, beside the exact result.

use super::*;

const SIZE: [usize; 2] = [1003, 1069];

/// A JPEG of a little over a megapixel.
fn drawn(
    pixel: impl Fn(usize, usize) -> [u8; 3],
    configure: impl FnOnce(&mut Encoder<&mut Vec<u8>>),
) -> Media {
    let [height, width] = SIZE;
    let pixels: Vec<_> = (0..height * width).map(|at| pixel(at / width, at % width)).collect();
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, 90);
    encoder.set_sampling_factor(SamplingFactor::F_2_2);
    configure(&mut encoder);
    encoder.encode(pixels.as_flattened(), width as u16, height as u16, ColorType::Rgb).unwrap();
    inspect(&file).unwrap()
}

/// Slopes of up to 2 a pixel, on which a shift by half a reduced pixel shows.
fn waves(y: usize, x: usize) -> [u8; 3] {
    [x, y, (x + y) / 2].map(|at| (128.0 + 100.0 * (at as f32 / 50.0).sin()) as u8)
}

/// The mean and the largest difference that reducing makes.
fn error(media: &Media, recipe: Recipe) -> (f64, u8) {
    let decoding = Decoding { reduction: Reduction::Close, ..recipe.decoding };
    let [exact, reduced] = [recipe, Recipe { decoding, ..recipe }]
        .map(|recipe| render(&mut Renderer::new(), media.clone(), &recipe).unwrap());
    let pairs = exact.data().iter().zip(reduced.data());
    let total: f64 = pairs.map(|(a, b)| f64::from(a.abs_diff(*b))).sum();
    (total / exact.data().len() as f64, distance(&exact, &reduced))
}

#[test]
fn a_reduced_crop_is_where_the_exact_one_is() {
    use SamplingFactor::*;
    let mut random = StdRng::seed_from_u64(3);
    for (orientation, sampling) in (1..).zip([F_2_2, F_1_1, F_2_1, F_1_2, F_2_2, F_2_2, F_2_1]) {
        let media = drawn(waves, |encoder| {
            encoder.set_sampling_factor(sampling);
            encoder.set_progressive(orientation == 5);
            encoder.set_restart_interval(if orientation >= 6 { 7 } else { 0 });
            encoder.add_app_segment(1, exif(orientation)).unwrap();
        });
        for shrink in [4, 7, 8, 11, 12, 13, 20].repeat(2) {
            let mut crop = random_rect(&mut random, 600, 600);
            (crop.height, crop.width) = (crop.height + 400, crop.width + 400);
            let mut recipe = Recipe::new(crop, crop.height / shrink, crop.width / shrink);
            recipe.filter = if random.random() { Filter::Bilinear } else { Filter::Bicubic };
            (recipe.flip, recipe.flip_vertical) = random.random();
            let (mean, most) = error(&media, recipe);
            assert!(mean < 1.0 && most <= 10, "{mean}, {most}: {recipe:?} of {sampling:?}");
            assert_eq!(most > 0, HAS_TURBOJPEG);
        }
    }
}

#[test]
fn small_images_mild_shrinks_and_nearest_are_exact() {
    let small = inspect(&jpeg([375, 500], ColorType::Rgb, |_| {})).unwrap();
    assert_eq!(error(&small, Recipe::new(Rect::whole(375, 500), 16, 16)).1, 0);
    let (large, whole) = (drawn(waves, |_| {}), Rect::whole(SIZE[0], SIZE[1]));
    assert_eq!(error(&large, Recipe::new(whole, 251, 16)).1, 0);
    let nearest = Recipe { filter: Filter::Nearest, ..Recipe::new(whole, 16, 16) };
    assert_eq!(error(&large, nearest).1, 0);
}
