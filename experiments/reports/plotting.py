"""The style that all plots share, and their rendering for a page or a paper."""

import io
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct under colour blindness.
_PALETTE = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "opticnerve",
    "pdf.fonttype": 42,  # Embed TrueType fonts, as journals refuse Type 3.
    "text.parse_math": False,  # A $ in a user's text is a dollar sign.
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
# These keys are left out of each format, so that the same plot always gives the same file.
_OMITTED_METADATA = {"svg": ("Creator", "Date", "Format", "Type"), "pdf": ("CreationDate",)}
MAX_VECTOR_POINTS = 1000  # A curve is thinned to this many points, and a larger scatter is rasterised.


@dataclass(frozen=True)
class Plot:
    """A plot that is yet to be drawn."""

    size: tuple[float, float]  # The width and height, in inches.
    draw: Callable[[Axes], None]
    title: str = ""


def colour(index: int) -> str:
    return _PALETTE[index % len(_PALETTE)]


def draw_latency_cdf(axes: Axes, curves: Mapping[str, tuple[Any, str]]) -> None:
    """Draw a cumulative distribution for each label, from its latencies (infinite if unanswered) and its colour."""
    for label, (latencies, shade) in curves.items():
        ordered = np.sort(latencies)
        if answered := int(np.isfinite(ordered).sum()):
            ranks = np.unique(np.linspace(0, answered - 1, MAX_VECTOR_POINTS).astype(int))
            shares = 100 * (ranks + 1) / len(ordered)
            axes.step([ordered[0], *ordered[ranks]], [0, *shares], where="post", color=shade, label=label)
    axes.axhline(95, color="#999", linewidth=0.6, linestyle=":")
    axes.set(xlabel="capture to answer (ms)", ylabel="images answered (%)", xlim=(0, None), ylim=(0, 101))
    legend_above(axes)


def legend_above(axes: Axes) -> None:
    """Put the legend above the plot, in as many columns as fit."""
    if labels := axes.get_legend_handles_labels()[1]:
        columns = max(min(52 // (max(map(len, labels)) + 5), 5), 1)
        axes.legend(ncols=columns, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=1, handlelength=1.5)


def render(plots: Mapping[str, Plot], folder: Path, formats: Iterable[str] = ()) -> dict[str, str]:
    """Return each plot as SVG for a page, and also save it in each of `formats` under the folder's figures/."""
    inline = {}
    with matplotlib.rc_context(_STYLE):
        for name, plot in plots.items():
            figure = Figure(plot.size, layout="constrained")
            plot.draw(figure.subplots())
            buffer = io.StringIO()
            figure.savefig(buffer, format="svg", metadata=dict.fromkeys(_OMITTED_METADATA["svg"]))
            svg = buffer.getvalue()
            inline[name] = svg[svg.index("<svg") :]
            for extension in formats:
                (folder / "figures").mkdir(exist_ok=True)
                path = folder / "figures" / f"{name}.{extension}"
                figure.savefig(path, dpi=300, metadata=dict.fromkeys(_OMITTED_METADATA[extension]))
    return inline
