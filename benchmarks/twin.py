"""The twin's speed, through Python and the command line, and beside ns-3.

An argument names a commit to run the largest scenario on too, in the same run.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from harness import cost, header, link, nation, photograph, row, scenario_file, versions

from opticnerve.experiments import load, run

CAMERAS = 20
NS3_LIBRARIES = ("core", "network", "internet", "point-to-point", "applications", "traffic-control")


def scenario(captures, place=None, backhaul=None, **ward):
    ward = {"count": CAMERAS, "arrivals": {"poisson": "0.1/s"}, "compute": {"fixed": "10ms"}} | ward
    return {
        "duration": f"{captures / CAMERAS * 10}s",
        "topology": {"switches": ["a", "b"], "links": [link("a", "b", "100Mbit/s", "10ms") | (backhaul or {})]},
        "cells": {"town": {"at": "a", "bandwidth": "100MHz"}},
        "clouds": {"cloud": {"at": "b", "compute": {"fixed": "10ms", "workers": 8}}},
        "cameras": {"ward": (place or {"at": "a"}) | ward},
    }


def timed(loaded):
    """Return the CPU seconds of a run, with its results, and its rows."""
    started = time.process_time()
    rows = run(loaded, "simulate").rows
    return time.process_time() - started, rows


def uploads(title, described, ns3=None):
    """Time the twin and ns-3 in turn, three times, once the payloads have been made."""
    ours = []
    theirs = []
    with scenario_file(described) as path:
        run(load(path, {"duration": "200s"}), "simulate")
        for _ in range(3):
            seconds, rows = timed(load(path))
            ours.append(seconds / len(rows))
            size = round(rows["bytes_up"].mean())
            if ns3:
                theirs.append(float(subprocess.check_output([ns3, str(size), str(CAMERAS), str(1e8 / size)])))
    beside = (f"{1 / median(theirs):,.0f}", f"{median(theirs) / median(ours):.1f}") if ns3 else ("", "")
    row(title, f"{size / 1000:,.0f}", f"{1 / median(ours):,.0f}", *beside)


def floods():
    header("Background traffic", "Times faster than real time")
    bulk = {"at": "a", "to": "cloud"}
    line = scenario(120, backhaul={"rate": "1Gbit/s"})
    for title, described in (
        ("`rural-clinic`", None),
        ("UDP at 1 Gbit/s", line | {"traffic": {"bulk": bulk | {"rate": "1Gbit/s"}}}),
        ("TCP at 1 Gbit/s", line | {"traffic": {"bulk": bulk | {"kind": "tcp"}}}),
    ):
        with scenario_file(described or {}) as path:
            loaded = load(path if described else "rural-clinic")
        row(title, f"{loaded.duration / median(timed(loaded)[0] for _ in range(3)):.0f}")


with tempfile.TemporaryDirectory() as scratch, versions(sys.argv[1:]) as environments:
    folder = Path(scratch)
    header("Version", "Cameras", "Cells", "Whole command, s", "Peak MiB")
    for cameras, names in ((1000, ["This version"]), (10_000, environments), (20_000, ["This version"])):
        for name in names:
            with scenario_file(nation(cameras)) as path:
                own = cost("run", path, "--backend", "simulate", "--out", folder / name, env=environments[name])
            row(name, f"{cameras:,}", cameras // 20, f"{own.seconds:.1f}", f"{own.mib:.0f}")

    source = Path(__file__).with_name("ns3_uploads.cc")
    libraries = [f"-lns3-{name}" for name in NS3_LIBRARIES]
    subprocess.run(["g++", "-O2", "-std=c++17", source, "-o", folder / "ns3", *libraries], check=True)
    large, huge = (
        {"split": "raw", "images": str(photograph(folder / f"{side}.jpg", side, side, 6))} for side in (2890, 7800)
    )
    cell = {"cell": "town"}
    header("Upload", "kB", "Images a CPU second", "ns-3", "Ratio")
    uploads("`segment`, on a link", scenario(30_000), folder / "ns3")
    uploads("`raw`, on a link", scenario(10_000, split="raw"), folder / "ns3")
    uploads("Large, on a link", scenario(2000, **large), folder / "ns3")
    uploads("Very large, on a link", scenario(200, arrivals={"poisson": "0.02/s"}, **huge))
    uploads("`segment`, in a cell", scenario(10_000, cell))
    uploads("`raw`, in a cell", scenario(3000, cell, split="raw"))
    uploads("Large, in a cell", scenario(1000, cell, **large))
    uploads("Large, with 0.5% loss", scenario(1000, backhaul={"loss": "0.5%"}, **large))
    floods()
