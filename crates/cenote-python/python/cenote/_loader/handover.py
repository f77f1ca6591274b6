"""How decoded buffers become a framework's tensors."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from cenote import _cenote
from cenote._buffers import to_numpy
from cenote._cenote import map_buffers

Batch = dict[str, Any]
#: A batch, the `_id` and the fault of each row left out of it, and the statistics so far.
Delivery = tuple[Batch, list[tuple[int, str]], dict[str, float]]


class Handover:
    """Serves one pass. This one gives NumPy arrays."""

    #: Whether a batch that is ready is sent while the caller still has the one before.
    sends_early = False
    #: Whether a column that cannot be stacked is an error, whatever the loader's own setting.
    is_strict = False
    #: Whether a last batch that cannot be spread over all ranks is an error.
    needs_rows = False

    def lender(self) -> Callable[[int], NDArray[Any]] | None:
        """What gives the bytes to decode into, unless ordinary memory will do."""
        return None

    def begin(self, loader: _cenote.Loader) -> None:
        """Comes before the first batch."""

    def send(self, batch: Batch) -> Batch:
        """Takes the buffers over, and starts any copy to a device."""
        return {name: map_buffers(to_numpy, column) for name, column in batch.items()}

    def receive(self, batch: Batch) -> Batch:
        """Makes what was sent ready for use."""
        return batch
