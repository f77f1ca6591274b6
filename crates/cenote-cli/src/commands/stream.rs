//! `cenote stream`.

mod columns;
mod totals;

use std::{
    fs,
    path::{Path, PathBuf},
    process, thread,
    time::Duration,
};

use bytesize::ByteSize;
use cenote::{Dataset, Epoch, Error, Loader, LoaderState, OnError, Result, Shuffle, block_on};
use clap::Args;
use serde_json::json;

use self::{columns::Columns, totals::Totals};
use crate::{
    place::{Reading, Selection},
    terminal::{Bar, Out, count, print, tell},
};

/// Skipped rows that are named one by one.
const NAMED_SKIPS: u64 = 20;

#[derive(Args)]
pub(crate) struct Stream {
    #[command(flatten)]
    source: Reading,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    batches: Columns,
    /// Rows in a batch of this rank
    #[arg(long, value_name = "N", default_value_t = 64)]
    batch_size: usize,
    /// The order of the rows; blocks:ROWSxWINDOW sets the sizes of blocks
    #[arg(long, value_name = "none|blocks|full", default_value = "full")]
    shuffle: Shuffle,
    /// The seed of the order and of random transforms
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The number of the first epoch
    #[arg(long, value_name = "N", default_value_t = 0)]
    epoch: u64,
    /// How many epochs to run, the first among them even if it starts late
    #[arg(long, value_name = "N", default_value_t = 1)]
    epochs: u64,
    /// Stop after this many batches
    #[arg(long, value_name = "N")]
    steps: Option<u64>,
    /// This process's share of each global batch, from 0
    #[arg(long, value_name = "R", default_value_t = 0)]
    rank: usize,
    /// How many ranks share each global batch
    #[arg(long, value_name = "W", default_value_t = 1)]
    world_size: usize,
    /// Start the first epoch at this step, reading nothing before it
    #[arg(long, value_name = "N", default_value_t = 0)]
    start_step: u64,
    /// Drop the last global batch if it is short
    #[arg(long)]
    drop_last: bool,
    /// What becomes of a short last global batch: spread, short, pad or drop
    #[arg(long, value_name = "HOW", default_value = "spread", conflicts_with = "drop_last")]
    last_batch: cenote::LastBatch,
    /// Write the loader's state to this file after every batch
    #[arg(long, value_name = "FILE")]
    save_state: Option<PathBuf>,
    /// Go on from a saved state, with its seed, shuffle and --drop-last
    #[arg(long, value_name = "FILE", conflicts_with_all = ["epoch", "start_step"])]
    resume: Option<PathBuf>,
    /// Whether a corrupt sample ends the run, or its row is left out and counted
    #[arg(long, value_name = "fail|skip", default_value = "fail")]
    on_error: OnError,
    /// Threads that decode [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// The budget for rows read ahead or kept, and batches not yet taken, such as 256MB
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// Keep what is read of a remote dataset in this folder [default: $CENOTE_CACHE_DIR]
    #[arg(long, value_name = "FOLDER")]
    cache_dir: Option<String>,
    /// The most that the folder may hold [default: $CENOTE_CACHE_SIZE, or 10GB]
    #[arg(long, value_name = "SIZE")]
    cache_size: Option<ByteSize>,
    /// Sleep this long after each batch, as a step on a GPU would, such as 30ms
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    step_time: Option<Duration>,
    /// Print each batch's _id values as a JSON array
    #[arg(long)]
    print_ids: bool,
    /// Print the totals as JSON
    #[arg(long)]
    json: bool,
}

impl Stream {
    pub(crate) fn run(self) -> Result<()> {
        let mut totals = Totals::new();
        let state = self.resume.as_deref().map(read_state).transpose()?;
        let settings = [
            self.cache_dir.clone().map(|folder| ("cache_dir".to_owned(), folder)),
            self.cache_size.map(|size| ("cache_size".to_owned(), size.as_u64().to_string())),
        ];
        let settings: Vec<_> = settings.into_iter().flatten().collect();
        let dataset = block_on(self.source.open_with(&settings))?;
        let loader = self.loader(&dataset, state.as_ref())?;
        if loader.dropped_rows() > 0 {
            let rows = count(loader.dropped_rows(), "row");
            tell("note", format_args!("--drop-last leaves {rows} out of each epoch"));
        }

        let (first, step) =
            state.map_or((self.epoch, self.start_step), |state| (state.epoch(), state.step()));
        let bar = (!self.print_ids).then(Bar::new);
        for number in (first..=u64::MAX).take(self.epochs.try_into().unwrap_or(usize::MAX)) {
            let mut epoch = loader.epoch_from(number, if number == first { step } else { 0 });
            self.consume(&mut epoch, &mut totals, bar.as_ref())?;
            totals.end_epoch(epoch.stats());
            if self.is_over(&totals) {
                break;
            }
        }
        bar.iter().for_each(Bar::clear);

        let store = loader.source().stats();
        let report = if self.json { totals.json(store).to_string() } else { totals.text(store) };
        block_on(dataset.store().flush_cache());
        if self.print_ids && !self.json {
            tell("done", report);
            return Ok(());
        }
        print(report)
    }

    fn loader(&self, dataset: &Dataset, state: Option<&LoaderState>) -> Result<Loader> {
        let mut builder = Loader::builder(block_on(self.selection.rows(dataset))?)
            .batch_size(self.batch_size)
            .shuffle_with(self.shuffle, self.seed)
            .rank(self.rank, self.world_size)
            .last_batch(if self.drop_last { cenote::LastBatch::Drop } else { self.last_batch })
            .on_error(self.on_error);
        if let Some(threads) = self.threads {
            builder = builder.threads(threads);
        }
        if let Some(memory) = self.memory {
            builder = builder.memory(memory.as_u64());
        }
        if let Some(state) = state {
            builder = builder.resume(state);
        }
        self.batches.apply(builder).build()
    }

    fn is_over(&self, totals: &Totals) -> bool {
        Out::is_closed() || self.steps.is_some_and(|steps| totals.batches >= steps)
    }

    fn consume(&self, epoch: &mut Epoch, totals: &mut Totals, bar: Option<&Bar>) -> Result<()> {
        while !self.is_over(totals)
            && let Some(batch) = epoch.next().transpose()?
        {
            for (_, row) in (totals.skipped..NAMED_SKIPS).zip(batch.skipped()) {
                tell("warning", format_args!("skipped {}", row.error));
            }
            totals.add(&batch, epoch);
            match bar {
                Some(bar) => bar.show(totals.samples, None, totals.bytes_read(epoch)),
                None => print(json!(batch.ids()))?,
            }
            self.step_time.into_iter().for_each(thread::sleep);
            if let Some(path) = &self.save_state {
                write_state(path, &epoch.state()?)?;
            }
        }
        Ok(())
    }
}

fn read_state(path: &Path) -> Result<LoaderState> {
    let state = fs::read_to_string(path).map_err(Error::from);
    state
        .and_then(|json| LoaderState::from_json(&json))
        .map_err(|error| error.within(path.display()))
}

/// The file is replaced whole, so that a kill leaves a state, and ranks may share it.
fn write_state(path: &Path, state: &LoaderState) -> Result<()> {
    let temporary = path.with_added_extension(format!("{}.tmp", process::id()));
    let written = fs::write(&temporary, state.to_json() + "\n");
    written.and_then(|()| fs::rename(&temporary, path)).map_err(|error| {
        _ = fs::remove_file(&temporary);
        Error::from(error).within(format!("cannot save the state in {}", path.display()))
    })
}
