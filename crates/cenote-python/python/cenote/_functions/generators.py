"""Gives each call of a function its own generators, in place of the global ones.

Seeding the global generators around a call would not do: other calls and the training loop draw
from them at the same time. So `random`, `numpy.random` and `torch` answer by thread.
"""

import hashlib
import importlib
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, cached_property, partial
from types import ModuleType
from typing import Any

import numpy as np


class Generators:
    """Those of one call. `number` tells apart the functions that get one seed."""

    def __init__(self, seed: int, number: int) -> None:
        self._key = f"{seed} {number}"

    def seed(self, library: str) -> int:
        """Another for each library, since they all use the same algorithm."""
        digest = hashlib.blake2b(f"{self._key} {library}".encode(), digest_size=8).digest()
        return int.from_bytes(digest)

    @cached_property
    def python(self) -> random.Random:
        return random.Random(self.seed("python"))

    @cached_property
    def numpy(self) -> np.random.RandomState:
        return np.random.RandomState(divmod(self.seed("numpy"), 2**32))

    @cached_property
    def torch(self) -> Any:
        return sys.modules["torch"].Generator().manual_seed(self.seed("torch"))


class _Thread(threading.local):
    generators: Generators | None = None


this_thread = _Thread()


@contextmanager
def seeded(seed: int, number: int) -> Iterator[Generators]:
    """Within it, this thread's draws from the global generators follow from the two numbers."""
    _route_modules()
    in_torch: Any = nullcontext()
    if "torch" in sys.modules:
        from cenote._functions.torch_draws import TorchDraws

        in_torch = TorchDraws()
    generators = this_thread.generators = Generators(seed, number)
    try:
        with in_torch:
            yield generators
    finally:
        this_thread.generators = None


def routed(usual: Callable[..., Any], library: str, method: str, *args: Any, **named: Any) -> Any:
    """Calls a method of this thread's generator, if it has one."""
    if this_thread.generators is None:
        return usual(*args, **named)
    return getattr(getattr(this_thread.generators, library), method)(*args, **named)


@cache
def _route_modules() -> None:
    _route(random, random.Random, "python")
    _route(np.random, np.random.RandomState, "numpy")


def _route(module: ModuleType, generator: type, library: str) -> None:
    """Other threads still get the very same functions, which compilers know by their identity."""
    methods = {name for name in module.__all__ if hasattr(generator, name)}

    class Routed(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            usual = super().__getattribute__(name)
            if name in methods and this_thread.generators is not None:
                return partial(routed, usual, library, name)
            return usual

        def __reduce__(self) -> tuple[Any, ...]:
            return importlib.import_module, (self.__name__,)

    module.__class__ = Routed
