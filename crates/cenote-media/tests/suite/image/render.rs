use cenote_format::{Element, Value};

use super::*;

/// The recipe in floating point, one step at a time.
fn model(image: &Tensor, recipe: &Recipe) -> Tensor {
    let crop = slice(image, recipe.crop);
    let weights = |output: usize, from: usize, to: usize| {
        let scale = from as f64 / to as f64;
        let offset = |source: usize| (source as f64 + 0.5 - (output as f64 + 0.5) * scale).abs();
        let triangle = (0..from).map(|source| (source, 1.0 - offset(source) / scale.max(1.0)));
        triangle.filter(|(_, weight)| *weight > 0.0).collect::<Vec<_>>()
    };
    let window = recipe.window.unwrap_or(Rect::whole(recipe.height, recipe.width));
    let mut out = Vec::new();
    for y in 0..window.height {
        let y = window.top + if recipe.flip_vertical { window.height - 1 - y } else { y };
        let down = weights(y, recipe.crop.height, recipe.height);
        for x in 0..window.width {
            let x = window.left + if recipe.flip { window.width - 1 - x } else { x };
            let across = weights(x, recipe.crop.width, recipe.width);
            for channel in 0..3 {
                let (mut sum, mut total) = (0.0, 0.0);
                for ((row, a), (column, b)) in
                    down.iter().flat_map(|a| across.iter().map(move |b| (a, b)))
                {
                    sum += a
                        * b
                        * f64::from(crop.data()[(row * recipe.crop.width + column) * 3 + channel]);
                    total += a * b;
                }
                out.push((sum / total).round() as u8);
            }
        }
    }
    Tensor::from_vec([window.height, window.width, 3], out).unwrap()
}

#[test]
fn every_recipe_matches_a_plain_model_in_every_orientation() {
    let (mut random, mut renderer) = (StdRng::seed_from_u64(7), Renderer::new());
    let cmyk = jpeg([61, 90], ColorType::CmykAsYcck, |_| {});
    for file in (1..=8).map(|orientation| oriented_jpeg([61, 90], orientation)).chain([cmyk]) {
        let (media, upright) = (inspect(&file).unwrap(), decode(&file).unwrap());
        let whole = Rect::whole(upright.shape()[0], upright.shape()[1]);
        for round in 0..120 {
            let crop = if round % 5 == 0 {
                whole
            } else {
                random_rect(&mut random, whole.height, whole.width)
            };
            let mut recipe = Recipe::new(crop, crop.height, crop.width);
            let resized = round % 4 != 0;
            if resized {
                (recipe.height, recipe.width) =
                    (random.random_range(1..50), random.random_range(1..50));
            }
            (recipe.flip, recipe.flip_vertical) = random.random();
            recipe.window =
                (round % 3 == 0).then(|| random_rect(&mut random, recipe.height, recipe.width));
            let expected = model(&upright, &recipe);
            for image in [Value::from(media.clone()), upright.clone().into()] {
                let rendered = render(&mut renderer, image, &recipe).unwrap();
                assert!(
                    distance(&rendered, &expected) <= resized.into(),
                    "{recipe:?} of {media:?}"
                );
            }
        }
    }
}

#[test]
fn a_window_is_a_slice_of_the_whole_result() {
    let (mut random, mut renderer) = (StdRng::seed_from_u64(8), Renderer::new());
    let media = inspect(&oriented_jpeg([120, 150], 8)).unwrap();
    let recipe = Recipe::new(Rect::whole(150, 120), 80, 64);
    let whole = render(&mut renderer, media.clone(), &recipe).unwrap();
    for _ in 0..50 {
        let window = random_rect(&mut random, 80, 64);
        let part = render(&mut renderer, media.clone(), &Recipe { window: Some(window), ..recipe });
        assert_eq!(part.unwrap(), slice(&whole, window));
    }
}

#[test]
fn flat_colour_stays_flat_at_any_scale() {
    for value in [0u8, 1, 254, 255] {
        let image = Tensor::from_vec([700, 900, 3], vec![value; 700 * 900 * 3]).unwrap();
        let small = render(&mut Renderer::new(), image, &Recipe::new(Rect::whole(700, 900), 2, 5));
        assert_eq!(small.unwrap().data()[..], [value; 30]);
    }
}

fn with_levels<T: Element>(levels: Levels, channels: usize, samples: Vec<T>) -> Result<Vec<u8>> {
    let width = samples.len() / channels;
    let image = Tensor::from_vec([1, width, channels], samples).unwrap();
    let mut recipe = Recipe::new(Rect::whole(1, width), 1, width);
    recipe.decoding.levels = levels;
    Ok(render(&mut Renderer::new(), image, &recipe)?.data().to_vec())
}

fn as_rgb<T: Element>(channels: usize, samples: Vec<T>) -> Vec<u8> {
    with_levels(Levels::Usual, channels, samples).unwrap()
}

#[test]
fn any_channels_and_depth_become_8_bit_rgb() {
    assert_eq!(as_rgb(1, vec![5u8, 6]), [5, 5, 5, 6, 6, 6]);
    assert_eq!(as_rgb(2, vec![5u8, 0]), [5, 5, 5]);
    assert_eq!(as_rgb(4, vec![1u8, 2, 3, 0]), [1, 2, 3]);
    assert_eq!(as_rgb(3, vec![300u16, 32_896, 65_535]), [1, 128, 255]);
    assert_eq!(as_rgb(3, vec![0.2f32, f32::NAN, 1.0]), [51, 0, 255]);
    assert_eq!(as_rgb(3, vec![-1e-6f32, 0.2, 1.000_001]), [0, 51, 255]);
    assert_eq!(as_rgb(3, vec![3i64, 40, 200]), [3, 40, 200]);
    assert_eq!(as_rgb(3, vec![true, false, true]), [255, 0, 255]);
}

#[test]
fn samples_outside_the_usual_range_need_other_levels() {
    let (floats, signed) = (|| vec![-1.0f64, 0.0, 4.0], || vec![-1000i16, 0, 4000]);
    let refusal = with_levels(Levels::Usual, 3, floats()).unwrap_err().to_string();
    assert!(refusal.contains("float64 image has values from -1 to 4, outside 0 to 1"), "{refusal}");
    assert!(with_levels(Levels::Usual, 3, signed()).is_err());
    assert!(with_levels(Levels::Usual, 1, vec![256u32]).is_err());
    assert!(with_levels(Levels::Usual, 1, vec![f32::INFINITY]).is_err());

    assert_eq!(with_levels(Levels::Widened, 3, floats()).unwrap(), [0, 51, 255]);
    assert_eq!(with_levels(Levels::Widened, 3, signed()).unwrap(), [0, 51, 255]);
    let window = Levels::Between(-100.0, 400.0);
    assert_eq!(with_levels(window, 3, signed()).unwrap(), [0, 51, 255]);
    assert_eq!(with_levels(window, 3, vec![0u16, 100, 500]).unwrap(), [51, 102, 255]);
    assert_eq!(with_levels(window, 3, vec![0u8, 100, 200]).unwrap(), [51, 102, 153]);
}

#[test]
fn an_array_in_its_own_dtype_follows_a_recipe_as_rgb_does() {
    let (mut random, mut renderer) = (StdRng::seed_from_u64(9), Renderer::new());
    // Too little contrast to overshoot, which RGB would clip between its passes.
    let soft = noise(&[40, 50, 3], 3).data().iter().map(|value| 96 + value / 4).collect();
    let image = Tensor::from_vec::<u8>([40, 50, 3], soft).unwrap();
    for filter in [Filter::Nearest, Filter::Bilinear, Filter::Bicubic].repeat(40) {
        let (height, width) = (random.random_range(1..60), random.random_range(1..60));
        let mut recipe = Recipe::new(random_rect(&mut random, 40, 50), height, width);
        (recipe.filter, recipe.window) = (filter, Some(random_rect(&mut random, height, width)));
        (recipe.flip, recipe.flip_vertical) = random.random();
        let rendered = render(&mut renderer, image.clone(), &recipe).unwrap();
        let mut applied = vec![0u8; rendered.data().len()];
        recipe.apply(&image, &mut applied).unwrap();
        let applied = Tensor::from_vec(rendered.shape(), applied).unwrap();
        assert!(distance(&applied, &rendered) <= (filter != Filter::Nearest).into(), "{recipe:?}");
    }
}

#[test]
fn bicubic_overshoot_is_clipped_to_an_integer_dtype() {
    let recipe = Recipe { filter: Filter::Bicubic, ..Recipe::new(Rect::whole(1, 4), 1, 8) };
    let edge = Tensor::from_vec([1, 4], vec![-128i8, -128, 127, 127]).unwrap();
    let mut out = [0; 8];
    recipe.apply(&edge, &mut out).unwrap();
    assert_eq!(out.map(u8::cast_signed), [-128, -128, -128, -76, 75, 127, 127, 127]);
}

#[test]
fn files_render_as_their_decoded_arrays_do() {
    let mut renderer = Renderer::new();
    for file in one_of_each().into_iter().chain([jpeg([20, 20], ColorType::Luma, |_| {})]) {
        let recipe = Recipe::new(Rect { top: 2, left: 3, height: 10, width: 15 }, 6, 8);
        let from_file = render(&mut renderer, inspect(&file).unwrap(), &recipe).unwrap();
        let from_array = render(&mut renderer, decode(&file).unwrap(), &recipe).unwrap();
        assert!(distance(&from_file, &from_array) <= 1);
    }
}

#[test]
fn the_fast_dct_is_used_only_on_request() {
    let file = jpeg([32, 32], ColorType::Rgb, |_| {});
    let mut recipe = Recipe::new(Rect::whole(32, 32), 32, 32);
    recipe.decoding.fast_dct = true;
    let fast = render(&mut Renderer::new(), inspect(&file).unwrap(), &recipe).unwrap();
    let distance = distance(&fast, &decode(&file).unwrap());
    assert!(distance < 16 && (distance > 0) == HAS_TURBOJPEG, "{distance}");
}

#[test]
fn a_recipe_that_does_not_fit_is_an_error() {
    let refusal = |image: Value, recipe: Recipe, bytes| {
        Renderer::new().render(&image, &recipe, &mut vec![0; bytes]).unwrap_err().to_string()
    };
    let (image, whole) = (|| Value::from(noise(&[4, 6, 3], 0)), Rect::whole(4, 6));
    let fine = Recipe::new(whole, 2, 2);
    assert!(refusal(image(), fine, 11).contains("11 bytes are not 2×2"));
    assert!(refusal(image(), Recipe::new(Rect::whole(6, 4), 2, 2), 12).contains("leaves the 4×6"));
    assert!(refusal(image(), Recipe::new(Rect::whole(0, 4), 2, 2), 12).contains("empty"));
    assert!(refusal(image(), Recipe { window: Some(whole), ..fine }, 72).contains("window"));
    assert!(refusal(noise(&[4, 6, 5], 0).into(), fine, 12).contains("[4, 6, 5]"));
    assert!(refusal(Value::Null, fine, 12).contains("null"));
}

#[test]
fn a_preview_is_close_to_the_exact_result_in_every_orientation() {
    let ramp = (0..203 * 301).flat_map(|at| [(at / 301) as u8, (at % 301 / 2) as u8, 90]);
    let ramp = Tensor::from_vec([203, 301, 3], ramp.collect()).unwrap();
    let file = cenote_media::encode(&ramp, cenote_format::Codec::Jpeg).unwrap();
    let mut renderer = Renderer::new();
    for (orientation, side) in (2..=8).flat_map(|turn| [20, 45, 100, 150].map(|side| (turn, side)))
    {
        let mut form = file.form().clone();
        form.orientation = orientation;
        form.shape.swap(0, usize::from(orientation >= 5));
        let recipe = Recipe::new(Rect::whole(form.shape[0], form.shape[1]), side, side);
        let image = Value::from(cenote_format::Media::new(form, file.bytes().clone()));
        let mut pixels = vec![0u8; side * side * 3];
        renderer.preview(&image, &recipe, &mut pixels).unwrap();
        let preview = Tensor::from_vec([side, side, 3], pixels).unwrap();
        let distance = distance(&preview, &render(&mut renderer, image, &recipe).unwrap());
        assert!(distance <= 8, "{distance} at {side} in orientation {orientation}");
        assert_eq!(distance > 0, HAS_TURBOJPEG && side < 150);
    }
}
