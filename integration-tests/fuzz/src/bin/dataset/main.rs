//! Log entries, manifests and chunks, with right checksums and wrong content.
//!
//! An input is a byte that picks a small dataset, a byte that picks an action, and some edits to the
//! values in that dataset's records. Any error is a right answer.

#![no_main]

mod actions;
mod edit;
mod originals;
mod records;

use std::sync::LazyLock;

use cenote_store::{Store, block_on};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use rand::prelude::*;

use crate::{
    edit::EDIT_SIZE,
    records::{Objects, Place},
};

const MAX_EDITS: usize = 4;

static ORIGINALS: LazyLock<Vec<(Objects, Vec<Place>)>> = LazyLock::new(|| {
    let prepare = |store: Store| {
        let objects = block_on(Objects::load(&store));
        let places = objects.places();
        // An action that fails on a sound dataset would test little.
        for action in 0..actions::COUNT {
            block_on(async { actions::run(objects.store().await, action).await }).unwrap();
        }
        (objects, places)
    };
    block_on(originals::all()).unwrap().into_iter().map(prepare).collect()
});

fuzz_target!(init: cenote_fuzz::watch(), |input: &[u8]| {
    let [original, action, edits @ ..] = input else { return };
    let (objects, places) = &ORIGINALS[usize::from(*original) % ORIGINALS.len()];
    let mut objects = objects.clone();
    for bytes in edits.as_chunks().0.iter().take(MAX_EDITS) {
        edit::apply(*bytes, places, &mut objects);
    }
    let run = async { actions::run(objects.store().await, action % actions::COUNT).await };
    cenote_fuzz::show(&block_on(run));
});

// Keeps some of an input's edits and draws one more. Shifting bytes would scramble them all.
fuzz_mutator!(|input: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut random = StdRng::seed_from_u64(seed.into());
    let kept = random.random_range(0..=size.saturating_sub(2) / EDIT_SIZE).min(MAX_EDITS - 1);
    let size = max_size.min(2 + (kept + 1) * EDIT_SIZE);
    random.fill(&mut input[size.saturating_sub(EDIT_SIZE)..size]);
    if kept == 0 {
        random.fill(&mut input[..size]);
    }
    size
});
