//! `cenote query`.

use std::io::{self, IsTerminal};

use cenote::{
    Error, Kind, Result, fetch,
    interop::{Format, TableWriter},
    tql::{Outcome, Rows, Session, split_statements},
};
use clap::{Args, ValueEnum};

use crate::{
    brief,
    place::ReadingOrWriting,
    table::Table,
    terminal::{Out, committed, count, say, tell, warn_all},
};

/// A table on a terminal stops after this many rows.
const TERMINAL_ROWS: u64 = 200;
/// About how many bytes of cells are held at once.
const BATCH_BYTES: u64 = 32 << 20;

#[derive(Args)]
pub(crate) struct Query {
    #[command(flatten)]
    place: ReadingOrWriting,
    /// One statement, or several with ';' between them [default: read from standard input]
    #[arg(value_name = "TQL")]
    tql: Option<String>,
    /// How to print rows
    #[arg(long, value_enum, default_value_t)]
    output: Output,
    /// In CSV, leave text that a spreadsheet would run as a formula as it is
    #[arg(long)]
    exact: bool,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Output {
    #[default]
    Table,
    Csv,
    Jsonl,
    Parquet,
}

impl Query {
    pub(crate) async fn run(self) -> Result<()> {
        let mut session = Session::new(&self.place.open().await?);
        if let Some(message) = &self.place.writing.message {
            session.set_message(message);
        }
        if self.output == Output::Parquet && io::stdout().is_terminal() {
            return Err(Error::invalid("Parquet is binary; send the output to a file with '>'"));
        }
        let script = match &self.tql {
            Some(tql) => tql.clone(),
            None if io::stdin().is_terminal() => {
                return Err(Error::invalid("give the TQL as an argument, or on standard input"));
            }
            None => io::read_to_string(io::stdin())
                .map_err(|error| Error::from(error).within("standard input"))?,
        };
        for statement in split_statements(script.trim_start_matches('\u{feff}')) {
            let outcome = session.execute(statement.as_ref()).await?;
            self.show(outcome, session.in_transaction()).await?;
        }
        match session.in_transaction() {
            true => Err(Error::invalid(
                "there is a BEGIN with no COMMIT, so its changes were not committed",
            )),
            false => Ok(()),
        }
    }

    async fn show(&self, outcome: Outcome, in_transaction: bool) -> Result<()> {
        match outcome {
            Outcome::Rows(rows) => {
                warn_all(rows.warnings());
                match self.output {
                    Output::Table => print_table(rows).await,
                    Output::Csv => self.encode(Format::Csv, rows).await,
                    Output::Jsonl => self.encode(Format::Jsonl, rows).await,
                    Output::Parquet => self.encode(Format::Parquet, rows).await,
                }
            }
            Outcome::Changed { rows, commit } => {
                let end = if in_transaction {
                    "not committed yet".to_owned()
                } else {
                    committed(commit.as_ref())
                };
                let line = format!("{} changed: {end}", count(rows, "row"));
                // Other formats are read by programs, which expect rows alone.
                if self.output == Output::Table {
                    return say(line);
                }
                tell("done", line);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    async fn encode(&self, format: Format, mut rows: Rows) -> Result<()> {
        let mut writer =
            TableWriter::new(format, rows.schema(), io::BufWriter::new(Out), self.exact)?;
        while let Some(batch) = rows.next().await?.filter(|_| !Out::is_closed()) {
            let (length, mut start, mut bytes) = (batch.first().map_or(0, Vec::len), 0, 0);
            for end in 1..=length {
                bytes += batch.iter().map(|cells| cells[end - 1].size()).sum::<u64>();
                if bytes >= BATCH_BYTES || end == length {
                    let mut values = Vec::new();
                    for cells in &batch {
                        values.push(fetch(&cells[start..end]).await?);
                    }
                    writer.write(&values)?;
                    (start, bytes) = (end, 0);
                }
            }
        }
        writer.finish().map(warn_all)
    }
}

async fn print_table(mut rows: Rows) -> Result<()> {
    let columns = rows.schema().to_vec();
    let mut table = Table::new(columns.iter().map(|column| column.name()));
    for (at, column) in columns.iter().enumerate() {
        if column.is_scalar() && column.kind() == Kind::Tensor {
            table.align_right(at);
        }
    }
    let limit = if io::stdout().is_terminal() { TERMINAL_ROWS } else { u64::MAX };
    let mut seen = 0;
    while seen <= limit
        && let Some(batch) = rows.next().await?.filter(|_| !Out::is_closed())
    {
        let length = batch.first().map_or(0, Vec::len);
        let shown = (limit - seen).min(length as u64) as usize;
        let mut briefs = Vec::new();
        for (column, cells) in columns.iter().zip(&batch) {
            briefs.push(brief::cells(column, &cells[..shown]).await?);
        }
        (0..shown)
            .try_for_each(|row| table.add(briefs.iter().map(|column| brief::text(&column[row]))))?;
        seen += length as u64;
    }
    table.finish()?;
    match seen > limit {
        true => say(format_args!("(the first {limit} rows; for all, use --output or a pipe)")),
        false => say(format_args!("({})", count(seen, "row"))),
    }
}
