//! Cells as Parquet, by way of Arrow. Each field keeps its column in its metadata.
//!
//! Each row group is encoded and compressed by a thread of its own, and they are written in order.

use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
    panic::resume_unwind,
    sync::Arc,
    thread::{self, JoinHandle},
};

use arrow::{
    array::ArrayRef,
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use cenote_arrow::{file_type, to_array};
use cenote_format::{Cells, Column, Context, Error, Kind, Metadata, Result, Value};
use parquet::{
    arrow::{
        ArrowWriter,
        arrow_writer::{
            ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
        },
    },
    basic::{Compression, ZstdLevel},
    errors::ParquetError,
    file::{properties::WriterProperties, writer::SerializedFileWriter},
};
use serde_json::json;

use super::{Out, parallel};
use crate::warnings::Warnings;

/// The key of a field's column, and of the dataset's metadata, in Arrow's metadata.
pub(crate) const METADATA_KEY: &str = "cenote";
/// The encoder takes about twelve bytes for each element of a list, so it is fed in small slices.
const SLICE_BYTES: u64 = 2 << 20;
/// A row group has this many bytes for each column, within these bounds, or about this many rows.
const COLUMN_BYTES: u64 = 1 << 20;
const GROUP_BYTES: (u64, u64) = (8 << 20, 64 << 20);
const GROUP_ROWS: usize = 1 << 18;
/// The row groups that are being encoded have at most this many bytes, unless there is only one.
const ENCODING_BYTES: u64 = 96 << 20;
/// A column whose distinct values take more goes on without a dictionary, which would not pay.
const DICTIONARY_BYTES: usize = 64 << 10;
/// Parquet counts the bytes of a page in 31 bits.
const MAX_VALUE_BYTES: u64 = (1 << 31) - (16 << 20);

pub(super) struct Encoder<'a> {
    writer: SerializedFileWriter<Out<'a>>,
    factory: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
    open: RowGroup,
    /// The row groups that are being encoded, each with the bytes of its arrays.
    encoding: VecDeque<(u64, JoinHandle<Encoded>)>,
}

type Encoded = Result<Vec<ArrowColumnChunk>, ParquetError>;

#[derive(Default)]
struct RowGroup {
    /// Each has an array for every column.
    slices: Vec<Vec<ArrayRef>>,
    rows: usize,
    bytes: u64,
}

impl RowGroup {
    /// A column at a time, so that only one has a compressor at work.
    fn encode(self, schema: &Schema, writers: Vec<ArrowColumnWriter>) -> Encoded {
        let (mut writers, mut chunks) = (writers.into_iter(), Vec::new());
        for (at, field) in schema.fields().iter().enumerate() {
            let mut leaves = Vec::new();
            for slice in &self.slices {
                let parts = compute_leaves(field, &slice[at])?;
                leaves.extend(writers.by_ref().take(parts.len() - leaves.len()));
                leaves.iter_mut().zip(&parts).try_for_each(|(leaf, part)| leaf.write(part))?;
            }
            for leaf in leaves {
                chunks.push(leaf.close()?);
            }
        }
        Ok(chunks)
    }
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
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .build();
        let writer = ArrowWriter::try_new(out, schema.clone(), Some(properties)).map_err(failed)?;
        let (writer, factory) = writer.into_serialized_writer().map_err(failed)?;
        Ok(Self { writer, factory, schema, open: RowGroup::default(), encoding: VecDeque::new() })
    }

    pub(super) fn write(
        &mut self,
        columns: &[Column],
        batch: &[Cells],
        warnings: &mut Warnings,
    ) -> Result<()> {
        for ((column, cells), field) in columns.iter().zip(batch).zip(self.schema.fields()) {
            for _ in 0..count_hidden_axes(column, field.data_type(), cells)? {
                warnings.add_at(HIDDEN_AXES, format_args!("column {:?}", column.name()));
            }
        }
        let size_of =
            |rows: Range<usize>| batch.iter().map(|cells| cells.size_of(rows.clone())).sum();
        let parts = parallel::parts(batch.first().map_or(0, Cells::len), SLICE_BYTES, size_of);
        let group_bytes = (columns.len() as u64 * COLUMN_BYTES).clamp(GROUP_BYTES.0, GROUP_BYTES.1);
        for wave in parts.chunks(*parallel::CORES) {
            let schema = &self.schema;
            let slices = parallel::map(wave, |rows| arrays(schema, columns, batch, rows))?;
            for (rows, slice) in wave.iter().zip(slices) {
                self.open.slices.push(slice);
                self.open.rows += rows.len();
                self.open.bytes += size_of(rows.clone());
                if self.open.bytes >= group_bytes || self.open.rows >= GROUP_ROWS {
                    self.end_group()?;
                }
            }
        }
        Ok(())
    }

    /// Starts to encode the open row group, once there is room.
    fn end_group(&mut self) -> Result<()> {
        let group = std::mem::take(&mut self.open);
        let held =
            |encoding: &VecDeque<(u64, _)>| encoding.iter().map(|(bytes, _)| bytes).sum::<u64>();
        while self.encoding.len() > *parallel::CORES
            || (!self.encoding.is_empty() && held(&self.encoding) + group.bytes > ENCODING_BYTES)
        {
            self.write_group()?;
        }
        let number = self.writer.flushed_row_groups().len() + self.encoding.len();
        let writers = self.factory.create_column_writers(number).map_err(failed)?;
        let (schema, bytes) = (self.schema.clone(), group.bytes);
        let thread = thread::Builder::new().spawn(move || group.encode(&schema, writers))?;
        self.encoding.push_back((bytes, thread));
        Ok(())
    }

    /// Waits for the oldest row group, and writes it.
    fn write_group(&mut self) -> Result<()> {
        let Some((_, thread)) = self.encoding.pop_front() else { return Ok(()) };
        let chunks = thread.join().unwrap_or_else(|panic| resume_unwind(panic)).map_err(failed)?;
        let mut group = self.writer.next_row_group().map_err(failed)?;
        for chunk in chunks {
            chunk.append_to_row_group(&mut group).map_err(failed)?;
        }
        group.close().map(drop).map_err(failed)
    }

    pub(super) fn finish(mut self) -> Result<Out<'a>> {
        if self.open.rows > 0 {
            self.end_group()?;
        }
        while !self.encoding.is_empty() {
            self.write_group()?;
        }
        self.writer.into_inner().map_err(failed)
    }
}

/// Some rows of a batch, as an array for each column.
fn arrays(
    schema: &Schema,
    columns: &[Column],
    batch: &[Cells],
    rows: Range<usize>,
) -> Result<Vec<ArrayRef>> {
    let mut arrays = Vec::new();
    for ((column, cells), field) in columns.iter().zip(batch).zip(schema.fields()) {
        let cells = cells.slice(rows.clone());
        if cells.size() > MAX_VALUE_BYTES {
            let cause = "Parquet cannot hold a value of 2 GiB; use webdataset";
            return Err(Error::invalid(cause).in_column(column.name()));
        }
        arrays.push(to_array(&cells, column, field.data_type()).in_column(column.name())?);
    }
    Ok(arrays)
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

/// `false` if the forms of some cells show that none [hides axes](hides_axes).
pub(crate) fn may_hide_axes(column: &Column, cells: &Cells) -> bool {
    let forms = cells.as_buffer().map(|buffer| buffer.table().forms());
    forms.is_none_or(|forms| forms.iter().any(|form| hides_axes(column, &form.shape)))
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
    if !may_hide_axes(column, cells) || matches!(data_type, DataType::Struct(_)) {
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
