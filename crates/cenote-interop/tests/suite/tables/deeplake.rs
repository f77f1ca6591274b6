//! Deep Lake 3, against what it reads itself from the datasets that `fixtures/deeplake` makes.

use std::{fs, io::Write};

use cenote_format::{Kind, Value};
use cenote_interop::{Format, OnError, TableWriter};
use cenote_version::Dataset;
use serde_json::{Value as Json, json};

use super::types;
use crate::scratch::{
    Scratch, assert_refused, assert_warns, classes, imported, json, options, unborn, values,
};

pub(super) fn fixtures() -> Scratch {
    let (scratch, packed) =
        (Scratch::new(), include_bytes!("../../fixtures/deeplake/datasets.tar.gz"));
    tar::Archive::new(flate2::read::GzDecoder::new(&packed[..])).unpack(scratch.path("")).unwrap();
    scratch
}

/// A column as nested lists, with its images decoded.
fn decoded(dataset: &Dataset, name: &str) -> Json {
    let column = dataset.snapshot().schema().column(name).unwrap().clone();
    let widen = |value: Value| match value {
        Value::Tensor(tensor) if column.kind() == Kind::Embedding => {
            tensor.cast(cenote_format::DType::F64).unwrap().into()
        }
        value => value,
    };
    let mut out = Vec::new();
    let mut writer =
        TableWriter::new(Format::Jsonl, std::slice::from_ref(&column), &mut out, false).unwrap();
    writer.write(&[values(dataset, name).into_iter().map(widen).collect()]).unwrap();
    writer.finish().unwrap();
    let cell = |line| serde_json::from_str::<Json>(line).unwrap()[name].take();
    str::from_utf8(&out).unwrap().lines().map(cell).collect()
}

#[test]
fn every_htype_has_the_values_that_deep_lake_reads() {
    let scratch = fixtures();
    let (dataset, report) = imported(&scratch.path("kinds"), options());
    let expected = [
        "images: image ignoring EXIF",
        "raw: image",
        "label: label",
        "objects/labels: label ?",
        "objects/boxes: boxes ltwh pixels float32 ?×4",
        "objects/masks: instance_masks bool ?×?×?",
        "objects/outlines: polygons float32 ?×2",
        "segments: mask",
        "text: text",
        "notes: json",
        "tags: sequence of text",
        "score: tensor float64",
        "vector: embedding float32 4",
        "ragged: tensor int64 ?",
        "tiled: tensor uint8 ?×?",
        "steps: sequence of tensor int16 ?",
        "short: tensor int8 2",
    ];
    assert_eq!(types(&dataset), expected);
    let mut answers: Json = serde_json::from_str(&scratch.text("kinds.json")).unwrap();
    // Where Cenote differs on purpose: NULL for None, scalars, and masks that come one by one.
    for (name, row) in [("images", 1), ("objects/boxes", 2), ("objects/outlines", 2)] {
        answers[name][row] = Json::Null;
    }
    answers["label"] = json!([answers["label"][0][0], answers["label"][1][0], null]);
    answers["score"] = json!([null, answers["score"][1][0], answers["score"][2][0]]);
    answers["short"] = json!([answers["short"][0], null, null]);
    let masks = |row: usize, count: usize| -> Json {
        let lines = answers["objects/masks"][row].as_array().unwrap();
        let line = |line: &Json, at: usize| -> Json {
            line.as_array().unwrap().iter().map(|own| own[at].clone()).collect()
        };
        (0..count).map(|at| lines.iter().map(|own| line(own, at)).collect::<Json>()).collect()
    };
    answers["objects/masks"] = json!([masks(0, 2), masks(1, 1), null]);
    for (name, cells) in answers.as_object().unwrap() {
        assert_eq!(&decoded(&dataset, name), cells, "{name}");
    }
    assert_eq!(classes(&dataset, "objects/labels"), ["hat", "cap"]);
    assert_eq!(dataset.snapshot().schema().metadata()["title"], "kinds");
    assert_warns(&report.warnings, "shorter than the others");
}

#[test]
fn the_head_has_merges_renames_updates_and_what_is_not_committed() {
    let scratch = fixtures();
    let (dataset, report) = imported(&scratch.path("history"), options());
    let answers: Json = serde_json::from_str(&scratch.text("history.json")).unwrap();
    assert_eq!(types(&dataset), ["b: tensor int64", "merged: text"]);
    let numbers: Json = answers["b"].as_array().unwrap().iter().map(|own| own[0].clone()).collect();
    assert_eq!((json(&dataset, "b"), &json(&dataset, "merged")), (numbers, &answers["merged"]));
    assert_warns(&report.warnings, "only the branch main");
}

#[test]
fn what_cannot_be_read_right_is_named() {
    let scratch = fixtures();
    let refused = |name: &str, words: &[&str]| {
        assert_refused(&unborn(), &scratch.path(name), options(), words)
    };
    refused("linked", &["\"photos\"", "links"]);
    refused("collage", &["\"images\"", "one png image"]);
    let skip = options().on_error(OnError::Skip);
    assert_refused(&unborn(), &scratch.path("linked"), skip, &["skipped, 1 in all", "links"]);

    fs::remove_file(scratch.path("history/version_control_info.json")).unwrap();
    refused("history", &["head is unknown"]);
    scratch.write("history/version_control_info", b"\x80\x04N.");
    refused("history", &["version_control_info", "pickle"]);

    let chunk =
        scratch.path(&format!("kinds/ragged/chunks/{}", scratch.list("kinds/ragged/chunks")[0]));
    let bytes = fs::read(&chunk).unwrap();
    fs::File::create(&chunk).unwrap().write_all(&bytes[..bytes.len() - 1]).unwrap();
    refused("kinds", &["\"ragged\"", "lacks this sample"]);
    fs::remove_file(&chunk).unwrap();
    refused("kinds", &["\"ragged\"", "ragged/chunks/"]);
    let (dataset, _) = imported(&scratch.path("kinds"), options().include("objects"));
    assert_eq!(types(&dataset).len(), 4);
}
