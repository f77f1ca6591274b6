"""Which framework is asking. They wrap a loader in ways that they do not tell it of."""

import inspect
from typing import Any


def caller(package: str, *methods: str) -> dict[str, Any]:
    """The variables of the innermost call that is under way of any of these methods, if one is.

    `package` is a part of their module's name.
    """
    frame = inspect.currentframe()
    while frame:
        if frame.f_code.co_qualname in methods and package in frame.f_globals.get("__name__", ""):
            return frame.f_locals
        frame = frame.f_back
    return {}
