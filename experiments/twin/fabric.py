"""The twin's pipes, and the path that a packet takes through them as links fail and devices move."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator

from ...controller.policy import routing
from ...controller.policy.routing import Demand, Router
from ...dataplane.mac_scheduler import bearer_capacity
from ...dataplane.scheduling_policies import BUILT_IN, SCHEDULERS
from ...dataplane.wired_link import queue_capacity
from ...topologies.network import Endpoint, Link, Network, Port
from ...topologies.parameters import cell_parameters, link_parameters, slice_parameters
from ...topologies.radio import DIRECTIONS, Direction
from ...topologies.schema import Slice
from .clock import Clock
from .lane import Hop
from .path import Path
from .pipe import Pipe
from .radios import Radio, TracedRadio
from .sharing import airtime_weights, favours_newcomers
from .slots import Slots

_MOST_CONTENDERS = 64  # devices of a cell that a plugin's scheduler is asked about by name

Watcher = Callable[[float], None]  # told that its paths may have changed, and until when its device is off the air


class Fabric:
    def __init__(self, clock: Clock, network: Network, router: Router, seed: int) -> None:
        self.network, self._router = network, router
        self.cables = {end: Pipe(clock, link.channel(end), link.spec) for link in network.links for end in link.ends}
        self.radios: dict[tuple[str, Direction], Radio] = {}
        self._slots: dict[tuple[str, Direction], Slots] = {}
        draw = random.Random(f"{seed} blocks").random
        for name, cell in network.cells.items():
            for way, word in DIRECTIONS.items():
                title, trace = f"{name} {word}", cell.rate_traces.get(way)
                varying = trace and len(trace.edges) > 2
                pipe = TracedRadio(clock, title, cell, trace) if trace and varying else Radio(clock, title, cell)
                pipe.head_starts = favours_newcomers(SCHEDULERS[cell.scheduler], cell.peak(way, 1))
                self.radios[name, way], self._slots[name, way] = pipe, Slots(cell, way, draw)
        self.cell_of = {endpoint: endpoint.cell for endpoint in network.endpoints.values()}
        self.cut: set[Link] = set()
        self.seen_down: set[Link] = set()  # by the switches
        self.barred: set[Endpoint] = set()
        self.routes = router.plan().paths  # in the switches' tables
        self.avoided: frozenset[Link] = frozenset()  # by the detours there
        self.watchers: dict[Endpoint, list[Watcher]] = defaultdict(list)
        self.all_paths: dict[object, Path] = {}
        self._present: dict[object, Path] = {}
        self._hops: dict[object, Hop] = {}
        self._weights = self._weigh()
        self._default = Slice()

    def _weigh(self) -> dict[tuple[str, Endpoint], float]:
        """Each device's airtime beside the others', in every cell where they differ."""
        members = defaultdict(list)
        weights: dict[tuple[str, Endpoint], float] = {}
        for endpoint in self.network.endpoints.values():
            for name in endpoint.cells:
                members[name].append(endpoint)
        for name, devices in members.items():
            cell = self.network.cells[name]
            by_name = cell.scheduler not in BUILT_IN and len(devices) <= _MOST_CONTENDERS
            kinds = {device: device.name if by_name else f"cqi{device.cqi * (not cell.trace)}" for device in devices}
            rates = {kind: cell.capacity("U", device.cqi) for device, kind in kinds.items()}
            if len(rates) > 1:
                found = airtime_weights(SCHEDULERS[cell.scheduler], tuple(sorted(rates.items())))
                weights |= {(name, device): found[kind] for device, kind in kinds.items()}
        return weights

    def _lane(self, name: str) -> tuple[str | None, Slice]:
        return (name, self.network.slices[name]) if self.network.slicing else (None, self._default)

    def _cable_hop(self, port: Port, name: str) -> Hop:
        key, spec = self._lane(name)
        if (port, key) not in self._hops:
            link = self._router.link_at[port].spec
            room = queue_capacity(link_parameters(link), slice_parameters(spec).mfbr / 8)
            self._hops[port, key] = self.cables[port].hop(key, spec, link.rate / 8, room)
        return self._hops[port, key]

    def _radio_hop(self, device: Endpoint, way: Direction, name: str) -> list[Hop]:
        if not (where := self.cell_of[device]):
            return []
        (key, spec), weight = self._lane(name), self._weights.get((where, device), 1)
        if (known := (where, way, key, device.cqi, weight)) not in self._hops:
            cell = self.network.cells[where]
            room = bearer_capacity(cell_parameters(cell, way), device.cqi, slice_parameters(spec).mfbr / 8)
            self._hops[known] = self.radios[where, way].hop(key, spec, cell.capacity(way, device.cqi) / 8, room, weight)
        return [self._hops[known]]

    def _walk(self, demand: Demand) -> tuple[routing.Path, bool]:
        """The ports that its packets leave by, and whether they arrive. A switch that finds one dead detours."""
        router, route = self._router, self.routes.get(demand)
        if route is None:
            route = router.reverse(self.routes[Demand(demand.slice, demand.target, demand.source)])
        for index, port in enumerate(route):
            if router.link_at[port] in self.seen_down:
                route = route[:index] + (router.detour(demand, port, self.avoided) or (port,))
                break
        return route, (self.cut | self.seen_down).isdisjoint(router.links(route))

    def _switch(self, device: Endpoint) -> str:
        cell = self.cell_of[device]
        return (self.network.cell_ports[cell] if cell else device.port).switch

    def path(self, source: Endpoint, target: Endpoint, name: str) -> Path:
        """For traffic of that slice, as things are now."""
        up, down = self._radio_hop(source, "U", name), self._radio_hop(target, "D", name)
        demand, barred = Demand(name, self._switch(source), self._switch(target)), source in self.barred
        if (place := (demand, barred, *up, *down)) not in self._present:
            ports, alive = self._walk(demand)
            hops, alive = (*up, *(self._cable_hop(port, name) for port in ports), *down), alive and not barred
            if (identity := (demand, alive, hops)) not in self.all_paths:
                cell, slots, request = self.cell_of[source] or self.cell_of[target], None, 0.0
                if cell:
                    slots = self._slots[cell, "U" if up else "D"]
                    request = self.network.cells[cell].request_delay * bool(up and not self._lane(name)[1].low_latency)
                self.all_paths[identity] = path = Path(hops, slots, request, alive, demand)
                dead = (port for port in ports if self._router.link_at[port] in self.cut | self.seen_down)
                path.broken_at = next((self.cables[port] for port in dead), None)
            self._present[place] = self.all_paths[identity]
        return self._present[place]

    def changed(self) -> None:
        self._present.clear()
        for watcher in dict.fromkeys(watcher for watchers in self.watchers.values() for watcher in watchers):
            watcher(0)

    def hand_over(self, device: Endpoint, cell: str, until: float) -> None:
        self.cell_of[device] = cell
        for watcher in self.watchers[device]:
            watcher(until)

    def pipes(self) -> Iterator[Pipe]:
        yield from self.cables.values()
        yield from self.radios.values()
