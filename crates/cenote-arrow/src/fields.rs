//! The Arrow types that columns are given as.

use std::{collections::HashMap, sync::Arc};

use arrow::datatypes::{DataType, Field, TimeUnit};
use cenote_format::{Column, Content, DType, Kind};
use cenote_media::file::holds_files;
use serde_json::json;

use crate::number_type;

/// The members of a struct that holds any array or encoded file.
pub const SAMPLE_MEMBERS: [&str; 4] = ["dtype", "shape", "codec", "data"];

/// A column's type in a Parquet file, where every reader knows lists and structs.
///
/// A tensor is nested lists, or `data` and `shape` where those could not give its shape. Media are
/// the `bytes` of a file, with a null `path`, as Hugging Face has them. A label is its number.
pub fn file_type(column: &Column) -> DataType {
    let element = column.dtype().map(|dtype| element_type(column, dtype));
    let lists_tell_shape = |axes: &&[Option<usize>]| {
        column.kind() == Kind::Tensor || axes.iter().skip(1).all(Option::is_some)
    };
    let sample = match (element, column.shape().filter(lists_tell_shape)) {
        _ if holds_files(column) => group([("bytes", DataType::Binary), ("path", DataType::Utf8)]),
        (None, _) if column.kind().content() == Content::Text => DataType::Utf8,
        (None, _) => DataType::Binary,
        (Some(element), Some(axes)) => lists(element, axes.len(), "element"),
        (Some(element), None) => group([
            ("data", lists(element, 1, "element")),
            ("shape", lists(DataType::Int64, 1, "element")),
        ]),
    };
    lists(sample, column.nesting(), "element")
}

/// A column's field for a table in memory: as in a file, but classes are a dictionary of their
/// names, and arrays that all have the dtype and the axes of `common` are Arrow's tensors.
pub(crate) fn table_field(column: &Column, common: Option<(DType, Vec<Option<usize>>)>) -> Field {
    let field = |data_type| Field::new(column.name(), data_type, true);
    if column.kind() == Kind::Label {
        let class = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
        let depth = column.nesting() + column.shape().map_or(0, <[_]>::len);
        return field(lists(class, depth, "item"));
    }
    let Some((dtype, axes)) = common else {
        let is_json = column.kind() == Kind::Json && column.nesting() == 0;
        let json = is_json.then(|| extension("arrow.json", String::new()));
        return field(file_type(column)).with_metadata(json.unwrap_or_default());
    };
    let element = element_type(column, dtype);
    let size = axes.iter().try_fold(1i32, |size, axis| size.checked_mul((*axis)?.try_into().ok()?));
    match size.filter(|size| *size > 0) {
        _ if axes.is_empty() => field(element),
        Some(size) => field(DataType::new_fixed_size_list(element, size, true)).with_metadata(
            extension("arrow.fixed_shape_tensor", json!({"shape": axes}).to_string()),
        ),
        None if axes.len() == 1 => field(lists(element, 1, "item")),
        None => {
            let shape = DataType::new_fixed_size_list(DataType::Int32, axes.len() as i32, true);
            let settings = json!({"uniform_shape": axes}).to_string();
            field(group([("data", lists(element, 1, "item")), ("shape", shape)]))
                .with_metadata(extension("arrow.variable_shape_tensor", settings))
        }
    }
}

fn element_type(column: &Column, dtype: DType) -> DataType {
    match column.kind() {
        Kind::Label => DataType::Int64,
        Kind::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        _ => number_type(dtype),
    }
}

fn lists(item: DataType, depth: usize, name: &str) -> DataType {
    (0..depth).fold(item, |item, _| DataType::List(Arc::new(Field::new(name, item, true))))
}

fn group(members: [(&str, DataType); 2]) -> DataType {
    let field = |(name, data_type)| Field::new(name, data_type, true);
    DataType::Struct(members.into_iter().map(field).collect())
}

fn extension(name: &str, settings: String) -> HashMap<String, String> {
    HashMap::from([
        ("ARROW:extension:name".to_owned(), name.to_owned()),
        ("ARROW:extension:metadata".to_owned(), settings),
    ])
}
