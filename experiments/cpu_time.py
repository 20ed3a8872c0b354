"""Separates the time that a thread works from its wait for a CPU, which depends on the host's other load."""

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
    """The seconds that a thread spent on a CPU, and blocked on a disk or a GPU."""

    cpu: float
    blocked: float  # This is 0 where the kernel cannot tell it from waiting for a CPU.


class UsageTimer:
    """Measures the usage of the thread that made the timer, from the time that it did."""

    def __init__(self) -> None:
        self._wait_at_start = run_queue_wait()
        self._started = time.perf_counter()
        self._cpu_at_start = time.thread_time()

    def usage(self) -> Usage:
        cpu = time.thread_time() - self._cpu_at_start
        elapsed = time.perf_counter() - self._started
        waited = run_queue_wait()
        if waited is None or self._wait_at_start is None:
            return Usage(cpu, 0)
        return Usage(cpu, max(elapsed - cpu - (waited - self._wait_at_start), 0))
