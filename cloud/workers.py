"""Queues submissions by urgency, and has threads answer them in batches, each once."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from ..proto import RISK
from ..proto import wire_pb2 as wire
from .backlog import Backlog, Service
from .store import Job, Store, StoreError

Answering = Callable[[Sequence[wire.Submission]], Sequence[wire.Answer]]
Waiting = tuple[Job, Callable[[wire.Answer], None], Callable[[], bool]]

log = logging.getLogger(__name__)


def is_served_alone(submission: wire.Submission) -> bool:
    """Only the risk network is quicker in batches.

    Segmenting, redrawing and grading run on the CPU an image at a time, and an urgent image would wait for them all.
    """
    return (submission.model or RISK) != RISK or not submission.HasField("findings") or submission.explain


def answer_once(jobs: Sequence[Job], answering: Answering, store: Store) -> list[wire.Answer]:
    answers = list(map(store.answer_to, jobs))
    fresh = [job for job, answer in zip(jobs, answers, strict=True) if answer is None]
    made = iter(store.keep(fresh, answering([job.submission for job in fresh])) if fresh else ())
    return [next(made) if answer is None else answer for answer in answers]


class Workers:
    def __init__(
        self,
        answering: Answering,
        store: Store,
        count: int = 1,
        largest_batch: int | Callable[[], int] = 1,
        step: Callable[[Sequence[Job]], AbstractContextManager[None]] = lambda _: nullcontext(),
    ) -> None:
        """`step` surrounds all of the work on a batch. `largest_batch` is a function where it can change."""
        self._answering, self._store, self._step = answering, store, step
        self._largest_batch = largest_batch if callable(largest_batch) else lambda: largest_batch
        self._threads, self._count, self._idle = ThreadPoolExecutor(count), count, count
        self.backlog: Backlog[Waiting] = Backlog()

    @property
    def busy(self) -> bool:
        return self._idle < self._count

    def _work(self, jobs: Sequence[Job]) -> list[wire.Answer]:
        started = time.monotonic()
        try:
            with self._step(jobs):
                answers = answer_once(jobs, self._answering, self._store)
        except StoreError as error:
            log.error("%s", error)
            answers = [wire.Answer(shed="the cloud cannot store results") for _ in jobs]
        except Exception:
            log.exception("a batch that began with image %d of %s failed", jobs[0].request, jobs[0].camera.name)
            answers = [wire.Answer(shed="the cloud failed on this image") for _ in jobs]
        finished = time.monotonic()
        for job, answer in zip(jobs, answers, strict=True):
            answer.id, answer.received_at = job.request, job.received_at
            answer.started_at, answer.finished_at = started, finished
        return answers

    def _finish(self, batch: Sequence[Waiting], work: asyncio.Future[list[wire.Answer]]) -> None:
        self._idle += 1
        self._dispatch()
        for (_, reply, _), answer in zip(batch, work.result(), strict=True):
            reply(answer)

    def _dispatch(self) -> None:
        while self._idle and (taken := self.backlog.take(self._largest_batch())):
            if batch := [waiting for waiting in taken if not waiting[2]()]:
                self._idle -= 1
                work = asyncio.get_running_loop().run_in_executor(self._threads, self._work, [one[0] for one in batch])
                work.add_done_callback(partial(self._finish, batch))

    def add(self, job: Job, size: int, reply: Callable[[wire.Answer], None], abandoned: Callable[[], bool]) -> None:
        """A job is skipped if it is `abandoned` by its turn: its camera will send it again."""
        service = Service(job.camera.priority, job.camera.deadline)
        alone = is_served_alone(job.submission)
        waiting = job, reply, abandoned
        for shed, its_reply, _ in self.backlog.add(waiting, size, service, job.received_at, job.camera.name, alone):
            its_reply(wire.Answer(id=shed.request, shed="the cloud's queue is full"))
        self._dispatch()
