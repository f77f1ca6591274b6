"""What all transforms share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from enum import Enum
from typing import Any, ClassVar, Literal

import numpy as np

_Step = str | Callable[[Any, int, int], Any]
Size = int | Sequence[int]
Range = float | Sequence[float]
Fill = int | Sequence[int]
# The enums are torchvision's and Pillow's.
Interpolation = Literal["nearest", "bilinear", "bicubic"] | Enum


class Transform(ABC):
    """The base of the classes here. A loader checks their settings when it is made."""

    @abstractmethod
    def _step(self) -> _Step:
        """It as the native loader takes it."""


@dataclass(frozen=True)
class Named(Transform):
    """A step whose fields are the options of its text form."""

    _name: ClassVar[str]

    def _step(self) -> _Step:
        options = {field.name: getattr(self, field.name) for field in fields(self)}
        given = [f"{name}={as_text(value)}" for name, value in options.items() if value is not None]
        return ":".join([self._name, *given])


def as_text(value: Any) -> str:
    """An option's value, as the native loader parses it."""
    if isinstance(value, Enum):
        value = value.name.replace("_", "-")
    return "/".join(str(item).lower() for item in np.ravel(np.array(value, object)))
