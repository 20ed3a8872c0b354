"""Lays out the bar chart of a risk's Shapley values."""

from collections.abc import Mapping
from typing import NamedTuple

from .wording import describe, largest_first

_TENTHS = 1000  # of a percentage point, in a risk of 1
_MIN_AXIS_SPAN = 0.1  # so that a small contribution does not fill the chart for being the only one


class Bar(NamedTuple):
    """One input's contribution to the risk."""

    label: str
    points: float  # percentage points, to one decimal
    left: float  # as a percentage of the chart's width
    width: float


class Chart(NamedTuple):
    """The bars, with the largest contribution first."""

    bars: list[Bar]
    zero: float  # where the axis is, as a percentage of the chart's width


def _in_tenths(risk: float) -> int:
    """Return a risk as the page prints it, in tenths of a percentage point."""
    return round(round(100 * risk, 1) * 10)


def _rounded_to_add_up(contributions: Mapping[str, float], total: int) -> dict[str, int]:
    """Round to tenths of a point by the largest remainder, so that a reader's own sum comes out right."""
    rounded = {name: round(_TENTHS * value) for name, value in contributions.items()}
    while shortfall := total - sum(rounded.values()):
        step = 1 if shortfall > 0 else -1
        furthest = max(rounded, key=lambda name: step * (_TENTHS * contributions[name] - rounded[name]))
        rounded[furthest] += step
    return rounded


def chart(baseline_risk: float, risk: float, contributions: Mapping[str, float], patient: Mapping[str, float]) -> Chart:
    """Return a bar for each contribution. As printed, they add up to `risk` less `baseline_risk`."""
    names = largest_first(contributions)
    total = _in_tenths(risk) - _in_tenths(baseline_risk)
    tenths = _rounded_to_add_up({name: contributions[name] for name in names}, total)
    lowest = min(0, *contributions.values())
    highest = max(0, *contributions.values())
    axis = max(highest - lowest, _MIN_AXIS_SPAN)
    scale = 100 / axis
    zero = scale * ((axis - highest + lowest) / 2 - lowest)
    bars = []
    for name in names:
        value = contributions[name]
        bars.append(Bar(describe(name, patient), tenths[name] / 10, zero + scale * min(value, 0), scale * abs(value)))
    return Chart(bars, zero)
