//! Where the reader, the workers and the consumer of an epoch meet.

use std::{
    collections::BTreeMap,
    mem,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use cenote_format::{Error, Result};
use cenote_media::Renderer;
use tokio::sync::Notify;

use crate::{
    Allocator, Batch,
    assembly::{Assembly, Finished, Job},
    budget::{Budget, Memory},
    gather::Gather,
    loader::Config,
    panic::contained,
    sample::Payload,
    step::Step,
    turns::{Turn, Turns},
};

/// A step whose reads have ended.
pub(crate) enum Read {
    /// With its undecoded values, a list for each column.
    Decode(Arc<Step>, Vec<Vec<Payload>>),
    Gather(Box<Gather>),
}

impl Read {
    fn decoded_bytes(&self) -> u64 {
        match self {
            Self::Decode(step, _) => step.decoded_bytes,
            Self::Gather(gather) => gather.decoded_bytes,
        }
    }
}

enum Stage<B> {
    Read(Read),
    /// A worker is allocating its buffers, or putting it together.
    Busy,
    Decoding(Assembly<B>),
    Done(Result<Batch<B>>),
}

struct Entry<B> {
    stage: Stage<B>,
    /// Its bytes in the budget, until it is decoded.
    undecoded: u64,
    /// Its bytes in the budget, until it is delivered.
    decoded: u64,
    read_at: Instant,
}

/// A step's outcome, and when its reads ended.
pub(crate) type Taken<B> = (Result<Batch<B>>, Instant);

struct State<B> {
    budget: Budget,
    steps: BTreeMap<u64, Entry<B>>,
    turns: Turns,
    stopped: bool,
    /// A batch was taken, and the reader has not heard. A worker tells it, since an I/O thread
    /// that the consumer woke would take the consumer's core.
    has_new_room: bool,
    /// The time that the workers have been at work, added up.
    busy: Duration,
}

enum Task<B> {
    Open(u64, Read),
    Fill(Job<B>),
    Compute(Turn),
}

pub(crate) struct Queue<B> {
    state: Mutex<State<B>>,
    /// Wakes the workers. It is not parking_lot's, whose global table of sleeping threads would
    /// dangle in a forked child.
    work: Condvar,
    /// Wakes the reader.
    room: Notify,
    /// Wakes the consumer.
    ready: Notify,
    /// Wakes a consumer that waits with a timeout.
    ready_in_time: Condvar,
}

impl<B: AsMut<[u8]> + Send> Queue<B> {
    pub(crate) fn new(budget: Budget) -> Self {
        let state = Mutex::new(State {
            budget,
            steps: BTreeMap::new(),
            turns: Turns::default(),
            stopped: false,
            has_new_room: false,
            busy: Duration::ZERO,
        });
        Self {
            state,
            work: Condvar::new(),
            room: Notify::new(),
            ready: Notify::new(),
            ready_in_time: Condvar::new(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State<B>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wake_consumer(&self) {
        self.ready.notify_one();
        self.ready_in_time.notify_one();
    }

    /// Counts the cache of small rows in the budget, and gives the budget as it is then.
    pub(crate) fn make_room_for_cache(&self, memory: Memory, cached: u64) -> Budget {
        let budget = &mut self.lock().budget;
        budget.make_room_for_cache(memory, cached);
        *budget
    }

    /// Lets reads run fully ahead from the first step on.
    pub(crate) fn start_quickly(&self) {
        self.lock().budget.slow_start = None;
    }

    /// Hands a turn of a computation to the workers.
    pub(crate) fn compute(&self, turn: Turn) {
        self.lock().turns.push(turn);
        self.work.notify_one();
    }

    /// Says that the reader cannot go on until this step's cells are computed.
    pub(crate) fn wait_for_cells(&self, step: u64) {
        self.lock().budget.awaited = step;
        self.work.notify_one();
    }

    /// Waits until the budget has room for a step to read `wanted` bytes, and takes it. If the
    /// consumer needs the step before there is room, it takes `least` instead and gives false.
    pub(crate) async fn reserve(&self, step: u64, wanted: u64, least: u64, share: u64) -> bool {
        let try_reserve = || {
            let budget = &mut self.lock().budget;
            let fits = budget.is_readable(step) && budget.has_room_to_read(wanted, share);
            (fits || step == budget.next).then(|| {
                budget.unrequested = step + 1;
                budget.take(if fits { wanted } else { least }, 0);
                fits
            })
        };
        loop {
            match try_reserve() {
                Some(fits) => return fits,
                None => self.room.notified().await,
            }
        }
    }

    /// Hands a step to the workers. `reserved` bytes are freed once it is decoded.
    pub(crate) fn push(&self, step: u64, read: Read, reserved: u64) {
        let mut state = self.lock();
        let undecoded = reserved.saturating_add(state.turns.take_bytes(step));
        let entry =
            Entry { stage: Stage::Read(read), undecoded, decoded: 0, read_at: Instant::now() };
        state.steps.insert(step, entry);
        drop(state);
        self.work.notify_one();
    }

    /// Gives the consumer an error in place of a step that was not pushed.
    pub(crate) fn fail(&self, step: u64, error: Error) {
        let stage = Stage::Done(Err(error));
        let entry = Entry { stage, undecoded: 0, decoded: 0, read_at: Instant::now() };
        self.lock().steps.insert(step, entry);
        self.wake_consumer();
    }

    /// The next batch, if it is ready.
    pub(crate) fn try_take(&self) -> Option<Taken<B>> {
        let mut state = self.lock();
        let next = state.budget.next;
        let first = state.steps.first_entry().filter(|first| *first.key() == next)?;
        let is_done = matches!(first.get().stage, Stage::Done(_));
        let Entry { stage: Stage::Done(batch), decoded, read_at, .. } =
            is_done.then(|| first.remove())?
        else {
            return None;
        };
        state.budget.decoded = state.budget.decoded.saturating_sub(decoded);
        state.budget.next += 1;
        state.has_new_room = true;
        drop(state);
        self.work.notify_one();
        Some((batch, read_at))
    }

    pub(crate) async fn take(&self) -> Taken<B> {
        loop {
            match self.try_take() {
                Some(batch) => return batch,
                None => self.ready.notified().await,
            }
        }
    }

    pub(crate) fn take_within(&self, patience: Duration) -> Option<Taken<B>> {
        let is_pending =
            |state: &mut State<B>| !matches!(state.stage(state.budget.next), Some(Stage::Done(_)));
        drop(self.ready_in_time.wait_timeout_while(self.lock(), patience, is_pending));
        self.try_take()
    }

    /// The workers' time, and the peak of the budget.
    pub(crate) fn costs(&self) -> (Duration, u64) {
        let state = self.lock();
        (state.busy, state.budget.peak)
    }

    /// Ends the workers, each after the job that it has begun.
    pub(crate) fn stop(&self) {
        self.lock().stopped = true;
        self.work.notify_all();
    }

    fn take_turn(&self, Turn { step, reserved, poll, .. }: Turn) {
        // Whatever admitted this turn may admit more.
        self.work.notify_one();
        let _runtime = cenote_store::runtime().enter();
        poll(&|results| {
            let State { budget, turns, .. } = &mut *self.lock();
            turns.exchange(budget, step, reserved, results);
            self.room.notify_one();
        });
    }

    /// A worker's whole life.
    pub(crate) fn work(&self, config: &Config, allocator: &impl Allocator<Buffer = B>) {
        let mut renderer = Renderer::new();
        let mut state = self.lock();
        while !state.stopped {
            if mem::take(&mut state.has_new_room) {
                drop(state);
                self.room.notify_one();
                state = self.lock();
                continue;
            }
            let Some(task) = state.next_task() else {
                state = self.work.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            let started = Instant::now();
            let number = match task {
                Task::Compute(turn) => {
                    drop(state);
                    self.take_turn(turn);
                    state = self.lock();
                    state.busy += started.elapsed();
                    continue;
                }
                Task::Open(number, Read::Gather(gather)) => {
                    drop(state);
                    let batch = contained(|| gather.run(config, allocator));
                    state = self.lock();
                    state.set(number, Stage::Done(batch));
                    number
                }
                Task::Open(number, Read::Decode(step, values)) => {
                    drop(state);
                    let opened = contained(|| Assembly::new(step, values, allocator));
                    state = self.lock();
                    state.set(
                        number,
                        opened.map_or_else(|error| Stage::Done(Err(error)), Stage::Decoding),
                    );
                    self.work.notify_all();
                    number
                }
                Task::Fill(job) => {
                    let number = job.step.number;
                    drop(state);
                    let filled = job.run(config, &mut renderer);
                    state = self.lock();
                    if let Some(Stage::Decoding(assembly)) = state.stage(number) {
                        assembly.add(filled);
                    }
                    number
                }
            };
            if let Some(assembly) = state.take_complete(number) {
                drop(state);
                let finished = contained(|| assembly.finish(config, allocator));
                state = self.lock();
                let stage = match finished {
                    Ok(Finished::Batch(batch)) => Stage::Done(Ok(batch)),
                    Ok(Finished::Mixing(round)) => {
                        self.work.notify_all();
                        Stage::Decoding(round)
                    }
                    Err(error) => Stage::Done(Err(error)),
                };
                state.set(number, stage);
            }
            let State { budget, steps, busy, .. } = &mut *state;
            *busy += started.elapsed();
            if let Some(Entry { stage: Stage::Done(_), undecoded, .. }) = steps.get_mut(&number) {
                budget.undecoded = budget.undecoded.saturating_sub(mem::take(undecoded));
                self.room.notify_one();
                if number == budget.next {
                    self.wake_consumer();
                }
            }
        }
    }
}

impl<B: AsMut<[u8]>> State<B> {
    fn stage(&mut self, step: u64) -> Option<&mut Stage<B>> {
        self.steps.get_mut(&step).map(|entry| &mut entry.stage)
    }

    fn set(&mut self, step: u64, stage: Stage<B>) {
        if let Some(current) = self.stage(step) {
            *current = stage;
        }
    }

    /// A step's assembly, if its last job has ended.
    fn take_complete(&mut self, step: u64) -> Option<Assembly<B>> {
        let is_complete = |stage: &&mut Stage<B>| matches!(stage, Stage::Decoding(assembly) if assembly.is_complete());
        match mem::replace(self.stage(step).filter(is_complete)?, Stage::Busy) {
            Stage::Decoding(assembly) => Some(assembly),
            _ => None,
        }
    }

    /// Work on the earliest step that has any. Steps whose cells are still computed come last.
    fn next_task(&mut self) -> Option<Task<B>> {
        for (&number, entry) in self.steps.range_mut(self.budget.decodable()) {
            match &mut entry.stage {
                Stage::Decoding(assembly) => {
                    if let Some(job) = assembly.take_job() {
                        return Some(Task::Fill(job));
                    }
                }
                Stage::Read(read) => {
                    if !self.budget.admits_decode(number, read.decoded_bytes()) {
                        break;
                    }
                    entry.decoded = read.decoded_bytes();
                    self.budget.take(0, entry.decoded);
                    if let Stage::Read(read) = mem::replace(&mut entry.stage, Stage::Busy) {
                        return Some(Task::Open(number, read));
                    }
                }
                Stage::Busy | Stage::Done(_) => {}
            }
        }
        self.turns.pop(&mut self.budget).map(Task::Compute)
    }
}
