"""Draws a network."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import networkx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

_ROOMY, _MOST_NAMED = 30, 120  # nodes
_LINES = {True: ("#333", 2.5, "-"), False: ("#999", 1.2, "--"), None: ("#bbb", 1, "-")}  # by whether a path uses it


def _plural(count: int, kind: str) -> str:
    return f"{count:,} {'device' if kind == 'traffic' else kind[:-1]}{'s' * (count > 1)}"


def _add_groups(graph: networkx.Graph, network: Mapping[str, Any], colours: Mapping[str, str]) -> None:
    for name, cell in network["cells"].items():
        graph.add_node(f"cell {name}", colour="#666", shape="round")
        graph.add_edge(f"cell {name}", cell["switch"], length=0.9)
    sizes = Counter((row["kind"], row["group"]) for row in network["endpoints"].values())
    for row in {(row["kind"], row["group"]): row for row in network["endpoints"].values()}.values():
        node = f"{row['group']}\n{_plural(sizes[row['kind'], row['group']], row['kind'])}"
        graph.add_node(node, colour=colours.get(row["slice"], "#332288"), shape="round")
        graph.add_edge(node, f"cell {row['cell']}" if row["cell"] else row["switch"], length=0.9)


def _add_totals(graph: networkx.Graph, network: Mapping[str, Any]) -> None:
    """One node for all that is behind a switch."""
    counts = Counter((cell["switch"], "cells") for cell in network["cells"].values())
    counts.update((row["switch"], row["kind"]) for row in network["endpoints"].values())
    labels: dict[str, list[str]] = {}
    for (switch, kind), count in counts.items():
        labels.setdefault(switch, []).append(_plural(count, kind))
    for switch, lines in labels.items():
        graph.add_node((switch,), colour="#666", shape="round", label="\n".join(lines))
        graph.add_edge((switch,), switch, length=0.9)


def _graph(network: Mapping[str, Any], colours: Mapping[str, str]) -> networkx.Graph:
    graph = networkx.Graph()
    graph.add_nodes_from(network["switches"], colour="#333", shape="square")
    for link in sorted(network["links"], key=lambda link: len(link["slices"])):
        label = f"{link['rate_mbps']:g} Mbit/s\n{link['delay_ms']:g} ms"
        graph.add_edge(*link["between"], label=label, used=bool(link["slices"]), length=1.3)
    groups = {(row["kind"], row["group"]) for row in network["endpoints"].values()}
    if len(graph) + len(network["cells"]) + len(groups) <= _MOST_NAMED:
        _add_groups(graph, network, colours)
    elif len(graph) <= _MOST_NAMED:
        _add_totals(graph, network)
    return graph


def draw_network(axes: Axes, network: Mapping[str, Any], colours: Mapping[str, str]) -> None:
    graph = _graph(network, colours)
    named, roomy = len(graph) <= _MOST_NAMED, len(graph) <= _ROOMY
    layout = networkx.kamada_kawai_layout(graph, weight="length") if named else networkx.spring_layout(graph, seed=0)
    points = np.array(list(layout.values()))
    if len(points) > 2:  # lay the longest direction across the page
        points = points @ np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2].T
    at = dict(zip(graph, points, strict=True))
    for used, (shade, width, dashes) in _LINES.items():
        lines = [(at[a], at[b]) for a, b, its in graph.edges(data="used") if its is used]
        axes.add_collection(
            LineCollection(lines, colors=shade, linewidths=width if named else width / 3, linestyles=dashes)
        )
    for a, b, label in graph.edges(data="label") if roomy else ():
        if label:
            x, y = (at[a] + at[b]) / 2
            axes.text(x, y, label, size=8, ha="center", va="center", bbox={"fc": "white", "ec": "none", "pad": 1})
    for name, node in graph.nodes(data=True) if named else ():
        box = {"boxstyle": f"{node['shape']},pad=0.4", "fc": node["colour"], "ec": "none"}
        style: Any = {"size": 9 if roomy else 6, "color": "white", "ha": "center", "va": "center", "bbox": box}
        axes.text(at[name][0], at[name][1], node.get("label", name), **style)
    low, high = points.min(axis=0), points.max(axis=0)
    margin = np.maximum(high - low, 0.5) * (0.07, 0.14)
    axes.set(xlim=(low[0] - margin[0], high[0] + margin[0]), ylim=(low[1] - margin[1], high[1] + margin[1]))
    axes.set_axis_off()
