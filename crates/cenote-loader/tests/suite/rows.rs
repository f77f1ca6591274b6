//! Views, row transforms and dropped objects.

use cenote_dataset::Snapshot;
use cenote_format::{BoxFormat, BoxUnit, Codec, Column, DType, Error, Kind, Tensor, Value};
use cenote_loader::{Collate, DropObjects, Loader, OnError, Transform};
use cenote_store::Store;

use crate::sources::{
    batches, encoded, failure, first, noise, numbers, photos, snapshot, snapshot_in, steps,
};

/// Images of 20 × 20 with three objects: in the corner, in the middle, and a quarter in the middle.
fn scenes() -> Snapshot {
    let vector = |name, dtype| Column::tensor(name, dtype).with_shape([None]);
    let columns = [
        Column::image("image"),
        Column::boxes("boxes", BoxFormat::Ltwh, BoxUnit::Pixels),
        Column::labels("labels", ["a", "b", "c"]),
        Column::new("masks", Kind::InstanceMasks),
        vector("areas", DType::F64),
        vector("weights", DType::F64),
        Column::new("attributes", Kind::Json),
        Column::text("captions").into_sequence(),
    ];
    let boxes = [0f32, 0., 4., 4., 8., 8., 2., 3., 13., 13., 4., 4.];
    let row = |row| {
        [
            noise(&[20, 20, 3], row).into(),
            Tensor::from_vec([3, 4], boxes.to_vec()).unwrap().into(),
            vec![0i32, 1, 2].into(),
            Tensor::from_vec([3, 20, 20], (0..1200).map(|at| at >= 800).collect()).unwrap().into(),
            vec![16.0, 6.0, 17.0].into(),
            vec![1.0, 2.0, 3.0].into(),
            r#"[{"n":0},{"n":1},{"n":2}]"#.into(),
            Value::Sequence(vec!["x".into(), "y".into(), "z".into()]),
        ]
    };
    snapshot(columns, (0..2).map(row))
}

#[test]
fn views_draw_apart_and_read_their_column_once() {
    let row = |row| [encoded(&noise(&[60, 80, 3], row), Codec::Png)];
    let source = snapshot_in(Store::memory(), [Column::image("image")], (0..8).map(row));
    let bytes_read = |loader: Loader| {
        let mut epoch = loader.epoch(0);
        let batch = epoch.next().unwrap().unwrap();
        (epoch.stats().store.bytes_read, batch)
    };
    let builder = Loader::builder(source);
    let single = builder.clone().transform("image", steps("random-resized-crop:16"));
    bytes_read(single.clone().build().unwrap());
    let (once, _) = bytes_read(single.build().unwrap());
    let views =
        [("a", 16), ("b", 16), ("small", 6)].into_iter().fold(builder, |builder, (name, side)| {
            builder.view("image", name, [Transform::random_resized_crop(side)])
        });
    let (for_views, batch) = bytes_read(views.clone().build().unwrap());
    assert!(for_views == once && once > 8 * 60 * 80 * 3, "{for_views} {once}");
    assert!(batch.columns().map(|(name, _)| name).eq(["image/a", "image/b", "image/small"]));
    assert_eq!(batch.array("image/small").unwrap().shape(), [8, 6, 6, 3]);
    assert_ne!(numbers(&batch, "image/a"), numbers(&batch, "image/b"));
    assert_eq!(numbers(&first(views.threads(1)), "image/b"), numbers(&batch, "image/b"));
}

#[test]
fn views_share_their_columns_steps_and_each_has_its_annotations() {
    let builder = Loader::builder(scenes())
        .transform("image", steps("center-crop:16"))
        .view("image", "a", steps("resize:32"))
        .view("image", "b", steps("center-crop:10"));
    let batch = first(builder.clone());
    assert_eq!(numbers(&batch, "boxes/a")[4..8], [12., 12., 4., 6.]);
    assert_eq!(numbers(&batch, "boxes/b")[4..8], [3., 3., 2., 3.]);
    assert_eq!(batch.list("masks/a").unwrap()[0].as_tensor().unwrap().shape(), [3, 32, 32]);
    assert_eq!(numbers(&batch, "labels"), [0., 1., 2., 0., 1., 2.]);
    let direct = first(Loader::builder(scenes()).transform("image", steps("center-crop:10")));
    assert_eq!(numbers(&batch, "image/b"), numbers(&direct, "image"));

    let dropping = DropObjects::default().min_visible(0.2);
    let batch = first(builder.drop_objects(dropping).collate("labels/b", Collate::Pad(-1.0)));
    assert_eq!(numbers(&batch, "labels/a")[..3], [0., 1., 2.]);
    assert_eq!(batch.array("labels/b").unwrap().to_vec::<i64>().unwrap(), [1, 2, 1, 2]);
}

#[test]
fn an_object_is_dropped_from_its_own_columns_and_from_no_other() {
    let cropped =
        Loader::builder(scenes()).batch_size(1).transform("image", steps("center-crop:10"));
    let batch = first(cropped.clone().drop_objects(DropObjects::default()));
    assert_eq!(numbers(&batch, "boxes"), [3., 3., 2., 3., 8., 8., 2., 2.]);
    assert_eq!(numbers(&batch, "labels"), [1., 2.]);
    assert_eq!(numbers(&batch, "areas"), [6., 17.]);
    assert_eq!(numbers(&batch, "masks"), [[0.; 100], [1.; 100]].concat());
    assert_eq!(batch.list("attributes").unwrap(), [r#"[{"n":1},{"n":2}]"#.into()]);
    assert_eq!(numbers(&batch, "weights"), [1., 2., 3.]);
    assert!(matches!(batch.list("captions").unwrap(), [Value::Sequence(all)] if all.len() == 3));

    let told = cropped.follow("weights", Some("boxes")).follow("areas", None);
    for (limits, kept) in [
        ("min-visible=0.25", &[2., 3.][..]),
        ("min-visible=0.26", &[2.]),
        ("min-area=5", &[2.]),
        ("min-size=2.5", &[]),
    ] {
        let batch = first(told.clone().drop_objects(limits.parse().unwrap()));
        assert_eq!(numbers(&batch, "weights"), kept, "{limits}");
        assert_eq!(numbers(&batch, "areas").len(), 3);
    }
}

#[test]
fn boxes_are_judged_before_a_closure_gives_them_another_form() {
    let widths = Transform::map(|boxes, _| {
        let boxes = boxes.as_tensor().unwrap();
        Ok(boxes.slice(&[0..boxes.shape()[0], 2..3])?.into())
    });
    let builder =
        Loader::builder(scenes()).batch_size(1).transform("image", steps("center-crop:10"));
    let batch = first(builder.transform("boxes", [widths]).drop_objects(DropObjects::default()));
    assert_eq!(numbers(&batch, "boxes"), [2., 2.]);
}

#[test]
fn a_row_transform_adds_and_removes_columns_and_may_skip_a_row() {
    let builder = Loader::builder(photos(4)).transform("image", steps("center-crop:2"));
    let builder = builder.on_error(OnError::Skip).row_transform(|mut row, info| {
        if info.id.0 == 1 {
            return Err(Error::corrupt("blurred"));
        }
        let label = row.remove("label").unwrap().as_i64().unwrap();
        let side = row.get("image").unwrap().as_tensor().unwrap().shape()[0];
        row.insert("sides", vec![side as i64; label as usize + 1]);
        row.insert("name", format!("row {}", info.id));
        Ok(row)
    });
    let batch = first(builder.collate("sides", Collate::Pad(0.0)));
    assert!(batch.columns().map(|(name, _)| name).eq(["image", "sides", "name"]));
    assert_eq!(numbers(&batch, "sides"), [2., 0., 0., 2., 2., 2., 2., 0., 0.]);
    assert_eq!(batch.list("name").unwrap()[1], "row 2".into());
    assert_eq!(batch.skipped()[0].error.to_string(), "row 1: blurred");

    let uneven = Loader::builder(photos(4)).row_transform(|mut row, info| {
        if info.id.0 == 2 {
            row.remove("label");
        }
        Ok(row)
    });
    assert!(
        failure(uneven)
            .contains("\"label\": the row transform gave it for only one of rows 0 and 2")
    );
}

#[test]
fn a_closure_may_not_resize_an_image_away_from_its_annotations() {
    let corner = Transform::map(|image, _| {
        Ok(image.as_tensor().unwrap().slice(&[0..5, 0..5, 0..3])?.into())
    });
    let builder = Loader::builder(scenes()).columns(["image", "boxes"]);
    let message = failure(builder.clone().transform("image", [corner.clone()]));
    assert!(
        message.starts_with("row 0: column \"boxes\": a function changed the size"),
        "{message}"
    );
    first(builder.clone().transform("image", [corner]).follow("boxes", None));
    first(builder.transform("image", [Transform::map(|image, _| Ok(image))]));
}

#[test]
fn wrong_settings_name_their_column() {
    let builder = || Loader::builder(scenes());
    let dropping = DropObjects::default();
    let tags =
        [Column::boxes("boxes", BoxFormat::Ltrb, BoxUnit::Pixels), Column::labels("tags", ["a"])];
    let boxes = Tensor::from_vec([1, 4], vec![0f32, 0., 1., 1.]).unwrap();
    let tagged = Loader::builder(snapshot(tags, [[boxes.into(), vec![0i32, 0].into()]]));
    let mistakes = [
        (
            builder().view("image", "a", []).view("image", "a", []),
            "\"image/a\": a view has this name",
        ),
        (builder().view("image", "a", steps("mono")), "\"image\": view \"a\": it is image"),
        (builder().view("imag", "a", []), "did you mean \"image\""),
        (
            builder().view("image", "a", []).collate("image/b", Collate::List),
            "no column \"image/b\"",
        ),
        (builder().transform("image", steps("to-float")).view("image", "a", []), "in each view"),
        (builder().drop_objects(dropping.min_visible(2.0)), "\"boxes\": the least size"),
        (builder().columns(["image"]).drop_objects(dropping), "none are loaded"),
        (
            builder().follow("image", Some("boxes")).drop_objects(dropping),
            "\"image\": it has 20 items",
        ),
        (tagged.clone().drop_objects(dropping), "\"tags\": it may have a class for each box"),
        (tagged.follow("tags", Some("boxes")).drop_objects(dropping), "2 items for 1 objects"),
    ];
    for (builder, expected) in mistakes {
        let message = failure(builder);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn an_empty_batch_has_each_view() {
    let builder = Loader::builder(photos(1)).batch_size(1).rank(1, 2);
    let loader = builder.view("image", "a", steps("resize:4x4")).build().unwrap();
    assert_eq!(batches(&loader, 0)[0].array("image/a").unwrap().shape(), [0, 4, 4, 3]);
}
