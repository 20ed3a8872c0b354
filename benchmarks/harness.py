"""Runs the `opticnerve` command as a user would."""

import csv
import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

COMMAND = Path(sys.executable).with_name("opticnerve")


@contextmanager
def scenario_file(scenario):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "scenario.yaml")).write_text(json.dumps({"version": 1, "duration": "1s"} | scenario))
        yield path


def shell(scenario, commands):
    """What the commands printed, and whether the session was trustworthy."""
    with scenario_file(scenario) as path:
        done = subprocess.run([COMMAND, "shell", path], input=commands, text=True, capture_output=True, check=True)
    return done.stdout, done.stderr.strip() or "yes"


def run(scenario, watch=lambda process: None):
    """The summary and the rows."""
    with scenario_file(scenario) as path:
        with subprocess.Popen(
            [COMMAND, "run", path, "--out", out := path.parent / "out"], stdout=subprocess.DEVNULL
        ) as process:
            watch(process)
        with (out / "requests.csv").open() as rows:
            return json.loads((out / "summary.json").read_text()), list(csv.DictReader(rows))


def trust(summary):
    return "; ".join(summary["fidelity"]["reasons"]) or "yes"


def link(a, b, rate="1Gbit/s", delay="1ms"):
    return {"between": [a, b], "rate": rate, "delay": delay}


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def titles(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")
