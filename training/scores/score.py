"""A measure with its interval."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...retina.photo import Array

Measure = Callable[..., Any]


@dataclass(frozen=True)
class Score:
    name: str
    value: float
    interval: tuple[float, float]  # 95%, by resampling patients
    images: int


def mean_absolute_error(truth: Array, predicted: Array) -> float:
    return float(abs(truth - predicted).mean())


def score(name: str, patients: Sequence[str], *columns: Any, measure: Measure = np.mean) -> Score:
    """Each column has a value for each entry of `patients`."""
    if not patients:
        return Score(name, np.nan, (np.nan, np.nan), 0)
    random, arrays = np.random.default_rng(0), [np.asarray(column, float) for column in columns]
    groups = [np.flatnonzero(np.array(patients) == patient) for patient in sorted(set(patients))]
    draws = (np.concatenate([groups[i] for i in random.integers(len(groups), size=len(groups))]) for _ in range(500))
    low, high = np.nanpercentile([measure(*(array[draw] for array in arrays)) for draw in draws], [2.5, 97.5])
    return Score(name, float(measure(*arrays)), (float(low), float(high)), len(patients))
