"""JPEG bytes to uint8 batches, with or without a random-resized-crop and a flip.

turbo        simplejpeg (libjpeg-turbo, exact DCT) straight into the batch; OpenCV's bilinear
             resize, which does not antialias
torchvision  torchvision.io.decode_jpeg; an antialiased bilinear resize
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, SupportsInt

import cv2
import numpy as np
import simplejpeg
import torch
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Jpeg = bytes | memoryview
Batch = tuple[torch.Tensor, Any]

CROP_SIDE = 224
NOISE_SIDE = 250


def crop_box(height: int, width: int) -> tuple[int, int, int, int]:
    """RandomResizedCrop's default distribution, as (top, left, height, width)."""
    for _ in range(10):
        area = height * width * random.uniform(0.08, 1)
        ratio = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        h, w = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < h <= height and 0 < w <= width:
            return random.randint(0, height - h), random.randint(0, width - w), h, w
    side = min(height, width)
    return (height - side) // 2, (width - side) // 2, side, side


def crop_and_flip(pixels: Pixels, out: Pixels | None = None) -> Pixels:
    y, x, h, w = crop_box(*pixels.shape[:2])
    size = (CROP_SIDE, CROP_SIDE)
    result: Pixels = cv2.resize(
        pixels[y : y + h, x : x + w], size, out, interpolation=cv2.INTER_LINEAR
    )
    if random.random() < 0.5:
        cv2.flip(result, 1, result)
    return result


def with_turbo(data: Jpeg, crop: bool, out: Pixels) -> None:
    if crop:
        crop_and_flip(simplejpeg.decode_jpeg(data, fastdct=False, fastupsample=False), out)
    else:
        simplejpeg.decode_jpeg(data, fastdct=False, fastupsample=False, buffer=out)


def with_torchvision(data: Jpeg, crop: bool, out: Pixels) -> None:
    from torchvision.io import decode_jpeg
    from torchvision.transforms.v2.functional import resized_crop

    image = decode_jpeg(torch.frombuffer(data, dtype=torch.uint8))
    if crop:
        box = crop_box(*image.shape[1:])
        image = resized_crop(image, *box, [CROP_SIDE, CROP_SIDE], antialias=True)
        if random.random() < 0.5:
            image = image.flip(-1)
    out[:] = image.permute(1, 2, 0).numpy()


DECODERS = {"turbo": with_turbo, "torchvision": with_torchvision}


def empty_batch(rows: int, side: int) -> torch.Tensor:
    """In a DataLoader worker the batch is made in shared memory, as default_collate makes it."""
    shape = (rows, side, side, 3)
    if torch.utils.data.get_worker_info() is None:
        return torch.from_numpy(np.empty(shape, np.uint8))
    storage = torch.UntypedStorage._new_shared(math.prod(shape))
    return torch.empty(0, dtype=torch.uint8).set_(storage).view(shape)


@dataclass(frozen=True)
class Collate:
    """Turns (JPEG, label) pairs into an NHWC batch and its labels."""

    decoder: str
    crop: bool

    @property
    def side(self) -> int:
        return CROP_SIDE if self.crop else NOISE_SIDE

    def __call__(self, samples: Sequence[tuple[Jpeg, SupportsInt]]) -> Batch:
        batch = empty_batch(len(samples), self.side)
        for out, (data, _) in zip(batch.numpy(), samples, strict=True):
            DECODERS[self.decoder](data, self.crop, out)
        return batch, torch.tensor([int(label) for _, label in samples])
