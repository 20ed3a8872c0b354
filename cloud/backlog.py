"""Which waiting images a cloud serves next, and which it sheds. Free of I/O and of the clock."""

import bisect
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import count
from typing import Generic, TypeVar

MAX_IMAGES = 10_000
MAX_BYTES = 512 * 2**20
FAIR_SHARE = 64  # images of one camera. Its further ones go behind all others of their priority

T = TypeVar("T")


@dataclass(frozen=True)
class Service:
    priority: int = 0  # the lower level is served first
    deadline: float = 0  # seconds after arrival. It orders equal priorities; a late image is still answered


class Backlog(Generic[T]):
    def __init__(self) -> None:
        self._waiting: list[tuple[int, bool, float, int, int, Hashable, bool, T]] = []  # the most urgent first
        self._bytes, self._order, self._shares = 0, count(), Counter[Hashable]()

    def __len__(self) -> int:
        return len(self._waiting)

    def _remove(self, index: int) -> T:
        *_, size, camera, _, item = self._waiting.pop(index)
        self._bytes -= size
        self._shares[camera] -= 1
        return item

    def add(self, item: T, size: int, service: Service, now: float, camera: Hashable, alone: bool = False) -> list[T]:
        """Returns the least urgent, perhaps this one, for which there is then no room."""
        urgency = service.priority, self._shares[camera] >= FAIR_SHARE, now + service.deadline, next(self._order)
        bisect.insort(self._waiting, (*urgency, size, camera, alone, item))
        self._bytes += size
        self._shares[camera] += 1
        shed = []
        while len(self._waiting) > MAX_IMAGES or self._bytes > MAX_BYTES:
            shed.append(self._remove(-1))
        return shed

    def take(self, most: int) -> list[T]:
        """Whatever is waiting, so that batches grow with the load and no image waits for one to fill.

        A batch holds one priority, or urgent images would wait while the others in it were computed.
        """
        size = 0
        for priority, *_, alone, _ in self._waiting[:most]:
            if priority != self._waiting[0][0] or (alone and size):
                break
            size += 1
            if alone:
                break
        return [self._remove(0) for _ in range(size)]
