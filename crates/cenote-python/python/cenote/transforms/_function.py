"""A function of the user's as a step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cenote._functions.sample import SampleInfo, Site, sample_call
from cenote.transforms._base import Transform, _Step

__all__ = ["Map", "SampleInfo"]


@dataclass(frozen=True)
class Map(Transform):
    """Calls a function on each decoded cell, with None for NULL, from several threads.

    With `with_info` it also gets a `SampleInfo`. It gives an array, a number, text, bytes, a list
    or None. Its exception ends the epoch, unless that is a `CorruptError` and the loader skips.

    A transform of torchvision, timm or albumentations gets the type that it expects, and any other
    function gets NumPy's. A resume repeats its draws from `random`, `numpy.random` and `torch`.
    """

    function: Callable[..., Any]
    with_info: bool = False

    def _step(self, site: Site | None = None) -> _Step:
        return sample_call(self.function, self.with_info, site or Site())
