"""Which waiting images a cloud serves next, and which it sheds. Free of I/O and of the clock."""

import bisect
from dataclasses import dataclass
from itertools import count
from typing import Generic, TypeVar

MAX_IMAGES = 10_000
MAX_BYTES = 512 * 2**20

T = TypeVar("T")


@dataclass(frozen=True)
class Service:
    priority: int = 0  # the lower level is served first
    deadline: float = 0  # seconds after arrival. It orders equal priorities; a late image is still answered


class Backlog(Generic[T]):
    def __init__(self) -> None:
        self._waiting: list[tuple[int, float, int, int, T]] = []  # the most urgent first
        self._bytes, self._order = 0, count()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, item: T, size: int, service: Service, now: float) -> list[T]:
        """Returns the least urgent, perhaps this one, for which there is then no room."""
        bisect.insort(self._waiting, (service.priority, now + service.deadline, next(self._order), size, item))
        self._bytes += size
        shed = []
        while len(self._waiting) > MAX_IMAGES or self._bytes > MAX_BYTES:
            *_, size, item = self._waiting.pop()
            self._bytes -= size
            shed.append(item)
        return shed

    def take(self, most: int) -> list[T]:
        """Whatever is waiting, so that batches grow with the load and no image waits for one to fill.

        A batch holds one priority, or urgent images would wait while the others in it were computed.
        """
        batch = []
        for priority, _, _, size, item in self._waiting[:most]:
            if priority != self._waiting[0][0]:
                break
            batch.append(item)
            self._bytes -= size
        del self._waiting[: len(batch)]
        return batch
