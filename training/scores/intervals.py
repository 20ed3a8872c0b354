"""Measures the coverage of the risk's 90% interval, for each of the 1,024 patterns of missing values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...cloud.models.features import CLINICAL
from ...cloud.models.framingham import INPUTS
from ...cloud.models.interval import pattern_of
from ...cloud.models.risk import RiskModel
from ...retina.photo import Array
from ..calibration import pattern_risks
from ..cohort import Case
from .score import Score, score

_TARGET = (0.85, 0.95)
# These common patterns get rows of their own.
_NAMED = {
    "all values": tuple(CLINICAL),
    "no blood tests": INPUTS["bmi"],
    "age, sex and pressure": ("age", "male", "sbp"),
    "age and sex": ("age", "male"),
    "the eye alone": (),
}


def interval_scores(cohort: Sequence[Case], model: RiskModel) -> Iterator[Score]:
    """Yield the intervals' coverage and width. A model with no calibration yields nothing."""
    calibration = model.runtime.calibration
    if calibration is None:
        return
    risks = pattern_risks(cohort, model.runtime)
    patterns = np.arange(2 ** len(CLINICAL))
    rows = [calibration.bounds(row, patterns, truth) for row, truth in zip(risks.predicted, risks.truth, strict=True)]
    low, high = np.stack(rows, axis=1)
    covered = (low <= risks.truth[:, None]) & (risks.truth[:, None] <= high)
    coverage = covered.mean(axis=0)

    def row(name: str, by_match: Array) -> Score:
        """Return a score in whose `images` each eye counts once, however many participants it was matched to."""
        return replace(score(f"90% interval, {name}", risks.patients, by_match), images=risks.eyes)

    for name, given in _NAMED.items():
        yield row(f"{name}: coverage", covered[:, pattern_of(given)])
        yield row(f"{name}: width", (high - low)[:, pattern_of(given)])
    yield row("mean of all patterns: coverage", covered.mean(axis=1))
    yield row("least covered pattern: coverage", covered[:, coverage.argmin()])
    yield row("most covered pattern: coverage", covered[:, coverage.argmax()])
    missed = int(np.count_nonzero((coverage < _TARGET[0]) | (coverage > _TARGET[1])))
    yield Score(f"90% interval, patterns of {len(patterns):,} outside 85 to 95%", missed, (np.nan, np.nan), risks.eyes)
