//! Which folders are classes and splits.

use cenote_interop::Format;
use serde_json::json;

use super::{folder, read, refuse};
use crate::scratch::*;

/// Each row as `split:label`.
fn rows(paths: &str, options: cenote_interop::ImportOptions) -> String {
    let cells = read(&folder(paths), options);
    let cell = |name: &str, row: usize| cells[name][row].as_str().unwrap_or("-").to_owned();
    let rows = 0..paths.split_whitespace().count();
    rows.map(|row| format!("{}:{}", cell("split", row), cell("label", row)))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn wrappers_are_no_classes_and_splits_are_found_at_any_level() {
    for (paths, expected) in [
        (
            "test/test/ant/1.jpg train/train/ant/1.jpg train/train/bee/1.jpg",
            "test:ant train:ant train:bee",
        ),
        ("test1/test1/1.jpg train/train/1.jpg", "test1:- train:-"),
        ("pets/v2/cat/1.jpg pets/v2/dog/1.jpg", "-:cat -:dog"),
        ("pets/train/cat/1.jpg pets/val/dog/1.jpg", "train:cat val:dog"),
        (
            "seg_pred/seg_pred/1.jpg seg_test/seg_test/sea/1.jpg seg_train/seg_train/sea/1.jpg",
            "seg_pred:- test:sea train:sea",
        ),
        (
            "test_set/test_set/cats/1.jpg training_set/training_set/dogs/1.jpg",
            "test:cats training:dogs",
        ),
        ("images/train/1.jpg images/val/1.jpg", "train:- val:-"),
        (
            "train/images/cat/1.jpg train/images/dog/1.jpg val/images/1.jpg",
            "train:cat train:dog val:-",
        ),
        ("test_images/1.jpg train_images/1.jpg", "test:- train:-"),
        ("images_001/images/1.jpg images_002/images/2.jpg", "-:- -:-"),
        ("test/unknown/1.jpg train/cat/1.jpg train/dog/1.jpg", "test:- train:cat train:dog"),
        ("cat/test/1.jpg cat/train/1.jpg dog/train/1.jpg", "test:cat train:cat train:dog"),
        ("holdout/cat/1.jpg train/cat/1.jpg train/dog/1.jpg", "holdout:cat train:cat train:dog"),
        ("train/cat/1.jpg train/dog/1.jpg val/dog/puppies/1.jpg", "train:cat train:dog val:dog"),
        ("test_tube/1.jpg train_station/1.jpg", "-:test_tube -:train_station"),
        ("cat_images/1.jpg dog_images/1.jpg", "-:cat_images -:dog_images"),
        ("mask/1.jpg no_mask/1.jpg", "-:mask -:no_mask"),
        (
            "images/with_mask/with_mask_1.jpg images/without_mask/without_mask_1.jpg",
            "-:with_mask -:without_mask",
        ),
        ("Flicker8k_Dataset/1.jpg", "-:-"),
        ("hats/a.jpg masks/b.jpg", "-:hats -:masks"),
        ("cat/1.jpg dog/1.png", "-:cat -:dog"),
    ] {
        assert_eq!(rows(paths, options()), expected, "{paths}");
    }
}

#[test]
fn two_levels_that_could_be_the_class_need_an_option() {
    let paths = "a/cat/1.jpg a/dog/1.jpg b/cat/1.jpg b/dog/1.jpg";
    refuse(&folder(paths), &["\"a\" or \"cat\"", "--folders label or --folders _/label"]);
    assert_eq!(rows(paths, options().folders("label")), "-:a -:a -:b -:b");
    assert_eq!(rows(paths, options().folders("split/label")), "a:cat a:dog b:cat b:dog");
    assert_eq!(rows(paths, options().folders("_")), "-:- -:- -:- -:-");

    let scratch = folder("cable/test/bent/0.jpg cable/train/good/0.jpg nut/train/good/0.jpg");
    refuse(&scratch, &["--folders label/split or --folders _/split/label"]);
    let cells = read(&scratch, options().folders("part/split/label"));
    assert_eq!(cells["part"], json!(["cable", "cable", "nut"]));
    assert_eq!(cells["label"], json!(["bent", "good", "good"]));

    let twice = options().folders("label/label");
    assert_refused(&unborn(), &scratch.path(""), twice, &["--folders", "\"label\""]);
    let other = options().folders("label").format(Format::Coco);
    assert_refused(&unborn(), &scratch.path(""), other, &["takes no --folders"]);
}

#[test]
fn folders_of_the_same_ids_could_be_columns() {
    let ids = ["1432", "2210", "2871", "9004"];
    let paths = ["clear", "hazy"].map(|name| ids.map(|id| format!("{name}/{id}.jpg")).join(" "));
    let scratch = folder(&paths.join(" "));
    refuse(&scratch, &["clear and hazy", "--folders label", "--column hazy=**/hazy"]);
    let cells = read(&scratch, options().column("hazy", "**/hazy"));
    assert_eq!(
        (&cells["image"][3], &cells["hazy"][3]),
        (&json!("clear/9004.jpg"), &json!("hazy/9004.jpg"))
    );
    assert_eq!(cells["label"], json!(null));
    assert_eq!(read(&scratch, options().folders("label"))["label"][7], "hazy");
}

#[test]
fn lists_give_splits_and_classes() {
    let scratch = folder(
        "test/images/t_0.jpg train/n01/images/n01_0.jpg train/n02/images/n02_0.jpg val/images/v_0.jpg",
    );
    scratch
        .write("train/n01/n01_boxes.txt", "n01_0.jpg\t0\t1\t8\t9\n")
        .write("wnids.txt", "n01\nn02\n");
    scratch.write("val/val_annotations.txt", "v_0.jpg\tn02\t0\t1\t8\t9\r\n");
    let cells = read(&scratch, options());
    assert_eq!(cells["label"], json!([null, "n01", "n02", "n02"]));
    assert_eq!(cells["split"], json!(["test", "train", "train", "val"]));
    assert_eq!(cells["boxes"], json!([null, "0\t1\t8\t9", null, null]));

    let scratch = folder("images/pie/10.jpg images/pie/11.jpg images/soup/12.jpg");
    scratch.write("meta/train.txt", "pie/10\nsoup/12\n").write("meta/test.txt", "pie/11\n");
    let cells = read(&scratch, options());
    assert_eq!(cells["label"], json!(["pie", "pie", "soup"]));
    assert_eq!(cells["split"], json!(["train", "test", "train"]));
}

#[test]
fn metadata_is_ignored_and_data_is_not() {
    let scratch = folder("ant/a.jpg bee/b.jpg");
    scratch
        .write("dataset_meta.json", r#"{"labels": ["ant", "bee"]}"#)
        .write("README.txt", "a.jpg");
    scratch
        .write("CREDITS.tsv", "file\tby\nant/a.jpg\tme\n")
        .write("names.json", r#"{"1": "ant"}"#);
    scratch.write("classes.csv", "id,name\n0,ant\n").write("ant.zip", "?");
    let (dataset, report) = imported(&scratch.path(""), options());
    assert_eq!((column_names(&dataset).len(), report.rows_added, report.ignored), (3, 2, 6));

    for (path, text) in [
        ("imagelabels.mat", "?"),
        ("prices.csv", "year,price\n2020,3\n"),
        ("regions.json", r#"{"a.jpg": [], "b.jpg": []}"#),
        ("ant/a.pts", "1 2"),
    ] {
        let scratch = folder("ant/a.jpg bee/b.jpg");
        let way = if path.ends_with(".csv") { "--type" } else { "--column" };
        refuse(scratch.write(path, text), &[path, "--exclude", way]);
        assert_eq!(imported(&scratch.path(""), options().exclude(path)).1.rows_added, 2);
        assert_warns(
            &imported(&scratch.path(""), options().format(Format::Folder)).1.warnings,
            path,
        );
    }
}

#[test]
fn the_report_has_the_reading_and_a_sample_row() {
    let scratch = folder("train/images/cat/1.jpg train/images/dog/2.jpg train/masks/cat/1.png");
    let (_, report) = imported(&scratch.path(""), options().dry_run(true));
    let reading = [
        "each file like train/images/cat/1.jpg is a row, in image (2)",
        "files like train/masks/cat/1.png join the row of their name, in mask (1)",
        "the folders give label (\"cat\" for train/images/cat)",
        "the folders give split (\"train\" for train/images/cat)",
    ];
    assert_eq!(report.reading, reading);
    let sample = json!([
        ["image", "png 20×40×3"],
        ["mask", "png 20×40"],
        ["path", "\"train/images/cat/1.jpg\""],
        ["label", "cat"],
        ["split", "\"train\""],
    ]);
    assert_eq!(json!(report.sample), sample);
}

#[test]
fn a_level_below_the_folders_is_the_start_of_the_files_names() {
    let paths = "test/1.jpg train/cat.0.jpg train/cat.1.jpg train/great_dane_(2).jpg";
    assert_eq!(
        rows(paths, options().folders("split/label")),
        "test:- train:cat train:cat train:great_dane"
    );
    let scratch = folder(paths);
    assert_warns(&imported(&scratch.path(""), options()).1.warnings, "names may begin with");
    let too_deep = options().folders("split/_/label");
    assert_refused(&unborn(), &scratch.path(""), too_deep, &["no file lies 3 folders deep"]);
    assert!(imported(&folder("IMG_1.jpg IMG_2.jpg").path(""), options()).1.warnings.is_empty());
}

#[test]
fn splits_that_spell_a_class_differently_are_refused() {
    for other in ["Cat", "cats"] {
        let paths = format!("train/cat/1.jpg train/dog/2.jpg val/{other}/3.jpg val/dog/4.jpg");
        refuse(&folder(&paths), &[&format!("val/{other} and train/cat"), "--folders"]);
    }
    let scratch = folder("train/cat/1.jpg train/dog/2.jpg val/dog/3.jpg val/eel/4.jpg");
    assert_warns(&imported(&scratch.path(""), options()).1.warnings, "another split lacks");
}
