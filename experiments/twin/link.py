"""A camera's stream to one cloud: what it costs, when it breaks, and how soon it is back."""

import math
from collections.abc import Callable, Generator
from typing import Any

from ...cloud.backlog import Service
from ...edge import retry
from ...proto.stream import CHUNK_BYTES
from ...topologies.network import Endpoint
from .cloud import Cloud, Job
from .connection import Connection, World

# What Python, gRPC and TLS take to send and receive a message, as the emulator shows between two hosts of one switch.
# Past the first chunk, that work goes on while the network carries the rest.
MESSAGE_SECONDS, _BYTE_SECONDS = 0.0013, 15e-9
_FRAMING, _RECORD, _RECORD_FRAMING = 24, 16_384, 22  # bytes: of a chunk in gRPC and HTTP/2, and of TLS's records
_HANDSHAKE = 4  # round trips: a try at the port, then TCP, TLS and the call
_LOOK_EVERY = 0.1  # seconds, while its path is dead
_NO_RETRANSMISSION = 0.5  # the last seconds of a camera's patience, which fall between two of TCP's timeouts


def _handling(size: int) -> float:
    return MESSAGE_SECONDS + _BYTE_SECONDS * (size if size < CHUNK_BYTES else CHUNK_BYTES)


def _framed(size: int) -> int:
    return size + _FRAMING + _RECORD_FRAMING * (size // _RECORD + 1)


class SimulatedStream:
    def __init__(
        self,
        world: World,
        ends: tuple[Endpoint, Endpoint],
        cloud: Cloud,
        service: Service,
        on_answer: Callable[[Job], None],
        on_change: Callable[[], None],
    ) -> None:
        self._world, self._clock, self._cloud, self._service = world, world.clock, cloud, service
        self._on_answer, self._on_change = on_answer, on_change
        self.connection = Connection(world, *ends, self._reaching_cloud, self._reaching_camera, self._path_died)
        self.stream = 0  # counts its breaks
        self.healthy, self._wanted, self._watching = True, True, False
        self._outstanding, self._busy_since = 0, 0.0
        cloud.on_kill.append(self._cloud_died)

    def send(self, job: Job) -> None:
        if not self._outstanding:
            self._busy_since = self._clock.now
        self._outstanding += 1
        self.connection.up.send(_framed(job.row.bytes_up), job)

    def _reaching_cloud(self, delay: float, job: Job) -> None:
        self._clock.after(delay + _handling(job.row.bytes_up), self._at_cloud, job)

    def _at_cloud(self, event: Any) -> None:
        if event.value.stream == self.stream and self._cloud.up:
            self._cloud.receive(event.value, self._service)

    def answer(self, job: Job, size: int) -> None:
        if job.stream == self.stream:
            self.connection.down.send(_framed(size), job)

    def _reaching_camera(self, delay: float, job: Job) -> None:
        self._clock.after(delay + _handling(job.image.down), self._at_camera, job)

    def _at_camera(self, event: Any) -> None:
        if event.value.stream == self.stream:
            self._outstanding -= 1
            self._on_answer(event.value)

    def _path_died(self) -> None:
        if not self._watching:
            self._watching = True
            self._clock.process(self._watch())

    def _watch(self) -> Generator[Any, None, None]:
        last_heard = self._clock.now

        def patience() -> float:
            end = max(last_heard, self._busy_since) + retry.SILENCE
            return end - self._clock.now if self._outstanding else math.inf

        while not self.connection.alive or patience() < _NO_RETRANSMISSION:
            if patience() < 1e-9:
                self._break()
            yield self._clock.timeout(min(patience(), _LOOK_EVERY))
        self._watching = False

    def _cloud_died(self) -> None:
        """Its host says so, one trip later."""
        self._clock.after(self.connection.paths[1].delay, lambda _: self._break())

    def _break(self) -> None:
        self.stream += 1
        self.healthy, self._outstanding = False, 0
        self.connection.close()
        if self._wanted:
            self._clock.process(self._reconnect(self.stream, retry.pause(self._world.draw) * retry.FIRST_RETRY_FACTOR))
            self._on_change()

    def stop(self) -> None:
        self._wanted = False
        self._break()

    def start(self) -> None:
        self._wanted = True
        self._clock.process(self._reconnect(self.stream, 0, _HANDSHAKE - 1))

    def _reconnect(self, stream: int, pause: float, trips: int = _HANDSHAKE) -> Generator[Any, None, None]:
        clock, connection = self._clock, self.connection
        yield clock.timeout(pause)
        while stream == self.stream and not (connection.alive and self._cloud.up):
            trips = _HANDSHAKE
            yield clock.timeout(retry.pause(self._world.draw))
        yield clock.timeout(trips * (connection.up.rtt + 2 * MESSAGE_SECONDS))
        if stream == self.stream:
            self.healthy = True
            connection.open()
            self._on_change()
