"""The twin against the emulator, through `opticnerve validate`. None of these scenarios was used to build the twin.

Arguments: a folder to keep the results in, then any names to run.
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import COMMAND, header, link, row

from opticnerve.experiments.scenario.loader import BUILT_IN

PROFILE = "epyc-core"


def cameras(count, split, rate, slice_name="screening", **more):
    place = {} if "at" in more else {"cell": "town"}
    common = {"count": count, "split": split, "slice": slice_name, "arrivals": {"poisson": rate}, "compute": PROFILE}
    return place | common | more


def scenario(groups, backhaul=None, cell=None, cores=8, **more):
    links = [
        link("access", "metro", "250Mbit/s", "2ms"),
        link("metro", "core", "120Mbit/s", "12ms") | {"name": "backhaul"} | (backhaul or {}),
        link("access", "spare", "60Mbit/s", "12ms"),
        link("spare", "core", "60Mbit/s", "14ms"),
    ]
    return {
        "version": 1,
        "seed": 11,
        "duration": "36s",
        "topology": {"switches": ["access", "metro", "spare", "core"], "links": links},
        "cells": {"town": {"at": "access", "bandwidth": "25MHz"} | (cell or {}), "road": {"at": "spare"}},
        "slices": {
            "urgent": {"sst": 2, "5qi": 70, "guaranteed": "2Mbit/s"},
            "screening": {"5qi": 6, "guaranteed": "2Mbit/s"},
            "public": {"5qi": 9},
        },
        "clouds": {"region": {"at": "core", "compute": {"profile": PROFILE, "workers": cores}}},
        "cameras": groups,
    } | more


def crowd(**settings):
    return {"crowd": {"slice": "public", "to": "region"} | settings}


def drive(folder):
    draw, rate, lines = random.Random(5), 12.0, ["time_s,uplink_mbps"]
    for step in range(120):
        rate = min(max(rate * draw.lognormvariate(0, 0.35), 2), 45)
        lines.append(f"{step / 2},{rate:.2f}")
    (path := folder / "drive.csv").write_text("\n".join(lines))
    return str(path)


def scenarios(folder):
    segment, shrink = cameras(8, "segment", "1/s", "urgent"), cameras(6, "shrink", "1/s")
    outages = [
        {"at": f"{at}s", kind: "backhaul", "for": "6s"} for at, kind in ((5, "fail_link"), (20, "blackhole_link"))
    ]
    moves = [{"at": f"{3 + 4 * n}s", "handover": f"ward{n + 1}", "to": "road"} for n in range(8)]
    return {
        "`segment` and `shrink`, idle": scenario({"ward": segment, "van": shrink}),
        "`raw`, idle, 50 MHz": scenario({"van": cameras(6, "raw", "0.7/s", cqi=11)}, cell={"bandwidth": "50MHz"}),
        "`raw`, wired, 35 Mbit/s": scenario({"van": cameras(6, "raw", "0.7/s", at="access")}, {"rate": "35Mbit/s"}),
        "`auto`, slow edge": scenario(
            {"van": cameras(8, "auto", "0.6/s", compute={"profile": PROFILE, "slowdown": 5})}
        ),
        "Live models": scenario(
            {"ward": cameras(3, "segment", "1/s", "urgent", compute="live")}, clouds={"region": {"at": "core"}}
        ),
        "Cloud 80% busy": scenario({"ward": segment, "van": cameras(19, "segment", "1/s")}, cores=1),
        "Cell flooded by UDP": scenario(
            {"ward": segment, "van": shrink}, traffic=crowd(cell="town", rate="70Mbit/s", devices=15)
        ),
        "The same, unsliced": scenario(
            {"ward": segment}, slicing=False, traffic=crowd(cell="town", rate="70Mbit/s", devices=15)
        ),
        "Cell flooded by TCP, unsliced": scenario(
            {"van": shrink}, slicing=False, traffic=crowd(cell="town", kind="tcp", devices=5)
        ),
        "Backhaul flooded by UDP": scenario(
            {"ward": segment, "van": shrink}, {"rate": "30Mbit/s"}, traffic=crowd(at="access", rate="45Mbit/s")
        ),
        "0.4% loss, jitter": scenario({"ward": segment, "van": shrink}, {"loss": "0.4%", "jitter": "2ms"}),
        "Rate trace": scenario({"ward": segment}, cell={"trace": drive(folder)}),
        "CQI trace": scenario({"van": cameras(5, "shrink", "1/s")}, cell={"trace": str(BUILT_IN / "valley-road.csv")}),
        "Failover, loud and silent": scenario({"ward": segment, "van": shrink}, events=outages),
        "Handovers, DDDSUDDSUU": scenario({"ward": segment}, cell={"tdd": "DDDSUDDSUU"}, events=moves),
        "BBR": scenario({"ward": segment, "van": shrink}, tcp="bbr"),
        "`raw`, 1.2% loss": scenario({"van": cameras(10, "raw", "0.4/s", at="access")}, {"loss": "1.2%"}),
        "Backhaul flooded by TCP, unsliced": scenario(
            {"ward": segment}, {"rate": "30Mbit/s"}, slicing=False, traffic=crowd(at="access", kind="tcp", devices=2)
        ),
    }


def validate(name, described, folder):
    (path := folder.with_suffix(".yaml")).write_text(json.dumps(described))
    for attempt in (1, 2):
        subprocess.run([COMMAND, "validate", path, "--out", folder], stdout=subprocess.DEVNULL, check=False)
        if json.loads((folder / "emulate/summary.json").read_text())["fidelity"]["trustworthy"]:
            break
        print(f"{name}: attempt {attempt} was untrustworthy.", file=sys.stderr)
    else:
        name += " (untrustworthy)"
    gaps = [gap for gap in json.loads((folder / "validation.json").read_text())["gaps"] if gap["stage"] == "latency"]
    for p50, p95 in zip(gaps[::2], gaps[1::2], strict=True):
        cells = [
            (f"{gap['emulate_ms']:.0f}", f"{gap['gap']:+.1%}") if gap["gap"] is not None else ("inf", "")
            for gap in (p50, p95)
        ]
        row(name, p50["slice"], p50["images"], *cells[0], *cells[1])
        name = ""


with tempfile.TemporaryDirectory() as scratch:
    (kept := Path(sys.argv[1] if sys.argv[1:] else scratch)).mkdir(exist_ok=True)
    header("Scenario", "Slice", "Images", "Emulated p50 ms", "Twin", "Emulated p95 ms", "Twin")
    for number, (title, one) in enumerate(scenarios(kept.resolve()).items()):
        if not sys.argv[2:] or title in sys.argv[2:]:
            validate(title, one, kept / f"{number:02}")
