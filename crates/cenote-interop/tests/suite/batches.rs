//! Arrow's record batches, and what the driver does with many rows at once.

use std::sync::Arc;

use arrow::{
    array::*,
    compute::cast,
    datatypes::{DataType, Field, Float32Type, Int8Type, Int32Type},
};
use cenote_format::{ErrorKind, Result};
use cenote_interop::{Format, ImportOptions, ImportReport, OnError, import_batches};
use cenote_store::block_on;
use cenote_version::Dataset;
use serde_json::json;

use crate::scratch::*;

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    let nullable = columns.map(|(name, array)| (name, array, true));
    RecordBatch::try_from_iter_with_nullable(nullable).unwrap()
}

fn stream(
    dataset: &Dataset,
    batches: &[RecordBatch],
    options: ImportOptions,
) -> Result<ImportReport> {
    let all: Vec<_> = batches.iter().cloned().map(Ok).collect();
    block_on(import_batches(RecordBatchIterator::new(all, batches[0].schema()), dataset, options))
}

fn integers(numbers: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(numbers))
}

fn type_of(dataset: &Dataset, column: &str) -> String {
    dataset.snapshot().schema().column(column).unwrap().type_name()
}

#[test]
fn every_layout_of_a_slice_gives_the_same_cells() {
    let rows = [
        Some(vec![Some(0), None]),
        Some(vec![Some(1), Some(2)]),
        None,
        Some(vec![Some(3), Some(4)]),
    ];
    let lists: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(rows));
    let words: ArrayRef = Arc::new(StringArray::from(vec![Some("cut"), Some("é"), None, Some("")]));
    let item = Arc::new(Field::new("item", DataType::Int32, true));
    let runs = DataType::RunEndEncoded(
        Field::new("run_ends", DataType::Int32, false).into(),
        Field::new("values", DataType::Utf8, true).into(),
    );
    for (list_type, text_type) in [
        (DataType::List(item.clone()), DataType::Utf8),
        (DataType::LargeList(item.clone()), DataType::LargeUtf8),
        (DataType::FixedSizeList(item.clone(), 2), DataType::Utf8View),
        (DataType::ListView(item), runs),
    ] {
        let (lists, words) = (cast(&lists, &list_type).unwrap(), cast(&words, &text_type).unwrap());
        let member = Field::new("word", text_type, true);
        let nulls = Some(vec![true, false, true, true].into());
        let group = Arc::new(StructArray::new(vec![member].into(), vec![words.clone()], nulls));
        let all = batch([("list", lists), ("word", words), ("group", group)]);
        let dataset = unborn();
        assert_eq!(stream(&dataset, &[all.slice(1, 3)], options()).unwrap().format, Format::Arrow);
        assert_eq!(json(&dataset, "list"), json!([[1, 2], null, [3, 4]]), "{list_type}");
        assert!(type_of(&dataset, "list").starts_with("tensor int32"));
        assert_eq!(json(&dataset, "word"), json!(["é", null, ""]));
        assert_eq!(json(&dataset, "group/word"), json!([null, null, ""]));
    }
}

#[test]
fn each_batch_may_have_its_own_dictionary() {
    let kinds = |names: &[&str], keys: Vec<Option<i8>>| {
        let names = Arc::new(StringArray::from(names.to_vec()));
        batch([("kind", Arc::new(DictionaryArray::<Int8Type>::new(keys.into(), names)))])
    };
    let batches = [
        kinds(&["unused", "b", "a"], vec![Some(2), None, Some(1)]),
        kinds(&["a", "b"], vec![Some(0), Some(1)]),
        kinds(&["c", "a"], vec![Some(1), Some(0)]),
    ];
    let dataset = unborn();
    let report = stream(&dataset, &batches, options()).unwrap();
    assert_eq!(json(&dataset, "kind"), json!(["a", null, "b", "a", "b", "a", "c"]));
    assert_eq!(json!(report.classes), json!([["unused", 0], ["b", 2], ["a", 3], ["c", 1]]));
}

#[test]
fn a_null_late_in_a_long_stream_makes_a_sequence() {
    let lists = |row: Vec<Option<f32>>, filler: usize| {
        let list = ListArray::from_iter_primitive::<Float32Type, _, _>([Some(row)]);
        let bytes = BinaryArray::from_iter_values([vec![7; filler]]);
        batch([("v", Arc::new(list)), ("filler", Arc::new(bytes))])
    };
    // The same memory each time, but more of it than is held between the passes.
    let mut batches = vec![lists(vec![Some(1.0)], 1 << 20); 70];
    batches.push(lists(vec![Some(2.0), None], 0));
    let dataset = unborn();
    assert_warns(&stream(&dataset, &batches, options()).unwrap().warnings, "is a sequence");
    let rows = json(&dataset, "v");
    assert_eq!((&rows[69], &rows[70], rows.get(71)), (&json!([1]), &json!([2, null]), None));
}

#[test]
fn bad_rows_of_a_batch_are_named_or_skipped_in_order() {
    let dataset = unborn();
    stream(&dataset, &[batch([("n", Arc::new(Int8Array::from(vec![0])))])], options()).unwrap();
    let is_bad = |row: &i64| row % 1000 == 777 || (2000..2010).contains(row);
    let numbers = (0..3000).map(|row| if is_bad(&row) { 300 } else { row % 100 });
    let all = batch([("row", integers(0..3000)), ("n", integers(numbers))]);
    let batches = [all.slice(0, 500), all.slice(500, 2500)];

    let error = stream(&dataset, &batches, options()).unwrap_err();
    assert_eq!((error.row(), error.column()), (Some(777), Some("n")));
    assert_eq!(error.settings().map(|setting| &*setting.name).collect::<Vec<_>>(), ["on_error"]);
    assert_eq!(dataset.snapshot().len(), 1);
    assert_eq!(
        stream(&dataset, &batches, options().limit(777).dry_run(true)).unwrap().rows_added,
        777
    );

    let report = stream(&dataset, &batches, options().on_error(OnError::Skip).limit(2500)).unwrap();
    let places: Vec<_> = report.skipped.iter().map(|skipped| skipped.place.clone()).collect();
    assert_eq!(
        places,
        (0..2500).filter(is_bad).map(|row| format!("row {row}")).collect::<Vec<_>>()
    );
    let kept = (0..).filter(|row| !is_bad(row)).take(2500).map(Some);
    assert_eq!(json(&dataset, "row"), json!([None].into_iter().chain(kept).collect::<Vec<_>>()));
}

#[test]
fn a_bad_key_costs_its_neighbours_nothing() {
    let dataset = unborn();
    stream(&dataset, &[batch([("key", integers([1, 2, 3, 2]))])], options()).unwrap();
    let scores = batch([("key", integers([3, 9, 2, 3, 1])), ("score", integers(10..15))]);
    let report = stream(&dataset, &[scores], options().on("key").on_error(OnError::Skip)).unwrap();
    assert_eq!((report.rows_updated, report.rows_skipped), (4, 2));
    assert_eq!(json(&dataset, "score"), json!([14, 12, 10, 12]));
}

#[test]
fn a_parquet_file_whose_columns_decode_apart_keeps_its_rows_together() {
    let text = |row: i64| format!("{row} ").repeat(if row < 5000 { 500 } else { 1 });
    let texts = Arc::new(StringArray::from_iter_values((0..20_000).map(text)));
    let all = batch([("n", integers(0..20_000)), ("text", texts)]);
    let scratch = Scratch::new();
    let file = std::fs::File::create(scratch.path("a.parquet")).unwrap();
    let mut writer = parquet::arrow::ArrowWriter::try_new(file, all.schema(), None).unwrap();
    for rows in [all.slice(0, 5000), all.slice(5000, 15_000)] {
        writer.write(&rows).and_then(|()| writer.flush()).unwrap();
    }
    writer.close().unwrap();
    let (dataset, _) = imported(&scratch.path("a.parquet"), options());
    assert!(values(&dataset, "n").into_iter().eq((0..20_000i64).map(Into::into)));
    assert!(values(&dataset, "text").into_iter().eq((0..20_000).map(|row| text(row).into())));
    assert_eq!(imported(&scratch.path("a.parquet"), options().limit(3)).1.rows_added, 3);
}

#[test]
fn a_record_batch_is_appended_to_a_transaction() {
    let scratch = Scratch::new();
    let (dataset, _) = imported(&scratch.images(&["cat/1.png", "dog/2.png"]).path(""), options());
    block_on(async {
        let mut transaction = dataset.transaction("twice").await?;
        let mut batches = cenote_arrow::Batches::new(dataset.snapshot()).await?.stream();
        while let Some(batch) = futures::TryStreamExt::try_next(&mut batches).await? {
            transaction
                .append_columns(cenote_arrow::to_columns(&batch, transaction.schema())?)
                .await?;
        }
        transaction.commit().await
    })
    .unwrap();
    assert_eq!(json(&dataset, "label"), json!(["cat", "dog", "cat", "dog"]));
    let images = values(&dataset, "image");
    assert_eq!(images[..2], images[2..]);
}

#[test]
fn an_overwrite_replaces_rows_and_columns_in_one_commit() {
    let scratch = Scratch::new();
    scratch.write("old.csv", "a,b\n1,2\n3,4\n").write("new.csv", "c,a\n5,x\n").write("bad.npy", "");
    let (dataset, _) = imported(&scratch.path("old.csv"), options().overwrite(true));
    let (before, stale) = (dataset.snapshot(), dataset.detached());
    let (source, overwrite) = (scratch.path("new.csv"), options().overwrite(true));
    assert_refused(&dataset, &scratch.path("bad.npy"), overwrite.clone(), &["empty"]);
    assert_refused(&dataset, &source, overwrite.clone().on("a"), &["--overwrite", "--on"]);
    assert_eq!(add(&dataset, &source, overwrite.clone().dry_run(true)).rows_added, 1);

    for _ in 0..2 {
        add(&dataset, &source, overwrite.clone());
    }
    assert_eq!(
        (column_names(&dataset), json(&dataset, "a")),
        (vec!["c".into(), "a".into()], json!(["x"]))
    );
    assert_eq!(block_on(dataset.log(None)).unwrap().len(), 3);
    let ids: Vec<_> = block_on(before.row_ids()).unwrap().iter().collect();
    assert_eq!(block_on(before.take("b", &ids)).unwrap(), [2i64.into(), 4i64.into()]);
    let late = block_on(crate::import(&source, &stale, overwrite));
    assert_eq!(late.unwrap_err().kind(), ErrorKind::Conflict);
}
