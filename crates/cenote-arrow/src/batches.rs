//! A dataset's or a view's rows as record batches.

use std::{fmt, sync::Arc};

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchIterator, RecordBatchOptions, RecordBatchReader},
    datatypes::{Schema, SchemaRef},
    error::ArrowError,
};
use cenote_dataset::{IntoRowSource, RowSource, engine::Scan};
use cenote_format::{Codec, Column, Content, Context, DType, Error, Kind, Result, RowId};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};

use crate::{
    encode::{Encoder, class_names},
    fields::table_field,
    misfit,
};

/// The rows of a dataset, a snapshot or a view as record batches, any number of times.
///
/// Classes are dictionaries of their names, arrays are Arrow's tensor types, and media are the
/// `bytes` of their files. Batches are read on all cores, a few at a time, in bounded memory.
#[derive(Clone)]
pub struct Batches {
    source: Arc<dyn RowSource>,
    /// Each with its dictionary, if it has classes.
    columns: Arc<[(Column, Option<ArrayRef>)]>,
    schema: SchemaRef,
}

impl Batches {
    /// Finds the type of each column, for which it reads no payload.
    pub async fn new(rows: impl IntoRowSource) -> Result<Self> {
        let source = rows.into_row_source();
        let mut columns = source.schema().columns().to_vec();
        if let Some(place) = source.selected_id() {
            columns.insert(place, Column::scalar(RowId::COLUMN, DType::I64));
        }
        let mut fields = Vec::new();
        for column in &columns {
            if column.name().contains('\0') {
                let name = column.name();
                return Err(Error::invalid(format!("Arrow cannot name a column {name:?}")));
            }
            fields.push(table_field(column, common_form(&source, column).await?));
        }
        let with_names = |column: Column| {
            let names = (column.kind() == Kind::Label).then(|| class_names(&column));
            (column, names)
        };
        let columns = columns.into_iter().map(with_names).collect();
        Ok(Self { source, columns, schema: Arc::new(Schema::new(fields)) })
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The batches in order. Nothing is read before it is polled.
    pub fn stream(&self) -> BoxStream<'static, Result<RecordBatch>> {
        let names = self.columns.iter().map(|(column, _)| column.name());
        let scan = Scan::new(self.source.clone(), names);
        let (columns, schema) = (self.columns.clone(), self.schema());
        let arrays = scan.read(move |place, cells| {
            let (column, class_names) = &columns[place];
            let encoder = Encoder { column, class_names: class_names.as_ref() };
            encoder.array(&cells, schema.field(place).data_type()).in_column(column.name())
        });
        let schema = self.schema();
        let batches = arrays.map(move |read| {
            let (positions, arrays) = read?;
            let options = RecordBatchOptions::new().with_row_count(Some(positions.count()));
            RecordBatch::try_new_with_options(schema.clone(), arrays, &options).map_err(misfit)
        });
        batches.boxed()
    }

    /// The batches as an iterator that blocks. Cenote's error is in [`ArrowError::ExternalError`].
    pub fn reader(&self) -> impl RecordBatchReader + Send + use<> {
        let mut batches = self.stream().map_err(|error| ArrowError::ExternalError(error.into()));
        let next = move || cenote_store::block_on(batches.next());
        RecordBatchIterator::new(std::iter::from_fn(next), self.schema())
    }
}

impl fmt::Debug for Batches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Batches").field(&self.schema).finish()
    }
}

/// The dtype and the axes of a column's samples, if all are arrays of one dtype and rank.
async fn common_form(
    source: &Arc<dyn RowSource>,
    column: &Column,
) -> Result<Option<(DType, Vec<Option<usize>>)>> {
    match (column.kind().content(), column.dtype().zip(column.shape())) {
        (Content::Text | Content::Bytes, _) => return Ok(None),
        _ if column.nesting() > 0 => return Ok(None),
        (Content::Array, Some((dtype, axes))) => return Ok(Some((dtype, axes.to_vec()))),
        _ => {}
    }
    let (mut scan, mut common) = (Scan::new(source.clone(), [column.name()]).unread(), None);
    while let Some((_, mut located)) = scan.next().await? {
        for form in located.remove(0).into_cells()?.iter().filter_map(|cell| cell.form()) {
            let first = || (form.dtype, form.shape.iter().copied().map(Some).collect::<Vec<_>>());
            let (dtype, axes) = common.get_or_insert_with(first);
            if (form.codec, form.dtype, form.shape.len()) != (Codec::Raw, *dtype, axes.len()) {
                return Ok(None);
            }
            for (axis, length) in axes.iter_mut().zip(&form.shape) {
                *axis = axis.filter(|axis| axis == length);
            }
        }
    }
    Ok(common)
}
