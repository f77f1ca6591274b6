//! What an import must not lose in silence: all of its rows, digits, or a row of NULLs.

use cenote_format::{Column, DType, Schema, Value};
use cenote_interop::{Format, OnError};
use cenote_store::{Store, block_on};
use cenote_version::Dataset;
use serde_json::json;

use super::{assert_file_refused, import_file, npy::npy};
use crate::scratch::*;

fn dataset_of(columns: impl IntoIterator<Item = Column>) -> Dataset {
    block_on(Dataset::create(Store::memory(), Schema::new(columns).unwrap())).unwrap()
}

#[test]
fn an_import_that_skips_every_row_fails_and_changes_nothing() {
    let scratch = Scratch::new();
    scratch.write("in/a.png", "").write("in/b.png", "no image");
    let (dataset, _) = import_file("a.csv", "n\n1\n", options());
    let skip = options().on_error(OnError::Skip);
    for options in [skip.clone(), skip.clone().overwrite(true), skip.clone().dry_run(true)] {
        assert_refused(
            &dataset,
            &scratch.path("in"),
            options,
            &["skipped, 2 in all", "a.png", "empty"],
        );
    }
    assert_eq!(column_names(&dataset), ["n"]);
    scratch.write("keys.csv", "n,score\n7,1\n");
    assert_refused(
        &dataset,
        &scratch.path("keys.csv"),
        skip.clone().on("n"),
        &["skipped", "line 2"],
    );
    assert_file_refused("a.parquet", "no table", skip, &["skipped, 1 in all"]);
}

#[test]
fn an_append_that_would_round_is_refused_until_the_type_is_given() {
    let scratch = Scratch::new();
    let doubles = |number: f64| {
        npy("'<f8'", false, "2,", &[0.5f64.to_le_bytes(), number.to_le_bytes()].concat())
    };
    let whole = npy("'<i8'", false, "1,", &16_777_217i64.to_le_bytes());
    for (name, bytes, place) in [
        ("x.npy", doubles(0.1), "row 1"),
        ("x.npy", whole, "16777217"),
        ("a.csv", b"x\n0.5\n0.123456789012\n".to_vec(), "line 3"),
        ("a.csv", b"x\n1e-60\n".to_vec(), "line 2"),
        ("a.jsonl", b"{\"x\": 16777217}".to_vec(), "line 1"),
    ] {
        let dataset = dataset_of([Column::scalar("x", DType::F32)]);
        let source = scratch.write(name, bytes).path(name);
        assert_refused(&dataset, &source, options(), &[place, "rounded", "--type x=float32"]);
        assert!(add(&dataset, &source, options().column_type("x", "float32")).rows_added > 0);
    }
    let dataset = dataset_of([Column::scalar("x", DType::F32)]);
    add(&dataset, &scratch.write("x.npy", doubles(f64::NAN)).path("x.npy"), options());
    add(&dataset, &scratch.write("a.csv", "x\n0.1\n1.00000001e-1\n3\n").path("a.csv"), options());
    assert_eq!(values(&dataset, "x")[2..], [0.1f32.into(), 0.1f32.into(), 3f32.into()]);

    let dataset = dataset_of([Column::embedding("e", 2), Column::scalar("n", DType::F64)]);
    for (line, column) in
        [("{\"e\": [1, 0.123456789012]}", "e"), ("{\"n\": 9007199254740993}", "n")]
    {
        let source = scratch.write("a.jsonl", line).path("a.jsonl");
        assert_refused(
            &dataset,
            &source,
            options(),
            &["rounded", &format!("--type {column}=float")],
        );
    }
}

#[test]
fn a_row_of_nulls_comes_back_from_one_csv_file() {
    for text in ["12", "-1.5", "true", "2024-01-31 12:00", "[1]", "word"] {
        let dataset = dataset_of([Column::text("a"), Column::label("b", ["7"])]);
        block_on(async {
            let mut transaction = dataset.transaction("").await?;
            transaction.append([("a", Value::Null), ("b", Value::Null)]).await?;
            transaction.append([("a", text.into()), ("b", "7".into())]).await?;
            transaction.commit().await
        })
        .unwrap();
        let scratch = Scratch::new();
        exported(&dataset, &scratch.path("a.csv"), Format::Csv);
        assert_eq!(
            json(&imported(&scratch.path("a.csv"), options()).0, "b"),
            json!([null, 7]),
            "{text}"
        );
    }
}
