"""Keeps account of a slice's rates and its share of a link or a cell, and counts what it sends there.

A slice that is behind on its guaranteed rate (GFBR) is served first. Otherwise the slice of best priority that is
within its maximum rate (MFBR) is served, and slices of equal priority share the time.
"""

import math
from typing import Final

from .parameters import SliceParameters

MFBR_CREDIT: Final = 0.025  # A backlogged slice may catch up on this many seconds of its MFBR.


class PriorityLevel:
    """What the slices of one priority have in common on one channel."""

    def __init__(self, priority: int) -> None:
        self.priority = priority
        self.virtual_time = 0.0  # That of the slice which was served last.


class SliceShaper:
    """A slice's state on one channel. Its rates are in bytes a second."""

    def __init__(self, parameters: SliceParameters, level: PriorityLevel) -> None:
        self.level = level
        self.gfbr = parameters.gfbr / 8
        self.mfbr = parameters.mfbr / 8
        # From the first of these times the slice is behind on its GFBR. From the second its MFBR lets it send again.
        self.gfbr_due_at = -math.inf if parameters.gfbr else math.inf
        self.mfbr_due_at = -math.inf
        self.virtual_time = 0.0  # The service that it has had, for fair queueing among slices of its priority.
        # The rest is telemetry, which only ever grows.
        self.sent_bytes = 0.0
        self.byte_seconds = 0.0  # The sum of the time that each sent byte spent in the queue.
        self.busy_seconds = 0.0  # The time for which it held the whole link, or as many PRBs as the whole cell has.
        self.overflowed = 0  # The frames that were dropped at its full queues.

    def activate(self, now: float) -> None:
        """Bring a slice that was idle up to date, so that idleness earns it no credit."""
        if self.gfbr_due_at < now:
            self.gfbr_due_at = now
        if self.mfbr_due_at < now:
            self.mfbr_due_at = now
        if self.virtual_time < self.level.virtual_time:
            self.virtual_time = self.level.virtual_time

    def charge_share(self, service: float) -> None:
        """Count service beyond the GFBR against the slice's fair share."""
        self.level.virtual_time = self.virtual_time
        self.virtual_time += service

    def reconfigure(self, parameters: SliceParameters, level: PriorityLevel, now: float) -> None:
        """Take new rates and a new priority. The slice keeps neither credit nor debt from the old ones."""
        self.level = level
        self.gfbr = parameters.gfbr / 8
        self.mfbr = parameters.mfbr / 8
        self.gfbr_due_at = now if parameters.gfbr else math.inf
        self.mfbr_due_at = now
        self.virtual_time = level.virtual_time
