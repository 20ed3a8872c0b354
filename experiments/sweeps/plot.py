"""Plots one metric of a sweep across one axis, with a line for each combination of the others."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ...topologies import units
from ..reports.plotting import colour, legend_above
from ..reports.tables import Interval

# Each kind of quantity, with the unit that a plot shows it in and the factor from its base unit.
_UNITS = (
    (units.TIME, "ms", 1e3),
    (units.RATE, "Mbit/s", 1e-6),
    (units.SHARE, "%", 100),
    (units.FREQUENCY, "/s", 1),
    (units.BANDWIDTH, "MHz", 1e-6),
)
_STYLES = (("-", "o"), ("--", "s"), (":", "D"), ("-.", "^"))

Values = tuple[str, ...]  # A point of the grid, as its value on each of the sweep's axes.


def _positions(values: Sequence[str]) -> tuple[list[float], str] | None:
    """Return an axis's values as numbers, with the unit for its label, or None if they are not all numbers."""
    with suppress(ValueError):
        return [float(value) for value in values], ""
    for unit, name, scale in _UNITS:
        with suppress(ValueError):
            return [unit.parse(value) * scale for value in values], f" ({name})"
    return None


def _use_log_scale_if_wide(axis: Any, values: Sequence[float], factor: float) -> None:
    """Make an axis logarithmic, with plain numbers as labels, if its values span at least that factor."""
    if values and min(values) > 0 and max(values) >= factor * min(values):
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if max(values) < 1000 * min(values) else (1,)))
        axis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter())


def _choose_x_axis(names: Sequence[str], points: Collection[Values]) -> int:
    """Return the index of the sweep's axis with the most values, preferring numeric axes and then later ones."""

    def rank(index: int) -> tuple[bool, int, int]:
        distinct = list({values[index] for values in points})
        return bool(_positions(distinct)), len(distinct), index

    return max(range(len(names)), key=rank)


def _label(names: Sequence[str], values: Values) -> str:
    """Return a line's label. A word explains itself, but a number or a flag is given with its key."""
    parts = []
    for name, value in zip(names, values, strict=True):
        is_word = value.split()[-1][0].isalpha() and value not in ("true", "false")
        parts.append(value if is_word else f"{name.rpartition('.')[2]} {value}")
    return ", ".join(parts)


def _draw_line(axes: Axes, line: Mapping[float, Interval], style: dict[str, Any]) -> None:
    """Draw means with their error bars, and an arrow on top of the plot for each mean that is infinite."""
    xs, intervals = zip(*sorted(line.items()), strict=True)
    means = [interval.mean if math.isfinite(interval.mean) else math.nan for interval in intervals]
    errors = [0 if interval.high is None else interval.high - interval.mean for interval in intervals]
    axes.errorbar(xs, means, errors, markersize=3.5, capsize=2, **style)
    infinite = [x for x, interval in line.items() if math.isinf(interval.mean)]
    tops = [1] * len(infinite)
    axes.plot(infinite, tops, "^", color=style["color"], transform=axes.get_xaxis_transform(), clip_on=False)


def _draw_lines(axes: Axes, names: Sequence[str], lines: Mapping[Values, dict[float, Interval]], numeric: bool) -> None:
    """Draw a line for each combination of the axes in `names`. The first sets its colour, and the rest its style."""
    colour_keys = list(dict.fromkeys(key[:1] for key in lines))
    style_keys = list(dict.fromkeys(key[1:] for key in lines))
    for number, (key, line) in enumerate(lines.items()):
        dashes, marker = _STYLES[style_keys.index(key[1:]) % len(_STYLES)]
        style = {
            "color": colour(colour_keys.index(key[:1])),
            "linestyle": dashes if numeric else "none",
            "marker": marker,
            "label": _label(names, key) or None,
        }
        # The points of one category stand side by side, so that their error bars do not overlap.
        shift = 0 if numeric else (number - (len(lines) - 1) / 2) * 0.5 / len(lines)
        _draw_line(axes, {x + shift: interval for x, interval in line.items()}, style)


def _label_categories(axes: Axes, ticks: Sequence[str]) -> None:
    axes.set_xlim(-0.5, len(ticks) - 0.5)
    if sum(map(len, ticks)) > 40:  # So many characters do not fit side by side.
        axes.set_xticks(range(len(ticks)), ticks, rotation=30, ha="right")
    else:
        axes.set_xticks(range(len(ticks)), ticks, rotation=0, ha="center")


def draw_metric(axes: Axes, names: Sequence[str], points: Mapping[Values, Interval], title: str) -> None:
    """Plot a metric's interval at each point of a grid whose axes are called `names`."""
    x_axis = _choose_x_axis(names, points)
    ticks = list(dict.fromkeys(values[x_axis] for values in points))
    numbers = _positions(ticks)
    positions, unit = numbers or (list(range(len(ticks))), "")
    lines: dict[Values, dict[float, Interval]] = defaultdict(dict)
    for values, interval in points.items():
        others = values[:x_axis] + values[x_axis + 1 :]
        lines[others][positions[ticks.index(values[x_axis])]] = interval
    _draw_lines(axes, [*names[:x_axis], *names[x_axis + 1 :]], lines, numeric=bool(numbers))
    finite_means = [interval.mean for interval in points.values() if math.isfinite(interval.mean)]
    _use_log_scale_if_wide(axes.yaxis, finite_means, 15)
    if axes.get_yscale() == "linear":
        axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    if numbers:
        _use_log_scale_if_wide(axes.xaxis, positions, 30)
    else:
        _label_categories(axes, ticks)
    axes.set(xlabel=names[x_axis] + unit, ylabel=title)
    legend_above(axes)
