//! Samples and snapshots that the topics share.

use std::sync::Arc;

use bytes::Bytes;
use cenote_dataset::{
    Cell, Snapshot,
    engine::{Admitted, Storage, Writer},
};
use cenote_format::{Codec, Column, DType, Error, ErrorKind, RowId, Schema, Tensor, Value};
use cenote_store::{Stats, Store};
use rand::{RngCore, SeedableRng, rngs::StdRng};

pub(crate) fn random(seed: u64) -> StdRng {
    StdRng::seed_from_u64(seed)
}

/// Bytes that do not compress, from xorshift, since `rand` is slow in the dev profile.
pub(crate) fn noise(seed: u64, size: usize) -> Bytes {
    let (mut state, mut words) = (random(seed).next_u64(), vec![0u64; size.div_ceil(8)]);
    for word in &mut words {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        *word = state;
    }
    Tensor::vector(words).data().slice(..size)
}

pub(crate) fn array(seed: u64, dtype: DType, shape: &[usize]) -> Tensor {
    let mut bytes = noise(seed, shape.iter().product::<usize>() * dtype.size());
    if dtype == DType::Bool {
        bytes = bytes.iter().map(|byte| byte & 1).collect();
    }
    Tensor::new(dtype, shape, bytes).unwrap()
}

pub(crate) fn png(seed: u64, shape: &[usize]) -> Bytes {
    cenote_media::encode(&array(seed, DType::U8, shape), Codec::Png).unwrap().bytes().clone()
}

/// A snapshot of one column, in memory.
pub(crate) async fn column_of(column: Column, values: impl IntoIterator<Item = Value>) -> Snapshot {
    let rows = values.into_iter().map(|value| vec![value]);
    Snapshot::from_rows(Store::memory(), Schema::new([column]).unwrap(), rows).await.unwrap()
}

/// The same snapshot, with empty caches and no link allowed.
pub(crate) fn cold(snapshot: &Snapshot) -> Snapshot {
    let (storage, schema) = (Storage::new(snapshot.store().clone()), snapshot.schema().clone());
    Snapshot::new(storage, Arc::new(schema), snapshot.tree().clone())
}

pub(crate) fn writer(snapshot: &Snapshot, epoch: u64) -> Writer {
    Writer::new(snapshot.storage().clone(), epoch)
}

pub(crate) async fn written(snapshot: &Snapshot, writer: &mut Writer) -> Snapshot {
    snapshot.patched(&writer.flush().await.unwrap().into()).await.unwrap()
}

/// A cell of the first column.
pub(crate) async fn cell(snapshot: &Snapshot, id: u64) -> Cell {
    let column = snapshot.schema().columns()[0].name();
    snapshot.cells(column, &[RowId(id)]).await.unwrap().remove(0)
}

pub(crate) fn ids(ids: impl IntoIterator<Item = u64>) -> Vec<RowId> {
    ids.into_iter().map(RowId).collect()
}

/// The result of some work, and what it asked of a snapshot's store.
pub(crate) async fn costed<T>(
    snapshot: &Snapshot,
    work: impl Future<Output = Result<T, Error>>,
) -> (T, Stats) {
    let before = snapshot.store().stats();
    (work.await.unwrap(), snapshot.store().stats() - before)
}

#[track_caller]
pub(crate) fn assert_fails<T>(result: Result<T, Error>, kind: ErrorKind, words: &str) {
    let error = result.map(drop).expect_err(words);
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?} lacks {words:?}");
}

pub(crate) trait RowWriter {
    fn append_row<'a>(
        &mut self,
        schema: &Schema,
        id: RowId,
        row: impl Row<'a>,
    ) -> cenote_format::Result<()>;
    fn update_row<'a>(
        &mut self,
        schema: &Schema,
        id: RowId,
        row: impl Row<'a>,
    ) -> cenote_format::Result<()>;
}

pub(crate) trait Row<'a>: IntoIterator<Item = (&'a str, Value)> {}
impl<'a, T: IntoIterator<Item = (&'a str, Value)>> Row<'a> for T {}

impl RowWriter for Writer {
    fn append_row<'a>(
        &mut self,
        schema: &Schema,
        id: RowId,
        row: impl Row<'a>,
    ) -> cenote_format::Result<()> {
        self.append(schema, id, Admitted::row(schema, row)?)
    }

    fn update_row<'a>(
        &mut self,
        schema: &Schema,
        id: RowId,
        row: impl Row<'a>,
    ) -> cenote_format::Result<()> {
        self.update(schema, &(id.0..id.0 + 1).into(), Admitted::row(schema, row)?)
    }
}
