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
from .client import Client

log = logging.getLogger(__name__)

# From a capture's number and the time that it was due, to what is sent.
Prepare = Callable[[int, float], wire.Submission]


@dataclass(frozen=True)
class Sent:
    request: int
    at: float
    size: int


@dataclass(frozen=True)
class Finished:
    request: int
    at: float
    answer: bytes  # a serialised Answer, which the camera writes itself when it sends nothing


class Camera:
    """Times are on the monotonic clock."""

    def __init__(self, target: str, identity: Identity, on_event: Callable[[Sent | Finished], None]) -> None:
        self.client = Client(target, identity, self._finish)
        self._on_event = on_event

    def _finish(self, answer: wire.Answer) -> None:
        now = time.monotonic()
        if reason := answer.rejected or answer.shed:
            log.warning("image %d: %s", answer.id, reason)
        self._on_event(Finished(answer.id, now, answer.SerializeToString()))

    def _send(self, request: int, submission: bytes) -> None:
        if self.client.submit(request, submission):
            self._on_event(Sent(request, time.monotonic(), len(submission)))
        else:
            self._finish(wire.Answer(id=request, shed="the camera holds too many unanswered images"))

    async def capture(self, schedule: Sequence[float], prepare: Prepare, workers: int) -> None:
        """Workers take the captures in order and never wait for the network. Returns when the last is handed over."""
        loop = asyncio.get_running_loop()
        captures = enumerate(schedule)  # shared: taking the next of a list is atomic

        def work() -> None:
            for request, due in captures:
                time.sleep(max(due - time.monotonic(), 0))
                try:
                    loop.call_soon_threadsafe(self._send, request, prepare(request, due).SerializeToString())
                except UnusablePhotoError as error:
                    loop.call_soon_threadsafe(self._finish, wire.Answer(id=request, rejected=str(error)))

        threads = ThreadPoolExecutor(workers)
        await asyncio.gather(*(loop.run_in_executor(threads, work) for _ in range(workers)))
