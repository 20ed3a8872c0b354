"""The interface for plugins: files that add routing policies and cell schedulers."""

from collections.abc import Callable, Iterable, MutableMapping
from pathlib import Path
from typing import Any, TypeVar

from ..common.user_code import run_file
from ..controller.policy.routing_policies import POLICIES, Policy
from ..dataplane.scheduling_policies import SCHEDULERS, Contender, Scheduler
from ..topologies.schema import Slice

__all__ = ["Contender", "Slice", "cell_scheduler", "load_plugins", "routing_policy"]

T = TypeVar("T")


def _definition(function: Any) -> object:
    """Return a value that identifies where a function or a callable object was defined."""
    if code := getattr(function, "__code__", None):
        return Path(code.co_filename).resolve(), code.co_qualname
    return type(function).__qualname__


def _registrar(registry: MutableMapping[str, Any], name: str) -> Callable[[T], T]:
    if not isinstance(name, str):
        raise TypeError('give the decorator a name, as in @routing_policy("widest")')

    def register(function: T) -> T:
        # A plugin may be loaded again, as a cluster's worker does for each run.
        if _definition(registry.get(name, function)) != _definition(function):
            raise ValueError(f"the name {name!r} is already taken")
        registry[name] = function
        return function

    return register


def routing_policy(name: str) -> Callable[[Policy], Policy]:
    """Return a decorator that registers `policy(graph, source, target, slice)`, which returns a path's switches."""
    return _registrar(POLICIES, name)


def cell_scheduler(name: str) -> Callable[[Scheduler], Scheduler]:
    """Return a decorator that registers `score(ue)`. Each slot serves a slice's UEs, highest score first."""
    return _registrar(SCHEDULERS, name)


def load_plugins(paths: Iterable[Path]) -> None:
    """Run each plugin file, so that it registers its policies and schedulers."""
    for path in paths:
        run_file(path)
