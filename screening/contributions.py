"""Lays out the bar chart of a risk's Shapley values."""

from collections.abc import Mapping
from typing import NamedTuple

from .wording import describe, largest_first

_TENTHS = 1000  # of a percentage point, in a risk of 1
_NARROWEST_AXIS = 0.1  # so that a small contribution does not fill the chart for being the only one


class Bar(NamedTuple):
    words: str
    points: float  # percentage points, to one decimal
    left: float  # as a percentage of the chart's width
    width: float


class Chart(NamedTuple):
    bars: list[Bar]
    zero: float  # where the axis is, as a percentage of the chart's width


def _printed(risk: float) -> int:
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
    names = largest_first(contributions)
    tenths = _rounded_to_add_up({name: contributions[name] for name in names}, _printed(risk) - _printed(baseline_risk))
    lowest = min(0, *contributions.values())
    highest = max(0, *contributions.values())
    axis = max(highest - lowest, _NARROWEST_AXIS)
    scale = 100 / axis
    zero = scale * ((axis - highest + lowest) / 2 - lowest)
    bars = []
    for name in names:
        value = contributions[name]
        bars.append(Bar(describe(name, patient), tenths[name] / 10, zero + scale * min(value, 0), scale * abs(value)))
    return Chart(bars, zero)
