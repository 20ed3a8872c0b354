import csv
import json
import multiprocessing
import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from retries import until_trustworthy

from opticnerve.cli.main import main
from opticnerve.experiments import load
from opticnerve.experiments import run as run_in_python

ROOT = Path(__file__).parent.parent
COMMAND = str(Path(sys.executable).with_name("opticnerve"))
COMMAND_TIMEOUT = 400  # seconds
_WARM = multiprocessing.get_context("forkserver")
_WARM.set_forkserver_preload(
    ["opticnerve.experiments.reports.report", "opticnerve.experiments.twin.simulate", "pandas", "pytest"]
)

SMALL = """\
version: 1
duration: 3s
topology:
  switches: [access, core]
  links:
    - {name: backhaul, between: [access, core], rate: 50Mbit/s, delay: 10ms}
cells:
  town: {at: access}
slices:
  urgent: {5qi: 70, guaranteed: 4Mbit/s}
  public: {5qi: 9}
clouds:
  region: {at: core, compute: {fixed: 20ms, workers: 4}}
cameras:
  ward: {count: 2, cell: town, slice: urgent, arrivals: {every: 250ms}, compute: {fixed: 10ms}}
"""
DETOUR = {
    "topology.switches": ["access", "spare", "core"],
    "topology.links": [
        {"name": "backhaul", "between": ["access", "core"], "rate": "50Mbit/s", "delay": "10ms"},
        {"between": ["access", "spare"], "rate": "50Mbit/s", "delay": "20ms"},
        {"between": ["spare", "core"], "rate": "50Mbit/s", "delay": "20ms"},
    ],
}


def write(folder, text=SMALL, name="scenario.yaml"):
    (path := folder / name).write_text(text, encoding="utf-8")
    return path


def small(changes=None):
    with tempfile.TemporaryDirectory() as folder:
        return load(write(Path(folder)), changes)


def twin(changes=None):
    """Return the small scenario's results from the twin."""
    return run_in_python(small(changes), "simulate")


def with_settings(settings):
    return [word for setting in settings for word in ("--set", setting)]


def _as_command(words, streams, cwd, environment):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(os.open(streams / name, os.O_RDWR | os.O_CREAT), number)
    sys.stdin = os.fdopen(0)
    sys.exit(main(words))


def opticnerve(*arguments, prefix=(), cwd=".", input="", env=None):
    """Run the command, in a process that has the slow libraries loaded unless it needs a `prefix` or its own `env`."""
    words = list(map(str, arguments))
    if prefix or env:
        options = {"cwd": cwd, "input": input, "env": env, "timeout": COMMAND_TIMEOUT}
        return subprocess.run([*prefix, COMMAND, *words], capture_output=True, text=True, **options)
    with tempfile.TemporaryDirectory() as name:
        write(streams := Path(name), input, "stdin")
        process = _WARM.Process(target=_as_command, args=(words, streams, Path(cwd).resolve(), dict(os.environ)))
        process.start()
        process.join(COMMAND_TIMEOUT)
        process.kill()
        process.join()
        said = ((streams / name).read_text() for name in ("stdout", "stderr"))
        return subprocess.CompletedProcess(words, process.exitcode, *said)


def read_results(folder):
    with (folder / "requests.csv").open(newline="") as file:
        return json.loads((folder / "summary.json").read_text()), list(csv.DictReader(file))


def read_capture(path):
    """Return each frame of a pcap file, with its time."""
    data, at, frames = path.read_bytes(), 24, []
    while at < len(data):
        seconds, microseconds, size, _ = struct.unpack_from("IIII", data, at)
        frames.append((seconds + microseconds / 1e6, data[at + 16 : (at := at + 16 + size)]))
    return frames


def distrust(summary):
    return "; ".join(summary["fidelity"]["reasons"])


def run(folder, *settings, scenario=None, flags=(), alone=False, **options):
    """Return the process, the summary and the rows of a trustworthy run."""
    arguments = ["run", scenario or write(folder), "--out", folder / "out", *with_settings(settings), *flags]

    def attempt():
        done = opticnerve(*arguments, **options)
        assert "Report: " in done.stdout, done.stderr
        summary, rows = read_results(folder / "out")
        return (done, summary, rows), distrust(summary)

    return until_trustworthy(attempt, alone)
