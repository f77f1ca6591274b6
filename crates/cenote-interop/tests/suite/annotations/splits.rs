//! YOLO's splits, in and out.

use cenote_interop::Format;
use serde_json::json;

use crate::scratch::*;

fn labelled(images: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    for image in images {
        let labels = image.replace("images/", "labels/").replace(".png", ".txt");
        scratch.images(&[image]).write(&labels, "0 .5 .5 1 1");
    }
    scratch
}

#[test]
fn images_that_two_splits_name_come_back_under_both() {
    for (yaml, splits, written) in [
        ("val: images/train\ntrain: images/train", ["train", "train", ""], "train train"),
        (
            "train: images/train\ntest: images/val\nval: images/val",
            ["train", "train", "val"],
            "train val val",
        ),
        ("train: images\nval: images", ["train", "train", "val"], "train val"),
        (
            "train: [images/train, images/val]\nval: images/val",
            ["train", "train", "val"],
            "train val",
        ),
        ("train: images/train\nval: few.txt", ["train", "val", ""], "train val"),
        ("test: images", ["test", "test", "test"], "test test test"),
    ] {
        let scratch = labelled(&["images/train/a.png", "images/train/b.png", "images/val/a.png"]);
        scratch
            .write("few.txt", "/old/train/b.png")
            .write("data.yaml", format!("{yaml}\nnames: [bolt]"));
        let (dataset, _) = imported(&scratch.path(""), options());
        assert_eq!(
            json(&dataset, "split"),
            json!(splits.map(|s| (!s.is_empty()).then_some(s))),
            "{yaml}"
        );
        let out = assert_comes_back(&dataset, Format::Yolo).text("out/data.yaml");
        for (key, split) in ["train", "val", "test"].into_iter().zip(written.split(' ')) {
            assert!(out.contains(&format!("{key}: \"{split}.txt\"")), "{yaml} gave {out}");
        }
    }
}

#[test]
fn darknet_lists_are_splits() {
    let scratch = labelled(&["obj/a.png", "obj/b.png", "obj/test1.png"]);
    scratch.write("obj.names", "bolt").write("train.txt", "data/obj/a.png\r\ntest1.png\r\n");
    scratch.write("test.txt", r"C:\darknet\data\obj\b.png");
    let (dataset, report) = imported(&scratch.path(""), options());
    assert_eq!(json(&dataset, "split"), json!(["train", "test", "train"]));
    assert_eq!((report.ignored, report.warnings), (0, vec![]));

    scratch
        .write("obj.data", "classes = 1\ntrain = data/train.txt\nvalid=data/test.txt\neval = coco");
    let (dataset, report) = imported(&scratch.path(""), options());
    assert_eq!(json(&dataset, "split"), json!(["train", "valid", "train"]));
    assert_eq!((report.ignored, report.warnings), (0, vec![]));
}

#[test]
fn a_yaml_file_with_no_names_still_gives_splits() {
    let scratch = labelled(&["images/one/a.png", "images/two/a.png"]);
    scratch
        .write("data.yaml", "train: images/one\nval: images/two\nnc: 1")
        .write("classes.txt", "bolt");
    let (dataset, _) = imported(&scratch.path(""), options());
    assert_eq!(json(&dataset, "split"), json!(["train", "val"]));
    assert_eq!(classes(&dataset, "labels"), ["bolt"]);
}

#[test]
fn a_split_with_no_labels_is_still_yolo_when_it_alone_is_included() {
    let scratch = labelled(&["images/train/a.png"]);
    let (dataset, report) =
        imported(&scratch.images(&["images/test/a.png"]).path(""), options().include("images"));
    assert_eq!((report.format, json(&dataset, "labels")), (Format::Yolo, json!([null, ["0"]])));
    scratch.write("classes.txt", "bolt");
    let (dataset, report) = imported(&scratch.path(""), options().include("images/test"));
    assert_eq!((report.format, json(&dataset, "labels")), (Format::Yolo, json!([null])));
}
