"""Writes frames to a pcap file, at the times at which the model had them arrive."""

import heapq
import math
import struct
import time
from itertools import count
from pathlib import Path

_HEADER = struct.pack("IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)  # Version 2.4, with microseconds, for Ethernet.
_RECORD = struct.Struct("IIII")
_WALL_CLOCK_OFFSET = time.time() - time.monotonic()
# Switches are handed frames early, so a link's two directions may be recorded this many seconds out of order.
_REORDER_WINDOW = 0.02


class Capture:
    """A pcap file that is being written."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb", buffering=2**16)
        self._file.write(_HEADER)
        self._pending: list[tuple[float, int, bytes]] = []  # A heap, by time.
        self._sequence = count()

    def record(self, at: float, frame: bytes) -> None:
        """Add a frame that arrives at that time on the monotonic clock."""
        heapq.heappush(self._pending, (at, next(self._sequence), frame))
        self._write(at - _REORDER_WINDOW)

    def _write(self, until: float) -> None:
        while self._pending and self._pending[0][0] <= until:
            at, _, frame = heapq.heappop(self._pending)
            seconds, microseconds = divmod(round((at + _WALL_CLOCK_OFFSET) * 1e6), 10**6)
            self._file.write(_RECORD.pack(seconds, microseconds, len(frame), len(frame)) + frame)

    def flush(self) -> None:
        self._write(math.inf)
        self._file.flush()
