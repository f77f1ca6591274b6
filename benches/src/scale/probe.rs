//! One operation in a fresh process, timed from before it opens the dataset, and checked.

use std::{path::PathBuf, time::Instant};

use anyhow::{Context, Result, ensure};
use cenote_dataset::Snapshot;
use cenote_format::{RowId, Value};
use cenote_loader::{Loader, LoaderBuilder, LoaderState, Shuffle};
use cenote_store::{Store, block_on};
use cenote_version::{Dataset, GcOptions, IntoStore};
use serde_json::json;

use super::rows::{caption, row};
use crate::loader::{BATCH_SIZE, SEED, memory};

/// The branch that takes the commits.
pub(super) const EDITS: &str = "edits";
const APPENDED_ROWS: u64 = 100;
const STREAMED_STEPS: usize = 2048;
const SCANNED_ROWS: u64 = 1 << 18;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Operation {
    Open,
    FirstFull,
    FirstBlocks,
    Resume,
    Append,
    Update,
    Delete,
    Diff,
    #[cfg(feature = "viewer")]
    Viewer,
    StreamFull,
    StreamBlocks,
    Scan,
    Gc,
    Verify,
}

impl Operation {
    pub(super) fn reads_all(self) -> bool {
        matches!(self, Self::StreamFull | Self::StreamBlocks | Self::Scan | Self::Verify)
    }
}

#[derive(clap::Args)]
pub(crate) struct Probe {
    operation: Operation,
    place: PathBuf,
    /// Which run this is, from 0
    run: u64,
    runs: u64,
}

impl Probe {
    pub(crate) fn run(&self) -> Result<serde_json::Value> {
        let (start, store) = (Instant::now(), self.place.as_path().into_store()?);
        let finish = || -> Result<_> {
            let (ms, stats) = (start.elapsed().as_secs_f64() * 1e3, store.stats());
            Ok(json!({
                "ms": ms,
                "peak_mb": memory("VmHWM:")? as f64 / 1e6,
                "requests": stats.requests(),
                "bytes": stats.bytes_read + stats.bytes_written,
            }))
        };
        let open = || block_on(Dataset::open(&store));
        let loader = |shuffle| -> Result<_> {
            Ok(Loader::builder(open()?)
                .batch_size(BATCH_SIZE)
                .shuffle_with(shuffle, SEED + self.run))
        };
        match self.operation {
            Operation::FirstFull => return stream(loader(Shuffle::Full)?, 1, finish),
            Operation::FirstBlocks => return stream(loader(Shuffle::Blocks)?, 1, finish),
            Operation::StreamFull => return stream(loader(Shuffle::Full)?, STREAMED_STEPS, finish),
            Operation::StreamBlocks => {
                return stream(loader(Shuffle::Blocks)?, STREAMED_STEPS, finish);
            }
            Operation::Resume => {
                let before = loader(Shuffle::Full)?.build()?;
                let saved = before.state(0, before.steps() / 10 * 9)?.to_json();
                return stream(
                    Loader::builder(open()?).resume(&LoaderState::from_json(&saved)?),
                    1,
                    finish,
                );
            }
            Operation::Open => ensure!(!open()?.snapshot().is_empty()),
            Operation::Append | Operation::Update | Operation::Delete => {
                block_on(self.commit(&store))?
            }
            Operation::Diff => {
                let diff = block_on(open()?.diff("main", EDITS))?;
                let counts = [diff.added(), diff.updated(), diff.deleted()].map(|ids| ids.len());
                ensure!(counts == [APPENDED_ROWS * self.runs, self.runs, self.runs], "{counts:?}");
            }
            #[cfg(feature = "viewer")]
            Operation::Viewer => block_on(crate::viewer::first_rows(open()?))?,
            Operation::Scan => block_on(scan(open()?.snapshot()))?,
            Operation::Gc => ensure!(block_on(open()?.gc(GcOptions::default()))?.objects == 0),
            Operation::Verify => ensure!(block_on(Dataset::verify(&store))?.damage.is_empty()),
        }
        finish()
    }

    /// Each run's update and delete are of rows that lie far from those of the others.
    async fn commit(&self, store: &Store) -> Result<()> {
        let dataset = Dataset::open_at(store, EDITS).await?;
        let id = dataset.snapshot().len() / (self.runs + 2) * (self.run + 1);
        let mut transaction = dataset.transaction("Edit").await?;
        match self.operation {
            Operation::Update => {
                transaction.update(RowId(id & !1), [("caption", "new".into())]).await?
            }
            Operation::Delete => transaction.delete([RowId(id | 1)]).await?,
            _ => {
                for number in 0..APPENDED_ROWS {
                    transaction.append(row(number)).await?;
                }
            }
        }
        transaction.commit().await?.commit.context("nothing was committed").map(drop)
    }
}

/// Takes some batches, and gives what `finish` says after the last.
fn stream<T>(loader: LoaderBuilder, steps: usize, finish: impl Fn() -> Result<T>) -> Result<T> {
    let mut epoch = loader.build()?.epoch(0);
    for batch in epoch.by_ref().take(steps) {
        let batch = batch?;
        let numbers = batch.array("n")?.to_vec::<i64>()?;
        for ((id, number), text) in batch.ids().iter().zip(numbers).zip(batch.list("caption")?) {
            ensure!(
                id.0 == number as u64 && *text == Value::Text(caption(id.0)),
                "row {id} is wrong"
            );
        }
    }
    finish()
}

/// Reads every cell, a slice of rows at a time, as a query does.
async fn scan(snapshot: Snapshot) -> Result<()> {
    let (mut sum, mut cells) = (0, 0);
    for segment in snapshot.segments(&[]).await? {
        for start in (0..segment.len()).step_by(SCANNED_ROWS as usize) {
            let slice = segment.slice(start..segment.len().min(start + SCANNED_ROWS));
            for numbers in slice.read("n").await?.to_stacked().iter() {
                sum += numbers
                    .data()
                    .as_chunks()
                    .0
                    .iter()
                    .copied()
                    .map(u64::from_le_bytes)
                    .sum::<u64>();
            }
            for column in ["label", "caption"] {
                cells += slice.read(column).await?.len() as u64;
            }
        }
    }
    let rows = snapshot.len();
    ensure!((sum, cells) == (rows * (rows - 1) / 2, 2 * rows), "the scan gave {sum} and {cells}");
    Ok(())
}
