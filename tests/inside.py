"""Jobs that tests run inside the sandbox."""

import socket
import subprocess
import sys

from opticnerve.experiments.drive import drive
from opticnerve.experiments.testbed import bring_up
from opticnerve.topologies.emulation import Emulation
from opticnerve.topologies.linux import network_of

EVERY_PROTOCOL = 3


def ping_without_a_controller(scenario, scratch, _):
    (logs := scratch / "logs").mkdir()
    emulation = Emulation(scenario.network(), scenario.tcp, scenario.seed, scratch, logs)
    emulation.start()
    return emulation.mininet["probe"].cmd("ping -c 3 -i 0.2 -W 1", emulation.mininet["server"].IP())


def run_with_a_capture(scenario, scratch, tell):
    """The run, and every frame that crossed the backhaul."""
    emulation = bring_up(scenario, scratch)
    with network_of(emulation.namespace("core")):
        tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(EVERY_PROTOCOL))
    tap.bind(("core-eth1", 0))
    script = "import os, sys\nwhile True: print(os.read(0, 2048).hex(), flush=True)"
    with (scratch / "capture").open("w+") as capture:
        subprocess.Popen([sys.executable, "-c", script], stdin=tap.fileno(), stdout=capture)
        outcome = drive(scenario, emulation, tell)
    return outcome, [bytes.fromhex(line) for line in (scratch / "capture").read_text().split("\n")[:-1]]
