"""What datasets and views offer to training."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypedDict, Unpack, cast

from cenote import _cenote
from cenote._loader.core import Loader
from cenote._loader.rows import Mixes, RowTransform
from cenote._loader.settings import Collate, LastBatch
from cenote.transforms._rows import DropObjects, Step

if TYPE_CHECKING:
    from cenote._table import Table


class LoaderOptions(TypedDict, total=False):
    """The keywords of `Loader`."""

    shuffle: bool | str
    seed: int
    rank: int | None
    world_size: int | None
    drop_last: bool
    last_batch: LastBatch | None
    columns: Sequence[str] | None
    transforms: Mapping[str, Step | Sequence[Step]] | None
    row_transform: RowTransform | None
    drop_objects: bool | DropObjects
    mix: Mixes | None
    label_smoothing: float
    num_classes: Mapping[str, int] | None
    follow: Mapping[str, str | None] | None
    decode: Mapping[str, Literal["rgb", "native", "skip"]] | None
    collate: Mapping[str, Collate] | None
    on_error: Literal["fail", "skip"]
    strict: bool
    fast_dct: bool
    reduce_jpeg: bool
    pixel_range: Mapping[str, tuple[float, float]] | None
    threads: int | None
    memory: int | str | None


class Trainable(ABC):
    """The base of datasets and views."""

    @abstractmethod
    def _rows(self) -> _cenote.Rows:
        """Its rows as they are now, which never change."""

    def loader(self, batch_size: int = 64, **options: Unpack[LoaderOptions]) -> Loader:
        """Batches of its rows as they are now, for training. `cenote.Loader` has the options."""
        return Loader(cast("Table", self), batch_size, **options)
