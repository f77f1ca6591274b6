//! Every way of reading gives back what was written.

use bytes::Bytes;
use cenote_dataset::{Cell, RowSource, Snapshot, fetch};
use cenote_format::{
    BoxFormat, BoxUnit, Codec, Column, Compression, DType, ErrorKind, Kind, RowId, Schema, Tensor,
    Value, layout::Patch,
};
use cenote_store::Store;
use rand::Rng;

use crate::fixtures::*;

/// Checks `take`, `locate`, segments and their slices against the values of the column `c`.
pub(crate) async fn assert_reads(snapshot: &Snapshot, model: &[Value]) {
    let positions: Vec<u64> = (0..model.len() as u64).rev().chain([0]).collect();
    let expected: Vec<_> = positions.iter().map(|at| model[*at as usize].clone()).collect();
    let ids = snapshot.ids(&positions).await.unwrap();
    assert_eq!(snapshot.take("c", &ids).await.unwrap(), expected);

    let located = snapshot.locate_positions("c", &positions[..].into()).await.unwrap();
    assert_eq!(located.read().await.unwrap().into_values().unwrap(), expected);

    let nested = snapshot.schema().column("c").unwrap().nesting() > 0;
    for (cell, value) in snapshot.locate("c", &positions).await.unwrap().iter().zip(&expected) {
        assert_eq!(cell.form().cloned(), value.form());
        assert!(nested || cell.size() == value.size() as u64);
    }
    let mut seen = 0;
    for segment in snapshot.segments(&["c"]).await.unwrap() {
        assert_eq!(segment.position(), seen);
        let rows = segment.len();
        seen += rows;
        for part in [0..rows, 1..rows / 2 + 1, rows - 1..rows + 5, rows..rows] {
            let part = segment.slice(part);
            let model = &model[part.position() as usize..][..part.len() as usize];
            let (ids, bounds) = (part.ids().await.unwrap(), part.id_bounds());
            assert_eq!(ids.within(bounds).len(), part.len());
            let cells = part.read("c").await.unwrap();
            assert_eq!(cells.into_values().unwrap(), model);
            let cells = part.locate("c").await.unwrap().into_cells().unwrap();
            assert_eq!(fetch(&cells).await.unwrap(), model);
        }
    }
    assert_eq!(seen, model.len() as u64);
}

async fn assert_round_trip(column: Column, values: Vec<Value>) {
    let values = [vec![Value::Null], values, vec![Value::Null]].concat();
    assert_reads(&column_of(column, values.clone()).await, &values).await;
}

#[tokio::test]
async fn ragged_arrays_of_every_dtype() {
    let shapes: [&[usize]; 8] =
        [&[], &[0], &[3, 0, 2], &[5], &[5], &[2, 3, 4, 5, 1], &[40, 300], &[1]];
    for (seed, &dtype) in (0..).zip(DType::ALL) {
        for compression in [Compression::Zstd, Compression::None] {
            let values = shapes.iter().map(|shape| array(seed, dtype, shape).into()).collect();
            assert_round_trip(Column::tensor("c", dtype).with_compression(compression), values)
                .await;
        }
    }
}

#[tokio::test]
async fn every_kind_with_empty_samples_beside_nulls() {
    let floats = |shape: &[usize]| {
        let elements = (0..shape.iter().product()).map(|at: usize| (at % 3) as f32).collect();
        Value::from(Tensor::from_vec(shape, elements).unwrap())
    };
    let raw = |dtype, shape: &[usize]| Value::from(array(1, dtype, shape));
    let file = |kind, shape| Value::from(cenote_media::inspect(kind, png(2, shape)).unwrap());
    let boxes = Kind::Boxes { format: BoxFormat::Ltwh, unit: BoxUnit::Pixels };
    for (kind, values) in [
        (Kind::Embedding, vec![floats(&[7]), floats(&[0])]),
        (Kind::Text, vec!["".into(), "żółć\0\n".into(), "long ".repeat(2000).into()]),
        (Kind::Json, vec!["null".into(), r#"{"b": 1.0,  "a": []}"#.into()]),
        (Kind::Bytes, vec![Bytes::new().into(), noise(1, 300_000).into()]),
        (Kind::Timestamp, vec![i64::MIN.into(), 0i64.into(), i64::MAX.into()]),
        (Kind::Image, vec![file(Kind::Image, &[9, 7, 3]), raw(DType::U16, &[2, 3, 4])]),
        (boxes, vec![floats(&[0, 4]), floats(&[3, 4])]),
        (Kind::Boxes3d, vec![floats(&[2, 9])]),
        (Kind::Mask, vec![file(Kind::Mask, &[4, 5, 1]), raw(DType::I32, &[2, 2])]),
        (Kind::InstanceMasks, vec![raw(DType::Bool, &[0, 4, 4]), raw(DType::Bool, &[2, 4, 4])]),
        (
            Kind::Polygons,
            vec![Value::Sequence(vec![]), vec![floats(&[3, 2]), floats(&[5, 2])].into()],
        ),
        (Kind::Keypoints, vec![floats(&[2, 17, 3])]),
        (Kind::Points, vec![floats(&[6, 2])]),
        (Kind::Video, vec![raw(DType::U8, &[2, 4, 4, 3])]),
        (Kind::Audio, vec![raw(DType::I16, &[100, 2]), floats(&[0, 1])]),
        (Kind::Volume, vec![raw(DType::I16, &[3, 4, 5]), floats(&[2, 2])]),
        (Kind::PointCloud, vec![floats(&[5, 6])]),
    ] {
        assert_round_trip(Column::new("c", kind), values).await;
    }
    let classes = ["ant", "bee", "cat"];
    assert_round_trip(Column::label("c", classes), vec![2.into(), 0.into(), 2.into()]).await;
    let lists = vec![vec![2, 1].into(), Vec::<i32>::new().into(), vec![0].into()];
    assert_round_trip(Column::labels("c", classes), lists).await;
}

#[tokio::test]
async fn sequences_keep_their_nulls_and_nesting() {
    let list = Value::Sequence;
    let words = vec![
        list(vec![]),
        list(vec![list(vec![]), Value::Null, list(vec!["a".into(), Value::Null, "".into()])]),
    ];
    assert_round_trip(Column::text("c").into_sequence().into_sequence(), words).await;
    let frame = Value::from(cenote_media::inspect(Kind::Image, png(1, &[5, 5, 3])).unwrap());
    let frames = list(vec![frame, array(1, DType::U8, &[80, 80, 3]).into()]);
    assert_round_trip(Column::image("c").into_sequence(), vec![frames]).await;

    let labels = vec![list(vec![1.into(), 0.into()]); 3];
    let snapshot = column_of(Column::label("c", ["a", "b"]).into_sequence(), labels.clone()).await;
    assert_reads(&snapshot, &labels).await;
    assert!(
        snapshot.segments(&["c"]).await.unwrap()[0].read("c").await.unwrap().to_stacked().is_none()
    );
}

#[tokio::test]
async fn values_are_stored_as_their_columns_take_them() {
    let schema = Schema::new([
        Column::label("label", ["cat", "dog"]),
        Column::scalar("score", DType::F32),
        Column::image("file"),
        Column::image("encoded").with_codec(Codec::Png),
    ]);
    let (file, pixels) = (png(3, &[6, 4, 3]), array(3, DType::U8, &[6, 4, 3]));
    let row = vec!["dog".into(), 2.into(), file.clone().into(), pixels.clone().into()];
    let snapshot = Snapshot::from_rows(Store::memory(), schema.unwrap(), [row]).await.unwrap();
    assert_eq!(snapshot.get("label", RowId(0)).await.unwrap(), 1.into());
    assert_eq!(snapshot.get("score", RowId(0)).await.unwrap(), 2f32.into());
    for column in ["file", "encoded"] {
        let cell = snapshot.cells(column, &[RowId(0)]).await.unwrap().remove(0);
        assert_eq!(cell.read().await.unwrap().as_media().unwrap().bytes(), &file);
        let region = [1..4, 2..3, 1..3];
        assert_eq!(cell.read_region(&region).await.unwrap(), pixels.slice(&region).unwrap());
    }
}

#[tokio::test]
async fn regions_of_stored_and_computed_arrays_agree() {
    let whole = Tensor::from_vec([4, 5, 3], (0..60i32).collect()).unwrap();
    let snapshot =
        column_of(Column::tensor("c", DType::I32), [7.into(), whole.clone().into()]).await;
    for cell in [cell(&snapshot, 1).await, Cell::from(Value::from(whole.clone()))] {
        let part = cell.read_region(&[2..4, 1..2, 1..3]).await.unwrap();
        assert_eq!(part.to_vec::<i32>().unwrap(), [34, 35, 49, 50]);
        assert_eq!(cell.read_region(&[]).await.unwrap(), whole);
        assert_eq!(cell.read_region(&[4..4, 0..2]).await.unwrap().shape(), [0, 2, 3]);
        assert_fails(cell.read_region(&[0..5]).await, ErrorKind::InvalidInput, "outside the shape");
    }
    let labels = column_of(Column::labels("c", ["a", "b", "c"]), [vec![2, 1, 0].into()]).await;
    let part = cell(&labels, 0).await.read_region(&[0..2]).await.unwrap();
    assert_eq!(part.to_vec::<i32>().unwrap(), [2, 1]);
    let text = column_of(Column::text("c"), ["abc".into(), Value::Null]).await;
    assert_fails(
        cell(&text, 0).await.read_region(&[]).await,
        ErrorKind::InvalidInput,
        "only an array",
    );
    assert_fails(cell(&text, 1).await.read_region(&[]).await, ErrorKind::InvalidInput, "null");
}

#[tokio::test]
async fn updates_and_deletes_keep_reads_and_bounds_true() {
    let mut random = random(4);
    let mut model: Vec<(u64, Value)> = (0..600).map(|id| (id, (id as i64 - 300).into())).collect();
    let values = model.iter().map(|(_, value)| value.clone());
    let mut snapshot = column_of(Column::scalar("c", DType::I64), values).await;
    let segment = &snapshot.segments(&["c"]).await.unwrap()[0];
    let bounds = segment.bounds("c").unwrap();
    assert_eq!((bounds.min, bounds.max), (Some((-300i64).into()), Some(299i64.into())));
    assert!(!bounds.may_be_null && segment.size("c").unwrap() == 4800);
    assert_eq!(
        segment.slice(10..20).read("c").await.unwrap().to_stacked().unwrap().data().len(),
        80
    );

    for round in 0..12 {
        let mut writer = writer(&snapshot, 0);
        for _ in 0..30 {
            let (id, value) = {
                let at = random.random_range(0..model.len());
                &mut model[at]
            };
            *value = (round % 4 != 3).then(|| random.random_range(-1000..1000i64)).into();
            writer.update_row(snapshot.schema(), RowId(*id), [("c", value.clone())]).unwrap();
        }
        let gone = (0..20).map(|_| RowId(model.remove(random.random_range(0..model.len())).0));
        let delete = Patch { delete: gone.collect(), ..Patch::default() };
        snapshot = written(&snapshot, &mut writer).await.patched(&delete).await.unwrap();
        let values: Vec<_> = model.iter().map(|(_, value)| value.clone()).collect();
        assert_reads(&snapshot, &values).await;
        for segment in snapshot.segments(&["c"]).await.unwrap() {
            let bounds = segment.bounds("c").unwrap();
            let range =
                bounds.min.unwrap().as_i64().unwrap()..=bounds.max.unwrap().as_i64().unwrap();
            let inside =
                |value: &Value| value.as_i64().map_or(bounds.may_be_null, |n| range.contains(&n));
            assert!(
                values[segment.position() as usize..][..segment.len() as usize].iter().all(inside)
            );
        }
    }
}

#[tokio::test]
async fn bounds_are_unknown_where_they_could_mislead() {
    let bounds = async |column, values: Vec<Value>| {
        let bounds =
            column_of(column, values).await.segments(&["c"]).await.unwrap()[0].bounds("c").unwrap();
        (bounds.min, bounds.max, bounds.may_be_null)
    };
    let nan = vec![1f32.into(), f32::NAN.into()];
    assert_eq!(bounds(Column::scalar("c", DType::F32), nan).await, (None, None, false));
    assert_eq!(bounds(Column::label("c", ["a"]), vec![0.into()]).await, (None, None, false));
    assert_eq!(bounds(Column::text("c"), vec![Value::Null]).await, (None, None, true));
    let words = vec![Value::Null, "b".into(), "z".repeat(65).into()];
    assert_eq!(bounds(Column::text("c"), words).await, (Some("b".into()), None, true));
}

#[tokio::test]
async fn a_summary_gives_sizes_and_shapes() {
    let values =
        [png(1, &[30, 20, 3]).into(), Value::Null, array(1, DType::U16, &[10, 50, 1]).into()];
    let snapshot = column_of(Column::image("c"), values).await;
    let (summary, cost) = costed(&snapshot, cold(&snapshot).summary("c")).await;
    assert_eq!((summary.bytes, cost.reads), (snapshot.store().stats().bytes_written, 0));
    assert_eq!(summary.dtypes, [DType::U8, DType::U16]);
    assert_eq!(summary.codecs, [Codec::Png, Codec::Raw]);
    assert_eq!(summary.min_shape.unwrap()[..], [10, 20, 1]);
    assert_eq!(summary.max_shape.unwrap()[..], [30, 50, 3]);

    let ranks = column_of(Column::tensor("c", DType::U8), [1u8.into(), vec![1u8].into()]).await;
    assert_eq!(ranks.summary("c").await.unwrap().min_shape, None);
}

#[tokio::test]
async fn a_column_that_was_never_written_is_null_across_chunks_of_rows() {
    let rows = 300_000;
    let empty = column_of(Column::text("c"), []).await;
    assert!(empty.is_empty() && empty.segments(&["c"]).await.unwrap().is_empty());
    let mut patch = Patch::default();
    patch.write.ids = (0..rows).into();
    let segment = empty.patched(&patch).await.unwrap().segments(&["c"]).await.unwrap().remove(0);
    let cells = segment.read("c").await.unwrap();
    assert_eq!(cells.as_buffer().unwrap().table().null_count() as u64, rows);
    assert!(cells.to_stacked().is_none() && segment.bounds("c").unwrap().may_be_null);
}
