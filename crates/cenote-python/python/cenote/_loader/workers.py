"""A loader in a plain DataLoader's workers, and what the main process knows of them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cenote._loader import sharing
from cenote._loader.callers import caller
from cenote._loader.place import Place

#: In a worker's state, how many batches of its part of the pass it has given.
GIVEN = "worker_batches"


def part(steps: range, worker: sharing.Share, shuffle: str) -> range:
    """A worker's steps. A DataLoader takes from each in turn, so every nth keeps the order."""
    if not shuffle.startswith("blocks"):
        return steps[worker.number :: worker.among]
    # Each block is then read by one worker, and not by all.
    first, end = (len(steps) * (worker.number + n) // worker.among for n in (0, 1))
    return steps[first:end]


@dataclass
class WorkerPass:
    """A pass in one worker."""

    start: Place
    given: int = 0


@dataclass
class Watch:
    """A pass of workers, as the main process sees it."""

    start: Place
    #: The attributes of the DataLoader's iterator. They outlive it without keeping its workers.
    iterator: dict[str, Any]
    #: Whether the batches that the loop has had are the first steps of the pass.
    is_countable: bool

    def place(self, steps: int) -> Place:
        """That of the loop. If it cannot be known, the pass counts as whole."""
        epoch, first = self.start.epoch, self.start.first
        step = first + self.iterator["_num_yielded"] if self.is_countable else steps
        return Place(epoch, first, step) if step < steps else self.start.following()


def note_start() -> None:
    """Begins a pass of each loader that a DataLoader is about to copy into its workers."""
    starts = "_MultiProcessingDataLoaderIter", "_StatefulMultiProcessingDataLoaderIter"
    call = caller("dataloader", *(f"{name}.__init__" for name in starts))
    if not call or sharing.worker():
        return
    dataloader, iterator = call["loader"], vars(call["self"])
    dataset, saved = dataloader.dataset, _saved_start(call.get("next_iter_state"))
    is_plain = not (dataloader.persistent_workers or hasattr(dataloader, "state_dict"))
    is_in_turn = dataloader.batch_size is None and getattr(dataloader, "in_order", True)
    # The user's own dataset may hold a loader.
    is_direct = hasattr(type(dataset), "_lend")
    for held in [dataset] if is_direct else getattr(dataset, "__dict__", {}).values():
        if hasattr(type(held), "_lend"):
            held._lend(iterator, is_direct and is_plain and is_in_turn, saved)


def _saved_start(state: object) -> Place | None:
    """The pass that the workers were in, from the state that a StatefulDataLoader resumes."""
    if not isinstance(state, Mapping):
        return None
    if GIVEN in state:
        return Place.at(state["epoch"], state["step"])
    return next(filter(None, map(_saved_start, state.values())), None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=note_start)
