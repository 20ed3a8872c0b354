"""A run on either backend, from its scenario to its folder of results."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..topologies.strict import unknown
from ..topologies.user_files import HostError, InputError
from .options import Options
from .records import Progress, Run
from .results import write_results
from .scenario import Scenario

BACKENDS = ("emulate", "simulate")

OnProgress = Callable[[Progress], None]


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
        if sys.platform != "linux":
            raise HostError("the emulator needs Linux; the backend `simulate` runs anywhere")
        from .emulate import emulate

        return emulate(scenario, options, on_progress)
    if not options.own_controller or options.captures:
        raise InputError("another controller, and --pcap, need real packets: use the backend `emulate`")
    from .twin.simulate import simulate

    return simulate(scenario, on_progress, measured)


def store(folder: Path, scenario: Scenario, options: Options, run: Run, with_report: bool = True) -> dict[str, Any]:
    """Returns the summary."""
    from .summary import summarise

    if with_report and scenario.cameras and not run.example:
        from .workload import explained_eye

        run = replace(run, example=explained_eye(scenario.seed))
    write_results(folder, scenario, run, summary := summarise(scenario, options, run))
    if with_report:
        from .report import write_report

        write_report(folder)
    return summary
