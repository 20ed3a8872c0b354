"""How much the emulator carries while it stays trustworthy: traffic through one cell, and cameras on many."""

import time

from harness import header, link, proportional_memory, row, run, trust


def line(delay=4):
    return {"switches": list("abc"), "links": [link(*pair, delay=f"{delay}ms") for pair in ("ab", "bc")]}


def throughput(kind, megahertz, offered=None, delay=4):
    flood = {"cell": "big", "cqi": 15, "to": "region", "kind": kind, "devices": 4, "rate": offered}
    summary, _ = run(
        {
            "duration": "20s",
            "topology": line(delay),
            "cells": {"big": {"at": "a", "bandwidth": f"{megahertz}MHz", "layers": 4}},
            "clouds": {"region": {"at": "c"}},
            "traffic": {"flood": flood},
        }
    )
    capacity = summary["network"]["endpoints"]["flood1"]["uplink_mbps"]
    carried, late = summary["slices"]["default"]["uplink_mbps"], summary["fidelity"]["lateness_ms"]["p99"]
    row(kind, megahertz, delay, offered or "all it can", f"{capacity:.0f}", f"{carried:.0f}", late, trust(summary))


def cameras(cells, each):
    sizes = []

    def watch(process):
        while process.poll() is None:
            sizes.append(proportional_memory(process.pid))
            time.sleep(5)

    group = {"count": each, "compute": {"fixed": "70ms"}}
    start = time.monotonic()
    summary, _ = run(
        {
            "duration": "30s",
            "topology": line(),
            "cells": {f"cell{number}": {"at": "ab"[number % 2]} for number in range(cells)},
            "clouds": {"region": {"at": "c", "compute": {"fixed": "12ms", "workers": 8}}},
            "cameras": {f"ward{number}-": group | {"cell": f"cell{number}"} for number in range(cells)},
        },
        watch,
    )
    answered = "{answered} of {captured}".format(**summary["requests"])
    p95, spent = summary["slices"]["default"]["latency_ms"]["p95"], time.monotonic() - start
    row(cells * each, cells, answered, p95, f"{max(sizes) / 2**30:.2f}", f"{spent:.0f}", trust(summary))


if __name__ == "__main__":
    header("Traffic", "MHz", "Link ms", "Offered", "Cell Mbit/s", "Carried Mbit/s", "p99 lateness ms", "Trustworthy")
    throughput("udp", 100, "320Mbit/s")
    throughput("udp", 100, "320Mbit/s", delay=1)
    throughput("udp", 100, "400Mbit/s")
    throughput("tcp", 50)
    throughput("tcp", 60)
    header("Cameras", "Cells", "Answered", "p95 ms", "Peak PSS, GiB", "Whole command, s", "Trustworthy")
    cameras(10, 10)
