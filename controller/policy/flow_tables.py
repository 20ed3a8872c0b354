"""Compiles paths into the rules of each switch."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import get_args

from ...topologies.network import DSCP_VALUES, Endpoint, Port
from .routing import Demand, LinkSet, Path, Router
from .rules import (
    EXPLICIT_NULL,
    Admit,
    Drop,
    Label,
    Meter,
    NextHop,
    PacketClass,
    PopLabel,
    PushLabel,
    Rule,
    SwapLabel,
    Transit,
)

FlowTables = dict[str, dict[Rule, None]]  # Each switch has an ordered set of rules.
_Peers = dict[Endpoint, str]  # Each endpoint that may be reached has the slice that carries its traffic.


def _label_for(switch: str, next_hops: Sequence[NextHop]) -> Label:
    # This text must not change, or an upgraded controller would not recognise the labels that the switches hold.
    hops = ", ".join(f"Way(port={port}, label={label!r})" for port, label in next_hops)
    digest = hashlib.blake2b(f"({switch!r}, [{hops}])".encode(), digest_size=6).digest()
    first_octet = digest[0] & 0xF0 | 0x0A  # The address is locally administered and unicast.
    return (bytes([first_octet]) + digest[1:]).hex(":")


class _LspBuilder:
    """Adds the rules of label-switched paths to the flow tables."""

    def __init__(self, router: Router, down: LinkSet, tables: FlowTables) -> None:
        self._router = router
        self._down = down
        self._tables = tables
        self._swaps: dict[tuple[Path, Demand | None], SwapLabel] = {}

    def add(self, path: Path, protected: Demand | None, in_port: int | None = None) -> Label:
        """Add a path's rules, and return its first label.

        Each hop of a `protected` demand gets a detour. Detours get none, as two of them could form a loop.
        """
        if not path:
            return EXPLICIT_NULL
        port = path[0]
        # Demands that differ only in their source share the rules of a common tail.
        key = (path, protected._replace(source="") if protected else None)
        swap = self._swaps.get(key)
        if not swap:
            next_label = self.add(path[1:], protected, self._router.peer_port(port).number)
            next_hops = [NextHop(port.number, next_label)]
            detour = self._router.detour(protected, port, self._down) if protected else None
            if detour:
                next_hops.append(NextHop(detour[0].number, self.add(detour[1:], None)))
            swap = SwapLabel(_label_for(port.switch, next_hops), tuple(next_hops))
            self._swaps[key] = swap
            self._tables[port.switch][swap] = None
        if in_port == swap.next_hops[-1].port:
            self._tables[port.switch][replace(swap, in_port=in_port)] = None
        return swap.label


class FlowTableCompiler:
    """Computes the admission rules once, and the label rules for each new set of paths."""

    def __init__(self, router: Router, guard: bool) -> None:
        self._router = router
        self._network = router.network
        self._static_rules: FlowTables = {name: {} for name in self._network.switches}
        peers_of: dict[Endpoint, _Peers] = defaultdict(dict)
        services: dict[Endpoint, list[tuple[str, int]]] = {}
        for client, server, slice_name, tcp_port in self._network.conversations:
            peers_of[client][server] = slice_name
            peers_of[server][client] = slice_name
            if tcp_port and guard:
                services.setdefault(client, []).append((str(server.address), tcp_port))
        self.guarded_cameras = {str(camera.address): camera for camera in services}
        self._addresses = {endpoint: str(endpoint.address) for endpoint in peers_of}
        self._peers: dict[tuple[str, int], _Peers] = {}  # The key is a switch and a peer group.
        limits = self._network.metered_endpoints()
        peer_groups: dict[frozenset[tuple[Endpoint, str]], int] = {}
        for source, peers in peers_of.items():
            # The hosts of a slice share one peer group if each is counted among its own peers.
            if source.slice and source not in services and any(peer.slice == source.slice for peer in peers):
                peers[source] = source.slice
            peer_group = peer_groups.setdefault(frozenset(peers.items()), len(peer_groups) + 1)
            for port in source.ports:
                self._peers[port.switch, peer_group] = peers
                self._add_admission(source, port, peer_group, limits.get(source), services.get(source, []))
        for port in router.link_at:
            self._static_rules[port.switch][Transit(port.number)] = None

    def _add_admission(
        self, source: Endpoint, port: Port, peer_group: int, limit: float | None, services: list[tuple[str, int]]
    ) -> None:
        table = self._static_rules[port.switch]
        meter_id = None
        if limit:
            meter_id = port.number * DSCP_VALUES + self._network.dscp[str(source.slice)]
            table[Meter(meter_id, limit)] = None
        admit = Admit(port.number, str(source.address), peer_group, meter_id)
        if not services:
            table[admit] = None
            return
        for service in services:
            for packet_class in get_args(PacketClass):
                table[replace(admit, service=service, packet_class=packet_class)] = None
        table[Drop(port.number, admit.source, source.mac.hex(":"), quarantined=False)] = None

    def _add_lsps(
        self, tables: FlowTables, paths: Mapping[Demand, Path], down: LinkSet
    ) -> dict[Demand, tuple[Label, int]]:
        """Add both directions of each path. Return the first label and the counter id of each direction."""
        builder = _LspBuilder(self._router, down, tables)
        ingress = {}
        for index, demand in enumerate(self._router.demands):
            path = paths.get(demand)
            if path is not None:
                reverse = demand.reverse()
                ingress[reverse] = builder.add(self._router.reverse(path), reverse), 2 * index + 1
                ingress[demand] = builder.add(path, demand), 2 * index
        return ingress

    def _add_egress(self, tables: FlowTables, moved: Mapping[Endpoint, Port]) -> None:
        for target, address in self._addresses.items():
            # A cell that a UE has left still takes its packets, and passes them on.
            port_at_switch = {port.switch: port for port in target.ports}
            current_port = moved.get(target, target.port)
            port_at_switch[current_port.switch] = current_port
            for port in port_at_switch.values():
                pop = PopLabel(address, target.mac.hex(":"), port.number)
                tables[port.switch][pop] = None
                if target.cells:
                    tables[port.switch][replace(pop, hairpin=True)] = None

    def tables(
        self,
        paths: Mapping[Demand, Path],
        down: LinkSet,
        moved: Mapping[Endpoint, Port],
        quarantined: Collection[Endpoint],
    ) -> FlowTables:
        """Return every switch's rules. `moved` has the present port of each UE that has been handed over."""
        tables = {name: dict(rules) for name, rules in self._static_rules.items()}
        ingress = self._add_lsps(tables, paths, down)
        dscp = self._network.dscp
        for (switch, peer_group), peers in self._peers.items():
            for target, slice_name in peers.items():
                egress_switch = moved.get(target, target.port).switch
                if lsp := ingress.get(Demand(slice_name, switch, egress_switch)):
                    label, counter_id = lsp
                    push = PushLabel(peer_group, self._addresses[target], dscp[slice_name], label, counter_id)
                    tables[switch][push] = None
        self._add_egress(tables, moved)
        for camera in quarantined:
            for port in camera.ports:
                drop = Drop(port.number, str(camera.address), camera.mac.hex(":"), quarantined=True)
                tables[port.switch][drop] = None
        return tables
