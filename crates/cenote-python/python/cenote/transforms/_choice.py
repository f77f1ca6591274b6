"""Steps that choose among others."""

from collections.abc import Sequence
from dataclasses import dataclass

from cenote._errors import InvalidInputError
from cenote.transforms._base import Fill, Interpolation, Named, Transform, _Step, as_text

Steps = Transform | str | Sequence[Transform | str]


def _listed(steps: Steps) -> str:
    """Anything but a native step is written as `map`, which the loader refuses."""
    if isinstance(steps, list | tuple):
        return ",".join(map(_listed, steps))
    text = steps._step() if isinstance(steps, Transform) else steps
    return text if isinstance(text, str) else "map"


@dataclass(frozen=True)
class RandomApply(Transform):
    """Takes all of these steps with probability `p`, and otherwise none."""

    transforms: Steps
    p: float = 0.5

    def _step(self) -> _Step:
        return f"random-apply:{as_text(self.p)}({_listed(self.transforms)})"


@dataclass(frozen=True, init=False)
class OneOf(Transform):
    """Takes one of these, each a step or a list of steps. `weights` say how likely each is."""

    transforms: tuple[Steps, ...]
    weights: Sequence[float] | None

    def __init__(self, *transforms: Steps, weights: Sequence[float] | None = None) -> None:
        # Other libraries take their choices as one list, which here would be taken whole.
        if len(transforms) == 1 and isinstance(transforms[0], list | tuple):
            raise InvalidInputError(
                "OneOf takes each choice as an argument, as in OneOf(a, b) or OneOf(*choices), "
                "and one list is only one choice"
            )
        object.__setattr__(self, "transforms", transforms)
        object.__setattr__(self, "weights", weights)

    def _step(self) -> _Step:
        weights = "" if self.weights is None else f":weights={as_text(self.weights)}"
        return f"one-of{weights}({'|'.join(map(_listed, self.transforms))})"


@dataclass(frozen=True)
class TrivialAugment(Named):
    """torchvision's `TrivialAugmentWide`: one of 14 operations, at a random strength."""

    _name = "trivial-augment"
    num_magnitude_bins: int = 31
    interpolation: Interpolation = "nearest"
    fill: Fill = 0
    mask_fill: int | None = None


@dataclass(frozen=True)
class TrivialAugmentWide(TrivialAugment):
    """torchvision's name for `TrivialAugment`."""


@dataclass(frozen=True)
class RandAugment(Named):
    """torchvision's: `num_ops` of 14 operations, at one strength."""

    _name = "rand-augment"
    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Interpolation = "nearest"
    fill: Fill = 0
    mask_fill: int | None = None


@dataclass(frozen=True)
class TimmRandAugment(Named):
    """timm's RandAugment. The defaults are its `rand-m9-mstd0.5-inc1`.

    `magnitude` is from 0 to 10. Each of its `num_ops` choices among 15 operations is taken
    half of the time.
    """

    _name = "timm-rand-augment"
    num_ops: int = 2
    magnitude: float = 9
    magnitude_std: float = 0.5
    interpolation: Interpolation = "bicubic"
    fill: Fill = (124, 116, 104)
    mask_fill: int | None = None
