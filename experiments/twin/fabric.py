"""Joins the data plane's channels into the twin's network, and changes it as links fail and devices move."""

import math
import random
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ...controller.policy import routing
from ...controller.policy.routing import Demand, LinkSet, Router
from ...controller.policy.rules import meter_burst
from ...dataplane.simulation.forwarding import (
    CellChannel,
    Device,
    Flow,
    Forwarder,
    Hop,
    Inbox,
    LinkPort,
    RadioAccess,
    Route,
)
from ...dataplane.simulation.host import HostDelays
from ...dataplane.simulation.meter import Meter
from ...dataplane.tcp.receiver import OnMessage
from ...dataplane.tcp.socket import Socket, TcpSettings
from ...dataplane.wired_link import WiredLink
from ...topologies.changes import Handover
from ...topologies.channels import Channels
from ...topologies.network import Endpoint
from ...topologies.parameters import link_parameters, slice_parameters
from ...topologies.radio import Direction
from ...topologies.schema import LinkSpec, Slice
from ...topologies.traffic_counts import TrafficCounts
from ..results.measurements import count_time_bins
from ..scenario.model import Scenario
from .clock import Clock

# Between two wired devices of one switch the emulator is as fast as its host. This link stands for that.
_DIRECT_LINK = link_parameters(LinkSpec.model_construct(rate=1e9, buffer=1.0))
_DIRECT_SLICE = slice_parameters(Slice())


class Application(NamedTuple):
    """What happens at one end of a connection. Both are given the packets' time."""

    on_message: OnMessage
    on_reset: Callable[[float], None]


class Fabric:
    """The twin's switches, links, cells and devices, and the count of what they deliver."""

    def __init__(self, scenario: Scenario, clock: Clock) -> None:
        network = scenario.network
        self.network = network
        self.clock = clock
        self.channels = Channels(network, scenario.seed)
        self.channels.start_traces(0)
        self.counts = TrafficCounts(network, scenario.duration, count_time_bins(scenario.duration))
        self._tcp = TcpSettings(clock.packets, scenario.tcp, random.Random(f"{scenario.seed} tcp").random)
        host_delays = HostDelays(random.Random(f"{scenario.seed} hosts").random)
        self.forwarder = Forwarder(clock.packets, self.counts.deliveries, host_delays)
        self.ports = {port: LinkPort(self.forwarder, link) for port, link in self.channels.links.items()}
        self._cells = {
            (cell, direction): CellChannel(self.forwarder, mac, self.switch_of(cell), direction == "U")
            for (cell, direction), mac in self.channels.cells.items()
        }
        self.devices = {endpoint: self._make_device(endpoint) for endpoint in network.endpoints.values()}
        self._add_meters()

    def switch_of(self, cell: str) -> int:
        return self.network.switches[self.network.cell_ports[cell].switch]

    def _radio_access(self, ue: Endpoint, cell: str, direction: Direction) -> RadioAccess:
        return RadioAccess(self.clock.packets, self._cells[cell, direction], self.channels.bearers[ue, cell, direction])

    def _make_device(self, endpoint: Endpoint) -> Device:
        device = Device(str(endpoint.address), self.network.switches[endpoint.port.switch])
        if endpoint.cell:
            device.uplink = self._radio_access(endpoint, endpoint.cell, "U")
            device.downlink = self._radio_access(endpoint, endpoint.cell, "D")
        else:
            device.inbox = Inbox(self.forwarder)
        return device

    def _add_meters(self) -> None:
        """Meter the wired devices. A cell already holds its UEs to their slice's limit."""
        for endpoint, limit in self.network.metered_endpoints().items():
            if not endpoint.cell:
                self.devices[endpoint].meter = Meter(limit, meter_burst(limit))

    def _add_direct_route(self, source: Endpoint, destination: Endpoint) -> None:
        device = self.devices[source]
        if device.direct_route or source.cell or destination.cell or source.port.switch != destination.port.switch:
            return
        link = WiredLink(_DIRECT_LINK, "")
        device.direct_route = Route(Hop(LinkPort(self.forwarder, link), link.add_slice(_DIRECT_SLICE), None, None))

    def flow(self, client: Endpoint, server: Endpoint, is_reply: bool = False) -> Flow:
        """Return a new flow from a client to its server, or back."""
        source, destination = (server, client) if is_reply else (client, server)
        self._add_direct_route(source, destination)
        counter = self.counts.counter(source, destination)
        return Flow(self.forwarder, self.devices[source], self.devices[destination], str(client.slice), counter)

    def connect(
        self,
        client: Endpoint,
        server: Endpoint,
        at_client: Application,
        at_server: Application,
        max_pacing_rate: float = math.inf,
    ) -> tuple[Socket, Socket]:
        """Return the client's and the server's socket of a new connection, on which nothing has been sent yet."""
        forward = self.flow(client, server)
        reverse = self.flow(client, server, is_reply=True)
        client_socket = Socket(self._tcp, forward, *at_client, max_pacing_rate)
        server_socket = Socket(self._tcp, reverse, *at_server, math.inf)
        client_socket.pair_with(server_socket)
        server_socket.pair_with(client_socket)
        forward.sink = server_socket
        reverse.sink = client_socket
        return client_socket, server_socket

    def _lay_path(self, path: routing.Path, demand: Demand, detours: Mapping[object, routing.Path]) -> Hop | None:
        hop = None
        for port in reversed(path):
            detour = self._lay_path(detours.get(port, ()), demand, {})
            hop = Hop(self.ports[port], self.channels.link_slices[port][demand.slice], hop, detour)
        return hop

    def route_of(self, demand: Demand) -> Route:
        key = demand.slice, self.network.switches[demand.source], self.network.switches[demand.target]
        return self.forwarder.routes.setdefault(key, Route(None))

    def install_paths(self, router: Router, paths: Mapping[Demand, routing.Path], down: LinkSet) -> None:
        """Send new packets by these paths. Those that are under way keep to the old ones."""
        for demand, path in paths.items():
            for directed, ports in ((demand, path), (demand.reverse(), router.reverse(path))):
                detours: dict[object, routing.Path] = {}
                if self.network.links_of:  # Finding detours is slow, and only a link's failure calls for them.
                    detours = {port: router.detour(directed, port, down) or () for port in ports}
                self.route_of(directed).first = self._lay_path(ports, directed, detours)

    def _move_bearer(self, old: RadioAccess | None, new: RadioAccess, change: Handover) -> RadioAccess:
        assert old
        now = self.clock.now
        packets = old.release(now)
        new.bearer.ready_at = now + change.interruption
        for packet in packets:
            new.enqueue(packet, now)
        return new

    def hand_over(self, change: Handover) -> None:
        """Move a UE and its buffers to another cell."""
        ue = self.network.endpoints[change.name]
        device = self.devices[ue]
        device.uplink = self._move_bearer(device.uplink, self._radio_access(ue, change.cell, "U"), change)
        device.downlink = self._move_bearer(device.downlink, self._radio_access(ue, change.cell, "D"), change)

    def quarantine(self, camera: Endpoint) -> None:
        """Drop all that a camera sends from now on, and what it has queued in its cell."""
        device = self.devices[camera]
        device.is_quarantined = True
        if device.uplink:
            device.uplink.release(self.clock.now)
