"""Counts the bytes that reach their destinations, in equal bins of a run's duration."""

import math


class FlowCounter:
    """One direction of a conversation. Its bytes are added to each list of bins in `totals`, which others may share."""

    def __init__(self, totals: list[list[int]]) -> None:
        self.totals = totals
        self.delivered = 0  # Within the run's duration.
        self.in_open_bin = 0


class Deliveries:
    """Gathers each flow's bytes for one bin at a time, as adding every packet to a list would be slow."""

    def __init__(self, duration: float, bins: int) -> None:
        self._bins = bins
        self._bin_length = duration / bins
        self._open_bin = -1  # This one is before the run, and the one after the last is after it.
        self._open_until = 0.0
        self._counters: list[FlowCounter] = []

    def count(self, counter: FlowCounter, size: int, now: float) -> None:
        if now >= self._open_until:
            self.flush()
            self._open_bin = max(int(now / self._bin_length), self._open_bin + 1)
            self._open_until = (self._open_bin + 1) * self._bin_length if self._open_bin < self._bins else math.inf
        if counter.in_open_bin == 0:
            self._counters.append(counter)
        counter.in_open_bin += size

    def flush(self) -> None:
        """Add what has been gathered to the totals."""
        for counter in self._counters:
            if 0 <= self._open_bin < self._bins:
                counter.delivered += counter.in_open_bin
                for bins in counter.totals:
                    bins[self._open_bin] += counter.in_open_bin
            counter.in_open_bin = 0
        self._counters.clear()
