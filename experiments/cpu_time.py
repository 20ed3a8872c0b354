"""Tells the time that a thread works from the time that it waits for a CPU, which depends on the host's other load."""

import time
from pathlib import Path
from typing import NamedTuple

_SCHEDSTAT = Path("/proc/thread-self/schedstat")


def run_queue_wait(schedstat: Path = _SCHEDSTAT) -> float | None:
    """Return the seconds for which this thread has been runnable but not running, where the kernel counts them."""
    try:
        return int(schedstat.read_text().split()[1]) / 1e9
    except FileNotFoundError:
        return None


class Usage(NamedTuple):
    cpu: float
    blocked: float  # on a disk or a GPU. It is 0 where it cannot be told from waiting for a CPU


class UsageTimer:
    """Times the thread that made it."""

    def __init__(self) -> None:
        self._waited = run_queue_wait()
        self._began = time.perf_counter()
        self._cpu = time.thread_time()

    def usage(self) -> Usage:
        cpu = time.thread_time() - self._cpu
        elapsed = time.perf_counter() - self._began
        waited = run_queue_wait()
        if waited is None or self._waited is None:
            return Usage(cpu, 0)
        return Usage(cpu, max(elapsed - cpu - (waited - self._waited), 0))
