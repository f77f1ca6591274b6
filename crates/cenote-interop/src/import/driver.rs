//! Writes any importer's columns and rows to the dataset.

use std::ops::Range;

use cenote_format::{Cells, Column, Error, ErrorKind, Result, Setting};
use cenote_version::Dataset;
use tokio::sync::mpsc::Receiver;

use super::{
    Batch, Input, Place,
    binding::{Binding, add_metadata},
    destination::Destination,
    keys::{self, Keys, ROW_ID},
    sink::Event,
    tally::Tally,
};
use crate::{
    Format, ImportOptions, ImportReport, OnError, Progress, Skipped, thread, warnings::Warnings,
};

const MAX_SKIPPED: usize = 100_000;

pub(crate) struct Driver {
    destination: Destination,
    options: ImportOptions,
    is_remote: bool,
    keys: Option<Keys>,
    /// By slot.
    bindings: Vec<Binding>,
    tally: Tally,
    warnings: Warnings,
    progress: Progress,
    first_skipped: Option<Error>,
    report: ImportReport,
}

impl Driver {
    /// Starts the transaction for a source of this name.
    pub(crate) async fn new(
        dataset: &Dataset,
        name: &str,
        format: Format,
        input: &Input,
    ) -> Result<Self> {
        let options = input.options.clone();
        let message = options.message.clone().unwrap_or_else(|| format!("Import {name}"));
        let mut destination = Destination::open(dataset, message, options.dry_run).await?;
        if options.overwrite {
            destination.clear().await?;
        }
        if let Destination::Live(transaction, _) = &mut destination {
            for source in [name].into_iter().chain(options.annotations.as_deref()) {
                transaction.record_import(source, Some(format.name()))?;
            }
        }
        let mut keys = None;
        if let Some(key) = &options.key {
            keys = Some(read_keys(key, dataset, &mut destination).await?);
        }
        let is_remote = input.is_remote();
        let report = ImportReport::new(format);
        let (tally, warnings, progress) = Default::default();
        let bindings = Vec::new();
        Ok(Self {
            destination,
            options,
            is_remote,
            keys,
            bindings,
            tally,
            warnings,
            progress,
            first_skipped: None,
            report,
        })
    }

    /// Takes events until the importer is done, the limit is reached or something fails.
    pub(crate) async fn run(&mut self, events: Receiver<Event>) -> Result<()> {
        self.take_events(events).await?;
        let skipped = self.report.rows_skipped;
        if let Some(first) = self.first_skipped.take().filter(|_| skipped == self.progress.rows) {
            return Err(first.within(format_args!(
                "every row or file was skipped, {skipped} in all, so nothing was imported; the first"
            )));
        }
        self.destination.settle(true).await
    }

    async fn take_events(&mut self, mut events: Receiver<Event>) -> Result<()> {
        loop {
            match events.recv().await.ok_or_else(thread::panicked)? {
                Event::Column(column) => self.declare(column)?,
                Event::Metadata(key, value) => {
                    add_metadata(&mut self.destination, None, &key, &value)?;
                }
                Event::Total(rows) => {
                    self.progress.total_rows = Some(rows.min(self.options.limit.unwrap_or(rows)));
                    self.options.observer.tell(self.progress);
                }
                Event::Rows(parts, _share) => {
                    for part in parts.await.map_err(|_| thread::panicked())? {
                        match part {
                            _ if self.room() == 0 => break,
                            Ok(batch) => self.take(&batch).await?,
                            Err((place, error)) => self.refuse(&place, error)?,
                        }
                    }
                    self.destination.settle(false).await?;
                    self.options.observer.tell(self.progress);
                    if self.room() == 0 {
                        return Ok(());
                    }
                }
                Event::Done(result) => return result,
            }
        }
    }

    /// How many more rows may be written.
    fn room(&self) -> usize {
        let written = self.progress.rows - self.report.rows_skipped;
        self.options.limit.map_or(usize::MAX, |limit| (limit - written) as usize)
    }

    fn declare(&mut self, column: Column) -> Result<()> {
        let name = column.name().to_owned();
        let binding = if self.keys.as_ref().is_some_and(|keys| keys.name() == name) {
            keys::check(&column)?;
            Binding::unwritten(column)
        } else if name == ROW_ID {
            self.warnings.add("the column _id was left out, since the dataset gives its own ids");
            Binding::unwritten(column)
        } else {
            Binding::new(column, self.report.format, &mut self.destination)?
        };
        self.tally.declare(&binding);
        self.bindings.push(binding);
        if !self.report.columns.contains(&name) {
            self.report.columns.push(name);
        }
        Ok(())
    }

    /// Writes a batch's good rows, and refuses its bad ones, in their order.
    async fn take(&mut self, batch: &Batch) -> Result<()> {
        // Rows are written all or none. To find a bad one, their number is halved at each refusal.
        // It doubles again at each success, so that many bad rows cost no more than a few passes.
        let (mut start, mut step) = (0, batch.len());
        while start < batch.len() && self.room() > 0 {
            let end = match batch.next_failure(start) {
                Some((row, error)) if row == start => {
                    self.refuse(&batch.place(row), error.clone())?;
                    start += 1;
                    continue;
                }
                Some((row, _)) => row,
                None => batch.len(),
            };
            let rows = start..end.min(start + step.min(self.room()));
            self.check_can_write(batch, rows.clone())?;
            match self.write(batch, rows.clone()).await {
                Ok(()) => (start, step) = (rows.end, batch.len().min(2 * step)),
                Err(error) if error.kind() != ErrorKind::InvalidInput => return Err(error),
                Err(_) if rows.len() > 1 => step = rows.len() / 2,
                Err(error) => {
                    self.refuse(&batch.place(start), error)?;
                    start += 1;
                }
            }
        }
        Ok(())
    }

    /// Skips a bad row or file, or ends the import.
    fn refuse(&mut self, place: &Place, error: Error) -> Result<()> {
        // An outage must not pass for a run of bad files.
        if self.is_remote && error.kind() == ErrorKind::Unavailable {
            return Err(place.locate(error));
        }
        if self.options.on_error == OnError::Fail {
            let skip = Setting::new("on_error").set_to("skip");
            return Err(
                place.locate(error.and_text(" (").and_setting(skip).and_text(" leaves it out)"))
            );
        }
        self.progress.rows += 1;
        self.report.rows_skipped += 1;
        if self.report.skipped.len() < MAX_SKIPPED {
            let cause = error.message_with(self.options.spelling.0);
            self.report.skipped.push(Skipped { place: place.to_string(), cause });
        }
        self.first_skipped.get_or_insert_with(|| place.locate(error));
        Ok(())
    }

    /// Finds the faults that are not those of one row.
    fn check_can_write(&self, batch: &Batch, rows: Range<usize>) -> Result<()> {
        let names = || self.report.columns.iter().map(String::as_str);
        if let Some(key) = self.keys.as_ref().map(Keys::name)
            && !names().any(|name| name == key)
        {
            let nearest = cenote_format::suggest(key, names());
            let cause = format!(": the source has no column {key:?}{nearest}");
            return Err(Error::invalid("").and_setting(Setting::new("on")).and_text(cause));
        }
        for at in rows.filter(|_| self.options.link) {
            if batch.row(at)?.cells.iter().any(|(_, value)| value.as_media().is_some()) {
                let cause =
                    "its media are not files of their own, so they cannot be linked; leave out ";
                let error = Error::unsupported(cause).and_setting(Setting::new("link"));
                return Err(batch.place(at).locate(error));
            }
        }
        Ok(())
    }

    /// Writes some rows of a batch, or none of them.
    async fn write(&mut self, batch: &Batch, rows: Range<usize>) -> Result<()> {
        let mut converted = Vec::new();
        for (slot, cells) in batch.columns(rows.clone()) {
            converted
                .push((slot, self.bindings[slot.index].convert(cells, &mut self.destination)?));
        }
        let mut key_cells = Cells::nulls(rows.len());
        let mut columns = Vec::with_capacity(converted.len());
        for (slot, cells) in converted {
            let name = self.bindings[slot.index].declared.name();
            if self.keys.as_ref().is_some_and(|keys| keys.name() == name) {
                key_cells = cells;
            } else if name != ROW_ID {
                columns.push((name, cells));
            }
        }
        let admitted = self.destination.admit(rows.len(), &columns)?;
        if let Some(keys) = &mut self.keys {
            let (ids, sources) = keys.claim(key_cells)?;
            for shared in sources.chunk_by(|a, b| a == b).filter(|rows| rows.len() > 1) {
                let place = batch.place(rows.start + shared[0]);
                self.warnings.add_at("several rows have one key, and all were updated", place);
            }
            for (name, cells) in &columns {
                // Part of a batch is copied, or it would keep all of that in memory.
                let is_whole = ids.len() == batch.len() && rows.len() == batch.len();
                let cells = if is_whole { cells.clone() } else { cells.take(&sources) };
                self.destination.update(&ids, name, cells);
            }
            self.report.rows_updated += ids.len() as u64;
        } else {
            self.destination.append(admitted).await?;
            self.report.rows_added += rows.len() as u64;
        }
        if self.report.sample.is_empty() {
            self.report.sample = super::sample::describe(&columns, self.destination.schema())?;
        }
        self.progress.rows += rows.len() as u64;
        for (name, cells) in &columns {
            self.progress.bytes += cells.size();
            self.tally.add(name, cells, self.destination.schema())?;
        }
        for (text, rows) in batch.warnings(rows) {
            self.warnings.add_many(text, rows.len(), batch.place(rows[0]));
        }
        Ok(())
    }

    pub(crate) async fn roll_back(self) {
        self.destination.roll_back().await;
    }

    /// Commits, or stages the rows.
    pub(crate) async fn finish(mut self) -> Result<ImportReport> {
        let mut report = self.report;
        report.bytes = self.progress.bytes;
        report
            .sample
            .sort_by_cached_key(|(name, _)| report.columns.iter().position(|known| known == name));
        report.classes = self.tally.classes(self.destination.schema());
        report.splits = self.tally.splits();
        if let Some(count) = self.keys.map(|keys| keys.unmatched()).filter(|count| *count > 0) {
            let text = format!("rows of the dataset that the source has no key for: {count}");
            self.warnings.add(&text);
        }
        if self.options.stage {
            report.staged = self.destination.stage().await?;
        } else {
            report.commit = self.destination.commit().await?;
        }
        report.warnings = self.warnings.lines();
        Ok(report)
    }
}

async fn read_keys(key: &str, dataset: &Dataset, destination: &mut Destination) -> Result<Keys> {
    let Destination::Live(transaction, _) = destination else {
        return Keys::read(&dataset.snapshot(), key).await;
    };
    let keys = Keys::read(&transaction.snapshot().await?, key).await?;
    if key != ROW_ID {
        transaction.depend_on_column(key)?;
    }
    Ok(keys)
}
