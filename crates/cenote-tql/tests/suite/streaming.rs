//! A view's payloads are read batch by batch, and only when they are asked for.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use cenote_dataset::{RowSource, engine::Scan};
use cenote_format::{Codec, Column, DType, Error, RowId, Value};
use cenote_loader::{Loader, OnError, Shuffle};
use cenote_store::{Store, block_on};
use cenote_tql::{Outcome, Query, Session, TensorFunction};
use cenote_version::Dataset;

use crate::fixture::{create, noise, photo, text};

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
        ("SELECT CASE WHEN clip < 99 THEN image[:1] END AS x", 1),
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
fn a_loader_computes_on_its_workers_and_within_its_budget() {
    const ROW: usize = 300_000;
    const BATCH: u64 = 4;
    let columns = vec![Column::tensor("x", DType::U8).with_shape([None])];
    let dataset = create(columns, (0..96).map(|at| vec![vec![at as u8; ROW].into()]));
    let mut session = Session::new(&dataset);
    let calls = Arc::new(AtomicU64::new(0));
    let counter = calls.clone();
    let copy = move |args: &[Value]| {
        counter.fetch_add(1, Relaxed);
        match std::thread::current().name() {
            Some("cenote-decode") => Ok(args[0].clone()),
            other => Err(Error::invalid(format!("it ran on {other:?}"))),
        }
    };
    let result = Column::tensor("", DType::U8).with_shape([None]);
    session.register_function(TensorFunction::new("same", result, copy)).unwrap();
    let view = block_on(session.query("SELECT SAME(x[1:]) AS x")).unwrap();

    let batch_bytes = BATCH * ROW as u64;
    for shuffle in [Shuffle::Full, Shuffle::BlocksOf { rows: 2, window: 4 }] {
        for budget in [0, 4] {
            let loader = Loader::builder(view.clone()).batch_size(BATCH as usize).threads(2);
            let loader = loader.shuffle_with(shuffle, 0).memory(budget * batch_bytes);
            calls.store(0, Relaxed);
            let mut epoch = loader.build().unwrap().epoch(0);
            for taken in 1..=24 {
                let batch = epoch.next().unwrap().unwrap();
                let rows = batch.array("x").unwrap().data().chunks(ROW - 1);
                assert!(rows.map(|row| u64::from(row[9])).eq(batch.ids().iter().map(|id| id.0)));
                if taken == 10 {
                    std::thread::sleep(Duration::from_millis(300));
                }
                let ahead = calls.load(Relaxed) - taken * BATCH;
                assert!(ahead <= (budget + 1) * BATCH, "{shuffle}, {budget}: {ahead} rows");
            }
            assert_eq!(calls.load(Relaxed), 96);
            // The step that is needed next may pass it, as computed cells and as a batch.
            let peak = epoch.stats().peak_memory / batch_bytes;
            assert!((1..=budget + 2).contains(&peak), "{shuffle}, {budget}: {peak} batches");
        }
    }
}

#[test]
fn a_row_whose_computed_cell_is_corrupt_is_skipped() {
    let (size, cut) = (40, 7);
    let image = |at: u64| {
        let file = photo(at, size, size).as_media().unwrap().clone();
        let len = if at == cut { 50 } else { file.bytes().len() };
        vec![cenote_format::Media::new(file.form().clone(), file.bytes().slice(..len)).into()]
    };
    let dataset = create(vec![Column::image("image")], (0..20).map(image));
    let view = block_on(dataset.query("SELECT image[4:20, 4:20] AS crop")).unwrap();
    let loader = Loader::builder(view).batch_size(5).memory(0).on_error(OnError::Skip);
    let batches: Vec<_> = loader.build().unwrap().epoch(0).map(Result::unwrap).collect();
    assert!(batches.iter().map(|batch| batch.len()).eq([5, 4, 5, 5]));
    let skipped = &batches[1].skipped()[0];
    assert_eq!((skipped.id, skipped.error.column()), (RowId(cut), Some("crop")));
}

#[test]
fn exporters_hold_a_bounded_part_of_a_computed_column() {
    // Small rows come first, so their sizes say nothing of the later ones.
    const LARGE: usize = 1 << 20;
    let large = Value::from(noise(0, LARGE));
    let rows = (0..400).map(|at| vec![if at < 300 { vec![1u8].into() } else { large.clone() }]);
    let dataset = create(vec![Column::tensor("x", DType::U8).with_shape([None])], rows);
    let view = block_on(dataset.query("SELECT x[1:] AS rest, x")).unwrap();
    let (mut scan, mut end) = (Scan::new(std::sync::Arc::new(view.clone()), ["rest", "x"]), 0);
    loop {
        let (batch, read) = reading(&dataset, LARGE as u64, || block_on(scan.next()).unwrap());
        let Some((positions, cells)) = batch else { break };
        assert!(read <= 40, "{read} MiB for {positions:?}");
        let cells: Vec<_> = cells.into_iter().map(|cells| cells.into_cells().unwrap()).collect();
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

#[test]
fn clips_are_gathered_unread_and_their_frames_are_copied_as_they_are() {
    let (dataset, size) = photos();
    let clips = || block_on(dataset.query("SELECT * GROUP BY clip ORDER BY clip DESC")).unwrap();
    let (view, images) = reading(&dataset, size, clips);
    assert_eq!((view.len(), images), (20, 0));
    let read = async { view.locate("image", &[1]).await?[0].read().await };
    let wanted = Value::Sequence((54..57).map(|at| photo(at, 200, 200)).collect());
    assert_eq!(reading(&dataset, size, || block_on(read).unwrap()), (wanted.clone(), 3));

    let loader = Loader::builder(view.clone()).batch_size(4).build().unwrap();
    let epoch = || loader.epoch(0).map(|batch| batch.unwrap().len()).sum::<usize>();
    assert_eq!(reading(&dataset, size, epoch), (20, 60));
    let copy = block_on(view.materialize(Store::memory())).unwrap().snapshot();
    assert_eq!(block_on(copy.get("image", RowId(1))).unwrap(), wanted);
}

#[test]
fn dropping_a_statement_stops_its_work() {
    let columns = vec![Column::tensor("x", DType::U8).with_shape([None])];
    let dataset = create(columns, (0..100).map(|at| vec![noise(at, 50).into()]));
    let (session, calls) = (&mut Session::new(&dataset), Arc::new(AtomicU64::new(0)));
    let counter = calls.clone();
    let count = move |_: &[Value]| Ok(Value::from(counter.fetch_add(1, Relaxed) as i64));
    let count = TensorFunction::new("tick", Column::scalar("", DType::I64), count);
    session.register_function(count).unwrap();
    let endless = "SELECT MAX(TICK(a.x, b._id + c._id + d._id)) FROM dataset a, dataset b, dataset c, dataset d";
    for tql in [endless.to_owned(), format!("DELETE FROM dataset WHERE _id < ({endless})")] {
        calls.store(0, Relaxed);
        let work = async {
            if let Outcome::Rows(mut rows) = session.execute(&tql).await.unwrap() {
                rows.next().await.unwrap();
            }
        };
        let has_begun = async {
            while calls.load(Relaxed) == 0 {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        block_on(async {
            tokio::select! { () = work => panic!("it cannot end"), () = has_begun => {} }
        });
        let is_idle = |_| {
            let before = calls.load(Relaxed);
            std::thread::sleep(Duration::from_millis(300));
            calls.load(Relaxed) == before
        };
        assert!((0..100).any(is_idle) && calls.load(Relaxed) < 1_000_000, "{tql}: {calls:?}");
        assert_eq!(text(session, "SELECT COUNT(*)"), "100");
    }
}
