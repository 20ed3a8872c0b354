"""What one direction of a link and of a cell have in common. No I/O: callers bring the time.

Each slice has a claim on the transmitter. One that is behind on its guarantee is served first, and otherwise the one
of best priority that is within its limit. Equals share the time.
"""

import math
import random
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable
from operator import itemgetter
from typing import Any, Generic, TypeVar

from ..topologies.schema import Medium, Slice

Target = TypeVar("Target")
Timed = TypeVar("Timed", bound=tuple[Any, ...])
Offer = tuple[float, Any, bytes]  # when, to which lane, and the frame

LIMIT_CREDIT = 0.025  # seconds of its limit that a waiting slice may catch up on
_TIME = itemgetter(0)


def merge_by_time(entries: list[Timed], more: Iterable[Timed]) -> None:
    """Only the tail that they disturb is sorted again."""
    if added := sorted(more, key=_TIME):
        start = bisect_right(entries, added[0][0], key=_TIME)
        entries[start:] = sorted(entries[start:] + added, key=_TIME) if start < len(entries) else added


def take_until(entries: list[Timed], time: float, most: int = 10**9) -> list[Timed]:
    taken = entries[: min(bisect_right(entries, time, key=_TIME), most)]
    del entries[: len(taken)]
    return taken


class SliceShaper:
    __slots__ = ("carried", "guarantee_at", "guaranteed", "held", "limit", "limit_at", "priority", "turn")

    def __init__(self, spec: Slice) -> None:
        self.priority = spec.quality.priority
        self.guaranteed = spec.guaranteed / 8
        self.limit = (spec.limit or math.inf) / 8
        self.guarantee_at = 0.0 if spec.guaranteed else math.inf  # when it is next owed something
        self.limit_at = 0.0  # when it may next send
        self.turn = 0.0  # time had, for sharing with claims of the same priority
        self.carried = self.held = 0.0  # bytes, and the sum of the seconds that each waited

    def wake(self, now: float, rounds: dict[int, float]) -> None:
        """Idleness earns no credit. `rounds` has, by priority, the turn of the claim that was served last."""
        if self.guarantee_at < now:
            self.guarantee_at = now
        if self.limit_at < now:
            self.limit_at = now
        if self.turn < (turn := rounds.get(self.priority, 0)):
            self.turn = turn


class Queue(Generic[Target]):
    """Where frames wait: a slice's queue on a link, or a device's buffer in a cell."""

    __slots__ = ("channel", "frames", "room", "target")

    def __init__(self, channel: "Channel[Target]", room: float, target: Target) -> None:
        self.channel, self.room, self.target = channel, room, target
        self.frames: deque[Offer] = deque()


class Channel(ABC, Generic[Target]):
    def __init__(self, medium: Medium, seed: str, least_wait: float = 0) -> None:
        self.overflowed = 0
        self.lost = 0
        self.severed = 0  # by a failure
        self.least_delay = least_wait + medium.delay - medium.jitter
        self._offered: list[Offer] = []  # by time
        self._in_flight: list[tuple[float, bytes, Target]] = []
        self._loss, self._spread = medium.loss, 2 * medium.jitter
        self._random = random.Random(seed).random
        self._last_due = 0.0
        self._rounds: dict[int, float] = {}

    def offer(self, offers: Iterable[Offer]) -> None:
        """They may come in any order, as nothing is decided until a frame could have reached the far end."""
        merge_by_time(self._offered, offers)

    @abstractmethod
    def _next_start(self) -> float:
        """The earliest time at which a transmission may begin."""

    @abstractmethod
    def _advance(self, until: float) -> None:
        """Make every transmission that begins by then."""

    def _send(self, now: float, frame: bytes, target: Target) -> None:
        if self._loss and self._random() < self._loss:
            self.lost += 1
            return
        due = now + self.least_delay
        if self._spread:
            self._last_due = due = max(due + self._spread * self._random(), self._last_due)  # it never reorders
        self._in_flight.append((due, frame, target))

    def next_event(self) -> float:
        """The earliest time at which `arrivals` may have something. Infinite when the channel is empty."""
        return self._in_flight[0][0] if self._in_flight else self._next_start() + self.least_delay

    def arrivals(self, now: float, most: int = 10**9) -> list[tuple[float, bytes, Target]]:
        """Frames that have reached the far end, each with the time at which it did."""
        self._advance(now - self.least_delay)
        return take_until(self._in_flight, now, most)
