"""The camera node, which prepares each capture, puts it in the spool, and hands it to the client."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import grpc

from ..proto import wire_pb2 as wire
from ..retina.photo import UnusablePhotoError
from ..security.identity import Identity
from .client import Client
from .split_chooser import SplitChooser
from .spool import CaptureMetadata, Spool

log = logging.getLogger(__name__)


class Capture(NamedTuple):
    """A photograph that is due to be prepared and sent."""

    request: int
    due: float
    prepare: Callable[[str], wire.Submission]  # This makes the submission for a split.
    name: str = ""
    replaces: Sequence[int] = ()  # The records of these earlier requests are withdrawn.


@dataclass(frozen=True)
class Spooled:
    """The event that a capture is safely in the spool."""

    request: int
    at: float
    metadata: CaptureMetadata


@dataclass(frozen=True)
class Finished:
    """The event that a capture has its answer, which the camera writes itself if it could send nothing."""

    request: int
    at: float
    metadata: CaptureMetadata
    answer: bytes  # This is a serialised Answer.


class Camera:
    """A camera with a fixed split or a chooser. It reports `Spooled` again for what a previous run left unanswered."""

    def __init__(
        self,
        targets: Sequence[str],
        identity: Identity,
        spool: Spool,
        on_event: Callable[[Spooled | Finished], None],
        split: str | SplitChooser,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.client = Client(targets, identity, spool, self._handle_answer)
        self._spool = spool
        self._on_event = on_event
        self._split = split
        self._clock = clock
        self._sent_at: dict[int, float] = {}
        for metadata in list(spool.unanswered.values()):  # The previous run may have ended before it could do this.
            self._retract_replaced(metadata)
        for request, metadata in spool.unanswered.items():
            on_event(Spooled(request, clock(), metadata))

    async def stream(self) -> None:
        """Send what is in the spool and receive the answers, until the task is cancelled."""
        # Without this reference, gRPC shuts down with its last channel, and blocks until a dead connection has drained.
        grpc.aio.init_grpc_aio()
        await self.client.run()

    async def capture(
        self,
        next_capture: Callable[[], Capture | None],
        workers: int,
        step: Callable[[Capture, str], AbstractContextManager[None]] = lambda *_: nullcontext(),
    ) -> None:
        """Prepare and spool captures in worker threads, which never wait for the network.

        `next_capture` blocks until one is due, and returns None when there are no more. `step` returns a context
        manager that surrounds all of the work on a capture.
        """
        loop = asyncio.get_running_loop()

        def work() -> None:
            for capture in iter(next_capture, None):
                request = capture.request
                started = self._clock()
                split = self._choose_split()
                unsent = CaptureMetadata(capture.due, split, 0, capture.name, capture.replaces)
                try:
                    with step(capture, split):
                        submission = capture.prepare(split).SerializeToString(deterministic=True)
                        metadata = unsent._replace(size=len(submission))
                        self._spool.put(request, submission, metadata)
                    loop.call_soon_threadsafe(self._send, request, submission, metadata, self._clock() - started)
                except UnusablePhotoError as error:
                    answer = wire.Answer(id=request, rejected=str(error))
                    loop.call_soon_threadsafe(self._answer_locally, answer, unsent)
                except OSError as error:
                    reason = error.strerror or str(error)
                    log.error("image %d is refused: %s", request, reason)
                    loop.call_soon_threadsafe(self._answer_locally, wire.Answer(id=request, shed=reason), unsent)

        threads = ThreadPoolExecutor(workers)
        await asyncio.gather(*(loop.run_in_executor(threads, work) for _ in range(workers)))

    def _choose_split(self) -> str:
        if isinstance(self._split, str):
            return self._split
        self._split.rtt = self.client.rtt
        return self._split.choose()

    def _retract_replaced(self, metadata: CaptureMetadata) -> None:
        for request in metadata.replaces:
            self.client.retract(request)

    def _send(self, request: int, submission: bytes, metadata: CaptureMetadata, edge_seconds: float) -> None:
        if isinstance(self._split, SplitChooser):
            self._split.observe_preparation(metadata.split, edge_seconds, metadata.size)
        now = self._clock()
        self._sent_at[request] = now
        self._retract_replaced(metadata)
        self.client.submit(request, submission)
        self._on_event(Spooled(request, now, metadata))

    def _report_finished(self, answer: wire.Answer, metadata: CaptureMetadata) -> None:
        self._on_event(Finished(answer.id, self._clock(), metadata, answer.SerializeToString()))
        if answer.rejected:
            log.warning("image %d: %s", answer.id, answer.rejected)

    def _handle_answer(self, answer: wire.Answer) -> None:
        metadata = self._spool.unanswered[answer.id]
        sent_at = self._sent_at.pop(answer.id, None)
        self._report_finished(answer, metadata)
        if sent_at and isinstance(self._split, SplitChooser) and answer.HasField("assessment"):
            self._split.observe_answer(
                metadata.split,
                bytes_up=metadata.size,
                bytes_down=answer.ByteSize(),
                response_seconds=self._clock() - sent_at,
                queue_seconds=answer.started_at - answer.received_at,
                cloud_seconds=answer.finished_at - answer.started_at,
            )

    def _answer_locally(self, answer: wire.Answer, metadata: CaptureMetadata) -> None:
        """Finish a capture that was never sent. A rejection is final, but a shed capture may be taken again."""
        try:
            self._report_finished(answer, metadata)
        except OSError as error:
            log.error("the answer to image %d cannot be saved: %s", answer.id, error.strerror)
            return
        if answer.rejected:
            self._retract_replaced(metadata)
            self._spool.mark_answered(answer.id)
