"""A camera's stream to its cloud."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable

import grpc

from ..proto import stream
from ..proto import wire_pb2 as wire
from ..proto.identity import Identity
from . import retry

_OPTIONS = (
    *stream.OPTIONS,
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", round(1000 * retry.FIRST_BACKOFF)),
    ("grpc.max_reconnect_backoff_ms", round(1000 * retry.LONGEST_BACKOFF)),
)

log = logging.getLogger(__name__)


class Client:
    """Keeps each submission until it is answered, and sends it again if the stream has to be reopened."""

    def __init__(self, target: str, identity: Identity, on_answer: Callable[[wire.Answer], None]) -> None:
        self.connected = asyncio.Event()
        self._target, self._identity, self._on_answer = target, identity, on_answer
        self._unanswered: dict[int, bytes] = {}
        self._held = 0
        self.round_trip = 0.0  # that the stream took to open, once the channel was ready
        self._outbox: asyncio.Queue[int] = asyncio.Queue()

    def submit(self, request: int, submission: bytes) -> bool:
        """Never waits. False when too much is unanswered already."""
        if self._held + len(submission) > retry.MAX_UNANSWERED_BYTES:
            return False
        self._unanswered[request] = submission
        self._held += len(submission)
        self._outbox.put_nowait(request)
        return True

    async def _chunks(self, outbox: asyncio.Queue[int]) -> AsyncIterator[wire.Chunk]:
        while True:
            request = await outbox.get()
            for chunk in stream.chunks(request, self._unanswered[request]):
                yield chunk

    async def run(self) -> None:
        """Until cancelled."""
        async with grpc.aio.secure_channel(f"ipv4:{self._target}", self._identity.as_client(), _OPTIONS) as channel:
            assess = channel.stream_stream(
                f"/{stream.SERVICE}/{stream.METHOD}", wire.Chunk.SerializeToString, wire.Answer.FromString
            )
            while True:
                await channel.channel_ready()
                asked, call = time.monotonic(), assess(self._chunks(self._outbox), wait_for_ready=True)
                try:
                    await call.initial_metadata()
                    self.round_trip = time.monotonic() - asked
                    self.connected.set()
                    async for answer in call:
                        if (submission := self._unanswered.pop(answer.id, None)) is not None:
                            self._held -= len(submission)
                            self._on_answer(answer)
                except grpc.aio.AioRpcError as error:
                    log.warning("the stream to %s broke: %s", self._target, error.details())
                self._outbox = asyncio.Queue()
                for request in self._unanswered:
                    self._outbox.put_nowait(request)
                await asyncio.sleep(retry.PAUSE)
