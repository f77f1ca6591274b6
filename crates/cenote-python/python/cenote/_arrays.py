"""Other libraries' arrays as NumPy's."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cenote._errors import InvalidInputError


def is_array(value: object) -> bool:
    """Whether NumPy can take its elements as they are."""
    return any(hasattr(value, name) for name in ("__array__", "__array_interface__", "__dlpack__"))


def as_array(value: Any) -> NDArray[Any]:
    """A plain array in this machine's byte order, with `bfloat16` widened to `float32`."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        value = (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    elif isinstance(value, np.ma.MaskedArray) and value.mask.any():
        raise InvalidInputError("an array cannot have masked elements; fill them first")
    elif not is_array(value):
        raise InvalidInputError(f"{type(value).__name__} is not an array or a number")
    elif not hasattr(value, "__array__") and hasattr(value, "__dlpack__"):
        value = np.from_dlpack(value)
    array = np.asarray(value)
    if array.dtype.kind == "V" and array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def as_ids(ids: Any) -> tuple[NDArray[np.uint64], bool]:
    """Row ids as an array, and whether they were given as a single one."""
    array = as_array(ids) if is_array(ids) else np.asarray(_listed(ids))
    if array.size and (array.dtype.kind not in "iu" or array.ndim > 1 or array.min() < 0):
        raise InvalidInputError(
            f"an _id is a whole number from 0, and these are {array.dtype} of shape {array.shape}"
            + (" with a negative one" if array.dtype.kind == "i" and array.ndim < 2 else "")
        )
    return array.reshape(-1).astype(np.uint64), array.ndim == 0


def _listed(ids: Any) -> Any:
    if isinstance(ids, range):
        return np.arange(ids.start, ids.stop, ids.step)
    return list(ids) if hasattr(ids, "__iter__") else ids
