"""A loader's options, checked and in the form that the native loader takes."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cenote._buffers import to_numpy
from cenote._cenote import map_buffers
from cenote._errors import InvalidInputError
from cenote.transforms import Map, Transform

Step = Transform | str | Callable[[Any], Any]
Collate = str | Callable[[list[Any]], Any]


@dataclass(frozen=True)
class Options:
    """What the user asked for. It pickles if their functions do."""

    batch_size: int
    shuffle: str
    seed: int
    drop_last: bool
    columns: list[str] | None
    transforms: dict[str, list[Transform | str]]
    follow: dict[str, str | None]
    decode: dict[str, str]
    collate: dict[str, Collate]
    on_error: str
    strict: bool
    fast_dct: bool
    threads: int | None
    memory: str | None

    def native(self, rank: int, world_size: int) -> dict[str, Any]:
        """`Settings` in `src/loader/settings.rs`."""
        transforms = [
            (name, [step if isinstance(step, str) else step._step() for step in steps])
            for name, steps in self.transforms.items()
        ]
        return vars(self) | {
            "rank": rank,
            "world_size": world_size,
            "transforms": transforms,
            "follow": list(self.follow.items()),
            "decode": list(self.decode.items()),
            "collate": [(name, _gather(collate)) for name, collate in self.collate.items()],
        }


def _gather(collate: Collate) -> Collate:
    if not callable(collate):
        return collate
    return lambda samples: collate(map_buffers(to_numpy, samples))


def count(name: str, number: int) -> int:
    """A whole number that the native loader can take."""
    try:
        if 0 <= operator.index(number) < 2**64:
            return operator.index(number)
    except TypeError:
        pass
    raise InvalidInputError(f"{name} is a whole number from 0 to 2**64 - 1, not {number!r}")


def by_column(name: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
    """An option that has a value for each of some columns."""
    if not isinstance(given, Mapping | None):
        raise InvalidInputError(f'{name} is a dict by column, as in {{"image": {given!r}}}')
    return dict(given or {})


def steps_of(column: str, steps: Step | Sequence[Step]) -> list[Transform | str]:
    """One column's transforms, with each plain function as a `Map`."""

    def checked(step: Any) -> Transform | str:
        if isinstance(step, Transform | str):
            return step
        if not callable(step) or (isinstance(step, type) and issubclass(step, Transform)):
            raise InvalidInputError(
                f"column {column!r}: {step!r} is not a transform such as Flip(), nor a function"
            )
        return Map(step)

    return [checked(step) for step in (steps if isinstance(steps, list | tuple) else [steps])]
