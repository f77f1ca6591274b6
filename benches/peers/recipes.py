"""One shuffled epoch of `photos` through a published recipe, from Python, into uint8 tensors.

trivial    a random-resized-crop to 224, a flip, TrivialAugment and erasing
views      DINO's two global views: a bicubic crop, a flip, jitter, grey, blur and solarising
detection  a letterbox to 640 and a flip, with seven boxes and a mask of their objects
"""

import io
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from harness import DATA, SEED, emit, jpeg_files, parser, warm_page_cache

import albumentations as A  # isort: skip
import cv2
import simplejpeg
import torch
from PIL import Image, ImageDraw
from torchvision import tv_tensors
from torchvision.io import decode_image
from torchvision.transforms import InterpolationMode, v2

import cenote
from cenote import transforms as T

Batch = dict[str, Any]
BATCH_SIZES = {"trivial": 64, "views": 64, "detection": 16}
SIDE, BOX_SIDE, OBJECTS = 224, 640, 7
#: For each view, how often it is blurred and solarised.
VIEWS = {"a": (1.0, 0.0), "b": (0.1, 0.2)}


def draw_objects(row: int, photo: Path) -> tuple[np.ndarray[Any, Any], bytes]:
    """Boxes as left, top, right and bottom, and a PNG that numbers the ellipses within them."""
    rng, size = np.random.default_rng([SEED, row]), Image.open(photo).size
    corners = rng.uniform(0, 0.6, (OBJECTS, 2)) * size
    boxes = np.hstack([corners, corners + rng.uniform(0.05, 0.4, (OBJECTS, 2)) * size])
    mask, file = Image.new("L", size), io.BytesIO()
    for number, box in enumerate(boxes, 1):
        ImageDraw.Draw(mask).ellipse(box.tolist(), fill=number)
    mask.save(file, "PNG")
    return boxes.astype(np.float32), file.getvalue()


def annotate(photos: list[Path], folder: Path) -> None:
    """The peers' files. `boxes.npy` comes last, and so marks them as whole."""
    folder.mkdir(parents=True, exist_ok=True)
    objects = [draw_objects(row, photo) for row, photo in enumerate(photos)]
    for row, (_, mask) in enumerate(objects):
        (folder / f"{row}.png").write_bytes(mask)
    np.save(folder / "boxes.npy", [boxes for boxes, _ in objects])


def convert(photos: list[Path], annotations: Path, folder: Path) -> None:
    columns = {
        "image": cenote.Image(),
        "label": cenote.Scalar("int64"),
        "boxes": cenote.Boxes("ltrb"),
        "mask": cenote.Mask(),
    }
    with cenote.create(folder.with_suffix(".new"), columns).transaction("Fill") as tx:
        for row, boxes in enumerate(np.load(annotations / "boxes.npy")):
            image, mask = photos[row].read_bytes(), (annotations / f"{row}.png").read_bytes()
            tx.append({"image": image, "label": row, "boxes": boxes, "mask": mask})
    folder.with_suffix(".new").rename(folder)


def with_cenote(recipe: str, folder: Path) -> Iterable[Batch]:
    def view(blur: float, solarize: float) -> list[Any]:
        return [
            T.RandomResizedCrop(SIDE, scale=(0.4, 1), interpolation="bicubic"),
            T.Flip(),
            T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8),
            T.RandomGrayscale(0.2),
            T.RandomApply([T.GaussianBlur(9)], p=blur),
            T.RandomSolarize(128, p=solarize),
        ]

    recipes: dict[str, list[Any]] = {
        "trivial": [T.RandomResizedCrop(SIDE), T.Flip(), T.TrivialAugment(), T.RandomErasing(0.1)],
        "views": [T.Views(**{name: view(*chances) for name, chances in VIEWS.items()})],
        "detection": [T.Letterbox(BOX_SIDE), T.Flip()],
    }
    loader = cenote.open(folder).loader(
        BATCH_SIZES[recipe],
        shuffle=True,
        columns=["image", "label"] + ["boxes", "mask"] * (recipe == "detection"),
        transforms={"image": recipes[recipe]},
    )
    return loader.torch(pixels="bytes", memory_format=torch.channels_last)


class Rows(torch.utils.data.Dataset):  # type: ignore[misc]
    def __init__(self, photos: list[Path], make: Callable[[int, Path], Batch]) -> None:
        self.photos, self.make = photos, make

    def __len__(self) -> int:
        return len(self.photos)

    def __getitem__(self, row: int) -> Batch:
        return {"label": row, **self.make(row, self.photos[row])}


def with_torchvision(recipe: str, decoder: str, annotations: Path) -> Callable[[int, Path], Batch]:
    def read(path: Path) -> Any:
        if decoder == "pillow":
            return Image.open(path).convert("RGB")
        return tv_tensors.Image(decode_image(str(path)))

    def view(blur: float, solarize: float) -> Any:
        steps = [
            v2.RandomResizedCrop(SIDE, (0.4, 1), interpolation=InterpolationMode.BICUBIC),
            v2.RandomHorizontalFlip(),
            v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8),
            v2.RandomGrayscale(0.2),
            v2.RandomApply([v2.GaussianBlur(9)], p=blur),
            v2.RandomSolarize(128, p=solarize),
        ]
        return v2.Compose([*steps, v2.ToImage()])

    crop = [v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()]
    trivial = v2.Compose([*crop, v2.TrivialAugmentWide(), v2.ToImage(), v2.RandomErasing(0.1)])
    views = {f"image/{name}": view(*chances) for name, chances in VIEWS.items()}
    # A crop that is larger than its image pads it evenly.
    letterbox = [v2.Resize(None, max_size=BOX_SIDE), v2.CenterCrop(BOX_SIDE)]
    detection = v2.Compose([*letterbox, v2.RandomHorizontalFlip(), v2.ToImage()])
    boxes = np.load(annotations / "boxes.npy")

    def make(row: int, path: Path) -> Batch:
        image = read(path)
        if recipe == "trivial":
            return {"image": trivial(image)}
        if recipe == "views":
            return {name: steps(image) for name, steps in views.items()}
        mask = tv_tensors.Mask(decode_image(str(annotations / f"{row}.png"))[0])
        moved = tv_tensors.BoundingBoxes(boxes[row], format="XYXY", canvas_size=mask.shape)
        return dict(detection({"image": image, "boxes": moved, "mask": mask}))

    return make


def with_albumentations() -> Callable[[int, Path], Batch]:
    """It has no TrivialAugment, so this is one of the same 14 operations over the same ranges."""
    still: dict[str, Any] = {"brightness": 0, "contrast": 0, "saturation": 0, "hue": 0}
    warps: list[dict[str, Any]] = [
        {"shear": {"x": (-45, 45), "y": (0, 0)}},
        {"shear": {"x": (0, 0), "y": (-45, 45)}},
        {"translate_px": {"x": (-32, 32), "y": (0, 0)}},
        {"translate_px": {"x": (0, 0), "y": (-32, 32)}},
        {"rotate": (-135, 135)},
    ]
    operations = [
        A.NoOp(p=1),
        *(A.Affine(**warp, interpolation=cv2.INTER_NEAREST, p=1) for warp in warps),
        *(A.ColorJitter(**still | {name: 0.99}, p=1) for name in still if name != "hue"),
        A.Sharpen(p=1),
        A.Posterize((2, 7), p=1),
        A.Solarize((0, 1), p=1),
        A.AutoContrast(p=1),
        A.Equalize(p=1),
    ]
    crop = [A.RandomResizedCrop((SIDE, SIDE)), A.HorizontalFlip()]
    steps = A.Compose([*crop, A.OneOf(operations, p=1), A.Erasing(p=0.1)])

    def make(_: int, path: Path) -> Batch:
        pixels = simplejpeg.decode_jpeg(path.read_bytes(), fastdct=False, fastupsample=False)
        return {"image": torch.from_numpy(steps(image=pixels)["image"])}

    return make


def measure(start_epoch: Callable[[], Iterable[Batch]], recipe: str, rows: int) -> dict[str, float]:
    """Time an epoch from before its dataset is opened, and check what it delivers."""
    names = [f"image/{name}" for name in VIEWS] if recipe == "views" else ["image"]
    side = BOX_SIDE if recipe == "detection" else SIDE
    seen, ends, start = [], [], time.perf_counter()
    for batch in start_epoch():
        ends.append(time.perf_counter() - start)
        seen += batch["label"].tolist()
        for images in map(batch.__getitem__, names):
            assert images.dtype == torch.uint8 and sorted(images.shape[1:]) == [3, side, side]
        if recipe == "detection":
            assert batch["mask"].shape[1:] == (side, side)
            assert batch["boxes"][0].shape == (OBJECTS, 4)
    assert sorted(seen) == list(range(rows)), "not every row came exactly once"
    return {"images": rows, "images_per_s": rows / ends[-1], "first_batch_s": ends[0]}


def main() -> None:
    options = parser(__doc__, ["cenote", "torchvision", "albumentations"])
    options.add_argument("--recipe", required=True, choices=list(BATCH_SIZES))
    options.add_argument("--decoder", default="tensor", choices=["tensor", "pillow"])
    options.add_argument("--rows", type=int, default=10_000, help="the first so many photos")
    args = options.parse_args()
    if args.peer == "albumentations" and args.recipe != "trivial":
        options.error("albumentations runs only the recipe trivial")
    torch.set_num_threads(1)
    cv2.setNumThreads(0)

    photos = jpeg_files("photos")[: args.rows]
    folder = DATA / "photos" / f"recipes-{len(photos)}"
    annotations, dataset = folder / "annotations", folder / "cenote"
    if not (annotations / "boxes.npy").exists():
        annotate(photos, annotations)
    if args.peer == "cenote" and not dataset.exists():
        convert(photos, annotations, dataset)
    warm_page_cache(folder)
    warm_page_cache(DATA / "photos" / "files")

    def start_epoch() -> Iterable[Batch]:
        if args.peer == "cenote":
            return with_cenote(args.recipe, dataset)
        if args.peer == "albumentations":
            make = with_albumentations()
        else:
            make = with_torchvision(args.recipe, args.decoder, annotations)
        size = BATCH_SIZES[args.recipe]
        batches: Iterable[Batch] = torch.utils.data.DataLoader(
            Rows(photos, make), size, shuffle=True, num_workers=2
        )
        return batches

    emit(args.recipe, args, **measure(start_epoch, args.recipe, len(photos)))


if __name__ == "__main__":
    main()
