"""Tables of figures, for pages, terminals and spreadsheets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import NamedTuple

from scipy.special import stdtrit


@dataclass(frozen=True)
class Table:
    heading: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers_from: int
    note: str = ""

    @property
    def printable(self) -> tuple[Sequence[str], Sequence[Sequence[str]], int]:
        return self.header, self.rows, self.numbers_from


class Interval(NamedTuple):
    seeds: int
    mean: float
    low: float | None
    high: float | None

    def __str__(self) -> str:
        digits = 1 if self.mean >= 10 else 3
        return f"{self.mean:.{digits}f}" + ("" if self.high is None else f" ± {self.high - self.mean:.{digits}f}")


def interval(samples: Sequence[float]) -> Interval:
    """Student's, at 95%, for the mean over seeds."""
    mean, count = fmean(samples), len(samples)
    if count < 2 or math.isinf(mean):
        return Interval(count, mean, None, None)
    half = float(stdtrit(count - 1, 0.975)) * stdev(samples) / math.sqrt(count)
    return Interval(count, mean, mean - half, mean + half)
