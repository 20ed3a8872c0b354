"""A network with every id, port, address and mark decided. It describes; nothing here is running."""

import ipaddress
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from .events import LINK_EVENTS, Change
from .schema import DEFAULT_CQI, Cell, Device, LinkSpec, Slice, Topology

MAX_SLICES = 63  # a mark is a DSCP value, and 0 means unmarked
SUBNET = ipaddress.IPv4Network("10.0.0.0/16")


class Port(NamedTuple):
    switch: str
    number: int


@dataclass(frozen=True, eq=False)
class Link:
    name: str  # its link's label, numbered where that is not unique
    spec: LinkSpec
    ends: tuple[Port, Port]
    bfd: bool

    def end_at(self, switch: str) -> Port:
        return self.ends[self.ends[1].switch == switch]

    def beyond(self, port: Port) -> Port:
        return self.ends[self.ends[0] == port]

    def channel(self, near: Port) -> str:
        """The name of the direction that leaves by that port."""
        far = self.beyond(near)
        return f"{near.switch}:{near.number} to {far.switch}:{far.number}"


@dataclass(frozen=True, eq=False)
class Endpoint:
    name: str
    address: ipaddress.IPv4Address
    ports: tuple[Port, ...]  # one for each of its cells, shared by all devices there; or the one that it is wired to
    cells: tuple[str, ...]  # where it starts, then any that it is handed over to
    cqi: int
    slice: str | None  # clouds have none: they answer in the slice that asked

    @property
    def port(self) -> Port:
        return self.ports[0]

    @property
    def cell(self) -> str | None:
        return self.cells[0] if self.cells else None

    @property
    def mac(self) -> bytes:
        return b"\x02\x00" + self.address.packed


class Conversation(NamedTuple):
    """Two endpoints that may reach each other. Both directions belong to the client's slice."""

    client: Endpoint
    server: Endpoint
    slice: str
    service: int | None  # for a camera, the one TCP port that it has business with


@dataclass(frozen=True)
class Network:
    switches: Mapping[str, int]  # datapath ids
    links: tuple[Link, ...]
    cells: Mapping[str, Cell]
    cell_ports: Mapping[str, Port]
    slices: Mapping[str, Slice]
    dscp: Mapping[str, int]
    endpoints: Mapping[str, Endpoint]
    conversations: tuple[Conversation, ...]
    slicing: bool
    changes: tuple[Change, ...]
    links_of: Mapping[Change, tuple[Link, ...]]  # for each change to a link

    @cached_property
    def _cameras(self) -> set[Endpoint]:
        return {talk.client for talk in self.conversations if talk.service}

    def is_downlink(self, receiver: Endpoint) -> bool:
        """Return whether what reaches that device counts as downlink."""
        return bool(receiver.cells) or receiver in self._cameras

    @staticmethod
    def is_uplink(client: Endpoint, server: Endpoint) -> bool:
        """Return whether what a client sends to its server counts as uplink. Between two cells' devices it is both."""
        return bool(client.cells) or not server.cells


def lay_out(
    topology: Topology,
    cells: Mapping[str, Cell],
    slices: Mapping[str, Slice],
    devices: Mapping[str, Device],
    talks: Iterable[tuple[str, str, int | None]],
    slicing: bool,
    changes: Sequence[Change],
) -> Network:
    """`talks` has the client, server and service of each conversation."""
    used: Counter[str] = Counter()

    def next_port(switch: str) -> Port:
        used[switch] += 1
        return Port(switch, used[switch])

    touched = {change: change.links for change in changes if change.kind in LINK_EVENTS}
    silenced = {index for change, indexes in touched.items() if change.kind == "blackhole_link" for index in indexes}
    labels: Counter[str] = Counter()
    links = []
    for index, spec in enumerate(topology.all_links):
        labels[spec.label] += 1
        name = spec.label + (f".{labels[spec.label]}" if labels[spec.label] > 1 else "")
        ends = next_port(spec.between[0]), next_port(spec.between[1])
        links.append(Link(name, spec, ends, index in silenced if spec.bfd is None else spec.bfd))
    cell_ports = {name: next_port(cell.at) for name, cell in cells.items()}
    visits = defaultdict(list)
    for change in changes:
        if change.kind == "handover":
            visits[change.name].append(change.to)
    endpoints = {}
    for number, (name, device) in enumerate(devices.items(), 1):
        visited = tuple(dict.fromkeys([device.cell, *visits[name]])) if device.cell else ()
        ports = (next_port(device.at),) if device.at else tuple(cell_ports[cell] for cell in visited)
        endpoints[name] = Endpoint(name, SUBNET[number], ports, visited, device.cqi or DEFAULT_CQI, device.slice)
    return Network(
        switches={name: number for number, name in enumerate(topology.all_switches, 1)},
        links=tuple(links),
        cells=cells,
        cell_ports=cell_ports,
        slices=slices,
        dscp={name: number for number, name in enumerate(slices, 1)},
        endpoints=endpoints,
        conversations=tuple(
            Conversation(endpoints[client], endpoints[server], str(devices[client].slice), service)
            for client, server, service in talks
        ),
        slicing=slicing,
        changes=tuple(changes),
        links_of={change: tuple(links[index] for index in indexes) for change, indexes in touched.items()},
    )
