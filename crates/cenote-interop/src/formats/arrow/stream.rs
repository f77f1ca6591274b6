//! Record batches that the caller gives.

use std::{
    fmt,
    io::{BufWriter, Seek},
    iter,
};

use arrow::{
    array::{RecordBatch, RecordBatchReader},
    datatypes::SchemaRef,
    error::ArrowError,
    ipc::{reader::StreamReader, writer::StreamWriter},
};
use cenote_arrow::{MappedColumn, Mapping, misfit};
use cenote_format::{Error, Kind, Result, Value};

use super::{JOB_ROWS, Nestings, Origin, Table};
use crate::{
    formats::tables::{self, Columns},
    import::{Input, Place, Sink},
};

/// Batches past this many bytes wait for their second pass in a temporary file.
const MAX_HELD: usize = 64 << 20;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send>;

/// A stream of Arrow's record batches, for [`import_batches`](crate::import_batches).
///
/// A new column of lists of numbers takes two passes, since only its values tell tensors from ragged
/// sequences. For that the stream is held, past 64 MiB in a temporary file, unless it has a
/// [`preview`](Self::preview).
#[must_use]
pub struct BatchSource {
    pub(crate) name: String,
    rows: Option<u64>,
    schema: SchemaRef,
    batches: Batches,
    preview: Option<Batches>,
}

impl<R: RecordBatchReader + Send + 'static> From<R> for BatchSource {
    fn from(reader: R) -> Self {
        let name = "memory://arrow".to_owned();
        Self { name, rows: None, schema: reader.schema(), batches: Box::new(reader), preview: None }
    }
}

impl BatchSource {
    /// Calls it `memory://NAME` in messages and in the lineage.
    pub fn name(self, name: &str) -> Self {
        Self { name: format!("memory://{name}"), ..self }
    }

    /// Says how many rows it has, for the progress.
    pub fn rows(self, rows: u64) -> Self {
        Self { rows: Some(rows), ..self }
    }

    /// Gives the same rows a second time, to be read only if a first pass is needed.
    pub fn preview(self, reader: impl RecordBatchReader + Send + 'static) -> Self {
        Self { preview: Some(Box::new(reader)), ..self }
    }

    pub(crate) fn import(mut self, input: &Input, sink: &mut Sink) -> Result<()> {
        let mut columns = Columns::new(input)?;
        let mut mapping = mapping_of(&self.schema)?;
        columns.check_count(mapping.columns.len())?;
        self.rows.map(|rows| sink.expect(rows)).transpose()?;

        let (mut nestings, mut undecided) =
            (Nestings::default(), Nestings::undecided(input, &mapping));
        if !undecided.is_empty() {
            self.look_ahead(tables::rows_to_survey(input), |batch| {
                let survey = |column: &mut MappedColumn| {
                    nestings.survey(column, batch.column(column.field()))
                };
                undecided.iter_mut().try_for_each(survey)
            })?;
        }

        let first =
            self.batches.find(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0));
        let first = first.unwrap_or_else(|| Ok(RecordBatch::new_empty(self.schema.clone())));
        let first = checked(first, &self.schema)?;
        take_classes(input, &mut mapping, &first)?;
        let folder = std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned();
        let origin = Origin { place: Place::new(""), folder, split: None, constants: Vec::new() };
        let table =
            Table::declare(input, (mapping, &nestings), origin, &first, &mut columns, sink)?;
        columns.finish()?;

        let mut rows = 0;
        for batch in iter::once(Ok(first)).chain(self.batches) {
            let batch = checked(batch, &self.schema)?;
            table.push(&batch, rows, sink)?;
            rows += batch.num_rows() as u64;
        }
        Ok(())
    }

    /// A hash of its values, however they are cut into batches.
    pub(crate) fn digest(&mut self) -> Result<blake3::Hash> {
        let mut columns = mapping_of(&self.schema)?.columns;
        columns.iter_mut().for_each(|column| column.nest(usize::MAX));
        let mut hashers = vec![blake3::Hasher::new(); columns.len()];
        self.look_ahead(u64::MAX, |batch| {
            for start in (0..batch.num_rows()).step_by(JOB_ROWS) {
                let rows = batch.slice(start, JOB_ROWS.min(batch.num_rows() - start));
                for (column, hasher) in columns.iter().zip(&mut hashers) {
                    let values = column.read(rows.column(column.field()))?.cells.into_values()?;
                    values.iter().for_each(|value| hash(value, hasher));
                }
            }
            Ok(())
        })?;
        let mut all = blake3::Hasher::new();
        for (column, hasher) in columns.iter().zip(hashers) {
            all.update(column.name().as_bytes()).update(hasher.finalize().as_bytes());
        }
        Ok(all.finalize())
    }

    /// Shows `visit` the batches that have the first so many rows, and leaves them all to be read.
    fn look_ahead(
        &mut self,
        rows: u64,
        mut visit: impl FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let mut preview = self.preview.take();
        let (mut held, mut spilled) = (Vec::new(), None);
        let (mut seen, mut bytes) = (0, 0);
        while seen < rows
            && let Some(batch) = preview.as_mut().unwrap_or(&mut self.batches).next()
        {
            let batch = checked(batch, &self.schema)?;
            visit(&batch)?;
            seen += batch.num_rows() as u64;
            if preview.is_some() {
                continue;
            }
            if bytes > MAX_HELD && spilled.is_none() {
                let file = BufWriter::new(tempfile::tempfile()?);
                spilled = Some(StreamWriter::try_new(file, &self.schema).map_err(failed)?);
            }
            match &mut spilled {
                Some(file) => file.write(&batch).map_err(failed)?,
                None => {
                    bytes += batch.get_array_memory_size();
                    held.push(Ok(batch));
                }
            }
        }
        let mut reread = None;
        if let Some(writer) = spilled {
            let mut file = writer
                .into_inner()
                .map_err(failed)?
                .into_inner()
                .map_err(|error| error.into_error())?;
            file.rewind()?;
            reread = Some(StreamReader::try_new_buffered(file, None).map_err(failed)?);
        }
        let rest = std::mem::replace(&mut self.batches, Box::new(iter::empty()));
        self.batches = Box::new(held.into_iter().chain(reread.into_iter().flatten()).chain(rest));
        Ok(())
    }
}

impl fmt::Debug for BatchSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchSource").field("name", &self.name).finish_non_exhaustive()
    }
}

pub(super) fn mapping_of(schema: &SchemaRef) -> Result<Mapping> {
    let mut mapping = Mapping::new(schema)?;
    // pandas adds the index of a frame that was filtered or sorted.
    mapping.columns.retain(|column| !column.name().starts_with("__index_level_"));
    Ok(mapping)
}

/// Makes labels of the dictionaries of text in a table's first batch.
pub(super) fn take_classes(
    input: &Input,
    mapping: &mut Mapping,
    first: &RecordBatch,
) -> Result<()> {
    for column in mapping.columns.iter_mut().filter(|column| takes_classes(input, column.name())) {
        column.take_classes_from(first.column(column.field()))?;
    }
    Ok(())
}

/// Whether a column that is a dictionary of text is one of labels.
fn takes_classes(input: &Input, name: &str) -> bool {
    let options = &input.options;
    let typed = options.table.types.iter().map(|(name, _)| name);
    typed.chain(&options.key).chain(&options.urls.column).all(|other| other != name)
        && input.schema.get(name).is_none_or(|column| column.kind() == Kind::Label)
}

fn checked(batch: Result<RecordBatch, ArrowError>, schema: &SchemaRef) -> Result<RecordBatch> {
    let batch = batch.map_err(failed)?;
    let mut pairs = batch.columns().iter().zip(schema.fields());
    if batch.num_columns() == schema.fields().len()
        && pairs.all(|(array, field)| array.data_type().equals_datatype(field.data_type()))
    {
        return Ok(batch);
    }
    Err(Error::invalid("a batch has other columns than the stream's schema"))
}

fn failed(error: ArrowError) -> Error {
    match error {
        ArrowError::IoError(_, error) => error.into(),
        ArrowError::ExternalError(error) => match error.downcast::<Error>() {
            Ok(error) => *error,
            Err(error) => misfit(ArrowError::ExternalError(error)),
        },
        error => misfit(error),
    }
}

fn hash(value: &Value, hasher: &mut blake3::Hasher) {
    let bytes: &[u8] = match value {
        Value::Sequence(items) => {
            hasher.update(b"[");
            items.iter().for_each(|item| hash(item, hasher));
            hasher.update(b"]");
            &[]
        }
        Value::Tensor(tensor) => tensor.data(),
        Value::Text(text) => text.as_bytes(),
        Value::Bytes(bytes) => bytes,
        _ => {
            hasher.update(b"-");
            &[]
        }
    };
    hasher.update(b"=").update(&(bytes.len() as u64).to_le_bytes()).update(bytes);
}
