//! Consecutive rows of a snapshot, for scans.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use bytes::Bytes;
use cenote_format::{
    Cells, Codec, Column, ColumnId, DType, Error, Form, IdSet, Result, Value,
    layout::{Child, Share, Stats, decode_value},
};

use crate::{Snapshot, locate::locate, located::Located, tree::Leaf};

/// Consecutive rows of a snapshot. It may have millions, so [`slice`](Segment::slice) it into
/// batches before reading.
///
/// It holds only what a scan is planned with, however scattered the rows' cells are.
#[derive(Clone, Debug)]
pub struct Segment {
    whole: Arc<Outline>,
    /// Counted from the first of the fragment.
    rows: Range<u64>,
}

/// A fragment without its ids and spans.
#[derive(Debug)]
struct Outline {
    snapshot: Snapshot,
    child: Child,
    position: u64,
    columns: BTreeMap<ColumnId, Vec<Share>>,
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
    pub(crate) fn new(snapshot: Snapshot, leaf: &Leaf, columns: &[ColumnId]) -> Self {
        let fragment = leaf.fragment();
        let columns = columns.iter().map(|&id| (id, fragment.column(id).shares(&fragment.ids)));
        let (child, position) = (leaf.child.clone(), leaf.position);
        let rows = 0..child.rows;
        Self {
            whole: Arc::new(Outline { snapshot, child, position, columns: columns.collect() }),
            rows,
        }
    }

    /// The position of its first row in the snapshot.
    pub fn position(&self) -> u64 {
        self.whole.position + self.rows.start
    }

    /// How many rows it has.
    pub fn len(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// A range that has all its rows' ids, with no I/O.
    pub fn id_bounds(&self) -> Range<u64> {
        let Child { first, last, rows, .. } = self.whole.child;
        first + self.rows.start..last + 1 - (rows - self.rows.end)
    }

    /// Its rows' ids.
    pub async fn ids(&self) -> Result<IdSet> {
        Ok(self.leaf().await?.fragment().ids.slice(self.rows.clone()))
    }

    /// Some of its rows, counted from its first.
    #[must_use]
    pub fn slice(&self, rows: Range<u64>) -> Self {
        let place = |row: u64| self.rows.start + row.min(self.len());
        Self { whole: self.whole.clone(), rows: place(rows.start)..place(rows.end.max(rows.start)) }
    }

    async fn leaf(&self) -> Result<Leaf> {
        self.whole.snapshot.storage().leaf(&self.whole.child, self.whole.position).await
    }

    /// A column, and what each chunk holds of it in the whole fragment.
    fn shares(&self, name: &str) -> Result<(&Column, &[Share])> {
        let column = self.whole.snapshot.schema().column(name)?;
        let unplanned = || Error::invalid(format!("the scan was not planned with column {name:?}"));
        Ok((column, self.whole.columns.get(&column.id()).ok_or_else(unplanned)?))
    }

    /// How many of its rows lie among a share's.
    fn overlap(&self, share: &Share) -> u64 {
        share.places.end.min(self.rows.end).saturating_sub(share.places.start.max(self.rows.start))
    }

    /// The bounds of a column, with no I/O.
    pub fn bounds(&self, column: &str) -> Result<Bounds> {
        let (column, shares) = self.shares(column)?;
        let overlapping = || shares.iter().filter(|share| self.overlap(share) > 0);
        let all = || overlapping().map(|share| &share.chunk.stats);
        let is_written =
            shares.iter().map(|share| share.cells).sum::<u64>() == self.whole.child.rows;
        let form = Form::new(Codec::Raw, column.dtype().unwrap_or(DType::U8), []);
        let extreme = |pick: fn(&_) -> &Option<Bytes>, beats: fn(&Value, &Value) -> bool| {
            Stats::bounds_apply_to(column).then_some(())?;
            let known = all()
                .filter(|stats| stats.nulls < stats.rows)
                .map(|stats| decode_value(column, &form, pick(stats).clone()?, None).ok());
            known
                .collect::<Option<Vec<_>>>()?
                .into_iter()
                .reduce(|a, b| if beats(&b, &a) { b } else { a })
        };
        Ok(Bounds {
            min: extreme(|stats| &stats.min, Value::precedes),
            max: extreme(|stats| &stats.max, |a, b| b.precedes(a)),
            may_be_null: !is_written || all().any(|stats| stats.nulls > 0),
        })
    }

    /// About how many bytes reading a column gives, without decoding. It does no I/O.
    pub fn size(&self, column: &str) -> Result<u64> {
        let size = |share: &Share| {
            let stats = &share.chunk.stats;
            let part = self.overlap(share) as f64 / (share.places.end - share.places.start) as f64;
            let cells = (share.cells as f64 * part).ceil();
            stats.bytes.saturating_add(stats.outside) as f64 * cells / f64::from(stats.rows)
        };
        Ok(self.shares(column)?.1.iter().map(size).sum::<f64>().ceil() as u64)
    }

    /// A column's cells, with their forms and sizes and no payload read.
    pub async fn locate(&self, column: &str) -> Result<Located> {
        let snapshot = &self.whole.snapshot;
        let (column, leaf) = (snapshot.shared_column(column)?, self.leaf().await?);
        let ids: Vec<_> = leaf.fragment().ids.runs_at(self.rows.clone()).collect();
        locate(snapshot, &column, &[leaf], &ids).await
    }

    /// A column's values.
    pub async fn read(&self, column: &str) -> Result<Cells> {
        self.locate(column).await?.read().await
    }
}
