"""Where a loader is in its epochs."""

from dataclasses import dataclass


@dataclass
class Place:
    """A pass keeps the one that it began with, so a stale pass cannot move its loader."""

    #: The epoch of the next batch.
    epoch: int
    #: The step that the pass starts at.
    first: int
    #: The step of the next batch.
    step: int

    @classmethod
    def at(cls, epoch: int, step: int = 0) -> "Place":
        """Before a pass from that step."""
        return cls(epoch, step, step)

    def following(self) -> "Place":
        """The start of the next epoch."""
        return self.at((self.epoch + 1) % 2**64)

    def next_pass(self) -> "Place":
        """A pass that stopped early ends its epoch, unless it was a look at one batch."""
        return self.following() if self.step > self.first + 1 else self.at(self.epoch, self.first)

    def delivered(self, steps: int) -> None:
        """Counts a batch of an epoch that has so many."""
        self.step += 1
        if self.step == steps:
            self.epoch, self.first, self.step = (self.epoch + 1) % 2**64, 0, 0
