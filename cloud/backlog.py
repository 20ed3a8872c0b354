"""A cloud's priority queue of waiting images, which forms batches and sheds load. It does no I/O and reads no clock."""

import bisect
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import count
from typing import Generic, NamedTuple, TypeVar

MAX_IMAGES = 10_000
MAX_BYTES = 512 * 2**20
FAIR_SHARE = 64  # When a camera has this many images waiting, its next ones go behind all others of their priority.

T = TypeVar("T")


@dataclass(frozen=True)
class ServiceClass:
    """How urgently a cloud treats a camera's images.

    The lower priority level is served first. The deadline, in seconds after arrival, orders the images of one level.
    An image that has missed its deadline is still answered.
    """

    priority: int = 0
    deadline: float = 0


class _Entry(NamedTuple, Generic[T]):
    """A waiting image. The first four fields sort the most urgent first."""

    priority: int
    over_share: bool
    deadline: float
    sequence: int
    size: int
    camera: Hashable
    alone: bool
    item: T


class Backlog(Generic[T]):
    """The waiting images, bounded in number and in bytes."""

    def __init__(self) -> None:
        self._entries: list[_Entry[T]] = []
        self._bytes = 0
        self._sequence = count()
        self._waiting_by_camera: Counter[Hashable] = Counter()

    def __len__(self) -> int:
        return len(self._entries)

    def add(
        self, item: T, size: int, service: ServiceClass, now: float, camera: Hashable, alone: bool = False
    ) -> list[T]:
        """Queue an image, and return the least urgent ones that no longer fit. They may include the new one."""
        over_share = self._waiting_by_camera[camera] >= FAIR_SHARE
        deadline = now + service.deadline
        entry = _Entry(service.priority, over_share, deadline, next(self._sequence), size, camera, alone, item)
        bisect.insort(self._entries, entry)
        self._bytes += size
        self._waiting_by_camera[camera] += 1
        shed = []
        while len(self._entries) > MAX_IMAGES or self._bytes > MAX_BYTES:
            shed.append(self._remove(-1))
        return shed

    def take(self, largest_batch: int) -> list[T]:
        """Remove and return the next batch, which is empty if nothing is waiting.

        A batch is whatever is waiting now, so batches grow with the load and no image waits for one to fill. It holds
        one priority level, or urgent images would wait while the others in it were computed.
        """
        if not self._entries:
            return []
        first = self._entries[0]
        size = 1
        if not first.alone:
            for entry in self._entries[1:largest_batch]:
                if entry.alone or entry.priority != first.priority:
                    break
                size += 1
        return [self._remove(0) for _ in range(size)]

    def _remove(self, index: int) -> T:
        entry = self._entries.pop(index)
        self._bytes -= entry.size
        self._waiting_by_camera[entry.camera] -= 1
        return entry.item
