"""Batches as JAX arrays."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from numpy.typing import NDArray

from cenote import _cenote
from cenote._cenote import map_buffers
from cenote._errors import InvalidInputError
from cenote._loader.batches import Batches
from cenote._loader.handover import Batch, Handover
from cenote._loader.sharing import Share

if TYPE_CHECKING:
    from cenote._loader.core import Loader


def batches(loader: Loader, device: Any) -> Batches:
    """`Loader.jax`."""
    if not isinstance(device, jax.sharding.Sharding) or device.is_fully_addressable:
        return Batches(loader, partial(ToJax, device))
    hosts = Share(jax.process_index(), jax.process_count())
    loader._inherited_rank = hosts
    options = loader._options
    if loader._rank() != hosts:
        raise InvalidInputError(
            "with a sharding over several hosts, the rank and world_size are JAX's process index "
            "and count; leave them out"
        )
    if len(loader._source) % hosts.among and not (options.drop_last or options.is_padded):
        raise InvalidInputError(
            f"{len(loader._source)} rows give the {hosts.among} hosts last batches of different "
            'sizes, which make no global array; give last_batch="pad" or "drop"'
        )
    return Batches(loader, partial(ToHosts, device))


class ToJax(Handover):
    """On the CPU an array has the decoder's own memory. `device_put` copies without waiting."""

    def __init__(self, device: Any) -> None:
        self._device = device or jax.config.jax_default_device or jax.local_devices()[0]
        if isinstance(self._device, str):
            self._device = jax.local_devices(backend=self._device)[0]
        self._host = jax.local_devices(backend="cpu")[0] if _has_cpu_backend() else None
        self.sends_early = self._device != self._host

    def send(self, batch: Batch) -> Batch:
        sent, ids = {}, batch["_id"].numpy()
        for name, column in batch.items():
            if isinstance(column, list):
                rows = zip(ids[:, None], column, strict=True)
                sent[name] = [map_buffers(partial(self._put, name, row), own) for row, own in rows]
            else:
                sent[name] = self._put_column(name, ids, column)
        return sent

    def _put_column(self, name: str, ids: NDArray[Any], buffer: _cenote.Buffer) -> Any:
        return self._put(name, ids, buffer)

    def _put(self, name: str, ids: NDArray[Any], buffer: _cenote.Buffer) -> Any:
        array = buffer.numpy()
        dtype = jax.dtypes.canonicalize_dtype(array.dtype)
        if dtype != array.dtype:
            return jax.device_put(_narrowed(name, ids, array, dtype), self._device)
        if self._host is None:
            return jax.device_put(array.view(jax.numpy.dtype(buffer.dtype)), self._device)
        return jax.device_put(jax.dlpack.from_dlpack(buffer), self._device)


class ToHosts(ToJax):
    """Each stacked column is this host's part of a global array. Lists stay on this host."""

    def __init__(self, sharding: Any) -> None:
        super().__init__(None)
        self._sharding = sharding

    def _put_column(self, name: str, ids: NDArray[Any], buffer: _cenote.Buffer) -> Any:
        array = buffer.numpy()
        dtype = jax.dtypes.canonicalize_dtype(array.dtype)
        if dtype != array.dtype:
            array = _narrowed(name, ids, array, dtype)
        else:
            array = array.view(jax.numpy.dtype(buffer.dtype))
        whole = jax.make_array_from_process_local_data(self._sharding, array)
        if whole.shape[0] != len(array) * jax.process_count():
            raise InvalidInputError(
                "each host reads different rows, so the sharding must split the first axis over "
                'all hosts, as PartitionSpec("data") does'
            )
        return whole


def _narrowed(name: str, ids: NDArray[Any], array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """64-bit numbers in 32 bits, where JAX itself would let them wrap or overflow."""
    with np.errstate(over="ignore"):
        narrow = array.astype(dtype)
    lost = np.isinf(narrow) & np.isfinite(array) if dtype.kind == "f" else narrow != array
    if not lost.any():
        return narrow
    row = ids[np.argmax(lost) * len(ids) // lost.size]
    raise InvalidInputError(
        f"row {row}: column {name!r}: {array[lost][0]} does not fit JAX's {dtype}; call "
        'jax.config.update("jax_enable_x64", True), or leave the column out'
    )


def _has_cpu_backend() -> bool:
    """`JAX_PLATFORMS` may leave it out."""
    platforms = jax.config.jax_platforms
    return not platforms or "cpu" in platforms.split(",")
