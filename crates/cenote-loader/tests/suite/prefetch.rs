//! What the loader reads and holds, and that it stops.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use cenote_dataset::{RowSource, Snapshot};
use cenote_format::{Codec, Column, Result};
use cenote_loader::{Allocator, Loader, LoaderBuilder, Shuffle, Transform};
use cenote_store::{Stats, Store, block_on};

use crate::sources::{Watched, blobs, column, encoded, noise};

const ROW: u64 = 5000;

/// With its metadata cached, so that only payloads are counted.
fn warm(rows: u64) -> Snapshot {
    let snapshot = blobs(Store::memory(), rows, ROW as usize);
    block_on(snapshot.locate("data", &(0..rows).collect::<Vec<_>>())).unwrap();
    snapshot
}

fn cost(builder: LoaderBuilder, first_step: u64) -> Stats {
    let loader = builder.build().unwrap();
    let before = loader.source().stats();
    loader.epoch_from(0, first_step).for_each(|batch| drop(batch.unwrap()));
    loader.source().stats() - before
}

fn eventually(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        thread::sleep(Duration::from_millis(1));
    }
}

/// Counts the bytes of the buffers that it has given out.
#[derive(Clone, Default)]
struct Counting(Arc<AtomicU64>);

impl Allocator for Counting {
    type Buffer = Vec<u8>;

    fn allocate(&self, len: usize) -> Result<Vec<u8>> {
        self.0.fetch_add(len as u64, SeqCst);
        Ok(vec![0; len])
    }
}

#[test]
fn each_shuffle_costs_the_requests_that_it_promises() {
    let rows = 2048;
    let builder = Loader::builder(warm(rows)).batch_size(8);
    let blocks = builder.clone().shuffle_with(Shuffle::Blocks, 0);
    assert_eq!(
        blocks.clone().build().unwrap().shuffle(),
        Shuffle::BlocksOf { rows: 32, window: 16 }
    );
    let cases =
        [(builder.clone(), rows / 8 + 2), (builder.shuffle(0), rows), (blocks, rows / 32 + 24)];
    for (builder, most_reads) in cases {
        let cost = cost(builder, 0);
        assert!(cost.reads <= most_reads, "{cost:?}");
        assert!(cost.bytes_read <= rows * ROW * 105 / 100, "{cost:?}");
    }
}

#[test]
fn blocks_are_read_whole_if_the_budget_allows_and_in_parts_if_not() {
    let (rows, lanes, window) = (4001, 16, 16 * 32 * ROW);
    let blocks = Shuffle::BlocksOf { rows: 8, window: 4 };
    let builder = Loader::builder(warm(rows)).batch_size(lanes).shuffle_with(blocks, 0);
    let run = |memory| {
        let mut epoch = builder.clone().memory(memory).build().unwrap().epoch(0);
        let data = epoch.by_ref().map(|batch| format!("{:?}", batch.unwrap().ids()));
        (data.collect::<Vec<_>>(), epoch.stats())
    };
    let (ids, ample) = run(1 << 30);
    // The first step reads its rows alone, and so cuts a block of each lane in three.
    assert!(ample.store.reads <= rows / 8 + 4 * lanes as u64, "{ample:?}");
    for memory in [0, window / 4, window] {
        let (same, tight) = run(memory);
        assert_eq!(same, ids);
        assert!(tight.peak_memory <= memory + 3 * lanes as u64 * ROW, "{memory}: {tight:?}");
    }
}

#[test]
fn a_resume_and_a_rank_read_only_their_own_rows() {
    let builder = Loader::builder(warm(400)).batch_size(4);
    let resumed = cost(builder.clone().shuffle(0), 98);
    assert_eq!((resumed.reads, resumed.bytes_read), (8, 8 * ROW));
    let blocks = Shuffle::BlocksOf { rows: 8, window: 2 };
    let ranked = cost(builder.shuffle_with(blocks, 0).rank(1, 4), 0);
    assert!(ranked.bytes_read <= 100 * ROW * 110 / 100, "{ranked:?}");
}

#[test]
fn a_stalled_consumer_holds_the_loader_within_its_budget() {
    let (batch, snapshot) = (4 * ROW, warm(400));
    for memory in [0, 5 * batch, 9 * batch] {
        let (decoded, before) = (Counting::default(), snapshot.stats());
        let loader = Loader::builder(snapshot.clone()).batch_size(4).memory(memory).threads(4);
        let mut epoch = loader.build_with(decoded.clone()).unwrap().epoch(0);
        epoch.nth(19).unwrap().unwrap();
        eventually(|| decoded.0.load(SeqCst) > 20 * batch);
        thread::sleep(Duration::from_millis(50));
        // A step that has been read is held once: undecoded, or else decoded.
        let held = (snapshot.stats() - before).bytes_read - 20 * batch;
        assert!(held <= memory.max(batch), "{held} bytes under a budget of {memory}");
        assert!(decoded.0.load(SeqCst) <= 24 * batch);
        assert!(epoch.stats().peak_memory <= memory + 3 * batch, "{:?}", epoch.stats());
        assert_eq!(epoch.count(), 80);
    }
}

#[test]
fn the_default_budget_keeps_three_large_batches_ahead() {
    const BATCH: u64 = 1024 * 150 * 150 * 3;
    let image = encoded(&noise(&[2, 2, 3], 0), Codec::Png);
    let builder = column(Column::image("x"), vec![image; 6 * 1024]).batch_size(1024).threads(2);
    let decoded = Counting::default();
    let loader = builder.transform("x", [Transform::resize(150)]).build_with(decoded.clone());
    let mut epoch = loader.unwrap().epoch(0);
    epoch.next().unwrap().unwrap();
    eventually(|| decoded.0.load(SeqCst) == 4 * BATCH);
    assert!(epoch.stats().peak_memory > 3 * BATCH, "{:?}", epoch.stats());
}

#[test]
fn a_large_step_is_read_in_parts_that_keep_blocks_whole() {
    let (rows, row_bytes) = (256, 200_000);
    let snapshot = blobs(Store::memory(), rows, row_bytes);
    let builder = Loader::builder(snapshot).batch_size(64);
    for shuffle in [Shuffle::None, Shuffle::Full, Shuffle::BlocksOf { rows: 2, window: 1 }] {
        let builder = builder.clone().shuffle_with(shuffle, 0);
        for batch in builder.clone().threads(4).build().unwrap().epoch(0).map(Result::unwrap) {
            let data = batch.array("data").unwrap().data().chunks(row_bytes);
            assert!(
                batch
                    .ids()
                    .iter()
                    .zip(data)
                    .all(|(id, row)| row.starts_with(noise(&[64], id.0).data()))
            );
        }
        let [whole, parts] = [1, 4].map(|threads| cost(builder.clone().threads(threads), 0));
        assert_eq!(parts.bytes_read, whole.bytes_read);
        // Each of the four steps is cut in three.
        let more_reads = parts.reads - whole.reads;
        assert!(shuffle != Shuffle::None || (4..=8).contains(&more_reads), "{more_reads}");
    }
}

#[test]
fn from_a_bucket_reads_run_ahead_before_the_first_batch_is_taken() {
    let row_bytes = 40_000;
    let snapshot = blobs(Store::memory(), 40, row_bytes as usize);
    let before = snapshot.stats();
    let _epoch = Loader::builder(snapshot.clone()).batch_size(4).build().unwrap().epoch(0);
    eventually(|| (snapshot.stats() - before).bytes_read >= 40 * row_bytes);
}

#[test]
fn prefetch_goes_on_while_the_consumer_is_busy() {
    let mut epoch = Loader::builder(warm(40)).batch_size(4).build().unwrap().epoch(0);
    let deadline = Instant::now() + Duration::from_secs(60);
    for step in 0..10 {
        let mut polls = std::iter::repeat_with(|| {
            thread::sleep(Duration::from_millis(1));
            assert!(Instant::now() < deadline, "step {step} never became ready");
            epoch.next_if_ready()
        });
        assert_eq!(polls.find_map(|batch| batch).unwrap().unwrap().step(), step);
    }
    assert!(epoch.next().is_none());
}

#[test]
fn dropping_an_epoch_ends_its_threads_and_a_read_that_hangs() {
    let source = Watched::new(warm(400), |_, cell| Ok(cell));
    source.stall_at.store(8, SeqCst);
    let loader = Loader::builder(Arc::clone(&source)).batch_size(4).build().unwrap();
    let mut epoch = loader.epoch(0);
    assert_eq!(epoch.nth(1).unwrap().unwrap().step(), 1);
    drop((epoch, loader));
    // Every thread and task holds the source.
    eventually(|| Arc::strong_count(&source) == 1);
    assert!(source.located.load(SeqCst) <= 24);
}

#[test]
fn statistics_blame_whichever_of_the_store_the_decoders_and_the_consumer_is_slow() {
    const DELAY: Duration = Duration::from_millis(200);
    let snapshot = warm(2);
    for slow in 0..3 {
        let pause = move |stage| thread::sleep(if stage == slow { DELAY } else { Duration::ZERO });
        let source = Watched::new(snapshot.clone(), move |_, cell| {
            pause(0);
            Ok(cell)
        });
        let decode = Transform::map(move |value, _| {
            pause(1);
            Ok(value)
        });
        let loader =
            Loader::builder(source).threads(1).transform("data", [decode]).build().unwrap();
        let mut epoch = loader.epoch(0);
        epoch.by_ref().for_each(|_| (0..2).for_each(|_| pause(2)));
        let stats = epoch.stats();
        let parts = [stats.waiting_for_store, stats.waiting_for_decoding, stats.consumer];
        // Only a least time is certain on a busy machine.
        assert!(parts[slow] >= DELAY && (slow != 1 || stats.decoding >= 2 * DELAY), "{stats:?}");
        assert_eq!((stats.batches, stats.samples, stats.store.bytes_read), (1, 2, 2 * ROW));
        assert_eq!(epoch.stats(), stats);
    }
}
