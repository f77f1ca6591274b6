//! Importing, exporting and materializing.

use std::sync::Arc;

use cenote::{
    Materialization,
    interop::{self, ExportOptions},
};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::{
    arrow_import::Table,
    dataset::{Dataset, Place, store},
    error::Result,
    import_options::Import,
    json::{self, Json, report},
    rows::Rows,
    wait::wait_with,
};

/// Rows done, rows in all, and bytes done.
type News = (u64, Option<u64>, u64);

/// What Python has not heard yet.
#[derive(Default)]
struct Progress(Arc<Mutex<Option<News>>>);

impl Progress {
    fn observer(&self) -> impl Fn(interop::Progress) + Send + Sync + 'static {
        let latest = self.0.clone();
        move |now| *latest.lock() = Some((now.rows, now.total_rows, now.bytes))
    }

    /// Waits, and calls `callback` on the caller's own thread, where an exception stops the work.
    fn wait<T: Send>(
        &self,
        py: Python<'_>,
        callback: Option<Py<PyAny>>,
        work: impl Future<Output = cenote::Result<T>> + Send,
    ) -> Result<T> {
        let tell = |py: Python<'_>| {
            let news = self.0.lock().take();
            if let Some((callback, news)) = callback.as_ref().zip(news) {
                callback.call1(py, news)?;
            }
            Ok(())
        };
        let done = wait_with(py, || work, tell)?;
        tell(py).map(|()| done)
    }
}

#[derive(FromPyObject)]
enum Source<'py> {
    Files(String),
    Table(Table<'py>),
}

/// The report, and the staged rows.
#[pyfunction]
fn import_rows(
    source: Source<'_>,
    dataset: &Dataset,
    options: &Bound<'_, PyAny>,
    callback: Option<Py<PyAny>>,
) -> Result<(Json, Option<Vec<u8>>)> {
    let (py, progress) = (options.py(), Progress::default());
    let options = json::parse::<Import>(options)?.options()?.progress(progress.observer());
    let done = match source {
        Source::Files(files) => {
            progress.wait(py, callback, interop::import(&files, &dataset.0, options))?
        }
        Source::Table(table) => {
            progress.wait(py, callback, table.import(dataset.0.clone(), options)?)?
        }
    };
    let summary = report!({
        "format": done.format,
        "added": done.rows_added,
        "updated": done.rows_updated,
        "bytes": done.bytes,
        "columns": done.columns,
        "reading": done.reading,
        "sample": done.sample,
        "classes": done.classes,
        "splits": done.splits,
        "ignored": done.ignored,
        "rows_skipped": done.rows_skipped,
        "skipped": done.skipped,
        "warnings": done.warnings,
        "urls": done.urls,
        "commit": done.commit,
    });
    Ok((summary, done.staged.map(|staged| staged.to_bytes()).transpose()?))
}

#[pyfunction]
fn export(
    py: Python<'_>,
    rows: &Rows,
    target: &str,
    format: &str,
    overwrite: bool,
    exact: bool,
    callback: Option<Py<PyAny>>,
) -> Result<Json> {
    let progress = Progress::default();
    let options = ExportOptions::new(format.parse()?).overwrite(overwrite).exact(exact);
    let options = options.spelling(crate::error::argument);
    let work = interop::export(rows.source(), target, options.progress(progress.observer()));
    Ok(report!(progress.wait(py, callback, work)?))
}

#[pyfunction]
fn materialize(
    py: Python<'_>,
    rows: &Rows,
    target: Place,
    message: Option<&str>,
    callback: Option<Py<PyAny>>,
) -> Result<Dataset> {
    let (progress, total) = (Progress::default(), rows.source().len());
    let latest = progress.0.clone();
    let job = Materialization::new(rows.source())
        .progress(move |rows, bytes| *latest.lock() = Some((rows, Some(total), bytes)));
    let job = message.into_iter().fold(job, Materialization::message);
    progress.wait(py, callback, job.write_to(store(&target)?)).map(Dataset)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(import_rows, module)?)?;
    module.add_function(wrap_pyfunction!(export, module)?)?;
    module.add_function(wrap_pyfunction!(materialize, module)?)
}
