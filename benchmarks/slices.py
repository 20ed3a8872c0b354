"""What a best-effort flood of twice the capacity does to other slices, and how soon a camera is quarantined."""

from harness import header, link, row, run, trust

BOTTLENECKS = {  # the cell's bandwidth, the backhaul's rate, and the lesser in Mbit/s
    "cell": ("20MHz", "200Mbit/s", 18),
    "backhaul": ("100MHz", "20Mbit/s", 20),
}


def scenario(bottleneck, **changes):
    bandwidth, rate, _ = BOTTLENECKS[bottleneck]
    return {
        "duration": "20s",
        "topology": {"switches": ["a", "b"], "links": [link("a", "b", rate, "8ms")]},
        "cells": {"town": {"at": "a", "bandwidth": bandwidth}},
        "slices": {"urgent": {"5qi": 70, "guaranteed": "4Mbit/s"}, "public": {}},
        "clouds": {"region": {"at": "b", "compute": {"fixed": "12ms", "workers": 4}}},
        "cameras": {"ward": {"count": 10, "cell": "town", "slice": "urgent", "compute": {"fixed": "10ms"}}},
    } | changes


def flood(slice_name, kind, rate, devices=10):
    return {
        "cell": "town",
        "to": "region",
        "slice": slice_name,
        "kind": kind,
        "rate": f"{rate}Mbit/s",
        "devices": devices,
    }


def urgent_p95(bottleneck):
    def p95(**changes):
        summary, _ = run(scenario(bottleneck, **changes))
        assert trust(summary) == "yes", trust(summary)
        return summary["slices"]["urgent"]["latency_ms"]["p95"] or float("inf")

    idle = p95()
    for kind in ("udp", "tcp"):
        traffic = {"crowd": flood("public", kind, 2 * BOTTLENECKS[bottleneck][2])}
        sliced, plain = p95(traffic=traffic), p95(traffic=traffic, slicing=False)
        row(bottleneck, kind, f"{idle:.1f}", f"{sliced:.1f}", f"{sliced / idle - 1:+.1%}", f"{plain:.0f}")


def guarantees(bottleneck, kind):
    """Both want more than they were promised, and the flood outranks them, so that they get nothing else."""
    slices = {"six": {"guaranteed": "6Mbit/s"}, "three": {"guaranteed": "3Mbit/s"}, "public": {"5qi": 8}}
    traffic = {name: flood(name, kind, 8, 2) for name in ("six", "three")}
    traffic["crowd"] = flood("public", "udp", 2 * BOTTLENECKS[bottleneck][2])
    summary, _ = run(scenario(bottleneck, duration="11s", cameras={}, slices=slices, traffic=traffic))
    rates = (sum(summary["slices"][name]["uplink_mbps_over_time"][2:]) / 20 for name in ("six", "three"))
    row(
        bottleneck,
        kind,
        *(f"{rate / promised - 1:+.1%}" for rate, promised in zip(rates, (6, 3), strict=True)),
        trust(summary),
    )


def quarantine():
    events = [{"at": f"{1 + 1.07 * n}s", ("flood", "scan")[n % 2]: f"ward{n + 1}"} for n in range(10)]
    timeline = run(scenario("cell", duration="13s", drain="0s", events=events))[0]["timeline"]
    quarantined = {moment["subject"]: moment["at_s"] for moment in timeline if moment["kind"] == "confine"}
    for kind in ("flood", "scan"):
        delays = [quarantined[moment["subject"]] - moment["at_s"] for moment in timeline if moment["kind"] == kind]
        row(kind, len(delays), f"{min(delays):.2f}", f"{max(delays):.2f}")


if __name__ == "__main__":
    header("Flooded", "By", "Urgent p95 idle, ms", "Flooded, ms", "Rise", "Without slicing, ms")
    for place in BOTTLENECKS:
        urgent_p95(place)
    header("Flooded", "The slices send", "Error on 6 Mbit/s", "Error on 3 Mbit/s", "Trustworthy")
    for place in BOTTLENECKS:
        for transport in ("udp", "tcp"):
            guarantees(place, transport)
    header("Attack", "Cameras", "Quarantined after at least, s", "At most, s")
    quarantine()
