"""Builds a network in Mininet, with the link engine in place of veth pairs. This only works inside the sandbox."""

import os
import re
import resource
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from ..network import SUBNET, Endpoint, Network, Port
from .child_process import ChildProcess
from .control_channel import CONTROL_HOST, CONTROL_PORT, SwitchTls, relay
from .engine import Engine
from .engine_stats import EngineReport, MeasurementWindow, combine_stats
from .linux import CONTROL_PRIORITY, Carrier, network_namespace, open_tap, request_real_time
from .mininet_nodes import EngineLink, LazyNode, Mininet, Tap
from .ovs import PrivateSwitch, start_switches
from .sandbox import run_command, wait_for_success
from .wiring import Wiring

# A namespace copies these from its host, where the usual 4 MiB would hold TCP to 160 Mbit/s over a 200 ms round trip.
# The receive buffer begins large, because Linux's autotuning lags behind slow start by a margin that varies from run to
# run. The sender then stalls during its first recovery, bursts when the window reopens, and cuts its window again.
_TCP_SETTINGS = {"tcp_rmem": f"4096 {32 * 2**20} {64 * 2**20}", "tcp_wmem": f"4096 16384 {32 * 2**20}"}
_INBOX_BYTES = 2**22
_TAP_QUEUE_FRAMES = 10_000  # This holds a sender's burst until the engine reads it.
_TX_DROPPED_COLUMN = 11  # In /proc/net/dev, this counts the frames that were dropped before the engine read them.


def _start_batch(program: str, commands: list[str]) -> "subprocess.Popen[str]":
    with tempfile.TemporaryFile("w+") as script:
        script.write("\n".join(commands))
        script.seek(0)
        return subprocess.Popen([program, "-batch", "-"], stdin=script, stderr=subprocess.PIPE, text=True)


def _make_inbox() -> tuple[socket.socket, socket.socket]:
    """Return the socket from which an engine reads the frames of other engines, and the one to which those write."""
    reader, writer = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
    writer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _INBOX_BYTES)
    return reader, writer


class Emulation:
    """The namespaces, interfaces, switches and link engines of a running network."""

    def __init__(self, network: Network, tcp: str, scratch: Path, logs: Path, is_shell: bool) -> None:
        """Make the namespaces and their interfaces. `tcp` is the endpoints' congestion control."""
        self.network = network
        self.logs = logs
        self._is_shell = is_shell
        _, max_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(max_files, 65536), max_files))
        Mininet.inited = True  # Otherwise Mininet would change the host's sysctls.
        self.mininet = Mininet(controller=None, build=False)
        with_bfd = {end for link in network.links if link.bfd for end in link.ends}
        for name, dpid in network.switches.items():
            bfd_ports = [port.number for port in with_bfd if port.switch == name]
            folder = scratch / f"switch{dpid}"
            self.mininet.addSwitch(name, PrivateSwitch, folder=folder, bfd_ports=bfd_ports, dpid=f"{dpid:016x}")
        for name in network.endpoints:
            self.mininet.addHost(name, LazyNode)
        for node in self.mininet.values():
            node.await_namespace()
        interfaces = self._declare_interfaces()
        self._taps: dict[Port | Endpoint, int] = {}
        for owner, interface in interfaces.items():
            with network_namespace(interface.node.pid):
                self._taps[owner] = open_tap(interface.name)
        self._configure_interfaces(interfaces, tcp)

    def _declare_interfaces(self) -> dict[Port | Endpoint, Tap]:
        """Tell Mininet of each interface, and of what it is joined to."""
        network = self.network
        joined: list[tuple[Port | Endpoint, Port]] = [link.ends for link in network.links]
        joined += [(endpoint, endpoint.port) for endpoint in network.endpoints.values()]
        interfaces: dict[Port | Endpoint, Tap] = {}
        for owner in dict.fromkeys([*(end for pair in joined for end in pair), *network.cell_ports.values()]):
            node, number = (owner.switch, owner.number) if isinstance(owner, Port) else (owner.name, 0)
            name = f"{node[:7]}-eth{number}"  # Linux allows 15 characters. It need only be unique in its namespace.
            interfaces[owner] = Tap(name, self.mininet[node], number, moveIntfFn=lambda *_: None)
        self.mininet.links += [EngineLink(interfaces[first], interfaces[second]) for first, second in joined]
        return interfaces

    def _configure_interfaces(self, interfaces: Mapping[Port | Endpoint, Tap], tcp: str) -> None:
        """Set addresses, routes and neighbours, with one batch of `ip` commands for each namespace."""
        network = self.network
        batches = {node: ["link set lo up"] for node in self.mininet.values()}
        for interface in interfaces.values():
            batches[interface.node].append(f"link set {interface.name} addrgenmode none txqueuelen {_TAP_QUEUE_FRAMES}")
        for endpoint in network.endpoints.values():
            interface = interfaces[endpoint]
            interface.ip = str(endpoint.address)
            interface.prefixLen = SUBNET.prefixlen
            interface.mac = endpoint.mac.hex(":")
            batches[interface.node].append(f"link set {interface.name} address {interface.mac}")
            batches[interface.node].append(f"address add {interface.ip}/32 dev {interface.name}")
        for interface in interfaces.values():
            batches[interface.node].append(f"link set {interface.name} up")
        for endpoint in network.endpoints.values():
            interface = interfaces[endpoint]
            # A namespace may only default to an algorithm that its host has listed as allowed. A route may name any.
            batches[interface.node].append(f"route add {SUBNET} dev {interface.name} congctl {tcp}")
        for conversation in network.conversations:
            ends = interfaces[conversation.client], interfaces[conversation.server]
            for near, far in (ends, ends[::-1]):
                batches[near.node].append(f"neighbour replace {far.ip} lladdr {far.mac} dev {near.name}")

        processes = []
        for node, commands in batches.items():
            with network_namespace(node.pid):
                processes.append(_start_batch("ip", commands))
                if node.name in network.endpoints:
                    for name, value in _TCP_SETTINGS.items():
                        Path("/proc/sys/net/ipv4", name).write_text(value)
                else:  # A TAP device never pushes back, so a queueing discipline would only cost time.
                    names = [interface.name for interface in node.intfList() if isinstance(interface, Tap)]
                    processes.append(_start_batch("tc", [f"qdisc replace dev {name} root noqueue" for name in names]))
        for process in processes:
            wait_for_success(process, "iproute2")

    def start_engines(
        self, groups: Sequence[tuple[set[str], Connection]], seed: int, instant_switches: bool, captures: Path | None
    ) -> None:
        """Start a link engine for each group of switches. Each group has the control plane's pipe to its engine."""
        network = self.network
        changing_ports = {end for links in network.links_of.values() for link in links for end in link.ends}
        self._inboxes = [_make_inbox() for _ in groups]
        senders = {
            switch: inbox[1] for (switches, _), inbox in zip(groups, self._inboxes, strict=True) for switch in switches
        }

        def run(switches: set[str], commands: Connection, inbox: socket.socket, parent: Connection) -> None:
            carriers = {}
            for port in changing_ports:
                if port.switch in switches:
                    with network_namespace(self.namespace(port.switch)):
                        carriers[port] = Carrier(self.mininet[port.switch].intfs[port.number].name).set
            wiring = Wiring(network, self._taps, seed, carriers, captures)
            if not self._is_shell:
                wiring.deliver_udp_early()
            other_engines = {switch: sender for switch, sender in senders.items() if switch not in switches}
            Engine(wiring, self._taps, instant_switches, inbox, other_engines).run(parent, commands)

        self.engines = []
        for number, (group, (inbox, _)) in enumerate(zip(groups, self._inboxes, strict=True), 1):
            name = "engine" if number == 1 else f"engine-{number}"
            self.engines.append(ChildProcess(name, partial(run, *group, inbox), self.logs))
        for descriptor in self._taps.values():
            os.close(descriptor)

    def start_switches(self, control_delay: float, tls: Mapping[str, SwitchTls]) -> None:
        """Start the switches, which connect to a controller on `CONTROL_PORT` in the caller's namespace.

        They use TLS unless `tls` is empty.
        """
        run_command("ip", "link", "set", "lo", "up")
        with ExitStack() as stack:
            listeners = {}
            for name in self.network.switches:
                with network_namespace(self.namespace(name)):
                    listener = stack.enter_context(socket.create_server((CONTROL_HOST, CONTROL_PORT)))
                listeners[listener] = tls.get(name)
            self.relay = ChildProcess("control-channel", partial(relay, listeners, control_delay), self.logs)
        protocol = "ssl" if tls else "tcp"
        files = {name: switch_tls.files for name, switch_tls in tls.items()}
        start_switches(
            self.mininet.switches, f"{protocol}:{CONTROL_HOST}:{CONTROL_PORT}", self.logs, files, self._is_shell
        )
        request_real_time(self.relay.process.pid or 0, CONTROL_PRIORITY)
        granted = [engine.receive() for engine in self.engines]  # Every engine's reply must be read.
        self._real_time = all(granted)

    def namespace(self, name: str) -> int:
        """Return the id of a process in the named node's network namespace."""
        return int(self.mininet[name].pid)

    def measure(self, window: MeasurementWindow) -> None:
        """Discard the lateness of starting up, and start the clock of events and traces."""
        for engine in self.engines:
            engine.send(window)

    def report(self) -> EngineReport:
        """Return the engines' statistics up to now."""
        for engine in self.engines:
            engine.send("stats")
        stats = [engine.receive() for engine in self.engines]
        return combine_stats(stats, self._real_time, self._kernel_drops())

    def _kernel_drops(self) -> int:
        """Return the number of frames that overflowed a TAP device's queue or a switch's packet socket."""
        drops = 0
        for node in self.mininet.values():
            for line in Path(f"/proc/{node.pid}/net/dev").read_text().splitlines():
                if "-eth" in line:
                    drops += int(line.partition(":")[2].split()[_TX_DROPPED_COLUMN])
        for switch in self.mininet.switches:
            with network_namespace(switch.pid):
                sockets = run_command("ss", "--packet", "--memory", "--all")
            drops += sum(map(int, re.findall(r",d(\d+)\)", sockets)))
        return drops
