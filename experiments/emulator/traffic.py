"""Generates background traffic. One process holds the sockets of all of a group's devices, and of their destination."""

import platform
import random
import re
import selectors
import signal
import socket
import struct
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection

from ...dataplane.constants import FULL_FRAME, MSS
from ...dataplane.traffic import MAX_BURST, ConstantRate
from ...topologies.emulation.linux import network_namespace, request_real_time
from ..scenario.workload import Traffic

_UDP_PAYLOAD = 1472  # The bytes of payload in a full frame.
_SO_MAX_PACING_RATE = 47
_UDP_SEGMENT = 103
# Since Linux 6.11, the kernel can cut one write into frames even for a device with no checksum offload.
_HAS_UDP_GSO = [int(part) for part in re.findall(r"\d+", platform.release())[:2]] >= [6, 11]
# At real-time priority, a sender that is faster than this, in bit/s, could starve the machine.
_MAX_REALTIME_RATE = 1e9 if _HAS_UDP_GSO else 200e6


@dataclass(frozen=True)
class Offered:
    """The report that a traffic group sends when it stops."""

    group: str
    share: float  # The share of its rate that it really sent. For TCP this is always 1.


def sleep_until(moment: float) -> None:
    time.sleep(max(moment - time.monotonic(), 0))


def _send_burst(sender: socket.socket, payload: memoryview, frames: int) -> int:
    """Send up to that many full frames, and return the number that the socket took."""
    sent = 0
    with suppress(BlockingIOError, ConnectionRefusedError):
        if _HAS_UDP_GSO:
            sent = sender.send(payload[: frames * _UDP_PAYLOAD]) // _UDP_PAYLOAD
        else:
            for _ in range(frames):
                sent += sender.send(payload[:_UDP_PAYLOAD]) // _UDP_PAYLOAD
    return sent


def send_udp(senders: Sequence[socket.socket], rate: float, start: float, stop: float) -> float:
    """Send at an even total rate from each socket in turn, and return the share of that rate that was really sent.

    What a long stall left unsent is skipped, and not sent as a burst.
    """
    if rate <= _MAX_REALTIME_RATE:
        request_real_time()
    payload = memoryview(random.randbytes(_UDP_PAYLOAD * MAX_BURST))
    if _HAS_UDP_GSO:
        for sender in senders:
            sender.setsockopt(socket.SOL_UDP, _UDP_SEGMENT, _UDP_PAYLOAD)
    schedule = ConstantRate(rate, len(senders), stop - start)
    sent = 0
    while not schedule.finished:
        elapsed = time.monotonic() - start
        while frames := schedule.next_burst(elapsed):
            sent += _send_burst(senders[schedule.device], payload, frames)
        sleep_until(min(start + schedule.next_wake(elapsed), stop))
    return sent / schedule.total if schedule.total else 1


def _send_tcp(senders: Sequence[socket.socket], listener: socket.socket, stop: float) -> None:
    """Keep every connection's send buffer full until `stop`, and discard what arrives."""
    payload = random.randbytes(2**16)
    discarded = bytearray(2**20)
    with selectors.DefaultSelector() as selector:
        selector.register(listener, selectors.EVENT_READ, listener)
        for sender in senders:
            selector.register(sender, selectors.EVENT_WRITE, sender)
        while (left := stop - time.monotonic()) > 0:
            for key, events in selector.select(left):
                try:
                    if key.data is listener:
                        accepted = listener.accept()[0]
                        accepted.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 2**15)
                        selector.register(accepted, selectors.EVENT_READ, accepted)
                    elif events & selectors.EVENT_READ:
                        key.data.recv_into(discarded, 0, socket.MSG_DONTWAIT)
                    else:
                        key.data.send(payload)
                except BlockingIOError:
                    pass
                except OSError:  # TCP gave up, as it will when its slice is starved.
                    selector.unregister(key.data)
        for sender in senders:  # Without a reset, what is still buffered would be sent after the stop.
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            sender.close()


def run_traffic(
    group: str, spec: Traffic, duration: float, devices: Sequence[int], address: str, parent: Connection
) -> None:
    """Send a group's traffic once the run's clock starts, and then report what was offered.

    This runs in the namespace of the destination, `address`. `devices` are processes in the senders' namespaces.
    """
    kind = socket.SOCK_DGRAM if spec.kind == "udp" else socket.SOCK_STREAM
    sink = socket.socket(type=kind)  # A UDP sink is never read. It only prevents ICMP port unreachable.
    sink.bind((address, 0))
    senders = []
    for device in devices:
        with network_namespace(device):
            senders.append(socket.socket(type=kind | socket.SOCK_NONBLOCK))
    if spec.kind == "tcp":
        sink.listen(len(senders))
        if spec.rate:
            pacing_rate = max(round(spec.rate / 8 / len(senders) * MSS / FULL_FRAME), 1)
            for sender in senders:
                sender.setsockopt(socket.SOL_SOCKET, _SO_MAX_PACING_RATE, struct.pack("Q", pacing_rate))
    parent.send("ready")
    time_zero = parent.recv()
    start = time_zero + spec.start
    stop = time_zero + min(spec.stop or duration, duration)
    share = 1.0
    if start < stop:
        sleep_until(start)
        for sender in senders:
            sender.connect_ex(sink.getsockname())
        if spec.kind == "udp":
            share = send_udp(senders, spec.rate or 0, start, stop)
        else:
            _send_tcp(senders, sink, stop)
    parent.send(Offered(group, share))
    signal.pause()
