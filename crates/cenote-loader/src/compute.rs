//! Has the workers compute a view's cells, a few rows at a time, as the budget admits them.
//!
//! A computation is a future that reads and computes by turns. A worker polls it, and while it
//! waits for the store it holds no thread.

use std::{
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
};

use cenote_dataset::{Cell, engine::Runs};
use cenote_format::{Error, Result};
use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use tokio::sync::{Notify, oneshot};

use crate::{
    column::ColumnConfig, loader::Config, panic::contained_async, queue::Queue,
    skip::may_be_of_a_row, step::CELL_BYTES, turns::Turn,
};

/// Rows are computed together up to about these bytes, so that small ones share the engine's costs.
const GROUP_BYTES: u64 = 256 << 10;
/// Results may be far larger than what they are made from. From these bytes on, the rest of their
/// group asks for room again.
const RESULT_BYTES: u64 = 1 << 20;

/// A computed column's cells. They count in the budget until their step is decoded.
pub(crate) async fn compute<B: AsMut<[u8]> + Send>(
    config: &Config,
    queue: &Queue<B>,
    step: u64,
    column: &ColumnConfig,
    positions: &[u64],
) -> Result<Vec<Cell>> {
    let sizes = match config.source.computing_bytes(&column.name, &positions.into()).await {
        // The cell that is to blame may be one that no row needs.
        Err(error) if may_be_of_a_row(&error) => vec![GROUP_BYTES; positions.len()],
        sizes => sizes?,
    };
    let mut groups = Vec::new();
    let mut first = 0;
    let mut bytes = 0u64;
    for (row, size) in sizes.into_iter().enumerate() {
        bytes = bytes.saturating_add(size).saturating_add(CELL_BYTES);
        if bytes >= GROUP_BYTES || row + 1 == positions.len() {
            groups.push(compute_group(config, queue, step, column, &positions[first..=row], bytes));
            first = row + 1;
            bytes = 0;
        }
    }
    // None is cancelled, or its bytes could enter the budget after the step's have left it.
    let groups = join_all(groups).await.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(groups.into_iter().flatten().collect())
}

async fn compute_group<B: AsMut<[u8]> + Send>(
    config: &Config,
    queue: &Queue<B>,
    step: u64,
    column: &ColumnConfig,
    positions: &[u64],
    bytes: u64,
) -> Result<Vec<Cell>> {
    let mut cells = Vec::with_capacity(positions.len());
    while cells.len() < positions.len() {
        let source = Arc::clone(&config.source);
        let name = Arc::clone(&column.name);
        let rest = Runs::from(&positions[cells.len()..]);
        let work =
            async move { source.compute_here(&name, &rest, RESULT_BYTES).await?.into_cells() };
        let work = cenote_store::with_priority(step, contained_async(work));
        let made = on_workers(queue, step, bytes, work.boxed()).await?;
        if made.is_empty() {
            return Err(Error::corrupt("the source did not give the rows asked for"));
        }
        cells.extend(made);
    }
    Ok(cells)
}

#[derive(Default)]
struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

async fn on_workers<B: AsMut<[u8]> + Send>(
    queue: &Queue<B>,
    step: u64,
    reserved: u64,
    mut work: BoxFuture<'static, Result<Vec<Cell>>>,
) -> Result<Vec<Cell>> {
    let woken = Arc::new(Woken::default());
    let mut is_first = true;
    loop {
        let (sender, receiver) = oneshot::channel();
        let waker = Waker::from(Arc::clone(&woken));
        let poll = Box::new(move |settle: &dyn Fn(u64)| {
            let polled = work.poll_unpin(&mut Context::from_waker(&waker));
            if let Poll::Ready(cells) = &polled {
                settle(cells.iter().flatten().map(Cell::size).fold(0, u64::saturating_add));
            }
            // Nobody waits for it once the epoch has ended.
            let _ = sender.send((work, polled));
        });
        queue.compute(Turn { step, reserved, is_first, poll });
        match receiver.await {
            Ok((_, Poll::Ready(cells))) => return cells,
            Ok((unfinished, Poll::Pending)) => work = unfinished,
            Err(_) => return Err(Error::unavailable("the loader stopped")),
        }
        is_first = false;
        woken.0.notified().await;
    }
}
