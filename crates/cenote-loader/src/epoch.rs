//! One pass over the rows: its threads, from their start to their end.

use std::{
    fmt,
    iter::FusedIterator,
    ops::Range,
    sync::Arc,
    thread::{self, JoinHandle},
};

use cenote_format::{Context, Result};
use futures::future::RemoteHandle;

use crate::{
    Allocator, Batch, Heap, Loader, LoaderState, budget::Budget, loader::Plan, queue::Queue, reader,
};

/// An iterator over the batches of one epoch, which are prepared in the background.
///
/// An error takes the place of its step and ends the epoch. Dropping it stops its reads and its
/// threads. It blocks while it waits, and is safe to use inside an async runtime.
#[must_use]
pub struct Epoch<A: Allocator = Heap> {
    plan: Arc<Plan>,
    number: u64,
    /// Those not yet delivered.
    steps: Range<u64>,
    /// `None` once it has ended.
    pipeline: Option<Result<Pipeline<A>>>,
}

struct Pipeline<A: Allocator> {
    queue: Arc<Queue<A::Buffer>>,
    reader: Option<RemoteHandle<()>>,
    workers: Vec<JoinHandle<()>>,
}

impl<A: Allocator> Pipeline<A> {
    fn start(loader: &Loader<A>, epoch: u64, first: u64) -> Result<Self> {
        let (plan, steps) = (&loader.plan, first..loader.steps());
        if steps.is_empty() {
            return Err(plan.no_such(first));
        }
        let batch_size = plan.order.slots / plan.share.world;
        let budget = Budget::new(plan.memory, plan.threads as u64, batch_size, first);
        let queue = Arc::new(Queue::new(budget));
        let read = reader::read(Arc::clone(plan), Arc::clone(&queue), budget, epoch, steps);
        let mut pipeline = Self { queue, reader: Some(reader::spawn(read)), workers: Vec::new() };
        for _ in 0..plan.threads {
            let (queue, loader) = (Arc::clone(&pipeline.queue), loader.clone());
            let work = move || queue.work(&loader.plan, &*loader.allocator);
            let worker = thread::Builder::new().name("cenote-decode".into()).spawn(work);
            pipeline.workers.push(worker.within(|| "cannot start the loader's threads")?);
        }
        Ok(pipeline)
    }
}

impl<A: Allocator> Epoch<A> {
    pub(crate) fn new(loader: &Loader<A>, number: u64, first: u64) -> Self {
        let pipeline = (first != loader.steps()).then(|| Pipeline::start(loader, number, first));
        Self { plan: Arc::clone(&loader.plan), number, steps: first..loader.steps(), pipeline }
    }

    /// The state after the batches that it has delivered, which is the same on every rank. After
    /// an error it is the state before the step that failed.
    pub fn state(&self) -> Result<LoaderState> {
        self.plan.state(self.number, self.steps.start)
    }

    /// Like `next`, but gives `None` instead of waiting for a batch that is not ready.
    pub fn next_if_ready(&mut self) -> Option<Result<Batch<A::Buffer>>> {
        self.advance(Queue::try_take)
    }

    fn advance(
        &mut self,
        take: impl FnOnce(&Queue<A::Buffer>) -> Option<Result<Batch<A::Buffer>>>,
    ) -> Option<Result<Batch<A::Buffer>>> {
        let batch = match self.pipeline.as_ref()? {
            Ok(pipeline) => take(&pipeline.queue)?,
            Err(error) => Err(error.clone()),
        };
        self.steps.start += u64::from(batch.is_ok());
        if batch.is_err() || self.steps.is_empty() {
            self.pipeline = None;
        }
        Some(batch)
    }
}

impl<A: Allocator> Iterator for Epoch<A> {
    type Item = Result<Batch<A::Buffer>>;

    fn next(&mut self) -> Option<Self::Item> {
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
