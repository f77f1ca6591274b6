//! The functions that need more than their arguments, and so are bound by the lowering itself.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, Int64Array},
    datatypes::{DataType, Int64Type},
};
use cenote_format::{Column, Content, DType, Error, Kind, Result, RowId, Value};
use datafusion::{
    common::ScalarValue,
    logical_expr::{AggregateUDF, Expr, ScalarUDF, lit},
};

use super::{Lowering, across::Across, expr::Scope, kernel::kernel, sample};
use crate::{
    error::not_yet,
    functions,
    syntax::Marker,
    types::{self, Origin, Typed},
};

pub(crate) const DATA: &str = "data";
const WEIGHTS: [&str; 2] = ["max_weight", "sum_weight"];

/// Cells that one statement's `DATA` calls may turn into constants.
const MAX_CONSTANTS: usize = 256;

/// Whether a call is well formed, if it is to one of these functions.
pub(crate) fn check_call(
    name: &str,
    args: usize,
    aggregates: bool,
    has_window: bool,
) -> Option<Result<()>> {
    let (is_right, usage) = match (Marker::named(name), name) {
        (Some(Marker::Position), _) => (args == 0, "ROW_NUMBER()".to_owned()),
        (Some(_), _) => return Some(Ok(())),
        (_, DATA) => (args == 2, "DATA(column, position)".to_owned()),
        _ if WEIGHTS.contains(&name) => (
            args > 0 && args.is_multiple_of(2),
            format!("{}(condition: weight, …)", name.to_uppercase()),
        ),
        _ if Across::NAMES.contains(&name) && args == 1 => return Some(Ok(())),
        _ if Across::NAMES.contains(&name) => (false, format!("{}(tensor)", name.to_uppercase())),
        _ => return None,
    };
    Some(match is_right && !aggregates && !has_window {
        true => Ok(()),
        false => Err(Error::invalid(format!("write this call as {usage}"))),
    })
}

/// What stands for one of them while DataFusion resolves names.
pub(crate) fn stand_in(name: &str) -> Option<Arc<ScalarUDF>> {
    let marker = Marker::named(name).map(Marker::name);
    let name = marker.or_else(|| WEIGHTS.into_iter().chain([DATA]).find(|own| *own == name))?;
    Some(kernel(name, 0, DataType::Null, move |_| Err(misplaced(name))))
}

/// Like [`stand_in`], for an aggregate.
pub(crate) fn aggregate_stand_in(name: &str) -> Option<Arc<AggregateUDF>> {
    Across::new(name, &types::scalar(DType::F64)).map(Across::function)
}

pub(super) fn misplaced(name: &str) -> Error {
    Error::invalid(format!("{} cannot stand here", name.to_uppercase()))
}

/// The marker that an expression calls, with its arguments.
pub(super) fn marker(expr: &Expr) -> Option<(Marker, &[Expr])> {
    match expr {
        Expr::Alias(alias) => marker(&alias.expr),
        Expr::ScalarFunction(call) => Some((Marker::named(call.name())?, &call.args)),
        _ => None,
    }
}

/// Maps each id or position to another, or to NULL.
pub(super) fn mapping(
    name: &'static str,
    snapshot: usize,
    number: Expr,
    map: impl Fn(i64) -> Option<i64> + Send + Sync + 'static,
) -> Expr {
    let body = move |args: &[ArrayRef]| {
        let numbers = args[0].as_primitive::<Int64Type>().iter();
        Ok(Arc::new(numbers.map(|number| map(number?)).collect::<Int64Array>()) as ArrayRef)
    };
    kernel(name, snapshot as u64, DataType::Int64, body).call(vec![number])
}

impl Lowering {
    /// The value of a call, if it is to one of these functions.
    pub(super) fn special(
        &mut self,
        name: &str,
        args: &[Typed],
        scope: &Scope,
    ) -> Option<Result<Typed>> {
        Some(match (Marker::named(name), args) {
            (Some(Marker::Position), _) => self.position(scope),
            (Some(Marker::Parameter), [index]) => {
                let index =
                    index.as_constant().and_then(|index| usize::try_from(index.as_i64()?).ok());
                let value = index.and_then(|index| self.query.parameters.get(index));
                value.map_or_else(|| Err(misplaced(name)), parameter)
            }
            (Some(_), _) => Err(misplaced(name)),
            (_, [column, position]) if name == DATA => self.data(column, position.clone()),
            _ if WEIGHTS.contains(&name) => sample::weight(name, args),
            _ => return None,
        })
    }

    fn position(&mut self, scope: &Scope) -> Result<Typed> {
        // It changes when rows are added or deleted.
        self.findings.scans += 1;
        let position = scope.position.clone().ok_or_else(|| {
            Error::invalid(
                "ROW_NUMBER() is a row's stored position, and these rows come from no one stored \
                 row; select it in a subquery, or number the result with ROW_NUMBER() OVER ()",
            )
        })?;
        Ok(Typed::plain(position, DataType::Int64))
    }

    fn data(&mut self, column: &Typed, position: Typed) -> Result<Typed> {
        let slot = column.origin.as_ref().map(|origin| origin.slot);
        let found =
            slot.and_then(|slot| Some((slot, self.sources.positions(slot.snapshot)?.clone())));
        let (slot, positions) =
            found.ok_or_else(|| Error::invalid("DATA takes a column of a dataset first"))?;
        let position = functions::single(position, "the position in DATA")?;
        if !position.data_type.is_integer() && !position.is_null() {
            return Err(Error::invalid(format!(
                "a position is an integer, not {}",
                position.describe()
            )));
        }
        self.findings.scans += 1;
        let (position, column) =
            (position.cast(&DataType::Int64), self.sources.planned_column(slot));
        let id = match position.as_constant().map(|at| positions.id_at(at.as_i64()?)) {
            Some(None) => return Typed::constant(Value::Null, column),
            Some(Some(id)) => {
                let cell = (slot, RowId(id as u64));
                if let Some(Some(value)) = self.constants.get(&cell) {
                    let origin = Some(Origin { slot, id: lit(id) });
                    return Ok(Typed { origin, ..Typed::constant(value.clone(), column)? });
                }
                if column.kind().content() != Content::Media && self.constants.len() < MAX_CONSTANTS
                {
                    self.constants.insert(cell, None);
                }
                lit(id)
            }
            None => mapping("id at", slot.snapshot, position.expr, move |at| positions.id_at(at)),
        };
        let stored = functions::stored(Origin { slot, id }, column.clone());
        if !types::is_light(&column) {
            return Ok(stored);
        }
        let (origin, own) = (stored.origin.clone(), column.clone());
        let unpack = kernel("unpack", slot.to_bits(), types::data_type(&column), move |args| {
            types::to_array(&types::to_values(&args[0], &own)?, &types::data_type(&own))
        });
        Ok(Typed {
            origin,
            ..Typed::new(unpack.call(vec![functions::payload(stored).expr]), column)
        })
    }
}

fn parameter(value: &Value) -> Result<Typed> {
    match value {
        Value::Null => Ok(Typed::literal(ScalarValue::Null)),
        _ => Typed::constant(value.clone(), column_of(value)?),
    }
}

fn column_of(value: &Value) -> Result<Column> {
    Ok(match value {
        Value::Tensor(tensor) => {
            types::tensor(tensor.dtype(), Some(tensor.shape().iter().copied().map(Some).collect()))
        }
        Value::Text(_) | Value::Null => Column::text(""),
        Value::Bytes(_) => Column::new("", Kind::Bytes),
        Value::Media(media) => {
            let kind =
                cenote_media::kind_of_name(&format!("file.{}", media.form().codec.extension()));
            Column::new("", kind.unwrap_or(Kind::Image)).with_dtype(media.form().dtype)
        }
        Value::Sequence(items) => {
            let mut columns = items.iter().filter(|item| !item.is_null()).map(column_of);
            let first = columns.next().unwrap_or_else(|| Ok(Column::text("")))?;
            let common = columns.try_fold(first, |common, other| match (other?, common.dtype()) {
                (other, _) if other.has_type_of(&common) => Ok(common),
                (other, Some(dtype))
                    if other.dtype() == Some(dtype) && other.nesting() + common.nesting() == 0 =>
                {
                    let rank = common
                        .shape()
                        .map(<[_]>::len)
                        .filter(|rank| other.shape().map(<[_]>::len) == Some(*rank));
                    Ok(types::tensor(dtype, rank.map(|rank| vec![None; rank])))
                }
                _ => Err(Error::invalid("the items of a parameter must have one type")),
            });
            common?.into_sequence()
        }
        _ => return Err(not_yet("a link as a parameter")),
    })
}
