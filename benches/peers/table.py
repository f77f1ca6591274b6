"""Draw the `queries` workload's table under $BENCH_DATA, and work out its answers with NumPy."""

import argparse
import json

import numpy as np

from harness import DATA, SEED, fresh

RUNS = 12


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows, rng = parser.parse_args().rows, np.random.default_rng(SEED)
    label = rng.integers(0, 1000, rows, dtype=np.int32)
    score = rng.random(rows, dtype=np.float32)
    embedding = rng.standard_normal((rows, 128), dtype=np.float32)

    folder = fresh(DATA / "table")
    folder.mkdir()
    for name, array in {"label": label, "score": score, "embedding": embedding}.items():
        array.tofile(folder / f"{name}.bin")

    norms = np.sqrt(np.einsum("ij,ij->i", embedding, embedding))
    counts = [
        [int(key), int(n)] for key, n in zip(*np.unique(label, return_counts=True), strict=True)
    ]
    cases = {
        "count": [
            (f"label < {k} AND score > 0.5", [[int(((label < k) & (score > 0.5)).sum())]])
            for k in range(100, 100 + RUNS)
        ],
        "group": [(None, counts)] * RUNS,
        "top": [
            (vector.tolist(), label[np.argsort(-(embedding @ vector) / norms)[:10], None].tolist())
            for vector in rng.standard_normal((RUNS // 2, 128), dtype=np.float32)
        ],
    }
    (folder / "cases.json").write_text(json.dumps(cases))


if __name__ == "__main__":
    main()
