"""Spreads runs over this machine's cores, or over a Dask cluster. Each comes back as its files."""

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
from ..run_options import Options
from ..scenario.model import Scenario

Files = dict[str, bytes]

_PATIENCE = 15  # seconds, for a scheduler and its first worker


@contextmanager
def sole_emulation() -> Iterator[None]:
    """Waits until no other on this machine holds the name, which the kernel frees however its holder ends."""
    with socket.socket(socket.AF_UNIX) as holder:
        while True:
            try:
                holder.bind("\0opticnerve-emulation")
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise HostError(f"this host cannot run the emulator: {error.strerror}") from None
                time.sleep(0.2)
        yield


def _run(scenario: Scenario, backend: str, options: Options, release: str) -> Files:
    if (own := version("opticnerve")) != release:
        raise HostError(f"a worker has opticnerve {own}, and this is {release}")
    load_plugins(options.plugins)
    with sole_emulation() if backend == "emulate" else nullcontext(), tempfile.TemporaryDirectory() as scratch:
        store(folder := Path(scratch), scenario, options, execute(scenario, backend, options), with_report=False)
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def _here(
    scenarios: Mapping[str, Scenario], backend: str, options: Options, jobs: int | None
) -> Iterator[tuple[str, Files]]:
    release, workers = version("opticnerve"), min(jobs or loky.cpu_count(), len(scenarios))
    if backend == "emulate" or workers == 1:
        yield from ((key, _run(scenario, backend, options, release)) for key, scenario in scenarios.items())
        return
    with processes(workers) as pool:
        keys = {pool.submit(_run, scenario, backend, options, release): key for key, scenario in scenarios.items()}
        yield from ((keys.pop(future), future.result()) for future in as_completed(keys))


def _on_cluster(
    scenarios: Mapping[str, Scenario], backend: str, options: Options, address: str
) -> Iterator[tuple[str, Files]]:
    """Dask gives the runs of a worker that dies to the others."""
    try:
        import distributed
    except ImportError:
        raise HostError("--scheduler needs Dask: pip install 'opticnerve[dask]'") from None
    try:
        client = distributed.Client(address, timeout=_PATIENCE, set_as_default=False)
    except ValueError as error:
        raise InputError(f"--scheduler {address}: {error}") from None
    except OSError:
        raise HostError(f"no Dask scheduler answered at {address}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
            arguments = backend, options, version("opticnerve")
            keys = {client.submit(_run, scenario, *arguments, pure=False): key for key, scenario in scenarios.items()}
            yield from (
                (keys.pop(future), future.result()) for future in distributed.as_completed(list(keys), loop=client.loop)
            )
        except (distributed.KilledWorker, distributed.CancelledError, TimeoutError) as error:
            raise HostError(f"the cluster gave up; run this again to resume: {error}") from None


def run_all(
    scenarios: Mapping[str, Scenario], backend: str, options: Options, scheduler: str | None, jobs: int | None
) -> Iterator[tuple[str, Files]]:
    """As they finish."""
    if not scenarios:
        return iter(())
    return (
        _on_cluster(scenarios, backend, options, scheduler) if scheduler else _here(scenarios, backend, options, jobs)
    )
