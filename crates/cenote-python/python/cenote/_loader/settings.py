"""A loader's options, checked and in the form that the native loader takes."""

import operator
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from cenote._buffers import to_numpy
from cenote._cenote import map_buffers
from cenote._errors import InvalidInputError
from cenote._loader import sharing
from cenote._loader.rows import RowOptions
from cenote._loader.steps import Steps, native_steps

Collate = str | Callable[[list[Any]], Any]
LastBatch = Literal["spread", "short", "pad", "drop"]


@dataclass(frozen=True)
class Options:
    """What the user asked for. It pickles if their functions do."""

    batch_size: int
    shuffle: str
    seed: int
    drop_last: bool
    columns: list[str] | None
    transforms: dict[str, Steps]
    follow: dict[str, str | None]
    decode: dict[str, str]
    collate: dict[str, Collate]
    on_error: str
    strict: bool
    fast_dct: bool
    threads: int | None
    memory: str | None
    last_batch: LastBatch | None = None
    reduce_jpeg: bool = True
    pixel_range: tuple[tuple[str, tuple[float, float]], ...] = ()
    rows: RowOptions = RowOptions()

    @property
    def is_padded(self) -> bool:
        """Whether batches come with `_valid`."""
        return self.last_batch == "pad" and not self.drop_last

    def refuse_empty_batches(self, rows: int, ranks: int) -> None:
        """A rank can hold a row back for the last step only from a batch of several before it."""
        slots = self.batch_size * ranks
        is_spread = not self.drop_last and self.last_batch in (None, "spread")
        if is_spread and 0 < rows % slots < ranks and (self.batch_size == 1 or rows < slots):
            raise InvalidInputError(
                f"{rows} rows in batches of {self.batch_size} leave some of the {ranks} ranks no "
                'row at the last step; give last_batch="pad", "drop", or "short" for empty batches'
            )

    def native(
        self,
        rank: sharing.Share,
        stride: tuple[int, int],
        functions: list[Any] | None,
        kind_of: Callable[[str], str],
    ) -> dict[str, Any]:
        """`Settings` in `src/loader/settings.rs`.

        The collector cannot see what native code holds. So if there is a list of `functions`, they
        are kept alive by that alone, and a cycle through one of them can be collected.
        """

        def held(step: Any) -> Any:
            if functions is None or not callable(step):
                return step
            functions.append(step)
            return weakref.proxy(step)

        steps = native_steps(self.transforms, kind_of, held)
        return (
            vars(self)
            | steps
            | self.rows.native(held)
            | {
                "rank": rank.number,
                "world_size": rank.among,
                "last_batch": "drop" if self.drop_last else self.last_batch or "spread",
                "reduce_jpeg": self.reduce_jpeg,
                "pixel_range": self.pixel_range,
                "stride": stride,
                "local_processes": sharing.local_processes(),
                "follow": list(self.follow.items()),
                "decode": list((steps["decode"] | self.decode).items()),
                "collate": [(name, held(_gather(how))) for name, how in self.collate.items()],
            }
        )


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
        column = {"num_classes": "label", "follow": "boxes"}.get(name, "image")
        raise InvalidInputError(f'{name} is a dict by column, as in {{"{column}": {given!r}}}')
    return dict(given or {})


def pixel_ranges(given: Mapping[str, Any] | None) -> tuple[tuple[str, tuple[float, float]], ...]:
    """Each column with its black and its white."""
    ranges = by_column("pixel_range", given).items()
    try:
        return tuple((name, (float(black), float(white))) for name, (black, white) in ranges)
    except (TypeError, ValueError):
        raise InvalidInputError(
            f"pixel_range has two numbers for a column, such as (0, 4095), and not {given!r}"
        ) from None
