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
        for shrink in [8, 9, 10, 11, 12, 13, 20].repeat(2) {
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
    assert_eq!(error(&large, Recipe::new(whole, 126, 16)).1, 0);
    let nearest = Recipe { filter: Filter::Nearest, ..Recipe::new(whole, 16, 16) };
    assert_eq!(error(&large, nearest).1, 0);
}

/// At an eighth of its sides, which are multiples of 8.
#[cfg(feature = "turbojpeg")]
fn eighth(file: &[u8]) -> Result<Tensor> {
    let media = inspect(file)?;
    let [height, width] = [0, 1].map(|axis| media.form().shape[axis]);
    let mut recipe = Recipe::new(Rect::whole(height, width), height / 8, width / 8);
    recipe.decoding.reduction = Reduction::Coarse;
    render(&mut Renderer::new(), media, &recipe)
}

/// A progressive file has the same coefficients, and libjpeg-turbo decodes them all.
#[cfg(feature = "turbojpeg")]
#[test]
fn passing_over_coefficients_gives_what_decoding_them_gives() {
    use SamplingFactor::*;
    let kinds = [(ColorType::Rgb, F_2_2), (ColorType::Rgb, F_1_1), (ColorType::Luma, F_1_1)];
    for (colours, sampling) in kinds {
        // From blocks that are nearly empty to those that end with their last coefficient.
        for (quality, restarts) in [(10, 0), (50, 1), (85, 0), (95, 5), (100, 0)] {
            let [baseline, progressive] = [false, true].map(|is_progressive| {
                let mut file = Vec::new();
                let mut encoder = Encoder::new(&mut file, quality);
                encoder.set_sampling_factor(sampling);
                encoder.set_progressive(is_progressive);
                encoder.set_restart_interval(restarts);
                encoder.encode(noise(&[104, 168, 3], 5).data(), 168, 104, colours).unwrap();
                eighth(&file).unwrap()
            });
            let distance = distance(&baseline, &progressive);
            assert!(distance <= 3, "{distance}: {colours:?} {sampling:?} at quality {quality}");
        }
    }
}

#[cfg(feature = "turbojpeg")]
#[test]
fn a_damaged_file_is_reduced_unless_it_cannot_be_decoded() {
    let (mut random, mut reduced) = (StdRng::seed_from_u64(4), 0);
    for restarts in [0, 2].repeat(1500) {
        let mut file =
            jpeg([32, 48], ColorType::Rgb, |encoder| encoder.set_restart_interval(restarts));
        let at = random.random_range(0..file.len());
        file[at] = random.random();
        if decode(&file).is_ok_and(|whole| whole.shape() == [32, 48, 3]) {
            eighth(&file).unwrap();
            reduced += 1;
        }
    }
    assert!(reduced > 2000, "{reduced}");
}
