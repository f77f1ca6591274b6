//! Python's functions as a loader's transforms.

use std::sync::Arc;

use cenote::{Column, DecodedRow, Error, RowSource, SampleInfo, Tensor, Transform, Value};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::{prelude::*, types::PyDict};

use super::{callback::Gate, settings::sample};
use crate::{
    array::is_list,
    error::Result,
    value::{to_loose_value, to_value},
};

/// `json` is its column, if its text is JSON.
pub(super) fn map(function: Py<PyAny>, json: Option<Column>, gate: Gate) -> Transform {
    Transform::map(move |value, info| {
        gate.call(|py| {
            let arguments = (sample(py, value, json.as_ref())?, info.id.0, info.seed);
            returned(&function.bind(py).call1(arguments)?, 0)
        })
    })
}

/// The function takes and gives a dict.
pub(super) fn row_map(
    function: Py<PyAny>,
    source: Arc<dyn RowSource>,
    json_columns: Vec<Column>,
    gate: Gate,
) -> impl Fn(DecodedRow, SampleInfo) -> cenote::Result<DecodedRow> + Send + Sync {
    move |row, info| {
        let json = |name: &str| json_columns.iter().find(|column| column.name() == name);
        gate.call(|py| {
            let cells = PyDict::new(py);
            for (name, value) in row.into_cells() {
                cells.set_item(&*name, sample(py, value, json(&name))?)?;
            }
            let result = function.bind(py).call1((cells, info.id.0, info.seed))?;
            let mut row = DecodedRow::default();
            for (name, object) in result.cast::<PyDict>().map_err(PyErr::from)? {
                let name: String = name.extract()?;
                let viewed = || source.schema().get(name.rsplit_once('/')?.0);
                let nesting = source.schema().get(&name).or_else(viewed).map_or(0, Column::nesting);
                let value = match json(&name) {
                    Some(column) => to_value(&object, column)?,
                    None => returned(&object, nesting)
                        .map_err(|failure| Error::from(failure).in_column(&name))?,
                };
                row.insert(&name, value);
            }
            Ok(row)
        })
    }
}

/// Lists are sequences down to `nesting`. Below that, a list of arrays is one array of their dtype,
/// or a sequence if they differ.
fn returned(object: &Bound<'_, PyAny>, nesting: usize) -> Result<Value> {
    if !is_list(object) || (nesting == 0 && !starts_with_array(object)?) {
        return to_loose_value(object);
    }
    let items = object.try_iter()?.map(|item| returned(&item?, nesting.saturating_sub(1)));
    let items = items.collect::<Result<Vec<_>>>()?;
    let arrays: Option<Vec<&Tensor>> = items.iter().map(Value::as_tensor).collect();
    let Some(arrays @ [first, ..]) = arrays.as_deref().filter(|_| nesting == 0) else {
        return Ok(Value::Sequence(items));
    };
    if arrays.iter().any(|array| array.shape() != first.shape()) {
        return Ok(Value::Sequence(items));
    } else if arrays.iter().any(|array| array.dtype() != first.dtype()) {
        return to_loose_value(object);
    }
    let data = Vec::from_iter(arrays.iter().map(|array| &array.data()[..])).concat();
    Ok(Tensor::new(first.dtype(), [&[arrays.len()], first.shape()].concat(), data)?.into())
}

/// Whether the first thing in a list, at any depth, is an array that is more than a number.
fn starts_with_array(list: &Bound<'_, PyAny>) -> Result<bool> {
    let mut first = list.clone();
    // A list may hold itself.
    for _ in 0..32 {
        if is_list(&first) && first.len()? > 0 {
            first = first.get_item(0)?;
        }
    }
    Ok(first.cast::<PyUntypedArray>().is_ok_and(|array| array.ndim() > 0))
}
