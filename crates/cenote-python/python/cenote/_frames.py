"""Rows as a pandas DataFrame, and other libraries' tables for a query to read."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from cenote import _cenote
from cenote._columns import Column
from cenote._errors import InvalidInputError
from cenote._positions import Stacked, gathered, names_with_selected_id

if TYPE_CHECKING:
    import pandas


def to_pandas(rows: _cenote.Rows, decode: bool) -> "pandas.DataFrame":
    import pandas

    names = names_with_selected_id(rows)
    columns = rows.read_stacked(range(len(rows)), names, decode)
    series = {
        name: _series(Column._of(rows.column(name)), stacked)
        for name, stacked in zip(names, columns, strict=True)
    }
    # pandas warns of a frame that has 100 separate arrays, and a copy joins them.
    return pandas.DataFrame(series, index=pandas.RangeIndex(len(rows)), copy=len(names) > 64)


def _series(column: Column, stacked: Stacked) -> Any:
    import pandas

    kind = column.kind if not column._stored.get("nesting") else None
    numbers = _numbers(column, stacked) if kind not in (None, "text", "json", "bytes") else None
    if numbers is None:
        values = gathered(stacked)
        if kind == "text":
            return pandas.Series(values, dtype=None if any(values) else object)
        return pandas.Series(np.fromiter(values, dtype=object, count=len(values)), dtype=object)
    array, nulls = numbers
    if kind == "label":
        return pandas.Categorical.from_codes(np.where(nulls, -1, array), column.classes)
    if kind == "timestamp":
        return pandas.Series(array).mask(nulls).dt.tz_localize("UTC")
    if not nulls.any():
        return array
    if array.dtype.kind == "f":
        return np.where(nulls, array.dtype.type("nan"), array)
    # As floats, large whole numbers would change.
    masked = pandas.arrays.BooleanArray if array.dtype == bool else pandas.arrays.IntegerArray
    return masked(array, nulls)


def _numbers(column: Column, stacked: Stacked) -> tuple[Any, Any] | None:
    """A number for each row and which rows are null, if each value is a single number."""
    present, nulls, rest = stacked
    if present is None and column.shape == ():
        usual = {"timestamp": "datetime64[us]", "label": "int64"}.get(column.kind, column.dtype)
        present = np.zeros(0, "float32" if usual == "bfloat16" else usual)
    if rest or present is None or present.ndim > 1:
        return None
    if nulls is None:
        return present, np.zeros(len(present), bool)
    array = np.zeros(len(nulls), present.dtype)
    array[~nulls] = present
    return array, nulls


def frozen_tables(tables: Mapping[str, Any] | None) -> dict[str, bytes]:
    """A copy of each table, as `Session.register_table` takes it."""
    if tables is None:
        return {}
    if not isinstance(tables, Mapping) or not all(isinstance(name, str) for name in tables):
        raise InvalidInputError('tables takes a dict by name, as in {"scores": frame}')
    if len({name.lower() for name in tables}) < len(tables):
        raise InvalidInputError(f"the names of tables must differ in more than case: {[*tables]}")
    return {name: _frozen(name, table) for name, table in tables.items()}


def _frozen(name: str, table: Any) -> bytes:
    if not hasattr(table, "__arrow_c_stream__"):
        raise InvalidInputError(
            f"the table {name!r} is a {type(table).__name__}; give a DataFrame or an Arrow table"
        )
    if hasattr(table, "reset_index") and hasattr(table, "columns"):
        # Of pandas' index, the levels that have names of their own are columns.
        named = [level for level in table.index.names if level not in [None, *table.columns]]
        table = (table.reset_index(named) if named else table).reset_index(drop=True)
    try:
        return _cenote.freeze_table(table.__arrow_c_stream__())
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"the table {name!r} has no form in Arrow: {error}") from error
