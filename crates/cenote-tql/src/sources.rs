//! The snapshots that one statement reads.

use std::{collections::BTreeMap, fmt};

use cenote_dataset::{Cell, Snapshot};
use cenote_format::{Column, Content, DType, Result, RowId};

use crate::{
    plan::Context,
    types::{self, packed::Entry},
};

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

/// The open snapshot, then one for each reference after `AT`.
pub(crate) struct Sources {
    snapshots: Vec<Snapshot>,
    /// The widest dtype in each column of media that declares none.
    dtypes: BTreeMap<Slot, DType>,
}

impl Sources {
    pub(crate) async fn open(context: &Context, references: &[String]) -> Result<Self> {
        let mut snapshots = vec![context.snapshot.clone()];
        for reference in references {
            snapshots.push(context.version(None, Some(reference)).await?.snapshot());
        }
        let mut dtypes = BTreeMap::new();
        for (number, snapshot) in snapshots.iter().enumerate() {
            for (at, column) in snapshot.schema().columns().iter().enumerate() {
                if column.kind().content() == Content::Media && column.dtype().is_none() {
                    let found = snapshot.summary(column.name()).await?.dtypes;
                    let widest = found.into_iter().reduce(types::promoted).unwrap_or(DType::U8);
                    dtypes.insert(Slot { snapshot: number, column: at }, widest);
                }
            }
        }
        Ok(Self { snapshots, dtypes })
    }

    pub(crate) fn snapshots(&self) -> &[Snapshot] {
        &self.snapshots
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
            if let Entry::Stored(slot, id) = entry {
                wanted.entry(*slot).or_default().push(*id);
            }
        }
        let mut found = BTreeMap::new();
        for (slot, ids) in wanted {
            let cells = self.snapshots[slot.snapshot].cells(self.column(slot).name(), &ids).await?;
            found.insert(slot, cells.into_iter());
        }
        let cell = |entry| match entry {
            Entry::Stored(slot, _) => found.get_mut(&slot)?.next(),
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
