"""One shuffled epoch of `noise`, or of `photos` with a random crop and flip.

--api picks the route:
torch    the peer's dataset class in a torch DataLoader, with --workers processes
threads  a pool of --workers threads over the peer's batched random read
native   the peer's own loader and decoder
"""

import importlib
import os
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil
import torch
from PIL import Image
from torch.utils.data import DataLoader

from decode import CROP_SIDE, DECODERS, Batch, Collate, Pixels, crop_and_flip
from harness import DATA, IMAGE_SETS, SEED, emit, jpeg_files, parser, timed, warm_page_cache

BATCH_SIZE = 64


@dataclass(frozen=True)
class Epoch:
    """What a peer is asked to load, and how."""

    image_set: str
    folder: Path
    api: str
    workers: int
    collate: Collate
    in_memory: list[bytes]
    url: str | None  # of a copy of `folder` in a bucket


def shuffled_batches(rows: int) -> list[list[int]]:
    order = np.random.default_rng(SEED).permutation(rows).tolist()
    return [order[start : start + BATCH_SIZE] for start in range(0, rows, BATCH_SIZE)]


def threaded(load: Callable[[list[int]], Batch], rows: int, threads: int) -> Iterator[Batch]:
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Batch]] = deque()
        for batch in shuffled_batches(rows):
            pending.append(pool.submit(load, batch))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def limit(epoch: Epoch) -> Iterator[Batch]:
    """No storage at all: the JPEGs are in memory before the clock starts."""

    def load(rows: list[int]) -> Batch:
        return epoch.collate([(epoch.in_memory[row], row) for row in rows])

    yield from threaded(load, len(epoch.in_memory), epoch.workers)


def read_file(path: str) -> bytes:
    return Path(path).read_bytes()


def imagefolder(epoch: Epoch) -> Iterator[Batch]:
    from torchvision.datasets import ImageFolder
    from torchvision.transforms import v2

    if epoch.api == "native":  # as in torchvision's tutorials
        crop = [v2.RandomResizedCrop(CROP_SIDE), v2.RandomHorizontalFlip()]
        steps = [*(crop if epoch.collate.crop else []), v2.PILToTensor()]
        dataset, collate = ImageFolder(epoch.folder, v2.Compose(steps)), None
    else:
        dataset, collate = ImageFolder(epoch.folder, loader=read_file), epoch.collate
    dataset.samples = [(path, int(path[-10:-4])) for path, _ in dataset.samples]
    yield from DataLoader(
        dataset, BATCH_SIZE, shuffle=True, num_workers=epoch.workers, collate_fn=collate
    )


def webdataset(epoch: Epoch) -> Iterator[Batch]:
    from webdataset import WebDataset

    shards = sorted(map(str, epoch.folder.glob("*.tar")))
    if epoch.url:
        folder = epoch.url.replace("s3:/", os.environ["AWS_ENDPOINT_URL"])
        shards = [f"{folder}/{Path(shard).name}" for shard in shards]
    samples = WebDataset(shards, shardshuffle=len(shards), seed=SEED).shuffle(1000)
    batches = samples.to_tuple("jpg", "cls").batched(BATCH_SIZE, collation_fn=epoch.collate)
    yield from DataLoader(batches, batch_size=None, num_workers=epoch.workers)


def collate_dicts(collate: Collate, rows: list[dict[str, Any]]) -> Batch:
    return collate([(row["image"], row["label"]) for row in rows])


def lance(epoch: Epoch) -> Iterator[Batch]:
    import lance
    from lance.torch.data import SafeLanceDataset, get_safe_loader

    if epoch.api == "torch":
        yield from get_safe_loader(
            SafeLanceDataset(epoch.url or str(epoch.folder)),
            BATCH_SIZE,
            epoch.workers,
            shuffle=True,
            collate_fn=partial(collate_dicts, epoch.collate),
        )
        return
    dataset = lance.dataset(epoch.url or str(epoch.folder))

    def load(rows: list[int]) -> Batch:
        table = dataset.take(rows)
        images = [memoryview(image.as_buffer()).cast("B") for image in table["image"]]
        return epoch.collate(list(zip(images, table["label"].to_pylist(), strict=True)))

    yield from threaded(load, dataset.count_rows(), epoch.workers)


def image_and_label(crop: bool, row: Any) -> tuple[Pixels, int]:
    return crop_and_flip(row["image"]) if crop else row["image"], int(row["label"])


def deeplake(epoch: Epoch) -> Iterator[Batch]:
    import deeplake

    credentials = None
    if epoch.url:
        names = ["aws_access_key_id", "aws_secret_access_key", "aws_region"]
        credentials = {name: os.environ[name.upper()] for name in names} | {
            "region": os.environ["AWS_REGION"],
            "endpoint_url": os.environ["AWS_ENDPOINT_URL"],
            "s3_force_path_style": "true",
        }
    dataset = deeplake.open_read_only(epoch.url or str(epoch.folder), credentials)
    crop = epoch.collate.crop
    if epoch.api == "torch":
        samples = dataset.pytorch(partial(image_and_label, crop))
        yield from DataLoader(samples, BATCH_SIZE, shuffle=True, num_workers=epoch.workers)
    elif epoch.api == "threads":
        labels = dataset["label"][:]

        def load(rows: list[int]) -> Batch:
            images = dataset["image"].get_bytes(rows)
            return epoch.collate(list(zip(images, labels[rows], strict=True)))

        yield from threaded(load, len(dataset), epoch.workers)
    else:
        view = dataset.query(
            "SELECT * ORDER BY RANDOM()"
        )  # named: its batches do not keep it alive
        for batch in view.batches(BATCH_SIZE):
            images = [crop_and_flip(image) for image in batch["image"]] if crop else batch["image"]
            yield torch.from_numpy(np.asarray(images)), batch["label"]


def spdl(epoch: Epoch) -> Iterator[Batch]:
    from spdl.pipeline import PipelineBuilder

    paths = jpeg_files(epoch.image_set)

    def load(rows: list[int]) -> Batch:
        return epoch.collate([(paths[row].read_bytes(), row) for row in rows])

    source = PipelineBuilder().add_source(shuffled_batches(len(paths)))
    stages = source.pipe(load, concurrency=epoch.workers).add_sink(4)
    pipeline = stages.build(num_threads=epoch.workers)
    with pipeline.auto_stop():
        yield from pipeline


@dataclass(frozen=True)
class Peer:
    load: Callable[[Epoch], Iterator[Batch]]
    module: str  # imported before the clock starts
    folder: str
    apis: tuple[str, ...]  # the first is the default


PEERS = {
    "limit": Peer(limit, "simplejpeg", "files", ("threads",)),
    "imagefolder": Peer(imagefolder, "torchvision", "files", ("torch", "native")),
    "webdataset": Peer(webdataset, "webdataset", "webdataset", ("torch",)),
    "lance": Peer(lance, "lance.torch.data", "lance", ("torch", "threads")),
    "deeplake": Peer(deeplake, "deeplake", "deeplake", ("torch", "threads", "native")),
    "spdl": Peer(spdl, "spdl.pipeline", "files", ("threads",)),
}


class PeakMemory(threading.Thread):
    """Samples the resident memory of this process and its workers."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.peak = 0
        self.done = threading.Event()

    def run(self) -> None:
        me = psutil.Process()
        while True:
            try:
                tree = [me, *me.children(recursive=True)]
                self.peak = max(self.peak, sum(process.memory_info().rss for process in tree))
            except psutil.NoSuchProcess:  # a worker ended while we looked
                pass
            if self.done.wait(0.2):
                return

    def stop(self) -> int:
        self.done.set()
        self.join()
        return self.peak


class Consumer:
    """Sleeps after each batch, as a step on a GPU would, and times its wait for the next."""

    def __init__(self, step: float) -> None:
        self.step, self.waited, self.slept = step, 0.0, 0.0

    def take(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        yield next(batches)
        while True:
            slept, _ = timed(time.sleep, self.step)
            waited, batch = timed(lambda: next(batches, None))
            if batch is None:
                return
            self.waited, self.slept = self.waited + waited, self.slept + slept
            yield batch


def measure(batches: Iterable[Batch], collate: Collate, paths: list[Path]) -> dict[str, float]:
    """Time a lazy epoch, and check what it delivers."""
    memory = PeakMemory()
    memory.start()
    seen: list[Any] = []
    start = time.perf_counter()
    for images, labels in batches:
        end = time.perf_counter()
        assert images.dtype == torch.uint8
        assert sorted(images.shape[1:]) == [3, collate.side, collate.side]
        if not seen:
            first_batch, first_image = end, images[0].clone().numpy()
        seen.append(np.array(labels).ravel())
    peak = memory.stop()

    order = np.concatenate(seen).astype(np.int64)
    assert np.array_equal(np.sort(order), np.arange(len(paths))), "not every row came exactly once"
    results = {
        "images": len(order),
        "images_per_s": len(order) / (end - start),
        "first_batch_s": first_batch - start,
        "peak_rss_mb": peak / 1e6,
        "shuffle": float(np.abs(np.diff(order)).mean() / (len(paths) / 3)),
    }
    if not collate.crop:
        if first_image.shape[0] == 3:
            first_image = first_image.transpose(1, 2, 0)
        expected = np.array(Image.open(paths[order[0]]), float)
        results["pixel_error"] = float(np.abs(first_image - expected).mean())
        assert results["pixel_error"] < 25, "the first image is not the one that its label names"
    return results


def main() -> None:
    options = parser(__doc__, PEERS)
    options.add_argument("--set", required=True, choices=IMAGE_SETS)
    options.add_argument("--api", choices=["torch", "threads", "native"])
    options.add_argument("--decoder", default="turbo", choices=list(DECODERS))
    options.add_argument("--workers", type=int, default=2)
    options.add_argument("--io-threads", type=int, help="Deep Lake's storage concurrency")
    options.add_argument("--url", help="read the set from this bucket; remote.py gives it")
    options.add_argument("--step-us", type=int, help="sleep this long after each batch")
    args = options.parse_args()
    peer = PEERS[args.peer]
    args.api = args.api or peer.apis[0]
    if args.api not in peer.apis:
        options.error(f"--api for {args.peer} is one of: {', '.join(peer.apis)}")

    warnings.simplefilter("ignore")
    module = importlib.import_module(peer.module)
    if args.io_threads:
        module.storage.set_concurrency(args.io_threads)
    if args.decoder == "torchvision":
        importlib.import_module("torchvision")
    torch.set_num_threads(1)
    cv2.setNumThreads(0)

    paths, folder = jpeg_files(args.set), DATA / args.set / peer.folder
    if not folder.is_dir():
        options.error(f"{folder} is missing; run plans/convert.plan")
    warm_page_cache(folder)
    in_memory = [path.read_bytes() for path in paths] if args.peer == "limit" else []
    collate = Collate(args.decoder, crop=args.set == "photos")
    epoch = Epoch(args.set, folder, args.api, args.workers, collate, in_memory, args.url)
    if args.step_us:
        consumer = Consumer(args.step_us / 1e6)
        results = measure(consumer.take(peer.load(epoch)), collate, paths)
        results["waiting"] = consumer.waited / (consumer.waited + consumer.slept)
    else:
        results = measure(peer.load(epoch), collate, paths)
    emit(args.set, args, **results)


if __name__ == "__main__":
    main()
