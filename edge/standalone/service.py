"""Runs a camera as a service, until its captures end or it is told to stop."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence

import loky

from ...common.signals import stop_signal
from ...proto import wire_pb2 as wire
from ...security.identity import Identity
from ..camera import Camera, Finished, Spooled
from ..spool import NO_OWNER, Spool
from .answers import Answers
from .sources import FolderSource, SyntheticSource

_CONNECT_TIMEOUT = 5  # After this many seconds a schedule starts even with no connection.
_BOOT_TIME = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)

log = logging.getLogger(__name__)


def clock() -> float:
    """Return seconds since 1970, comparable across restarts, on a clock that is never stepped and runs in suspend."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) + _BOOT_TIME


class Edge:
    """A standalone camera, which sends the captures of one source and saves their answers."""

    def __init__(
        self,
        source: FolderSource | SyntheticSource,
        clouds: Sequence[str],
        identity: Identity,
        spool: Spool,
        split: str,
        answers: Answers,
        on_event: Callable[[Spooled | Finished], object],
    ) -> None:
        self._source = source
        self._spool = spool
        self._answers = answers
        self._on_event = on_event
        self._outcomes: dict[int, str] = {}
        self._camera = Camera(clouds, identity, spool, self._handle_event, split, clock)
        self.began = clock()
        self.ended = self.began
        self._last_answer_at = self.began
        self.interrupted = False

    def _handle_event(self, event: Spooled | Finished) -> None:
        if isinstance(event, Spooled):
            self._source.prepared(event.request, refused=False)
        else:
            answer = wire.Answer.FromString(event.answer)
            self._source.prepared(event.request, refused=bool(answer.shed))
            if event.metadata.name and not answer.shed:
                self._answers.save(event.metadata.name, answer)
                log.info(
                    "image %d is answered after %.0f ms", event.request, 1000 * max(event.at - event.metadata.due, 0)
                )
            self._outcomes[event.request] = str(answer.WhichOneof("outcome"))
            self._last_answer_at = event.at
        for request in event.metadata.replaces:  # A file that was rejected while it was half written does not count.
            self._outcomes.pop(request, None)
        self._on_event(event)

    @property
    def counts(self) -> Counter[str]:
        """The number of images that had each outcome."""
        return Counter(self._outcomes.values())

    def left(self) -> Counter[str]:
        """Return how many images are not done with, for each reason."""
        unsent = self._source.unsent()
        reasons = Counter(image.reason for image in unsent)
        errors = self._stream_errors() or "see the log"
        reasons[f"no cloud has answered: {errors}"] = len(self._spool.unanswered)
        lost = self._spool.lost - {image.request for image in unsent}
        reasons["it could not be read back from the spool"] = sum(request not in self._spool for request in lost)
        replaced = sum(owner == NO_OWNER for owner in self._spool.pending_withdrawals().values())
        reasons[f"it was corrected, but a cloud may still have its old record: {errors}"] = replaced
        return Counter({reason: count for reason, count in reasons.items() if count})

    def _stream_errors(self) -> str:
        streams = self._camera.client.streams
        return "; ".join(f"{stream.target}: {stream.last_error}" for stream in streams if stream.last_error)

    async def _wait_until(self, condition: Callable[[], bool], timeout: float) -> None:
        """Wait for the condition or the timeout. Each answer restarts the timeout, unless the camera is stopping."""
        end = clock() + timeout
        while not condition() and clock() < end:
            await asyncio.sleep(0.02)
            if not self._source.stopping.is_set():
                end = max(end, self._last_answer_at + timeout)

    async def run(self, drain: float) -> None:
        """Capture until the source ends or a signal comes. Then wait for the answers, with `drain` as the timeout."""
        client = self._camera.client
        source = self._source
        streaming = asyncio.create_task(self._camera.stream())
        stopping = stop_signal()
        stopping.add_done_callback(lambda _: source.stopping.set())
        try:
            if isinstance(source, SyntheticSource):
                await self._wait_until(lambda: client.connected, _CONNECT_TIMEOUT)
                self.began = clock()
                source.started_at = self.began
            capturing = asyncio.create_task(self._camera.capture(source.next_capture, loky.cpu_count()))
            finished, _ = await asyncio.wait([capturing, streaming], return_when=asyncio.FIRST_COMPLETED)
            for task in finished:
                task.result()
            self.ended = clock()
            await self._wait_until(lambda: client.idle, drain)
        finally:
            self.interrupted = stopping.done()
            source.stopping.set()
            streaming.cancel()
            await asyncio.wait([streaming])
