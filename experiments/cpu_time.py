"""Separates the time that a thread works from its wait for a CPU, which depends on the host's other load."""

import time
from pathlib import Path
from typing import NamedTuple

_SCHEDSTAT = Path("/proc/thread-self/schedstat")


class RunQueueWait(NamedTuple):
    """How long a thread has been runnable but not running, and how many times it has been given a CPU."""

    seconds: float
    dispatches: int


def run_queue_wait(schedstat: Path = _SCHEDSTAT) -> RunQueueWait | None:
    """Return this thread's totals so far, where the kernel counts them."""
    try:
        _, waited, dispatches = schedstat.read_text().split()
    except FileNotFoundError:
        return None
    return RunQueueWait(int(waited) / 1e9, int(dispatches))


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
        return Usage(cpu, max(elapsed - cpu - (waited.seconds - self._wait_at_start.seconds), 0))
