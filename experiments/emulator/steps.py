"""Times a node's step, live or planned, and notes how much of it was the host's fault."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Step:
    camera: str
    request: int
    live: bool
    worked: float  # CPU time, or the planned time
    waited: float  # for a CPU, or past the planned time
    held_up: float  # at most this much later than on a machine of its own, counting the steps it queued behind


def _waited_for_cpu() -> float:
    """Seconds that this thread has been ready to run but not running. Some kernels do not count it."""
    path = Path("/proc/thread-self/schedstat")
    return int(path.read_text().split()[1]) / 1e9 if path.exists() else 0


class Stopwatch(threading.local):
    """Its state is separate for each worker thread."""

    def __init__(self, report: Callable[[Step], None]) -> None:
        self._report = report
        self._free_at = 0.0  # on a machine of its own
        self._waited = _waited_for_cpu()

    @contextmanager
    def step(self, images: Sequence[tuple[str, int]], due: float, planned: float | None) -> Iterator[None]:
        """For a batch of cameras' requests. It is made to last the `planned` time, unless it is live."""
        began, used = time.monotonic(), time.thread_time()
        yield
        if planned is not None:
            # Counting from when it should have begun keeps oversleeping from adding up in a queue.
            self._free_at = max(due, self._free_at) + planned
            time.sleep(max(self._free_at - time.monotonic(), 0))
            worked, waited = planned, time.monotonic() - self._free_at
        else:
            before, self._waited = self._waited, _waited_for_cpu()
            worked, waited = time.thread_time() - used, self._waited - before
            self._free_at = max(due, self._free_at) + max(time.monotonic() - began - waited, worked)
        held_up = max(time.monotonic() - self._free_at, 0)
        for camera, request in images:
            self._report(Step(camera, request, planned is None, worked / len(images), waited / len(images), held_up))
