"""A function of the user's as a step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from cenote._buffers import to_numpy
from cenote._cenote import map_buffers
from cenote.transforms._base import Transform, _Step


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
