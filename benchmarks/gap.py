"""The twin against the emulator, with both run as `opticnerve validate` runs them.

Where the first emulation leaves the twin out of tolerance, two more are made, and the three are pooled.

Arguments: a folder to keep the emulations in, and then the sets to run: typical, hard or random. Emulations that are
already in the folder are used again, while the twin is always run afresh.
"""

import json
import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
from gap_scenarios import PLUGIN, SECONDS, drawn, hard, typical
from harness import header, row

from opticnerve.experiments import load
from opticnerve.experiments.backends import execute
from opticnerve.experiments.run_options import RunOptions

OPTIONS = RunOptions((PLUGIN,))
TOLERANCES = (0.05, 0.1, 0.03)
RANDOM_SEED = 2  # The twin was developed beside the scenarios of seed 1.


def emulation(scenario, kept):
    """Return a trustworthy run if one of three is, and keep it in that file."""
    if not kept.exists():
        for _ in range(3):
            run = execute(scenario, "emulate", OPTIONS)
            if run.fidelity["trustworthy"]:
                break
            print(f"{kept.stem} was untrustworthy: {run.fidelity['reasons']}", file=sys.stderr)
        kept.write_bytes(pickle.dumps(run))
    return pickle.loads(kept.read_bytes())


def measures(runs, name):
    """Return a slice's p50 and p95 in ms, which are None if it has no cameras, and its uplink Mbit/s."""
    mbps = np.mean([sum(run.delivered[name]) for run in runs]) * 8e-6 / SECONDS
    rows = [row for run in runs for row in run.requests if row.slice == name and row.status != "rejected"]
    if not rows:
        return None, None, mbps
    return *np.quantile([1000 * row.latency for row in rows], (0.5, 0.95), method="inverted_cdf"), mbps


def gaps(emulated, twin, name):
    pairs = zip(measures(emulated, name), measures([twin], name), strict=True)
    return [None if real is None else 0 if model == real else model / real - 1 for real, model in pairs]


def is_close(found):
    return all(gap is None or abs(gap) <= tolerance for gap, tolerance in zip(found, TOLERANCES, strict=True))


def cells(emulated, twin, name):
    """Yield each emulated figure, with its range if there are several runs, and the twin's gap."""
    singles = [measures([run], name) for run in emulated]
    for index, (value, gap) in enumerate(zip(measures(emulated, name), gaps(emulated, twin, name), strict=True)):
        if value is None:
            yield from ("", "")
            continue
        digits = 2 if index == 2 else 0
        text = f"{value:.{digits}f}"
        low, high = (f"{pick(single[index] for single in singles):.{digits}f}" for pick in (min, max))
        yield text if low == high else f"{text} ({low} to {high})"
        yield f"{gap:+.1%}" if abs(gap) <= TOLERANCES[index] else f"**{gap:+.1%}**"


def compare(title, described, path):
    path.write_text(json.dumps(described))
    scenario = load(path, plugins=[PLUGIN])
    emulated = [emulation(scenario, path.with_suffix(".1.pickle"))]
    twin = execute(scenario, "simulate", OPTIONS, measured=emulated[0])
    names = [name for name, bins in emulated[0].delivered.items() if any(bins)]
    if not all(is_close(gaps(emulated, twin, name)) for name in names):
        emulated += [emulation(scenario, path.with_suffix(f".{number}.pickle")) for number in (2, 3)]
    if not all(run.fidelity["trustworthy"] for run in emulated):
        title += " (untrustworthy)"
    for name in names:
        row(title, name, *cells(emulated, twin, name))
        title = ""


with tempfile.TemporaryDirectory() as scratch:
    kept = Path(sys.argv[1] if sys.argv[1:] else scratch).resolve()
    kept.mkdir(exist_ok=True)
    sets = {"typical": typical(kept), "hard": hard(), "random": drawn(RANDOM_SEED)}
    for set_name in sys.argv[2:] or sets:
        header("Scenario", "Slice", "p50 ms", "Twin", "p95 ms", "Twin", "Mbit/s", "Twin")
        for number, (title, described) in enumerate(sets[set_name].items()):
            compare(title, described, kept / f"{set_name}{number:02}.yaml")
