//! Consecutive rows of a snapshot, for scans.

use std::ops::Range;

use bytes::Bytes;
use cenote_format::{
    Cells, Codec, DType, Form, IdSet, Result, Value,
    layout::{ChunkRef, Stats, decode_value},
};

use crate::{Snapshot, locate::locate, located::Located, tree::Leaf};

/// Consecutive rows of a snapshot. It may have millions, so [`slice`](Segment::slice) it into
/// batches before reading.
#[derive(Clone, Debug)]
pub struct Segment {
    snapshot: Snapshot,
    leaf: Leaf,
    ids: IdSet,
    position: u64,
}

/// What a segment's values of one column lie between. The true range may be narrower.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Bounds {
    /// No value is below this, if it is known: it is for numbers, unless one is NaN, and short text.
    pub min: Option<Value>,
    /// No value is above this, if it is known.
    pub max: Option<Value>,
    /// `false` if no cell is null.
    pub may_be_null: bool,
}

impl Segment {
    pub(crate) fn new(snapshot: Snapshot, leaf: Leaf) -> Self {
        Self { snapshot, ids: leaf.fragment().ids.clone(), position: leaf.position, leaf }
    }

    /// The position of its first row in the snapshot.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// How many rows it has.
    pub fn len(&self) -> u64 {
        self.ids.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// Its rows' ids.
    pub fn ids(&self) -> &IdSet {
        &self.ids
    }

    /// Some of its rows, counted from its first.
    #[must_use]
    pub fn slice(&self, rows: Range<u64>) -> Self {
        let position = self.position + rows.start.min(self.len());
        Self {
            snapshot: self.snapshot.clone(),
            leaf: self.leaf.clone(),
            ids: self.ids.slice(rows),
            position,
        }
    }

    /// The bounds of a column, with no I/O.
    pub fn bounds(&self, column: &str) -> Result<Bounds> {
        let column = self.snapshot.shared_column(column)?;
        let chunks = self.leaf.fragment().column(column.id()).counts_by_chunk(&self.ids);
        let all = || chunks.iter().map(|(chunk, _)| &chunk.stats);
        let written: u64 = chunks.iter().map(|(_, cells)| cells).sum();
        let form = Form::new(Codec::Raw, column.dtype().unwrap_or(DType::U8), []);
        let extreme = |pick: fn(&_) -> &Option<Bytes>, beats: fn(&Value, &Value) -> bool| {
            Stats::bounds_apply_to(&column).then_some(())?;
            let known = all()
                .filter(|stats| stats.nulls < stats.rows)
                .map(|stats| decode_value(&column, &form, pick(stats).clone()?, None).ok());
            known
                .collect::<Option<Vec<_>>>()?
                .into_iter()
                .reduce(|a, b| if beats(&b, &a) { b } else { a })
        };
        Ok(Bounds {
            min: extreme(|stats| &stats.min, Value::precedes),
            max: extreme(|stats| &stats.max, |a, b| b.precedes(a)),
            may_be_null: written < self.len() || all().any(|stats| stats.nulls > 0),
        })
    }

    /// About how many bytes reading a column gives, without decoding. It does no I/O.
    pub fn size(&self, column: &str) -> Result<u64> {
        let column = self.snapshot.shared_column(column)?;
        let chunks = self.leaf.fragment().column(column.id()).counts_by_chunk(&self.ids);
        let shares = chunks.into_iter().map(|(ChunkRef { stats, .. }, cells)| {
            stats.bytes.saturating_add(stats.outside) as f64 * cells as f64 / f64::from(stats.rows)
        });
        Ok(shares.sum::<f64>().ceil() as u64)
    }

    /// A column's cells, with their forms and sizes and no payload read.
    pub async fn locate(&self, column: &str) -> Result<Located> {
        let column = self.snapshot.shared_column(column)?;
        locate(&self.snapshot, &column, std::slice::from_ref(&self.leaf), self.ids.runs()).await
    }

    /// A column's values.
    pub async fn read(&self, column: &str) -> Result<Cells> {
        self.locate(column).await?.read().await
    }
}
