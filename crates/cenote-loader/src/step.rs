//! What is known of a step before any payload is read.

use cenote_dataset::Cell;
use cenote_format::{Error, Result, RowId};

use crate::{
    Collate, Skipped,
    collate::Collation,
    column::{ColumnConfig, Motion},
    layout::{Layout, Row, plane},
    loader::Config,
    sample::Payload,
    skip::SkippedRows,
    transform::Size,
};

/// A job decodes about this much, so that small rows do not each pay for a turn at the queue.
const JOB_BYTES: u64 = 64 << 10;
/// What a cell and its value take in memory, beside the payload.
pub(crate) const CELL_BYTES: u64 = (size_of::<Cell>() + size_of::<Payload>()) as u64;

#[derive(Clone, Default)]
pub(crate) struct Step {
    pub(crate) epoch: u64,
    pub(crate) number: u64,
    pub(crate) positions: Vec<u64>,
    pub(crate) ids: Vec<RowId>,
    /// Rows that are no longer among those.
    pub(crate) skipped: Vec<Skipped>,
    /// For each column that moves with an image, that image's size in each row.
    canvases: Vec<Vec<Option<Size>>>,
    /// For each column, that of its slots, or `None` if its samples are decoded apart.
    pub(crate) layouts: Vec<Option<Layout>>,
    pub(crate) decoded_bytes: u64,
    pub(crate) job_rows: usize,
    pub(crate) mixes_done: usize,
}

impl Step {
    pub(crate) fn new(epoch: u64, number: u64, positions: Vec<u64>, ids: Vec<RowId>) -> Self {
        Self { epoch, number, positions, ids, ..Self::default() }
    }

    /// Works out its layouts and its sizes. `cells` has a list for each column.
    pub(crate) fn measure(&mut self, config: &Config, cells: &[Vec<Cell>]) -> Result<()> {
        let rows = self.positions.len();
        if self.ids.len() != rows || cells.iter().any(|cells| cells.len() != rows) {
            return Err(Error::corrupt(format!(
                "the source did not give the {rows} rows asked for"
            )));
        }
        let sizes = |column: &ColumnConfig| match column
            .leader
            .map(|at| (&config.columns[at].motion, at))
        {
            Some((&Motion::Pixels(axis, _), leader)) => {
                cells[leader].iter().map(|cell| plane(&cell.form()?.shape, axis).ok()).collect()
            }
            _ => Vec::new(),
        };
        self.canvases = config.columns.iter().map(sizes).collect();

        let mut work = 0u64;
        for (place, (column, cells)) in config.columns.iter().zip(cells).enumerate() {
            let key = |row: usize| Some(config.key(self.epoch, self.positions[row]));
            let canvases = &self.canvases[place];
            let about = |row| Row { key: key(row), canvas: canvases.get(row).copied().flatten() };
            column.check_rates(cells, &self.ids)?;
            let by_column =
                config.rows.is_by_column.then(|| column.slot_layout(cells, &self.ids, about));
            let layout = by_column.transpose()?.flatten();
            let (slot_bytes, mut largest) =
                (layout.as_ref().map(|layout| layout.bytes() as u64), 0);
            for (row, cell) in cells.iter().enumerate() {
                let delivered = match slot_bytes {
                    Some(bytes) => bytes,
                    None if config.rows.is_by_column => column.delivered_bytes(cell, about(row)),
                    None => config.rows.bytes(place, column, cell, about(row)),
                };
                let source = cell.form().map_or(0, |form| form.decoded_size() as u64);
                self.decoded_bytes = self.decoded_bytes.saturating_add(delivered);
                work = work.saturating_add(delivered.max(source).max(CELL_BYTES));
                largest = delivered.max(largest);
            }
            if matches!(column.collation, Collation::As(Collate::Pad(_))) {
                let padded = largest.saturating_mul(rows as u64);
                self.decoded_bytes = self.decoded_bytes.saturating_add(padded);
            }
            self.layouts.push(layout);
        }
        // A closure may take any time, and stopping waits for a job.
        let has_closure =
            config.columns.iter().any(ColumnConfig::has_closure) || config.rows.has_closure();
        let job_rows = if has_closure { 1 } else { JOB_BYTES * rows as u64 / work.max(1) };
        self.job_rows = job_rows.max(1) as usize;
        Ok(())
    }

    pub(crate) fn canvas(&self, column: usize, row: usize) -> Option<Size> {
        *self.canvases[column].get(row)?
    }

    /// How many of its first rows are not padding.
    pub(crate) fn valid_rows(&self, config: &Config) -> usize {
        let Some(valid) = config.valid_rows(self.number) else { return self.ids.len() };
        let dealt = config.positions(self.epoch, self.number).into_iter().take(valid as usize);
        let mut left = self.positions.iter().peekable();
        dealt.filter(|position| left.next_if_eq(&position).is_some()).count()
    }

    /// Takes rows out of itself, and out of a list for each column.
    pub(crate) fn leave_out<T>(&mut self, left_out: SkippedRows, columns: &mut [Vec<T>]) {
        left_out.remove_from(&mut self.positions);
        left_out.remove_from(&mut self.ids);
        self.canvases.iter_mut().for_each(|sizes| left_out.remove_from(sizes));
        columns.iter_mut().for_each(|items| left_out.remove_from(items));
        self.skipped.extend(left_out.into_skipped());
    }
}
