"""The loader: its options, its place, and a pass over an epoch."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from multiprocessing.context import get_spawning_popen
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from cenote import _cenote
from cenote._errors import InvalidInputError, UnsupportedError, warn_all
from cenote._loader import frameworks, reading, sharing, workers
from cenote._loader.batches import Batches
from cenote._loader.handover import Batch, Delivery, Handover
from cenote._loader.keeping import row_cache
from cenote._loader.place import Place
from cenote._loader.rows import Mixes, RowOptions, RowTransform
from cenote._loader.settings import Collate, LastBatch, Options, by_column, count, pixel_ranges
from cenote._loader.steps import refuse_left_annotations, steps_of
from cenote._loader.workers import Watch, WorkerPass

if TYPE_CHECKING:
    from cenote._loader.dataloader import DataLoader
    from cenote._loader.torch import Pixels
    from cenote._table import Table
    from cenote.transforms._rows import DropObjects, Step

#: Rows of a pass whose skipping draws a warning.
NAMED_SKIPS = 20


class Loader:
    """Shuffled, decoded batches of a dataset or a view, as it was when the loader was made.

    A batch is a dict of `_id` and the columns. Iterating gives NumPy arrays, and `torch()`,
    `jax()` and `tensorflow()` give tensors. Each pass is the next epoch, but for a look at one
    batch.

    Args:
        batch_size: Rows in a batch of this rank.
        shuffle: True or "full", "blocks" for a bucket, "blocks:ROWSxWINDOW", or False.
        seed: Of the order and of random transforms. Every rank needs the same.
        rank, world_size: This process's share. The default is that of `torch.distributed`.
        drop_last: Drops a short last global batch.
        last_batch: What becomes of a short last global batch. "spread", the default, leaves no
            rank without a row, and "short" may. "pad" fills it, and adds `_valid` to each batch.
            "drop" is `drop_last`.
        columns: Those to read. The default is all.
        transforms: By column, steps from `cenote.transforms`, or functions of a sample.
        row_transform: A function from a row's dict to a row, after those, or a pipeline of
            albumentations or torchvision v2.
        drop_objects: Leaves out objects whose box has no area, or as a `DropObjects` says.
        mix: `MixUp`, `CutMix`, `OneOf` those, or `Mosaic`; or a list, to take in turn.
        label_smoothing, num_classes: For soft labels. The counts are by column.
        follow: By column, the image that it moves with, the boxes that it describes, or None.
        decode: By column, "rgb", "native", or "skip" for the encoded files.
        collate: By column, "stack", "list", "pad", "pad:-1", or a function from the list of
            samples to an array. Padding adds `NAME.lengths` and `NAME.shapes` to the batch.
        on_error: With "skip", rows with a corrupt sample are left out, and listed in `skipped`.
        strict: Makes it an error, and not a list, if a batch has a NULL or shapes that differ.
        fast_dct: Decodes JPEGs with libjpeg-turbo's less exact DCT, which is faster without AVX2.
        reduce_jpeg: Lets a large JPEG that is shrunk 8 times or more be reduced while it is
            decoded, which is faster and gives slightly other pixels.
        pixel_range: By column of images, the values that become black and white. Without it,
            floats must lie from 0 to 1, and integers other than uint16 from 0 to 255.
        threads: Those that decode. The default is this rank's share of the cores.
        memory: The budget for prefetch and for keeping small rows, in bytes or such as "256MB".
    """

    _orders: dict[sharing.Share, _cenote.Loader]
    #: The epoch and the text of a state from just before a last step, which may hold rows back.
    _resumed: tuple[int, str] | None = None
    _has_loaded = False
    _watch: Watch | None = None
    #: In a worker, its latest pass, and the batches that a loaded state has had of the next.
    _worker_pass: WorkerPass | None = None
    _given_before = 0

    def __init__(
        self,
        source: Table,
        batch_size: int = 64,
        *,
        shuffle: bool | str = False,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        drop_last: bool = False,
        last_batch: LastBatch | None = None,
        columns: Sequence[str] | None = None,
        transforms: Mapping[str, Step | Sequence[Step]] | None = None,
        row_transform: RowTransform | None = None,
        drop_objects: bool | DropObjects = False,
        mix: Mixes | None = None,
        label_smoothing: float = 0.0,
        num_classes: Mapping[str, int] | None = None,
        follow: Mapping[str, str | None] | None = None,
        decode: Mapping[str, Literal["rgb", "native", "skip"]] | None = None,
        collate: Mapping[str, Collate] | None = None,
        on_error: Literal["fail", "skip"] = "fail",
        strict: bool = False,
        fast_dct: bool = False,
        reduce_jpeg: bool = True,
        pixel_range: Mapping[str, tuple[float, float]] | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
    ) -> None:
        if (rank is None) != (world_size is None):
            raise InvalidInputError("give both rank and world_size, or neither")
        if drop_last and last_batch not in (None, "drop"):
            raise InvalidInputError(f"give drop_last or last_batch={last_batch!r}, and not both")
        self._given_rank: sharing.Share | None = None
        self._inherited_rank: sharing.Share | None = None
        if rank is not None and world_size is not None:
            self._given_rank = sharing.Share(count("rank", rank), count("world_size", world_size))
        columns = [columns] if isinstance(columns, str) else columns
        steps = by_column("transforms", transforms)
        counts = by_column("num_classes", num_classes).items()
        classes = {name: count("num_classes", number) for name, number in counts}
        self._options = Options(
            batch_size=count("batch_size", batch_size),
            shuffle=shuffle if isinstance(shuffle, str) else "full" if shuffle else "none",
            seed=count("seed", seed),
            drop_last=bool(drop_last) or last_batch == "drop",
            last_batch=None if last_batch == "drop" else last_batch,
            columns=None if columns is None else list(columns),
            transforms={name: steps_of(name, own) for name, own in steps.items()},
            rows=RowOptions.of(row_transform, drop_objects, mix, label_smoothing, classes),
            follow=by_column("follow", follow),
            decode=by_column("decode", decode),
            collate=by_column("collate", collate),
            on_error=on_error,
            strict=bool(strict),
            fast_dct=bool(fast_dct),
            reduce_jpeg=bool(reduce_jpeg),
            pixel_range=pixel_ranges(pixel_range),
            threads=None if threads is None else count("threads", threads),
            memory=None if memory is None else str(memory),
        )
        self._source = source._pinned()
        self._place = Place.at(0)
        self._skipped: list[tuple[int, str]] = []
        self._stats: dict[str, float] = {}
        self._forget_process()
        native = self._build(self._options)
        rows = self._options.rows.for_columns_of(native)
        refuse_left_annotations(self._options.transforms, rows.roles)
        self._options = replace(self._options, shuffle=native.shuffle, rows=rows)
        if native.shuffle != "none":
            commit = self._source._rows().handle().commit()
            contents = self._process, commit, *native.columns, native.shuffle, self._options.memory
            self._cache = row_cache(source, contents)
        sharing.declare_iterable(Loader)

    def numpy(self) -> Batches:
        """Its batches as NumPy arrays. Images are uint8, rows × height × width × channels."""
        return Batches(self, Handover)

    def torch(
        self,
        device: Any = None,
        *,
        pixels: Pixels = "float",
        dtype: Any = None,
        channels_first: bool = True,
        memory_format: Any = None,
    ) -> Batches:
        """Its batches as PyTorch tensors, in an `IterableDataset`.

        For CUDA, batches are decoded into pinned memory and copied while the step before runs.
        Images travel as uint8, and are converted on the device.

        Args:
            device: Where the tensors go. The default is the CPU.
            pixels: What 8-bit images and video become: "float" from 0 to 1, "imagenet" or
                `(mean, std)` for those floats normalised, or "bytes".
            dtype: The type of those floats. The default is `torch.float32`.
            channels_first: Puts the channels before the height and the width, and not after.
            memory_format: `torch.channels_last` leaves the pixels in memory as they were decoded.
                By default they are contiguous.
        """
        from cenote._loader.torch import Style, handover

        style = Style.of(pixels, dtype, channels_first, memory_format)
        return Batches(self, handover(device, style))

    def dataloader(
        self,
        device: Any = None,
        *,
        pixels: Pixels = "float",
        dtype: Any = None,
        channels_first: bool = True,
        memory_format: Any = None,
        collate_fn: Callable[[Batch], Any] | None = None,
        **options: Any,
    ) -> DataLoader:
        """The batches of `torch()` in a torch `DataLoader`, for frameworks that want one.

        Its order and its `state_dict()` are the loader's, with any number of workers.

        Args:
            device, pixels, dtype, channels_first, memory_format: As for `torch()`. Under
                Accelerate, the default device is the accelerator's.
            collate_fn: Makes what the loop gets from each batch.
            options: `num_workers`, and the other options that a DataLoader has for its workers.
        """
        from cenote._loader.dataloader import DataLoader, Feed
        from cenote._loader.torch import Style, found

        style = Style.of(pixels, dtype, channels_first, memory_format)
        device = None if device is None else found(device)
        return DataLoader(Feed(self, device, style, collate_fn, options))

    def jax(self, device: Any = None) -> Batches:
        """Its batches as JAX arrays, on a device or a sharding. Images are as in `numpy()`.

        Without `jax_enable_x64`, 64-bit integers become 32-bit, and one that does not fit is an
        error. With a sharding over several hosts, each reads its share of a global array.
        """
        from cenote._loader.jax import batches

        return batches(self, device)

    def tensorflow(self, spec: Mapping[str, Any] | None = None) -> Any:
        """Its batches as a `tf.data.Dataset`. Images are as in `numpy()`, and lists are ragged.

        It reads one batch to learn the dtypes and ranks. `spec` sets a column's `tf.TensorSpec`,
        for a function's results, whose shape is otherwise unknown.
        """
        from cenote._loader.tensorflow import dataset

        return dataset(self, by_column("spec", spec))

    def __iter__(self) -> Iterator[Batch]:
        return self._pass(Handover)

    def __len__(self) -> int:
        """Steps in a whole epoch, which is the same on every rank."""
        return self._order().steps

    @property
    def epoch(self) -> int:
        """The epoch of the next batch."""
        return self._current_place().epoch

    @property
    def dropped_rows(self) -> int:
        """Rows that `drop_last` leaves out of each epoch, over all ranks."""
        return self._order().dropped_rows

    @property
    def skipped(self) -> list[tuple[int, str]]:
        """The `_id` and the fault of each row that the latest pass left out as corrupt."""
        return list(self._skipped)

    def stats(self) -> dict[str, float]:
        """What the latest pass has delivered and read, and where its time went."""
        return dict(self._stats)

    def ids(self, epoch: int, step: int) -> NDArray[np.int64]:
        """The `_id`s of this rank's batch at any step, found without reading a sample."""
        return np.array(self._order().ids(count("epoch", epoch), count("step", step)), np.int64)

    def set_epoch(self, epoch: int, step: int | None = None) -> None:
        """Chooses the next pass. The epoch of a loaded state starts at that state's step."""
        frameworks.refuse_second_split(self._rank())
        if frameworks.is_counting_passes():
            return
        if self._has_loaded and (resumed := frameworks.place_under_lightning(self._place)):
            self._place = resumed
            return
        if step is None:
            place = self._current_place()
            step = place.first if epoch == place.epoch else 0
        elif count("step", step) >= len(self):
            raise InvalidInputError(f"there is no step {step}: an epoch has {len(self)}, from 0")
        self._place, self._watch = Place.at(count("epoch", epoch), step), None

    def state_dict(self) -> dict[str, Any]:
        """The next batch, and all that decides its rows. It is JSON, and the same on every rank."""
        if sharing.worker():
            begun = self._worker_pass or WorkerPass(self._place, self._given_before)
            state = self._state(self._order(), begun.start.epoch, begun.start.first)
            return state | {workers.GIVEN: begun.given}
        if self._watch and not self._watch.is_countable:
            raise UnsupportedError(
                "the loader cannot tell how far this DataLoader's workers are; use "
                "loader.dataloader(num_workers=…), or between epochs call set_epoch first"
            )
        place = self._current_place()
        return self._state(self._order(), place.epoch, place.step)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from a saved state, with its seed, shuffle and `drop_last`.

        The world size may differ. Another commit, query or global batch size is refused.
        """
        if workers.GIVEN in state and not sharing.worker():
            raise InvalidInputError("it is one worker's state; load it into its StatefulDataLoader")
        text = json.dumps(dict(state))
        steps = self._build(self._options, state=text).steps
        adopted = {name: state[name] for name in ("seed", "shuffle", "drop_last")}
        self._options, self._orders = replace(self._options, **adopted), {}
        self._resumed = (state["epoch"], text) if 0 < state["step"] == steps - 1 else None
        self._place, self._watch = Place.at(state["epoch"], state["step"]), None
        self._has_loaded = True
        self._worker_pass, self._given_before = None, state.get(workers.GIVEN, 0)

    def provenance(self) -> dict[str, Any]:
        """The dataset, commit, query and seed, as JSON. `cenote.reopen` finds these rows again."""
        state = self._state(self._order(), 0, 0)
        del state["epoch"], state["step"]
        return self._source._provenance() | state

    def __repr__(self) -> str:
        options, place = self._options, self._current_place()
        return (
            f"Loader({len(self._source)} rows, {len(self)} steps of {options.batch_size}, "
            f"shuffle={options.shuffle!r}, seed={options.seed}, "
            f"at epoch {place.epoch}, step {place.step})"
        )

    def __getstate__(self) -> dict[str, Any]:
        workers.note_start()
        # A DataLoader's spawned worker has no process group of its own.
        rank = sharing.distributed() or self._inherited_rank
        native: dict[str, Any] = {"_heap": None, "_cache": None, "_orders": {}}
        is_for_worker = get_spawning_popen() is not None
        place = self._place if is_for_worker else self._current_place()
        return vars(self) | native | {"_inherited_rank": rank, "_place": place, "_watch": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _place=replace(state["_place"]))
        self._forget_process()

    def _forget_process(self) -> None:
        self._process = os.getpid()
        self._heap = _cenote.Heap()
        self._cache = _cenote.RowCache()
        self._orders = {}

    def _rank(self) -> sharing.Share:
        """Asked anew at each use, since a loader may be made before its process group."""
        if self._process != os.getpid():
            self._forget_process()
        alone = sharing.Share(0, 1)
        return self._given_rank or sharing.distributed() or self._inherited_rank or alone

    def _build(
        self,
        options: Options,
        rank: sharing.Share | None = None,
        lender: Callable[[int], NDArray[Any]] | None = None,
        state: str | None = None,
        cache: _cenote.RowCache | None = None,
        stride: tuple[int, int] = (0, 1),
        functions: list[Any] | None = None,
    ) -> _cenote.Loader:
        current = self._rank()
        settings = options.native(rank or current, stride, functions, self._kind_of)
        return _cenote.Loader(self._source._rows(), settings, lender or self._heap, state, cache)

    def _kind_of(self, column: str) -> str:
        return self._source.schema[column].kind if column in self._source.columns else ""

    def _order(self) -> _cenote.Loader:
        """A loader of no columns. It holds no function, which would hide it from the collector."""
        rank = self._rank()
        if rank not in self._orders:
            bare = replace(self._options, columns=[], transforms={}, follow={}, decode={})
            self._orders[rank] = self._build(
                replace(bare, rows=RowOptions(), collate={}, pixel_range=()),
                state=self._resumed[1] if self._resumed else None,
            )
        return self._orders[rank]

    @staticmethod
    def _state(order: _cenote.Loader, epoch: int, step: int) -> dict[str, Any]:
        return dict(json.loads(order.state(epoch, step)))

    def _pass(self, make_handover: Callable[[], Handover]) -> Iterator[Batch]:
        worker = sharing.worker()
        if worker is None:
            return self._counted(partial(reading.read, self, make_handover))
        # Not at the first batch, since a StatefulDataLoader asks for the state before that.
        begun = self._worker_pass = WorkerPass(self._place, self._given_before)
        # A persistent worker never hears of `set_epoch`.
        self._place, self._given_before = begun.start.following(), 0
        steps = workers.part(range(begun.start.first, len(self)), worker, self._options.shuffle)

        def batches() -> Iterator[Batch]:
            self._skipped = []
            for batch, skipped, _ in reading.read(
                self, make_handover, begun.start.epoch, steps[begun.given :]
            ):
                begun.given += 1
                self._note(skipped)
                yield batch

        return batches()

    def _counted(self, read: Callable[[int, range], Iterator[Delivery]]) -> Iterator[Batch]:
        """The next pass. It begins at its first batch, as Lightning sets the epoch after `iter`."""
        steps = len(self)
        place = self._place = self._current_place().next_pass()
        self._watch, self._skipped, self._stats = None, [], {}
        for batch, skipped, stats in read(place.epoch, range(place.first, steps)):
            place.delivered(steps)
            if place is self._place:
                self._stats = stats
                if skipped:
                    self._note(skipped)
            yield batch

    def _current_place(self) -> Place:
        return self._watch.place(len(self)) if self._watch else self._place

    def _lend(self, iterator: dict[str, Any], is_countable: bool, saved: Place | None) -> None:
        """Begins a pass that a plain DataLoader's workers make with copies of this loader."""
        if self._watch is None or self._watch.iterator is not iterator:
            self._place = saved or self._current_place().next_pass()
            is_in_order = not self._options.shuffle.startswith("blocks")
            self._watch = Watch(self._place, iterator, is_countable and is_in_order)

    def _note(self, skipped: list[tuple[int, str]]) -> None:
        named = skipped[: max(0, NAMED_SKIPS - len(self._skipped))]
        self._skipped += skipped
        warn_all(f"skipped {fault}" for _, fault in named)
