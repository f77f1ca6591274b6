//! Another library's table as the source of an import.

use arrow::{
    array::{RecordBatch, RecordBatchIterator, RecordBatchReader},
    error::ArrowError,
    ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream},
};
use cenote::{
    Dataset, Error,
    arrow::misfit,
    interop::{self, BatchSource, ImportOptions, ImportReport},
};
use pyo3::{prelude::*, types::PyCapsule};
use tokio::sync::{mpsc, oneshot};

use crate::{arrow_stream::CAPSULE, error::Result};

/// Asks for the next batch of the stream with this number.
type Request = (usize, oneshot::Sender<Option<Result<RecordBatch, ArrowError>>>);

/// What `_importing.py` says of a table.
#[derive(FromPyObject)]
pub(crate) struct Table<'py> {
    name: String,
    rows: Option<u64>,
    stream: Bound<'py, PyCapsule>,
    /// The same rows again, if that costs nothing.
    preview: Option<Bound<'py, PyCapsule>>,
}

impl Table<'_> {
    /// The import. The streams are read on the thread that polls it, since a generator may use what
    /// belongs to its thread, as a connection to SQLite does.
    pub(crate) fn import(
        self,
        dataset: Dataset,
        options: ImportOptions,
    ) -> Result<impl Future<Output = cenote::Result<ImportReport>> + Send + use<>> {
        let capsules = [&self.stream].into_iter().chain(&self.preview);
        let mut streams = capsules.map(take_stream).collect::<Result<Vec<_>>>()?;
        let (sender, mut requests) = mpsc::channel::<Request>(1);
        let reader = |number: usize| {
            let sender = sender.clone();
            let next = move || {
                let (reply, batch) = oneshot::channel();
                _ = sender.blocking_send((number, reply));
                let stopped =
                    || ArrowError::ExternalError(Error::unavailable("it was interrupted").into());
                batch.blocking_recv().unwrap_or_else(|_| Some(Err(stopped())))
            };
            RecordBatchIterator::new(std::iter::from_fn(next).fuse(), streams[number].schema())
        };
        let mut source = BatchSource::from(reader(0)).name(&self.name);
        source = self.rows.into_iter().fold(source, BatchSource::rows);
        if self.preview.is_some() {
            source = source.preview(reader(1));
        }
        Ok(async move {
            let mut import = Box::pin(interop::import_batches(source, &dataset, options));
            loop {
                tokio::select! {
                    report = &mut import => return report,
                    Some((number, reply)) = requests.recv() => {
                        _ = reply.send(streams[number].next());
                    }
                }
            }
        })
    }
}

pub(crate) fn take_stream(capsule: &Bound<'_, PyCapsule>) -> Result<ArrowArrayStreamReader> {
    let pointer = capsule.pointer_checked(Some(CAPSULE))?.cast::<FFI_ArrowArrayStream>();
    #[allow(unsafe_code)]
    // SAFETY: A capsule of this name holds an ArrowArrayStream. `from_raw` moves it out and leaves
    // a released one, as the interface asks of a consumer.
    let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr()) };
    Ok(capsule.py().detach(|| ArrowArrayStreamReader::try_new(stream)).map_err(misfit)?)
}
