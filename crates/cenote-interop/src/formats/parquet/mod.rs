//! Parquet, with Arrow's tensors and Hugging Face's media and classes.

mod held;
mod parallel;

use arrow::array::RecordBatch;
use cenote_arrow::{MappedColumn, Mapping};
use cenote_format::{Error, Result};
use cenote_tables::engine::Parquet;
use percent_encoding::percent_decode_str;

pub(super) use self::held::{Held, has_no_files};
use super::{
    arrow::{Nestings, Origin, Table, has_class_lists},
    tables::{self, Columns, split_of_file},
};
use crate::{
    import::{Input, Place, Sink},
    paths,
    source::Entry,
};

pub(super) fn is_parquet(path: &str) -> bool {
    paths::has_extension(path, &["parquet", "pq", "parq"])
}

pub(super) fn import(input: &Input, sink: &mut Sink) -> Result<()> {
    let files = input.files("Parquet files", is_parquet)?;
    if input.documents().files().under("_delta_log").next().is_some() {
        return Err(Error::unsupported(
            "it is a Delta table, whose files may hold deleted rows; write it out as plain Parquet",
        ));
    }
    let mut columns = Columns::new(input)?;
    let (mut nestings, mut readable, mut rows) = (Nestings::default(), Vec::new(), 0u64);
    tables::each_file(&files, sink, |entry, _| {
        if rows < tables::rows_to_survey(input) {
            let file = Parquet::open(input.documents().file(&entry.path)?)?;
            let mapping = Mapping::of_stored(file.schema(), file.annotated())?;
            columns.check_count(mapping.columns.len())?;
            survey(input, &file, &mapping, &mut nestings)?;
            rows = rows.saturating_add(file.rows());
            readable.push(entry.clone());
        }
        Ok(())
    })?;
    sink.expect(rows)?;
    tables::each_file(&readable, sink, |entry, sink| {
        read(input, entry, &nestings, &mut columns, sink)
    })?;
    if readable.is_empty() { Ok(()) } else { columns.finish() }
}

/// Reads the lists of numbers that the footer does not show to be tensors.
fn survey(input: &Input, file: &Parquet, mapping: &Mapping, nestings: &mut Nestings) -> Result<()> {
    let mut columns = Nestings::undecided(input, mapping);
    columns.retain(|column| {
        column.may_be_ragged()
            || has_class_lists(column)
            || file.may_have_nulls(column.leaf_index())
    });
    let mut fields: Vec<_> = columns.iter().map(MappedColumn::field).collect();
    fields.dedup();
    if fields.is_empty() {
        return Ok(());
    }
    parallel::read(input, file, &fields, |batch| {
        for column in &mut columns {
            let at = fields.partition_point(|field| *field < column.field());
            nestings.survey(column, batch.column(at))?;
        }
        Ok(())
    })
}

fn read(
    input: &Input,
    entry: &Entry,
    nestings: &Nestings,
    columns: &mut Columns,
    sink: &mut Sink,
) -> Result<()> {
    let file = Parquet::open(input.documents().file(&entry.path)?)?;
    let mut declare = |first: &RecordBatch, sink: &mut Sink| {
        let mapping = Mapping::of_stored(file.schema(), file.annotated())?;
        let origin = Origin {
            place: Place::new(&*entry.path),
            folder: tables::fields::folder_of(input, &entry.path).to_owned(),
            split: split_of_file(input, &entry.path),
            constants: partitions(&entry.path),
        };
        Table::declare(input, (mapping, nestings), origin, first, columns, sink)
    };
    let fields: Vec<_> = (0..file.schema().fields().len()).collect();
    let (mut declared, mut rows) = (None, 0);
    parallel::read(input, &file, &fields, |batch| {
        let table = match &mut declared {
            Some(table) => table,
            none => none.insert(declare(&batch, sink)?),
        };
        table.push(&batch, rows, sink)?;
        rows += batch.num_rows() as u64;
        Ok(())
    })?;
    if declared.is_none() {
        declare(&RecordBatch::new_empty(file.schema().clone()), sink)?;
    }
    Ok(())
}

/// The columns that Hive and Spark keep in the names of folders, as in `year=2024/`.
fn partitions(path: &str) -> Vec<(String, Option<String>)> {
    let plain = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = paths::parent(path).split('/').filter_map(|folder| folder.split_once('='));
    let column = |(at, (name, value))| {
        let value = (value != "__HIVE_DEFAULT_PARTITION__").then(|| plain(value));
        (tables::column_name(&plain(name), at), value)
    };
    pairs.enumerate().map(column).collect()
}
