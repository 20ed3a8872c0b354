"""From the command to a first ping and the end of teardown, beside stock Mininet under a learning switch.

The peer has the same line of switches, Open vSwitch's userspace datapath, and examples/learning_switch.py. It runs in
a sandbox, whose Open vSwitch is started beforehand and not timed, as on a machine where it is a service.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from harness import header, link, row, shell

SIZES, REPEATS = [(4, 2), (20, 5)], 3
APP = Path(__file__).parent.parent / "examples/learning_switch.py"


def ours(switches, each):
    names = [f"s{number}" for number in range(switches)]
    scenario = {
        "topology": {"switches": names, "links": [link(a, b, delay="0ms") for a, b in pairwise(names)]},
        "hosts": {f"h{number}": {"at": names[number // each]} for number in range(switches * each)},
    }
    start = time.monotonic()
    output, _ = shell(scenario, f"h0 ping -c 1 -W 5 h{switches * each - 1}\n")
    assert " 1 received" in output, output
    return time.monotonic() - start


def stock_mininet(switches, each):
    from functools import partial

    from mininet.net import Mininet
    from mininet.node import OVSSwitch, RemoteController
    from mininet.topo import LinearTopo

    serve = f"from opticnerve.controller.ryu.runner import *; serve_app(Path({str(APP)!r}), '127.0.0.1', 6653)"
    controller = subprocess.Popen([sys.executable, "-c", serve])
    Mininet.inited = True  # or it would change the host's sysctls
    switch = partial(OVSSwitch, datapath="user", protocols="OpenFlow13", batch=True)
    net = Mininet(LinearTopo(int(switches), int(each)), switch, controller=partial(RemoteController, port=6653))
    net.start()
    net.waitConnected()
    while " 1 received" not in net.hosts[0].cmd("ping -c 1 -W 1", net.hosts[-1].IP()):
        pass
    net.stop()
    controller.kill()


def time_peer(*size):
    for command in (
        "ip link set lo up",
        "sysctl -q net.ipv6.conf.default.disable_ipv6=1",  # this namespace's own
        "ovsdb-tool create",
        "ovsdb-server --remote=punix:db.sock --detach --pidfile -voff",
        "ovs-vsctl --no-wait init",
        "ovs-vswitchd --disable-system --detach --pidfile -voff",
    ):
        subprocess.run(command.split(), check=True)
    start = time.monotonic()
    subprocess.run([sys.executable, __file__, "stock_mininet", *size], check=True, stderr=subprocess.DEVNULL)
    print(time.monotonic() - start)


def stock(*size):
    from opticnerve.topologies.emulation.sandbox import launcher, search_path

    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"PATH": search_path()} | dict.fromkeys(("OVS_RUNDIR", "OVS_DBDIR"), folder)
        words = [*launcher(), sys.executable, __file__, "time_peer", *map(str, size)]
        return float(subprocess.check_output(words, env=environment, timeout=300).split()[-1])


if __name__ == "__main__":
    if sys.argv[1:]:
        {"time_peer": time_peer, "stock_mininet": stock_mininet}[sys.argv[1]](*sys.argv[2:])
    else:
        header("Switches", "Hosts", "opticnerve s", "Stock Mininet s", "Ratio")
        for size in SIZES:
            own, other = (statistics.median(timer(*size) for _ in range(REPEATS)) for timer in (ours, stock))
            row(size[0], size[0] * size[1], f"{own:.2f}", f"{other:.2f}", f"{other / own:.1f}")
