"""The MAC scheduling policies, which decide which of a slice's UEs is served first in a slot."""

from collections.abc import Callable


class Contender:
    """A UE that has data to send or to receive in this slot."""

    def __init__(self, name: str, rate: float) -> None:
        self.name = name
        self.rate = rate  # The bit/s that it would get alone in the cell, as its channel is now.
        self.average = 0.0  # The bit/s that it has had over about the last 100 ms.
        self.backlog = 0  # The bytes in its buffer.
        self.waited = 0.0  # The seconds since its oldest frame came.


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
