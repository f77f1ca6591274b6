//! Small rows: gathered from a cache or from one read a step, with the same batches as cell by cell.

use std::fs;

use cenote_dataset::{Origin, Snapshot};
use cenote_format::{Codec, Column, DType, Tensor, Value};
use cenote_loader::{Batch, Collate, Loader, LoaderBuilder, OnError, Samples, Shuffle};
use cenote_store::{Stats, Store};

use crate::sources::{Picked, blobs, encoded, noise, snapshot, snapshot_in, steps};

const ROW: u64 = 512;

/// All that a caller can see of a batch.
fn seen(batch: &Batch) -> String {
    let column = |(name, samples): (&str, &Samples)| match samples {
        Samples::Stacked(array) => {
            format!("{name} {array:?} {:?} {:?}", array.data(), array.shapes())
        }
        Samples::List(values) => {
            let data = |value: &Value| value.as_tensor().map(|array| array.data().clone());
            format!("{name} {values:?} {:?}", values.iter().map(data).collect::<Vec<_>>())
        }
        _ => panic!("an unknown form"),
    };
    format!(
        "{} {:?} {:?}",
        batch.step(),
        batch.ids(),
        batch.columns().map(column).collect::<Vec<_>>()
    )
}

/// A new loader's first step is read cell by cell, which makes it the reference for every step.
fn assert_same_as_cells(builder: &LoaderBuilder) {
    let alone = |step| {
        let loader = builder.clone().memory(0).build().unwrap();
        seen(&loader.epoch_from(1, step).next().unwrap().unwrap())
    };
    let expected: Vec<_> = (0..builder.clone().build().unwrap().steps()).map(alone).collect();
    for memory in [0, 40_000, 1 << 30] {
        let loader = builder.clone().memory(memory).build().unwrap();
        for pass in 0..2 {
            let got: Vec<_> = loader.epoch(1).map(|batch| seen(&batch.unwrap())).collect();
            assert!(got == expected, "{builder:?}, {memory} bytes, pass {pass}");
        }
    }
}

fn table(store: Store) -> Snapshot {
    let classes = || (0..50).map(|class| format!("class {class}"));
    let columns = [
        Column::tensor("fixed", DType::U8),
        Column::scalar("number", DType::I64),
        Column::scalar("flag", DType::Bool),
        Column::label("label", classes()),
        Column::label("labels", classes()).with_shape([None]),
        Column::tensor("ragged", DType::I32),
        Column::text("text"),
        Column::image("image"),
    ];
    let row = |row: i32| {
        let or_null = |value: Value, every| if row % every == 3 { Value::Null } else { value };
        [
            noise(&[3, 5], row as u64).into(),
            or_null(i64::from(row).into(), 40),
            (row % 3 == 0).into(),
            (49 - row % 50).into(),
            (0..row % 3).map(|more| (row + more) % 50).collect::<Vec<_>>().into(),
            or_null(vec![row; row as usize % 5].into(), 11),
            or_null("é".repeat(row as usize % 4).into(), 7),
            noise(&[4, 6, 3], row as u64).into(),
        ]
    };
    snapshot_in(store, columns, (0..203).map(row))
}

#[test]
fn gathered_batches_are_those_of_cells() {
    let folder = tempfile::tempdir().unwrap();
    let rows = table(Store::open(folder.path().to_str().unwrap()).unwrap());
    let builder = Loader::builder(rows.clone()).batch_size(16);
    for shuffle in [Shuffle::None, Shuffle::Full, Shuffle::BlocksOf { rows: 4, window: 2 }] {
        assert_same_as_cells(&builder.clone().shuffle_with(shuffle, 3));
    }
    let shuffled = builder.shuffle(3);
    let pad = |builder: LoaderBuilder, name| builder.collate(name, Collate::Pad(0.0));
    assert_same_as_cells(&["labels", "ragged", "text"].into_iter().fold(shuffled.clone(), pad));
    assert_same_as_cells(&shuffled.clone().collate("image", Collate::List));
    assert_same_as_cells(
        &shuffled.clone().transform("image", steps("flip,center-crop:3,to-float")),
    );
    // The last rank has no rows at the last step.
    assert_same_as_cells(&shuffled.batch_size(4).rank(4, 5));

    let positions = (0..203).rev().step_by(2).chain([7, 7]).collect();
    let view = Picked { snapshot: rows, positions, origin: Origin::default() };
    assert_same_as_cells(&Loader::builder(view).batch_size(16).shuffle(3));
}

#[test]
fn images_among_the_arrays_are_still_decoded_and_made_rgb() {
    let image = |row: u64| match row {
        40..44 => encoded(&noise(&[4, 6, 3], row), Codec::Png),
        60..64 => noise(&[4, 6, 1], row).into(),
        _ => noise(&[4, 6, 3], row).into(),
    };
    let rows = snapshot([Column::image("image")], (0..200).map(|row| [image(row)]));
    for shuffle in [Shuffle::None, Shuffle::Full] {
        assert_same_as_cells(&Loader::builder(rows.clone()).batch_size(4).shuffle_with(shuffle, 0));
    }
}

/// Checks an epoch of `blobs`, and gives what it read and the most that it held.
fn cost(loader: &Loader, epoch: u64, all: &[Tensor]) -> (Stats, u64) {
    let mut batches = loader.epoch(epoch);
    for batch in batches.by_ref() {
        let batch = batch.unwrap();
        let rows = batch.array("data").unwrap().data().chunks(ROW as usize);
        assert!(rows.eq(batch.ids().iter().map(|id| &all[id.0 as usize].data()[..])));
    }
    (batches.stats().store, batches.stats().peak_memory)
}

#[test]
fn a_block_is_read_once_for_all_epochs_while_the_budget_allows() {
    let rows = 8000;
    let bytes = rows * ROW;
    let all: Vec<_> = (0..rows).map(|row| noise(&[ROW as usize], row)).collect();
    let builder =
        Loader::builder(blobs(Store::memory(), rows, ROW as usize)).batch_size(8).shuffle(1);

    let ample = builder.clone().build().unwrap();
    let (first, peak) = cost(&ample, 0, &all);
    assert!(first.reads <= 8 + 12 && first.bytes_read <= bytes * 110 / 100, "{first:?}");
    assert!((bytes..bytes * 110 / 100).contains(&peak), "{peak}");
    assert_eq!(cost(&ample, 1, &all).0.reads, 0);

    // Three quarters of this budget keep over a third of the rows.
    let tight = builder.clone().memory(bytes / 2).build().unwrap();
    for epoch in 0..2 {
        let (cost, peak) = cost(&tight, epoch, &all);
        assert!((rows / 2..rows * 7 / 10).contains(&cost.reads), "{cost:?}");
        assert!(peak <= bytes / 2, "{peak}");
    }
    let (cost, peak) = cost(&builder.memory(bytes / 20).build().unwrap(), 0, &all);
    assert!(cost.reads <= rows && peak <= bytes / 20, "{cost:?}, {peak}");
}

#[test]
fn a_late_resume_does_not_read_the_whole_column() {
    let loader =
        Loader::builder(blobs(Store::memory(), 8000, ROW as usize)).batch_size(8).shuffle(1);
    let loader = loader.build().unwrap();
    let mut epoch = loader.epoch_from(0, loader.steps() - 3);
    assert_eq!(epoch.by_ref().map(Result::unwrap).count(), 3);
    assert!(epoch.stats().store.bytes_read <= 24 * (17 << 10), "{:?}", epoch.stats());
}

#[test]
fn a_damaged_block_costs_only_its_own_rows_in_every_epoch() {
    let folder = tempfile::tempdir().unwrap();
    let rows = blobs(Store::open(folder.path().to_str().unwrap()).unwrap(), 3000, ROW as usize);
    let sample = noise(&[ROW as usize], 1500);
    for file in fs::read_dir(folder.path().join("data")).unwrap() {
        let path = file.unwrap().path();
        let mut bytes = fs::read(&path).unwrap();
        if let Some(at) = bytes.windows(16).position(|bytes| bytes == &sample.data()[..16]) {
            bytes[at] ^= 1;
            fs::write(path, bytes).unwrap();
        }
    }
    let loader = Loader::builder(rows).batch_size(50).shuffle(2).on_error(OnError::Skip);
    let loader = loader.build().unwrap();
    for epoch in 0..2 {
        let mut skipped = Vec::new();
        let mut delivered = 0;
        for batch in loader.epoch(epoch).map(Result::unwrap) {
            assert!(batch.skipped().iter().all(|row| row.error.column() == Some("data")));
            skipped.extend(batch.skipped().iter().map(|row| row.id.0));
            delivered += batch.len();
        }
        skipped.sort_unstable();
        // A block of 16 KiB has 32 rows.
        assert_eq!((skipped, delivered), ((1472..1504).collect(), 3000 - 32));
    }
}
