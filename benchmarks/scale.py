"""Many cameras on many cells, in the emulator."""

import time

from harness import header, link, proportional_memory, row, run, trust


def line():
    return {"switches": list("abc"), "links": [link(*pair, delay="4ms") for pair in ("ab", "bc")]}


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
    header("Cameras", "Cells", "Answered", "p95 ms", "Peak PSS, GiB", "Whole command, s", "Trustworthy")
    cameras(10, 10)
