"""Batches as a `tf.data.Dataset`."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from cenote import _cenote
from cenote._errors import InvalidInputError, UnsupportedError
from cenote._loader.handover import Batch, Handover
from cenote._loader.settings import Options
from cenote._loader.sharing import Share
from cenote._loader.steps import functions_by_output

if TYPE_CHECKING:
    from cenote._loader.core import Loader


def dataset(loader: Loader, given: dict[str, Any]) -> Any:
    """`Loader.tensorflow`."""
    spec = _spec(loader)
    if unknown := given.keys() - spec.keys():
        raise InvalidInputError(f"spec names {min(unknown)!r}, and a batch has {list(spec)}")
    spec |= given
    schema = loader._source.schema
    as_json = {name for name in spec if name in schema and schema[name].kind == "json"}
    handover = partial(ToTensorFlow, spec, as_json - _mapped(loader._options))
    batches = _generated(lambda: loader._pass(handover), spec)
    if loader._place.first == 0:
        batches = batches.apply(tf.data.experimental.assert_cardinality(len(loader)))
    options = tf.data.Options()
    # The loader prefetches by itself, and its state counts the batches that have left it.
    options.experimental_optimization.inject_prefetch = False
    options.experimental_optimization.map_parallelization = False
    return batches.with_options(options)


def _generated(generate: Callable[[], Iterator[Batch]], spec: dict[str, Any]) -> Any:
    """`from_generator` would copy bfloat16, so that travels as its bits."""
    bits = {
        name: tf.TensorSpec(own.shape, tf.uint16)
        for name, own in spec.items()
        if isinstance(own, tf.TensorSpec) and own.dtype == tf.bfloat16
    }

    def cast(dtype: Any, batch: Batch) -> Batch:
        return batch | {name: tf.bitcast(batch[name], dtype) for name in bits}

    batches = tf.data.Dataset.from_generator(
        lambda: (cast(tf.uint16, batch) for batch in generate()), output_signature=spec | bits
    )
    return batches.map(partial(cast, tf.bfloat16)) if bits else batches


def _mapped(options: Options) -> set[str]:
    """The columns whose form is up to the user's functions."""
    return set(dict(functions_by_output(options.transforms)))


def _first_batch(loader: Loader, options: Options, rank: Share) -> Batch:
    epoch = loader._build(options, rank).epoch(0, 0)
    taken = epoch.next(True)
    epoch.close()
    assert taken
    return taken[0]


def _spec(loader: Loader) -> dict[str, Any]:
    """Dtypes and ranks come from a real batch, and lengths that never vary from an empty one."""
    options = replace(loader._options, drop_last=False, last_batch=None, strict=True, memory="0")
    real = _first_batch(loader, options, Share(0, 1))
    samples = {name: _sample(name, column) for name, column in real.items()}
    ragged = {name for name, own in samples.items() if own and isinstance(real[name], list)}
    free = _mapped(options) | {name for name, own in options.collate.items() if callable(own)}
    free |= set(real) if options.rows.transform else set()

    # The rank after the last row gets no rows, and its arrays have 0 for each length that varies.
    rows = len(loader._source)
    named = {name: own for name, own in options.collate.items() if not callable(own)}
    padded = dict.fromkeys(ragged, "pad")
    options = replace(options, batch_size=1, shuffle="none", collate={**named, **padded})
    empty = _first_batch(loader, options, Share(rows, rows + 1))

    spec = {}
    for name, sample in samples.items():
        if sample is None:
            spec[name] = tf.TensorSpec([None], tf.string)
            continue
        axes = sample.shape if name in ragged else sample.shape[1:]
        fixed = () if name in free else getattr(empty.get(name), "shape", ())[1:]
        if name.endswith(".shapes") and name not in loader._source.schema:
            fixed = axes
        fixed = fixed if len(fixed) == len(axes) else [0] * len(axes)
        shape = [
            None,
            *(own if own == length > 0 else None for own, length in zip(axes, fixed, strict=True)),
        ]
        if name in ragged and axes:
            depth = max([1, *(axis for axis, length in enumerate(shape) if length is None)])
            shape[1 : depth + 1] = [None] * depth
            spec[name] = tf.RaggedTensorSpec(shape, sample.dtype, depth)
        else:
            spec[name] = tf.TensorSpec(
                shape if sample.shape or name in ragged else [], sample.dtype
            )
    if loader._options.is_padded:
        spec["_valid"] = tf.TensorSpec([None], tf.bool)
    return spec


def _sample(name: str, column: Any) -> _cenote.Buffer | None:
    """A column's array, or one of those in its list. Text, JSON and bytes have none."""
    if isinstance(column, _cenote.Buffer):
        return column
    first = next((sample for sample in column if sample is not None), None)
    return first if isinstance(first, _cenote.Buffer) else None


class ToTensorFlow(Handover):
    """A stacked column keeps the decoder's own memory, and a list is copied into one tensor."""

    is_strict = True

    def __init__(self, spec: dict[str, Any], as_json: set[str]) -> None:
        self._spec, self._as_json = spec, as_json

    def send(self, batch: Batch) -> Batch:
        ids = batch["_id"].numpy()
        with tf.device("/CPU:0"):
            return {name: self._tensor(name, ids, column) for name, column in batch.items()}

    def _tensor(self, name: str, ids: Any, column: Any) -> Any:
        spec = self._spec[name]
        if isinstance(column, list):
            if name in self._as_json:
                column = [json.dumps(value, ensure_ascii=False) for value in column]
            for row, sample in zip(ids, column, strict=True):
                _check(f"row {row}: column {name!r}", sample, spec)
            return (
                tf.constant(column, tf.string) if spec.dtype == tf.string else _joined(column, spec)
            )
        if not len(ids) and spec.shape.rank:
            # No function has run, so the loader does not know the form of its results.
            return tf.zeros([length or 0 for length in spec.shape], spec.dtype)
        return tf.experimental.dlpack.from_dlpack(column.__dlpack__())


def _check(place: str, sample: Any, spec: Any) -> None:
    if sample is None:
        raise InvalidInputError(
            f"{place}: TensorFlow has no NULL; query the rows where it IS NOT NULL, use COALESCE, "
            'or set its collate to "pad"'
        )
    if isinstance(sample, list):
        raise UnsupportedError(f"{place}: a sequence has no form in TensorFlow; leave it out")
    if isinstance(sample, _cenote.Buffer):
        found = f"{sample.dtype}{list(sample.shape)}"
        fits = sample.dtype == spec.dtype.name and spec.shape[1:].is_compatible_with(sample.shape)
    else:
        found, fits = type(sample).__name__, spec.dtype == tf.string
    if not fits:
        raise InvalidInputError(
            f"{place}: it is {found}, and the first batch's were {spec.dtype.name}{spec.shape[1:]}"
        )


def _joined(samples: list[_cenote.Buffer], spec: Any) -> Any:
    """Arrays of any shapes, as one tensor that is ragged down to the last axis that may vary."""
    depth, dtype = getattr(spec, "ragged_rank", 0), spec.dtype.as_numpy_dtype
    inner = samples[0].shape[depth:] if samples else [n or 0 for n in spec.shape[depth + 1 :]]
    parts = [
        sample.numpy().view(dtype).reshape(math.prod(sample.shape[:depth]), *inner)
        for sample in samples
    ]
    values = np.concatenate(parts) if parts else np.zeros([0, *inner], dtype)
    lengths = [
        np.repeat(
            np.array([sample.shape[axis] for sample in samples], np.int64),
            np.array([math.prod(sample.shape[:axis]) for sample in samples], np.int64),
        )
        for axis in range(depth)
    ]
    return tf.RaggedTensor.from_nested_row_lengths(tf.constant(values), lengths, validate=False)
