//! Folders of media, in and out.

use std::{ffi::OsStr, fs, os::unix::ffi::OsStrExt, os::unix::fs::symlink, path::Path};

use cenote_format::{Column, Kind, Schema, Tensor, Value};
use cenote_interop::{Format, OnError};
use cenote_store::block_on;
use cenote_version::Dataset;
use serde_json::json;

use crate::scratch::*;

#[test]
fn splits_share_one_numbering_and_rows_are_sorted_by_path() {
    let scratch = Scratch::new();
    scratch.images(&[
        "val/dog/1.png",
        "train/dog/b.png",
        "train/dog/a/deep.png",
        "train/cat/1.png",
    ]);
    fs::create_dir_all(scratch.path("train/bird")).unwrap();
    let (dataset, report) = imported(&scratch.path(""), options());

    assert_eq!(column_names(&dataset), ["image", "path", "label", "split"]);
    let paths = ["train/cat/1.png", "train/dog/a/deep.png", "train/dog/b.png", "val/dog/1.png"];
    assert_eq!(json(&dataset, "path"), json!(paths));
    assert_eq!(values(&dataset, "label"), [1, 2, 2, 2].map(Value::from));
    assert_eq!(json(&dataset, "split"), json!(["train", "train", "train", "val"]));
    for (image, path) in values(&dataset, "image").iter().zip(paths) {
        assert_eq!(image.as_media().unwrap().bytes(), &fs::read(scratch.path(path)).unwrap());
    }
    assert_eq!(json!(report.classes), json!([["bird", 0], ["cat", 1], ["dog", 3]]));
    assert_eq!(json!(report.splits), json!([["train", 3], ["val", 1]]));
    assert_eq!((report.format, report.rows_added, report.warnings.len()), (Format::Folder, 4, 0));
    assert_eq!(report.commit.unwrap().rows, 4);
}

#[test]
fn junk_gives_neither_rows_nor_classes() {
    let scratch = Scratch::new();
    scratch.images(&["cat/1.png", "__MACOSX/cat/._1.png", ".ipynb_checkpoints/1.png"]);
    for junk in [".DS_Store", "cat/Thumbs.db", "cat/._1.png", "README.md", "docs/LICENSE"] {
        scratch.write(junk, "junk");
    }
    let (dataset, report) = imported(&scratch.path(""), options());
    assert_eq!(json(&dataset, "path"), json!(["cat/1.png"]));
    assert_eq!(classes(&dataset, "label"), ["cat"]);
    assert_eq!((report.ignored, report.ignored_examples.len()), (7, 7));
}

#[test]
fn any_name_is_imported_and_exported_as_it_is() {
    let scratch = Scratch::new();
    let paths = ["50% off #1/a b.JPG", "a-b/x.png", "a/v1.2.png", "café/猫.jpeg"];
    let (dataset, _) = imported(&scratch.images(&paths).path(""), options());
    assert_eq!(json(&dataset, "path"), json!(paths));
    assert_eq!(classes(&dataset, "label"), ["50% off #1", "a", "a-b", "café"]);
    assert_eq!(json(&dataset, "image")[0], "png 20×40×3");
    assert_eq!(assert_comes_back(&dataset, Format::Folder).list("out"), paths);
}

#[test]
#[cfg(target_os = "linux")]
fn a_name_that_is_not_utf8_is_escaped_and_meets_no_other() {
    let scratch = Scratch::new();
    let (odd, root) = (png(2, 2), scratch.images(&["caf%E9.png"]).path(""));
    fs::write(Path::new(&root).join(OsStr::from_bytes(b"caf\xe9.png")), &odd).unwrap();
    let (dataset, report) = imported(&root, options());
    assert_eq!(json(&dataset, "path"), json!(["%caf%E9.png", "caf%E9.png"]));
    assert_eq!(values(&dataset, "image")[0].as_media().unwrap().bytes(), &odd);
    assert_warns(&report.warnings, "not UTF-8");
}

#[test]
fn links_are_followed_and_loops_are_not() {
    let scratch = Scratch::new();
    scratch.images(&["in/cat/1.png", "elsewhere/dog/1.png", "elsewhere/2.png"]);
    symlink("../elsewhere/dog", scratch.path("in/dog")).unwrap();
    symlink("../../elsewhere/2.png", scratch.path("in/cat/2.png")).unwrap();
    symlink("..", scratch.path("in/cat/up")).unwrap();
    symlink("..", scratch.path("in/above")).unwrap();
    symlink("self", scratch.path("in/self")).unwrap();
    let (dataset, report) = imported(&scratch.path("in"), options());
    assert_eq!(json(&dataset, "path"), json!(["cat/1.png", "cat/2.png", "dog/1.png"]));
    assert_eq!(classes(&dataset, "label"), ["cat", "dog"]);
    assert_warns(&report.warnings, "not followed (above, and 1 more)");
}

#[test]
fn the_folders_decide_the_columns() {
    for (paths, labels, splits) in [
        (&["1.png"][..], None, None),
        (&["train/1.png", "Test/1.png"], None, Some(json!(["Test", "train"]))),
        (&["1.png", "cat/1.png"], Some(json!([null, "cat"])), None),
        (
            &["test/1.png", "train/a/1.png"],
            Some(json!([null, "a"])),
            Some(json!(["test", "train"])),
        ),
        (&["bus/1.png", "train/1.png"], Some(json!(["bus", "train"])), None),
        (
            &["extra/a/1.png", "train2017/a/1.png", "val2017/b/1.png"],
            Some(json!(["a", "a", "b"])),
            Some(json!(["extra", "train2017", "val2017"])),
        ),
    ] {
        let scratch = Scratch::new();
        let (dataset, _) = imported(&scratch.images(paths).path(""), options());
        let column = |name| dataset.snapshot().schema().get(name).map(|_| json(&dataset, name));
        assert_eq!((column("label"), column("split")), (labels, splits), "{paths:?}");
        assert_comes_back(&dataset, Format::Folder);
    }
}

#[test]
fn a_bad_file_is_named_or_skipped() {
    let scratch = Scratch::new();
    let whole = png(20, 40);
    scratch.images(&["a/good.png"]).write("a/cut.png", &whole[..whole.len() / 2]);
    scratch.write("a/empty.jpg", "").write("a/page.jpg", "<html>").write("a/phone.heic", "?");
    symlink("nowhere", scratch.path("a/lost.png")).unwrap();
    assert_refused(&unborn(), &scratch.path(""), options(), &["a/cut.png", "--on-error skip"]);

    let (dataset, report) = imported(&scratch.path(""), options().on_error(OnError::Skip));
    assert_eq!(json(&dataset, "path"), json!(["a/good.png"]));
    assert_eq!(json!(report.classes), json!([["a", 1]]));
    let causes = [
        ("a/cut.png", "truncated"),
        ("a/empty.jpg", "empty"),
        ("a/lost.png", "No such file"),
        ("a/page.jpg", "HTML"),
        ("a/phone.heic", "convert"),
    ];
    assert_eq!(report.rows_skipped, 5);
    for (skipped, (place, cause)) in report.skipped.iter().zip(causes) {
        assert!(skipped.place == place && skipped.cause.contains(cause), "{skipped:?}");
    }
}

#[test]
fn a_dataset_inside_its_source_is_left_out() {
    let scratch = Scratch::new();
    scratch.images(&["cat/1.png"]);
    fs::create_dir_all(scratch.path("out/dataset")).unwrap();
    let dataset = block_on(Dataset::open_or_new(scratch.path("out/dataset"))).unwrap();
    for _ in 0..2 {
        let report = add(&dataset, &scratch.path(""), options());
        assert_eq!((report.rows_added, report.ignored), (1, 0));
    }
    assert_eq!(classes(&dataset, "label"), ["cat"]);
    assert_refused(&dataset, &scratch.path("out/dataset"), options(), &["the dataset itself"]);
}

#[test]
fn an_export_follows_the_rows_and_stays_in_its_target() {
    let columns =
        [Column::image("photo"), Column::text("path"), Column::label("kind", ["a", "../b"])];
    let dataset =
        block_on(Dataset::create(cenote_store::Store::memory(), Schema::new(columns).unwrap()));
    let (dataset, pixels) =
        (dataset.unwrap(), Tensor::from_vec([1, 2, 1], vec![1u16, 999]).unwrap());
    block_on(async {
        let mut rows = dataset.transaction("rows").await?;
        for (path, kind) in
            [(Some("old/1.png"), 0), (Some("a/1.png"), 0), (Some("../../x"), 1), (None, 0)]
        {
            rows.append([
                ("photo", pixels.clone().into()),
                ("path", path.into()),
                ("kind", kind.into()),
            ])
            .await?;
        }
        rows.append([("kind", Value::from(0))]).await?;
        rows.commit().await
    })
    .unwrap();
    let scratch = Scratch::new();
    let report = exported(&dataset, &scratch.path("out"), Format::Folder);
    let files = ["out/_.._b/x.png", "out/a/000000003.png", "out/a/1-2.png", "out/a/1.png"];
    assert_eq!((scratch.list(""), report.rows, report.files), (files.map(Into::into).into(), 4, 4));
    assert_warns(&report.warnings, "no media was left out (row 4)");
    let file = cenote_media::inspect(Kind::Image, fs::read(scratch.path(files[0])).unwrap().into());
    assert_eq!(cenote_media::decode(Kind::Image, &file.unwrap()).unwrap(), pixels);
}

#[test]
#[ignore = "needs CENOTE_TEST_DATA and CENOTE_TEST_PYTHON"]
fn real_photos_have_the_shapes_and_classes_that_python_finds() {
    const SCRIPT: &str = "
import json, pathlib, sys
from PIL import Image, ImageOps
root = pathlib.Path(sys.argv[1])
paths = sorted(str(path.relative_to(root)) for path in root.glob('*/*/*.jpg'))
classes = sorted({path.split('/')[1] for path in paths})
def form(path):
    image = ImageOps.exif_transpose(Image.open(root / path))
    return f'jpeg {image.height}×{image.width}×{len(image.getbands())}'
print(json.dumps([paths, [form(p) for p in paths], [classes.index(p.split('/')[1]) for p in paths]]))";
    let (dataset, report) = imported(&real("clothing"), options());
    let labels: Vec<_> = values(&dataset, "label").iter().map(Value::as_i64).collect();
    let ours = json!([json(&dataset, "path"), json(&dataset, "image"), labels]);
    assert_eq!((report.rows_added, ours), (380, python(SCRIPT, &[&real("clothing")])));
    assert_comes_back(&dataset, Format::Folder);
}

#[test]
#[ignore = "needs CENOTE_TEST_DATA"]
fn real_folders_of_every_kind_come_back() {
    for (folder, column) in [
        ("images/pngsuite", "image"),
        ("images/exif", "image"),
        ("images/zune", "image"),
        ("video", "video"),
        ("audio", "audio"),
        ("medical", "volume"),
    ] {
        let (dataset, _) = imported(&real(folder), options());
        assert_eq!(column_names(&dataset)[0], column);
        assert_comes_back(&dataset, Format::Folder);
    }
    assert_refused(&unborn(), &real("images/mozjpeg"), options(), &["testorig12.jpg", "12"]);
}

#[test]
fn an_empty_annotation_file_is_an_error_and_a_lone_class_draws_a_warning() {
    let scratch = Scratch::new();
    scratch.images(&["train/cat/1.png", "train/dog/1.png", "test/misc/1.png"]);
    let source = scratch.write("instances.json", "").path("");
    assert_refused(&unborn(), &source, options(), &["is empty", "--exclude instances.json"]);
    let (_, report) = imported(&source, options().format(Format::Folder));
    assert_warns(&report.warnings, "test/misc");
    assert_warns(&report.warnings, "instances.json");
}

#[test]
fn settings_for_tables_are_refused() {
    let scratch = Scratch::new();
    let source = scratch.images(&["cat/1.png"]).path("");
    assert_refused(&unborn(), &source, options().column_type("label", "text"), &["no --type"]);
    assert_refused(&unborn(), &source, options().delimiter(';'), &["no --delimiter"]);
}

#[test]
fn a_number_that_could_mean_two_classes_is_refused() {
    let scratch = Scratch::new();
    scratch.images(&["in/0/a.png", "in/1/a.png", "in/10/a.png", "in/2/a.png"]);
    let (dataset, _) = imported(&scratch.path("in"), options());
    let table = scratch.write("fix.jsonl", "{\"_id\": 0, \"label\": 2}").path("fix.jsonl");
    assert_refused(&dataset, &table, options().on("_id"), &["named \"2\"", "--type label=label"]);
    add(&dataset, &table, options().on("_id").column_type("label", "label"));
    scratch.write("fix.jsonl", "{\"_id\": 3, \"label\": 1}\n{\"_id\": 1, \"label\": 10}");
    add(&dataset, &table, options().on("_id"));
    assert_eq!(json(&dataset, "label"), json!(["2", "10", "10", "1"]));
}

#[test]
fn a_file_encoded_from_an_array_is_named_for_its_codec() {
    let schema = Schema::new([Column::image("image"), Column::text("path")]).unwrap();
    let dataset = block_on(async {
        let dataset = Dataset::create(cenote_store::Store::memory(), schema).await?;
        let mut transaction = dataset.transaction("A crop").await?;
        let pixels = Tensor::from_vec([1, 1, 3], vec![7u8; 3])?;
        transaction.append([("image", pixels.into()), ("path", "a.jpg".into())]).await?;
        transaction.commit().await.map(|_| dataset)
    });
    let scratch = Scratch::new();
    exported(&dataset.unwrap(), &scratch.path("out"), Format::Folder);
    assert_eq!(scratch.list("out"), ["a.png"]);
}

#[test]
fn netpbm_files_are_rows_and_ask_older_builds_to_upgrade() {
    use cenote_format::layout::{Entry, Record};

    let scratch = Scratch::new();
    scratch.images(&["old/a.png"]);
    scratch.write("new/a.PPM", b"P6 1 1 255 abc").write("new/b.pgm", "P2 2 1 9 0 9");
    let dataset =
        cenote_store::block_on(cenote_version::Dataset::open_or_new(scratch.path("ds"))).unwrap();
    for source in ["old", "new", "new"] {
        add(&dataset, &scratch.path(source), options());
    }
    assert_eq!(json(&dataset, "image")[1], "pnm 1×1×3");
    assert_eq!(json(&dataset, "image")[2], "pnm 1×2×1");
    let features = [0, 1, 2].map(|slot| {
        let record = std::fs::read(scratch.path(&format!("ds/{}", Entry::path(slot)))).unwrap();
        Entry::from_record(&record).unwrap().reader_features.join(" ")
    });
    assert_eq!(features, ["", "codec_pnm", "codec_pnm"]);
}
