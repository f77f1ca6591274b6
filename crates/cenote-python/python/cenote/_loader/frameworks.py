"""What Lightning, Accelerate and Hugging Face's Trainer need of a loader. Nothing imports them."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cenote._errors import UnsupportedError
from cenote._loader.callers import caller
from cenote._loader.handover import Batch
from cenote._loader.place import Place
from cenote._loader.sharing import Share

if TYPE_CHECKING:
    from cenote._loader.core import Loader


def _prepared_dataloader() -> Any:
    """The copy that Accelerate has made of a DataLoader, if a pass over it is asking."""
    passes = "DataLoaderDispatcher.__iter__", "DataLoaderShard.__iter__"
    return caller("accelerate", *passes).get("self")


def trainer() -> Any:
    """The Hugging Face Trainer that is asking, if one is."""
    methods = "Trainer.train", "Trainer.evaluate", "Trainer.predict"
    return caller("transformers", *methods).get("self")


def is_counting_passes() -> bool:
    """Accelerate and Fabric set the epoch to their count of passes, which forgets a resume."""
    if caller("accelerate", "DataLoaderDispatcher.set_epoch", "DataLoaderShard.set_epoch"):
        return _prepared_dataloader() is not None
    return bool(
        caller("lightning", "_set_sampler_epoch")
        and caller("lightning", "_FabricDataLoader.__iter__")
    )


def place_under_lightning(place: Place) -> Place | None:
    """Where a loader with a loaded state goes on, if Lightning is beginning an epoch.

    After a resume with `max_steps`, Lightning's numbers may pass over an epoch.
    """
    loop = caller("lightning", "_FitLoop.on_advance_start").get("self")
    if loop is None or not caller("lightning", "_set_sampler_epoch"):
        return None
    is_over = place.step > place.first or loop.epoch_loop.batch_progress.is_last_batch
    return place.following() if place.step and is_over else place


def refuse_second_split(rank: Share) -> None:
    """Accelerate takes the batches of a plain DataLoader to be those of all processes."""
    if rank.among > 1 and _prepared_dataloader() is not None:
        raise UnsupportedError(
            "Accelerate would share out this rank's rows again, and the others would never come; "
            "give accelerator.prepare a loader.dataloader() in place of this DataLoader"
        )


def join_resumed_fit(loader: Loader, dataloader: Any) -> None:
    """Lightning tells a plain DataLoader's dataset neither the epoch nor a saved state."""
    loop = caller("lightning", "_FitLoop.setup_data").get("self")
    if loop is None or loop.trainer.ckpt_path is None or loader._place != Place.at(0):
        return
    epochs, batches = loop.epoch_progress.current, loop.epoch_loop.batch_progress
    is_unfinished = epochs.started > epochs.processed
    is_midway = is_unfinished and batches.current.ready > 0 and not batches.is_last_batch
    if is_midway and not hasattr(dataloader, "load_state_dict"):
        raise UnsupportedError(
            "this checkpoint is from the middle of an epoch, and a plain DataLoader has saved no "
            "place in it; train with loader.dataloader(), or resume from the end of an epoch"
        )
    loader.set_epoch(epochs.processed + (is_unfinished and batches.is_last_batch))


def for_trainer(loader: Loader, dataloader: Any) -> Loader | None:
    """A copy with the rows of all ranks, if a Trainer means to batch them and share them out."""
    asking = trainer()
    if asking is None or dataloader.batch_size is None:
        return None
    if asking.accelerator.dispatch_batches is False and asking.accelerator.num_processes > 1:
        raise UnsupportedError(
            "with dispatch_batches=False the Trainer would repeat rows; leave it unset, or return "
            "loader.dataloader() from get_train_dataloader and get_eval_dataloader"
        )
    whole = copy.copy(loader)
    whole._given_rank, whole._resumed = Share(0, 1), None
    # Each worker's rows then make whole batches of the Trainer's.
    whole._options = replace(loader._options, batch_size=dataloader.batch_size, last_batch=None)
    return whole


def rows_of(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Each row by itself."""
    for batch in batches:
        for row in range(len(batch["_id"])):
            yield {name: column[row] for name, column in batch.items()}


def skip_first(loader: Loader, dataset: object) -> int:
    """Starts the next pass where `skip_first_batches` wants it, and gives the steps before that.

    It throws so many batches away, so they need not be read. They count from the epoch's start,
    whether or not a state was loaded too.
    """
    skipping = caller("accelerate", "SkipDataLoader.__iter__").get("self")
    if skipping is None or skipping.dataset is not dataset:
        return 0
    if skipping.num_workers or skipping.batch_size is not None:
        return 0
    # The Trainer cannot set the epoch through `skip_first_batches`.
    asking = trainer()
    epoch = loader.epoch if asking is None else int(asking.state.epoch)
    loader.set_epoch(epoch, skipping.skip_batches)
    return int(skipping.skip_batches)


def join_accelerator(loader: Loader, accelerator: Any) -> None:
    """Takes its rank, and pads an unshuffled epoch whose last batches could not be gathered."""
    if accelerator.split_batches:
        raise UnsupportedError(
            "a loader's batch size is that of one process; divide it by their number, and leave "
            "split_batches off"
        )
    parallelism = getattr(accelerator, "parallelism_config", None)
    if parallelism and parallelism.non_data_parallel_size > 1 and not loader._given_rank:
        raise UnsupportedError(
            "processes that hold parts of one model need the same rows; give the loader the rank "
            "and world_size of the data-parallel group"
        )
    loader._inherited_rank = Share(accelerator.process_index, accelerator.num_processes)
    options, ranks = loader._options, loader._rank().among
    is_uneven = len(loader._source) % ranks > 0
    # The Trainer gives predictions in the order that they are gathered in.
    is_predicting = ranks > 1 and bool(caller("transformers", "Trainer.evaluation_loop"))
    if options.shuffle == "none" and options.last_batch is None and (is_uneven or is_predicting):
        loader._options, loader._orders = replace(options, last_batch="pad"), {}


def has_accelerator() -> bool:
    """Whether this process has made an Accelerator."""
    module = sys.modules.get("accelerate.state")
    return module is not None and bool(module.is_initialized())


class AcceleratedPass:
    """Tells `accumulate` and `gather_for_metrics` of the last batch, and of its valid rows."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._state = sys.modules["accelerate.state"].GradientState()
        slots = loader._options.batch_size * loader._rank().among
        self.end_of_dataloader = False
        self.remainder = len(loader._source) % slots if loader._options.is_padded else 0

    def over(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """The same batches."""
        self._state._add_dataloader(self)
        try:
            for batch in batches:
                self.end_of_dataloader = self._loader._place.step == 0
                yield batch
        finally:
            self._state._remove_dataloader(self)
