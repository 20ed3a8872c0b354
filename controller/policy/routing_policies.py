"""The built-in routing policies. Each takes a graph of the usable links, and returns a path for one slice."""

from collections.abc import Callable, Sequence
from typing import Any

from ...topologies.schema import Slice

Graph = Any  # This is a networkx.Graph of switches, whose edges have `name`, `delay`, `rate` and `loss`.
Policy = Callable[[Graph, str, str, Slice], Sequence[str]]


def _shortest_path(graph: Graph, source: str, target: str, metric: Callable[[str, str, Any], int]) -> Sequence[str]:
    """Return the path of least metric. The graph caches each source's shortest-path tree, as many pairs are routed."""
    import networkx

    key = (metric, source)
    if key not in graph.graph:
        graph.graph[key] = networkx.single_source_dijkstra_path(graph, source, weight=metric)
    path: Sequence[str] = graph.graph[key][target]
    return path


def _delay_then_hops(_a: str, _b: str, link: Any) -> int:
    return int(round(link["delay"] * 1e9) * 1024 + 1)  # Whole nanoseconds add up exactly.


def _hops_then_delay(_a: str, _b: str, link: Any) -> int:
    return int(2**64 + round(link["delay"] * 1e9))


def _least_delay(graph: Graph, source: str, target: str, _: Slice) -> Sequence[str]:
    return _shortest_path(graph, source, target, _delay_then_hops)


def _fewest_hops(graph: Graph, source: str, target: str, _: Slice) -> Sequence[str]:
    return _shortest_path(graph, source, target, _hops_then_delay)


def _by_slice(graph: Graph, source: str, target: str, spec: Slice) -> Sequence[str]:
    """Return the quickest path for a low-latency slice, and the widest for any other.

    The path keeps within the 5QI's packet error rate and packet delay budget. If none does, it is the quickest of all.
    """
    import networkx

    quality = spec.quality
    min_rates = [0] if spec.low_latency else sorted({rate for *_, rate in graph.edges(data="rate")}, reverse=True)
    for min_rate in min_rates:
        usable = networkx.Graph(
            (a, b, link)
            for a, b, link in graph.edges(data=True)
            if link["rate"] >= min_rate and link["loss"] <= quality.error_rate
        )
        if source in usable and target in usable and networkx.has_path(usable, source, target):
            path = _least_delay(usable, source, target, spec)
            if networkx.path_weight(usable, path, "delay") <= quality.delay_budget:
                return path
    return _least_delay(graph, source, target, spec)


POLICIES: dict[str, Policy] = {"least-delay": _least_delay, "fewest-hops": _fewest_hops, "by-slice": _by_slice}
