"""Steps that change the colours of 8-bit RGB, or erase."""

from dataclasses import dataclass
from typing import Literal

from cenote.transforms._base import Named, Range


@dataclass(frozen=True)
class ColorJitter(Named):
    """Changes brightness, contrast, saturation and hue, in a random order.

    Each is a range, or the most that its factor differs from 1. The hue turns by a part of a
    circle, within ±0.5.
    """

    _name = "color-jitter"
    brightness: Range | None = None
    contrast: Range | None = None
    saturation: Range | None = None
    hue: Range | None = None


@dataclass(frozen=True)
class HSVJitter(Named):
    """YOLO's jitter, with its `hsv_h`, `hsv_s` and `hsv_v`."""

    _name = "hsv-jitter"
    hue: float = 0.015
    saturation: float = 0.7
    value: float = 0.4


@dataclass(frozen=True)
class GaussianBlur(Named):
    """Blurs with a kernel of an odd size, and a deviation in pixels from the range `sigma`."""

    _name = "gaussian-blur"
    kernel_size: int
    sigma: Range = (0.1, 2.0)


@dataclass(frozen=True)
class RandomGrayscale(Named):
    """Makes all three channels grey, with probability `p`."""

    _name = "grayscale"
    p: float = 0.1


@dataclass(frozen=True)
class RandomInvert(Named):
    """Inverts every value, with probability `p`."""

    _name = "invert"
    p: float = 0.5


@dataclass(frozen=True)
class RandomSolarize(Named):
    """Inverts the values at or above `threshold`, a level of 255, with probability `p`."""

    _name = "solarize"
    threshold: float
    p: float = 0.5


@dataclass(frozen=True)
class RandomPosterize(Named):
    """Keeps so many of each value's 8 bits, with probability `p`."""

    _name = "posterize"
    bits: int
    p: float = 0.5


@dataclass(frozen=True)
class RandomEqualize(Named):
    """Flattens each channel's histogram, with probability `p`."""

    _name = "equalize"
    p: float = 0.5


@dataclass(frozen=True)
class RandomAutocontrast(Named):
    """Stretches each channel to reach from 0 to 255, with probability `p`."""

    _name = "autocontrast"
    p: float = 0.5


@dataclass(frozen=True)
class RandomAdjustSharpness(Named):
    """Smooths with a factor below 1, and sharpens with one above, with probability `p`."""

    _name = "sharpness"
    sharpness_factor: float
    p: float = 0.5


@dataclass(frozen=True)
class RandomErasing(Named):
    """Sets a random rectangle to `value`, or to noise, with probability `p`.

    `scale` is the range of its share of the area, and `ratio` that of its height over its width.
    After `Normalize`, 0 is the mean colour and the noise has a deviation of 1.
    """

    _name = "random-erasing"
    p: float = 0.5
    scale: Range = (0.02, 0.33)
    ratio: Range = (0.3, 3.3)
    value: Range | Literal["random"] = 0
