"""Writes frames to a pcap file, at the times at which the model had them arrive."""

import heapq
import math
import struct
import time
from itertools import count
from pathlib import Path

_HEADER = struct.pack("IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)  # version 2.4, microseconds, Ethernet
_RECORD = struct.Struct("IIII")
_EPOCH = time.time() - time.monotonic()
_DISORDER = 0.02  # seconds; switches are handed frames early, so a link's two directions come out of step


class Capture:
    def __init__(self, path: Path) -> None:
        self._file = path.open("wb", buffering=2**16)
        self._file.write(_HEADER)
        self._held: list[tuple[float, int, bytes]] = []  # a heap
        self._order = count()

    def record(self, at: float, frame: bytes) -> None:
        heapq.heappush(self._held, (at, next(self._order), frame))
        self._write(at - _DISORDER)

    def _write(self, until: float) -> None:
        while self._held and self._held[0][0] <= until:
            at, _, frame = heapq.heappop(self._held)
            seconds, microseconds = divmod(round((at + _EPOCH) * 1e6), 10**6)
            self._file.write(_RECORD.pack(seconds, microseconds, len(frame), len(frame)) + frame)

    def flush(self) -> None:
        self._write(math.inf)
        self._file.flush()
