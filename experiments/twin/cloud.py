"""The twin's cloud, which drives the real cloud's dispatcher core with SimPy."""

from collections.abc import Callable
from typing import Any, Protocol

from ...cloud.backlog import ServiceClass
from ...cloud.dispatcher import Dispatcher
from ..results.measurements import Request
from ..scenario.compute import Fixed
from .clock import Clock
from .timing import LiveTimes

Compute = Fixed | LiveTimes


class Image:
    """An image in a camera's spool, with what a cloud needs to know in order to serve it."""

    __slots__ = ("alone", "answer_bytes", "gradable", "row", "work")

    def __init__(self, row: Request, work: str, alone: bool, answer_bytes: int, gradable: bool) -> None:
        self.row = row
        self.work = work  # A profile lists the cloud's times under this name.
        self.alone = alone
        self.answer_bytes = answer_bytes
        self.gradable = gradable


class Caller(Protocol):
    """The cloud's end of a gRPC call. When it breaks, every attempt on it is lost."""

    broken: bool

    def reply(self, attempt: "Attempt", size: int) -> None:
        """Send the camera an answer of so many bytes."""


class Attempt:
    """One sending of an image to a cloud, with the times at which that cloud handled it."""

    __slots__ = ("call", "finished_at", "image", "received_at", "shed", "started_at")

    def __init__(self, image: Image, call: Caller) -> None:
        self.image = image
        self.call = call
        self.shed = False
        self.received_at = 0.0
        self.started_at = 0.0
        self.finished_at = 0.0


def _is_abandoned(attempt: Attempt) -> bool:
    return attempt.call.broken


class Cloud:
    """A cloud whose workers take the times that `compute` gives. When it is killed, it calls each of `on_kill`."""

    def __init__(self, name: str, clock: Clock, compute: Compute, seed: int) -> None:
        self.up = True
        self.on_kill: list[Callable[[], None]] = []
        self._name = name
        self._clock = clock
        self._compute = compute
        self._seed = seed
        self._largest_batch = compute.largest_batch
        self._dispatcher = Dispatcher(compute.workers, _is_abandoned)

    def kill(self) -> None:
        """Stop the cloud, which loses the images that are waiting or being served."""
        if self.up:
            self.up = False
            self._dispatcher = Dispatcher(self._compute.workers, _is_abandoned)
            for callback in self.on_kill:
                callback()

    def restart(self) -> None:
        self.up = True

    def receive(self, attempt: Attempt, service: ServiceClass) -> None:
        """Serve, queue or shed an image whose upload is complete."""
        now = self._clock.now
        attempt.received_at = now
        image = attempt.image
        batch, shed = self._dispatcher.add(attempt, image.row.bytes_up, service, now, image.row.camera, image.alone)
        for dropped in shed:
            dropped.shed = True
            dropped.call.reply(dropped, 0)
        if batch:
            self._start(batch, now)

    def _start(self, batch: list[Attempt], now: float) -> None:
        first = batch[0].image.row
        work = [attempt.image.work for attempt in batch]
        seconds = self._compute.seconds("cloud", work, self._seed, first.camera, first.number)
        self._clock.after(seconds, self._finish, (self._dispatcher, now, batch))

    def _finish(self, event: Any) -> None:
        dispatcher, started_at, batch = event.value
        if dispatcher is not self._dispatcher:  # The cloud was killed while it served this batch.
            return
        now = self._clock.now
        if next_batch := dispatcher.finish_batch(self._largest_batch):
            self._start(next_batch, now)
        for attempt in batch:
            attempt.started_at = started_at
            attempt.finished_at = now
            attempt.image.row.mark_served(self._name, (now - started_at) / len(batch), len(batch))
            attempt.call.reply(attempt, attempt.image.answer_bytes)
