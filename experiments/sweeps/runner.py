"""Runs a grid into a folder, keeping what an earlier try finished."""

import json
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...common.errors import InputError
from ..results.folders import REDRAWN, Kind
from ..results.reader import read_summary, read_versioned
from ..run_options import Options
from .executors import Files, run_all
from .grid import Point

FORMAT = 1
SWEEP = Kind("a sweep's results", "sweep.json", b'"run": "runs/', {"sweep.csv", "intervals.csv", "runs"} | REDRAWN)


def _is_done(run: Path) -> bool:
    with suppress(InputError):
        return bool(read_summary(run)["fidelity"]["trustworthy"])
    return False


def _keep(run: Path, files: Files) -> None:
    """A run's folder gets its name only when it is whole."""
    unfinished = run.with_suffix(".part")
    shutil.rmtree(unfinished, ignore_errors=True)
    for name, content in files.items():
        (unfinished / name).parent.mkdir(parents=True, exist_ok=True)
        (unfinished / name).write_bytes(content)
    shutil.rmtree(run, ignore_errors=True)
    unfinished.rename(run)


def read_plan(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / SWEEP.marker, SWEEP.title, FORMAT)


def run_sweep(
    folder: Path,
    points: Sequence[Point],
    about: dict[str, Any],
    backend: str,
    options: Options,
    on_progress: Callable[[int, int], None],
    scheduler: str | None = None,
    jobs: int | None = None,
) -> int:
    """`about` has the report's `title`, and may have its `question` and `plotted` metrics. Returns the runs kept."""
    runs = [{"values": point.values, "seed": point.scenario.seed, "run": f"runs/{point.key}"} for point in points]
    for stale in SWEEP.others - {"runs", "figures"}:
        (folder / stale).unlink(missing_ok=True)
    shutil.rmtree(folder / "figures", ignore_errors=True)
    (folder / SWEEP.marker).write_text(
        json.dumps({"format": FORMAT, "backend": backend, "runs": runs} | about, indent=1)
    )
    # By seed, so that a worker can use its payloads again.
    scenarios = {point.key: point.scenario for point in sorted(points, key=lambda point: point.scenario.seed)}
    missing = {key: scenario for key, scenario in scenarios.items() if not _is_done(folder / "runs" / key)}
    on_progress(kept := len(scenarios) - len(missing), len(scenarios))
    for done, (key, files) in enumerate(run_all(missing, backend, options, scheduler, jobs), kept + 1):
        _keep(folder / "runs" / key, files)
        on_progress(done, len(scenarios))
    return kept
