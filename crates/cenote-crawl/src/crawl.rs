//! Runs the downloads of a table's rows, and tells the writer how each has ended.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    num::NonZero,
    sync::Arc,
    time::{Duration, Instant},
};

use cenote_format::{
    Column, Context, Error, ErrorKind, Kind, Media, Result, Setting, Value, suggest,
};
use cenote_interop::engine::{Event, Place, Row, UrlOptions, panicked, spawn};
use cenote_store::secrets::mask_url;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    task::JoinSet,
};
use url::{Position, Url};

use crate::{
    check::check,
    failure::{Failure, Fault, Reason},
    fetch::{Answer, Body, Fetcher},
    hosts::{Hosts, Turn},
};

/// The rows that may wait for their hosts, and their bytes. So far ahead of a slow host others run.
pub(crate) const WINDOW: (usize, usize) = (32_768, 64 << 20);
/// Bytes of bodies between their download and the transaction. One larger body passes alone.
const BUDGET: u64 = 128 << 20;
const MAX_REDIRECTS: u32 = 10;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// From this many waiting rows, a host's connections are kept open.
const KEEP_ALIVE_FROM: usize = 16;
/// The writer has no timer of its own, and hears at least this often that time has passed.
const TICK: Duration = Duration::from_millis(200);

/// What the crawl tells the writer, in order.
pub(crate) enum Message {
    Column(Column),
    Metadata(String, serde_json::Value),
    Total(u64),
    Row(Box<Subject>, Result<Download, Failure>),
    Tick,
    Done(Result<()>),
}

/// A row of the table.
pub(crate) struct Subject {
    /// Its number in the table, from 0.
    pub(crate) number: u64,
    pub(crate) place: Place,
    /// As it is stored, with any credential masked.
    pub(crate) url: Option<String>,
    pub(crate) had_credentials: bool,
    pub(crate) row: Row,
}

/// Media, with their share of the budget.
pub(crate) struct Download(pub(crate) Media, pub(crate) OwnedSemaphorePermit);

struct Task {
    subject: Box<Subject>,
    /// Where its next request goes.
    url: Url,
    size: usize,
    failures: u32,
    redirects: u32,
}

enum Step {
    Done(Download),
    Redirect(Url),
}

/// What all requests share.
struct Tools {
    fetcher: Fetcher,
    options: UrlOptions,
    budget: Arc<Semaphore>,
    cores: Semaphore,
}

impl Tools {
    async fn step(self: Arc<Self>, url: &Url, keep_alive: bool) -> Result<Step, Fault> {
        match self.fetcher.get(url, keep_alive).await? {
            Answer::Redirect(target) => Ok(Step::Redirect(target)),
            Answer::Body(body) => self.check(body).await.map(Step::Done),
        }
    }

    async fn check(self: Arc<Self>, body: Body) -> Result<Download, Fault> {
        let broken = || Fault::Here(panicked());
        let share = self.budget.clone().acquire_many_owned(body.len().min(BUDGET) as u32).await;
        let (share, bytes) = (share.map_err(|_| broken())?, body.into_bytes().await?);
        let (_core, tools) = (self.cores.acquire().await, self.clone());
        let media = tokio::task::spawn_blocking(move || check(bytes, &tools.options)).await;
        // One file must not stop the job at each resume.
        let gave_up = |_| Failure::new(Reason::Undecodable, "its decoder gave up");
        Ok(Download(media.map_err(gave_up)??, share))
    }
}

struct Crawl<N: Iterator> {
    tools: Arc<Tools>,
    out: mpsc::Sender<Message>,
    /// The numbers of the rows that are still to come.
    numbers: std::iter::Peekable<N>,
    /// The rows of the table so far, with those that are not to be done.
    seen: u64,
    /// By slot.
    columns: Vec<Column>,
    hosts: Hosts<Task>,
    /// Rows between two tries, by the time of the next.
    resting: BTreeMap<(Instant, u64), Task>,
    running: JoinSet<(Arc<str>, Task, Result<Step, Fault>)>,
    /// The rows in those three, and their bytes.
    open: (usize, usize),
}

/// Starts downloading the rows of `events`, which have these numbers. It ends soon after the
/// messages are dropped.
pub(crate) fn start(
    events: mpsc::Receiver<Event>,
    numbers: impl Iterator<Item = u64> + Send + 'static,
    options: UrlOptions,
) -> Result<mpsc::Receiver<Message>> {
    let (out, messages) = mpsc::channel(1024);
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    // A look-up holds its thread even after its request has timed out.
    builder.max_blocking_threads(2 * options.connections + cores).thread_name("cenote-urls");
    let hosts = Hosts::new(options.host_connections, 2 * options.timeout);
    let (budget, cores) = (Arc::new(Semaphore::new(BUDGET as usize)), Semaphore::new(cores));
    let tools = Arc::new(Tools { fetcher: Fetcher::new(&options)?, options, budget, cores });
    let (columns, resting, running, open) = Default::default();
    let numbers = numbers.peekable();
    let mut crawl = Crawl { tools, out, numbers, seen: 0, columns, hosts, resting, running, open };
    spawn(move || {
        let result = builder.enable_all().build().within(|| "cannot start threads");
        let result = result.and_then(|runtime| {
            let result = runtime.block_on(crawl.run(events));
            runtime.shutdown_background();
            result
        });
        // If nobody listens, the writer has its own error.
        _ = crawl.out.blocking_send(Message::Done(result));
    })?;
    Ok(messages)
}

impl<N: Iterator<Item = u64>> Crawl<N> {
    async fn run(&mut self, mut events: mpsc::Receiver<Event>) -> Result<()> {
        let (mut is_reading, mut ticks) = (true, tokio::time::interval(TICK));
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            self.dispatch().await?;
            is_reading &= self.numbers.peek().is_some();
            if !is_reading && self.open.0 == 0 {
                return Ok(());
            }
            let has_room = self.open.0 < WINDOW.0 && self.open.1 < WINDOW.1;
            tokio::select! {
                event = events.recv(), if is_reading && has_room => {
                    is_reading = self.take(event.ok_or_else(panicked)?).await?;
                }
                Some(ended) = self.running.join_next() => {
                    let (host, task, step) = ended.map_err(|_| panicked())?;
                    self.end(host, task, step).await?;
                }
                _ = ticks.tick() => self.tell(Message::Tick).await?,
            }
        }
    }

    async fn tell(&mut self, message: Message) -> Result<()> {
        self.out.send(message).await.map_err(|_| Error::unavailable("the import has stopped"))
    }

    /// Takes one event, and says whether more will come.
    async fn take(&mut self, event: Event) -> Result<bool> {
        match event {
            Event::Column(column) => {
                self.columns.push(column.clone());
                self.tell(Message::Column(column)).await?;
            }
            Event::Metadata(key, value) => self.tell(Message::Metadata(key, value)).await?,
            Event::Total(rows) => self.tell(Message::Total(rows)).await?,
            Event::Rows(parts, _share) => {
                for part in parts.await.map_err(|_| panicked())? {
                    // Rows that are left out would change the numbers of all after them.
                    let batch = part.map_err(|(place, error)| place.locate(error))?;
                    self.check_column()?;
                    let first = self.seen;
                    self.seen += batch.len() as u64;
                    while let Some(number) = self.numbers.next_if(|number| *number < self.seen) {
                        let at = (number - first) as usize;
                        self.admit(number, batch.place(at), batch.row(at)).await?;
                    }
                }
            }
            Event::Done(result) => {
                return result.and_then(|()| self.check_column()).map(|()| false);
            }
        }
        Ok(true)
    }

    fn is_urls(&self, column: &Column) -> bool {
        Some(column.name()) == self.tools.options.column.as_deref()
    }

    fn check_column(&self) -> Result<()> {
        let name = self.tools.options.column.as_deref().unwrap_or_default();
        let fault = match self.columns.iter().rfind(|column| self.is_urls(column)) {
            Some(column) if column.kind() == Kind::Text && column.nesting() == 0 => return Ok(()),
            Some(column) => format!("column {name:?} is {}, and not text", column.type_name()),
            None => {
                let nearest = suggest(name, self.columns.iter().map(Column::name));
                format!("the table has no column {name:?}{nearest}")
            }
        };
        Err(Error::invalid("").and_setting(Setting::new("urls")).and_text(format!(": {fault}")))
    }

    async fn admit(&mut self, number: u64, place: Place, row: Result<Row>) -> Result<()> {
        let mut subject =
            Box::new(Subject { number, place, url: None, had_credentials: false, row: Row::new() });
        let url = match row {
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                return Err(error.within(subject.place));
            }
            Err(error) => Err(Failure::new(Reason::BadRow, error)),
            Ok(row) => {
                subject.row = row;
                self.take_url(&mut subject)
            }
        };
        let url = match url {
            Ok(url) => url,
            Err(failure) => return self.tell(Message::Row(subject, Err(failure))).await,
        };
        let cells = subject.row.cells.iter().map(|(_, value)| value.size() + size_of::<Value>());
        let size = cells.sum::<usize>() + 2 * url.as_str().len();
        self.open = (self.open.0 + 1, self.open.1 + size);
        self.queue(Task { subject, url, size, failures: 0, redirects: 0 }, false);
        Ok(())
    }

    /// The URL to ask for. The row keeps it without its credentials, which every reader of the
    /// dataset would see.
    fn take_url(&self, subject: &mut Subject) -> Result<Url, Failure> {
        let missing = || Failure::new(Reason::BadUrl, "the row has no URL");
        let mut cells = subject.row.cells.iter_mut();
        let (_, cell) =
            cells.find(|(slot, _)| self.is_urls(&self.columns[slot.index])).ok_or_else(missing)?;
        let text = cell.as_str().ok_or_else(missing)?;
        let url = self.tools.fetcher.rule.url(text, None);
        if let Cow::Owned(masked) = mask_url(text) {
            *cell = masked.into();
            subject.had_credentials = true;
        }
        subject.url = cell.as_str().map(str::to_owned);
        url
    }

    fn queue(&mut self, task: Task, goes_first: bool) {
        self.hosts.push(
            task.url[Position::BeforeHost..Position::AfterPort].into(),
            task,
            goes_first,
        );
    }

    /// Starts all requests that may start now.
    async fn dispatch(&mut self) -> Result<()> {
        let now = Instant::now();
        while let Some(rested) = self.resting.first_entry().filter(|first| first.key().0 <= now) {
            let task = rested.remove();
            self.queue(task, true);
        }
        while self.running.len() < self.tools.options.connections {
            match self.hosts.next(now) {
                None => break,
                Some(Turn::Fail(task, failure)) => self.close(task, Err(failure)).await?,
                Some(Turn::Ask(host, task, waiting)) => {
                    let tools = self.tools.clone();
                    self.running.spawn(async move {
                        let step = tools.step(&task.url, waiting >= KEEP_ALIVE_FROM).await;
                        (host, task, step)
                    });
                }
            }
        }
        Ok(())
    }

    async fn end(
        &mut self,
        host: Arc<str>,
        mut task: Task,
        step: Result<Step, Fault>,
    ) -> Result<()> {
        let step = match step {
            Ok(step) => Ok(step),
            Err(Fault::Row(failure)) => Err(failure),
            Err(Fault::Here(error)) => return Err(error),
        };
        let now = Instant::now();
        self.hosts.end(host, step.as_ref().err(), now);
        match step {
            Ok(Step::Done(download)) => self.close(task, Ok(download)).await?,
            Ok(Step::Redirect(_)) if task.redirects == MAX_REDIRECTS => {
                let detail = format!("it redirects more than {MAX_REDIRECTS} times");
                self.close(task, Err(Failure::new(Reason::Redirects, detail))).await?;
            }
            // It waits its turn at the new host, whose limit holds for it too.
            Ok(Step::Redirect(url)) => {
                self.queue(Task { url, redirects: task.redirects + 1, ..task }, true);
            }
            Err(failure)
                if failure.reason.may_pass() && task.failures < self.tools.options.retries =>
            {
                let backoff = FIRST_BACKOFF * (1 << task.failures.min(6));
                let time = now + backoff.mul_f64(rand::random_range(0.5..1.5));
                task.failures += 1;
                self.resting.insert((time, task.subject.number), task);
            }
            Err(failure) => self.close(task, Err(failure)).await?,
        }
        Ok(())
    }

    async fn close(&mut self, task: Task, outcome: Result<Download, Failure>) -> Result<()> {
        self.open = (self.open.0 - 1, self.open.1 - task.size);
        self.tell(Message::Row(task.subject, outcome)).await
    }
}
