//! Decodes a Parquet file's columns side by side.

use std::sync::{
    Arc,
    mpsc::{Receiver, sync_channel},
};

use arrow::{array::RecordBatch, datatypes::Schema};
use cenote_arrow::misfit;
use cenote_format::{Error, Result};
use cenote_tables::engine::Parquet;

use crate::{import::Input, thread};

/// Each thread holds a row group of its columns, and a few batches.
const MAX_THREADS: usize = 4;
/// Fewer rows are not worth the threads.
const LEAST_ROWS: u64 = 1 << 14;

/// Shows `visit` each batch of these top-level fields, in order.
pub(super) fn read(
    input: &Input,
    file: &Parquet,
    fields: &[usize],
    mut visit: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    // In a bucket, each thread would make requests of its own.
    if fields.len() < 2 || file.rows() < LEAST_ROWS || input.documents().is_remote() {
        return file.read(fields, |batch| visit(batch).map(|()| true));
    }
    std::thread::scope(|scope| {
        let mut parts = Vec::new();
        for fields in fields.chunks(fields.len().div_ceil(MAX_THREADS)) {
            let (sender, batches) = sync_channel(1);
            thread::spawn_in(scope, move || {
                if let Err(error) = file.read(fields, |batch| Ok(sender.send(Ok(batch)).is_ok())) {
                    _ = sender.send(Err(error));
                }
            })?;
            parts.push(Part { batches, rest: None });
        }
        while let Some(batch) = join(&mut parts)? {
            visit(batch)?;
        }
        Ok(())
    })
}

/// Some of the columns.
struct Part {
    batches: Receiver<Result<RecordBatch>>,
    /// What has come and is not yet joined.
    rest: Option<RecordBatch>,
}

/// As many of the next rows as all parts have.
fn join(parts: &mut [Part]) -> Result<Option<RecordBatch>> {
    for part in parts.iter_mut().filter(|part| part.rest.is_none()) {
        part.rest = part.batches.recv().ok().transpose()?;
    }
    let Some(rows) = parts.iter().flat_map(|part| &part.rest).map(RecordBatch::num_rows).min()
    else {
        return Ok(None);
    };
    let (mut fields, mut arrays) = (Vec::new(), Vec::new());
    for part in parts {
        let batch =
            part.rest.take().ok_or_else(|| Error::invalid("its columns differ in length"))?;
        fields.extend(batch.schema_ref().fields().iter().cloned());
        arrays.extend(batch.columns().iter().map(|array| array.slice(0, rows)));
        part.rest = (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
    }
    RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).map(Some).map_err(misfit)
}
