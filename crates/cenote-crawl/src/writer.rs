//! Writes downloaded rows and failures, and commits them with their progress at checkpoints.

use std::time::Instant;

use cenote_format::{Cells, Column, Error, ErrorKind, Media, Result, Setting};
use cenote_interop::{
    Format, ImportReport, UrlReport,
    engine::{
        Binding, Destination, JobOptions, ROW_ID, Row, Slot, Warnings, add_metadata, panicked,
    },
};
use cenote_version::Dataset;
use serde_json::json;
use tokio::sync::mpsc::Receiver;

use crate::{
    crawl::{Download, Message, Subject, WINDOW},
    failure::{Failure, Reason},
    failures::{Failures, check_alone},
    job::{self, Job, PREFIX, Progress},
};

pub(crate) struct Writer {
    dataset: Dataset,
    job: Job,
    source: String,
    options: JobOptions,
    /// The table's columns by slot, as the dataset names them.
    columns: Vec<Column>,
    metadata: Vec<(String, serde_json::Value)>,
    /// What has been written since the last checkpoint.
    batch: Option<Batch>,
    committed: Progress,
    progress: Progress,
    failures: Failures,
    /// The places of the rows that had failed and are tried again, in order.
    retried: Vec<u64>,
    /// Failures since a server last answered. An outage must not pass for a run of dead links.
    doubtful: Vec<(Box<Subject>, Failure)>,
    /// Those of them that were not failed with their host.
    tried: u64,
    /// Failures of this run that another try might mend.
    unanswered: u64,
    total: Option<u64>,
    warnings: Warnings,
    report: ImportReport,
    outcome: UrlReport,
}

struct Batch {
    destination: Destination,
    /// By slot. They are made anew for each batch, since other shares add classes too.
    bindings: Vec<Binding>,
    started: Instant,
}

impl Writer {
    pub(crate) async fn new(
        dataset: Dataset,
        job: Job,
        (source, format): (&str, Format),
        options: JobOptions,
    ) -> Result<Self> {
        let progress = job::item::<Progress>(dataset.snapshot().schema(), &job.share_key())?;
        let progress = progress.unwrap_or_default();
        let mut outcome = UrlReport::default();
        outcome.job.clone_from(&job.name);
        let mut writer = Self {
            failures: Failures::of(&dataset).await?,
            dataset,
            job,
            source: source.to_owned(),
            options,
            columns: Vec::new(),
            metadata: Vec::new(),
            batch: None,
            committed: progress.clone(),
            progress,
            retried: Vec::new(),
            doubtful: Vec::new(),
            tried: 0,
            unanswered: 0,
            total: None,
            warnings: Warnings::default(),
            report: ImportReport::new(format),
            outcome,
        };
        if !writer.options.dry_run {
            writer.settle_failures().await?;
        }
        if writer.options.urls.retry_failed {
            writer.reopen_failures().await?;
        }
        writer.outcome.rows_before = writer.progress.done();
        Ok(writer)
    }

    /// Commits the listed failures as not done, so that a run which is killed resumes with them.
    async fn reopen_failures(&mut self) -> Result<()> {
        let end = self.end();
        self.retried = self.failures.places(&self.job).await?;
        self.retried.retain(|place| *place < end);
        self.retried.iter().for_each(|place| self.progress.reopen(*place));
        if self.retried.is_empty() || self.options.dry_run {
            return Ok(());
        }
        self.batch = Some(self.begin().await?);
        self.checkpoint().await?;
        self.settle_failures().await
    }

    /// The place at which the limit stops this share.
    fn end(&self) -> u64 {
        self.job.rows_among(self.options.limit.unwrap_or(u64::MAX))
    }

    fn is_retried(&self, subject: &Subject) -> bool {
        self.retried.binary_search(&self.job.rows_among(subject.number)).is_ok()
    }

    /// The numbers in the table of the rows that this run is to do.
    pub(crate) fn rows_left(&self) -> impl Iterator<Item = u64> + Send + use<> {
        let (index, count) = self.job.share;
        let end = self.end();
        self.progress.left().take_while(move |at| *at < end).map(move |at| at * count + index)
    }

    pub(crate) async fn run(&mut self, messages: Receiver<Message>) -> Result<ImportReport> {
        let stopped = match self.take_all(messages).await {
            Ok(stopped) => stopped,
            Err(error) => {
                if let Some(batch) = self.batch.take() {
                    batch.destination.roll_back().await;
                }
                return Err(error);
            }
        };
        self.checkpoint().await?;
        stopped.map_or(Ok(()), Err)?;
        if self.progress.failed > 0 && !self.options.dry_run {
            self.outcome.failures = Some(self.failures.location().to_owned());
        }
        let mut report = self.report.clone();
        report.warnings = self.warnings.lines();
        report.urls = Some(self.outcome.clone());
        if self.unanswered > 0 {
            report.warnings.push(format!(
                "{} of the failures may pass, as time-outs do; {} tries them again",
                self.unanswered,
                (self.options.spelling.0)(&Setting::new("retry_failed"))
            ));
        }
        Ok(report)
    }

    /// Takes messages to the end, or to an error after which the rows so far are still good.
    async fn take_all(&mut self, mut messages: Receiver<Message>) -> Result<Option<Error>> {
        let limit = self.options.urls.give_up_after;
        loop {
            match messages.recv().await.ok_or_else(panicked)? {
                Message::Column(column) => self.declare(column)?,
                Message::Metadata(key, _) if key.starts_with(PREFIX) => {}
                Message::Metadata(key, value) => self.metadata.push((key, value)),
                Message::Total(rows) => {
                    let rows = rows.min(self.options.limit.unwrap_or(rows));
                    self.total = Some(self.job.rows_among(rows));
                }
                // It was a failure before, so an outage loses nothing by listing it again.
                Message::Row(subject, Err(failure)) if self.is_retried(&subject) => {
                    self.write(*subject, Err(failure)).await?;
                }
                Message::Row(mut subject, Err(failure))
                    if !failure.reason.is_answer() && limit > 0 =>
                {
                    subject.row = Row::new();
                    self.tried += u64::from(failure.reason != Reason::HostDown);
                    self.doubtful.push((subject, failure));
                    // A host that goes down takes up to a window of rows with it at once.
                    if self.tried >= limit
                        || self.doubtful.len() as u64 >= limit.saturating_add(WINDOW.0 as u64)
                    {
                        return Ok(self.gave_up());
                    }
                }
                Message::Row(subject, outcome) => {
                    self.list_doubtful().await?;
                    self.write(*subject, outcome).await?;
                }
                Message::Tick => self.tell(),
                Message::Done(Err(error)) => return Ok(Some(error)),
                Message::Done(Ok(())) => {
                    let is_alone = !self.doubtful.is_empty() && self.progress.done() == 0;
                    if is_alone || self.doubtful.len() as u64 >= limit.max(1) {
                        return Ok(self.gave_up());
                    }
                    self.list_doubtful().await?;
                    self.tell();
                    return Ok(None);
                }
            }
            if self
                .batch
                .as_ref()
                .is_some_and(|own| own.started.elapsed() >= self.options.urls.checkpoint)
            {
                self.checkpoint().await?;
            }
        }
    }

    fn tell(&self) {
        self.options.tell(self.progress.done(), self.report.bytes, self.total);
    }

    fn gave_up(&self) -> Option<Error> {
        let (subject, failure) = self.doubtful.first()?;
        let is_mistake =
            matches!(failure.reason, Reason::BadRow | Reason::BadUrl | Reason::Address);
        let kind = if is_mistake { ErrorKind::InvalidInput } else { ErrorKind::Unavailable };
        let (rows, place) = (self.doubtful.len(), &subject.place);
        let cause = format!(
            "no server gave a final answer for the last {rows} rows ({place}: {failure}); "
        );
        let mut error = Error::new(kind, cause);
        let mut variables = ["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"].into_iter();
        if failure.reason == Reason::Address {
            error = error
                .and_setting(Setting::new("allow_address"))
                .and_text(" or ")
                .and_setting(Setting::new("allow_private"))
                .and_text(" allows it; ");
        } else if self.options.urls.proxy().is_none()
            && failure.reason.may_pass()
            && let Some(name) = variables.find(|name| std::env::var_os(name).is_some())
        {
            error = error
                .and_text(format!("{name} is not used, but "))
                .and_setting(Setting::new("proxy"))
                .and_text(" is; ");
        }
        let error = error.and_text("run it again to go on with them, or give ");
        Some(
            error
                .and_setting(Setting::new("give_up_after").set_to(0))
                .and_text(" to list them as failures"),
        )
    }

    fn declare(&mut self, mut column: Column) -> Result<()> {
        let media = self.options.urls.media_name();
        if column.name() == media && self.options.urls.column.as_ref() == Some(&media) {
            column = column.with_name(format!("{media}_url"));
        } else if column.name() == media {
            return Err(Error::invalid(format!(
                "the table has a column {media:?} too; give the downloads another name with "
            ))
            .and_setting(Setting::new("into")));
        }
        if column.name() == ROW_ID {
            self.warnings.add("the column _id was left out, since the dataset gives its own ids");
        }
        for name in [&media, column.name()] {
            if !self.report.columns.iter().any(|own| own == name) {
                self.report.columns.push(name.to_owned());
            }
        }
        self.columns.push(column);
        Ok(())
    }

    /// A batch with no rows and no bindings.
    async fn begin(&self) -> Result<Batch> {
        let (index, count) = self.job.share;
        let message = self.options.message.clone().unwrap_or_else(|| match count {
            1 => format!("Import {}", self.source),
            _ => format!("Import {}, share {index}/{count}", self.source),
        });
        check_alone(&self.dataset, &self.job, &self.committed)?;
        let mut destination =
            Destination::open(&self.dataset, message, self.options.dry_run).await?;
        Binding::new(
            Column::new(self.options.urls.media_name(), self.options.urls.kind()),
            self.report.format,
            &mut destination,
        )?;
        Ok(Batch { destination, bindings: Vec::new(), started: Instant::now() })
    }

    /// Gives a batch the columns that it lacks.
    fn bind(&self, Batch { destination, bindings, .. }: &mut Batch) -> Result<()> {
        for column in self.columns[bindings.len()..].iter().cloned() {
            bindings.push(match column.name() {
                ROW_ID => Binding::unwritten(column),
                _ => Binding::new(column, self.report.format, destination)?,
            });
        }
        Ok(())
    }

    /// Commits the job and its columns, unless another share comes first. So the dataset exists
    /// before its folder of failures does, and shares that disagree stop before they add a row.
    async fn start(&mut self) -> Result<()> {
        while !self.options.dry_run && !self.job.has_started(self.dataset.snapshot().schema())? {
            let (mut batch, base) = (self.begin().await?, self.dataset.commit());
            self.bind(&mut batch)?;
            batch.destination.metadata_mut(None)?.insert(self.job.key(), self.job.settings.clone());
            if let Destination::Live(transaction, _) = &mut batch.destination {
                transaction.set_message(format!("Start importing {}", self.source));
                transaction.record_import(&self.source, Some(self.report.format.name()))?;
            }
            match batch.destination.commit().await {
                Err(error)
                    if error.kind() == ErrorKind::Conflict && self.dataset.commit() != base => {}
                result => _ = result?,
            }
        }
        Ok(())
    }

    async fn list_doubtful(&mut self) -> Result<()> {
        self.tried = 0;
        for (subject, failure) in std::mem::take(&mut self.doubtful) {
            self.write(*subject, Err(failure)).await?;
        }
        Ok(())
    }

    async fn write(
        &mut self,
        mut subject: Subject,
        outcome: Result<Download, Failure>,
    ) -> Result<()> {
        let mut batch = match self.batch.take() {
            Some(batch) => batch,
            None => {
                self.start().await?;
                self.begin().await?
            }
        };
        self.bind(&mut batch)?;
        let (batch, row) = (self.batch.insert(batch), std::mem::take(&mut subject.row));
        if subject.had_credentials {
            let masked = "a URL's password, signature or token is stored as ***";
            self.warnings.add_at(masked, &subject.place);
        }
        let failure = match outcome {
            Err(failure) => Some(failure),
            Ok(Download(media, _share)) => {
                row.warnings.iter().for_each(|text| self.warnings.add_at(text, &subject.place));
                match batch.append(row, &self.options.urls.media_name(), media).await {
                    Ok(bytes) => {
                        self.report.rows_added += 1;
                        self.report.bytes += bytes;
                        None
                    }
                    Err(error) if error.kind() == ErrorKind::InvalidInput => {
                        Some(Failure::new(Reason::BadRow, error))
                    }
                    Err(error) => return Err(error),
                }
            }
        };
        if let Some(failure) = failure {
            *self.outcome.reasons.entry(failure.reason.name().to_owned()).or_default() += 1;
            self.outcome.failed += 1;
            self.unanswered +=
                u64::from(failure.reason.may_pass() || failure.reason == Reason::HostDown);
            self.progress.failed += 1;
            if !self.options.dry_run {
                self.failures.add(&self.job, &subject, failure).await?;
            }
        }
        self.progress.mark(self.job.rows_among(subject.number));
        Ok(())
    }

    async fn checkpoint(&mut self) -> Result<()> {
        let batch = self.batch.take().filter(|_| !self.options.dry_run);
        let Some(Batch { mut destination, .. }) = batch else { return Ok(()) };
        self.progress.failures = self.failures.stage().await?;
        self.progress.nonce = rand::random();
        for (key, value) in std::mem::take(&mut self.metadata) {
            add_metadata(&mut destination, None, &key, &value)?;
        }
        destination.metadata_mut(None)?.insert(self.job.share_key(), json!(self.progress));
        match destination.commit().await {
            Ok(commit) => self.report.commit = commit,
            Err(error) if error.kind() == ErrorKind::Conflict => {
                return check_alone(&self.dataset, &self.job, &self.committed).and(Err(error));
            }
            Err(error) => return Err(error),
        }
        self.committed = self.progress.clone();
        if self.committed.failures.is_some() { self.settle_failures().await } else { Ok(()) }
    }

    async fn settle_failures(&mut self) -> Result<()> {
        if !self.failures.settle(&self.dataset, &self.job, &self.committed).await? {
            let location = self.failures.location();
            self.warnings.add(&format!("{location} lacks failures of earlier runs"));
        }
        Ok(())
    }
}

impl Batch {
    /// Adds a row, and gives its bytes.
    async fn append(&mut self, row: Row, name: &str, media: Media) -> Result<u64> {
        let mut converted = Vec::new();
        for (slot, value) in row.cells {
            let cells =
                self.bindings[slot.index].convert(vec![value].into(), &mut self.destination)?;
            converted.push((slot, cells));
        }
        let named = |(slot, cells): (Slot, _)| (self.bindings[slot.index].declared.name(), cells);
        let mut columns: Vec<_> = converted.into_iter().map(named).collect();
        columns.retain(|(name, _)| *name != ROW_ID);
        columns.push((name, Cells::from_iter([media])));
        self.destination.append(self.destination.admit(1, &columns)?).await?;
        Ok(columns.iter().map(|(_, cells)| cells.size()).sum())
    }
}
