"""One metric of a sweep, across one axis, with a line for each combination of the others."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ...topologies import units
from .plotting import colour, legend_above
from .tables import Interval

_UNITS = (
    (units.TIME, "ms", 1e3),
    (units.RATE, "Mbit/s", 1e-6),
    (units.SHARE, "%", 100),
    (units.FREQUENCY, "/s", 1),
    (units.WIDTH, "MHz", 1e-6),
)
_STYLES = (("-", "o"), ("--", "s"), (":", "D"), ("-.", "^"))

Values = tuple[str, ...]  # one for each axis


def _positions(values: Sequence[str]) -> tuple[list[float], str] | None:
    """As numbers, with their unit, if all are."""
    with suppress(ValueError):
        return [float(value) for value in values], ""
    for unit, name, scale in _UNITS:
        with suppress(ValueError):
            return [unit.parse(value) * scale for value in values], f" ({name})"
    return None


def _plain_log(axis: Any, values: Sequence[float], factor: float) -> None:
    if values and min(values) > 0 and max(values) >= factor * min(values):
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if max(values) < 1000 * min(values) else (1,)))
        axis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter())


def _across(names: Sequence[str], points: Collection[Values]) -> int:
    """The numeric axis with most values, or failing that any."""
    columns = [list({values[index] for values in points}) for index in range(len(names))]
    return max(range(len(names)), key=lambda index: (bool(_positions(columns[index])), len(columns[index]), index))


def _label(names: Sequence[str], values: Values) -> str:
    """A word says what it is; a number or a flag needs its key."""
    return ", ".join(
        value
        if value.split()[-1][0].isalpha() and value not in ("true", "false")
        else f"{name.rpartition('.')[2]} {value}"
        for name, value in zip(names, values, strict=True)
    )


def _line(axes: Axes, line: Mapping[float, Interval], style: dict[str, Any]) -> None:
    """An arrow on top is infinite."""
    x, found = zip(*sorted(line.items()), strict=True)
    means = [one.mean if math.isfinite(one.mean) else math.nan for one in found]
    errors = [0 if one.high is None else one.high - one.mean for one in found]
    axes.errorbar(x, means, errors, markersize=3.5, capsize=2, **style)
    beyond = [at for at, one in line.items() if math.isinf(one.mean)]
    axes.plot(beyond, [1] * len(beyond), "^", color=style["color"], transform=axes.get_xaxis_transform(), clip_on=False)


def draw_metric(axes: Axes, names: Sequence[str], points: Mapping[Values, Interval], title: str) -> None:
    across = _across(names, points)
    ticks = list(dict.fromkeys(values[across] for values in points))
    places, unit = (numbers := _positions(ticks)) or (list(range(len(ticks))), "")
    lines: dict[Values, dict[float, Interval]] = defaultdict(dict)
    for values, found in points.items():
        lines[values[:across] + values[across + 1 :]][places[ticks.index(values[across])]] = found
    firsts, rests = (list(dict.fromkeys(key[part] for key in lines)) for part in (slice(1), slice(1, None)))
    for number, (key, line) in enumerate(lines.items()):
        dashes, marker = _STYLES[rests.index(key[1:]) % len(_STYLES)]
        label = _label([*names[:across], *names[across + 1 :]], key) or None
        style = {
            "color": colour(firsts.index(key[:1])),
            "linestyle": dashes if numbers else "none",
            "marker": marker,
            "label": label,
        }
        shift = 0 if numbers else (number - (len(lines) - 1) / 2) * 0.5 / len(lines)
        _line(axes, {at + shift: found for at, found in line.items()}, style)
    _plain_log(axes.yaxis, [found.mean for found in points.values() if math.isfinite(found.mean)], 15)
    if axes.get_yscale() == "linear":
        axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    if numbers:
        _plain_log(axes.xaxis, places, 30)
    else:
        crowded = sum(map(len, ticks)) > 40
        axes.set_xlim(-0.5, len(ticks) - 0.5)
        axes.set_xticks(places, ticks, rotation=30 * crowded, ha="right" if crowded else "center")
    axes.set(xlabel=names[across] + unit, ylabel=title)
    legend_above(axes)
