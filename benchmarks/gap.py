"""The twin against the emulator, through `opticnerve validate`.

Where the first emulation leaves the twin out of tolerance, two more are made, and the three are pooled.

Arguments: a folder to keep the emulations in, and then the sets to run: typical, hard or random. Emulations that are
already in the folder are used again, while the twin is always run afresh.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from gap_scenarios import PLUGIN, drawn, hard, typical
from harness import COMMAND, header, row

from opticnerve.experiments import load, read, run

TOLERANCES = (0.05, 0.1, 0.03)
RANDOM_SEED = 2  # The twin was developed beside the scenarios of seed 1.


def emulation(path, number):
    folder = path.with_name(f"{path.stem}-{number}")
    for attempt in range(3):
        if (folder / "emulate/summary.json").exists():
            results = read(folder / "emulate")
            if results.summary["fidelity"]["trustworthy"] or attempt == 2:
                return results
            print(f"{folder.name} was untrustworthy, and is repeated.", file=sys.stderr)
        words = [COMMAND, "validate", path, "--out", folder, "--plugin", PLUGIN]
        subprocess.run(words, stdout=subprocess.DEVNULL, check=False)
    raise SystemExit(f"{path} could not be emulated")


def measures(runs, name):
    """Return a slice's p50 and p95 in ms, which are None if it has no cameras, and its uplink Mbit/s."""
    mbps = np.mean([results.summary["slices"][name]["uplink_mbps"] for results in runs])
    rows = [
        results.rows.query("slice == @name and status != 'rejected'", local_dict={"name": name}) for results in runs
    ]
    latencies = np.concatenate([own["latency_ms"].fillna(np.inf) for own in rows])
    if not len(latencies):
        return None, None, mbps
    return *np.quantile(latencies, (0.5, 0.95), method="inverted_cdf"), mbps


def gaps(emulated, twin, name):
    pairs = zip(measures(emulated, name), measures([twin], name), strict=True)
    return [None if real is None else 0 if model == real else model / real - 1 for real, model in pairs]


def is_close(found):
    return all(gap is None or abs(gap) <= tolerance for gap, tolerance in zip(found, TOLERANCES, strict=True))


def cells(emulated, twin, name):
    """Yield each emulated figure, with its range if there are several runs, and the twin's gap."""
    singles = [measures([results], name) for results in emulated]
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
    emulated = [emulation(path, 1)]
    if '"live"' in path.read_text():  # The twin must take the times that this emulation measured.
        twin = read(emulated[0].folder.parent / "simulate")
    else:
        twin = run(load(path, plugins=[PLUGIN]), "simulate", plugins=[PLUGIN])
    names = [name for name, totals in emulated[0].summary["slices"].items() if totals["uplink_mbps"]]
    if not all(is_close(gaps(emulated, twin, name)) for name in names):
        emulated += [emulation(path, 2), emulation(path, 3)]
    if not all(results.summary["fidelity"]["trustworthy"] for results in emulated):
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
