"""Everyday work on a table and on arrays, from Python, beside the tools that users would pick."""

import argparse
import itertools
import statistics
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from harness import DATA, SEED, emit, fresh, timed

import cenote  # isort: skip
import duckdb
import lance
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

FOLDER = DATA / "everyday"
_numbers = itertools.count()


@dataclass(frozen=True)
class Job:
    """Both calls give a number, such as their rows, and the two must be equal."""

    name: str
    peer: str
    ours: Callable[[], float]
    theirs: Callable[[], float]


def scratch(suffix: str = "") -> Path:
    return FOLDER / f"scratch-{next(_numbers)}{suffix}"


def draw_table(rows: int) -> pa.Table:
    rng = np.random.default_rng(SEED)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = pa.array(["".join(rng.choice(letters, rng.integers(3, 8))) for _ in range(5000)])
    parts = [words.take(rng.integers(0, len(words), rows)) for _ in range(6)]
    text = pa.compute.binary_join_element_wise(*parts, " ")
    group, score = rng.integers(0, 1000, rows), rng.random(rows)
    return pa.table({"id": np.arange(rows), "grp": group, "score": score, "text": text})


def imported(source: Any) -> cenote.Dataset:
    place = scratch()
    cenote.import_(source, place)
    return cenote.open(place)


def imports(table: pa.Table, csv: Path, parquet: Path) -> Iterator[Job]:
    def duckdb_import() -> float:
        with duckdb.connect(scratch(".duckdb"), config={"threads": 2}) as database:
            return int(database.execute(f"CREATE TABLE t AS FROM '{csv}'").fetchall()[0][0])

    def to_lance(source: pa.Table) -> float:
        return int(lance.write_dataset(source, scratch()).count_rows())

    yield Job("Import a CSV file", "DuckDB", lambda: len(imported(csv)), duckdb_import)
    yield Job(
        "Import a Parquet file",
        "Lance",
        lambda: len(imported(parquet)),
        lambda: to_lance(pq.read_table(parquet)),
    )
    yield Job(
        "Import an Arrow table", "Lance", lambda: len(imported(table)), lambda: to_lance(table)
    )


def reads(table: pa.Table) -> Iterator[Job]:
    ours, theirs = imported(table), lance.write_dataset(table, scratch())

    def lance_export() -> float:
        pq.write_table(whole := theirs.to_table(), scratch(".parquet"))
        return len(whole)

    yield Job("`to_arrow()`", "Lance", lambda: len(ours.to_arrow()), lambda: len(theirs.to_table()))
    yield Job(
        '`ds["score"][:]`',
        "Lance",
        lambda: ours["score"][:][-1],
        lambda: theirs.to_table(["score"])["score"].to_numpy()[-1],
    )
    yield Job(
        "Export to Parquet",
        "Lance and pyarrow",
        lambda: ours.export(scratch(".parquet"), "parquet").rows,
        lance_export,
    )
    picks = np.random.default_rng(SEED).integers(0, len(table), 1000).tolist()
    yield Job(
        "1,000 rows, one by one",
        "Lance",
        lambda: sum(ours[row]["grp"] for row in picks),
        lambda: sum(theirs.take([row])["grp"][0].as_py() for row in picks),
    )


def queries(table: pa.Table, parquet: Path) -> Iterator[Job]:
    ours, database = imported(table), duckdb.connect(config={"threads": 2})
    database.execute(f"CREATE VIEW dataset AS FROM '{parquet}'")
    rank = "ROW_NUMBER() OVER (PARTITION BY grp ORDER BY score DESC)"
    statements = {
        "`ORDER BY score`, to Arrow": "SELECT * FROM dataset ORDER BY score",
        "The top 3 of each group": f"SELECT id FROM dataset QUALIFY {rank} <= 3 ORDER BY id",
        "`COUNT(DISTINCT text)`": "SELECT COUNT(DISTINCT text) FROM dataset",
        "`LIKE`": "SELECT COUNT(*) FROM dataset WHERE text LIKE '%ab%'",
        "A join": "SELECT SUM(a.grp) FROM dataset a JOIN dataset b ON a.id = b.id + 1",
        "One key": f"SELECT grp FROM dataset WHERE id = {len(table) // 3}",
    }

    def job(name: str, sql: str) -> Job:
        return Job(
            name,
            "DuckDB",
            lambda: int(ours.query(sql).to_arrow()[0][-1].as_py()),
            lambda: int(database.sql(sql).to_arrow_table()[0][-1].as_py()),
        )

    yield from itertools.starmap(job, statements.items())


def updates(table: pa.Table) -> Iterator[Job]:
    ours, theirs = imported(table), lance.write_dataset(table, scratch())
    yield Job(
        "`UPDATE` of every other row",
        "Lance",
        lambda: ours.execute("UPDATE dataset SET score = score + 1 WHERE id % 2 = 0").changed,
        lambda: theirs.update({"score": "score + 1"}, where="id % 2 = 0")["num_rows_updated"],
    )
    yield Job(
        "`to_arrow()` after those",
        "Lance",
        lambda: len(ours.to_arrow()),
        lambda: len(theirs.to_table()),
    )


def epochs(name: str, array: np.ndarray[Any, Any], batch: int) -> Iterator[Job]:
    rng, place = np.random.default_rng(SEED), scratch()
    ours = cenote.create(place, {"x": cenote.Tensor(array.dtype.name, array.shape[1:])})
    with ours.transaction("Fill") as tx:
        tx.extend({"x": array})
    np.save(file := scratch(".npy"), array)
    lists = pa.FixedSizeListArray.from_arrays(array.ravel(), array[0].size)
    loader, mapped = ours.loader(batch, shuffle=True), np.load(file, mmap_mode="r")
    in_lance = lance.write_dataset(pa.table({"x": lists}), scratch())

    def epoch(take: Callable[[Any], Sized]) -> float:
        order = rng.permutation(len(array))
        return sum(len(take(order[at : at + batch])) for at in range(0, len(order), batch))

    def first_epoch() -> float:
        return sum(len(rows["x"]) for rows in cenote.open(place).loader(batch, shuffle=True))

    yield Job(f"First epoch: {name}", "Lance", first_epoch, lambda: epoch(in_lance.take))
    yield Job(
        f"Later epochs: {name}",
        "NumPy memmap",
        lambda: sum(len(rows["x"]) for rows in loader),
        lambda: epoch(mapped.__getitem__),
    )


def arrays(scale: float) -> Iterator[Job]:
    rng = np.random.default_rng(SEED)
    floats, images, tokens = (int(rows * scale) for rows in (500_000, 100_000, 50_000))
    yield from epochs("128 floats", rng.standard_normal((floats, 128), np.float32), 1024)
    yield from epochs("32 × 32 × 3", rng.integers(0, 256, (images, 32, 32, 3), np.uint8), 256)
    yield from epochs("2,048 tokens", rng.integers(0, 50_000, (tokens, 2048), np.int32), 64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", default="", help="a word in the names of the jobs to run")
    args = parser.parse_args()
    fresh(FOLDER).mkdir()
    table, csv, parquet = draw_table(args.rows), scratch(".csv"), scratch(".parquet")
    pyarrow.csv.write_csv(table, csv)
    pq.write_table(table, parquet)

    groups = [imports(table, csv, parquet), reads(table), queries(table, parquet), updates(table)]
    jobs = {}
    for job in itertools.chain(*groups, arrays(args.rows / 1_000_000)):
        if args.only in job.name:
            runs = [(timed(job.ours), timed(job.theirs)) for _ in range(3)]
            assert all(ours[1] == theirs[1] for ours, theirs in runs), (job.name, runs)
            ms = [1000 * statistics.median(run[side][0] for run in runs) for side in (0, 1)]
            jobs[job.name] = [job.peer, *ms]
    fresh(FOLDER)
    emit("everyday", args, jobs=jobs)


if __name__ == "__main__":
    main()
