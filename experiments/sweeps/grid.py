"""Builds a sweep's grid: its axes, and a checked scenario for each point and seed."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import product
from pathlib import Path

from ...common.errors import InputError
from ...edge.images import list_photographs
from ..run_options import RunOptions
from ..scenario.compute import Profile
from ..scenario.loader import changed, dump, load
from ..scenario.model import Scenario

MAX_RUNS = 10_000

Axes = Mapping[
    str, Mapping[str, Sequence[str]]
]  # For each axis and each of its values, the settings that it stands for.


@dataclass(frozen=True)
class Point:
    """One run of a sweep: a point of the grid, with one seed."""

    values: dict[str, str]  # The point's value on each axis.
    scenario: Scenario
    key: str  # A digest of everything that could change the run's results.


def _values(text: str) -> Iterator[str]:
    """Split a list of values at its commas. A comma within brackets belongs to a value."""
    depth = 0
    start = 0
    for index, character in enumerate(text + ","):
        if character in "[{":
            depth += 1
        elif character in "]}":
            depth -= 1
        if (character == "," and not depth) or index == len(text):
            yield text[start:index].strip()
            start = index + 1


def axes_of(variations: Sequence[str]) -> Axes:
    """Return the axes that the arguments of `--vary` describe, each as KEY=A,B,C."""
    axes: dict[str, dict[str, list[str]]] = {}
    for variation in variations:
        key, _, text = variation.partition("=")
        values = list(_values(text))
        if not key or not all(values):
            raise InputError(f"--vary {variation}: expected KEY=A,B,C")
        if key == "seed":
            raise InputError("--vary seed: use --seeds, which also gives confidence intervals")
        if key in axes:
            raise InputError(f"--vary {variation}: that key is given twice")
        if len(set(values)) < len(values):
            raise InputError(f"--vary {variation}: a value is given twice")
        axes[key] = {value: [f"{key}={value}"] for value in values}
    return axes


def _input_files(scenario: Scenario) -> Iterator[Path]:
    """Yield each file that the scenario names."""
    if scenario.topology.file:
        yield scenario.topology.file.path
    yield from (cell.trace.path for cell in scenario.cells.values() if cell.trace)
    yield from (spec.patients.path for spec in scenario.cameras.values() if spec.patients)
    computes = [spec.compute for spec in scenario.cameras.values()]
    computes += [spec.compute for spec in scenario.clouds.values()]
    yield from (compute.path for compute in computes if isinstance(compute, Profile))
    yield from sorted(model for model in scenario.models() if not isinstance(model, str))
    for images in dict.fromkeys(spec.images for spec in scenario.cameras.values() if spec.images):
        yield from list_photographs(images)


def _digest(scenario: Scenario, backend: str, options: RunOptions) -> str:
    """Return a digest of a run's inputs, in which a file counts by its path, size and time of modification."""
    stamps = []
    for path in dict.fromkeys(_input_files(scenario)):
        stat = path.stat()
        stamps.append((str(path), stat.st_size, stat.st_mtime_ns))
    code = {"controller": options.controller_provenance(), "plugins": options.plugin_digests()}
    inputs = repr((dump(scenario), stamps, backend, code, version("opticnerve")))
    return hashlib.sha256(inputs.encode()).hexdigest()[:16]


def points_of(
    name: str | Path, settings: Sequence[str], axes: Axes, seeds: int, backend: str, options: RunOptions
) -> list[Point]:
    """Return every run of a sweep, so that all their scenarios are checked before any is run."""
    runs = seeds * math.prod(map(len, axes.values()))
    if runs > MAX_RUNS:
        raise InputError(f"the grid has {runs:,} runs, and a sweep takes at most {MAX_RUNS:,}")
    points = []
    for combination in product(*axes.values()):
        values = dict(zip(axes, combination, strict=True))
        point_settings = [setting for axis, value in values.items() for setting in axes[axis][value]]
        first = load(name, [*settings, *point_settings])
        for offset in range(seeds):
            scenario = changed(first, [f"seed={first.seed + offset}"]) if offset else first
            points.append(Point(values, scenario, _digest(scenario, backend, options)))
    return points
