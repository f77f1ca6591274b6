//! Values to Parquet, by way of Arrow. Each field keeps its column in its metadata.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::RecordBatch,
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use cenote_arrow::{file_type, misfit, to_array};
use cenote_dataset::engine::Located;
use cenote_format::{Cells, Column, Context, Error, Kind, Metadata, Result, Value};
use parquet::{
    arrow::ArrowWriter,
    basic::{Compression, ZstdLevel},
    errors::ParquetError,
    file::properties::WriterProperties,
};
use serde_json::json;

use super::Out;
use crate::warnings::Warnings;

/// The key of a field's column, and of the dataset's metadata, in Arrow's metadata.
pub(crate) const METADATA_KEY: &str = "cenote";
/// The encoder takes about twelve bytes for each element of a list, so it is fed in small slices.
const SLICE_BYTES: u64 = 2 << 20;
const ROW_GROUP_BYTES: usize = 64 << 20;
/// Parquet counts the bytes of a page in 31 bits.
const MAX_VALUE_BYTES: u64 = (1 << 31) - (16 << 20);

pub(super) struct Encoder<'a> {
    writer: ArrowWriter<Out<'a>>,
    schema: SchemaRef,
}

impl<'a> Encoder<'a> {
    pub(super) fn new(columns: &[Column], metadata: &Metadata, out: Out<'a>) -> Result<Self> {
        let field = |column: &Column| {
            let described = HashMap::from([(METADATA_KEY.to_owned(), json!(column).to_string())]);
            Field::new(column.name(), file_type(column), true).with_metadata(described)
        };
        let fields: Vec<_> = columns.iter().map(field).collect();
        let features: serde_json::Map<_, _> = columns.iter().filter_map(feature).collect();
        let metadata = HashMap::from([
            (METADATA_KEY.to_owned(), json!(metadata).to_string()),
            ("huggingface".to_owned(), json!({"info": {"features": features}}).to_string()),
        ]);
        let schema = Arc::new(Schema::new_with_metadata(fields, metadata));
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
            .build();
        let writer = ArrowWriter::try_new(out, schema.clone(), Some(properties)).map_err(failed)?;
        Ok(Self { writer, schema })
    }

    pub(super) fn write(
        &mut self,
        columns: &[Column],
        batch: &[Cells],
        warnings: &mut Warnings,
    ) -> Result<()> {
        let mut rest: Vec<Located> = batch.iter().cloned().map(Located::from).collect();
        let mut start = 0;
        while rest.first().is_some_and(|column| !column.is_empty()) {
            let rows = start..start + Located::rows_within(&rest, SLICE_BYTES);
            rest.iter_mut().for_each(|column| _ = column.split_to(rows.len()));
            let mut arrays = Vec::new();
            for ((column, cells), field) in columns.iter().zip(batch).zip(self.schema.fields()) {
                let cells = cells.slice(rows.clone());
                if cells.size() > MAX_VALUE_BYTES {
                    let cause = "Parquet cannot hold a value of 2 GiB; use webdataset";
                    return Err(Error::invalid(cause).in_column(column.name()));
                }
                for _ in 0..count_hidden_axes(column, field.data_type(), &cells)? {
                    warnings.add_at(HIDDEN_AXES, format_args!("column {:?}", column.name()));
                }
                arrays.push(to_array(&cells, column, field.data_type()).in_column(column.name())?);
            }
            let slice = RecordBatch::try_new(self.schema.clone(), arrays).map_err(misfit)?;
            self.writer.write(&slice).map_err(failed)?;
            start = rows.end;
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<Out<'a>> {
        self.writer.into_inner().map_err(failed)
    }
}

/// What Hugging Face's `datasets` calls a column, where its Arrow type does not say it all.
fn feature(column: &Column) -> Option<(String, serde_json::Value)> {
    let (mut feature, rank) = match column.kind() {
        Kind::Image | Kind::Mask => (json!({"_type": "Image"}), 0),
        Kind::Audio => (json!({"_type": "Audio"}), 0),
        Kind::Video => (json!({"_type": "Video"}), 0),
        Kind::Label => {
            let names: Vec<_> = column.classes().names().collect();
            (json!({"_type": "ClassLabel", "names": names}), column.shape()?.len())
        }
        _ => return None,
    };
    for _ in 0..rank + column.nesting() {
        feature = json!({"_type": "Sequence", "feature": feature});
    }
    Some((column.name().to_owned(), feature))
}

/// The warning for a tensor that [`hides_axes`].
pub(crate) const HIDDEN_AXES: &str =
    "an empty tensor is an empty list, which does not give the lengths of its later axes";

/// Whether nested lists lose a length that the column does not fix, as 17 in 0 × 17.
pub(crate) fn hides_axes(column: &Column, shape: &[usize]) -> bool {
    let is_fixed =
        |axis: usize| column.shape().is_some_and(|axes| matches!(axes.get(axis), Some(Some(_))));
    let mut hidden = shape.iter().enumerate().skip_while(|(_, length)| **length > 0);
    hidden.any(|(axis, &length)| length > 0 && !is_fixed(axis))
}

/// How many of some tensors [hide axes](hides_axes) in this type.
fn count_hidden_axes(column: &Column, mut data_type: &DataType, cells: &Cells) -> Result<usize> {
    fn count(column: &Column, value: &Value) -> usize {
        match value {
            Value::Sequence(items) => items.iter().map(|item| count(column, item)).sum(),
            _ => value.as_tensor().is_some_and(|array| hides_axes(column, array.shape())).into(),
        }
    }
    while let DataType::List(item) = data_type {
        data_type = item.data_type();
    }
    let forms = cells.as_buffer().map(|buffer| buffer.table().forms());
    let hides_none =
        forms.is_some_and(|all| all.iter().all(|form| !hides_axes(column, &form.shape)));
    if hides_none || matches!(data_type, DataType::Struct(_)) {
        return Ok(0);
    }
    Ok(cells.clone().into_values()?.iter().map(|value| count(column, value)).sum())
}

fn failed(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) => match cause.downcast::<std::io::Error>() {
            Ok(cause) => (*cause).into(),
            Err(cause) => Error::invalid(cause.to_string()),
        },
        error => Error::invalid(error.to_string()).with_source(error),
    }
}
