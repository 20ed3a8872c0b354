"""Drives the dispatcher core with asyncio, and answers its batches in threads. No submission is computed twice."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

from ..proto import RISK
from ..proto import wire_pb2 as wire
from .backlog import ServiceClass
from .dispatcher import Dispatcher, is_batchable
from .store import Job, Store, StoreError

Inference = Callable[[Sequence[wire.Submission]], Sequence[wire.Answer]]

log = logging.getLogger(__name__)


class _PendingJob(NamedTuple):
    job: Job
    reply: Callable[[wire.Answer], None]
    is_abandoned: Callable[[], bool]


def is_served_alone(submission: wire.Submission) -> bool:
    """Return whether a submission needs a batch of its own."""
    return not is_batchable(submission.model or RISK, submission.HasField("findings"), submission.explain)


def answer_once(jobs: Sequence[Job], infer: Inference, store: Store) -> list[wire.Answer]:
    """Return an answer for each job: the stored one if there is one, or else a new one, which is stored first."""
    stored = [store.find_answer(job) for job in jobs]
    new_jobs = [job for job, answer in zip(jobs, stored, strict=True) if answer is None]
    new_answers = []
    if new_jobs:
        new_answers = store.save(new_jobs, infer([job.submission for job in new_jobs]))
    remaining = iter(new_answers)
    return [next(remaining) if answer is None else answer for answer in stored]


class Workers:
    """A cloud's `count` worker threads.

    `largest_batch` is a function if it can change. `step` returns a context manager that surrounds all of the work on
    a batch.
    """

    def __init__(
        self,
        infer: Inference,
        store: Store,
        count: int = 1,
        largest_batch: int | Callable[[], int] = 1,
        step: Callable[[Sequence[Job]], AbstractContextManager[None]] = lambda _: nullcontext(),
    ) -> None:
        self.dispatcher: Dispatcher[_PendingJob] = Dispatcher(count, lambda pending: pending.is_abandoned())
        self._infer = infer
        self._store = store
        self._step = step
        self._largest_batch = largest_batch if callable(largest_batch) else lambda: largest_batch
        self._threads = ThreadPoolExecutor(count)

    def add(self, job: Job, size: int, reply: Callable[[wire.Answer], None], is_abandoned: Callable[[], bool]) -> None:
        """Queue a job, and later call `reply` with its answer, unless it `is_abandoned` when its turn comes."""
        pending = _PendingJob(job, reply, is_abandoned)
        service = ServiceClass(job.camera.priority, job.camera.deadline)
        alone = is_served_alone(job.submission)
        batch, shed = self.dispatcher.add(pending, size, service, job.received_at, job.camera.name, alone)
        for dropped in shed:
            dropped.reply(wire.Answer(id=dropped.job.request, shed="the cloud's queue is full"))
        if batch:
            self._start(batch)

    def _start(self, batch: Sequence[_PendingJob]) -> None:
        jobs = [pending.job for pending in batch]
        answers = asyncio.get_running_loop().run_in_executor(self._threads, self._answer, jobs)
        answers.add_done_callback(partial(self._finish, batch))

    def _answer(self, jobs: Sequence[Job]) -> list[wire.Answer]:
        """Answer a batch in a worker thread. If that fails, shed the batch, so that its cameras send it again."""
        started = time.monotonic()
        try:
            with self._step(jobs):
                answers = answer_once(jobs, self._infer, self._store)
        except StoreError as error:
            log.error("%s", error)
            answers = [wire.Answer(shed="the cloud cannot store results") for _ in jobs]
        except Exception:
            log.exception("a batch that began with image %d of %s failed", jobs[0].request, jobs[0].camera.name)
            answers = [wire.Answer(shed="the cloud failed on this image") for _ in jobs]
        finished = time.monotonic()
        for job, answer in zip(jobs, answers, strict=True):
            answer.id = job.request
            answer.received_at = job.received_at
            answer.started_at = started
            answer.finished_at = finished
        return answers

    def _finish(self, batch: Sequence[_PendingJob], answers: asyncio.Future[list[wire.Answer]]) -> None:
        if next_batch := self.dispatcher.finish_batch(self._largest_batch()):
            self._start(next_batch)
        for pending, answer in zip(batch, answers.result(), strict=True):
            pending.reply(answer)
