"""Running the native loader over some steps, and handing its batches over."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cenote import _cenote
from cenote._loader import frameworks, sharing
from cenote._loader.handover import Batch, Delivery, Handover

if TYPE_CHECKING:
    from cenote._loader.core import Loader

#: The default budget of a DataLoader's worker. Each keeps small rows apart from the others.
WORKER_MEMORY = "128MiB"


def read(
    loader: Loader, make_handover: Callable[[], Handover], epoch: int, steps: range
) -> Iterator[Delivery]:
    """The batches of some steps of an epoch. It leaves the loader's place as it is."""
    frameworks.refuse_second_split(loader._rank())
    handover, options = make_handover(), loader._options
    if handover.needs_rows:
        options.refuse_empty_batches(len(loader._source), loader._rank().among)
    if not steps:
        return
    if sharing.worker() and options.memory is None and options.shuffle == "full":
        options = replace(options, memory=WORKER_MEMORY)
    functions: list[Any] = []
    native = loader._build(
        replace(options, strict=options.strict or handover.is_strict),
        lender=handover.lender(),
        state=loader._resumed[1] if loader._resumed and loader._resumed[0] == epoch else None,
        cache=loader._cache,
        stride=(steps.start % steps.step, steps.step),
        functions=functions,
    )
    handover.begin(native)
    running, numbers = native.epoch(epoch, steps.start // steps.step), iter(steps)

    def send(wait: bool) -> Delivery | None:
        taken = running.next(wait)
        if taken is None:
            return None
        batch, skipped = taken
        if options.is_padded:
            batch["_valid"] = _valid(loader, epoch, next(numbers), batch, skipped)
        return handover.send(batch), skipped, running.stats()

    try:
        sent = None
        for _ in steps:
            sent = sent or send(wait=True)
            assert sent
            delivery = handover.receive(sent[0]), sent[1], sent[2]
            # After `receive`, so that this step does not wait for the next one's copy.
            sent = send(wait=False) if handover.sends_early else None
            yield delivery
    finally:
        running.close()


def _valid(
    loader: Loader, epoch: int, step: int, batch: Batch, skipped: list[tuple[int, str]]
) -> _cenote.Buffer:
    """Which rows of a batch are not padding."""
    valid = loader._order().valid_rows(step) or 0
    if skipped:
        valid -= int(np.isin(loader.ids(epoch, step)[:valid], [row for row, _ in skipped]).sum())
    mask = loader._heap.empty("bool", batch["_id"].shape)
    mask.numpy()[:] = np.arange(batch["_id"].shape[0]) < valid
    return mask
