"""A sweep's plan: its axes, and a checked scenario for each point and seed."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import product
from pathlib import Path

from ...common.errors import InputError
from ...edge.images import listing
from ..run_options import Options
from ..scenario.compute import Profile
from ..scenario.loader import changed, dump, load
from ..scenario.model import Scenario

MAX_RUNS = 10_000

Axes = Mapping[str, Mapping[str, Sequence[str]]]  # by axis and by each of its values, the settings that it stands for


@dataclass(frozen=True)
class Point:
    values: dict[str, str]  # by axis
    scenario: Scenario
    key: str  # the same for as long as nothing that could change the results has changed


def _values(text: str) -> Iterator[str]:
    """Commas within brackets belong to a value."""
    depth = start = 0
    for index, character in enumerate(text + ","):
        depth += (character in "[{") - (character in "]}")
        if (character == "," and not depth) or index == len(text):
            yield text[start:index].strip()
            start = index + 1


def axes_of(variations: Sequence[str]) -> Axes:
    """From KEY=A,B,C."""
    axes: dict[str, dict[str, list[str]]] = {}
    for variation in variations:
        key, _, text = variation.partition("=")
        if not key or not all(values := list(_values(text))):
            raise InputError(f"--vary {variation}: expected KEY=A,B,C")
        if key == "seed":
            raise InputError("--vary seed: use --seeds, which also gives confidence intervals")
        if key in axes or len(set(values)) < len(values):
            raise InputError(f"--vary {variation}: {'that key' if key in axes else 'a value'} is given twice")
        axes[key] = {value: [f"{key}={value}"] for value in values}
    return axes


def _files(scenario: Scenario) -> Iterator[Path]:
    parsed = [scenario.topology.file, *(cell.trace for cell in scenario.cells.values())]
    yield from (file.path for file in (*parsed, *(spec.patients for spec in scenario.cameras.values())) if file)
    for compute in (spec.compute for specs in (scenario.cameras, scenario.clouds) for spec in specs.values()):
        if isinstance(compute, Profile):
            yield compute.path
    yield from sorted(model for model in scenario.models() if not isinstance(model, str))
    for images in dict.fromkeys(spec.images for spec in scenario.cameras.values() if spec.images):
        yield from listing(images)


def _inputs(scenario: Scenario, backend: str, options: Options) -> str:
    stamps = [(str(path), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in dict.fromkeys(_files(scenario))]
    return repr((dump(scenario), stamps, backend, options.provenance(), version("opticnerve")))


def points_of(
    name: str | Path, settings: Sequence[str], axes: Axes, seeds: int, backend: str, options: Options
) -> list[Point]:
    """All are checked before any is run."""
    if (runs := seeds * math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise InputError(f"that is {runs:,} runs, and a sweep takes at most {MAX_RUNS:,}")
    points = []
    for chosen in product(*axes.values()):
        values = dict(zip(axes, chosen, strict=True))
        first = load(name, [*settings, *(setting for axis, value in values.items() for setting in axes[axis][value])])
        for step in range(seeds):
            scenario = changed(first, [f"seed={first.seed + step}"]) if step else first
            points.append(
                Point(values, scenario, hashlib.sha256(_inputs(scenario, backend, options).encode()).hexdigest()[:16])
            )
    return points
