//! Functions of rows, run in parallel.

use cenote_format::{Codec, Column, DType, Error, ErrorKind, RowId, Schema, Tensor, Value};
use cenote_store::{Store, block_on};
use cenote_version::{Dataset, Mapping};

async fn numbers(count: i64) -> Dataset {
    let schema = Schema::new([Column::scalar("n", DType::I64)]).unwrap();
    let dataset = Dataset::create(Store::memory(), schema).await.unwrap();
    let mut tx = dataset.transaction("numbers").await.unwrap();
    for n in 0..count {
        tx.append([("n", n.into())]).await.unwrap();
    }
    tx.commit().await.unwrap();
    dataset
}

async fn column(dataset: &Dataset, name: &str) -> Vec<Value> {
    let ids: Vec<_> = dataset.snapshot().row_ids().await.unwrap().iter().collect();
    dataset.snapshot().take(name, &ids).await.unwrap()
}

#[test]
fn none_one_or_many_rows_come_in_the_order_of_the_source_on_any_number_of_threads() {
    block_on(async {
        let source = numbers(5000).await;
        let copies = |n: i64| (0..n % 3).map(move |copy| Value::from(n * 10 + copy));
        for threads in [1, 7] {
            let target = Dataset::open_or_new(Store::memory()).await.unwrap();
            let mapping = Mapping::new(&source, [Column::scalar("m", DType::I64)]).threads(threads);
            let done = mapping.append_to(&target, move |row| {
                Ok(copies(row.get("n")?.as_i64().unwrap()).map(|m| vec![("m", m)]).collect())
            });
            assert_eq!(done.await.unwrap().rows, 0..4999);
            assert_eq!(column(&target, "m").await, (0..5000).flat_map(copies).collect::<Vec<_>>());
            assert_eq!(target.log(None).await.unwrap().len(), 1);
        }
    });
}

#[test]
fn new_columns_are_encoded_and_can_be_read_by_the_next_mapping() {
    block_on(async {
        let dataset = numbers(100).await;
        let outputs = [
            Column::image("image").with_codec(Codec::Png),
            Column::label("parity", ["even", "odd"]),
        ];
        let draw = Mapping::new(&dataset, outputs).update_in(&dataset, |row| {
            let n = row.position() as u8;
            let parity = if n.is_multiple_of(2) { "even" } else { "odd" };
            Ok(vec![
                ("image", Tensor::from_vec([2, 2, 3], vec![n; 12])?.into()),
                ("parity", parity.into()),
            ])
        });
        draw.await.unwrap();
        let measure =
            Mapping::new(&dataset, [Column::scalar("grey", DType::I64)]).reading(["image"]);
        measure
            .update_in(&dataset, |row| Ok(vec![("grey", row.decode("image")?.data()[0].into())]))
            .await
            .unwrap();

        assert_eq!(column(&dataset, "grey").await, column(&dataset, "n").await);
        assert_eq!(dataset.snapshot().get("parity", RowId(7)).await.unwrap(), 1.into());
        assert_eq!(dataset.snapshot().summary("image").await.unwrap().codecs, [Codec::Png]);
    });
}

#[test]
fn a_failure_or_a_panic_names_its_row_and_commits_nothing() {
    block_on(async {
        let dataset = numbers(300).await;
        let before = dataset.commit();
        for panics in [false, true] {
            let run =
                Mapping::new(&dataset, [Column::text("t")]).update_in(
                    &dataset,
                    move |row| match row.id() {
                        RowId(250) if panics => panic!("on purpose"),
                        RowId(250) => Err(Error::invalid("on purpose")),
                        _ => Ok(vec![("t", "fine".into())]),
                    },
                );
            assert!(run.await.unwrap_err().to_string().contains("_id 250"));
        }
        dataset.refresh().await.unwrap();
        assert_eq!(dataset.commit(), before);
    });
}

#[test]
fn classes_in_another_order_than_the_targets_are_refused() {
    block_on(async {
        let dataset = numbers(1).await;
        let label = |classes: [&str; 2]| {
            Mapping::new(&dataset, [Column::label("l", classes)])
                .update_in(&dataset, |_| Ok(vec![("l", 0.into())]))
        };
        label(["a", "b"]).await.unwrap();
        assert_eq!(label(["b", "a"]).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    });
}
