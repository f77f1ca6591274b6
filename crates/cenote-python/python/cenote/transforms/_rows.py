"""What spans the columns of a row, or the rows of a batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from cenote._errors import InvalidInputError
from cenote.transforms._base import Size, Transform, _Step, as_text

Step = Transform | str | Callable[[Any], Any]


@dataclass(frozen=True, init=False)
class Views(Transform):
    """Several views of each sample from one decode, each with its own steps and draws.

    `Views(a=…, b=…)` on the column `image` gives `image/a` and `image/b`. All views share the
    steps before it, and each takes the steps after it.
    """

    recipes: dict[str, Step | Sequence[Step]]

    def __init__(self, **recipes: Step | Sequence[Step]) -> None:
        object.__setattr__(self, "recipes", recipes)

    def _step(self) -> _Step:
        raise InvalidInputError("Views comes once among a column's steps, and inside no other")


@dataclass(frozen=True)
class DropObjects:
    """For a loader's `drop_objects`: leaves out objects whose box has no area, a side of fewer than
    `min_size` pixels, fewer than `min_area` pixels, or less than `min_visible` of itself left."""

    min_size: float = 0
    min_area: float = 0
    min_visible: float = 0

    def _text(self) -> str:
        return f"min-size={self.min_size},min-area={self.min_area},min-visible={self.min_visible}"


class Mix(Transform):
    """The base of what a loader's `mix` takes, alone or in `OneOf` or `RandomApply`."""

    def _step(self) -> _Step:
        raise InvalidInputError(f"{self} mixes the rows of a batch; give it to the loader as mix=")


@dataclass(frozen=True)
class MixUp(Mix):
    """Blends each row with the one before, by a weight from Beta(alpha, alpha), in a share `p` of
    the batches. Labels become rows × classes of float32."""

    alpha: float = 1.0
    p: float = 1.0


@dataclass(frozen=True)
class CutMix(Mix):
    """Gives each row a rectangle of the one before, whose share is from Beta(alpha, alpha), in a
    share `p` of the batches. Labels become rows × classes of float32."""

    alpha: float = 1.0
    p: float = 1.0


@dataclass(frozen=True)
class Mosaic(Mix):
    """YOLO's: a row and three others around a random point, scaled, shifted and cut to `size`.

    `translate` is a share of the size, and `fill` is a grey. Only a share `p` of the rows get three
    others. The rest are scaled and shifted alone.
    """

    size: Size = 640
    scale: tuple[float, float] = (0.5, 1.5)
    translate: float = 0.1
    fill: int = 114
    p: float = 1.0
    mask_fill: int = 0

    def _text(self) -> str:
        if not isinstance(self.scale, Sequence):
            raise InvalidInputError(f"{self} needs a range as its scale, such as (0.5, 1.5)")
        options = (f"{name}={as_text(getattr(self, name))}" for name in _MOSAIC_OPTIONS)
        return ":".join(["mosaic", as_text(self.size), *options])


_MOSAIC_OPTIONS = ("scale", "translate", "fill", "p", "mask_fill")
