"""The camera node: captures on its schedule, prepares each image, and streams it to the cloud."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from ..proto import wire_pb2 as wire
from ..proto.identity import Identity
from ..retina.photo import UnusablePhotoError
from .chooser import Chooser
from .client import Client

log = logging.getLogger(__name__)

# From a capture's number, the time that it was due and its split, to what is sent.
Prepare = Callable[[int, float, str], wire.Submission]


@dataclass(frozen=True)
class Sent:
    request: int
    at: float
    size: int
    split: str


@dataclass(frozen=True)
class Finished:
    request: int
    at: float
    answer: bytes  # a serialised Answer, which the camera writes itself when it sends nothing


class Camera:
    """Times are on the monotonic clock."""

    def __init__(
        self, target: str, identity: Identity, on_event: Callable[[Sent | Finished], None], split: str | Chooser
    ) -> None:
        self.client = Client(target, identity, self._finish)
        self._on_event, self._split = on_event, split
        self._away: dict[int, Sent] = {}

    def _finish(self, answer: wire.Answer) -> None:
        now = time.monotonic()
        if reason := answer.rejected or answer.shed:
            log.warning("image %d: %s", answer.id, reason)
        sent = self._away.pop(answer.id, None)
        if sent and isinstance(self._split, Chooser) and answer.HasField("assessment"):
            queued, computed = answer.started_at - answer.received_at, answer.finished_at - answer.started_at
            self._split.answered(sent.split, sent.size, answer.ByteSize(), now - sent.at, queued, computed)
        self._on_event(Finished(answer.id, now, answer.SerializeToString()))

    def _send(self, request: int, submission: bytes, split: str, took: float) -> None:
        if isinstance(self._split, Chooser):
            self._split.prepared(split, took, len(submission))
        if self.client.submit(request, submission):
            self._away[request] = sent = Sent(request, time.monotonic(), len(submission), split)
            self._on_event(sent)
        else:
            self._finish(wire.Answer(id=request, shed="the camera holds too many unanswered images"))

    def _choose(self) -> str:
        if isinstance(self._split, str):
            return self._split
        self._split.round_trip = self.client.round_trip
        return self._split.choose()

    async def capture(self, schedule: Sequence[float], prepare: Prepare, workers: int) -> None:
        """Workers take the captures in order and never wait for the network. Returns when the last is handed over."""
        loop = asyncio.get_running_loop()
        captures = enumerate(schedule)  # shared: taking the next of a list is atomic

        def work() -> None:
            for request, due in captures:
                time.sleep(max(due - time.monotonic(), 0))
                began, split = time.monotonic(), self._choose()
                try:
                    submission = prepare(request, due, split).SerializeToString()
                    loop.call_soon_threadsafe(self._send, request, submission, split, time.monotonic() - began)
                except UnusablePhotoError as error:
                    loop.call_soon_threadsafe(self._finish, wire.Answer(id=request, rejected=str(error)))

        threads = ThreadPoolExecutor(workers)
        await asyncio.gather(*(loop.run_in_executor(threads, work) for _ in range(workers)))
