//! Diffs, merges and reverts.

use cenote::{IdSet, MergeOutcome, RowId, Side, Snapshot, Value};
use pyo3::prelude::*;

use crate::{
    dataset::Dataset,
    error::{Result, guarded},
    json::{Json, report},
    reading::{to_list, to_python},
    wait::wait,
};

type Runs = Vec<(u64, u64)>;

fn runs(ids: &IdSet) -> Runs {
    ids.runs().iter().map(|run| (run.start, run.end)).collect()
}

#[pyclass(frozen, module = "cenote._cenote")]
struct Diff(cenote::Diff);

#[pymethods]
impl Diff {
    #[new]
    fn new(py: Python<'_>, dataset: &Dataset, old: &str, new: &str) -> Result<Self> {
        wait(py, dataset.0.diff(old, new)).map(Self)
    }

    /// The added, the deleted and the updated.
    fn rows(&self) -> (Runs, Runs, Runs) {
        (runs(&self.0.added()), runs(&self.0.deleted()), runs(&self.0.updated()))
    }

    fn columns(&self) -> Vec<(&str, Runs)> {
        self.0.columns().map(|(name, ids)| (name, runs(ids))).collect()
    }

    /// Each change in words and as JSON.
    fn schema(&self) -> Vec<(String, Json)> {
        self.0.schema().iter().map(|change| (change.to_string(), report!(change))).collect()
    }

    /// The old and the new values of some cells.
    fn values<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        ids: Vec<u64>,
    ) -> Result<[Bound<'py, PyAny>; 2]> {
        let ids: Vec<_> = ids.into_iter().map(RowId).collect();
        let read = |snapshot: &Snapshot, column: Option<&cenote::Column>| {
            let values = match column {
                Some(column) => wait(py, snapshot.take(column.name(), &ids))?,
                None => vec![Value::Null; ids.len()],
            };
            guarded(|| to_list(py, [values.into()], column).map(Bound::into_any))
        };
        let (from, to) = (self.0.from(), self.0.to());
        Ok([read(from, self.0.column_before(name))?, read(to, Some(to.schema().column(name)?))?])
    }
}

#[pyclass(frozen, module = "cenote._cenote")]
struct Merge(cenote::Merge);

#[pymethods]
impl Merge {
    /// With `undo` it is a revert. `ours` names the side that wins all conflicts.
    #[new]
    fn new(
        py: Python<'_>,
        dataset: &Dataset,
        reference: &str,
        undo: bool,
        ours: Option<bool>,
    ) -> Result<Self> {
        let mut merge = match undo {
            true => wait(py, dataset.0.revert(reference))?,
            false => wait(py, dataset.0.merge(reference))?,
        };
        if let Some(ours) = ours {
            merge.resolve_all(if ours { Side::Ours } else { Side::Theirs });
        }
        Ok(Self(merge))
    }

    fn conflicts(&self) -> Vec<Conflict> {
        self.0.conflicts().iter().cloned().map(Conflict).collect()
    }

    /// The outcome that a commit would have now.
    fn plan(&self) -> &'static str {
        match (self.0.is_up_to_date(), self.0.is_fast_forward()) {
            (true, _) => UP_TO_DATE,
            (_, true) => FAST_FORWARD,
            _ => MERGED,
        }
    }

    fn commit(&self, py: Python<'_>, message: Option<&str>) -> Result<(&'static str, Json)> {
        let (outcome, commit) = match wait(py, self.0.commit(message))? {
            MergeOutcome::Merged(commit) => (MERGED, Some(commit)),
            MergeOutcome::FastForward(commit) => (FAST_FORWARD, Some(commit)),
            _ => (UP_TO_DATE, None),
        };
        Ok((outcome, report!(commit)))
    }
}

const UP_TO_DATE: &str = "up_to_date";
const FAST_FORWARD: &str = "fast_forward";
const MERGED: &str = "merged";

#[pyclass(frozen, module = "cenote._cenote")]
struct Conflict(cenote::Conflict);

#[pymethods]
impl Conflict {
    /// Its words, its row, its column, and the side that deleted the row.
    fn describe(&self) -> (String, Option<u64>, Option<&str>, Option<&'static str>) {
        let side = |side| if side == Side::Ours { "ours" } else { "theirs" };
        let (row, column) = (self.0.row().map(|id| id.0), self.0.column().map(|own| own.name()));
        (self.0.to_string(), row, column, self.0.deleted_by().map(side))
    }

    fn values<'py>(&self, py: Python<'py>) -> Result<Vec<Bound<'py, PyAny>>> {
        let values = wait(py, self.0.values())?.into_iter().flatten();
        guarded(|| values.map(|value| to_python(py, value, self.0.column())).collect())
    }
}

#[pyfunction]
fn restore(
    py: Python<'_>,
    dataset: &Dataset,
    reference: &str,
    message: Option<&str>,
) -> Result<Json> {
    Ok(report!(wait(py, dataset.0.restore(reference, message))?))
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Conflict>()?;
    module.add_class::<Diff>()?;
    module.add_class::<Merge>()?;
    module.add_function(wrap_pyfunction!(restore, module)?)
}
