"""One column of a dataset or a view."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cenote import _regions
from cenote._columns import Column, described
from cenote._display import count
from cenote._errors import InvalidInputError
from cenote._positions import Positions, joined, many, pieces, read_columns, select
from cenote._reports import amended

if TYPE_CHECKING:
    from cenote._table import Table

# Their values are not plain arrays, or are small.
_READ_WHOLE = ("text", "json", "bytes", "timestamp", "label")


@dataclass(frozen=True)
class Form:
    """A sample's decoded shape and dtype, its codec and size, and samples or frames a second."""

    shape: tuple[int, ...]
    dtype: str
    codec: str
    rate: float | None
    bytes: int


class Samples:
    """A column's samples at one commit, which are read when they are indexed.

    The first index picks rows. Any others apply to each sample as NumPy's do, and read only the
    tiles, frames or blocks that they need: `images[0, 100:200, 100:200]`, `videos[3, ::30]`.
    Several rows give one array if their samples have one shape and dtype, and otherwise a list.
    """

    def __init__(self, table: "Table", name: str, decode: bool = True) -> None:
        self._table, self._name, self._decode = table, name, decode
        self._native = table._rows().column(name)
        if name == "_id" and not table._rows().has_own_ids():
            raise InvalidInputError(
                "the view's rows are not its dataset's own, so its ids are only positions; select "
                "the _id of the row that each is for"
            )

    @property
    def type(self) -> Column:
        """The column's type."""
        return Column._of(self._native)

    @property
    def classes(self) -> list[str]:
        """The names of its classes, by their numbers."""
        return self._native.classes()

    @property
    def raw(self) -> "Samples":
        """The same column, with encoded files as their bytes."""
        return Samples(self._table, self._name, decode=False)

    def form(self, position: SupportsIndex) -> Form | None:
        """What is known of a sample without reading it, or None if it is null."""
        at = range(len(self))[position]
        form = self._table._rows().cells(self._name, many(at))[0].form()
        return Form(**amended(form, shape=tuple(form["shape"]))) if form else None

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[Any]:
        return self._values(range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        first, *rest = key if isinstance(key, tuple) and key else (key,)
        if first is ... and rest:
            rest.insert(0, ...)
        picked = select(first, len(self))
        if isinstance(picked, int):
            one = many(picked)
            return next(self._parts(one, tuple(rest)) if rest else self._values(one))
        if not rest or len(picked) == 0:
            whole = read_columns(self._table._rows(), picked, [self._name], self._decode)[
                self._name
            ]
            is_known = rest and isinstance(whole, np.ndarray) and all(whole.shape[1:])
            return whole[(slice(None), *rest)] if is_known and whole.ndim > 1 else whole
        parts = self._parts(picked, tuple(rest))
        return joined([_as_batch(part) for part in parts])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        values = self[:]
        if isinstance(values, list) and self.type.kind != "text":
            raise InvalidInputError(
                f"column {self._name!r} has nulls or samples of several shapes, so it is not one "
                "array; [:] gives a list"
            )
        return np.asarray(values, dtype)

    def __eq__(self, other: object) -> bool:
        raise TypeError("a column is not read yet: compare column[:], or filter with a query")

    def __repr__(self) -> str:
        return f"<cenote.Samples {self._name!r}: {count(len(self), 'row')}, {described(self.type)}>"

    def _values(self, positions: Positions) -> Iterator[Any]:
        rows = self._table._rows()
        for (values,) in pieces(rows, positions, [self._name], self._decode):
            yield from values

    def _parts(self, positions: Positions, key: tuple[Any, ...]) -> Iterator[Any]:
        stored = self._native.stored()
        if stored.get("nesting") or stored["kind"]["name"] in _READ_WHOLE or not self._decode:
            yield from (_part_of(value, key) for value in self._values(positions))
            return
        start = 0
        while start < len(positions):
            cells = self._table._rows().cells(self._name, positions[start : start + 256])
            for cell in cells:
                form = cell.form()
                yield _regions.read(cell, form["shape"], key) if form else None
            start += len(cells)


def _as_batch(value: Any) -> Any:
    return np.expand_dims(value, 0) if isinstance(value, np.ndarray | np.generic) else [value]


def _part_of(value: Any, key: tuple[Any, ...]) -> Any:
    if value is None or not key:
        return value
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)[key]
    if isinstance(key[0], slice) and key[1:]:
        return [_part_of(item, key[1:]) for item in value[key[0]]]
    return _part_of(value[key[0]], key[1:])
