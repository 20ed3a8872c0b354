"""Loading, changing and running a scenario from Python."""

import json
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from .backends import execute, store
from .plugins import load_plugins
from .results.folders import claim
from .results.reader import Results, read
from .run_options import Options
from .scenario import loader as loading
from .scenario.model import Scenario

__all__ = ["change", "load", "read", "run"]

Changes = Mapping[str, object]


def _settings(changes: Changes | None) -> list[str]:
    """NumPy's numbers and paths become text, like everything in a scenario."""
    return [
        f"{key}={json.dumps(value, default=str) if value is None or isinstance(value, dict | list | tuple) else value}"
        for key, value in (changes or {}).items()
    ]


def load(scenario: str | Path, changes: Changes | None = None, plugins: Iterable[str | Path] = ()) -> Scenario:
    """A file or a built-in name. `changes` are as for `--set`: {"cameras.ward.count": 8}."""
    load_plugins(map(Path, plugins))
    return loading.load(scenario, _settings(changes))


def change(scenario: Scenario, changes: Changes) -> Scenario:
    """A changed copy, checked like any other."""
    return loading.changed(scenario, _settings(changes))


def run(
    scenario: Scenario, backend: str = "emulate", out: str | Path | None = None, plugins: Iterable[str | Path] = ()
) -> Results:
    """With `out`, the results and their report are written there."""
    options = Options(tuple(map(Path, plugins)))
    load_plugins(options.plugins)
    with tempfile.TemporaryDirectory() as scratch, claim(Path(out or scratch), scenario.name) as folder:
        store(folder, scenario, options, execute(scenario, backend, options), with_report=bool(out))
        return replace(read(folder), folder=folder if out else None)
