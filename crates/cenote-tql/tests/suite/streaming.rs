//! A view's payloads are read batch by batch, and only when they are asked for.

use cenote_dataset::{RowSource, engine::Scan};
use cenote_format::{Codec, Column, DType, Value};
use cenote_loader::Loader;
use cenote_store::block_on;
use cenote_tql::{Outcome, Query, Session};
use cenote_version::Dataset;

use crate::fixture::{create, noise, photo};

/// A handle with empty caches on 60 photos in clips of 3, and the size of one photo.
fn photos() -> (Dataset, u64) {
    let columns = vec![Column::scalar("clip", DType::I64), Column::image("image")];
    let rows = (0..60).map(|at| vec![Value::from(at as i64 / 3), photo(at, 200, 200)]);
    let dataset = block_on(Dataset::open(create(columns, rows).store())).unwrap();
    (dataset, photo(0, 200, 200).size() as u64)
}

/// What `work` gives, and how many samples of this size it reads, to the nearest one.
fn reading<T>(dataset: &Dataset, size: u64, work: impl FnOnce() -> T) -> (T, u64) {
    let before = dataset.store().stats();
    let result = work();
    (result, ((dataset.store().stats() - before).bytes_read + size / 2) / size)
}

#[test]
fn a_view_reads_no_pixel_until_its_rows_are_asked_for() {
    for (tql, images_a_row) in [
        ("SELECT image AS x ORDER BY RANDOM()", 1),
        ("SELECT image[10:20, 5:, 0:2] AS x ORDER BY clip DESC", 1),
        ("SELECT MEAN(image / 255, 2) AS x WHERE clip % 2 = 0", 1),
        ("SELECT a.image - b.image AS x FROM dataset a JOIN dataset b ON a._id = b._id + 30", 2),
        ("SELECT image[:1] AS x FROM (SELECT image WHERE clip < 5 UNION ALL SELECT image)", 1),
        ("SELECT x[0] AS x FROM (SELECT image[::-1] AS x ORDER BY _id DESC LIMIT 50)", 1),
        ("SELECT CASE WHEN clip < 99 THEN image[:1] ELSE image[:2] END AS x", 1),
    ] {
        let (dataset, size) = photos();
        let (view, images) = reading(&dataset, size, || block_on(dataset.query(tql)).unwrap());
        assert_eq!(images, 0, "{tql}");
        let read = async { cenote_dataset::fetch(&view.locate("x", &[7, 1]).await?).await };
        assert_eq!(
            reading(&dataset, size, || block_on(read).unwrap()).1,
            2 * images_a_row,
            "{tql}"
        );
    }
}

#[test]
fn an_epoch_reads_each_sliced_image_once() {
    let (dataset, size) = photos();
    let view =
        block_on(dataset.query("SELECT image[:8, :9, 0:2] AS crop WHERE clip >= 10")).unwrap();
    let loader = Loader::builder(view).batch_size(5).build().unwrap();
    let shapes =
        || loader.epoch(0).map(|batch| batch.unwrap().array("crop").unwrap().shape().to_vec());
    let (shapes, images) = reading(&dataset, size, || shapes().collect::<Vec<_>>());
    assert_eq!((shapes, images), (vec![vec![5, 8, 9, 2]; 6], 30));
}

#[test]
fn exporters_hold_a_bounded_part_of_a_computed_column() {
    // Small rows come first, so their sizes say nothing of the later ones.
    const LARGE: usize = 1 << 20;
    let large = Value::from(noise(0, LARGE));
    let rows = (0..400).map(|at| vec![if at < 300 { vec![1u8].into() } else { large.clone() }]);
    let dataset = create(vec![Column::tensor("x", DType::U8).with_shape([None])], rows);
    let view = block_on(dataset.query("SELECT x[1:] AS rest, x")).unwrap();
    let (mut scan, mut end) = (Scan::new(&view, ["rest", "x"]), 0);
    loop {
        let (batch, read) = reading(&dataset, LARGE as u64, || block_on(scan.next()).unwrap());
        let Some((positions, cells)) = batch else { break };
        assert!(read <= 40, "{read} MiB for {positions:?}");
        assert!(cells[0].iter().zip(&cells[1]).all(|(rest, x)| rest.size() + 1 == x.size()));
        assert_eq!(std::mem::replace(&mut end, positions.end), positions.start);
    }
    assert_eq!(end, 400);
}

#[test]
fn a_row_of_a_result_knows_its_form_and_is_not_read() {
    let (dataset, size) = photos();
    let (batch, images) = reading(&dataset, size, || {
        block_on(async {
            let outcome = Session::new(&dataset).execute("SELECT image ORDER BY -clip").await?;
            let Outcome::Rows(mut rows) = outcome else { panic!() };
            rows.next().await
        })
    });
    let cell = &batch.unwrap().unwrap()[0][0];
    let form = cell.form().unwrap();
    assert_eq!((images, form.codec, &form.shape[..]), (0, Codec::Jpeg, &[200, 200, 3][..]));
    assert_eq!(cell.size(), photo(57, 200, 200).size() as u64);
}
