"""Makes a node's step take what it would on a core of its own, and notes how much later the host let it end."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..cpu_time import UsageTimer, run_queue_wait


@dataclass(frozen=True)
class Step:
    """One image's share of a step."""

    camera: str
    request: int
    live: bool
    batch: int
    worked: float  # on a core of its own, or the planned time
    host_delay: float  # how much later it ended than it would have there, counting the steps that it queued behind


@dataclass(frozen=True)
class HostDelay:
    """Time for which a node's event loop waited for a CPU while it carried an image."""

    camera: str
    request: int
    seconds: float


class Stopwatch(threading.local):
    """Its state is separate for each worker thread."""

    def __init__(self, report: Callable[[Step], None]) -> None:
        self._report = report
        self._free_at = 0.0  # on a core of its own
        self._charged = 0.0

    def charge(self, seconds: float) -> None:
        """Add to the current live step the CPU time of work that was done before the clock started."""
        self._charged += seconds

    @contextmanager
    def step(self, images: Sequence[tuple[str, int]], due: float, planned: float | None) -> Iterator[None]:
        """Surround the work on a batch of cameras' requests. Without a `planned` time, the step is live."""
        timer = UsageTimer()
        self._charged = 0.0
        try:
            yield
        finally:  # it takes time to reject an image too
            worked = self._charged + sum(timer.usage()) if planned is None else planned
            # Counting from when it should have begun keeps oversleeping from adding up in a queue.
            self._free_at = max(due, self._free_at) + worked
            time.sleep(max(self._free_at - time.monotonic(), 0))
            host_delay = max(time.monotonic() - self._free_at, 0)
            for camera, request in images:
                self._report(Step(camera, request, planned is None, len(images), worked / len(images), host_delay))


class LoopDelay:
    """Watches the main thread, whose event loop sends and receives a node's images."""

    def __init__(self) -> None:
        self._schedstat = Path(f"/proc/self/task/{os.getpid()}/schedstat")
        self._lock = threading.Lock()
        self._seen = run_queue_wait(self._schedstat) or 0

    def since_last_asked(self) -> float:
        with self._lock:
            before = self._seen
            self._seen = run_queue_wait(self._schedstat) or 0
            return self._seen - before
