"""Processes that each stand for one core."""

import signal
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager

from .errors import HostError

ONE_CORE = {
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    # Else glibc returns every image-sized array to the kernel, and faults it in again for the next image.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
}


@contextmanager
def processes(count: int) -> Iterator[Executor]:
    """They leave Ctrl-C to their parent, and do not run its script again."""
    import loky  # the sandbox starts sooner without it

    ignoring = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    pool = loky.ProcessPoolExecutor(count, env=ONE_CORE, timeout=10, **ignoring)
    try:
        yield pool
    except BrokenExecutor:
        raise HostError("a worker was killed, perhaps for want of memory; what was finished is kept") from None
    finally:
        pool.shutdown(kill_workers=True)
