//! Telling by their values whether cells with different stamps really differ.

use cenote_dataset::{Snapshot, engine::same_cells};
use cenote_format::{IdSet, Result, RowId};

/// How many cells are located at once.
pub(crate) const ROWS_AT_ONCE: u64 = 1 << 16;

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
