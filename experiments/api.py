"""The public functions that load, change and run a scenario from Python."""

import json
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from .backends import execute, store
from .plugins import load_plugins
from .results.folders import output_folder
from .results.reader import Results, read
from .run_options import RunOptions
from .scenario import loader
from .scenario.model import Scenario

__all__ = ["change", "load", "read", "run"]

Changes = Mapping[str, object]


def _settings(changes: Changes | None) -> list[str]:
    """Return the changes as `--set` takes them. NumPy's numbers and paths become text, like all of a scenario."""
    settings = []
    for key, value in (changes or {}).items():
        if value is None or isinstance(value, dict | list | tuple):
            value = json.dumps(value, default=str)
        settings.append(f"{key}={value}")
    return settings


def load(scenario: str | Path, changes: Changes | None = None, plugins: Iterable[str | Path] = ()) -> Scenario:
    """Load a scenario from a file or by its built-in name. `changes` are as for `--set`: {"cameras.ward.count": 8}."""
    load_plugins(map(Path, plugins))
    return loader.load(scenario, _settings(changes))


def change(scenario: Scenario, changes: Changes) -> Scenario:
    """Return a copy of a scenario with those changes, which is checked like any other scenario."""
    return loader.changed(scenario, _settings(changes))


def run(
    scenario: Scenario, backend: str = "emulate", out: str | Path | None = None, plugins: Iterable[str | Path] = ()
) -> Results:
    """Run a scenario and return its results. With `out`, they are also written to that folder, with their report."""
    options = RunOptions(tuple(map(Path, plugins)))
    load_plugins(options.plugins)
    with tempfile.TemporaryDirectory() as scratch, output_folder(Path(out or scratch), scenario.name) as folder:
        measured = execute(scenario, backend, options)
        store(folder, scenario, options, measured, with_report=bool(out))
        return replace(read(folder), folder=folder if out else None)
