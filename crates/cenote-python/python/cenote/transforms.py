"""The steps that a loader applies to a column's samples, on its own threads.

    view.loader(transforms={"image": [T.RandomResizedCrop(224), T.Flip()]})

Those for images have the meaning that torchvision gives them. Boxes, masks, polygons and points
move with their image. A plain function is a transform too, and so is text as `cenote stream`
takes it, such as `"normalize:imagenet"`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from cenote._buffers import to_numpy
from cenote._cenote import map_buffers
from cenote._errors import InvalidInputError

__all__ = [
    "CenterCrop",
    "ChannelsFirst",
    "Clip",
    "DType",
    "Flip",
    "Map",
    "Mono",
    "Normalize",
    "RandomClip",
    "RandomResizedCrop",
    "RandomWindow",
    "Resample",
    "Resize",
    "SampleInfo",
    "ToFloat",
    "Transform",
    "Window",
]

_Size = int | Sequence[int]
_Step = str | tuple[int, int, Sequence[float], Sequence[float]] | Callable[[Any, int, int], Any]


class Transform(ABC):
    """The base of the classes here. A loader checks their settings when it is made."""

    @abstractmethod
    def _step(self) -> _Step:
        """It as the native loader takes it."""


def _joined(numbers: float | Sequence[float], separator: str) -> str:
    return separator.join(str(number) for number in np.ravel(numbers))


@dataclass(frozen=True)
class Resize(Transform):
    """Resizes the shorter side to `size`, or to exactly `(height, width)`."""

    size: _Size

    def _step(self) -> _Step:
        return f"resize:{_joined(self.size, 'x')}"


@dataclass(frozen=True)
class CenterCrop(Transform):
    """Keeps a square, or `(height, width)`, from the middle. A smaller image is padded with 0."""

    size: _Size

    def _step(self) -> _Step:
        return f"center-crop:{_joined(self.size, 'x')}"


@dataclass(frozen=True)
class RandomResizedCrop(Transform):
    """Resizes a random part to a square, or to `(height, width)`.

    `scale` is the range of the part's share of the area, and `ratio` that of its width over its
    height.
    """

    size: _Size
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)

    def _step(self) -> _Step:
        sides = np.ravel(self.size)
        is_size = len(sides) in (1, 2) and sides.dtype.kind in "iu" and sides.min() > 0
        if not is_size or np.shape(self.scale) != (2,) or np.shape(self.ratio) != (2,):
            raise InvalidInputError(f"{self} needs a size above 0, and two ranges of two numbers")
        return (sides[0], sides[-1], self.scale, self.ratio)


@dataclass(frozen=True)
class Flip(Transform):
    """Mirrors half of the images, chosen at random, from left to right."""

    def _step(self) -> _Step:
        return "flip"


@dataclass(frozen=True)
class Clip(Transform):
    """Keeps `frames` frames, `stride` apart, from the middle of a video, and reads no others."""

    frames: int
    stride: int = 1

    def _step(self) -> _Step:
        return f"clip:{self.frames}x{self.stride}"


@dataclass(frozen=True)
class RandomClip(Clip):
    """Like `Clip`, from a random place."""

    def _step(self) -> _Step:
        return f"random-{super()._step()}"


@dataclass(frozen=True)
class Resample(Transform):
    """Resamples audio to `rate` samples a second, as float32 from -1 to 1."""

    rate: int

    def _step(self) -> _Step:
        return f"resample:{self.rate}"


@dataclass(frozen=True)
class Window(Transform):
    """Keeps so many samples from the middle of audio. Short audio ends in silence."""

    samples: int

    def _step(self) -> _Step:
        return f"window:{self.samples}"


@dataclass(frozen=True)
class RandomWindow(Window):
    """Like `Window`, from a random place."""

    def _step(self) -> _Step:
        return f"random-{super()._step()}"


@dataclass(frozen=True)
class Mono(Transform):
    """Averages the channels of audio into one, as float32 from -1 to 1."""

    def _step(self) -> _Step:
        return "mono"


@dataclass(frozen=True)
class ToFloat(Transform):
    """Scales to float32: pixels from 0 to 1, and sound from -1 to 1."""

    def _step(self) -> _Step:
        return "to-float"


@dataclass(frozen=True)
class Normalize(Transform):
    """Subtracts `mean` and divides by `std`, along the last axis, after `ToFloat` for media."""

    mean: float | Sequence[float]
    std: float | Sequence[float]

    def _step(self) -> _Step:
        return f"normalize:{_joined(self.mean, '/')}:{_joined(self.std, '/')}"


@dataclass(frozen=True)
class DType(Transform):
    """Converts the elements, and scales nothing. One that does not fit is an error."""

    dtype: DTypeLike

    def _step(self) -> _Step:
        is_named = isinstance(self.dtype, str) or str(self.dtype).startswith("torch.")
        name = str(self.dtype).removeprefix("torch.") if is_named else np.dtype(self.dtype).name
        return f"dtype:{name}"


@dataclass(frozen=True)
class ChannelsFirst(Transform):
    """Puts the channels before an image's or a frame's height and width, or audio's samples."""

    def _step(self) -> _Step:
        return "channels-first"


class SampleInfo(NamedTuple):
    """Which sample a function has been given: its row's `_id`, and a seed that a resume repeats."""

    id: int
    seed: int


@dataclass(frozen=True)
class Map(Transform):
    """Calls a function on each decoded cell, with None for NULL, from several threads.

    With `with_info` it also gets a `SampleInfo`. It gives an array, a number, text, bytes, a list
    or None. Its exception ends the epoch, unless that is a `CorruptError` and the loader skips.
    """

    function: Callable[..., Any]
    with_info: bool = False

    def _step(self) -> _Step:
        def call(sample: Any, row: int, seed: int) -> Any:
            info = [SampleInfo(row, seed)] if self.with_info else []
            return self.function(map_buffers(to_numpy, sample), *info)

        return call
