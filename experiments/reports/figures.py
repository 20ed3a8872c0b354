"""Draws the plots of one run's report."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..results.reader import Results
from ..results.schema import Summary, TimelineSummary
from ..scenario.stages import STAGES
from .diagram import draw_network
from .plotting import MAX_VECTOR_POINTS, Plot, colour, draw_latency_cdf

_STAGE_COLOURS = ("#332288", "#88CCEE", "#DDCC77", "#AA4499", "#44AA99")
_MAX_DOTS_PER_SLICE = 20_000


def slice_colours(summary: Summary) -> dict[str, str]:
    return {name: colour(index) for index, name in enumerate(summary["slices"])}


def draw_stage_bars(axes: Axes, means: Mapping[str, Mapping[str, float]]) -> None:
    """Draw a stacked bar of the mean time in each stage, for each label of `means`."""
    left = np.zeros(len(means))
    longest = max(sum(row.values()) for row in means.values())
    for stage, shade in zip(STAGES, _STAGE_COLOURS, strict=True):
        widths = [row[stage] for row in means.values()]
        bars = axes.barh(list(means), widths, 0.6, left, color=shade, label=stage)
        labels = [f"{width:.0f}" if width > longest / 20 else "" for width in widths]
        axes.bar_label(bars, labels, label_type="center", color="white" if stage in ("edge", "cloud") else "black")
        left += widths
    axes.set(xlabel="mean over answered images (ms)", ylim=(len(means) - 0.4, -0.6))
    axes.legend(ncols=len(STAGES), loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=1, handlelength=1)


def _draw_bandwidth(axes: Axes, summary: Summary) -> None:
    for name, shade in slice_colours(summary).items():
        uplink = summary["slices"][name]["uplink_mbps_over_time"]
        edges = np.linspace(0, summary["duration_s"], len(uplink) + 1)
        axes.stairs(uplink, edges, baseline=None, color=shade, label=name, linewidth=1.5)
        downlink = summary["slices"][name]["downlink_mbps_over_time"]
        if any(downlink):
            axes.stairs(downlink, edges, baseline=None, color=shade, label=f"{name}, downlink", linestyle=":")
    axes.set(xlabel="time (s)", ylabel="delivered (Mbit/s)", xlim=(0, summary["duration_s"]), ylim=(0, None))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _draw_latency_dots(axes: Axes, results: Results, top: float) -> None:
    """Draw each image's latency at the time of its capture, or a cross at `top` if it got no answer."""
    for name, shade in slice_colours(results.summary).items():
        if name not in results.graded:
            continue
        rows = results.graded[name]
        if len(rows) > _MAX_DOTS_PER_SLICE:  # Keep the slowest of each stretch of captures, so that no spike is lost.
            stretches = np.arange(len(rows)) * _MAX_DOTS_PER_SLICE // len(rows)
            rows = rows.loc[rows["latency_ms"].groupby(stretches).idxmax()]
        captured = rows["captured_s"].to_numpy()
        latency = rows["latency_ms"].to_numpy()
        answered = np.isfinite(latency)
        style: Any = {"color": shade, "rasterized": len(rows) > MAX_VECTOR_POINTS}
        axes.scatter(captured[answered], latency[answered], 8, label=name, **style)
        axes.scatter(captured[~answered], np.full((~answered).sum(), top), 20, marker="x", **style)


def _timeline_labels(timeline: Sequence[TimelineSummary], min_gap: float) -> list[tuple[float, str]]:
    """Return the time and the number of each entry. Entries within `min_gap` share a label, such as "3-5"."""
    groups: list[tuple[float, list[int]]] = []
    for number, entry in enumerate(timeline, 1):
        if not groups or entry["at_s"] > groups[-1][0] + min_gap:
            groups.append((entry["at_s"], []))
        groups[-1][1].append(number)
    return [(at, f"{numbers[0]}-{numbers[-1]}" if len(numbers) > 1 else str(numbers[0])) for at, numbers in groups]


def _draw_timeline(axes: Axes, results: Results) -> None:
    """Draw the images' latencies, under a numbered line for each event and each decision of the controller."""
    timeline = results.summary["timeline"]
    end = max(results.summary["duration_s"], timeline[-1]["at_s"] * 1.01)
    top = np.nanmax([1, results.rows["latency_ms"].max()]) * 1.05
    _draw_latency_dots(axes, results, top)
    for source, dashes in (("event", "-"), ("controller", ":")):
        times = [entry["at_s"] for entry in timeline if entry["source"] == source]
        axes.vlines(times, 0, top * 1.05, "#555", linestyle=dashes, linewidth=0.8, label=source)
    for at, label in _timeline_labels(timeline, end / 25):
        axes.text(at, top * 1.06, label, size=8, ha="center")
    axes.set(xlabel="time (s)", ylabel="capture to answer (ms)", xlim=(0, end), ylim=(0, top * 1.05))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def plots_of(results: Results) -> dict[str, Plot]:
    """Return each plot for which the run has data, by the name of its file."""
    summary = results.summary
    colours = slice_colours(summary)
    plots = {"topology": Plot((10, 3), partial(draw_network, network=summary["network"], colours=colours))}
    if summary["slices"]:
        plots["bandwidth"] = Plot((10, 2.8), partial(_draw_bandwidth, summary=summary))
    if summary["requests"]["answered"]:
        curves = {
            name: (results.graded[name]["latency_ms"], colours[name]) for name in colours if name in results.graded
        }
        means = {name: row["mean_stage_ms"] for name, row in summary["slices"].items() if row["mean_stage_ms"]}
        plots["latency"] = Plot((5, 3.2), partial(draw_latency_cdf, curves=curves))
        plots["stages"] = Plot((5, 3.2), partial(draw_stage_bars, means=means))
    if summary["timeline"]:
        plots["timeline"] = Plot((10, 3.2), partial(_draw_timeline, results=results))
    return plots
