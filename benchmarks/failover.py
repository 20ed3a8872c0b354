"""How long traffic is lost for when a link fails, by a stream of numbered datagrams through `opticnerve shell`."""

import json
import re
import socket
import statistics
import sys
import time
from itertools import pairwise

from harness import header, link, row, shell

GAP, FAILURES, EVERY = 0.0005, 8, 4


def send(address):
    with socket.socket(type=socket.SOCK_DGRAM) as line:
        start = time.monotonic()
        for number in range(int((FAILURES * EVERY + 1) / GAP)):
            time.sleep(max(start + number * GAP - time.monotonic(), 0))
            line.sendto(b"%d %f" % (number, time.monotonic()), (address, 9000))


def receive():
    """Prints how long the sender went on, in each run of lost datagrams."""
    sent = {}
    with socket.socket(type=socket.SOCK_DGRAM) as line:
        line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**22)
        line.bind(("", 9000))
        line.settimeout(2)
        try:
            while True:
                number, at = line.recv(100).split()
                sent[int(number)] = float(at)
        except TimeoutError:
            print(json.dumps([sent[b] - sent[a] - GAP for a, b in pairwise(sorted(sent)) if b > a + 1]))


def measure(kind, between, delay, controller):
    ring = [link(a, b, delay=f"{delay}ms") for a, b in pairwise("abcfeda")]
    ring[-1]["delay"] = f"{delay + 1}ms"
    events = [{"at": f"{1 + EVERY * n + n / 317}s", kind: between, "for": "500ms"} for n in range(FAILURES)]
    scenario = {
        "topology": {"switches": list("abcdef"), "links": ring},
        "hosts": {"source": {"at": "a"}, "sink": {"at": "c"}},
        "events": events + [{"at": "0s", "kill": "controller"}] * (not controller),
    }
    script = f"{sys.executable} {__file__}"
    output, trustworthy = shell(scenario, f"source {script} send sink &\nsink {script} receive\n")
    outages = [1000 * gap - delay for gap in json.loads(output.splitlines()[-1])]  # what was on the wire is no outage
    where = "turning back" if between[0] == "b" else "first hop"
    figures = len(outages), f"{statistics.median(outages):.1f}", f"{max(outages):.1f}"
    row(kind, where, delay, "up" if controller else "down", *figures, trustworthy)


def handover():
    scenario = {
        "topology": {"switches": list("abc"), "links": [link("a", "c"), link("b", "c")]},
        "cells": {"east": {"at": "a", "retransmit": "0%"}, "west": {"at": "b", "retransmit": "0%"}},
        "hosts": {"phone": {"cell": "east"}, "server": {"at": "c"}},
        "events": [{"at": f"{1 + n / 2}s", "handover": "phone", "to": ("west", "east")[n % 2]} for n in range(8)],
    }
    output, trustworthy = shell(scenario, "phone ping -q -i 0.002 -c 3000 server\n")
    usual, longest = re.search(r"= [\d.]+/([\d.]+)/([\d.]+)", output).groups()
    header("Handovers", "Pings answered of 3000", "Mean round trip ms", "Longest ms", "Trustworthy")
    row(8, re.search(r"(\d+) received", output)[1], usual, longest, trustworthy)


if __name__ == "__main__":
    if sys.argv[1:]:
        {"send": send, "receive": receive}[sys.argv[1]](*sys.argv[2:])
    else:
        header(
            "Event", "Detour", "Link ms", "Controller", f"Outages in {FAILURES}", "Median ms", "Worst ms", "Trustworthy"
        )
        for kind in ("fail_link", "blackhole_link"):
            measure(kind, ["a", "b"], 1, controller=True)
            measure(kind, ["b", "c"], 5, controller=False)
        handover()
