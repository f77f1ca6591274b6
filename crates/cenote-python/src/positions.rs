//! The rows that an index picks.

use std::{ops::Range, sync::Arc};

use async_trait::async_trait;
use cenote::{
    Cell, RowId, RowSource, Schema, Stats,
    engine::{Derivation, Located, Runs},
};
use numpy::PyReadonlyArray1;
use pyo3::{
    prelude::*,
    types::{PyRange, PyRangeMethods},
};

use crate::error::Result;

pub(crate) enum Positions {
    Range(Range<u64>),
    List(Vec<u64>),
}

impl Positions {
    /// From a `range` whose step is 1, or an array of `uint64`.
    pub(crate) fn new(object: &Bound<'_, PyAny>) -> Result<Self> {
        let Ok(range) = object.cast::<PyRange>() else { return numbers(object).map(Self::List) };
        let start = range.start()?;
        Ok(Self::Range(start as u64..range.stop()?.max(start) as u64))
    }

    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Range(range) => range.end - range.start,
            Self::List(list) => list.len() as u64,
        }
    }

    pub(crate) fn get(&self, index: u64) -> u64 {
        match self {
            Self::Range(range) => range.start + index,
            Self::List(list) => list[index as usize],
        }
    }

    pub(crate) fn runs(&self) -> Runs {
        self.runs_at(&(0..self.len()).into())
    }

    fn runs_at(&self, indexes: &Runs) -> Runs {
        let Self::Range(Range { start, .. }) = self else {
            return indexes.iter().map(|index| self.get(index)).collect();
        };
        let mut runs = Runs::default();
        indexes.as_slice().iter().for_each(|run| runs.push(start + run.start..start + run.end));
        runs
    }
}

/// A copy of an array of `uint64`.
pub(crate) fn numbers(array: &Bound<'_, PyAny>) -> Result<Vec<u64>> {
    let array: PyReadonlyArray1<'_, u64> = array.extract()?;
    Ok(array.as_array().to_vec())
}

/// Some rows of a source, as a source that can be scanned.
pub(crate) struct Picked {
    pub(crate) source: Arc<dyn RowSource>,
    pub(crate) positions: Positions,
}

#[async_trait]
impl RowSource for Picked {
    fn schema(&self) -> &Schema {
        self.source.schema()
    }

    fn len(&self) -> u64 {
        self.positions.len()
    }

    async fn ids(&self, indexes: &[u64]) -> cenote::Result<Vec<RowId>> {
        let positions: Vec<u64> = indexes.iter().map(|&index| self.positions.get(index)).collect();
        self.source.ids(&positions).await
    }

    async fn locate(&self, column: &str, indexes: &[u64]) -> cenote::Result<Vec<Cell>> {
        self.locate_runs(column, &indexes.into(), u64::MAX).await?.into_cells()
    }

    fn is_computed(&self, column: &str) -> bool {
        self.source.is_computed(column)
    }

    fn derivation(&self, column: &str) -> Derivation {
        self.source.derivation(column)
    }

    async fn locate_runs(
        &self,
        column: &str,
        indexes: &Runs,
        budget: u64,
    ) -> cenote::Result<Located> {
        self.source.locate_runs(column, &self.positions.runs_at(indexes), budget).await
    }

    fn stats(&self) -> Stats {
        self.source.stats()
    }
}
