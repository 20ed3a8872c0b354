"""Sends a group's UDP traffic in the twin."""

import math

from ..event_queue import Timer
from ..traffic import ConstantRate
from .forwarding import Flow
from .host import HostDelays


class UdpSource(Timer):
    """Follows a schedule from `start` on, with a flow for each of its devices."""

    def __init__(self, flows: list[Flow], schedule: ConstantRate, start: float, host_delays: HostDelays) -> None:
        super().__init__()
        self._flows = flows
        self._schedule = schedule
        self._start = start
        self._host_delays = host_delays

    def wake(self, now: float) -> float:
        schedule = self._schedule
        elapsed = now - self._start
        frames = schedule.next_burst(elapsed)
        while frames > 0:
            self._send_burst(self._flows[schedule.device], frames, now)
            frames = schedule.next_burst(elapsed)
        if schedule.finished:
            return math.inf
        return self._start + schedule.next_wake(elapsed) + self._host_delays.oversleep()

    def _send_burst(self, flow: Flow, frames: int, now: float) -> None:
        uplink = flow.source.uplink
        for sent in range(1, frames + 1):
            if not flow.send(flow.new_packet(self._schedule.frame_size), now) and uplink is not None:
                # The UE's buffer is full, so the rest are counted without being made.
                if not flow.source.is_quarantined:
                    uplink.bearer.cell_slice.overflowed += frames - sent
                return
