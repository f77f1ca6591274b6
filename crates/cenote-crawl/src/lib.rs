//! Imports that download the media which a table names.
//!
//! [`import`] and [`import_batches`] are those of `cenote-interop`, and heed
//! [`ImportOptions::urls`] too. Such an import commits at checkpoints, lists the rows that fail, and
//! resumes when it is called again.
//!
//! ```
//! use cenote_interop::ImportOptions;
//! use cenote_store::{Store, block_on};
//! use cenote_version::Dataset;
//!
//! block_on(async {
//!     let table = "url,caption\nno address,A cat\n";
//!     Store::open("memory://example")?.put("pairs.csv", vec![table.into()]).await?;
//!
//!     let dataset = Dataset::open_or_new("memory://example/dataset").await?;
//!     let options = ImportOptions::new().urls("url").resize(256).give_up_after(0);
//!     let report = cenote_crawl::import("memory://example/pairs.csv", &dataset, options).await?;
//!     assert_eq!(report.urls.map(|urls| urls.reasons["bad_url"]), Some(1));
//!     Ok::<(), cenote_format::Error>(())
//! })?;
//! # Ok::<(), cenote_format::Error>(())
//! ```
//!
//! ```text
//! importer ─▶ crawl: queues by host ─▶ fetch ─▶ check ─▶ writer ─▶ a commit at each checkpoint
//! ```
//!
//! The crawl has a runtime of its own, so that thousands of stalled look-ups cannot hold up the
//! store. A row is named by its place among its share's rows, which the job keeps meaningful.

mod address;
mod check;
mod crawl;
mod failure;
mod failures;
mod fetch;
mod hosts;
mod job;
mod writer;

use cenote_format::{Context, Error, Result, Setting};
use cenote_interop::{
    BatchSource, Format, ImportOptions, ImportReport,
    engine::{JobOptions, Notes, Opened, Origin},
};
use cenote_version::Dataset;

use crate::{address::Rule, job::Job, writer::Writer};

/// Adds the rows of `source` to `dataset`, as [`cenote_interop::import`] does.
///
/// With [`ImportOptions::urls`] it makes several commits, and after an error keeps those that it
/// has made.
pub async fn import(
    source: &str,
    dataset: &Dataset,
    options: ImportOptions,
) -> Result<ImportReport> {
    if !JobOptions::is_asked_for(&options) {
        return cenote_interop::import(source, dataset, options).await;
    }
    Box::pin(download(Origin::Files(source.to_owned()), dataset, options)).await
}

/// Like [`import`], for Arrow's record batches, as [`cenote_interop::import_batches`] takes them.
pub async fn import_batches(
    source: impl Into<BatchSource>,
    dataset: &Dataset,
    options: ImportOptions,
) -> Result<ImportReport> {
    if !JobOptions::is_asked_for(&options) {
        return cenote_interop::import_batches(source, dataset, options).await;
    }
    Box::pin(download(Origin::Batches(source.into()), dataset, options)).await
}

async fn download(
    origin: Origin,
    dataset: &Dataset,
    options: ImportOptions,
) -> Result<ImportReport> {
    let name = origin.name(&options)?;
    run(origin, &name, dataset, options).await.within(|| format!("cannot import {name}"))
}

async fn run(
    origin: Origin,
    name: &str,
    dataset: &Dataset,
    options: ImportOptions,
) -> Result<ImportReport> {
    let (options, of_table) = JobOptions::split(options, dataset.snapshot().schema())?;
    let urls = options.urls.clone();
    Rule::new(&urls)?;
    let table = Opened::new(origin, dataset, of_table).await?;
    let format = table.format();
    if !matches!(format, Format::Parquet | Format::Csv | Format::Jsonl | Format::Arrow) {
        let cause = format!(" reads a table in parquet, arrow, csv or jsonl, and this is {format}");
        return Err(Error::invalid("").and_setting(Setting::new("urls")).and_text(cause));
    }
    let (mut table, digest) = table.digest().await?;

    // A clone of the caller's handle may move at any time, and progress must follow our commits.
    let detached = dataset.detached();
    detached.refresh().await?;
    let mut schema = detached.snapshot().schema().clone();
    let job = Job::find(name, digest, &options, &schema)?;
    // A column of URLs with the media's name is text, whatever the dataset has under that name.
    _ = schema.remove(&urls.media_name());
    table.set_schema(schema);

    let mut writer = Writer::new(detached, job, (name, format), options).await?;
    let (events, notes) = table.start()?;
    let messages = crawl::start(events, writer.rows_left(), urls)?;
    let result = writer.run(messages).await;
    // The commits stand even if the handle cannot follow them.
    _ = dataset.refresh().await;

    let mut report = result?;
    Notes::add_to(&notes, &mut report);
    Ok(report)
}
