"""Runs a sweep's grid into a folder, and keeps the runs that an earlier attempt finished."""

import json
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NotRequired

from typing_extensions import TypedDict  # Before Python 3.12, pydantic cannot check the standard library's.

from ...common.errors import InputError
from ..results.folders import REPORT_FILES, FolderKind
from ..results.reader import read_summary, read_versioned, require_structure
from ..run_options import RunOptions
from .executors import Files, run_all
from .grid import Point

FORMAT = 1
SWEEP = FolderKind(
    "a sweep's results", "sweep.json", b'"run": "runs/', {"sweep.csv", "intervals.csv", "runs"} | REPORT_FILES
)


class SweepDescription(TypedDict):
    """The title of a sweep's report. A study also gives its question, and the metrics to plot."""

    title: str
    question: NotRequired[str]
    plotted: NotRequired[list[str]]


class PlannedRun(TypedDict):
    values: dict[str, str]  # The run's value on each axis.
    seed: int
    run: str  # The run's folder, within the sweep's.


class Plan(SweepDescription):
    """The contents of sweep.json."""

    format: int
    backend: str
    runs: list[PlannedRun]


def _is_done(run_folder: Path) -> bool:
    """Return whether the folder holds a trustworthy run. Any other is run again."""
    with suppress(InputError):
        return read_summary(run_folder)["fidelity"]["trustworthy"]
    return False


def _save_run(run_folder: Path, files: Files) -> None:
    """Write a run's files. The folder gets its name only when it is whole, so that a kill leaves no partial run."""
    unfinished = run_folder.with_suffix(".part")
    shutil.rmtree(unfinished, ignore_errors=True)
    for name, content in files.items():
        (unfinished / name).parent.mkdir(parents=True, exist_ok=True)
        (unfinished / name).write_bytes(content)
    shutil.rmtree(run_folder, ignore_errors=True)
    unfinished.rename(run_folder)


def read_plan(folder: Path) -> Plan:
    """Return the plan of the sweep in a folder."""
    return require_structure(read_versioned(folder, SWEEP, FORMAT), Plan, folder / SWEEP.main_file)


def _write_plan(folder: Path, points: Sequence[Point], description: SweepDescription, backend: str) -> None:
    """Write sweep.json, and remove the tables and the report of any earlier plan."""
    for stale in SWEEP.other_files - {"runs", "figures"}:
        (folder / stale).unlink(missing_ok=True)
    shutil.rmtree(folder / "figures", ignore_errors=True)
    runs: list[PlannedRun] = [
        {"values": point.values, "seed": point.scenario.seed, "run": f"runs/{point.key}"} for point in points
    ]
    plan: Plan = {"format": FORMAT, "backend": backend, "runs": runs, **description}
    (folder / SWEEP.main_file).write_text(json.dumps(plan, indent=1))


def run_sweep(
    folder: Path,
    points: Sequence[Point],
    description: SweepDescription,
    backend: str,
    options: RunOptions,
    on_progress: Callable[[int, int], None],
    scheduler: str | None = None,
    jobs: int | None = None,
) -> int:
    """Run each point that the folder does not hold yet, and return the number of runs that it held already."""
    _write_plan(folder, points, description, backend)
    # The runs go in order of seed, so that a worker can use its payloads again.
    scenarios = {point.key: point.scenario for point in sorted(points, key=lambda point: point.scenario.seed)}
    missing = {key: scenario for key, scenario in scenarios.items() if not _is_done(folder / "runs" / key)}
    kept = len(scenarios) - len(missing)
    on_progress(kept, len(scenarios))
    for done, (key, files) in enumerate(run_all(missing, backend, options, scheduler, jobs), kept + 1):
        _save_run(folder / "runs" / key, files)
        on_progress(done, len(scenarios))
    return kept
