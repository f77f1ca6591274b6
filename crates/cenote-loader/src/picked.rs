//! Where each small row of a step is: in the cache, or among those that were read for the step.

use std::sync::Arc;

use cenote_dataset::engine::{Located, Runs};
use cenote_format::{Cells, Form, Result, RowId, Value, layout::CellBuffer};

use crate::{
    Collate,
    cache::CachedRows,
    collate::Collation,
    fetch::copied,
    loader::Config,
    small::{locate_columns, read_columns},
};

/// The piece of a row that is not in the cache.
const UNCACHED: usize = usize::MAX;

pub(crate) struct Picked {
    pub(crate) step: u64,
    pub(crate) positions: Vec<u64>,
    pub(crate) ids: Vec<RowId>,
    /// The piece of each row, and its row there.
    rows: Vec<(usize, usize)>,
    cached: Arc<CachedRows>,
    /// For each column, the rows that are not in the cache. It is empty if there are none.
    unread: Vec<Located>,
    /// The same once they have been read.
    read: Vec<Cells>,
}

impl Picked {
    /// Reads no payload.
    pub(crate) async fn locate(
        config: Arc<Config>,
        cached: Arc<CachedRows>,
        epoch: u64,
        step: u64,
    ) -> Result<Self> {
        let positions = config.positions(epoch, step);
        let mut rows = Vec::with_capacity(positions.len());
        let mut ids = Vec::with_capacity(positions.len());
        let mut uncached = Runs::default();
        for &position in &positions {
            let (piece, row, id) = cached.find(position).unwrap_or_else(|| {
                uncached.push(position..position + 1);
                (UNCACHED, uncached.len() - 1, RowId(0))
            });
            rows.push((piece, row));
            ids.push(id);
        }
        let mut unread = Vec::new();
        if !uncached.is_empty() {
            let found;
            (found, unread) = locate_columns(&config, &uncached).await?;
            for (id, &(piece, row)) in ids.iter_mut().zip(&rows) {
                if piece == UNCACHED {
                    *id = found[row];
                }
            }
        }
        Ok(Self { step, positions, ids, rows, cached, unread, read: Vec::new() })
    }

    pub(crate) fn is_cached(&self) -> bool {
        self.unread.is_empty()
    }

    pub(crate) fn unread_bytes(&self) -> u64 {
        self.unread.iter().map(Located::size).fold(0, u64::saturating_add)
    }

    /// The bytes of its rows in the cache.
    pub(crate) fn cached_bytes(&self) -> u64 {
        let rows = || self.rows.iter().filter(|(piece, _)| *piece != UNCACHED);
        let columns = self.cached.columns.iter().map(|column| {
            rows().map(|&(piece, row)| column.pieces[piece].table().size_of(row)).sum::<u64>()
        });
        columns.sum()
    }

    /// Reads the rows that are not in the cache.
    pub(crate) async fn read(&mut self, config: &Config) -> Result<()> {
        self.read = read_columns(config, std::mem::take(&mut self.unread)).await?;
        Ok(())
    }

    /// Each cell of a column, as a buffer and a row of it, unless there is a file among them.
    #[inline]
    pub(crate) fn cells(
        &self,
        column: usize,
    ) -> Option<impl Iterator<Item = (&CellBuffer, usize)>> {
        let read = match self.read.get(column) {
            Some(cells) => Some(cells.as_buffer()?),
            None => None,
        };
        let pieces = &self.cached.columns[column].pieces[..];
        Some(self.rows.iter().map(move |&(piece, row)| match read {
            Some(read) if piece == UNCACHED => (read, row),
            _ => (&pieces[piece], row),
        }))
    }

    /// The form of all the cells of a column, if they share one and none is null.
    pub(crate) fn shared_form(&self, column: usize) -> Option<&Form> {
        let mut forms = self.cells(column)?.map(|(cells, row)| cells.table().form(row));
        let first = forms.next()??;
        let read = self.read.get(column).and_then(Cells::as_buffer);
        let is_all_read = read.is_some_and(|read| read.len() == self.rows.len());
        let is_known = (is_all_read || self.cached.columns[column].form.as_ref() == Some(first))
            && read
                .is_none_or(|read| read.table().uniform().is_some_and(|(form, _)| form == first));
        (is_known || forms.all(|form| form == Some(first))).then_some(first)
    }

    /// A column's values. Those that the caller may get do not share the cache's memory.
    pub(crate) fn values(&self, config: &Config, column: usize) -> Result<Vec<Value>> {
        let collation = &config.columns[column].collation;
        let are_joined = matches!(collation, Collation::As(Collate::Stack | Collate::Pad(_)));
        let mut values = Vec::with_capacity(self.rows.len());
        for &(piece, row) in &self.rows {
            let value = match piece {
                UNCACHED => self.read[column].get(row)?,
                _ => self.cached.columns[column].pieces[piece].value(row)?,
            };
            values.push(if are_joined { value } else { copied(value)? });
        }
        Ok(values)
    }
}
