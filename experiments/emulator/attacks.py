"""A camera that floods or scans. It runs in the camera's namespace, from which nothing leads out of the sandbox."""

import signal
import socket
import time
from collections.abc import Sequence
from itertools import count
from multiprocessing.connection import Connection

from ...topologies.events import PROBES_A_SECOND, Change
from .traffic import send_udp, sleep_until

_DISCARD = 9
_MOST_ADDRESSES = 16  # each takes a place in a neighbour table whose size the host shares


def _scan(cloud: str, others: Sequence[str], start: float, stop: float) -> None:
    """Turn about, the next port of its cloud and of another device."""
    targets = [address for other in others[:_MOST_ADDRESSES] for address in (cloud, other)] or [cloud]
    for number in count():
        sleep_until(start + number / PROBES_A_SECOND)
        if time.monotonic() >= stop:
            return
        with socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as probe:
            probe.connect_ex((targets[number % len(targets)], 1 + number % 1023))


def misbehave(change: Change, until: float, cloud: str, others: Sequence[str], parent: Connection) -> None:
    parent.send("ready")
    zero = parent.recv()
    sleep_until(zero + change.at)
    if change.kind == "scan":
        _scan(cloud, others, zero + change.at, zero + until)
    else:
        sender = socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        sender.connect((cloud, _DISCARD))
        send_udp([sender], change.rate, zero + change.at, zero + until)
    signal.pause()
