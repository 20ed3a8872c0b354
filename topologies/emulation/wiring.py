"""Which lane a frame takes, by the interface that it came from, and how failures and handovers change that."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ...dataplane.channel import Channel, Queue, SliceShaper
from ...dataplane.mac_scheduler import Bearer, CellSlice, MacScheduler
from ...dataplane.wired_link import WiredLink
from ..events import Change
from ..network import Endpoint, Link, Network, Port
from ..radio import DIRECTIONS, Direction
from ..schema import Slice
from .pcap import Capture

# The bytes of an Ethernet frame with IPv4 that a choice can rest on.
_DESTINATION_MAC, _TYPE_OF_SERVICE, _SOURCE_ADDRESS = slice(0, 6), slice(15, 16), slice(26, 30)
_ARP = b"\x08\x06"
BFD_MAC = bytes.fromhex("002320000001")  # where Open vSwitch sends BFD


@dataclass(eq=False, slots=True)
class TapPort:
    """Where a switch port or an endpoint's interface meets the link engine."""

    descriptor: int
    on_switch: bool
    receiver: str = ""  # the endpoint's name, for which the frames that reach it are counted
    capture: Capture | None = None  # of the frames that reach it
    peer: "TapPort | None" = None  # a plain wire, with no channel
    selector: slice = field(default_factory=lambda: slice(0))
    lanes: "dict[bytes, Queue[TapPort]]" = field(default_factory=dict)
    other_lanes: "Callable[[bytes], Iterable[Queue[TapPort]]]" = lambda _: ()
    bfd_lane: "Queue[TapPort] | None" = None


class Wiring:
    def __init__(
        self,
        network: Network,
        taps: Mapping[Port | Endpoint, int],
        seed: int,
        carriers: Mapping[Port, Callable[[bool], None]],
        captures: Path | None = None,
    ) -> None:
        self.network, self._carriers = network, carriers
        self.plugs = {place: TapPort(descriptor, isinstance(place, Port)) for place, descriptor in taps.items()}
        self.channels: dict[str, Channel[TapPort]] = {}
        self.claims: dict[str, dict[str, SliceShaper]] = {}  # by channel and slice
        self.into_switches: list[Channel[TapPort]] = []
        self._seed, self._captures = seed, captures
        self._cables: dict[Link, list[WiredLink[TapPort]]] = defaultdict(list)
        self._airs: dict[tuple[str, Direction], MacScheduler[TapPort]] = {}
        self._bearers: dict[tuple[Endpoint, str, Direction], Bearer[TapPort]] = {}
        self._cell_of: dict[Endpoint, str] = {}
        self._barred: set[Endpoint] = set()
        for link in network.links:
            self._lay_cables(link)
        for name in network.cells:
            self._raise_mast(name)
        for endpoint in network.endpoints.values():
            plug, port = self.plugs[endpoint], self.plugs[endpoint.port]
            plug.receiver = endpoint.name
            if endpoint.cell:
                self._attach(endpoint, endpoint.cell)
            else:
                plug.peer, port.peer = port, plug
                plug.capture = port.capture = self._capture(f"wired-{endpoint.name}")

    def _capture(self, name: str) -> Capture | None:
        return Capture(self._captures / f"{name}.pcap") if self._captures else None

    def _lay_cables(self, link: Link) -> None:
        capture = self._capture(f"link-{link.name}")
        for near, far in (link.ends, link.ends[::-1]):
            name = link.channel(near)
            plug, target = self.plugs[near], self.plugs[far]
            self.channels[name] = cable = WiredLink[TapPort](link.spec, link.spec.rate, f"{self._seed} {name}")
            self.into_switches.append(cable)
            self._cables[link].append(cable)
            default = cable.queue(Slice(), target)
            self.claims[name] = dict.fromkeys(self.network.slices, default.claim)
            plug.capture, plug.selector = capture, _TYPE_OF_SERVICE
            plug.lanes = {bytes([service]): default for service in range(256)}
            for slice_name, mark in self.network.dscp.items() if self.network.slicing else ():
                queue = cable.queue(self.network.slices[slice_name], target)
                self.claims[name][slice_name] = queue.claim
                plug.lanes |= {bytes([mark << 2 | ecn]): queue for ecn in range(4)}
            if link.bfd:  # ahead of all else, as on a real switch, or a flood would read as a failure
                plug.bfd_lane = control = cable.queue(Slice(), target)
                control.claim.priority, control.claim.guaranteed, control.claim.guarantee_at = 0, math.inf, 0

    def _raise_mast(self, name: str) -> None:
        network, gnb_port = self.network, self.plugs[self.network.cell_ports[name]]
        devices = [endpoint for endpoint in network.endpoints.values() if name in endpoint.cells]
        for way, word in DIRECTIONS.items():
            air = MacScheduler[TapPort](network.cells[name], way, f"{self._seed} {name} {word}")
            self.channels[f"{name} {word}"] = self._airs[name, way] = air
            shared = CellSlice(Slice())
            flows = {key: CellSlice(spec) if network.slicing else shared for key, spec in network.slices.items()}
            self.claims[f"{name} {word}"] = dict(flows)
            for device in devices:
                target = gnb_port if way == "U" else self.plugs[device]
                self._bearers[device, name, way] = air.bearer(device.name, flows[str(device.slice)], device.cqi, target)
        self.into_switches.append(self._airs[name, "U"])
        gnb_port.capture, gnb_port.selector = self._capture(f"cell-{name}"), _DESTINATION_MAC
        gnb_port.other_lanes = partial(self._broadcast, name, devices)

    def _broadcast(self, cell: str, devices: Iterable[Endpoint], frame: bytes) -> list[Queue[TapPort]]:
        return [
            self._bearers[device, cell, "D"] for device in devices if frame[0] & 1 and self._cell_of[device] == cell
        ]

    def _attach(self, device: Endpoint, cell: str) -> None:
        plug, up = self.plugs[device], self._bearers[device, cell, "U"]
        self._cell_of[device] = cell
        plug.capture = up.target.capture
        for port in device.ports:  # a cell that it has left passes on what still comes, as over Xn
            self.plugs[port].lanes[device.mac] = self._bearers[device, cell, "D"]
        if device not in self._barred:
            # The switch cannot tell a cell's devices apart, so it is here that one is held to its own address.
            own = device.mac + device.address.packed
            plug.selector, plug.lanes = _SOURCE_ADDRESS, {device.address.packed: up}
            plug.other_lanes = lambda frame: [up] if frame[12:14] == _ARP and frame[22:32] == own else []

    def plugs_at(self, switches: Collection[str]) -> list[TapPort]:
        """Of those switches' ports, and of the endpoints behind them."""
        return [
            plug
            for place, plug in self.plugs.items()
            if (place if isinstance(place, Port) else place.port).switch in switches
        ]

    def start_traces(self, now: float) -> None:
        for air in self._airs.values():
            air.origin = now

    def bar(self, name: str, now: float) -> None:
        """Its cell grants it nothing more."""
        device = self.network.endpoints[name]
        if cell := self._cell_of.get(device):
            self._barred.add(device)
            self.plugs[device].lanes, self.plugs[device].other_lanes = {}, lambda _: ()
            self._airs[cell, "U"].release(self._bearers[device, cell, "U"], now)

    def apply(self, change: Change, now: float) -> None:
        if change.kind == "handover":
            device = self.network.endpoints[change.name]
            left = self._cell_of[device]
            for way in DIRECTIONS:
                old, new = self._bearers[device, left, way], self._bearers[device, change.to, way]
                new.ready_at = now + change.interruption
                new.channel.offer((at, new, frame) for at, frame in self._airs[left, way].release(old, now))
            self._attach(device, change.to)
        for link in self.network.links_of.get(change, ()):
            for cable, port in zip(self._cables[link], link.ends, strict=True):
                (cable.mend if change.kind == "restore_link" else cable.cut)(now)
                if port in self._carriers:
                    self._carriers[port](change.kind != "fail_link")
