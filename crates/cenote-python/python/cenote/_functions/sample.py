"""A function or a pipeline as the transform of one column."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cenote._arrays import as_array, is_array
from cenote._buffers import to_numpy
from cenote._cenote import map_buffers
from cenote._errors import InvalidInputError
from cenote._functions import libraries
from cenote._functions.generators import Generators, seeded

#: A function of what the native loader has, the row's `_id` and a seed.
Call = Callable[[Any, int, int], Any]

PICTURES = ("image", "video")


class SampleInfo(NamedTuple):
    """Which sample a function has been given: its row's `_id`, and a seed that a resume repeats."""

    id: int
    seed: int


class Site(NamedTuple):
    """Where a function stands among a column's transforms."""

    kind: str = "tensor"
    #: How many functions come before it.
    number: int = 0
    has_channels_first: bool = False


def sample_call(function: Callable[..., Any], with_info: bool, site: Site) -> Call:
    """It as the native loader calls it."""
    pipeline = _pipeline(function, site) if libraries.library_of(function) else None

    def call(cell: Any, row: int, seed: int) -> Any:
        sample = map_buffers(to_numpy, cell)
        if pipeline:
            return _each(partial(pipeline, seed), sample)
        with seeded(seed, site.number):
            result = function(sample, *([SampleInfo(row, seed)] if with_info else []))
        return returned(result, site)

    return call


def returned(result: Any, site: Site) -> Any:
    """A plain function's result, with NumPy's arrays for all others.

    A tensor with 1 or 3 channels before its height and width is an image as PyTorch lays it out.
    """
    if isinstance(result, list | tuple):
        has_arrays = result and (is_array(result[0]) or isinstance(result[0], list | tuple))
        return [returned(item, site) for item in result] if has_arrays else result
    if site.kind in PICTURES and hasattr(result, "getbands"):
        return _placed(libraries.from_library(result, site.kind), site)
    if not libraries.is_tensor(result):
        return result
    has_planes = result.dim() >= 3 and result.shape[-3] in (1, 3) and result.shape[-1] > 4
    if site.kind in PICTURES and has_planes:
        return _placed(libraries.from_library(result, site.kind), site)
    return as_array(result)


def _placed(pixels: Any, site: Site) -> Any:
    """Puts the channels back where the column has them."""
    if not site.has_channels_first:
        return pixels
    return map_buffers(lambda array: np.moveaxis(array, -1, -3), pixels, np.ndarray)


def _each(transform: Callable[[NDArray[Any]], Any], sample: Any) -> Any:
    """The images of a sequence get the same draws."""
    if isinstance(sample, list):
        return [_each(transform, item) for item in sample]
    if not isinstance(sample, np.ndarray | None):
        raise InvalidInputError(
            f"a pipeline takes pixels, and the sample is {type(sample).__name__}; to decode a "
            'file, set the column\'s decode to "native"'
        )
    return None if sample is None else transform(sample)


def _pipeline(pipeline: Any, site: Site) -> Callable[[int, NDArray[Any]], Any]:
    is_albumentations = libraries.library_of(pipeline) == "albumentations"
    run = (_albumentations if is_albumentations else _torchvision)(pipeline, site.kind)

    def call(seed: int, sample: NDArray[Any]) -> Any:
        with seeded(seed, site.number) as generators:
            given = np.moveaxis(sample, -3, -1) if site.has_channels_first else sample
            result = libraries.from_library(run(generators, given), site.kind)
        if site.kind in libraries.MASKS and sample.dtype == bool:
            return np.asarray(result, bool)
        return _placed(result, site)

    return call


def _torchvision(pipeline: Any, kind: str) -> Callable[[Generators, NDArray[Any]], Any]:
    convert = libraries.for_torchvision(pipeline, kind)
    gives_planes = any(
        libraries.classes(leaf)[0] == "timm.data.transforms.ToNumpy"
        for leaf in libraries.leaves(pipeline)
    )

    def run(_: Generators, sample: NDArray[Any]) -> Any:
        result = pipeline(convert(sample))
        return np.moveaxis(result, 0, -1) if gives_planes else result

    return run


def _albumentations(pipeline: Any, kind: str) -> Callable[[Generators, NDArray[Any]], Any]:
    copies = libraries.Albumentations(partial(deepcopy, pipeline))
    target = {"video": "images", "mask": "mask", "instance_masks": "masks"}.get(kind, "image")

    def run(generators: Generators, sample: NDArray[Any]) -> Any:
        if kind not in libraries.MASKS:
            return copies(generators, {target: np.ascontiguousarray(sample)})[target]
        # Masks are moved only beside an image.
        blank = np.zeros((*sample.shape[-2:], 3), np.uint8)
        return copies(generators, {"image": blank, target: libraries.for_opencv(sample)})[target]

    return run
