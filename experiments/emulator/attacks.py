"""The flood or the scan of a compromised camera. It runs in the camera's namespace, which has no route out."""

import signal
import socket
import time
from collections.abc import Sequence
from itertools import count
from multiprocessing.connection import Connection

from ...topologies.changes import SCAN_PROBE_RATE, FloodStart, ScanStart
from .traffic import send_udp, sleep_until

_DISCARD_PORT = 9
_MAX_SCANNED_HOSTS = 16  # Each takes an entry in the neighbour table, whose size limit the whole host shares.


def _scan(cloud: str, others: Sequence[str], start: float, stop: float) -> None:
    """Send TCP SYNs to one port after another, alternating between the camera's cloud and other devices."""
    targets = [address for other in others[:_MAX_SCANNED_HOSTS] for address in (cloud, other)] or [cloud]
    for number in count():
        sleep_until(start + number / SCAN_PROBE_RATE)
        if time.monotonic() >= stop:
            return
        with socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as probe:
            probe.connect_ex((targets[number % len(targets)], 1 + number % 1023))


def run_attack(
    attack: FloodStart | ScanStart, until: float, cloud: str, others: Sequence[str], parent: Connection
) -> None:
    """Wait for the run's clock, and then attack until that time. `cloud` and `others` are IP addresses."""
    parent.send("ready")
    time_zero = parent.recv()
    start = time_zero + attack.at
    stop = time_zero + until
    sleep_until(start)
    match attack:
        case ScanStart():
            _scan(cloud, others, start, stop)
        case FloodStart():
            sender = socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
            sender.connect((cloud, _DISCARD_PORT))
            send_udp([sender], attack.rate, start, stop)
    signal.pause()
