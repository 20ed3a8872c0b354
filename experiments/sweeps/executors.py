"""Spreads runs over this machine's cores, or over a Dask cluster. Each run comes back as its files."""

import errno
import socket
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import as_completed
from contextlib import contextmanager, nullcontext
from importlib.metadata import version
from pathlib import Path

import loky

from ...common.cores import processes
from ...common.errors import HostError, InputError
from ..backends import execute, store
from ..plugins import load_plugins
from ..run_options import RunOptions
from ..scenario.model import Scenario

Files = dict[str, bytes]  # The contents of a run's files, by their paths within its folder.

_CLUSTER_TIMEOUT = 15  # The seconds to wait for a Dask scheduler, and then for its first worker.


@contextmanager
def emulation_lock() -> Iterator[None]:
    """Wait until no other process on this machine holds the lock on emulating, and hold it.

    The lock is the name of an abstract socket, which the kernel frees however its holder ends.
    """
    with socket.socket(socket.AF_UNIX) as lock:
        while True:
            try:
                lock.bind("\0opticnerve-emulation")
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise HostError(f"this host cannot run the emulator: {error.strerror}") from None
                time.sleep(0.2)
        yield


def _run(scenario: Scenario, backend: str, options: RunOptions, release: str) -> Files:
    """Run one scenario, perhaps in a worker, and return its files. `release` is the version that asked for it."""
    installed = version("opticnerve")
    if installed != release:
        raise HostError(f"a worker has opticnerve {installed}, and this is {release}")
    load_plugins(options.plugins)
    lock = emulation_lock() if backend == "emulate" else nullcontext()
    with lock, tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        store(folder, scenario, options, execute(scenario, backend, options), with_report=False)
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def _run_locally(
    scenarios: Mapping[str, Scenario], backend: str, options: RunOptions, jobs: int | None
) -> Iterator[tuple[str, Files]]:
    release = version("opticnerve")
    workers = min(jobs or loky.cpu_count(), len(scenarios))
    if backend == "emulate" or workers == 1:
        for key, scenario in scenarios.items():
            yield key, _run(scenario, backend, options, release)
        return
    with processes(workers) as pool:
        keys = {pool.submit(_run, scenario, backend, options, release): key for key, scenario in scenarios.items()}
        for future in as_completed(keys):
            yield keys.pop(future), future.result()


def _run_on_cluster(
    scenarios: Mapping[str, Scenario], backend: str, options: RunOptions, address: str
) -> Iterator[tuple[str, Files]]:
    """Run the scenarios on a Dask cluster, which gives the runs of a worker that dies to the other workers."""
    try:
        import distributed
    except ImportError:
        raise HostError("--scheduler needs Dask: pip install 'opticnerve[dask]'") from None
    try:
        client = distributed.Client(address, timeout=_CLUSTER_TIMEOUT, set_as_default=False)
    except ValueError as error:
        raise InputError(f"--scheduler {address}: {error}") from None
    except OSError:
        raise HostError(f"no Dask scheduler answered at {address}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CLUSTER_TIMEOUT)
            arguments = backend, options, version("opticnerve")
            keys = {client.submit(_run, scenario, *arguments, pure=False): key for key, scenario in scenarios.items()}
            for future in distributed.as_completed(list(keys), loop=client.loop):
                yield keys.pop(future), future.result()
        except (distributed.KilledWorker, distributed.CancelledError, TimeoutError) as error:
            raise HostError(f"the cluster gave up; run this again to resume: {error}") from None


def run_all(
    scenarios: Mapping[str, Scenario], backend: str, options: RunOptions, scheduler: str | None, jobs: int | None
) -> Iterator[tuple[str, Files]]:
    """Run the scenarios, and yield each one's key and files as it finishes. `scheduler` is a Dask address."""
    if not scenarios:
        return iter(())
    if scheduler:
        return _run_on_cluster(scenarios, backend, options, scheduler)
    return _run_locally(scenarios, backend, options, jobs)
