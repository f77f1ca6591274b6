//! YOLO exports against the rules by which Ultralytics takes or drops a dataset and its images.

use cenote_format::{Codec, Tensor};
use cenote_interop::Format;
use cenote_version::Dataset;
use serde_json::json;
use yaml_rust2::YamlLoader;

use crate::scratch::*;

/// Exports a dataset and checks the rules. It gives the lines of `train`, and the warnings.
#[track_caller]
fn accepted(dataset: &Dataset) -> (Vec<Vec<f64>>, Vec<String>) {
    let out = Scratch::new();
    let warnings = exported(dataset, &out.path("out"), Format::Yolo).warnings;
    let yaml = YamlLoader::load_from_str(&out.text("out/data.yaml")).unwrap().remove(0);
    let files = out.list("out");
    let classes = yaml["names"].as_hash().unwrap().len();
    let keypoints = yaml["kpt_shape"][0].as_i64().unwrap_or(0) as usize;
    let mut lines: Vec<Vec<f64>> = Vec::new();
    for key in ["val", "train"] {
        let images: Vec<String> = match yaml[key].as_str().expect("train and val are required") {
            "." => files.iter().filter(|file| file.contains("images/")).cloned().collect(),
            list => out.text(&format!("out/{list}")).lines().map(|line| line[2..].into()).collect(),
        };
        assert!(!images.is_empty(), "{key} has no images");
        lines.clear();
        for image in images {
            let (stem, extension) = image.rsplit_once('.').unwrap();
            assert!(files.contains(&image) && ["jpg", "png"].contains(&extension), "{image}");
            let labels = format!("{}.txt", stem.replace("images/", "labels/"));
            if files.contains(&labels) {
                let numbers =
                    |line: &str| line.split(' ').map(|word| word.parse().unwrap()).collect();
                lines.extend(out.text(&format!("out/{labels}")).lines().map(numbers));
            }
        }
        // One long line makes all lines polygons.
        let has_polygons = keypoints == 0 && lines.iter().any(|line| line.len() > 6);
        for line in &lines {
            assert!(line[0].fract() == 0.0 && (0.0..classes as f64).contains(&line[0]), "{line:?}");
            if has_polygons {
                assert!(line.len() >= 7 && line.len() % 2 == 1, "{line:?}");
            } else {
                assert_eq!(line.len(), 5 + 3 * keypoints, "{line:?}");
            }
            let is_visibility = |at: usize| keypoints > 0 && at > 4 && at % 3 == 1;
            let mut fractions = (1..line.len()).filter(|at| !is_visibility(*at));
            assert!(fractions.all(|at| (0.0..=1.0).contains(&line[at])), "{line:?}");
        }
    }
    (lines, warnings)
}

fn from_labels(yaml: &str, labels: &str) -> Dataset {
    let scratch = Scratch::new();
    scratch.images(&["images/train/a.png"]).write("labels/train/a.txt", labels);
    imported(&scratch.write("data.yaml", format!("names: [bolt]\n{yaml}")).path(""), options()).0
}

#[test]
fn boxes_lose_their_scores_and_what_is_outside() {
    let labels = "0 .5 .5 .25 .25 0.9\n0 1 -.125 .5 .75 0.8\n0 1.5 .5 .2 .2 0.7";
    let (lines, warnings) = accepted(&from_labels("", labels));
    assert_eq!(lines, [[0.0, 0.5, 0.5, 0.25, 0.25], [0.0, 0.875, 0.125, 0.25, 0.25]]);
    for words in ["columns: scores", "cut off", "left out", "val has the images of train"] {
        assert_warns(&warnings, words);
    }
}

#[test]
fn a_box_among_polygons_becomes_one_and_polygons_are_cut_at_the_edge() {
    let labels = "0 .5 .5 .5 .5\n0 .5 .25 1.5 .5 .5 .75\n0 1.1 .1 1.3 .1 1.2 .5";
    let (lines, warnings) = accepted(&from_labels("", labels));
    let rectangle = [0.0, 0.25, 0.25, 0.75, 0.25, 0.75, 0.75, 0.25, 0.75];
    assert_eq!(lines, [rectangle, [0.0, 0.5, 0.25, 1.0, 0.375, 1.0, 0.625, 0.5, 0.75]]);
    assert_warns(&warnings, "four corners");
}

#[test]
fn a_keypoint_outside_is_not_labelled() {
    let dataset = from_labels("kpt_shape: [3, 3]", "0 .5 .5 1 1 .25 .5 2 1.25 .5 1 -1 -1 0 0.9");
    let (lines, warnings) = accepted(&dataset);
    assert_eq!(lines, [[0.0, 0.5, 0.5, 1.0, 1.0, 0.25, 0.5, 2.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]]);
    assert_warns(&warnings, "a keypoint outside");
}

#[test]
fn images_get_a_format_that_is_read() {
    let scratch = Scratch::new();
    let grey = Tensor::from_vec([20, 9, 1], vec![7u8; 180]).unwrap();
    for (name, codec) in [("a.gif", Codec::Gif), ("b.jfif", Codec::Jpeg)] {
        scratch.write(name, cenote_media::encode(&grey, codec).unwrap().bytes());
    }
    scratch.write("all.json", super::coco(&["a.gif", "b.jfif"], &json!({"bbox": [1, 1, 4, 4]})));
    let (lines, warnings) = accepted(&imported(&scratch.path(""), options()).0);
    assert_eq!(lines.len(), 2);
    assert_warns(&warnings, "under 10 pixels");
}

#[test]
#[ignore = "needs CENOTE_TEST_DATA"]
fn real_datasets_are_accepted() {
    let segments = options().annotations(real("yolo/labels_seg"));
    for (source, options) in [("coco", options()), ("yolo", options()), ("yolo/images", segments)] {
        assert!(accepted(&imported(&real(source), options).0).0.len() > 10, "{source}");
    }
}
