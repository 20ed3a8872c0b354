"""A cloud, with the emulator's order of service."""

from collections.abc import Callable
from typing import Any

from ...cloud.backlog import Backlog, Service
from ..results.measurements import Request
from ..scenario.compute import Fixed
from .clock import Clock
from .timing import StandIn

Compute = Fixed | StandIn


class Job:
    """One sending of an image."""

    __slots__ = ("image", "link", "row", "stream", "times", "work")

    def __init__(self, image: Any, row: Request, work: str, link: Any) -> None:
        self.image, self.row, self.work, self.link, self.stream = image, row, work, link, link.stream
        self.times: list[float] = []  # the cloud's


class Cloud:
    def __init__(self, name: str, clock: Clock, compute: Compute, seed: int) -> None:
        self._name = name
        self._clock, self._compute, self._seed = clock, compute, seed
        self._largest_batch = compute.largest_batch
        self.on_kill: list[Callable[[], None]] = []
        self.up = False
        self.restart()

    def restart(self) -> None:
        if not self.up:
            self.up, self._idle = True, self._compute.workers
            self._backlog: Backlog[Job] = Backlog()

    def kill(self) -> None:
        if self.up:
            self.up, self._backlog = False, Backlog()
            for tell in self.on_kill:
                tell()

    def receive(self, job: Job, service: Service) -> None:
        job.times = [now := self._clock.now]
        if self._idle:  # so nothing is waiting
            self._idle -= 1
            self._serve([job], now)
            return
        alone = job.work != "segment"  # as `cloud.workers.is_served_alone` decides
        for shed in self._backlog.add(job, job.row.bytes_up, service, now, job.row.camera, alone):
            shed.link.answer(shed, 0)

    def _serve(self, batch: list[Job], now: float) -> None:
        first = batch[0].row
        seconds = self._compute.seconds("cloud", [job.work for job in batch], self._seed, first.camera, first.number)
        self._clock.after(seconds, self._finish, (self._backlog, now, batch))

    def _finish(self, event: Any) -> None:
        backlog, began, batch = event.value
        if backlog is not self._backlog:  # it was killed meanwhile
            return
        now = self._clock.now
        while waiting := backlog.take(self._largest_batch):
            if wanted := [job for job in waiting if job.stream == job.link.stream]:
                self._serve(wanted, now)
                break
        else:
            self._idle += 1
        for job in batch:
            job.times += began, now
            job.row.cloud, job.row.cloud_service, job.row.batch = self._name, (now - began) / len(batch), len(batch)
            job.link.answer(job, job.image.down)
