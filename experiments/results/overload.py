"""Sees whether the backlog of unanswered images was still growing when captures stopped."""

import math

import numpy as np

from .confidence import Times

_STEPS = 8  # in which a window is looked at
_WINDOWS = (1, 2, 4, 8, 16)  # the whole run, its last half, and so on
_LEAST_RISE = 3  # images, and standard deviations of a Poisson count
_LEAST_OF_EACH_HALF = 0.2  # of the rise. Steady growth gives each 3/7, and a single step gives one of them nothing


def _image_seconds(moments: Times, edges: Times) -> Times:
    """Return, for each edge, the total time that has passed since each of the moments before it."""
    ordered = np.sort(moments[np.isfinite(moments)])
    before = np.searchsorted(ordered, edges)
    totals: Times = before * edges - np.concatenate([[0], ordered.cumsum()])[before]
    return totals


def backlog_growth(captured: Times, answered: Times, duration: float) -> tuple[float, float] | None:
    """Return the mean backlog before and after a rise that lasted to the end of the run, if there was one.

    A rise counts only if it passes all earlier backlogs, since a stable queue has its bursts too.
    """
    edges = np.linspace(0, duration, _STEPS * _WINDOWS[-1] + 1)
    finest = np.diff(_image_seconds(captured, edges) - _image_seconds(answered, edges)) / edges[1]
    for window in _WINDOWS:
        backlog = finest.reshape(_STEPS * window, -1).mean(axis=1)
        first, *_, last = steps = backlog[-_STEPS:]
        rise = last - first
        halves = steps[_STEPS // 2 - 1] - first, last - steps[_STEPS // 2]
        if (
            rise >= _LEAST_RISE * math.sqrt(max(first, 1))
            and min(halves) >= _LEAST_OF_EACH_HALF * rise
            and last > backlog[:-_STEPS].max(initial=0)
        ):
            return float(first), float(last)
    return None
