//! Which rows count as small, and reading many of them as one buffer a column.

use cenote_dataset::{
    Cell,
    engine::{Located, Runs},
};
use cenote_format::{Cells, Content, Context, DType, Error, Result, RowId};
use futures::future::{try_join, try_join_all};

use crate::{ahead::LocatedStep, loader::Config};

/// Beside copying a larger row, its own cell and read cost little.
const SMALL_ROW: u64 = 32 << 10;

/// The mean bytes of a row, as far as one step tells. None is 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowSize {
    pub(crate) stored: u64,
    /// Of the widest column.
    pub(crate) widest: u64,
    pub(crate) decoded: u64,
}

impl RowSize {
    /// That of a step's rows, if they are small and every cell is plain.
    pub(crate) fn if_small(config: &Config, located: &LocatedStep) -> Option<Self> {
        let rows = located.step.ids.len() as u64;
        if rows == 0 || !config.may_have_small_rows() {
            return None;
        }
        let mut sizes = Vec::new();
        for (column, cells) in config.columns.iter().zip(&located.cells) {
            let may_have_files = column.column.kind().content() == Content::Media
                && cells.iter().all(|cell| cell.form().is_none());
            if may_have_files || !cells.iter().all(Cell::is_plain) {
                return None;
            }
            let bytes = cells.iter().map(Cell::size).fold(0, u64::saturating_add);
            sizes.push(bytes.div_ceil(rows).max(1));
        }
        let stored = sizes.iter().copied().fold(0, u64::saturating_add);
        let widest = sizes.into_iter().max()?;
        let decoded = located.step.decoded_bytes.div_ceil(rows).max(1);
        (stored <= SMALL_ROW).then_some(Self { stored, widest, decoded })
    }
}

/// The ids of some rows, and their cells in each column.
pub(crate) async fn locate_columns(
    config: &Config,
    positions: &Runs,
) -> Result<(Vec<RowId>, Vec<Located>)> {
    let source = &config.source;
    let listed: Vec<u64> = positions.iter().collect();
    let columns = config.columns.iter();
    let columns = columns.map(|column| source.locate_runs(&column.name, positions, u64::MAX));
    let (ids, columns) = try_join(source.ids(&listed), try_join_all(columns)).await?;
    let rows = positions.len();
    if ids.len() != rows || columns.iter().any(|cells| cells.len() != rows) {
        return Err(Error::corrupt(format!("the source did not give the {rows} rows asked for")));
    }
    Ok((ids, columns))
}

/// Each column's cells, in one buffer unless there is a file among them.
pub(crate) async fn read_columns(config: &Config, columns: Vec<Located>) -> Result<Vec<Cells>> {
    let read = try_join_all(columns.into_iter().map(Located::read)).await?;
    let columns = read.into_iter().zip(&config.columns);
    columns.map(|(cells, column)| packed(cells).in_column(&column.name)).collect()
}

/// It checks what making a value of each cell would.
fn packed(cells: Cells) -> Result<Cells> {
    let Some(buffer) = cells.to_buffer() else { return Ok(cells) };
    if buffer.content() == Content::Text {
        buffer.as_text()?;
    } else if buffer.table().forms().iter().any(|form| form.dtype == DType::Bool) {
        let is_broken = |(dtype, bytes): (DType, &[u8])| {
            dtype == DType::Bool && bytes.iter().any(|&byte| byte > 1)
        };
        if buffer.iter().flatten().map(|(form, bytes)| (form.dtype, bytes)).any(is_broken) {
            return Err(Error::corrupt("a bool is neither 0 nor 1"));
        }
    }
    Ok(buffer.into_owned().into())
}
