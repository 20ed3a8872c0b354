"""Runs a scenario on the emulator or the twin, and stores the results."""

import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..common.errors import InputError, unknown
from .results.measurements import REAL_BACKEND, PrecomputeProgress, Progress, Run
from .results.schema import Summary
from .results.writer import write_results
from .run_options import RunOptions
from .scenario.model import Scenario

BACKENDS = ("emulate", "simulate")
_GC_THRESHOLD = 3_000_000  # The number of new objects between two garbage collections.

OnProgress = Callable[[Progress | PrecomputeProgress], None]


@contextmanager
def rare_garbage_collection() -> Iterator[None]:
    """Collect garbage rarely. A run's rows live to its end, and each collection would walk them all again."""
    usual = gc.get_threshold()
    gc.set_threshold(_GC_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@rare_garbage_collection()
def execute(
    scenario: Scenario,
    backend: str,
    options: RunOptions,
    on_progress: OnProgress = lambda _: None,
    measured: Run | None = None,
) -> Run:
    """Run a scenario, and return what the backend measured.

    The twin takes the service times of `live` nodes from `measured`, which is an emulated run of the same scenario.
    """
    # Each backend is imported only when it is used, as both are slow to import and the emulator needs Linux.
    if backend not in BACKENDS:
        raise InputError(unknown("backend", backend, BACKENDS))
    if backend == "emulate":
        from .emulator.emulate import emulate

        return emulate(scenario, options, on_progress)
    if not options.uses_built_in_controller or options.captures:
        raise InputError("a third-party controller and --pcap need real packets: use the backend `emulate`")
    from .twin.simulate import simulate

    return simulate(scenario, on_progress, measured)


@rare_garbage_collection()
def store(
    folder: Path,
    scenario: Scenario,
    options: RunOptions,
    run: Run,
    with_report: bool = True,
    figures: Iterable[str] = (),
) -> Summary:
    """Write a run's results and return its summary. `figures` are the formats in which each plot is also saved."""
    from .results.summary import summarise

    if with_report and scenario.cameras and run.backend != REAL_BACKEND and not run.example:
        from .payloads import explained_eye

        run = replace(run, example=explained_eye(scenario))
    summary = summarise(scenario, options, run)
    write_results(folder, scenario, run, summary)
    if with_report:
        from .reports.report import write_report

        write_report(folder, figures)
    return summary
