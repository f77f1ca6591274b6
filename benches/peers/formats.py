"""Large JPEGs, WebPs and PNGs resized to 224 × 224, by the loader and by Pillow on two threads."""

import argparse
import io
import statistics
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from PIL import Image

from harness import DATA, SEED, emit, fresh, jpeg_files, timed

import cenote  # isort: skip

FOLDER = DATA / "formats"
SIZE, BATCH_SIZE = (224, 224), 16
Pixels = np.ndarray[Any, Any]


def saved(image: Image.Image, codec: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, codec, **options)
    return file.getvalue()


def large(photo: Image.Image, grain: float = 0) -> bytes:
    """12 megapixels. With a sensor's grain, a file is as large as a camera's."""
    image = photo.resize((4000, 3000), Image.Resampling.BICUBIC)
    if grain:
        noise = np.random.default_rng(SEED).standard_normal((3000, 4000, 1), np.float32) * grain
        image = Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))
    return saved(image, "JPEG", quality=90)


def with_pillow(file: bytes) -> Pixels:
    image = Image.open(io.BytesIO(file))
    image.draft("RGB", SIZE)
    return np.asarray(image.resize(SIZE, Image.Resampling.BILINEAR))


def compare(files: list[bytes]) -> list[float]:
    """The medians of Cenote's and Pillow's times, in ms."""
    dataset = cenote.create(fresh(FOLDER), {"image": cenote.Image()})
    with dataset.transaction("Fill") as tx:
        tx.extend({"image": files})

    def ours() -> list[Pixels]:
        loader = dataset.loader(BATCH_SIZE, transforms={"image": "resize:224x224"}, threads=2)
        return [image for batch in loader for image in batch["image"]]

    def theirs() -> list[Pixels]:
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(with_pillow, files))

    runs = [(timed(ours), timed(theirs)) for _ in range(5)]
    (_, our_images), (_, their_images) = runs[0]
    assert np.abs(np.array(our_images, np.int16) - their_images).mean() < 2, "the pixels differ"
    return [1000 * statistics.median(run[side][0] for run in runs) for side in (0, 1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", type=int, default=48, help="number of large JPEGs")
    parser.add_argument("--small", type=int, default=300, help="number of WebPs, and of PNGs")
    args = parser.parse_args()
    photos = [Image.open(path) for path in jpeg_files("photos")[: max(args.large, args.small)]]
    few, many = photos[: args.large], photos[: args.small]
    sets = {
        "JPEGs of 12 megapixels": (large(photo) for photo in few),
        "JPEGs of 12 megapixels, with grain": (large(photo, grain=4) for photo in few),
        "WebPs": (saved(photo, "WEBP", quality=80) for photo in many),
        "PNGs": (saved(photo, "PNG") for photo in many),
    }
    jobs = {name: ["Pillow", *compare(list(files))] for name, files in sets.items()}
    fresh(FOLDER)
    emit("formats", args, jobs=jobs)


if __name__ == "__main__":
    main()
