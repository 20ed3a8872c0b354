"""A capacity that varies with time, and repeats when it reaches its end."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self


@dataclass(frozen=True)
class Trace:
    """A rate that changes in steps, held as the running total of bits at the end of each step."""

    edges: Sequence[float]  # The times in seconds at which the rate changes, starting with 0.
    totals: Sequence[float]  # The bits that can have crossed by each of those times.

    @classmethod
    def of_steps(cls, steps: Iterable[tuple[float, float]]) -> Self:
        """Make a trace from the length and the rate of each step."""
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
        """Return the bits that can cross between time 0 and `time`.

        Before time 0 the rate is the mean, so that streams can open even if the trace begins with an outage.
        """
        if time < 0:
            return time * self.mean
        repeats, time = divmod(time, self.length)
        step = bisect_right(self.edges, time)
        start, end = self.edges[step - 1 : step + 1]
        before, after = self.totals[step - 1 : step + 1]
        return repeats * self.totals[-1] + before + (after - before) * (time - start) / (end - start)

    @cached_property
    def peak_rate(self) -> float:
        """Return the rate in the trace's best second."""
        return max(self.each_second()) or self.mean

    def each_second(self) -> list[float]:
        """Return the bits that can cross in each whole second, or in the first if the trace is shorter than that."""
        seconds = max(int(self.length), 1)
        return [after - before for before, after in pairwise(map(self.bits_by, range(seconds + 1)))]
