//! MixUp, CutMix and mosaics.

use cenote_dataset::Snapshot;
use cenote_format::{BoxFormat, BoxUnit, Column, DType, Error, Kind, Tensor, Value};
use cenote_loader::{Batch, LastBatch, Loader, LoaderBuilder, Mix, OnError, Transform};

use crate::sources::{batches, failure, first, numbers, photos, snapshot, steps};

fn mix(text: &str) -> Mix {
    text.parse().unwrap()
}

/// Each row has its own class, and 20 times its number in every pixel.
fn flat(rows: u8) -> LoaderBuilder {
    let classes = (0..12).map(|class| class.to_string());
    let image = |row: u8| Tensor::from_vec([10, 12, 3], vec![20 * row; 360]).unwrap();
    let row = |row: u8| [image(row).into(), i32::from(row).into()];
    Loader::builder(snapshot(
        [Column::image("image"), Column::label("label", classes)],
        (0..rows).map(row),
    ))
}

/// For each row, the classes that its soft label has. Its pixels must have them in the same shares.
fn ingredients(batch: &Batch) -> Vec<Vec<usize>> {
    let (pixels, labels) = (numbers(batch, "image"), numbers(batch, "label"));
    let row = |(pixels, shares): (&[f64], &[f64])| {
        let wanted: f64 =
            shares.iter().enumerate().map(|(class, share)| 20.0 * class as f64 * share).sum();
        assert!((pixels.iter().sum::<f64>() / 360.0 - wanted).abs() <= 0.501);
        assert!((shares.iter().sum::<f64>() - 1.0).abs() < 1e-6);
        (0..12).filter(|&class| shares[class] > 0.0).collect()
    };
    pixels.chunks(360).zip(labels.chunks(12)).map(row).collect()
}

#[test]
fn each_row_is_mixed_with_the_one_before_and_its_label_says_how_much() {
    for text in ["mixup:4", "cutmix:4"] {
        let batch = first(flat(3).mix(mix(text)));
        assert_eq!(batch.array("label").unwrap().dtype(), DType::F32);
        assert_eq!(ingredients(&batch), [[0, 2], [0, 1], [1, 2]], "{text}");
        assert_eq!(ingredients(&first(flat(3).batch_size(1).mix(mix(text)))), [[0]]);
    }
    assert_eq!(ingredients(&first(flat(2).mix(mix("mixup:4:p=0")))), [[0], [1]]);
}

#[test]
fn a_choice_follows_its_weights_and_its_probability() {
    let loader = flat(2)
        .mix(mix("one-of:p=0.8:weights=1/3(mixup:50|cutmix:50)"))
        .threads(1)
        .build()
        .unwrap();
    let mut counts = [0; 3];
    for epoch in 0..400 {
        let pixels = numbers(&batches(&loader, epoch)[0], "image");
        let most = pixels[..360].iter().copied().fold(0.0, f64::max);
        counts[usize::from(most > 0.0) + usize::from(most == 20.0)] += 1;
    }
    assert!(
        counts
            .iter()
            .zip([80, 80, 240])
            .all(|(found, wanted): (&i32, i32)| (found - wanted).abs() < 30),
        "{counts:?}"
    );
}

#[test]
fn padding_and_skipped_rows_reach_no_row_that_counts() {
    let fails = Transform::map(
        |label, info| if info.id.0 == 7 { Err(Error::corrupt("no")) } else { Ok(label) },
    );
    let builder = flat(9).batch_size(6).last_batch(LastBatch::Pad).mix(mix("mixup:4"));
    let loader = builder.transform("label", [fails]).on_error(OnError::Skip).build().unwrap();
    let last = &batches(&loader, 0)[1];
    assert_eq!(last.skipped().len(), 1);
    assert_eq!(ingredients(last), [[6, 8], [6, 8], [3, 5], [3, 4], [4, 5]]);

    let empty = first(flat(1).batch_size(1).rank(1, 2).mix(mix("mixup:1")));
    assert_eq!(empty.array("label").unwrap().shape(), [0, 12]);
}

#[test]
fn a_resume_on_other_threads_and_with_no_memory_repeats_every_byte() {
    let builder = Loader::builder(photos(20)).batch_size(4).shuffle(3).label_smoothing(0.1);
    let builder = builder
        .transform("image", steps("random-resized-crop:8"))
        .mix(mix("one-of(mixup:1|cutmix:1)"));
    let loader = builder.clone().threads(3).build().unwrap();
    let resumed =
        builder.threads(1).memory(0).resume(&loader.state(1, 2).unwrap()).build().unwrap();
    let contents = |batches: &[Batch]| {
        Vec::from_iter(
            batches.iter().map(|batch| ["image", "label"].map(|name| numbers(batch, name))),
        )
    };
    assert_eq!(contents(&batches(&resumed, 1)), contents(&batches(&loader, 1)[2..]));
    assert_ne!(contents(&batches(&loader, 0)), contents(&batches(&loader, 1)));
}

#[test]
fn pixels_are_mixed_as_bytes_and_then_converted() {
    let builder = Loader::builder(photos(3)).mix(mix("mixup:4"));
    let bytes = numbers(&first(builder.clone()), "image");
    let floats = first(builder.transform("image", steps("to-float,channels-first")));
    assert_eq!(floats.array("image").unwrap().shape(), [3, 3, 12, 16]);
    let reds = numbers(&floats, "image").into_iter().take(12 * 16);
    assert!(
        reds.zip(bytes.iter().step_by(3)).all(|(float, byte)| (float * 255.0 - byte).abs() < 1e-4)
    );
}

#[test]
fn the_budget_counts_the_rows_that_wait_to_be_mixed() {
    let peak = |builder: LoaderBuilder| {
        let mut epoch =
            builder.transform("image", steps("resize:200x200")).memory(0).build().unwrap().epoch(0);
        epoch.next().unwrap().unwrap();
        epoch.stats().peak_memory / (4 * 200 * 200 * 3)
    };
    assert_eq!([peak(flat(4)), peak(flat(4).mix(mix("mixup:1")))], [1, 2]);
}

/// Black images of several sizes, each with one object whose pixels have 40 times its class.
fn scenes() -> Snapshot {
    let columns = [
        Column::image("image"),
        Column::boxes("boxes", BoxFormat::Ccwh, BoxUnit::Fractions),
        Column::labels("labels", ["0", "1", "2", "3", "4", "5", "6"]),
        Column::new("masks", Kind::InstanceMasks),
        Column::new("polygons", Kind::Polygons),
        Column::new("keypoints", Kind::Keypoints),
        Column::new("regions", Kind::Mask),
    ];
    let row = |class: usize| {
        let [height, width] = [16 + 8 * class, 64 - 8 * class];
        let is_inside = |at: usize| {
            (height / 4..height * 3 / 4).contains(&(at / width))
                && (width / 4..width * 3 / 4).contains(&(at % width))
        };
        let inside: Vec<bool> = (0..height * width).map(is_inside).collect();
        let level = |inside: &bool| u8::from(*inside) * 40 * class as u8;
        let [x, y] = [width, height].map(|len| len as f32 / 4.0);
        let outline = vec![x, y, 3. * x, y, 3. * x, 3. * y, x, 3. * y];
        [
            Tensor::from_vec(
                [height, width, 3],
                inside.iter().flat_map(|it| [level(it); 3]).collect(),
            )
            .unwrap()
            .into(),
            Tensor::from_vec([1, 4], vec![0.5f32; 4]).unwrap().into(),
            vec![class as i32].into(),
            Tensor::from_vec([1, height, width], inside.clone()).unwrap().into(),
            Value::Sequence(vec![Tensor::from_vec([4, 2], outline).unwrap().into()]),
            Tensor::from_vec([1, 1, 3], vec![2. * x, 2. * y, 2.]).unwrap().into(),
            Tensor::from_vec([height, width], inside.iter().map(level).collect()).unwrap().into(),
        ]
    };
    snapshot(columns, (1..=6).map(row))
}

/// The least and the most x and y of some points.
fn around(points: impl Iterator<Item = [f64; 2]>) -> [f64; 4] {
    points.fold([f64::MAX, f64::MAX, f64::MIN, f64::MIN], |[a, b, c, d], [x, y]| {
        [a.min(x), b.min(y), c.max(x), d.max(y)]
    })
}

#[test]
fn a_mosaics_annotations_lie_on_their_pixels() {
    let mosaic = Mix::mosaic_with([48, 64], 0.5..=1.5, 0.1, 114).probability(0.8);
    let dropping = "min-size=3".parse().unwrap();
    let loader = Loader::builder(scenes()).mix(mosaic).drop_objects(dropping).build().unwrap();
    let mut counts = [0; 5];
    for batch in (0..12).flat_map(|epoch| batches(&loader, epoch)) {
        assert_eq!(batch.array("image").unwrap().shape(), [6, 48, 64, 3]);
        let (pixels, regions) = (numbers(&batch, "image"), numbers(&batch, "regions"));
        let (labels, masks) = (numbers(&batch, "labels"), numbers(&batch, "masks"));
        let (boxes, keypoints) = (numbers(&batch, "boxes"), numbers(&batch, "keypoints"));
        let mut object = 0;
        for (row, outlines) in batch.list("polygons").unwrap().iter().enumerate() {
            let Value::Sequence(outlines) = outlines else { panic!("{outlines:?}") };
            counts[outlines.len()] += 1;
            for outline in outlines {
                let numbers: [f64; 4] = boxes[4 * object..][..4].try_into().unwrap();
                let [a, b, c, d] = BoxFormat::Ccwh.convert(numbers, BoxFormat::Ltrb);
                let sides = [a * 64.0, b * 48.0, c * 64.0, d * 48.0];
                let is_near = |found: [f64; 4], by: f64| {
                    found.iter().zip(sides).all(|(a, b)| (a - b).abs() <= by)
                };
                let corners = outline.as_tensor().unwrap().to_vec::<f32>().unwrap();
                assert!(is_near(
                    around(corners.chunks(2).map(|at| [at[0].into(), at[1].into()])),
                    1e-3
                ));
                let covered = (0..48 * 64).filter(|at| masks[object * 48 * 64 + at] == 1.0);
                assert!(is_near(
                    around(covered.map(|at| [(at % 64) as f64 + 0.5, (at / 64) as f64 + 0.5])),
                    1.01
                ));
                let middle = row * 48 * 64
                    + (numbers[1] * 48.0) as usize * 64
                    + (numbers[0] * 64.0) as usize;
                assert_eq!(regions[middle], 40.0 * labels[object]);
                assert!((pixels[3 * middle] - regions[middle]).abs() < 20.0);
                let [x, y, visibility] = keypoints[3 * object..][..3].try_into().unwrap();
                let is_in_box =
                    (sides[0]..=sides[2]).contains(&x) && (sides[1]..=sides[3]).contains(&y);
                assert!(if visibility == 2.0 { is_in_box } else { [x, y] == [0.0; 2] });
                object += 1;
            }
        }
        assert_eq!([labels.len(), boxes.len() / 4, masks.len() / (48 * 64)], [object; 3]);
    }
    assert!(counts[1] > 5 && counts[2] > 5 && counts[4] > 0, "{counts:?}");
}

#[test]
fn a_blend_of_mosaics_has_the_objects_of_both() {
    let builder =
        Loader::builder(scenes()).columns(["image", "boxes", "labels"]).mix(Mix::mosaic(32));
    let labels = |builder| first(builder).list("labels").unwrap().to_vec();
    let [alone, blended] = [builder.clone(), builder.mix(Mix::mixup(32.0))].map(labels);
    let classes = |value: &Value| value.as_tensor().unwrap().to_vec::<i64>().unwrap();
    assert_eq!(classes(&blended[3]), [classes(&alone[3]), classes(&alone[2])].concat());
    let one = first(Loader::builder(scenes()).batch_size(1).mix(Mix::mosaic(32)));
    assert!(numbers(&one, "labels").iter().all(|&class| class == 1.0));
}

#[test]
fn what_cannot_be_mixed_is_refused_by_name() {
    let objects = |columns: &[&str]| Loader::builder(scenes()).columns(columns);
    let image = Tensor::from_vec([1, 1, 3], vec![0u8; 3]).unwrap();
    let columns = [Column::image("image"), Column::scalar("digit", DType::I64)];
    let digits =
        Loader::builder(snapshot(columns, [[image.into(), 7i64.into()]])).mix(mix("mixup:1"));
    assert_eq!(numbers(&first(digits.clone().num_classes("digit", 8)), "digit")[7], 1.0);
    let mistakes = [
        (digits.clone(), "\"digit\": no column of labels is loaded"),
        (digits.num_classes("digit", 7), "row 0: column \"digit\": 7 is not a class from 0 to 6"),
        (objects(&["image", "boxes"]).mix(mix("cutmix:1")), "\"boxes\": cutmix would hide objects"),
        (objects(&["image", "regions"]).mix(mix("mixup:1")), "\"regions\": mixup cannot blend"),
        (
            objects(&["image"]).mix(mix("mixup:1")),
            "row 1: column \"image\": uint8 32×48×3 cannot be mixed",
        ),
        (objects(&["boxes"]).mix(mix("mosaic:8")), "none are decoded"),
        (flat(2).mix(mix("mosaic:8")), "\"label\": a mosaic of four images has no class"),
        (flat(2).mix(mix("mixup:0")), "\"image\": the alpha"),
        (flat(2).mix(mix("cutmix:1:p=2")), "from 0 to 1, not 2"),
        (flat(2).mix(mix("mosaic:0")), "a mosaic has sides"),
        (flat(2).mix(mix("one-of(mosaic:8|mixup:1)")), "cannot be one of several"),
        (
            flat(2).mix(mix("mixup:1")).label_smoothing(2.0),
            "\"label\": --label-smoothing is from 0 to 1",
        ),
        (flat(2).label_smoothing(0.1), "and there are none"),
    ];
    for (builder, expected) in mistakes {
        let message = failure(builder);
        assert!(message.contains(expected), "{message}");
    }
    assert!("mixup".parse::<Mix>().unwrap_err().to_string().contains("such as mixup:0.2"));
}
