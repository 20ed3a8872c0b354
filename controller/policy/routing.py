"""Chooses a path for each slice between each two switches where it has traffic."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from ...common.errors import InputError
from ...topologies.network import Link, Network, Port
from .routing_policies import POLICIES, Graph

Path = tuple[Port, ...]  # A path is the output port at each switch but the last.
LinkSet = frozenset[Link]


class Demand(NamedTuple):
    """A slice's traffic between two switches. The reverse direction uses the same links."""

    slice: str
    source: str
    target: str

    def reverse(self) -> "Demand":
        return Demand(self.slice, self.target, self.source)

    def __str__(self) -> str:
        return f"{self.slice} from {self.source} to {self.target}"


@dataclass(frozen=True)
class Plan:
    """The path of each demand that has one. The `overbooked` found no path with capacity for their GFBR."""

    paths: dict[Demand, Path]
    overbooked: list[Demand]


def _demands_of(network: Network) -> list[Demand]:
    """Return the demands in order of priority. A UE counts in every cell that it will visit."""
    demands: dict[Demand, None] = {}
    attachments = dict.fromkeys(
        (conversation.slice, conversation.client.ports, conversation.server.ports)
        for conversation in network.conversations
    )
    for slice_name, client_ports, server_ports in attachments:
        for source, _ in client_ports:
            for target, _ in server_ports:
                if (slice_name, target, source) not in demands:
                    demands[Demand(slice_name, source, target)] = None
    return sorted(demands, key=lambda demand: network.slices[demand.slice].quality.priority)


class Router:
    """Computes paths for a network's demands with one routing policy."""

    def __init__(self, network: Network, policy: str) -> None:
        self.network = network
        self._policy = policy
        self.demands = _demands_of(network)
        self.link_at = {end: link for link in network.links for end in link.ends}
        # Of parallel links, the best is added to a graph last and so replaces the others.
        self._worst_first = sorted(network.links, key=lambda link: (link.spec.delay, -link.spec.rate))[::-1]
        self._graph = lru_cache(maxsize=256)(self._make_graph)

    def _make_graph(self, avoided: LinkSet) -> tuple[Graph, dict[str, int]]:
        """Return the graph without the avoided links, and the number of each switch's connected component."""
        import networkx

        graph = networkx.Graph()
        graph.add_nodes_from(self.network.switches)
        for link in self._worst_first:
            if link not in avoided:
                spec = link.spec
                attributes = {"name": link.name, "delay": spec.delay, "rate": spec.rate, "loss": spec.loss}
                graph.add_edge(*spec.between, link=link, **attributes)
        components = enumerate(networkx.connected_components(graph))
        return networkx.freeze(graph), {switch: number for number, switches in components for switch in switches}

    def find_path(self, demand: Demand, avoided: LinkSet) -> Path | None:
        """Return the policy's path without the avoided links, or None if the two switches are then not connected."""
        graph, component_of = self._graph(avoided)
        name, source, target = demand
        if source == target:
            return ()
        if component_of[source] != component_of[target]:
            return None
        try:
            switches = list(POLICIES[self._policy](graph, source, target, self.network.slices[name]))
            if switches[:1] + switches[-1:] != [source, target] or len(set(switches)) < len(switches):
                raise ValueError(f"{switches} is not a path between them that visits no switch twice")
            if gaps := [pair for pair in pairwise(switches) if not graph.has_edge(*pair)]:
                raise ValueError(f"the graph that it was given has no link {gaps[0]}")
        except Exception as error:
            raise InputError(f"routing policy {self._policy!r} failed for {demand}: {error!r}") from None
        return tuple(graph[here][there]["link"].port_at(here) for here, there in pairwise(switches))

    def detour(self, demand: Demand, port: Port, down: LinkSet) -> Path | None:
        """Return the fast-reroute path to the demand's target that the port's switch uses when the port is down."""
        return self.find_path(demand._replace(source=port.switch), down | {self.link_at[port]})

    def links(self, path: Path) -> list[Link]:
        return [self.link_at[port] for port in path]

    def peer_port(self, port: Port) -> Port:
        """Return the port at the other end of this port's link."""
        return self.link_at[port].peer_port(port)

    def reverse(self, path: Path) -> Path:
        return tuple(map(self.peer_port, reversed(path)))

    def delay(self, path: Path) -> float:
        return sum(link.spec.delay for link in self.links(path))

    def switches(self, demand: Demand, path: Path) -> list[str]:
        """Return the names of the switches on a demand's path, with both ends."""
        return [*(port.switch for port in path), demand.target]

    def plan(
        self,
        down: Iterable[Link] = (),
        diverted: Mapping[Demand, Path] | None = None,
        last_resort: LinkSet = frozenset(),
    ) -> Plan:
        """Route every demand, in order of priority. One with a GFBR uses only links that can still reserve it.

        A demand uses the links of `last_resort` only if it has no path without them.
        """
        down = frozenset(down)
        plan = Plan({}, [])
        reserved: dict[Link, dict[str, float]] = defaultdict(dict)  # A slice reserves its GFBR once on a link.
        for demand in self.demands:
            gfbr = self.network.slices[demand.slice].guaranteed if self.network.slicing else 0
            avoided = down
            if last_resort and self.find_path(demand, down | last_resort) is not None:
                avoided = down | last_resort
            path = diverted.get(demand) if diverted else None
            if gfbr:
                full_links = (
                    link
                    for link in self.network.links
                    if sum((reserved[link] | {demand.slice: gfbr}).values()) > link.spec.rate * (1 + 1e-9)
                )
                path = self.find_path(demand, avoided.union(full_links))
            if path is None:
                path = self.find_path(demand, avoided)
                if path is None:
                    continue
                if gfbr:
                    plan.overbooked.append(demand)
            plan.paths[demand] = path
            if gfbr:
                for link in self.links(path):
                    reserved[link][demand.slice] = gfbr
        return plan
