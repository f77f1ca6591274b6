//! Where the reader, the workers and the consumer of an epoch meet.

use std::{collections::BTreeMap, mem, ops::Range, sync::Arc};

use cenote_format::{Error, Result, Value};
use cenote_media::Renderer;
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::{
    Allocator, Batch,
    budget::Budget,
    loader::Plan,
    panic::contained,
    step::{Assembly, Job, Step},
};

enum Stage<B> {
    /// Its undecoded values, a list for each column.
    Read(Arc<Step>, Vec<Vec<Value>>),
    /// A worker is allocating its buffers.
    Opening,
    Decoding(Assembly<B>),
    Done(Result<Batch<B>>),
}

struct Entry<B> {
    stage: Stage<B>,
    /// Its bytes in the budget, until it is decoded.
    undecoded: u64,
    /// Its bytes in the budget, until it is delivered.
    decoded: u64,
}

struct State<B> {
    budget: Budget,
    steps: BTreeMap<u64, Entry<B>>,
    stopped: bool,
}

enum Task<B> {
    Open(Arc<Step>, Vec<Vec<Value>>),
    Fill(Job<B>),
}

pub(crate) struct Queue<B> {
    state: Mutex<State<B>>,
    /// Wakes the workers.
    work: Condvar,
    /// Wakes the reader.
    room: Notify,
    /// Wakes the consumer.
    ready: Notify,
}

impl<B: AsMut<[u8]> + Send> Queue<B> {
    pub(crate) fn new(budget: Budget) -> Self {
        let state = Mutex::new(State { budget, steps: BTreeMap::new(), stopped: false });
        Self { state, work: Condvar::new(), room: Notify::new(), ready: Notify::new() }
    }

    /// Waits until the budget has room to read these steps, and takes it.
    pub(crate) async fn reserve(&self, steps: Range<u64>, bytes: u64, share: u64) {
        let try_reserve = || {
            let budget = &mut self.state.lock().budget;
            let admitted = budget.admits_read(&steps, bytes, share);
            if admitted {
                budget.undecoded = budget.undecoded.saturating_add(bytes);
            }
            admitted
        };
        while !try_reserve() {
            self.room.notified().await;
        }
    }

    /// Hands a step to the workers. `reserved` bytes are freed once it is decoded.
    pub(crate) fn push(&self, step: Step, values: Vec<Vec<Value>>, reserved: u64) {
        let number = step.number;
        let stage = Stage::Read(Arc::new(step), values);
        self.state.lock().steps.insert(number, Entry { stage, undecoded: reserved, decoded: 0 });
        self.work.notify_one();
    }

    /// Gives the consumer an error in place of a step that was not pushed.
    pub(crate) fn fail(&self, step: u64, error: Error) {
        let entry = Entry { stage: Stage::Done(Err(error)), undecoded: 0, decoded: 0 };
        self.state.lock().steps.insert(step, entry);
        self.ready.notify_one();
    }

    /// The next batch, if it is ready.
    pub(crate) fn try_take(&self) -> Option<Result<Batch<B>>> {
        let state = &mut *self.state.lock();
        let first = state.steps.first_entry().filter(|first| *first.key() == state.budget.next)?;
        let is_done = matches!(first.get().stage, Stage::Done(_));
        let Entry { stage: Stage::Done(batch), decoded, .. } = is_done.then(|| first.remove())?
        else {
            return None;
        };
        state.budget.decoded = state.budget.decoded.saturating_sub(decoded);
        state.budget.next += 1;
        self.work.notify_one();
        self.room.notify_one();
        Some(batch)
    }

    pub(crate) async fn take(&self) -> Result<Batch<B>> {
        loop {
            match self.try_take() {
                Some(batch) => return batch,
                None => self.ready.notified().await,
            }
        }
    }

    /// Ends the workers, each after the job that it has begun.
    pub(crate) fn stop(&self) {
        self.state.lock().stopped = true;
        self.work.notify_all();
    }

    /// A worker's whole life.
    pub(crate) fn work(&self, plan: &Plan, allocator: &impl Allocator<Buffer = B>) {
        let mut renderer = Renderer::new();
        let mut state = self.state.lock();
        while !state.stopped {
            let (number, opened, filled) = match state.next_task() {
                Some(Task::Open(step, values)) => {
                    let number = step.number;
                    let open = || contained(|| Assembly::new(step, values, allocator));
                    (number, Some(MutexGuard::unlocked(&mut state, open)), None)
                }
                Some(Task::Fill(job)) => {
                    let number = job.step.number;
                    let fill = || job.run(plan, &mut renderer);
                    (number, None, Some(MutexGuard::unlocked(&mut state, fill)))
                }
                None => {
                    self.work.wait(&mut state);
                    continue;
                }
            };
            let State { budget, steps, .. } = &mut *state;
            let Some(entry) = steps.get_mut(&number) else { continue };
            if let Some(opened) = opened {
                entry.stage = opened.map_or_else(|error| Stage::Done(Err(error)), Stage::Decoding);
                self.work.notify_all();
            }
            if let (Stage::Decoding(assembly), Some(filled)) = (&mut entry.stage, filled) {
                assembly.add(filled);
            }
            if entry.finish(plan) {
                budget.undecoded = budget.undecoded.saturating_sub(mem::take(&mut entry.undecoded));
                self.room.notify_one();
                if number == budget.next {
                    self.ready.notify_one();
                }
            }
        }
    }
}

impl<B: AsMut<[u8]>> Entry<B> {
    /// Makes the batch if its last job has ended, and tells whether the step is done.
    fn finish(&mut self, plan: &Plan) -> bool {
        if matches!(&self.stage, Stage::Decoding(assembly) if assembly.is_complete())
            && let Stage::Decoding(assembly) = mem::replace(&mut self.stage, Stage::Opening)
        {
            self.stage = Stage::Done(contained(|| assembly.finish(plan)));
        }
        matches!(self.stage, Stage::Done(_))
    }
}

impl<B: AsMut<[u8]>> State<B> {
    /// Work on the earliest step that has any.
    fn next_task(&mut self) -> Option<Task<B>> {
        for (&number, entry) in self.steps.range_mut(self.budget.decodable()) {
            match &mut entry.stage {
                Stage::Decoding(assembly) => {
                    if let Some(job) = assembly.take_job() {
                        return Some(Task::Fill(job));
                    }
                }
                Stage::Read(step, values) => {
                    if !self.budget.admits_decode(number, step.decoded_bytes) {
                        return None;
                    }
                    entry.decoded = step.decoded_bytes;
                    self.budget.decoded = self.budget.decoded.saturating_add(entry.decoded);
                    let task = Task::Open(Arc::clone(step), mem::take(values));
                    entry.stage = Stage::Opening;
                    return Some(task);
                }
                Stage::Opening | Stage::Done(_) => {}
            }
        }
        None
    }
}
