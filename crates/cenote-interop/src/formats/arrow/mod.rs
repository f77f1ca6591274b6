//! Record batches, from a Parquet file, an Arrow file or the caller.

pub(super) mod files;
mod ipc;
mod stream;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use arrow::array::RecordBatch;
use bytes::Bytes;
use cenote_arrow::{ColumnCells, MappedColumn, Mapping};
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
            let array = array.slice(start, JOB_ROWS.min(array.len() - start));
            column.nest_to_fit(&array)?;
            // A tensor cannot hold the NULL that stands for no class.
            if column.may_be_tensors()
                && has_class_lists(column)
                && column.read(&array)?.cells.into_values()?.iter().any(has_no_class)
            {
                column.nest(usize::MAX);
            }
        }
        let nesting = self.0.entry(column.name().to_owned()).or_default();
        *nesting = column.nesting().max(*nesting);
        Ok(())
    }

    /// Nests a column as was found, and gives a warning if that makes it a sequence.
    pub(super) fn apply(&self, input: &Input, column: &mut MappedColumn) -> Option<String> {
        let name = column.name().to_owned();
        if let Some(known) = input.schema.get(&name) {
            column.nest(known.nesting());
        } else if let Some(&found) = self.0.get(&name).filter(|_| column.may_be_tensors())
            && found > column.nesting()
        {
            column.nest(found);
            return Some(format!(
                "column {name:?} is a sequence, since a list is ragged or has a null"
            ));
        }
        None
    }
}

/// Whether a column has lists of Hugging Face's class numbers.
pub(super) fn has_class_lists(column: &MappedColumn) -> bool {
    let has_lists = column.may_be_tensors() || column.nesting() > 0;
    has_lists && !column.is_described() && column.column().kind() == Kind::Label
}

/// Whether a value has the number that Hugging Face writes where there is no class.
fn has_no_class(value: &Value) -> bool {
    match value {
        Value::Tensor(numbers) => numbers.numbers().any(|number| number.as_int() == Some(-1)),
        Value::Sequence(items) => items.iter().any(has_no_class),
        _ => false,
    }
}

/// A column's cells in a batch, with NULL where a list has no class.
pub(super) fn read_column(column: &MappedColumn, batch: &RecordBatch) -> Result<ColumnCells> {
    let read = column.read(batch.column(column.field()))?;
    if column.may_be_tensors() || !has_class_lists(column) {
        return Ok(read);
    }
    read.map_items(None, |value, _| Ok(if has_no_class(&value) { Value::Null } else { value }))
}

/// Reports the columns that a mapping changes or leaves out.
pub(super) fn warn_of(mapping: &Mapping, sink: &mut Sink) {
    for warning in &mapping.warnings {
        match &warning.place {
            Some(place) => sink.warn_at(&warning.text, place),
            None => sink.warn(&warning.text),
        }
    }
    for name in &mapping.null_columns {
        sink.warn(&format!("column {name:?} was left out: it has only nulls"));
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

impl Origin {
    fn resolve(&self, path: &str) -> String {
        if paths::is_absolute(&self.folder) && !paths::is_absolute(path) {
            return paths::join(&self.folder, path);
        }
        paths::resolve(&self.folder, path)
    }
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
        warn_of(&mapping, sink);
        mapping.metadata.into_iter().try_for_each(|(key, value)| sink.metadata(&key, value))?;

        let mut taken: HashSet<_> = mapping.columns.iter().map(|c| c.name().to_owned()).collect();
        let sample = first.slice(0, first.num_rows().min(SAMPLED_ROWS));
        let mut mapped = mapping.columns;
        let mut images = Vec::new();
        for column in &mut mapped {
            nestings.apply(input, column).inspect(|text| sink.warn(text));
            if column.has_unknown_bytes() {
                let found = first_file(column, &sample)?.and_then(|file| kind_of_bytes(&file));
                column.set_kind(columns.kind_of_files(column.name(), found, sink));
            }
            let has_images = column.column().kind() == Kind::Image && !column.is_described();
            images.push(if has_images {
                first_image(input, column, &sample, &origin)?
            } else {
                None
            });
        }
        let mut declared = Vec::new();
        for (mut column, image) in mapped.into_iter().zip(&images) {
            if let Some(file) = image {
                let row = images.iter().flatten();
                column.set_kind(columns.kind_of_images(column.name(), "", file, row, sink));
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
            let mut read = read_column(column, arrays)?;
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
        let path = self.origin.resolve(path);
        let file = match kind {
            Kind::Bytes => self.media.read(&path).map(Value::Bytes),
            kind => self.media.read_media(kind, &path),
        };
        file.within(|| format!("the file {path:?}"))
    }
}

/// The first of some values that is neither NULL nor a sequence.
fn first_item(values: Vec<Value>) -> Option<Value> {
    values.into_iter().find_map(|value| match value {
        Value::Null => None,
        Value::Sequence(items) => first_item(items),
        item => Some(item),
    })
}

fn first_file(column: &MappedColumn, rows: &RecordBatch) -> Result<Option<Bytes>> {
    match first_item(column.read(rows.column(column.field()))?.cells.into_values()?) {
        Some(Value::Bytes(file)) => Ok(Some(file)),
        _ => Ok(None),
    }
}

/// The first file that a column has, or else names.
fn first_image(
    input: &Input,
    column: &MappedColumn,
    rows: &RecordBatch,
    origin: &Origin,
) -> Result<Option<Bytes>> {
    if let Some(file) = first_file(column, rows)? {
        return Ok(Some(file));
    }
    let paths = column.read(rows.column(column.field()))?.paths.unwrap_or_default();
    let path = first_item(paths.into_values()?);
    Ok(path.and_then(|path| input.source.read(&origin.resolve(path.as_str()?)).ok()))
}
