"""A loader as a torch DataLoader that knows its rank, its epoch and its place."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any

import torch
from torch.utils import data

from cenote._cenote import map_buffers
from cenote._errors import InvalidInputError, UnsupportedError
from cenote._loader import frameworks, reading
from cenote._loader.batches import Batches
from cenote._loader.callers import caller
from cenote._loader.handover import Batch, Delivery, Handover
from cenote._loader.torch import Style, handover

if TYPE_CHECKING:
    from cenote._loader.core import Loader

#: The options of torch's DataLoader that are about its workers.
WORKER_OPTIONS = (
    "num_workers",
    "persistent_workers",
    "prefetch_factor",
    "pin_memory",
    "multiprocessing_context",
    "worker_init_fn",
    "timeout",
)


class DataLoader(data.DataLoader[Batch]):  # type: ignore[misc]
    """What `Loader.dataloader` gives.

    Frameworks make copies of a DataLoader from its dataset, so all the work is in that.
    """

    dataset: Feed
    #: Makes Accelerate's `save_state` and `load_state` include it.
    use_stateful_dataloader = True

    def __init__(self, dataset: Feed, **options: Any) -> None:
        super().__init__(dataset, **options | {"batch_size": None})
        # Lightning sets the epoch of a sampler, and torch allows none beside an iterable dataset.
        object.__setattr__(self, "sampler", dataset.batches)

    def __iter__(self) -> Iterator[Batch]:
        return iter(self.dataset)

    def __getitem__(self, index: int) -> Batch:
        raise UnsupportedError(
            "this is a DataLoader; where a dataset is wanted, use loader.torch()"
        )

    def set_epoch(self, epoch: int, step: int | None = None) -> None:
        """Calls `Loader.set_epoch`."""
        self.dataset.batches.set_epoch(epoch, step)

    def state_dict(self) -> dict[str, Any]:
        """Calls `Loader.state_dict`."""
        return self.dataset.batches.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Calls `Loader.load_state_dict`."""
        self.dataset.batches.load_state_dict(state)

    @property
    def _is_accelerate_prepared(self) -> bool:
        """`Accelerator.prepare` asks, and leaves a DataLoader that says so as it is."""
        if call := caller("accelerate", "Accelerator.prepare_data_loader"):
            self.dataset.prepare(call["self"], call["device_placement"])
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, _: bool) -> None:
        pass


class Feed(data.IterableDataset[Batch]):  # type: ignore[misc]
    """The batches of a `DataLoader`, read here or by workers, and counted here."""

    def __init__(
        self,
        loader: Loader,
        device: torch.device | None,
        style: Style,
        collate_fn: Callable[[Batch], Any] | None,
        options: dict[str, Any],
    ) -> None:
        if unknown := options.keys() - WORKER_OPTIONS:
            raise InvalidInputError(
                f"dataloader() takes no {min(unknown)}: the order and the batches are the "
                f"loader's. Of a DataLoader's options it takes {', '.join(WORKER_OPTIONS)}"
            )
        self.batches = Batches(loader, handover(None, style))
        self._device, self._style = device, style
        self._collate_fn, self._options = collate_fn, options
        self._is_prepared = False
        self._workers: tuple[object, data.DataLoader[Delivery], list[tuple[int, int]]] | None = None

    def prepare(self, accelerator: Any, places: bool | None) -> None:
        """Makes its passes those of an Accelerator."""
        frameworks.join_accelerator(self.batches.loader, accelerator)
        self._is_prepared = True
        if self._device is None and (accelerator.device_placement if places is None else places):
            self._device = accelerator.device

    def __len__(self) -> int:
        return len(self.batches.loader)

    def __iter__(self) -> Iterator[Any]:
        loader = self.batches.loader
        if trainer := frameworks.trainer():
            self.prepare(trainer.accelerator, None)
        yield from repeat({}, frameworks.skip_first(loader, self))
        if self._options.get("num_workers"):
            batches = loader._counted(self._from_workers)
        else:
            batches = loader._pass(handover(self._device, self._style))
        if self._is_prepared:
            batches = frameworks.AcceleratedPass(loader).over(batches)
        yield from map(self._collate_fn, batches) if self._collate_fn else batches

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_workers": None}

    def _from_workers(self, epoch: int, steps: range) -> Iterator[Delivery]:
        loader = self.batches.loader
        # Persistent workers have the loader as it was when they began.
        settings = loader._options, loader._rank(), loader._resumed
        if self._workers is None or self._workers[0] != settings:
            reader = StepReader(loader, handover(None, self._style), self._options["num_workers"])
            wanted: list[tuple[int, int]] = []
            fixed: dict[str, Any] = {"batch_size": None, "sampler": wanted, "collate_fn": tuple}
            self._workers = settings, data.DataLoader(reader, **fixed, **self._options), wanted
        _, workers, wanted = self._workers
        wanted[:] = ((epoch, step) for step in steps)
        for batch, skipped, stats in workers:
            yield self._placed(batch), [(row, fault) for row, fault in skipped], stats

    def _placed(self, batch: Batch) -> Batch:
        if self._device is None:
            return batch
        move = partial(torch.Tensor.to, device=self._device, non_blocking=True)
        schema = self.batches.loader._source.schema
        for name, column in batch.items():
            if name in schema or name in ("_id", "_valid"):
                batch[name] = map_buffers(move, column, torch.Tensor)
        return batch


class StepReader:
    """Gives a worker the step that it is asked for, and reads ahead on every nth after it."""

    def __init__(self, loader: Loader, make_handover: Callable[[], Handover], workers: int) -> None:
        self._read = partial(reading.read, loader, make_handover)
        self._steps, self._workers = len(loader), workers
        self._expected: tuple[int, int] | None = None
        self._running: Iterator[Delivery] = iter(())

    def __getitem__(self, wanted: tuple[int, int]) -> Delivery:
        epoch, step = wanted
        if wanted != self._expected:
            self._running = self._read(epoch, range(step, self._steps, self._workers))
        self._expected = None
        taken = next(self._running)
        self._expected = epoch, step + self._workers
        return taken
