"""How one direction of a link or cell queues, serves and delays frames. No I/O: callers bring the time.

Frames wait in lanes. A link has a lane for each slice; a cell has one for each device, at that device's own rate.
Lanes belong to queues, one for each slice. The transmitter serves a queue that is behind on its guarantee first, and
otherwise the queue of best priority that is within its limit. Equals share airtime, as do the lanes of one queue.
"""

import heapq
import math
import random
from collections import deque
from collections.abc import Iterator
from itertools import count
from typing import Generic, TypeVar

from .spec import Medium, Slice

Target = TypeVar("Target")

FULL_FRAME = 1514
_LIMIT_CREDIT = 0.025  # seconds of its limit that a waiting queue may catch up on


class Queue(Generic[Target]):
    __slots__ = ("guarantee_at", "guaranteed", "lanes", "limit", "limit_at", "priority", "round", "turn")

    def __init__(self, spec: Slice) -> None:
        self.priority = spec.priority
        self.guaranteed = spec.guaranteed / 8
        self.limit = (spec.limit or math.inf) / 8
        self.guarantee_at = 0.0 if spec.guaranteed else math.inf  # when it is next owed a frame
        self.limit_at = 0.0  # when it may next send one
        self.turn = 0.0  # airtime had, for sharing with queues of the same priority
        self.round = 0.0  # the turn of the lane served last
        self.lanes: list[Lane[Target]] = []  # those with frames, as a heap


class Lane(Generic[Target]):
    __slots__ = ("frames", "queue", "rate", "room", "target", "turn")

    def __init__(self, queue: Queue[Target], rate: float, room: float, target: Target) -> None:
        self.queue, self.rate, self.room, self.target = queue, rate, room, target
        self.frames: deque[bytes] = deque()
        self.turn = 0.0

    def __lt__(self, other: "Lane[Target]") -> bool:
        return self.turn < other.turn


class Channel(Generic[Target]):
    def __init__(self, medium: Medium, seed: str) -> None:
        self.overflowed = 0
        self.lost = 0
        self._buffer, self._loss = medium.buffer, medium.loss
        self.least_delay, self._spread = medium.delay - medium.jitter, 2 * medium.jitter
        self._random = random.Random(seed).random
        self._free_at = 0.0
        self._last_due = 0.0
        self._rounds: dict[int, float] = {}  # by priority, the turn of the queue served last
        self._offered: list[tuple[float, int, Lane[Target], bytes]] = []  # a heap
        self._order = count()
        self._waiting: list[Queue[Target]] = []
        self._in_flight: deque[tuple[float, bytes, Target]] = deque()

    def lane(self, queue: Queue[Target], rate: float, target: Target, least_frames: int = 2) -> Lane[Target]:
        """`rate` is in bits a second. The buffer holds its time at the fastest that the lane can drain."""
        room = max(self._buffer * min(rate / 8, queue.limit), least_frames * FULL_FRAME)
        return Lane(queue, rate / 8, room, target)

    def offer(self, at: float, lane: Lane[Target], frame: bytes) -> None:
        """Offers may come in any order, as nothing is decided until a frame could have reached the far end."""
        heapq.heappush(self._offered, (at, next(self._order), lane, frame))

    def _enqueue(self, now: float, lane: Lane[Target], frame: bytes) -> None:
        if self._free_at < now:
            self._serve(now)
        if len(frame) > lane.room:
            self.overflowed += 1
            return
        if not lane.frames:
            queue = lane.queue
            if not queue.lanes:  # idleness earns no credit
                queue.guarantee_at, queue.limit_at = max(queue.guarantee_at, now), max(queue.limit_at, now)
                queue.turn = max(queue.turn, self._rounds.get(queue.priority, 0))
                self._waiting.append(queue)
            lane.turn = max(lane.turn, queue.round)
            heapq.heappush(queue.lanes, lane)
        lane.frames.append(frame)
        lane.room -= len(frame)

    def next_event(self) -> float:
        """The earliest time at which `arrivals` may have something. Infinite when the channel is empty."""
        if self._in_flight:
            return self._in_flight[0][0]
        starts = [queue.limit_at for queue in self._waiting] + [self._offered[0][0] if self._offered else math.inf]
        return max(self._free_at, min(starts)) + self.least_delay

    def arrivals(self, now: float) -> Iterator[tuple[float, bytes, Target]]:
        """Frames that have reached the far end, each with the time at which it did."""
        until, offered, in_flight = now - self.least_delay, self._offered, self._in_flight
        while offered and offered[0][0] <= until:
            at, _, lane, frame = heapq.heappop(offered)
            self._enqueue(at, lane, frame)
        self._serve(until)
        while in_flight and in_flight[0][0] <= now:
            yield in_flight.popleft()

    def _serve(self, until: float) -> None:
        """Transmit every frame whose turn begins by `until`."""
        waiting, now = self._waiting, self._free_at
        while waiting and now <= until:
            queue = waiting[0] if len(waiting) == 1 else min(waiting, key=lambda queue: _rank(queue, now))
            if queue.limit_at > now:
                now = queue.limit_at
                if now > until:
                    now = until
                    break
            else:
                now = self._transmit(queue, now)
        self._free_at = max(now, until)

    def _transmit(self, queue: Queue[Target], now: float) -> float:
        lane = queue.lanes[0]
        frame = lane.frames.popleft()
        size = len(frame)
        airtime = size / lane.rate
        lane.room += size
        queue.round = lane.turn
        lane.turn += airtime
        if lane.frames:
            heapq.heapreplace(queue.lanes, lane)
        else:
            heapq.heappop(queue.lanes)
            if not queue.lanes:
                self._waiting.remove(queue)
        if queue.guarantee_at <= now:
            queue.guarantee_at += size / queue.guaranteed
        else:
            self._rounds[queue.priority] = queue.turn
            queue.turn += airtime
        queue.limit_at = max(queue.limit_at, now - _LIMIT_CREDIT) + size / queue.limit
        now += airtime
        if self._loss and self._random() < self._loss:
            self.lost += 1
        else:
            due = now + self.least_delay + (self._spread and self._spread * self._random())
            self._last_due = due = max(due, self._last_due)  # a link never reorders
            self._in_flight.append((due, frame, lane.target))
        return now


def _rank(queue: Queue[Target], now: float) -> tuple[float, ...]:
    if queue.limit_at > now:
        return 2, queue.limit_at
    if queue.guarantee_at <= now:
        return 0, queue.priority, queue.guarantee_at
    return 1, queue.priority, queue.turn
