//! Telling by their values whether cells with different stamps really differ.

use std::ops::Range;

use cenote_dataset::{Cell, Snapshot, engine::same_cells};
use cenote_format::{IdSet, Result, RowId};

/// How many cells are located at once.
pub(crate) const ROWS_AT_ONCE: u64 = 1 << 16;
/// How many bytes of them are read at once.
const BYTES_AT_ONCE: u64 = 32 << 20;

/// Cuts cells into runs that can each be held in memory.
pub(crate) fn runs_to_read(cells: &[Cell]) -> Vec<Range<usize>> {
    let (mut runs, mut size) = (Vec::<Range<usize>>::new(), 0);
    for (at, cell) in cells.iter().enumerate() {
        size += cell.read_size();
        match runs.last_mut() {
            Some(run) if size <= BYTES_AT_ONCE => run.end += 1,
            _ => {
                runs.push(at..at + 1);
                size = cell.read_size();
            }
        }
    }
    runs
}

/// Those of `ids` whose cells in a column are equal in two snapshots that have one schema. A
/// payload is read only if the forms and sizes agree, and no link is followed.
pub(crate) async fn equal_cells(
    a: &Snapshot,
    b: &Snapshot,
    column: &str,
    ids: &IdSet,
) -> Result<IdSet> {
    let mut equal = Vec::new();
    for start in (0..ids.len()).step_by(ROWS_AT_ONCE as usize) {
        let ids: Vec<RowId> = ids.slice(start..start + ROWS_AT_ONCE).iter().collect();
        let (in_a, in_b) = (a.cells(column, &ids).await?, b.cells(column, &ids).await?);
        let same = same_cells(&in_a, &in_b).await?;
        let found = ids.into_iter().zip(same).filter_map(|(id, same)| same.then_some(id));
        equal.extend_from_slice(IdSet::from_iter(found).runs());
    }
    Ok(IdSet::from_runs(equal))
}
