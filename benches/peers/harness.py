"""What every workload shares. Import it before any peer: it turns their reporting off."""

import argparse
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

SEED = 20220922
IMAGE_SETS = ("noise", "paper", "photos")
if not os.environ.get("BENCH_DATA"):
    raise SystemExit("set BENCH_DATA to the folder for the benchmarks' data")
DATA = Path(os.environ["BENCH_DATA"]).resolve()

# Peers keep settings and caches under $HOME: give them one of their own.
(DATA / "home").mkdir(parents=True, exist_ok=True)
os.environ.update(
    HOME=str(DATA / "home"),
    AWS_EC2_METADATA_DISABLED="true",
    BUGGER_OFF="true",
    NO_ALBUMENTATIONS_UPDATE="1",
    OTEL_SDK_DISABLED="true",
    LANCE_LOG="error",
)


def parser(description: str, peers: Iterable[str]) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    result.add_argument("--peer", required=True, choices=list(peers))
    return result


def emit(workload: str, args: argparse.Namespace, **results: object) -> None:
    """Print the run's one JSON line."""
    print(json.dumps({"workload": workload, **vars(args), **results}), flush=True)


def fresh(path: Path) -> Path:
    """Return `path` with nothing at it."""
    if path.exists():
        shutil.rmtree(path)
    return path


def timed(function: Callable[..., T], *args: object) -> tuple[float, T]:
    """Seconds taken by a call, and its result."""
    start = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - start, result


def jpeg_files(image_set: str) -> list[Path]:
    """An image set's files in row order. A file's stem is its row number and its label."""
    paths = sorted((DATA / image_set / "files").glob("*/*.jpg"), key=lambda path: int(path.stem))
    if not paths:
        raise SystemExit(f"{DATA / image_set} has no images; run generate.py")
    return paths


def files_under(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def disk_usage(folder: Path) -> dict[str, float]:
    sizes = [path.stat().st_size for path in files_under(folder)]
    return {"files": len(sizes), "disk_mb": sum(sizes) / 1e6}


def warm_page_cache(folder: Path) -> None:
    buffer = bytearray(1 << 20)
    for path in files_under(folder):
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def evict_page_cache(folder: Path) -> None:
    os.sync()
    for path in files_under(folder):
        with open(path, "rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
