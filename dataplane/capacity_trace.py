"""Capacity that varies with time, and repeats."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

Steps = list[tuple[float, float]]  # how long each lasts, and its value


class NoCapacityError(ValueError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"it holds no uplink capacity over time: {reason}")


@dataclass(frozen=True)
class Trace:
    edges: Sequence[float]  # seconds, from 0; the rate is steady between two
    totals: Sequence[float]  # bits that can have crossed by each

    @classmethod
    def of_steps(cls, steps: Iterable[tuple[float, float]]) -> Self:
        """From the length and the rate of each step."""
        lengths, rates = zip(*steps, strict=True)
        bits = (length * rate for length, rate in zip(lengths, rates, strict=True))
        return cls(tuple(accumulate(lengths, initial=0.0)), tuple(accumulate(bits, initial=0.0)))

    @property
    def length(self) -> float:
        return self.edges[-1]

    @property
    def mean(self) -> float:
        return self.totals[-1] / self.length

    def bits_by(self, time: float) -> float:
        """Before time 0 the rate is the mean, so that streams can open even if the trace begins with an outage."""
        if time < 0:
            return time * self.mean
        rounds, time = divmod(time, self.length)
        step = bisect_right(self.edges, time)
        (start, end), (before, after) = self.edges[step - 1 : step + 1], self.totals[step - 1 : step + 1]
        return rounds * self.totals[-1] + before + (after - before) * (time - start) / (end - start)

    def time_of(self, bits: float) -> float:
        """The earliest time by which so many bits can have crossed."""
        rounds, bits = divmod(bits, self.totals[-1])
        if not (step := bisect_left(self.totals, bits)):
            return rounds * self.length
        (start, end), (before, after) = self.edges[step - 1 : step + 1], self.totals[step - 1 : step + 1]
        return rounds * self.length + start + (end - start) * (bits - before) / (after - before)

    @cached_property
    def fastest(self) -> float:
        """Bits in its best second."""
        return max(self.each_second()) or self.mean

    def each_second(self) -> list[float]:
        return [after - before for before, after in pairwise(map(self.bits_by, range(max(int(self.length), 1) + 1)))]
