//! One import, from the choice of its importer to its commit.

use std::sync::{Arc, Mutex};

use cenote_format::{Context, Result, Schema};
use cenote_store::Store;
use cenote_version::Dataset;
use tokio::sync::mpsc::Receiver;

use crate::{
    BatchSource, Format, ImportOptions, ImportReport,
    formats::{self, Support},
    import::{Driver, Event, Input, Notes, refuse_unused, start},
    thread,
};

/// Adds the rows of `source` to `dataset`, as one commit.
///
/// `source` is a folder or a file, on a disk or in a bucket. Its last name may be a pattern, such
/// as `*.parquet` or `shard-{000..012}.tar`. Columns and classes are matched to the dataset's by
/// name, and new ones are added. To create the dataset, pass [`Dataset::open_or_new`].
///
/// After an error, or if the future is dropped, the dataset is as it was.
pub async fn import(
    source: &str,
    dataset: &Dataset,
    options: ImportOptions,
) -> Result<ImportReport> {
    run(Origin::Files(source.to_owned()), dataset, options).await
}

/// Like [`import`], for Arrow's record batches: any `RecordBatchReader`, or a [`BatchSource`].
///
/// Columns are typed as those of a Parquet file are, but a dictionary of text gives labels. The
/// batches are read on another thread.
///
/// ```
/// use std::sync::Arc;
///
/// use arrow::array::{ArrayRef, Int32Array, RecordBatch, RecordBatchIterator};
/// use cenote_interop::{ImportOptions, import_batches};
/// use cenote_store::block_on;
/// use cenote_version::Dataset;
///
/// let legs: ArrayRef = Arc::new(Int32Array::from(vec![6, 8]));
/// let batch = RecordBatch::try_from_iter([("legs", legs)])?;
/// let reader = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
///
/// let dataset = block_on(Dataset::open_or_new("memory://example/animals"))?;
/// let report = block_on(import_batches(reader, &dataset, ImportOptions::new()))?;
/// assert_eq!(report.rows_added, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub async fn import_batches(
    source: impl Into<BatchSource>,
    dataset: &Dataset,
    options: ImportOptions,
) -> Result<ImportReport> {
    run(Origin::Batches(source.into()), dataset, options).await
}

async fn run(origin: Origin, dataset: &Dataset, options: ImportOptions) -> Result<ImportReport> {
    let name = origin.name(&options)?;
    let run = async {
        options.check()?;
        let opened = Opened::new(origin, dataset, options.clone()).await?;
        let mut driver = Driver::new(dataset, &name, opened.format(), &opened.input).await?;
        let root = opened.input.source.location().to_owned();
        let (events, notes) = opened.start()?;
        if let Err(error) = driver.run(events).await {
            driver.roll_back().await;
            return Err(error);
        }
        let mut report = driver.finish().await?;
        Notes::add_to(&notes, &mut report);
        if options.link {
            report
                .warnings
                .push(format!("to read the linked files, name {root} in CENOTE_ALLOW_LINKS"));
        }
        Ok(report)
    };
    run.await.within(|| format!("cannot import {name}"))
}

/// What is to be imported.
#[derive(Debug)]
pub enum Origin {
    /// Files, by their location.
    Files(String),
    /// Record batches.
    Batches(BatchSource),
}

impl Origin {
    /// What messages and the lineage call it. It has no secrets.
    pub fn name(&self, options: &ImportOptions) -> Result<String> {
        Ok(match self {
            Self::Files(source) => {
                Store::open(options.alias.as_deref().unwrap_or(source))?.location().to_owned()
            }
            Self::Batches(batches) => batches.name.clone(),
        })
    }
}

/// A source that has been listed, and whose format is known.
pub struct Opened {
    input: Input,
    reader: Reader,
}

enum Reader {
    Files(&'static Support),
    Batches(BatchSource),
}

impl Opened {
    /// Lists a source and finds its format.
    pub async fn new(origin: Origin, dataset: &Dataset, options: ImportOptions) -> Result<Self> {
        let store = dataset.store().clone();
        let schema =
            if options.overwrite { Schema::default() } else { dataset.snapshot().schema().clone() };
        let opened = thread::run(move || match origin {
            Origin::Files(source) => {
                let mut input = formats::unpack(Input::open(&source, store, schema, options)?)?;
                let support = formats::choose(&mut input)?;
                Ok(Self { input, reader: Reader::Files(support) })
            }
            Origin::Batches(batches) => {
                check_takes_no_files(&options)?;
                // It has no files of its own, so all that it names must be in an allowed place.
                let empty = tempfile::tempdir()?;
                let input = Input::open(&empty.path().to_string_lossy(), store, schema, options)?;
                Ok(Self { input, reader: Reader::Batches(batches) })
            }
        });
        let opened = opened.await?;
        opened.input.options.table.check_used_by(opened.format())?;
        opened.input.options.layout.check_used_by(opened.format())?;
        Ok(opened)
    }

    /// The format, as given or detected.
    pub fn format(&self) -> Format {
        match &self.reader {
            Reader::Files(support) => support.format,
            Reader::Batches(_) => Format::Arrow,
        }
    }

    /// Sets the columns that the source's are to meet.
    pub fn set_schema(&mut self, schema: Schema) {
        self.input.schema = schema;
    }

    /// The same source, with a hash of its content: of all bytes of its files, in their order and
    /// without their names, or of the values in its batches.
    pub async fn digest(mut self) -> Result<(Self, String)> {
        thread::run(move || {
            let hash = match &mut self.reader {
                Reader::Files(support) => digest_files(&self.input, support)?,
                Reader::Batches(batches) => batches.digest()?,
            };
            Ok((self, hash.to_hex()[..32].to_owned()))
        })
        .await
    }

    /// Starts the importer and its workers. They end soon after the events are dropped.
    pub fn start(self) -> Result<(Receiver<Event>, Arc<Mutex<Notes>>)> {
        start(self.input, move |input, sink| {
            input.passed_over().for_each(|path| sink.ignore(path));
            match self.reader {
                Reader::Files(support) => {
                    formats::reading(input, support)
                        .into_iter()
                        .for_each(|text| sink.explain(text));
                    (support.import)(input, sink)
                }
                Reader::Batches(batches) => batches.import(input, sink),
            }
        })
    }
}

/// Refuses the options that choose or read files, for a table in memory.
fn check_takes_no_files(options: &ImportOptions) -> Result<()> {
    let given = [
        ("include", !options.include.is_empty()),
        ("exclude", !options.exclude.is_empty()),
        ("annotations", options.annotations.is_some()),
        ("stack_series", options.stack_series),
    ];
    refuse_unused("a table in memory", &given)
}

fn digest_files(input: &Input, support: &Support) -> Result<blake3::Hash> {
    let files = input.files("tables", |path| support.owns(path))?;
    let mut hashes: Vec<_> = files.iter().map(|_| Err(thread::panicked())).collect();
    thread::for_each(files.iter().zip(&mut hashes), false, |(file, hash)| {
        let read = || -> Result<_> {
            Ok(blake3::Hasher::new().update_reader(input.source.reader(&file.path)?)?.finalize())
        };
        *hash = read().within(|| &file.path);
    });
    let mut all = blake3::Hasher::new();
    for hash in hashes {
        all.update(hash?.as_bytes());
    }
    Ok(all.finalize())
}
