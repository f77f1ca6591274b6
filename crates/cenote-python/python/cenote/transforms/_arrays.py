"""Steps in time, and those that change values or axes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from cenote.transforms._base import Transform, _Step, as_text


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
        return f"normalize:{as_text(self.mean)}:{as_text(self.std)}"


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
