//! Any rows, as a new dataset.

use std::{ops::Range, sync::Arc};

use cenote_dataset::{
    Cell, IntoRowSource, RowSource,
    engine::{Admitted, Located, Scan, read_columns},
};
use cenote_format::{Cells, Column, Context, Error, ErrorPlace, Result, RowId, layout::Operation};
use cenote_store::Store;
use futures::{TryStreamExt, future::try_join, stream::BoxStream};

use crate::{Dataset, IntoStore, Staged, Transaction, place::exists, protocol::PROBE};

type Observer = dyn FnMut(u64, u64) + Send;

/// Writes a view, or the rows of a dataset, as a new dataset with whole chunks and one commit.
///
/// Files are copied byte for byte, linked ones too, and columns keep their kinds, classes and
/// metadata. Memory is bounded. Rows get new ids from 0, and the [lineage](Dataset::lineage) says
/// where they came from. After an error, or if the future is dropped, there is no dataset.
///
/// ```
/// # use cenote_format::{Column, Schema};
/// # use cenote_version::{Dataset, Materialization, Operation};
/// # cenote_store::block_on(async {
/// # let dataset = Dataset::create("memory://notes", Schema::new([Column::text("note")])?).await?;
/// let fresh = Materialization::new(&dataset).write_to("memory://fresh").await?;
/// assert_eq!(fresh.lineage().await?.derivations[0].operation, Operation::Materialize);
/// # Ok::<(), cenote_format::Error>(())
/// # })?;
/// # Ok::<(), cenote_format::Error>(())
/// ```
#[must_use]
pub struct Materialization {
    rows: Arc<dyn RowSource>,
    message: String,
    observer: Box<Observer>,
}

impl Materialization {
    /// Reads a view, a dataset or a snapshot.
    pub fn new(rows: impl IntoRowSource) -> Self {
        let message = "Materialize".to_owned();
        Self { rows: rows.into_row_source(), message, observer: Box::new(|_, _| ()) }
    }

    /// Sets the commit's message.
    pub fn message(self, message: impl Into<String>) -> Self {
        Self { message: message.into(), ..self }
    }

    /// Calls `callback` with the rows and the bytes so far, after every few megabytes.
    pub fn progress(self, callback: impl FnMut(u64, u64) + Send + 'static) -> Self {
        Self { observer: Box::new(callback), ..self }
    }

    /// Makes the dataset in a new or empty place. If one is there, that is `ErrorKind::Conflict`.
    pub async fn write_to(mut self, target: impl IntoStore) -> Result<Dataset> {
        if self.rows.selected_id().is_some() {
            return Err(Error::invalid(
                "a new dataset gives its own _id; to keep the old ones, select _id AS source_id",
            ));
        }
        let target = Dataset::open_or_new(target).await?;
        if target.commit().is_some() {
            return Err(occupied(target.store().location()));
        }
        let mut tx = target.transaction(self.message).await?;
        tx.reads.vacancy = true;
        let (rows, observer) = (&self.rows, self.observer.as_mut());
        let copied = match rows.staged_in(target.store()) {
            Some(parts) => add_parts(rows.as_ref(), parts, target.store(), &mut tx, observer).await,
            None => copy_rows(rows, &mut tx, observer).await,
        };
        match copied {
            Ok(()) => tx.commit().await.map(|_| target),
            Err(error) => {
                tx.rollback().await;
                Err(error)
            }
        }
    }

    /// Writes a part of what another process is materializing there, from its row number `first` on.
    #[doc(hidden)]
    pub async fn stage_in(mut self, target: impl IntoStore, first: u64) -> Result<Staged> {
        let store = target.into_store()?;
        // The other process has left this there, unless the name means another place to it.
        if !exists(&store, PROBE).await? {
            let location = store.location();
            return Err(Error::not_found(format!("{location} is not the same place here")));
        }
        let target = Dataset::open_or_new(store).await?;
        if target.commit().is_some() {
            return Err(occupied(target.store().location()));
        }
        let (rows, mut tx) = (&self.rows, target.transaction(self.message).await?);
        rows.schema().columns().iter().try_for_each(|column| tx.add_column(column.clone()))?;
        match append_rows(rows, first, &mut tx, &mut self.observer).await {
            Ok(()) => tx.stage().await,
            Err(error) => {
                tx.rollback().await;
                Err(error)
            }
        }
    }
}

pub(crate) fn occupied(location: &str) -> Error {
    Error::conflict(format!(
        "there is already a dataset at {location}; choose a new or empty place"
    ))
}

/// Puts columns, rows and their lineage in a transaction that has none.
pub(crate) async fn copy_rows(
    rows: &Arc<dyn RowSource>,
    tx: &mut Transaction,
    observer: &mut Observer,
) -> Result<()> {
    describe(rows.as_ref(), tx).await?;
    append_rows(rows, 0, tx, observer).await
}

/// Like [`copy_rows`], with rows that others have written.
async fn add_parts(
    rows: &dyn RowSource,
    mut parts: BoxStream<'static, Result<Vec<u8>>>,
    target: &Store,
    tx: &mut Transaction,
    observer: &mut Observer,
) -> Result<()> {
    describe(rows, tx).await?;
    // A transaction leaves it in a bucket, but not in a folder.
    if !exists(target, PROBE).await? {
        target.put(PROBE, Vec::new()).await?;
    }
    let (mut count, mut bytes) = (0, 0);
    while let Some(part) = parts.try_next().await? {
        let part = Staged::from_bytes(&part)?;
        count += part.len();
        bytes += part.rows.chunks().map(|chunk| chunk.stored_size()).sum::<u64>();
        tx.add_staged(part).await?;
        observer(count, bytes);
    }
    match count == rows.len() {
        true => Ok(()),
        false => Err(Error::unavailable(format!("{count} of {} rows were written", rows.len()))),
    }
}

async fn describe(rows: &dyn RowSource, tx: &mut Transaction) -> Result<()> {
    rows.schema().columns().iter().try_for_each(|column| tx.add_column(column.clone()))?;
    *tx.metadata_mut(None)? = rows.schema().metadata().clone();
    tx.record_rows(Operation::Materialize, rows).await
}

/// An error numbers the rows from `first`.
async fn append_rows(
    rows: &Arc<dyn RowSource>,
    first: u64,
    tx: &mut Transaction,
    observer: &mut Observer,
) -> Result<()> {
    let columns = rows.schema().columns();
    let mut scan = Scan::new(rows.clone(), columns.iter().map(Column::name));
    let (mut next, mut bytes) = (Batch::read(&mut scan, columns).await?, 0u64);
    while let Some(batch) = next {
        let end = batch.positions.end;
        bytes = bytes.saturating_add(batch.size);
        let write = batch.write(first, tx, columns);
        (next, ()) = try_join(Batch::read(&mut scan, columns), write).await?;
        observer(end, bytes);
    }
    Ok(())
}

/// Consecutive rows.
struct Batch {
    positions: Range<u64>,
    size: u64,
    /// For each column, with a null in place of each of `tiled`.
    cells: Vec<Cells>,
    /// Samples that may be larger than memory, and are copied a few tiles at a time. Each has its
    /// column and its row.
    tiled: Vec<(usize, u64, Cell)>,
}

impl Batch {
    async fn read(scan: &mut Scan, columns: &[Column]) -> Result<Option<Self>> {
        let Some((positions, mut located)) = scan.next().await? else { return Ok(None) };
        let size = located.iter().map(Located::size).fold(0, u64::saturating_add);
        let mut tiled = Vec::new();
        for (place, (column, located)) in columns.iter().zip(&mut located).enumerate() {
            if located.may_have_tiles() && column.takes_any_elements() {
                let mut cells = std::mem::take(located).into_cells()?;
                for (row, cell) in (0..).zip(&mut cells).filter(|(_, cell)| cell.is_tiled()) {
                    tiled.push((place, row, std::mem::take(cell)));
                }
                *located = cells.into();
            }
        }
        let cells = read_columns(located, |_, cells| Ok(cells)).await?;
        Ok(Some(Self { positions, size, cells, tiled }))
    }

    async fn write(self, first: u64, tx: &mut Transaction, columns: &[Column]) -> Result<()> {
        let start = first + self.positions.start;
        let place = |row: u64| ErrorPlace::Row(start + row);
        let cells = columns.iter().map(Column::name).zip(self.cells);
        let rows = Admitted::new(tx.schema(), self.positions.count(), cells);
        let rows = rows.map_err(|error| error.map_row(|row| Some(place(row))))?;
        let ids = tx.append_admitted(rows).await?;
        for (column, row, cell) in self.tiled {
            let (column, id) = (&tx.schema.columns()[column], RowId(ids.start + row));
            tx.writer.copy_tiles(column, id, &cell).await.at(|| place(row))?;
        }
        Ok(())
    }
}
