//! DICOM files by their content, and series as volumes.

use cenote_interop::{Format, OnError};
use serde_json::{Value as Json, json};

use crate::scratch::*;

fn written(job: &str) -> (Scratch, Json) {
    let scratch = Scratch::new();
    let answer = python(include_str!("dicom.py"), &[job, &scratch.path("")]);
    (scratch, answer)
}

/// Makes 1 equal to 1.0.
fn floats(numbers: Json) -> Json {
    match numbers {
        Json::Array(items) => items.into_iter().map(floats).collect(),
        number => number.as_f64().into(),
    }
}

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn dicom_is_found_under_any_name_and_its_directory_is_no_row() {
    let (scratch, _) = written("unnamed");
    assert_refused(&unborn(), &scratch.path(""), options(), &["no-pixels", "has no pixels"]);
    std::fs::remove_file(scratch.path("no-pixels")).unwrap();

    let (dataset, report) = imported(&scratch.path(""), options());
    let paths =
        ["chest/1.2.840.113619.2.55", "chest/IM0001", "head/a.img", "head/b.dcm", "head/bare"];
    assert_eq!(json(&dataset, "path"), json!(paths));
    assert_eq!(json(&dataset, "volume"), json!(vec!["dicom 3×4"; 5]));
    assert_eq!(classes(&dataset, "label"), ["chest", "head"]);
    assert_eq!(report.ignored_examples, ["DICOMDIR", "README"]);
    for (source, rows) in [("chest", 2), ("chest/IM0001", 1)] {
        assert_eq!(imported(&scratch.path(source), options()).1.rows_added, rows);
    }
}

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn a_series_is_one_volume_in_real_units_in_the_order_of_its_positions() {
    let (scratch, volumes) = written("series");
    let (dataset, report) = imported(&scratch.path(""), options().stack_series(true));
    assert_eq!(floats(json(&dataset, "volume")), volumes);
    let paths = ["train/ill/p1", "val/well/b0.dcm", "val/well/c0.dcm", "val/well/d.dcm"];
    assert_eq!(json(&dataset, "path"), json!(paths));
    assert_eq!(json(&dataset, "label"), json!(["ill", "well", "well", "well"]));
    assert_eq!(json(&dataset, "split"), json!(["train", "val", "val", "val"]));
    assert_eq!(json(&dataset, "series"), json!(["1.2.3", "1.4", "1.5", "1.6"]));
    assert_eq!(
        floats(json(&dataset, "spacing")),
        json!([2.5, 3.0, 2.0, 7.0].map(|gap| [gap, 0.5, 0.75]))
    );
    let last = [0.0, 0.0, 0.0, 1.0];
    let affines = [
        [[0.0, 0.0, 0.75, -10.0], [0.0, 0.5, 0.0, 20.0], [2.5, 0.0, 0.0, -5.0], last],
        [[-3.0, 0.0, 0.0, 6.0], [0.0, 0.0, 0.75, 0.0], [0.0, -0.5, 0.0, 0.0], last],
        [[0.0, 0.0, 0.75, 0.0], [1.0, 0.5, 0.0, 0.0], [2.0, 0.0, 0.0, 0.0], last],
        [[0.0, 0.0, 0.75, 0.0], [0.0, 0.5, 0.0, 0.0], [7.0, 0.0, 0.0, 0.0], last],
    ];
    assert_eq!(floats(json(&dataset, "affine")), json!(affines));
    assert_warns(&report.warnings, "val/well/c0.dcm");

    let (dataset, _) =
        imported(&scratch.path(""), options().stack_series(true).folders("_/_/case"));
    assert_eq!(json(&dataset, "case"), json!(["p1", null, null, null]));
}

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn uneven_and_mixed_slices_are_named() {
    let (scratch, _) = written("faults");
    let stacking = || options().stack_series(true);
    for (folder, words) in [
        ("gap", "uneven: b.dcm and c.dcm are 3.000 mm apart, and others 1.000 mm"),
        ("stray", "is out of line"),
        ("twice", "b.dcm and c.dcm lie at the same position"),
        ("size", "c.dcm has another size than a.dcm"),
        ("frames", "c.dcm: it is dicom 2×3×4, with colours or several frames"),
        ("turned", "c.dcm has another ImageOrientationPatient"),
        ("spacing", "c.dcm has another PixelSpacing"),
        ("nowhere", "c.dcm: it has no ImagePositionPatient"),
    ] {
        assert_refused(&unborn(), &scratch.path(folder), stacking(), &[words]);
    }
    let (dataset, report) = imported(&scratch.path(""), stacking().on_error(OnError::Skip));
    assert_eq!((json(&dataset, "path"), report.skipped.len()), (json!(["sound"]), 8));
}

#[test]
fn stacking_needs_dicom_files_of_their_own() {
    let scratch = Scratch::new();
    scratch.images(&["a.png"]);
    for (options, words) in [
        (options(), "no DICOM files"),
        (options().link(true), "does not go with"),
        (options().format(Format::Csv), "does not go with"),
    ] {
        assert_refused(&unborn(), &scratch.path(""), options.stack_series(true), &[words]);
    }
}
