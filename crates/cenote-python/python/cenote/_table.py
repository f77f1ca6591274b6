"""What datasets and views have in common: rows to index, convert and write elsewhere."""

import operator
import os
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, TypeAlias, overload

from numpy.typing import NDArray

from cenote import _cenote
from cenote._columns import Column, described, listed, schema_of
from cenote._display import Shown, count, grid, html_grid
from cenote._errors import Error, InvalidInputError, warn_all
from cenote._frames import to_pandas
from cenote._huggingface import to_huggingface
from cenote._place import Location, Settings, place
from cenote._positions import many, names_with_selected_id, read_columns, read_rows, select
from cenote._reports import Commit, ExportReport, commit_of
from cenote._samples import Samples
from cenote._training import Trainable
from cenote._viewer import Viewer

if TYPE_CHECKING:
    import datasets
    import pandas
    import pyarrow

    from cenote._dataset import Dataset
    from cenote._view import View

Index: TypeAlias = SupportsIndex | slice | Sequence[int] | NDArray[Any]
Progress: TypeAlias = Callable[[int, int | None, int], object]

_PREVIEW_ROWS = 5
_PREVIEW_COLUMNS = 40


class Table(Trainable, Shown):
    @abstractmethod
    def _pinned(self) -> Self:
        """The same rows, in a handle that nothing else moves."""

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _for_viewer(self) -> tuple[_cenote.Dataset, str]:
        """The handle and the query, if any, that show these rows."""

    @abstractmethod
    def _on_cluster(self, url: str) -> "Table":
        """The same rows, as a view that a cluster's executors write."""

    @abstractmethod
    def _provenance(self) -> dict[str, Any]:
        """What `reopen` needs beside a loader's state."""

    @abstractmethod
    def query(
        self, tql: str, parameters: Iterable[Any] = (), *, tables: Mapping[str, Any] | None = None
    ) -> "View":
        """The rows of one `SELECT`, in which `dataset` means these rows."""

    def head(self, rows: int = 5) -> "View":
        """A view of the first rows."""
        if operator.index(rows) < 0:
            raise InvalidInputError(f"head takes a number of rows from 0, not {rows}")
        return self.query(f"SELECT {self._all_columns()} LIMIT {min(int(rows), 2**63 - 1)}")

    def filter(self, condition: str, parameters: Iterable[Any] = ()) -> "View":
        """A view of the rows that meet a condition in TQL, as in `filter("score > ?", [0.5])`."""
        if not isinstance(condition, str):
            raise InvalidInputError(
                f'a condition is TQL, as in "score > 0.5", not {type(condition).__name__}; '
                "register_function lets it call Python, and ds[mask] takes a mask"
            )
        return self.query(f"SELECT {self._all_columns()} WHERE {condition}", parameters)

    def select(self, *columns: str | Iterable[str]) -> "View":
        """A view of some columns. Each is a column's name, or else an expression in TQL."""
        items = [
            item
            for given in columns
            for item in ([given] if isinstance(given, str) else listed(given, "select"))
        ]
        if not items or not all(isinstance(item, str) for item in items):
            raise InvalidInputError(f"select takes names or expressions as text, not {items!r}")
        names = set(self.columns)
        items = [quoted(item) if item in names else _closed(item) for item in items]
        return self.query(f"SELECT {', '.join(items)}")

    def _all_columns(self) -> str:
        """`*`, with `_id` where a query selected it."""
        names = names_with_selected_id(self._rows())
        if "_id" not in names:
            return "*"
        if "_id" in (names[0], names[-1]):
            return "_id, *" if names[0] == "_id" else "*, _id"
        return ", ".join(map(quoted, names))

    @property
    def location(self) -> str:
        """The dataset's path or URL, with no secret."""
        return self._rows().handle().location

    @property
    def commit(self) -> Commit | None:
        """The commit that is read. There is none before a new dataset's first."""
        return commit_of(self._rows().handle().commit())

    @property
    def schema(self) -> dict[str, Column]:
        """The columns' types, by name. `_id` is not among them."""
        return schema_of(self._rows().columns())

    @property
    def columns(self) -> list[str]:
        """The columns' names."""
        return self._rows().names()

    @property
    def metadata(self) -> dict[str, Any]:
        """A copy of the dataset's metadata. A transaction changes it."""
        return self._rows().metadata()

    def classes(self, column: str) -> list[str]:
        """The names of a column's classes, by their numbers."""
        return self._rows().column(column).classes()

    def __len__(self) -> int:
        return len(self._rows())

    def __iter__(self) -> Iterator[dict[str, Any]]:
        rows = self._rows()
        return read_rows(rows, range(len(rows)), ["_id", *rows.names()], decode=True)

    def __contains__(self, column: str) -> bool:
        """Whether it has a column of this name."""
        return column == "_id" or column in self.columns

    @overload
    def __getitem__(self, key: str) -> Samples: ...
    @overload
    def __getitem__(self, key: Index) -> dict[str, Any]: ...
    def __getitem__(self, key: str | Index) -> Samples | dict[str, Any]:
        """A column by its name, a row by its position, or several rows as a dict of columns.

        A slice, a list of positions or a mask picks several. Media are decoded, and `_id` is added.
        """
        if isinstance(key, str):
            return Samples(self._pinned(), key)
        if isinstance(key, tuple):
            raise IndexError("to index inside samples, name the column first: ds['image'][0, :10]")
        rows = self._rows()
        picked, names = select(key, len(rows)), ["_id", *rows.names()]
        if isinstance(picked, int):
            return next(read_rows(rows, many(picked), names, decode=True))
        return read_columns(rows, picked, names, decode=True)

    def __getitems__(self, positions: Sequence[int]) -> list[dict[str, Any]]:
        """Lets torch's `DataLoader` read a whole batch at once."""
        if type(self).__getitem__ is not Table.__getitem__:
            return [self[position] for position in positions]
        return self.rows(positions)

    def rows(
        self, positions: Index, columns: Iterable[str] | None = None, decode: bool = True
    ) -> list[dict[str, Any]]:
        """Some rows, with `_id` and these columns. With `decode=False`, a file is its bytes."""
        rows = self._rows()
        picked = select(positions, len(rows))
        names = ["_id", *(rows.names() if columns is None else listed(columns, "columns"))]
        return list(read_rows(rows, many(picked), names, decode))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Streams the rows to pyarrow, Polars, DuckDB and whatever else takes Arrow's C streams."""
        return self._rows().batches(at_once=False).__arrow_c_stream__(requested_schema)

    def to_arrow(self) -> "pyarrow.Table":
        """All rows as a table, with tensors as Arrow's tensor types and classes as dictionaries."""
        import pyarrow

        return pyarrow.table(self._rows().batches(at_once=True))

    def to_pandas(self, *, decode: bool = False) -> "pandas.DataFrame":
        """All rows as a frame, with tensors as arrays, classes as categories and files as bytes.

        With `decode`, files are arrays too.
        """
        return to_pandas(self._rows(), decode)

    def to_huggingface(self) -> "datasets.Dataset":
        """All rows as a Hugging Face `Dataset` in memory.

        Images and masks, audio, video and labels get the features `Image`, `Audio`, `Video` and
        `ClassLabel`. Files keep their bytes, and tensors are nested lists.
        """
        return to_huggingface(self._rows())

    def export(
        self,
        target: Location,
        format: str,
        *,
        overwrite: bool = False,
        exact: bool = False,
        progress: Progress | None = None,
    ) -> ExportReport:
        """Writes the rows as files: folder, coco, yolo, webdataset, parquet, csv, jsonl or npy.

        `exact` leaves CSV text that a spreadsheet would run as a formula as it is. `progress` is
        called now and then with the rows done, the rows in all, and the bytes done.
        """
        done = _cenote.export(self._rows(), os.fspath(target), format, overwrite, exact, progress)
        warn_all(done["warnings"])
        return ExportReport(**done)

    def materialize(
        self,
        target: Location,
        *,
        message: str | None = None,
        settings: Settings | None = None,
        cluster: str | None = None,
        progress: Progress | None = None,
    ) -> "Dataset":
        """Writes the rows as a new dataset, whose lineage names this one.

        With `cluster`, a scheduler's URL, its executors write them.
        """
        from cenote._dataset import Dataset

        where = place(target, settings)
        rows = (self if cluster is None else self._on_cluster(cluster))._rows()
        return Dataset(_cenote.materialize(rows, where, message, progress), where)

    def show(self, rows: int = 10) -> None:
        """Prints the first rows. Large samples are described, and not read."""
        lines = [[text for text, _ in line] for line in self._rows().preview(rows, pictures=False)]
        print(grid([["_id", *self.columns], *lines]), f"({count(len(self), 'row')})", sep="\n")

    def ui(self, port: int = 0, *, host: str = "127.0.0.1", height: int = 700) -> Viewer:
        """Starts the browser viewer on these rows, in the background. Port 0 is any free one.

        `height` is that of its frame in a notebook, in pixels.
        """
        dataset, query = self._for_viewer()
        return Viewer(_cenote.Viewer(dataset, host, port), query, height)

    def _shown(self, html: bool) -> str:
        schema = self.schema
        types = {name: described(schema[name]) for name in list(schema)[:_PREVIEW_COLUMNS]}
        title = f"{self._title()}: {count(len(self), 'row')}, {count(len(schema), 'column')}"
        if not html:
            return f"<{title}>\n{grid(list(types.items()))}".rstrip()
        try:
            first = self._rows().preview(_PREVIEW_ROWS, pictures=True)
        except Error as error:
            first, title = [], f"{title}; its rows cannot be shown: {error}"
        cells = [[picture or text for text, picture in line[: len(types) + 1]] for line in first]
        return html_grid(title, [["_id", *types], ["", *types.values()], *cells], headers=2)


def quoted(name: str) -> str:
    """A name in TQL, whatever letters it has."""
    return '"' + name.replace('"', '""') + '"'


def _closed(expression: str) -> str:
    """The same, with the end of a comment that would hide what follows."""
    return f"{expression}\n" if "--" in expression else expression
