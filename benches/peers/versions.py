"""Many one-row commits, opening the dataset after them, and random reads of undecoded JPEGs."""

import multiprocessing
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np

from harness import DATA, SEED, disk_usage, emit, fresh, jpeg_files, parser, timed, warm_page_cache

READS = 1000


class Peer(Protocol):
    """Making one imports its library, so that no timing includes the import."""

    def create(self, path: Path) -> None: ...

    def commit(self, image: bytes, label: int) -> None: ...

    def open(self, path: Path) -> int:
        """Open a dataset for reading, and return its number of rows."""

    def read(self, row: int) -> bytes: ...


class DeepLake:
    def __init__(self) -> None:
        import deeplake

        self.deeplake = deeplake

    def create(self, path: Path) -> None:
        self.dataset = self.deeplake.create(str(path))
        self.dataset.add_column("image", self.deeplake.types.Image(sample_compression="jpeg"))
        self.dataset.add_column("label", self.deeplake.types.Int32())
        self.dataset.commit()

    def commit(self, image: bytes, label: int) -> None:
        self.dataset.append({"image": [image], "label": [label]})
        self.dataset.commit()

    def open(self, path: Path) -> int:
        self.dataset = self.deeplake.open_read_only(str(path))
        self.images = self.dataset["image"]
        return len(self.dataset)

    def read(self, row: int) -> bytes:
        image: bytes = self.images.get_bytes(row)
        return image


class Lance:
    def __init__(self) -> None:
        import lance
        import pyarrow as pa

        self.lance, self.pa = lance, pa
        self.schema = pa.schema([("image", pa.binary()), ("label", pa.int32())])

    def create(self, path: Path) -> None:
        self.dataset = self.lance.write_dataset(self.schema.empty_table(), str(path))

    def commit(self, image: bytes, label: int) -> None:
        self.dataset.insert(self.pa.table([[image], [label]], schema=self.schema))

    def open(self, path: Path) -> int:
        self.dataset = self.lance.dataset(str(path))
        return int(self.dataset.count_rows())

    def read(self, row: int) -> bytes:
        image: bytes = self.dataset.take([row], columns=["image"])["image"][0].as_py()
        return image


PEERS: dict[str, Callable[[], Peer]] = {"deeplake": DeepLake, "lance": Lance}


def time_commits(peer: Peer, path: Path, images: list[bytes]) -> dict[str, float]:
    peer.create(path)
    seconds = [timed(peer.commit, image, row)[0] for row, image in enumerate(images)]
    return {"commits_s": sum(seconds), "last_20_commit_ms": statistics.median(seconds[-20:]) * 1e3}


def time_opening(name: str, path: Path, commits: int, last_image: bytes) -> dict[str, float]:
    peer = PEERS[name]()
    opening, rows = timed(peer.open, path)
    reading, image = timed(peer.read, rows - 1)
    assert (rows, image) == (commits, last_image)
    return {
        "open_ms": opening * 1e3,
        "open_and_read_ms": (opening + reading) * 1e3,
        "reopen_ms": statistics.median(timed(peer.open, path)[0] for _ in range(5)) * 1e3,
    }


def time_reads(peer: Peer, path: Path, files: list[Path]) -> dict[str, float]:
    warm_page_cache(path)
    rows = np.random.default_rng(SEED).choice(peer.open(path), READS, replace=False).tolist()
    reads = [timed(peer.read, row) for row in rows]
    assert [image for _, image in reads] == [files[row].read_bytes() for row in rows]
    milliseconds = [seconds * 1e3 for seconds, _ in reads]
    return {
        "reads_total_ms": sum(milliseconds),
        "read_p50_ms": statistics.median(milliseconds),
        "read_p99_ms": float(np.percentile(milliseconds, 99)),
    }


def main() -> None:
    options = parser(__doc__, PEERS)
    options.add_argument("--commits", type=int, default=200)
    args = options.parse_args()
    peer, files, path = PEERS[args.peer](), jpeg_files("noise"), fresh(DATA / "versions")
    images = [file.read_bytes() for file in files[: args.commits]]

    commits = time_commits(peer, path, images)
    with multiprocessing.get_context("spawn").Pool(1) as new_process:
        opening = new_process.apply(time_opening, (args.peer, path, args.commits, images[-1]))
    reads = time_reads(peer, DATA / "noise" / args.peer, files)
    emit("versions", args, **commits, **opening, **reads, **disk_usage(path))


if __name__ == "__main__":
    main()
