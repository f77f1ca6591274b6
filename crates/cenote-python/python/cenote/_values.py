"""A column's values, from any library, as an array or a list that the native module takes."""

import re
from collections.abc import Callable, Iterable, Mapping, Sized
from dataclasses import dataclass
from itertools import repeat
from math import isnan
from typing import Any

import numpy as np

from cenote import _cenote
from cenote._arrays import as_array, is_array
from cenote._classes import carrier
from cenote._columns import Column
from cenote._errors import InvalidInputError
from cenote._samples import Samples

# The types of Arrow and Polars that NumPy has too.
_NUMBER = re.compile(r"(u?int|float)(8|16|32|64)|float|double|bool(ean)?", re.IGNORECASE)


@dataclass(frozen=True)
class Stored:
    """A column that the native module reads for itself."""

    stored_in: _cenote.Rows
    name: str

    def __len__(self) -> int:
        return len(self.stored_in)


def by_column(
    columns: Any, length: int | None, type_of: Callable[[str], Column | None]
) -> tuple[list[tuple[str, Any]], int]:
    """Each column's values, and their number. If that is given, a single value stands for all."""
    if not hasattr(columns, "items"):
        raise InvalidInputError(f"values are a dict by column, not {type(columns).__name__}")
    found: list[tuple[str, Any]] = []
    may_repeat = length is not None
    for name, given in columns.items():
        if not isinstance(name, str):
            raise InvalidInputError(f"a column's name is a str, not {name!r}")
        values = _stored(name, given, type_of) or plain(name, given, type_of)
        if not isinstance(values, Stored) and is_one_value(values):
            if not may_repeat:
                raise InvalidInputError(f"column {name!r} needs a list of values, one for each row")
            found.append((name, repeat(values)))
            continue
        values = values if isinstance(values, Sized) else list(values)
        length = len(values) if length is None else length
        if len(values) != length:
            raise InvalidInputError(f"column {name!r} has {len(values)} values for {length} rows")
        found.append((name, values))
    return found, length or 0


def _stored(name: str, values: Any, type_of: Callable[[str], Column | None]) -> Stored | None:
    """A dataset's or a view's column, if its cells mean the same in the target."""
    if not isinstance(values, Samples) or str(values.type) != str(target := type_of(name)):
        return None
    if carrier(name, values.type, target):
        return None
    return Stored(values._table._rows(), values._name)


def is_one_value(values: Any) -> bool:
    is_whole = isinstance(values, str | bytes | Mapping) or getattr(values, "ndim", 1) == 0
    return is_whole or not isinstance(values, Iterable)


def plain(name: str, values: Any, type_of: Callable[[str], Column | None]) -> Any:
    """Another library's column, as something that gives a value for each row."""
    if isinstance(values, Samples):
        carry = carrier(name, values.type, type_of(name))
        return [carry(value) for value in values] if carry else values.raw
    if hasattr(values, "to_pylist"):
        kind = getattr(values, "type", None)
        if getattr(kind, "extension_name", "").endswith("_tensor"):
            raise InvalidInputError(f"column {name!r}: cenote.import_ takes Arrow's tensors")
        if not _NUMBER.fullmatch(str(kind)) or values.null_count:
            return values.to_pylist()
    elif type(values).__name__ == "Series":
        values = _of_series(values)
    if not is_array(values):
        return values
    array = as_array(values)
    if array.ndim == 1 and array.dtype.kind == "M":
        target = type_of(name)
        if target is not None and target.kind == "timestamp":
            micros, nulls = array.astype("datetime64[us]").view(np.int64), np.isnat(array)
            return np.where(nulls, np.array(None), micros).tolist() if nulls.any() else micros
    return array.tolist() if array.ndim == 1 and array.dtype.kind in "OUT" else array


def _of_series(series: Any) -> Any:
    """A Series of pandas or Polars. As an array, whole numbers with nulls would be floats."""
    if not hasattr(series, "notna"):
        is_plain = _NUMBER.fullmatch(str(series.dtype)) and not series.null_count()
        return series.to_numpy() if is_plain else series.to_list()
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biufM":
        # NaN is how pandas spells a missing float.
        if series.dtype.kind == "f" and series.hasnans:
            return [None if isnan(number) else number for number in series.to_numpy()]
        return series.to_numpy()
    if hasattr(series.dtype, "tz"):
        return series.dt.tz_convert(None).to_numpy()
    # pandas also has NaN for missing text.
    if series.dtype.kind != "f":
        series = series.astype(object).where(series.notna(), None)
    return series.to_list()
