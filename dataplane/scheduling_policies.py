"""Cell schedulers: which of a slice's devices is served first in a slot."""

from collections.abc import Callable
from typing import Protocol


class Contender(Protocol):
    """A device with something to send in this slot, or to be sent."""

    name: str
    rate: float  # bits a second that it would get alone, as its channel is now
    average: float  # bits a second that it has had, over about the last 100 ms
    backlog: int  # bytes
    waited: float  # seconds since its oldest frame came


Scheduler = Callable[[Contender], float]  # the highest score takes the resource blocks it needs, then the next


def _proportional_fair(device: Contender) -> float:
    return device.rate / (device.average + 1)


def _equal_rate(device: Contender) -> float:
    return -device.average


def _max_cqi(device: Contender) -> float:
    return device.rate + device.waited  # the wait only settles ties


SCHEDULERS: dict[str, Scheduler] = {
    "proportional-fair": _proportional_fair,
    "equal-rate": _equal_rate,
    "max-cqi": _max_cqi,
}
BUILT_IN = frozenset(SCHEDULERS)
