"""From paths to the rules of each switch. Free of I/O."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import get_args

from ...topologies.network import Endpoint, Port
from .routing import Avoided, Demand, Path, Router
from .rules import ARRIVED, Admit, Deliver, Drop, Label, Meter, Rule, Sort, Steer, Swap, Transit, Way

Tables = dict[str, dict[Rule, None]]  # by switch, as ordered sets


class _Labeller:
    def __init__(self, router: Router, down: Avoided, tables: Tables) -> None:
        self._router, self._down, self._tables = router, down, tables
        self._swaps: dict[tuple[Path, Demand | None], Swap] = {}

    def lay(self, path: Path, protected: Demand | None, came_by: int | None = None) -> Label:
        """Each hop of a `protected` path gets a detour. Detours get none, as two of them could form a loop."""
        if not path:
            return ARRIVED
        port, key = path[0], (path, protected and protected._replace(source=""))
        if not (swap := self._swaps.get(key)):
            ways = [Way(port.number, self.lay(path[1:], protected, self._router.beyond(port).number))]
            if protected and (detour := self._router.detour(protected, port, self._down)):
                ways.append(Way(detour[0].number, self.lay(detour[1:], None)))
            digest = hashlib.blake2b(repr((port.switch, ways)).encode(), digest_size=6).digest()
            label = (bytes([digest[0] & 0xF0 | 0x0A]) + digest[1:]).hex(":")  # locally administered, and unicast
            swap = self._swaps[key] = Swap(label, tuple(ways))
            self._tables[port.switch][swap] = None
        if came_by == swap.ways[-1].port:
            self._tables[port.switch][replace(swap, came_by=came_by)] = None
        return swap.label


class Compiler:
    def __init__(self, router: Router, guard: bool) -> None:
        self._router, network = router, router.network
        self._fixed: Tables = {name: {} for name in network.switches}
        peers: dict[Endpoint, dict[Endpoint, str]] = defaultdict(dict)
        services: dict[Endpoint, list[tuple[str, int]]] = {}
        for client, server, name, service in network.conversations:
            peers[client][server] = peers[server][client] = name
            if service and guard:
                services.setdefault(client, []).append((str(server.address), service))
        self.guarded = {str(camera.address): camera for camera in services}
        # The hosts of a slice share one role, if each is counted among its own peers.
        roles: dict[frozenset[tuple[Endpoint, str]], int] = {}
        self._reach: dict[tuple[str, int], dict[Endpoint, str]] = {}  # by switch and role
        for source, reach in peers.items():
            if source.slice and source not in services and any(peer.slice == source.slice for peer in reach):
                reach[source] = source.slice
            role = roles.setdefault(frozenset(reach.items()), len(roles) + 1)
            for port in source.ports:
                self._reach[port.switch, role] = reach
                self._admit(source, port, role, set(reach.values()), services.get(source, []))
        self._addresses = {endpoint: str(endpoint.address) for endpoint in peers}
        for port in router.link_at:
            self._fixed[port.switch][Transit(port.number)] = None

    def _admit(
        self, source: Endpoint, port: Port, role: int, slices: set[str], services: list[tuple[str, int]]
    ) -> None:
        network, table, meter = self._router.network, self._fixed[port.switch], None
        if (
            network.slicing
            and source.slice
            and slices == {source.slice}
            and (limit := network.slices[source.slice].limit)
        ):
            meter = port.number * 64 + network.dscp[source.slice]
            table[Meter(meter, limit)] = None
        admit = Admit(port.number, str(source.address), role, meter)
        if services:
            table |= {replace(admit, service=one, sort=sort): None for one in services for sort in get_args(Sort)}
            table[Drop(port.number, admit.source, source.mac.hex(":"), quarantined=False)] = None
        else:
            table[admit] = None

    def tables(
        self,
        paths: Mapping[Demand, Path],
        down: Avoided,
        moved: Mapping[Endpoint, Port],
        quarantined: Collection[Endpoint],
    ) -> Tables:
        router, network = self._router, self._router.network
        tables = {name: dict(rules) for name, rules in self._fixed.items()}
        labeller, entries = _Labeller(router, down, tables), {}
        for number, demand in enumerate(router.demands):
            if (path := paths.get(demand)) is not None:
                back = Demand(demand.slice, demand.target, demand.source)
                entries[back] = labeller.lay(router.reverse(path), back), 2 * number + 1
                entries[demand] = labeller.lay(path, demand), 2 * number
        for (switch, role), reach in self._reach.items():
            for target, name in reach.items():
                if entry := entries.get(Demand(name, switch, moved.get(target, target.port).switch)):
                    tables[switch][Steer(role, self._addresses[target], network.dscp[name], *entry)] = None
        for target, address in self._addresses.items():
            # A cell that the device has left still takes its packets, and passes them on.
            for port in {port.switch: port for port in (*target.ports, moved.get(target, target.port))}.values():
                deliver = Deliver(address, target.mac.hex(":"), port.number)
                tables[port.switch][deliver] = None
                if target.cells:
                    tables[port.switch][replace(deliver, turn_back=True)] = None
        for camera in quarantined:
            for port in camera.ports:
                tables[port.switch][Drop(port.number, str(camera.address), camera.mac.hex(":"), quarantined=True)] = (
                    None
                )
        return tables
