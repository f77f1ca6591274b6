//! A file as a table, with its columns in the types that TQL computes on.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, RecordBatch, StringArray},
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, Field, FieldRef, SchemaRef},
    json::writer::{EncoderOptions, make_encoder},
};
use cenote_format::{Column, Error, Kind, Result};
use cenote_store::Store;
use futures::{StreamExt, stream::BoxStream};

use super::{Feed, parquet, text};
use crate::{error::Plainly, types};

/// Rows in one batch.
pub(super) const BATCH_ROWS: usize = 4096;
/// About how many bytes a batch holds, where rows are large.
pub(super) const BATCH_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Parquet,
    /// With its delimiter.
    Csv(u8),
    JsonLines,
}

/// A file that has been opened.
pub(super) trait File: Send + Sync {
    fn schema(&self) -> SchemaRef;

    /// Its columns with these ascending indexes.
    fn read(&self, columns: Vec<usize>) -> BoxStream<'static, Result<RecordBatch>>;
}

impl Format {
    /// The format that a path or URL in lower case names by its extension.
    pub(crate) fn of(location: &str) -> Option<Self> {
        let url = location.split_once('?').filter(|_| location.contains("://"));
        match url.map_or(location, |(path, _)| path).rsplit_once('.')?.1 {
            "parquet" | "pq" => Some(Self::Parquet),
            "csv" => Some(Self::Csv(b',')),
            "tsv" => Some(Self::Csv(b'\t')),
            "jsonl" | "ndjson" | "json" => Some(Self::JsonLines),
            _ => None,
        }
    }

    /// The store's root is the file.
    pub(super) async fn open(self, store: Store) -> Result<Feed> {
        let name = format!("the file {:?}", store.location());
        let file: Result<Box<dyn File>> = async {
            let size = store.size("").await?;
            Ok(match self {
                Self::Parquet => Box::new(parquet::open(store, size).await?) as Box<dyn File>,
                Self::Csv(delimiter) => Box::new(text::open(store, size, Some(delimiter)).await?),
                Self::JsonLines => Box::new(text::open(store, size, None).await?),
            })
        }
        .await;
        let file = file.map_err(|error| error.within(&name))?;
        let columns: Vec<_> = file.schema().fields().iter().map(column).collect();
        let all = columns.clone();
        Ok(Feed::new(columns, move |wanted| {
            let wanted_columns: Vec<_> = wanted.iter().map(|&at| all[at].clone()).collect();
            let name = name.clone();
            let convert = move |batch: Result<RecordBatch>| {
                let converted = batch.and_then(|batch| {
                    let arrays =
                        batch.columns().iter().zip(&wanted_columns).map(|(array, (column, to))| {
                            converted(array, column, to).map_err(|error| {
                                error.within(format!("column {:?}", column.name()))
                            })
                        });
                    Ok((batch.num_rows(), arrays.collect::<Result<_>>()?))
                });
                converted.map_err(|error| error.within(&name))
            };
            file.read(wanted).map(convert).boxed()
        }))
    }
}

pub(super) fn column(field: &FieldRef) -> (Column, DataType) {
    match plain_type(field.data_type()) {
        Some(data_type) => (types::column_of(&data_type).with_name(field.name()), data_type),
        None => (Column::new(field.name(), Kind::Json), DataType::Utf8),
    }
}

/// The one type that stands for a type and its like, unless it has members, and becomes JSON.
fn plain_type(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match data_type {
        Struct(_) | Map(..) | Union(..) => return None,
        List(item)
        | LargeList(item)
        | FixedSizeList(item, _)
        | ListView(item)
        | LargeListView(item) => DataType::new_list(plain_type(item.data_type())?, true),
        Dictionary(_, values) => plain_type(values)?,
        Null | LargeUtf8 | Utf8View => Utf8,
        Binary | BinaryView | FixedSizeBinary(_) => LargeBinary,
        Float16 => Float32,
        Timestamp(..) => types::data_type(&Column::new("", Kind::Timestamp)),
        other => other.clone(),
    })
}

pub(super) fn converted(array: &ArrayRef, column: &Column, to: &DataType) -> Result<ArrayRef> {
    if column.kind() != Kind::Json {
        return cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() })
            .plainly();
    }
    let (field, options) =
        (Arc::new(Field::new("", array.data_type().clone(), true)), EncoderOptions::default());
    let mut encoder = make_encoder(&field, array, &options).plainly()?;
    let json = |row| {
        let mut bytes = Vec::new();
        (!encoder.is_null(row))
            .then(|| encoder.encode(row, &mut bytes))
            .map(|()| String::from_utf8_lossy(&bytes).into_owned())
    };
    let texts: Vec<Option<String>> = (0..array.len()).map(json).collect();
    types::check_text_size(texts.iter().flatten().map(String::len).sum())?;
    Ok(Arc::new(StringArray::from(texts)))
}

/// A reader's error: the store's own, if it carries one, or else a fault of the file.
pub(super) fn unreadable(error: impl std::error::Error + 'static) -> Error {
    let mut causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    match causes.find_map(|cause| cause.downcast_ref::<std::io::Error>()) {
        Some(cause) => std::io::Error::new(cause.kind(), cause.to_string()).into(),
        None => {
            let message = error.to_string();
            let detail = message.split_once(" error: ").map_or(&*message, |(_, detail)| detail);
            Error::invalid(crate::syntax::lower_first(detail).chars().take(200).collect::<String>())
        }
    }
}
