//! Bad settings, bad data and panics.

use std::fs;

use cenote_dataset::Cell;
use cenote_format::{Codec, Column, Error, ErrorKind, Media, Result, Value};
use cenote_loader::{
    Allocator, Collate, Decode, Loader, LoaderBuilder, OnError, Shuffle, Transform,
};
use cenote_store::Store;

use crate::sources::{Watched, blobs, encoded, noise, photos, snapshot, steps};

/// The number of good batches, and the error that must end the epoch.
fn outcome<A: Allocator>(loader: &Loader<A>) -> (usize, Error) {
    let mut results: Vec<_> = loader.epoch(0).map(|batch| batch.map(drop)).collect();
    let error = results.pop().unwrap().unwrap_err();
    assert!(results.iter().all(Result::is_ok));
    (results.len(), error)
}

/// Skips on three ranks. Each has every step, with its usual rows but for the bad ones.
fn assert_skips(
    builder: LoaderBuilder,
    bad: &[u64],
    column: &str,
    sample: impl Fn(u64) -> Vec<u8>,
) {
    let mut skipped = Vec::new();
    for rank in 0..3 {
        let loader = builder.clone().rank(rank, 3).on_error(OnError::Skip).build().unwrap();
        let (mut epoch, before) = (loader.epoch(0), skipped.len());
        for step in 0..loader.steps() {
            let (batch, mut ids) = (epoch.next().unwrap().unwrap(), loader.ids(0, step).unwrap());
            ids.retain(|id| !bad.contains(&id.0));
            assert_eq!(
                (batch.ids(), batch.array(column).unwrap().shape()[0]),
                (&ids[..], ids.len())
            );
            assert!(
                ids.iter().flat_map(|id| sample(id.0)).eq(batch
                    .array(column)
                    .unwrap()
                    .data()
                    .iter()
                    .copied())
            );
            if let Ok(names) = batch.list("name") {
                assert!(names.iter().cloned().eq(ids.iter().map(|id| id.to_string().into())));
            }
            for row in batch.skipped() {
                let place = format!("row {}: column {column:?}: ", row.id);
                assert!(row.error.to_string().starts_with(&place), "{}", row.error);
                skipped.push(row.id.0);
            }
        }
        assert_eq!(epoch.stats().skipped as usize, skipped.len() - before);
    }
    skipped.sort_unstable();
    assert_eq!(skipped, bad);
}

#[test]
fn rows_that_cannot_be_located_or_decoded_are_skipped_with_ranks_in_step() {
    let pixels = |row| noise(&[12, 16, 3], row);
    let row = |row: u64| {
        let file = encoded(&pixels(row), Codec::Png).as_media().unwrap().clone();
        let len = if [0, 3, 6, 7, 22].contains(&row) { 100 } else { file.bytes().len() };
        [row.to_string().into(), Media::new(file.form().clone(), file.bytes().slice(..len)).into()]
    };
    let rows = snapshot([Column::text("name"), Column::image("image")], (0..23).map(row));
    let hook = |position, cell: Cell| match (position, cell.form().map(|form| form.codec)) {
        (9 | 10, Some(Codec::Png)) => Err(Error::corrupt("its index is damaged")),
        _ => Ok(cell),
    };
    for shuffle in [Shuffle::None, Shuffle::Full, Shuffle::BlocksOf { rows: 2, window: 2 }] {
        let builder = Loader::builder(Watched::new(rows.clone(), hook)).batch_size(4);
        let bad = [0, 3, 6, 7, 9, 10, 22];
        assert_skips(builder.shuffle_with(shuffle, 0), &bad, "image", |row| {
            pixels(row).data().to_vec()
        });
    }
}

#[test]
fn bad_settings_are_refused_with_the_reason() {
    let photos = Loader::builder(photos(5));
    let with = || photos.clone();
    let cases = [
        (with().batch_size(0), "0 cannot be a batch size"),
        (with().batch_size(usize::MAX).rank(0, 2), "cannot be a batch size"),
        (with().rank(2, 2), "rank 2 is not below the world size 2"),
        (with().rank(0, 0), "world size 0"),
        (with().threads(0), "1 to 1024 threads"),
        (with().batch_size(3).rank(0, 2).drop_last(true), "5 rows do not fill a global batch of 6"),
        (with().shuffle_with(Shuffle::BlocksOf { rows: 0, window: 1 }, 0), "at least one row"),
        (with().columns(["imag"]), "did you mean \"image\""),
        (with().columns(["label", "label"]), "asked for twice"),
        (with().transform("img", [Transform::flip()]), "no column \"img\""),
        (
            with().columns(["label"]).transform("image", [Transform::flip()]),
            "not among the columns",
        ),
        (
            with().transform("label", [Transform::flip()]),
            "column \"label\": it is label, and flip applies to images",
        ),
        (with().transform("image", [Transform::resize(0)]), "a side has 1 to"),
        (with().transform("image", steps("normalize:0:1,pad:1")), "put pad:1 before normalize"),
        (with().transform("image", steps("dtype:int16,invert")), "put invert before dtype:int16"),
        (
            with().transform("image", steps("to-float,random-erasing,flip")),
            "put flip before random-erasing",
        ),
        (
            with().transform("image", [Transform::flip().max_size(9)]),
            "column \"image\": flip: it has no option max-size",
        ),
        (
            with().transform("image", steps("random-erasing:value=0.5")),
            "column \"image\": random-erasing:value=0.5: ",
        ),
        (
            with().transform("image", steps("to-float,random-erasing:value=0/1")),
            "not a pixel of 3 channels",
        ),
        (
            with().transform("image", steps("one-of(flip|invert)")).decode("image", Decode::Native),
            "images that are made RGB",
        ),
        (
            with().transform("image", steps("channels-first,normalize:0:1")),
            "put normalize:0:1 before",
        ),
        (with().transform("image", steps("mono")), "mono applies to audio"),
        (
            with().transform("image", steps("flip")).decode("image", Decode::Skip),
            "that are decoded",
        ),
        (with().decode("label", Decode::Rgb), "only images"),
        (
            with().decode("image", Decode::Skip).collate("image", Collate::Stack),
            "cannot be stacked",
        ),
        (Loader::builder(snapshot([Column::text("text")], [])), "no rows"),
    ];
    for (builder, expected) in cases {
        let message = builder.build().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    let past_the_end = photos.build().unwrap().epoch_from(0, 2).collect::<Vec<_>>();
    assert!(matches!(&past_the_end[..], [Err(error)] if error.to_string().contains("no step 2")));
}

#[test]
fn an_undecodable_image_ends_the_epoch_at_its_step_and_names_its_row() {
    let good = encoded(&noise(&[200, 200, 3], 0), Codec::Png);
    let media = good.as_media().unwrap();
    let cut = Value::from(Media::new(media.form().clone(), media.bytes().slice(..100)));
    let rows = (0..20).map(|row| [if row == 9 || row == 11 { cut.clone() } else { good.clone() }]);
    let loader = Loader::builder(snapshot([Column::image("image")], rows)).batch_size(4).threads(4);
    let (steps, error) = outcome(&loader.build().unwrap());
    assert_eq!((steps, error.kind()), (2, ErrorKind::Corrupt));
    assert!(error.to_string().starts_with("row 9: column \"image\": "), "{error}");
}

#[test]
fn a_flipped_bit_on_disk_names_its_row_whatever_it_was_fetched_with() {
    let folder = tempfile::tempdir().unwrap();
    let rows = blobs(Store::open(folder.path().to_str().unwrap()).unwrap(), 60, 5000);
    let sample = noise(&[5000], 37);
    for file in fs::read_dir(folder.path().join("data")).unwrap() {
        let path = file.unwrap().path();
        let mut bytes = fs::read(&path).unwrap();
        if let Some(at) = bytes.windows(16).position(|bytes| bytes == &sample.data()[..16]) {
            bytes[at] ^= 1;
            fs::write(path, bytes).unwrap();
        }
    }
    for shuffle in [Shuffle::None, Shuffle::Full, Shuffle::Blocks] {
        let loader = Loader::builder(rows.clone()).batch_size(4).shuffle_with(shuffle, 0);
        assert_skips(loader.clone(), &[37], "data", |row| noise(&[5000], row).data().to_vec());
        let loader = loader.build().unwrap();
        let (steps, error) = outcome(&loader);
        assert!(loader.ids(0, steps as u64).unwrap().iter().any(|id| id.0 == 37));
        assert_eq!(error.kind(), ErrorKind::Corrupt);
        assert!(error.to_string().starts_with("row 37: column \"data\": "), "{error}");
    }
}

#[test]
fn a_failure_or_a_panic_in_the_source_comes_after_the_steps_before_it() {
    type Fault = fn() -> Result<Cell>;
    let faults: [(Fault, &str); 2] = [
        (|| Err(Error::unavailable("the network is down")), "the network is down"),
        (|| panic!("a bug"), "panicked: a bug"),
    ];
    for (fault, expected) in faults {
        for shuffle in [Shuffle::None, Shuffle::BlocksOf { rows: 4, window: 4 }] {
            let hook = move |position, cell| if position == 13 { fault() } else { Ok(cell) };
            let loader = Loader::builder(Watched::new(photos(30), hook)).batch_size(2);
            let loader = loader.shuffle_with(shuffle, 0).on_error(OnError::Skip).build().unwrap();
            let (steps, error) = outcome(&loader);
            assert!(loader.ids(0, steps as u64).unwrap().iter().any(|id| id.0 == 13));
            assert!(error.to_string().ends_with(expected), "{error}");
        }
    }
}

#[test]
fn a_panic_in_a_worker_and_a_wrong_buffer_become_errors() {
    struct Faulty(fn(usize) -> Vec<u8>);
    impl Allocator for Faulty {
        type Buffer = Vec<u8>;

        fn allocate(&self, len: usize) -> Result<Vec<u8>> {
            Ok(self.0(len))
        }
    }
    let message = |allocator| {
        outcome(&Loader::builder(photos(3)).build_with(allocator).unwrap()).1.to_string()
    };
    assert_eq!(message(Faulty(|len| panic!("no {len}"))), "a loader thread panicked: no 1728");
    assert_eq!(message(Faulty(|_| vec![0; 5])), "the allocator gave 5 bytes for 1728");
}
