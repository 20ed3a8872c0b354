"""Cameras and clouds, with the emulator's arrivals, choice of split and order of service."""

from collections.abc import Generator, Iterator, Sequence
from typing import Any

from ...cloud.backlog import Backlog, Service
from ...edge import retry
from ...edge.chooser import Chooser, Trial
from ...proto.stream import CHUNK_BYTES
from ...topologies.network import Endpoint
from ..compute import Fixed
from ..records import Request
from ..scenario import Cameras
from ..workload import POOL, first_turn
from .connection import Connection, World
from .flight import HEADERS, SEGMENT
from .payloads import Payloads
from .timing import StandIn

# What Python, gRPC and TLS take to send and receive a message, as the emulator shows between two hosts of one switch.
# Past the first chunk, that work goes on while the network carries the rest.
_MESSAGE_SECONDS, _BYTE_SECONDS = 0.0013, 15e-9
_FRAMING, _RECORD, _RECORD_FRAMING = 24, 16_384, 22  # bytes: of a chunk in gRPC and HTTP/2, and of TLS's records
_HANDSHAKE = 3  # round trips: TCP, TLS and HTTP/2's settings
_SYN_TIMEOUT = 1.0

Compute = Fixed | StandIn


class _Image:
    """An image that a camera holds until it is answered."""

    __slots__ = ("camera", "down", "graded", "row", "times")

    def __init__(self, camera: "Camera", row: Request, down: int, graded: bool) -> None:
        self.camera, self.row, self.down, self.graded = camera, row, down, graded
        self.times: list[float] = []  # the cloud's


def _handling(size: int) -> float:
    return _MESSAGE_SECONDS + _BYTE_SECONDS * (size if size < CHUNK_BYTES else CHUNK_BYTES)


def _framed(size: int) -> int:
    return size + _FRAMING + _RECORD_FRAMING * (size // _RECORD + 1)


class Cloud:
    def __init__(self, world: World, compute: Compute, seed: int) -> None:
        self._clock, self._compute, self._seed = world.clock, compute, seed
        self._largest_batch = compute.largest_batch
        self.cameras: list[Camera] = []
        self.up = False
        self.restart()

    def restart(self) -> None:
        if not self.up:
            self.up, self._idle = True, self._compute.workers
            self._backlog: Backlog[_Image] = Backlog()

    def kill(self) -> None:
        if self.up:
            self.up, self._backlog = False, Backlog()
            for camera in self.cameras:
                camera.lose_stream()

    def receive(self, image: _Image) -> None:
        image.times = [now := self._clock.now]
        if self._idle:  # so nothing is waiting
            self._idle -= 1
            self._serve([image], [image.row.split], now)
            return
        for shed in self._backlog.add(image, image.row.bytes_up, image.camera.service, now):
            shed.times = []
            shed.camera.connection.down.send(_framed(0), shed)

    def _serve(self, batch: list[_Image], splits: list[str], now: float) -> None:
        seconds = self._compute.seconds("cloud", splits, self._seed, batch[0].row.camera, batch[0].row.number)
        self._clock.after(seconds, self._finish, (self._backlog, now, batch))

    def _finish(self, event: Any) -> None:
        backlog, began, batch = event.value
        if backlog is not self._backlog:  # it was killed meanwhile
            return
        now = self._clock.now
        if waiting := backlog.take(self._largest_batch):
            self._serve(waiting, [image.row.split for image in waiting], now)
        else:
            self._idle += 1
        for image in batch:
            image.times += began, now
            image.camera.connection.down.send(_framed(image.down), image)


class Camera:
    def __init__(
        self,
        world: World,
        ends: tuple[Endpoint, Endpoint],
        cloud: Cloud,
        spec: Cameras,
        compute: Compute,
        payloads: Payloads,
        service: Service,
        seed: int,
    ) -> None:
        self._world, self._clock, self._endpoint, self._cloud = world, world.clock, ends[0], cloud
        self._spec, self._compute, self._payloads, self.service, self._seed = spec, compute, payloads, service, seed
        self._turn = first_turn(seed, ends[0].name, payloads.count)
        self.connection = Connection(world, *ends, self._reaching_cloud, self._reaching_camera)
        self._stream = 0  # counts its breaks
        self._connected = True
        self._unanswered: dict[_Image, None] = {}
        self._held = 0
        self._chooser = self._try_splits() if len(spec.splits) > 1 else None
        cloud.cameras.append(self)

    def _try_splits(self) -> Chooser:
        trials = {}
        for split in self._spec.splits:
            sizes = (self._payloads.payload((self._turn + n) % self._payloads.count, split).up for n in range(POOL))
            seconds = self._compute.seconds("edge", [split], self._seed, self._endpoint.name, -1)
            trials[split] = Trial(seconds, next(filter(None, sizes), 0))
        chooser = Chooser(trials, self._spec.arrivals.rate, self._compute.workers)
        chooser.round_trip = self.connection.up.rtt + 2 * _MESSAGE_SECONDS
        return chooser

    def start(self, rows: Sequence[Request], ledger: "Ledger") -> None:
        self._ledger, captures = ledger, iter(rows)
        for _ in range(min(self._compute.workers, len(rows))):
            self._clock.process(self._work(captures))

    def _work(self, captures: Iterator[Request]) -> Generator[Any, None, None]:
        clock, payloads, chooser, split = self._clock, self._payloads, self._chooser, self._spec.split
        for row in captures:
            wait = row.captured - now if row.captured > (now := clock.now) else 0
            if chooser:
                yield clock.timeout(wait)
                wait, split = 0, chooser.choose()
            seconds = self._compute.seconds("edge", (split,), self._seed, row.camera, row.number)
            yield clock.timeout(wait + seconds)
            row.split, turn = split, self._turn + row.number
            up, down, graded = payloads.payload(turn % payloads.count, split)
            if not up or self._held + up > retry.MAX_UNANSWERED_BYTES:
                row.status = "unanswered" if up else "rejected"
                self._ledger.close()
                continue
            row.stage_ends, row.bytes_up = [clock.now], up + payloads.patients[turn % len(payloads.patients)]
            number_bytes = row.number and 1 + (row.number.bit_length() + 6) // 7
            self._unanswered[image := _Image(self, row, down + number_bytes, graded)] = None
            self._held += row.bytes_up
            if chooser:
                chooser.prepared(split, seconds, row.bytes_up)
            if self._connected:
                self.connection.up.send(_framed(row.bytes_up), (image, self._stream))

    def _reaching_cloud(self, delay: float, token: tuple[_Image, int]) -> None:
        self._clock.after(delay + _handling(token[0].row.bytes_up), self._at_cloud, token)

    def _at_cloud(self, event: Any) -> None:
        image, stream = event.value
        if stream == self._stream:
            self._cloud.receive(image)

    def _reaching_camera(self, delay: float, image: _Image) -> None:
        self._clock.after(delay + _handling(image.down), self._at_camera, image)

    def _at_camera(self, event: Any) -> None:
        image, now = event.value, self._clock.now
        if image not in self._unanswered:
            return
        del self._unanswered[image]
        row = image.row
        self._held -= row.bytes_up
        self._ledger.close()
        if len(image.times) < 3:  # it was shed
            return
        row.bytes_down, row.status = image.down, "answered" if image.graded else "rejected"
        self.connection.up.unbooked += HEADERS * (image.down // SEGMENT + 1)  # its acknowledgements
        if image.graded:
            row.stage_ends += *image.times, now
            if self._chooser:
                _, _, queued, computed, _ = row.stages
                self._chooser.answered(row.split, row.bytes_up, image.down, now - row.stage_ends[0], queued, computed)

    def lose_stream(self) -> None:
        self._stream += 1
        self.connection.close()
        if self._connected:
            self._connected = False
            self._clock.process(self._reconnect())

    def _reconnect(self) -> Generator[Any, None, None]:
        clock, connection = self._clock, self.connection
        yield clock.timeout(connection.paths[1].delay + retry.PAUSE)
        backoffs, silence = retry.backoffs(self._world.draw), _SYN_TIMEOUT
        while True:
            stream, next_try = self._stream, clock.now + next(backoffs)
            while not connection.alive:
                yield clock.timeout(silence)
                silence = min(2 * silence, retry.CONNECT_WITHIN)
            yield clock.timeout(connection.up.rtt / 2)
            if self._cloud.up:
                yield clock.timeout((_HANDSHAKE - 0.5) * connection.up.rtt + 2 * _HANDSHAKE * _MESSAGE_SECONDS)
                if stream == self._stream:
                    break
            yield clock.timeout(max(next_try - clock.now, connection.up.rtt / 2))
        self._connected = True
        connection.open()
        for image in self._unanswered:
            connection.up.send(_framed(image.row.bytes_up), (image, self._stream))


class Ledger:
    """Knows when every image has met its end."""

    def __init__(self, world: World, images: int) -> None:
        self.open, self.settled = images, world.clock.event()
        if not images:
            self.settled.succeed()

    def close(self) -> None:
        self.open -= 1
        if not self.open:
            self.settled.succeed()
