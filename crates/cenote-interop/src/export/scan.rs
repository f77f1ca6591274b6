//! Reads rows in order, a little ahead of the exporter.

use std::sync::Arc;

use cenote_dataset::{RowSource, engine::Scan, fetch};
use cenote_format::{Result, Value};
use futures::future::try_join_all;
use tokio::sync::mpsc;

pub(super) const ID: &str = "_id";

/// One waits, one is being fetched and one is being written.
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

async fn read(
    rows: &dyn RowSource,
    columns: &[String],
    sender: &mpsc::Sender<Result<Batch>>,
) -> Result<()> {
    let names: Vec<&String> = columns.iter().filter(|name| *name != ID).collect();
    let mut scan = Scan::new(rows, names);
    while let Some((positions, mut cells)) = scan.next().await? {
        let positions: Vec<u64> = positions.collect();
        for at in (0..columns.len()).filter(|at| columns[*at] == ID).collect::<Vec<_>>() {
            let ids = rows.ids(&positions).await?;
            cells.insert(at, ids.into_iter().map(|id| Value::from(id.0 as i64).into()).collect());
        }
        let mut batch: Batch = positions.iter().map(|_| Vec::with_capacity(cells.len())).collect();
        for values in try_join_all(cells.iter().map(|cells| fetch(cells))).await? {
            batch.iter_mut().zip(values).for_each(|(row, value)| row.push(value));
        }
        if sender.send(Ok(batch)).await.is_err() {
            return Ok(());
        }
    }
    Ok(())
}
