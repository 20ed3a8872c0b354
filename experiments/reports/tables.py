"""Tables and confidence intervals, which pages, terminals and spreadsheets all show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import NamedTuple

from scipy.special import stdtrit


@dataclass(frozen=True)
class Table:
    """A table of text, for a report or the terminal."""

    heading: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers_from: int  # The columns from this index on hold numbers, and are aligned to the right.
    note: str = ""

    @property
    def printable(self) -> tuple[Sequence[str], Sequence[Sequence[str]], int]:
        """The arguments of `print_table`."""
        return self.header, self.rows, self.numbers_from


class Interval(NamedTuple):
    """A mean with its 95% confidence interval, if it has one. The fields name the columns of intervals.csv."""

    seeds: int
    mean: float
    low: float | None
    high: float | None

    def __str__(self) -> str:
        digits = 1 if self.mean >= 10 else 3
        if self.high is None:
            return f"{self.mean:.{digits}f}"
        return f"{self.mean:.{digits}f} ± {self.high - self.mean:.{digits}f}"


def interval(samples: Sequence[float]) -> Interval:
    """Return the mean of independent samples, with its 95% confidence interval by Student's t."""
    mean = fmean(samples)
    count = len(samples)
    if count < 2 or math.isinf(mean):
        return Interval(count, mean, None, None)
    half_width = float(stdtrit(count - 1, 0.975)) * stdev(samples) / math.sqrt(count)
    return Interval(count, mean, mean - half_width, mean + half_width)
