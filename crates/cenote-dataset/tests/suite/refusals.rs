//! What a writer refuses, and that a refusal changes nothing.

use bytes::Bytes;
use cenote_dataset::Snapshot;
use cenote_format::{
    BoxFormat, BoxUnit, Codec, Column, DType, ErrorKind, Kind, Link, RowId, Schema, Tensor, Value,
};
use cenote_store::Store;

use crate::fixtures::*;

#[tokio::test]
async fn a_value_that_does_not_fit_is_named_and_leaves_no_trace() {
    let floats = |shape: &[usize], elements: &[f32]| {
        Value::from(Tensor::from_vec(shape, elements.to_vec()).unwrap())
    };
    let boxes = || Column::boxes("c", BoxFormat::Ltrb, BoxUnit::Pixels);
    let link = |location, sample: Value| Value::from(Link::new(location, sample));
    let (file, bytes) = (png(1, &[8, 8, 3]), Value::from(Bytes::from("abc")));
    for (column, value, words) in [
        (Column::tensor("c", DType::F32), vec![1f64].into(), "the dtype float32, not float64"),
        (Column::scalar("c", DType::U8), 256.into(), "256 does not fit uint8"),
        (Column::scalar("c", DType::I32), 0.5.into(), "0.5 does not fit int32"),
        (Column::embedding("c", 3), vec![1f32, 2.0].into(), "the shape 3, not 2"),
        (Column::text("c"), 1.into(), "it takes text"),
        (Column::text("c").into_sequence(), vec![Value::from("a"), 1.into()].into(), "item 1"),
        (Column::new("c", Kind::Json), "{".into(), "not JSON"),
        (Column::label("c", ["cat"]), "cot".into(), "no class \"cot\""),
        (Column::label("c", ["cat"]), 1.into(), "no class number 1"),
        (boxes(), floats(&[1, 3], &[0.0; 3]), "the shape ?×4, not 1×3"),
        (boxes(), floats(&[1, 4], &[0.0, 0.0, f32::NAN, 1.0]), "a coordinate is NaN"),
        (Column::new("c", Kind::Keypoints), floats(&[1, 1, 3], &[0.0, 0.0, 3.0]), "visibility"),
        (Column::new("c", Kind::Mask), floats(&[1, 1], &[0.0]), "whole numbers"),
        (Column::image("c"), Bytes::new().into(), "empty"),
        (Column::image("c"), file.slice(..file.len() / 2).into(), "truncated"),
        (Column::image("c").with_codec(Codec::Jpeg), file.clone().into(), "only jpeg, not png"),
        (Column::new("c", Kind::Video), file.clone().into(), "not an MP4"),
        (Column::image("c"), link("/a.png", bytes.clone()), "\"/a.png\""),
        (Column::text("c"), link("/a", Bytes::from_static(&[0xff]).into()), "not UTF-8"),
        (Column::new("c", Kind::Json), link("/a", bytes.clone()), "not JSON"),
        (Column::tensor("c", DType::U8), link("/a", bytes.clone()), "into_array"),
        (Column::scalar("c", DType::F32), link("/a", 1.into()), "float32, not int32"),
        (Column::label("c", ["cat"]), link("/a", 0.into()), "cannot be links"),
        (Column::text("c").into_sequence(), vec![link("/a", "a".into())].into(), "cannot be links"),
        (Column::text("c"), link("https://me:hush@localhost/a", bytes.clone()), "credentials"),
        (Column::text("c"), link("az://box/a?sig=hush", bytes.clone()), "credentials"),
        (Column::text("c"), link("s3://bucket/a/../b", bytes.clone()), "the part \"..\""),
    ] {
        let schema = Schema::new([Column::text("first"), column]).unwrap();
        let empty = Snapshot::from_rows(Store::memory(), schema.clone(), []).await.unwrap();
        let mut writer = writer(&empty, 0);
        let refused =
            writer.append_row(&schema, RowId(0), [("first", "lost".into()), ("c", value)]);
        assert_fails(refused.clone(), ErrorKind::InvalidInput, "column \"c\": ");
        assert_fails(refused.clone(), ErrorKind::InvalidInput, words);
        assert!(!refused.unwrap_err().to_string().contains("hush"));
        writer.append_row(&schema, RowId(0), [("c", Value::Null)]).unwrap();
        let snapshot = written(&empty, &mut writer).await;
        assert_eq!(
            (snapshot.len(), snapshot.get("first", RowId(0)).await.unwrap()),
            (1, Value::Null)
        );
    }
}

#[tokio::test]
async fn rows_name_each_column_at_most_once() {
    let empty = column_of(Column::text("caption"), []).await;
    let (mut writer, schema) = (writer(&empty, 0), empty.schema());
    let twice =
        writer.append_row(schema, RowId(0), [("caption", "a".into()), ("caption", "b".into())]);
    assert_fails(twice, ErrorKind::InvalidInput, "given twice");
    assert_fails(
        writer.append_row(schema, RowId(0), [("captoin", "a".into())]),
        ErrorKind::NotFound,
        "caption",
    );
    let short = Snapshot::from_rows(Store::memory(), schema.clone(), [vec![]]).await;
    assert_fails(short, ErrorKind::InvalidInput, "0 values for 1 columns");
}

#[tokio::test]
async fn a_writer_that_lost_a_chunk_never_flushes() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("data"), "a file where the folder should be").unwrap();
    let (store, schema) = (
        Store::open(folder.path().to_str().unwrap()),
        Schema::new([Column::tensor("c", DType::U8)]),
    );
    let empty = Snapshot::from_rows(store.unwrap(), schema.unwrap(), []).await.unwrap();
    for size in [1000, 17 << 20] {
        let mut writer = writer(&empty, 0);
        writer
            .append_row(empty.schema(), RowId(0), [("c", array(1, DType::U8, &[size]).into())])
            .unwrap();
        assert!(writer.flush().await.is_err() && writer.flush().await.is_err());
        assert!(writer.ready().await.is_err());
    }
}
