//! A query's rows on standard output.

use std::io::{self, IsTerminal};

use cenote::{
    Cell, Column, Error, Kind, Result,
    engine::{Located, read_columns},
    interop::{Format, TableWriter},
    tql::Rows,
};
use clap::ValueEnum;

use crate::{
    brief,
    table::Table,
    terminal::{Out, count, print, say, warn_all},
};

/// What is printed for people on a terminal stops after this many rows.
const TERMINAL_ROWS: u64 = 200;
/// About how many bytes of cells are held at once.
const BATCH_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(crate) enum Output {
    /// For people: a line for each row
    #[default]
    Table,
    /// For people: a line for each cell, uncut
    Records,
    Csv,
    Jsonl,
    Parquet,
}

impl Output {
    /// The others are read by programs, which expect rows alone.
    pub(crate) fn is_for_people(self) -> bool {
        matches!(self, Self::Table | Self::Records)
    }

    pub(crate) fn checked(self) -> Result<Self> {
        if self == Self::Parquet && io::stdout().is_terminal() {
            return Err(Error::invalid("Parquet is binary; send the output to a file with '>'"));
        }
        Ok(self)
    }

    /// `exact` leaves text that a spreadsheet would run as it is.
    pub(crate) async fn print(self, rows: Rows, exact: bool) -> Result<()> {
        match self {
            Self::Table => print_table(rows).await,
            Self::Records => print_records(rows).await,
            Self::Csv => encode(Format::Csv, rows, exact).await,
            Self::Jsonl => encode(Format::Jsonl, rows, exact).await,
            Self::Parquet => encode(Format::Parquet, rows, exact).await,
        }
    }
}

async fn encode(format: Format, mut rows: Rows, exact: bool) -> Result<()> {
    let mut writer = TableWriter::new(format, rows.schema(), Out, exact)?;
    while let Some(mut batch) = rows.next_located().await?.filter(|_| !Out::is_closed()) {
        while batch.first().is_some_and(|column| !column.is_empty()) {
            let count = Located::rows_within(&batch, BATCH_BYTES);
            let located = batch.iter_mut().map(|column| column.split_to(count)).collect();
            writer.write_cells(read_columns(located, |_, cells| Ok(cells)).await?)?;
        }
    }
    writer.finish().map(warn_all)
}

async fn print_table(rows: Rows) -> Result<()> {
    let mut table = Table::new(rows.schema().iter().map(Column::name));
    for (at, column) in rows.schema().iter().enumerate() {
        if column.is_scalar() && column.kind() == Kind::Tensor {
            table.align_right(at);
        }
    }
    let footer = each_in_brief(rows, |row| table.add(row)).await?;
    table.finish()?;
    say(footer)
}

async fn print_records(rows: Rows) -> Result<()> {
    let names: Vec<_> = rows.schema().iter().map(|column| column.name().to_owned()).collect();
    let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    let record = |row: Vec<String>| {
        let mut cells = names.iter().zip(row);
        cells.try_for_each(|(name, cell)| say(format_args!("{name:width$}  {cell}")))?;
        print("")
    };
    say(each_in_brief(rows, record).await?)
}

/// Prints a result of one column as lines, whole.
pub(crate) async fn print_lines(rows: Rows) -> Result<()> {
    each_in_brief(rows, |row| say(row.concat())).await.map(drop)
}

/// Hands on each row as text, and gives the line that counts them.
async fn each_in_brief(
    mut rows: Rows,
    mut take: impl FnMut(Vec<String>) -> Result<()>,
) -> Result<String> {
    let columns = rows.schema().to_vec();
    let limit = if io::stdout().is_terminal() { TERMINAL_ROWS } else { u64::MAX };
    let mut seen = 0;
    while seen <= limit
        && let Some(batch) = rows.next().await?.filter(|_| !Out::is_closed())
    {
        let length = batch.first().map_or(0, Vec::len);
        let shown = (limit - seen).min(length as u64) as usize;
        in_brief(&columns, &batch, shown).await?.into_iter().try_for_each(&mut take)?;
        seen += length as u64;
    }
    Ok(match seen > limit {
        true => format!("(the first {limit} rows; for all, use csv, jsonl or a pipe)"),
        false => format!("({})", count(seen, "row")),
    })
}

/// The first `rows` rows of a batch, as text.
pub async fn in_brief(
    columns: &[Column],
    batch: &[Vec<Cell>],
    rows: usize,
) -> Result<Vec<Vec<String>>> {
    let mut briefs = Vec::new();
    for (column, cells) in columns.iter().zip(batch) {
        briefs.push(brief::cells(column, &cells[..rows]).await?);
    }
    let row = |row: usize| briefs.iter().map(|column| brief::text(&column[row])).collect();
    Ok((0..rows).map(row).collect())
}
