"""Builds a network in Mininet, with the link engine in place of veth pairs. Only for use inside the sandbox."""

import os
import re
import resource
from collections import defaultdict
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

from mininet.link import Intf, Link
from mininet.net import Mininet

from .engine import Engine, EngineReport, Window
from .linux import ask_real_time, network_of, open_tap
from .network import SUBNET, Endpoint, Network, Port
from .ovs import PrivateSwitch, start_switches
from .sandbox import command
from .wiring import wire
from .worker import Worker

CONTROL_PORT = 6653
_CONTROLLER = IPv4Address("10.255.0.1")
# A namespace copies these from its host, where the usual 4 MiB would hold TCP to 160 Mbit/s over a 200 ms round trip.
_TCP_SETTINGS = {"tcp_rmem": f"4096 131072 {64 * 2**20}", "tcp_wmem": f"4096 16384 {32 * 2**20}"}
_TAP_FRAMES = 10_000  # room for a sender's burst until the engine reads it


def _ip(lines: list[str]) -> None:
    command("ip", "-batch", "-", text="\n".join(lines))


class _Tap(Intf):  # type: ignore[misc]
    """Configured in batches below; Mininet would run `ifconfig` for each setting."""

    def config(self, **_: Any) -> None:
        pass


class _EngineLink(Link):  # type: ignore[misc]
    """Tells Mininet's prompt what is joined to what."""

    def __init__(self, first: _Tap, second: _Tap) -> None:
        self.intf1, self.intf2 = first, second
        first.link = second.link = self


@dataclass(frozen=True)
class NetworkReport:
    engine: EngineReport
    spilled: int  # frames that the host dropped for want of time, which no link was meant to


class Emulation:
    def __init__(self, network: Network, tcp: str, seed: int, scratch: Path, logs: Path) -> None:
        self.network, self.logs = network, logs
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
        Mininet.inited = True  # or it would change the host's sysctls
        self.mininet = Mininet(controller=None, build=False)
        for name, number in network.switches.items():
            self.mininet.addSwitch(name, PrivateSwitch, folder=scratch / f"switch{number}", dpid=f"{number:016x}")
        for name in network.endpoints:
            self.mininet.addHost(name)
        taps = self._plug_in(tcp)
        wiring = wire(network, taps, seed)
        self._engine = Worker("engine", lambda parent: Engine(wiring).run(parent), self.logs)
        for descriptor in taps.values():
            os.close(descriptor)

    def start(self) -> None:
        """The switches connect to a controller on CONTROL_PORT, in the namespace of the caller."""
        self._lay_control_network()
        start_switches(self.mininet.switches, f"tcp:{_CONTROLLER}:{CONTROL_PORT}", self.logs)
        for switch in self.mininet.switches:
            ask_real_time(switch.daemon_pid)
        self._engine.receive()

    def _lay_control_network(self) -> None:
        """A private line from each switch, apart from the links that are measured."""
        for number, switch in enumerate(self.mininet.switches, 1):
            own, line = _CONTROLLER + number, f"control{number}"
            pair = f"link add {line} up type veth peer name control netns {switch.pid}"
            _ip([pair, f"address add {_CONTROLLER} peer {own} dev {line}"])
            with network_of(switch.pid):
                _ip([f"address add {own} peer {_CONTROLLER} dev control", "link set control up"])

    def _plug_in(self, tcp: str) -> dict[Port | Endpoint, int]:
        network = self.network
        joined: list[tuple[Port | Endpoint, Port]] = [trunk.ends for trunk in network.trunks]
        joined += [(endpoint, endpoint.port) for endpoint in network.endpoints.values()]
        interfaces: dict[Port | Endpoint, _Tap] = {}
        for place in dict.fromkeys([*(place for pair in joined for place in pair), *network.cell_ports.values()]):
            owner, number = (place.switch, place.number) if isinstance(place, Port) else (place.name, 0)
            name = f"{owner[:7]}-eth{number}"  # at most 15 characters, and unique within its namespace
            interfaces[place] = _Tap(name, self.mininet[owner], number, moveIntfFn=lambda *_: None)
        self.mininet.links += [_EngineLink(interfaces[first], interfaces[second]) for first, second in joined]

        script: dict[Any, list[str]] = defaultdict(list)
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
            script[intf.node] += [f"route add {SUBNET} dev {intf.name} congctl {tcp}", "link set lo up"]
        for talk in network.conversations:
            for near, far in ((talk.client, talk.server), (talk.server, talk.client)):
                intf = interfaces[near]
                script[intf.node].append(f"neighbour replace {far.address} lladdr {far.mac.hex(':')} dev {intf.name}")

        taps = {}
        for place, intf in interfaces.items():
            with network_of(intf.node.pid):
                taps[place] = open_tap(intf.name)
        for node, lines in script.items():
            with network_of(node.pid):
                _ip(lines)
                for name, value in _TCP_SETTINGS.items() if node.name in network.endpoints else ():
                    Path("/proc/sys/net/ipv4", name).write_text(value)
        return taps

    def namespace(self, name: str) -> int:
        """A process that lives in the named node's network namespace."""
        return int(self.mininet[name].pid)

    def measure(self, window: Window | None = None) -> None:
        """Forget the lateness of starting up, and count delivered traffic in this window."""
        self._engine.send(window or Window())

    def report(self) -> NetworkReport:
        self._engine.send("report")
        engine = self._engine.receive()
        spilled = 0
        for node in self.mininet.values():
            # The twelfth count of an interface is frames dropped on the way out: here, before the engine read them.
            lines = Path(f"/proc/{node.pid}/net/dev").read_text().splitlines()
            spilled += sum(int(line.partition(":")[2].split()[11]) for line in lines if "-eth" in line)
        for switch in self.mininet.switches:
            with network_of(switch.pid):
                spilled += sum(map(int, re.findall(r",d(\d+)\)", command("ss", "--packet", "--memory", "--all"))))
        return NetworkReport(engine, spilled)
