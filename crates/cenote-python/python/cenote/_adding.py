"""A new column, from its values or from a function of batches."""

from collections.abc import Callable, Iterator, Sized
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cenote import _cenote
from cenote._arrays import as_array, is_array
from cenote._columns import (
    Bytes,
    ClassLabel,
    Column,
    Json,
    Scalar,
    Tensor,
    Text,
    Timestamp,
)
from cenote._errors import InvalidInputError
from cenote._positions import read_columns
from cenote._samples import Samples
from cenote._table import Progress
from cenote._transaction import Transaction
from cenote._values import is_one_value, plain

# Values that are given whole are written about so many times, with news of progress after each.
_STEPS = 100
_LEAST_ROWS = 4096
_BY_PYTHON_TYPE: dict[type, Callable[[], Column]] = {
    str: Text,
    bytes: Bytes,
    dict: Json,
    date: Timestamp,
    np.datetime64: Timestamp,
}

Batches = Iterator[tuple[NDArray[np.int64], Any]]
"""The ids of some rows, and their new values."""


def given_batches(rows: _cenote.Rows, name: str, values: Any, type: Column | None) -> Batches:
    values = plain(name, values, lambda _: type)
    step = max(_LEAST_ROWS, len(rows) // _STEPS)
    for start in range(0, len(rows), step):
        ids = read_columns(rows, range(len(rows))[start : start + step], ["_id"], False)["_id"]
        yield ids, values[start : start + step]


def computed_batches(
    rows: _cenote.Rows,
    name: str,
    function: Callable[[dict[str, Any]], Any],
    reading: list[str],
    batch_size: int,
    decode: bool,
) -> Batches:
    names = list(dict.fromkeys(["_id", *reading]))
    for start in range(0, len(rows), batch_size):
        batch = read_columns(rows, range(len(rows))[start : start + batch_size], names, decode)
        # The function may change its batch.
        ids = batch["_id"].copy()
        try:
            values = checked(name, function(batch), len(ids))
        except Exception as error:
            error.add_note(f"in add_column, at the rows with _id {ids[0]} to {ids[-1]}")
            raise
        yield ids, values


def checked(name: str, values: Any, length: int) -> Any:
    """The values of so many rows, as something that can be sliced."""
    if is_one_value(values):
        raise InvalidInputError(
            f"column {name!r} needs a list or an array with a value for each row, "
            f"not {type(values).__name__}"
        )
    values = values if isinstance(values, Sized) and hasattr(values, "__getitem__") else [*values]
    if len(values) != length:
        raise InvalidInputError(f"column {name!r} has {len(values)} values for {length} rows")
    return values


def write_column(
    tx: Transaction,
    name: str,
    type: Column | None,
    batches: Batches,
    rows: int,
    progress: Progress | None,
) -> None:
    """Adds the column and fills it. With no `type`, the first values that are not null tell it."""
    if type is not None:
        tx.add_column(name, type)
    done, size = 0, 0
    for ids, values in batches:
        if type is None and (type := type_of(name, values)) is not None:
            tx.add_column(name, type)
        if type is not None:
            tx.update(ids, {name: values})
        done, size = done + len(ids), size + getattr(values, "nbytes", 0)
        if progress is not None:
            progress(done, rows, size)
    if type is None:
        raise _untold(name)


def _untold(name: str) -> InvalidInputError:
    return InvalidInputError(
        f"column {name!r}: its values do not tell its type; give one, as in type=cenote.Image()"
    )


def type_of(name: str, values: Any) -> Column | None:
    """The type that some values suggest, or None if all are null."""
    if isinstance(values, Samples):
        return values.type
    categories = getattr(getattr(values, "dtype", None), "categories", None)
    if categories is not None and all(isinstance(category, str) for category in categories):
        return ClassLabel(categories)
    values = plain(name, values, lambda _: None)
    if isinstance(values, np.ndarray) and values.dtype.kind != "O":
        if values.ndim == 1 and values.dtype.kind == "M":
            return Timestamp()
        return _numbers(name, values.dtype, {values.shape[1:]})
    present = [value for value in values if value is not None]
    if not present:
        return None
    for python_type, column in _BY_PYTHON_TYPE.items():
        if isinstance(present[0], python_type):
            return column()
    try:
        if np.isscalar(present[0]):
            numbers = np.asarray(present)
            return _numbers(name, numbers.dtype, {numbers.shape[1:]})
        arrays = [as_array(value) if is_array(value) else np.asarray(value) for value in present]
        dtypes = {array.dtype for array in arrays if array.size} or {arrays[0].dtype}
        return _numbers(name, np.result_type(*dtypes), {array.shape for array in arrays})
    except (TypeError, ValueError):
        raise _untold(name) from None


def _numbers(name: str, dtype: np.dtype[Any], shapes: set[tuple[int, ...]]) -> Column:
    if dtype.kind not in "biuf":
        raise _untold(name)
    if len(shapes) > 1:
        return Tensor(dtype)
    (shape,) = shapes
    return Tensor(dtype, shape) if shape else Scalar(dtype)
