"""`capacity`."""

import json
from argparse import Namespace
from dataclasses import asdict
from functools import partial
from typing import Any

from ..experiments.backends import execute
from ..experiments.results.budgets import judge
from ..experiments.results.evidence import Evidence
from ..experiments.run_options import Options
from ..experiments.scenario.loader import changed
from ..experiments.sweeps.capacity import Capacity, find_capacity
from ..experiments.sweeps.executors import sole_emulation
from .main import status_of
from .run import scenario_of, show_progress
from .terminal import print_table, progress_bar


def _print(found: Capacity, confirmation: dict[str, Any] | None) -> None:
    trials = sorted(found.trials, key=lambda trial: trial.value)
    print_table(
        [found.key, "verdict", "evidence"],
        ([f"{one.value:g}{found.unit}", one.verdict, one.reason or f"{one.images:,} images"] for one in trials),
    )
    if not found.capacity:
        print(f"No value of {found.key} that was tried meets every budget.")
    elif found.beyond:
        print(f"Capacity: {found.setting()}")
    else:
        print(f"Capacity: at least {found.setting()}, where the search ends. No budget was broken.")
    if found.beyond and found.beyond.settling_duration_s:
        undecided = f"{found.beyond.value:g}{found.unit} is undecided, so the capacity may be higher"
        print(f"{undecided}: try --set duration={found.beyond.settling_duration_s:g}s.")
    if found.beyond and found.beyond.resource:
        print(f"What runs out: {found.beyond.resource}, in the {found.beyond.stage} stage.")
    elif found.beyond:
        print(f"What stops it: {found.beyond.reason}")
    if confirmation:
        rows = (
            [one["cameras"] or one["slice"], one["budget"], one["verdict"], one["reason"]]
            for one in confirmation["budgets"]
        )
        print_table(["emulated", "budget", "verdict", "evidence"], rows)
        print(f"In the emulator: {confirmation['verdict']}")


def capacity(options: Namespace) -> int:
    scenario, extras, confirmation = scenario_of(options), Options(tuple(options.plugin)), None
    with progress_bar("searching") as advance:
        found = find_capacity(
            scenario, options.scale, extras, lambda one: advance(0, 0, f"{one.value:g}: {one.verdict}")
        )
        if options.confirm and found.capacity:
            fullest = changed(scenario, [found.setting()])
            with sole_emulation():
                emulated = execute(fullest, "emulate", extras, partial(show_progress, advance, fullest))
            verdict, judgements = judge(Evidence(fullest, emulated))
            confirmation = {"verdict": verdict, "budgets": list(map(asdict, judgements))}
    if options.json:
        resource = found.beyond and found.beyond.resource
        print(json.dumps(asdict(found) | {"resource": resource, "emulated": confirmation}, indent=1))
    else:
        _print(found, confirmation)
    if confirmation:
        return status_of({str(confirmation["verdict"])})
    return 0 if found.capacity else status_of({"inconclusive", found.beyond.verdict if found.beyond else ""})
