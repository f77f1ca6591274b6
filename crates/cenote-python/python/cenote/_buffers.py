"""The native loader's buffers as NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cenote._cenote import Buffer


def to_numpy(buffer: Buffer) -> NDArray[Any]:
    """The same memory. NumPy has no bfloat16, so that is copied to float32, which is exact."""
    array = buffer.numpy()
    if buffer.dtype != "bfloat16":
        return array
    wide = array.astype(np.uint32)
    wide <<= 16
    return wide.view(np.float32)
