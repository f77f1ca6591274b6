//! What is exported comes back, and other tools read it.

use bytes::Bytes;
use cenote_format::{
    BoxFormat, BoxUnit, Column, DType, Element, Kind, Schema, Tensor, Value, bf16, f16,
};
use cenote_interop::{ExportOptions, Format, export};
use cenote_store::{Store, block_on};
use cenote_version::Dataset;
use serde_json::json;

use super::types;
use crate::scratch::{
    Scratch, assert_comes_back, assert_same, assert_warns, exported, imported, options, png,
    python, unborn, values,
};

fn tensor<T: Element>(shape: &[usize], elements: &[T]) -> Value {
    Tensor::from_vec(shape, elements.to_vec()).unwrap().into()
}

fn dataset_of(columns: Vec<(Column, Vec<Value>)>) -> Dataset {
    block_on(async {
        let schema = Schema::new(columns.iter().map(|(column, _)| column.clone()))?;
        let dataset = Dataset::create(Store::memory(), schema).await?;
        let mut transaction = dataset.transaction("rows").await?;
        transaction.metadata_mut(None)?.insert("licence".into(), "CC0".into());
        for row in 0..columns[0].1.len() {
            let cells = columns
                .iter()
                .map(|(column, cells)| (column.name(), cells.get(row).cloned().into()));
            transaction.append(cells.collect::<Vec<(_, Value)>>()).await?;
        }
        transaction.commit().await.map(|_| dataset)
    })
    .unwrap()
}

/// A row of ordinary values, one of awkward or empty ones, and one that is nearly all NULL.
fn every_kind() -> Dataset {
    let file = |height, width| Value::Bytes(png(height, width).into());
    let list = Value::Sequence;
    dataset_of(vec![
        (Column::scalar("n", DType::U64), vec![7u64.into(), u64::MAX.into(), 0u64.into()]),
        (Column::image("image"), vec![file(2, 3), tensor(&[1, 1, 1], &[0.5f32])]),
        (
            Column::image("Frames").into_sequence(),
            vec![list(vec![file(1, 1), Value::Null]), list(vec![])],
        ),
        (Column::label("label", ["dog", "=cat", "NA", "7"]), vec!["=cat".into(), "7".into()]),
        (
            Column::labels("group/labels", ["b", "a"]),
            vec![vec![1i32, 0].into(), Vec::<i32>::new().into()],
        ),
        (
            Column::boxes("group/boxes", BoxFormat::Ccwh, BoxUnit::Fractions)
                .with_metadata("by", "me"),
            vec![tensor(&[1, 4], &[0.1f32, 0.2, 0.3, 0.4]), tensor::<f32>(&[0, 4], &[])],
        ),
        (
            Column::new("masks", Kind::InstanceMasks),
            vec![tensor(&[1, 1, 2], &[true, false]), tensor::<bool>(&[0, 4, 5], &[])],
        ),
        (
            Column::new("outlines", Kind::Polygons),
            vec![list(vec![tensor(&[1, 2], &[1f32, 2.0])]), list(vec![])],
        ),
        (
            Column::embedding("vector", 2),
            vec![vec![0.1f32, 7.038_531e-26].into(), vec![f32::NAN, f32::INFINITY].into()],
        ),
        (Column::tensor("any", DType::I16), vec![tensor(&[2, 1], &[1i16, -2]), 5i16.into()]),
        (Column::scalar("half", DType::F16), vec![f16::from_f32(0.1).into(), f16::MAX.into()]),
        (
            Column::tensor("brain", DType::BF16).with_shape([None]),
            vec![vec![bf16::from_f32(0.1)].into()],
        ),
        (Column::scalar("flag", DType::Bool), vec![true.into(), false.into()]),
        (Column::scalar("x", DType::F64), vec![(-1.234).into(), f64::NEG_INFINITY.into()]),
        (Column::text("text"), vec![" =a,\"b\"\r\né;".into(), "".into()]),
        (Column::text("text.txt"), vec!["007".into(), "'=1".into()]),
        (Column::new("json", Kind::Json), vec!["{\"a\": [1.50]}".into(), "\"s\"".into()]),
        (
            Column::new("bytes", Kind::Bytes),
            vec![Bytes::from_static(b"\xfb\0\xff").into(), Bytes::new().into()],
        ),
        (
            Column::new("time", Kind::Timestamp),
            vec![1_700_000_000_123_456i64.into(), (-1i64).into()],
        ),
    ])
}

fn uniform() -> Dataset {
    dataset_of(vec![
        (
            Column::image("image"),
            vec![tensor(&[1, 2, 1], &[1u8, 2]), tensor(&[1, 2, 1], &[3u8, 4])],
        ),
        (Column::label("group/label", ["b", "a"]), vec!["a".into(), "b".into()]),
        (Column::text("text"), vec!["é😀".into(), "".into()]),
        (Column::new("time", Kind::Timestamp), vec![5i64.into()]),
        (Column::scalar("brain", DType::BF16), vec![bf16::ONE.into(), bf16::MAX.into()]),
    ])
}

#[test]
fn every_kind_comes_back_from_a_folder() {
    let dataset = every_kind();
    for format in [Format::Parquet, Format::WebDataset, Format::Jsonl, Format::Csv] {
        println!("{format}");
        let scratch = assert_comes_back(&dataset, format);
        let (again, report) = imported(&scratch.path("out"), options());
        assert_eq!(again.snapshot().schema().metadata()["licence"], "CC0");
        assert_eq!(report.warnings, [""; 0]);
    }
    assert_comes_back(&uniform(), Format::Npy);
    let numbered = dataset_of(vec![(Column::scalar("5", DType::U8), vec![6u8.into()])]);
    assert_comes_back(&numbered, Format::Csv);
}

#[test]
fn one_file_comes_back_as_far_as_its_format_can_say() {
    let (dataset, scratch) = (every_kind(), Scratch::new());
    for (name, format) in [("test.parquet", Format::Parquet), ("a.tar.gz", Format::WebDataset)] {
        assert_eq!(exported(&dataset, &scratch.path(name), format).files, 1);
        assert_same(&dataset, &imported(&scratch.path(name), options()).0);
    }
    let file = Value::Bytes(png(2, 2).into());
    let plain = dataset_of(vec![
        (Column::image("image"), vec![file, Value::Null]),
        (Column::text("text"), vec!["".into(), Value::Null]),
        (Column::scalar("x", DType::F64), vec![2.0.into(), Value::Null]),
    ]);
    for (name, format) in [("a.csv", Format::Csv), ("a.jsonl.gz", Format::Jsonl)] {
        assert_warns(&exported(&plain, &scratch.path(name), format).warnings, "data URLs");
        assert_same(&plain, &imported(&scratch.path(name), options()).0);
    }
    assert_warns(&exported(&uniform(), &scratch.path("a.npz"), Format::Npy).warnings, "names");
    let expected = [
        "image: tensor uint8 1×2×1",
        "group/label: tensor int32",
        "text: text",
        "time: timestamp int64",
        "brain: tensor float32",
    ];
    assert_eq!(types(&imported(&scratch.path("a.npz"), options()).0), expected);
}

#[test]
fn no_rows_and_a_bucket_work_too() {
    let empty =
        dataset_of(vec![(Column::label("label", ["a"]), vec![]), (Column::text("text"), vec![])]);
    for format in [Format::Parquet, Format::WebDataset, Format::Jsonl, Format::Csv, Format::Npy] {
        println!("{format}");
        assert_comes_back(&empty, format);
        let (dataset, place) = (uniform(), format!("memory://round-trip/{format}"));
        exported(&dataset, &place, format);
        let (again, _) = imported(&place, options());
        assert_eq!(types(&again), types(&dataset));
        assert_eq!(values(&again, "text"), values(&dataset, "text"));
    }
}

#[test]
fn what_is_no_array_is_refused_and_nothing_is_left() {
    let scratch = Scratch::new();
    let ragged = dataset_of(vec![(
        Column::tensor("v", DType::U8),
        vec![vec![1u8].into(), vec![1u8, 2].into()],
    )]);
    let holed = dataset_of(vec![(Column::text("v"), vec!["a".into(), Value::Null])]);
    for (dataset, name, words) in [
        (ragged, "out", "row 1 is uint8 2"),
        (holed, "a.npz", "row 1 is NULL"),
        (uniform(), "a.npy", "one column"),
        (unborn(), "out", "no columns"),
    ] {
        let error =
            block_on(export(&dataset, &scratch.path(name), ExportOptions::new(Format::Npy)));
        let error = error.unwrap_err().to_string();
        assert!(error.contains(words) && scratch.list("").is_empty(), "{error}");
    }
}

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn pyarrow_numpy_and_webdataset_read_what_is_written() {
    let (dataset, scratch) = (every_kind(), Scratch::new());
    for (name, format) in [
        ("a.parquet", Format::Parquet),
        ("a.tar", Format::WebDataset),
        ("csv", Format::Csv),
        ("a.jsonl", Format::Jsonl),
    ] {
        exported(&dataset, &scratch.path(name), format);
    }
    exported(&uniform(), &scratch.path("a.npz"), Format::Npy);
    exported(&uniform(), &scratch.path("npy"), Format::Npy);
    scratch.write("first.png", values(&dataset, "image")[0].as_media().unwrap().bytes());
    let script = r#"
import csv, json, os, sys
import numpy as np, pyarrow.parquet as pq, webdataset as wds
os.chdir(sys.argv[1])
first = open("first.png", "rb").read()
table = pq.read_table("a.parquet")
row = table.to_pylist()[0]
features = json.loads(table.schema.metadata[b"huggingface"])["info"]["features"]
samples = list(wds.WebDataset("a.tar", shardshuffle=False))
decoded = next(iter(wds.WebDataset("a.tar", shardshuffle=False).decode("rgb8")))
lines = list(csv.DictReader(open("csv/data.csv", newline="", encoding="utf-8")))
def refuse(word): raise ValueError(word)
objects = [json.loads(line, parse_constant=refuse) for line in open("a.jsonl", encoding="utf-8")]
archive = np.load("a.npz")
print(json.dumps({
    "same": [row["image"]["bytes"] == first, samples[0]["image.png"] == first, open("csv/" + lines[0]["image"], "rb").read() == first],
    "parquet": [features["label"]["names"][row["label"]], row["any"], row["outlines"], row["time"].isoformat(), table["n"].to_pylist()],
    "tar": [len(samples), decoded["label.cls"], decoded["image.png"].shape, decoded["any.npy"].tolist(), decoded["json"], decoded["flag.json"]],
    "text": [lines[0]["text"], lines[0]["label"], objects[0]["label"], objects[1]["vector"]],
    "npy": [archive["image"].tolist(), archive["text"].tolist(), archive["time"].astype(str).tolist(), np.load("npy/group_label.npy").tolist()],
}))
"#;
    let expected = json!({
        "same": [true, true, true],
        "parquet": ["=cat", {"data": [1, -2], "shape": [2, 1]}, [[[1.0, 2.0]]], "2023-11-14T22:13:20.123456+00:00", [7, u64::MAX, 0]],
        "tar": [3, 1, [2, 3, 3], [[1], [-2]], {"a": [1.5]}, true],
        "text": ["' =a,\"b\"\r\né;", "'=cat", 1, ["NaN", "Infinity"]],
        "npy": [[[[[1], [2]]], [[[3], [4]]]], ["é😀", ""], ["1970-01-01T00:00:00.000005", "NaT"], [1, 0]],
    });
    assert_eq!(python(script, &[&scratch.path("")]), expected);
}
