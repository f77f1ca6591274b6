//! Whole Arrow tables: one that a query joins, and the rows as Hugging Face lays them out.

use std::sync::Arc;

use arrow::{
    array::{RecordBatch, RecordBatchIterator, RecordBatchOptions, RecordBatchReader},
    datatypes::{Field, Schema},
    error::ArrowError,
    ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream},
    ipc::writer::StreamWriter,
};
use cenote::{
    Column, RowSource,
    arrow::{file_type, misfit, to_array},
    engine::Scan,
};
use futures::TryStreamExt;
use pyo3::{prelude::*, types::PyCapsule};

use crate::{
    arrow_import::take_stream,
    error::{Result, guarded},
};

/// A copy of a table in Arrow's stream format, which pickles, and which no later edit changes.
#[pyfunction]
pub(crate) fn freeze_table(capsule: &Bound<'_, PyCapsule>) -> Result<Vec<u8>> {
    let reader = take_stream(capsule)?;
    capsule.py().detach(|| guarded(|| Ok(serialized(reader).map_err(misfit)?)))
}

fn serialized(reader: ArrowArrayStreamReader) -> Result<Vec<u8>, ArrowError> {
    let mut writer = StreamWriter::try_new(Vec::new(), &reader.schema())?;
    for batch in reader {
        writer.write(&batch?)?;
    }
    writer.into_inner()
}

/// Reads some columns in the types that they have in a Parquet file.
pub(crate) async fn read_as_in_files(
    source: Arc<dyn RowSource>,
    columns: Vec<Column>,
) -> cenote::Result<FFI_ArrowArrayStream> {
    let fields = columns.iter().map(|column| Field::new(column.name(), file_type(column), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let scan = Scan::new(source, columns.iter().map(Column::name));
    let columns = Arc::new(columns);
    let mut arrays = scan.read(move |at, cells| {
        let column = &columns[at];
        to_array(&cells, column, &file_type(column)).map_err(|error| error.in_column(column.name()))
    });
    let mut batches = Vec::new();
    while let Some((positions, arrays)) = arrays.try_next().await? {
        let options = RecordBatchOptions::new().with_row_count(Some(positions.count()));
        batches.push(RecordBatch::try_new_with_options(schema.clone(), arrays, &options));
    }
    Ok(FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema))))
}
