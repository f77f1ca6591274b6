//! Where an importer puts its columns and rows: jobs run in parallel and come out in order.

use std::{
    fmt::Display,
    sync::{Arc, Mutex, mpsc},
};

use cenote_format::{Column, Error, Result};
use futures::executor::block_on;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc as ordered, oneshot};

use super::{Batch, Input, Place, Row, Slot};
use crate::{
    ImportReport, OnError,
    source::Ignored,
    thread::{self, lock},
    warnings::Warnings,
};

/// Bytes of rows between the importer and the transaction. One larger row passes alone.
const BUDGET: u64 = 64 << 20;
/// Small files go to a worker together, since a hop between threads costs more than reading one.
const BATCH_BYTES: u64 = 1 << 20;
/// What a row costs beyond its declared size.
const ROW_OVERHEAD: u64 = 1 << 10;
const QUEUE_LENGTH: usize = 256;

type RowJob = Box<dyn FnOnce() -> Result<Row> + Send>;
type Job = Box<dyn FnOnce() -> Vec<Part> + Send>;
type Task = (Job, oneshot::Sender<Vec<Part>>);

/// Some rows, or why an unknown number of them cannot be read.
pub(super) type Part = Result<Batch, (Place, Error)>;

/// What the importer tells the driver, in order.
pub enum Event {
    /// The column of the next slot.
    Column(Column),
    /// An item of the dataset's metadata.
    Metadata(String, serde_json::Value),
    /// How many rows will come.
    Total(u64),
    /// Rows that a worker will deliver, and their share of the budget.
    Rows(oneshot::Receiver<Vec<Part>>, OwnedSemaphorePermit),
    /// The end.
    Done(Result<()>),
}

/// What the importer noticed beside its rows.
#[derive(Default)]
pub struct Notes {
    reading: Vec<String>,
    ignored: Ignored,
    warnings: Warnings,
}

impl Notes {
    /// Moves them to a report, before its warnings.
    pub fn add_to(notes: &Mutex<Self>, report: &mut ImportReport) {
        let Self { reading, ignored, warnings } = std::mem::take(&mut *lock(notes));
        report.reading = reading;
        (report.ignored, report.ignored_examples) = (ignored.count, ignored.examples);
        report.ignored_examples.sort();
        report.warnings.splice(..0, warnings.lines());
    }
}

/// Takes an importer's columns and rows.
///
/// A call blocks while too many bytes are under way. It fails once the driver wants no more, after
/// an error or at the limit: pass that error on with `?`, and the driver drops it.
pub(crate) struct Sink {
    events: ordered::Sender<Event>,
    workers: mpsc::Sender<Task>,
    budget: Arc<Semaphore>,
    notes: Arc<Mutex<Notes>>,
    /// Single rows that will go to a worker together.
    waiting: Vec<(Place, RowJob)>,
    waiting_bytes: u64,
    columns: usize,
    is_remote: bool,
    /// Rows that can still be used, where that is known without waiting for the workers.
    room: Option<u64>,
}

impl Sink {
    /// Declares a column, at any time before the first row that has it.
    ///
    /// The driver matches it to the dataset's by name, or adds it. Declaring a name again, say for
    /// each file, checks that the types agree and gives a slot with that declaration's classes.
    pub(crate) fn column(&mut self, column: Column) -> Result<Slot> {
        let slot = Slot { index: self.columns, kind: column.kind() };
        self.columns += 1;
        self.send(Event::Column(column)).map(|()| slot)
    }

    /// Sets an item of the dataset's metadata, unless it has one of that name.
    pub(crate) fn metadata(&mut self, key: &str, value: serde_json::Value) -> Result<()> {
        self.send(Event::Metadata(key.to_owned(), value))
    }

    /// Says how many rows will come in all, for the progress bar.
    pub(crate) fn expect(&mut self, rows: u64) -> Result<()> {
        self.send(Event::Total(rows))
    }

    /// Adds rows that `job` will make on a worker, as columns.
    ///
    /// - `place` is that of the first row, as in `file.at("row", 4096)`. The others are numbered on
    ///   from it, unless the job calls [`Batch::set_numbers`].
    /// - `rows` is how many the batch has at least, with the bad ones: 0 if only the job can tell.
    ///   It lets a limit stop the importer early.
    /// - `size` is about the most memory that the job and its batch hold. A few megabytes keep all
    ///   cores busy.
    /// - The job marks a bad row with [`Batch::fail`]. An error of the job itself loses all its
    ///   rows, and counts as one [`reject`](Self::reject) at `place`.
    ///
    /// ```text
    /// sink.push_columns(file.at("row", first), scores.len(), size, move || {
    ///     let mut batch = Batch::new(scores.len());
    ///     if let Some(row) = scores.iter().position(|score| score.is_nan()) {
    ///         batch.fail(row, Error::invalid("it has no score").in_column("score"));
    ///     }
    ///     batch.set(score, Cells::stacked(&Tensor::vector(scores))?);
    ///     Ok(batch)
    /// })?;
    /// ```
    pub(crate) fn push_columns(
        &mut self,
        place: Place,
        rows: usize,
        size: u64,
        job: impl FnOnce() -> Result<Batch> + Send + 'static,
    ) -> Result<()> {
        let job = move || match job().and_then(Batch::inspected) {
            Ok(batch) => vec![Ok(batch.placed(place))],
            Err(error) => vec![Err((place, error))],
        };
        self.flush()?;
        self.dispatch(size, Box::new(job))?;
        self.count(rows as u64)
    }

    /// Adds a row that `job` will make on a worker, from bytes that it holds or parses. The worker
    /// makes a batch of it and its neighbours.
    ///
    /// `size` is about the most memory that the job and its row hold. An error of the job concerns
    /// this row alone, and follows `on_error`; the driver puts `place` before it.
    pub(crate) fn push(
        &mut self,
        place: Place,
        size: u64,
        job: impl FnOnce() -> Result<Row> + Send + 'static,
    ) -> Result<()> {
        self.waiting.push((place, Box::new(job)));
        self.waiting_bytes = self.waiting_bytes.saturating_add(size).saturating_add(ROW_OVERHEAD);
        self.count(1)?;
        if self.waiting_bytes >= BATCH_BYTES { self.flush() } else { Ok(()) }
    }

    /// Like [`push`](Self::push), for a job that reads from the source: requests then overlap.
    pub(crate) fn push_read(
        &mut self,
        place: Place,
        size: u64,
        job: impl FnOnce() -> Result<Row> + Send + 'static,
    ) -> Result<()> {
        self.push(place, size, job)?;
        if self.is_remote { self.flush() } else { Ok(()) }
    }

    /// Reports a row, or a whole file, that cannot be imported. It follows `on_error`.
    pub(crate) fn reject(&mut self, place: Place, error: Error) -> Result<()> {
        self.push_columns(place, 1, ROW_OVERHEAD, || Err(error))
    }

    /// Counts a file that is no data. Junk such as `.DS_Store` is counted already.
    pub(crate) fn ignore(&mut self, path: &str) {
        lock(&self.notes).ignored.add(path);
    }

    /// Adds a line to the report's account of how the source is read.
    pub(crate) fn explain(&mut self, text: String) {
        lock(&self.notes).reading.push(text);
    }

    /// Warns about the import as a whole.
    pub(crate) fn warn(&mut self, text: &str) {
        lock(&self.notes).warnings.add(text);
    }

    /// Warns about one place. The report folds equal texts, and names the first place.
    pub(crate) fn warn_at(&mut self, text: &str, place: impl Display) {
        lock(&self.notes).warnings.add_at(text, place);
    }

    fn send(&mut self, event: Event) -> Result<()> {
        self.flush()?;
        self.events.blocking_send(event).map_err(|_| stopped())
    }

    /// Stops the importer once it has given all the rows that can be used.
    fn count(&mut self, rows: u64) -> Result<()> {
        self.room = self.room.map(|room| room.saturating_sub(rows));
        if self.room == Some(0) { self.flush().and(Err(stopped())) } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let jobs = std::mem::take(&mut self.waiting);
        let size = std::mem::take(&mut self.waiting_bytes);
        self.dispatch(size, Box::new(move || run_rows(jobs)))
    }

    fn dispatch(&mut self, size: u64, job: Job) -> Result<()> {
        let share = self.budget.clone().acquire_many_owned(size.min(BUDGET) as u32);
        let share = block_on(share).map_err(|_| stopped())?;
        let (sender, receiver) = oneshot::channel();
        self.workers.send((job, sender)).map_err(|_| stopped())?;
        self.events.blocking_send(Event::Rows(receiver, share)).map_err(|_| stopped())
    }

    fn report_faults(&mut self, input: &Input) -> Result<()> {
        for source in std::iter::once(&input.source).chain(&input.annotations) {
            for path in &source.files().loops {
                self.warn_at("a link to a folder above itself was not followed", path);
            }
            for (path, error) in &source.files().faults {
                self.reject(Place::new(path.as_str()), error.clone())?;
            }
        }
        Ok(())
    }
}

fn stopped() -> Error {
    Error::unavailable("the import has stopped")
}

/// Starts an importer and its workers. They end soon after the events are dropped.
pub(crate) fn start(
    input: Input,
    importer: impl FnOnce(&Input, &mut Sink) -> Result<()> + Send + 'static,
) -> Result<(ordered::Receiver<Event>, Arc<Mutex<Notes>>)> {
    let (events, receiver) = ordered::channel(QUEUE_LENGTH);
    let (workers, tasks) = mpsc::channel();
    let tasks = Arc::new(Mutex::new(tasks));
    let is_remote = input.is_remote();
    for _ in 0..thread::workers(is_remote) {
        let tasks = tasks.clone();
        thread::spawn(move || work(&tasks))?;
    }
    let ignored = input.source.files().junk.clone();
    let notes = Arc::new(Mutex::new(Notes { ignored, ..Notes::default() }));
    let mut sink = Sink {
        events,
        workers,
        budget: Arc::new(Semaphore::new(BUDGET as usize)),
        notes: notes.clone(),
        waiting: Vec::new(),
        waiting_bytes: 0,
        columns: 0,
        is_remote,
        room: input.options.limit.filter(|_| input.options.on_error == OnError::Fail),
    };
    thread::spawn(move || {
        let result = sink.report_faults(&input).and_then(|()| importer(&input, &mut sink));
        // If nobody listens, the driver has its own error or enough rows.
        let _ = sink.send(Event::Done(result));
    })?;
    Ok((receiver, notes))
}

fn work(tasks: &Mutex<mpsc::Receiver<Task>>) {
    let next = || lock(tasks).recv().ok();
    while let Some((job, sender)) = next() {
        if !sender.is_closed() {
            let _ = sender.send(job());
        }
    }
}

/// Makes a batch of each run of rows that have the same columns.
fn run_rows(jobs: Vec<(Place, RowJob)>) -> Vec<Part> {
    let mut runs: Vec<Vec<_>> = Vec::new();
    let mut slots = Vec::new();
    for (place, job) in jobs {
        let row = job();
        let unlike = row.as_ref().ok().filter(|row| !row.slots().eq(slots.iter().copied()));
        let starts_run = unlike.map(|row| slots = row.slots().collect()).is_some();
        match runs.last_mut() {
            Some(run) if !starts_run => run.push((place, row)),
            _ => runs.push(vec![(place, row)]),
        }
    }
    let part = |run: Vec<(Place, _)>| {
        let first = run[0].0.clone();
        Batch::of_rows(run).inspected().map_err(|error| (first, error))
    };
    runs.into_iter().map(part).collect()
}
