"""One exception class for each kind of error."""

import logging
import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cenote._differences import Conflict


class Error(Exception):
    """The base of every exception that Cenote raises.

    Its attributes say where the failure is, and are `None` where that is not known.
    """

    column: str | None = None
    row: int | None = None
    """Counted from 0 in the batch or the result."""
    row_id: int | None = None
    path: str | None = None
    """The file or the stored object."""
    position: tuple[int, int] | None = None
    """The line and the character in the query, counted from 1."""


class NotFoundError(Error, LookupError):
    """A dataset, column, row, branch, tag, commit or file does not exist."""


class InvalidInputError(Error, ValueError):
    """The request or its data is wrong, and will be wrong again."""


class ConflictError(Error):
    """Another writer changed the same thing. Nothing was committed."""

    conflicts: Sequence["Conflict"] = ()
    """What both sides changed, if a merge or a revert raised it. They are not pickled."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args


class CorruptError(Error):
    """Stored bytes are damaged or missing."""


class UnsupportedError(Error):
    """This build, or this store, cannot do that."""


class UnavailableError(Error, OSError):
    """The store failed, is full or refused access. Nothing was committed."""


class OutcomeUnknownError(Error):
    """A commit was sent and never answered. The log tells whether it landed."""


class InternalError(Error):
    """A fault in Cenote itself."""


class DataWarning(UserWarning):
    """A query, an import or an export did something that may not be what was meant."""


def warn_all(messages: Iterable[str]) -> None:
    """Warns at the caller's line outside this package."""
    for message in messages:
        frame: FrameType | None = sys._getframe()
        level = 1
        while frame and frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
            frame, level = frame.f_back, level + 1
        warnings.warn(message, DataWarning, stacklevel=level)


# Tracebacks show the names that a program catches.
for _class in (Error, *Error.__subclasses__()):
    _class.__module__ = "cenote"

# Events show only in a program that has set logging up.
logging.getLogger("cenote").addHandler(logging.NullHandler())
