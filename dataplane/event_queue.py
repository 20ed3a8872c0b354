"""The queue of events by which the twin moves packets and runs TCP's timers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable


class Timer(ABC):
    """Something that can be woken at a time. It cannot be cancelled, so it must check whether it still has work."""

    def __init__(self) -> None:
        self.wakes_at = math.inf
        self.heap_index = -1

    @abstractmethod
    def wake(self, now: float) -> float:
        """Do what is due, and return when to be woken next, which may be infinity."""


class EventQueue:
    """A binary heap with at most one entry for each timer."""

    def __init__(self) -> None:
        self._heap: list[Timer] = []
        self._until = 0.0
        self._awake: Timer | None = None
        self._wake_again_at = math.inf

    def wake_by(self, timer: Timer, at: float) -> None:
        """Make sure that a timer is woken at that time or sooner."""
        if at < timer.wakes_at:
            if timer is not self._awake:
                self._move_up(timer, at)
        elif timer is self._awake and at < self._wake_again_at:
            self._wake_again_at = at

    def run(self, until: float) -> None:
        """Wake the timers that are due by `until`, in order."""
        self._until = until
        while len(self._heap) > 0:
            timer = self._heap[0]
            now = timer.wakes_at
            if now > self._until:
                break
            # The timer stays at the top meanwhile, as it is usually due again soon.
            self._awake = timer
            self._wake_again_at = math.inf
            at = timer.wake(now)
            if self._wake_again_at < at:
                at = self._wake_again_at
            timer.wakes_at = at
            if at == math.inf:
                timer.heap_index = -1
                last = self._heap.pop()
                if last is not timer:
                    self._move_down_from_top(last)
            else:
                self._move_down_from_top(timer)
        self._awake = None

    def stop_by(self, at: float) -> None:
        """Make the present call of `run` go no further than that time."""
        if at < self._until:
            self._until = at

    def _move_up(self, timer: Timer, at: float) -> None:
        heap = self._heap
        timer.wakes_at = at
        index = timer.heap_index
        if index < 0:
            index = len(heap)
            heap.append(timer)
        while index > 0:
            above = (index - 1) >> 1
            parent = heap[above]
            if parent.wakes_at <= at or parent is self._awake:
                break
            heap[index] = parent
            parent.heap_index = index
            index = above
        heap[index] = timer
        timer.heap_index = index

    def _move_down_from_top(self, timer: Timer) -> None:
        heap = self._heap
        size = len(heap)
        index = 0
        below = 1
        while below < size:
            child = heap[below]
            if below + 1 < size:
                sibling = heap[below + 1]
                if sibling.wakes_at < child.wakes_at:
                    child = sibling
                    below += 1
            if timer.wakes_at <= child.wakes_at:
                break
            heap[index] = child
            child.heap_index = index
            index = below
            below = 2 * index + 1
        heap[index] = timer
        timer.heap_index = index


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
