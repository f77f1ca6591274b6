//! All rows of a source in order, a bounded batch at a time.

use std::{ops::Range, sync::Arc};

use cenote_format::{Cells, Result, RowId, Tensor};
use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::try_join_all,
    stream::{self, BoxStream},
};
use tokio::sync::Semaphore;

use crate::{RowSource, located::Located, runs::Runs};

/// The rows that are located together at first, and wherever a column is computed.
const LEAST_WINDOW: u64 = 4096;
const MOST_WINDOW: u64 = 1 << 17;
/// The bytes at which a batch ends, and about those that a computed column holds ahead of it.
const BATCH_BYTES: u64 = 16 << 20;
/// Each batch of shuffled small cells reads nearly every block of their column, so few are best.
const SCATTERED_BYTES: u64 = 96 << 20;
/// What a cell costs beside its payload while it is located and read.
const CELL_OVERHEAD: u64 = 16;
/// Enough to hide the latency of a bucket.
const COLUMNS_AT_ONCE: usize = 128;
/// The batches that are being read at once have at most this many bytes.
const READING_BYTES: u64 = 128 << 20;

/// The cells of a column at some positions, as [`RowSource::locate_runs`] gives them. The column
/// `_id` has the rows' ids as `int64`.
pub async fn locate_column(
    source: &dyn RowSource,
    column: &str,
    positions: &Runs,
    budget: u64,
) -> Result<Located> {
    if column != RowId::COLUMN {
        return source.locate_runs(column, positions, budget).await;
    }
    let ids = source.ids(&positions.iter().collect::<Vec<_>>()).await?;
    let ids = Tensor::vector(ids.into_iter().map(|id| id.0 as i64).collect());
    Ok(Cells::stacked(&ids)?.into())
}

/// Reads columns on all cores, and gives what `finish` makes of each, by its place and its cells.
pub async fn read_columns<T: Send + 'static>(
    columns: Vec<Located>,
    finish: impl Fn(usize, Cells) -> Result<T> + Clone + Send + Sync + 'static,
) -> Result<Vec<T>> {
    let read = |(place, column): (usize, Located)| {
        let finish = finish.clone();
        on_any_core(async move { finish(place, column.read().await?) })
    };
    // A scattered column holds many blocks beside its result while it is read.
    let at_once =
        if columns.iter().any(Located::are_scattered) { cores() } else { COLUMNS_AT_ONCE };
    stream::iter(columns.into_iter().enumerate()).map(read).buffered(at_once).try_collect().await
}

/// The threads that read, or as many of them as one reader can keep busy.
fn cores() -> usize {
    cenote_store::runtime().metrics().num_workers().min(8)
}

/// Starts work as a task, which ends if the future is dropped.
fn on_any_core<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = T> {
    let (task, outcome) = work.remote_handle();
    cenote_store::runtime().spawn(task);
    outcome
}

/// Locates some columns of every row. Its memory does not grow with what the rows hold.
pub struct Scan {
    source: Arc<dyn RowSource>,
    names: Vec<Arc<str>>,
    /// The cells of each column from `next` on, as far as they are located.
    located: Vec<Located>,
    next: u64,
    /// How many rows to locate next.
    window: u64,
    batch_bytes: u64,
    is_read: bool,
}

impl Scan {
    /// Starts at the first row. A column may be `_id`.
    pub fn new(source: Arc<dyn RowSource>, columns: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let names: Vec<Arc<str>> = columns.into_iter().map(|name| name.as_ref().into()).collect();
        let located = vec![Located::default(); names.len()];
        let (window, batch_bytes) = (LEAST_WINDOW, BATCH_BYTES);
        Self { source, names, located, next: 0, window, batch_bytes, is_read: true }
    }

    /// Gives all rows that are located, for a caller that does not read a batch's cells at once.
    #[must_use]
    pub fn unread(self) -> Self {
        Self { batch_bytes: u64::MAX, is_read: false, ..self }
    }

    /// The positions of the next rows, which are at least one, and their cells for each column.
    pub async fn next(&mut self) -> Result<Option<(Range<u64>, Vec<Located>)>> {
        let left = self.source.len() - self.next;
        if left == 0 {
            return Ok(None);
        }
        let is_fresh = self.located.iter().all(Located::is_empty);
        self.refill().await?;
        if is_fresh && self.is_read && !self.names.iter().any(|name| self.source.is_computed(name))
        {
            let located_rows = self.window.min(left);
            self.fit_window(located_rows);
            if self.batch_bytes == SCATTERED_BYTES && self.window.min(left) > located_rows * 2 {
                self.located.fill(Located::default());
                self.refill().await?;
            }
        }
        let rows = match self.located.is_empty() {
            true => self.window.min(left) as usize,
            false => Located::rows_within(&self.located, self.batch_bytes),
        };
        let columns = self.located.iter_mut().map(|column| column.split_to(rows)).collect();
        let positions = self.next..self.next + rows as u64;
        self.next = positions.end;
        Ok(Some((positions, columns)))
    }

    /// The positions of each batch, with what `finish` makes of each column's place and cells.
    /// A few batches are read at once, on all cores.
    pub fn read<T: Send + 'static>(
        self,
        finish: impl Fn(usize, Cells) -> Result<T> + Clone + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<(Range<u64>, Vec<T>)>> {
        let room = Arc::new(Semaphore::new(READING_BYTES as usize));
        let batches = stream::try_unfold((self, room), |(mut scan, room)| async move {
            let Some(batch) = scan.next().await? else { return Ok(None) };
            let bytes = scan.batch_bytes.min(READING_BYTES) as u32;
            let share = room.clone().acquire_many_owned(bytes).await;
            Ok(Some(((batch, share), (scan, room))))
        });
        let read = move |next: Result<_>| {
            let finish = finish.clone();
            async move {
                let ((positions, columns), _share) = next?;
                Ok((positions, read_columns(columns, finish).await?))
            }
        };
        batches.map(read).buffered(cores() + 1).boxed()
    }

    /// Locates a window of each column that has run out.
    async fn refill(&mut self) -> Result<()> {
        let positions = Runs::from(self.next..self.source.len().min(self.next + self.window));
        let computed = self.names.iter().filter(|name| self.source.is_computed(name)).count();
        let budget = BATCH_BYTES / computed.max(1) as u64;
        let mut refills = Vec::new();
        for (name, located) in self.names.iter().zip(&mut self.located) {
            if located.is_empty() {
                let (source, name, positions) =
                    (self.source.clone(), name.clone(), positions.clone());
                let found =
                    on_any_core(
                        async move { locate_column(&*source, &name, &positions, budget).await },
                    );
                refills.push(found.map(|found| found.map(|found| *located = found)));
            }
        }
        try_join_all(refills).await.map(drop)
    }

    /// Sizes the next window from the one that has just been located.
    fn fit_window(&mut self, rows: u64) {
        let sizes = self.located.iter().map(|column| column.size() / rows + CELL_OVERHEAD);
        let row_bytes = sizes.fold(1, u64::saturating_add);
        let (bytes, most) = match self.located.iter().any(Located::are_scattered) {
            true => (SCATTERED_BYTES, u64::MAX),
            false => (BATCH_BYTES, MOST_WINDOW),
        };
        self.window = (bytes / row_bytes).clamp(LEAST_WINDOW, most);
        self.batch_bytes = bytes;
    }
}
