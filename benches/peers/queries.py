"""A filtered count, a GROUP BY and an exact cosine top 10 on the table of table.py."""

import json
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa

from harness import DATA, disk_usage, emit, fresh, parser, timed, warm_page_cache

TABLE = DATA / "table"
Rows = Sequence[Sequence[int]]


class Peer(Protocol):
    """Making one imports its library, so that no timing includes the import."""

    def write(self, table: pa.Table, path: Path) -> None: ...

    def open(self, path: Path) -> None: ...

    def count(self, where: str) -> Rows: ...

    def group(self, _: None) -> Rows: ...

    def top(self, vector: list[float]) -> Rows: ...


class DuckDb:
    def __init__(self) -> None:
        import duckdb

        self.duckdb = duckdb

    def write(self, table: pa.Table, path: Path) -> None:
        import pyarrow.parquet as pq

        path.mkdir()
        pq.write_table(
            table,
            path / "data.parquet",
            row_group_size=100_000,
            compression="none",
            use_dictionary=["label"],
        )

    def open(self, path: Path) -> None:
        self.db = self.duckdb.connect(config={"autoinstall_known_extensions": False})
        self.db.read_parquet(str(path / "data.parquet")).create_view("t")

    def rows(self, sql: str) -> Rows:
        rows: Rows = self.db.execute(sql).fetchall()
        return rows

    def count(self, where: str) -> Rows:
        return self.rows(f"SELECT count(*) FROM t WHERE {where}")

    def group(self, _: None) -> Rows:
        return self.rows("SELECT label, count(*) FROM t GROUP BY label")

    def top(self, vector: list[float]) -> Rows:
        similarity = f"list_cosine_similarity(embedding, {vector}::FLOAT[])"
        return self.rows(f"SELECT label FROM t ORDER BY {similarity} DESC LIMIT 10")


class Lance:
    def __init__(self) -> None:
        import lance

        self.lance = lance

    def write(self, table: pa.Table, path: Path) -> None:
        self.lance.write_dataset(table, str(path))

    def open(self, path: Path) -> None:
        self.dataset = self.lance.dataset(str(path))

    def count(self, where: str) -> Rows:
        return [[self.dataset.count_rows(where)]]

    def group(self, _: None) -> Rows:
        query = self.dataset.sql("SELECT label, count(*) FROM dataset GROUP BY label").build()
        table = pa.Table.from_batches(query.to_batch_records())
        return list(zip(*table.to_pydict().values(), strict=True))

    def top(self, vector: list[float]) -> Rows:
        nearest = {"column": "embedding", "q": vector, "k": 10, "metric": "cosine"}
        table = self.dataset.to_table(columns=["label"], nearest={**nearest, "use_index": False})
        return [[label] for label in table["label"].to_pylist()]


PEERS: dict[str, Callable[[], Peer]] = {"duckdb": DuckDb, "lance": Lance}


def arrow_table() -> pa.Table:
    dtypes = {"label": np.int32, "score": np.float32, "embedding": np.float32}
    columns = {name: pa.array(np.fromfile(TABLE / f"{name}.bin", dtypes[name])) for name in dtypes}
    columns["embedding"] = pa.FixedSizeListArray.from_arrays(columns["embedding"], 128)
    return pa.table(columns)


def main() -> None:
    args = parser(__doc__, PEERS).parse_args()
    if not (TABLE / "cases.json").exists():
        raise SystemExit(f"{TABLE} has no table; run table.py")
    peer, path = PEERS[args.peer](), TABLE / args.peer
    if not path.exists():
        partial = fresh(path.with_suffix(".partial"))
        peer.write(arrow_table(), partial)
        partial.rename(path)
    warm_page_cache(path)

    results = {}
    for name, cases in json.loads((TABLE / "cases.json").read_text()).items():
        opening, times = timed(peer.open, path)[0], []
        for argument, expected in cases:
            seconds, rows = timed(getattr(peer, name), argument)
            found = [list(row) for row in rows]
            assert (sorted(found) if name == "group" else found) == expected, f"{name} is wrong"
            times.append(seconds)
        results[f"{name}_first_ms"] = (opening + times[0]) * 1e3
        results[f"{name}_ms"] = statistics.median(times[1:]) * 1e3
    emit("queries", args, **results, **disk_usage(path))


if __name__ == "__main__":
    main()
