//! Python's objects as the values of cells.

use cenote::{Column, Content, DType, Error, Kind, Tensor, Value};
use pyo3::{
    prelude::*,
    types::{PyBytes, PyFloat, PyInt, PyString},
};

pub(crate) use crate::reading::to_python;
use crate::{
    array::{is_list, literal_tensor, not_numbers, plain_tensor, to_bytes},
    error::{Failure, Result},
    json,
    wait::wait,
};

/// A value for a column, which has yet to admit it. Python's own numbers take the column's dtype,
/// and an array keeps its own.
pub(crate) fn to_value(object: &Bound<'_, PyAny>, column: &Column) -> Result<Value> {
    convert(object, Some(column), column.nesting())
        .map_err(|failure| Error::from(failure).in_column(column.name()).into())
}

/// A value for no column in particular.
pub(crate) fn to_loose_value(object: &Bound<'_, PyAny>) -> Result<Value> {
    convert(object, None, 0)
}

fn convert(object: &Bound<'_, PyAny>, column: Option<&Column>, nesting: usize) -> Result<Value> {
    if object.is_none() {
        return Ok(Value::Null);
    }
    let kind = column.map(Column::kind);
    if kind == Some(Kind::Json) && nesting == 0 {
        return Ok(Value::Text(json::dumps(object)?));
    }
    if let Some(value) = plain(object, column, nesting)? {
        return Ok(value);
    }
    let py = object.py();
    let conversions = py.import("cenote._convert")?;
    if object.is_instance(&conversions.getattr("Link")?)? {
        let location: String = object.getattr("location")?.extract()?;
        return Ok(wait(py, cenote::link_to(&location))?.into());
    }
    let simple = conversions.call_method1("simplify", (object, kind.map(Kind::name), nesting))?;
    match simple.is_none() {
        true => Ok(Value::Null),
        false => plain(&simple, column, nesting)?.ok_or_else(|| not_numbers(&simple)),
    }
}

/// The value of an object of a type that needs no help from Python.
fn plain(
    object: &Bound<'_, PyAny>,
    column: Option<&Column>,
    nesting: usize,
) -> Result<Option<Value>> {
    let content = column.map(|column| column.kind().content());
    Ok(Some(if object.is_instance_of::<PyString>() {
        if content == Some(Content::Media) {
            return Err(Failure::invalid("it takes a file as a pathlib.Path or bytes, not a str"));
        }
        Value::Text(object.extract()?)
    } else if object.is_instance_of::<PyBytes>() {
        Value::Bytes(to_bytes(object)?)
    } else if is_list(object) && (nesting > 0 || holds_items(object, column)?) {
        if nesting == 0 && object.try_iter()?.flatten().any(|item| is_list(&item)) {
            return Err(Failure::invalid("a list of names cannot hold another list"));
        }
        let item = |(at, item): (usize, PyResult<Bound<'_, PyAny>>)| {
            convert(&item?, column, nesting.saturating_sub(1))
                .map_err(|failure| failure.within(format_args!("item {at}")))
        };
        Value::Sequence(object.try_iter()?.enumerate().map(item).collect::<Result<_>>()?)
    } else if is_list(object)
        || object.is_instance_of::<PyInt>()
        || object.is_instance_of::<PyFloat>()
    {
        Value::Tensor(fitted(literal_tensor(object)?, column)?)
    } else if nesting > 0 {
        return Ok(None);
    } else {
        match (plain_tensor(object)?, column.and_then(Column::dtype)) {
            // It is how such a column is read.
            (Some(wide), Some(DType::BF16)) if wide.dtype() == DType::F32 => {
                Value::Tensor(wide.cast(DType::BF16)?)
            }
            (tensor, _) => return Ok(tensor.map(Value::Tensor)),
        }
    }))
}

/// Whether a list is one of classes or texts, and not an array of numbers.
fn holds_items(list: &Bound<'_, PyAny>, column: Option<&Column>) -> Result<bool> {
    Ok(match column {
        Some(column) => column.kind() == Kind::Label,
        None => list.len()? > 0 && list.get_item(0)?.is_instance_of::<PyString>(),
    })
}

/// A literal in its column's dtype. An empty list gets the column's other axes.
fn fitted(literal: Tensor, column: Option<&Column>) -> Result<Tensor, Error> {
    let Some(column) = column else { return Ok(literal) };
    let dtype = column.dtype().unwrap_or(literal.dtype());
    match column.shape() {
        Some([_, rest @ ..]) if literal.shape() == [0] => {
            let rest = rest.iter().map(|axis| axis.unwrap_or(0));
            Tensor::new(dtype, [0].into_iter().chain(rest).collect::<Vec<_>>(), Vec::new())
        }
        _ => literal.cast(dtype),
    }
}
