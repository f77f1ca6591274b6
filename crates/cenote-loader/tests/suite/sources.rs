//! Rows to load, and a source that lets a test watch and disturb the loader's reads.

use std::{
    env, fs,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use async_trait::async_trait;
use cenote_dataset::{Cell, Origin, RowSource, Snapshot};
use cenote_format::{Codec, Column, DType, Result, RowId, Schema, Tensor, Value};
use cenote_loader::{Batch, Loader, LoaderBuilder, Transform};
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

pub(crate) fn column(column: Column, values: impl IntoIterator<Item = Value>) -> LoaderBuilder {
    Loader::builder(snapshot([column], values.into_iter().map(|value| [value])))
}

pub(crate) fn first(builder: LoaderBuilder) -> Batch {
    builder.build().unwrap().epoch(0).next().unwrap().unwrap()
}

/// The first error, of building the loader or of its first epoch.
pub(crate) fn failure(builder: LoaderBuilder) -> String {
    let error = builder.build().map(|loader| loader.epoch(0).find_map(Result::err).unwrap());
    error.unwrap_or_else(|error| error).to_string()
}

/// Transforms as a command line writes them.
pub(crate) fn steps(text: &str) -> Vec<Transform> {
    Transform::parse_list(text).unwrap()
}

pub(crate) fn output(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// The elements of a Python expression of `x`, which is this array, with NumPy and Pillow at hand.
pub(crate) fn numpy(x: &Tensor, expression: &str) -> Vec<f64> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, x.data()).unwrap();
    let script = format!(
        "import sys, numpy as np; from PIL import Image
x = np.fromfile(sys.argv[1], '{}').reshape({:?})
sys.stdout.buffer.write(np.asarray({expression}).astype('float64').tobytes())",
        x.dtype(),
        x.shape()
    );
    let mut python = Command::new(env::var("CENOTE_TEST_PYTHON").unwrap());
    let bytes = output(python.args(["-c", &script]).arg(file.path()));
    bytes.as_chunks().0.iter().map(|&number| f64::from_le_bytes(number)).collect()
}

/// The elements of a stacked column, or of a list of arrays and sequences.
pub(crate) fn numbers(batch: &Batch, name: &str) -> Vec<f64> {
    fn flat(value: &Value) -> Vec<f64> {
        match value {
            Value::Sequence(items) => items.iter().flat_map(flat).collect(),
            _ => value.as_tensor().unwrap().numbers().map(|number| number.as_f64()).collect(),
        }
    }
    match batch.array(name) {
        Ok(own) => {
            flat(&Tensor::new(own.dtype(), own.shape(), own.data().to_vec()).unwrap().into())
        }
        Err(_) => batch.list(name).unwrap().iter().flat_map(flat).collect(),
    }
}

/// The largest difference between two lists of one length.
#[track_caller]
pub(crate) fn distance(a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap_or(0.0)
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
