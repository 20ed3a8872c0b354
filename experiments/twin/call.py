"""One gRPC call from a camera to a cloud, as the messages that it puts on a TCP connection."""

from collections.abc import Callable
from typing import Any

from ...cloud.backlog import ServiceClass
from ...dataplane.constants import TCP_HEADERS
from ...dataplane.event_queue import Alarm
from ...proto.stream import CHUNK_BYTES, FIRST_CHUNK_BYTES, HEARTBEAT_INTERVAL
from ...topologies.network import Endpoint
from .cloud import Attempt, Cloud, Image
from .fabric import Application, Fabric

# Python, gRPC and TLS take these times to send and receive a message, as the emulator shows between two hosts of one
# switch. Only the first chunk's bytes count, since the work on later ones overlaps with their transmission.
_SECONDS_PER_MESSAGE = 0.0013
_SECONDS_PER_BYTE = 15e-9

SYN_BYTES = 8  # A SYN's options are this much longer than those of other segments.
SYN_FRAME = TCP_HEADERS + SYN_BYTES
# The camera and the cloud send these bytes in turn, as a capture shows: TCP's handshake, then TLS's with HTTP/2's
# settings, and then the call's headers.
_HANDSHAKE = (SYN_BYTES, SYN_BYTES, 1451, 1943, 769, 1573, 302, 122)
_GRPC_FRAMING_BYTES = 14  # This includes HTTP/2's.
_CHUNK_FIELD_BYTES = 10
_TLS_RECORD_BYTES = 16_384
_TLS_FRAMING_BYTES = 22

_FIRST_CHUNK = "first chunk"
_HEARTBEAT = "heartbeat"


def _processing_seconds(size: int) -> float:
    return _SECONDS_PER_MESSAGE + _SECONDS_PER_BYTE * (size if size < CHUNK_BYTES else CHUNK_BYTES)


def _framed_bytes(size: int) -> int:
    return size + _GRPC_FRAMING_BYTES + _TLS_FRAMING_BYTES * (size // _TLS_RECORD_BYTES + 1)


_FIRST_CHUNK_FRAMED = _framed_bytes(FIRST_CHUNK_BYTES + _CHUNK_FIELD_BYTES)


class Call:
    """Connects at once. SimPy calls `on_open` and `on_reset` with an event whose value is the call.

    `on_reply` gets an event whose value is the attempt that was answered. For a heartbeat it is the call.
    """

    def __init__(
        self,
        fabric: Fabric,
        ends: tuple[Endpoint, Endpoint],
        cloud: Cloud,
        service: ServiceClass,
        on_open: Callable[[Any], None],
        on_reply: Callable[[Any], None],
        on_reset: Callable[[Any], None],
    ) -> None:
        self.broken = False  # Whether the cloud knows that the call has ended.
        self.rtt = 0.0  # The time of the handshake's last round trip, with the processing at both ends.
        self._clock = fabric.clock
        self._cloud = cloud
        self._service = service
        self._on_open = on_open
        self._on_reply = on_reply
        self._on_reset = on_reset
        self._owed = 0  # The answers that the cloud owes. It sends heartbeats for as long as there are any.
        self._last_step_at = 0.0
        self._heartbeat = Alarm(fabric.clock.packets, self._send_heartbeat)
        self._at_camera, self._at_cloud = fabric.connect(
            *ends,
            Application(self._camera_receives, self._camera_is_reset),
            Application(self._cloud_receives, self.end_at_cloud),
        )
        self._at_camera.write(_HANDSHAKE[0], 0, self._clock.now)

    def forget_warm_up(self) -> None:
        """Behave as if the call had only just opened, as in the emulator. BBR's timing of PROBE_RTT depends on that."""
        for socket in (self._at_camera, self._at_cloud):
            socket.sender.control.renew_min_rtt(self._clock.now)

    def send(self, image: Image) -> None:
        """Upload an image. Its first chunk is small, and is a write of its own."""
        now = self._clock.now
        rest = image.row.bytes_up - FIRST_CHUNK_BYTES
        self._at_camera.write(_FIRST_CHUNK_FRAMED, _FIRST_CHUNK, now)
        self._at_camera.write(_framed_bytes(max(rest, 0) + _CHUNK_FIELD_BYTES), Attempt(image, self), now)

    def reply(self, attempt: Attempt, size: int) -> None:
        """Send the camera an answer of so many bytes."""
        now = self._clock.now
        self._at_cloud.write(_framed_bytes(size), attempt, now)
        self._owed -= 1
        if self._owed and not self.broken:
            self._heartbeat.set(now + HEARTBEAT_INTERVAL)
        else:
            self._heartbeat.clear()

    def end_at_camera(self) -> None:
        self._at_camera.abort(self._clock.now)

    def end_at_cloud(self, now: float) -> None:
        self.broken = True
        self._heartbeat.clear()
        self._at_cloud.abort(now)

    def _send_heartbeat(self, now: float) -> None:
        self._at_cloud.write(_framed_bytes(0), _HEARTBEAT, now)
        self._heartbeat.set(now + HEARTBEAT_INTERVAL)

    def _cloud_receives(self, message: Any, now: float) -> None:
        if message is _FIRST_CHUNK:
            self._owed += 1
            if self._owed == 1:
                self._heartbeat.set(now + HEARTBEAT_INTERVAL)
        elif isinstance(message, Attempt):
            self._clock.at(now + _processing_seconds(message.image.row.bytes_up), self._deliver_upload, message)
        elif self._cloud.up:
            self._at_cloud.write(_HANDSHAKE[message + 1], message + 1, now)
        else:
            self.end_at_cloud(now)

    def _deliver_upload(self, event: Any) -> None:
        if self._cloud.up and not self.broken:
            self._cloud.receive(event.value, self._service)

    def _camera_receives(self, message: Any, now: float) -> None:
        if isinstance(message, Attempt):
            self._clock.at(now + _processing_seconds(message.image.answer_bytes), self._on_reply, message)
        elif message is _HEARTBEAT:
            self._clock.at(now, self._on_reply, self)
        elif message + 1 < len(_HANDSHAKE):
            self._last_step_at = now
            self._at_camera.write(_HANDSHAKE[message + 1], message + 1, now)
        else:
            self.rtt = now - self._last_step_at + 2 * _SECONDS_PER_MESSAGE
            self._clock.at(now, self._on_open, self)

    def _camera_is_reset(self, now: float) -> None:
        self._clock.at(now, self._on_reset, self)
