"""The MAC scheduling policies, which decide which of a slice's UEs is served first in a slot."""

from collections.abc import Callable
from typing import Protocol


class Contender(Protocol):
    """A UE that has data to send or to receive in this slot."""

    name: str
    rate: float  # The bit/s that it would get alone in the cell, as its channel is now.
    average: float  # The bit/s that it has had over about the last 100 ms.
    backlog: int  # The bytes in its buffer.
    waited: float  # The seconds since its oldest frame came.


# A policy scores a UE. The UE with the highest score takes the PRBs that it needs, and then the next does.
Scheduler = Callable[[Contender], float]


def _proportional_fair(ue: Contender) -> float:
    return ue.rate / (ue.average + 1)


def _equal_rate(ue: Contender) -> float:
    return -ue.average


def _max_cqi(ue: Contender) -> float:
    return ue.rate + ue.waited  # The wait only settles ties.


SCHEDULERS: dict[str, Scheduler] = {
    "proportional-fair": _proportional_fair,
    "equal-rate": _equal_rate,
    "max-cqi": _max_cqi,
}
BUILT_IN = frozenset(SCHEDULERS)
