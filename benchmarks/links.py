"""Rate and round trip over three switches, by iperf3 and ping through `opticnerve shell`."""

import json
import re
import sys
import tempfile
from pathlib import Path

from harness import header, link, row, shell

CASES = [(rate, delay) for rate in (1, 10, 50, 200) for delay in (1, 10, 100)]  # Mbit/s, and ms one way
COMMANDS = """
a ping -c 21 -i 0.05 b > {folder}/ping
b iperf3 --server --json > /dev/null &
a iperf3 -c b --udp --length 1472 --bitrate {flood}M --time 6 --json --get-server-output > {folder}/udp
a iperf3 -c b --time 24 --json --get-server-output > {folder}/tcp
"""


def steady_rate(report, frame_share):
    """What the server received in the second half of the test, as Ethernet frames."""
    seconds = [row["sum"] for row in json.loads(report.read_text())["server_output_json"]["intervals"]][:-1]
    steady = seconds[len(seconds) // 2 :]
    return 8e-6 * sum(row["bytes"] for row in steady) / sum(row["seconds"] for row in steady) / frame_share


def measure(rate, delay):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        line = {
            "switches": list("xyz"),
            "links": [link(*ends, f"{rate}Mbit/s", f"{delay / 2}ms") for ends in ("xy", "yz")],
        }
        scenario = {"topology": line, "hosts": {"a": {"at": "x"}, "b": {"at": "z"}}}
        _, trustworthy = shell(scenario, COMMANDS.format(folder=folder, flood=rate * 1.2))
        mean_trip = float(re.search(r"= [\d.]+/([\d.]+)", (folder / "ping").read_text())[1])
        expected = 2 * delay + 4 * 98 * 8 / rate / 1000  # a 98-byte frame is also serialised four times
        udp, tcp = steady_rate(folder / "udp", 1472 / 1514), steady_rate(folder / "tcp", 1448 / 1514)
        errors = f"{mean_trip - expected:+.2f} ms", f"{udp / rate - 1:+.2%}", f"{tcp / rate - 1:+.2%}"
        row(f"{rate:g}", f"{delay:g}", *errors, trustworthy)


if __name__ == "__main__":
    header("Mbit/s", "ms one way", "Round trip error", "UDP rate error", "TCP rate error", "Trustworthy")
    for case in [tuple(map(float, word.split(","))) for word in sys.argv[1:]] or CASES:
        measure(*case)
