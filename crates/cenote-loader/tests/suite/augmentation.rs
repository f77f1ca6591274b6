//! Random chains of every sort of step, against their steps one at a time and their annotations.

use cenote_format::{BoxFormat, BoxUnit, Codec, Column, DType, Kind, Tensor, Value};
use cenote_loader::{Collate, Decode, Loader, LoaderBuilder, Transform};
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::json;

use crate::sources::{column, encoded, failure, first, noise, numbers, snapshot, steps};

fn arrays(builder: LoaderBuilder, name: &str) -> Vec<Tensor> {
    let batch = first(builder.threads(1).collate(name, Collate::List));
    batch.list(name).unwrap().iter().map(|value| value.as_tensor().unwrap().clone()).collect()
}

fn through(image: &Tensor, chain: Vec<Transform>) -> Tensor {
    arrays(column(Column::image("x"), [image.clone().into()]).transform("x", chain), "x").remove(0)
}

fn unchanged() -> Transform {
    Transform::map(|value, _| Ok(value))
}

fn random_chain(choices: &str, most: usize, random: &mut StdRng) -> Vec<Transform> {
    let choices = steps(choices);
    (0..random.random_range(1..=most)).map(|_| choices.choose(random).unwrap().clone()).collect()
}

/// A closure between two steps keeps them apart, and changes no draw.
#[test]
fn fusing_changes_no_pixel() {
    let choices = "resize:19,resize:14x23:interpolation=bicubic,scale-jitter:20:scale-range=0.7/1.5,\
        center-crop:17x12:fill=9,random-crop:13:padding=2:pad-if-needed:fill=1/2/3,letterbox:21,\
        random-resized-crop:16,pad:1/2/3/0,pad:3:padding-mode=reflect,flip,vertical-flip,\
        random-affine:0:translate=0.6,random-rotation:90/90:expand,invert,grayscale,equalize,\
        hsv-jitter,color-jitter:0.4:contrast=0.4:hue=0.1,gaussian-blur:3,sharpness:2,\
        random-erasing:value=random,one-of(flip|posterize:3,center-crop:11)";
    let mut random = StdRng::seed_from_u64(0);
    for case in 0..300 {
        let chain = random_chain(choices, 5, &mut random);
        let apart: Vec<_> = chain.iter().flat_map(|step| [unchanged(), step.clone()]).collect();
        let rows = column(Column::image("x"), vec![noise(&[18, 25, 3], case).into(); 3]);
        let [fused, apart] =
            [chain.clone(), apart].map(|it| arrays(rows.clone().transform("x", it), "x"));
        assert!(fused == apart, "{}", Transform::random_apply(chain, 1.0));
    }
}

/// A bright rectangle from (24, 18) to (54, 40) in an image of 80 × 60, described in every way. Its
/// two keypoints are each other's mirror images.
fn scene(copies: usize) -> LoaderBuilder {
    let inside = |at: usize| (24..54).contains(&(at % 80)) && (18..40).contains(&(at / 80));
    let mask: Vec<u8> = (0..60 * 80).map(|at| inside(at).into()).collect();
    let image = mask.iter().flat_map(|&set| [set * 255; 3]).collect();
    let columns = [
        Column::image("image"),
        Column::boxes("boxes", BoxFormat::Ltrb, BoxUnit::Pixels),
        Column::new("mask", Kind::Mask).with_dtype(DType::U8),
        Column::new("masks", Kind::InstanceMasks),
        Column::new("corners", Kind::Points),
        Column::new("keypoints", Kind::Keypoints).with_metadata("flip", json!([1, 0])),
    ];
    let floats =
        |shape: &[usize], numbers: &[f32]| Tensor::from_vec(shape, numbers.to_vec()).unwrap();
    let row: [Value; 6] = [
        encoded(&Tensor::from_vec([60, 80, 3], image).unwrap(), Codec::Png),
        floats(&[1, 4], &[24.0, 18.0, 54.0, 40.0]).into(),
        Tensor::from_vec([60, 80], mask.clone()).unwrap().into(),
        Tensor::new(DType::Bool, [1, 60, 80], mask).unwrap().into(),
        floats(&[3, 2], &[24.0, 18.0, 54.0, 18.0, 24.0, 40.0]).into(),
        floats(&[1, 2, 3], &[32.0, 29.0, 2.0, 46.0, 29.0, 2.0]).into(),
    ];
    Loader::builder(snapshot(columns, vec![row; copies])).batch_size(1).threads(1)
}

#[test]
fn annotations_stay_on_their_object_through_random_chains() {
    let choices = "resize:70,resize:max-size=90,scale-jitter:80:scale-range=0.9/1.3,center-crop:50x70,\
        random-crop:56:padding=4:pad-if-needed,letterbox:84:fill=0,random-resized-crop:70:scale=0.4/1,\
        pad:3/9/0/5,flip,vertical-flip,random-rotation:180:expand,\
        random-affine:40:translate=0.3:scale=0.9/1.2:shear=-9/9/-9/9:interpolation=bilinear,\
        one-of(flip|random-rotation:20,resize:64),grayscale";
    let (mut random, mut points_seen, mut tight) = (StdRng::seed_from_u64(1), 0, 0);
    for seed in 0..120 {
        let chain = random_chain(choices, 4, &mut random);
        let name = Transform::random_apply(chain.clone(), 1.0).to_string();
        let batch = first(scene(1).shuffle(seed).transform("image", chain));
        let get = |name| numbers(&batch, name);
        let width = batch.array("image").unwrap().shape()[2];
        let (image, mask, edges) = (get("image"), get("mask"), get("boxes"));
        assert_eq!(get("masks"), mask, "{name}");

        let set = (0..mask.len()).filter(|&at| mask[at] == 1.0);
        let set: Vec<_> =
            set.map(|at| [(at % width) as f64 + 0.5, (at / width) as f64 + 0.5]).collect();
        let is_boxed =
            |at: &[f64; 2]| (0..2).all(|k| edges[k] - 1.5 < at[k] && at[k] < edges[k + 2] + 1.5);
        assert!(set.iter().all(is_boxed), "{name}: {edges:?}");
        let touches = |side: usize| set.iter().any(|at| (at[side % 2] - edges[side]).abs() < 2.5);
        tight += u32::from((0..4).all(touches));
        let differing =
            mask.iter().zip(image.iter().step_by(3)).filter(|(a, b)| (**a == 1.0) != (**b > 127.0));
        assert!(differing.count() <= 40 + set.len() / 10, "{name}");

        let (points, corners) = (get("keypoints"), get("corners"));
        for point in points.chunks(3).filter(|point| point[2] == 2.0) {
            let is_near = |at: &[f64; 2]| (at[0] - point[0]).hypot(at[1] - point[1]) < 2.0;
            assert!(set.iter().any(is_near), "{name}: {point:?}");
            points_seen += 1;
        }
        // Seen with the object's top upwards, the first keypoint is always on the left.
        if points[2] + points[5] == 4.0 {
            let down = [corners[4] - corners[0], corners[5] - corners[1]];
            let across = [points[3] - points[0], points[4] - points[1]];
            assert!(across[0] * down[1] - across[1] * down[0] > 0.0, "{name}");
        }
    }
    assert!(points_seen > 200 && tight > 90, "{points_seen} {tight}");
}

#[test]
fn annotations_follow_what_a_policy_draws() {
    for policy in ["trivial-augment", "rand-augment:1:magnitude=15", "timm-rand-augment:1"] {
        let loader = scene(60).transform("image", steps(policy)).build().unwrap();
        let mut moved = 0;
        for batch in loader.epoch(0).map(Result::unwrap) {
            let (image, mask) = (numbers(&batch, "image"), numbers(&batch, "mask"));
            let edges = numbers(&batch, "boxes");
            if edges == [24.0, 18.0, 54.0, 40.0] {
                continue;
            }
            moved += 1;
            let mut differing = 0;
            for (at, &class) in mask.iter().enumerate() {
                let [x, y] = [at % 80, at / 80].map(|at| at as f64 + 0.5);
                let is_boxed = (edges[0] - 0.01..edges[2] + 0.01).contains(&x)
                    && (edges[1] - 0.01..edges[3] + 0.01).contains(&y);
                assert!(class == 0.0 || is_boxed, "{policy}");
                differing += u32::from((class == 1.0) != (image[3 * at] > 127.0));
            }
            assert!(differing < 20, "{policy}: {differing}");
        }
        assert!(moved > 5, "{policy}: {moved}");
    }
}

#[test]
fn a_box_that_has_left_the_image_never_gains_area() {
    for last in ["random-rotation:45/45", "pad:40"] {
        let chain = format!("pad:90/0/0/0,center-crop:60x20,{last}");
        let edges = numbers(&first(scene(1).transform("image", steps(&chain))), "boxes");
        assert_eq!((edges[2] - edges[0]) * (edges[3] - edges[1]), 0.0, "{chain}");
    }
}

#[test]
fn a_mask_is_padded_with_its_own_fill() {
    let corner = |chain, name| numbers(&first(scene(1).transform("image", steps(chain))), name)[0];
    for chain in ["letterbox:40:mask-fill=255", "random-rotation:45/45:fill=114:mask-fill=255"] {
        assert_eq!(["image", "mask", "masks"].map(|name| corner(chain, name)), [114.0, 255.0, 0.0]);
    }
    assert_eq!(corner("letterbox:40", "mask"), 0.0);
    let refusal =
        |name, chain| scene(1).transform(name, steps(chain)).build().unwrap_err().to_string();
    assert!(
        refusal("image", "pad:1:mask-fill=-1").starts_with("column \"mask\": pad:1:mask-fill=-1")
    );
    assert!(refusal("mask", "pad:1:fill=255").contains("padded with its mask-fill"));
    assert!(refusal("mask", "one-of(flip|invert)").contains("invert applies to images and video"));
}

#[test]
fn colour_steps_do_not_shift_another_columns_geometry() {
    let image = Value::from(noise(&[20, 30, 3], 0));
    let rows = snapshot([Column::image("a"), Column::image("b")], vec![[image.clone(), image]; 16]);
    let plain = "random-resized-crop:16,random-apply(random-rotation:30),flip,random-crop:9";
    let drawing = "color-jitter:0:p=0.5,random-resized-crop:16,random-erasing:scale=0,\
        random-apply(solarize:256:p=0.5,random-rotation:30),one-of(posterize:8|),flip,random-crop:9";
    let builder = Loader::builder(rows).transform("a", steps(drawing)).transform("b", steps(plain));
    let batch = first(builder);
    assert_eq!(numbers(&batch, "a"), numbers(&batch, "b"));
}

#[test]
fn the_frames_of_a_clip_share_their_draws() {
    let frame = noise(&[20, 30, 3], 0);
    let video = Tensor::from_vec([3, 20, 30, 3], frame.data().repeat(3)).unwrap();
    let chain = "random-resized-crop:12,rand-augment,color-jitter:0.4,normalize:imagenet,\
        random-erasing:value=random,channels-first";
    let images = column(Column::image("x"), vec![frame.into(); 12]).transform("x", steps(chain));
    let videos = column(Column::new("x", Kind::Video), vec![video.into(); 12]);
    let videos = first(videos.transform("x", steps(&format!("clip:3,{chain}"))));
    let images = first(images);
    let frames = images.array("x").unwrap().data().chunks(3 * 12 * 12 * 4).map(|it| it.repeat(3));
    assert_eq!(videos.array("x").unwrap().data(), frames.collect::<Vec<_>>().concat());
}

#[test]
fn a_size_that_is_drawn_is_known_before_the_read() {
    let builder = scene(8).transform("image", steps("scale-jitter:40"));
    let batches = Vec::from_iter(builder.clone().build().unwrap().epoch(0).map(Result::unwrap));
    let shapes = |name| {
        Vec::from_iter(batches.iter().map(|it| it.array(name).unwrap().shape()[1..3].to_vec()))
    };
    assert_eq!(shapes("image"), shapes("mask"));
    assert_ne!(shapes("image")[0], shapes("image")[1]);
    assert!(failure(builder.batch_size(8)).contains("cannot be stacked"));
}

#[test]
fn steps_on_pixels_may_follow_a_change_of_values_or_axes() {
    let image = noise(&[20, 30, 3], 0);
    let pairs = [
        ("channels-first,to-float,pad:2,invert", "pad:2,invert,to-float,channels-first"),
        ("normalize:imagenet,resize:9,flip:p=1", "resize:9,flip:p=1,normalize:imagenet"),
        (
            "channels-first,to-float,random-erasing:1:value=1",
            "random-erasing:1:value=255,to-float,channels-first",
        ),
    ];
    for (late, early) in pairs {
        assert!(through(&image, steps(late)) == through(&image, steps(early)), "{late}");
    }
}

#[test]
fn what_cannot_be_known_before_a_sample_is_an_error_of_its_row() {
    let late = [unchanged(), Transform::flip()];
    let message = scene(1).transform("image", late).build().unwrap_err().to_string();
    assert!(
        message.contains("column \"boxes\"") && message.contains("after a function"),
        "{message}"
    );
    let message = failure(scene(1).transform("image", steps("random-crop:70")));
    assert!(message.starts_with("row 0: column \"image\": a random crop of 70×70"), "{message}");
    let bands = column(Column::image("x"), [noise(&[4, 4, 6], 0).into()]);
    let message = failure(bands.clone().transform("x", steps("invert:p=0")));
    assert!(message.contains("needs 8-bit RGB"), "{message}");
    let turned = bands.decode("x", Decode::Native).transform("x", steps("random-rotation:180/180"));
    assert_eq!(arrays(turned, "x")[0].data()[..6], noise(&[4, 4, 6], 0).data()[90..]);
}
