"""The highest rate that the emulator carries while it stays trustworthy, and the CPU that the demo's flood takes.

An argument names a commit to measure beside this one, in the same run.
"""

import sys
import time
from pathlib import Path
from statistics import median

import yaml
from harness import descendants, header, link, row, run, versions

from opticnerve.experiments.scenario.loader import BUILT_IN

CELLS = 3
BISECTIONS = 5


def flooded_line(kind, megabits):
    """Return six devices on three fast cells, behind three switches. A link holds TCP to the rate."""
    rate = f"{megabits / CELLS}Mbit/s" if kind == "udp" else None
    first = link("a", "b", "10Gbit/s" if rate else f"{megabits}Mbit/s", "4ms")
    cell = {"at": "a", "bandwidth": "100MHz", "layers": 4, "tdd": "DDDSUDDSUU"}
    group = {"cqi": 15, "to": "region", "devices": 2, "kind": kind, "rate": rate}
    return {
        "duration": "6s",
        "topology": {"switches": list("abc"), "links": [first, link("b", "c", "10Gbit/s", "4ms")]},
        "cells": {f"cell{number}": cell for number in range(CELLS)},
        "clouds": {"region": {"at": "c"}},
        "traffic": {f"flood{number}-": group | {"cell": f"cell{number}"} for number in range(CELLS)},
    }


def highest_rates(kind, environments):
    """Bisect for each version in turn, so that a slow minute of the host falls on all. Return the Mbit/s carried."""
    ranges = {name: [200, 1500] for name in environments}
    carried = dict.fromkeys(environments, 0)
    for _ in range(BISECTIONS):
        for name, environment in environments.items():
            low, high = ranges[name]
            megabits = round((low * high) ** 0.5)
            summary, _ = run(flooded_line(kind, megabits), env=environment)
            ranges[name][not summary["fidelity"]["trustworthy"]] = megabits
            if summary["fidelity"]["trustworthy"]:
                carried[name] = max(carried[name], summary["slices"]["default"]["uplink_mbps"])
    return list(carried.values())


def cpu_seconds(pid):
    tasks = (task for process in descendants(pid) for task in Path(f"/proc/{process}/task").glob("*/schedstat"))
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def flood_percent(environment):
    """Return the share of a core that all the processes of `rural-clinic` take, with its flood and no cameras."""
    shares = []

    def watch(process):
        time.sleep(9)
        started_at, before = time.monotonic(), cpu_seconds(process.pid)
        time.sleep(4)
        shares.append(100 * (cpu_seconds(process.pid) - before) / (time.monotonic() - started_at))

    described = yaml.safe_load((BUILT_IN / "rural-clinic.yaml").read_text())
    run(described | {"duration": "14s", "cameras": {}, "budgets": []}, watch, env=environment)
    return shares[0]


def show(title, figures):
    row(title, *(f"{figure:.0f}" for figure in figures), *(f"{figures[0] / other:.2f}" for other in figures[1:]))


with versions(sys.argv[1:]) as environments:
    header("Measure", *environments, *["Ratio"] * (len(environments) - 1))
    for kind in ("udp", "tcp"):
        show(f"Trustworthy {kind.upper()}, Mbit/s", highest_rates(kind, environments))
    rounds = [[flood_percent(environment) for environment in environments.values()] for _ in range(3)]
    show("The demo's flood, % of a core", [median(shares) for shares in zip(*rounds, strict=True)])
