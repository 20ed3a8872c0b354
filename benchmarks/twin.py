"""The twin's speed, through Python and the command line, and beside ns.py in a throwaway environment."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import cost, header, link, nation, peer, photograph, row, scenario_file

from opticnerve.experiments import load, run

# Each upload is a CUBIC flow of full packets over the same link. No answer comes back, and no result is written.
NS_PY = """
import sys, time, simpy
from ns.flow.cubic import TCPCubic
from ns.flow.flow import Flow
from ns.packet.tcp_generator import TCPPacketGenerator
from ns.packet.tcp_sink import TCPSink
from ns.port.port import Port
from ns.port.wire import Wire

size, count, began = int(sys.argv[1]) // 1448 * 1448, int(sys.argv[2]), time.process_time()
for _ in range(count):
    env, flow = simpy.Environment(), Flow(0, "camera", "cloud", size=size, finish_time=60)
    sender, sink = TCPPacketGenerator(env, flow, TCPCubic(1448, 14480)), TCPSink(env, rec_arrivals=False)
    sender.mss, sender.out, sink.out = 1448, Port(env, 100e6), Wire(env, lambda: 0.01)
    sender.out.out = Wire(env, lambda: 0.01)
    sender.out.out.out, sink.out.out = sink, sender
    env.run(60)
    assert sender.last_ack >= size
print((time.process_time() - began) / count)
"""


def scenario(captures, cameras=20, rate="0.1/s", place=None, backhaul=None, **ward):
    ward = {"count": cameras, "arrivals": {"poisson": rate}, "compute": {"fixed": "10ms"}} | ward
    return {
        "duration": f"{captures / cameras / float(rate[:-2])}s",
        "topology": {"switches": ["a", "b"], "links": [link("a", "b", "100Mbit/s", "10ms") | (backhaul or {})]},
        "cells": {"town": {"at": "a", "bandwidth": "100MHz"}},
        "clouds": {"cloud": {"at": "b", "compute": {"fixed": "10ms", "workers": 8}}},
        "cameras": {"ward": (place or {"at": "a"}) | ward},
    }


def timed(described):
    """CPU seconds for an image, results included, once the payloads have been made; and an upload's bytes."""
    with scenario_file(described) as path:
        run(load(path, {"duration": "200s"}), "simulate")
        began = time.process_time()
        rows = run(load(path), "simulate").rows
    return (time.process_time() - began) / len(rows), round(rows["bytes_up"].mean())


with tempfile.TemporaryDirectory() as scratch, peer("ns.py==0.4.3") as with_ns_py:
    folder, cell = Path(scratch), {"cell": "town"}
    header("Cameras", "Cells", "Whole command, s", "Peak MiB")
    for cameras in (1000, 10_000, 20_000):
        with scenario_file(nation(cameras)) as path:
            own = cost("run", path, "--backend", "simulate", "--out", folder / "out")
        row(f"{cameras:,}", cameras // 20, f"{own.seconds:.1f}", f"{own.mib:.0f}")

    small, large, huge = (
        {"split": "raw", "images": str(photograph(folder / f"{side}.jpg", side, side, noise))}
        for side, noise in ((300, 0), (2890, 6), (7800, 6))
    )
    header("Upload", "kB", "Images a CPU second", "ns.py", "Ratio")
    for name, described, peers in (
        ("Small, on a link", scenario(20_000, **small), 300),
        ("Large, on a link", scenario(20_000, **large), 5),
        ("Very large, on a link", scenario(10_000, rate="0.01/s", **huge), 0),
        ("`segment`, in a cell", scenario(20_000, place=cell), 0),
        (
            "The same, 60% busy",
            scenario(20_000, 280, "1/s", cell, backhaul={"rate": "1Gbit/s"})
            | {"clouds": {"cloud": {"at": "b", "compute": {"fixed": "1ms"}}}},
            0,
        ),
        ("Middling, in a cell", scenario(10_000, place=cell, split="raw"), 0),
        ("Large, in a cell", scenario(10_000, place=cell, **large), 0),
        ("Large, with 0.5% loss", scenario(5000, backhaul={"loss": "0.5%"}, **large), 0),
    ):
        seconds, size = timed(described)
        theirs = ["", ""]
        if peers:
            words = [sys.executable, "-c", NS_PY, str(size), str(peers)]
            each = float(subprocess.check_output(words, env=with_ns_py))
            theirs = [f"{1 / each:,.0f}", f"{each / seconds:,.0f}"]
        row(name, f"{size / 1000:,.0f}", f"{1 / seconds:,.0f}", *theirs)
