"""Changes that become one commit."""

from collections.abc import Iterable, Mapping, Sequence
from types import TracebackType
from typing import Any, Self

from numpy.typing import ArrayLike, DTypeLike

from cenote import _cenote
from cenote._arrays import as_ids
from cenote._columns import Column, dtype_name, listed, native_column, schema_of
from cenote._reports import Commit, commit_of
from cenote._table import Table
from cenote._values import by_column


class Transaction:
    """Changes to one branch, which become one commit or none. `Dataset.transaction` starts one.

    A `with` block commits at its end, or rolls back after an exception. If another writer has
    changed the same cells meanwhile, the commit raises `ConflictError`.

    A call that is refused changes nothing, and the transaction can go on. The exception is a long
    `extend` or `update` that fails after it has written some rows: it can then only be rolled back.
    """

    committed: Commit | None = None
    """Its commit, once it has one."""
    ids: range = range(0)
    """The ids of the rows that it appended, once it is committed."""

    def __init__(self, native: _cenote.Transaction) -> None:
        self._native = native
        self._appended = 0

    @property
    def schema(self) -> dict[str, Column]:
        """The columns' types, with this transaction's changes."""
        return schema_of(self._native.columns())

    def _type_of(self, name: str) -> Column | None:
        native = self._native.column(name)
        return None if native is None else Column._of(native)

    def append(self, row: Mapping[str, Any]) -> int:
        """Adds a row, and gives the id that it has until the commit. Other columns are null.

        An array must have its column's dtype; Python's numbers and lists are converted if they fit.
        A file is given as a `Path`, as bytes or as a `Link`, and a class by name or number.
        """
        id, _ = self._native.write_rows([row], None, self._appended)
        self._appended += 1
        return id

    def extend(self, rows: Mapping[str, Any] | Iterable[Mapping[str, Any]]) -> range:
        """Adds rows, given as a dict of columns or as any iterable of dicts, as `append` does.

        Labels from a dataset, a view or one of their columns keep their classes' names.
        """
        if isinstance(rows, Table):
            rows = {name: rows[name] for name in rows.columns}
        if hasattr(rows, "items"):
            ids = range(*self._native.write_columns(*by_column(rows, None, self._type_of), None))
        else:
            ids = range(*self._native.write_rows(rows, None, 0))
        self._appended += len(ids)
        return ids

    def update(self, ids: ArrayLike, values: Mapping[str, Any]) -> None:
        """Sets cells of the rows with these `_id`s, from a dict with a value for each in a column.

        A single number, string or None is given to all the rows. With one id that is not in a
        list, `values` is that row's.
        """
        numbers, is_one = as_ids(ids)
        if is_one:
            self._native.write_rows([values], numbers, 0)
        else:
            self._native.write_columns(*by_column(values, len(numbers), self._type_of), numbers)

    def delete(self, ids: ArrayLike) -> None:
        """Deletes the rows with these `_id`s, which must all exist."""
        self._native.delete(as_ids(ids)[0])

    def write_zeros(self, id: int, column: str, shape: Sequence[int], dtype: DTypeLike) -> None:
        """Sets a cell to zeros, to fill with `write_region`. Until then it takes no space."""
        self._native.write_zeros(id, column, dtype_name(dtype), list(shape))

    def write_region(self, id: int, column: str, offset: Sequence[int], array: ArrayLike) -> None:
        """Writes an array into a sample, from `offset`. Only the tiles that it touches change."""
        self._native.write_region(id, column, list(offset), array)

    def add_column(self, name: str, type: Column) -> None:
        """Adds a column, which is null in every row until it is written."""
        self._native.add_column(native_column(name, type))

    def drop_column(self, name: str) -> None:
        """Removes a column. Earlier commits keep it."""
        self._native.drop_column(name)

    def rename_column(self, old: str, new: str) -> None:
        """Renames a column. No data is rewritten."""
        self._native.rename_column(old, new)

    def add_classes(self, column: str, names: Iterable[str]) -> None:
        """Gives the next numbers to those of these classes that a column lacks."""
        self._native.add_classes(column, listed(names, "names"))

    def rename_class(self, column: str, old: str, new: str) -> None:
        """Renames a class, which keeps its number."""
        self._native.rename_class(column, old, new)

    def set_metadata(self, key: str, value: Any, *, column: str | None = None) -> None:
        """Sets an item of the dataset's metadata, or of a column's, to any JSON value."""
        self._native.set_metadata(column, key, value)

    def delete_metadata(self, key: str, *, column: str | None = None) -> None:
        """Removes an item of metadata."""
        self._native.delete_metadata(column, key)

    def stage(self) -> bytes:
        """Ends it with its rows and updates stored but not committed, for `add_staged`."""
        return self._native.stage()

    def add_staged(self, staged: bytes) -> None:
        """Adds what another transaction or an import staged, in any process.

        It is left out if the branch has it already, so it is safe to commit again.
        """
        self._native.add_staged(staged)

    def commit(self) -> Commit | None:
        """Commits now. There is no commit if nothing changed.

        After `KeyboardInterrupt` or `OutcomeUnknownError`, it has landed whole or not at all.
        """
        commit, start, end = self._native.commit()
        self.committed, self.ids = commit_of(commit), range(start, end)
        return self.committed

    def rollback(self) -> None:
        """Gives the changes up, and deletes what it wrote to the store."""
        self._native.rollback()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if error is None and not self._native.has_ended:
                self.commit()
        finally:
            if not self._native.has_ended:
                self.rollback()

    def __repr__(self) -> str:
        state = "ended" if self._native.has_ended else "open"
        return f"<cenote.Transaction {state}, {self.committed or 'no commit'}>"
