//! Which image an annotation belongs to, and in which encoding it names its class.

use serde_json::json;

use super::coco;
use crate::scratch::*;

fn boxed(names: &[&str]) -> String {
    coco(names, &json!({"bbox": [1, 2, 3, 4]}))
}

fn xml(image: &str) -> String {
    format!(
        "<annotation><filename>{image}</filename><object><name>bolt</name><bndbox><xmin>1</xmin>\
         <ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox></object></annotation>"
    )
}

#[test]
fn a_file_name_finds_the_only_image_that_fits() {
    for (document, written, path, other) in [
        ("result.json", "images/1/x.png", "images/x.png", "images/y.png"),
        ("result.json", "/data/upload/7/x.png", "images/x.png", "images/y.png"),
        ("result.json", r"..\..\media\day\x.png", "day/x.png", "night/x.png"),
        ("result.json", " cafe\u{301}\u{a0}1.png", "café 1.png", "cafe 1.png"),
        ("result.json", "café.png", "cafe\u{301}.png", "cafe.png"),
        ("annotations/day.json", "x.png", "day/x.png", "night/x.png"),
        ("annotations/instances_val.json", "x.png", "val/x.png", "annotations/plots/y.png"),
        ("annotations/instances_val.json", "x.png", "train/x.png", "val/y.png"),
        ("annotations/all.json", "x.png", "x.png", "cat/x.png"),
    ] {
        let scratch = Scratch::new();
        scratch.images(&[path, other]).write(document, boxed(&[written]));
        let (dataset, _) = imported(&scratch.path(""), options());
        assert_eq!(json(&dataset, "path"), json!([path]), "{written} in {document}");
    }
}

#[test]
fn a_namesake_is_not_taken_for_a_missing_image() {
    let scratch = Scratch::new();
    scratch.images(&["train/1.png", "train/2.png", "val/1.png"]);
    for (names, cause) in [
        (["1.png", "2.png"], "2.png: No such file"),
        (["val/a/1.png", "val/b/1.png"], "val/1.png could be it or \"val/b/1.png\""),
    ] {
        scratch.write("val.json", boxed(&names));
        assert_refused(&unborn(), &scratch.path(""), options(), &[cause]);
    }
    scratch.write("val.json", boxed(&["test/2.png"]));
    let options = options().annotations(scratch.path("val.json"));
    let error = cenote_store::block_on(crate::import(&scratch.path(""), &unborn(), options));
    assert!(error.unwrap_err().to_string().ends_with("give their folder as the source"));
}

#[test]
fn a_file_for_one_image_is_found_wherever_only_that_image_fits() {
    for (image, file, other) in [
        ("a.jpg", "a.jpg", "b.jpg"),
        ("photos/a.jpg", "boxes/a", "photos/b.jpg"),
        ("images/day/a.jpg", "labels/a", "preview/a.jpg"),
        ("images/train/a.jpg", "train/labels/a", "images/val/a.jpg"),
    ] {
        for (extension, text) in [("xml", xml("old.jpg")), ("TXT", "0 .5 .5 1 1".to_owned())] {
            let scratch = Scratch::new();
            scratch.images(&[image, other]).write(&format!("{file}.{extension}"), text);
            let (dataset, _) = imported(&scratch.path(""), options());
            let boxes = json(&dataset, "boxes");
            assert!(boxes[0].is_array() && boxes[1].is_null(), "{file}.{extension}: {boxes}");
        }
    }
    let scratch = Scratch::new();
    scratch.images(&["a.jpg", "b.jpg"]).write("Annotations/0001.xml", xml(r"C:\me\b.jpg"));
    assert_eq!(json(&imported(&scratch.path(""), options()).0, "labels"), json!([null, ["bolt"]]));
}

#[test]
fn names_that_are_not_utf8_need_their_encoding() {
    const BOLT_IN_GBK: &[u8] = b"\xc2\xdd\xcb\xa8";
    let declared = format!("<?xml version='1.0' encoding='gb2312'?>{}", xml("a.png"));
    for (file, text, labels) in [
        ("a.xml", declared.as_str(), None),
        ("a.xml", &xml("a.png"), None),
        ("all.json", &boxed(&["a.png"]), None),
        ("data.yaml", "names: [bolt]", Some("0 .5 .5 1 1")),
        ("classes.txt", "bolt", Some("0 .5 .5 1 1")),
    ] {
        let scratch = Scratch::new();
        let (before, after) = text.split_once("bolt").unwrap();
        scratch
            .images(&["a.png"])
            .write(file, [before.as_bytes(), BOLT_IN_GBK, after.as_bytes()].concat());
        labels.map(|labels| scratch.write("a.txt", labels));
        let mut options = options();
        if text != declared {
            assert_refused(&unborn(), &scratch.path(""), options.clone(), &[file, "--encoding"]);
            options = options.encoding("gbk");
        }
        assert_eq!(json(&imported(&scratch.path(""), options).0, "labels"), json!([["螺栓"]]));
    }
}
