//! One pass over the rows: its threads, from their start to their end.

use std::{
    fmt,
    iter::FusedIterator,
    ops::Range,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use cenote_format::{Context, Result};
use cenote_store::Stats;
use futures::future::RemoteHandle;

use crate::{
    Allocator, Batch, EpochStats, Heap, Loader, LoaderState,
    budget::Budget,
    loader::Config,
    queue::{Queue, Taken},
    reader,
    scheduling::yield_to_the_consumer,
    task::spawn,
};

/// That of an I/O thread, since a query's expressions may be deep.
const STACK_BYTES: usize = 8 << 20;

/// An iterator over the batches of one epoch, which are prepared in the background.
///
/// An error takes the place of its step and ends the epoch. Dropping it stops its reads and its
/// threads. It blocks while it waits, and is safe to use inside an async runtime.
#[must_use]
pub struct Epoch<A: Allocator = Heap> {
    config: Arc<Config>,
    number: u64,
    /// Those not yet delivered.
    steps: Range<u64>,
    /// `None` once it has ended.
    pipeline: Option<Result<Pipeline<A>>>,
    /// As of the last batch, and without the consumer's time or the store's counts.
    stats: EpochStats,
    /// The time, and the store's counts.
    start: (Instant, Stats),
    /// The same at the call that found no more batches.
    end: Option<(Instant, Stats)>,
    /// The start of a wait that has timed out.
    asked: Option<Instant>,
}

struct Pipeline<A: Allocator> {
    queue: Arc<Queue<A::Buffer>>,
    reader: Option<RemoteHandle<()>>,
    workers: Vec<JoinHandle<()>>,
}

impl<A: Allocator> Pipeline<A> {
    fn start(loader: &Loader<A>, epoch: u64, first: u64) -> Result<Self> {
        let (config, steps) = (&loader.config, first..loader.steps());
        if steps.is_empty() {
            return Err(config.no_such(first));
        }
        let memory = config.memory.beside_cache(0);
        let budget = Budget::new(memory, config.threads as u64, config.batch_size(), first);
        let queue = Arc::new(Queue::new(budget));
        let read = reader::read(Arc::clone(config), Arc::clone(&queue), budget, epoch, steps);
        let mut pipeline = Self { queue, reader: Some(spawn(read)), workers: Vec::new() };
        for _ in 0..config.threads {
            let (queue, loader) = (Arc::clone(&pipeline.queue), loader.clone());
            let work = move || {
                yield_to_the_consumer();
                queue.work(&loader.config, &*loader.allocator);
            };
            let worker = thread::Builder::new().name("cenote-decode".into());
            let worker = worker.stack_size(STACK_BYTES).spawn(work);
            pipeline.workers.push(worker.within(|| "cannot start the loader's threads")?);
        }
        Ok(pipeline)
    }
}

impl<A: Allocator> Epoch<A> {
    pub(crate) fn new(loader: &Loader<A>, number: u64, first: u64) -> Self {
        let start = (Instant::now(), loader.source().stats());
        let pipeline = (first != loader.steps()).then(|| Pipeline::start(loader, number, first));
        let (config, steps) = (Arc::clone(&loader.config), first..loader.steps());
        Self {
            config,
            number,
            steps,
            pipeline,
            stats: EpochStats::default(),
            start,
            end: None,
            asked: None,
        }
    }

    /// The step that it delivers next.
    pub fn next_step(&self) -> u64 {
        self.steps.start
    }

    /// The state after the batches that it has delivered, which is the same on every rank. After
    /// an error it is the state before the step that failed.
    pub fn state(&self) -> Result<LoaderState> {
        self.config.state(self.number, self.steps.start)
    }

    /// What it has delivered so far, and where the time went.
    pub fn stats(&self) -> EpochStats {
        let (now, store) = self.end.unwrap_or_else(|| self.reading());
        let consumer = (now - self.start.0).saturating_sub(self.stats.waiting());
        let mut stats = EpochStats { consumer, store: store - self.start.1, ..self.stats };
        if let Some(Ok(pipeline)) = &self.pipeline {
            (stats.decoding, stats.peak_memory) = pipeline.queue.costs();
        }
        stats
    }

    fn reading(&self) -> (Instant, Stats) {
        (Instant::now(), self.config.source.stats())
    }

    /// Like `next`, but gives `None` instead of waiting for a batch that is not ready.
    #[doc(hidden)]
    pub fn next_if_ready(&mut self) -> Option<Result<Batch<A::Buffer>>> {
        self.advance(Queue::try_take)
    }

    /// Like `next`, but gives `None` after so long. The wait goes on in the next call.
    #[doc(hidden)]
    pub fn next_within(&mut self, patience: Duration) -> Option<Result<Batch<A::Buffer>>> {
        let asked = self.asked.unwrap_or_else(Instant::now);
        self.asked = Some(asked);
        let batch = self.advance(|queue| queue.take_within(patience));
        self.asked = batch.is_none().then_some(asked);
        batch
    }

    fn advance(
        &mut self,
        take: impl FnOnce(&Queue<A::Buffer>) -> Option<Taken<A::Buffer>>,
    ) -> Option<Result<Batch<A::Buffer>>> {
        let asked = self.asked.take().unwrap_or_else(Instant::now);
        let stats = &mut self.stats;
        let batch = match self.pipeline.as_ref()? {
            Ok(pipeline) => {
                let (batch, read_at) = take(&pipeline.queue)?;
                let for_store = read_at.saturating_duration_since(asked);
                stats.waiting_for_store += for_store;
                stats.waiting_for_decoding += asked.elapsed().saturating_sub(for_store);
                (stats.decoding, stats.peak_memory) = pipeline.queue.costs();
                batch
            }
            Err(error) => Err(error.clone()),
        };
        if let Ok(batch) = &batch {
            self.steps.start += 1;
            stats.batches += 1;
            stats.samples += batch.len() as u64;
            stats.skipped += batch.skipped.len() as u64;
        }
        if batch.is_err() || self.steps.is_empty() {
            self.pipeline = None;
        }
        Some(batch)
    }
}

impl<A: Allocator> Iterator for Epoch<A> {
    type Item = Result<Batch<A::Buffer>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.pipeline.is_none() && self.end.is_none() {
            self.end = Some(self.reading());
        }
        // `block_on` lets an I/O thread that calls us hand its tasks on, our reads among them.
        self.advance(|queue| {
            queue.try_take().or_else(|| Some(cenote_store::block_on(queue.take())))
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.steps.end.saturating_sub(self.steps.start).max(1) as usize;
        let left = if self.pipeline.is_some() { left } else { 0 };
        (left.min(1), Some(left))
    }
}

impl<A: Allocator> FusedIterator for Epoch<A> {}

impl<A: Allocator> Drop for Pipeline<A> {
    fn drop(&mut self) {
        self.reader = None;
        self.queue.stop();
        for worker in self.workers.drain(..) {
            // A worker contains its panics, so there is nothing to report.
            let _ = worker.join();
        }
    }
}

impl<A: Allocator> fmt::Debug for Epoch<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Epoch").field("steps", &self.steps).finish_non_exhaustive()
    }
}
