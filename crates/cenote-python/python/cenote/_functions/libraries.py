"""Recognises the transforms of torchvision, timm and albumentations, and what they take and give.

They are known by the names of their classes, so that none of those packages has to be installed.
"""

import random
import re
import sys
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from cenote._arrays import as_array
from cenote._functions.generators import Generators

Library = Literal["albumentations", "v2", "v1"]

MASKS = ("mask", "instance_masks")

_PACKAGES: dict[str, Library] = {
    "albumentations.": "albumentations",
    "torchvision.transforms.v2.": "v2",
    "torchvision.transforms.": "v1",
    "timm.data.": "v1",
}
_TAKES_PILLOW = re.compile(r"\.(To(Tensor|Image)|PILToTensor)$|^timm\.data\.(?!random_erasing)")
_TAKES_TENSORS = re.compile(
    r"\.(ToPILImage|Normalize|ToDtype|ConvertImageDtype|RandomErasing|LinearTransformation"
    r"|GaussianNoise)$"
)
_MOVES = re.compile(
    r"^albumentations\..*\.DualTransform$|^torchvision\.transforms\.(v2\._geometry|_presets)\."
    r"|^(torchvision|timm)\..*\.\w*(Flip|Crop|Resize|Pad|Rotation|Affine|Perspective|Elastic|Trim"
    r"|Augment|AugMix)\w*$"
)


def classes(transform: object) -> list[str]:
    """The full names of its class and of their bases."""
    return [f"{cls.__module__}.{cls.__name__}" for cls in type(transform).__mro__]


def _package(transform: object) -> Library | None:
    names = classes(transform)
    found = (it for name in names for start, it in _PACKAGES.items() if name.startswith(start))
    return next(found, None)


def leaves(transform: Any) -> list[Any]:
    """The steps of a pipeline, out of their containers."""
    if "torch.nn.modules.container.Sequential" in classes(transform):
        inner = transform
    else:
        inner = getattr(transform, "transforms", None) if _package(transform) else None
    return [transform] if inner is None else [leaf for step in inner for leaf in leaves(step)]


def library_of(transform: object) -> Library | None:
    """`None` for a plain function. A pipeline with any step of the first API counts as that."""
    found = {_package(leaf) for leaf in leaves(transform)} - {None} or {_package(transform)}
    return "v1" if "v1" in found else found.pop()


def _matches(pattern: re.Pattern[str], transform: object) -> bool:
    return any(pattern.search(name) for name in classes(transform))


def moves_pixels(transform: object) -> bool:
    """Whether it is known to crop, flip, resize or warp."""
    return any(_matches(_MOVES, leaf) for leaf in leaves(transform))


def for_torchvision(pipeline: Any, kind: str) -> Callable[[NDArray[Any]], Any]:
    """What makes a sample into the type that a pipeline expects. The first step that takes only one
    type decides. Without one, v2 gets a tensor and the others get a Pillow image."""
    import torch
    from PIL import Image
    from torchvision import tv_tensors

    is_v2 = library_of(pipeline) == "v2"
    steps = leaves(pipeline)
    choosy = (it for it in steps if _matches(_TAKES_PILLOW, it) or _matches(_TAKES_TENSORS, it))
    first = next(choosy, None)
    takes_pillow = not is_v2 if first is None else _matches(_TAKES_PILLOW, first)
    takes_numpy = any(name.endswith(".ToTensor") for name in classes(first))

    def convert(sample: NDArray[Any]) -> Any:
        if kind == "instance_masks" or (kind == "mask" and is_v2):
            return tv_tensors.Mask(sample.view(np.uint8) if sample.dtype == bool else sample)
        pixels = np.atleast_3d(sample)
        if takes_pillow and pixels.dtype == np.uint8 and pixels.shape[2:] in ((1,), (3,), (4,)):
            return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        if takes_numpy:
            return pixels
        tensor = torch.from_numpy(pixels).movedim(-1, -3)
        if not is_v2:
            return tensor.contiguous()
        return tv_tensors.Video(tensor) if kind == "video" else tv_tensors.Image(tensor)

    return convert


def from_library(result: Any, kind: str) -> Any:
    """A library's result with its channels last. Its tensors have them first."""
    if isinstance(result, list | tuple):
        return [from_library(item, kind) for item in result]
    if not is_tensor(result) and not hasattr(result, "getbands"):
        return result
    array = as_array(result)
    if kind in MASKS:
        return array[0] if kind == "mask" and array.shape[:-2] == (1,) else array
    if not is_tensor(result):
        return np.atleast_3d(array)
    return np.moveaxis(array, -3, -1) if array.ndim >= 3 else array


def is_tensor(value: object) -> bool:
    """Whether it is PyTorch's."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def for_opencv(mask: NDArray[Any]) -> NDArray[Any]:
    """A mask in a dtype that OpenCV can move."""
    if mask.dtype == bool:
        return mask.view(np.uint8)
    return mask.astype(np.int32) if mask.dtype in (np.int64, np.uint32, np.uint64) else mask


class Albumentations:
    """Calls a pipeline, which keeps its generators and its draws in itself. So each call has a copy
    that no other thread is using."""

    def __init__(self, copy: Callable[[], Any]) -> None:
        self._copy = copy
        self._idle: list[Any] = []

    def __call__(self, generators: Generators, targets: dict[str, Any]) -> dict[str, Any]:
        try:
            pipeline = self._idle.pop()
        except IndexError:
            pipeline = self._copy()
        # `set_random_seed` would give every step the same stream, and so the same luck.
        seed = generators.seed("albumentations")
        pipeline.set_random_state(np.random.default_rng(seed), random.Random(seed))
        result = dict(pipeline(**targets))
        self._idle.append(pipeline)
        return result
