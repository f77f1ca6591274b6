//! What an epoch delivers, and what that does and does not depend on.

use cenote_format::{RowId, Value};
use cenote_loader::{Batch, LastBatch, Loader, LoaderBuilder, Shuffle, Transform};
use cenote_store::{Store, block_on, runtime};

use crate::sources::{batches, blobs, noise, photos};

const SHUFFLES: [Shuffle; 4] =
    [Shuffle::None, Shuffle::Full, Shuffle::Blocks, Shuffle::BlocksOf { rows: 4, window: 2 }];

/// Each row's id and pixels.
fn rows(batch: &Batch) -> Vec<(RowId, Vec<u8>)> {
    let images = batch.array("image").unwrap();
    let len = images.shape()[1..].iter().product();
    batch.ids().iter().copied().zip(images.data().chunks(len).map(Vec::from)).collect()
}

fn content(builder: LoaderBuilder, epoch: u64, step: u64) -> Vec<Vec<(RowId, Vec<u8>)>> {
    builder.build().unwrap().epoch_from(epoch, step).map(|batch| rows(&batch.unwrap())).collect()
}

fn augmented(rows: u64) -> LoaderBuilder {
    let transforms = [Transform::random_resized_crop(8), Transform::flip()];
    Loader::builder(photos(rows)).batch_size(6).transform("image", transforms)
}

#[test]
fn every_row_comes_once_with_its_own_image_and_label() {
    let snapshot = photos(131);
    for shuffle in SHUFFLES {
        let loader = Loader::builder(snapshot.clone()).batch_size(16).shuffle_with(shuffle, 1);
        let (loader, mut seen) = (loader.build().unwrap(), Vec::new());
        for (step, batch) in (0..).zip(batches(&loader, 0)) {
            assert_eq!((batch.step(), batch.len()), (step, if step < 8 { 16 } else { 3 }));
            assert_eq!(batch.ids(), loader.ids(0, step).unwrap());
            let labels = batch.array("label").unwrap().to_vec::<i64>().unwrap();
            for ((id, pixels), label) in rows(&batch).into_iter().zip(labels) {
                assert_eq!(pixels, noise(&[12, 16, 3], id.0).data()[..]);
                assert_eq!(label as u64, id.0 % 3);
                seen.push(id.0);
            }
        }
        assert_eq!(seen.is_sorted(), shuffle == Shuffle::None);
        seen.sort_unstable();
        assert!(seen.into_iter().eq(0..131));
    }
}

#[test]
fn batches_depend_on_seed_and_epoch_but_not_on_threads_or_memory() {
    for shuffle in SHUFFLES {
        let builder = augmented(53).shuffle_with(shuffle, 5);
        let expected = content(builder.clone(), 2, 0);
        for (threads, memory) in [(1, 0), (7, 0), (3, 20_000), (5, u64::MAX)] {
            assert_eq!(content(builder.clone().threads(threads).memory(memory), 2, 0), expected);
        }
        assert_ne!(content(builder.clone(), 3, 0), expected);
        assert_ne!(content(builder.shuffle_with(shuffle, 6), 2, 0), expected);
    }
}

#[test]
fn a_resume_at_any_step_on_any_world_size_gives_the_same_global_batches() {
    for shuffle in SHUFFLES {
        let builder = augmented(31).shuffle_with(shuffle, 5).last_batch(LastBatch::Short);
        let expected = content(builder.clone(), 1, 0);
        for (step, world) in (0..=6).zip([1, 2, 3, 6].into_iter().cycle()) {
            for rank in 0..world {
                let own =
                    |global: &Vec<_>| global.iter().skip(rank).step_by(world).cloned().collect();
                let own: Vec<Vec<_>> = expected[step..].iter().map(own).collect();
                let builder = builder.clone().batch_size(6 / world).rank(rank, world);
                assert_eq!(content(builder, 1, step as u64), own);
            }
        }
    }
}

#[test]
fn a_rank_with_no_rows_left_gets_an_empty_batch_of_the_right_shape() {
    let loader = augmented(2).rank(3, 4).build().unwrap();
    let [batch] = &batches(&loader, 0)[..] else { panic!("every rank takes one step") };
    assert!(batch.is_empty());
    assert_eq!(batch.array("image").unwrap().shape(), [0, 8, 8, 3]);
    assert_eq!(batch.array("label").unwrap().to_vec::<i64>().unwrap(), [0; 0]);
}

#[test]
fn a_rank_holds_a_row_back_for_a_last_step_that_would_be_empty() {
    for shuffle in SHUFFLES {
        let builder = augmented(31).shuffle_with(shuffle, 5).batch_size(2);
        for rank in 0..3 {
            let builder = builder.clone().rank(rank, 3);
            let spread = content(builder.clone(), 1, 0);
            assert!(spread.iter().all(|batch| (1..=2).contains(&batch.len())));
            assert_eq!(
                spread.concat(),
                content(builder.last_batch(LastBatch::Short), 1, 0).concat()
            );
        }
    }
}

#[test]
fn rows_that_were_held_back_come_once_on_any_world_size() {
    for (saved, resumed) in [(3, 1), (3, 2), (3, 3), (3, 6), (2, 3), (1, 3)] {
        let builder =
            |rank, world| augmented(31).shuffle(5).batch_size(6 / world).rank(rank, world);
        let state = builder(0, saved).build().unwrap().state(0, 5).unwrap();
        let state = cenote_loader::LoaderState::from_json(&state.to_json()).unwrap();
        let mut seen = Vec::new();
        for rank in 0..saved {
            let loader = builder(rank, saved).build().unwrap();
            seen.extend((0..5).flat_map(|step| loader.ids(0, step).unwrap()));
        }
        for rank in 0..resumed {
            let loader = builder(rank, resumed).resume(&state).build().unwrap();
            seen.extend(loader.epoch(0).flat_map(|batch| batch.unwrap().ids().to_vec()));
        }
        seen.sort_unstable();
        assert!(seen.into_iter().eq((0..31).map(RowId)), "{saved} ranks, then {resumed}");
    }
}

#[test]
fn padded_batches_gather_to_the_epoch_in_order_and_then_the_padding() {
    for (shuffle, count) in SHUFFLES.into_iter().zip([31, 2, 28, 5]) {
        let builder = augmented(count).shuffle_with(shuffle, 5);
        let padded = builder.clone().batch_size(3).last_batch(LastBatch::Pad);
        let ranks = [0, 1].map(|rank| padded.clone().rank(rank, 2));
        let dealt = ranks.clone().map(|rank| content(rank, 1, 0));
        let loaders = ranks.map(|rank| rank.build().unwrap());
        for (step, expected) in content(builder, 1, 0).into_iter().enumerate() {
            let gathered = [&dealt[0][step][..], &dealt[1][step][..]].concat();
            let valid: u64 = loaders.iter().filter_map(|rank| rank.valid_rows(step as u64)).sum();
            assert_eq!((gathered.len(), &gathered[..valid as usize]), (6, &expected[..]));
        }
    }
}

#[test]
fn drop_last_drops_the_short_global_batch_and_says_so() {
    let loader = augmented(31).rank(1, 2).drop_last(true).build().unwrap();
    assert_eq!((loader.steps(), loader.dropped_rows()), (2, 7));
    assert_eq!(batches(&loader, 0).iter().map(Batch::len).collect::<Vec<_>>(), [6, 6]);
}

#[test]
fn with_no_columns_only_ids_come() {
    let loader = Loader::builder(photos(3)).columns(["_id"]).build().unwrap();
    let batch = batches(&loader, 0).remove(0);
    assert_eq!((batch.ids(), batch.columns().len()), (&[0, 1, 2].map(RowId)[..], 0));
}

#[test]
fn a_kept_batch_is_not_overwritten_by_later_ones() {
    let loader = Loader::builder(blobs(Store::memory(), 40, 40_000)).batch_size(2).build().unwrap();
    let kept: Vec<_> = loader.epoch(0).step_by(5).map(Result::unwrap).collect();
    for batch in kept {
        let expected = batch.ids().iter().map(|id| noise(&[40_000], id.0).data().to_vec());
        let expected = expected.collect::<Vec<_>>().concat();
        let (_, cenote_loader::Samples::Stacked(array)) = batch.into_columns().next().unwrap()
        else {
            panic!("samples of one shape are stacked")
        };
        let tensor = Value::from(array.into_tensor().unwrap());
        assert_eq!(tensor.as_tensor().unwrap().data()[..], expected);
    }
}

#[test]
fn an_epoch_outlives_its_loader_and_moves_between_threads() {
    let mut epoch = augmented(20).build().unwrap().epoch(0);
    let first = epoch.next().unwrap().unwrap();
    let rest = std::thread::spawn(move || (first.step(), epoch.map(Result::unwrap).count()));
    assert_eq!(rest.join().unwrap(), (0, 3));
}

#[test]
fn it_iterates_inside_any_runtime() {
    let builder = augmented(20).shuffle_with(Shuffle::Blocks, 0);
    let expected = content(builder.clone(), 0, 0);
    let run = || {
        let builder = builder.clone();
        async move { content(builder, 0, 0) }
    };
    let current_thread = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_eq!(current_thread.block_on(run()), expected);
    assert_eq!(block_on(run()), expected);

    // Every thread that does the loader's I/O is taken by a consumer.
    let tasks: Vec<_> =
        (0..2 * runtime().metrics().num_workers()).map(|_| runtime().spawn(run())).collect();
    for task in tasks {
        assert_eq!(block_on(task).unwrap(), expected);
    }
}
