"""Joins a network's channels to its TAP ports, and applies failures and handovers to them."""

import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from ...dataplane.parameters import SliceParameters
from ...dataplane.relay.frames import BearerInlet, Feed, Inlet, LinkInlet
from ...dataplane.relay.ports import GnbTap, LinkTap, TapPort, UeTap
from ...dataplane.relay.relay import Relay
from ..changes import Change, Handover, LinkChange, LinkFailure
from ..channels import Channels
from ..network import DSCP_VALUES, Endpoint, Link, Network, Port
from ..radio import DIRECTIONS, Direction
from .pcap import Capture

# BFD goes ahead of all other traffic, as on a real switch. Otherwise a flood would look like a failure.
_BFD_CLASS = SliceParameters(priority=0, gfbr=math.inf, mfbr=math.inf, configured_grant=False)


def switch_of(owner: Port | Endpoint) -> str:
    """Return the switch that has that port, or that the endpoint is behind."""
    return owner.switch if isinstance(owner, Port) else owner.port.switch


class Wiring:
    """The TAP ports of a network, numbered in the order of `owners`, with the channels between them."""

    def __init__(
        self,
        network: Network,
        owners: Iterable[Port | Endpoint],
        seed: int,
        carriers: Mapping[Port, Callable[[bool], None]],
        captures: Path | None = None,
    ) -> None:
        """`carriers` holds the functions that set ports' carriers."""
        self.network = network
        self.channels = Channels(network, seed)
        self.captures: list[Capture] = []
        self._numbers = {owner: number for number, owner in enumerate(owners)}
        self._carriers = carriers
        self._capture_folder = captures
        self._link_feeds: dict[Port, Feed] = {}
        self._bearers: dict[tuple[Endpoint, str, Direction], BearerInlet] = {}
        self._gnbs = {cell: GnbTap(self._numbers[port]) for cell, port in network.cell_ports.items()}
        self._ues: dict[Endpoint, UeTap] = {}
        self._serving_cell: dict[Endpoint, str] = {}
        self._blocked: set[Endpoint] = set()
        ports: list[TapPort] = list(self._gnbs.values())
        for link in network.links:
            ports += self._add_link(link)
        self._add_cells()
        for endpoint in network.endpoints.values():
            ports += [self._add_ue(endpoint, endpoint.cell)] if endpoint.cell else self._wire_directly(endpoint)
        self.ports = sorted(ports, key=lambda port: port.number)

    def _capture(self, name: str) -> Callable[[float, bytes], None] | None:
        if not self._capture_folder:
            return None
        self.captures.append(Capture(self._capture_folder / f"{name}.pcap"))
        return self.captures[-1].record

    def _wire_directly(self, endpoint: Endpoint) -> list[TapPort]:
        capture = self._capture(f"wired-{endpoint.name}")
        ends = [TapPort(self._numbers[endpoint], False), TapPort(self._numbers[endpoint.port], True)]
        for near, far in (ends, ends[::-1]):
            near.peer = far.number
            near.capture = capture
        return ends

    def _add_link(self, link: Link) -> list[TapPort]:
        capture = self._capture(f"link-{link.name}")
        taps: list[TapPort] = []
        for port in link.ends:
            channel = self.channels.links[port]
            feed = Feed(channel, True)
            target = self._numbers[link.peer_port(port)]
            by_dscp: list[Inlet] = [LinkInlet(feed, target, channel, self.channels.unmarked[port])] * DSCP_VALUES
            for name, link_slice in self.channels.link_slices[port].items():
                by_dscp[self.network.dscp[name]] = LinkInlet(feed, target, channel, link_slice)
            tap = LinkTap(self._numbers[port])
            tap.by_dscp = by_dscp
            tap.capture = capture
            if link.bfd:
                tap.bfd = LinkInlet(feed, target, channel, channel.add_slice(_BFD_CLASS))
            self._link_feeds[port] = feed
            taps.append(tap)
        return taps

    def _add_cells(self) -> None:
        for cell, gnb in self._gnbs.items():
            gnb.capture = self._capture(f"cell-{cell}")
        feeds = {
            (cell, direction): Feed(mac, direction == "U") for (cell, direction), mac in self.channels.cells.items()
        }
        for (ue, cell, direction), bearer in self.channels.bearers.items():
            target = self._gnbs[cell].number if direction == "U" else self._numbers[ue]
            mac = self.channels.cells[cell, direction]
            self._bearers[ue, cell, direction] = BearerInlet(feeds[cell, direction], target, mac, bearer)

    def _add_ue(self, ue: Endpoint, cell: str) -> TapPort:
        self._ues[ue] = UeTap(self._numbers[ue], ue.mac, ue.address.packed)
        self._attach_ue(ue, cell)
        return self._ues[ue]

    def _attach_ue(self, ue: Endpoint, cell: str) -> None:
        downlink = self._bearers[ue, cell, "D"]
        for visited in ue.cells:
            self._gnbs[visited].by_mac[ue.mac] = downlink
            self._gnbs[visited].served.pop(ue.mac, None)
        self._gnbs[cell].served[ue.mac] = downlink
        self._serving_cell[ue] = cell
        self._ues[ue].capture = self._gnbs[cell].capture
        if ue not in self._blocked:
            self._ues[ue].uplink = self._bearers[ue, cell, "U"]

    def deliver_udp_early(self) -> None:
        """Let UDP reach wired endpoints before it is due. In a run it is counted at its due time, and never read."""
        for port in self.ports:
            port.passes_udp_early = True

    def block_ue(self, name: str, now: float) -> None:
        """Stop uplink grants for a quarantined UE, and discard what it has queued. A wired device is not affected."""
        ue = self.network.endpoints[name]
        if cell := self._serving_cell.get(ue):
            self._blocked.add(ue)
            self._ues[ue].uplink = None
            self._bearers[ue, cell, "U"].release(now)

    def apply(self, change: Change, relay: Relay, now: float) -> None:
        """Apply a handover or a change to a link. Other changes do not concern the link engine."""
        match change:
            case Handover():
                self._hand_over(change, relay, now)
            case LinkChange():
                self._change_links(change, now)

    def _hand_over(self, handover: Handover, relay: Relay, now: float) -> None:
        ue = self.network.endpoints[handover.name]
        for direction in DIRECTIONS:
            inlet = self._bearers[ue, handover.cell, direction]
            inlet.bearer.ready_at = now + handover.interruption
            for frame in self._bearers[ue, self._serving_cell[ue], direction].release(now):
                relay.offer(frame, inlet)
        self._attach_ue(ue, handover.cell)

    def _change_links(self, change: LinkChange, now: float) -> None:
        for port in self.channels.ports_of(change):
            self._link_feeds[port].catch_up(now)
            if set_carrier := self._carriers.get(port):
                set_carrier(not isinstance(change, LinkFailure))
        self.channels.change_links(change, now)
