//! What is the same for every format: appending, options, detection, buckets and targets.

use std::{
    fs,
    os::unix::fs::symlink,
    sync::{Arc, Mutex},
};

use cenote_format::{Column, DType, Schema, Tensor, Value};
use cenote_interop::{ExportOptions, Format, OnError, export};
use cenote_store::{Store, block_on};
use cenote_version::Dataset;
use serde_json::json;

use crate::scratch::*;

fn dataset_with<const N: usize>(columns: [Column; N], rows: Vec<[Value; N]>) -> Dataset {
    let names = columns.clone().map(|column| column.name().to_owned());
    block_on(async {
        let dataset = Dataset::create(Store::memory(), Schema::new(columns)?).await?;
        let mut transaction = dataset.transaction("rows").await?;
        for row in rows {
            transaction.append(names.iter().zip(row)).await?;
        }
        transaction.commit().await.map(|_| dataset)
    })
    .unwrap()
}

#[test]
fn an_append_matches_classes_by_name_and_adds_columns() {
    let scratch = Scratch::new();
    scratch.images(&["one/cat/1.png", "one/dog/1.png", "two/val/ant/1.png", "two/val/dog/2.png"]);
    let (dataset, _) = imported(&scratch.path("one"), options());
    let report = add(&dataset, &scratch.path("two"), options().message("more"));
    assert_eq!(classes(&dataset, "label"), ["cat", "dog", "ant"]);
    assert_eq!(json(&dataset, "label"), json!(["cat", "dog", "ant", "dog"]));
    assert_eq!(json(&dataset, "split"), json!([null, null, "val", "val"]));
    assert_eq!(json!(report.classes), json!([["dog", 1], ["ant", 1]]));
    assert_eq!(report.commit.unwrap().message, "more");
    assert_eq!(block_on(dataset.log(None)).unwrap().len(), 2);
}

#[test]
fn a_column_of_another_type_is_converted_only_if_its_meaning_stays() {
    let scratch = Scratch::new();
    let source = scratch.images(&["val/cat/1.png"]).path("");
    let dataset = dataset_with([Column::text("label"), Column::label("split", ["train"])], vec![]);
    add(&dataset, &source, options());
    assert_eq!(values(&dataset, "label"), ["cat".into()]);
    assert_eq!(values(&dataset, "split"), [1.into()]);

    let dataset = dataset_with([Column::scalar("label", DType::I32)], vec![]);
    assert_refused(&dataset, &source, options(), &["\"label\" is label in the source", "int32"]);
}

#[test]
fn a_failure_after_uploads_leaves_no_data_and_a_dry_run_writes_nothing() {
    let scratch = Scratch::new();
    let mut large = png(2, 2);
    large.resize(3 << 20, 0);
    (0..8).for_each(|number| _ = scratch.write(&format!("in/{number}.png"), &large));
    let dataset = block_on(Dataset::open_or_new(scratch.path("dataset"))).unwrap();

    let report = add(&dataset, &scratch.path("in"), options().dry_run(true));
    assert!(report.commit.is_none() && report.rows_added == 8 && report.bytes > 24 << 20);
    assert!(!fs::exists(scratch.path("dataset")).unwrap());

    scratch.write("in/9.png", "no image");
    assert_refused(&dataset, &scratch.path("in"), options(), &["9.png"]);
    assert!(dataset.store().stats().bytes_written > 8 << 20);
    assert_eq!(scratch.list("dataset"), [""; 0]);
}

#[test]
fn include_and_limit_choose_rows_and_progress_reaches_its_total() {
    let scratch = Scratch::new();
    scratch.images(&["a/1.png", "a/3.png", "b/1.jpg", "c/1.png"]).write("a/2.png", "");
    let paths = |options| json(&imported(&scratch.path(""), options).0, "path");
    assert_eq!(paths(options().include("*.jpg").include("c")), json!(["b/1.jpg", "c/1.png"]));
    assert_eq!(paths(options().limit(1)), json!(["a/1.png"]));
    assert_eq!(paths(options().limit(0)), json!([]));
    assert_eq!(paths(options().limit(2).on_error(OnError::Skip)), json!(["a/1.png", "a/3.png"]));
    assert_refused(&unborn(), &scratch.path(""), options().include("d/*"), &["--include"]);
    assert_refused(&unborn(), &scratch.path(""), options().include("[a"), &["--include"]);

    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = seen.clone();
    let options = options().include("[bc]/*").progress(move |now| record.lock().unwrap().push(now));
    let (_, report) = imported(&scratch.path(""), options);
    let last = *seen.lock().unwrap().last().unwrap();
    assert_eq!((last.rows, last.total_rows, last.bytes), (2, Some(2), report.bytes));
}

#[test]
fn many_rows_keep_their_order() {
    let scratch = Scratch::new();
    let paths: Vec<_> =
        (0..2500).map(|number| format!("{}/{number:04}.png", number / 900)).collect();
    let file = png(1, 1);
    paths.iter().for_each(|path| _ = scratch.write(path, &file));
    assert_eq!(json(&imported(&scratch.path(""), options()).0, "path"), json!(paths));
}

#[test]
fn a_key_updates_its_rows_and_reports_the_others() {
    let rows = ["dog/1.png", "gone.png", "cat/1.png", "dog/1.png"].map(|path| [path.into()]);
    let dataset = dataset_with([Column::text("path")], rows.into());
    let scratch = Scratch::new();
    let source = scratch.images(&["cat/1.png", "cat/new.png", "dog/1.png"]).path("");
    assert_refused(&dataset, &source, options().on("path"), &["no row", "\"cat/new.png\""]);
    assert_refused(&dataset, &source, options().on("paht"), &["--on", "did you mean \"path\""]);
    assert_refused(&dataset, &source, options().on("_id"), &["the source has no column \"_id\""]);

    let report = add(&dataset, &source, options().on("path").on_error(OnError::Skip));
    assert_eq!((report.rows_added, report.rows_updated, report.rows_skipped), (0, 3, 1));
    assert_eq!(json(&dataset, "label"), json!(["dog", null, "cat", "dog"]));
    assert_warns(&report.warnings, "several rows have one key");
    assert_warns(&report.warnings, "no key for: 1");
    assert_refused(&dataset, &source, options().on("label"), &["\"cat\" is in the source twice"]);
    assert_refused(&dataset, &source, options().on("image"), &["text, numbers or classes"]);
}

#[test]
fn a_source_that_is_missing_unknown_or_ambiguous_is_named() {
    let scratch = Scratch::new();
    scratch.write("notes/a.txt", "words").images(&["both/1.png"]);
    scratch.write("both/1.txt", "0 .5 .5 1 1").write("both/1.xml", "<annotation></annotation>");
    let refuse = |path, words| assert_refused(&unborn(), &scratch.path(path), options(), words);
    refuse("nowhere", &["nowhere does not exist"]);
    refuse("notes", &["no files of a known format", "--format"]);
    refuse("both", &["yolo or voc", "--format"]);
    refuse("both/{1..2}.png", &["2.png"]);
    refuse("both/*.jpg", &["no file matches"]);
    let (_, report) = imported(&scratch.path("both"), options().format(Format::Folder));
    assert_eq!((report.rows_added, report.ignored), (1, 2));
    for file in ["both/1.png", "both/*.png", "both/{1..1}.png"] {
        assert_eq!(json(&imported(&scratch.path(file), options()).0, "path"), json!(["1.png"]));
    }
    assert_eq!("COCO".parse::<Format>().unwrap().to_string(), "coco");
    assert!("yollo".parse::<Format>().unwrap_err().to_string().contains("\"yolo\""));
}

#[test]
fn a_bucket_is_read_and_written_like_a_disk() {
    let scratch = Scratch::new();
    let (dataset, _) = imported(&scratch.images(&["a b/é.png", "c/1.png"]).path(""), options());
    let report = exported(&dataset, "memory://driver-bucket/photos", Format::Folder);
    assert_eq!(report.files, 2);
    let inside = block_on(Dataset::open_or_new("memory://driver-bucket/photos/set")).unwrap();
    add(&inside, "memory://driver-bucket/photos", options());
    assert_same(&dataset, &inside);
    assert_eq!(add(&inside, "memory://driver-bucket/photos/", options()).ignored, 0);
    assert_eq!(add(&inside, "memory://driver-bucket/photos/c/1.png", options()).rows_added, 1);
    assert_refused(&inside, "memory://driver-bucket/photo", options(), &["does not exist"]);
    let again =
        export(&dataset, "memory://driver-bucket/photos", ExportOptions::new(Format::Folder));
    assert!(block_on(again).unwrap_err().to_string().contains("--overwrite"));
}

#[test]
fn a_file_larger_than_one_request_goes_to_a_bucket_and_back() {
    let caption = |row: usize| format!("{row} ").repeat(1 << 16);
    let rows = (0..15).map(|row| [Value::Bytes(png(1, 1).into()), caption(row).into()]).collect();
    let dataset = dataset_with([Column::image("image"), Column::text("caption")], rows);
    assert!(exported(&dataset, "memory://driver-large/out", Format::Coco).bytes > 2 << 20);
    let (again, _) = imported("memory://driver-large/out", options());
    let expected = (0..15).map(|row| Value::Sequence(vec![caption(row).into()]));
    assert!(values(&again, "captions").into_iter().eq(expected));
}

#[test]
fn a_target_in_a_bucket_may_be_one_file() {
    let dataset = dataset_with([Column::text("name")], vec![["a".into()]]);
    exported(&dataset, "memory://driver-file/rows.jsonl", Format::Jsonl);
    assert_same(&dataset, &imported("memory://driver-file/rows.jsonl", options()).0);
    let again =
        export(&dataset, "memory://driver-file/rows.jsonl", ExportOptions::new(Format::Jsonl));
    assert!(block_on(again).unwrap_err().to_string().contains("--overwrite"));
}

#[test]
fn a_shuffled_table_updates_its_rows_at_the_cost_of_a_sorted_one() {
    let cost = |step: u64| {
        let dataset = dataset_with([Column::text("name")], vec![["a".into()]; 2000]);
        let line = |at: u64| format!("{{\"_id\":{0},\"score\":{0}}}\n", at * step % 2000);
        let (scratch, before) = (Scratch::new(), dataset.store().stats().bytes_written);
        scratch.write("scores.jsonl", (0..2000).map(line).collect::<String>());
        assert_eq!(add(&dataset, &scratch.path(""), options().on("_id")).rows_updated, 2000);
        assert_eq!(json(&dataset, "score"), json!((0..2000).collect::<Vec<_>>()));
        dataset.store().stats().bytes_written - before
    };
    assert!(cost(777) < cost(1) + 200);
}

#[test]
fn a_large_file_reaches_a_bucket_whole_in_parts() {
    let (scratch, store) = (Scratch::new(), Store::memory());
    let bytes = b"seven b".repeat(5 << 20);
    let file = scratch.write("large", &bytes).path("large");
    block_on(store.put_file("large", file.as_ref())).unwrap();
    assert!(block_on(store.get("large")).unwrap() == bytes);
}

#[test]
fn an_export_replaces_files_only_when_told_and_follows_no_link() {
    let scratch = Scratch::new();
    let (dataset, _) = imported(&scratch.images(&["in/a/1.png"]).path("in"), options());
    let run = |target: &str, overwrite| {
        let options = ExportOptions::new(Format::Folder).overwrite(overwrite);
        block_on(export(&dataset, &scratch.path(target), options))
            .map_err(|error| error.to_string())
    };
    scratch.write("out/a/other", "mine").write("outside/1.png", "mine");
    symlink(scratch.path("outside/1.png"), scratch.path("out/a/1.png")).unwrap();
    assert!(run("out", false).unwrap_err().contains("--overwrite"));
    assert_warns(&run("out", true).unwrap().warnings, "replaced");
    assert_eq!(
        fs::read(scratch.path("out/a/1.png")).unwrap(),
        fs::read(scratch.path("in/a/1.png")).unwrap()
    );

    fs::create_dir(scratch.path("linked")).unwrap();
    symlink(scratch.path("outside"), scratch.path("linked/a")).unwrap();
    assert!(run("linked", true).unwrap_err().contains("outside the target"));
    assert_eq!([scratch.text("outside/1.png"), scratch.text("out/a/other")], ["mine", "mine"]);
}

#[test]
fn a_failed_export_leaves_nothing() {
    let sound = Tensor::from_vec([2, 1], vec![0i16, 1]).unwrap();
    let rows = vec![[Value::Bytes(png(1, 1).into()), Value::Null], [Value::Null, sound.into()]];
    let dataset = dataset_with(
        [Column::image("image"), Column::new("audio", cenote_format::Kind::Audio)],
        rows,
    );
    let scratch = Scratch::new();
    for (format, cause) in
        [(Format::Folder, "row 1"), (Format::Voc, "only be imported"), (Format::Yolo, "boxes")]
    {
        let error =
            block_on(export(&dataset, &scratch.path("deep/out"), ExportOptions::new(format)));
        assert!(error.unwrap_err().to_string().contains(cause));
        assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 0);
    }
}

#[test]
fn a_link_stores_no_media_and_reads_like_the_file() {
    let scratch = Scratch::new();
    let mut large = png(2, 2);
    large.resize(1 << 20, 0);
    let source = scratch.write("cat/a #1.png", &large).path("");
    let (dataset, report) = imported(&source, options().link(true));
    assert!(dataset.store().stats().bytes_written < 1 << 14);
    assert_warns(&report.warnings, "CENOTE_ALLOW_LINKS");
    dataset.allow_links(&source).unwrap();
    assert_same(&dataset, &imported(&source, options()).0);
}

#[test]
fn an_import_records_its_files() {
    let scratch = Scratch::new();
    scratch.images(&["one/cat/1.png"]).write("two.csv", "n,m\n1,2\n");
    let (dataset, _) = imported(&scratch.path("one"), options());
    add(&dataset, &scratch.path("two.csv"), options().dry_run(true));
    add(&dataset, &scratch.path("two.csv"), options());
    let derivations = block_on(dataset.lineage()).unwrap().derivations;
    let sources: Vec<_> = derivations.iter().map(|derivation| &derivation.sources).collect();
    let files = |path, format| json!([{"location": scratch.path(path), "format": format}]);
    assert_eq!(json!(sources), json!([files("two.csv", "csv"), files("one", "folder")]));
}
