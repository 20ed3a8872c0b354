"""Chooses a path for each slice between each two switches where it has traffic. Free of I/O."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from ...common.errors import InputError
from ...topologies.network import Link, Network, Port
from .routing_policies import POLICIES, Graph

Path = tuple[Port, ...]  # the port by which it leaves each switch
Avoided = frozenset[Link]


class Demand(NamedTuple):
    """Answers come back by the same links."""

    slice: str
    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.slice} from {self.source} to {self.target}"


@dataclass(frozen=True)
class Plan:
    paths: dict[Demand, Path]  # of those that have one
    overbooked: list[Demand]  # no path had room for their guarantee


def demands_of(network: Network) -> list[Demand]:
    """By priority. A device counts in every cell that it will visit."""
    found: dict[Demand, None] = {}
    ends = dict.fromkeys((talk.slice, talk.client.ports, talk.server.ports) for talk in network.conversations)
    for name, sources, targets in ends:
        for source, _ in sources:
            for target, _ in targets:
                if (name, target, source) not in found:
                    found[Demand(name, source, target)] = None
    return sorted(found, key=lambda demand: network.slices[demand.slice].quality.priority)


class Router:
    def __init__(self, network: Network, policy: str) -> None:
        self.network, self._policy = network, policy
        self.demands = demands_of(network)
        self.link_at = {end: link for link in network.links for end in link.ends}
        # Of parallel links, the best is added to a graph last and so replaces the others.
        self._worst_first = sorted(network.links, key=lambda link: (link.spec.delay, -link.spec.rate))[::-1]
        self._graph = lru_cache(maxsize=256)(self._make_graph)

    def _make_graph(self, avoided: Avoided) -> tuple[Graph, dict[str, int]]:
        """With the number of each switch's island."""
        import networkx

        graph = networkx.Graph()
        graph.add_nodes_from(self.network.switches)
        for link in self._worst_first:
            if link not in avoided:
                spec = link.spec
                facts = {"name": link.name, "delay": spec.delay, "rate": spec.rate, "loss": spec.loss}
                graph.add_edge(*spec.between, link=link, **facts)
        islands = enumerate(networkx.connected_components(graph))
        return networkx.freeze(graph), {switch: number for number, island in islands for switch in island}

    def find(self, demand: Demand, avoided: Avoided) -> Path | None:
        graph, islands = self._graph(avoided)
        name, source, target = demand
        if source == target or islands[source] != islands[target]:
            return () if source == target else None
        try:
            switches = list(POLICIES[self._policy](graph, source, target, self.network.slices[name]))
            if switches[:1] + switches[-1:] != [source, target] or len(set(switches)) < len(switches):
                raise ValueError(f"{switches} is not a path between them that visits no switch twice")
            if gaps := [pair for pair in pairwise(switches) if not graph.has_edge(*pair)]:
                raise ValueError(f"the graph that it was given has no link {gaps[0]}")
        except Exception as error:
            raise InputError(f"routing policy {self._policy!r} failed for {demand}: {error!r}") from None
        return tuple(graph[here][there]["link"].end_at(here) for here, there in pairwise(switches))

    def detour(self, demand: Demand, port: Port, down: Avoided) -> Path | None:
        """From the switch that finds that port dead."""
        return self.find(demand._replace(source=port.switch), down | {self.link_at[port]})

    def links(self, path: Path) -> list[Link]:
        return [self.link_at[port] for port in path]

    def beyond(self, port: Port) -> Port:
        return self.link_at[port].beyond(port)

    def reverse(self, path: Path) -> Path:
        return tuple(map(self.beyond, reversed(path)))

    def delay(self, path: Path) -> float:
        return sum(link.spec.delay for link in self.links(path))

    def switches(self, demand: Demand, path: Path) -> list[str]:
        return [*(port.switch for port in path), demand.target]

    def plan(
        self,
        down: Iterable[Link] = (),
        diverted: Mapping[Demand, Path] | None = None,
        last_resort: Avoided = frozenset(),
    ) -> Plan:
        """In order of priority, each guarantee takes the policy's path among the links that still have room for it.

        A demand uses the links of `last_resort` only if it has no path without them.
        """
        down, plan = frozenset(down), Plan({}, [])
        promised: dict[Link, dict[str, float]] = defaultdict(dict)
        for demand in self.demands:
            rate = self.network.slices[demand.slice].guaranteed if self.network.slicing else 0
            failed = down
            if last_resort and self.find(demand, down | last_resort) is not None:
                failed = down | last_resort
            path = diverted.get(demand) if diverted else None
            if rate:
                full = (
                    link
                    for link in self.network.links
                    if sum((promised[link] | {demand.slice: rate}).values()) > link.spec.rate * (1 + 1e-9)
                )
                path = self.find(demand, failed.union(full))
            if path is None:
                if (path := self.find(demand, failed)) is None:
                    continue
                if rate:
                    plan.overbooked.append(demand)
            plan.paths[demand] = path
            for link in self.links(path) if rate else ():
                promised[link][demand.slice] = rate
        return plan
