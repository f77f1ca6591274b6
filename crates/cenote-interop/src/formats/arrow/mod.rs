//! Record batches, from a Parquet file or from the caller.

mod stream;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use arrow::array::RecordBatch;
use cenote_arrow::{MappedColumn, Mapping};
use cenote_format::{Column, Context, Kind, Result, Value};

pub use self::stream::BatchSource;
use super::tables::{self, Columns, FINE_TIME, kind_of_bytes};
use crate::{
    import::{Batch, Input, Place, Sink, Slot},
    paths,
    source::Source,
};

/// A job has at most so many rows, and about so many bytes.
const JOB_ROWS: usize = 1 << 16;
const JOB_BYTES: u64 = 4 << 20;
/// What a file that is only named is taken to hold.
const NAMED_FILE_BYTES: u64 = 1 << 20;
/// The rows in which bytes may show what they are.
const SAMPLED_ROWS: usize = 64;

/// For each column of lists of numbers, how many levels of them are ragged or hold nulls.
#[derive(Default)]
pub(super) struct Nestings(HashMap<String, usize>);

impl Nestings {
    /// The columns that a first pass must look at. The dataset settles those that it has.
    pub(super) fn undecided(input: &Input, mapping: &Mapping) -> Vec<MappedColumn> {
        let columns = mapping.columns.iter().filter(|column| column.may_be_tensors());
        columns.filter(|column| input.schema.get(column.name()).is_none()).cloned().collect()
    }

    /// Looks at a column in the array of its field.
    pub(super) fn survey(
        &mut self,
        column: &mut MappedColumn,
        array: &arrow::array::ArrayRef,
    ) -> Result<()> {
        for start in (0..array.len()).step_by(JOB_ROWS) {
            column.nest_to_fit(&array.slice(start, JOB_ROWS.min(array.len() - start)))?;
        }
        let nesting = self.0.entry(column.name().to_owned()).or_default();
        *nesting = column.nesting().max(*nesting);
        Ok(())
    }

    fn apply(&self, input: &Input, column: &mut MappedColumn, sink: &mut Sink) {
        let name = column.name().to_owned();
        if let Some(known) = input.schema.get(&name) {
            column.nest(known.nesting());
        } else if let Some(&found) = self.0.get(&name).filter(|_| column.may_be_tensors())
            && found > column.nesting()
        {
            sink.warn(&format!(
                "column {name:?} is a sequence, since a list is ragged or has a null"
            ));
            column.nest(found);
        }
    }
}

/// Where a table is, and what that says of its rows.
pub(super) struct Origin {
    pub(super) place: Place,
    /// Where the paths of its files start.
    pub(super) folder: String,
    pub(super) split: Option<&'static str>,
    /// Columns of text that all its rows have alike.
    pub(super) constants: Vec<(String, Option<String>)>,
}

/// One table's columns, declared.
pub(super) struct Table {
    /// Each with its slot, and the slot for its files' paths.
    columns: Vec<(MappedColumn, Slot, Option<Slot>)>,
    constants: Vec<(Slot, Option<String>)>,
    media: Source,
    origin: Origin,
}

impl Table {
    /// Declares the columns of a table that starts with this batch.
    pub(super) fn declare(
        input: &Input,
        (mapping, nestings): (Mapping, &Nestings),
        origin: Origin,
        first: &RecordBatch,
        columns: &mut Columns,
        sink: &mut Sink,
    ) -> Result<Arc<Self>> {
        for warning in &mapping.warnings {
            match &warning.place {
                Some(place) => sink.warn_at(&warning.text, place),
                None => sink.warn(&warning.text),
            }
        }
        for name in &mapping.null_columns {
            sink.warn(&format!("column {name:?} was left out: it has only nulls"));
        }
        mapping.metadata.into_iter().try_for_each(|(key, value)| sink.metadata(&key, value))?;

        let mut taken: HashSet<_> = mapping.columns.iter().map(|c| c.name().to_owned()).collect();
        let sample = first.slice(0, first.num_rows().min(SAMPLED_ROWS));
        let mut declared = Vec::new();
        for mut column in mapping.columns {
            nestings.apply(input, &mut column, sink);
            if column.has_unknown_bytes() {
                let values = column.read(sample.column(column.field()))?.cells.into_values()?;
                let found = values.iter().find_map(first_kind).flatten();
                column.set_kind(columns.kind_of_files(column.name(), found, sink));
            }
            let slot = columns.declare(column.column(), sink)?;
            let mut path = None;
            let names = ["path".to_owned(), format!("{}_path", column.name())];
            if column.has_paths()
                && !column.is_described()
                && let Some(name) = names.into_iter().find(|name| taken.insert(name.clone()))
            {
                let paths = tables::nested(Column::text(name), column.nesting());
                path = Some(columns.declare(paths, sink)?);
            }
            declared.push((column, slot, path));
        }
        let mut constants = Vec::new();
        for (name, value) in &origin.constants {
            if taken.insert(name.clone()) {
                constants.push((columns.declare(Column::text(name), sink)?, value.clone()));
            }
        }
        let split = columns.split(origin.split, taken.iter().map(String::as_str), sink)?;
        constants.extend(split.map(|slot| (slot, origin.split.map(str::to_owned))));
        Ok(Arc::new(Self { columns: declared, constants, media: input.source.clone(), origin }))
    }

    /// Adds the rows of a batch, which has this many before it.
    pub(super) fn push(
        self: &Arc<Self>,
        batch: &RecordBatch,
        before: u64,
        sink: &mut Sink,
    ) -> Result<()> {
        let rows = batch.num_rows();
        let mut size = 0;
        let mut step = JOB_ROWS;
        if rows <= JOB_ROWS {
            size = self.size(batch)?;
            step = rows.div_ceil(size.div_ceil(JOB_BYTES).max(1) as usize).max(1);
        }
        // A job reads one named file, so that the reads overlap.
        if step >= rows && self.names_files(batch)? {
            (size, step) = (size + NAMED_FILE_BYTES, 1);
        }
        if rows == 0 || step < rows {
            return (0..rows).step_by(step).try_for_each(|start| {
                self.push(&batch.slice(start, step.min(rows - start)), before + start as u64, sink)
            });
        }
        let (table, batch) = (self.clone(), batch.clone());
        let place = self.origin.place.at("row", before);
        sink.push_columns(place, rows, 2 * size, move || table.read(&batch))
    }

    fn size(&self, batch: &RecordBatch) -> Result<u64> {
        self.columns.iter().map(|(column, ..)| column.size(batch.column(column.field()))).sum()
    }

    fn names_files(&self, batch: &RecordBatch) -> Result<bool> {
        for (column, ..) in &self.columns {
            if column.names_files(batch.column(column.field()))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn read(&self, arrays: &RecordBatch) -> Result<Batch> {
        let mut batch = Batch::new(arrays.num_rows());
        for (column, slot, path_slot) in &self.columns {
            let mut read = column.read(arrays.column(column.field()))?;
            if let Some(paths) = read.paths.take() {
                let kind = column.column().kind();
                read = read.map_items(Some(&paths), |bytes, path| match (bytes, path) {
                    (Value::Null, Value::Text(path)) => {
                        self.load(kind, &path).in_column(column.name())
                    }
                    (bytes, _) => Ok(bytes),
                })?;
                batch.set(*path_slot, paths);
            }
            read.failures.into_iter().for_each(|(row, error)| batch.fail(row, error));
            read.rounded.into_iter().for_each(|row| batch.warn(row, FINE_TIME));
            batch.set(*slot, read.cells);
        }
        for (slot, text) in &self.constants {
            batch.set_constant(*slot, text.as_deref())?;
        }
        Ok(batch)
    }

    fn load(&self, kind: Kind, path: &str) -> Result<Value> {
        let path = match self.origin.folder.as_str() {
            folder if paths::is_absolute(folder) && !paths::is_absolute(path) => {
                paths::join(folder, path)
            }
            folder => paths::resolve(folder, path),
        };
        let file = match kind {
            Kind::Bytes => self.media.read(&path).map(Value::Bytes),
            kind => self.media.read_media(kind, &path),
        };
        file.within(|| format!("the file {path:?}"))
    }
}

/// What the first bytes in a value look like, if it has any.
fn first_kind(value: &Value) -> Option<Option<Kind>> {
    match value {
        Value::Bytes(bytes) => Some(kind_of_bytes(bytes)),
        Value::Sequence(items) => items.iter().find_map(first_kind),
        _ => None,
    }
}
