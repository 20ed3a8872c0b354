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


def _source(function: Any) -> object:
    code = getattr(function, "__code__", None)
    return (Path(code.co_filename).resolve(), code.co_qualname) if code else type(function).__qualname__


def _adds(registry: MutableMapping[str, Any], name: str) -> Callable[[T], T]:
    if not isinstance(name, str):
        raise TypeError('give the decorator a name, as in @routing_policy("widest")')

    def add(function: T) -> T:
        # A plugin may be loaded again, as a cluster's worker does for each run.
        if _source(registry.get(name, function)) != _source(function):
            raise ValueError(f"the name {name!r} is already taken")
        registry[name] = function
        return function

    return add


def routing_policy(name: str) -> Callable[[Policy], Policy]:
    """Decorates `policy(graph, source, target, slice)`, which returns the switches of a path."""
    return _adds(POLICIES, name)


def cell_scheduler(name: str) -> Callable[[Scheduler], Scheduler]:
    """Decorates `score(device)`. In each slot, the devices of a slice are served from the highest score down."""
    return _adds(SCHEDULERS, name)


def load_plugins(paths: Iterable[Path]) -> None:
    for path in paths:
        run_file(path)
