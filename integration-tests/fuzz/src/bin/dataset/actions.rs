//! What a user might do with a dataset. None asks for more than a few rows.

use std::time::Duration;

use cenote_dataset::{Cell, Snapshot};
use cenote_format::{Kind, Result, RowId, Tensor, Value};
use cenote_store::Store;
use cenote_version::{Dataset, GcOptions, Side};

use crate::originals::LINKED;

pub const COUNT: u8 = 10;

pub async fn run(store: Store, action: u8) -> Result<()> {
    if action == 0 {
        return Dataset::verify(store).await.map(drop);
    }
    let dataset = Dataset::open(store).await?;
    dataset.allow_links(LINKED)?;
    match action {
        1 => return history(&dataset).await,
        2 => return scan(&dataset.snapshot()).await,
        3 | 4 => {}
        5 => write(&dataset).await?,
        6 => drop(dataset.compact(None).await?),
        7 => drop(dataset.gc(GcOptions::default().grace(Duration::ZERO)).await?),
        _ => {
            let mut merge = match action {
                8 => dataset.merge("side").await?,
                _ => dataset.revert("main").await?,
            };
            merge.resolve_all(Side::Theirs);
            merge.commit(None).await?;
        }
    }
    take(&dataset.snapshot()).await
}

async fn history(dataset: &Dataset) -> Result<()> {
    dataset.branches().await?;
    dataset.tags().await?;
    dataset.views().await?;
    dataset.lineage().await?;
    dataset.log(None).await?;
    for other in ["first", "side", "main~2", "2999-01-01"] {
        let diff = dataset.diff(other, "main").await?;
        _ = (diff.added().len(), diff.deleted().len(), diff.updated().len());
    }
    Ok(())
}

async fn scan(snapshot: &Snapshot) -> Result<()> {
    snapshot.row_ids().await?;
    for column in snapshot.schema().columns() {
        let name = column.name();
        snapshot.summary(name).await?;
        for segment in snapshot.segments(&[name]).await? {
            let segment = segment.slice(0..4);
            segment.bounds(name)?;
            segment.size(name)?;
            if segment.locate(name).await?.into_cells()?.iter().all(is_small) {
                let cells = segment.read(name).await?;
                _ = (cells.to_stacked(), cells.into_values()?);
            }
        }
    }
    Ok(())
}

async fn take(snapshot: &Snapshot) -> Result<()> {
    let positions: Vec<_> =
        (0..snapshot.len().min(4)).chain(snapshot.len().checked_sub(1)).collect();
    let ids = snapshot.ids_at(&positions).await?;
    // Decoding video would start FFmpeg.
    for column in snapshot.schema().columns().iter().filter(|column| column.kind() != Kind::Video) {
        for cell in snapshot.cells(column.name(), &ids).await? {
            cell.link_location().await?;
            if is_small(&cell) {
                cell.read().await?;
            }
            let Some(form) = cell.form() else { continue };
            let corner: Vec<_> = form.shape.iter().map(|end| end.saturating_sub(3)..*end).collect();
            // Text, for one, has no regions.
            _ = cell.read_region(&corner).await;
        }
    }
    Ok(())
}

/// A tiled sample may rightly be far larger than what is stored of it.
fn is_small(cell: &Cell) -> bool {
    !cell.is_tiled() || cell.size() < 1 << 20
}

async fn write(dataset: &Dataset) -> Result<()> {
    let mut transaction = dataset.transaction("Edit").await?;
    transaction.append([("n", Value::from(4))]).await?;
    transaction.update(RowId(0), [("n", Value::from(5))]).await?;
    if transaction.schema().column("slide").is_ok() {
        let patch = Tensor::from_vec([1, 1], vec![9u8])?;
        transaction.write_region(RowId(0), "slide", &[8193, 8193], &patch).await?;
    }
    transaction.commit().await.map(drop)
}
