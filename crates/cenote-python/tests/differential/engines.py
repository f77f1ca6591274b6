"""The same tables in Cenote and in DuckDB."""

from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow

import cenote

from .sql import Sql
from .tables import COLUMNS, Row

_ARROW = pyarrow.schema(
    (name, {"text": "string"}.get(dtype, dtype)) for name, (_, dtype, _) in COLUMNS.items()
)
_SCHEMA = {
    name: cenote.Text() if dtype == "text" else cenote.Scalar(dtype)
    for name, (_, dtype, _) in COLUMNS.items()
}


class Engines:
    def __init__(self, folder: Path, tables: dict[str, list[Row]]) -> None:
        self.folder = folder
        # Those of `Dataset.query`.
        self.options: dict[str, object] = {}
        self.duckdb = duckdb.connect(config={"threads": 1})
        self.duckdb.execute("SET default_null_order = 'nulls_last_on_asc_first_on_desc'")
        self.dataset = cenote.create(folder / "dataset", _SCHEMA)
        old = self.dataset.branch("old")
        other = cenote.create(folder / "other", _SCHEMA)
        for name, dataset in {"dataset": self.dataset, "old": old, "other": other}.items():
            self._load(name, tables[name], _append(dataset, tables[name]))

    def _load(self, name: str, rows: list[Row], ids: list[int]) -> None:
        table = pyarrow.Table.from_pylist(rows, _ARROW).append_column(
            "_id", pyarrow.array(ids, "int64")
        )
        self.duckdb.execute(f"DROP TABLE IF EXISTS {name}")
        self.duckdb.from_arrow(table).create(name)

    def append(self, rows: list[Row]) -> None:
        ids = [row[0] for row in self._fetch("SELECT _id FROM dataset")]
        self._load("dataset", self.tables()["dataset"] + rows, ids + _append(self.dataset, rows))

    def copy_to_duckdb(self) -> None:
        """Gives DuckDB the dataset as it is, with the ids of its new rows."""
        table = self.dataset.query("SELECT *, _id").to_arrow()
        self.duckdb.execute("DROP TABLE dataset")
        self.duckdb.from_arrow(table).create("dataset")

    def tables(self) -> dict[str, list[Row]]:
        """As DuckDB has them."""
        return {
            name: [dict(zip(COLUMNS, row, strict=True)) for row in self._rows_of(name)]
            for name in ["dataset", "old", "other"]
        }

    def _rows_of(self, name: str) -> list[tuple]:
        return self._fetch(f"SELECT * EXCLUDE (_id) FROM {name}")

    def by_tql(self, statement: Sql) -> list[tuple]:
        """The rows of a query, or the dataset's after a change."""
        text = statement.text("tql")
        with chdir(self.folder):
            if "change" in statement.marks():
                self.dataset.execute(text)
                table = self.dataset.to_arrow()
            else:
                try:
                    table = self.dataset.query(text, **self.options).to_arrow()
                except cenote.UnavailableError as error:
                    # The documented refusal under a tiny limit. The answer is still checked.
                    if "cannot spill" not in str(error):
                        raise
                    table = self.dataset.query(text).to_arrow()
        return list(zip(*(column.to_pylist() for column in table.columns), strict=True))

    def by_duckdb(self, statement: Sql, *, optimize: bool = True) -> list[tuple]:
        """Like `by_tql`, but a change is undone."""
        self.duckdb.execute(f"PRAGMA {'enable' if optimize else 'disable'}_optimizer")
        self.duckdb.begin()
        try:
            rows = self._fetch(statement.text("duckdb"))
            return self._rows_of("dataset") if "change" in statement.marks() else rows
        finally:
            self.duckdb.rollback()

    def _fetch(self, text: str) -> list[tuple]:
        return self.duckdb.execute(text).fetchall()


@contextmanager
def engines_with(tables: dict[str, list[Row]]) -> Iterator[Engines]:
    with TemporaryDirectory() as folder:
        engines = Engines(Path(folder), tables)
        try:
            yield engines
        finally:
            engines.duckdb.close()


def _append(dataset: cenote.Dataset, rows: list[Row]) -> list[int]:
    with dataset.transaction() as transaction:
        transaction.extend(rows)
    return list(transaction.ids) if rows else []
