//! What two sides both changed, and the user's choices about it.

use std::{collections::HashMap, fmt, sync::Arc};

use cenote_dataset::{Cell, fetch};
use cenote_format::{Column, ColumnId, Error, Result, RowId, Value, layout::Stamp};

use crate::reconcile::Sides;

/// One side of a merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// The branch that takes the merge.
    Ours,
    /// The commit that is merged in. In a revert, the state before the reverted commit.
    Theirs,
}

impl Side {
    pub(crate) fn other(self) -> Self {
        self.pick(Self::Theirs, Self::Ours)
    }

    pub(crate) fn pick<T>(self, ours: T, theirs: T) -> T {
        if self == Self::Ours { ours } else { theirs }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.pick("ours", "theirs"))
    }
}

/// How to settle one conflict.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Resolution {
    /// As the branch that takes the merge has it.
    Ours,
    /// As the commit that is merged in has it.
    Theirs,
    /// With a new value, for a conflict in a cell.
    Value(Value),
}

/// What is in conflict. It holds what each side did, so that a choice made about it does not apply
/// once either side has changed it again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Cell { row: RowId, column: ColumnId, stamps: [Option<Stamp>; 2] },
    Row { row: RowId, deleted_by: Side, stamps: Vec<Stamp> },
    Schema { column: Option<ColumnId>, description: String, stamps: Vec<Stamp> },
}

/// Something that both sides changed, each in its own way: a cell, a row or a part of the schema.
#[derive(Clone, Debug)]
pub struct Conflict {
    pub(crate) subject: Subject,
    /// The versions, all under the merged schema.
    pub(crate) sides: Arc<Sides>,
}

impl Conflict {
    /// The row, unless the conflict is in the schema.
    pub fn row(&self) -> Option<RowId> {
        match self.subject {
            Subject::Cell { row, .. } | Subject::Row { row, .. } => Some(row),
            Subject::Schema { .. } => None,
        }
    }

    /// The column, as the merge has it, unless the conflict is about a whole row or the dataset.
    pub fn column(&self) -> Option<&Column> {
        let id = match self.subject {
            Subject::Cell { column, .. } => column,
            Subject::Schema { column, .. } => column?,
            Subject::Row { .. } => return None,
        };
        self.sides.ours.schema().by_id(id)
    }

    /// The side that deleted a row which the other changed.
    pub fn deleted_by(&self) -> Option<Side> {
        if let Subject::Row { deleted_by, .. } = self.subject { Some(deleted_by) } else { None }
    }

    /// For a cell: the cell in the merge base, in ours and in theirs, with no payload read. Labels
    /// have the numbers of [`Conflict::column`].
    pub async fn cells(&self) -> Result<Option<[Cell; 3]>> {
        let Some((row, column)) = self.row().zip(self.column()) else { return Ok(None) };
        let mut cells: [Cell; 3] = Default::default();
        for (cell, side) in
            cells.iter_mut().zip([&self.sides.bases[0], &self.sides.ours, &self.sides.theirs])
        {
            if !side.fragment(&(row.0..row.0 + 1).into()).await?.ids.is_empty() {
                *cell = side.cells(column.name(), &[row]).await?.pop().unwrap_or_default();
            }
        }
        Ok(Some(cells))
    }

    /// The values of [`Conflict::cells`].
    pub async fn values(&self) -> Result<Option<[Value; 3]>> {
        let Some(cells) = self.cells().await? else { return Ok(None) };
        Ok(fetch(&cells).await?.try_into().ok())
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subject {
            Subject::Cell { row, .. } => {
                write!(
                    f,
                    "_id {row}, column {:?}: changed on both sides",
                    self.column().map_or("", Column::name)
                )
            }
            Subject::Row { row, deleted_by, .. } => {
                write!(
                    f,
                    "_id {row}: deleted in {deleted_by} and changed in {}",
                    deleted_by.other()
                )
            }
            Subject::Schema { description, .. } => f.write_str(description),
        }
    }
}

/// The error for conflicts that nobody has settled.
pub(crate) fn refusal(summary: &str, conflicts: &[Conflict]) -> Error {
    const SHOWN: usize = 3;
    let mut parts: Vec<String> = conflicts.iter().take(SHOWN).map(Conflict::to_string).collect();
    if conflicts.len() > SHOWN {
        parts.push(format!("and {} more", conflicts.len() - SHOWN));
    }
    Error::conflict(format!("{summary} ({})", parts.join("; ")))
}

/// The choices that the user has made.
#[derive(Debug, Default)]
pub(crate) struct Choices {
    pub(crate) each: HashMap<Subject, Side>,
    pub(crate) rest: Option<Side>,
}

impl Choices {
    /// The side that wins. If nobody has chosen, that is ours for now, and the subject is `open`.
    pub(crate) fn settle(&self, subject: Subject, open: &mut Vec<Subject>) -> Side {
        self.each.get(&subject).copied().or(self.rest).unwrap_or_else(|| {
            open.push(subject);
            Side::Ours
        })
    }
}
