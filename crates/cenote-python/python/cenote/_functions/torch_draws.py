"""Leads PyTorch's draws and seeds, within a function that the loader calls, to its generator."""

from functools import wraps
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from cenote._functions.generators import routed, this_thread

_FUNCTIONS = """bernoulli binomial multinomial normal poisson rand rand_like randint randint_like
    randn randn_like randperm _sample_dirichlet _standard_gamma"""
_METHODS = """bernoulli bernoulli_ cauchy_ exponential_ geometric_ log_normal_ multinomial normal_
    random_ uniform_"""
_DRAWING = {getattr(torch, name) for name in _FUNCTIONS.split()} | {
    getattr(torch.Tensor, name) for name in _METHODS.split()
}


class TorchDraws(TorchFunctionMode):  # type: ignore[misc]
    """A mode holds for one thread."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), named: dict[str, Any] | None = None
    ) -> Any:
        named = named or {}
        if function in _DRAWING and named.get("generator") is None and this_thread.generators:
            device = named.get("device") or getattr(args[0] if args else None, "device", "cpu")
            if torch.device(device).type == "cpu":
                named = named | {"generator": this_thread.generators.torch}
        return function(*args, **named)


def _route(name: str, method: str) -> None:
    """No mode sees the functions that seed."""
    usual = getattr(torch, name)

    @wraps(usual)
    def by_thread(*args: Any, **named: Any) -> Any:
        return routed(usual, "torch", method, *args, *named.values())

    setattr(torch, name, by_thread)
    setattr(torch.random, name, by_thread)


_route("manual_seed", "manual_seed")
_route("seed", "seed")
_route("initial_seed", "initial_seed")
_route("get_rng_state", "get_state")
_route("set_rng_state", "set_state")
