"""The channels' rules of sharing, for a fluid. Tests hold both functions to the versions that carry packets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from ...dataplane.constants import FULL_FRAME, SLOT
from ...dataplane.mac_scheduler import AVERAGING_TIME
from ...dataplane.scheduling_policies import Scheduler

Want = tuple[int, float, float]  # priority, guarantee and demand, the last two as shares of the channel
_TRIAL_SLOTS = 1500
# A device that is served only when better ones are idle weighs this much less. Past the second, rounding would show.
_STARVED, _LIGHTEST = 1e-3, 1e-7


def share_out(wants: Sequence[Want]) -> list[float]:
    """For slices in order of priority: guarantees first, then the rest by priority, and equally among equals."""
    left, given = 1.0, []
    for _, guarantee, demand in wants:
        given.append(part := min(guarantee, demand, left))
        left -= part
    for _, group in groupby(range(len(wants)), lambda index: wants[index][0]):
        equals = sorted(group, key=lambda index: wants[index][2] - given[index])
        for served, index in enumerate(equals):
            part = min(wants[index][2] - given[index], left / (len(equals) - served))
            given[index] += part
            left -= part
    return given


@dataclass
class _Contender:
    name: str
    rate: float
    average: float = 0
    backlog: int = 32 * FULL_FRAME
    waited: float = 0
    slots: int = 0


@lru_cache(maxsize=256)
def airtime_weights(score: Scheduler, devices: tuple[tuple[str, float], ...]) -> dict[str, float]:
    """How a scheduler divides the slots among busy devices of these names and rates, found by letting it."""
    rivals, scale = [_Contender(*device) for device in devices], 1.0
    weights: dict[str, float] = {}
    step = max(_STARVED, _LIGHTEST ** (1 / len(rivals)))
    while len(rivals) > 1:
        for _ in range(_TRIAL_SLOTS):
            winner = max(rivals, key=score)
            winner.average, winner.waited, winner.slots = (
                winner.average + winner.rate * SLOT / AVERAGING_TIME,
                0,
                winner.slots + 1,
            )
            for rival in rivals:
                rival.average *= 1 - SLOT / AVERAGING_TIME
                rival.waited += SLOT
        most = max(rival.slots for rival in rivals)
        weights |= {rival.name: scale * rival.slots / most for rival in rivals}
        rivals, scale = [rival for rival in rivals if not rival.slots], scale * step
    return weights | {rival.name: scale for rival in rivals}


def favours_newcomers(score: Scheduler, rate: float) -> bool:
    """Whether a device that has had nothing lately goes before one that has been busy."""
    return score(_Contender("", rate)) > score(_Contender("", rate, average=rate / 4, waited=AVERAGING_TIME / 2))
