//! Pascal VOC.

use cenote_format::{BoxFormat, BoxUnit, Codec, Column, Kind, Tensor, Value};
use cenote_interop::Format;
use cenote_store::block_on;
use cenote_version::Dataset;
use serde_json::json;

use crate::scratch::*;

fn xml(objects: &[(&str, &str)]) -> String {
    let object = |(name, left): &(&str, &str)| {
        format!(
            "<object><name> {name} </name><difficult>1</difficult>
             <part><name>hand</name><bndbox/></part>
             <bndbox><ymax>9</ymax><xmin>{left}</xmin><ymin>2</ymin><xmax>30</xmax></bndbox></object>\n"
        )
    };
    let objects: String = objects.iter().map(object).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<annotation verified=\"yes\">\n{objects}</annotation>"
    )
}

#[test]
fn an_image_in_several_lists_is_one_row() {
    let scratch = Scratch::new();
    let at = |path: &str| format!("VOC2012/{path}");
    for name in ["a", "b", "c", "d"] {
        scratch.images(&[&at(&format!("JPEGImages/{name}.jpg"))]);
    }
    scratch.write(&at("Annotations/a.xml"), xml(&[("dog", "1"), ("a &amp; b", "1.5")]));
    scratch.write(&at("Annotations/b.xml"), format!("\u{feff}{}", xml(&[("dog", "31")])));
    scratch.write(&at("Annotations/c.xml"), xml(&[]));
    for (list, names) in
        [("trainval", "a\nb\nc\n"), ("train", "a\r\n"), ("val", "b"), ("dog_val", "d  1")]
    {
        scratch.write(&at(&format!("ImageSets/Main/{list}.txt")), names);
    }
    let mask = Tensor::from_vec([20, 40], vec![12u8; 800]).unwrap();
    scratch.write(
        &at("SegmentationClass/a.png"),
        cenote_media::encode(&mask, Codec::Png).unwrap().bytes(),
    );

    let (dataset, report) = imported(&scratch.path(""), options());
    assert_eq!(report.format, Format::Voc);
    assert_eq!(
        column_names(&dataset),
        ["image", "path", "boxes", "labels", "difficult", "masks", "split"]
    );
    assert_eq!(json(&dataset, "split"), json!(["train", "val", "trainval", null]));
    assert_eq!(classes(&dataset, "labels"), ["a & b", "dog"]);
    assert_eq!(json(&dataset, "labels"), json!([["dog", "a & b"], ["dog"], [], null]));
    assert_eq!(
        json(&dataset, "boxes"),
        json!([[[1, 2, 30, 9], [1.5, 2, 30, 9]], [[31, 2, 30, 9]], [], null])
    );
    assert_eq!(json(&dataset, "masks"), json!(["png 20×40", null, null, null]));
    assert_warns(&report.warnings, "no area was kept as it is (VOC2012/JPEGImages/b.jpg)");

    let options = options().annotations(scratch.path("VOC2012/Annotations"));
    let (apart, _) = imported(&scratch.path("VOC2012/JPEGImages"), options);
    assert_eq!(json(&apart, "boxes"), json(&dataset, "boxes"));

    exported(&dataset, &scratch.path("out"), Format::Coco);
    let (coco, _) = imported(&scratch.path("out"), cenote_interop::ImportOptions::new());
    assert_eq!(json(&coco, "boxes")[0], json!([[0, 1, 30, 8], [0.5, 1, 29.5, 8]]));
}

#[test]
fn damage_never_panics() {
    let scratch = Scratch::new();
    scratch.images(&["a.png"]).write("a.xml", xml(&[("dog", "1")]));
    assert_survives_damage(&scratch, "a.xml", Format::Voc);
}

#[test]
fn faults_are_named() {
    let bomb = "<!DOCTYPE a [<!ENTITY b \"bb\">]><annotation>&b;</annotation>";
    let deep = format!("<annotation>{}", "<a>".repeat(100_000));
    for (text, cause) in [
        (xml(&[("dog", "left")]).as_str(), "line 3: <xmin> is \"left\""),
        (&xml(&[("", "1")]), "no <name>"),
        ("<annotation><object>", "XML"),
        ("", "XML"),
        (bomb, "DTD"),
        (&deep, "XML"),
    ] {
        let scratch = Scratch::new();
        scratch.images(&["a.png"]).write("a.xml", text);
        assert_refused(&unborn(), &scratch.path(""), options(), &["a.xml", cause]);
    }
}

#[test]
fn xml_is_read_in_the_encoding_that_it_declares() {
    let scratch = Scratch::new();
    let text = xml(&[("café", "1")]).replace("UTF-8", "ISO-8859-1");
    let latin: Vec<u8> = text.chars().map(|letter| letter as u8).collect();
    scratch.images(&["JPEGImages/a.jpg"]).write("Annotations/a.xml", latin);
    assert_eq!(classes(&imported(&scratch.path(""), options()).0, "labels"), ["café"]);
}

/// The boxes of the first row, as COCO's export has them.
fn coco_boxes(dataset: &Dataset) -> (serde_json::Value, Vec<String>) {
    let out = Scratch::new();
    let warnings = exported(dataset, &out.path("out"), Format::Coco).warnings;
    (json(&imported(&out.path("out"), options()).0, "boxes")[0].clone(), warnings)
}

#[test]
fn exports_count_pixels_from_zero() {
    let scratch = Scratch::new();
    scratch.images(&["in/a.png"]).write("in/a.xml", xml(&[("dog", "11"), ("dog", "0")]));
    let (dataset, report) = imported(&scratch.path("in"), options());
    assert_eq!(report.warnings, [""; 0]);
    assert_eq!(json(&dataset, "boxes"), json!([[[11, 2, 30, 9], [0, 2, 30, 9]]]));
    assert_eq!(coco_boxes(&dataset).0, json!([[10, 1, 20, 8], [0, 1, 30, 8]]));
    exported(&dataset, &scratch.path("out"), Format::Yolo);
    assert_eq!(scratch.text("out/labels/a.txt"), "0 0.5 0.25 0.5 0.4\n0 0.375 0.25 0.75 0.4\n");
}

#[test]
fn boxes_with_no_mark_count_from_one_only_if_they_came_from_voc() {
    let scratch = Scratch::new();
    scratch.images(&["a.png"]).write("a.xml", xml(&[("dog", "11")]));
    let plain = Column::boxes("boxes", BoxFormat::Ltrb, BoxUnit::Pixels);
    let with = |boxes: Column, format| {
        let dataset = unborn();
        block_on(async {
            let mut edit = dataset.transaction("Import").await?;
            edit.record_import("memory://source", format)?;
            edit.add_column(Column::image("image"))?;
            edit.add_column(boxes)?;
            let image = cenote_media::inspect(Kind::Image, png(20, 40).into())?;
            let edges = Tensor::from_vec([1, 4], vec![11f32, 2.0, 30.0, 9.0])?;
            edit.append([("image", Value::from(image)), ("boxes", edges.into())]).await?;
            edit.commit().await
        })
        .unwrap();
        dataset
    };
    let old = with(plain.clone(), Some("voc"));
    let (boxes, warnings) = coco_boxes(&old);
    assert_eq!(boxes, json!([[10, 1, 20, 8]]));
    assert_warns(&warnings, "first_pixel");
    add(&old, &scratch.path(""), options());
    assert_eq!(json(&old, "boxes"), json!([[[11, 2, 30, 9]], [[11, 2, 30, 9]]]));

    assert_eq!(coco_boxes(&with(plain.clone(), None)).0, json!([[11, 2, 19, 7]]));
    let from_zero = with(plain.with_metadata("first_pixel", 0), Some("voc"));
    assert_eq!(coco_boxes(&from_zero).0, json!([[11, 2, 19, 7]]));
    add(&from_zero, &scratch.path(""), options());
    assert_eq!(json(&from_zero, "boxes")[1], json!([[10, 1, 30, 9]]));
}

/// A PNG of 20 × 40 that repeats these pixels.
fn painted<const CHANNELS: usize>(pixels: [[u8; CHANNELS]; 4]) -> Vec<u8> {
    let pixels = Tensor::from_vec([20, 40, CHANNELS], pixels.as_flattened().repeat(200)).unwrap();
    cenote_media::encode(&pixels, Codec::Png).unwrap().bytes().to_vec()
}

fn first_pixels(dataset: &Dataset, column: &str) -> Vec<u8> {
    let cells = values(dataset, column);
    let mask = cenote_media::decode(Kind::Mask, cells[0].as_media().unwrap()).unwrap();
    assert_eq!(mask.data()[..], mask.data()[..4].repeat(200));
    mask.data()[..4].to_vec()
}

#[test]
fn coloured_masks_give_the_numbers_of_their_label_map() {
    let scratch = Scratch::new();
    scratch
        .images(&["JPEGImages/day/a.jpg"])
        .write("ImageSets/Segmentation/Validation.txt", "day/a\nlost");
    let colours = [[0, 0, 0], [250, 50, 83], [128, 0, 0], [224, 224, 192]];
    scratch.write("SegmentationClass/day/a.png", painted(colours));
    let objects = [[0, 0, 0, 255], [128, 0, 0, 255], [128, 128, 0, 255], [0, 64, 128, 255]];
    scratch.write("SegmentationObject/day/a.png", painted(objects));
    let words = ["SegmentationClass/day/a.png", "250,50,83", "no labelmap.txt"];
    assert_refused(&unborn(), &scratch.path(""), options(), &words);

    for start in ["# label:color_rgb:parts:actions\r\nbackground:0,0,0::\r\n", ""] {
        scratch
            .write("labelmap.txt", format!("{start}nut:128,0,0::\n\nbolt : 250.0; 50, 83 :head:"));
        let (dataset, report) = imported(&scratch.path(""), options());
        assert_eq!(column_names(&dataset), ["image", "path", "masks", "object_masks", "split"]);
        assert_eq!(classes(&dataset, "masks"), ["background", "nut", "bolt"]);
        assert_warns(&report.warnings, "Validation.txt, line 2");
        assert_eq!(first_pixels(&dataset, "masks"), [0, 2, 1, 255]);
        assert_eq!(first_pixels(&dataset, "object_masks"), [0, 1, 3, 20]);
        assert_eq!((json(&dataset, "split"), report.ignored), (json!(["validation"]), 0));
    }
    assert_survives_damage(&scratch, "labelmap.txt", Format::Voc);
    for (map, cause) in [
        ("nut:128,0,0", "250,50,83 is not in labelmap.txt"),
        ("nut:128,0,0\nbolt:red", "labelmap.txt: line 2"),
        ("Our classes\nnut:128,0,0", "labelmap.txt: line 1"),
        ("nut:128,0,0\nbolt:128,0,0", "one colour"),
    ] {
        assert_refused(
            &unborn(),
            &scratch.write("labelmap.txt", map).path(""),
            options(),
            &[cause],
        );
    }
}
