"""Runs worker processes that each use one CPU core."""

import signal
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager

from .errors import HostError

# This environment keeps the numerical libraries of a process to one thread.
ONE_CORE = {
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    # Otherwise glibc returns every image-sized array to the kernel, and faults it in again for the next image.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
}


@contextmanager
def processes(count: int) -> Iterator[Executor]:
    """Yield a pool of workers, which leave Ctrl-C to their parent and do not run its script again."""
    import loky  # The sandbox starts sooner without it.

    pool = loky.ProcessPoolExecutor(
        count, env=ONE_CORE, timeout=10, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)
    )
    try:
        yield pool
    except BrokenExecutor:
        raise HostError("a worker was killed, perhaps for lack of memory; what was finished is kept") from None
    finally:
        pool.shutdown(kill_workers=True)
