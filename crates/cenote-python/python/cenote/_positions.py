"""Reading the rows that an index picks."""

import operator
from collections.abc import Iterator
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cenote import _cenote
from cenote._arrays import as_array, is_array

Positions: TypeAlias = range | NDArray[np.uint64]
"""A range has the step 1."""
Stacked: TypeAlias = tuple[NDArray[Any] | None, NDArray[np.bool_] | None, list[Any]]
"""The samples of the first rows, which of those rows are null, and the values of later rows."""

# A read has at most this many rows. It starts with fewer, since they may be large.
_FIRST_ROWS = 256
_MOST_ROWS = 16384


def index_array(key: Any) -> NDArray[Any]:
    """An index that is no slice, as an array of integers or booleans."""
    array = as_array(key) if is_array(key) else np.asarray(key)
    if array.size == 0 and array.dtype != bool:
        return array.astype(np.int64)
    if array.dtype.kind not in "iub" or (array.dtype == bool and array.ndim == 0):
        raise IndexError(f"an index is a whole number, a slice, a list of them or a mask: {key!r}")
    return array


def in_bounds(indexes: NDArray[Any], length: int, what: str) -> NDArray[np.int64]:
    """The same indexes, none of them negative."""
    for extreme in (int(indexes.min()), int(indexes.max())) if indexes.size else ():
        if not -length <= extreme < length:
            raise IndexError(f"index {extreme} is out of bounds for {what} of length {length}")
    indexes = indexes.astype(np.int64)
    return np.where(indexes < 0, indexes + length, indexes)


def select(key: Any, length: int) -> int | Positions:
    """One position, or any number."""
    if isinstance(key, slice | type(...)):
        span = range(length)[key] if isinstance(key, slice) else range(length)
        if span.step == 1:
            return span
        return np.arange(span.start, span.stop, span.step).astype(np.uint64)
    if isinstance(key, int | np.integer) and not isinstance(key, bool):
        if not -length <= operator.index(key) < length:
            raise IndexError(f"index {key} is out of bounds for rows of length {length}")
        return operator.index(key) % length
    array = index_array(key)
    if array.ndim > 1 or (array.dtype == bool and len(array) != length):
        raise IndexError(f"an index of shape {array.shape} does not fit {length} rows")
    picked = np.flatnonzero(array) if array.dtype == bool else in_bounds(array, length, "rows")
    return picked.astype(np.uint64) if picked.ndim else int(picked)


def many(picked: int | Positions) -> Positions:
    return range(picked, picked + 1) if isinstance(picked, int) else picked


def names_with_selected_id(rows: _cenote.Rows) -> list[str]:
    """The columns' names, with `_id` where a query selected it."""
    names = rows.names()
    if (at := rows.selected_id()) is not None:
        names.insert(at, "_id")
    return names


def pieces(
    rows: _cenote.Rows, positions: Positions, names: list[str], decode: bool
) -> Iterator[list[list[Any]]]:
    """The columns of some rows, in at least one piece, each of bounded size."""
    start, step = 0, _FIRST_ROWS
    while True:
        piece = rows.read_lists(positions[start : start + step], names, decode)
        start, step = start + len(piece[0]), min(4 * len(piece[0]), _MOST_ROWS)
        yield piece
        if start >= len(positions):
            return


def read_rows(
    rows: _cenote.Rows, positions: Positions, names: list[str], decode: bool
) -> Iterator[dict[str, Any]]:
    for piece in pieces(rows, positions, names, decode):
        for values in zip(*piece, strict=True):
            yield dict(zip(names, values, strict=True))


def read_columns(
    rows: _cenote.Rows, positions: Positions, names: list[str], decode: bool
) -> dict[str, Any]:
    return dict(zip(names, map(gathered, rows.read_stacked(positions, names, decode)), strict=True))


def gathered(stacked: Stacked) -> Any:
    """One array if all rows have samples of one form, and otherwise a list."""
    array, nulls, rest = stacked
    if nulls is None:
        if array is None:
            return rest
        return [*array, *rest] if rest else array
    values = np.full(len(nulls), None, object)
    if array is not None:
        values[~nulls] = np.fromiter(array, object, len(array))
    return [*values.tolist(), *rest]


def joined(parts: list[Any]) -> Any:
    """One array if the parts are arrays of rows of one form, and otherwise a list."""
    if len(parts) == 1:
        return parts[0]
    forms = {(p.dtype, p.shape[1:]) if isinstance(p, np.ndarray) else None for p in parts}
    if len(forms) == 1 and None not in forms:
        return np.concatenate(parts)
    return list(chain.from_iterable(parts))
