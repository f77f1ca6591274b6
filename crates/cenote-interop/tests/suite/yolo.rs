//! YOLO, in and out.

use cenote_interop::{Format, OnError};
use serde_json::json;

use crate::scratch::*;

fn folder(yaml: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.images(&["images/train/a.png", "images/train/b.png", "images/val/a.png", "plot.png"]);
    scratch.write("labels/train/a.txt", "\u{feff}1 0.5 0.5 0.25 0.5\r\n\r\n0\t.1 .1 0 .1 \r\n");
    scratch.write("labels/train/b.txt", "").write("data.yaml", yaml);
    scratch
}

#[test]
fn no_label_file_is_null_and_an_empty_one_is_empty() {
    for yaml in [
        "train: images/train\nval: images/val\nnames: [cat, 'dog: big']",
        "path: /home/me/set\r\ntrain: [images\\train]\r\nval: ../images/val/\r\nnames:\r\n  1: 'dog: big'\r\n  0: cat",
    ] {
        let scratch = folder(yaml);
        for source in ["", "data.yaml"] {
            let (dataset, report) = imported(&scratch.path(source), options());
            assert_eq!(column_names(&dataset), ["image", "path", "boxes", "labels", "split"]);
            assert_eq!(json(&dataset, "labels"), json!([["dog: big", "cat"], [], null]));
            assert_eq!(
                json(&dataset, "boxes"),
                json!([[[0.5, 0.5, 0.25, 0.5], [0.1, 0.1, 0, 0.1]], [], null])
            );
            assert_eq!(json(&dataset, "split"), json!(["train", "train", "val"]));
            assert_warns(&report.warnings, "no area was kept as it is (images/train/a.png)");
            assert_warns(&report.warnings, "ignored (plot.png)");
            assert_comes_back(&dataset, Format::Yolo);
        }
    }
}

#[test]
fn labels_beside_images_take_their_names_from_a_list_or_their_numbers() {
    let scratch = Scratch::new();
    scratch.images(&["a.png", "a.jpg"]).write("a.txt", "1 .5 .5 1 1 0.9").write("lost.txt", "");
    assert_refused(
        &unborn(),
        &scratch.path(""),
        options(),
        &["a.txt could belong to a.jpg or to a.png"],
    );
    scratch.write("a.png.txt", scratch.text("a.txt"));
    std::fs::rename(scratch.path("a.txt"), scratch.path("a.jpg.txt")).unwrap();
    let (dataset, report) = imported(&scratch.path(""), options());
    assert_eq!(
        (classes(&dataset, "labels"), json(&dataset, "scores")),
        (vec!["0".into(), "1".into()], json!([[0.9], [0.9]]))
    );
    assert_warns(&report.warnings, "named by number");
    assert_warns(&report.warnings, "no image, and was ignored (lost.txt)");
    let out = Scratch::new();
    assert_warns(&exported(&dataset, &out.path("out"), Format::Yolo).warnings, "columns: scores");
    assert_eq!(
        out.list("out"),
        ["data.yaml", "images/a-2.png", "images/a.jpg", "labels/a-2.txt", "labels/a.txt"]
    );
    assert_eq!(
        column_names(&imported(&out.path("out"), options()).0),
        ["image", "path", "boxes", "labels"]
    );

    scratch.write("classes.txt", b"crane\r\ncrane\r\ncaf\xe9\r\n\r\n");
    assert_eq!(
        classes(&imported(&scratch.path(""), options().encoding("latin1")).0, "labels"),
        ["crane", "crane (1)", "café"]
    );
}

#[test]
fn captions_beside_images_are_no_labels() {
    let scratch = Scratch::new();
    scratch.images(&["a.png"]).write("a.txt", "2 cats on 1 mat");
    assert_eq!(imported(&scratch.path(""), options()).1.format, Format::Folder);
}

#[test]
fn polygons_give_boxes_masks_and_outlines_in_pixels() {
    let scratch = folder("train: train.txt\nval: validation.txt\nnames: [cat]");
    scratch.write("train.txt", "./images/train/a.png\n/old/images/train/b.png\nimages/gone.png");
    scratch.write("validation.txt", "images/val/a.png");
    scratch.write("labels/train/a.txt", "0 .25 .5 .5 .5 .5 1 .25 1\n0 .5 .5 .1 .1");
    let (dataset, report) = imported(&scratch.path(""), options());
    assert_eq!(json(&dataset, "boxes")[0], json!([[0.375, 0.75, 0.25, 0.5], [0.5, 0.5, 0.1, 0.1]]));
    assert_eq!(
        json(&dataset, "polygons")[0],
        json!([[[10, 10], [20, 10], [20, 20], [10, 20]], []])
    );
    let masks = values(&dataset, "masks")[0].as_tensor().unwrap().data().clone();
    assert_eq!(masks.iter().filter(|on| **on == 1).count(), 100);
    assert_eq!(json(&dataset, "split"), json!(["train", "train", "validation"]));
    assert_warns(&report.warnings, "(train.txt, line 3)");

    scratch.write("labels/train/a.txt", "0 .25 .5 .5 .5 .5 1 .25 1");
    let out = assert_comes_back(&imported(&scratch.path(""), options()).0, Format::Yolo);
    assert!(out.text("out/data.yaml").contains("val: \"validation.txt\""));
}

#[test]
fn keypoints_keep_their_mirror_images() {
    let scratch = folder("kpt_shape: [2, 2]\nflip_idx: [1, 0]\nnames: [cat]");
    scratch.write("labels/train/a.txt", "0 .5 .5 1 1 .25 .5 0 0");
    let (first, out) = (imported(&scratch.path(""), options().include("images")).0, Scratch::new());
    exported(&first, &out.path("out"), Format::Yolo);
    for dataset in [first, imported(&out.path("out"), options()).0] {
        let snapshot = dataset.snapshot();
        assert_eq!(
            snapshot.schema().column("keypoints").unwrap().metadata()["flip"],
            json!([1, 0])
        );
    }
}

#[test]
fn keypoints_follow_their_declared_shape() {
    let scratch = folder("kpt_shape: [2, 2]\nnames: [cat]");
    scratch.write("labels/train/a.txt", "0 .5 .5 1 1 .25 .5 0 0");
    let (dataset, _) = imported(&scratch.path(""), options().include("images"));
    assert_eq!(json(&dataset, "keypoints"), json!([[[[10, 10, 2], [0, 0, 0]]], [], null]));
    assert_comes_back(&dataset, Format::Yolo);
}

#[test]
fn damage_never_panics() {
    let scratch = folder("train: images/train\nnames: {0: a, 1: b}");
    scratch.write("labels/train/b.txt", "1 0.2 0.5 0.5 0.5 0.5 1 0.25 1\n0 0.5 0.5 0.1 0.1");
    assert_survives_damage(&scratch, "labels/train/b.txt", Format::Yolo);
    assert_survives_damage(&folder("names: {0: a, 1: b}\nval: 1"), "data.yaml", Format::Yolo);
}

#[test]
fn a_stray_number_does_not_make_a_million_classes() {
    let scratch = Scratch::new();
    scratch.images(&["images/a.png"]).write("labels/a.txt", "999999 0.5 0.5 0.2 0.2");
    let words = ["labels/a.txt: line 1", "from 0 to 99999"];
    assert_refused(&unborn(), &scratch.path(""), options().format(Format::Yolo), &words);
}

#[test]
fn faults_are_named() {
    let scratch = folder("names: [cat]");
    assert_refused(
        &unborn(),
        &scratch.path(""),
        options(),
        &["labels/train/a.txt: line 1", "no class 1"],
    );
    assert_eq!(imported(&scratch.path(""), options().on_error(OnError::Skip)).1.rows_skipped, 1);
    let deep = format!("names: {}", "[".repeat(100));
    for (yaml, cause) in
        [("names: [a", "YAML"), ("names: {x: a}", "names must be"), (&deep, "deep")]
    {
        assert_refused(&unborn(), &folder(yaml).path(""), options(), &["data.yaml", cause]);
    }
}

#[test]
#[ignore = "needs CENOTE_TEST_DATA and CENOTE_TEST_PYTHON"]
fn real_labels_are_what_python_reads() {
    const SCRIPT: &str = "
import json, pathlib, sys
root = pathlib.Path(sys.argv[1])
rows = []
for image in sorted(root.glob('images/*/*.jpg')):
    file = pathlib.Path(str(image.with_suffix('.txt')).replace('/images/', f'/{sys.argv[2]}/'))
    lines = [line.split() for line in file.read_text().splitlines()] if file.exists() else None
    rows.append(lines and [[int(line[0]), [float(x) for x in line[1:]]] for line in lines])
print(json.dumps(rows))";
    let read = |folder: &str, labels| python(SCRIPT, &[folder, labels]);
    let (boxes, _) = imported(&real("yolo"), options());
    let out = assert_comes_back(&boxes, Format::Yolo);
    assert_eq!(read(&out.path("out"), "labels"), read(&real("yolo"), "labels"));

    // These files number their classes as COCO does, which data.yaml does not.
    let segments = || options().annotations(real("yolo/labels_seg"));
    assert_refused(&unborn(), &real("yolo"), segments(), &["no class 86"]);
    let (polygons, _) = imported(&real("yolo/images"), segments());
    let out = Scratch::new();
    exported(&polygons, &out.path("out"), Format::Yolo);
    let (again, _) = imported(&out.path("out"), options());
    for column in ["image", "boxes", "labels", "masks", "polygons", "split"] {
        assert_eq!(values(&again, column), values(&polygons, column), "{column}");
    }

    assert_eq!(read(&out.path("out"), "labels"), read(&real("yolo"), "labels_seg"));
}

#[test]
#[ignore = "needs CENOTE_TEST_DATA"]
fn real_boxes_keep_their_place_from_coco_to_yolo_and_back() {
    let (scratch, (coco, _)) = (Scratch::new(), imported(&real("coco"), options()));
    assert_warns(
        &exported(&coco, &scratch.path("yolo"), Format::Yolo).warnings,
        "a crowd was left out",
    );
    exported(&imported(&scratch.path("yolo"), options()).0, &scratch.path("coco"), Format::Coco);
    let (again, _) = imported(&scratch.path("coco"), options());
    let numbers = |dataset, column| -> Vec<f64> {
        let cells = values(dataset, column);
        cells
            .iter()
            .flat_map(|own| own.as_tensor().unwrap().numbers())
            .map(|own| own.as_f64())
            .collect()
    };
    let (before, crowds) = (numbers(&coco, "boxes"), numbers(&coco, "iscrowd"));
    let before: Vec<_> =
        before.chunks(4).zip(crowds).filter(|own| own.1 == 0.0).flat_map(|own| own.0).collect();
    let after = numbers(&again, "boxes");
    assert_eq!((before.len(), after.len()), (4 * 182, 4 * 182));
    assert!(before.iter().zip(after).all(|(a, b)| (*a - b).abs() < 1e-3));
    assert_eq!(json(&again, "split"), json(&coco, "split"));
}
