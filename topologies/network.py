"""A network with every id, port, address and mark decided. It describes; nothing here is running."""

import ipaddress
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from .spec import DEFAULT_CQI, Cell, Device, Link, Slice, Topology

MAX_SLICES = 63  # a mark is a DSCP value, and 0 means unmarked
SUBNET = ipaddress.IPv4Network("10.0.0.0/16")


@dataclass(frozen=True)
class Port:
    switch: str
    number: int


@dataclass(frozen=True)
class Trunk:
    link: Link
    ends: tuple[Port, Port]


@dataclass(frozen=True)
class Endpoint:
    name: str
    address: ipaddress.IPv4Address
    port: Port  # shared by all devices of a cell
    cell: str | None
    cqi: int
    slice: str | None  # clouds have none: they answer in the slice that asked

    @property
    def mac(self) -> bytes:
        return b"\x02\x00" + self.address.packed


@dataclass(frozen=True)
class Conversation:
    """Two endpoints that may reach each other. Both directions belong to the client's slice."""

    client: Endpoint
    server: Endpoint
    slice: str


@dataclass(frozen=True)
class Network:
    switches: Mapping[str, int]  # datapath ids
    trunks: tuple[Trunk, ...]
    cells: Mapping[str, Cell]
    cell_ports: Mapping[str, Port]
    slices: Mapping[str, Slice]
    marks: Mapping[str, int]
    endpoints: Mapping[str, Endpoint]
    conversations: tuple[Conversation, ...]
    slicing: bool


def lay_out(
    topology: Topology,
    cells: Mapping[str, Cell],
    slices: Mapping[str, Slice],
    devices: Mapping[str, Device],
    talks: Iterable[tuple[str, str, str]],
    slicing: bool,
) -> Network:
    """`talks` names the client, server and slice of each conversation."""
    used: Counter[str] = Counter()

    def next_port(switch: str) -> Port:
        used[switch] += 1
        return Port(switch, used[switch])

    trunks = tuple(Trunk(link, (next_port(link.between[0]), next_port(link.between[1]))) for link in topology.links)
    cell_ports = {name: next_port(cell.at) for name, cell in cells.items()}
    endpoints = {}
    for number, (name, device) in enumerate(devices.items(), 1):
        port = next_port(device.at) if device.at else cell_ports[str(device.cell)]
        endpoints[name] = Endpoint(name, SUBNET[number], port, device.cell, device.cqi or DEFAULT_CQI, device.slice)
    return Network(
        switches={name: number for number, name in enumerate(topology.switches, 1)},
        trunks=trunks,
        cells=cells,
        cell_ports=cell_ports,
        slices=slices,
        marks={name: number for number, name in enumerate(slices, 1)},
        endpoints=endpoints,
        conversations=tuple(Conversation(endpoints[a], endpoints[b], slice_name) for a, b, slice_name in talks),
        slicing=slicing,
    )
