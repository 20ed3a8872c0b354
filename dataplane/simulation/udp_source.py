"""Sends a group's UDP traffic in the twin."""

import math

from ..event_queue import Timer
from ..traffic import ConstantRate
from .forwarding import Flow


class UdpSource(Timer):
    """Follows a schedule from `start` on, with a flow for each of its devices."""

    def __init__(self, flows: list[Flow], schedule: ConstantRate, start: float) -> None:
        super().__init__()
        self._flows = flows
        self._schedule = schedule
        self._start = start

    def wake(self, now: float) -> float:
        schedule = self._schedule
        elapsed = now - self._start
        frames = schedule.next_burst(elapsed)
        while frames > 0:
            self._send_burst(self._flows[schedule.device], frames, now)
            frames = schedule.next_burst(elapsed)
        return math.inf if schedule.finished else self._start + schedule.next_wake(elapsed)

    def _send_burst(self, flow: Flow, frames: int, now: float) -> None:
        uplink = flow.source.uplink
        for sent in range(1, frames + 1):
            if not flow.send(flow.new_packet(self._schedule.frame_size), now) and uplink is not None:
                # The UE's buffer is full, so the rest are counted without being made.
                if not flow.source.is_quarantined:
                    uplink.bearer.cell_slice.overflowed += frames - sent
                return
