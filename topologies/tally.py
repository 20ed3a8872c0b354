"""What the link engine measures: the traffic that it delivers, and how late it is."""

import math
import time
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from .network import Network

TOLERANCE = 0.005  # seconds; anything later than this counts as late
_STEPS = 20_000  # of the lateness histogram, in a second
_SOURCE_ADDRESS, _TYPE_OF_SERVICE = slice(26, 30), 15


@dataclass(frozen=True)
class Window:
    """Events and traces count from its start, and delivered traffic is counted over it."""

    start: float
    duration: float = math.inf
    bins: int = 1


class Tally:
    def __init__(self, network: Network, window: Window) -> None:
        self.window, self.since = window, time.monotonic()
        self.delivered = {name: [0] * window.bins for name, endpoint in network.endpoints.items() if endpoint.slice}
        self._bins_of = {network.endpoints[name].address.packed: bins for name, bins in self.delivered.items()}
        self.unmarked = self.spilled = 0
        self.lateness = [0] * (_STEPS // 10)
        self.latest = self.stalled = 0.0
        self.dropped: dict[str, dict[str, int]] = {}
        self.waits: dict[str, dict[str, float]] = {}

    def time(self, now: float, dues: Sequence[float]) -> None:
        """Frames well within the tolerance count as being as late as the earliest due, which saves looking at each."""
        worst = now - min(dues)
        self.latest = max(self.latest, worst)
        if worst < TOLERANCE / 5:
            self.lateness[max(int(worst * _STEPS), 0)] += len(dues)
            return
        for due in dues:
            self.lateness[0 if due > now else int((now - due) * _STEPS) if now - due < 0.099 else -1] += 1

    def stall(self, seconds: float) -> None:
        self.stalled += seconds - TOLERANCE
        self.latest = max(self.latest, seconds)

    def count(self, dues: Sequence[float], frames: Sequence[bytes]) -> None:
        window, bins_of = self.window, self._bins_of.get
        start, count, scale = window.start, window.bins, window.bins / window.duration
        for due, frame in zip(dues, frames, strict=True):
            if (
                due >= start
                and (at := int((due - start) * scale)) < count
                and (bins := bins_of(frame[_SOURCE_ADDRESS]))
            ):
                bins[at] += len(frame)
                if frame[_TYPE_OF_SERVICE] < 4:
                    self.unmarked += len(frame)


@dataclass(frozen=True)
class EngineReport:
    real_time: bool
    frames: int  # counted at each hop
    late_frames: int
    spilled: int  # frames that the host dropped for want of time, which no link was meant to
    lateness_p50: float
    lateness_p99: float
    lateness_max: float
    stalled_share: float  # of the time, in which a new frame would have waited longer than TOLERANCE
    delivered: dict[str, list[int]]  # bytes, by their sender and by bin
    unmarked: int  # of those bytes
    dropped: dict[str, dict[str, int]]  # frames, by channel and cause
    waits: dict[str, dict[str, float]]  # mean seconds in a queue, by channel and slice


def _add(rows: Sequence[Sequence[int]]) -> list[int]:
    return [sum(column) for column in zip(*rows, strict=True)]


def report_on(tallies: Sequence[Tally], real_time: bool, spilled_elsewhere: int) -> EngineReport:
    totals, latest = list(accumulate(_add([tally.lateness for tally in tallies]))), max(t.latest for t in tallies)
    p50, p99 = (min((bisect_left(totals, share * totals[-1]) + 1) / _STEPS, latest) for share in (0.5, 0.99))
    return EngineReport(
        real_time=real_time,
        frames=totals[-1],
        late_frames=totals[-1] - totals[round(TOLERANCE * _STEPS) - 1],
        spilled=spilled_elsewhere + sum(tally.spilled for tally in tallies),
        lateness_p50=p50,
        lateness_p99=p99,
        lateness_max=latest,
        stalled_share=max(tally.stalled / (time.monotonic() - tally.since) for tally in tallies),
        delivered={name: _add([tally.delivered[name] for tally in tallies]) for name in tallies[0].delivered},
        unmarked=sum(tally.unmarked for tally in tallies),
        dropped={
            name: {cause: sum(tally.dropped[name][cause] for tally in tallies) for cause in causes}
            for name, causes in tallies[0].dropped.items()
        },
        waits={name: waits for tally in tallies for name, waits in tally.waits.items() if waits},
    )
