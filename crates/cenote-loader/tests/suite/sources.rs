//! Rows to load, and a source that lets a test watch and disturb the loader's reads.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::SeqCst},
};

use async_trait::async_trait;
use cenote_dataset::{Cell, Origin, RowSource, Snapshot};
use cenote_format::{Codec, Column, DType, Result, RowId, Schema, Tensor, Value};
use cenote_loader::{Batch, Loader};
use cenote_store::{Stats, Store, block_on};
use rand::{RngCore, SeedableRng, rngs::StdRng};

pub(crate) fn snapshot<const N: usize>(
    columns: [Column; N],
    rows: impl IntoIterator<Item = [Value; N]>,
) -> Snapshot {
    snapshot_in(Store::memory(), columns, rows)
}

pub(crate) fn snapshot_in<const N: usize>(
    store: Store,
    columns: [Column; N],
    rows: impl IntoIterator<Item = [Value; N]>,
) -> Snapshot {
    let rows: Vec<_> = rows.into_iter().map(Vec::from).collect();
    block_on(Snapshot::from_rows(store, Schema::new(columns).unwrap(), rows)).unwrap()
}

pub(crate) fn noise(shape: &[usize], seed: u64) -> Tensor {
    let mut bytes = vec![0u8; shape.iter().product()];
    StdRng::seed_from_u64(seed).fill_bytes(&mut bytes);
    Tensor::from_vec(shape, bytes).unwrap()
}

pub(crate) fn encoded(pixels: &Tensor, codec: Codec) -> Value {
    cenote_media::encode(pixels, codec).unwrap().into()
}

/// Small PNGs of `noise`, seeded by their row, and the row modulo 3 as the label.
pub(crate) fn photos(rows: u64) -> Snapshot {
    let row = |row| [encoded(&noise(&[12, 16, 3], row), Codec::Png), (row as i32 % 3).into()];
    snapshot([Column::image("image"), Column::label("label", ["a", "b", "c"])], (0..rows).map(row))
}

/// One column, `data`, of `noise` seeded by its row.
pub(crate) fn blobs(store: Store, rows: u64, bytes: usize) -> Snapshot {
    let row = |row| [noise(&[bytes], row).into()];
    snapshot_in(store, [Column::tensor("data", DType::U8)], (0..rows).map(row))
}

pub(crate) fn batches(loader: &Loader, epoch: u64) -> Vec<Batch> {
    loader.epoch(epoch).collect::<Result<_>>().unwrap()
}

type Hook = dyn Fn(u64, Cell) -> Result<Cell> + Send + Sync;

/// Passes each located cell through a hook, and counts them.
pub(crate) struct Watched {
    snapshot: Snapshot,
    hook: Box<Hook>,
    pub(crate) located: AtomicU64,
    /// It never answers for this position.
    pub(crate) stall_at: AtomicU64,
}

impl Watched {
    pub(crate) fn new(
        snapshot: Snapshot,
        hook: impl Fn(u64, Cell) -> Result<Cell> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (located, stall_at) = (0.into(), u64::MAX.into());
        Arc::new(Self { snapshot, hook: Box::new(hook), located, stall_at })
    }
}

#[async_trait]
impl RowSource for Watched {
    fn schema(&self) -> &Schema {
        self.snapshot.schema()
    }

    fn len(&self) -> u64 {
        self.snapshot.len()
    }

    async fn ids(&self, positions: &[u64]) -> Result<Vec<RowId>> {
        self.snapshot.ids(positions).await
    }

    async fn locate(&self, column: &str, positions: &[u64]) -> Result<Vec<Cell>> {
        self.located.fetch_add(positions.len() as u64, SeqCst);
        if positions.contains(&self.stall_at.load(SeqCst)) {
            std::future::pending::<()>().await;
        }
        let cells = self.snapshot.locate(column, positions).await?;
        positions.iter().zip(cells).map(|(&position, cell)| (self.hook)(position, cell)).collect()
    }

    fn stats(&self) -> Stats {
        self.snapshot.stats()
    }
}

/// Some rows of a snapshot, as a query gives them.
#[derive(Clone)]
pub(crate) struct Picked {
    pub(crate) snapshot: Snapshot,
    pub(crate) positions: Vec<u64>,
    pub(crate) origin: Origin,
}

impl Picked {
    fn pick(&self, positions: &[u64]) -> Vec<u64> {
        positions.iter().map(|&at| self.positions[at as usize]).collect()
    }
}

#[async_trait]
impl RowSource for Picked {
    fn schema(&self) -> &Schema {
        self.snapshot.schema()
    }

    fn len(&self) -> u64 {
        self.positions.len() as u64
    }

    async fn ids(&self, positions: &[u64]) -> Result<Vec<RowId>> {
        self.snapshot.ids(&self.pick(positions)).await
    }

    async fn locate(&self, column: &str, positions: &[u64]) -> Result<Vec<Cell>> {
        self.snapshot.locate(column, &self.pick(positions)).await
    }

    fn stats(&self) -> Stats {
        self.snapshot.stats()
    }

    fn origin(&self) -> Origin {
        self.origin.clone()
    }
}
