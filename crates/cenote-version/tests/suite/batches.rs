//! Batches of columns, against a model of rows.

use std::sync::Arc;

use cenote_dataset::{IntoRowSource, engine::Scan};
use cenote_format::{
    Cells, Column, DType, ErrorKind, Kind, RowId, Schema, Tensor, Value, layout::CellBuffer,
};
use cenote_store::Store;
use cenote_version::{Dataset, Materialization};
use futures::TryStreamExt;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::SliceRandom};

const NAMES: [&str; 5] = ["number", "text", "ragged", "label", "bytes"];

async fn empty() -> Dataset {
    let columns = [
        Column::scalar("number", DType::I32),
        Column::text("text"),
        Column::tensor("ragged", DType::U16),
        Column::label("label", ["ant", "bee", "cat"]),
        Column::new("bytes", Kind::Bytes),
    ];
    Dataset::create(Store::memory(), Schema::new(columns).unwrap()).await.unwrap()
}

fn draw(random: &mut StdRng, column: usize, nulls: f64) -> Value {
    let length = if random.random_ratio(1, 200) { 5000 } else { random.random_range(0..9) };
    match column {
        _ if random.random_bool(nulls) => Value::Null,
        0 => random.random_range(-9..9i32).into(),
        1 => "é".repeat(length).into(),
        2 => vec![random.random::<u16>(); length].into(),
        3 => random.random_range(0..3i32).into(),
        _ => Value::Bytes(vec![7; length].into()),
    }
}

fn packed(values: &[Value]) -> Cells {
    CellBuffer::pack(values).unwrap().into()
}

async fn read_all(rows: impl IntoRowSource) -> Vec<Vec<Value>> {
    let batches = Scan::new(rows.into_row_source(), NAMES).read(|_, cells| cells.into_values());
    let mut columns = vec![Vec::new(); NAMES.len()];
    for (_, batch) in batches.try_collect::<Vec<_>>().await.unwrap() {
        columns.iter_mut().zip(batch).for_each(|(all, values)| all.extend(values));
    }
    columns
}

#[tokio::test]
async fn batches_that_are_appended_patched_and_thinned_read_as_their_rows() {
    for seed in 0..4 {
        let (mut random, dataset) = (StdRng::seed_from_u64(seed), empty().await);
        let mut model: Vec<(RowId, Vec<Value>)> = Vec::new();
        for _ in 0..4 {
            let mut tx = dataset.transaction("").await.unwrap();
            let mut places: Vec<usize> = (0..model.len()).collect();
            places.shuffle(&mut random);
            let (patched, column) = (&places[..places.len() / 2], random.random_range(0..5));
            let ids: Vec<RowId> = patched.iter().map(|&row| model[row].0).collect();
            let values: Vec<Value> = ids.iter().map(|_| draw(&mut random, column, 0.2)).collect();
            tx.update_columns(&ids, [(NAMES[column], packed(&values))]).await.unwrap();
            patched.iter().zip(values).for_each(|(&row, value)| model[row].1[column] = value);
            let gone: Vec<_> = model.extract_if(.., |_| random.random_ratio(1, 9)).collect();
            tx.delete(gone.iter().map(|(id, _)| *id)).await.unwrap();

            let mut added = Vec::new();
            for count in [1, random.random_range(0..9000), 300] {
                let mut columns = Vec::new();
                for column in 0..NAMES.len() {
                    let nulls = [0.0, 0.5, 1.0][random.random_range(0..3)];
                    columns.push(
                        (0..count).map(|_| draw(&mut random, column, nulls)).collect::<Vec<_>>(),
                    );
                }
                let cells: Vec<_> =
                    NAMES.iter().zip(columns.iter().map(|values| packed(values))).collect();
                tx.append_columns(cells).await.unwrap();
                added.extend(
                    (0..count)
                        .map(|row| columns.iter().map(|values| values[row].clone()).collect()),
                );
            }
            model.extend(tx.commit().await.unwrap().rows.map(RowId).zip(added));
        }
        let column = |place: usize| model.iter().map(|(_, row)| row[place].clone()).collect();
        let expected: Vec<Vec<Value>> = (0..NAMES.len()).map(column).collect();
        let reopened = Dataset::open(dataset.store()).await.unwrap();
        assert!(read_all(&reopened).await == expected, "seed {seed}");

        model.shuffle(&mut random);
        let ids = model.iter().map(|(id, _)| id.0).collect();
        for (place, name) in NAMES.into_iter().enumerate() {
            let located = reopened.snapshot().locate_ids(name, &ids).await.unwrap();
            let values = located.read().await.unwrap().into_values().unwrap();
            assert!(values.iter().eq(model.iter().map(|(_, row)| &row[place])), "seed {seed}");
        }
        let copy = Materialization::new(&dataset).write_to(Store::memory()).await.unwrap();
        dataset.compact(None).await.unwrap();
        assert!(read_all(&copy).await == expected && read_all(&dataset).await == expected);
        assert!(Dataset::verify(dataset.store()).await.unwrap().damage.is_empty());
    }
}

#[tokio::test]
async fn a_batch_is_converted_as_its_single_values_are() {
    let dataset = empty().await;
    let mut tx = dataset.transaction("").await.unwrap();
    let numbers = Cells::stacked(&Tensor::vector(vec![1.0f64, -2.0])).unwrap();
    let labels = packed(&["cat".into(), Value::Null]);
    let ids = tx.append_columns([("number", numbers), ("label", labels)]).await.unwrap();
    let twice = [ids.end - 1, ids.start, ids.end - 1].map(RowId);
    let texts = packed(&["early".into(), "first".into(), "late".into()]);
    tx.update_columns(&twice, [("text", texts)]).await.unwrap();
    tx.commit().await.unwrap();

    let columns = read_all(Arc::new(dataset.snapshot())).await;
    assert_eq!(columns[0], [Value::from(1), Value::from(-2)]);
    assert_eq!(columns[1], [Value::from("first"), Value::from("late")]);
    assert_eq!(columns[3], [Value::from(2), Value::Null]);
}

#[tokio::test]
async fn a_refused_batch_names_its_first_bad_row_and_changes_nothing() {
    let dataset = empty().await;
    let mut tx = dataset.transaction("").await.unwrap();
    let numbers = || Cells::stacked(&Tensor::vector(vec![0, 1, 1i64 << 40])).unwrap();
    let labels = packed(&["ant".into(), "yak".into(), "bee".into()]);

    let error = tx.append_columns([("number", numbers()), ("label", labels)]).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.row(), error.column()),
        (ErrorKind::InvalidInput, Some(1), Some("label"))
    );
    assert!(error.to_string().starts_with("row 1: column \"label\": no class \"yak\""), "{error}");
    let error = tx.append_columns([("number", numbers())]).await.unwrap_err();
    assert_eq!(error.to_string(), "row 2: column \"number\": 1099511627776 does not fit int32");
    let error = tx.append_columns([("text", Cells::nulls(2)), ("bytes", Cells::nulls(3))]).await;
    assert_eq!(error.unwrap_err().to_string(), "column \"bytes\": it has 3 values for 2 rows");
    assert!(tx.commit().await.unwrap().commit.is_none());
}
