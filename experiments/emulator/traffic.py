"""Background traffic. One process holds the sockets of all of a group's devices, and of their destination."""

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

from ...topologies.emulation.linux import ask_real_time, network_of
from ...topologies.radio import FULL_FRAME
from ..scenario.workload import Traffic

_UDP_PAYLOAD, _TCP_PAYLOAD = 1472, 1448  # of a full frame
_TICK = 0.002
_TRAIN = 10  # frames that one device may send in a row, of those that fall due in a tick
_SO_MAX_PACING_RATE, _UDP_SEGMENT = 47, 103
# Since Linux 6.11, the kernel can cut one write into frames even for a device with no checksum offload.
_SEGMENTS = [int(part) for part in re.findall(r"\d+", platform.release())[:2]] >= [6, 11]
# Bits a second. Faster than this at real-time priority, a sender could starve the machine.
_MAX_REALTIME_RATE = 1e9 if _SEGMENTS else 200e6


@dataclass(frozen=True)
class Offered:
    group: str
    share: float  # of its rate, that UDP traffic really sent


def sleep_until(moment: float) -> None:
    time.sleep(max(moment - time.monotonic(), 0))


def send_udp(senders: Sequence[socket.socket], rate: float, start: float, stop: float) -> float:
    """Evenly, device after device. What a stall of over 50 ms left unsent is skipped, and not sent as a burst."""
    if rate <= _MAX_REALTIME_RATE:
        ask_real_time()
    frames_a_second, payload = rate / 8 / FULL_FRAME, memoryview(random.randbytes(_UDP_PAYLOAD * _TRAIN))
    for sender in senders if _SEGMENTS else ():
        sender.setsockopt(socket.SOL_UDP, _UDP_SEGMENT, _UDP_PAYLOAD)
    done, sent, given = 0, 0, [0] * len(senders)
    while done < (total := int((stop - start) * frames_a_second)):
        elapsed = time.monotonic() - start
        due = min(int(elapsed * frames_a_second) + 1, total)
        for left in range(due - max(done, int((elapsed - 0.05) * frames_a_second)), 0, -_TRAIN):
            sender, train = senders[turn := given.index(min(given))], min(left, _TRAIN)
            given[turn] += train
            with suppress(BlockingIOError, ConnectionRefusedError):
                for _ in range(1 if _SEGMENTS else train):
                    sent += sender.send(payload[: (train if _SEGMENTS else 1) * _UDP_PAYLOAD]) // _UDP_PAYLOAD
        done = due
        sleep_until(min(start + max(done / frames_a_second, elapsed + _TICK), stop))
    return sent / total if total else 1


def _send_tcp(senders: Sequence[socket.socket], listener: socket.socket, stop: float) -> None:
    payload, discarded = random.randbytes(2**16), bytearray(2**20)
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
                except OSError:  # TCP gave up, as it will when its slice is starved
                    selector.unregister(key.data)
        for sender in senders:  # a reset, or what is still buffered would be sent after the stop
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            sender.close()


def run_traffic(
    group: str, spec: Traffic, duration: float, devices: Sequence[int], address: str, parent: Connection
) -> None:
    """Runs in the destination's namespace. `devices` are processes in the senders' namespaces."""
    kind = socket.SOCK_DGRAM if spec.kind == "udp" else socket.SOCK_STREAM
    sink = socket.socket(type=kind)  # for UDP it is never read: it only keeps the destination from refusing
    sink.bind((address, 0))
    senders = []
    for device in devices:
        with network_of(device):
            senders.append(socket.socket(type=kind | socket.SOCK_NONBLOCK))
    if spec.kind == "tcp":
        sink.listen(len(senders))
        for sender in senders if spec.rate else ():
            pace = round((spec.rate or 0) / 8 / len(senders) * _TCP_PAYLOAD / FULL_FRAME)
            sender.setsockopt(socket.SOL_SOCKET, _SO_MAX_PACING_RATE, struct.pack("Q", max(pace, 1)))
    parent.send("ready")
    zero = parent.recv()
    start, stop = zero + spec.start, zero + min(spec.stop or duration, duration)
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
