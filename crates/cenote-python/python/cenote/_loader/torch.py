"""Batches as PyTorch tensors, on the CPU or a device."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from cenote import _cenote
from cenote._cenote import map_buffers
from cenote._errors import InvalidInputError, UnsupportedError, warn_all
from cenote._loader.handover import Batch, Handover

Pixels = Literal["float", "bytes", "imagenet"] | tuple[Sequence[float], Sequence[float]]

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
#: The types that the CPU's conversion writes. Any other float is cast from `float32`.
CONVERTED = {None: "uint8", torch.float16: "float16", torch.bfloat16: "bfloat16"}


def found(device: Any) -> torch.device:
    """A device that exists."""
    named = torch.device(device)
    if named.type == "cuda" and (named.index or 0) >= torch.cuda.device_count():
        gpus = torch.cuda.device_count()
        raise UnsupportedError(f"there is no device {named}: PyTorch finds {gpus} GPUs")
    return named


def handover(device: Any, style: Style) -> Callable[[], Handover]:
    """What serves each pass to a device, or to the CPU."""
    device = found("cpu" if device is None else device)
    return partial(Streamed if device.type == "cuda" else Direct, device, style)


def _normal(pixels: Pixels) -> list[tuple[float, float]] | None:
    """A mean and a deviation for each channel, or one pair for all."""
    if pixels in ("float", "bytes"):
        return None
    try:
        mean, std = np.asarray(IMAGENET if pixels == "imagenet" else pixels, np.float64)
        is_sound = mean.ndim <= 1 and mean.size and np.isfinite([mean, std]).all() and std.all()
        if is_sound and mean.max() <= 1:
            return list(zip(mean.ravel().tolist(), std.ravel().tolist(), strict=True))
    except (TypeError, ValueError):
        pass
    raise InvalidInputError(
        'pixels is "float", "bytes", "imagenet" or (mean, std) with no std of 0, for pixels from '
        f"0 to 1 (divide levels by 255), not {pixels!r}"
    )


@dataclass(frozen=True)
class Style:
    """The form that images and video are delivered in."""

    dtype: torch.dtype | None
    normal: list[tuple[float, float]] | None
    channels_first: bool
    is_contiguous: bool

    @classmethod
    def of(cls, pixels: Pixels, dtype: Any, channels_first: bool, memory_format: Any) -> Style:
        """From the arguments of `Loader.torch`."""
        dtype = dtype or torch.float32
        if not getattr(dtype, "is_floating_point", False):
            raise InvalidInputError(
                f"dtype is a type of float such as torch.bfloat16, not {dtype!r}"
            )
        if memory_format not in (None, torch.contiguous_format, torch.channels_last):
            raise InvalidInputError(
                f"memory_format is torch.channels_last or None, not {memory_format!r}"
            )
        floats = None if pixels == "bytes" else dtype
        return cls(floats, _normal(pixels), channels_first, memory_format != torch.channels_last)


class Direct(Handover):
    """For the CPU, which computes on the decoder's own memory, and for devices with no streams."""

    needs_rows = True

    def __init__(self, device: torch.device, style: Style) -> None:
        self._device, self._style = device, style
        self._affine = None
        if style.normal and device.type != "cpu":
            # A scale and a shift for each channel, sent once, since sending waits for the device.
            pairs = [(1 / (255 * std), -mean / std) for mean, std in style.normal]
            self._affine = torch.from_numpy(np.array(pairs, np.float32).T.copy()).to(device)
        self._heap = _cenote.Heap()

    def begin(self, loader: _cenote.Loader) -> None:
        self._channel_axes = dict(loader.channel_axes())
        self._columns = set(loader.columns)

    def _uploaded(self, batch: Batch) -> set[str]:
        """Packed sequences want the lengths of a padded column on the CPU."""
        padding = {f"{name}.{part}" for name in batch for part in ("lengths", "shapes")}
        return set(batch) - (padding - self._columns)

    def send(self, batch: Batch) -> Batch:
        uploaded = self._uploaded(batch)
        return {
            name: map_buffers(self._upload if name in uploaded else torch.from_dlpack, column)
            for name, column in batch.items()
        }

    def _upload(self, buffer: _cenote.Buffer) -> torch.Tensor:
        return torch.from_dlpack(buffer).to(self._device)

    def receive(self, batch: Batch) -> Batch:
        wanted = -3 if self._style.channels_first else -1
        for name, axis in self._channel_axes.items():
            if name not in batch:
                continue
            column, shapes = batch[name], f"{name}.shapes"
            # A function may have made something else of an image.
            least = 3 if isinstance(column, list) else 4
            convert = partial(self._converted, name, axis, wanted, least)
            batch[name] = map_buffers(convert, column, torch.Tensor)
            if shapes in batch and shapes not in self._columns and column.dim() >= least:
                axes = list(range(column.dim() - 1))
                moved = axes.pop(axis)
                axes.insert(len(axes) + 1 + wanted, moved)
                batch[shapes] = batch[shapes][:, axes]
        return batch

    def _converted(
        self, name: str, axis: int, wanted: int, least: int, images: torch.Tensor
    ) -> torch.Tensor:
        if images.dim() < least:
            return images
        if axis == -1 and images.shape[-3] in (1, 3) and images.shape[-1] > 4:
            shape = " × ".join(map(str, images.shape[-3:]))
            warn_all([f"column {name!r} is taken as height × width × channels, and is {shape}"])
        self._check_normal(name, images, axis)
        stored = wanted if self._style.is_contiguous else axis
        if images.dtype == torch.uint8 and self._device.type == "cpu":
            return self._on_cpu(images, axis, stored).movedim(stored, wanted)
        if self._style.is_contiguous:
            # Before the scaling, which then writes each float once, in its place.
            images = images.movedim(axis, stored).contiguous()
        if images.dtype == torch.uint8 and self._style.dtype:
            images = self._scaled_on_device(images, stored).to(self._style.dtype)
        return images.movedim(stored, wanted)

    def _check_normal(self, name: str, images: torch.Tensor, axis: int) -> None:
        if not self._style.normal or not images.numel():
            return
        if images.dtype != torch.uint8:
            raise InvalidInputError(
                f"column {name!r} is {images.dtype}, and `pixels` normalises 8-bit images; use the "
                "transform Normalize in its place"
            )
        channels, means = images.shape[axis], len(self._style.normal)
        if means not in (1, channels):
            raise InvalidInputError(f"column {name!r} has {channels} channels, not {means}")

    def _on_cpu(self, images: torch.Tensor, axis: int, stored: int) -> torch.Tensor:
        """In one native pass. PyTorch would fault in new pages for each batch, and its idle threads
        would then spin on the decoders' cores."""
        dtype, normal = self._style.dtype, self._style.normal or [(0.0, 1.0)]
        if (axis, stored) == (-3, -1):
            images, axis = images.movedim(axis, stored).contiguous(), stored
        if dtype is None and axis == stored:
            return images
        name = CONVERTED.get(dtype, "float32")
        buffer = _cenote.convert_pixels(images.numpy(), name, normal, (axis, stored), self._heap)
        return torch.from_dlpack(buffer).to(dtype or torch.uint8)

    def _scaled_on_device(self, images: torch.Tensor, axis: int) -> torch.Tensor:
        rows = images.flatten(-2).float()
        if self._affine is None or not images.numel():
            return rows.div_(255).view(images.shape)
        # A whole row of pixels is the inner loop. Three channels alone would not vectorise.
        affine = self._affine.expand(2, images.shape[axis])
        scale, shift = affine.repeat(1, images.shape[-2]) if axis == -1 else affine[..., None]
        return torch.addcmul(shift, rows, scale, out=rows).view(images.shape)


class Streamed(Direct):
    """Decodes into pinned memory, and copies it on a stream of its own.

    PyTorch's cache of pinned memory reuses none before the copies from it have ended.
    """

    sends_early = True

    def __init__(self, device: torch.device, style: Style) -> None:
        if device.index is None:
            device = torch.device(device.type, torch.cuda.current_device())
        super().__init__(device, style)
        self._stream = _copy_stream(device)

    def lender(self) -> Callable[[int], NDArray[Any]]:
        return partial(_pinned_bytes, self._device)

    def send(self, batch: Batch) -> Batch:
        with torch.cuda.stream(self._stream):
            return super().send(batch)

    def _upload(self, buffer: _cenote.Buffer) -> torch.Tensor:
        if buffer.lender is None:
            host = torch.from_dlpack(buffer).pin_memory()
        else:
            # The cache knows of a copy only if it is from a view of the tensor that it gave.
            elements = buffer.lender.base.view(getattr(torch, buffer.dtype))
            host = elements[: math.prod(buffer.shape)].view(buffer.shape)
        return host.to(self._device, non_blocking=True)

    def receive(self, batch: Batch) -> Batch:
        stream = torch.cuda.current_stream(self._device)
        stream.wait_stream(self._stream)
        for name in self._uploaded(batch):
            map_buffers(lambda tensor: tensor.record_stream(stream), batch[name], torch.Tensor)
        return super().receive(batch)


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all passes, since PyTorch reuses device memory only on the stream that took it."""
    return torch.cuda.Stream(device)


def _pinned_bytes(device: torch.device, size: int) -> NDArray[Any]:
    # A new thread's device is GPU 0, on which every rank would otherwise make a context.
    with torch.cuda.device(device):
        return np.asarray(
            torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True).numpy()
        )
