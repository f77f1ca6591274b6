//! Files to rows. One driver does all that is the same for every format.
//!
//! An importer is a plain blocking function on a thread of its own. It declares its columns to a
//! [`Sink`], then pushes jobs in an order that depends only on the files. A job makes a [`Batch`] of
//! columns, or one row:
//!
//! ```text
//! fn import(input: &Input, sink: &mut Sink) -> Result<()> {
//!     let body = sink.column(Column::text("body"))?;
//!     for file in input.files("text files", |path| path.ends_with(".txt"))? {
//!         let source = input.source.clone();
//!         sink.push_read(Place::new(&*file.path), file.size, move || {
//!             let mut row = Row::new();
//!             row.set(body, source.read_text(&file.path)?);
//!             Ok(row)
//!         })?;
//!     }
//!     Ok(())
//! }
//! ```
//!
//! Jobs run on all cores under a byte budget. The driver takes their rows in order, and sees to
//! matching columns and classes, `--on-error`, `--limit`, `--on`, the dry run, progress, the report,
//! and the commit or rollback. An error of a job concerns its row; an error of the importer ends
//! the import, and must name its file.

mod batch;
mod binding;
mod destination;
mod driver;
mod input;
mod keys;
mod options;
mod report;
mod row;
mod sink;
mod tally;
mod urls;

use cenote_format::{Context, Result};
use cenote_store::Store;
use cenote_version::Dataset;

pub(crate) use batch::Batch;
pub(crate) use input::Input;
pub use options::{ImportOptions, OnError};
pub use report::{ImportReport, Skipped, UrlReport};
pub(crate) use row::{Place, Row, Slot};
pub(crate) use sink::Sink;

use self::{destination::Destination, driver::Driver, keys::Keys};
use crate::{
    formats::{self, Support},
    thread,
};

/// Adds the rows of `source` to `dataset`, as one commit.
///
/// `source` is a folder or a file, on a disk or in a bucket. Its last name may be a pattern, such
/// as `*.parquet` or `shard-{000..012}.tar`. Columns and classes are matched to the dataset's by
/// name, and new ones are added. To create the dataset, pass [`Dataset::open_or_new`].
///
/// After an error, or if the future is dropped, the dataset is as it was. Only an import of
/// [URLs](ImportOptions::urls) makes several commits, and keeps those that it has made.
pub async fn import(
    source: &str,
    dataset: &Dataset,
    options: ImportOptions,
) -> Result<ImportReport> {
    let name = Store::open(options.alias.as_deref().unwrap_or(source))?.location().to_owned();
    let report = match options.urls.is_asked_for() {
        true => Box::pin(urls::run(source, &name, dataset, options)).await,
        false => run(source, &name, dataset, options).await,
    };
    report.within(|| format!("cannot import {name}"))
}

/// Lists a source and finds its format, with a warning if files of another were passed over.
async fn open(
    source: &str,
    dataset: &Dataset,
    options: ImportOptions,
) -> Result<(Input, &'static Support, Option<String>)> {
    let (store, schema) = (dataset.store().clone(), dataset.snapshot().schema().clone());
    let source = source.to_owned();
    thread::run(move || {
        let input = Input::open(&source, store, schema, options)?;
        let (support, remark) = formats::choose(&input)?;
        input.options.table.check_used_by(support.format)?;
        Ok((input, support, remark))
    })
    .await
}

async fn run(
    source: &str,
    name: &str,
    dataset: &Dataset,
    options: ImportOptions,
) -> Result<ImportReport> {
    let (input, support, remark) = open(source, dataset, options.clone()).await?;

    let message = options.message.clone().unwrap_or_else(|| format!("Import {name}"));
    let mut destination = Destination::open(dataset, message, options.dry_run).await?;
    if let Destination::Live(transaction, _) = &mut destination {
        let format = support.format.to_string();
        transaction.record_import(name, Some(&format))?;
        options
            .annotations
            .iter()
            .try_for_each(|file| transaction.record_import(file, Some(&format)))?;
    }
    let keys = match &options.key {
        Some(key) => Some(read_keys(key, dataset, &mut destination).await.within(|| "--on")?),
        None => None,
    };
    let (is_remote, root) = (input.is_remote(), input.source.location().to_owned());
    let is_linked = options.link;
    let (events, notes) = sink::start(support.import, input)?;
    let mut driver = Driver::new(destination, support.format, options, is_remote, keys);
    if let Err(error) = driver.run(events).await {
        driver.destination.roll_back().await;
        return Err(error);
    }
    let mut notes = std::mem::take(&mut *thread::lock(&notes));
    remark.inspect(|remark| notes.warnings.add(remark));
    if is_linked {
        notes.warnings.add(&format!("to read the linked files, name {root} in CENOTE_ALLOW_LINKS"));
    }
    driver.finish(notes).await
}

async fn read_keys(key: &str, dataset: &Dataset, destination: &mut Destination) -> Result<Keys> {
    let Destination::Live(transaction, _) = destination else {
        return Keys::read(&dataset.snapshot(), key).await;
    };
    let keys = Keys::read(&transaction.snapshot().await?, key).await?;
    if key != keys::ROW_ID {
        transaction.depend_on_column(key)?;
    }
    Ok(keys)
}
