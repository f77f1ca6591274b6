//! Another library's table as a Parquet file, for the importer, which reads its source twice.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use arrow::{
    array::{ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchReader},
    compute::{cast, take},
    datatypes::{DataType, Field, FieldRef, Schema},
    error::ArrowError,
    ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream},
};
use cenote::{Classes, Error, arrow::misfit};
use parquet::{
    arrow::ArrowWriter,
    file::{metadata::KeyValue, properties::WriterProperties},
};
use pyo3::{prelude::*, types::PyCapsule};
use serde_json::{Map, json};

use crate::{
    arrow_stream::CAPSULE,
    callback::with_python,
    error::{Result, guarded},
};

/// A table is written this many bytes at a time, between checks for Ctrl-C.
const SLICE_BYTES: usize = 4 << 20;
const ROW_GROUP_BYTES: usize = 32 << 20;
/// The metadata in which the importer looks for the names of classes.
const FEATURES: &str = "huggingface";

/// Dictionaries of text become classes, in their own order, unless `as_text` names their column.
#[pyfunction]
pub(crate) fn spool(
    capsule: &Bound<'_, PyCapsule>,
    path: PathBuf,
    as_text: Vec<String>,
) -> Result<()> {
    let pointer = capsule.pointer_checked(Some(CAPSULE))?.cast::<FFI_ArrowArrayStream>();
    #[allow(unsafe_code)]
    // SAFETY: A capsule of this name holds an ArrowArrayStream. `from_raw` moves it out and leaves
    // a released one, as the interface asks of a consumer.
    let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr()) };
    capsule.py().detach(|| guarded(|| write(stream, &path, &as_text)))
}

/// A column of the file.
struct Spooled {
    at: usize,
    field: Field,
    classes: Option<Classes>,
}

impl Spooled {
    fn new(at: usize, field: &Field, as_text: &[String]) -> Result<Self> {
        let is_text = matches!(field.data_type(), DataType::Dictionary(_, own) if own.is_string());
        let classes = (is_text && !as_text.contains(field.name())).then(Classes::default);
        let data_type =
            if classes.is_some() { Some(DataType::Int64) } else { plain(field.data_type()) };
        let cause = format!("column {:?} is a union, which cannot be imported", field.name());
        let data_type = data_type.ok_or_else(|| Error::unsupported(cause))?;
        Ok(Self { at, field: field.clone().with_data_type(data_type).with_nullable(true), classes })
    }

    fn array(&mut self, batch: &RecordBatch) -> Result<ArrayRef, ArrowError> {
        let array = batch.column(self.at);
        let Some((classes, own)) = self.classes.as_mut().zip(array.as_any_dictionary_opt()) else {
            return cast(array, self.field.data_type());
        };
        // Each batch may have a dictionary of its own.
        let names = cast(own.values(), &DataType::LargeUtf8)?;
        let numbers = names.as_string::<i64>().iter().map(|name| Some(classes.add(name?) as i64));
        take(&numbers.collect::<Int64Array>(), own.keys(), None)
    }
}

/// The type without dictionaries, some of which Parquet's writer panics at. So it does at a union.
fn plain(data_type: &DataType) -> Option<DataType> {
    let inner =
        |own: &FieldRef| Some(Arc::new(Field::clone(own).with_data_type(plain(own.data_type())?)));
    Some(match data_type {
        DataType::Union(..) => return None,
        DataType::Dictionary(_, values) => plain(values)?,
        DataType::Struct(members) => {
            DataType::Struct(members.iter().map(inner).collect::<Option<_>>()?)
        }
        DataType::List(item) => DataType::List(inner(item)?),
        DataType::LargeList(item) => DataType::LargeList(inner(item)?),
        DataType::FixedSizeList(item, length) => DataType::FixedSizeList(inner(item)?, *length),
        DataType::Map(entries, sorted) => DataType::Map(inner(entries)?, *sorted),
        other => other.clone(),
    })
}

fn write(stream: FFI_ArrowArrayStream, path: &Path, as_text: &[String]) -> Result<()> {
    let failed = |error| Error::invalid(format!("cannot import the table: {error}"));
    let reader = ArrowArrayStreamReader::try_new(stream).map_err(misfit)?;
    let (given, mut columns) = (reader.schema(), Vec::new());
    for (at, field) in given.fields().iter().enumerate() {
        // pandas adds the index of a frame that was filtered or sorted.
        if !field.name().starts_with("__index_level_") {
            columns.push(Spooled::new(at, field, as_text)?);
        }
    }
    let mut metadata = given.metadata().clone();
    let features = metadata.remove(FEATURES);
    let fields: Vec<_> = columns.iter().map(|column| column.field.clone()).collect();
    let schema = Arc::new(Schema::new_with_metadata(fields, metadata));

    let properties = WriterProperties::builder().set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
    let file = File::create(path).map_err(Error::from)?;
    let mut writer =
        ArrowWriter::try_new(file, schema.clone(), Some(properties.build())).map_err(failed)?;
    for batch in reader {
        let batch = batch.map_err(misfit)?;
        let arrays =
            columns.iter_mut().map(|column| column.array(&batch)).collect::<Result<_, _>>();
        let batch =
            arrays.and_then(|all| RecordBatch::try_new(schema.clone(), all)).map_err(misfit)?;
        let rows = batch.num_rows();
        let step = (rows / (batch.get_array_memory_size() / SLICE_BYTES + 1)).max(1);
        for start in (0..rows).step_by(step) {
            writer.write(&batch.slice(start, step.min(rows - start))).map_err(failed)?;
            with_python(|py| Ok(py.check_signals()?))?;
        }
    }
    writer.append_key_value_metadata(KeyValue::new(
        FEATURES.into(),
        with_classes(features, &columns),
    ));
    Ok(writer.close().map(drop).map_err(failed)?)
}

fn with_classes(given: Option<String>, columns: &[Spooled]) -> String {
    let given: Option<serde_json::Value> = given.and_then(|text| serde_json::from_str(&text).ok());
    let features = given.and_then(|given| given["info"]["features"].as_object().cloned());
    let mut features: Map<_, _> = features.unwrap_or_default();
    for column in columns {
        if let Some(classes) = &column.classes {
            let names: Vec<_> = classes.names().collect();
            features.insert(
                column.field.name().clone(),
                json!({"_type": "ClassLabel", "names": names}),
            );
        }
    }
    json!({"info": {"features": features}}).to_string()
}
