"""Computes an evaluation metric with its bootstrap confidence interval."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...retina.photo import Array

Metric = Callable[..., Any]


@dataclass(frozen=True)
class Score:
    """One row of an evaluation."""

    name: str
    value: float
    interval: tuple[float, float]  # 95%, by resampling patients
    images: int


def mean_absolute_error(truth: Array, predicted: Array) -> float:
    return float(abs(truth - predicted).mean())


def score(name: str, patients: Sequence[str], *columns: Any, metric: Metric = np.mean) -> Score:
    """Apply `metric` to the columns, which each have a value for each entry of `patients`, and bootstrap it."""
    if not patients:
        return Score(name, np.nan, (np.nan, np.nan), 0)
    rng = np.random.default_rng(0)
    arrays = [np.asarray(column, float) for column in columns]
    groups = [np.flatnonzero(np.array(patients) == patient) for patient in sorted(set(patients))]
    samples = (np.concatenate([groups[i] for i in rng.integers(len(groups), size=len(groups))]) for _ in range(500))
    low, high = np.nanpercentile([metric(*(array[sample] for array in arrays)) for sample in samples], [2.5, 97.5])
    return Score(name, float(metric(*arrays)), (float(low), float(high)), len(patients))
