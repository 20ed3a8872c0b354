"""Routing policies: from a graph of the links that may be used, to a path for one slice."""

from collections.abc import Callable, Sequence
from typing import Any

from ...topologies.schema import Slice

Graph = Any  # a networkx.Graph of switches, whose edges have `name`, `delay`, `rate` and `loss`
Policy = Callable[[Graph, str, str, Slice], Sequence[str]]


def _cheapest(graph: Graph, source: str, target: str, measure: Callable[[str, str, Any], int]) -> Sequence[str]:
    """The same graph is asked about many pairs, so it keeps the tree of each source."""
    import networkx

    if (key := (measure, source)) not in graph.graph:
        graph.graph[key] = networkx.single_source_dijkstra_path(graph, source, weight=measure)
    path: Sequence[str] = graph.graph[key][target]
    return path


def _delay_then_hops(_a: str, _b: str, link: Any) -> int:
    return int(round(link["delay"] * 1e9) * 1024 + 1)  # whole nanoseconds add up exactly


def _hops_then_delay(_a: str, _b: str, link: Any) -> int:
    return int(2**64 + round(link["delay"] * 1e9))


def _least_delay(graph: Graph, source: str, target: str, _: Slice) -> Sequence[str]:
    return _cheapest(graph, source, target, _delay_then_hops)


def _fewest_hops(graph: Graph, source: str, target: str, _: Slice) -> Sequence[str]:
    return _cheapest(graph, source, target, _hops_then_delay)


def _by_slice(graph: Graph, source: str, target: str, spec: Slice) -> Sequence[str]:
    """Within the 5QI's error rate and delay budget, the quickest path for low latency and the widest for the rest."""
    import networkx

    quality = spec.quality
    floors = [0] if spec.low_latency else sorted({rate for *_, rate in graph.edges(data="rate")}, reverse=True)
    for floor in floors:
        fit = networkx.Graph(
            (a, b, link)
            for a, b, link in graph.edges(data=True)
            if link["rate"] >= floor and link["loss"] <= quality.error_rate
        )
        if source in fit and target in fit and networkx.has_path(fit, source, target):
            path = _least_delay(fit, source, target, spec)
            if networkx.path_weight(fit, path, "delay") <= quality.delay_budget:
                return path
    return _least_delay(graph, source, target, spec)


POLICIES: dict[str, Policy] = {"least-delay": _least_delay, "fewest-hops": _fewest_hops, "by-slice": _by_slice}
