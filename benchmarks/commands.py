"""Whole commands, each on an input and on one ten times as large, beside a baseline."""

import json
import sys
import tempfile
from pathlib import Path

from harness import cost, header, link, nation, row, scenario_file

PYTHON = Path(sys.executable)


def show(name, size, own, baseline="", seconds=None):
    row(name, size, f"{own.seconds:.2f}", baseline, f"{seconds:.2f}" if seconds else "")


def small_commands():
    show("`--help`", "", cost("--help", repeats=9), "An empty Python", cost(PYTHON, "-c", "", repeats=9).seconds)
    libraries = cost(PYTHON, "-c", "from pydantic import BaseModel; import networkx, yaml", repeats=9).seconds
    show("`check`", "`rural-clinic`", cost("check", "rural-clinic", repeats=9), "Importing its libraries", libraries)
    for cameras in (1000, 10_000):
        with scenario_file(nation(cameras)) as path:
            show("", f"{cameras:,} cameras", cost("check", path, repeats=3))


def stored(folder, images):
    """A run of that many images: ten thousand of the twin's rows, over and over."""
    ward = {"count": 5, "at": "a", "arrivals": {"every": "1s"}, "compute": "epyc-core"}
    described = {
        "duration": "1000s",
        "topology": {"switches": ["a", "b"], "links": [link("a", "b", "20Mbit/s", "9ms") | {"loss": "0.2%"}]},
        "slices": {"urgent": {"5qi": 70}, "screening": {"5qi": 6}},
        "clouds": {"cloud": {"at": "b", "compute": "epyc-core"}},
        "cameras": {name: ward | {"slice": name} for name in ("urgent", "screening")},
        "events": [{"at": "500s", "fail_link": ["a", "b"], "for": "1s"}],
    }
    with scenario_file(described) as path:
        cost("run", path, "--backend", "simulate", "--out", folder)
    header, *lines = (folder / "requests.csv").read_text().splitlines(keepends=True)
    (folder / "requests.csv").write_text(header + "".join(line * (images // len(lines)) for line in lines))
    summary = json.loads((folder / "summary.json").read_text())
    summary["requests"]["captured"] = images
    (folder / "summary.json").write_text(json.dumps(summary))
    return folder


def reports(scratch):
    for name, images in (("`report`", 100_000), ("", 1_000_000)):
        own = cost("report", folder := stored(scratch / str(images), images), repeats=3)
        reading = cost(PYTHON, "-c", "import pandas; pandas.read_csv('requests.csv')", cwd=folder, repeats=3).seconds
        size = f"{images:,} images, a page of {(folder / 'report.html').stat().st_size / 1e6:.2f} MB"
        show(name, size, own, "pandas reading the rows", reading)
    show("`report --baseline`", "1,000,000 images each", cost("report", folder, "--baseline", folder, cwd=scratch))


def experiments(scratch):
    for name, duration in (("`run --backend simulate`", "30s"), ("", "300s")):
        words = "run", "rural-clinic", "--backend", "simulate", "--set", f"duration={duration}"
        show(name, f"`rural-clinic` for {duration}", cost(*words, cwd=scratch, repeats=3))
    cost("init", cwd=scratch)
    for name, points in (("`sweep`", 4), ("", 40)):
        rates = ",".join(f"{10 + number}Mbit/s" for number in range(points))
        words = "sweep", "scenario.yaml", "--vary", f"topology.links.backhaul.rate={rates}", "--set", "duration=5min"
        alone = cost(*words, "--jobs", 1, cwd=scratch).seconds
        show(name, f"{points} runs of 5 minutes", cost(*words, cwd=scratch), "`--jobs 1`", alone)
    for name, rate in (("`capacity`", "1/s"), ("", "6/min")):
        changes = "--set", "budgets=[{slice: urgent, latency: {p95: 500ms}}]", "--set"
        words = "capacity", "scenario.yaml", *changes, f"cameras.ward.arrivals.poisson={rate}"
        show(name, f"Cameras at {rate}", cost(*words, "--scale", "cameras.ward.count", cwd=scratch))


if __name__ == "__main__":
    header("Command", "Input", "Seconds", "Baseline", "Its seconds")
    small_commands()
    with tempfile.TemporaryDirectory() as name:
        reports(Path(name))
        experiments(Path(name))
