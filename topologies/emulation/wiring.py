"""Decides which queue a frame enters, by the interface that it came from, and applies failures and handovers."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ...dataplane.channel import Channel, Queue, SliceShaper
from ...dataplane.mac_scheduler import Bearer, CellSlice, MacScheduler
from ...dataplane.parameters import SliceParameters
from ...dataplane.wired_link import WiredLink
from ..changes import Change, Handover, LinkChange, LinkFailure, LinkRestore
from ..network import Endpoint, Link, Network, Port
from ..parameters import cell_parameters, link_parameters, slice_parameters
from ..radio import DIRECTIONS, Direction
from ..schema import Slice
from .pcap import Capture

# These are the positions of fields in an Ethernet frame that carries IPv4 or ARP.
_DESTINATION_MAC = slice(0, 6)
_ETHERTYPE = slice(12, 14)
_TYPE_OF_SERVICE = slice(15, 16)
_SOURCE_ADDRESS = slice(26, 30)
_ARP_SENDER = slice(22, 32)

_ARP = b"\x08\x06"
BFD_MAC = bytes.fromhex("002320000001")  # Open vSwitch sends BFD to this address.
# BFD goes ahead of all other traffic, as on a real switch. Otherwise a flood would look like a failure.
_BFD_CLASS = SliceParameters(priority=0, gfbr=math.inf, mfbr=math.inf, configured_grant=False)


@dataclass(eq=False, slots=True)
class TapPort:
    """The TAP device through which a switch port or an endpoint's interface meets the link engine."""

    descriptor: int
    on_switch: bool
    receiver: str = ""  # The endpoint under whose name the frames that arrive here are counted.
    capture: Capture | None = None  # This records the frames that arrive here.
    peer: "TapPort | None" = None  # The other end of a direct wire, which has no channel.
    # A frame from this port enters the queue that `queues` holds for the bytes at `match_field`. If there is none, it
    # enters those that `fallback_queues` returns.
    match_field: slice = field(default_factory=lambda: slice(0))
    queues: "dict[bytes, Queue[TapPort]]" = field(default_factory=dict)
    fallback_queues: "Callable[[bytes], Iterable[Queue[TapPort]]]" = lambda _: ()
    bfd_queue: "Queue[TapPort] | None" = None


class Wiring:
    """The channels of a network, joined to its TAP devices."""

    def __init__(
        self,
        network: Network,
        taps: Mapping[Port | Endpoint, int],
        seed: int,
        carriers: Mapping[Port, Callable[[bool], None]],
        captures: Path | None = None,
    ) -> None:
        """Build the channels. `taps` holds file descriptors, and `carriers` the functions that set ports' carriers."""
        self.network = network
        self.ports = {owner: TapPort(descriptor, isinstance(owner, Port)) for owner, descriptor in taps.items()}
        self.channels: dict[str, Channel[TapPort]] = {}
        self.shapers: dict[str, dict[str, SliceShaper]] = {}  # By channel and slice.
        self.into_switches: list[Channel[TapPort]] = []
        self._carriers = carriers
        self._seed = seed
        self._captures = captures
        self._wired_links: dict[Link, list[WiredLink[TapPort]]] = defaultdict(list)
        self._mac_schedulers: dict[tuple[str, Direction], MacScheduler[TapPort]] = {}
        self._bearers: dict[tuple[Endpoint, str, Direction], Bearer[TapPort]] = {}
        self._serving_cell: dict[Endpoint, str] = {}
        self._blocked: set[Endpoint] = set()
        self._default_slice = slice_parameters(Slice())
        self._slices = {name: slice_parameters(spec) for name, spec in network.slices.items()}
        for link in network.links:
            self._add_link(link)
        for name in network.cells:
            self._add_cell(name)
        for endpoint in network.endpoints.values():
            self.ports[endpoint].receiver = endpoint.name
            if endpoint.cell:
                self._attach_ue(endpoint, endpoint.cell)
            else:
                self._wire_directly(endpoint)

    def _capture(self, name: str) -> Capture | None:
        return Capture(self._captures / f"{name}.pcap") if self._captures else None

    def _wire_directly(self, endpoint: Endpoint) -> None:
        capture = self._capture(f"wired-{endpoint.name}")
        ends = self.ports[endpoint], self.ports[endpoint.port]
        for near, far in (ends, ends[::-1]):
            near.peer = far
            near.capture = capture

    def _add_link(self, link: Link) -> None:
        capture = self._capture(f"link-{link.name}")
        for near, far in (link.ends, link.ends[::-1]):
            name = link.channel(near)
            source = self.ports[near]
            target = self.ports[far]
            channel = WiredLink[TapPort](link_parameters(link.spec), f"{self._seed} {name}")
            self.channels[name] = channel
            self.into_switches.append(channel)
            self._wired_links[link].append(channel)
            default_queue = channel.queue(self._default_slice, target)
            self.shapers[name] = dict.fromkeys(self.network.slices, default_queue.shaper)
            source.capture = capture
            source.match_field = _TYPE_OF_SERVICE
            source.queues = {bytes([type_of_service]): default_queue for type_of_service in range(256)}
            if self.network.slicing:
                for slice_name, dscp in self.network.dscp.items():
                    queue = channel.queue(self._slices[slice_name], target)
                    self.shapers[name][slice_name] = queue.shaper
                    source.queues |= {bytes([dscp << 2 | ecn]): queue for ecn in range(4)}
            if link.bfd:
                source.bfd_queue = channel.queue(_BFD_CLASS, target)

    def _add_cell(self, cell: str) -> None:
        network = self.network
        gnb_port = self.ports[network.cell_ports[cell]]
        ues = [endpoint for endpoint in network.endpoints.values() if cell in endpoint.cells]
        for direction, direction_name in DIRECTIONS.items():
            name = f"{cell} {direction_name}"
            mac = MacScheduler[TapPort](cell_parameters(network.cells[cell], direction), f"{self._seed} {name}")
            self.channels[name] = mac
            self._mac_schedulers[cell, direction] = mac
            if network.slicing:
                slices = {slice_name: CellSlice(parameters) for slice_name, parameters in self._slices.items()}
            else:
                slices = dict.fromkeys(network.slices, CellSlice(self._default_slice))
            self.shapers[name] = dict(slices)
            for ue in ues:
                target = gnb_port if direction == "U" else self.ports[ue]
                self._bearers[ue, cell, direction] = mac.bearer(ue.name, slices[str(ue.slice)], ue.cqi, target)
        self.into_switches.append(self._mac_schedulers[cell, "U"])
        gnb_port.capture = self._capture(f"cell-{cell}")
        gnb_port.match_field = _DESTINATION_MAC
        gnb_port.fallback_queues = partial(self._broadcast_queues, cell, ues)

    def _broadcast_queues(self, cell: str, ues: Iterable[Endpoint], frame: bytes) -> list[Queue[TapPort]]:
        """Return the downlink bearers of the UEs now on the cell, if the frame is a broadcast or a multicast."""
        if not frame[0] & 1:
            return []
        return [self._bearers[ue, cell, "D"] for ue in ues if self._serving_cell[ue] == cell]

    def _attach_ue(self, ue: Endpoint, cell: str) -> None:
        ue_port = self.ports[ue]
        uplink = self._bearers[ue, cell, "U"]
        self._serving_cell[ue] = cell
        ue_port.capture = uplink.target.capture
        for port in ue.ports:  # A gNB that the UE has left forwards what still comes for it, as over Xn.
            self.ports[port].queues[ue.mac] = self._bearers[ue, cell, "D"]
        if ue in self._blocked:
            return
        # The switch cannot tell a cell's UEs apart, so this is where each is held to its own source address.
        own_addresses = ue.mac + ue.address.packed

        def own_arp_only(frame: bytes) -> list[Queue[TapPort]]:
            return [uplink] if frame[_ETHERTYPE] == _ARP and frame[_ARP_SENDER] == own_addresses else []

        ue_port.match_field = _SOURCE_ADDRESS
        ue_port.queues = {ue.address.packed: uplink}
        ue_port.fallback_queues = own_arp_only

    def ports_at(self, switches: Collection[str]) -> list[TapPort]:
        """Return the TAP ports of those switches, and of the endpoints behind them."""
        found = []
        for owner, tap_port in self.ports.items():
            switch_port = owner if isinstance(owner, Port) else owner.port
            if switch_port.switch in switches:
                found.append(tap_port)
        return found

    def start_traces(self, now: float) -> None:
        """Make every cell's capacity trace begin at that time."""
        for mac in self._mac_schedulers.values():
            mac.trace_start = now

    def block_ue(self, name: str, now: float) -> None:
        """Stop uplink grants for a quarantined UE, and discard what it has queued. A wired device is not affected."""
        ue = self.network.endpoints[name]
        if cell := self._serving_cell.get(ue):
            self._blocked.add(ue)
            self.ports[ue].queues = {}
            self.ports[ue].fallback_queues = lambda _: ()
            self._mac_schedulers[cell, "U"].release(self._bearers[ue, cell, "U"], now)

    def apply(self, change: Change, now: float) -> None:
        """Apply a handover or a change to a link. Other changes do not concern the link engine."""
        match change:
            case Handover():
                self._hand_over(change, now)
            case LinkChange():
                self._change_links(change, now)

    def _hand_over(self, handover: Handover, now: float) -> None:
        ue = self.network.endpoints[handover.name]
        source_cell = self._serving_cell[ue]
        for direction in DIRECTIONS:
            bearer = self._bearers[ue, handover.cell, direction]
            bearer.ready_at = now + handover.interruption
            unsent = self._mac_schedulers[source_cell, direction].release(
                self._bearers[ue, source_cell, direction], now
            )
            bearer.channel.offer((at, bearer, frame) for at, frame in unsent)
        self._attach_ue(ue, handover.cell)

    def _change_links(self, change: LinkChange, now: float) -> None:
        for link in self.network.links_of[change]:
            for channel, port in zip(self._wired_links[link], link.ends, strict=True):
                if isinstance(change, LinkRestore):
                    channel.restore(now)
                else:
                    channel.fail(now)
                if set_carrier := self._carriers.get(port):
                    set_carrier(not isinstance(change, LinkFailure))
