"""Each bulk operation on data of several shapes, at two sizes ten times apart. Cenote's alone."""

import argparse
import os
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from harness import DATA, SEED, emit, fresh, timed

import cenote  # isort: skip
import pyarrow as pa

from everyday import draw_table

FOLDER = DATA / "shapes"
rng = np.random.default_rng(SEED)


def wide(cells: int) -> pa.Table:
    columns = {f"c{number}": rng.random(100) for number in range(cells // 100 - 2)}
    return pa.table({"id": np.arange(100), "score": rng.random(100), **columns})


def ragged(rows: int) -> pa.Table:
    ends = np.concatenate([[0], np.cumsum(rng.integers(0, 32, rows))]).astype(np.int32)
    tokens = pa.ListArray.from_arrays(ends, rng.integers(0, 50_000, ends[-1], np.int32))
    return pa.table({"id": np.arange(rows), "score": rng.random(rows), "tokens": tokens})


def sparse(rows: int) -> pa.Table:
    table = draw_table(rows)

    def keep(name: str) -> pa.Array:
        return pa.compute.if_else(rng.random(rows) < 0.2, table[name], None)

    return pa.table({"id": table["id"], **{name: keep(name) for name in ("grp", "score", "text")}})


def classes(count: int) -> pa.Table:
    names = pa.array([f"class {number}" for number in range(count // 10)])
    labels = pa.DictionaryArray.from_arrays(rng.integers(0, len(names), 100_000, np.int32), names)
    return pa.table({"id": np.arange(100_000), "score": rng.random(100_000), "label": labels})


SHAPES: dict[str, Callable[[int], pa.Table]] = {
    "narrow": draw_table,
    "wide": wide,
    "ragged": ragged,
    "nulls": sparse,
    "patched": draw_table,
    "classes": classes,
}


def operations(table: pa.Table, is_patched: bool) -> Iterator[tuple[str, Callable[[], object]]]:
    """They run in this order, each once, with the caches of a newly opened dataset."""
    place = FOLDER / "dataset"

    def opened() -> cenote.Dataset:
        return cenote.open(place)

    def command(*args: str | Path) -> None:
        subprocess.run([os.environ["CENOTE"], *args], check=True, capture_output=True)

    def extend() -> None:
        with opened().transaction("More") as tx:
            tx.extend(first_rows)

    def one_by_one() -> None:
        dataset = opened()
        for row in rng.integers(0, len(dataset), 20).tolist():
            dataset[row]

    yield "Import from Arrow", lambda: cenote.import_(table, place, max_columns=table.num_columns)
    for divisor in (2, 3, 7) if is_patched else ():
        opened().execute(f"UPDATE dataset SET score = score + 1 WHERE id % {divisor} = 0")
    yield "`to_arrow()`", lambda: opened().to_arrow()
    yield "`to_pandas()`", lambda: opened().to_pandas()
    yield "20 rows, one by one", one_by_one
    yield "`SELECT * LIMIT 1`", lambda: opened().query("SELECT * LIMIT 1").to_arrow()
    yield "Filter half, to Arrow", lambda: opened().query("SELECT * WHERE score < 0.5").to_arrow()
    yield "Shuffled epoch", lambda: sum(1 for _ in opened().loader(1024, shuffle=True))
    shuffled = "SELECT * ORDER BY RANDOM()"
    yield "Materialise a shuffle", lambda: opened().query(shuffled).materialize(FOLDER / "shuffled")
    limit = "--max-columns", str(table.num_columns)
    for name in ("parquet", "csv", "jsonl"):
        file = FOLDER / f"table.{name}"
        yield f"`cenote export`, {name}", partial(command, "export", place, file, "--format", name)
        yield f"`cenote import`, {name}", partial(command, "import", file, f"{file}.copy", *limit)
    first_rows = opened()[:100]
    yield "`extend` of 100 rows", extend
    yield "`UPDATE` half", lambda: opened().execute("UPDATE dataset SET score = 0 WHERE id % 2 = 1")
    yield "`DELETE` a third", lambda: opened().execute("DELETE FROM dataset WHERE id % 3 = 1")
    yield "`cenote diff`", lambda: command("diff", place, "main~2", "main")
    yield "`cenote compact`", lambda: command("compact", place)
    yield "`cenote verify`", lambda: command("verify", place)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--shape", action="append", choices=list(SHAPES))
    args = parser.parse_args()
    jobs: dict[str, dict[str, list[float]]] = {}
    for shape in args.shape or SHAPES:
        for rows in (args.rows // 10, args.rows):
            fresh(FOLDER).mkdir()
            for name, operation in operations(SHAPES[shape](rows), shape == "patched"):
                jobs.setdefault(name, {}).setdefault(shape, []).append(1000 * timed(operation)[0])
    fresh(FOLDER)
    emit("shapes", args, jobs=jobs)


if __name__ == "__main__":
    main()
