"""The figures of one run's report."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..results.measurements import STAGES
from ..results.reader import Results
from .diagram import draw_network
from .plotting import MOST_POINTS, Plot, colour, distribution

Summary = Mapping[str, Any]

_STAGE_COLOURS = ("#332288", "#88CCEE", "#DDCC77", "#AA4499", "#44AA99")
_MOST_DOTS = 20_000  # of a slice


def slice_colours(summary: Summary) -> dict[str, str]:
    return {name: colour(index) for index, name in enumerate(summary["slices"])}


def stage_bars(axes: Axes, means: Mapping[str, Mapping[str, float]]) -> None:
    left, longest = np.zeros(len(means)), max(sum(row.values()) for row in means.values())
    for stage, shade in zip(STAGES, _STAGE_COLOURS, strict=True):
        widths = [row[stage] for row in means.values()]
        bars = axes.barh(list(means), widths, 0.6, left, color=shade, label=stage)
        labels = [f"{width:.0f}" if width > longest / 20 else "" for width in widths]
        axes.bar_label(bars, labels, label_type="center", color="white" if stage in ("edge", "cloud") else "black")
        left += widths
    axes.set(xlabel="mean over answered images (ms)", ylim=(len(means) - 0.4, -0.6))
    axes.legend(ncols=len(STAGES), loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=1, handlelength=1)


def _bandwidth(axes: Axes, summary: Summary) -> None:
    for name, shade in slice_colours(summary).items():
        rates = summary["slices"][name]["uplink_mbps_over_time"]
        edges = np.linspace(0, summary["duration_s"], len(rates) + 1)
        axes.stairs(rates, edges, baseline=None, color=shade, label=name, linewidth=1.5)
        if any(down := summary["slices"][name]["downlink_mbps_over_time"]):
            axes.stairs(down, edges, baseline=None, color=shade, label=f"{name}, downlink", linestyle=":")
    axes.set(xlabel="time (s)", ylabel="delivered (Mbit/s)", xlim=(0, summary["duration_s"]), ylim=(0, None))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _timeline(axes: Axes, results: Results) -> None:
    """Each image's latency at the time of its capture, under a numbered line for each moment."""
    summary, images = results.summary, results.graded
    end = max(summary["duration_s"], summary["timeline"][-1]["at_s"] * 1.01)
    top = np.nanmax([1, results.rows["latency_ms"].max()]) * 1.05
    for name, shade in slice_colours(summary).items():
        if (rows := images.get(name)) is not None:
            if len(rows) > _MOST_DOTS:  # the slowest of each run of captures, so that no spike is lost
                rows = rows.loc[rows["latency_ms"].groupby(np.arange(len(rows)) * _MOST_DOTS // len(rows)).idxmax()]
            captured, latency = rows["captured_s"].to_numpy(), rows["latency_ms"].to_numpy()
            answered = np.isfinite(latency)
            style: Any = {"color": shade, "rasterized": len(rows) > MOST_POINTS}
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


def plots_of(results: Results) -> dict[str, Plot]:
    summary, colours = results.summary, slice_colours(results.summary)
    plots = {"topology": Plot((10, 3), partial(draw_network, network=summary["network"], colours=colours))}
    if summary["slices"]:
        plots["bandwidth"] = Plot((10, 2.8), partial(_bandwidth, summary=summary))
    if summary["requests"]["answered"]:
        curves = {
            name: (results.graded[name]["latency_ms"], colours[name]) for name in colours if name in results.graded
        }
        means = {name: row["mean_stage_ms"] for name, row in summary["slices"].items() if row["mean_stage_ms"]}
        plots["latency"] = Plot((5, 3.2), partial(distribution, curves=curves))
        plots["stages"] = Plot((5, 3.2), partial(stage_bars, means=means))
    if summary["timeline"]:
        plots["timeline"] = Plot((10, 3.2), partial(_timeline, results=results))
    return plots
