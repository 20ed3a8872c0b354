"""The report's figures, as SVG."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import networkx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .records import STAGES

Summary = Mapping[str, Any]
Images = Mapping[str, Sequence[tuple[float, float]]]  # by slice: seconds at capture, and latency in ms or infinity

# Okabe and Ito's colours, which stay distinct under colour blindness.
_PALETTE = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_STAGE_COLOURS = ("#332288", "#88CCEE", "#DDCC77", "#AA4499", "#44AA99")
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "opticnerve",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_MOST_POINTS = 1000


def slice_colours(summary: Summary) -> dict[str, str]:
    return {name: _PALETTE[index % len(_PALETTE)] for index, name in enumerate(summary["slices"])}


def _latency(axes: Axes, summary: Summary, images: Images) -> None:
    for name, colour in slice_colours(summary).items():
        ordered = np.sort([latency for _, latency in images.get(name, [])])
        if answered := int(np.isfinite(ordered).sum()):
            ranks = np.unique(np.linspace(0, answered - 1, _MOST_POINTS).astype(int))
            shares = 100 * (ranks + 1) / len(ordered)
            axes.step([ordered[0], *ordered[ranks]], [0, *shares], where="post", color=colour, label=name)
    axes.axhline(95, color="#999", linewidth=0.6, linestyle=":")
    axes.set(xlabel="capture to answer (ms)", ylabel="images answered (%)", xlim=(0, None), ylim=(0, 101))
    axes.legend(ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1))


def _stages(axes: Axes, summary: Summary) -> None:
    means = {name: row["mean_stage_ms"] for name, row in summary["slices"].items() if row["mean_stage_ms"]}
    left, longest = np.zeros(len(means)), max(sum(row.values()) for row in means.values())
    for stage, colour in zip(STAGES, _STAGE_COLOURS, strict=True):
        widths = [row[stage] for row in means.values()]
        bars = axes.barh(list(means), widths, 0.6, left, color=colour, label=stage)
        labels = [f"{width:.0f}" if width > longest / 20 else "" for width in widths]
        axes.bar_label(bars, labels, label_type="center", color="white" if stage in ("edge", "cloud") else "black")
        left += widths
    axes.set(xlabel="mean over answered images (ms)", ylim=(len(means) - 0.4, -0.6))
    axes.legend(ncols=len(STAGES), loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=1, handlelength=1)


def _bandwidth(axes: Axes, summary: Summary) -> None:
    for name, colour in slice_colours(summary).items():
        rates = summary["slices"][name]["uplink_mbps_over_time"]
        edges = np.linspace(0, summary["duration_s"], len(rates) + 1)
        axes.stairs(rates, edges, baseline=None, color=colour, label=name, linewidth=1.5)
    axes.set(xlabel="time (s)", ylabel="delivered uplink (Mbit/s)", xlim=(0, summary["duration_s"]), ylim=(0, None))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _timeline(axes: Axes, summary: Summary, images: Images) -> None:
    """Each image's latency at the time of its capture, under a numbered line for each moment."""
    end = max(summary["duration_s"], summary["timeline"][-1]["at_s"] * 1.01)
    top = max((latency for rows in images.values() for _, latency in rows if np.isfinite(latency)), default=1) * 1.05
    for name, colour in slice_colours(summary).items():
        if rows := images.get(name):
            captured, latency = np.array(rows).T
            answered = np.isfinite(latency)
            style: Any = {"color": colour, "rasterized": len(rows) > _MOST_POINTS}
            axes.scatter(captured[answered], latency[answered], 8, label=name, **style)
            axes.scatter(captured[~answered], np.full((~answered).sum(), top), 20, marker="x", **style)
    groups: list[tuple[float, list[int]]] = []  # moments too close to label apart
    for number, moment in enumerate(summary["timeline"], 1):
        if not groups or moment["at_s"] > groups[-1][0] + end / 25:
            groups.append((moment["at_s"], []))
        groups[-1][1].append(number)
    for source, line in (("event", "-"), ("controller", ":")):
        times = [moment["at_s"] for moment in summary["timeline"] if moment["source"] == source]
        axes.vlines(times, 0, top * 1.05, "#555", linestyle=line, linewidth=0.8, label=source)
    for at, numbers in groups:
        axes.text(at, top * 1.06, "-".join(map(str, dict.fromkeys((numbers[0], numbers[-1])))), size=8, ha="center")
    axes.set(xlabel="time (s)", ylabel="capture to answer (ms)", xlim=(0, end), ylim=(0, top * 1.05))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _topology(axes: Axes, summary: Summary) -> None:
    network, colours = summary["network"], slice_colours(summary)
    graph = networkx.Graph()
    graph.add_nodes_from(network["switches"], colour="#333", shape="square")
    for link in sorted(network["links"], key=lambda link: len(link["slices"])):
        label = f"{link['rate_mbps']:g} Mbit/s\n{link['delay_ms']:g} ms"
        graph.add_edge(*link["between"], label=label, used=bool(link["slices"]), length=1.3)
    for name, cell in network["cells"].items():
        graph.add_node(f"cell {name}", colour="#666", shape="round")
        graph.add_edge(f"cell {name}", cell["switch"], length=0.9)
    sizes = Counter((row["kind"], row["group"]) for row in network["endpoints"].values())
    for row in network["endpoints"].values():
        size = sizes[row["kind"], row["group"]]
        node = f"{row['group']}\n{size} {'device' if row['kind'] == 'traffic' else row['kind'][:-1]}{'s' * (size > 1)}"
        graph.add_node(node, colour=colours.get(row["slice"], "#332288"), shape="round")
        graph.add_edge(node, f"cell {row['cell']}" if row["cell"] else row["switch"], length=0.9)
    points = np.array(list(networkx.kamada_kawai_layout(graph, weight="length").values()))
    if len(points) > 2:  # lay the longest direction across the page
        points = points @ np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2].T
    at, roomy = dict(zip(graph, points, strict=True)), len(graph) <= 30
    for a, b, edge in graph.edges(data=True):
        style = {True: ("#333", 2.5, "-"), False: ("#999", 1.2, "--"), None: ("#bbb", 1, "-")}[edge.get("used")]
        axes.plot(*np.array([at[a], at[b]]).T, color=style[0], linewidth=style[1], linestyle=style[2])
        if roomy and "label" in edge:
            x, y = (at[a] + at[b]) / 2
            axes.text(
                x, y, edge["label"], size=8, ha="center", va="center", bbox={"fc": "white", "ec": "none", "pad": 1}
            )
    for name, node in graph.nodes(data=True):
        box = {"boxstyle": f"{node['shape']},pad=0.4", "fc": node["colour"], "ec": "none"}
        axes.text(
            at[name][0], at[name][1], name, size=9 if roomy else 6, color="white", ha="center", va="center", bbox=box
        )
    low, high = points.min(axis=0), points.max(axis=0)
    margin = np.maximum(high - low, 0.5) * (0.07, 0.14)
    axes.set(xlim=(low[0] - margin[0], high[0] + margin[0]), ylim=(low[1] - margin[1], high[1] + margin[1]))
    axes.set_axis_off()


def draw(summary: Summary, images: Images) -> dict[str, str]:
    plans: dict[str, Any] = {"topology": ((10, 3), _topology)}
    if summary["slices"]:
        plans["bandwidth"] = ((10, 2.8), _bandwidth)
    if summary["requests"]["answered"]:
        plans |= {"latency": ((5, 3.2), _latency, images), "stages": ((5, 3.2), _stages)}
    if summary["timeline"]:
        plans["timeline"] = ((10, 3.2), _timeline, images)
    figures = {}
    with matplotlib.rc_context(_STYLE):
        for name, (size, plot, *more) in plans.items():
            figure, text = Figure(size, layout="constrained"), io.StringIO()
            plot(figure.subplots(), summary, *more)
            figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
            figures[name] = text.getvalue()[text.getvalue().index("<svg") :]
    return figures
