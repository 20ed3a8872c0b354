"""Decides which images a cloud's workers serve, in which batches, and which images the cloud sheds.

The real cloud and the twin's both run this core. It does no I/O and reads no clock: its driver reports each arrival,
with the time, and the end of each batch, and starts a worker on every batch that comes back.
"""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from ..proto import RISK
from .backlog import Backlog, ServiceClass

T = TypeVar("T")


def is_batchable(model: str, segmented: bool, explain: bool = False) -> bool:
    """Return whether an image may share a batch. `segmented` says that its camera did the segmenting.

    Only the risk network is faster in batches. Segmenting, explaining and grading run on the CPU an image at a time,
    so an urgent image would wait for the whole batch.
    """
    return model == RISK and segmented and not explain


class Dispatcher(Generic[T]):
    """A cloud's workers and backlog. A waiting image is skipped if it `is_abandoned`, as its camera sends it again."""

    def __init__(self, workers: int, is_abandoned: Callable[[T], bool]) -> None:
        self.backlog: Backlog[T] = Backlog()
        self.idle_workers = workers
        self._workers = workers
        self._is_abandoned = is_abandoned

    @property
    def busy(self) -> bool:
        """Whether any worker has a batch."""
        return self.idle_workers < self._workers

    def add(
        self, item: T, size: int, service: ServiceClass, now: float, camera: Hashable, alone: bool
    ) -> tuple[list[T], list[T]]:
        """Admit an image. Return the batch to start, which is empty if no worker is idle, and the images to shed."""
        if self.idle_workers:  # Nothing waits while a worker is idle, so this image is the most urgent.
            self.idle_workers -= 1
            return [item], []
        return [], self.backlog.add(item, size, service, now, camera, alone)

    def finish_batch(self, largest_batch: int) -> list[T]:
        """Return the next batch for a worker that has finished one. If it is empty, the worker is now idle."""
        while taken := self.backlog.take(largest_batch):
            batch = [item for item in taken if not self._is_abandoned(item)]
            if batch:
                return batch
        self.idle_workers += 1
        return []
