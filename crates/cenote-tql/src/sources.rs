//! The snapshots that one statement reads.

use std::{collections::BTreeMap, fmt, sync::Arc};

use cenote_dataset::{Cell, Snapshot};
use cenote_format::{Column, Content, DType, IdSet, Result, RowId};

use crate::types::{self, packed::Entry};

/// A column of one of the [`Sources`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot {
    pub(crate) snapshot: usize,
    pub(crate) column: usize,
}

impl Slot {
    pub(crate) fn to_bits(self) -> u64 {
        (self.snapshot << 32 | self.column) as u64
    }

    pub(crate) fn from_bits(bits: u64) -> Self {
        Self { snapshot: (bits >> 32) as usize, column: bits as u32 as usize }
    }
}

/// The open snapshot, then the others that the statement names.
pub(crate) struct Sources {
    snapshots: Vec<Snapshot>,
    /// The widest dtype in each column of media that declares none.
    dtypes: BTreeMap<Slot, DType>,
    /// For each snapshot, if the statement speaks of positions.
    positions: Vec<Arc<Positions>>,
}

/// The ids of a snapshot's rows, by their places in stored order.
pub(crate) struct Positions {
    ids: IdSet,
    /// Where each run of ids starts.
    starts: Vec<u64>,
}

impl Positions {
    fn new(ids: IdSet) -> Self {
        let start = |next: &mut u64, run: &std::ops::Range<u64>| {
            Some(std::mem::replace(next, *next + (run.end - run.start)))
        };
        Self { starts: ids.runs().iter().scan(0, start).collect(), ids }
    }

    /// Whether each row's id is its position.
    pub(crate) fn are_ids(&self) -> bool {
        matches!(self.ids.runs(), [] | [std::ops::Range { start: 0, .. }])
    }

    pub(crate) fn position_of(&self, id: i64) -> Option<i64> {
        let (id, runs) = (u64::try_from(id).ok()?, self.ids.runs());
        let at = runs.partition_point(|run| run.end <= id);
        Some((self.starts.get(at)? + id.checked_sub(runs[at].start)?) as i64)
    }

    /// A negative position counts from the end.
    pub(crate) fn id_at(&self, position: i64) -> Option<i64> {
        let rows = self.starts.last()? + self.ids.runs().last().map(|run| run.end - run.start)?;
        let position =
            u64::try_from(position).ok().or_else(|| rows.checked_add_signed(position))?;
        let at = self.starts.partition_point(|start| *start <= position) - 1;
        (position < rows).then(|| (self.ids.runs()[at].start + (position - self.starts[at])) as i64)
    }
}

impl Sources {
    pub(crate) async fn open(snapshots: Vec<Snapshot>, uses_positions: bool) -> Result<Self> {
        let (mut dtypes, mut positions) = (BTreeMap::new(), Vec::new());
        for (number, snapshot) in snapshots.iter().enumerate() {
            if uses_positions {
                positions.push(Arc::new(Positions::new(snapshot.row_ids().await?)));
            }
            for (at, column) in snapshot.schema().columns().iter().enumerate() {
                if column.kind().content() == Content::Media && column.dtype().is_none() {
                    let found = snapshot.summary(column.name()).await?.dtypes;
                    let widest = found.into_iter().reduce(types::promoted).unwrap_or(DType::U8);
                    dtypes.insert(Slot { snapshot: number, column: at }, widest);
                }
            }
        }
        Ok(Self { snapshots, dtypes, positions })
    }

    /// The same with one more snapshot, whose cells are only read.
    pub(crate) fn with_snapshot(&self, snapshot: Snapshot) -> Self {
        let snapshots = self.snapshots.iter().cloned().chain([snapshot]).collect();
        Self { snapshots, dtypes: self.dtypes.clone(), positions: self.positions.clone() }
    }

    pub(crate) fn snapshots(&self) -> &[Snapshot] {
        &self.snapshots
    }

    pub(crate) fn positions(&self, snapshot: usize) -> Option<&Arc<Positions>> {
        self.positions.get(snapshot)
    }

    pub(crate) fn column(&self, slot: Slot) -> &Column {
        &self.snapshots[slot.snapshot].schema().columns()[slot.column]
    }

    /// A stored column's type inside a plan.
    pub(crate) fn planned_column(&self, slot: Slot) -> Column {
        let column = self.column(slot).clone();
        match self.dtypes.get(&slot) {
            Some(dtype) => column.with_dtype(*dtype),
            None => column,
        }
    }

    /// The cells of these entries. It reads no payload.
    pub(crate) async fn cells(&self, entries: Vec<Entry>) -> Result<Vec<Cell>> {
        let mut wanted: BTreeMap<Slot, Vec<RowId>> = BTreeMap::new();
        for entry in &entries {
            match entry {
                Entry::Stored(slot, id) => wanted.entry(*slot).or_default().push(*id),
                Entry::Gathered(slot, ids) => {
                    wanted.entry(*slot).or_default().extend(ids.iter().flatten())
                }
                Entry::Value(_) => {}
            }
        }
        let mut found = BTreeMap::new();
        for (slot, ids) in wanted {
            let cells = self.snapshots[slot.snapshot].cells(self.column(slot).name(), &ids).await?;
            found.insert(slot, cells.into_iter());
        }
        let cell = |entry| match entry {
            Entry::Stored(slot, _) => found.get_mut(&slot)?.next(),
            Entry::Gathered(slot, ids) => {
                let cells = found.get_mut(&slot)?;
                let item = |id: &Option<RowId>| id.and_then(|_| cells.next()).unwrap_or_default();
                Some(Cell::gathered(ids.iter().map(item).collect()))
            }
            Entry::Value(value) => Some(Cell::from(value)),
        };
        Ok(entries.into_iter().filter_map(cell).collect())
    }
}

impl fmt::Debug for Sources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} snapshots", self.snapshots.len())
    }
}
