"""The camera node: prepares each capture, spools it, and has it answered."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import grpc

from ..proto import wire_pb2 as wire
from ..retina.photo import UnusablePhotoError
from ..security.identity import Identity
from .client import Client
from .split_chooser import Chooser
from .spool import Note, Spool

log = logging.getLogger(__name__)


class Capture(NamedTuple):
    request: int
    due: float
    prepare: Callable[[str], wire.Submission]  # from its split
    name: str = ""
    replaces: Sequence[int] = ()  # earlier requests, whose records are withdrawn


@dataclass(frozen=True)
class Spooled:
    request: int
    at: float
    note: Note


@dataclass(frozen=True)
class Finished:
    request: int
    at: float
    note: Note
    answer: bytes  # a serialised Answer, which the camera writes itself when it sends nothing


class Camera:
    def __init__(
        self,
        targets: Sequence[str],
        identity: Identity,
        spool: Spool,
        on_event: Callable[[Spooled | Finished], None],
        split: str | Chooser,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """What the spool holds from an earlier life is announced again."""
        self.client = Client(targets, identity, spool, self._answered)
        self._spool, self._on_event, self._split, self._clock = spool, on_event, split, clock
        self._sent_at: dict[int, float] = {}
        for note in list(spool.notes.values()):  # That life may have ended before it could do this.
            self._retract_replaced(note)
        for request, note in spool.notes.items():
            on_event(Spooled(request, clock(), note))

    def _retract_replaced(self, note: Note) -> None:
        for request in note.replaces:
            self.client.retract(request)

    def _finish(self, answer: wire.Answer, note: Note) -> None:
        self._on_event(Finished(answer.id, self._clock(), note, answer.SerializeToString()))
        if answer.rejected:
            log.warning("image %d: %s", answer.id, answer.rejected)

    def _answered(self, answer: wire.Answer) -> None:
        note, sent_at = self._spool.notes[answer.id], self._sent_at.pop(answer.id, None)
        self._finish(answer, note)
        if sent_at and isinstance(self._split, Chooser) and answer.HasField("assessment"):
            queued, computed = answer.started_at - answer.received_at, answer.finished_at - answer.started_at
            self._split.answered(note.split, note.size, answer.ByteSize(), self._clock() - sent_at, queued, computed)

    def _send(self, request: int, submission: bytes, note: Note, took: float) -> None:
        if isinstance(self._split, Chooser):
            self._split.prepared(note.split, took, note.size)
        self._sent_at[request] = now = self._clock()
        self._retract_replaced(note)
        self.client.submit(request, submission)
        self._on_event(Spooled(request, now, note))

    def _turn_down(self, answer: wire.Answer, note: Note) -> None:
        try:
            self._finish(answer, note)
        except OSError as error:
            log.error("the answer to image %d cannot be saved: %s", answer.id, error.strerror)
        else:
            if answer.rejected:
                self._retract_replaced(note)
                self._spool.settle(answer.id)

    def _choose(self) -> str:
        if isinstance(self._split, str):
            return self._split
        self._split.round_trip = (self.client.preferred or self.client.streams[0]).round_trip
        return self._split.choose()

    async def stream(self) -> None:
        """Until cancelled."""
        # Without this hold, gRPC shuts down with its last channel, and blocks until a dead connection has drained.
        grpc.aio.init_grpc_aio()
        await self.client.run()

    async def capture(
        self,
        next_capture: Callable[[], Capture | None],
        workers: int,
        step: Callable[[Capture, str], AbstractContextManager[None]] = lambda *_: nullcontext(),
    ) -> None:
        """Workers take captures until there are no more, and never wait for the network.

        `next_capture` returns when one is due. `step` surrounds all of the work on it.
        """
        loop = asyncio.get_running_loop()

        def work(captures: Iterator[Capture]) -> None:
            for capture in captures:
                began, note = self._clock(), Note(capture.due, self._choose(), 0, capture.name, capture.replaces)
                try:
                    with step(capture, note.split):
                        submission = capture.prepare(note.split).SerializeToString(deterministic=True)
                        self._spool.put(capture.request, submission, kept := note._replace(size=len(submission)))
                    loop.call_soon_threadsafe(self._send, capture.request, submission, kept, self._clock() - began)
                except UnusablePhotoError as error:
                    loop.call_soon_threadsafe(
                        self._turn_down, wire.Answer(id=capture.request, rejected=str(error)), note
                    )
                except OSError as error:
                    log.error("image %d is refused: %s", capture.request, reason := error.strerror or str(error))
                    loop.call_soon_threadsafe(self._turn_down, wire.Answer(id=capture.request, shed=reason), note)

        threads = ThreadPoolExecutor(workers)
        await asyncio.gather(*(loop.run_in_executor(threads, work, iter(next_capture, None)) for _ in range(workers)))
