"""A run on either backend, from its scenario to its folder of results."""

import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..common.errors import InputError, unknown
from .results.measurements import REAL, Preparing, Progress, Run
from .results.writer import write_results
from .run_options import Options
from .scenario.model import Scenario

BACKENDS = ("emulate", "simulate")
_OBJECTS_A_COLLECTION = 3_000_000

OnProgress = Callable[[Progress | Preparing], None]


@contextmanager
def _rare_collections() -> Iterator[None]:
    """A run's rows live to its end, and the usual collections would walk them over and over."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_rare_collections()
def execute(
    scenario: Scenario,
    backend: str,
    options: Options,
    on_progress: OnProgress = lambda _: None,
    measured: Run | None = None,
) -> Run:
    """Each backend's imports are slow, and the emulator's need Linux."""
    if backend not in BACKENDS:
        raise InputError(unknown("backend", backend, BACKENDS))
    if backend == "emulate":
        from .emulator.emulate import emulate

        return emulate(scenario, options, on_progress)
    if not options.own_controller or options.captures:
        raise InputError("another controller, and --pcap, need real packets: use the backend `emulate`")
    from .twin.simulate import simulate

    return simulate(scenario, on_progress, measured)


@_rare_collections()
def store(
    folder: Path, scenario: Scenario, options: Options, run: Run, with_report: bool = True, figures: Iterable[str] = ()
) -> dict[str, Any]:
    """Returns the summary. `figures` are the formats in which each plot is also saved."""
    from .results.summary import summarise

    if with_report and scenario.cameras and run.backend != REAL and not run.example:
        from .payloads import explained_eye

        run = replace(run, example=explained_eye(scenario))
    write_results(folder, scenario, run, summary := summarise(scenario, options, run))
    if with_report:
        from .reports.report import write_report

        write_report(folder, figures)
    return summary
