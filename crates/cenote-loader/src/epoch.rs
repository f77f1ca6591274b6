//! One pass over the rows: its threads, from their start to their end.

use std::{
    fmt,
    iter::FusedIterator,
    ops::Range,
    sync::Arc,
    thread::{self, JoinHandle},
};

use cenote_format::{Context, Error, Result};
use futures::future::RemoteHandle;

use crate::{Allocator, Batch, Heap, Loader, budget::Budget, queue::Queue, reader};

/// An iterator over the batches of one epoch, which are prepared in the background.
///
/// An error takes the place of its step and ends the epoch. Dropping it stops its reads and its
/// threads. It blocks while it waits, and is safe to use inside an async runtime.
#[must_use]
pub struct Epoch<A: Allocator = Heap> {
    /// Those not yet delivered.
    steps: Range<u64>,
    pipeline: Option<Result<Pipeline<A>>>,
}

struct Pipeline<A: Allocator> {
    queue: Arc<Queue<A::Buffer>>,
    reader: Option<RemoteHandle<()>>,
    workers: Vec<JoinHandle<()>>,
}

impl<A: Allocator> Epoch<A> {
    pub(crate) fn start(loader: &Loader<A>, epoch: u64, first: u64) -> Result<Self> {
        let (plan, steps) = (&loader.plan, first..loader.steps());
        if steps.is_empty() {
            return Ok(Self { steps, pipeline: None });
        }
        let budget = Budget::new(plan.memory, plan.threads as u64, plan.order.batch_size(), first);
        let queue = Arc::new(Queue::new(budget));
        let read = reader::read(Arc::clone(plan), Arc::clone(&queue), budget, epoch, steps.clone());
        let mut pipeline =
            Pipeline { queue, reader: Some(reader::spawn(read)), workers: Vec::new() };
        for _ in 0..plan.threads {
            let (queue, loader) = (Arc::clone(&pipeline.queue), loader.clone());
            let work = move || queue.work(&loader.plan, &*loader.allocator);
            let worker = thread::Builder::new().name("cenote-decode".into()).spawn(work);
            pipeline.workers.push(worker.within(|| "cannot start the loader's threads")?);
        }
        Ok(Self { steps, pipeline: Some(Ok(pipeline)) })
    }

    pub(crate) fn failed(error: Error) -> Self {
        Self { steps: 0..1, pipeline: Some(Err(error)) }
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
        self.steps.start = if batch.is_ok() { self.steps.start + 1 } else { self.steps.end };
        if self.steps.is_empty() {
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
        let left = (self.steps.end - self.steps.start) as usize;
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
