"""Builds a network in Mininet, with the link engine in place of veth pairs. Only for use inside the sandbox."""

import os
import re
import resource
import socket
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from ..network import SUBNET, Endpoint, Network, Port
from .child_process import ChildProcess
from .control_channel import CONTROL_HOST, CONTROL_PORT, Security, relay
from .engine import Engine
from .engine_stats import EngineReport, Window, report_on
from .linux import Carrier, network_of, open_tap
from .mininet_nodes import EngineLink, LazyNode, Mininet, Tap
from .ovs import PrivateSwitch, start_switches
from .sandbox import command, finish
from .wiring import Wiring

# A namespace copies these from its host, where the usual 4 MiB would hold TCP to 160 Mbit/s over a 200 ms round trip.
_TCP_SETTINGS = {"tcp_rmem": f"4096 131072 {64 * 2**20}", "tcp_wmem": f"4096 16384 {32 * 2**20}"}
_ONE_ENGINE = 200e6  # bits a second
_TAP_FRAMES = 10_000  # room for a sender's burst until the engine reads it


def _start_ip(lines: list[str]) -> "subprocess.Popen[str]":
    with tempfile.TemporaryFile("w+") as script:
        script.write("\n".join(lines))
        script.seek(0)
        return subprocess.Popen(["ip", "-batch", "-"], stdin=script, stderr=subprocess.PIPE, text=True)


def _sides(network: Network) -> list[set[str]]:
    """The switches of each engine. Two carry more than one, but take more CPU time, so only fast cells get them."""
    everything, radio = set(network.switches), {cell.at for cell in network.cells.values()}
    fastest = max(
        (network.cells[cell].capacity("U", e.cqi) for e in network.endpoints.values() for cell in e.cells), default=0
    )
    return [radio, everything - radio] if fastest > _ONE_ENGINE and radio != everything else [everything]


class Emulation:
    def __init__(self, network: Network, tcp: str, scratch: Path, logs: Path) -> None:
        self.network, self.logs = network, logs
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
        Mininet.inited = True  # or it would change the host's sysctls
        self.mininet = Mininet(controller=None, build=False)
        watched = {end for link in network.links if link.bfd for end in link.ends}
        for name, number in network.switches.items():
            bfd_ports = [port.number for port in watched if port.switch == name]
            folder = scratch / f"switch{number}"
            self.mininet.addSwitch(name, PrivateSwitch, folder=folder, bfd_ports=bfd_ports, dpid=f"{number:016x}")
        for name in network.endpoints:
            self.mininet.addHost(name, LazyNode)
        for node in self.mininet.values():
            node.await_namespace()
        self._taps = self._plug_in(tcp)

    def start_engines(self, seed: int, orders: Connection, instant_switches: bool, captures: Path | None) -> None:
        """`orders` is the control plane's line to the cells."""
        network = self.network
        failing = {end for links in network.links_of.values() for link in links for end in link.ends}

        def run(side: set[str], partner: socket.socket, lines: list[Connection], parent: Connection) -> None:
            carriers = {}
            for port in (port for port in failing if port.switch in side):
                with network_of(self.namespace(port.switch)):
                    carriers[port] = Carrier(self.mininet[port.switch].intfs[port.number].name).set
            wiring = Wiring(network, self._taps, seed, carriers, captures)
            Engine(wiring, instant_switches, side, partner).run(parent, *lines)

        # Two engines cannot write one link's capture.
        sides = [set(network.switches)] if captures else _sides(network)
        self._partners = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.engines = [
            ChildProcess(name, partial(run, side, partner, lines), self.logs)
            for side, name, partner, lines in zip(
                sides, ("engine", "core-engine"), self._partners, ([orders], []), strict=False
            )
        ]
        for descriptor in self._taps.values():
            os.close(descriptor)

    def start_switches(self, control_delay: float, security: Mapping[str, Security]) -> None:
        """They connect to a controller on CONTROL_PORT, in the caller's namespace; over TLS if there is `security`."""
        command("ip", "link", "set", "lo", "up")
        with ExitStack() as opened:
            listeners = {}
            for name in self.network.switches:
                with network_of(self.namespace(name)):
                    listeners[opened.enter_context(socket.create_server((CONTROL_HOST, CONTROL_PORT)))] = security.get(
                        name
                    )
            self.relay = ChildProcess("control-channel", partial(relay, listeners, control_delay), self.logs)
        files = {name: own.files for name, own in security.items()}
        start_switches(
            self.mininet.switches, f"{'ssl' if security else 'tcp'}:{CONTROL_HOST}:{CONTROL_PORT}", self.logs, files
        )
        self._real_time = False not in [engine.receive() for engine in self.engines]

    def _plug_in(self, tcp: str) -> dict[Port | Endpoint, int]:
        network = self.network
        joined: list[tuple[Port | Endpoint, Port]] = [link.ends for link in network.links]
        joined += [(endpoint, endpoint.port) for endpoint in network.endpoints.values()]
        interfaces: dict[Port | Endpoint, Tap] = {}
        for place in dict.fromkeys([*(place for pair in joined for place in pair), *network.cell_ports.values()]):
            owner, number = (place.switch, place.number) if isinstance(place, Port) else (place.name, 0)
            name = f"{owner[:7]}-eth{number}"  # at most 15 characters, and unique within its namespace
            interfaces[place] = Tap(name, self.mininet[owner], number, moveIntfFn=lambda *_: None)
        self.mininet.links += [EngineLink(interfaces[first], interfaces[second]) for first, second in joined]

        script = {node: ["link set lo up"] for node in self.mininet.values()}
        for intf in interfaces.values():
            script[intf.node].append(f"link set {intf.name} addrgenmode none txqueuelen {_TAP_FRAMES}")
        for endpoint in network.endpoints.values():
            intf = interfaces[endpoint]
            intf.ip, intf.prefixLen, intf.mac = str(endpoint.address), SUBNET.prefixlen, endpoint.mac.hex(":")
            script[intf.node] += [
                f"link set {intf.name} address {intf.mac}",
                f"address add {intf.ip}/32 dev {intf.name}",
            ]
        for intf in interfaces.values():
            script[intf.node].append(f"link set {intf.name} up")
        for endpoint in network.endpoints.values():
            intf = interfaces[endpoint]
            # A namespace may only default to an algorithm that its host has listed as allowed. A route may name any.
            script[intf.node] += [f"route add {SUBNET} dev {intf.name} congctl {tcp}"]
        for talk in network.conversations:
            client, server = interfaces[talk.client], interfaces[talk.server]
            for near, far in ((client, server), (server, client)):
                script[near.node].append(f"neighbour replace {far.ip} lladdr {far.mac} dev {near.name}")

        taps = {}
        for place, intf in interfaces.items():
            with network_of(intf.node.pid):
                taps[place] = open_tap(intf.name)
        running = []
        for node, lines in script.items():
            with network_of(node.pid):
                running.append(_start_ip(lines))
                for name, value in _TCP_SETTINGS.items() if node.name in network.endpoints else ():
                    Path("/proc/sys/net/ipv4", name).write_text(value)
        for process in running:
            finish(process, "ip")
        return taps

    def namespace(self, name: str) -> int:
        """A process that lives in the named node's network namespace."""
        return int(self.mininet[name].pid)

    def measure(self, window: Window) -> None:
        """Forget the lateness of starting up, and start the clock of events and traces."""
        for engine in self.engines:
            engine.send(window)

    def report(self) -> EngineReport:
        for engine in self.engines:
            engine.send("tally")
        tallies = [engine.receive() for engine in self.engines]
        spilled = 0
        for node in self.mininet.values():
            # The twelfth count of an interface is frames dropped on the way out: here, before the engine read them.
            lines = Path(f"/proc/{node.pid}/net/dev").read_text().splitlines()
            spilled += sum(int(line.partition(":")[2].split()[11]) for line in lines if "-eth" in line)
        for switch in self.mininet.switches:
            with network_of(switch.pid):
                spilled += sum(map(int, re.findall(r",d(\d+)\)", command("ss", "--packet", "--memory", "--all"))))
        return report_on(tallies, self._real_time, spilled)
