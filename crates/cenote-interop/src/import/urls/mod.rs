//! An import that downloads the media which a table names.
//!
//! ```text
//! importer ─▶ crawl: queues by host ─▶ fetch ─▶ check ─▶ writer ─▶ a commit at each checkpoint
//! ```
//!
//! The crawl has a runtime of its own, so that thousands of stalled look-ups cannot hold up the
//! store. A row is named by its place among its share's rows, which the [`job`] keeps meaningful.

mod address;
mod check;
mod crawl;
mod failure;
mod failures;
mod fetch;
mod hosts;
mod job;
mod options;
mod writer;

use cenote_format::{Error, Result};
use cenote_version::Dataset;

pub(super) use self::options::UrlOptions;
use self::{job::Job, writer::Writer};
use super::sink;
use crate::{Format, ImportOptions, ImportReport, thread};

pub(super) async fn run(
    source: &str,
    name: &str,
    dataset: &Dataset,
    options: ImportOptions,
) -> Result<ImportReport> {
    let urls = options.urls.checked(&options, dataset.snapshot().schema())?;
    // The columns' types must not depend on a limit, for the job may go on without it.
    let whole = ImportOptions { limit: None, ..options.clone() };
    let (mut input, support, remark) = super::open(source, dataset, whole).await?;
    let format = support.format;
    if !matches!(format, Format::Parquet | Format::Csv | Format::Jsonl) {
        let message =
            format!("--urls reads a table in parquet, csv or jsonl, and this is {format}");
        return Err(Error::invalid(message));
    }
    let table = input.clone();
    let digest = thread::run(move || job::digest(&table, support)).await?;

    // A clone of the caller's handle may move at any time, and progress must follow our commits.
    let own = dataset.detached();
    own.refresh().await?;
    let job = Job::find(name, digest, &options, &urls, own.snapshot().schema())?;
    input.schema = own.snapshot().schema().clone();
    // A column of URLs with the media's name is text, whatever the dataset has under that name.
    _ = input.schema.remove(&urls.media_name());

    let mut writer = Writer::new(own, job, (name, format), options, urls.clone()).await?;
    let (events, notes) = sink::start(support.import, input)?;
    let messages = crawl::start(events, writer.rows_left(), urls)?;
    let result = writer.run(messages).await;
    // The commits stand even if the handle cannot follow them.
    _ = dataset.refresh().await;

    let mut report = result?;
    let mut notes = std::mem::take(&mut *thread::lock(&notes));
    remark.inspect(|remark| notes.warnings.add(remark));
    (report.ignored, report.ignored_examples) = (notes.ignored.count, notes.ignored.examples);
    report.warnings.splice(..0, notes.warnings.lines());
    Ok(report)
}
