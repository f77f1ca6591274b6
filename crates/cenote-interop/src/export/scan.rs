//! Reads rows in order, a little ahead of the exporter.

use std::sync::Arc;

use cenote_dataset::{Cell, RowSource, fetch};
use cenote_format::{Result, Value};
use futures::future::try_join_all;
use tokio::sync::mpsc;

/// Rows whose sizes are looked up together.
const WINDOW: u64 = 4096;
/// Bytes fetched together. One batch waits, one is being fetched and one is being written.
const BATCH_BYTES: u64 = 16 << 20;

pub(super) type Batch = Vec<Vec<Value>>;

/// Starts to read. The batches end early only after an error.
pub(super) fn start(
    rows: Arc<dyn RowSource>,
    columns: Vec<String>,
) -> mpsc::Receiver<Result<Batch>> {
    let (sender, receiver) = mpsc::channel(1);
    cenote_store::runtime().spawn(async move {
        if let Err(error) = read(&*rows, &columns, &sender).await {
            let _ = sender.send(Err(error)).await;
        }
    });
    receiver
}

/// The positions of all rows, a window at a time.
pub(super) fn windows(rows: u64) -> impl Iterator<Item = Vec<u64>> {
    (0..rows).step_by(WINDOW as usize).map(move |start| (start..rows.min(start + WINDOW)).collect())
}

async fn read(
    rows: &dyn RowSource,
    columns: &[String],
    sender: &mpsc::Sender<Result<Batch>>,
) -> Result<()> {
    for positions in windows(rows.len()) {
        let cells = try_join_all(columns.iter().map(|name| locate(rows, name, &positions))).await?;
        let (mut start, mut bytes) = (0, 0);
        for end in 1..=positions.len() {
            bytes += cells.iter().map(|column| column[end - 1].size()).sum::<u64>();
            if bytes < BATCH_BYTES && end < positions.len() {
                continue;
            }
            let mut batch: Batch = (start..end).map(|_| Vec::with_capacity(cells.len())).collect();
            for values in try_join_all(cells.iter().map(|cells| fetch(&cells[start..end]))).await? {
                batch.iter_mut().zip(values).for_each(|(row, value)| row.push(value));
            }
            if sender.send(Ok(batch)).await.is_err() {
                return Ok(());
            }
            (start, bytes) = (end, 0);
        }
    }
    Ok(())
}

async fn locate(rows: &dyn RowSource, column: &str, positions: &[u64]) -> Result<Vec<Cell>> {
    if column != "_id" {
        return rows.locate(column, positions).await;
    }
    let ids = rows.ids(positions).await?;
    Ok(ids.into_iter().map(|id| Value::from(id.0 as i64).into()).collect())
}
