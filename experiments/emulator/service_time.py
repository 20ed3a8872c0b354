"""Makes each step of a node take as long as it would on a dedicated core, and measures the delay that the host adds.

A step is a camera's preparation of one image, or a cloud's work on one batch.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..cpu_time import UsageTimer, run_queue_wait

# An image waits for a node's loop when it comes from the network, when it comes from the worker, and twice for gRPC's
# own threads, whose waits are taken to be like the loop's.
_CRITICAL_WAKEUPS = 4


@dataclass(frozen=True)
class Step:
    """One image's share of a step.

    `worked` is its share of the time on a dedicated core, or of the planned time. `host_delay` is how much later the
    step ended than it would have on that core, including the delays of the steps that it queued behind.
    """

    camera: str
    request: int
    live: bool
    batch: int
    worked: float
    host_delay: float


@dataclass(frozen=True)
class HostDelay:
    """The time for which a node's event loop waited for a CPU while it carried an image."""

    camera: str
    request: int
    seconds: float


class Stopwatch(threading.local):
    """Paces a node's steps, and reports each as a `Step`. Its state is separate for each worker thread."""

    def __init__(self, report: Callable[[Step], None]) -> None:
        self._report = report
        self._free_at = 0.0  # A dedicated core would have finished the last step at this time.
        self._charged = 0.0

    def charge(self, seconds: float) -> None:
        """Add to the current live step the CPU time of work that was done before the clock started."""
        self._charged += seconds

    @contextmanager
    def step(self, images: Sequence[tuple[str, int]], due: float, planned: float | None) -> Iterator[None]:
        """Surround the work on a batch, whose images are given by camera and request, and sleep until it should end.

        Without a `planned` time the step is live, and takes the CPU time that its work used.
        """
        timer = UsageTimer()
        self._charged = 0.0
        try:
            yield
        finally:  # Rejecting an image takes time too.
            worked = self._charged + sum(timer.usage()) if planned is None else planned
            # Counting from when it should have begun keeps oversleeping from adding up in a queue.
            self._free_at = max(due, self._free_at) + worked
            time.sleep(max(self._free_at - time.monotonic(), 0))
            host_delay = max(time.monotonic() - self._free_at, 0)
            for camera, request in images:
                self._report(Step(camera, request, planned is None, len(images), worked / len(images), host_delay))


class LoopDelay:
    """Estimates how much an image is delayed because the node's event loop, its main thread, waits for a CPU.

    The loop wakes many times during a long upload, but those waits overlap with the time on the network. Only the few
    at the image's ends add to its latency.
    """

    def __init__(self) -> None:
        self._schedstat = Path(f"/proc/self/task/{os.getpid()}/schedstat")
        self._lock = threading.Lock()
        self._total = run_queue_wait(self._schedstat)

    def since_last_call(self) -> float:
        """Return the seconds of delay for one image, from the mean wait since the previous call."""
        with self._lock:
            before = self._total
            after = self._total = run_queue_wait(self._schedstat)
        if before is None or after is None:
            return 0
        dispatches = max(after.dispatches - before.dispatches, _CRITICAL_WAKEUPS)
        return (after.seconds - before.seconds) * _CRITICAL_WAKEUPS / dispatches
