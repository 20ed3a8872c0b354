"""The twin's model of a camera's gRPC stream to one cloud: its overheads, when it breaks, and how soon it reopens."""

import math
from collections.abc import Callable, Generator
from typing import Any

from ...cloud.backlog import ServiceClass
from ...edge import retry
from ...proto.stream import CHUNK_BYTES
from ...topologies.network import Endpoint
from .cloud import Attempt, Call, Cloud, Image
from .connection import Connection, World

# Python, gRPC and TLS take these times to send and receive a message, as the emulator shows between two hosts of one
# switch. Only the first chunk's bytes count, since the work on later ones overlaps with their transmission.
_SECONDS_PER_MESSAGE = 0.0013
_SECONDS_PER_BYTE = 15e-9

_GRPC_FRAMING_BYTES = 24  # This includes HTTP/2's framing of a chunk.
_TLS_RECORD_BYTES = 16_384
_TLS_FRAMING_BYTES = 22
_HANDSHAKE_ROUND_TRIPS = 4  # There is one each for the probe of the port, TCP, TLS and the call.
_PATH_POLL_INTERVAL = 0.1  # A dead path is checked this many seconds apart.
# These last seconds of the silence timeout fall between two of TCP's retransmission timeouts. A path that comes back
# during them is too late to save the stream.
_RETRANSMISSION_GAP = 0.5


def _processing_seconds(size: int) -> float:
    return _SECONDS_PER_MESSAGE + _SECONDS_PER_BYTE * (size if size < CHUNK_BYTES else CHUNK_BYTES)


def _framed_bytes(size: int) -> int:
    return size + _GRPC_FRAMING_BYTES + _TLS_FRAMING_BYTES * (size // _TLS_RECORD_BYTES + 1)


class SimulatedStream:
    """The counterpart of the real camera's `CloudStream`. It begins open.

    Each callback gets `cloud_number` as its first argument. `on_close` is called whenever the stream closes.
    `on_health` is called when it breaks or reopens, but not while its camera is down.
    """

    def __init__(
        self,
        world: World,
        ends: tuple[Endpoint, Endpoint],
        cloud: Cloud,
        cloud_number: int,
        service: ServiceClass,
        on_answer: Callable[[int, Attempt], None],
        on_health: Callable[[int, bool], None],
        on_close: Callable[[int], None],
    ) -> None:
        self._clock = world.clock
        self._rng = world.rng
        self._cloud = cloud
        self._cloud_number = cloud_number
        self._service = service
        self._on_answer = on_answer
        self._on_health = on_health
        self._on_close = on_close
        self.connection = Connection(world, *ends, self._upload_arriving, self._answer_arriving, self._path_died)
        self._call = Call(self._reply)
        self._camera_up = True
        self._detecting_silence = False
        self._awaiting_reply = 0
        self._busy_since = 0.0
        cloud.on_kill.append(self._cloud_died)

    @property
    def rtt(self) -> float:
        """The round-trip time of a small message, including its processing at both ends."""
        return self.connection.up.rtt + 2 * _SECONDS_PER_MESSAGE

    def send(self, image: Image) -> None:
        """Start to upload an image."""
        if not self._awaiting_reply:
            self._busy_since = self._clock.now
        self._awaiting_reply += 1
        self.connection.up.send(_framed_bytes(image.row.bytes_up), Attempt(image, self._call))

    def stop(self) -> None:
        """Close the stream, because its camera was killed."""
        self._camera_up = False
        self._break()

    def start(self) -> None:
        """Open the stream for a restarted camera, whose first attempt needs no probe of the port."""
        self._camera_up = True
        self._clock.process(self._reconnect(self._call, 0, _HANDSHAKE_ROUND_TRIPS - 1))

    def _upload_arriving(self, delay: float, attempt: Attempt) -> None:
        self._clock.after(delay + _processing_seconds(attempt.image.row.bytes_up), self._deliver_upload, attempt)

    def _deliver_upload(self, event: Any) -> None:
        attempt = event.value
        if not attempt.call.broken and self._cloud.up:
            self._cloud.receive(attempt, self._service)

    def _reply(self, attempt: Attempt, size: int) -> None:
        if not attempt.call.broken:
            self.connection.down.send(_framed_bytes(size), attempt)

    def _answer_arriving(self, delay: float, attempt: Attempt) -> None:
        self._clock.after(delay + _processing_seconds(attempt.image.answer_bytes), self._deliver_answer, attempt)

    def _deliver_answer(self, event: Any) -> None:
        attempt = event.value
        if not attempt.call.broken:
            self._awaiting_reply -= 1
            self._on_answer(self._cloud_number, attempt)

    def _path_died(self) -> None:
        if not self._detecting_silence:
            self._detecting_silence = True
            self._clock.process(self._detect_silence())

    def _detect_silence(self) -> Generator[Any, None, None]:
        """Break the stream if it awaits a reply for the silence timeout before its path comes back."""
        died_at = self._clock.now

        def seconds_left() -> float:
            if not self._awaiting_reply:
                return math.inf
            return max(died_at, self._busy_since) + retry.SILENCE_TIMEOUT - self._clock.now

        while not self.connection.alive or seconds_left() < _RETRANSMISSION_GAP:
            if seconds_left() < 1e-9:
                self._break()
            yield self._clock.timeout(min(seconds_left(), _PATH_POLL_INTERVAL))
        self._detecting_silence = False

    def _cloud_died(self) -> None:
        """Break the stream when the reset from the cloud's host has reached the camera."""
        _, return_path = self.connection.paths
        self._clock.after(return_path.delay, lambda _: self._break())

    def _break(self) -> None:
        self._call.broken = True
        self._call = Call(self._reply)
        self._awaiting_reply = 0
        self.connection.close()
        self._on_close(self._cloud_number)
        if self._camera_up:
            delay = retry.reconnect_delay(self._rng) * retry.FIRST_RETRY_FACTOR
            self._clock.process(self._reconnect(self._call, delay, _HANDSHAKE_ROUND_TRIPS))
            self._on_health(self._cloud_number, False)

    def _reconnect(self, call: Call, delay: float, round_trips: int) -> Generator[Any, None, None]:
        """Open `call` once the cloud is reachable, unless a later break has replaced it by then."""
        yield self._clock.timeout(delay)
        while not call.broken and not (self.connection.alive and self._cloud.up):
            round_trips = _HANDSHAKE_ROUND_TRIPS
            yield self._clock.timeout(retry.reconnect_delay(self._rng))
        yield self._clock.timeout(round_trips * self.rtt)
        if not call.broken:
            self.connection.open()
            self._on_health(self._cloud_number, True)
