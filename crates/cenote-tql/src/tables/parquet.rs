//! A Parquet file, of which only the footer and the wanted columns are read.

use std::{ops::Range, sync::Arc};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use bytes::Bytes;
use cenote_format::Result;
use cenote_store::Store;
use datafusion::parquet::{
    arrow::{
        ParquetRecordBatchStreamBuilder, ProjectionMask,
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
        async_reader::AsyncFileReader,
    },
    errors::{ParquetError, Result as ParquetResult},
    file::metadata::{ParquetMetaData, ParquetMetaDataReader},
};
use futures::{
    FutureExt, StreamExt, TryFutureExt, TryStreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};

use super::files::{BATCH_ROWS, File, unreadable};

/// About how many bytes a batch holds, where rows are large.
const BATCH_BYTES: i64 = 16 << 20;

pub(super) struct Parquet {
    reader: Reader,
    metadata: ArrowReaderMetadata,
}

pub(super) async fn open(store: Store, size: u64) -> Result<Parquet> {
    let mut reader = Reader { store, size };
    let metadata = ArrowReaderMetadata::load_async(&mut reader, ArrowReaderOptions::new()).await;
    Ok(Parquet { reader, metadata: metadata.map_err(unreadable)? })
}

impl File for Parquet {
    fn schema(&self) -> SchemaRef {
        self.metadata.schema().clone()
    }

    fn read(&self, columns: Vec<usize>) -> BoxStream<'static, Result<RecordBatch>> {
        let mask = ProjectionMask::roots(self.metadata.parquet_schema(), columns);
        let row_bytes = self.metadata.metadata().row_groups().iter().map(|group| {
            let wanted =
                group.columns().iter().enumerate().filter(|(at, _)| mask.leaf_included(*at));
            let bytes = wanted
                .fold(0, |all: i64, (_, chunk)| all.saturating_add(chunk.uncompressed_size()));
            bytes / group.num_rows().max(1)
        });
        let rows = (BATCH_BYTES / row_bytes.fold(1, i64::max)).clamp(1, BATCH_ROWS as i64);
        let batches = ParquetRecordBatchStreamBuilder::new_with_metadata(
            self.reader.clone(),
            self.metadata.clone(),
        )
        .with_projection(mask)
        .with_batch_size(rows as usize)
        .build();
        stream::iter([batches]).try_flatten().map_err(unreadable).boxed()
    }
}

#[derive(Clone)]
struct Reader {
    store: Store,
    size: u64,
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.get_byte_ranges(vec![range])
            .map_ok(|mut parts| parts.pop().unwrap_or_default())
            .boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        async move {
            if ranges.iter().any(|range| range.start > range.end || range.end > self.size) {
                return Err(ParquetError::General("its footer points outside it".to_owned()));
            }
            Ok(self.store.get_ranges("", &ranges).await?)
        }
        .boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        let size = self.size;
        ParquetMetaDataReader::new().load_and_finish(self, size).map_ok(Arc::new).boxed()
    }
}
