"""The scenarios on which the twin is compared with the emulator, each as a dictionary under its title."""

import random
from importlib import resources
from itertools import product
from pathlib import Path

from harness import link

from opticnerve.experiments.scenario.loader import BUILT_IN

PLUGIN = Path(__file__).parent.parent / "examples/longest_wait.py"
SECONDS = 36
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
        "duration": f"{SECONDS}s",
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


def typical(folder):
    """Return scenarios that use each feature of the network in turn."""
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


def hard():
    """Return scenarios in which losses, full queues or a scheduler's details decide the latency."""
    segment = cameras(8, "segment", "1/s", "urgent")
    raw = cameras(16, "raw", "0.3/s", at="access")
    busy = cameras(12, "raw", "0.7/s", at="access")
    eye = {"images": str(resources.files("skimage") / "data/retina.jpg")}
    near_and_far = {
        "near": cameras(1, "raw", "2/s", cqi=15, **eye),
        "far": cameras(2, "segment", "0.7/s", cqi=3, **eye),
    }
    limited = {"screening": {"5qi": 6, "limit": "7Mbit/s"}}
    outranked = {"screening": {"5qi": 9, "guaranteed": "2500kbit/s"}, "public": {"5qi": 70}}
    return {
        "Four TCP flows share the link, unsliced": scenario(
            {"van": raw}, {"rate": "60Mbit/s"}, slicing=False, traffic=crowd(at="access", kind="tcp", devices=4)
        ),
        "UDP fills the link, unsliced": scenario(
            {"ward": segment}, {"rate": "30Mbit/s"}, slicing=False, traffic=crowd(at="access", rate="31Mbit/s")
        ),
        "`raw`, 2% loss": scenario({"van": raw}, {"loss": "2%"}),
        "`raw`, 2% loss, BBR": scenario({"van": raw}, {"loss": "2%"}, tcp="bbr"),
        "A plugin's scheduler, in a busy cell": scenario(
            {"ward": cameras(8, "shrink", "1/s"), "far": cameras(3, "shrink", "1/s", cqi=5)},
            cell={"scheduler": "longest-wait"},
            slicing=False,
            traffic=crowd(cell="town", rate="9Mbit/s", devices=3),
        ),
        "A buffer of 12 frames": scenario({"van": raw}, {"rate": "30Mbit/s", "buffer": "5ms"}),
        "Large uploads collide": scenario({"van": busy}, {"rate": "40Mbit/s", "buffer": "15ms"}),
        "A long round trip": scenario({"ward": segment, "van": cameras(6, "shrink", "2/s")}, {"delay": "90ms"}),
        "A limit, with mixed CQIs": scenario(near_and_far, slices=limited),
        "A guarantee, with mixed CQIs": scenario(
            {"near": cameras(4, "segment", "1/s", cqi=15), "far": cameras(2, "segment", "0.7/s", cqi=3)},
            slices=outranked,
            traffic=crowd(cell="town", rate="40Mbit/s"),
        ),
        "Paced TCP in the background": scenario(
            {"van": cameras(3, "shrink", "1/s", cqi=4)}, traffic=crowd(cell="town", kind="tcp", rate="400kbit/s")
        ),
        "BBR flows share the link, unsliced": scenario(
            {"van": raw}, {"rate": "60Mbit/s"}, tcp="bbr", slicing=False, traffic=crowd(at="access", kind="tcp")
        ),
    }


def fat_tree(**controller):
    """Return a fat tree of four pods, in which the first paths of eight flows collide until they are rebalanced."""
    links = []
    for pod, side, other in product(range(4), range(2), range(2)):
        links.append(link(f"edge{pod}{side}", f"agg{pod}{other}", "10Mbit/s"))
        links.append(link(f"agg{pod}{side}", f"core{side}{other}", "10Mbit/s"))
    edges = [f"edge{pod}{side}" for pod in range(4) for side in range(2)]
    return {
        "version": 1,
        "duration": "20s",
        "controller": controller,
        "topology": {"switches": sorted({name for one in links for name in one["between"]}), "links": links},
        "hosts": {f"sink{number}": {"at": edge} for number, edge in enumerate(edges)},
        "traffic": {
            f"flow{number}_": {"at": edge, "to": f"sink{(number + 2) % 8}", "rate": "7Mbit/s"}
            for number, edge in enumerate(edges)
        },
    }


def _drawn(draw):
    """Return one scenario whose cameras ask for well under what their narrowest place can carry."""
    megabits = draw.choice([15, 30, 60, 120])
    backhaul = {
        "rate": f"{megabits}Mbit/s",
        "delay": f"{draw.choice([1, 4, 9, 20])}ms",
        "buffer": f"{draw.choice([15, 50, 50, 120])}ms",
        "loss": f"{draw.choice([0, 0, 0, 0.1, 0.5])}%",
        "jitter": f"{draw.choice([0, 0, 1])}ms",
    }
    cell = {
        "bandwidth": f"{draw.choice([20, 40, 60])}MHz",
        "tdd": draw.choice(["DDDSU", "DDDDDDDSUU", "DDDSUDDSUU"]),
        "scheduler": draw.choice(["proportional-fair", "proportional-fair", "equal-rate", "max-cqi"]),
    }
    groups = {}
    for name, slice_name in (("ward", "urgent"), ("van", "screening"))[: draw.randint(1, 2)]:
        split = draw.choice(["segment", "shrink", "raw"])
        place = draw.choice([{"at": "access"}, {"cqi": draw.randint(8, 15)}, {"cqi": draw.randint(8, 15)}])
        count = draw.randint(4, 12)
        images_per_second = 2 if split == "raw" else draw.choice([6, 9])
        groups[name] = cameras(count, split, f"{images_per_second / count:.3f}/s", slice_name, **place)
    more = {"seed": draw.randrange(1000), "tcp": draw.choice(["cubic", "cubic", "bbr"]), "slicing": draw.random() < 0.7}
    if kind := draw.choice([None, "udp", "tcp"]):
        place = draw.choice([{"at": "access"}, {"cell": "town"}])
        rate = f"{megabits * draw.choice([0.3, 0.6, 1.5] if more['slicing'] else [0.2, 0.4]):.0f}Mbit/s"
        more["traffic"] = crowd(kind=kind, devices=draw.randint(1, 4), rate=rate if kind == "udp" else None, **place)
    if draw.random() < 0.25:
        more["events"] = [{"at": "12s", draw.choice(["fail_link", "blackhole_link"]): "backhaul", "for": "8s"}]
    return scenario(groups, backhaul, cell, **more)


def drawn(seed, count=20):
    """Return scenarios that are drawn at random."""
    draw = random.Random(seed)
    return {f"Random {number + 1}": _drawn(draw) for number in range(count)}
