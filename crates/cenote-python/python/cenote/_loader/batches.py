"""A loader's batches in one framework."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

from cenote._loader import frameworks, sharing
from cenote._loader.callers import caller
from cenote._loader.handover import Batch, Handover
from cenote._loader.place import Place

if TYPE_CHECKING:
    from cenote._loader.core import Loader


class Batches:
    """What `Loader.numpy`, `torch` and `jax` give. Each pass over it is one of its loader."""

    #: `skip_first_batches` reads these, and `dataset`, as it would from a DataLoader.
    batch_size = prefetch_factor = None
    drop_last = False
    _gives_rows = False

    def __init__(self, loader: Loader, handover: Callable[[], Handover]) -> None:
        self.loader = loader
        self._handover = handover
        sharing.declare_iterable(Batches)

    def __iter__(self) -> Iterator[Batch]:
        if self._gives_rows:
            return frameworks.rows_of(self.loader._pass(self._handover))
        skipped = frameworks.skip_first(self.loader, self)
        batches = self.loader._pass(self._handover)
        # `prepare` passes this by, and `gather_for_metrics` would count the padding.
        if self.loader._options.is_padded and frameworks.has_accelerator() and not sharing.worker():
            batches = frameworks.AcceleratedPass(self.loader).over(batches)
        return chain(repeat({}, skipped), batches) if skipped else batches

    def __len__(self) -> int:
        # It is all that Lightning and the Trainer ask of a dataset before workers copy it.
        dataloader = caller("torch", "DataLoader.__len__").get("self")
        if dataloader is not None and not self._gives_rows:
            frameworks.join_resumed_fit(self.loader, dataloader)
            if (whole := frameworks.for_trainer(self.loader, dataloader)) is not None:
                self.loader, self._gives_rows = whole, True
        if self._gives_rows:
            return len(self.loader._source) - self.loader.dropped_rows
        return len(self.loader)

    @property
    def dataset(self) -> Batches:
        """Itself, for frameworks that take it for a DataLoader."""
        return self

    @property
    def sampler(self) -> Batches:
        """Itself. Lightning calls `set_epoch` on this before each epoch."""
        return self

    def set_epoch(self, epoch: int, step: int | None = None) -> None:
        """Calls `Loader.set_epoch`."""
        self.loader.set_epoch(epoch, step)

    def state_dict(self) -> dict[str, Any]:
        """Calls `Loader.state_dict`."""
        return self.loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Calls `Loader.load_state_dict`."""
        self.loader.load_state_dict(state)

    def _lend(self, iterator: dict[str, Any], is_countable: bool, saved: Place | None) -> None:
        self.loader._lend(iterator, is_countable, saved)

    def __repr__(self) -> str:
        return f"Batches({self.loader})"
