"""Cell rates against TS 38.306, and traces against their files, on real packets through `opticnerve run`."""

import os
import re
from bisect import bisect_right
from pathlib import Path

from harness import header, link, row, run, trust

# MHz, resource blocks, pattern, its uplink symbols in 5 ms, layers, CQI, and bits in a resource element.
CELLS = [
    (5, 11, "DDDSU", 32, 1, 3, 0.877),
    (20, 51, "DDDSU", 32, 1, 12, 5.5547),
    (40, 106, "DDDDDDDSUU", 32, 2, 7, 2.7305),
    (100, 273, "DDDSUDDSUU", 46, 1, 15, 7.4063),
]


def delivered(cell, seconds, **traffic):
    """Mbit/s in each half second."""
    summary, _ = run(
        {
            "duration": f"{seconds}s",
            "topology": {"switches": ["a", "b"], "links": [link("a", "b", delay="2ms")]},
            "cells": {"town": {"at": "a"} | cell},
            "clouds": {"region": {"at": "b"}},
            "traffic": {"phone": {"cell": "town", "to": "region"} | traffic},
        }
    )
    return summary["slices"]["default"]["uplink_mbps_over_time"], trust(summary)


def cell_rate(megahertz, blocks, tdd, symbols, layers, cqi, efficiency):
    expected = layers * efficiency * 12 * blocks * symbols / 0.005 * 0.92 * 0.9 / 1e6
    cell = {"bandwidth": f"{megahertz}MHz", "tdd": tdd, "layers": layers}
    udp, tcp = (delivered(cell, 11, cqi=cqi, **kind) for kind in ({"rate": f"{expected * 1.3}Mbit/s"}, {"kind": "tcp"}))
    errors = (f"{sum(rates[2:]) / 20 / expected - 1:+.1%}" for rates, _ in (udp, tcp))
    row(megahertz, tdd, layers, cqi, f"{expected:.2f}", *errors, udp[1] if udp[1] != "yes" else tcp[1])


def megabits_by(path):
    """Read apart from opticnerve's own reader, and as Ethernet frames."""
    text = path.read_text()
    if path.suffix == ".up":
        times = [int(line) / 1000 for line in text.split()]
        # It is counted at the cloud, 8 ms further on.
        return lambda time: bisect_right(times, time - 0.008) * 1514 * 8e-6
    rows = [(float(end), float(size)) for end, size in re.findall(r"-([\d.]+) +sec +([\d.]+) MBytes.*Bytes", text)]
    return lambda time: sum(size for end, size in rows if end <= time + 0.01) * 2**20 * 8e-6 * 1514 / 1448


def trace_replay(path, offered):
    rates, trustworthy = delivered({"trace": str(path)}, 30, rate=f"{offered}Mbit/s")
    total = megabits_by(path)
    errors = [sum(rates[2 * end - 10 : 2 * end]) / 2 / (total(end) - total(end - 5)) - 1 for end in range(5, 31)]
    row(path.name, f"{total(30) / 30:.1f}", f"{max(errors, key=abs):+.1%}", trustworthy)


if __name__ == "__main__":
    header("MHz", "TDD", "Layers", "CQI", "Expected Mbit/s", "UDP error", "TCP error", "Trustworthy")
    for case in CELLS:
        cell_rate(*case)
    if data := os.environ.get("OPTICNERVE_DATA"):
        header("Trace", "Mean Mbit/s", "Worst error over 5 s", "Trustworthy")
        for name, offered in (
            ("mahimahi/Verizon-LTE-short.up", 50),
            ("mahimahi/ATT-LTE-driving-2016.up", 50),
            ("tmobile-sa-nsa/boston/1747686011426_uplink/uplink_tmobile_nsa.out", 160),
        ):
            trace_replay(Path(data, "network/traces", name), offered)
