//! Arrow tables that a session is given by name.

use std::{collections::BTreeMap, sync::Arc};

use arrow::array::{RecordBatch, RecordBatchReader};
use cenote_arrow::misfit;
use cenote_format::{Context, Error, Result};
use futures::{StreamExt, stream};

use super::{
    Feed,
    files::{BATCH_ROWS, column, converted},
};
use crate::syntax::DATASET;

/// By their names in lower case.
pub(crate) type MemoryTables = BTreeMap<String, Arc<Feed>>;

/// Reads all of a table's batches. Its columns get the types that those of a Parquet file would.
pub(crate) fn memory_table(name: &str, reader: impl RecordBatchReader) -> Result<Feed> {
    if name.is_empty() || name.eq_ignore_ascii_case(DATASET) {
        return Err(Error::invalid(format!("a table cannot be named {name:?}")));
    }
    let place = format!("the table {name:?}");
    let columns: Vec<_> = reader.schema().fields().iter().map(column).collect();
    let mut batches = Vec::new();
    for batch in reader {
        let batch = batch.map_err(misfit).within(|| &place)?;
        let rows = batch.num_rows();
        let slice = |start| batch.slice(start, BATCH_ROWS.min(rows - start));
        batches.extend((0..rows).step_by(BATCH_ROWS).map(slice));
    }
    let types = Arc::new(columns.clone());
    Ok(Feed::new(columns, move |wanted| {
        let (types, place) = (types.clone(), place.clone());
        let convert = move |batch: RecordBatch| {
            let array = |&at: &usize| {
                let (column, data_type) = &types[at];
                converted(batch.column(at), column, data_type).in_column(column.name())
            };
            let arrays = wanted.iter().map(array).collect::<Result<_>>();
            Ok((batch.num_rows(), arrays.within(|| &place)?))
        };
        stream::iter(batches.clone()).map(convert).boxed()
    }))
}
