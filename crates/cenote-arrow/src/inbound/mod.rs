//! Any table in Arrow as columns and cells.

mod column;
mod leaf;
mod names;
mod plan;
mod values;

use arrow::array::RecordBatch;
use cenote_format::{Cells, Column, Error, ErrorPlace, Kind, Result, Schema, Value};
use cenote_media::file::{self, holds_files};

pub use self::{
    column::MappedColumn,
    names::{column_name, distinct},
    plan::{Mapping, Warning},
    values::ColumnCells,
};

/// A record batch as cells for the columns of a schema, to give to `Transaction::append_columns` or
/// `update_columns`. They share the batch's memory where they can.
///
/// Columns are matched by name, and so are classes where the batch has their names. An error names
/// the first bad row. To add columns, or to convert arrays to another dtype, import the batches.
///
/// ```
/// use std::sync::Arc;
///
/// use cenote_arrow::arrow::array::{ArrayRef, Float32Array, RecordBatch};
/// use cenote_format::{Column, DType, Schema, Value};
///
/// let scores: ArrayRef = Arc::new(Float32Array::from(vec![Some(0.5), None]));
/// let batch = RecordBatch::try_from_iter([("score", scores)])?;
/// let schema = Schema::new([Column::scalar("score", DType::F32)])?;
///
/// let columns = cenote_arrow::to_columns(&batch, &schema)?;
/// assert_eq!(columns[0].1.get(0)?, Value::from(0.5f32));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn to_columns(batch: &RecordBatch, schema: &Schema) -> Result<Vec<(String, Cells)>> {
    let mapping = Mapping::new(batch.schema_ref())?;
    let nulls = |name| (name, Cells::nulls(batch.num_rows()));
    let mut columns: Vec<_> = mapping.null_columns.into_iter().map(nulls).collect();
    let mut failures = Vec::new();
    for mut mapped in mapping.columns {
        let target = schema.column(mapped.name())?;
        mapped.nest(target.nesting());
        let mut read = mapped.read(batch.column(mapped.field()))?;
        let source = mapped.column();
        if let Some(paths) = read.paths.take() {
            read = read.map_items(Some(&paths), |bytes, path| file_for(target, bytes, &path))?;
        } else if source.kind() == Kind::Label && source.classes() != target.classes() {
            read = read.map_items(None, |numbers, _| class_names(&source, numbers))?;
        }
        failures.extend(read.failures.into_iter().min_by_key(|(row, _)| *row));
        columns.push((target.name().to_owned(), read.cells));
    }
    match failures.into_iter().min_by_key(|(row, _)| *row) {
        Some((row, error)) => Err(error.at(ErrorPlace::Row(row as u64))),
        None => Ok(columns),
    }
}

fn file_for(column: &Column, bytes: Value, path: &Value) -> Result<Value> {
    let file = match (bytes, path) {
        (Value::Bytes(bytes), _) if holds_files(column) => file::decode(bytes),
        (Value::Null, Value::Text(path)) => {
            Err(Error::invalid(format!("the file {path:?} has no bytes; an import would read it")))
        }
        (other, _) => Ok(other),
    };
    file.map_err(|error| error.in_column(column.name()))
}

fn class_names(column: &Column, numbers: Value) -> Result<Value> {
    let Value::Tensor(numbers) = numbers else { return Ok(numbers) };
    let mut names = Vec::new();
    for number in numbers.numbers() {
        let name = number.as_int().and_then(|int| column.classes().name(int.try_into().ok()?));
        let unknown = || Error::invalid(format!("there is no class number {number}"));
        names.push(Value::from(name.ok_or_else(|| unknown().in_column(column.name()))?));
    }
    Ok(if numbers.shape().is_empty() { names.remove(0) } else { Value::Sequence(names) })
}
