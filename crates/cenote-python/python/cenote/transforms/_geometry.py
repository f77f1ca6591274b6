"""Steps that move pixels, and with them boxes, masks, polygons and points.

`fill` is a level of 255, or one for each of red, green and blue. A mask gets `mask_fill`, or 0.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

from cenote.transforms._base import Fill, Interpolation, Named, Range, Size

PaddingMode = Literal["constant", "edge", "reflect", "symmetric"]


@dataclass(frozen=True)
class Resize(Named):
    """Resizes the shorter side to `size`, or to exactly `(height, width)`.

    The longer side becomes at most `max_size`, or exactly that if there is no `size`.
    """

    _name = "resize"
    size: Size | None = None
    interpolation: Interpolation = "bilinear"
    max_size: int | None = None


@dataclass(frozen=True)
class RandomShortestSize(Named):
    """Resizes the shorter side to one of `min_size`, and the longer to at most `max_size`."""

    _name = "random-shortest-size"
    min_size: Size
    max_size: int | None = None
    interpolation: Interpolation = "bilinear"


@dataclass(frozen=True)
class ScaleJitter(Named):
    """Resizes to fit `target_size`, which is `(width, height)`, times a random factor."""

    _name = "scale-jitter"
    target_size: Size
    scale_range: Range = (0.1, 2.0)
    interpolation: Interpolation = "bilinear"


@dataclass(frozen=True)
class Letterbox(Named):
    """Resizes to fit a square, or `(height, width)`, and pads evenly, as YOLO does.

    Without `scale_up`, a smaller image is only padded.
    """

    _name = "letterbox"
    size: Size
    scale_up: bool = True
    interpolation: Interpolation = "bilinear"
    fill: Fill = 114
    mask_fill: int | None = None


@dataclass(frozen=True)
class CenterCrop(Named):
    """Keeps a square, or `(height, width)`, from the middle. A smaller image is padded."""

    _name = "center-crop"
    size: Size
    # `CenterCrop(height, width)`, as albumentations has it, must not set the fill.
    _: KW_ONLY
    fill: Fill = 0
    mask_fill: int | None = None


@dataclass(frozen=True)
class RandomCrop(Named):
    """Keeps a square, or `(height, width)`, from a random place, after padding as `Pad` does.

    An image that is still too small is an error, unless `pad_if_needed`.
    """

    _name = "random-crop"
    size: Size
    padding: Size | None = None
    pad_if_needed: bool = False
    fill: Fill = 0
    padding_mode: PaddingMode = "constant"
    mask_fill: int | None = None


@dataclass(frozen=True)
class RandomResizedCrop(Named):
    """Resizes a random part to a square, or to `(height, width)`.

    `scale` is the range of the part's share of the area, and `ratio` that of its width over its
    height.
    """

    _name = "random-resized-crop"
    size: Size
    scale: Range = (0.08, 1.0)
    ratio: Range = (3 / 4, 4 / 3)
    interpolation: Interpolation = "bilinear"


@dataclass(frozen=True)
class Pad(Named):
    """Pads all sides alike, or by `(sideways, up and down)` or `(left, top, right, bottom)`."""

    _name = "pad"
    padding: Size
    fill: Fill = 0
    padding_mode: PaddingMode = "constant"
    mask_fill: int | None = None


@dataclass(frozen=True)
class Flip(Named):
    """Mirrors from left to right, with probability `p`."""

    _name = "flip"
    p: float = 0.5


@dataclass(frozen=True)
class RandomHorizontalFlip(Flip):
    """torchvision's name for `Flip`."""


@dataclass(frozen=True)
class RandomVerticalFlip(Named):
    """Mirrors from top to bottom, with probability `p`."""

    _name = "vertical-flip"
    p: float = 0.5


@dataclass(frozen=True)
class RandomRotation(Named):
    """Turns counter-clockwise by an angle within ±`degrees`, or within `(least, most)`.

    With `expand`, the result grows to hold all of the image.
    """

    _name = "random-rotation"
    degrees: Range
    interpolation: Interpolation = "nearest"
    expand: bool = False
    fill: Fill = 0
    mask_fill: int | None = None


@dataclass(frozen=True)
class RandomAffine(Named):
    """Shears, turns clockwise, scales and shifts, at random and around the middle.

    `translate` is the most that it shifts, as shares of the width and of the height. `shear` is in
    degrees: the most along x, a range along x, or ranges along x and y.
    """

    _name = "random-affine"
    degrees: Range
    translate: Range | None = None
    scale: Range | None = None
    shear: Range | None = None
    interpolation: Interpolation = "nearest"
    fill: Fill = 0
    mask_fill: int | None = None
