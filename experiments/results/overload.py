"""Detects whether the backlog of unanswered images was still growing when captures stopped."""

import math

import numpy as np

from .confidence import Times

_STEPS = 8  # Each window is divided into this many steps.
_WINDOWS = (1, 2, 4, 8, 16)  # The windows are the whole run, its last half, its last quarter, and so on.
_MIN_RISE = 3  # A rise must be this many images, and this many standard deviations of a Poisson count.
# Each half of a window must hold this share of the rise. Steady growth gives each 3/7, and a single step gives one 0.
_MIN_SHARE_OF_EACH_HALF = 0.2


def _image_seconds(timestamps: Times, edges: Times) -> Times:
    """Return, for each edge, the total time that has passed since each of the timestamps before it."""
    ordered = np.sort(timestamps[np.isfinite(timestamps)])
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
        steps = backlog[-_STEPS:]
        first = steps[0]
        last = steps[-1]
        rise = last - first
        first_half_rise = steps[_STEPS // 2 - 1] - first
        second_half_rise = last - steps[_STEPS // 2]
        if (
            rise >= _MIN_RISE * math.sqrt(max(first, 1))
            and min(first_half_rise, second_half_rise) >= _MIN_SHARE_OF_EACH_HALF * rise
            and last > backlog[:-_STEPS].max(initial=0)
        ):
            return float(first), float(last)
    return None
