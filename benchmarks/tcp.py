"""One bulk flow's state in the twin, beside what `ss -ti` shows for Linux's in the emulator.

Arguments: the titles of the cases to run, and `--trace` to print every sample.
"""

import re
import sys
from statistics import fmean

from harness import header, link, row, scenario_file, shell

from opticnerve.controller.policy.routing import Router
from opticnerve.dataplane.constants import MSS
from opticnerve.dataplane.tcp.congestion import INFINITE_SSTHRESH
from opticnerve.experiments import load
from opticnerve.experiments.twin.clock import Clock
from opticnerve.experiments.twin.fabric import Application, Fabric

SECONDS = 24
INTERVAL = 0.2
COMMANDS = f"""
b iperf3 --server > /dev/null &
a sleep 0.5; iperf3 -c b --cport 4000 --time {SECONDS + 1} > /dev/null &
a for i in $(seq {round(SECONDS / INTERVAL) + 10}); do echo at $(date +%s.%N) $(ss -tinH sport = 4000); sleep 0.19; done
"""


def case(rate, delay, tcp="cubic", place=None, **impairments):
    return {
        "tcp": tcp,
        "topology": {"switches": ["x", "y"], "links": [link("x", "y", f"{rate}Mbit/s", f"{delay}ms") | impairments]},
        "cells": {"town": {"at": "x"}},
        "hosts": {"a": place or {"at": "x"}, "b": {"at": "y"}},
    }


CASES = {
    "CUBIC, 50 Mbit/s, 10 ms": case(50, 10),
    "CUBIC, 0.5% loss": case(50, 10, loss="0.5%"),
    "CUBIC, in a cell": case(100, 10, place={"cell": "town"}),
    "CUBIC, 200 Mbit/s, 100 ms": case(200, 100),
    "BBR, 50 Mbit/s, 10 ms": case(50, 10, "bbr"),
    "BBR, 2% loss": case(50, 10, "bbr", loss="2%"),
    "BBR, in a cell": case(100, 10, "bbr", place={"cell": "town"}),
}


def from_linux(described):
    """Return a sample for each run of `ss`: its time, cwnd, ssthresh, srtt, RTO, acked bytes and retransmissions."""
    samples = []
    output, _ = shell(described, COMMANDS)
    for line in output.splitlines():
        fields = dict(re.findall(r"(\w+):(?:\d+/(?=\d+ |\d+$))?([\d.]+)", line))
        if "bytes_acked" in fields and "cwnd" in fields:
            at = float(re.search(r"at ([\d.]+)", line)[1])
            values = [float(fields.get(name, 0)) for name in ("cwnd", "ssthresh", "rtt", "rto", "bytes_acked")]
            samples.append((at, *values, float(fields.get("bytes_retrans", 0)) / MSS))
    return [(at - samples[0][0], *rest) for at, *rest in samples if at - samples[0][0] < SECONDS]


def from_twin(described):
    with scenario_file(described) as path:
        scenario = load(path)
    clock = Clock(0)

    def send(_, now):
        client.write(2**50, None, now)

    def accept(_, now):
        server.write(8, "SYN-ACK", now)

    ends = [scenario.network.endpoints[name] for name in "ab"]
    fabric = Fabric(scenario, clock)
    router = Router(scenario.network, "least-delay")
    fabric.install_paths(router, router.plan().paths, frozenset())
    client, server = fabric.connect(*ends, Application(send, print), Application(accept, print))
    client.write(8, "SYN", 0)
    control = client.sender.control
    samples = []
    for step in range(1, round(SECONDS / INTERVAL)):
        clock.run(step * INTERVAL)
        ssthresh = control.ssthresh if control.ssthresh < INFINITE_SSTHRESH else 0
        times = control.rtt.srtt * 1000, control.rtt.rto * 1000
        samples.append(
            (clock.now, control.cwnd, ssthresh, *times, server.receiver.received, client.sender.retransmissions)
        )
    return samples


def summary(samples):
    """Return the means over the second half of the test, and the retransmissions over all of it."""
    steady = samples[len(samples) // 2 :]
    at, cwnd, _, srtt, rto, acked, retransmitted = zip(*steady, strict=True)
    goodput = 8e-6 * (acked[-1] - acked[0]) / (at[-1] - at[0])
    return f"{goodput:.1f}", f"{fmean(cwnd):.0f}", f"{fmean(srtt):.1f}", f"{fmean(rto):.0f}", f"{retransmitted[-1]:.0f}"


if __name__ == "__main__":
    titles = [word for word in sys.argv[1:] if word != "--trace"]
    header("Flow", "Goodput, Mbit/s", "`cwnd`", "`rtt`, ms", "`rto`, ms", "Retransmitted")
    for title in titles or CASES:
        linux, twin = from_linux(CASES[title]), from_twin(CASES[title])
        row(title, *(f"{real} / {model}" for real, model in zip(summary(linux), summary(twin), strict=True)))
        if "--trace" in sys.argv:
            for pair in zip(linux, twin, strict=False):
                print(*(" ".join(f"{value:10.1f}" for value in sample) for sample in pair), sep="  |")
