"""One direction of a cell, as a pipe."""

import math

from ...dataplane.capacity_trace import Trace
from ...dataplane.mac_scheduler import AVERAGING_TIME
from ...topologies.schema import Medium
from .clock import Clock
from .lane import Hop, Sender
from .pipe import NOTHING, Pipe

_TRACE_SPAN = 0.1  # seconds over which a trace is averaged, where rates must be turned into shares


class Radio(Pipe):
    """Each device has a buffer of its own, and the scheduler divides a slice's share among them."""

    fifo = False
    head_starts = False

    def _head_start(self, sender: Sender, hop: Hop, now: float) -> float:
        """Until its average airtime has caught up with the others', whose own decays meanwhile."""
        lane = hop.lane
        if not (self.head_starts and lane.senders and lane.share):
            return 0
        if lane.sharers:
            level = lane.fair_level(lane.share, lane.weight)
        else:
            level = min(lane.steady, lane.share) / lane.steady_weight if lane.steady_weight else 0
        theirs = level * hop.weight * -math.expm1((lane.busy_since - now) / AVERAGING_TIME)
        behind = max(theirs - sender.recent_airtime(now), 0)
        return lane.share * AVERAGING_TIME * math.log1p(behind / lane.share) * self.speed(now)


class TracedRadio(Radio):
    """A second of work is what the trace carries in a second on average."""

    def __init__(self, clock: Clock, name: str, medium: Medium, trace: Trace) -> None:
        super().__init__(clock, name, medium)
        self._trace, self.fastest = trace, trace.peak_rate / trace.mean

    def varies(self, now: float) -> bool:
        return True

    def speed(self, start: float, end: float | None = None) -> float:
        trace, end = self._trace, end or start + _TRACE_SPAN
        return max((trace.bits_by(end) - trace.bits_by(start)) / trace.mean / (end - start), NOTHING)

    def _time_for(self, work: float, now: float) -> float:
        if not self._jobs:
            return math.inf
        trace = self._trace
        delay = trace.time_of(trace.bits_by(now) + work * trace.mean) - now if work < math.inf else math.inf
        by_rate = any(lane.steady or lane.guaranteed or lane.limit < math.inf for lane in self.lanes)
        return min(delay, _TRACE_SPAN) if by_rate else delay

    def refresh(self, hop: Hop, now: float) -> float:
        return 0
