"""Least-delay paths. Free of I/O."""

from collections.abc import Iterator

import networkx

from ..topologies.network import Network, Port, Trunk


class Routes:
    """A tree towards each destination, so that no path can loop and a switch needs one rule for it."""

    def __init__(self, network: Network) -> None:
        self._graph = networkx.Graph()
        self._graph.add_nodes_from(network.switches)
        self._trees: dict[str, dict[str, list[str]]] = {}
        # Of parallel links, the best is added last and so replaces the others.
        for trunk in sorted(network.trunks, key=lambda trunk: (trunk.link.delay, -trunk.link.rate))[::-1]:
            # Whole nanoseconds add up exactly. The 1 gives a tie to the path of fewer hops.
            self._graph.add_edge(*trunk.link.between, trunk=trunk, weight=round(trunk.link.delay * 1e9) * 1024 + 1)

    def _tree(self, destination: str) -> dict[str, list[str]]:
        if destination not in self._trees:
            self._trees[destination] = networkx.single_source_dijkstra_path(self._graph, destination)
        return self._trees[destination]

    def connected(self, source: str, destination: str) -> bool:
        return source in self._tree(destination)

    def hops(self, source: str, destination: str) -> Iterator[tuple[Trunk, Port]]:
        """Each trunk on the way, with the port that leads onto it."""
        for here, there in networkx.utils.pairwise(self._tree(destination)[source][::-1]):
            trunk = self._graph[here][there]["trunk"]
            yield trunk, trunk.ends[trunk.link.between.index(here)]
