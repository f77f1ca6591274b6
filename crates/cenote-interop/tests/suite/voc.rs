//! Pascal VOC.

use cenote_format::{Codec, Tensor};
use cenote_interop::Format;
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
    scratch.write(&at("Annotations/b.xml"), format!("\u{feff}{}", xml(&[("dog", "30")])));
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
        json!([[[1, 2, 30, 9], [1.5, 2, 30, 9]], [[30, 2, 30, 9]], [], null])
    );
    assert_eq!(json(&dataset, "masks"), json!(["png 20×40", null, null, null]));
    assert_warns(&report.warnings, "no area was kept as it is (VOC2012/JPEGImages/b.jpg)");

    let options = options().annotations(scratch.path("VOC2012/Annotations"));
    let (apart, _) = imported(&scratch.path("VOC2012/JPEGImages"), options);
    assert_eq!(json(&apart, "boxes"), json(&dataset, "boxes"));

    exported(&dataset, &scratch.path("out"), Format::Coco);
    let (coco, _) = imported(&scratch.path("out"), cenote_interop::ImportOptions::new());
    assert_eq!(json(&coco, "boxes")[0], json!([[1, 2, 29, 7], [1.5, 2, 28.5, 7]]));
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
