//! Computes a view's column for the rows that are asked for, in steps of bounded memory.

use arrow::array::RecordBatch;
use cenote_dataset::Cell;
use cenote_format::Result;

use super::{Attempt, Cores, Program};
use crate::plan::Output;

/// The bytes that computing a column reads and decodes at once, unless a single row is larger.
const STEP_BYTES: u64 = 32 << 20;
/// Under a budget, the first step has this many rows, since nothing tells how large their results are.
const FIRST_ROWS: usize = 4;

impl Program {
    /// The cells of its one expression, for all rows or until they hold `budget` bytes.
    pub(crate) async fn compute(
        &self,
        output: &Output,
        inputs: RecordBatch,
        budget: u64,
        cores: Cores,
    ) -> Result<Vec<Cell>> {
        let fitting = |rows: usize, bytes: u64| {
            let room = budget.min(STEP_BYTES) / 4 * 3;
            (room.saturating_mul(rows as u64) / bytes.max(1)).clamp(1, rows as u64 * 4) as usize
        };
        let mut cells = Vec::new();
        let mut held = 0u64;
        let mut rows = if budget == u64::MAX { usize::MAX } else { FIRST_ROWS };
        while cells.len() < inputs.num_rows() && (held < budget || cells.is_empty()) {
            rows = rows.min(inputs.num_rows() - cells.len());
            let room = if rows == 1 { u64::MAX } else { STEP_BYTES };
            match self.attempt(&inputs.slice(cells.len(), rows), room, cores).await? {
                Attempt::TooLarge(bytes) => rows = fitting(rows, bytes).min(rows - 1),
                Attempt::Done(arrays, read) => {
                    let step = output.locate(&arrays[0], &self.sources).await?.into_cells()?;
                    let made = step.iter().map(Cell::size).fold(0, u64::saturating_add);
                    rows = fitting(rows, made.max(read));
                    held = held.saturating_add(made);
                    cells.extend(step);
                }
            }
        }
        Ok(cells)
    }
}
