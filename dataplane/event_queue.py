"""The queue of events by which the twin moves packets and runs TCP's timers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable


class Timer(ABC):
    """Something that can be woken at a time. It cannot be cancelled, so it must check whether it still has work."""

    def __init__(self) -> None:
        self.entry = _Entry()

    @abstractmethod
    def wake(self, now: float) -> float:
        """Do what is due, and return when to be woken next, which may be infinity."""


class _Entry:
    """A timer's place in the heap. A list of one class is quicker to work on than a list of several."""

    def __init__(self) -> None:
        self.at = math.inf
        self.index = -1
        self.timer: Timer | None = None  # This is set only while it is in the heap.


class EventQueue:
    """A binary heap with at most one entry for each timer."""

    def __init__(self) -> None:
        self._heap: list[_Entry] = []
        self._until = 0.0
        self._awake: _Entry | None = None
        self._wake_again_at = math.inf

    def wake_by(self, timer: Timer, at: float) -> None:
        """Make sure that a timer is woken at that time or sooner."""
        entry = timer.entry
        if entry is self._awake:
            self._wake_again_at = min(self._wake_again_at, at)
        elif at < entry.at:
            entry.timer = timer
            self._move_up(entry, at)

    def run(self, until: float) -> None:
        """Wake the timers that are due by `until`, in order."""
        self._until = until
        while len(self._heap) > 0:
            entry = self._heap[0]
            if entry.at > self._until:
                break
            # The entry stays at the top meanwhile, as it is usually due again soon.
            self._awake = entry
            self._wake_again_at = math.inf
            assert entry.timer is not None
            at = entry.timer.wake(entry.at)
            entry.at = min(at, self._wake_again_at)
            if entry.at < math.inf:
                self._move_down_from_top(entry)
                continue
            entry.index = -1
            entry.timer = None
            last = self._heap.pop()
            if last is not entry:
                self._move_down_from_top(last)
        self._awake = None

    def stop_by(self, at: float) -> None:
        """Make the present call of `run` go no further than that time."""
        if at < self._until:
            self._until = at

    def _move_up(self, entry: _Entry, at: float) -> None:
        heap = self._heap
        entry.at = at
        index = entry.index
        if index < 0:
            index = len(heap)
            heap.append(entry)
        while index > 0:
            above = (index - 1) >> 1
            parent = heap[above]
            if parent.at <= at or parent is self._awake:
                break
            heap[index] = parent
            parent.index = index
            index = above
        heap[index] = entry
        entry.index = index

    def _move_down_from_top(self, entry: _Entry) -> None:
        heap = self._heap
        size = len(heap)
        index = 0
        below = 1
        while below < size:
            child = heap[below]
            if below + 1 < size:
                sibling = heap[below + 1]
                if sibling.at < child.at:
                    child = sibling
                    below += 1
            if entry.at <= child.at:
                break
            heap[index] = child
            child.index = index
            index = below
            below = 2 * index + 1
        if index != entry.index:
            heap[index] = entry
            entry.index = index


class Alarm(Timer):
    """Calls a function with the time when a deadline passes. Moving the deadline later costs next to nothing."""

    def __init__(self, events: EventQueue, callback: Callable[[float], None]) -> None:
        super().__init__()
        self._events = events
        self._callback = callback
        self._deadline = math.inf

    def set(self, deadline: float) -> None:
        self._deadline = deadline
        self._events.wake_by(self, deadline)

    def clear(self) -> None:
        self._deadline = math.inf

    def wake(self, now: float) -> float:
        if self._deadline <= now:
            self._deadline = math.inf
            self._callback(now)
        return self._deadline
