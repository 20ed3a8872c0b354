"""What all figures share: their style, and how they reach a page or a paper."""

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
    "pdf.fonttype": 42,  # journals refuse Type 3
    "text.parse_math": False,  # a user's $ is a dollar
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_NO_METADATA = {"svg": ("Creator", "Date", "Format", "Type"), "pdf": ("CreationDate",)}
MOST_POINTS = 1000


@dataclass(frozen=True)
class Plot:
    size: tuple[float, float]  # inches
    draw: Callable[[Axes], None]
    title: str = ""


def colour(index: int) -> str:
    return _PALETTE[index % len(_PALETTE)]


def distribution(axes: Axes, curves: Mapping[str, tuple[Any, str]]) -> None:
    """Each label has its latencies, where infinity is unanswered, and its colour."""
    for label, (latencies, shade) in curves.items():
        ordered = np.sort(latencies)
        if answered := int(np.isfinite(ordered).sum()):
            ranks = np.unique(np.linspace(0, answered - 1, MOST_POINTS).astype(int))
            shares = 100 * (ranks + 1) / len(ordered)
            axes.step([ordered[0], *ordered[ranks]], [0, *shares], where="post", color=shade, label=label)
    axes.axhline(95, color="#999", linewidth=0.6, linestyle=":")
    axes.set(xlabel="capture to answer (ms)", ylabel="images answered (%)", xlim=(0, None), ylim=(0, 101))
    legend_above(axes)


def legend_above(axes: Axes) -> None:
    if labels := axes.get_legend_handles_labels()[1]:
        columns = max(min(52 // (max(map(len, labels)) + 5), 5), 1)
        axes.legend(ncols=columns, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=1, handlelength=1.5)


def render(plots: Mapping[str, Plot], folder: Path, formats: Iterable[str] = ()) -> dict[str, str]:
    """As SVG for a page. Each is also saved under the folder's figures/ in those formats."""
    inline = {}
    with matplotlib.rc_context(_STYLE):
        for name, plot in plots.items():
            figure, text = Figure(plot.size, layout="constrained"), io.StringIO()
            plot.draw(figure.subplots())
            figure.savefig(text, format="svg", metadata=dict.fromkeys(_NO_METADATA["svg"]))
            inline[name] = text.getvalue()[text.getvalue().index("<svg") :]
            for kind in formats:
                (folder / "figures").mkdir(exist_ok=True)
                figure.savefig(
                    folder / "figures" / f"{name}.{kind}", dpi=300, metadata=dict.fromkeys(_NO_METADATA[kind])
                )
    return inline
