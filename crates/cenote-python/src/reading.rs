//! The values of cells as Python's objects.

use std::num::NonZero;

use cenote::{Cells, Column, Content, DType, Error, ErrorPlace, Kind, Value};
use cenote_format::layout::CellBuffer;
use futures::{StreamExt, TryStreamExt, stream};
use pyo3::{
    prelude::*,
    types::{PyBytes, PyList, PyString},
};

use crate::{array::new_array, error::Result, json};

/// The dtype in which a column's arrays are given, and NumPy's name for it.
pub(crate) fn numpy_type(column: Option<&Column>, dtype: DType) -> (DType, &'static str) {
    let dtype = match (column.map(Column::kind), dtype) {
        (Some(Kind::Timestamp), DType::I64) => return (dtype, "datetime64[us]"),
        // As the loader gives classes, and as losses take them.
        (Some(Kind::Label), _) => DType::I64,
        (_, DType::BF16) => DType::F32,
        _ => dtype,
    };
    (dtype, dtype.name())
}

/// An object for a value. A file that is still encoded gives its bytes.
pub(crate) fn to_python<'py>(
    py: Python<'py>,
    value: Value,
    column: Option<&Column>,
) -> Result<Bound<'py, PyAny>> {
    Ok(match value {
        Value::Tensor(tensor) => {
            let (dtype, name) = numpy_type(column, tensor.dtype());
            sample(py, tensor.cast(dtype)?.data(), tensor.shape(), name)?
        }
        Value::Text(value) => text(py, &value, column)?,
        Value::Bytes(bytes) => PyBytes::new(py, &bytes).into_any(),
        Value::Media(media) => PyBytes::new(py, media.bytes()).into_any(),
        Value::Sequence(items) => to_list(py, [items.into()], column)?.into_any(),
        Value::Link(link) => to_python(py, link.sample().clone(), column)?,
        _ => py.None().into_bound(py),
    })
}

/// An array, or with no axes a NumPy scalar.
fn sample<'py>(
    py: Python<'py>,
    data: &[u8],
    shape: &[usize],
    dtype: &str,
) -> Result<Bound<'py, PyAny>> {
    let array = new_array(py, data, shape, dtype)?;
    Ok(if shape.is_empty() { array.get_item(())? } else { array })
}

fn text<'py>(py: Python<'py>, text: &str, column: Option<&Column>) -> Result<Bound<'py, PyAny>> {
    match column.map(Column::kind) {
        Some(Kind::Json) => Ok(json::loads(py, text)?),
        _ => Ok(PyString::new(py, text).into_any()),
    }
}

/// An object for each cell of some batches.
pub(crate) fn to_list<'py>(
    py: Python<'py>,
    batches: impl IntoIterator<Item = Cells>,
    column: Option<&Column>,
) -> Result<Bound<'py, PyList>> {
    let list = PyList::empty(py);
    for cells in batches {
        py.check_signals()?;
        match cells.as_buffer() {
            Some(buffer) if buffer.content() != Content::Array || buffer.dtype().is_some() => {
                append_buffer(&list, buffer, column)?;
            }
            _ => {
                for value in cells.into_values()? {
                    list.append(to_python(py, value, column)?)?;
                }
            }
        }
    }
    Ok(list)
}

fn append_buffer(
    list: &Bound<'_, PyList>,
    buffer: &CellBuffer,
    column: Option<&Column>,
) -> Result<()> {
    let py = list.py();
    let Some(dtype) = buffer.dtype() else {
        let all = (buffer.content() == Content::Text).then(|| buffer.as_text()).transpose()?;
        return append_each(list, buffer, |row, bytes| {
            let start = buffer.table().start(row) as usize;
            match all {
                Some(all) => text(py, &all[start..start + bytes.len()], column),
                None => Ok(PyBytes::new(py, bytes).into_any()),
            }
        });
    };
    let (dtype, name) = numpy_type(column, dtype);
    let buffer = buffer.cast(dtype)?;
    if buffer.table().forms().iter().any(|form| !form.shape.is_empty()) {
        return append_each(list, &buffer, |row, bytes| {
            sample(py, bytes, buffer.table().form(row).map_or(&[], |form| &form.shape[..]), name)
        });
    }
    // NumPy makes scalars fastest from an array of them all.
    let numbers = new_array(py, buffer.data(), &[buffer.data().len() / dtype.size()], name)?;
    let mut indexes = 0usize..;
    append_each(list, &buffer, |_, _| Ok(numbers.get_item(indexes.next())?))
}

/// Appends `None` for each null, and for each other cell what `convert` makes of its row and bytes.
fn append_each<'py>(
    list: &Bound<'py, PyList>,
    buffer: &CellBuffer,
    mut convert: impl FnMut(usize, &[u8]) -> Result<Bound<'py, PyAny>>,
) -> Result<()> {
    for (row, cell) in buffer.iter().enumerate() {
        list.append(cell.map(|(_, bytes)| convert(row, bytes)).transpose()?)?;
    }
    Ok(())
}

/// Decodes the files among some cells, on all cores. `row_of` gives a cell's row, for an error.
pub(crate) async fn decode_all(
    column: &Column,
    cells: Cells,
    row_of: impl Fn(u64) -> u64 + Sync,
) -> cenote::Result<Cells> {
    let kind = column.kind();
    if kind.content() != Content::Media || cells.as_buffer().is_some() {
        return Ok(cells);
    }
    // One image is not worth a change of thread.
    let is_quick = cells.len() == 1 && matches!(kind, Kind::Image | Kind::Mask);
    let row_of = &row_of;
    let decode = move |(at, value): (u64, Value)| async move {
        let done = match value {
            Value::Media(_) | Value::Sequence(_) if !is_quick => {
                let work = tokio::task::spawn_blocking(move || decoded(kind, value));
                work.await.map_err(|error| Error::unavailable(error.to_string()))?
            }
            value => decoded(kind, value),
        };
        done.map_err(|error| error.in_column(column.name()).at(ErrorPlace::Row(row_of(at))))
    };
    let at_once = if is_quick { 1 } else { cores() };
    let values = stream::iter((0..).zip(cells.into_values()?)).map(decode).buffered(at_once);
    values.try_collect::<Vec<_>>().await.map(Cells::from)
}

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

fn decoded(kind: Kind, value: Value) -> cenote::Result<Value> {
    match value {
        Value::Media(media) => cenote::media::decode(kind, &media).map(Value::Tensor),
        Value::Sequence(items) => {
            let items = items.into_iter().map(|item| decoded(kind, item));
            items.collect::<cenote::Result<_>>().map(Value::Sequence)
        }
        other => Ok(other),
    }
}
