"""The static layout of a network, with every datapath id, port number, address and DSCP assigned."""

import ipaddress
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from .changes import Change, Handover, LinkBlackhole, LinkChange
from .schema import DEFAULT_CQI, Cell, Device, LinkSpec, Slice, Topology

DSCP_VALUES = 64
MAX_SLICES = DSCP_VALUES - 1  # Each slice takes one DSCP value, and 0 is left for unmarked traffic.
SUBNET = ipaddress.IPv4Network("10.0.0.0/16")


class Port(NamedTuple):
    switch: str
    number: int


@dataclass(frozen=True, eq=False)
class Link:
    """A wired link between two switch ports."""

    name: str  # The label of its specification, with a number if that is not unique.
    spec: LinkSpec
    ends: tuple[Port, Port]
    bfd: bool

    def port_at(self, switch: str) -> Port:
        """Return the link's port on that switch."""
        first, second = self.ends
        return second if second.switch == switch else first

    def peer_port(self, port: Port) -> Port:
        """Return the port at the other end of the link."""
        first, second = self.ends
        return second if port == first else first

    def channel(self, near: Port) -> str:
        """Return the name of the direction of the link that leaves by that port."""
        far = self.peer_port(near)
        return f"{near.switch}:{near.number} to {far.switch}:{far.number}"


@dataclass(frozen=True, eq=False)
class Endpoint:
    """A cloud, camera, traffic source or host. One that is on a cell is a UE."""

    name: str
    address: ipaddress.IPv4Address
    ports: tuple[Port, ...]  # The gNB port of each of its cells, which all UEs there share, or its own wired port.
    cells: tuple[str, ...]  # The cell where it starts, and then any that it is handed over to.
    cqi: int
    slice: str | None  # A cloud has none, as it answers in the slice of each client.

    @property
    def port(self) -> Port:
        """Return the switch port through which the endpoint is reached at the start."""
        return self.ports[0]

    @property
    def cell(self) -> str | None:
        """Return the cell where the endpoint starts, or None if it is wired."""
        return self.cells[0] if self.cells else None

    @property
    def mac(self) -> bytes:
        return b"\x02\x00" + self.address.packed


class Conversation(NamedTuple):
    """Two endpoints that may reach each other. Both directions belong to the client's slice."""

    client: Endpoint
    server: Endpoint
    slice: str
    service: int | None  # If the client is a camera, this is the only TCP port that it may reach.


@dataclass(frozen=True)
class Network:
    """The description of a network, which both backends and the controller work from."""

    switches: Mapping[str, int]  # The datapath id of each switch.
    links: tuple[Link, ...]
    cells: Mapping[str, Cell]
    cell_ports: Mapping[str, Port]  # The switch port of each cell's gNB.
    slices: Mapping[str, Slice]
    dscp: Mapping[str, int]  # By slice.
    endpoints: Mapping[str, Endpoint]
    conversations: tuple[Conversation, ...]
    slicing: bool
    changes: tuple[Change, ...]
    links_of: Mapping[Change, tuple[Link, ...]]  # The links that each `LinkChange` affects.

    @cached_property
    def _cameras(self) -> set[Endpoint]:
        return {conversation.client for conversation in self.conversations if conversation.service}

    def metered_endpoints(self) -> dict[Endpoint, float]:
        """Return the rate to which a switch polices each endpoint: its slice's limit, if it talks in no other slice."""
        if not self.slicing:
            return {}
        slices_used: dict[Endpoint, set[str]] = defaultdict(set)
        for client, server, slice_name, _ in self.conversations:
            slices_used[client].add(slice_name)
            slices_used[server].add(slice_name)
        return {
            endpoint: limit
            for endpoint, names in slices_used.items()
            if names == {endpoint.slice} and (limit := self.slices[str(endpoint.slice)].limit)
        }

    def is_downlink(self, receiver: Endpoint) -> bool:
        """Return whether what reaches that device counts as downlink."""
        return bool(receiver.cells) or receiver in self._cameras

    @staticmethod
    def is_uplink(client: Endpoint, server: Endpoint) -> bool:
        """Return whether what a client sends to its server counts as uplink. Between two UEs it is also downlink."""
        return bool(client.cells) or not server.cells


def lay_out(
    topology: Topology,
    cells: Mapping[str, Cell],
    slices: Mapping[str, Slice],
    devices: Mapping[str, Device],
    conversations: Iterable[tuple[str, str, int | None]],
    slicing: bool,
    changes: Sequence[Change],
) -> Network:
    """Assign every number and address. `conversations` holds the client, the server and the service of each."""
    ports_used: Counter[str] = Counter()

    def next_port(switch: str) -> Port:
        ports_used[switch] += 1
        return Port(switch, ports_used[switch])

    link_changes = [change for change in changes if isinstance(change, LinkChange)]
    blackholed = {index for change in link_changes if isinstance(change, LinkBlackhole) for index in change.links}
    labels: Counter[str] = Counter()
    links = []
    for index, spec in enumerate(topology.all_links):
        labels[spec.label] += 1
        name = spec.label if labels[spec.label] == 1 else f"{spec.label}.{labels[spec.label]}"
        ends = next_port(spec.between[0]), next_port(spec.between[1])
        bfd = index in blackholed if spec.bfd is None else spec.bfd
        links.append(Link(name, spec, ends, bfd))
    cell_ports = {name: next_port(cell.at) for name, cell in cells.items()}
    target_cells = defaultdict(list)
    for change in changes:
        if isinstance(change, Handover):
            target_cells[change.name].append(change.cell)
    endpoints = {}
    for number, (name, device) in enumerate(devices.items(), 1):
        visited = tuple(dict.fromkeys([device.cell, *target_cells[name]])) if device.cell else ()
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
            for client, server, service in conversations
        ),
        slicing=slicing,
        changes=tuple(changes),
        links_of={change: tuple(links[index] for index in change.links) for change in link_changes},
    )
