"""Draws a run's topology, with less detail as it grows."""

from collections import Counter
from collections.abc import Mapping

import networkx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from ..scenario.network_description import NetworkDescription

_MAX_DETAILED_NODES = 30  # Up to this many nodes, links have labels too.
_MAX_LABELLED_NODES = 120
# A line's colour, width and dashes, by whether an initial path uses the link. None is for an attachment to a switch.
_LINE_STYLES = {True: ("#333", 2.5, "-"), False: ("#999", 1.2, "--"), None: ("#bbb", 1, "-")}


def _counted(count: int, kind: str) -> str:
    """Return a label such as "3 cameras". `kind` is the name of a section of the scenario."""
    noun = "device" if kind == "traffic" else kind.removesuffix("s")
    plural = "s" if count > 1 else ""
    return f"{count:,} {noun}{plural}"


def _add_groups(graph: networkx.Graph, network: NetworkDescription, colours: Mapping[str, str]) -> None:
    """Add a node for each cell, and for each group of endpoints."""
    for name, cell in network["cells"].items():
        graph.add_node(f"cell {name}", colour="#666", shape="round")
        graph.add_edge(f"cell {name}", cell["switch"], length=0.9)
    endpoints = network["endpoints"].values()
    sizes = Counter((endpoint["kind"], endpoint["group"]) for endpoint in endpoints)
    representatives = {(endpoint["kind"], endpoint["group"]): endpoint for endpoint in endpoints}
    for (kind, group), endpoint in representatives.items():
        node = f"{group}\n{_counted(sizes[kind, group], kind)}"
        graph.add_node(node, colour=colours.get(endpoint["slice"] or "", "#332288"), shape="round")
        attachment = f"cell {endpoint['cell']}" if endpoint["cell"] else endpoint["switch"]
        graph.add_edge(node, attachment, length=0.9)


def _add_totals(graph: networkx.Graph, network: NetworkDescription) -> None:
    """Add one node for each switch, which counts the cells and endpoints that are attached to it."""
    counts = Counter((cell["switch"], "cells") for cell in network["cells"].values())
    counts.update((endpoint["switch"], endpoint["kind"]) for endpoint in network["endpoints"].values())
    labels: dict[str, list[str]] = {}
    for (switch, kind), count in counts.items():
        labels.setdefault(switch, []).append(_counted(count, kind))
    for switch, lines in labels.items():
        node = (switch,)  # A tuple cannot clash with the name of a switch.
        graph.add_node(node, colour="#666", shape="round", label="\n".join(lines))
        graph.add_edge(node, switch, length=0.9)


def _graph(network: NetworkDescription, colours: Mapping[str, str]) -> networkx.Graph:
    graph = networkx.Graph()
    graph.add_nodes_from(network["switches"], colour="#333", shape="square")
    # Of parallel links, the one that most slices use comes last, and is the one that is drawn.
    for link in sorted(network["links"], key=lambda link: len(link["slices"])):
        label = f"{link['rate_mbps']:g} Mbit/s\n{link['delay_ms']:g} ms"
        graph.add_edge(*link["between"], label=label, used=bool(link["slices"]), length=1.3)
    groups = {(endpoint["kind"], endpoint["group"]) for endpoint in network["endpoints"].values()}
    if len(graph) + len(network["cells"]) + len(groups) <= _MAX_LABELLED_NODES:
        _add_groups(graph, network, colours)
    elif len(graph) <= _MAX_LABELLED_NODES:
        _add_totals(graph, network)
    return graph


def _layout(graph: networkx.Graph) -> NDArray[np.float64]:
    """Return a position for each node, with the graph's longest direction across the page."""
    if len(graph) <= _MAX_LABELLED_NODES:
        layout = networkx.kamada_kawai_layout(graph, weight="length")
    else:
        layout = networkx.spring_layout(graph, seed=0)
    points = np.array(list(layout.values()))
    if len(points) > 2:
        principal_axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2]
        points = points @ principal_axes.T
    return points


def draw_network(axes: Axes, network: NetworkDescription, colours: Mapping[str, str]) -> None:
    """Draw the switches, links, cells and endpoints. `colours` has the colour of each slice."""
    graph = _graph(network, colours)
    labelled = len(graph) <= _MAX_LABELLED_NODES
    detailed = len(graph) <= _MAX_DETAILED_NODES
    points = _layout(graph)
    position = dict(zip(graph, points, strict=True))
    for used, (line_colour, width, dashes) in _LINE_STYLES.items():
        lines = [(position[a], position[b]) for a, b, is_used in graph.edges(data="used") if is_used is used]
        line_width = width if labelled else width / 3
        axes.add_collection(LineCollection(lines, colors=line_colour, linewidths=line_width, linestyles=dashes))
    if detailed:
        for a, b, label in graph.edges(data="label"):
            if label:
                x, y = (position[a] + position[b]) / 2
                axes.text(x, y, label, size=8, ha="center", va="center", bbox={"fc": "white", "ec": "none", "pad": 1})
    if labelled:
        size = 9 if detailed else 6
        for name, node in graph.nodes(data=True):
            x, y = position[name]
            box = {"boxstyle": f"{node['shape']},pad=0.4", "fc": node["colour"], "ec": "none"}
            axes.text(x, y, node.get("label", name), size=size, color="white", ha="center", va="center", bbox=box)
    low = points.min(axis=0)
    high = points.max(axis=0)
    margin = np.maximum(high - low, 0.5) * (0.07, 0.14)
    axes.set(xlim=(low[0] - margin[0], high[0] + margin[0]), ylim=(low[1] - margin[1], high[1] + margin[1]))
    axes.set_axis_off()
