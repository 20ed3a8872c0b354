"""What one direction of a wired link and of a cell have in common: slice shaping, queues, delay, jitter and loss.

Each slice has a shaper. A slice that is behind on its guaranteed rate (GFBR) is served first. Otherwise the slice of
best priority that is within its maximum rate (MFBR) is served, and slices of equal priority share the time.
"""

import math
import random
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable
from operator import itemgetter
from typing import Any, Generic, TypeVar

from .parameters import ChannelParameters, SliceParameters

Target = TypeVar("Target")  # The caller's name for where a frame goes. The data plane only hands it back.
Timed = TypeVar("Timed", bound=tuple[Any, ...])  # A tuple that begins with a time.
Offer = tuple[float, Any, bytes]  # The time at which a frame reaches a queue, that queue, and the frame.

MFBR_CREDIT = 0.025  # A backlogged slice may catch up on this many seconds of its MFBR.
_TIME = itemgetter(0)


def merge_by_time(entries: list[Timed], more: Iterable[Timed]) -> None:
    """Add to a list that is in order of time, sorting only the tail that the new entries disturb."""
    added = sorted(more, key=_TIME)
    if not added:
        return
    start = bisect_right(entries, added[0][0], key=_TIME)
    if start < len(entries):
        entries[start:] = sorted(entries[start:] + added, key=_TIME)
    else:
        entries += added


def take_until(entries: list[Timed], time: float, limit: int = 10**9) -> list[Timed]:
    """Remove and return up to `limit` entries that are due by `time`, from a list that is in order of time."""
    taken = entries[: min(bisect_right(entries, time, key=_TIME), limit)]
    del entries[: len(taken)]
    return taken


class SliceShaper:
    """Keeps account of a slice's GFBR, MFBR and fair share on one channel. Its rates are in bytes a second."""

    __slots__ = ("byte_seconds", "gfbr", "gfbr_due_at", "mfbr", "mfbr_due_at", "priority", "sent_bytes", "virtual_time")

    def __init__(self, parameters: SliceParameters) -> None:
        self.priority = parameters.priority
        self.gfbr = parameters.gfbr / 8
        self.mfbr = parameters.mfbr / 8
        self.gfbr_due_at = 0.0 if parameters.gfbr else math.inf  # From this time, the slice is behind on its GFBR.
        self.mfbr_due_at = 0.0  # From this time, its MFBR lets it send again.
        self.virtual_time = 0.0  # The service that it has had, for fair queueing among slices of its priority.
        self.sent_bytes = 0.0
        self.byte_seconds = 0.0  # The sum of the time that each sent byte spent in the queue.

    def activate(self, now: float, virtual_times: dict[int, float]) -> None:
        """Bring a slice that was idle up to date, so that idleness earns it no credit.

        `virtual_times` holds, for each priority, the virtual time of the slice that was served last.
        """
        if self.gfbr_due_at < now:
            self.gfbr_due_at = now
        if self.mfbr_due_at < now:
            self.mfbr_due_at = now
        current = virtual_times.get(self.priority, 0)
        if self.virtual_time < current:
            self.virtual_time = current


class Queue(Generic[Target]):
    """A tail-drop queue of frames: a slice's queue on a link, or a UE's buffer in a cell."""

    __slots__ = ("channel", "frames", "free_bytes", "target")

    def __init__(self, channel: "Channel[Target]", capacity: float, target: Target) -> None:
        self.channel = channel
        self.free_bytes = capacity
        self.target = target
        self.frames: deque[Offer] = deque()


class Channel(ABC, Generic[Target]):
    """One direction of a link or a cell. Callers offer it frames, and ask which have arrived by a given time."""

    def __init__(self, parameters: ChannelParameters, seed: str, transmission_time: float = 0) -> None:
        self.overflowed = 0  # Frames dropped at a full queue.
        self.lost = 0  # Frames lost at random.
        self.severed = 0  # Frames lost because the link had failed.
        self.min_delay = transmission_time + parameters.delay - parameters.jitter
        self._offered: list[Offer] = []  # In order of time.
        self._in_flight: list[tuple[float, bytes, Target]] = []
        self._loss = parameters.loss
        self._jitter_range = 2 * parameters.jitter
        self._random = random.Random(seed).random
        self._last_due = 0.0
        self._virtual_times: dict[int, float] = {}

    def offer(self, offers: Iterable[Offer]) -> None:
        """Accept frames in any order, since nothing is decided until a frame could have reached the far end."""
        merge_by_time(self._offered, offers)

    @abstractmethod
    def _next_start(self) -> float:
        """Return the earliest time at which a transmission may begin."""

    @abstractmethod
    def _advance(self, until: float) -> None:
        """Make every transmission that begins by `until`."""

    def _send(self, now: float, frame: bytes, target: Target) -> None:
        if self._loss and self._random() < self._loss:
            self.lost += 1
            return
        due = now + self.min_delay
        if self._jitter_range:
            due = max(due + self._jitter_range * self._random(), self._last_due)  # Jitter never reorders frames.
            self._last_due = due
        self._in_flight.append((due, frame, target))

    def next_event(self) -> float:
        """Return the earliest time at which `arrivals` may have a frame, or infinity if the channel is empty."""
        return self._in_flight[0][0] if self._in_flight else self._next_start() + self.min_delay

    def arrivals(self, now: float, limit: int = 10**9) -> list[tuple[float, bytes, Target]]:
        """Remove and return up to `limit` frames that have reached the far end, each with its time and target."""
        self._advance(now - self.min_delay)
        return take_until(self._in_flight, now, limit)
